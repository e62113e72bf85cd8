"""The header of a tensor that the file stores, read once."""

from __future__ import annotations

import math
from typing import NamedTuple

import onnx

from ..model_file import packed_bytes
from .protos import DTYPE_NAMES

_EXTERNAL = onnx.TensorProto.EXTERNAL


class Stored(NamedTuple):
    proto: onnx.TensorProto
    """Only for reading: equal Constant nodes share one."""
    dtype: str | None
    shape: tuple[int, ...]
    elements: int
    is_raw: bool
    """Its elements are bytes, and not a typed list."""
    is_external: bool
    byte_count: int

    @classmethod
    def of(cls, tensor: onnx.TensorProto) -> Stored:
        shape, code, is_external = tuple(tensor.dims[:]), tensor.data_type, tensor.data_location == _EXTERNAL
        dtype, elements, is_raw = DTYPE_NAMES.get(code), math.prod(shape), is_external or tensor.HasField("raw_data")
        return cls(tensor, dtype, shape, elements, is_raw, is_external, packed_bytes(elements, code) if dtype else 0)
