"""What the legacy importer holds for each value, and the ways in which it goes wrong."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ....graph import Node, Open, Unknown, Value
from ....rules import Effect, Hit, Runtime
from ..importer.slots import Placement, placed, slots_for, usual_placement

MAX_RANK = 4


class Cause(Enum):
    """Each is reported by one rule."""

    AXES = auto()
    CONSTANT = auto()
    DENSE = auto()
    FORM = auto()
    OPERAND_ORDER = auto()
    SIZES = auto()
    NOT_FOLLOWED = auto()


class Fault(Exception):
    """The node at hand goes wrong. `node` is the one to blame, if that is an earlier one."""

    def __init__(
        self,
        cause: Cause,
        message: str,
        effect: Effect | None = None,
        *,
        node: Node | None = None,
        value: Value | None = None,
    ) -> None:
        super().__init__(message)
        self.cause, self.hit = cause, Hit(message, node, value, effect)


class Tensor(NamedTuple):
    """A value that is computed when the model runs."""

    placement: Placement
    """Where its axes really lie."""
    rank: int
    """The rank that the importer gives it."""
    channels: int
    """The size that the importer gives its axis 1: 0 or less where it has none."""
    is_channels_last: bool = False
    """The importer has seen a Transpose to channels-last before it."""
    moved_by: Node | None = None
    """The node that left its axes in unusual slots."""
    split: Node | None = None
    """The Split that it is a later part of, or comes from one of. The importer has no rank for those."""
    flattened_channels: int = 1
    """The real number of channels, where they were flattened into one axis with the pixels."""


class Constant(NamedTuple):
    """A value that is computed at import."""

    shape: tuple[int, ...]
    """The shape that the importer gives it. Only its axes of size 1 can differ from ONNX's."""
    sizes: tuple[int, ...] | None = None
    """Its elements, if they come from the Shape of a `Tensor`. Most are then placeholders, not real sizes."""
    measures: Value | None = None
    """That tensor, while these are still its sizes in order."""


@dataclass
class Import:
    """The state of one release's importer, part of the way through a graph."""

    runtime: Runtime
    held: dict[Value, Tensor | Constant] = field(default_factory=dict)
    hits: dict[Cause, list[Hit]] = field(default_factory=lambda: defaultdict(list))
    before_switch: set[Value] = field(default_factory=set)
    """The values that a Transpose to channels-last depends on. The importer takes them for channels-last too."""
    copied: set[Value] = field(default_factory=set)
    """The constants that arithmetic has had its own copy of. The importer makes only one of each."""
    in_onnx_order: set[Value] = field(default_factory=set)
    """Inputs and outputs whose last axis, not axis 1, lies in the channels."""

    def slots(self, rank: int) -> str:
        """Where the importer looks for each axis of a tensor of this rank."""
        if rank > MAX_RANK:
            raise Unknown(f"a tensor has rank {rank}")
        return "C" if rank == 1 and self.runtime.has("legacy-vectors-are-channels") else slots_for(rank)


def sample_sizes(value: Value) -> tuple[int, ...]:
    """Its shape, with an example for each open size."""
    if value.stored:
        return value.stored.shape
    sizes = map(value.dim, range(value.rank))
    return tuple(size.samples[-1] if isinstance(size, Open) else size or 0 for size in sizes)


def without_ones(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in sizes if size != 1)


def result_of(node: Node, source: Tensor, slots: Sequence[str]) -> Tensor:
    """The result of `node`, with its axes in `slots`. It inherits all else from `source`."""
    placement = placed(node.output.shape, slots)
    moved_by = None if placement == usual_placement(node.output) else source.moved_by or node
    is_same = placement == source.placement and moved_by is source.moved_by
    return source if is_same else source._replace(placement=placement, moved_by=moved_by)


def misplaced(node: Node, operands: Sequence[Tensor], effect: Effect | None = None) -> Fault:
    """The fault of a node that does not find an axis where it looks, blamed on whichever node put it elsewhere."""
    culprit = next((operand.moved_by for operand in operands if operand.moved_by), None)
    if culprit is None:
        message = f"this {node.op} works along other axes than ONNX says"
        return Fault(Cause.AXES, message, effect, value=node.optional_input(0))
    return Fault(Cause.AXES, f"this {culprit.op} leaves axes where later nodes do not find them", effect, node=culprit)
