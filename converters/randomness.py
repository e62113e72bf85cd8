"""`--random identity` and `--random mean`: taking the noise out of a policy."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import numpy_helper

from ..checks.errors import InputError
from ..checks.graph import RANDOM_OPS, Graph, Node, Value
from ..checks.model_file import all_nodes
from .builder import Builder
from .splice import Splice

SUMMARIES = {
    "identity": "Turn RandomNormalLike and RandomUniformLike into Identity. This is for comparing values only: "
    "mean + Identity(mean) * std is not the mean, so for the deterministic policy use --random mean.",
    "mean": "Replace noise by its mean and each sampled class by the most likely one: the deterministic policy.",
}


def remove_randomness(graph: Graph, mode: str) -> list[str]:
    """Change the graph's model in place, and return the names of the nodes that were replaced."""
    ops = ("RandomNormalLike", "RandomUniformLike") if mode == "identity" else tuple(RANDOM_OPS)
    replace: Callable[[Node, Builder], Value] = _identity if mode == "identity" else _mean
    nodes = graph.nodes(*ops)
    if sum(node.op_type in ops for node in all_nodes(graph.model)) > len(nodes):
        raise InputError(
            f"--random {mode} cannot reach the random nodes in a subgraph or function: convert once without it first"
        )
    splice = Splice(graph)
    for node in nodes:
        builder = Builder(graph, f"{node.name}~")
        splice.replace(node, builder, builder.cast(replace(node, builder), node.output.dtype))
    if nodes:
        splice.apply()
    return [node.name for node in nodes]


def _identity(node: Node, builder: Builder) -> Value:
    return builder.op("Identity", node.input())


def _mean(node: Node, builder: Builder) -> Value:
    if node.op == "Multinomial":
        likeliest = builder.op("ArgMax", node.input(), axis=1, keepdims=1)
        return builder.concat([likeliest] * node.attribute("sample_size", 1), axis=1)
    if node.op == "Bernoulli":
        return builder.op("Greater", node.input(), 0.5)
    middle = (node.attribute("low", 0.0) + node.attribute("high", 1.0)) / 2
    mean = np.full(1, node.attribute("mean", 0.0) if "Normal" in node.op else middle, node.output.dtype)
    if not node.operands:
        return builder.constant(np.broadcast_to(mean[0], node.attribute("shape")))
    filling: onnx.TensorProto = numpy_helper.from_array(mean)
    return builder.op("ConstantOfShape", builder.op("Shape", node.input()), value=filling)
