"""Putting built nodes in the place of old ones."""

from collections.abc import Callable, Sequence
from typing import Any

import onnx

from ..checks.graph import Graph, Node, Value
from ..checks.graph.protos import captured_names
from ..checks.input_facts import add_input_facts
from ..checks.model_file import subgraphs
from .builder import Builder

Replacement = Value | Sequence[Value | None]
"""A value for each output of a node; None, or nothing, for a later one that is not used."""


class Splice:
    """A set of replacements, applied at once. The view that they were built against is stale afterwards."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._replaced: dict[Node, Builder] = {}
        self._renamed: dict[str, str] = {}

    def __contains__(self, node: Node) -> bool:
        return node in self._replaced

    def __len__(self) -> int:
        return len(self._replaced)

    def replace(self, node: Node, builder: Builder, replacement: Replacement) -> None:
        """The outputs of `node` keep their names, so the model's interface and its other nodes stay as they are."""
        values = [replacement] if isinstance(replacement, Value) else replacement
        built = {*builder.constants, *(value for new in builder.nodes for value in new.results)}
        for old, new in zip(node.outputs, values, strict=False):
            if old is None or new is None:
                continue
            if new in built and new.name not in self._renamed and (new.producer or not old.is_output):
                self._renamed[new.name] = old.name
            elif old.is_output or any(old in reader.captured for reader in old.readers):
                self._renamed[builder.op("Identity", new).name] = old.name
            else:
                self._renamed[old.name] = new.name
        self._replaced[node] = builder

    def apply(self) -> onnx.ModelProto:
        """Change the graph's model in place, and drop what nothing reads any more."""
        model = self.graph.model
        nodes = [
            new.proto for node in self.graph.nodes() for new in (self._replaced[node].nodes if node in self else [node])
        ]
        for proto in nodes:
            for names in (proto.input, proto.output):
                if any(name in self._renamed for name in names):
                    names[:] = [self._final_name(name) for name in names]
        needed = {put.name for put in model.graph.output}
        kept = []
        for proto in reversed(nodes):
            if needed.intersection(proto.output):
                needed.update(filter(None, proto.input), captured_names(proto))
                kept.append(proto)
        # A constant that nothing ever read may be there for a loader to find.
        unused = {value.name for value in self.graph.initializers if value.readers and value.name not in needed}
        defined = {name for proto in kept for name in proto.output}
        set_nodes(model.graph, kept[::-1])
        remove_where(model.graph.initializer, lambda tensor: tensor.name in unused)
        remove_where(model.graph.input, lambda put: put.name in unused)
        remove_where(model.graph.value_info, lambda put: put.name not in defined)
        for builder in self._replaced.values():
            for value in builder.constants:
                if value.initializer is not None and (name := self._final_name(value.name)) in needed:
                    needed.remove(name)  # Several builders may hold the same constant.
                    value.initializer.name = name
                    model.graph.initializer.append(value.initializer)
                    allow_plain_initializers(model)
        if terms := [term for builder in self._replaced.values() for term in builder.terms]:
            add_input_facts(model, terms)
        if any(node.domain for node in self._replaced):
            drop_unused_domains(model)
            if "" not in self.graph.opsets:  # Without an opset, builders write the oldest forms.
                model.opset_import.add(domain="", version=9)
        return model

    def _final_name(self, name: str) -> str:
        while name in self._renamed:
            name = self._renamed[name]
        return name


def set_nodes(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> None:
    """Make `nodes` the nodes of `graph`. They are copied first, so they may include the graph's own."""
    copies = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(copies.node)


def allow_plain_initializers(model: onnx.ModelProto) -> None:
    """Raise the IR version to 4. Before that, every initializer had to be listed as an input too."""
    model.ir_version = max(model.ir_version, onnx.IR_VERSION_2019_1_22)


def drop_unused_domains(model: onnx.ModelProto) -> None:
    if not model.functions and not any(subgraphs(node) for node in model.graph.node):
        used = {"", "ai.onnx", *(node.domain for node in model.graph.node)}
        remove_where(model.opset_import, lambda entry: entry.domain not in used)


def remove_where(entries: Any, is_unwanted: Callable[[Any], bool]) -> None:
    """Filter a repeated protobuf field in place, without copying the weights in it."""
    for index in reversed(range(len(entries))):
        if is_unwanted(entries[index]):
            del entries[index]
