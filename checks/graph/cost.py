"""Counting what one run of a model costs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from ..cost import Cost, Share
from .dims import Shape, Unknown, size_at
from .nodes import Node, Value
from .view import Graph

_LARGEST_SHOWN = 3
_BYTES_PER_LIVE_VALUE = 4  # Unity's runtimes compute in float32 and int32
_INDEX_TYPES = ("int64", "bool")
_MATRIX_PRODUCTS = ("MatMul", "MatMulInteger", "QLinearMatMul", "MatMulNBits", "DynamicQuantizeMatMul")
_WEIGHT_INPUT = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
_NOT_COUNTED = ("Attention", "DFT", "DeformConv", "If", "Loop", "STFT", "Scan")

Layers = Mapping[str, tuple[str, str]]
"""For nodes that are reported as one layer: its name and its kind, by each node's name."""


def cost_of(graph: Graph, sizes: Mapping[str, int] | None = None, *, layers: Layers | None = None) -> Cost:
    """`sizes` overrides the choice for some open sizes, so that two models can be counted alike."""
    from ..model_file import tensors_in
    from .stored import Stored

    chosen = {name: (sizes or {}).get(name, size) for name, size in _usual_sizes(graph).items()}
    counter = _Counter(graph, chosen)
    stored = [*(tensor for tensor, _ in graph.stored), *map(Stored.of, tensors_in(graph.inner_bodies))]
    weights = defaultdict[Node, int](int)
    for value in graph.values.values():
        if value.stored and value.readers:
            weights[value.readers[0]] += value.stored.byte_count
    work, alive = counter.multiply_adds(), counter.alive_at_peak()
    held = Counter[Node]()
    for value, size in alive.items():
        if value.producer:
            held[value.producer] += size
    measures = {"weight_bytes": weights, "multiply_adds": work, "peak_bytes": held}
    uncounted = [_reported_as(node, layers)[0] for node in graph.nodes() if node in counter.uncounted]
    return Cost(
        parameters=sum(tensor.elements for tensor in stored if tensor.dtype not in _INDEX_TYPES),
        weight_bytes=sum(tensor.byte_count for tensor in stored),
        multiply_adds=sum(work.values()),
        peak_bytes=sum(alive.values()),
        sizes=chosen,
        largest={measure: _largest(amounts, layers) for measure, amounts in measures.items()},
        uncounted=list(dict.fromkeys(uncounted)),
        guessed=[name for name in chosen if math.isinf(graph.size_ranges[name][1]) and not _is_batch(graph, name)],
    )


def _usual_sizes(graph: Graph) -> dict[str, int]:
    """The top of the user's range. Without one, a batch of 1, and for other sizes one that the graph accepts."""
    sizes = {}
    for name, sample in graph.traces[0].sizes.items():
        low, high = graph.size_ranges[name]
        sizes[name] = int(high if math.isfinite(high) else max(low, 1) if _is_batch(graph, name) else sample)
    return sizes


def _is_batch(graph: Graph, name: str) -> bool:
    return any(dims and dims[0] == name for dims in graph.input_dims.values()) or "batch" in name.lower()


def _reported_as(node: Node, layers: Layers | None) -> tuple[str, str]:
    return layers[node.name] if layers and node.name in layers else (node.name, node.op)


def _largest(amounts: Mapping[Node, int], layers: Layers | None) -> list[Share]:
    totals = defaultdict[tuple[str, str], int](int)
    for node, amount in amounts.items():
        if amount:
            totals[_reported_as(node, layers)] += amount
    return [Share(name, op, amount) for (name, op), amount in Counter(totals).most_common(_LARGEST_SHOWN)]


class _Counter:
    def __init__(self, graph: Graph, sizes: Mapping[str, int]) -> None:
        self._graph, self._sizes = graph, sizes
        # What needs no data is computed once, at import.
        self._running = [node for node in graph.nodes() if node in graph.live and not node.results[0].needs_no_data]
        self._shapes: dict[Shape, list[int] | None] = {}
        self.uncounted: set[Node] = set()

    def multiply_adds(self) -> dict[Node, int]:
        work = {}
        for node in self._running:
            try:
                work[node] = self._multiply_adds(node)
            except (Unknown, IndexError):
                self.uncounted.add(node)
        return work

    def alive_at_peak(self) -> dict[Value, int]:
        """The bytes of each tensor at the fullest moment. A tensor lives from its node to its last reader."""
        made = dict.fromkeys(self._graph.inputs, -1)
        made |= {value: step for step, node in enumerate(self._running) for value in node.results}
        last_read = {value: step for step, node in enumerate(self._running) for value in node.sources}
        end = len(self._running)
        freed = {
            value: end if value.is_output or value.is_input else last_read.get(value, made[value]) for value in made
        }
        sizes = {value: self._bytes(value) for value in made}
        changes = [0] * (end + 2)
        for value, size in sizes.items():
            changes[max(made[value], 0)] += size
            changes[freed[value] + 1] -= size
        total, peak, peak_step = 0, -1, 0
        for step, change in enumerate(changes):
            total += change
            if total > peak:
                peak, peak_step = total, step
        return {value: size for value, size in sizes.items() if made[value] <= peak_step <= freed[value]}

    def _bytes(self, value: Value) -> int:
        try:
            return _BYTES_PER_LIVE_VALUE * math.prod(self._shape(value))
        except Unknown:
            self.uncounted.update([value.producer] if value.producer else value.readers)
            return 0

    def _shape(self, value: Value) -> list[int]:
        try:
            known = self._shapes[value.shape]
        except KeyError:
            sizes = [size for dim in value.shape if (size := size_at(dim, self._sizes)) is not None and size >= 0]
            known = self._shapes[value.shape] = sizes if len(sizes) == value.rank else None
        if known is None:
            raise Unknown(f"the size of '{value.name}' depends on the data")
        return known

    def _multiply_adds(self, node: Node) -> int:
        """Of products of matrices and of convolutions. Elementwise work is not counted."""

        def shape(index: int) -> list[int]:
            return self._shape(node.input(index))

        if node.op in _MATRIX_PRODUCTS:
            return math.prod(self._shape(node.output)) * shape(0)[-1]
        if node.op in _WEIGHT_INPUT:
            return math.prod(self._shape(node.output)) * math.prod(shape(_WEIGHT_INPUT[node.op])[1:])
        match node.op:
            case "Gemm":
                return math.prod(self._shape(node.output)) * shape(0)[0 if node.attribute("transA") else 1]
            case "ConvTranspose":
                return math.prod(shape(0)) * math.prod(shape(1)[1:])
            case "LSTM" | "GRU" | "RNN":
                return math.prod(shape(0)[:2]) * (math.prod(shape(1)) + math.prod(shape(2)))
            case "Einsum" if len(node.operands) == 2 and "." not in node.attribute("equation", "."):
                terms = node.attribute("equation").replace(" ", "").partition("->")[0].split(",")
                axes = {name: size for index in (0, 1) for name, size in zip(terms[index], shape(index), strict=False)}
                return math.prod(axes.values())
        if node.domain or node.op in _NOT_COUNTED or (node.op == "Einsum" and len(node.operands) > 1):
            raise Unknown(f"the work of {node.op} is not counted")
        return 0
