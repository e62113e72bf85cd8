"""Faults that follow from the sizes that the importer infers."""

import heapq
from collections.abc import Iterator

import numpy as np

from ....graph import Graph, Node, Open, Value, differ
from ....rules import Effect, Hit, Runtime, Severity, graph_rule
from ...common.wrong_sizes import first_to_notice
from ..importer import shape_inference
from ..importer.redundancy import seems_redundant
from ..importer.shapes import ELEMENTWISE
from ..importer.sizes import is_static
from .images import resize_scales

Axes = frozenset[int]
"""Counted from the end, as broadcasting does."""


def _dropped(op: str, graph: Graph, runtime: Runtime) -> Iterator[Node]:
    """The nodes that the optimiser removes, unless they truly do nothing."""
    for node in graph.nodes(op):
        if node not in graph.live:
            continue
        before, after = node.input().known_shape, node.output.known_shape
        if before is not None and after is not None and len(before) != len(after):
            continue
        if before == after and after is not None and None not in after and not _may_differ_untraced(node):
            continue
        known = shape_inference(graph, runtime)
        if node.output not in known.constants and seems_redundant(node, known, runtime):
            # Sizes that come from the data are in no trace, but their formulas can still show that nothing changes.
            formulas = graph.size_analysis.shapes
            if None not in (after or ()) or formulas[node.input()] != formulas[node.output]:
                yield node


def _may_differ_untraced(node: Node) -> bool:
    """Traces give open sizes more than 1, so they cannot show that an input of size 1 is expanded."""
    x, target = node.input(), node.optional_input(1)
    is_open = any(isinstance(size, Open) for size in x.shape)
    return node.op == "Expand" and is_open and target is not None and (x.is_input or not target.needs_no_data)


def _changed_axes(node: Node) -> Axes | None:
    """None where the true sizes depend on the data."""
    before, after = node.input().known_shape, node.output.known_shape
    if before is None or after is None:
        return None
    changed = frozenset(axis for axis in range(-len(after), 0) if before[axis] != after[axis])
    is_certain = changed and all(differ(before[axis], after[axis]) for axis in changed)
    return changed if is_certain else None


