"""Forms for Barracuda before 1.3, whose importer handles little but matrices and images, along their axis 1."""

import numpy as np

from ....checks.graph import Node, Value
from ....checks.numeric import FLOAT32_MAX
from ....checks.runtimes.barracuda.importer.folding import REDUCTIONS
from ....checks.runtimes.common.axes import reduced_axes
from ...portable import is_fixed, literal, take
from .. import Declined, Replacement, Site, rewrite
from ..operators import UNSUPPORTED
from . import safe
from .arithmetic import BROADCASTING

_MOST_SLICED_CHANNELS = 512
_SMALLEST_DRAW = 1e-20


@rewrite("legacy-constant-misplaced", ops=BROADCASTING)
def fit_constant_to_its_slots(node: Node, site: Site) -> Replacement:
    """Store each constant operand with the rank at which the importer lays it out like the other operands."""
    rank = node.output.rank
    has_batch = site.context.has("legacy-constants-have-batch")

    def fitted(operand: Value) -> Value:
        if not is_fixed(operand):
            return operand
        shape = (1,) * (rank - operand.rank) + operand.static_shape
        if operand.element_count == 1:
            shape = (1,) * min(operand.rank, 1)
        elif rank in (2, 3) and not has_batch:
            if shape[0] != 1:
                raise Declined("a constant has a row for each agent")
            shape = shape[1:]
        return site.constant(operand.array.reshape(shape))

    operands = [fitted(operand) for operand in node.operands]
    if has_batch and rank == 3 and node.op in ("Add", "Div", "Mul", "Sub") and is_fixed(operands[1]):
        return _with_constant_first(site, node.op, *operands)
    if [new.shape for new in operands] == [old.shape for old in node.operands]:
        raise Declined
    return site.copy(node, operands)


def _with_constant_first(site: Site, op: str, x: Value, constant: Value) -> Value:
    """Only the second operand has to be a vector."""
    if op in ("Add", "Mul"):
        return site.op(op, constant, x)
    if not x.is_float:
        raise Declined
    if op == "Sub":
        return site.op("Add", site.constant(-constant.array), x)
    return site.op("Mul", literal(site, site.op("Reciprocal", constant)), x)


@rewrite("legacy-operands-swapped", ops=["Div", "Sub"])
def put_constant_second(node: Node, site: Site) -> Value:
    """Write c - x as -x + c, and c / x as Reciprocal(x) * c."""
    constant, x = node.operands
    if node.op == "Sub":
        return site.op("Add", site.op("Neg", x), constant)
    if not x.is_float:
        raise Declined
    return site.op("Mul", site.op("Reciprocal", x), constant)


@rewrite("legacy-channels-miscounted", ops=["Gemm", "MatMul"])
def dense_as_convolution(node: Node, site: Site) -> Value:
    """Write a dense layer as a 1x1 convolution, whose weights the importer leaves as they are."""
    x, weights, bias = node.input(), node.input(1), node.optional_input(2)
    if x.rank != 2 or weights.rank != 2 or node.attribute("transA") or not x.is_float:
        raise Declined
    if bias is not None and (not is_fixed(bias) or bias.shape[:-1] not in ((), (1,))):
        raise Declined
    kernel = node.attribute("alpha", 1.0) * (weights.array if node.attribute("transB") else weights.array.T)
    offsets = np.zeros(len(kernel)) + (0 if bias is None else node.attribute("beta", 1.0) * bias.array.ravel())
    constants = (site.constant(array, x.dtype) for array in (kernel[:, :, None, None], offsets))
    return site.op("Flatten", site.op("Conv", site.reshape(x, [-1, x.size(1), 1, 1]), *constants, kernel_shape=[1, 1]))


@rewrite("legacy-axes-misplaced", ops=["Flatten", "Reshape"])
def flatten_in_onnx_order(node: Node, site: Site) -> Value:
    """Flatten an image one channel at a time, or by a Reshape where the importer gets that right."""
    x = node.input()
    if x.rank != 4 or node.output.rank != 2 or node.output.shape[0] != x.shape[0]:
        raise Declined
    if not site.context.has("legacy-vectors-are-channels"):
        return site.reshape(x, [-1, node.output.size(1)])
    if x.size(1) > _MOST_SLICED_CHANNELS or (x.size(1) == 1 and node.op == "Reshape"):
        raise Declined
    planes = (take(site, x, [channel], 1) for channel in range(x.size(1)))
    return site.concat([site.op("Flatten", site.reshape(plane, [-1, x.size(2) * x.size(3)])) for plane in planes], 1)


