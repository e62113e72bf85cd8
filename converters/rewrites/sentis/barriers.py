"""Keeping the optimiser from fusing neighbours, with a node that changes nothing and that it does not remove."""

from ....checks.graph import Node, Value
from ...builder import Builder
from .. import Declined, Replacement, Site, rewrite


def barrier(build: Builder, x: Value) -> Value:
    if x.is_float:
        return build.op("Max", x, x)
    # Max takes integers only from opset 12, and some releases fold it wrongly on shapes.
    if x.dtype in ("int32", "int64"):
        return build.op("Neg", build.op("Neg", x))
    return build.cast(barrier(build, build.cast(x, "int64")), x.dtype)


@rewrite(
    "add-sub-merged-wrongly",
    "attention-fused-wrongly",
    "batch-norm-folded-wrongly",
    "constants-precombined",
    "dense-fused-wrongly",
    "fused-part-still-used",
    "merged-step-is-output",
    "mistaken-for-activation",
    "normalization-fused-wrongly",
)
def separate_with_max(node: Node, site: Site) -> Replacement:
    """Put Max(t, t) between two nodes, so that the optimiser does not fuse them."""
    if (operand := site.hit.value) is None:
        if node.op != "Gemm" or node.optional_input(2) is None:
            raise Declined
        return _gemm_then_add(node, site)
    if operand.is_constant:
        raise Declined
    return site.rewire(node, operand, barrier(site, operand))


def _gemm_then_add(node: Node, site: Site) -> Value:
    """The fault lies between the product and the bias of one Gemm."""
    bias, beta = node.input(2), node.attribute("beta", 1.0)
    # Before opset 11 a Gemm must have a bias, so this uses MatMul.
    a, b = (
        site.transpose(value, [1, 0]) if node.attribute(name) else value
        for value, name in zip(node.operands, ("transA", "transB"), strict=False)
    )
    product = barrier(site, site.op("MatMul", a, b))
    if (alpha := node.attribute("alpha", 1.0)) != 1:
        product = site.op("Mul", product, alpha)
    return site.op("Add", product, bias if beta == 1 else site.op("Mul", bias, beta))


@rewrite("mistaken-for-activation", ops=["Mul"])
def constant_factor_last(node: Node, site: Site) -> Replacement:
    """Write k * Sigmoid(x) as Sigmoid(x) * k."""
    if not node.input().is_constant:
        raise Declined
    return site.copy(node, node.inputs[::-1])


@rewrite("duplicate-outputs", "output-alias-loses-shape")
def distinguish_output(node: Node, site: Site) -> Replacement:
    """Pass one of two equal outputs through Max(t, t), so that they stay two tensors.

    A third equal output meets the second again in the next round, and then gets one more barrier.
    """
    outputs = [node.input()] if node.op == "Identity" else site.copy(node)
    pairs = zip(node.outputs, outputs, strict=False)
    return [barrier(site, new) if new is not None and old is site.hit.value else new for old, new in pairs]


@rewrite("duplicate-split", "random-nodes-merged")
def distinguish_input(node: Node, site: Site) -> Replacement:
    """Give one of two equal nodes its own copy of its input, so that they are not merged."""
    if node.operands and not node.input().is_constant:
        return site.copy(node, [barrier(site, node.input()), *node.inputs[1:]])
    if node.op not in ("RandomNormal", "RandomUniform"):
        raise Declined("its input is constant")
    # One more axis of size 1 makes the node differ from its twin.
    (noise,) = site.copy(node, shape=[1, *node.attribute("shape")])
    return [noise and site.squeeze(noise, [0])]


@rewrite("constants-precombined", ops=["Div"], fallback=True)
def divide_in_two_steps(node: Node, site: Site) -> Value:
    """Divide by a tiny constant in two steps, each of which has a reciprocal."""
    step = 2.0**-64
    divisor = site.constant(node.input(1).array.astype(float) / step, node.input(1).dtype)
    return site.op("Div", barrier(site, site.op("Div", node.input(), divisor)), step)
