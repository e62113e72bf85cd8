"""Activation functions, written out in older operators."""

from ...checks.graph import Node, Value
from . import Site, rewrite


@rewrite("unsupported-operator", ops=["Mish"])
def expand_mish(node: Node, site: Site) -> Value:
    """Write Mish as x * Tanh(Softplus(x))."""
    x = node.input()
    return site.op("Mul", x, site.op("Tanh", site.op("Softplus", x)))
