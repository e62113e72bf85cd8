"""Where the axes of an ONNX tensor lie in a Barracuda tensor.

A Barracuda tensor has fixed slots, here written as letters in the order of memory: batch (N), two extra ones (T, D),
height, width, channels. The axes of an ONNX tensor go into slots by its rank:

    ONNX [8, 3, 5]  ->  slots "NCW"  ->  Barracuda (n=8, h=1, w=5, c=3)

A *placement* gives the slots that each ONNX axis occupies: none if its size is 1, and several if it is the product of
axes that were never really merged. An operator that changes the rank has to move axes to the slots of the new rank,
which is a *permutation*. The ones here are derived from the two layouts, and Barracuda's mistakes are the exceptions.
"""

import functools
from collections.abc import Sequence

from ....graph import Shape, Unknown, Value
from ....rules import Runtime

SLOTS = "NTDHWC"
Placement = tuple[str, ...]
Permutation = str
"""For each of `SLOTS`, the slot that it is filled from."""

_CHANNELS_FIRST = ("", "N", "NC", "NCW", "NCHW", "NCDHW", "NCTDHW")
_CHANNELS_LAST = ("", "N", "NC", "NWC", "NHWC", "NDHWC", "NTDHWC")

_HIGHEST_SQUEEZED_RANK = {False: 5, True: 4}
"""By whether the tensor is channels-last. Where the larger side has more axes, nothing is moved."""


def slots_for(rank: int, channels_last: bool = False) -> str:
    """The slot of each axis."""
    if rank >= len(_CHANNELS_FIRST):
        raise Unknown(f"Barracuda has no layout for rank {rank}")
    return (_CHANNELS_LAST if channels_last else _CHANNELS_FIRST)[rank]


def onnx_order_slots(rank: int) -> str:
    """The slot of each axis while a tensor is in ONNX's order, as it is for a Reshape."""
    return "NHWC"[:rank] if rank <= 4 else slots_for(rank, channels_last=True)


def placed(shape: Shape, slots: Sequence[str]) -> Placement:
    return tuple(["" if size == 1 else slot for size, slot in zip(shape, slots, strict=True)])


def usual_placement(value: Value, channels_last: bool = False) -> Placement:
    shape = value.shape
    return placed(shape, slots_for(len(shape), channels_last))


def permuted(placement: Placement, permutation: Permutation) -> Placement:
    """Where the axes lie after `permutation`."""
    moves = str.maketrans(permutation, SLOTS)
    return tuple(slots.translate(moves) for slots in placement)


def combined(first: Permutation, second: Permutation) -> Permutation:
    return "".join(first[SLOTS.index(slot)] for slot in second)


def inverse(permutation: Permutation) -> Permutation:
    return "".join(SLOTS[permutation.index(slot)] for slot in SLOTS)


def moving(sources: Sequence[str], targets: Sequence[str]) -> Permutation:
    """The permutation that takes each of `sources` to its target, and keeps the order of the other slots."""
    source_of = dict(zip(targets, sources, strict=True))
    if not set("TD") & {*sources, *targets}:
        source_of |= {"T": "T", "D": "D"}
    spare = (slot for slot in SLOTS if slot not in source_of.values())
    return "".join(source_of.get(slot) or next(spare) for slot in SLOTS)


def to_onnx_order(rank: int) -> Permutation:
    """What is done to a channels-first tensor before its elements are read in order."""
    return moving(slots_for(rank), onnx_order_slots(rank))


@functools.lru_cache(1_024)
def is_in_order(placement: Placement, order: str = SLOTS) -> bool:
    """Whether going through the slots in `order` meets the elements in ONNX's order."""
    positions = [order.index(slot) for slot in "".join(placement)]
    return positions == sorted(positions)


def squeezing(op: str, rank: int, axes: Sequence[int], channels_last: bool, runtime: Runtime) -> Permutation:
    """The one permutation that Barracuda makes of a Squeeze or Unsqueeze.

    Each axis needs a permutation of its own. Barracuda applies them last to first, which is right only by luck.
    """
    if (channels_last or len(axes) > 1) and runtime.has("squeeze-takes-first-axis"):
        axes = [] if channels_last else axes[:1]
    if op == "Unsqueeze":
        steps = [_inserting(rank + count + 1, axis, channels_last) for count, axis in enumerate(axes)]
    else:
        steps = [_removing(rank - count, axis, channels_last) for count, axis in enumerate(axes)]
    return functools.reduce(combined, reversed(steps), SLOTS)


def _inserting(larger_rank: int, axis: int, channels_last: bool) -> Permutation:
    others = _slots_beside(larger_rank, axis, channels_last)
    return moving(slots_for(len(others), channels_last), others)


def _removing(larger_rank: int, axis: int, channels_last: bool) -> Permutation:
    if channels_last and larger_rank == 2 and axis in (0, 1):
        axis = 1 - axis  # Barracuda has the two axes of a channels-last matrix the wrong way round.
    others = _slots_beside(larger_rank, axis, channels_last)
    unmoved = "T" if larger_rank == 5 else "TD"  # Where empty slots go shows once another permutation follows.
    return moving(others + unmoved, slots_for(len(others), channels_last) + unmoved)


def _slots_beside(rank: int, axis: int, channels_last: bool) -> str:
    """The slots of all axes but one, or none if Barracuda moves nothing for that axis."""
    is_in_range = 0 <= axis < rank
    if not 0 < rank <= _HIGHEST_SQUEEZED_RANK[channels_last] or (channels_last and not is_in_range):
        return ""
    slots = slots_for(rank, channels_last)
    return slots.replace(slots[axis if is_in_range else -1], "")  # Any negative axis counts as the last one.


def broadcasting(rank: int, result_rank: int, channels_last: bool, runtime: Runtime) -> Permutation:
    """What is done to an operand of lower rank, to line it up with the last axes of the result."""
    if result_rank > 4:
        return SLOTS
    if rank == 2 and (channels_last or result_rank == 4) and runtime.has("rank-2-operand-misaligned"):
        return "WTDCNH" if channels_last else "WTDNHC"
    return moving(slots_for(rank, channels_last), slots_for(result_rank, channels_last)[-rank:])


def has_rows(placement: Placement) -> bool:
    """Whether axis 0, and no other, lies in the batch slot."""
    return placement[:1] in ((), ("",), ("N",)) and "N" not in "".join(placement[1:])


def overlaid(inputs: list[Placement]) -> Placement | None:
    """The placement of a broadcast: each axis in the same slots in all operands, and no two in one."""
    per_axis = [set(slots) - {""} for slots in zip(*inputs, strict=True)]
    taken = "".join(slots for choices in per_axis for slots in choices)
    if any(len(choices) > 1 for choices in per_axis) or len(set(taken)) < len(taken):
        return None
    return tuple("".join(choices) for choices in per_axis)
