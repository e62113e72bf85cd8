"""Opening a dimension that the export closed by mistake."""

import copy
import math
from collections.abc import Container, Sequence

import onnx

from ....checks.graph import Dim, Graph, Node, Value
from ....checks.graph.dims import Sizes
from ....checks.graph.symbolic.shapes import ELEMENTWISE
from ....checks.graph.trace import Sample, Trace
from ....checks.rules.validity import inputs_without_rows
from ...builder import Builder
from ...portable import is_filled_with, literal_target
from ...splice import Splice
from .. import Declined, RepairContext, model_rewrite
from ..conditions import shape_option
from .rows import acts_per_row

_GROWTH = 7  # a factor that few other sizes of a network share


@model_rewrite("batch-fixed-at-zero", also_in_original=True)
def open_empty_batch(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Declare the batch as open where it was declared as 0."""
    opened = with_open_batch(graph, {value.name for value in (*inputs_without_rows(graph), *graph.outputs)}, 0)
    if any(trace.failures for trace in opened.traces):
        raise Declined("the graph itself needs an empty input")
    return opened.model


def with_open_batch(graph: Graph, names: Container[str], rows: int, symbol: str = "batch") -> Graph:
    """A copy in which those of the named inputs and outputs that declare so many rows declare `symbol` instead."""
    model = copy.deepcopy(graph.model)
    del model.graph.value_info[:]
    for put in (*model.graph.input, *model.graph.output):
        dims = put.type.tensor_type.shape.dim
        if put.name in names and dims and dims[0].HasField("dim_value") and dims[0].dim_value == rows:
            dims[0].dim_param = symbol
    return Graph(model, graph.folder)


@model_rewrite("dimension-fixed-by-tracing")
def reopen_traced_dimension(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Let each Reshape, and each constant of equal rows, follow the dimension whose traced size it holds.

    At that size, the only one at which the original runs, nothing changes. A batch is opened only if its rows then
    stay apart, and another dimension only if each Reshape holds its size in exactly one place.
    """
    symbols = [name for name, size in graph.fixed_by_tracing.items() if graph.size_ranges[name] != (size, size)]
    if not symbols:
        raise Declined("it is not clear which position is meant at other sizes; state the sizes with --input-shape")
    advice = f"pin it with {shape_option(graph, graph.fixed_by_tracing)}"
    refusal = Declined(f"it is not clear how the graph should treat other sizes; {advice}")
    model, batch_axes = following_traced_sizes(graph, symbols, refusal)
    is_one_row = graph.fixed_by_tracing[symbols[0]] == 1
    if is_one_row and not context.is_rehearsal and not acts_per_row(model, graph.folder, batch_axes):
        raise Declined(f"the graph itself assumes a single row; {advice}")
    return model


def following_traced_sizes(
    graph: Graph, symbols: Sequence[str], refusal: Declined
) -> tuple[onnx.ModelProto, dict[str, int]]:
    """A copy that runs at any size of the first symbol, and of those that are stuck at the same size.

    It comes with the axis that follows that size, for each input and output that has one.
    """
    opened, size = Graph(_without_zero_states(graph), graph.folder), graph.fixed_by_tracing[symbols[0]]
    grown = {name: size * _GROWTH for name in symbols if graph.fixed_by_tracing[name] == size}
    trace = _FollowingTrace(opened, opened.trace(graph.traces[0].sizes), grown)
    if trace.failures:
        raise refusal
    splice = Splice(opened)
    for node, axis in trace.moving_axes.items():
        dims: list[Dim] = [None if at == axis else dim for at, dim in enumerate(node.output.shape)]
        if (target := literal_target(node.input(), dims)) is None:
            raise refusal
        builder = Builder(opened, f"{node.name}~")
        splice.replace(node, builder, builder.copy(node, [node.input(), builder.ints(target)], allowzero=None))
    for node, (lead, axis) in trace.repeating.items():
        builder = Builder(opened, f"{node.name}~")
        operands = [
            _following(builder, node, value, lead, axis) if value.is_constant else value for value in node.operands
        ]
        splice.replace(node, builder, builder.copy(node, operands))
    model = splice.apply()
    del model.graph.value_info[:]
    batch_axes = {
        value.name: axis for value in (*opened.inputs, *opened.outputs) for axis in trace.changed_axes(value)[:1]
    }
    for put in model.graph.output:
        if put.name in batch_axes and batch_axes[put.name] < len(dims_of := put.type.tensor_type.shape.dim):
            dims_of[batch_axes[put.name]].dim_param = dims_of[batch_axes[put.name]].dim_param or symbols[0]
    if grown.keys() & Graph(model, graph.folder).fixed_by_tracing.keys():
        raise refusal
    return model, batch_axes


def _following(build: Builder, node: Node, constant: Value, lead: Value, axis: int) -> Value:
    """One row of `constant`, repeated as often as `lead` needs. `axis` counts from the end."""
    if constant.rank < -axis:
        return constant
    row = build.constant(constant.array.take([0], axis))
    if node.op != "Concat":
        return row
    size = build.gather(build.op("Shape", lead), [lead.rank + axis], 0)
    return build.op("Expand", row, build.concat([size, build.ints([1] * (-axis - 1))], 0) if axis < -1 else size)


def _without_zero_states(graph: Graph) -> onnx.ModelProto:
    """A copy whose recurrent layers start from zeros by default, and not from stored zeros of one batch size."""
    copied = Graph(copy.deepcopy(graph.model), graph.folder)
    splice = Splice(copied)
    for node in copied.nodes("GRU", "LSTM", "RNN"):
        states = [state for state in node.inputs[5:7] if state is not None]
        if states and all(state.is_constant and is_filled_with(state, 0) for state in states):
            builder = Builder(copied, f"{node.name}~")
            splice.replace(node, builder, builder.copy(node, [*node.inputs[:5], None, None, *node.inputs[7:]]))
    return splice.apply()


class _FollowingTrace(Trace):
    """A trace at larger sizes than `working`, in which each Reshape to a stored shape lets one axis grow."""

    def __init__(self, graph: Graph, working: Trace, grown: Sizes) -> None:
        self._working, self._size = working, working.sizes[next(iter(grown))]
        self.moving_axes: dict[Node, int] = {}
        self.repeating: dict[Node, tuple[Value, int]] = {}
        """The nodes whose constants must grow, each with the operand that does, and its axis counted from the end."""
        super().__init__(graph, working.sizes | grown)

    def changed_axes(self, value: Value) -> list[int]:
        pairs = zip(self._working.samples[value].shape or (), self.samples[value].shape or (), strict=False)
        return [axis for axis, (before, after) in enumerate(pairs) if before != after]

    def add_node(self, node: Node) -> None:
        super().add_node(node)
        if node in self.failures and (node.op == "Concat" or node.op in ELEMENTWISE):
            self._repeat_constants(node)
        if node.op != "Reshape" or len(node.operands) < 2 or self.samples[node.input(1)].reads_shapes:
            return
        source, result = (self._working.samples[value] for value in (node.input(), node.output))
        changed = self.changed_axes(node.input())
        if len(changed) != 1 or not source.is_sized or not result.is_sized:
            return
        before, after = ([size or 0 for size in sample.shape or ()] for sample in (source, result))
        if (axis := _holding_axis(before, changed[0], after, self._size)) is not None:
            wanted = tuple(size * _GROWTH if at == axis else size for at, size in enumerate(after))
            if self.samples[node.output].shape != wanted:
                self.samples[node.output] = Sample(result.dtype, wanted)
                self.failures.pop(node, None)
                self.moving_axes[node] = axis

    def _repeat_constants(self, node: Node) -> None:
        """Let a constant of equal rows grow, such as `zeros(len(x), 8)`. A table of positions cannot be continued."""
        computed = [value for value in node.operands if not value.is_constant]
        grown = {tuple(axis - value.rank for axis in self.changed_axes(value)) for value in computed}
        if len(grown) != 1 or len(axes := grown.pop()) != 1 or not self._working.samples[node.output].is_sized:
            return
        (axis,), result = axes, self._working.samples[node.output]
        arrays = [value.array for value in node.operands if value.is_constant and value.rank >= -axis]
        if arrays and all((array == array.take([0], axis)).all() for array in arrays):
            shape = list(result.shape or ())
            shape[axis] = (self.samples[computed[0]].shape or ())[axis]
            self.samples[node.output] = Sample(result.dtype, tuple(shape))
            self.repeating[node] = computed[0], axis
            del self.failures[node]


def _holding_axis(before: list[int], axis: int, after: list[int], size: int) -> int | None:
    """The axis of the shape `after` that a dimension of `size` moves to from `axis` of `before`."""
    start, end = math.prod(before[:axis]), math.prod(before[: axis + 1])
    spans = [(math.prod(after[:at]), math.prod(after[: at + 1])) for at in range(len(after))]
    same = [at for at, (first, last) in enumerate(spans) if start <= first and last <= end and after[at] == size]
    if same:
        return same[0] if len(same) == 1 or size == 1 else None
    merged = [at for at, (first, last) in enumerate(spans) if first <= start and end <= last and not after[at] % size]
    return merged[-1] if merged else None
