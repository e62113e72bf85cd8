"""The elements of the small tensors that a graph computes from sizes, as arrays of `Size` objects."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce

import numpy as np

from ..dims import Unknown
from .algebra import (
    Formula,
    Size,
    applied,
    at_least,
    bounds,
    ceil,
    choose,
    divided,
    equal,
    floor,
    is_whole,
    maximum,
    minimum,
)
from .shapes import ELEMENTWISE
from .step import Step

_EXACT: dict[str, Callable[..., Size]] = {
    "Abs": lambda x: maximum(x, -x),
    "And": minimum,
    "Ceil": ceil,
    "Equal": equal,
    "Floor": floor,
    "Greater": lambda a, b: 1 - at_least(b, a),
    "GreaterOrEqual": at_least,
    "Identity": lambda x: x,
    "Less": lambda a, b: 1 - at_least(a, b),
    "LessOrEqual": lambda a, b: at_least(b, a),
    "Max": lambda *sizes: reduce(maximum, sizes),
    "Min": lambda *sizes: reduce(minimum, sizes),
    "Neg": lambda x: -x,
    "Not": lambda x: 1 - x,
    "Or": maximum,
    "Relu": lambda x: maximum(x, 0),
    "Where": choose,
    "Xor": lambda a, b: 1 - equal(a, b),
}
_ROUNDED: dict[str, Callable[..., Size]] = {"Add": operator.add, "Mul": operator.mul, "Sub": operator.sub}
_REDUCTIONS = {"ReduceMax": maximum, "ReduceMin": minimum, "ReduceProd": operator.mul, "ReduceSum": operator.add}
_HOLDS_ANY_SIZE = ("int32", "int64", "float32", "float64")


def as_sizes(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise Unknown
    numbers = [int(number) if number % 1 == 0 else Fraction(number) for number in array.ravel().tolist()]
    return np.array(numbers, object).reshape(array.shape)


def elements_of(step: Step, shape: list[int]) -> np.ndarray:
    """The first result of a node, which has `shape`."""
    return np.array(_computed(step, shape), object).reshape(shape)


def _computed(step: Step, shape: list[int]) -> object:
    node = step.node
    match node.op:
        case "Shape":
            return step.shape()[node.attribute("start") : node.attribute("end")]
        case "Size":
            return math.prod(step.shape())
        case "Flatten" | "Reshape" | "Squeeze" | "Unsqueeze":
            return step.elements()
        case "Expand":
            return np.broadcast_to(step.elements(), shape)
        case "Transpose":
            return step.elements().transpose(node.attribute("perm"))
        case "Concat":
            return np.concatenate([step.elements(index) for index in range(len(node.inputs))], node.attribute("axis"))
        case "Gather":
            return step.elements().take(np.array(step.ints("indices", 1), int), node.attribute("axis", 0))
        case "Slice":
            return _sliced(step)
        case op if op in _REDUCTIONS and math.prod(shape) == 1 and not node.output.is_float:
            return reduce(_REDUCTIONS[op], step.elements().ravel())
        case op if op in ELEMENTWISE and None not in node.inputs:
            operands = [np.broadcast_to(step.elements(index), shape).ravel() for index in range(len(node.inputs))]
            return [_element(step, at, sizes) for at, sizes in enumerate(zip(*operands, strict=True))]
    raise Unknown


def split_elements(step: Step, shapes: list[list[int]]) -> list[np.ndarray]:
    axis = step.node.attribute("axis", 0)
    return np.split(step.elements(), np.cumsum([shape[axis] for shape in shapes[:-1]], dtype=int), axis)


def _sliced(step: Step) -> np.ndarray:
    x, starts, ends = step.elements(), step.ints("starts", 1) or [], step.ints("ends", 2) or []
    axes, strides = step.ints("axes", 3) or range(len(starts)), step.ints("steps", 4) or [1] * len(starts)
    for axis, start, end, stride in zip(axes, starts, ends, strides, strict=True):
        size = x.shape[axis]
        x = x.take(np.arange(size)[max(start, -size) : end : stride], axis)
    return x


def _element(step: Step, position: int, operands: tuple[Size, ...]) -> Size:
    node = step.node
    if node.output.needs_no_data and not any(isinstance(operand, Formula) for operand in operands):
        return as_sizes(step.analysis.traced(node.output).ravel()[position : position + 1]).item()
    if (result := _followed(step, operands)) is not None:
        return result
    dtype = node.output.dtype
    key = (node.op, dtype, node.form.encoded_attributes, operands)
    low, high = (0, 1) if dtype == "bool" else (-math.inf, math.inf)
    return applied("computed", key, low=low, high=high, is_whole="float" not in dtype)


def _followed(step: Step, operands: tuple[Size, ...]) -> Size | None:
    op, dtype = step.node.op, step.node.output.dtype
    if op in _EXACT:
        return _EXACT[op](*operands)
    if op == "Clip" and len(operands) == 3:
        return minimum(maximum(operands[0], operands[1]), operands[2])
    if op == "Cast" and dtype == "bool":
        return 1 - equal(operands[0], 0)
    if dtype not in _HOLDS_ANY_SIZE:
        return None
    is_float = "float" in dtype
    if op == "Cast":
        return operands[0] if is_float else _truncated(operands[0])
    if op in _ROUNDED:
        result = _ROUNDED[op](*operands)
        return result if not is_float or _is_short(result) else None
    if op not in ("Div", "Mod"):
        return None
    a, b = operands
    ratio = divided(a, b)
    if is_float:
        return ratio if op == "Div" and ratio is not None and _is_short(ratio) else None
    is_plain = bounds(a)[0] >= 0 and bounds(b)[0] >= 1
    if ratio is None and not is_plain:
        return None
    if ratio is None:
        whole = applied("quotient", (a, b), (a, b), low=0, high=bounds(a)[1])
    else:
        whole = floor(ratio) if op == "Mod" and not step.node.attribute("fmod") else _truncated(ratio)
    return whole if op == "Div" else a - whole * b


def _truncated(size: Size) -> Size:
    return choose(at_least(size, 0), floor(size), ceil(size))


def _is_short(size: Size) -> bool:
    """Whether a float holds it without rounding, at the sizes that tensors have: it is a multiple of 1/256."""
    return is_whole(size * 256)
