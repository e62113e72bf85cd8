"""The layers that compute something: arithmetic, dense layers, convolutions and the like."""

from functools import lru_cache

from ....graph import Node, Unknown
from ....rules import Effect
from ..importer.folding import sizing_inputs
from ..importer.sizes import is_broadcast_away
from ..importer.slots import Placement, has_rows, is_in_order, overlaid, placed, slots_for, usual_placement
from .state import Cause, Constant, Fault, Import, Tensor, misplaced, result_of, sample_sizes, without_ones

_CYCLE_THROUGH_OPERANDS = ("Add", "Div", "Max", "Min", "Mul", "Sub", "Sum")


def elementwise(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """Broadcasting works slot by slot, and nothing lines up operands of different rank."""
    kinds = [type(state.held[value]) for value in node.operands] if node.op in ("Div", "Sub") else None
    if kinds == [Constant, Tensor] and state.runtime.has("legacy-operands-swapped"):
        raise Fault(Cause.OPERAND_ORDER, f"a {node.op} with a constant first operand is computed the other way round")
    placements = tuple(x.placement for x in operands)
    placement = _broadcast(placements, node.output.rank)
    if placement is None:
        raise _clash(node, operands, state)
    if (
        node.op in _CYCLE_THROUGH_OPERANDS
        and _is_cycled_wrongly(placements, placement)
        and state.runtime.has("legacy-broadcast-ignores-batch")
    ):
        raise Fault(Cause.FORM, f"{node.op} mixes up the rows of an operand that it broadcasts", Effect.WRONG_OUTPUT)
    first = operands[0]
    if unusual := [x for x in operands if x.moved_by]:
        first = first._replace(moved_by=unusual[0].moved_by, flattened_channels=unusual[0].flattened_channels)
    return result_of(node, first, placement)


@lru_cache(1_024)
def _broadcast(operands: tuple[Placement, ...], rank: int) -> Placement | None:
    return overlaid([("",) * (rank - len(placement)) + placement for placement in operands])


@lru_cache(1_024)
def _is_cycled_wrongly(operands: tuple[Placement, ...], result: Placement) -> bool:
    """The kernel cycles through operands that lack only their leading slots, and forgets that the batch leads."""
    full = [slot for slot in "HWC" if slot in "".join(result)]
    owned = [[slot for slot in full if slot in "".join(x)] for x in operands]
    is_cycled = all(own == full[len(full) - len(own) :] for own in owned)
    return is_cycled and any("N" in x and own != full for x, own in zip(operands, owned, strict=True))


def _clash(node: Node, operands: list[Tensor], state: Import, effect: Effect | None = None) -> Fault:
    """Why the operands of a broadcast or a Concat do not lie in the same slots."""
    if not any(x.moved_by for x in operands):
        for value, x in zip(node.operands, operands, strict=False):
            wanted = placed(value.shape, slots_for(node.output.rank)[node.output.rank - value.rank :])
            if x.placement != wanted and isinstance(state.held[value], Constant):
                return Fault(Cause.CONSTANT, "a constant is lined up with the wrong axes", effect, value=value)
    return misplaced(node, operands, effect)


def concat(node: Node, operands: list[Tensor], state: Import, slot: str) -> Tensor:
    axis, first = node.attribute("axis", 0) % node.output.rank, operands[0]
    placement = overlaid([x.placement for x in operands])
    if placement is None or (placement[axis] != slot and (placement[axis] or slot in "".join(placement))):
        raise _clash(node, operands, state, Effect.RUN_ERROR)
    # The oldest releases mean to add up the channels, but notice the channel axis only at rank 4.
    adds_up = slot == "C" and (first.rank == 4 or not state.runtime.has("legacy-concat-keeps-channels"))
    channels = sum(x.channels for x in operands) if adds_up else first.channels
    joined = placed(node.output.shape, [*placement[:axis], slot, *placement[axis + 1 :]])
    return first._replace(placement=joined, channels=channels)


def dense(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """A dense layer reads all slots but the batch as one row, in the order of memory.

    If it has more rows of weights than the importer counts channels, it takes its input for a flattened image, and
    permutes the weights to suit. That is right only if the count is.
    """
    x, weights = operands[0], node.input(1)
    held = state.held[weights]
    if isinstance(held, Constant) and held.shape != sample_sizes(weights):
        raise Fault(Cause.CONSTANT, "computed weights lose their axes of size 1", Effect.IMPORT_ERROR, value=weights)
    if weights.rank != 2:
        raise Fault(Cause.FORM, "MatMul takes only a matrix as its weights", Effect.IMPORT_ERROR)
    rows = weights.size(node.attribute("transB", 0))
    if any(x.placement[1:-1]):
        raise Fault(Cause.FORM, "MatMul with stored weights takes only a matrix as its input", Effect.RUN_ERROR)
    if node.attribute("transA"):
        return usual_result(node, x)
    counted = x.channels
    if counted != rows and (node.op == "Gemm" or not counted) and state.runtime.has("legacy-gemm-keeps-weights"):
        counted = rows
    is_permuted = counted != rows and not x.is_channels_last
    if counted > rows or (is_permuted and (counted <= 0 or rows % counted)):
        message = "a dense layer does not fit the channels that were counted before it"
        raise Fault(Cause.DENSE, message, Effect.IMPORT_ERROR)
    if not has_rows(x.placement if node.input().rank > 1 else ("", *x.placement)):
        raise misplaced(node, operands, Effect.RUN_ERROR)
    features = "".join(x.placement[-1:])
    if is_in_order((features,)):
        if is_permuted and counted != 1:
            raise Fault(Cause.DENSE, "the weights of a dense layer are permuted as if its input were an image")
    elif not (is_permuted and counted == x.flattened_channels and is_in_order((features.removeprefix("C"),))):
        raise misplaced(node, operands)
    slots = ("N", *[""] * (node.output.rank - 2), "C")[-node.output.rank :]
    return result_of(node, Tensor((), 2, node.output.size(-1), x.is_channels_last), slots)


def matmul(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """A product of two tensors, which is no dense layer."""
    ranks = [value.rank for value in node.operands]
    if not state.runtime.has("legacy-matmul-takes-tensors"):
        raise Fault(Cause.FORM, "MatMul needs stored weights", Effect.IMPORT_ERROR, value=node.input(1))
    if ranks != [2, 1] and (min(ranks) < 2 or (max(ranks) > 2 and not state.runtime.has("legacy-matmul-takes-stacks"))):
        raise Fault(Cause.FORM, f"MatMul does not take operands of rank {ranks[0]} and {ranks[1]}", Effect.RUN_ERROR)
    if max(ranks) > 2 and 1 in (*node.input().shape[-2:], node.input(1).shape[-1]):
        raise Unknown("a stack of matrices has a single row or column")
    if node.input().shape[-min(ranks) : -2] != node.input(1).shape[-min(ranks) : -2]:
        raise Fault(Cause.FORM, "MatMul does not repeat a stack of size 1", Effect.RUN_ERROR)
    if [x.placement for x in operands] != [usual_placement(value) for value in node.operands]:
        raise misplaced(node, operands, Effect.RUN_ERROR)
    return usual_result(node, operands[0])._replace(rank=max(x.rank for x in operands))


def on_image(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """A layer that needs every axis in its usual slot."""
    x = operands[0]
    if x.placement != usual_placement(node.input()):
        raise misplaced(node, operands)
    if any(isinstance(state.held[value], Tensor) for value in sizing_inputs(node)):
        effect = Effect.IMPORT_ERROR if node.op == "Resize" else Effect.WRONG_OUTPUT
        raise Fault(Cause.FORM, f"the sizes of {node.op} are computed when the model runs", effect)
    if node.op == "Resize" and node.optional_input(3) and not state.runtime.has("legacy-resizes-to-sizes"):
        raise Fault(Cause.FORM, "Resize takes scales, but no sizes", Effect.IMPORT_ERROR)
    if (
        node.input().rank == 3
        and node.op in ("Conv", "MaxPool")
        and not state.runtime.lists("legacy-1d-windows", node.op)
    ):
        raise Fault(
            Cause.FORM, f"there is no 1-D {node.op}", Effect.IMPORT_ERROR if node.op == "Conv" else Effect.WRONG_OUTPUT
        )
    if node.op == "Conv" and len({*node.attribute("dilations", [1]), *[1] * (node.input().rank == 3)}) > 1:
        raise Fault(Cause.FORM, "Conv takes only the same dilation for height and width", Effect.IMPORT_ERROR)
    if node.op == "BatchNormalization" and 0 < x.channels < node.input(1).element_count:
        raise Fault(
            Cause.DENSE, "BatchNormalization is cut to the channels that were counted before it", Effect.RUN_ERROR
        )
    result = usual_result(node, x)
    return result._replace(channels=node.output.size(1)) if node.op in ("Conv", "ConvTranspose") else result


def one_hot(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    """Its result is a row for each index, as long as the indices lie in the batch slot."""
    x = operands[0]
    if set(x.placement) - {"", "N"}:
        raise Unknown("OneHot has several indices in a row")
    rank = x.rank + state.runtime.has("legacy-counts-index-axes")
    return result_of(node, x, (*x.placement, "C"))._replace(rank=rank)


def multinomial(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    if state.runtime.has("legacy-multinomial-lacks-input"):
        raise Fault(Cause.FORM, "Multinomial is not connected to its input, and gives one number", Effect.WRONG_OUTPUT)
    if not has_rows(operands[0].placement) or not is_in_order(operands[0].placement):
        raise misplaced(node, operands)
    return usual_result(node, operands[0])


def expand(node: Node, operands: list[Tensor], state: Import, target: tuple[int, ...]) -> Tensor:
    """Expand takes its target for the whole shape of the result."""
    x, result = operands[0], node.output
    slots = state.slots(len(target))
    aligned = ("",) * (result.rank - len(x.placement)) + x.placement
    if without_ones([max(size, 1) for size in target]) != without_ones(sample_sizes(result)) or not all(
        isinstance(size, int) for size in result.shape
    ):
        if is_broadcast_away(result):
            raise Unknown("an Expand loses its batch, which later nodes may make up for")
        raise Fault(Cause.SIZES, "Expand needs a stored shape that lists every size of its result")
    placement = placed(result.shape, [*[""] * (result.rank - len(slots)), *slots])
    if overlaid([aligned, placement]) is None or (target[0] > 1 and state.runtime.has("legacy-expand-drops-batch")):
        raise misplaced(node, operands)
    return x._replace(placement=placement, rank=state.runtime.number("legacy-reshaped-rank"))


def usual_result(node: Node, x: Tensor) -> Tensor:
    return x._replace(placement=usual_placement(node.output), moved_by=None, flattened_channels=1)
