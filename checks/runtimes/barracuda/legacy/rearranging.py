"""The nodes that should only rearrange elements. The legacy importer leaves many of them out."""

import math
from collections.abc import Sequence

from ....graph import Node, Unknown
from ....rules import Effect
from ..importer.slots import (
    SLOTS,
    Permutation,
    Placement,
    has_rows,
    is_in_order,
    moving,
    permuted,
    placed,
    slots_for,
    usual_placement,
)
from .constants import entries
from .state import MAX_RANK, Cause, Constant, Fault, Import, Tensor, misplaced, result_of, sample_sizes

TO_CHANNELS_FIRST, TO_CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
_SWAPS_LAST_TWO, _SWAPS_FIRST_TWO = [0, 2, 1], [1, 0, 2]


def _left_in_place(node: Node, x: Tensor) -> Placement:
    """For a node that only adds or drops axes of size 1."""
    occupied = iter(filter(None, x.placement))
    return tuple("" if size == 1 else next(occupied, "") for size in node.output.shape)


def _slots_when_moving(rank: int, state: Import) -> str:
    """Barracuda 1.1 moves axes as if the last one of rank 3 lay in the height. All its other layers use the width."""
    return "NCHW"[:rank] if state.runtime.has("legacy-moves-rank-3-by-height") else slots_for(rank)


def squeeze_slots(larger_rank: int, axis: int, state: Import) -> Permutation:
    """The permutation for dropping an axis. A negative one counts as the last."""
    if larger_rank < 2:
        return SLOTS
    others = list(_slots_when_moving(larger_rank, state))
    del others[axis if 0 <= axis < larger_rank else -1]
    return moving(others, _slots_when_moving(larger_rank - 1, state))


