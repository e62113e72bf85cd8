"""What each operator does to the bounds of its operands."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

from .dims import Dim, Unknown, size_range
from .intervals import WHOLE, ZERO_OR_ONE, Bounds, exactly, maximum, minimum, type_bounds, union
from .nodes import Node, Value
from .symbolic import algebra

MOVES_ELEMENTS = frozenset(
    {"Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice", "Split", "Squeeze"}
    | {"Tile", "Transpose", "Unsqueeze"}
)
"""Operators whose results hold only elements of their first input."""
_PICKS_ELEMENTS = MOVES_ELEMENTS | {
    *("Compress", "DepthToSpace", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin", "ReverseSequence"),
    *("SpaceToDepth", "TopK", "Unique"),
}
_IGNORE_ELEMENTS = frozenset(
    {"ArgMax", "ArgMin", "ConstantOfShape", "Conv", "ConvTranspose", "Gemm", "LayerNormalization", "NonZero", "Shape"}
    | {"Size", "Softmax"}
)
_MONOTONIC: dict[str, Callable[[Any], Any]] = {
    "Atan": np.arctan,
    "Exp": np.exp,
    "Log": lambda x: np.log(np.maximum(x, 0)),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sqrt": lambda x: np.sqrt(np.maximum(x, 0)),
    "Tanh": np.tanh,
}
_ROUNDINGS = {"Ceil": np.ceil, "Floor": np.floor, "Round": np.round, "Sign": np.sign}
_ZERO, _ONE = exactly(0), exactly(1)
_COUNT = Bounds(0, is_whole=True)


def deciding_operands(node: Node) -> list[Value]:
    """The operands whose bounds matter to those of the results. Any bounds will do for the others."""
    return [] if node.op in _IGNORE_ELEMENTS else node.operands[:1] if node.op in MOVES_ELEMENTS else node.operands


def result_bounds(value: Value, operands: list[Bounds]) -> Bounds:
    """The bounds of a node's result in a type of unlimited width and precision, from those of its operands."""
    node = value.producer
    if node is None or node.domain:
        return Bounds()
    try:
        if value is not node.outputs[0] and node.op != "Split":
            return _of_later_output(value, node)
        rules = (_of_size, _of_selection, _of_arithmetic, _of_function, _of_reduction, _of_test)
        return next((found for rule in rules if (found := rule(node, operands))), Bounds())
    except Unknown:
        return Bounds()


def size_bounds(dim: Dim) -> Bounds:
    return Bounds(*size_range(dim), is_whole=True)


def _positions(value: Value, *axes: int) -> Bounds:
    """The positions along these axes of `value`, or along any of them."""
    if value.known_shape is None:
        return _COUNT
    sizes = [value.shape[axis] for axis in axes if -value.rank <= axis < value.rank] or value.shape
    return Bounds(0, max((size_bounds(size).high - 1 for size in sizes if size != 0), default=0), is_whole=True)


def _of_later_output(value: Value, node: Node) -> Bounds:
    if node.op == "TopK":
        return _positions(node.input(), node.attribute("axis", -1))
    return _COUNT if node.op in ("MaxPool", "Unique") else Bounds()


def _of_size(node: Node, operands: list[Bounds]) -> Bounds | None:
    """Sizes, and positions along an axis."""
    match node.op, operands:
        case "Shape", [_] if (shape := node.input().known_shape) is not None:
            sizes = shape[node.attribute("start") : node.attribute("end")]
            return union(size_bounds(size) for size in sizes) if sizes else _COUNT
        case "Gather" | "Slice", _ if node.input().made_by("Shape") and (sizes := _followed_sizes(node.output)):
            return union(Bounds(*map(float, algebra.bounds(size)), is_whole=True) for size in sizes)
        case "Shape" | "Size" | "NonMaxSuppression" | "Multinomial", _:
            return _COUNT
        case "ArgMax" | "ArgMin", [_]:
            return _positions(node.input(), node.attribute("axis", 0))
        case "NonZero", [_]:
            return _positions(node.input())
        case "Range", [start, limit, step]:
            is_whole = start.is_whole and step.is_whole
            gap = int(is_whole and limit.is_whole)  # The limit itself is left out.
            low = start.low if step.low > 0 else min(start.low, limit.low + gap)
            high = start.high if step.high < 0 else max(start.low, limit.high - gap)
            return Bounds(low, high if step.low > 0 else max(high, start.high), is_whole)
    return None


