"""Tensors that follow the size of the batch without a Shape node, which Barracuda would freeze at import.

Repeating a tensor is adding zeros to it, and `Cast(Less(t, t))` gives zeros of any size that some tensor `t` has.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ....checks.graph import Dim, Node, Open, Unknown, Value
from ...builder import Builder
from ...portable import product, with_rank
from . import safe


def broadcast(site: Builder, x: Value, shape: Sequence[Dim], before: Node) -> Value:
    """Expand `x` to `shape`, in the place of the node `before`."""
    x = with_rank(site, x, len(shape))
    missing = [1 if own == wanted else wanted for own, wanted in zip(x.shape, shape, strict=True)]
    if set(missing) <= {1}:
        return x
    floats = safe.to_float(site, x)
    for zeros in _zeros_by_axis(site, missing, floats.dtype, before):
        floats = site.op("Add", floats, zeros)
    return floats if x.is_float else safe.from_float(site, floats, x.dtype)


def live_zeros(site: Builder, dim: Dim, dtype: str, before: Node) -> Value:
    """A run-time tensor of `dim` zeros: one axis has that size, or several together, and the others have size 1."""
    for source in _sources(before):
        for axis, size in enumerate(source.shape):
            if size == dim or dim == 1:
                return _zeros_like_axis(site, source, axis if size == dim else None, dtype)
    for source in _sources(before):
        for axis, size in enumerate(source.shape):
            if isinstance(dim, Open) and isinstance(size, Open):
                factor = dim.samples[0] // size.samples[0]
                if product([size, factor]) == dim:
                    column = safe.reshape(site, _zeros_like_axis(site, source, axis, dtype), [size, 1])
                    return site.op("Add", column, np.zeros((1, factor), dtype))
    raise Unknown(f"no tensor has the dynamic size that '{before.name}' needs")


def _zeros_by_axis(site: Builder, shape: Sequence[Dim], dtype: str, before: Node) -> Iterator[Value]:
    """Zeros that broadcast to `shape` together. One per axis keeps the file small."""
    for axis, dim in enumerate(shape):
        if dim != 1:
            zeros = (
                site.constant(np.zeros(dim, dtype)) if isinstance(dim, int) else live_zeros(site, dim, dtype, before)
            )
            yield safe.reshape(site, zeros, [dim if other == axis else 1 for other in range(len(shape))])


def _zeros_like_axis(site: Builder, source: Value, kept: int | None, dtype: str) -> Value:
    for axis, size in enumerate(source.shape):
        if axis != kept and size != 1:
            source = site.slice(source, axis, 0, 1)
    source = safe.to_float(site, source)
    return site.cast(site.op("Less", source, source), dtype)


def _sources(before: Node) -> Iterator[Value]:
    """Run-time tensors that exist when `before` runs. Inputs come first: nothing can go wrong upstream of them."""
    graph = before.results[0].graph
    earlier = (value for node in graph.nodes()[: graph.position[before]] for value in node.results)
    for values in (sorted(graph.inputs, key=lambda value: len(value.known_shape or ())), earlier):
        for value in values:
            if value.known_shape and not value.needs_no_data and not value.is_sampled and 0 not in value.shape:
                yield value
