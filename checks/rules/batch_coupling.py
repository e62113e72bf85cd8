"""Nodes that let one row of a batch affect another."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from ..graph import Dim, Graph, Node, Open, Unknown, Value
from ..graph.nodes import REDUCE_OPS, SHAPE_OPS
from . import Effect, Hit, Runtime, Severity, graph_rule


@graph_rule("coupled-batch-rows", effect=Effect.NONE, severity=Severity.NOTE)
def coupled_batch_rows(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """One row of a batch affects the others.

    ML-Agents runs all agents that share a model as one batch, across all training areas. A policy that pools or
    attends over the batch axis, to see its team, therefore acts differently once other areas join the batch.

    Give the team an axis of its own, as in [batch, agents, features], or run each team as a batch by itself.
    """
    for node in coupling_nodes(graph):
        yield Hit(f"{node.op} works across the batch axis, so each agent's action depends on the other agents", node)


def coupling_nodes(graph: Graph) -> list[Node]:
    """The nodes that mix rows. A node whose shapes are unknown is passed over."""
    batch = _Batch(graph)
    found = []
    for node in graph.nodes(*_MIXED_AXES, "Gather", "Reshape", "Slice") if batch.sizes else ():
        with suppress(Unknown):
            if _mixes_rows(node, batch):
                found.append(node)
    heard = _reaching_outputs(graph) if found else set()
    return [node for node in found if node in heard]


def _reaching_outputs(graph: Graph) -> set[Node | None]:
    """The nodes whose elements, and not only whose shapes, some output depends on."""
    heard = set(graph.outputs)
    for node in reversed(graph.nodes()):
        if node.op not in SHAPE_OPS and not heard.isdisjoint(node.results):
            heard.update(node.sources)
    return {value.producer for value in heard}


class _Batch:
    """Finds the batch axis of any value by its size, which follows it through transposes and reshapes."""

    def __init__(self, graph: Graph) -> None:
        symbols = set()
        for dims in graph.input_dims.values():
            if dims and isinstance(dims[0], str):
                # A time-major input has its batch further back, and says so.
                symbols.add(next((dim for dim in dims if isinstance(dim, str) and "batch" in dim.lower()), dims[0]))
        # Inputs often leave unsaid that they share the batch, so sizes are told apart by what they are in the traces.
        traced = {symbol: size.samples for symbol, size in graph.symbols.items() if isinstance(size, Open)}
        others = {samples for symbol, samples in traced.items() if symbol not in symbols}
        self.sizes = {samples for symbol, samples in traced.items() if symbol in symbols} - others

    def is_size(self, size: Dim) -> bool:
        return isinstance(size, Open) and size.samples in self.sizes

    def is_within(self, size: Dim) -> bool:
        """Whether an axis of this size holds the batch, alone or merged with fixed axes."""
        return isinstance(size, Open) and any(
            size.samples == tuple(size.samples[0] // batch[0] * sample for sample in batch) for batch in self.sizes
        )

    def blocks_before(self, value: Value) -> int:
        """How many times the batch repeats in memory: the product of the sizes before its axis."""
        axes = [axis for axis, size in enumerate(value.shape) if self.is_size(size)]
        if len(axes) != 1:
            raise Unknown(f"'{value.name}' has no single batch axis")
        return math.prod(value.size(axis) for axis in range(axes[0]))


def _mixes_rows(node: Node, batch: _Batch) -> bool:
    data = node.input()
    if data.needs_no_data and node.op not in ("Gemm", "MatMul"):
        return False
    if node.op == "Reshape":
        return batch.blocks_before(data) != batch.blocks_before(node.output)
    if node.op == "Gather":
        return batch.is_size(data.dim(node.attribute("axis", 0))) and node.input(1).is_constant
    if node.op == "Slice":
        steps = zip(node.ints("axes", 3) or range(data.rank), node.ints("steps", 4) or [], strict=False)
        backwards = [axis for axis, step in steps if step < 0]
        shortened = [axis for axis in range(data.rank) if node.output.dim(axis) != data.dim(axis)]
        return any(batch.is_size(data.dim(axis)) for axis in (*backwards, *shortened))
    return any(batch.is_within(data.dim(axis)) for axis in _MIXED_AXES[node.op](node))


def _from(axis: int, node: Node) -> range:
    rank = node.input().rank
    return range(axis + rank if axis < 0 else axis, rank)


def _reduced(node: Node) -> Iterable[int]:
    return node.ints("axes", 1) or ([] if node.attribute("noop_with_empty_axes") else _from(0, node))


def _softmax(node: Node) -> Iterable[int]:
    if node.output.graph.opset < 13:
        return _from(node.attribute("axis", 1), node)
    return [node.attribute("axis", -1)]


def _summed(node: Node) -> Iterable[int]:
    """The axes of an Einsum's first operand that its result lacks."""
    operands, arrow, result = node.attribute("equation", "").replace(" ", "").partition("->")
    before, _, after = operands.split(",")[0].partition("...")
    labelled = [*enumerate(before), *enumerate(after, start=-len(after))]
    return [axis for axis, label in labelled if (label not in result if arrow else operands.count(label) > 1)]


_POOLS = ("AveragePool", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "LpPool", "MaxPool")

_MIXED_AXES: dict[str, Callable[[Node], Iterable[int]]] = {
    **dict.fromkeys(REDUCE_OPS, _reduced),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _softmax),
    **dict.fromkeys(("ArgMax", "ArgMin"), lambda node: [node.attribute("axis", 0)]),
    **dict.fromkeys(("TopK", "LpNormalization"), lambda node: [node.attribute("axis", -1)]),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), lambda node: _from(node.attribute("axis", -1), node)),
    **dict.fromkeys((*_POOLS, "InstanceNormalization"), lambda node: _from(2, node)),
    **dict.fromkeys(("Conv", "ConvTranspose", "GroupNormalization"), lambda node: _from(1, node)),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), lambda node: [node.attribute("layout", 0)]),
    "Attention": lambda node: [-2],
    "BatchNormalization": lambda node: [0] if node.attribute("training_mode") or len(node.results) > 1 else [],
    "CumSum": lambda node: node.ints("axis", 1) or [],
    "Einsum": _summed,
    "Gemm": lambda node: [0 if node.attribute("transA") else 1],
    "MatMul": lambda node: [-1],
    "MeanVarianceNormalization": lambda node: node.attribute("axes", [0, 2, 3]),
}
"""For each operator, the axes of its first input along which it combines values."""
