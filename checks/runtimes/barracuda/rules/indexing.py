"""Nodes that pick elements by position."""

import math
from collections.abc import Iterator

from ....graph import Node, Value
from ....graph.dims import Dim, size_range
from ....numeric import INT32_MAX, INT32_MIN
from ....rules import Effect, Hit, Runtime, Severity
from ..importer.folding import is_known, is_literal
from ..importer.guess import guess_layout
from ..importer.parsed_ranks import misparsed_ranks
from ..messages import ASSERTION
from .declare import used_node_rule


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
    parsed = None if is_literal(indices) else misparsed_ranks(node.output.graph, runtime).get(indices)
    if parsed and (parsed.rank == 0) != (indices.rank == 0) and not is_known(node.output):
        yield Hit("Gather misjudges whether its index is a scalar, and drops or keeps an axis wrongly", node, indices)
    if indices.rank < 2 or is_known(node.output) or _is_flattened_column(node, indices):
        return
    is_channels_last = node.output in guess_layout(node.output.graph, runtime).channels_last
    if is_channels_last and runtime.has("converts-channels-last-ranks"):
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

    Use Gather with the indices spelled out. For an open axis, say how short it can be with `--input-shape`.
    """
    if not all(value.is_constant for value in node.operands[1:]):
        return
    starts, ends = node.ints("starts", 1) or [], node.ints("ends", 2) or []
    axes, steps = node.ints("axes", 3) or range(len(starts)), node.ints("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
        if end > INT32_MAX - ("ends" not in node.attributes) and runtime.has("slice-end-overflows"):
            yield Hit("Slice misreads the huge end that stands for 'up to the last element'", node)
            return
        length = node.input().dim(axis)
        if not isinstance(length, int):
            if axis == 0 and start > 0 and runtime.has("slice-start-checked-at-import"):
                yield Hit("Slice starts beyond the one row that the importer assumes", node, effect=Effect.IMPORT_ERROR)
            if step == 1:
                yield from _start_before_short_axis(node, start, length)
                continue
            length = length.samples[-1] if length else node.input().size(axis)
        wanted = range(length)[start:end:step] if step else range(0)
        is_shifted = start < -length and start % length
        if not wanted or is_shifted or _slice_length(start, end, step, length, runtime) != len(wanted):
            yield Hit("Slice gives another number of elements than ONNX for these bounds and steps", node)
            return


def starts_before_axis(start: int, length: Dim) -> bool | None:
    """Whether a Slice counts further back than an open axis is long. None if that depends on its size."""
    shortest, longest = size_range(length)
    return False if -start <= max(shortest, 1) else -start >= min(longest, INT32_MAX) or None


def _start_before_short_axis(node: Node, start: int, length: Dim) -> Iterator[Hit]:
    """ONNX moves a start that lies before the axis to 0, and Barracuda wraps it around."""
    is_before = starts_before_axis(start, length)
    if is_before:
        yield Hit("Slice starts before the first element, and is wrapped around", node)
    elif is_before is None:
        message = f"Slice takes the wrong elements if its axis is shorter than the {-start:,} that it counts back"
        yield Hit(message, node, severity=Severity.WARNING)


def _slice_length(start: int, end: int, step: int, length: int, runtime: Runtime) -> int | None:
    first, last = (min(bound, length) if bound >= 0 else max(bound, INT32_MIN) % length for bound in (start, end))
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
