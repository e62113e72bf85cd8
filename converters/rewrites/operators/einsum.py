"""Einsum, as sums, transposes and matrix products."""

import string
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....checks.graph import Dim, Node, Value
from ...builder import Builder
from ...portable import literal, product, reduced, reshape_to, without_axes
from .. import Declined, Site, rewrite
from ..conditions import require_exact_in_float
from . import UNSUPPORTED


@dataclass(frozen=True)
class _Term:
    value: Value
    labels: str

    def dims(self, labels: str) -> list[Dim]:
        return [self.value.dim(self.labels.index(label)) for label in labels]


@rewrite(UNSUPPORTED, "backend-lacks-operator", ops=["Einsum"])
def expand_einsum(node: Node, site: Site) -> Value:
    """Write Einsum with ReduceSum, Transpose and MatMul."""
    equation = node.attribute("equation", "")
    if node.input().is_float:
        return einsum(site, equation, *node.operands)
    # No partial sum is larger than the same Einsum of the magnitudes, which is built only to be asked that.
    trial = Builder(site.graph, "trial")
    require_exact_in_float(einsum(trial, equation, *(trial.op("Abs", value) for value in node.operands)))
    operands = [site.cast(value, "float32") for value in node.operands]
    return site.cast(einsum(site, equation, *operands), node.input().dtype)


def einsum(build: Builder, equation: str, *operands: Value) -> Value:
    inputs, output = _spelled_out(equation, operands)
    terms = [_without_repeats(build, _Term(*term)) for term in zip(operands, inputs, strict=True)]
    terms = [_without_broadcast(build, term, terms) for term in terms]
    result, *others = terms
    while others:
        other = others.pop(0)
        result = _contracted(build, result, other, output + "".join(later.labels for later in others))
    return _arranged(build, _summed(build, result, output), output)


def _spelled_out(equation: str, operands: Sequence[Value]) -> tuple[list[str], str]:
    """A label for every axis of each operand and of the result. Digits stand for the axes of an ellipsis."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    written = left.split(",")
    if len(written) != len(operands):
        raise Declined(f"the equation '{equation}' does not fit its operands")
    hidden = [value.rank - len(term.replace("...", "")) for term, value in zip(written, operands, strict=True)]
    ellipsis = string.digits[: max(hidden)]
    inputs = [
        term.replace("...", ellipsis[len(ellipsis) - count :]) for term, count in zip(written, hidden, strict=True)
    ]
    if not arrow:
        output = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    output = output.replace("...", ellipsis)
    fits = all(len(labels) == value.rank for labels, value in zip(inputs, operands, strict=True))
    if not fits or not set(output) <= set("".join(inputs)):
        raise Declined(f"the equation '{equation}' does not fit its operands")
    return inputs, output


def _without_repeats(build: Builder, term: _Term) -> _Term:
    """A label that occurs twice stands for the diagonal."""
    for label in term.labels:
        while term.labels.count(label) > 1:
            first, last = term.labels.index(label), term.labels.rindex(label)
            size = term.value.size(first)
            shape = [size if axis in (first, last) else 1 for axis in range(len(term.labels))]
            diagonal = build.op("Mul", term.value, np.eye(size, dtype=term.value.dtype).reshape(shape))
            value = reduced(build, "ReduceSum", diagonal, [last], keepdims=False)
            term = _Term(value, term.labels[:last] + term.labels[last + 1 :])
    return term


def _without_broadcast(build: Builder, term: _Term, terms: list[_Term]) -> _Term:
    """An axis of size 1 is as good as absent if its label is longer elsewhere."""
    longer = {label for other in terms for label in other.labels if other.dims(label) != [1]}
    dropped = [axis for axis, label in enumerate(term.labels) if label in longer and term.dims(label) == [1]]
    labels = "".join(label for axis, label in enumerate(term.labels) if axis not in dropped)
    return _Term(without_axes(build, term.value, dropped), labels)


def _summed(build: Builder, term: _Term, needed: str) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    return _Term(reduced(build, "ReduceSum", term.value, axes, keepdims=False), _among(term.labels, needed))


def _contracted(build: Builder, left: _Term, right: _Term, needed: str) -> _Term:
    left, right = _summed(build, left, needed + right.labels), _summed(build, right, needed + left.labels)
    shared = _among(left.labels, right.labels)
    batch = _among(shared, needed)
    inner, rows, columns = _outside(shared, batch), _outside(left.labels, shared), _outside(right.labels, shared)

    def as_matrices(term: _Term, *groups: str) -> Value:
        sizes = [product(term.dims(group)) for group in groups]
        return reshape_to(build, _arranged(build, term, "".join(groups)), sizes if batch else sizes[1:])

    matrices = as_matrices(left, batch, rows, inner), as_matrices(right, batch, inner, columns)
    result = build.op("MatMul" if inner else "Mul", *matrices)
    return _Term(reshape_to(build, result, left.dims(batch + rows) + right.dims(columns)), batch + rows + columns)


def _arranged(build: Builder, term: _Term, labels: str) -> Value:
    arranged = build.transpose(term.value, [term.labels.index(label) for label in labels])
    return arranged if arranged is term.value else literal(build, arranged)


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _outside(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)
