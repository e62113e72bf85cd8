"""Changes that leave every operator as it is: barriers, the order of the nodes, the producer and the opset."""

import onnx

from ....checks.graph import Graph, Node, Value
from ....checks.releases import Target
from ....checks.runtimes.barracuda.importer.folding import REDUCTIONS
from ...opset import OPSET, NoOtherForm, lower_opset, raise_opset
from ...splice import Splice
from .. import Declined, RepairContext, Site, model_rewrite, rewrite
from . import safe

_FIRST_OPSET_WITH_COUNT_INPUT = 10


@rewrite(
    "conv-fused-wrongly",
    "fusion-overwrites-output",
    "reshape-of-open-input",
    "shared-buffer-reused",
    "transposes-joined-wrongly",
)
def insert_barrier(node: Node, site: Site) -> list[Value | None]:
    """Divide by 1 between two nodes, so that Barracuda's optimiser keeps them apart."""
    between = site.hit.value
    if between is not None and between in node.inputs:
        return site.rewire(node, between, safe.barrier(site, between))
    return [value and safe.barrier(site, value) for value in site.copy(node)]


@model_rewrite("nodes-out-of-order")
def sort_nodes(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """List every node after those that it reads."""
    return Splice(graph).apply()


@model_rewrite("output-transposed-wrongly")
def rename_producer(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Name TensorFlow as the producer, so that Barracuda lays out outputs as in any other file, and keeps any `:0`."""
    renamed = Splice(graph).apply()
    renamed.producer_name = "tensorflow"
    return renamed


@model_rewrite("reduce-axes-misread", "squeeze-axes-not-attribute")
def lower_the_opset(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Lower the opset to 12, where axes are attributes."""
    nodes = graph.nodes(*REDUCTIONS, "Squeeze", "Unsqueeze")
    if graph.opset <= OPSET or not any(_needs_attribute(node, target) for node in nodes for target in context.targets):
        raise Declined
    try:
        return lower_opset(graph)
    except NoOtherForm as obstacle:
        raise Declined(str(obstacle)) from obstacle


@model_rewrite("topk-count-as-attribute")
def raise_the_opset(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Raise the opset to 10, where TopK takes its count as an input."""
    if graph.opset >= _FIRST_OPSET_WITH_COUNT_INPUT:
        raise Declined
    try:
        return raise_opset(graph.model, _FIRST_OPSET_WITH_COUNT_INPUT)
    except NoOtherForm as obstacle:
        raise Declined(str(obstacle)) from obstacle


def _needs_attribute(node: Node, target: Target) -> bool:
    if node.optional_input(1) is None or not target.has("reduce-axes-misread"):
        return False
    return not target.has("axes-input-is-literal" if node.op in REDUCTIONS else "squeeze-reads-axes-input")
