"""The layers that work along given axes. The importer picks their slots by the rank that it has for the input."""

from ....graph import Node
from ....rules import Effect
from ...common.axes import reduced_axes, softmax_axes
from ..importer.slots import Placement, moving, permuted, slots_for, usual_placement
from .rearranging import squeeze_slots
from .state import MAX_RANK, Cause, Constant, Fault, Import, Tensor, misplaced, result_of


def slot_of(axis: int, node: Node, x: Tensor, state: Import) -> str:
    """The slot in which the layer for `node` looks for an axis of `x`."""
    _check_rank(node, x)
    if x.rank == 0 and axis < 0 and node.op in ("Concat", "Slice"):
        message = "arithmetic with a scalar as its first operand counts as rank 0, so that a negative axis is not found"
        raise Fault(Cause.FORM, message, value=node.input())
    slots = state.slots(x.rank)
    slot = slots[axis] if -x.rank <= axis < x.rank else "C"
    is_patched = node.op in ("Concat", "Gather") and node.output in state.before_switch
    if is_patched and state.runtime.has("legacy-patches-axes"):
        return {"C": "W", "W": "C"}.get(slot, slot)
    return slot


def _check_rank(node: Node, x: Tensor) -> None:
    if x.rank < 0 and x.split is not None:
        raise Fault(Cause.FORM, "the later parts of this Split have no rank", Effect.IMPORT_ERROR, node=x.split)
    if x.rank > MAX_RANK and x.rank != len(x.placement):
        message = "the result of an earlier Reshape or Expand counts as rank 8, so that this node cannot pick an axis"
        raise Fault(Cause.FORM, message, Effect.IMPORT_ERROR, value=node.input())


def _along(axes: dict[int, str], node: Node, x: Tensor) -> Placement:
    """The placement of `x`, once each axis is found in the slot that it is looked for in."""
    slots = list(x.placement)
    for axis, slot in axes.items():
        if slots[axis] != slot and (slots[axis] or slot in "".join(x.placement)):
            raise misplaced(node, [x])
        slots[axis] = slot
    return tuple(slots)


