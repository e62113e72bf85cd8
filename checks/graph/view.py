"""The graph as a whole: its values and nodes in order, and the traces behind their shapes."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import limits
from ..errors import InputError
from ..input_facts import InputFacts, Range, read_input_facts
from .dims import Dim, Sizes, as_dim
from .nodes import RANDOM_OPS, SHAPE_OPS, Node, Value
from .sampling import Sampling, sample

if TYPE_CHECKING:
    import onnx

    from .inference import Inferred
    from .stored import Stored
    from .symbolic.analysis import SizeAnalysis
    from .trace import Trace

_is_sampled = attrgetter("is_sampled")


class Graph:
    """A read-only view of a model's main graph. `folder` is where its external weights lie."""

    def __init__(self, model: onnx.ModelProto, folder: Path = Path()) -> None:
        from .forms import Forms

        self.model, self.folder = model, folder
        self.opsets = {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in model.opset_import}
        self.values: dict[str, Value] = {}
        self.forms = Forms()
        self.inferred: dict[Hashable, Inferred] = {}
        self.analyses: dict[Hashable, Any] = {}
        """What rules have worked out about this graph, kept for other rules and releases."""
        self._annexed: list[Value | Node] = []
        self._read_sources()
        self.is_sorted = True
        """Whether the file lists every node after those that it reads."""
        self._nodes = self._read_nodes()
        self._by_op: dict[str, list[Node]] = defaultdict(list)
        for node in self._nodes:
            self._by_op[node.op].append(node)
            for value in node.sources:
                if not value.readers or value.readers[-1] is not node:
                    value.readers.append(node)
        for node in () if RANDOM_OPS.isdisjoint(self._by_op) else self._nodes:
            _mark_sampled(node)
        self.outputs = [self.values[put.name] for put in model.graph.output if put.name in self.values]
        self.undefined_outputs = [str(put.name) for put in model.graph.output if put.name not in self.values]
        for value in self.outputs:
            value.is_output = True
        for put in (*model.graph.value_info, *model.graph.output):
            if put.name in self.values and not self.values[put.name].is_input:
                self.values[put.name].declared = put.type

    @property
    def opset(self) -> int:
        return self.opsets.get("", 0)

    @property
    def operators(self) -> list[str]:
        return list(self._by_op)

    def nodes(self, *ops: str) -> list[Node]:
        """The nodes of these operators, or all, each after the nodes that it reads."""
        if not ops:
            return self._nodes
        found = [node for op in ops for node in self._by_op.get(op, ())]
        return sorted(found, key=self.position.__getitem__) if len(ops) > 1 else found

    @cached_property
    def position(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self._nodes)}

    @cached_property
    def live(self) -> set[Node]:
        """The nodes that some output depends on."""
        needed, live = set(self.outputs), set()
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.results):
                live.add(node)
                needed.update(node.sources)
        return live

    @cached_property
    def constant_values(self) -> list[Value]:
        """The initializers, and then the results of the Constant nodes."""
        return [*self.initializers, *(value for node in self.nodes("Constant") for value in node.results)]

    @cached_property
    def stored(self) -> list[tuple[Stored, Node | None]]:
        """The initializers, and then the tensors in attributes, each with the node that holds it."""
        initializers = [(value.stored, None) for value in self.initializers if value.stored]
        return [*initializers, *((stored, node) for node in self._nodes for stored in node.form.tensors)]

    @cached_property
    def inner_bodies(self) -> list[onnx.GraphProto | onnx.FunctionProto]:
        """The local functions, and the subgraphs at any depth."""
        from ..model_file import bodies_within

        return list(bodies_within([*self.model.functions, *(g for node in self._nodes for g in node.form.subgraphs)]))

    @cached_property
    def input_dims(self) -> dict[Value, list[int | str]]:
        """The declared shape of each input that has one, with a symbol of its own for each unnamed dimension."""
        from .protos import declared_dims

        shapes = {}
        for value in self.inputs:
            if (dims := declared_dims(value.declared)) is None:
                continue
            if math.prod(dim or 1 for dim in dims if isinstance(dim, int)) > limits.TENSOR_ELEMENTS:
                raise InputError(f"input '{value.name}' has more elements than the limit of {limits.TENSOR_ELEMENTS:,}")
            shapes[value] = [f"{value.name}[{axis}]" if dim is None else dim for axis, dim in enumerate(dims)]
        return shapes

    @cached_property
    def input_facts(self) -> dict[str, InputFacts]:
        """What the user has said of the inputs, by name. An input that `convert` fixed and removed is still listed."""
        return read_input_facts(self.model)

    @cached_property
    def size_ranges(self) -> dict[str, Range]:
        """The sizes that each open dimension of the inputs can have, by its symbol: 1 or more, unless stated."""
        ranges: dict[str, Range] = {}
        for value, dims in self.input_dims.items():
            for axis, dim in enumerate(dims):
                if isinstance(dim, str) and (stated := value.facts.sizes.get(axis)):
                    ranges[dim] = stated & ranges.get(dim, stated)
                    if ranges[dim].low > ranges[dim].high:
                        raise InputError(f"--input-shape: the sizes that are given for '{dim}' contradict each other")
        symbols = [dim for dims in self.input_dims.values() for dim in dims if isinstance(dim, str)]
        return {symbol: ranges.get(symbol, Range(1, math.inf)) for symbol in symbols}

    @cached_property
    def _sampling(self) -> Sampling:
        return sample(self)

    @cached_property
    def traces(self) -> list[Trace]:
        """One trace if the inputs are static, else two at different sizes that the graph accepts."""
        return self._sampling.traces

    @property
    def fixed_by_tracing(self) -> Sizes:
        """The dimensions that are declared open, although the graph accepts only one size. They count as static."""
        return self._sampling.fixed

    @property
    def traced_sizes(self) -> list[tuple[str, InputFacts]]:
        """`fixed_by_tracing`, as facts about the inputs."""
        fixed = {symbol: Range(size, size) for symbol, size in self.fixed_by_tracing.items()}
        return [
            (value.name, InputFacts(sizes=sizes))
            for value, dims in self.input_dims.items()
            if (sizes := {axis: fixed[dim] for axis, dim in enumerate(dims) if isinstance(dim, str) and dim in fixed})
        ]

    @cached_property
    def size_analysis(self) -> SizeAnalysis:
        from .symbolic.analysis import SizeAnalysis

        analysis = SizeAnalysis.of(self)
        for annexed in self._annexed:
            analysis.add(annexed)
        return analysis

    @cached_property
    def symbols(self) -> dict[str, Dim]:
        """The open dimensions of the inputs. Those that the graph forces to be equal compare equal."""
        return {
            name: as_dim(self.size_analysis.symbols[name], [trace.sizes[name] for trace in self.traces])
            for name in self.size_ranges
        }

    def trace(self, sizes: Sizes) -> Trace:
        """Shapes and foldable values with a size for each of `symbols`."""
        from .trace import Trace

        return Trace(self, sizes)

    def annex_constant(self, tensor: onnx.TensorProto) -> Value:
        """Give facts about a constant that a rewrite means to add. The graph itself does not change."""
        from .stored import Stored

        value = Value(tensor.name, self, stored=Stored.of(tensor))
        for trace in self.traces:
            trace.add_source(value)
        self._annex(value)
        return value

    def annex_node(self, proto: onnx.NodeProto, inputs: list[Value | None], captured: list[Value]) -> Node:
        """The same for a node: its outputs get shapes, but it does not count among the readers of its inputs."""
        node = Node(proto, self.forms.of(proto, proto.input[:], outputs := proto.output[:]))
        node.set_inputs(inputs, captured)
        node.set_outputs([Value(name, self, node, node.form.stored) if name else None for name in outputs])
        _mark_sampled(node)
        for trace in self.traces:
            trace.add_node(node)
        self._annex(node)
        return node

    def _annex(self, part: Value | Node) -> None:
        if "size_analysis" in vars(self):
            self.size_analysis.add(part)
        else:  # Most graphs with static inputs never need that analysis.
            self._annexed.append(part)

    def _define(self, name: str, producer: Node | None = None, stored: Stored | None = None) -> Value:
        if not isinstance(name, str):  # protobuf hands over bytes where the text is not UTF-8
            raise InputError("the file is damaged: the name of a value is not text")
        if name in self.values:
            raise InputError(f"the graph is not valid: it defines '{name}' twice")
        value = self.values[name] = Value(name, self, producer, stored)
        return value

    def _named(self, name: str, reader: Node) -> Value:
        if name not in self.values:
            raise InputError(f"the graph is not valid: node '{reader.name}' reads '{name}', which nothing defines")
        return self.values[name]

    def _read_sources(self) -> None:
        from .protos import DTYPE_NAMES, value_info
        from .stored import Stored

        graph = self.model.graph
        self.initializers = [self._define(tensor.name, None, Stored.of(tensor)) for tensor in graph.initializer]
        for sparse in graph.sparse_initializer:
            dtype = DTYPE_NAMES.get(sparse.values.data_type)
            self._define(sparse.values.name).declared = value_info("", dtype, sparse.dims).type
        self.inputs: list[Value] = []
        for put in [put for put in graph.input if put.name not in self.values]:
            self.inputs.append(value := self._define(put.name))
            value.declared, value.is_input = put.type, True

    def _read_nodes(self) -> list[Node]:
        from .protos import captured_names

        nodes, values = [], self.values
        irregular: dict[Node, list[str]] = {}  # Those with a body, a gap, or an input that is not defined yet.
        for proto in self.model.graph.node:
            inputs, outputs = proto.input[:], proto.output[:]  # A slice is quicker than a loop over a protobuf list.
            node = Node(proto, self.forms.of(proto, inputs, outputs))
            if node.form.subgraphs or "" in inputs or None in (known := list(map(values.get, inputs))):
                irregular[node] = inputs
            else:
                node.set_inputs(known)
            node.set_outputs([self._define(name, node, node.form.stored) if name else None for name in outputs])
            nodes.append(node)
        position = dict(zip(nodes, itertools.count())) if irregular else {}
        for node, inputs in irregular.items():
            node.set_inputs(
                [self._named(name, node) if name else None for name in inputs],
                [self._named(name, node) for name in dict.fromkeys(captured_names(node.proto))],
            )
            self.is_sorted &= all(position[value.producer] < position[node] for value in node.sources if value.producer)
        return nodes if self.is_sorted else _sorted(nodes)


def _mark_sampled(node: Node) -> None:
    reads_noise = node.op not in SHAPE_OPS and any(map(_is_sampled, node.sources))
    if reads_noise or node.op in RANDOM_OPS:
        for value in node.results:
            value.is_sampled = True


def _sorted(nodes: list[Node]) -> list[Node]:
    producers = {node: [value.producer for value in node.sources if value.producer] for node in nodes}
    try:
        return list(TopologicalSorter(producers).static_order())
    except CycleError as error:
        raise InputError(f"the graph is not valid: node '{error.args[1][0].name}' is part of a cycle") from error
