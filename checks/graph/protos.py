"""Between ONNX's protobuf messages and plain Python values."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnx
from onnx import helper

from ..errors import InputError
from ..model_file import subgraphs

DTYPE_NAMES = {int(code): helper.tensor_dtype_to_np_dtype(code).name for code in helper.get_all_tensor_dtypes()}
DTYPE_NAMES[onnx.TensorProto.STRING] = "string"
DTYPE_CODES = {name: code for code, name in DTYPE_NAMES.items()}
# Some exporters write one of these for every open size. That does not say that the sizes are equal.
_NOT_NAMES = ("", "?", "*", "-1", "None")


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    if attribute.type == onnx.AttributeProto.STRING:
        return attribute.s.decode(errors="replace")
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [text.decode(errors="replace") for text in attribute.strings]
    return helper.get_attribute_value(attribute)


def declared_dims(declared: onnx.TypeProto | None) -> list[int | str | None] | None:
    """A declared shape: a size, a name, or None for each axis. None if not even the rank is stated."""
    if declared is None or not declared.tensor_type.HasField("shape"):
        return None
    dims = declared.tensor_type.shape.dim[:]
    return [size if dim.HasField("dim_value") and (size := dim.dim_value) >= 0 else _dim_name(dim) for dim in dims]


def _dim_name(dim: onnx.TensorShapeProto.Dimension) -> str | None:
    if not isinstance(name := dim.dim_param, str):
        raise InputError("the file is damaged: the name of a dimension is not text")  # It is bytes if not UTF-8.
    return None if name in _NOT_NAMES else name


def value_info(name: str, dtype: str | None, shape: Sequence[int | str | None] | None) -> onnx.ValueInfoProto:
    if dtype is None:
        return onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(name, DTYPE_CODES[dtype], shape)


def captured_names(node: onnx.NodeProto) -> Iterator[str]:
    """Names that the subgraphs of `node` read but do not define."""
    for graph in subgraphs(node):
        own = {"", *(put.name for put in graph.input), *(tensor.name for tensor in graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in (*inner.input, *captured_names(inner))]
        yield from (name for name in (*read, *(put.name for put in graph.output)) if name not in own)
