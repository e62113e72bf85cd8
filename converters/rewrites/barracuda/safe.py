"""Small forms that every Barracuda release computes correctly."""

from collections.abc import Sequence

import numpy as np

from ....checks.graph import Dim, Graph, Open, Shape, Unknown, Value
from ....checks.runtimes.barracuda.rules.indexing import starts_before_axis
from ... import portable
from ...builder import Builder
from ...portable import is_fixed, literal_target, product, reshape_to, take
from .. import Declined
from ..conditions import limit_to_floats

MAX_RANK = 4
NO_EMPTY_TENSORS = "Barracuda has no empty tensors"
_CONVOLUTIONS = ("Conv", "ConvTranspose", "DepthToSpace", "SpaceToDepth")


def barrier(site: Builder, x: Value) -> Value:
    """A copy of `x` that Barracuda's optimiser neither removes nor fuses with its neighbours."""
    if x.is_float:
        return site.op("Div", x, 1)
    return site.op("Or", x, x) if x.dtype == "bool" else site.cast(site.op("Floor", to_float(site, x)), x.dtype)


def to_float(site: Builder, x: Value) -> Value:
    """Barracuda holds every tensor as float32, so this only satisfies ONNX's types."""
    if x.is_float:
        return x
    limit_to_floats(site, x)
    return rounded_to_float(site, x)


def rounded_to_float(site: Builder, x: Value) -> Value:
    """Like `to_float`, where large integers may round, as for an index: one that large is out of range anyway."""
    if x.is_float:
        return x
    return site.constant(x.array, "float32") if is_fixed(x) else site.cast(x, "float32")


def from_float(site: Builder, x: Value, dtype: str) -> Value:
    """The inverse of `to_float`, for values that `dtype` can hold."""
    return site.op("Greater", x, 0.5) if dtype == "bool" else site.cast(x, dtype)


def truncate(site: Builder, x: Value) -> Value:
    """Round towards zero."""
    return site.op("Sub", *(site.op("Floor", site.op("Relu", side)) for side in (x, site.op("Neg", x))))


def reshape(site: Builder, x: Value, shape: Sequence[Dim]) -> Value:
    """`x` in a shape that may hold open sizes, without a Shape node."""
    shape = tuple(shape)
    if x.known_shape == shape or (is_fixed(x) and all(isinstance(dim, int) for dim in shape)):
        return reshape_to(site, x, shape)
    if not shape:  # Barracuda has no Reshape to a scalar
        return site.squeeze(reshape(site, x, [1]), [0])
    if _may_pass_for_layout_switch(x, shape):
        return _reshape_in_two_steps(site, x, shape)
    target = literal_target(x, shape)
    # Above rank 4, a 0 copies the size of another axis than in ONNX.
    if target is not None and (0 not in target or max(x.rank, len(shape)) <= MAX_RANK):
        return reshape_to(site, x, shape)
    return _move_unit_axes(site, x, shape)


def along(site: Builder, elements: np.ndarray, axis: int, like: Value) -> Value:
    """A vector as a constant that broadcasts along one axis of `like`."""
    return portable.along(site, site.constant(elements, like.dtype), axis, like.rank)


def transpose(site: Builder, x: Value, perm: Sequence[int]) -> Value:
    """A Transpose that the importer does not take for a switch between channels-first and channels-last."""
    perm = list(perm)
    if has_convolution(x.graph) and perm == [0, 2, 3, 1]:
        return site.transpose(site.transpose(x, [0, 2, 1, 3]), [0, 1, 3, 2])
    if has_convolution(x.graph) and perm == [0, 3, 1, 2]:
        return site.transpose(site.transpose(x, [0, 1, 3, 2]), [0, 2, 1, 3])
    return site.transpose(x, perm)


def strided(site: Builder, x: Value, part: slice, axis: int) -> Value:
    """A slice of one axis, by ONNX's rules."""
    if part.step == 1 and isinstance(x.dim(axis), Open):
        is_before = starts_before_axis(part.start, x.dim(axis))
        if is_before is None:
            raise Declined(
                f"it counts {-part.start:,} back on an axis that may be shorter; "
                "pin that size with --input-shape, or give a range that stays on one side"
            )
        return site.slice(x, axis, 0 if is_before else part.start, part.stop)
    size = x.size(axis)
    indices = range(size)[max(part.start, -size) : part.stop : part.step]
    if not indices:
        raise Declined(NO_EMPTY_TENSORS)
    return take(site, x, indices, axis)


def has_convolution(graph: Graph) -> bool:
    return any(graph.nodes(op) for op in _CONVOLUTIONS)


def _may_pass_for_layout_switch(x: Value, shape: Shape) -> bool:
    if len(shape) != MAX_RANK or x.known_shape is None or not has_convolution(x.graph):
        return False
    # The importer pads the input with trailing 1s, and puts a number in the place of each open size.
    a, b, c = (*x.shape, 1, 1, 1, 1)[1:4] if x.rank <= MAX_RANK else x.shape[-3:]
    for switched in ((b, c, a), (c, a, b)):
        pairs = zip(shape[1:], switched, strict=True)
        if all(isinstance(size, int) and (size == old or isinstance(old, Open)) for size, old in pairs):
            return True
    return False


def _reshape_in_two_steps(site: Builder, x: Value, shape: Shape) -> Value:
    if 1 in shape[1:]:
        axis = shape.index(1, 1)
        return site.unsqueeze(reshape(site, x, shape[:axis] + shape[axis + 1 :]), [axis])
    return reshape_to(site, reshape(site, x, (shape[0], product(shape[1:]))), shape)


def _move_unit_axes(site: Builder, x: Value, shape: Shape) -> Value:
    if [dim for dim in x.shape if dim != 1] != [dim for dim in shape if dim != 1] or None in shape:
        raise Unknown(f"'{x.name}' is reshaped to several dynamic sizes")
    for axis in reversed(range(x.rank)):
        if x.shape[axis] == 1:
            x = site.squeeze(x, [axis])
    return site.unsqueeze(x, [axis for axis, dim in enumerate(shape) if dim == 1])
