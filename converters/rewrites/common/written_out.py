"""Global pools, Softmax and BatchNormalization, built from reductions and plain arithmetic."""

from ....checks.graph import Node, Value
from ....checks.runtimes.common.axes import softmax_axes
from ...portable import along, literal, reduced
from .. import Declined, Site, rewrite


@rewrite("window-rank-unsupported", ops=["GlobalAveragePool", "GlobalMaxPool"])
def global_pool_by_reducing(node: Node, site: Site) -> Value:
    """Write a global pool as a reduction over each spatial axis."""
    x = node.input()
    return reduced(site, "ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean", x, range(2, x.rank))


def softmax_by_reducing(node: Node, site: Site) -> Value:
    """Softmax or LogSoftmax from ReduceMax, Exp and ReduceSum, over the axes that it spans in the model's opset."""
    x, axes = node.input(), softmax_axes(node)
    shifted = site.op("Sub", x, reduced(site, "ReduceMax", x, axes))
    powers = site.op("Exp", shifted)
    total = reduced(site, "ReduceSum", powers, axes)
    return site.op("Div", powers, total) if node.op == "Softmax" else site.op("Sub", shifted, site.op("Log", total))


@rewrite("parameter-not-literal", "weights-not-literal", ops=["BatchNormalization"])
def write_out_batch_norm(node: Node, site: Site) -> Value:
    """Write BatchNormalization as plain arithmetic."""
    if node.attribute("training_mode") or len(node.results) > 1:
        raise Declined("it was exported in training mode; call eval() before the export")
    x = node.input()
    scale, bias, mean, variance = (along(site, site.cast(value, x.dtype), 1, x.rank) for value in node.operands[1:])
    spread = literal(site, site.op("Sqrt", site.op("Add", variance, node.attribute("epsilon", 1e-5))))
    return site.op("Add", site.op("Mul", site.op("Div", site.op("Sub", x, mean), spread), scale), bias)
