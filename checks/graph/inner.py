"""Subgraphs and local functions as graphs of their own, so that the same rules can read them."""

from collections.abc import Iterator

import onnx
from onnx import numpy_helper

from .dims import Open
from .nodes import Node, Value
from .protos import DTYPE_NAMES, value_info
from .view import Graph


def inner_graphs(graph: Graph) -> Iterator[tuple[Node, Graph]]:
    """Each body one level below `graph`, with the node that holds or first calls it."""
    functions = {(function.domain, function.name): function for function in graph.model.functions}
    for node in graph.nodes():
        for body in node.form.subgraphs:
            model = _empty_model(graph)
            model.graph.CopyFrom(body)
            yield node, _closed(model, graph, {value.name: value for value in node.captured})
        if functions and (function := functions.pop((node.proto.domain, node.op), None)) is not None:
            model = _empty_model(graph)
            model.graph.node.extend(_with_attributes(inner, node, function) for inner in function.node)
            model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in function.output)
            arguments = {name: node.optional_input(index) for index, name in enumerate(function.input)}
            # Without the function itself, one that calls itself ends here.
            model.functions.remove(function)
            yield node, _closed(model, graph, arguments)


def _empty_model(graph: Graph) -> onnx.ModelProto:
    model = graph.model
    return onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions)


def _closed(model: onnx.ModelProto, outer: Graph, arguments: dict[str, Value | None] | dict[str, Value]) -> Graph:
    """`model`, with the outer values that it reads as its inputs and constants."""
    own = {put.name for put in model.graph.input} | {tensor.name for tensor in model.graph.initializer}
    own.update(name for node in model.graph.node for name in node.output)
    for name, value in arguments.items():
        if name in own:
            continue
        if value is None:
            model.graph.input.add(name=name)
        elif (constant := value.constant) is not None and constant.dtype.name in DTYPE_NAMES.values():
            model.graph.initializer.append(numpy_helper.from_array(constant, name))
        else:
            dims = value.known_shape
            shape = None if dims is None else [dim.name or None if isinstance(dim, Open) else dim for dim in dims]
            model.graph.input.append(value_info(name, value.known_dtype, shape))
    return Graph(model, outer.folder)


def _with_attributes(inner: onnx.NodeProto, call: Node, function: onnx.FunctionProto) -> onnx.NodeProto:
    """A node of a function's body, with the attributes that the call gives it."""
    given = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.proto.attribute)}
    node = onnx.NodeProto(op_type=inner.op_type, domain=inner.domain, name=inner.name)
    node.input.extend(inner.input)
    node.output.extend(inner.output)
    for attribute in inner.attribute:
        if (actual := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute) is not None:
            node.attribute.append(actual)
            node.attribute[-1].name = attribute.name
    return node
