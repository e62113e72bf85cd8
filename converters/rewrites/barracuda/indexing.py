"""Slices, gathers, padding and one-hot vectors."""

import numpy as np

from ....checks.graph import Dim, Node, Open, Unknown, Value, offset_from, size_range
from ...builder import INT64_MAX
from ...portable import cropped, spans, take
from .. import Site, rewrite
from ..conditions import require_exact_in_float
from . import safe
from .broadcast import broadcast, live_size


@rewrite(
    "split-part-unregistered", "split-without-sizes", "legacy-form-unsupported", "unsupported-operator", ops=["Split"]
)
def split_into_slices(node: Node, site: Site) -> list[Value | None]:
    """Write Split as one Slice for each output."""
    x, axis = node.input(), node.attribute("axis", 0)
    sizes = node.ints("split", 1) or [output.size(axis) for output in node.results]
    return [site.slice(x, axis, start, end) for start, end in spans(sizes)]


@rewrite("slice-bounds-computed", "slice-steps-miscounted", ops=["Slice"])
def slice_with_literal_bounds(node: Node, site: Site) -> Value:
    """Give Slice stored bounds, and write a step other than 1 as a Gather."""
    x = node.input()
    for axis, part in slice_bounds(node).items():
        x = safe.strided(site, x, part, axis)
    return x


def slice_bounds(node: Node) -> dict[int, slice]:
    """What a Slice takes of each axis that it names."""
    x, parts = node.input(), {}
    starts, ends = (node.attribute(name) or node.input(index).as_dims for index, name in ((1, "starts"), (2, "ends")))
    axes, steps = node.ints("axes", 3) or range(len(starts)), node.ints("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        parts[axis % x.rank] = slice(_literal_bound(start, x.dim(axis)), _literal_bound(end, x.dim(axis)), step)
    return parts


def _literal_bound(bound: Dim, size: Dim) -> int:
    """A bound that follows an open size is counted from the end."""
    if isinstance(bound, int):
        return bound
    offset = offset_from(bound, size)
    # A bound below 0 would count from the end itself.
    if isinstance(size, Open) and offset is not None and size_range(bound).low >= 0:
        return offset if offset < 0 else INT64_MAX
    raise Unknown("a bound of the Slice is dynamic")


@rewrite("gather-indices-flattened", "negative-index", "squeeze-axes-misread", ops=["Gather"])
def gather_with_plain_indices(node: Node, site: Site) -> Value:
    """Give Gather a vector of indices that count from the start."""
    x, indices = node.input(), node.input(1)
    axis = node.attribute("axis", 0) % x.rank
    if indices.constant is None:
        flat = site.reshape(safe.rounded_to_float(site, indices), [-1])
        wrap = site.op("Mul", site.cast(site.op("Less", flat, 0), "float32"), live_size(site, x.dim(axis), [x]))
        picked = site.gather(x, site.cast(site.op("Add", flat, wrap), "int64"), axis)
    elif isinstance(x.dim(axis), Open):
        rows = [site.slice(x, axis, index, index + 1 or INT64_MAX) for index in indices.array.ravel().tolist()]
        picked = site.concat(rows, axis)
    else:
        picked = take(site, x, indices.array.ravel() % x.size(axis), axis)
    return safe.reshape(site, picked, node.output.shape)


@rewrite("optional-input-required", "pad-images-only", ops=["Pad"])
def pad_by_concat(node: Node, site: Site) -> Value:
    """Write Pad as a Concat with constants, or as a Gather if it repeats elements."""
    x, mode = node.input(), node.attribute("mode", "constant")
    pads = np.reshape(node.ints("pads", 1) or [], (2, -1)).T.tolist()
    fill = node.optional_input(2) or site.constant(node.attribute("value", 0), x.dtype)
    for axis, (before, after) in zip(node.ints("axes", 3) or range(x.rank), pads, strict=True):
        axis %= x.rank
        x = cropped(site, x, axis, before, after)
        before, after = max(before, 0), max(after, 0)
        if before == after == 0:
            continue
        if mode == "constant":
            head, tail = ([_border(site, x, fill, axis, size)] if size else [] for size in (before, after))
            x = site.concat([*head, x, *tail], axis)
        else:
            x = site.gather(x, np.pad(np.arange(x.size(axis)), (before, after), mode), axis)
    return x


def _border(site: Site, x: Value, fill: Value, axis: int, size: int) -> Value:
    shape = [size if other == axis else dim for other, dim in enumerate(x.shape)]
    return broadcast(site, safe.reshape(site, fill, [1] * x.rank), shape, [x])


@rewrite("onehot-form-unsupported", ops=["OneHot"])
def one_hot_by_comparing(node: Node, site: Site) -> Value:
    """Write OneHot as a comparison with a constant range."""
    indices, depth, (off, on) = node.input(), int(node.input(1).array.item()), node.input(2).array.astype(np.float64)
    require_exact_in_float(node.input(2))
    axis = node.attribute("axis", -1) % (indices.rank + 1)
    whole = safe.truncate(site, indices) if indices.is_float else safe.rounded_to_float(site, indices)
    whole = safe.reshape(site, whole, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    # An index matches position p if it is p or p - depth, that is, if it lies depth / 2 from their middle.
    distance = site.op("Abs", site.op("Sub", whole, safe.along(site, np.arange(depth) - depth / 2, axis, whole)))
    is_hot = site.op("Less", site.op("Abs", site.op("Sub", distance, depth / 2)), 0.5)
    hot = site.cast(is_hot, "float32")
    if not np.isfinite([off, on]).all():
        hot = site.op("Where", is_hot, site.constant(on, "float32"), off.item())
    elif (off, on) != (0, 1):
        cold = site.cast(site.op("Not", is_hot), "float32")
        hot = site.op("Add", site.op("Mul", hot, on.item()), site.op("Mul", cold, off.item()))
    return site.cast(hot, node.output.dtype)
