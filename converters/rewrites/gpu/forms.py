"""Forms of an operator that GPUCompute lacks or gets wrong, written in forms that it runs."""

import numpy as np

from ....checks.graph import Node, Value
from ....checks.runtimes.common.windows import pads_of, windows
from ...portable import is_fixed, literal, pad_spatial_axes, part, select
from .. import Declined, Replacement, Site, rewrite
from ..common.pools import refuse_indices
from ..common.run_time_sizes import reshape_by, sizes_of
from ..operators.einsum import expand_einsum
from ..operators.indexing import expand_compress
from ..operators.recurrent import unroll_recurrent_layer

_LARGEST_MULTIPLIED_POWER = 31


@rewrite("backend-lacks-operator", ops=["AveragePool", "MaxPool"])
def pool_planes_then_depth(node: Node, site: Site) -> Value:
    """Write a 3-D pool as a 2-D pool of each plane, and then a pool along the depth."""
    refuse_indices(node)

    def pooled(x: Value, axes: list[int | None]) -> Value:
        """`axes` names the two spatial axes of the node that `x` has. None is one that stays as it is."""
        attributes = {name: value for name, value in node.attributes.items() if name != "storage_order"}
        for name in attributes.keys() & {"dilations", "kernel_shape", "strides"}:
            attributes[name] = [1 if axis is None else attributes[name][axis] for axis in axes]
        if pads := attributes.get("pads"):
            attributes["pads"] = [0 if axis is None else pads[side + axis] for side in (0, 3) for axis in axes]
        return site.op(node.op, x, **attributes)

    _, channels, depth, *plane = sizes_of(site, node.input())
    planes = pooled(reshape_by(site, node.input(), [0, -1, *plane]), [1, 2])
    result = pooled(reshape_by(site, planes, [0, channels, depth, -1]), [0, None])
    return reshape_by(site, result, [0, 0, 0, *sizes_of(site, planes)[2:]])


@rewrite("gpu-compress-condition")
def gather_where_true(node: Node, site: Site) -> Replacement:
    """Write Compress as Gather with the positions at which its condition holds."""
    if is_fixed(node.input(1)):
        return expand_compress(node, site)
    x, axis = node.input(), node.attribute("axis")
    if axis is None:
        x, axis = site.reshape(x, [-1]), 0
    return site.gather(x, site.squeeze(site.op("NonZero", node.input(1)), [0]), axis)


@rewrite("gpu-einsum-reads-early")
def einsum_two_at_a_time(node: Node, site: Site) -> Replacement:
    """Write an Einsum of several operands as a chain of matrix products."""
    return expand_einsum(node, site)


@rewrite("gpu-lstm-beta-ignored")
def unroll_lstm_for_the_gpu(node: Node, site: Site) -> Replacement:
    """Unroll an LSTM into Gemm, Slice and activations."""
    return unroll_recurrent_layer(node, site)


@rewrite("gpu-pointwise-conv-padded")
def pad_before_conv(node: Node, site: Site) -> Replacement:
    """Pad with zeros, then convolve without padding."""
    padded = pad_spatial_axes(site, node.input(), pads_of(windows(node)))
    return site.copy(node, [padded, *node.inputs[1:]], pads=None)


@rewrite("gpu-wide-groups-mixed")
def convolve_each_group(node: Node, site: Site) -> Value:
    """Write a grouped Conv as one Conv for each group."""
    groups = node.attribute("group")

    def share(value: Value, axis: int, group: int) -> Value:
        width = value.size(axis) // groups
        return part(site, value, axis, group * width, (group + 1) * width)

    attributes = node.attributes | {"group": None}
    parts = [
        site.op("Conv", share(node.input(), 1, group), *(share(v, 0, group) for v in node.operands[1:]), **attributes)
        for group in range(groups)
    ]
    return site.concat(parts, 1)


@rewrite("gpu-pow-inexact")
def power_without_doubtful_cases(node: Node, site: Site) -> Value:
    """Multiply out a power of integers, or choose 1 where the exponent is 0."""
    base, exponent = node.operands
    if base.is_float:
        is_zero = literal(site, site.op("Not", site.op("Greater", site.op("Abs", site.cast(exponent, "float32")), 0)))
        harmless = literal(site, select(site, is_zero, site.constant(1, exponent.dtype), exponent))
        return select(site, is_zero, site.constant(1, base.dtype), site.op("Pow", base, harmless))
    power = exponent.array.ravel()
    if len(np.unique(power)) != 1 or power[0] not in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        raise Declined("its exponent is not one small whole number")
    if node.output.shape != base.shape:
        raise Declined
    result = base
    for _ in range(int(power[0]) - 1):
        result = site.op("Mul", result, base)
    return result
