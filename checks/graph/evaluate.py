"""Computing one node from constant inputs."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx

from .nodes import Node
from .protos import DTYPE_NAMES


def evaluate(node: Node, feed: Mapping[str, Any], model_of: Callable[[Node], onnx.ModelProto]) -> list[np.ndarray]:
    result = _shape_arithmetic(node, [feed[value.name] for value in node.operands])
    if result is not None:
        return [np.asarray(result)]
    from onnx.reference import ReferenceEvaluator

    results: Any = ReferenceEvaluator(model_of(node)).run(None, dict(feed))
    if not all(isinstance(result, np.ndarray | np.generic) for result in results):
        raise TypeError("only tensors are folded")
    return [np.asarray(result) for result in results]


def _shape_arithmetic(node: Node, inputs: list[np.ndarray]) -> Any:
    """The operators that nearly every export applies to shapes: loading ONNX's evaluator costs more than they do."""
    match node.op:
        case "Identity":
            return inputs[0]
        case "Gather":
            return np.take(inputs[0], inputs[1], axis=node.attribute("axis", 0))
        case "Concat":
            return np.concatenate(inputs, axis=node.attribute("axis"))
        case "Unsqueeze":
            return np.expand_dims(inputs[0], tuple(node.attribute("axes") or inputs[1].ravel()))
        case "Add":
            return inputs[0] + inputs[1]
        case "Mul":
            return inputs[0] * inputs[1]
        case "Cast" if DTYPE_NAMES[node.attribute("to")] in ("float32", "int32", "int64"):
            return inputs[0].astype(DTYPE_NAMES[node.attribute("to")])
    return None
