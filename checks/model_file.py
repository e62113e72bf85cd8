"""Reading an ONNX file, and refusing one that is not whole."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper

from . import limits
from .errors import DamagedFileError, InputError
from .files import check_readable, mapped, real_path

DAMAGED = "the file is not an ONNX model, or it is truncated or damaged"
_PACKED_TYPE = re.compile(r"(?:U?INT|FLOAT)([246])(?:E.*)?")
_DATA_TYPES = frozenset(helper.get_all_tensor_dtypes())
_GRAPH_KINDS = (onnx.AttributeProto.GRAPH, onnx.AttributeProto.GRAPHS)

Body = onnx.GraphProto | onnx.FunctionProto


@dataclass
class ModelFile:
    """A model whose external weights, if it has any, are still on disk in `folder`."""

    proto: onnx.ModelProto
    folder: Path
    size: int = 0
    """Bytes on disk, weight files included."""

    @property
    def has_external_weights(self) -> bool:
        return any(map(external_data_helper.uses_external_data, stored_tensors(self.proto)))

    def as_onnx(self) -> "ModelFile":
        """The model as one that can be run and written. For a file in one of Unity's formats, that takes a step."""
        return self

    def embed_weights(self) -> onnx.ModelProto:
        """Move external weights into `proto`, and return it."""
        if self.size > limits.MODEL_FILE_BYTES:
            raise InputError("the weights exceed 2 GB: such a model can be inspected, but not converted or compared")
        for tensor in stored_tensors(self.proto):
            embed_tensor(tensor, self.folder)
        return self.proto


def read_model(path: Path) -> ModelFile:
    with mapped(path, limits.MODEL_FILE_BYTES) as data, memoryview(data) as view:
        size = len(data)
        try:
            proto = onnx.ModelProto.FromString(view)  # pyright: ignore[reportArgumentType]
        except DecodeError as error:
            raise DamagedFileError(DAMAGED) from error
    # A cut between two fields still parses, but loses the graph or the opset that follows it.
    if not proto.graph.output or not proto.opset_import:
        raise DamagedFileError(DAMAGED)
    bodies = list(all_bodies(proto))
    if sum(len(body.node) for body in bodies) > limits.NODES or _inlined_size(proto) > limits.NODES:
        raise InputError(f"the model has more nodes than the limit of {limits.NODES:,}")
    weight_files: dict[str, int] = {}
    for tensor in tensors_in(bodies):
        _check_tensor(tensor, path.parent, weight_files)
    return ModelFile(proto, path.parent, size + sum(weight_files.values()))


@contextmanager
def blaming_invalid_nodes(model: onnx.ModelProto) -> Iterator[None]:
    """Turn an unexpected error into a message about the node that ONNX's checker refuses, if there is one.

    The checker does not run up front, because Unity imports many files that it would refuse.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        context = onnx.checker.C.CheckerContext()
        context.ir_version = onnx.IR_VERSION
        context.opset_imports = {str(entry.domain): entry.version for entry in model.opset_import}
        for node in model.graph.node:
            try:
                if not any(attribute.HasField("g") or attribute.HasField("t") for attribute in node.attribute):
                    onnx.checker.check_node(node, context)
            except (onnx.checker.ValidationError, ValueError) as invalid:
                raise InputError(f"the graph is not valid: {str(invalid).splitlines()[0]}") from error
        raise


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    found: list[onnx.GraphProto] = []
    for attribute in node.attribute[:]:  # A slice is much quicker than a loop over a protobuf list.
        if (kind := attribute.type) in _GRAPH_KINDS:
            found += [attribute.g] if kind == attribute.GRAPH else attribute.graphs
    return found


def all_bodies(model: onnx.ModelProto) -> Iterator[Body]:
    """The main graph, the local functions, and every subgraph in them."""
    return bodies_within([model.graph, *model.functions])


def bodies_within(roots: Iterable[Body]) -> Iterator[Body]:
    """These bodies, and every subgraph in them."""
    pending = [(body, 0) for body in roots]
    while pending:
        body, depth = pending.pop()
        if depth > limits.GRAPH_NESTING:
            raise InputError(f"subgraphs are nested deeper than the limit of {limits.GRAPH_NESTING}")
        yield body
        pending += [(graph, depth + 1) for node in body.node for graph in subgraphs(node)]


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for body in all_bodies(model):
        yield from body.node


def stored_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Initializers and tensor attributes, wherever they are."""
    return tensors_in(all_bodies(model))


def tensors_in(bodies: Iterable[Body]) -> Iterator[onnx.TensorProto]:
    for body in bodies:
        if isinstance(body, onnx.GraphProto):
            yield from body.initializer
        yield from [found.t for node in body.node for found in node.attribute[:] if found.HasField("t")]


