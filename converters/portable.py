"""Building blocks in the forms that every release runs: literal shapes, equal ranks, one axis at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..checks.graph import Dim, Open, Unknown, Value, multiple_of, size_range
from ..checks.graph.bounds import MOVES_ELEMENTS
from ..checks.graph.dims import product as product
from .builder import INT64_MAX, Builder

_KEEPS_ELEMENTS = MOVES_ELEMENTS | {"Concat"}


def is_fixed(value: Value) -> bool:
    """Whether `value` is constant at every input size, and its elements can be computed."""
    return value.constant is not None


def literal(build: Builder, value: Value) -> Value:
    """`value` as a stored constant, if it is computed from constants."""
    return build.constant(value.array) if value.producer is not None and is_fixed(value) else value


def is_filled_with(value: Value, number: float) -> bool:
    """Whether every element is `number`, even if the shape depends on the batch."""
    pending, seen = [value], {value}
    while pending:
        top = pending.pop()
        node = top.producer
        if top.constant is not None or top.made_by("ConstantOfShape"):
            elements = top.graph.traces[-1].array(top)
            if elements is None or not (elements.size or top.is_constant) or not np.all(elements == number):
                return False
        elif node is not None and (node.op in _KEEPS_ELEMENTS or (node.op == "Cast" and number in (0, 1))):
            sources = set(node.operands if node.op == "Concat" else node.operands[:1]) - seen
            pending += sources
            seen |= sources
        else:
            return False
    return True


def reshape_to(build: Builder, x: Value, dims: Sequence[Dim]) -> Value:
    """Reshape to sizes that may be open. The target is a literal whenever one can say it."""
    if None not in dims and x.known_shape == tuple(dims):
        return x
    if is_fixed(x) and all(isinstance(size, int) for size in dims):
        return build.constant(x.array.reshape([size for size in dims if isinstance(size, int)]))
    if not dims:  # Barracuda has no Reshape to a scalar.
        return build.squeeze(reshape_to(build, x, [1]), [0])
    if (target := literal_target(x, dims)) is not None:
        return build.reshape(x, target)
    # A size that may be 0 would copy one of `x` instead, unless it is that very size.
    measured = [
        _measured(build, size, x) if size_range(size).low or x.shape[axis : axis + 1] == (size,) else None
        for axis, size in enumerate(dims)
    ]
    if None in measured and any(size_range(size).low == 0 for size, known in zip(dims, measured, strict=True) if known):
        raise Unknown(f"'{x.name}' has dynamic sizes, and may be empty")
    if sum(size is None for size in measured) > 1:
        raise Unknown(f"too many sizes of '{x.name}' are dynamic")
    return build.reshape(x, build.concat([size or build.ints([-1]) for size in measured], 0))


def literal_target(x: Value, dims: Sequence[Dim]) -> list[int] | None:
    """One open size can be written as -1, and any other as 0 if `x` has it on the same axis.

    A 0 cannot stand for an empty axis, and the size behind a -1 cannot be worked out beside one.
    """
    target = [size if isinstance(size, int) else -1 for size in dims]
    if target.count(-1) > 1:
        kept = {axis for axis, size in enumerate(x.shape[: len(dims)]) if isinstance(size, Open) and size == dims[axis]}
        target = [0 if axis in kept else size for axis, size in enumerate(target)]
    is_empty = any(size_range(size).low == 0 for size, entry in zip(dims, target, strict=True) if entry != -1)
    copies_right = all(x.shape[axis : axis + 1] == (0,) for axis, size in enumerate(dims) if size == 0)
    return target if copies_right and target.count(-1) <= (0 if is_empty else 1) else None


def _measured(build: Builder, size: Dim, near: Value) -> Value | None:
    """A tensor of shape [1] that holds `size`, if that is static or a multiple of a size of `near` or of an input."""
    if not isinstance(size, Open):
        return None if size is None else build.ints([size])
    for source in (near, *build.graph.inputs):
        for axis, known in enumerate(source.known_shape or ()):
            if isinstance(known, Open) and (factor := multiple_of(size, known)):
                found = build.gather(build.op("Shape", source), [axis], 0)
                return found if factor == 1 else build.op("Mul", found, factor)
    return None


def with_rank(build: Builder, x: Value, rank: int) -> Value:
    """`x` with leading axes of size 1."""
    return x if x.rank >= rank else reshape_to(build, x, [*[1] * (rank - x.rank), *x.shape])


def along(build: Builder, vector: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along `axis` of a tensor of `rank`."""
    return reshape_to(build, vector, [product(vector.shape) if at == axis % rank else 1 for at in range(rank)])


