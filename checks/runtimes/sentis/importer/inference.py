"""The importer's shape inference and constant folding.

It is weaker than ONNX's own inference. The optimiser acts on the shapes that are inferred here, so its faults follow
from them and not from the true shapes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....graph import RANDOM_OPS, Graph, Node, Unknown, Value
from ....rules import Runtime, per_runtime
from .entries import infer_entries
from .inferred import Inferred
from .shapes import infer_shapes
from .sizes import Sizes, is_static

if TYPE_CHECKING:
    import onnx


@per_runtime
def shape_inference(graph: Graph, runtime: Runtime) -> Inferred:
    known = Inferred(runtime)
    for value in graph.values.values():
        if value.is_input:
            known.shapes[value] = _declared(value.declared) if value in graph.input_dims else None
        elif value.producer is None:
            _add_constant(value, known)
    for node in graph.nodes():
        if node.op not in RANDOM_OPS and known.constants.issuperset(node.sources):
            for value in node.results:
                _add_constant(value, known)
        else:
            _add_layer(node, known)
    return known


def _add_constant(value: Value, known: Inferred) -> None:
    known.constants.add(value)
    known.shapes[value] = value.graph.traces[0].samples[value].shape


def _add_layer(node: Node, known: Inferred) -> None:
    known.shapes.update(dict.fromkeys(node.results))
    try:
        known.shapes.update(zip(node.results, infer_shapes(node, known), strict=False))
        entries = infer_entries(node, known)
    except (Unknown, IndexError, TypeError, ValueError, ZeroDivisionError):  # The node is not valid ONNX.
        return
    if entries is not None:
        known.tracked_entries[node.output] = entries
        if is_static(entries):
            known.constants.add(node.output)


def _declared(declared: onnx.TypeProto | None) -> Sizes:
    """The shape of an input. Unlike ONNX, the importer takes the empty string for a name too."""
    dims = declared.tensor_type.shape.dim if declared is not None else ()
    kinds = [(dim, dim.WhichOneof("value")) for dim in dims]
    return tuple(
        str(dim.dim_param) if kind == "dim_param" else dim.dim_value if kind and dim.dim_value >= 0 else None
        for dim, kind in kinds
    )
