"""Convolutions with stored weights, equal strides, explicit padding, and one group or one for each channel."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....checks.graph import Node, Value
from ....checks.runtimes.barracuda.rules.windows import has_column_in_padding
from ....checks.runtimes.common.windows import auto_pad, padded_windows, pads_of, windows
from ...portable import is_fixed, literal, pad_spatial_axes, reshape_to, take
from .. import Declined, Site, rewrite
from . import safe


@rewrite(
    "conv-column-in-padding",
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
    mixes_pads = is_depthwise and top != spatial[-1].before  # That kernel uses the top padding on the left too.
    if mixes_pads or has_column_in_padding(node):
        x, pads = pad_spatial_axes(site, x, pads), [0] * len(pads)
    result = _convolve(site, node, x, literal(site, node.input(1)), strides=[stride] * len(spatial), pads=pads)
    for axis, window in enumerate(spatial, start=2):
        if window.stride > stride:
            result = take(site, result, range(0, result.size(axis), window.stride // stride), axis)
    return result


@rewrite(
    "convtranspose-padding",
    "parameter-not-literal",
    "window-axes-swapped",
    "window-rank-unsupported",
    "weights-not-literal",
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
    channels, per_group, *kernel = node.input(1).static_shape
    taps = math.prod(kernel)
    by_group = reshape_to(site, node.input(1), [groups, channels // groups, per_group, taps])
    flipped = site.gather(site.transpose(by_group, [0, 2, 1, 3]), np.arange(taps)[::-1], 3)
    weights = reshape_to(site, flipped, [groups * per_group, channels // groups, *kernel])
    plain = {"strides": [1] * len(spatial), "pads": [0] * 2 * len(spatial)}
    return _convolve(site, node, safe.barrier(site, x), weights, **plain)


def _convolve(site: Site, node: Node, x: Value, weights: Value, **geometry: list[int]) -> Value:
    """Conv with the groups, dilations and bias of `node`."""
    groups, bias, (outputs, inputs, *kernel) = node.attribute("group", 1), node.optional_input(2), weights.static_shape
    attributes = {"kernel_shape": kernel, "dilations": node.attribute("dilations"), **geometry}
    is_stored = is_fixed(weights)
    stored = bias.array if is_stored and bias is not None and is_fixed(bias) else None
    if not is_stored:
        result = _multiply_patches(site, x, weights, groups, attributes)
    elif groups == 1:
        result = site.op("Conv", x, weights, stored, **attributes)
    elif inputs == 1 and len(kernel) <= 2:
        repeated = take(site, x, np.arange(groups).repeat(outputs // groups), 1)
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


def _multiply_patches(site: Site, x: Value, weights: Value, groups: int, attributes: dict[str, Any]) -> Value:
    """A convolution whose weights are computed at run time, as a MatMul with the gathered patches."""
    (outputs, inputs, *kernel), batch, pads = weights.static_shape, x.dim(0), attributes["pads"]
    if any(pads):
        x = pad_spatial_axes(site, x, pads)
    sizes, dilations = [x.size(axis) for axis in range(2, x.rank)], attributes["dilations"] or [1] * len(kernel)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    all_patches = sliding_window_view(np.arange(math.prod(sizes)).reshape(sizes), tuple(spans))
    patches = all_patches[tuple(slice(None, None, step) for step in (*attributes["strides"], *dilations))]
    spatial = patches.shape[: len(kernel)]
    indices = patches.reshape(math.prod(spatial), -1).T.ravel()
    gathered = site.gather(safe.reshape(site, x, [batch, groups * inputs, math.prod(sizes)]), indices, 2)
    columns = safe.reshape(site, gathered, [batch, groups, inputs * math.prod(kernel), math.prod(spatial)])
    rows = safe.reshape(site, weights, [1, groups, outputs // groups, inputs * math.prod(kernel)])
    return safe.reshape(site, site.op("MatMul", rows, columns), [batch, outputs, *spatial])