def weight_file_names(model: onnx.ModelProto | bytes) -> list[str]:
    """The files beside a model that hold its weights, as it names them. Empty for a model that is damaged."""
    try:
        proto = onnx.ModelProto.FromString(model) if isinstance(model, bytes) else model
    except DecodeError:
        return []
    external = filter(external_data_helper.uses_external_data, stored_tensors(proto))
    return sorted({_external_range(tensor)[0] for tensor in external})


def embed_tensor(tensor: onnx.TensorProto, folder: Path) -> None:
    if not external_data_helper.uses_external_data(tensor):
        return
    location, offset, length = _external_range(tensor)
    try:
        with (folder / location).open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
    except OSError as error:
        raise _unreadable_weights(location, error) from error
    tensor.ClearField("data_location")
    del tensor.external_data[:]


def map_floats(tensor: onnx.TensorProto, folder: Path) -> np.ndarray:
    """An external float32 tensor that is not empty, read from its file only as it is used."""
    location, offset, _ = _external_range(tensor)
    try:
        return np.memmap(folder / location, "<f4", "r", offset, tuple(tensor.dims))
    except OSError as error:
        raise _unreadable_weights(location, error) from error


def _unreadable_weights(location: str, error: OSError) -> InputError:
    return InputError(f"cannot read the weights file '{location}': {error.strerror}")


def _external_range(tensor: onnx.TensorProto) -> tuple[str, int, int]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    offset, length = entries.get("offset", "0"), entries.get("length", str(raw_bytes(tensor)))
    location = entries.get("location", "")
    if not all(isinstance(text, str) for text in (location, offset, length)) or not (offset + length).isdecimal():
        raise InputError(f"the place of the external tensor '{tensor.name}' is damaged")
    return location.replace("\\", "/"), int(offset or 0), int(length or 0)


def _inlined_size(model: onnx.ModelProto) -> int:
    """The number of nodes that run. A few functions that each call the next twice stand for any number of them."""
    bodies = {(function.domain, function.name, function.overload): function.node for function in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}

    def size_of(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        if depth > 2 * limits.GRAPH_NESTING:
            raise InputError("the model's functions call themselves, or nest too deeply")
        total = 0
        for node in nodes:
            key = node.domain, node.op_type, node.overload
            if key in bodies and key not in sizes:
                sizes[key] = size_of(bodies[key], depth + 1)
            total += max(1, sizes.get(key, 1)) + sum(size_of(body.node, depth + 1) for body in subgraphs(node))
        return total

    return size_of(model.graph.node, 0) if bodies else 0


def raw_bytes(tensor: onnx.TensorProto) -> int:
    return packed_bytes(math.prod(tensor.dims), tensor.data_type)


def packed_bytes(elements: int, data_type: int) -> int:
    return (elements * _bits(data_type) + 7) // 8


@cache
def _bits(data_type: int) -> int:
    packed = _PACKED_TYPE.fullmatch(onnx.TensorProto.DataType.Name(data_type))
    return int(packed[1]) if packed else helper.tensor_dtype_to_np_dtype(data_type).itemsize * 8


def _check_tensor(tensor: onnx.TensorProto, folder: Path, weight_files: dict[str, int]) -> None:
    dims, data_type = tensor.dims[:], tensor.data_type
    if data_type not in _DATA_TYPES or (dims and min(dims) < 0):
        raise InputError(f"the tensor '{tensor.name}' is damaged: its type or shape is not valid")
    elements = math.prod(dims)
    size = packed_bytes(elements, data_type)
    if elements > limits.TENSOR_ELEMENTS:
        raise InputError(f"the tensor '{tensor.name}' has more elements than the limit of {limits.TENSOR_ELEMENTS:,}")
    if external_data_helper.uses_external_data(tensor):
        location, offset, length = _external_range(tensor)
        if location not in weight_files:
            weight_files[location] = _weight_file_size(folder, location)
        if offset + length > weight_files[location]:
            raise InputError(f"the weights file '{location}' is truncated, or belongs to another model")
        whole = length == size
    elif tensor.HasField("raw_data"):
        whole = len(tensor.raw_data) == size
    else:
        entries = len(getattr(tensor, helper.tensor_dtype_to_field(data_type)))
        whole = entries >= min(elements, size)
    if not whole:
        raise InputError(f"the tensor '{tensor.name}' is damaged: its data does not fit its shape")


def _weight_file_size(folder: Path, location: str) -> int:
    if "\0" in location or not real_path(folder / location).is_relative_to(real_path(folder)):
        raise InputError(f"the weights path '{location}' leaves the model's folder")
    path = folder / location
    if not path.exists():
        raise InputError(f"the weights file '{location}' is missing: it must lie beside the model")
    try:
        check_readable(path, limit=2**63)
    except InputError as error:
        raise InputError(f"the weights file '{location}' cannot be used: {error}") from error
    return path.stat().st_size