@rewrite("legacy-axes-misplaced", "legacy-form-unsupported", ops=["Concat", "Gather", "Slice", *REDUCTIONS])
def restate_matrix_rank(node: Node, site: Site) -> Replacement:
    """Flatten a matrix, which changes nothing but tells the importer its rank again."""
    x = site.hit.value
    if x is None or x is not node.input() or x.rank != 2 or x.made_by("Flatten"):
        raise Declined
    return site.copy(node, [site.op("Flatten", x), *node.inputs[1:]])


@rewrite("legacy-form-unsupported", ops=["Conv"])
def dilate_kernel(node: Node, site: Site) -> Replacement:
    """Fill the gaps of a dilated kernel with zeros."""
    dilations = node.attribute("dilations", [1])
    if set(dilations) == {1}:
        raise Declined
    kernel = node.input(1).array
    spans = [(size - 1) * step + 1 for size, step in zip(kernel.shape[2:], dilations, strict=True)]
    dilated = np.zeros((*kernel.shape[:2], *spans), kernel.dtype)
    dilated[(..., *(slice(None, None, step) for step in dilations))] = kernel
    return site.copy(node, [node.input(), site.constant(dilated), *node.inputs[2:]], dilations=None, kernel_shape=spans)


@rewrite(UNSUPPORTED, ops=["ArgMax", "ArgMin"])
def search_by_comparing(node: Node, site: Site) -> Value:
    """Find the position of each row's extreme by comparing the row with it."""
    if node.input().rank != 2 or reduced_axes(node) != [1]:
        raise Declined
    x = safe.to_float(site, node.input())
    scores = x if node.op == "ArgMax" else site.op("Neg", x)
    position = _position_of_largest(site, scores, takes_last=bool(node.attribute("select_last_index")))
    return site.cast(position if node.attribute("keepdims", 1) else site.squeeze(position, [1]), "int64")


@rewrite("legacy-form-unsupported", ops=["Multinomial"])
def sample_by_gumbel_noise(node: Node, site: Site) -> Value:
    """Draw a class as the largest of the log-probabilities plus Gumbel noise, which has the same distribution."""
    if node.attribute("sample_size", 1) != 1:
        raise Declined("only one sample for each row can be drawn")
    uniform = site.op("RandomUniformLike", node.input(), seed=node.attribute("seed"), low=_SMALLEST_DRAW)
    noisy = site.op("Sub", node.input(), site.op("Log", site.op("Neg", site.op("Log", uniform))))
    return site.cast(_position_of_largest(site, noisy, takes_last=False), node.output.dtype)


def _position_of_largest(site: Site, x: Value, takes_last: bool) -> Value:
    """The index of each row's largest element, as floats of shape [rows, 1]."""
    count = x.size(1)
    is_smaller = site.cast(site.op("Less", x, site.reduce("ReduceMax", x, [1])), x.dtype)
    # Every smaller element is pushed out of the range of positions.
    pushed = site.op("Mul", is_smaller, -count if takes_last else count)
    ranked = site.op("Add", pushed, site.constant(np.arange(count), x.dtype))
    return site.reduce("ReduceMax" if takes_last else "ReduceMin", ranked, [1])


@rewrite(UNSUPPORTED, ops=["Softplus"])
def softplus_by_log(node: Node, site: Site) -> Value:
    """Write Softplus as Relu(x) + Log(1 + Exp(-|x|))."""
    x = node.input()
    tail = site.op("Log", site.op("Add", site.op("Exp", site.op("Neg", site.op("Abs", x))), 1))
    return site.op("Add", site.op("Relu", x), tail)


@rewrite(UNSUPPORTED, ops=["Where"])
def choose_by_bounding(node: Node, site: Site) -> Value:
    """Write Where as the larger of its two choices, after pressing the unwanted one down to the lowest float."""
    condition, *choices = (safe.to_float(site, operand) for operand in node.operands)
    if any(x.dtype != "float32" or (is_fixed(x) and not np.isfinite(x.array).all()) for x in choices):
        raise Declined("a choice is infinite, or not float32")
    ceiling = site.op("Mul", site.op("Add", site.op("Mul", condition, 2), -1), FLOAT32_MAX)
    chosen, other = site.op("Min", ceiling, choices[0]), site.op("Min", site.op("Neg", ceiling), choices[1])
    return safe.from_float(site, site.op("Max", chosen, other), node.output.dtype)