@graph_rule("expand-dropped", effect=Effect.WRONG_OUTPUT, says=["all input shapes for Concat must be equal"])
def expand_dropped(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """The optimiser removes an Expand that is needed.

    It takes two unknown sizes to be equal. A size is unknown to it after a reduction or slice of a dynamic axis, and
    for an input dimension without a name, so pooling over agents and expanding back is lost. It also lines up a short
    target shape from the wrong side. The tensor keeps size 1, which gives wrong sums or fails at a later Concat.

    Add zeros of the wanted shape instead of expanding.
    """
    for node in _dropped("Expand", graph, runtime):
        if (axes := _changed_axes(node)) is None:
            if None in (shape_inference(graph, runtime).shapes[node.input()] or ()):
                message = "Expand is removed, which is wrong if it changes a size at run time"
                yield Hit(message, node, severity=Severity.WARNING)
        elif (effect := _effect_of_lost_size(node, axes)) is not None:
            yield Hit("Expand is removed by the optimiser, so the tensor keeps size 1", node, effect=effect)


def _effect_of_lost_size(expand: Node, axes: Axes) -> Effect | None:
    """Follow a tensor that is too small. None if broadcasting makes up for it before anything notices."""
    graph, short = expand.output.graph, {expand.output: axes}
    pending = [graph.position[expand]]
    while pending:
        node = graph.nodes()[heapq.heappop(pending)]
        if node is not expand:
            if not node.results or node.results[0] in short or node not in graph.live:
                continue
            if (still_short := _short_axes(node, short)) is None:
                return Effect.RUN_ERROR if node.op in ("Concat", "Reshape") else Effect.WRONG_OUTPUT
            short[node.output] = still_short
        if short[node.output]:
            if node.output.is_output:
                return Effect.WRONG_OUTPUT
            for reader in node.output.readers:
                heapq.heappush(pending, graph.position[reader])
    return None


def _short_axes(node: Node, short: dict[Value, Axes]) -> Axes | None:
    """Where the result of `node` is too small in turn; None if it is wrong in another way."""
    lost = frozenset().union(*(short.get(value, ()) for value in node.operands))
    rank = node.input().rank

    def is_full(value: Value, axis: int) -> bool:
        return value.rank >= -axis and value.shape[axis] != 1 and axis not in short.get(value, ())

    if node.op in ELEMENTWISE:
        return frozenset(axis for axis in lost if not any(is_full(value, axis) for value in node.operands))
    if node.op == "MatMul" and [value.rank > 1 for value in node.operands] == [True, True]:
        x, weights = node.operands
        if -1 in short.get(x, ()) or -2 in short.get(weights, ()):
            return None
        return frozenset(axis for axis in lost if axis >= -2 or not (is_full(x, axis) or is_full(weights, axis)))
    if lost != short.get(node.input()):
        return None
    if node.op in ("Gemm", "LayerNormalization") and not node.attribute("transA"):
        return None if -1 in lost else lost
    if node.op in ("Flatten", "Reshape") and lost == {-rank} and _keeps_any_first_size(node):
        return frozenset({-node.output.rank})
    if node.op in ("Softmax", "LogSoftmax"):
        return None if node.attribute("axis", -1) % rank - rank in lost else lost
    if node.op.startswith("Reduce"):
        reduced = {axis % rank - rank for axis in node.ints("axes", 1) or range(rank)}
        if lost & reduced and node.op not in ("ReduceMax", "ReduceMean", "ReduceMin"):
            return None
        dropped = () if node.attribute("keepdims", 1) else reduced
        return frozenset(axis + sum(gone > axis for gone in dropped) for axis in lost - reduced)
    return None


def _keeps_any_first_size(node: Node) -> bool:
    if node.op == "Flatten":
        return node.attribute("axis", 1) == 1
    target = node.input(1).constant
    return (
        target is not None and target.size > 0 and target.flat[0] <= 0 and node.input().shape[0] == node.output.shape[0]
    )


@graph_rule("reshape-dropped", effect=Effect.WRONG_OUTPUT)
def reshape_dropped(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """The optimiser removes a Reshape that is needed.

    If the rank stays the same, it takes sizes to be equal when both are unknown to it, or carry the same name. The
    empty string counts as a name.

    Give each dynamic dimension a name of its own, or reshape through one axis first.
    """
    for node in _dropped("Reshape", graph, runtime):
        before = shape_inference(graph, runtime).shapes[node.input()] or ()
        if _changed_axes(node) is not None:
            yield Hit("Reshape is removed by the optimiser, so the tensor keeps its old shape", node)
        elif sum(size is None for size in before) > 1:
            yield Hit(
                "Reshape is removed, which is wrong if it changes a size at run time", node, severity=Severity.WARNING
            )


@graph_rule("size-mispredicted", effect=Effect.WRONG_OUTPUT, says=["dims not equal"])
def size_mispredicted(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """The importer predicts another size than the layer then gives.

    For Resize by scales it rounds to the nearest size, where the layer rounds down. A backward Slice from index 0 of a
    dynamic axis counts as empty, and a Pad whose axes are computed at run time as adding nothing. A later Shape is
    folded from the prediction, and later layers are checked against it.

    Give Resize its `sizes`, use Gather for a single index, and store the axes of a Pad.
    """
    for node in graph.nodes("Resize", "Slice", "Upsample"):
        is_wrong = _slice_seems_empty(node, graph, runtime) if node.op == "Slice" else _resize_rounds_up(node)
        if is_wrong and node in graph.live and (reader := first_to_notice(node)) is not None:
            effect = None if reader.op in ("Reshape", "Shape", "Size") else Effect.IMPORT_ERROR
            yield Hit(f"the importer predicts the wrong size for this {node.op}", node, effect=effect)
    for node in filter(graph.live.__contains__, graph.nodes("Pad")):
        has_computed_axes = (axes := node.optional_input(3)) is not None and not axes.needs_no_data
        if has_computed_axes and runtime.has("pad-keeps-size-of-computed-axes") and first_to_notice(node):
            message = "the importer predicts that this Pad adds nothing, since its axes are computed at run time"
            yield Hit(message, node, effect=Effect.IMPORT_ERROR, severity=Severity.WARNING)


def _resize_rounds_up(node: Node) -> bool:
    if (scales := resize_scales(node)) is None or scales.constant is None or "axes" in node.attributes:
        return False
    pairs = zip(node.input().shape, scales.array.ravel(), strict=False)
    scaled = [np.float32(size) * scale for size, scale in pairs if isinstance(size, int)]
    return any(np.round(size) != np.floor(size) for size in scaled)


def _slice_seems_empty(node: Node, graph: Graph, runtime: Runtime) -> bool:
    if (steps := node.optional_input(4)) is None or steps.constant is None or (steps.array > 0).all():
        return False
    pairs = zip(shape_inference(graph, runtime).shapes[node.output] or (), node.output.shape, strict=False)
    return any(inferred == 0 and (isinstance(true, Open) or true) for inferred, true in pairs)


@graph_rule("shape-max-miscomputed", effect=Effect.WRONG_OUTPUT)
def shape_max_miscomputed(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """Max or Min of a partly dynamic shape is folded as a subtraction.

    The importer works out the entries that it knows, and uses the wrong operation for them.

    Write `Where(a > b, a, b)`.
    """
    for node in graph.nodes("Max", "Min"):
        if (
            len(node.operands) != 2
            or "int" not in str(node.output.known_dtype)
            or not graph.live.intersection(node.output.readers)
        ):
            continue
        known = shape_inference(graph, runtime)
        a, b = (known.ints(node, "", index) for index in range(2))
        if not a or not b or (is_static(a) and is_static(b)) or node.output.rank > 1:
            continue
        pick = max if node.op == "Max" else min
        pairs = [(a[index % len(a)], b[index % len(b)]) for index in range(max(len(a), len(b)))]
        if any(isinstance(p, int) and isinstance(q, int) and p - q != pick(p, q) for p, q in pairs):
            yield Hit(f"{node.op} of a shape is folded as a subtraction", node)
