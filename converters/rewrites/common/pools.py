"""Pools without `ceil_mode`, `dilations` or `count_include_pad`."""

import functools
import itertools
import math
from dataclasses import replace

import numpy as np

from ....checks.graph import Node, Value
from ....checks.rules.common.windows import Window, padded_windows, pads_of
from .. import Declined, Site, rewrite


@rewrite("pool-padding-not-counted")
def pad_before_pool(node: Node, site: Site) -> Value:
    """Pad with zeros, then pool without padding."""
    spatial = padded_windows(node)
    padded = _pad(site, node.input(), spatial, 0.0)
    return _pool(site, node, padded, [replace(window, before=0, after=0) for window in spatial], _overhangs(node))


@rewrite("pool-ceil-mode-ignored")
def pad_for_last_window(node: Node, site: Site) -> Value:
    """Enlarge the end padding of a pool so that its last window fits."""
    if node.attribute("count_include_pad") and any(pads_of(padded_windows(node))):
        return pad_before_pool(node, site)
    return _pool(site, node, node.input(), padded_windows(node), _overhangs(node))


@rewrite(
    *("pool-dilations-ignored", "pool-pads-mixed-up", "same-padding-from-width"),
    *("window-axes-swapped", "window-rank-unsupported"),
    ops=["AveragePool", "MaxPool"],
)
def pool_shifted_slices(node: Node, site: Site) -> Value:
    """Write a pool as the maximum or mean of shifted copies, one axis at a time."""
    _refuse_indices(node)
    x = node.input()
    for axis, (window, overhang) in enumerate(zip(padded_windows(node), _overhangs(node), strict=True), start=2):
        size = x.size(axis)
        last_start = size + window.after + overhang - window.span
        starts = np.arange(-window.before, last_start + 1, window.stride)
        taps = starts + window.dilation * np.arange(window.kernel)[:, None]
        inside = (taps >= 0) & (taps < size)
        # A tap that falls outside takes the place of one that does not: that leaves a maximum unchanged.
        stand_ins = taps[inside.argmax(axis=0), np.arange(len(starts))].clip(0, size - 1)
        parts = [site.gather(x, row, axis) for row in np.where(inside, taps, stand_ins)]
        if node.op == "MaxPool":
            x = functools.reduce(functools.partial(site.op, "Max"), parts)
            continue
        counted = taps < size + window.after if node.attribute("count_include_pad") else inside
        weights = (inside / counted.sum(axis=0)).reshape(window.kernel, *[1] * axis, -1, *[1] * (x.rank - axis - 1))
        terms = [site.op("Mul", part, row.astype(x.dtype)) for part, row in zip(parts, weights, strict=True)]
        x = functools.reduce(functools.partial(site.op, "Add"), terms)
    return x


@rewrite("secondary-output", ops=["MaxPool"])
def compute_pool_indices(node: Node, site: Site) -> list[Value]:
    """Find the indices of a MaxPool with ArgMax over each window."""
    x, shape = node.input(), node.input().static_shape
    positions = np.arange(math.prod(shape[2:])).reshape(shape[2:])
    taps = []
    for size, window, overhang in zip(shape[2:], padded_windows(node), _overhangs(node), strict=True):
        starts = np.arange(-window.before, size + window.after + overhang - window.span + 1, window.stride)
        rows = starts + window.dilation * np.arange(window.kernel)[:, None]
        inside = (rows >= 0) & (rows < size)
        taps.append(np.where(inside, rows, rows[inside.argmax(axis=0), np.arange(len(starts))]))
    cells = np.stack([positions[np.ix_(*rows)] for rows in itertools.product(*taps)])
    candidates = site.gather(site.reshape(x, [*shape[:2], -1]), cells, axis=2)
    best = site.op("ArgMax", candidates, axis=2, keepdims=0)
    if node.attribute("storage_order"):
        cells = positions.reshape(positions.shape[::-1]).T.ravel()[cells]
    slots = site.op("Add", site.op("Mul", best, cells[0].size), np.arange(cells[0].size).reshape(cells.shape[1:]))
    planes = positions.size * np.arange(shape[0] * shape[1]).reshape(*shape[:2], *[1] * positions.ndim)
    indices = site.op("Add", site.gather(site.ints(cells.ravel()), slots, axis=0), planes)
    return [site.reduce("ReduceMax", candidates, [2], keepdims=False), indices]


def _overhangs(node: Node) -> list[int]:
    spatial = padded_windows(node)
    if not node.attribute("ceil_mode"):
        return [0] * len(spatial)
    return [w.overhang(node.input().size(axis)) if w.stride > 1 else 0 for axis, w in enumerate(spatial, start=2)]


def _pad(site: Site, x: Value, spatial: list[Window], value: float) -> Value:
    pads = pads_of(spatial)
    return site.pad(x, [0, 0, *pads[: len(spatial)], 0, 0, *pads[len(spatial) :]], value=value)


def _pool(site: Site, node: Node, x: Value, spatial: list[Window], overhangs: list[int]) -> Value:
    _refuse_indices(node)
    longer = [replace(window, after=window.after + extra) for window, extra in zip(spatial, overhangs, strict=True)]
    if any(window.after >= window.kernel for window in longer):
        return pool_shifted_slices(node, site)
    attributes = {name: node.attribute(name) for name in ("kernel_shape", "strides", "dilations")}
    return site.op(node.op, x, pads=pads_of(longer), **attributes)


def _refuse_indices(node: Node) -> None:
    if any(value.readers or value.is_output for value in node.results[1:]):
        raise Declined("the pool's indices are used too")
