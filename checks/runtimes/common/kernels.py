"""Elementwise operators that go wrong on unusual operands."""

from collections.abc import Iterator

import numpy as np

from ...graph import Node
from ...rules import Effect, Hit, Runtime, Severity, node_rule
from ...rules.finiteness import stored_non_finite
from .liveness import is_live


@node_rule("relu-of-infinity", "LeakyRelu", "Relu", effect=Effect.WRONG_OUTPUT, severity=Severity.WARNING)
def relu_of_infinity(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Relu of minus infinity is NaN.

    The runtime computes `(x + |x|) / 2`, so a mask that fills with `-inf` spoils everything after it. This rule
    reports a Relu whose input is masked with an infinite constant.

    Mask with a large finite number, such as -1e9, or write `Max(x, 0)`.
    """
    mask = node.input().made_by("Add", "Gemm", "Sub", "Where")
    if mask is None or not is_live(node):
        return
    operands = mask.operands[2:] if mask.op == "Gemm" else mask.operands
    arrays = [value.constant for value in operands if not value.stored or value in stored_non_finite(value.graph)]
    fills = [array for array in arrays if array is not None and array.dtype.kind == "f" and np.isinf(array).any()]
    if fills:
        is_plain = node.op == "Relu" and mask.op != "Sub" and any(np.isneginf(fill).any() for fill in fills)
        severity = Severity.ERROR if is_plain and runtime.has("relu-of-mask-is-nan") else None
        yield Hit(f"{node.op} gives NaN where its input is masked with infinity", node, severity=severity)


@node_rule(
    "single-operand-mishandled",
    *("Max", "Mean", "Min", "Sum"),
    effect=Effect.WRONG_OUTPUT,
    says=["required Input 1 was not found"],
)
def single_operand_mishandled(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Sum, Mean, Max or Min of a single tensor goes wrong.

    The result should be that tensor. Depending on the release the import fails, or the numbers are wrong.

    Use Identity.
    """
    if len(node.operands) > 1:
        return
    if runtime.lists("refuses-single-operand", node.op):
        yield Hit(f"{node.op} is imported only with two or more inputs", node, effect=Effect.IMPORT_ERROR)
    elif runtime.lists("miscomputes-single-operand", node.op) and is_live(node):
        yield Hit(f"{node.op} of a single input is computed wrongly", node)