def squeeze(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """Squeeze or Unsqueeze. At best, the first of its axes is taken care of."""
    x, axes = operands[0], node.attribute("axes")
    if not axes:  # Another rule reports that the import fails.
        return result_of(node, x._replace(rank=node.output.rank), usual_placement(node.output))
    if not state.runtime.has("legacy-squeeze-moves-axes"):
        return result_of(node, x, _left_in_place(node, x))
    rank = x.rank + (1 if node.op == "Unsqueeze" else -1)
    if max(rank, x.rank) > MAX_RANK or (x.rank == 0 and state.runtime.has("legacy-moves-rank-3-by-height")):
        raise Fault(Cause.FORM, f"{node.op} fails on what counts as rank {x.rank}", Effect.IMPORT_ERROR)
    if node.op == "Squeeze":
        permutation = squeeze_slots(x.rank, axes[0], state)
    else:
        others = list(_slots_when_moving(rank, state))
        del others[axes[0] if 0 <= axes[0] < rank else -1]
        permutation = moving(_slots_when_moving(x.rank, state), others)
    return result_of(node, x._replace(rank=rank), permuted(_left_in_place(node, x), permutation))


def is_layout_switch(node: Node, state: Import) -> bool:
    """Whether a Transpose is taken for a change between channels-first and channels-last, and left out."""
    order = list(node.attribute("perm", ()))
    if order == _SWAPS_LAST_TWO and state.runtime.has("legacy-transposes-rank-3"):
        return "tf2onnx" in node.output.graph.model.producer_name
    return order in (TO_CHANNELS_FIRST, TO_CHANNELS_LAST, _SWAPS_LAST_TWO)


def transpose(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    x, rank = operands[0], node.output.rank
    order = list(node.attribute("perm", range(rank)[::-1]))
    left_out = tuple(x.placement[axis] for axis in order)
    if is_layout_switch(node, state):
        is_last = order == TO_CHANNELS_LAST or (order == _SWAPS_LAST_TWO and not x.is_channels_last)
        return result_of(node, x._replace(is_channels_last=is_last), left_out)
    if order == _SWAPS_FIRST_TWO:
        return result_of(node, x, left_out)
    if not state.runtime.has("legacy-squeeze-moves-axes"):
        raise Fault(Cause.FORM, "Transpose takes only the orders that TensorFlow's exports use", Effect.IMPORT_ERROR)
    if "perm" not in node.attributes and rank != MAX_RANK:
        raise Fault(Cause.AXES, "Transpose has no 'perm' attribute")
    slots = _slots_when_moving(rank, state)
    return result_of(node, x, permuted(left_out, moving([slots[axis] for axis in order], slots)))


def flatten(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """Flatten is left out unless it gives an output, and then reads the elements in the order of memory."""
    x = operands[0]
    if node.attribute("axis", 1) % max(node.input().rank, 1) != 1 and node.input().shape[:1] != node.output.shape[:1]:
        # Another rule reports the ignored axis.
        return result_of(node, x._replace(rank=2), usual_placement(node.output))
    placement = ("".join(x.placement[:1]), "".join(x.placement[1:]))
    if node.output.is_output and has_rows(placement) and is_in_order(placement):
        placement = usual_placement(node.output)
    return result_of(node, x._replace(rank=2, flattened_channels=_size_in("C", node, x)), placement)


def _size_in(slot: str, node: Node, x: Tensor) -> int:
    """The size of one slot of the first input of `node`."""
    for slots, size in zip(x.placement, sample_sizes(node.input()), strict=True):
        if slot in slots:
            return size if slots == slot else x.flattened_channels if slot == "C" else size // x.flattened_channels
    return 1


def reshape(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """The target is put into slots, and the elements keep their order in memory, which is seldom ONNX's.

    From 1.2 on, most Reshapes are wrapped in the transposes that make them right.
    """
    x, runtime = operands[0], state.runtime
    stated = node.optional_input(1)
    held = stated and state.held[stated]
    if isinstance(held, Tensor):
        if runtime.has("legacy-reshapes-in-onnx-order"):
            raise Unknown("the target of a Reshape is computed when the model runs")
        raise Fault(Cause.FORM, "the target of Reshape is computed when the model runs", Effect.IMPORT_ERROR)
    target = list(entries(stated, state) if stated else node.attribute("shape"))
    if isinstance(held, Constant) and held.measures and -1 in target and runtime.has("legacy-shape-gives-minus-one"):
        target = list(sample_sizes(node.output))  # It then takes the shape of that tensor when the model runs.
    if len(target) != node.output.rank:
        raise Fault(Cause.SIZES, "this Reshape gets too many or too few sizes from a Shape")
    if runtime.has("legacy-reshapes-in-onnx-order"):
        is_wrapped = _is_wrapped(target, x)
        result = _reshaped_in_onnx_order(node, x, target) if is_wrapped else _reshaped_in_memory(node, x, target, state)
        return result._replace(rank=len(target), channels=x.channels if target[1:2] in ([], [-1]) else target[1])
    return _reshaped_in_memory(node, x, target, state)._replace(rank=runtime.number("legacy-reshaped-rank"))


def _is_wrapped(target: Sequence[int], x: Tensor) -> bool:
    if x.rank == 3 and list(target) == [0, 1, 0, 0]:
        return True
    if -1 not in target:
        return len(target) > 2 and x.rank <= 2
    return target.index(-1) != 1 and not x.is_channels_last


def _reshaped_in_onnx_order(node: Node, x: Tensor, target: Sequence[int]) -> Tensor:
    if not is_in_order(x.placement, "NCHW") or (x.rank == 2 and len(x.placement[-1]) > 1):
        raise misplaced(node, [x])
    if list(target) != [0, 1, 0, 0]:
        _check_sizes(node, x, target, slots_for(len(target)))
    return result_of(node, x._replace(flattened_channels=1), usual_placement(node.output))


def _reshaped_in_memory(node: Node, x: Tensor, target: list[int], state: Import) -> Tensor:
    slots = state.slots(len(target))
    if slots[:1] == "N" and -1 not in target and state.runtime.has("legacy-expand-drops-batch"):
        target[0] = -1
    _check_sizes(node, x, target, slots)
    before, after = sample_sizes(node.input()), sample_sizes(node.output)
    placement = placed(node.output.shape, slots)
    if is_in_order(x.placement) and is_in_order(placement):
        return result_of(node, x._replace(flattened_channels=1), placement)
    if x.placement == usual_placement(node.input()) and before[:2] == after[:2]:
        return result_of(node, x, placement)
    if len(after) == 2 and before[0] == after[0] and has_rows(x.placement):
        flat = (placement[0], "".join(x.placement[1:]))
        return result_of(node, x._replace(flattened_channels=_size_in("C", node, x)), flat)
    raise Fault(Cause.AXES, "this Reshape reads the elements in channels-last order")


def _check_sizes(node: Node, x: Tensor, target: Sequence[int], slots: str) -> None:
    """A 0 copies the size of the same slot, and one -1 takes what is left."""
    wanted = sample_sizes(node.output)
    sizes = [_size_in(slot, node, x) if size == 0 else size for size, slot in zip(target, slots, strict=True)]
    is_right = all(size in (true, -1) for size, true in zip(sizes, wanted, strict=True))
    if sizes.count(-1) > 1 or not is_right:
        fits = sizes.count(-1) < 2 and math.prod(sizes) and math.prod(wanted) % math.prod(sizes) == 0
        effect = Effect.WRONG_OUTPUT if fits and -1 in sizes else Effect.RUN_ERROR
        raise Fault(Cause.SIZES, "this Reshape gets other sizes than in ONNX", effect, value=node.optional_input(1))