def reduce(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    x, rank, runtime = operands[0], node.input().rank, state.runtime
    is_general = runtime.has("legacy-reduces-any-axis")
    if "axes" not in node.attributes and not node.op.startswith("Arg"):  # Another rule reports that.
        return result_of(node, x._replace(rank=node.output.rank), usual_placement(node.output))
    stated = node.attribute("axes") or [node.attribute("axis", 0)]
    if x.is_channels_last and x.rank == 4 and is_general:
        looked_in = {axis % rank: "NHWC"[axis] for axis in stated}
    else:
        looked_in = {axis % rank: slot_of(axis, node, x, state) for axis in stated}
    if set(looked_in.values()) != {"C"} and not is_general:
        raise Fault(Cause.FORM, f"{node.op} works only along the channels", Effect.RUN_ERROR)
    slots, x = _along(looked_in, node, x), x._replace(channels=0) if is_general else x
    if node.attribute("keepdims", 1):
        return result_of(node, x, slots)
    slots = tuple(slot for axis, slot in enumerate(slots) if axis not in reduced_axes(node))
    if is_general and x.rank > 1 and not x.is_channels_last:
        kept = [slot for slot in slots_for(x.rank) if slot not in looked_in.values()]
        return result_of(node, x._replace(rank=len(kept)), permuted(slots, moving(kept, slots_for(len(kept)))))
    if not is_general and runtime.has("legacy-squeeze-moves-axes"):
        slots = permuted(slots, squeeze_slots(x.rank, 1, state))
    return result_of(node, x, slots)


def softmax(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """It spans all slots but the batch, or from 1.2 those from its axis onwards."""
    x, axis = operands[0], node.attribute("axis", 1)
    axis += x.rank * (axis < 0)
    spanned = "CHW"
    if node.op == "Softmax" and state.runtime.has("legacy-softmax-reads-axis"):
        spanned = "NCHW"[axis:]
    wanted = softmax_axes(node) if node.input().rank else ()
    for index, slots in enumerate(x.placement):
        if any((slot in spanned) != (index in wanted) for slot in slots):
            raise misplaced(node, operands)
    if spanned != "CHW":
        return x
    if len("".join(x.placement).replace("N", "")) > 1:
        raise Fault(Cause.AXES, f"this {node.op} flattens its result, in channels-last order")
    return result_of(node, x, [slots and ("N" if slots == "N" else "C") for slots in x.placement])


def slice_(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    x, rank = operands[0], node.input().rank
    if node.op == "Split":
        axis = node.attribute("axis", 0)
        slots = _along({axis % rank: slot_of(axis, node, x, state)}, node, x)
        return x._replace(placement=slots)
    if not all(isinstance(state.held[value], Constant) for value in node.operands[1:3]):
        raise Fault(Cause.FORM, "the bounds of Slice are computed when the model runs", Effect.IMPORT_ERROR)
    _check_rank(node, x)
    starts = node.ints("starts", 1) or []
    stated = node.ints("axes", 3) or range(len(starts))
    changed = [axis for axis in stated if node.input().dim(axis) != node.output.dim(axis)]
    if not state.runtime.has("legacy-slices-as-rank-4"):
        return result_of(node, x, _along({axis % rank: slot_of(axis, node, x, state) for axis in changed}, node, x))
    looked_in = {axis % rank: "NCHW"[min(axis + x.rank * (axis < 0), 3)] for axis in changed}
    if set("".join(x.placement)) - set("NCHW"[: x.rank]):  # The slots beyond its rank are cut to one element.
        raise misplaced(node, operands)
    return result_of(node, x, _along(looked_in, node, x))


def gather(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """The indices are read as a flat list, and the axis stays even for a scalar index."""
    x, indices, runtime = operands[0], node.input(1), state.runtime
    if isinstance(state.held[node.input()], Constant) and not runtime.has("legacy-counts-index-axes"):
        raise Fault(Cause.FORM, "Gather from a constant needs constant indices", Effect.IMPORT_ERROR)
    if indices.rank > 1 and isinstance(state.held[indices], Constant) and runtime.has("legacy-counts-index-axes"):
        raise Fault(Cause.FORM, "Gather takes only a vector of stored indices", Effect.IMPORT_ERROR, value=indices)
    if sum(size != 1 for size in indices.shape) > 1:
        raise Fault(Cause.AXES, f"Gather loses the axes of indices of rank {indices.rank}", value=indices)
    axis = node.attribute("axis", 0) % node.input().rank
    slot = slot_of(node.attribute("axis", 0), node, x, state)
    slots = _along({axis: slot}, node, x)
    held = state.held[indices]
    if isinstance(held, Tensor) and "N" in held.placement and not runtime.has("legacy-counts-index-axes"):
        raise Fault(Cause.AXES, "Gather reads only the first row of its indices", value=indices)
    added = (held.rank if isinstance(held, Tensor) else len(held.shape)) - 1
    rank = x.rank + added * runtime.has("legacy-counts-index-axes")
    return result_of(node, x._replace(rank=rank), (*slots[:axis], *[slot] * indices.rank, *slots[axis + 1 :]))


def top_k(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    if not state.runtime.has("legacy-reduces-any-axis"):
        raise Fault(Cause.FORM, "TopK reads outside its input", Effect.RUN_ERROR)
    x, axis = operands[0], node.attribute("axis", -1)
    return x._replace(placement=_along({axis % node.input().rank: slot_of(axis, node, x, state)}, node, x))


def tile(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    x, repeats = operands[0], node.ints("repeats", 1) or []
    slots = _along({axis: state.slots(len(repeats))[axis] for axis, n in enumerate(repeats) if n != 1}, node, x)
    return result_of(node, x, slots)