def _followed_sizes(value: Value) -> list[algebra.Size]:
    analysis = value.graph.size_analysis
    return analysis.elements(value).ravel().tolist() if analysis.has_elements(value) else []


def _of_selection(node: Node, operands: list[Bounds]) -> Bounds | None:
    """Operators whose results hold only elements of their operands, or a fill value."""
    match node.op, operands:
        case op, [x, *_] if op in _PICKS_ELEMENTS or (op == "Dropout" and len(operands) < 3):
            return x
        case "Where", [test, if_true, if_false]:
            return if_true if test.low > 0 else if_false if test.high == 0 else union([if_true, if_false])
        case "Concat", [_, *_]:
            filled = [x for x, value in zip(operands, node.operands, strict=True) if 0 not in (value.known_shape or ())]
            return union(filled or operands)
        case "OneHot", [_, _, values]:
            return values
        case "ConstantOfShape", _:
            from onnx.numpy_helper import to_array

            fill = node.attribute("value")
            return _ZERO if fill is None else union(exactly(float(entry)) for entry in to_array(fill).flat)
        case "Trilu", [x, *_]:
            return union([x, _ZERO])
        case "Pad", [x, *_]:
            fill = operands[2] if node.optional_input(2) else exactly(node.attribute("value", 0))
            return union([x, fill]) if node.attribute("mode", "constant") == "constant" else x
        case "Scatter" | "ScatterElements" | "ScatterND", [x, _, updates]:
            if node.attribute("reduction", "none") in ("none", "max", "min"):
                return union([x, updates])
            return x + updates * _COUNT if node.attribute("reduction") == "add" else None
        case "Resize" | "Upsample", [x, *_] if node.attribute("mode", "nearest") != "cubic":
            inside = x if node.attribute("mode", "nearest") == "nearest" else replace(x, is_whole=False)
            crops = node.attribute("coordinate_transformation_mode") == "tf_crop_and_resize"
            return union([inside, exactly(node.attribute("extrapolation_value", 0))]) if crops else inside
        case "Max" | "Min", [_, *_]:
            return (maximum if node.op == "Max" else minimum)(*operands)
        case "Relu", [x]:
            return maximum(x, _ZERO)
        case "Clip", [x, *_]:
            low = operands[1] if node.optional_input(1) else exactly(node.attribute("min", -math.inf))
            high = operands[-1] if node.optional_input(2) else exactly(node.attribute("max", math.inf))
            return minimum(maximum(x, low), high)
    return None


def _of_arithmetic(node: Node, operands: list[Bounds]) -> Bounds | None:
    is_integer = type_bounds(node.output.known_dtype).is_whole
    match node.op, operands:
        case "Add" | "Sum", [_, *_]:
            return reduce(add, operands)
        case "Sub", [a, b]:
            return a - b
        case "Mul", [a, b]:
            return abs(a) * abs(a) if node.input(0) is node.input(1) else a * b
        case "Div", [a, b] if is_integer:
            divisor = maximum(b, _ONE) if b.low >= 0 else b  # Dividing an integer by 0 is an error.
            return union([a, -a]) if divisor.holds(0) else (a / divisor).truncated()
        case "Div", [a, b]:
            return a / b
        case "Reciprocal", [x]:
            return _ONE / x
        case "Mod", [a, b]:
            largest, signs = max(b.magnitude - is_integer, 0), a if node.attribute("fmod") else b
            return Bounds(-largest if signs.low < 0 else 0, largest if signs.high > 0 else 0, a.is_whole and b.is_whole)
        case "Pow", [x, power] if power.low == power.high and power.low > 0 and (x.low >= 0 or power.is_whole):
            base = abs(x) if power.low % 2 == 0 else x
            return base.through(lambda ends: ends**power.low, x.is_whole and power.is_whole)
        case "Pow", [x, _] if x.low >= 0:
            return Bounds(0)
        case "Neg", [x]:
            return -x
        case "Abs", [x]:
            return abs(x)
        case "BitwiseAnd", [a, b] if max(a.low, b.low) >= 0:
            return Bounds(0, min(x.high for x in operands if x.low >= 0), is_whole=True)
        case "BitwiseOr" | "BitwiseXor", [a, b] if min(a.low, b.low) >= 0:
            return Bounds(0, 1 if max(a.high, b.high) <= 1 else a.high + b.high, is_whole=True)
    return None


