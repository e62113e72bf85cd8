"""Arithmetic on sizes that are either static or read from a tensor at run time, and the nodes that take them."""

from collections.abc import Sequence

from ....checks.graph import Unknown, Value
from ...builder import Builder
from ...portable import part

Size = int | Value
"""A static size, or a tensor of shape [1] that holds one."""


def sizes_of(build: Builder, x: Value) -> list[Size]:
    shape = build.op("Shape", x)
    return [size if isinstance(size, int) else build.gather(shape, [axis], 0) for axis, size in enumerate(x.shape)]


def scaled(build: Builder, size: Size, factor: int, offset: int = 0) -> Size:
    """`size * factor + offset`."""
    if isinstance(size, int) or not factor:
        return size * factor + offset if isinstance(size, int) else offset
    product = size if factor == 1 else build.op("Mul", size, factor)
    return build.op("Add", product, offset) if offset else product


def divided(build: Builder, size: Size, divisor: int) -> Size:
    """Rounded down."""
    if isinstance(size, int):
        return size // divisor
    return size if divisor == 1 else build.op("Div", size, divisor)


def between(build: Builder, x: Value, axis: int, start: Size, end: Size) -> Value:
    """A range of one axis."""
    if isinstance(start, int) and isinstance(end, int):
        return part(build, x, axis, start, end)
    if build.opset < 10:
        raise Unknown("before opset 10, a dynamic axis cannot be cut into parts")
    return build.op("Slice", x, _as_tensor(build, start), _as_tensor(build, end), build.ints([axis]))


def reshape_by(build: Builder, x: Value, sizes: Sequence[Size]) -> Value:
    if sum(size == -1 or isinstance(size, Value) for size in sizes) <= 1:
        return build.reshape(x, [size if isinstance(size, int) else -1 for size in sizes])
    return build.reshape(x, build.concat([_as_tensor(build, size) for size in sizes], 0))


def _as_tensor(build: Builder, size: Size) -> Value:
    return build.ints([size]) if isinstance(size, int) else size
