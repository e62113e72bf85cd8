"""Resize and Upsample in every mode, as a weighted sum of gathered rows along one axis at a time."""

import functools
import math

import numpy as np

from ....checks.graph import Node, Value
from ....checks.runtimes.common.sampling_grid import has_old_semantics, nearest_rows, source_positions
from ...portable import along, product, take
from .. import Declined, Replacement, Site, rewrite

_LARGEST_SCALE = 32


@rewrite("resize-samples-differ", ops=["Resize", "Upsample"])
def resize_by_gathering(node: Node, site: Site) -> Value:
    """Write Resize as Gathers and a weighted sum, one axis at a time."""
    x = node.input()
    if node.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Declined("there is no repair for resizing a region of interest")
    for axis, scale in _scales(node).items():
        if scale == 1 and x.dim(axis) == node.output.dim(axis):
            continue
        size = x.size(axis)
        positions = source_positions(node, size, node.output.size(axis), scale)
        if node.attribute("mode", "nearest") == "nearest":
            nearest = nearest_rows(node, positions, scale)
            x = take(site, x, nearest.clip(0, size - 1).astype(np.int64), axis)
            continue
        if not x.is_float:
            raise Declined("integers are not interpolated")
        terms = [
            site.op("Mul", take(site, x, indices, axis), along(site, site.constant(weights, x.dtype), axis, x.rank))
            for indices, weights in zip(*_taps(node, positions, size, scale), strict=True)
            if weights.any()
        ]
        x = functools.reduce(functools.partial(site.op, "Add"), terms)
    return x


def resize_by_scales(node: Node, site: Site) -> Replacement:
    """A Resize whose sizes hold the batch, with whole scales in their place if there are such."""
    x = node.input()
    factors = [
        next((factor for factor in range(1, _LARGEST_SCALE + 1) if product([before, factor]) == after), None)
        for before, after in zip(x.shape, node.output.shape, strict=True)
    ]
    if None in factors or node.optional_input(3) is None:
        return resize_by_gathering(node, site)
    inputs = [x, node.optional_input(1), np.array(factors, np.float32)]
    return site.copy(node, inputs, axes=None, keep_aspect_ratio_policy=None)


def _scales(node: Node) -> dict[int, float]:
    """The factor for each axis that the node may resize."""
    x = node.input()
    axes = [axis % x.rank for axis in node.attribute("axes") or range(x.rank)]
    given = node.optional_input(1 if has_old_semantics(node) else 2)
    if stated := node.attribute("scales") or (given is not None and given.array.tolist()):
        return dict(zip(axes, stated, strict=True))
    sizes = dict(zip(axes, node.input(3).as_dims, strict=True))
    ratios = {axis: 1.0 for axis in axes if sizes[axis] == x.dim(axis)}
    for axis, size in sizes.items():
        if axis not in ratios:
            ratios[axis] = (size if isinstance(size, int) else node.output.size(axis)) / x.size(axis)
    if (policy := node.attribute("keep_aspect_ratio_policy", "stretch")) != "stretch":
        shared = min(ratios.values()) if policy == "not_larger" else max(ratios.values())
        return dict.fromkeys(axes, shared)
    return ratios


def _taps(node: Node, positions: np.ndarray, size: int, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The input rows around each position and their weights, both as [tap, output row]."""
    is_cubic = node.attribute("mode") == "cubic"
    narrowing = min(scale, 1) if node.attribute("antialias") else 1
    reach = math.ceil((2 if is_cubic else 1) / narrowing)
    indices = np.floor(positions).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(indices - positions) * narrowing
    weights = _cubic(distance, node.attribute("cubic_coeff_a", -0.75)) if is_cubic else np.maximum(1 - distance, 0)
    if node.attribute("exclude_outside"):
        weights = weights * ((indices >= 0) & (indices < size))
    return indices.clip(0, size - 1), weights / weights.sum(axis=0)


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    near = np.polyval([a + 2, -(a + 3), 0, 1], distance)
    far = np.polyval([a, -5 * a, 8 * a, -4 * a], distance)
    return np.select([distance <= 1, distance < 2], [near, far])
