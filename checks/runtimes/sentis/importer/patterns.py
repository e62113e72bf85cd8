"""Finds activations, normalisations and attention that are written out as several layers.

The layers are read once, in order. Each tensor is labelled with the terms below that it computes, given the labels of
its layer's inputs. A tensor whose label is a capitalised term is the result of a whole formula.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .layers import Layer, Model, Tensor

# Each term is an operator and its operands, in the one order that is recognised. An operand is an earlier term,
# a constant with exactly that value, or a role (`x`, `scale`, `bias`, `number`, `any`) that any tensor can play.
_TERMS: dict[str, tuple[str, list[str | float]]] = {
    "sigmoid": ("Sigmoid", ["x"]),
    "Swish": ("Mul", ["x", "sigmoid"]),
    # x * (erf(x / sqrt(2)) + 1) * 0.5
    "standardised": ("Div", ["x", math.sqrt(2)]),
    "erf": ("Erf", ["standardised"]),
    "erf gate": ("Add", ["erf", 1.0]),
    "gated": ("Mul", ["x", "erf gate"]),
    "Gelu": ("Mul", ["gated", 0.5]),
    # x * 0.5 * (tanh((x + x^3 * 0.044715) * sqrt(2 / pi)) + 1)
    "half": ("Mul", ["x", 0.5]),
    "cube": ("Pow", ["x", 3.0]),
    "cubic term": ("Mul", ["cube", 0.044715]),
    "polynomial": ("Add", ["x", "cubic term"]),
    "scaled polynomial": ("Mul", ["polynomial", math.sqrt(2 / math.pi)]),
    "tanh": ("Tanh", ["scaled polynomial"]),
    "tanh gate": ("Add", ["tanh", 1.0]),
    "GeluFast": ("Mul", ["half", "tanh gate"]),
    # (x - mean) / sqrt(variance + epsilon) * scale + bias
    "mean": ("ReduceMean", ["x"]),
    "centred": ("Sub", ["x", "mean"]),
    "centred square": ("Pow", ["centred", 2.0]),
    "variance": ("ReduceMean", ["centred square"]),
    "padded variance": ("Add", ["variance", "number"]),
    "deviation": ("Sqrt", ["padded variance"]),
    "z-score": ("Div", ["centred", "deviation"]),
    "scaled z-score": ("Mul", ["z-score", "scale"]),
    "LayerNormalization": ("Add", ["scaled z-score", "bias"]),
    # scale * (x * (1 / sqrt(mean(x^2) + epsilon)))
    "square": ("Pow", ["x", 2.0]),
    "mean square": ("ReduceMean", ["square"]),
    "padded mean square": ("Add", ["mean square", "number"]),
    "rms": ("Sqrt", ["padded mean square"]),
    "inverse rms": ("Div", [1.0, "rms"]),
    "normalised": ("Mul", ["x", "inverse rms"]),
    "RMSNormalization": ("Mul", ["scale", "normalised"]),
    # softmax(q @ k * number) @ v, between the projections into heads and out of them
    "product": ("MatMul", ["x", "any"]),
    "projection": ("Add", ["any", "product"]),
    "split": ("Reshape", ["projection", "any"]),
    "heads": ("Transpose", ["split"]),
    "scores": ("MatMul", ["heads", "heads"]),
    "scaled scores": ("Mul", ["scores", "number"]),
    "weights": ("Softmax", ["scaled scores"]),
    "context": ("MatMul", ["weights", "heads"]),
    "context by position": ("Transpose", ["context"]),
    "joined heads": ("Reshape", ["context by position", "any"]),
    "output product": ("MatMul", ["joined heads", "any"]),
    "Attention": ("Add", ["any", "output product"]),
}
_TERMS_BY_OP = {op: [term for term in _TERMS if _TERMS[term][0] == op] for op, _ in _TERMS.values()}
_EARLIER = {term: _TERMS.keys() & operands for term, (_, operands) in _TERMS.items()}

NON_LINEARITIES = ("Sigmoid", "Erf", "Tanh", "Sqrt", "Softmax")
"""Each formula has exactly one of these."""


@dataclass(frozen=True)
class Expression:
    """The layers that compute a term."""

    term: str
    layers: tuple[Layer, ...] = ()
    """The one that gives the result comes first."""
    roles: tuple[tuple[str, Tensor], ...] = ()
    """The tensor at each place where the term has a role. Nothing says yet that every `x` is the same tensor."""

    def playing(self, role: str) -> list[Tensor]:
        return [tensor for name, tensor in self.roles if name == role]

    @property
    def intermediates(self) -> set[Tensor]:
        return {layer.output for layer in self.layers[1:]}


def find_formulas(model: Model) -> Iterator[Expression]:
    """Every whole formula, in the order of their results. Formulas may share layers."""
    if not any(layer.op in NON_LINEARITIES for layer in model.layers):
        return
    is_loose = model.runtime.has("patterns-match-loosely")
    labels: dict[Tensor, dict[str, Expression]] = defaultdict(dict)

    def as_operand(tensor: Tensor, wanted: str | float) -> Expression | None:
        if not isinstance(wanted, str):
            is_equal = tensor.is_scalar and tensor.value.is_known_float and tensor.number == np.float32(wanted)
            return Expression("constant") if is_equal else None
        if wanted in _TERMS:
            return labels[tensor].get(wanted)
        if wanted == "number" and is_loose and not tensor.is_scalar:
            return None
        return Expression(wanted, roles=((wanted, tensor),))

    for layer in model.layers:
        if layer.op == "ReduceMean" and not _is_mean_of_features(layer, needs_keepdims=not is_loose):
            continue
        if layer.op not in _TERMS_BY_OP:
            continue
        before = {term for tensor in layer.inputs for term in labels.get(tensor, ())}
        for term in _TERMS_BY_OP[layer.op]:
            wanted = _TERMS[term][1]
            if not _EARLIER[term] <= before:  # Most terms build on earlier ones, and most layers have none before them.
                continue
            operands = list(filter(None, map(as_operand, layer.inputs, wanted)))
            if len(operands) == len(wanted):
                layers = (layer, *(earlier for operand in operands for earlier in operand.layers))
                roles = tuple(role for operand in operands for role in operand.roles)
                labels[layer.output][term] = Expression(term, layers, roles)
                if term[0].isupper():
                    yield labels[layer.output][term]


def _is_mean_of_features(layer: Layer, needs_keepdims: bool) -> bool:
    axes = layer.node.attribute("axes") or [tensor.number for tensor in layer.inputs[1:]]
    return axes == [-1] and (bool(layer.node.attribute("keepdims", 1)) or not needs_keepdims)
