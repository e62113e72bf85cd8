"""Nodes that pick, repeat or rearrange elements."""

import math
from collections.abc import Iterator

from ...graph import Node, Value
from .. import Effect, Hit, Runtime
from .declare import ASSERTION, OFF_AXIS, used_node_rule
from .importer.folding import is_known, is_literal
from .importer.guess import guess_layout
from .importer.noted import misnoted_ranks


@used_node_rule(
    "negative-index", "Gather", effect=Effect.WRONG_OUTPUT, says=["Index was outside the bounds of the array"]
)
def negative_index(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Gather does not count negative indices from the end.

    For `x[:, -1]` it reads memory before the tensor.

    Add the length of the axis to the index.
    """
    if (indices := node.input(1).constant) is not None and (indices < 0).any():
        yield Hit("Gather reads outside the tensor for a negative index", node, node.input(1))


@used_node_rule("gather-indices-flattened", "Gather", effect=Effect.WRONG_OUTPUT, says=[ASSERTION])
def gather_indices_flattened(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Gather takes its indices as a flat list.

    The result lacks the axes of the indices, as in an embedding lookup for several tokens. Newer releases restore
    them for a table of rank 2 and indices that are computed at run time. Whether computed indices are a scalar is
    guessed from the first operand of each node before.

    Flatten the indices, and reshape the result.
    """
    data, indices = node.input(0), node.input(1)
    noted = None if is_literal(indices) else misnoted_ranks(node.output.graph, runtime).get(indices)
    if noted and (noted.rank == 0) != (indices.rank == 0) and not is_known(node.output):
        yield Hit("Gather misjudges whether its index is a scalar, and drops or keeps an axis wrongly", node, indices)
    if indices.rank < 2 or is_known(node.output) or _is_flattened_column(node, indices):
        return
    if node.output in guess_layout(node.output.graph, runtime).channels_last and runtime.has(
        "converts-channels-last-ranks"
    ):
        return
    is_lookup = data.rank <= 2 and indices.rank == 2 and node.attribute("axis", 0) == 0 and not is_literal(indices)
    if not is_lookup or not runtime.has("gather-restores-index-axes"):
        yield Hit(f"Gather loses the axes of indices of rank {indices.rank}", node, indices)


@used_node_rule("slice-steps-miscounted", "Slice", effect=Effect.WRONG_OUTPUT, says=[ASSERTION])
def slice_steps_miscounted(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Slice gets the length of its result wrong.

    It rounds where a step does not divide the range, wraps bounds that lie before the start, and takes an empty
    range for the whole axis. Going backwards, as `flip` does, fails in older releases, and in newer ones
    unless the length is a power of 2.

    Use Gather with the indices spelled out.
    """
    if not all(value.is_constant for value in node.operands[1:]):
        return
    starts, ends = node.ints("starts", 1) or [], node.ints("ends", 2) or []
    axes, steps = node.ints("axes", 3) or range(len(starts)), node.ints("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
        length = node.input().dim(axis)
        if not isinstance(length, int):
            if axis == 0 and start > 0 and runtime.has("slice-start-checked-at-import"):
                yield Hit("Slice starts beyond the one row that the importer assumes", node, effect=Effect.IMPORT_ERROR)
            if step == 1:
                continue
            length = length.samples[-1] if length else node.input().size(axis)
        wanted = range(length)[start:end:step] if step else range(0)
        is_shifted = start < -length and start % length
        if not wanted or is_shifted or _slice_length(start, end, step, length, runtime) != len(wanted):
            yield Hit("Slice gives another number of elements than ONNX for these bounds and steps", node)
            return


def _slice_length(start: int, end: int, step: int, length: int, runtime: Runtime) -> int | None:
    first, last = (min(bound, length) if bound >= 0 else max(bound, -(2**31)) % length for bound in (start, end))
    if step == 1:
        return last - first
    if step < 0:
        if not runtime.has("slice-rounds-length") or start >= length:
            return None
        return math.floor((first - last + (end < -length)) / -step + 0.5)
    if runtime.has("slice-rounds-length"):
        return max(math.floor((last - first) / step + 0.5), 1)
    exact = (last - first) / step
    return max(math.floor(exact) if runtime.has("slice-truncates-length") else math.ceil(exact), 1)


@used_node_rule("expand-misapplied", "Expand", effect=Effect.WRONG_OUTPUT, says=[ASSERTION, OFF_AXIS])
def expand_misapplied(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Expand repeats along the wrong axes, or not at all.

    Where it raises the rank it only adds the axes. Older releases swap the last two sizes of a rank-3 shape, and
    the oldest gets little right but rank 4.

    Reshape to the full rank, then add zeros of the wanted shape.
    """
    if not is_known(node.input(1)):
        return
    source, target = node.input(), node.input(1).as_dims
    is_folded = is_known(node.output) and not node.output.is_output
    if not runtime.has("expand-broadcasts"):
        if not _is_plain_expand(node, is_folded):
            yield Hit("Expand needs a static input, and a computed shape that lists every size of its result", node)
    elif len(target) - max(source.rank, 1) > 1:
        yield Hit("Expand cannot add two axes at once", node, effect=Effect.IMPORT_ERROR)
    elif is_folded:
        return
    elif len(target) > source.rank:
        if node.output.shape != (1,) * (len(target) - source.rank) + source.shape:
            yield Hit("an Expand that raises the rank repeats nothing", node)
    elif source.rank == 3 and target[-1:] != (1,) and runtime.has("expand-swaps-rank-3"):
        yield Hit("Expand to a shape of rank 3 mixes up the last two axes", node)
    elif source.rank - len(target) > 1 and set(target) != {1}:
        yield Hit("Expand lines up a much shorter shape with the wrong axes", node)


def _is_plain_expand(node: Node, is_folded: bool) -> bool:
    """What a release can do that takes the target for the whole shape of the result."""
    source, target = node.input(), node.input(1).as_dims
    if is_literal(node.input(1)):
        return is_folded and source.rank == len(target)
    is_static = all(isinstance(size, int) for size in source.shape)
    return is_static and source.rank == len(target) != 3 and target == node.output.shape


@used_node_rule("where-shaped-by-condition", "Where", effect=Effect.WRONG_OUTPUT, says=[ASSERTION])
def where_shaped_by_condition(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """The result of Where takes its rank from the condition, and in older releases its whole shape.

    A mask that is smaller than the values cuts them off. Newer releases repeat it, unless both values have the
    full shape: they then read past its end.

    Broadcast the condition first, by adding zeros to what it is computed from.
    """
    condition = node.input()
    if condition.shape == node.output.shape:
        return
    values_are_full = node.input(1).shape == node.input(2).shape == node.output.shape
    if condition.rank < node.output.rank or values_are_full or not runtime.has("where-broadcasts-condition"):
        yield Hit("Where does not broadcast its condition", node, condition)


@used_node_rule("transpose-perm-missing", "Transpose", effect=Effect.WRONG_OUTPUT, says=[ASSERTION])
def transpose_perm_missing(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """A Transpose without `perm` does nothing.

    In ONNX it reverses the axes.

    State the permutation.
    """
    if "perm" not in node.attributes and not is_literal(node.input()) and node.input().rank > 1:
        yield Hit("Transpose has no 'perm' attribute", node)


@used_node_rule("flatten-axis-ignored", "Flatten", effect=Effect.WRONG_OUTPUT, says=[ASSERTION])
def flatten_axis_ignored(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Flatten always keeps axis 0 and merges the rest.

    Any other `axis` is ignored.

    Use Reshape.
    """
    if node.attribute("axis", 1) != 1 and node.input().shape[:1] != node.output.shape[:1]:
        yield Hit("Flatten ignores its axis", node)


@used_node_rule("onehot-form-unsupported", "OneHot", effect=Effect.WRONG_OUTPUT)
def onehot_form_unsupported(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """OneHot always adds the last axis, and writes whole numbers.

    It ignores `axis`, and cuts the fractions off its two values. Older releases also go by the sizes of the indices
    instead of their rank.

    Compare the indices with a constant range, using Equal.
    """
    indices, values = node.input(0), node.input(2).constant
    if node.attribute("axis", -1) not in (-1, indices.rank):
        yield Hit("OneHot ignores its axis", node)
    elif values is not None and (values % 1).any():
        yield Hit("OneHot cuts the fractions off its values", node)
    elif indices.rank > 3 or (_passes_for_other_rank(node) and not runtime.has("onehot-knows-rank")):
        yield Hit(f"OneHot misplaces the axes of these indices of rank {indices.rank}", node, indices)


def _passes_for_other_rank(onehot: Node) -> bool:
    indices = onehot.input()
    return indices.rank == 3 or (indices.shape[1:] == (1,) and not _is_flattened_column(onehot, indices))


def _is_flattened_column(node: Node, indices: Value) -> bool:
    """With one index per row the result has a misplaced axis of size 1, which a Reshape does not notice."""
    if indices.shape[1:] != (1,) or node.output.rank != 3 or is_literal(indices):
        return False
    results = [node.output, *(reader.output for reader in node.output.readers if reader.op == "Cast")]
    users = {reader.op for value in results for reader in value.readers}
    return users <= {"Cast", "Flatten", "Reshape"} and not any(value.is_output for value in results)


@used_node_rule("tile-axes-swapped", "Tile", effect=Effect.WRONG_OUTPUT, says=[ASSERTION])
def tile_axes_swapped(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Tile repeats the last axis of a rank-3 tensor into a new one.

    This release converts the repeats as if the tensor had rank 4.

    Use Concat, or add zeros of the wanted shape.
    """
    rank = node.input().rank
    if not is_known(node.output) and (rank > 4 or (rank == 3 and node.input().dim(2) != node.output.dim(2))):
        yield Hit(f"Tile repeats a tensor of rank {rank} along the wrong axes", node)


@used_node_rule("flatten-above-rank-4", "Flatten", effect=Effect.RUN_ERROR, says=["4D Permutation"])
def flatten_above_rank_4(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Flatten puts its input into ONNX's order as if that had rank 4.

    After a 3-D convolution it throws, or gives the features in the wrong order.

    Use Reshape with -1 for the batch.
    """
    if any(size != 1 for size in node.input().shape[2:-2]):
        yield Hit("Flatten does not work above rank 4", node)