def _of_function(node: Node, operands: list[Bounds]) -> Bounds | None:
    match node.op, operands:
        case "Cast" | "CastLike", [x, *_] if node.output.known_dtype == "bool":
            return _truth(not x.holds(0), x == _ZERO and not node.input().is_known_float)
        case "Cast" | "CastLike", [x, *_]:
            return x.truncated() if type_bounds(node.output.dtype).is_whole else x
        case op, [x] if op in _MONOTONIC:
            return x.through(_MONOTONIC[op])
        case op, [x] if op in _ROUNDINGS:
            return x.through(_ROUNDINGS[op], is_whole=True)
        case "HardSigmoid" | "Softmax", _:
            return Bounds(0, 1)
        case "LogSoftmax", _:
            return Bounds(high=0)
        case "Cos" | "Erf" | "Sin" | "Softsign", _:
            return Bounds(-1, 1)
        case "Bernoulli" | "EyeLike" | "Hardmax", _:
            return ZERO_OR_ONE
        case "RandomUniform" | "RandomUniformLike", _:
            return Bounds(node.attribute("low", 0.0), node.attribute("high", 1.0))
    return None


def _of_reduction(node: Node, operands: list[Bounds]) -> Bounds | None:
    match node.op, operands:
        case "ReduceSum", [x, *_]:
            return x * _reduced_count(node)
        case "ReduceL1", [x, *_]:
            return abs(x) * _reduced_count(node)
        case "ReduceSumSquare", [x, *_]:
            return abs(x) * abs(x) * _reduced_count(node)
        case "ReduceL2", _:
            return Bounds(0)
        case "ReduceProd", [x, *_] if x.low >= 0:
            return Bounds(0, 1 if x.high <= 1 else math.inf, x.is_whole)
        case "GlobalAveragePool" | "Mean" | "ReduceMean", [x, *_]:
            return replace(union(operands) if node.op == "Mean" else x, is_whole=False)
        case "AveragePool", [x]:
            return replace(union([x, _ZERO]), is_whole=False)
        case "CumSum", [x, _]:
            return x * Bounds(1 - node.attribute("exclusive", 0), _positions(node.input()).high + 1, is_whole=True)
        case "MatMul", [a, b]:
            shape = node.input().known_shape
            return a * b * size_bounds(shape[-1] if shape else None)
    return None


def _reduced_count(node: Node) -> Bounds:
    x, has_axes = node.input(), node.optional_input(1)
    if x.known_shape is None or (has_axes and has_axes.constant is None):
        return _COUNT
    axes = node.ints("axes", 1) or ([] if node.attribute("noop_with_empty_axes") else range(x.rank))
    if not all(-x.rank <= axis < x.rank for axis in axes):
        return _COUNT
    return reduce(mul, (size_bounds(x.shape[axis]) for axis in {axis % x.rank for axis in axes}), _ONE)


def _of_test(node: Node, operands: list[Bounds]) -> Bounds | None:
    """A comparison of floats is never certain to hold, since one of them may be NaN."""
    is_certain = not any(value.known_dtype is None or value.is_known_float for value in node.operands)
    match node.op, operands:
        case ("Less", [a, b]) | ("Greater", [b, a]):
            return _truth(is_certain and a.high < b.low, a.low >= b.high)
        case ("LessOrEqual", [a, b]) | ("GreaterOrEqual", [b, a]):
            return _truth(is_certain and a.high <= b.low, a.low > b.high)
        case "Equal", [a, b]:
            return _truth(is_certain and a.low == a.high == b.low == b.high, a.high < b.low or b.high < a.low)
        case "Not", [x]:
            return _ONE - x
        case "And", [a, b]:
            return minimum(a, b)
        case "Or", [a, b]:
            return maximum(a, b)
    return WHOLE if type_bounds(node.output.known_dtype).is_whole else None


def _truth(always: bool, never: bool) -> Bounds:
    return _ONE if always else _ZERO if never else ZERO_OR_ONE
