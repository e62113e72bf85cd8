"""Resize and Upsample in every mode, as a weighted sum of gathered rows along one axis at a time."""

import functools
import math

import numpy as np

from ....checks.graph import Node, Value
from ...portable import product
from .. import Declined, Replacement, Site, rewrite
from . import safe

_LARGEST_SCALE = 32
_ROUNDING = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
}


@rewrite("resize-samples-differ", ops=["Resize", "Upsample"])
def resize_by_gathering(node: Node, site: Site) -> Value:
    """Write Resize as Gathers and a weighted sum, one axis at a time."""
    x = node.input()
    for axis, scale in _scales(node).items():
        if scale == 1 and x.dim(axis) == node.output.dim(axis):
            continue
        size = x.size(axis)
        positions = _source_positions(node, size, node.output.size(axis), np.float32(scale))
        if node.attribute("mode", "nearest") == "nearest":
            default = "round_prefer_floor" if not _is_legacy(node) else "floor" if scale >= 1 else "ceil"
            nearest = _ROUNDING[node.attribute("nearest_mode", default)](positions)
            x = safe.take(site, x, nearest.clip(0, size - 1).astype(np.int64), axis)
            continue
        if not x.is_float:
            raise Declined("integers are not interpolated")
        terms = [
            site.op("Mul", safe.take(site, x, indices, axis), safe.along(site, weights, axis, x))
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


def _is_legacy(node: Node) -> bool:
    return node.op == "Upsample" or node.output.graph.opset < 11


def _scales(node: Node) -> dict[int, float]:
    """The factor for each axis that the node may resize."""
    x = node.input()
    axes = [axis % x.rank for axis in node.attribute("axes") or range(x.rank)]
    given = node.optional_input(1 if _is_legacy(node) else 2)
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


def _source_positions(node: Node, size: int, resized: int, scale: np.float32) -> np.ndarray:
    """Where each output row lies in the input. In float32, as runtimes round it, since ties decide the nearest row."""
    rows = np.arange(resized, dtype=np.float32)
    match mode := node.attribute("coordinate_transformation_mode", "asymmetric" if _is_legacy(node) else "half_pixel"):
        case "asymmetric":
            return rows / scale
        case "align_corners":
            return rows * (size - 1) / max(resized - 1, 1)
        case "pytorch_half_pixel" if resized == 1:
            return rows
        case "half_pixel" | "pytorch_half_pixel":
            return (rows + 0.5) / scale - 0.5
        case "half_pixel_symmetric":
            return size / 2 * (1 - resized / (scale * size)) + (rows + 0.5) / scale - 0.5
        case "tf_half_pixel_for_nn":
            return (rows + 0.5) / scale
    raise Declined(f"there is no repair for the mode '{mode}'")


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
