"""Reductions, scatters and random draws that are too long for one dispatch, done in several steps."""

import functools
import math

from ....checks.graph import Node, Value
from ....checks.graph.nodes import REDUCE_OPS
from ....checks.parity.running.noise import STREAM_LENGTH
from ...builder import INT64_MAX
from ...portable import product, reduced, reshape_to, without_axes
from .. import Declined, Replacement, Site, rewrite
from ..common.written_out import softmax_by_reducing
from ..operators.reductions import expand_reduction
from . import TOO_LARGE
from .overflows import overflows_of
from .parts import MOST_PARTS, split

_COMBINING = {"ReduceMax": "Max", "ReduceMean": "Add", "ReduceMin": "Min", "ReduceProd": "Mul", "ReduceSum": "Add"}


@rewrite(TOO_LARGE, ops=["LogSoftmax", "Softmax", *REDUCE_OPS])
def reduce_in_steps(node: Node, site: Site) -> Replacement:
    """Reduce one axis at a time, and a very long axis in parts."""
    if node.op in ("LogSoftmax", "Softmax"):
        return softmax_by_reducing(node, site)
    if node.op not in _COMBINING:
        return expand_reduction(node, site)
    x = node.input()
    axes = [axis % x.rank for axis in node.ints("axes", 1) or range(x.rank)]
    if len(long_axes := [axis for axis in axes if x.dim(axis) != 1]) > 1:
        return reduced(site, node.op, x, axes, keepdims=node.attribute("keepdims", 1))
    axis = (long_axes or axes)[0]
    op = "ReduceSum" if node.op == "ReduceMean" else node.op
    partial = [site.reduce(op, piece, [axis]) for piece in split(site, x, axis, _parts_needed(node, site))]
    result = functools.reduce(functools.partial(site.op, _COMBINING[node.op]), partial)
    if node.op == "ReduceMean":
        result = site.op("Div", result, site.cast(site.gather(site.op("Shape", x), axis, 0), x.dtype))
    return result if node.attribute("keepdims", 1) else without_axes(site, result, axes)


@rewrite(TOO_LARGE, ops=["ScatterND"])
def scatter_in_turns(node: Node, site: Site) -> Value:
    """Scatter a part of the updates at a time."""
    if all(overflow.limit.formula != "indices" for overflow in overflows_of(node, site)[0]):
        raise Declined
    x, indices, updates = node.operands
    depth, count = indices.size(-1), _parts_needed(node, site)
    total = product(indices.shape[:-1])
    lists = reshape_to(site, indices, [total, depth]), reshape_to(site, updates, [total, *x.shape[depth:]])
    for turn in zip(*(split(site, listed, 0, count) for listed in lists), strict=True):
        x = site.op("ScatterND", x, *turn, **node.attributes)
    return x


@rewrite(TOO_LARGE, ops=["RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"])
def draw_in_parts(node: Node, site: Site) -> Value:
    """Draw the random numbers in several parts."""
    overflow = max(overflows_of(node, site)[0], key=lambda one: one.count)
    # With parts of this length, the comparison with the original feeds both models the same noise.
    length = overflow.limit.most // STREAM_LENGTH * STREAM_LENGTH
    if (count := math.ceil(overflow.count / length)) > MOST_PARTS:
        raise Declined(f"it does not fit even in {MOST_PARTS} parts")
    flat = site.reshape(node.input(), [-1]) if node.operands else None
    draws = []
    for index in range(count):
        start, is_last = index * length, index == count - 1
        # Parts with the same seed would be equal.
        attributes = node.attributes | ({"seed": node.attribute("seed") + index} if "seed" in node.attributes else {})
        if flat is None:
            draws.append(site.op(node.op, **attributes | {"shape": [min(length, overflow.count - start)]}))
        else:
            like = site.slice(flat, 0, start, INT64_MAX if is_last else start + length)
            draws.append(site.op(node.op, like, **attributes))
    shape = site.op("Shape", node.input()) if node.operands else node.attribute("shape")
    return site.reshape(site.concat(draws, 0), shape)


def _parts_needed(node: Node, site: Site) -> int:
    count = max(math.ceil(overflow.count / overflow.limit.most) for overflow in overflows_of(node, site)[0])
    if count > MOST_PARTS:
        raise Declined(f"it does not fit even in {MOST_PARTS} parts")
    return count
