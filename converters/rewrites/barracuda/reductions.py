"""Reductions, and the operators that contain one."""

import numpy as np

from ....checks.graph import Node, Value
from ....checks.runtimes.barracuda.importer.folding import REDUCTIONS
from ....checks.runtimes.common.axes import softmax_axes
from ...portable import reduced
from .. import Site, rewrite
from ..common.written_out import softmax_by_reducing
from ..conditions import largest_step, require_exact_in_float
from . import safe


@rewrite(
    "integers-keep-fractions", "matmul-rank-misjudged", "reduce-axes-misread", "reduce-drops-wrong-axes", ops=REDUCTIONS
)
def reduce_one_axis_at_a_time(node: Node, site: Site) -> Value:
    """Write a reduction as one node for each axis, followed by a Reshape if it drops them."""
    x, axes = node.input(), node.ints("axes", 1)
    if not axes and node.attribute("noop_with_empty_axes"):
        return x
    if node.op in ("ReduceMean", "ReduceProd", "ReduceSum") and not x.is_float:
        require_exact_in_float(largest_step(site, node))
    result = reduced(site, node.op, safe.to_float(site, x), axes or range(x.rank))
    if not x.is_float:
        result = safe.from_float(site, safe.truncate(site, result) if node.op == "ReduceMean" else result, x.dtype)
    return safe.reshape(site, result, node.output.shape)


@rewrite("last-index-ignored", "matmul-rank-misjudged", "reduce-drops-wrong-axes", ops=["ArgMax", "ArgMin"])
def plain_arg_search(node: Node, site: Site) -> Value:
    """Let ArgMax or ArgMin keep its axis, and find the last of equal extremes on the reversed axis."""
    x = node.input()
    axis = node.attribute("axis", 0) % x.rank
    if node.attribute("select_last_index"):
        last = x.size(axis) - 1
        from_end = site.op(node.op, site.gather(x, np.arange(last, -1, -1), axis), axis=axis, keepdims=1)
        found = site.op("Add", site.op("Mul", from_end, -1), last)
    else:
        found = site.op(node.op, x, axis=axis, keepdims=1)
    return safe.reshape(site, found, node.output.shape)


@rewrite("legacy-axes-misplaced", "softmax-axes-differ", ops=["Softmax", "LogSoftmax"])
def write_out_softmax(node: Node, site: Site) -> Value:
    """State the axis of a Softmax, or write it or LogSoftmax with ReduceMax, Exp and ReduceSum."""
    x, axes = node.input(), list(softmax_axes(node))
    if axes == [x.rank - 1] and "axis" not in node.attributes and node.op == "Softmax":
        return site.op(node.op, x, axis=x.rank - 1)
    return softmax_by_reducing(node, site)
