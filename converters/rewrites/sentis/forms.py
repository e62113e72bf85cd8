"""The same operator, in a form that Sentis reads and computes rightly."""

import math

import numpy as np

from ....checks.graph import Node, Value
from ....checks.graph.bounds import bounds
from ....checks.runtimes.sentis.rules.images import resize_scales
from ...portable import literal, zeros_like
from .. import Declined, Replacement, Site, rewrite
from ..conditions import largest_step, require_exact_in_float

_NEUTRAL = {
    "ReduceLogSum": -math.inf,
    "ReduceLogSumExp": -math.inf,
    "ReduceMax": -math.inf,
    "ReduceMin": math.inf,
    "ReduceProd": 1,
}


@rewrite("layer-norm-without-bias", "conv-transpose-3d-without-bias")
def add_zero_bias(node: Node, site: Site) -> Replacement:
    """Give the layer a bias of zeros."""
    weights = node.input(1)
    shape = weights.static_shape if node.op == "LayerNormalization" else node.output.size(1)
    return site.copy(node, [node.input(), weights, np.zeros(shape, weights.dtype)])


@rewrite("lstm-outputs-unnamed")
def name_lstm_outputs(node: Node, site: Site) -> Replacement:
    """Name all three outputs of an LSTM."""
    return site.add(node.proto, node.inputs, [True] * 3).outputs


@rewrite("float-only-kernel", "pow-type-misjudged")
def compute_in_float(node: Node, site: Site) -> Replacement:
    """Cast integers to float32 around an operator. Its operands and its result must fit a float."""
    if node.op == "Relu":  # This one needs no floats.
        return site.op("Mul", node.input(), site.cast(site.op("Greater", node.input(), 0), node.input().dtype))
    if node.op == "Pow" and not bounds(node.input(1)).is_whole:
        raise Declined("a fractional power in floats can be cut down to another whole number; cast the base to float")
    require_exact_in_float(node.input(), largest_step(site, node))
    dtype = node.input().dtype
    is_data = {"Pad": (0, 2), "Resize": (0,), "TopK": (0,), "Upsample": (0,), "GridSample": (0,)}.get(node.op)
    inputs = [
        site.cast(value, "float32") if value is not None and (is_data is None or index in is_data) else value
        for index, value in enumerate(node.inputs)
    ]
    result, *others = site.copy(node, inputs)
    assert result is not None
    if node.op == "Pow":  # A power can come out just short of the whole number, and the cast would cut it down.
        result = site.op("Add", result, site.op("Mul", site.op("Sign", result), 0.25))
    return [site.cast(result, dtype), *others]


@rewrite("topk-smallest-wrong")
def largest_of_negated(node: Node, site: Site) -> Replacement:
    """Take the largest of the negated input, and negate them back."""
    x = node.input()
    signed = site.cast(x, "int64") if x.dtype.startswith("u") else x
    values, indices = site.copy(node, [site.op("Neg", signed), *node.inputs[1:]], largest=1)
    return [values and site.cast(site.op("Neg", values), x.dtype), indices]


@rewrite("clip-max-ignored")
def clip_from_lowest(node: Node, site: Site) -> Replacement:
    """Give Clip the lowest number of its type as a lower bound."""
    dtype = node.input().dtype
    lowest = -math.inf if node.input().is_float else np.iinfo(dtype).min
    return site.copy(node, [node.input(), site.constant(lowest, dtype), node.input(2)])


@rewrite("reduction-skipped")
def spell_out_reduction(node: Node, site: Site) -> Value:
    """List all axes of a reduction, or apply only its elementwise part."""
    x = node.input()
    if not node.attribute("noop_with_empty_axes"):
        return site.reduce(node.op, x, range(x.rank), bool(node.attribute("keepdims", 1)))
    if node.op == "ReduceSumSquare":
        return site.op("Mul", x, x)
    return site.op("Log" if node.op == "ReduceLogSum" else "Abs", x)


@rewrite("empty-axis-not-reduced")
def fill_with_neutral_value(node: Node, site: Site) -> Value:
    """Replace a reduction over no elements with its neutral value."""
    lacks_infinity = not node.input().is_float and node.op in ("ReduceMax", "ReduceMin")
    if lacks_infinity or not node.ints("axes", 1):
        raise Declined
    return site.constant(np.full(node.output.static_shape, _NEUTRAL.get(node.op, 0)), node.output.dtype)


