"""Letting the nodes that run on the CPU read a tensor before any GPU node does."""

import heapq

import onnx
from onnx import numpy_helper

from ....checks.graph import Graph, Node
from ....checks.graph.nodes import SHAPE_OPS
from ....checks.rules import Runtime
from ....checks.runtimes.sentis.gpu.placement import schedule
from ...portable import part
from ...splice import set_nodes
from .. import Declined, RepairContext, Replacement, Site, model_rewrite, rewrite
from ..sentis.barriers import barrier

_RULE = "gpu-buffer-freed-early"


@model_rewrite(_RULE)
def compute_shapes_first(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Move each node that runs on the CPU to the earliest place that its inputs allow."""
    urgent = _cpu_nodes(graph, context)
    sources = {node: {v.producer for v in node.sources if v.producer} for node in graph.nodes()}
    ready = [(node not in urgent, graph.position[node]) for node in graph.nodes() if not sources[node]]
    heapq.heapify(ready)
    ordered = []
    while ready:
        ordered.append(node := graph.nodes()[heapq.heappop(ready)[1]])
        for reader in dict.fromkeys(reader for value in node.results for reader in value.readers):
            sources[reader].remove(node)
            if not sources[reader]:
                heapq.heappush(ready, (reader not in urgent, graph.position[reader]))
    if ordered == graph.nodes():
        raise Declined
    set_nodes(graph.model.graph, [node.proto for node in ordered])
    return graph.model


def _cpu_nodes(graph: Graph, context: RepairContext) -> set[Node]:
    """The nodes that run on the CPU, and those before them that the optimiser removes or merges."""
    steps = [step for target in context.targets if target.has(_RULE) for step in schedule(graph, Runtime(target))]
    found = {step.node for step in steps if step.is_on_cpu} - set(graph.nodes(*SHAPE_OPS))
    for node in reversed(graph.nodes()):
        if node in found and node.op not in SHAPE_OPS:
            found.update(value.producer for value in node.operands if value.producer)
    return found


@rewrite(_RULE)
def copy_for_the_cpu(node: Node, site: Site) -> Replacement:
    """Give a node that runs on the CPU a copy of a tensor that it shares with a GPU node.

    This is for a node that cannot move ahead of the GPU node. Its copy can, and does so in the next round.
    """
    shared = site.hit.value
    if shared is None or shared not in node.operands:
        return _without_later_outputs(node, site)
    if shared.is_constant:
        return site.rewire(node, shared, site.op("Constant", value=numpy_helper.from_array(shared.array)))
    if node.op in ("Max", "Neg") and set(node.operands) == {shared}:
        raise Declined("the node that reads it on the CPU cannot be moved ahead")
    return site.rewire(node, shared, barrier(site, shared))


def _without_later_outputs(node: Node, site: Site) -> Replacement:
    """The worker places a node by its first output, so each output gets a node of its own."""
    if node.op != "Split":
        raise Declined(f"a shape or bound is computed from a later output of {node.op}")
    x, axis = node.input(), node.attribute("axis", 0) % node.input().rank
    pieces, start = [], 0
    for value in node.results:
        pieces.append(part(site, x, axis, start, start := start + value.size(axis)))
    return pieces
