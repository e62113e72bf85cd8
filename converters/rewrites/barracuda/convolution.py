"""Convolutions with stored weights, equal strides, explicit padding, and one group or one for each channel."""

import math

import numpy as np

from ....checks.graph import Node, Value
from ....checks.rules.common.windows import auto_pad, padded_windows, pads_of, windows
from ...portable import literal
from .. import Declined, Site, rewrite
from . import safe


@rewrite(
    "conv-groups-unsupported",
    "parameter-not-literal",
    "same-padding-from-width",
    "weights-not-literal",
    "window-axes-swapped",
    "pool-pads-mixed-up",
    ops=["Conv"],
)
def plain_conv(node: Node, site: Site) -> Value:
    """Write Conv with explicit padding and equal strides, as a depthwise one or one node for each group."""
    x, spatial = node.input(), padded_windows(node)
    stride, pads = math.gcd(*(window.stride for window in spatial)), pads_of(spatial)
    is_depthwise = node.attribute("group", 1) > 1 and node.input(1).size(1) == 1
    top = spatial[0].before if len(spatial) > 1 else 0
    if is_depthwise and top != spatial[-1].before:  # The depthwise kernel uses the top padding on the left too.
        x, pads = site.pad(x, [0, 0, *pads[: len(spatial)], 0, 0, *pads[len(spatial) :]]), [0] * len(pads)
    result = _convolve(site, node, x, literal(site, node.input(1)), strides=[stride] * len(spatial), pads=pads)
    for axis, window in enumerate(spatial, start=2):
        if window.stride > stride:
            result = safe.take(site, result, range(0, result.size(axis), window.stride // stride), axis)
    return result


@rewrite(
    "convtranspose-padding",
    "parameter-not-literal",
    "window-axes-swapped",
    "window-rank-unsupported",
    ops=["ConvTranspose"],
)
def conv_transpose_by_conv(node: Node, site: Site) -> Value:
    """Write ConvTranspose as a Conv over an input that is spread out with zeros."""
    if auto_pad(node).startswith("SAME") or node.attribute("output_shape"):
        raise Declined
    x, groups, spatial = node.input(), node.attribute("group", 1), windows(node)
    for axis, window in enumerate(spatial, start=2):
        positions = np.arange(node.output.size(axis) + window.span - 1) - (window.span - 1 - window.before)
        sources, gaps = np.divmod(positions, window.stride)
        is_filled = (gaps == 0) & (sources >= 0) & (sources < x.size(axis))
        x = site.op("Mul", site.gather(x, sources * is_filled, axis), safe.along(site, is_filled, axis, x))
    weights = node.input(1).array
    by_group = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
    flipped = np.flip(by_group.reshape(-1, *by_group.shape[2:]), tuple(range(2, weights.ndim)))
    plain = {"strides": [1] * len(spatial), "pads": [0] * 2 * len(spatial)}
    return _convolve(site, node, safe.barrier(site, x), site.constant(flipped), **plain)


def _convolve(site: Site, node: Node, x: Value, weights: Value, **geometry: list[int]) -> Value:
    """Conv with the groups, dilations and bias of `node`."""
    if weights.constant is None:
        raise Declined("Barracuda has no convolution whose weights are computed at run time")
    groups, bias, (outputs, inputs, *kernel) = node.attribute("group", 1), node.optional_input(2), weights.static_shape
    attributes = {"kernel_shape": kernel, "dilations": node.attribute("dilations"), **geometry}
    stored = None if bias is None else bias.constant
    if groups == 1:
        result = site.op("Conv", x, weights, stored, **attributes)
    elif inputs == 1 and len(kernel) <= 2:
        repeated = safe.take(site, x, np.arange(groups).repeat(outputs // groups), 1)
        result = site.op("Conv", repeated, weights, stored, group=outputs, **attributes)
    else:
        biases = [None] * groups if stored is None else np.split(stored, groups)
        parts = [
            site.op("Conv", site.slice(x, 1, group * inputs, (group + 1) * inputs), part, biases[group], **attributes)
            for group, part in enumerate(np.split(weights.array, groups))
        ]
        result = site.concat(parts, 1)
    if bias is None or stored is not None:
        return result
    return site.op("Add", result, safe.reshape(site, bias, [1, outputs, *[1] * len(kernel)]))
