"""A ConvTranspose of many groups, for releases that have groups only in Conv.

    before:  y = ConvTranspose([a, b, c], w)             with a stride of 2
    after:   y = Conv([a, 0, b, 0, c, 0], flipped w)

One node for each group would be thousands of layers in a vocoder, whose upsampling has a group for each channel.
"""

import numpy as np

from ....checks.graph import Node, Value
from ...portable import cropped
from .. import Declined, Site, rewrite
from ..common.linear import explicit_padding
from ..common.run_time_sizes import reshape_by, sizes_of

_MOST_SEPARATE_GROUPS = 4


@rewrite("conv-transpose-attribute-ignored", ops=["ConvTranspose"])
def grouped_conv_over_spread_input(node: Node, site: Site) -> Value:
    """Write a ConvTranspose of many groups as one Conv, over an input that is spread out with zeros."""
    x, weights, groups = node.input(), node.input(1).constant, node.attribute("group", 1)
    if weights is None or groups <= _MOST_SEPARATE_GROUPS or not site.context.has("conv-transpose-lacks-groups"):
        raise Declined
    spatial, extras = explicit_padding(node)
    befores, afters = [], []
    for axis, (window, extra) in enumerate(zip(spatial, extras, strict=True), start=2):
        x = _spread_out(site, x, axis, window.stride)
        before, after = window.span - 1 - window.before, window.span - window.stride - window.after + extra
        x = cropped(site, x, axis, before, after)
        befores.append(max(before, 0))
        afters.append(max(after, 0))
    flipped = np.flip(weights, tuple(range(2, weights.ndim)))
    by_group = flipped.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
    kernel = site.constant(by_group.reshape(-1, *by_group.shape[2:]))
    dilations = [window.dilation for window in spatial]
    return site.op("Conv", x, kernel, node.optional_input(2), group=groups, dilations=dilations, pads=befores + afters)


def _spread_out(site: Site, x: Value, axis: int, stride: int) -> Value:
    """`x` with `stride - 1` zeros after each position of `axis`."""
    if stride == 1:
        return x
    pads = [0] * 2 * (x.rank + 1)
    pads[x.rank + 1 + axis + 1] = stride - 1
    later = sizes_of(site, x)[axis + 1 :] if axis + 1 < x.rank else []
    return reshape_by(site, site.pad(site.unsqueeze(x, [axis + 1]), pads), [*[0] * axis, -1, *later])
