"""Quantised graphs in float arithmetic.

By default the rounding stays, so the outputs are those of the quantised model. With --allow-lossy, the rounding of
activations goes: that is faster, and closer to the model that was trained.
"""

import numpy as np

from ....checks.graph import Node, Value
from ...builder import Builder
from ...portable import along, elementwise, is_filled_with, is_fixed, literal, reduced, reshape_to
from .. import Declined, Replacement, Site, rewrite
from . import QUANTISED

_RANGES = {"int4": (-8, 7), "uint4": (0, 15), "int8": (-128, 127), "uint8": (0, 255)}
_RANGES |= {"int2": (-2, 1), "uint2": (0, 3), "int16": (-32_768, 32_767), "uint16": (0, 65_535)}
_ELEMENTWISE = ("QLinearAdd", "QLinearMul")
_OF_ONE_TENSOR = ("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearLeakyRelu", "QLinearSigmoid")


@rewrite(QUANTISED, ops=["DequantizeLinear"])
def dequantise_in_float(node: Node, site: Site) -> Value:
    """Write DequantizeLinear as (q - zero) * scale, and store constants as floats."""
    if site.job.allow_lossy and _rounds_activation(node):
        raise Declined
    scale, zero = _parameters(node, site)
    return literal(site, site.cast(_real(site, node.input(), scale, zero), node.input(1).dtype))


@rewrite(QUANTISED, ops=["QuantizeLinear"])
def quantise_in_float(node: Node, site: Site) -> Value:
    """Write QuantizeLinear as Clip(Round(x / scale) + zero)."""
    if site.job.allow_lossy and any(_rounds_activation(reader) is node for reader in node.output.readers):
        raise Declined
    dtype = node.input(2).dtype if node.optional_input(2) else node.output.known_dtype or "uint8"
    return _quantised(site, site.cast(node.input(), "float32"), *_parameters(node, site), dtype)


@rewrite(QUANTISED, ops=["DequantizeLinear"], lossy=True)
def drop_rounding(node: Node, site: Site) -> Value:
    """Replace quantising and dequantising by a Clip to the same range."""
    if (quantise := _rounds_activation(node)) is None:
        raise Declined
    scale, zero = node.input(1).array.item(), node.input(2).array.item() if node.optional_input(2) else 0
    low, high = _range_of(node.input().dtype)
    return site.clip(quantise.input(), (low - zero) * scale, (high - zero) * scale)


def _rounds_activation(node: Node) -> Node | None:
    """The QuantizeLinear that this node undoes, if they share one constant scale and zero point."""
    quantise = node.input().made_by("QuantizeLinear") if node.op == "DequantizeLinear" else None
    if quantise is None or quantise.input().is_constant or len(quantise.operands) != len(node.operands):
        return None
    pairs = zip(quantise.operands[1:], node.operands[1:], strict=True)
    is_undone = all(is_fixed(a) and a.element_count == 1 and is_filled_with(b, a.array.item()) for a, b in pairs)
    return quantise if is_undone else None


@rewrite(QUANTISED, ops=["DynamicQuantizeLinear"])
def quantise_by_range(node: Node, site: Site) -> Replacement:
    """Write DynamicQuantizeLinear with ReduceMin, ReduceMax and Round."""
    return _by_range(site, node.input())


def _by_range(build: Builder, x: Value) -> tuple[Value, Value, Value]:
    low = build.op("Min", reduced(build, "ReduceMin", x, range(x.rank)), 0)
    width = build.op("Sub", build.op("Max", reduced(build, "ReduceMax", x, range(x.rank)), 0), low)
    scale = build.op("Where", build.op("Greater", width, 0), build.op("Div", width, 255), 1)
    zero = _rounded(build, build.op("Div", build.op("Neg", low), scale))
    quantised = _quantised(build, x, scale, zero, "uint8")
    return quantised, reshape_to(build, scale, []), build.cast(reshape_to(build, zero, []), "uint8")


@rewrite(QUANTISED, ops=["ConvInteger", "MatMulInteger"])
def multiply_integers_in_float(node: Node, site: Site) -> Value:
    """Compute ConvInteger or MatMulInteger in float."""
    pairs = [(node.input(index), node.optional_input(index + 2)) for index in range(2)]
    return site.cast(_integer_product(node, site, *pairs), "int32")


@rewrite(QUANTISED, ops=["QLinearConv", "QLinearMatMul"])
def multiply_quantised_in_float(node: Node, site: Site) -> Value:
    """Compute QLinearConv or QLinearMatMul in float."""
    total = _integer_product(node, site, (node.input(), node.input(2)), (node.input(3), node.input(5)))
    axis = 1 if node.op == "QLinearConv" else -1
    if bias := node.optional_input(8):
        total = site.op("Add", total, _spread(site, bias, axis, total))
    scales = site.op("Mul", _spread(site, node.input(1), -2, total), _spread(site, node.input(4), axis, total))
    factor = literal(site, site.op("Div", scales, _spread(site, node.input(6), axis, total)))
    zero = _spread(site, node.input(7), axis, total)
    return _saturated(site, elementwise(site, "Mul", total, factor), zero, node.input(7).dtype)