def elementwise(build: Builder, op: str, *operands: Value) -> Value:
    """A broadcasting operator, on operands of equal rank."""
    rank = max(operand.rank for operand in operands)
    first, *others = operands
    raised = [other if other.rank == 0 and other.is_constant else with_rank(build, other, rank) for other in others]
    return build.op(op, with_rank(build, first, rank), *raised)


def part(build: Builder, x: Value, axis: int, start: int, end: int) -> Value:
    """A range of one axis, with non-negative bounds."""
    if start == 0 and end == x.shape[axis]:
        return x
    if is_fixed(x):
        return build.constant(np.take(x.array, np.arange(start, end), axis))
    return build.slice(x, axis, start, end)


def take(build: Builder, x: Value, indices: Sequence[int] | np.ndarray, axis: int) -> Value:
    """The given positions of one axis: a Slice where they are neighbours, else a Gather."""
    first, count = int(indices[0]), len(indices)
    if not np.array_equal(indices, np.arange(first, first + count)):
        return build.gather(x, indices, axis)
    return x if count == x.dim(axis) else build.slice(x, axis, first, first + count)


def entry(build: Builder, x: Value, axis: int, index: int) -> Value:
    """One position of an axis, without that axis."""
    return without_axes(build, part(build, x, axis, index, index + 1), [axis])


def without_axes(build: Builder, x: Value, axes: Iterable[int]) -> Value:
    dropped = {axis % x.rank for axis in axes}
    return reshape_to(build, x, [size for axis, size in enumerate(x.shape) if axis not in dropped]) if dropped else x


def with_axis(build: Builder, x: Value, axis: int) -> Value:
    """`x` with a new axis of size 1."""
    axis %= x.rank + 1
    return reshape_to(build, x, [*x.shape[:axis], 1, *x.shape[axis:]])


def reduced(build: Builder, op: str, x: Value, axes: Iterable[int], keepdims: bool = True) -> Value:
    """ReduceSum, ReduceMean, ReduceMax, ReduceMin or ReduceProd."""
    ordered = sorted({axis % x.rank for axis in axes}, reverse=True)
    for axis in ordered:
        x = build.reduce(op, x, [axis])
    return x if keepdims else without_axes(build, x, ordered)


def zeros_like(build: Builder, x: Value) -> Value:
    """Zeros that follow the batch at run time, even where `x` is infinite or NaN."""
    numbers = x if x.is_float else build.cast(x, "float32")
    return build.cast(build.op("Less", numbers, numbers), x.dtype)


def one_minus(build: Builder, x: Value) -> Value:
    return build.op("Add", build.op("Neg", x), 1)


def select(build: Builder, condition: Value, chosen: Value, other: Value) -> Value:
    """Where, for any element type: onnxruntime has it only for some."""
    if chosen.dtype in ("float32", "float16", "float64", "int32", "int64"):
        return elementwise(build, "Where", condition, chosen, other)
    return build.cast(select(build, condition, build.cast(chosen, "int32"), build.cast(other, "int32")), chosen.dtype)


def positions(build: Builder, x: Value, axis: int) -> Value:
    """0, 1, 2 and so on along one axis of `x`, as an int64 tensor of the same rank."""
    if isinstance(x.dim(axis), int) or build.opset < 11:
        return along(build, build.ints(np.arange(x.size(axis))), axis, x.rank)
    size = build.gather(build.op("Shape", x), axis % x.rank, 0)
    return along(build, build.op("Range", 0, size, 1), axis, x.rank)


def dense(build: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value:
    """`x @ weights.T + bias`, on the last axis of `x`. Pass stored constants to share them between calls."""
    if bias is None:
        bias = build.constant(np.zeros(weights.size(0)), weights.dtype)
    rows = reshape_to(build, x, [product(x.shape[:-1]), x.shape[-1]]) if x.rank != 2 else x
    result = build.op("Gemm", rows, weights, bias, transB=1)
    return reshape_to(build, result, [*x.shape[:-1], weights.shape[0]]) if x.rank != 2 else result


def pad_spatial_axes(build: Builder, x: Value, pads: Sequence[int]) -> Value:
    """Pad with zeros. `pads` is as in a Conv or a pool, so it leaves out the batch and the channels."""
    half = len(pads) // 2
    return build.pad(x, [0, 0, *pads[:half], 0, 0, *pads[half:]])


def cropped(build: Builder, x: Value, axis: int, before: int, after: int) -> Value:
    """Apply the negative part of a padding, which cuts elements off. A positive amount is left to the caller."""
    if min(before, after) >= 0:
        return x
    return build.slice(x, axis, max(-before, 0), after if after < 0 else INT64_MAX)


def spans(sizes: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Where each of the parts starts and stops when they are joined."""
    return itertools.pairwise(itertools.accumulate(sizes, initial=0))