@rewrite("empty-product")
def keep_only_bias(node: Node, site: Site) -> Value:
    """Replace a Gemm over no features with its bias."""
    zeros, bias = site.constant(np.zeros(node.output.static_shape), node.output.dtype), node.optional_input(2)
    return zeros if bias is None else site.op("Add", zeros, site.op("Mul", bias, node.attribute("beta", 1.0)))


@rewrite("one-hot-misindexed", "one-hot-of-floats")
def one_hot_on_last_axis(node: Node, site: Site) -> Value:
    """Give OneHot integer inputs and the last axis, then transpose."""
    indices, depth, values = site.cast(node.input(), "int64"), site.cast(node.input(1), "int64"), node.input(2)
    hot = site.op("OneHot", indices, depth, site.cast(values, "float32" if values.is_float else "int64"))
    order = list(range(indices.rank))
    order.insert(node.attribute("axis", -1) % (indices.rank + 1), indices.rank)
    return site.cast(site.transpose(hot, order), values.dtype)


@rewrite("scatter-negative-index")
def count_indices_from_start(node: Node, site: Site) -> Replacement:
    """Add the size of the axis to negative indices."""
    x, indices = node.input(), node.input(1)
    shape = site.op("Shape", x)
    if indices.known_shape and isinstance(depth := indices.shape[-1], int):
        sizes = literal(site, site.slice(shape, 0, 0, depth))
    else:
        depth = site.gather(site.op("Shape", indices), [-1], 0)
        sizes = site.op("Slice", shape, site.ints([0]), depth, site.ints([0]))
    counted = site.op("Where", site.op("Less", indices, 0), site.op("Add", indices, sizes), indices)
    return site.copy(node, [x, literal(site, counted), node.input(2)])


@rewrite("pad-lacks-newer-forms")
def pad_every_axis(node: Node, site: Site) -> Value:
    """Give Pad a size for every axis and a fill value, or wrap with Gather."""
    x, mode = node.input(), node.attribute("mode", "constant")
    axes = [axis % x.rank for axis in node.ints("axes", 3) or range(x.rank)]
    if mode == "wrap":
        for axis, ends in zip(axes, node.input(1).array.reshape(2, -1).T, strict=True):
            if ends.any():
                x = site.gather(x, np.arange(-ends[0], x.size(axis) + ends[1]) % x.size(axis), axis)
        return x
    # Each axis looks up its pads; those that are not listed get the zero at the end.
    places = np.full((2, x.rank), 2 * len(axes))
    places[:, axes] = np.arange(2 * len(axes)).reshape(2, -1)
    pads = site.gather(site.concat([node.input(1), site.ints([0])], 0), places.ravel(), 0)
    return site.op("Pad", x, pads, node.optional_input(2) or site.constant(0, x.dtype), mode=mode)


@rewrite("resize-axes-ignored")
def resize_every_axis(node: Node, site: Site) -> Replacement:
    """Give Resize a scale or a size for every axis."""
    x, scales = node.input(), resize_scales(node)
    if node.optional_input(1) or node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Declined
    given, kept = (scales, np.ones(x.rank, np.float32)) if scales else (node.input(3), site.op("Shape", x))
    places = np.arange(x.rank) + len(node.attribute("axes"))
    places[node.attribute("axes")] = np.arange(len(node.attribute("axes")))
    full = site.gather(site.concat([given, kept], 0), places, 0)
    return site.copy(node, [x, None, full] if scales else [x, None, None, full], axes=None)


@rewrite("constant-output-dropped")
def compute_output_at_run_time(node: Node, site: Site) -> Value:
    """Add a zero that depends on the input, so that the output is no longer a constant."""
    if not site.graph.inputs or site.hit.value is not node.output:
        raise Declined
    x = site.cast(site.graph.inputs[0], "float32")
    zero = zeros_like(site, site.op("ReduceMax", x, keepdims=0))
    return site.cast(site.op("Add", site.cast(zero, "int64"), site.ints(node.output.array)), node.output.dtype)


@rewrite("arg-max-cast-dropped")
def cast_through_int32(node: Node, site: Site) -> Replacement:
    """Cast an index to int32 before it is cast to float."""
    return site.copy(node, [site.cast(node.input(), "int32")])


@rewrite("constant-output-also-read")
def read_a_copy(node: Node, site: Site) -> Replacement:
    """Let a node read a copy of a constant that is also an output."""
    return site.rewire(node, site.hit.value, site.op("Identity", site.hit.value))
