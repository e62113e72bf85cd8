"""Taking Shape out of a model.

Barracuda evaluates it once, for a batch of 1, or else gives the sizes of its own layout. So each node that gets its
shape from a Shape is written with literals, and a size that is used as a number is counted at run time.
"""

from collections.abc import Callable

import onnx

from ....checks.graph import Graph, Node, Unknown, Value
from ....checks.rules import Hit
from ....checks.runtimes.barracuda.importer.folding import sizing_inputs
from ...portable import is_fixed
from ...splice import Replacement, Splice
from .. import Declined, RepairContext, Site, model_rewrite, rewrite
from ..common.resize import resize_by_scales
from . import positions, safe, shapes
from .broadcast import Sources, live_size, measurements

_WITHOUT_SHAPE: dict[str, Callable[[Node, Site], Replacement]] = {
    "ConstantOfShape": shapes.fill_by_adding_zeros,
    "Expand": shapes.expand_by_adding_zeros,
    "Range": positions.range_from_table,
    "Reshape": shapes.reshape_to_literal,
    "Resize": resize_by_scales,
    "ScatterND": positions.assign_by_gathering,
    "Slice": positions.slice_to_open_length,
    "Tile": shapes.tile_by_adding_zeros,
}


@model_rewrite(
    "batch-frozen-in-shape",
    "shape-at-run-time",
    "shape-range-ignored",
    "computed-constant-misfolded",
    "constant-rank-lost",
    "legacy-sizes-unknown",
    "scatternd-fails",
    "slice-bounds-computed",
    "size-from-data",
)
def remove_shapes(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Replace what is computed from Shape by literals, -1 for the batch, and zeros that follow an input."""
    splice, refusal = Splice(graph), Declined()
    needed: set[Node] = set()
    measuring = [node for node in graph.nodes() if node in graph.live and node.op == "Shape"]
    others = [node for node in graph.nodes() if node in graph.live and node.op != "Shape"]
    for node in (*others, *measuring):
        if node in needed or (lowering := _lowering(node)) is None:
            continue
        site = Site(node, Hit("", node), context)
        try:
            splice.replace(node, site, lowering(node, site))
        except (Declined, Unknown) as obstacle:
            refusal = obstacle
            needed.update(measurements(node))
    if not splice:
        raise refusal
    return splice.apply()


@model_rewrite("size-misjudged-at-import", fallback=True)
def store_misjudged_shapes(graph: Graph, context: RepairContext) -> onnx.ModelProto:
    """Replace what is computed from Shape by literals, so that the importer's own sizes do not matter."""
    return remove_shapes(graph, context)


@rewrite("shape-range-ignored", fallback=True)
def slice_whole_shape(node: Node, site: Site) -> Value:
    """Write a Shape with start and end as a Slice of the whole Shape."""
    kept = range(node.input().rank)[node.attribute("start") : node.attribute("end")]
    if not kept:
        raise Declined(safe.NO_EMPTY_TENSORS)
    return site.slice(site.op("Shape", node.input()), 0, kept.start, kept.stop)


def _lowering(node: Node) -> Callable[[Node, Site], Replacement] | None:
    if all(_is_measured(value) and is_fixed(value) for value in node.results):
        return _stored
    if node.op == "Shape":
        return _counted
    placing = node.operands[1:2] if node.op == "ScatterND" else sizing_inputs(node)
    if any(_is_measured(value) and not is_fixed(value) for value in placing):
        return _WITHOUT_SHAPE.get(node.op, _unsupported)
    return None


def _is_measured(value: Value) -> bool:
    return value.needs_no_data and value.graph.traces[0].samples[value].reads_shapes


def _stored(node: Node, site: Site) -> Replacement:
    return [value and site.constant(value.array, value.dtype) for value in node.outputs]


def _counted(node: Node, site: Site) -> Value:
    sizes = [live_size(site, dim, Sources(node)) for dim in node.output.as_dims]
    return site.cast(site.op("Floor", site.concat(sizes, 0)), "int64")


def _unsupported(node: Node, site: Site) -> Replacement:
    raise Unknown(f"the size of the {node.op} node '{node.name}' is dynamic")