@rewrite(QUANTISED, ops=["DynamicQuantizeMatMul", "MatMulIntegerToFloat"])
def multiply_to_float(node: Node, site: Site) -> Value:
    """Compute onnxruntime's integer products with a float result in float."""
    if node.op == "DynamicQuantizeMatMul":
        x, x_scale, x_zero = _by_range(site, node.input())
        scale, zero, bias = node.input(2), node.optional_input(3), node.optional_input(4)
    else:
        x, x_scale, x_zero = node.input(), node.input(2), node.optional_input(4)
        scale, zero, bias = node.input(3), node.optional_input(5), node.optional_input(6)
    total = _integer_product(node, site, (x, x_zero), (node.input(1), zero))
    result = elementwise(site, "Mul", total, elementwise(site, "Mul", x_scale, scale))
    return elementwise(site, "Add", result, bias) if bias else result


@rewrite(QUANTISED, ops=["QGemm"])
def quantised_gemm_in_float(node: Node, site: Site) -> Value:
    """Compute QGemm in float."""
    a, b = (
        literal(site, site.transpose(node.input(index), [1, 0] if node.attribute(flag) else [0, 1]))
        for index, flag in ((0, "transA"), (3, "transB"))
    )
    total = _integer_product(node, site, (a, node.input(2)), (b, node.input(5)))
    if bias := node.optional_input(6):
        total = elementwise(site, "Add", total, literal(site, site.cast(bias, "float32")))
    scales = site.op("Mul", site.op("Mul", node.input(1), node.attribute("alpha", 1.0)), node.input(4))
    result = elementwise(site, "Mul", total, literal(site, scales))
    return _requantised(node, site, result, 7) if node.optional_input(7) else result


@rewrite(QUANTISED, ops=[*_ELEMENTWISE, *_OF_ONE_TENSOR])
def quantised_operator_in_float(node: Node, site: Site) -> Value:
    """Compute one of onnxruntime's QLinear operators in float."""
    if node.attribute("channels_last"):
        raise Declined("its channels come last")
    op, count = node.op.removeprefix("QLinear"), 2 if node.op in _ELEMENTWISE else 1
    reals = [
        _real(site, node.input(first), node.input(first + 1), _floats(site, node.optional_input(first + 2)))
        for first in range(0, 3 * count, 3)
    ]
    own = {name: value for name, value in node.attributes.items() if name != "channels_last"}
    result = elementwise(site, op, *reals) if count == 2 else site.op(op, *reals, **own)
    return _requantised(node, site, result, 3 * count)


def _requantised(node: Node, site: Site, x: Value, scale_index: int) -> Value:
    zero = node.optional_input(scale_index + 1)
    return _quantised(site, x, node.input(scale_index), _floats(site, zero), (zero or node.input()).dtype)


def _integer_product(node: Node, site: Site, *operands: tuple[Value, Value | None]) -> Value:
    """Of two operands, each with its zero point. The floats are whole numbers, exact up to 2^24."""
    is_conv = "Conv" in node.op
    centred = [
        _real(site, x, None, zero and _spread(site, zero, axis, x))
        for (x, zero), axis in zip(operands, (1, 0) if is_conv else (-2, -1), strict=True)
    ]
    return site.op("Conv", *centred, **node.attributes) if is_conv else site.op("MatMul", *centred)


def _parameters(node: Node, site: Site) -> tuple[Value, Value | None]:
    """The scale and zero point of QuantizeLinear or DequantizeLinear, shaped to broadcast."""
    x, axis, block = node.input(), node.attribute("axis", 1), node.attribute("block_size")

    def shaped(parameter: Value) -> Value:
        floats = _spread(site, parameter, axis, x)
        return literal(site, site.gather(floats, np.arange(x.size(axis)) // block, axis)) if block else floats

    return shaped(node.input(1)), (zero := node.optional_input(2)) and shaped(zero)


def _spread(build: Builder, parameter: Value, axis: int, like: Value) -> Value:
    """As floats. A vector with several entries lies along `axis`."""
    floats = literal(build, build.cast(parameter, "float32"))
    if floats.rank != 1:
        return floats
    return reshape_to(build, floats, []) if floats.shape == (1,) else along(build, floats, axis, like.rank)


def _floats(build: Builder, x: Value | None) -> Value | None:
    return x and literal(build, build.cast(x, "float32"))


def _real(build: Builder, quantised: Value, scale: Value | None, zero: Value | None) -> Value:
    if quantised.dtype not in (*_RANGES, "int32") and not is_fixed(quantised):
        raise Declined(f"no runtime has the type {quantised.dtype}")
    x = build.cast(quantised, "float32")
    if zero is not None and not is_filled_with(zero, 0):
        x = build.op("Sub", x, zero)
    return literal(build, x if scale is None else build.op("Mul", x, scale))


def _quantised(build: Builder, x: Value, scale: Value, zero: Value | None, dtype: str) -> Value:
    return _saturated(build, build.op("Div", x, scale), zero, dtype)


def _saturated(build: Builder, steps: Value, zero: Value | None, dtype: str) -> Value:
    whole = _rounded(build, steps)
    if zero is not None and not is_filled_with(zero, 0):
        whole = build.op("Add", whole, zero)
    return literal(build, build.cast(build.clip(whole, *_range_of(dtype)), dtype))


def _rounded(build: Builder, x: Value) -> Value:
    """Halves go to the even neighbour. Round came with opset 11."""
    if build.opset >= 11:
        return build.op("Round", x)
    up = build.op("Floor", build.op("Add", x, 0.5))
    is_odd = build.op("Sub", up, build.op("Mul", build.op("Floor", build.op("Mul", up, 0.5)), 2))
    return build.op("Where", build.op("Less", build.op("Sub", up, x), 0.5), up, build.op("Sub", up, is_odd))


def _range_of(dtype: str) -> tuple[int, int]:
    if dtype not in _RANGES:
        raise Declined(f"no runtime has the type {dtype}")
    return _RANGES[dtype]
