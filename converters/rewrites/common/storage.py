"""Storing constants in the forms that every importer reads."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ....checks.graph import Graph, Node, Value
from ....checks.graph.stored import Stored
from ....checks.model_file import embed_tensor, stored_tensors
from ....checks.runtimes.common.storage import is_list_of_halves, storage_of, tensors
from ...splice import allow_plain_initializers, remove_where, set_nodes
from .. import Declined, RepairContext, Site, model_rewrite, rewrite

_WIDER = {"int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64", "bfloat16": "float32"}
_SHORT_FORMS = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}


@model_rewrite("external-weights-misread", "external-weights-unsupported")
def embed_weights(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Move the weights into the model file."""
    for tensor in stored_tensors(graph.model):
        embed_tensor(tensor, graph.folder)
    return graph.model


@model_rewrite("constant-unreadable", "float16-misread")
def store_constants_raw(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Store constants densely, as raw bytes of a type that the importer reads."""
    body = graph.model.graph
    unread = [(stored, node) for stored, node in tensors(graph) if not _is_read(stored, context)]
    for stored, _ in unread:
        dtype = storage_of(stored)[1]
        if not all(target.lists("raw-constants", _WIDER.get(dtype, dtype)) for target in context.targets):
            raise Declined(f"the runtime has no type that stands in for {dtype}")
    casts = {}
    for stored, node in unread:
        tensor = stored.proto if node is None else _own_tensor(node, stored)
        embed_tensor(tensor, graph.folder)
        array, code = numpy_helper.to_array(tensor), tensor.data_type
        if not all(target.lists("raw-constants", array.dtype.name) for target in context.targets):
            array = array.astype(_WIDER[array.dtype.name])
            name = node.output.name if node else tensor.name
            wide = _unused_name(graph, f"{name}~{array.dtype.name}")
            casts[node] = [*casts.get(node, ()), helper.make_node("Cast", [wide], [name], to=code)]
            if node is None:
                tensor.name = wide
            else:
                node.proto.output[0] = wide
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    if casts:
        nodes = [*casts.get(None, ())]
        nodes += [proto for node in graph.nodes() for proto in (node.proto, *casts.get(node, ()))]
        set_nodes(body, nodes)
        widened = {cast.output[0] for cast in casts.get(None, ())}
        remove_where(body.input, lambda put: put.name in widened)
        allow_plain_initializers(graph.model)
    body.initializer.extend(numpy_helper.from_array(_dense(s), s.values.name) for s in body.sparse_initializer)
    del body.sparse_initializer[:]
    return graph.model


@rewrite("constant-attribute-unsupported")
def store_constant_as_tensor(node: Node, site: Site) -> Value:
    """Store the value of a Constant node as a tensor."""
    for name, value in node.attributes.items():
        if name == "sparse_value":
            return site.constant(_dense(value))
        if name in _SHORT_FORMS:
            return site.constant(value, _SHORT_FORMS[name])
    raise Declined("the runtime has no text tensors")


def _is_read(stored: Stored, context: RepairContext) -> bool:
    table, dtype = storage_of(stored)
    return not is_list_of_halves(table, dtype) and all(target.lists(table, dtype) for target in context.targets)


def _own_tensor(node: Node, stored: Stored) -> onnx.TensorProto:
    """`stored` may be the tensor of an equal node."""
    own = [found.t for found in node.proto.attribute if found.HasField("t")]
    return next(tensor for tensor, shared in zip(own, node.form.tensors, strict=True) if shared is stored)


def _unused_name(graph: Graph, name: str) -> str:
    while name in graph.values:
        name += "~"
    return name


def _dense(sparse: onnx.SparseTensorProto) -> np.ndarray:
    values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    return dense
