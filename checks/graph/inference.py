"""ONNX's own shape inference, for one node at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnx import numpy_helper

from .nodes import Node, Value
from .protos import DTYPE_NAMES, declared_dims, value_info
from .vendor_types import TensorType, vendor_types

if TYPE_CHECKING:
    from .trace import Trace
    from .view import Graph

Inferred = Sequence[TensorType] | str
"""Type and shape of each output, or why ONNX refuses the node."""

# From this input onwards, an operator's output shape depends on the elements.
_FIRST_SHAPING_INPUT = {
    **dict.fromkeys(
        ["BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow", "MelWeightMatrix", "Range"], 0
    ),
    **dict.fromkeys(["AffineGrid", "CenterCropPad", "Col2Im", "DFT", "Expand", "OneHot", "Pad", "Reshape"], 1),
    **dict.fromkeys(["Resize", "STFT", "Slice", "Split", "Squeeze", "Tile", "TopK", "Unsqueeze", "Upsample"], 1),
    "If": 0,
    "MaxUnpool": 2,
}
_SHAPING_ELEMENTS = 4_096


def shaping_operands(node: Node, trace: Trace) -> list[Value]:
    """The small operands whose elements can decide the shapes of the results."""
    first = 1 if node.op.startswith("Reduce") else _FIRST_SHAPING_INPUT.get(node.op, len(node.inputs))
    operands = (*node.inputs[first:], *node.captured)
    return [value for value in operands if value is not None and trace.samples[value].elements <= _SHAPING_ELEMENTS]


def infer_alone(
    graph: Graph, node: Node, types: Mapping[Value, TensorType], known: Mapping[Value, np.ndarray]
) -> Inferred:
    """`types` has an entry for each value that `node` reads, and `known` the elements of some."""
    key = (
        node.op,
        node.domain,
        node.form.encoded_attributes,
        node.form.given,
        node.form.made,
        *[(types[value], value in known and known[value].tobytes()) for value in node.sources],
    )
    if key not in graph.inferred:
        # An If runs if the branch that is taken does. The other may be meant for other sizes.
        attempts = (_infer(graph, node, types, known, branch) for branch in _branches_to_try(node, known))
        first = next(attempts)
        graph.inferred[key] = next((found for found in chain([first], attempts) if not isinstance(found, str)), first)
    return graph.inferred[key]


def model_of(graph: Graph, node: Node) -> onnx.ModelProto:
    """A model of this node alone, without inputs."""
    model = onnx.ModelProto(ir_version=onnx.IR_VERSION)
    for domain, version in sorted(graph.opsets.items()):
        model.opset_import.add(domain=domain, version=version)
    if node.domain or node.captured:
        model.functions.extend(graph.model.functions)
    model.graph.node.append(node.proto)
    model.graph.node[0].domain = node.domain
    for value in node.results:
        model.graph.output.add(name=value.name)
    return model


def _branches_to_try(node: Node, known: Mapping[Value, np.ndarray]) -> list[str | None]:
    """None stands for the node as it is."""
    if node.op != "If":
        return [None]
    if node.optional_input(0) in known and known[node.input()].size == 1:
        return ["then_branch" if known[node.input()].item() else "else_branch"]
    return [None, "then_branch", "else_branch"]


def _infer(
    graph: Graph, node: Node, types: Mapping[Value, TensorType], known: Mapping[Value, np.ndarray], branch: str | None
) -> Inferred:
    if any(dtype is None for dtype, _ in types.values()):
        return [(None, None)] * len(node.results)
    if (found := vendor_types(node, [value and types[value] for value in node.inputs])) is not None:
        return found
    if node.op == "STFT" and node.inputs and (signal := node.inputs[0]) and len(types[signal][1] or ()) == 2:
        # torch.stft exports a real signal without its last axis. onnxruntime accepts that, and ONNX does not.
        types = {**types, signal: (types[signal][0], (*(types[signal][1] or ()), 1))}
    model = model_of(graph, node)
    if node.op == "Concat":  # Exporters wrote negative axes before opset 11 allowed them.
        model.opset_import[0].CopyFrom(onnx.helper.make_opsetid("", 13))
    elif node.op in ("Squeeze", "Unsqueeze") and graph.opset < 11:  # The same.
        model.opset_import[0].CopyFrom(onnx.helper.make_opsetid("", 11))
    elif branch:
        _keep_branch(model.graph.node[0], branch)
    for value, (dtype, shape) in types.items():
        if value in known:
            model.graph.initializer.append(numpy_helper.from_array(known[value], value.name))
        else:
            model.graph.input.append(value_info(value.name, dtype, shape))
    try:
        outputs = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.output
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError) as error:
        return str(error).strip().rpartition("] ")[2]
    shapes = (declared_dims(put.type) for put in outputs)
    return [
        (DTYPE_NAMES.get(put.type.tensor_type.elem_type), None if dims is None else tuple(dims))
        for put, dims in zip(outputs, shapes, strict=True)
    ]


def _keep_branch(node: onnx.NodeProto, name: str) -> None:
    """Make both branches of an If the one that is taken, since inference keeps only what they have in common."""
    for taken in [attribute for attribute in node.attribute if attribute.name == name]:
        for other in node.attribute:
            if other.name != name:
                other.g.CopyFrom(taken.g)
