"""Normalisations, written out. Squares are Mul(d, d): Sentis fuses the form with Pow, sometimes wrongly."""

from collections.abc import Sequence

from ....checks.graph import Node, Value
from ...builder import Builder
from ...portable import along, elementwise, product, reduced, reshape_to
from .. import Replacement, Site, rewrite
from . import UNSUPPORTED, VENDOR


@rewrite(UNSUPPORTED, ops=["LayerNormalization"])
def expand_layer_normalization(node: Node, site: Site) -> Replacement:
    """Write LayerNormalization with ReduceMean, Sub, Sqrt and Div."""
    x, axes = _widened(site, node.input()), _trailing_axes(node)
    mean = reduced(site, "ReduceMean", x, axes)
    centred = site.op("Sub", x, mean)
    deviation = root_mean_square(site, centred, axes, node.attribute("epsilon", 1e-5))
    result = affine(site, site.op("Div", centred, deviation), node.input(1), node.optional_input(2))
    return [result, site.cast(mean, "float32"), site.cast(site.op("Reciprocal", deviation), "float32")]


@rewrite(UNSUPPORTED, VENDOR, ops=["RMSNormalization", "SimplifiedLayerNormalization"])
def expand_rms_normalization(node: Node, site: Site) -> Replacement:
    """Write RMS normalisation with ReduceMean, Sqrt and Div."""
    x = _widened(site, node.input())
    deviation = root_mean_square(site, x, _trailing_axes(node), node.attribute("epsilon", 1e-5))
    return [affine(site, site.op("Div", x, deviation), node.input(1)), site.op("Reciprocal", deviation)]


@rewrite(
    UNSUPPORTED,
    "instancenorm-channels-misjudged",
    "parameter-not-literal",
    "weights-not-literal",
    "window-rank-unsupported",
    ops=["GroupNormalization", "InstanceNormalization"],
)
def expand_group_normalization(node: Node, site: Site) -> Value:
    """Write group or instance normalisation with ReduceMean, Sub, Sqrt and Div."""
    x, channels = _widened(site, node.input()), node.input().size(1)
    groups = node.attribute("num_groups", channels)
    grouped = reshape_to(site, x, [x.shape[0], groups, product([channels // groups, *x.shape[2:]])])
    normal = standardised(site, grouped, [2], node.attribute("epsilon", 1e-5))
    # Before opset 21, scale and bias have one entry for each group.
    if node.input(1).size(0) == channels:
        normal = reshape_to(site, normal, x.shape)
    scale, bias = (along(site, node.input(index), 1, normal.rank) for index in (1, 2))
    return reshape_to(site, affine(site, normal, scale, bias), x.shape)


@rewrite(UNSUPPORTED, ops=["MeanVarianceNormalization"])
def expand_mean_variance_normalization(node: Node, site: Site) -> Value:
    """Write MeanVarianceNormalization with ReduceMean, Sub, Sqrt and Div."""
    # ONNX adds 1e-9 to the deviation, and this is its square.
    return standardised(site, node.input(), node.attribute("axes", [0, 2, 3]), 1e-18)


@rewrite(UNSUPPORTED, ops=["LpNormalization"])
def expand_lp_normalization(node: Node, site: Site) -> Value:
    """Divide by the L1 or L2 norm, leaving zero vectors as they are."""
    x, axes = node.input(), [node.attribute("axis", -1)]
    if node.attribute("p", 2) == 1:
        return divided_by_norm(site, x, reduced(site, "ReduceSum", site.op("Abs", x), axes))
    return divided_by_norm(site, x, site.op("Sqrt", reduced(site, "ReduceSum", site.op("Mul", x, x), axes)))


def divided_by_norm(build: Builder, x: Value, norm: Value) -> Value:
    return build.op("Div", x, build.op("Where", build.op("Greater", build.op("Abs", norm), 0), norm, 1))


def standardised(build: Builder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    centred = build.op("Sub", x, reduced(build, "ReduceMean", x, axes))
    return build.op("Div", centred, root_mean_square(build, centred, axes, epsilon))


def root_mean_square(build: Builder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    return build.op("Sqrt", build.op("Add", reduced(build, "ReduceMean", build.op("Mul", x, x), axes), epsilon))


def affine(build: Builder, x: Value, scale: Value, bias: Value | None = None) -> Value:
    scaled = elementwise(build, "Mul", build.cast(x, scale.dtype), scale)
    return scaled if bias is None else elementwise(build, "Add", scaled, bias)


def _widened(build: Builder, x: Value) -> Value:
    """Squares overflow in half precision."""
    return x if x.dtype == "float64" else build.cast(x, "float32")


def _trailing_axes(node: Node) -> range:
    rank = node.input().rank
    return range(node.attribute("axis", -1) % rank, rank)
