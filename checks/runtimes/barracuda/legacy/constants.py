"""The values that the legacy importer computes at import, and where their axes lie when a layer reads them."""

import math
import operator
from functools import lru_cache

import numpy as np

from ....graph import Node, Unknown, Value
from ....rules import Effect
from ..importer.folding import BROADCASTS, COPIES
from ..importer.sizes import is_broadcast_away
from ..importer.slots import is_in_order, placed, slots_for
from .state import MAX_RANK, Cause, Constant, Fault, Import, Tensor, sample_sizes, without_ones

REARRANGED = frozenset(
    {"ConstantOfShape", "Gather", "NonZero", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
)
"""The operators that keep the axes of a constant. Any other drops every axis of size 1."""

_WITHOUT_BATCH = ("", "C", "CW", "CWH", "NCHW")
"""By rank, the slots of a constant that is taken to be an image without a batch axis."""
_ARITHMETIC = {"Add": operator.add, "Mul": operator.mul, "Sub": operator.sub, "Div": operator.floordiv}
_COPY_THEIR_CONSTANT = ("Add", "Div", "Mul", "Sub", "Sum")


def shape_of(value: Value, state: Import) -> Constant:
    """The result of Shape. Only the channels are known; every other size is a placeholder for "as it is"."""
    source = state.held[value]
    if isinstance(source, Constant):
        return Constant((len(source.shape),), source.shape)
    placeholder = -1 if state.runtime.has("legacy-shape-gives-minus-one") else 0
    sizes = [placeholder] * max(source.rank, 1)
    sizes[min(1, len(sizes) - 1)] = source.channels
    return Constant((len(sizes),), tuple(sizes), value)


def depends_on_sizes(node: Node, state: Import) -> bool:
    return any(isinstance(held := state.held[value], Constant) and held.sizes is not None for value in node.operands)


def entries(value: Value, state: Import) -> tuple[int, ...]:
    """The elements that the importer has for an integer constant, such as the target of a Reshape."""
    held = state.held[value]
    if isinstance(held, Constant) and held.sizes is not None:
        return held.sizes
    return tuple(int(entry) for entry in value.array.flat)


def are_true_sizes(value: Value, state: Import) -> bool:
    """Whether a constant has ONNX's elements, as any has that does not come from a Shape."""
    held = state.held[value]
    return not isinstance(held, Constant) or held.sizes is None or held.sizes == value.as_dims


def computed_from_sizes(node: Node, state: Import) -> Constant:
    """The result of a node that builds a shape out of the result of a Shape."""
    first, *others = (entries(value, state) for value in node.operands)
    match node.op:
        case op if op in (*COPIES, "Reshape", "Squeeze", "Unsqueeze"):
            sizes = first
        case "Concat":
            sizes = sum(others, first)
        case "Gather" if all(0 <= index < len(first) for index in others[0]):
            sizes = tuple(first[index] for index in others[0])
            is_placeholder = sizes == (0,) and others[0] != (0,)
            if is_placeholder and "shape" in node.input().name.lower() and state.runtime.has("legacy-reads-one-size"):
                raise Unknown("a size is read when the model runs")
        case "Slice" if node.ints("steps", 4) in (None, [1]):
            sizes = first[(node.ints("starts", 1) or [0])[0] : (node.ints("ends", 2) or [0])[0]]
        case op if op in _ARITHMETIC and len(others) == 1 and (op != "Div" or all(others[0])):
            sizes = tuple(_ARITHMETIC[op](np.array(first), np.array(others[0])).tolist())
        case "ConstantOfShape" | "Expand" | "Tile" if is_broadcast_away(node.output):
            raise Unknown(f"this {node.op} loses its batch, which later nodes may make up for")
        case _:
            raise Fault(Cause.SIZES, f"this {node.op} gets placeholders instead of the sizes from a Shape")
    source = state.held[node.input()]
    measures = source.measures if isinstance(source, Constant) and node.op in COPIES else None
    return Constant((len(sizes),), sizes, measures)


def rearranged(node: Node, state: Import) -> Constant:
    """The result of one of `REARRANGED`."""
    source, result = state.held[node.input()], sample_sizes(node.output)
    assert isinstance(source, Constant)
    match node.op:
        case "ConstantOfShape" if len(without_ones(result)) > 1:
            raise Unknown("a ConstantOfShape has several axes")
        case "Squeeze":
            return Constant((*result, *[1] * (MAX_RANK - len(result))))
        case "Unsqueeze":
            sizes = list(source.shape)
            for axis in node.ints("axes", 1) or ():
                sizes.insert(axis, 1)
            return Constant(tuple(sizes))
        case "Gather" | "Slice" | "Transpose" if source.shape != sample_sizes(node.input()):
            raise Fault(Cause.CONSTANT, "a computed constant loses its axes of size 1", value=node.input())
        case "Gather" if node.input(1).rank != 1:
            if node.input(1).rank > 1:
                message = "a Gather of constants takes only a vector of indices"
                raise Fault(Cause.CONSTANT, message, Effect.IMPORT_ERROR, value=node.input(1))
            axis = node.attribute("axis", 0)
            return Constant((*result[:axis], 1, *result[axis:]))
    return Constant(result)


def squeezed(value: Value) -> Constant:
    """The result of an operator that the importer evaluates by running it."""
    return Constant(without_ones(sample_sizes(value)) or (1,))


def as_operand(node: Node, index: int, state: Import, is_folded: bool = False) -> Tensor:
    """An input of `node` as its layer reads it. A constant gets its slots here, by its own rank alone."""
    value = node.input(index)
    held = state.held[value]
    if isinstance(held, Tensor):
        return held
    if not are_true_sizes(value, state):
        raise Fault(Cause.SIZES, f"this {node.op} gets placeholders instead of the sizes from a Shape", value=value)
    if len(held.shape) > MAX_RANK:
        raise Unknown(f"a constant has rank {len(held.shape)}")
    return _placed_constant(held.shape, _constant_slots(node, index, held, state, is_folded), sample_sizes(value))


@lru_cache(1_024)
def _placed_constant(held_shape: tuple[int, ...], held_slots: str, true_shape: tuple[int, ...]) -> Tensor:
    slots = iter(filter(None, placed(held_shape, held_slots)))
    return Tensor(tuple("" if size == 1 else next(slots) for size in true_shape), len(held_shape), -1)


def _constant_slots(node: Node, index: int, held: Constant, state: Import, is_folded: bool) -> str:
    rank, value = len(held.shape), node.input(index)
    if not state.runtime.has("legacy-constants-have-batch"):
        return state.slots(rank) if is_folded and index == 0 else _WITHOUT_BATCH[rank]
    if index == 1 and node.op in _COPY_THEIR_CONSTANT and value not in state.copied:
        if not is_folded:
            state.copied.add(value)
        first = state.held[node.input()]
        if (first.rank if isinstance(first, Tensor) else len(first.shape)) == 3:
            return _along_width(held, value)
        return "C" if rank == 1 else slots_for(rank)
    is_image = index == 0 or node.op in (*BROADCASTS, "Concat", "MatMul")
    return slots_for(rank) if is_image else _WITHOUT_BATCH[rank].replace("WH", "HW")


def _along_width(held: Constant, value: Value) -> str:
    """After a tensor of rank 3, the copy is turned into a vector along the last axis, which fails for anything else."""
    channels = held.shape[:2][-1:]
    if math.prod(held.shape) != math.prod(channels):
        message = "arithmetic on rank 3 takes only a vector as its constant second operand"
        raise Fault(Cause.CONSTANT, message, Effect.IMPORT_ERROR, value=value)
    return "W" * len(held.shape)


def is_output_in_order(held: Constant) -> bool:
    """Whether a constant that is an output keeps its elements in the order of ONNX's axes."""
    rank = len(held.shape)
    return rank > MAX_RANK or is_in_order(placed(held.shape, _WITHOUT_BATCH[rank]), "NCHW")
