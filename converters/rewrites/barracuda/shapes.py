"""Operators that take their output shape from an operand, written with literal shapes."""

import numpy as np
from onnx import numpy_helper

from ....checks.graph import Node, Open, Value
from ...portable import literal, product, with_rank
from .. import Declined, Site, rewrite
from . import safe
from .broadcast import Sources, add_zeros, broadcast, live_zeros


@rewrite(
    "flatten-above-rank-4",
    "flatten-axis-ignored",
    "layout-guessed-wrongly",
    "matmul-rank-misjudged",
    "flatten-skipped",
    "rank-settled-too-early",
    "size-misjudged-at-import",
    "squeeze-above-rank-5",
    "squeeze-axes-misread",
    "squeeze-axes-not-attribute",
    "empty-constant",
    ops=["Reshape", "Flatten", "Squeeze", "Unsqueeze"],
)
def reshape_to_literal(node: Node, site: Site) -> Value:
    """Reshape to a stored shape, in a form that Barracuda does not take for a change of layout."""
    if any(not operand.needs_no_data for operand in node.operands[1:]):
        raise Declined("the shape depends on the data")
    if _squeezes_by_size(node):
        raise Declined
    if 0 in node.output.shape:
        raise Declined(safe.NO_EMPTY_TENSORS)
    return safe.reshape(site, node.input(), node.output.shape)


@rewrite("size-misjudged-at-import", ops=["Gather"])
def restate_gathered_shape(node: Node, site: Site) -> Value:
    """Follow a Gather with a Reshape that tells the importer its sizes."""
    target = [size if isinstance(size, int) else 0 for size in node.output.shape]
    if 0 in target[1:]:
        raise Declined("a size other than the batch is dynamic")
    gathered = site.op("Gather", *node.operands, axis=node.attribute("axis", 0))
    return site.reshape(gathered, target)


@rewrite("squeeze-axes-not-attribute", ops=["Squeeze"], lossy=True)
def keep_open_axes(node: Node, site: Site) -> Value:
    """Let a Squeeze without axes keep the batch axis, even for a batch of one."""
    if not _squeezes_by_size(node):
        raise Declined
    return safe.reshape(site, node.input(), node.output.shape)


def _squeezes_by_size(node: Node) -> bool:
    """Whether the rank of the result depends on the size of the batch."""
    has_no_axes = node.op == "Squeeze" and node.ints("axes", 1) is None
    return has_no_axes and not all(isinstance(dim, int) for dim in node.input().shape)


@rewrite("layout-guessed-wrongly", "transpose-perm-missing", "transpose-without-perm", ops=["Transpose"])
def spell_out_transpose(node: Node, site: Site) -> Value:
    """State the order of a Transpose, in two steps where one would pass for a change of image layout."""
    x = node.input()
    return safe.transpose(site, x, node.attribute("perm") or range(x.rank)[::-1])


@rewrite(
    "expand-misapplied",
    "expand-rank-dropped",
    "legacy-sizes-unknown",
    "unsupported-operator",
    "expand-size-understated",
    "matmul-rank-misjudged",
    "rank-settled-too-early",
    ops=["Expand"],
)
def expand_by_adding_zeros(node: Node, site: Site) -> Value:
    """Write Expand as the addition of zeros that have the wanted shape."""
    x, target = with_rank(site, node.input(), node.output.rank), node.input(1).as_dims
    target = (1,) * (x.rank - len(target)) + target
    # Two inputs may share an open size in name only: one of them can still be fed a single row.
    may_differ = len(x.graph.inputs) > 1 and any(isinstance(own, Open) and own in target for own in x.shape)
    pairs = zip(x.shape, target, strict=True)
    missing = [wanted if own != wanted or (may_differ and isinstance(own, Open)) else 1 for own, wanted in pairs]
    return literal(site, add_zeros(site, x, missing, Sources(node, prefer_inputs=not may_differ)))


@rewrite("constant-rank-lost", "matmul-rank-misjudged", "unsupported-operator", ops=["ConstantOfShape"])
def fill_by_adding_zeros(node: Node, site: Site) -> Value:
    """Write ConstantOfShape as a constant plus zeros that follow the batch."""
    fill = numpy_helper.to_array(node.attribute("value")) if node.attributes else np.zeros(1, np.float32)
    static = [dim if isinstance(dim, int) else 1 for dim in node.output.shape]
    return broadcast(site, site.constant(np.full(static, fill.item(), fill.dtype)), node.output.shape, Sources(node))


@rewrite("batch-frozen-in-shape", "tile-axes-swapped", "unsupported-operator", ops=["Tile"])
def tile_by_adding_zeros(node: Node, site: Site) -> Value:
    """Write Tile as a Concat of copies, or by adding zeros where an axis of size 1 or the batch is involved."""
    x = node.input()
    for axis, count in enumerate(node.input(1).as_dims):
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if size == 1:
            x = broadcast(site, x, [*before, count, *after], Sources(node))
        elif isinstance(count, int):
            x = site.concat([x] * count, axis)
        else:
            outer, inner = product(before), product([size, *after])
            repeated = broadcast(site, safe.reshape(site, x, [outer, 1, inner]), [outer, count, inner], Sources(node))
            x = safe.reshape(site, repeated, [*before, product([count, size]), *after])
    return x


@rewrite("noise-frozen-at-import", ops=["RandomNormalLike", "RandomUniformLike", "Multinomial"])
def sample_from_live_tensor(node: Node, site: Site) -> list[Value | None]:
    """Give a random node an input that is computed at run time, so that it draws anew on every step."""
    x = node.input()
    zeros = _live_zeros_like(site, x, Sources(node))
    return site.copy(node, [site.op("Add", zeros, x) if node.op == "Multinomial" else zeros])


@rewrite("noise-rank-misjudged")
def sample_like_live_tensor(node: Node, site: Site) -> Value:
    """Draw noise of a stored shape like a tensor of zeros that is computed at run time."""
    attributes = {name: value for name, value in node.attributes.items() if name != "shape"}
    return site.op(f"{node.op}Like", _live_zeros_like(site, node.output, Sources(node)), **attributes)


def _live_zeros_like(site: Site, x: Value, sources: Sources) -> Value:
    # Zeros for an open size are computed at run time in any case.
    is_static = all(isinstance(dim, int) for dim in x.shape)
    zero = live_zeros(site, 1, sources) if is_static else site.constant(0, "float32")
    return broadcast(site, safe.reshape(site, site.cast(zero, x.dtype), [1] * x.rank), x.shape, sources)
