"""A layer that is too large for its kernel is run on parts of its input, and the results are joined.

    before:  y = TopK(x)
    after:   y = Concat(TopK(x[:n/2]), TopK(x[n/2:]))

The parts are as few as fit at the largest sizes that the model is expected to run at.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ....checks.graph import Node, Value
from ....checks.runtimes.common.windows import padded_windows, pads_of, windows
from ....checks.runtimes.sentis.gpu.kernels import Concrete, ShapeOf, launches
from ....checks.runtimes.sentis.gpu.limits import exceeded, shapes_at
from ...builder import Builder
from ...portable import part
from .. import Declined, Replacement, Site, rewrite
from ..common.linear import explicit_padding
from ..common.run_time_sizes import between, divided, scaled, sizes_of
from . import TOO_LARGE
from .overflows import overflows_of

MOST_PARTS = 256
_OPS = (
    *("Concat", "Conv", "ConvTranspose", "Gemm", "GridSample", "MatMul", "Multinomial", "Resize", "RoiAlign"),
    *("ScatterND", "TopK", "Transpose"),
)


@dataclass(frozen=True)
class _Cut:
    """An axis of the result along which a node's work is independent."""

    axis: int
    operand_axes: Mapping[int, int]
    """For each input that is cut too, by its index, the matching axis."""
    has_overlap: bool = False
    """It is a spatial axis of a convolution, so neighbouring parts share some input."""


@rewrite(TOO_LARGE, ops=_OPS, fallback=True)
def run_in_parts(node: Node, site: Site) -> Replacement:
    """Run the node on parts of its input, and join the results."""
    cut, count = _best_cut(node, site)
    if cut.has_overlap:
        return (_conv_bands if node.op == "Conv" else _conv_transpose_bands)(node, site, cut.axis, count)
    pieces = {index: split(site, node.input(index), axis, count) for index, axis in cut.operand_axes.items()}
    results = [
        _again(
            site, node, [pieces[index][turn] if index in pieces else value for index, value in enumerate(node.inputs)]
        )
        for turn in range(count)
    ]
    return [site.concat(parts, cut.axis) for parts in zip(*results, strict=True)]


def _again(site: Site, node: Node, inputs: list[Value | None], **attributes: object) -> list[Value]:
    """One of several copies of `node`. Unlike with `site.copy`, each has a name of its own."""
    return site.multi(node.op, len(node.outputs), *inputs, **node.attributes | attributes)


def split(build: Builder, x: Value, axis: int, count: int) -> list[Value]:
    """`count` parts of nearly equal length."""
    length = sizes_of(build, x)[axis]
    ends = [divided(build, scaled(build, length, index, 0), count) for index in range(count)]
    return [between(build, x, axis, start, end) for start, end in itertools.pairwise([*ends, length])]


def _best_cut(node: Node, site: Site) -> tuple[_Cut, int]:
    """A static axis if one will do, and else the cut with the fewest parts."""
    overflows, limits = overflows_of(node, site)

    def fits(cut: _Cut, count: int) -> bool:
        axes = {node.input(index): axis for index, axis in cut.operand_axes.items()} | {node.output: cut.axis}
        shapes = ((one.layer, _in_parts(shapes_at(one.sizes), axes, count, _margin(node, cut))) for one in overflows)
        return not any(exceeded(launches(layer, shape_of), limits) for layer, shape_of in shapes)

    choices = []
    for cut in _cuts(node):
        size = node.output.shape[cut.axis]
        most = min(size, MOST_PARTS) if isinstance(size, int) else MOST_PARTS
        if size is not None and fits(cut, most):
            count = next(count for count in range(2, most + 1) if fits(cut, count))
            choices.append((not isinstance(size, int), count, cut.has_overlap, cut))
    if not choices:
        raise Declined(f"it does not fit even in {MOST_PARTS} parts along one axis")
    _, count, _, cut = min(choices, key=lambda choice: choice[:3])
    return cut, count


def _margin(node: Node, cut: _Cut) -> int:
    """The most rows that a part computes beyond its share. Only a band of a ConvTranspose has any."""
    if node.op != "ConvTranspose" or not cut.has_overlap:
        return 0
    window = windows(node)[cut.axis - 2]
    return 2 * (window.span + window.stride)


def _in_parts(whole: ShapeOf, axes: Mapping[Value, int], count: int, margin: int) -> ShapeOf:
    """The shapes of the largest part, if each value is cut on its axis."""

    def shape_of(value: Value) -> Concrete:
        sizes = enumerate(whole(value))
        return tuple(math.ceil(size / count) + margin if axis == axes.get(value) else size for axis, size in sizes)

    return shape_of


def _cuts(node: Node) -> Iterator[_Cut]:
    rank, x = node.output.rank, node.input()
    match node.op:
        case "Concat":
            for axis in range(node.attribute("axis") % rank):
                yield _Cut(axis, dict.fromkeys(range(len(node.inputs)), axis))
        case "Conv" | "ConvTranspose":
            yield _Cut(0, {0: 0})
            yield from (_Cut(axis, {0: axis}, has_overlap=True) for axis in range(2, rank))
        case "Gemm":
            bias = node.optional_input(2)
            has_rows = bias is not None and bias.rank == 2 and bias.dim(0) != 1
            yield _Cut(0, {0: node.attribute("transA", 0)} | ({2: 0} if has_rows else {}))
        case "GridSample":
            yield from (_Cut(0, {0: 0, 1: 0}), _Cut(1, {0: 1}))
            yield from (_Cut(axis, {1: axis - 1}) for axis in range(2, rank))
        case "MatMul":
            yield from _product_cuts(node)
        case "Multinomial" if "seed" not in node.attributes:
            yield _Cut(0, {0: 0})
        case "Resize" if node.optional_input(3) is None:
            yield from (_Cut(axis, {0: axis}) for axis in range(rank) if x.shape[axis] == node.output.shape[axis])
        case "RoiAlign":
            yield from (_Cut(0, {1: 0, 2: 0}), _Cut(1, {0: 1}))
        case "ScatterND":
            depth, indexed = node.input(1).size(-1), node.input(1).rank - 1
            yield from (_Cut(axis, {0: axis, 2: axis - depth + indexed}) for axis in range(depth, rank))
        case "TopK":
            yield from (_Cut(axis, {0: axis}) for axis in range(rank) if axis != node.attribute("axis", -1) % rank)
        case "Transpose":
            yield from (_Cut(axis, {0: source}) for axis, source in enumerate(node.attribute("perm")))


def _product_cuts(node: Node) -> Iterator[_Cut]:
    (left, right), rank = node.operands, node.output.rank
    if right.rank == 1:
        yield from (_Cut(axis, {0: axis}) for axis in range(rank))
        return
    batch_rank = rank - (2 if left.rank > 1 else 1)
    for axis in range(batch_rank):
        own = {index: axis - batch_rank + value.rank - 2 for index, value in enumerate(node.operands)}
        yield _Cut(axis, {index: at for index, at in own.items() if at >= 0 and node.input(index).dim(at) != 1})
    if left.rank > 1:
        yield _Cut(rank - 2, {0: left.rank - 2})
    yield _Cut(rank - 1, {1: right.rank - 1})


def _conv_bands(node: Node, site: Site, axis: int, count: int) -> Value:
    """Each band of the result is computed from the rows of the input that its windows cover."""
    x, spatial = node.input(), padded_windows(node)
    window = spatial[axis - 2]

    def convolved(rows: Value, before: int, after: int) -> Value:
        pads = pads_of(
            [
                replace(window, before=before, after=after) if at == axis - 2 else other
                for at, other in enumerate(spatial)
            ]
        )
        (result,) = _again(site, node, [rows, *node.inputs[1:]], pads=pads, auto_pad=None)
        return result

    if isinstance(size := x.dim(axis), int):
        bands = []
        for first, end in itertools.pairwise(node.output.size(axis) * index // count for index in range(count + 1)):
            low, high = first * window.stride - window.before, (end - 1) * window.stride - window.before + window.span
            bands.append(
                convolved(part(site, x, axis, max(low, 0), min(high, size)), max(-low, 0), max(high - size, 0))
            )
        return site.concat(bands, axis)
    # Bands of equal height are never empty, however small the input. They reach into extra padding, which is cut off.
    pads = [0] * 2 * x.rank
    pads[axis], pads[x.rank + axis] = window.before, window.after + (count - 1) * window.stride
    padded, stride, overlap = site.pad(x, pads), window.stride, window.span - window.stride
    rows = divided(site, scaled(site, sizes_of(site, x)[axis], 1, window.before + window.after - overlap), stride)
    step = divided(site, scaled(site, rows, 1, count - 1), count)
    bands = []
    for index in range(count):
        start, end = scaled(site, step, index * stride, 0), scaled(site, step, (index + 1) * stride, overlap)
        bands.append(convolved(between(site, padded, axis, start, end), 0, 0))
    return between(site, site.concat(bands, axis), axis, 0, rows)


def _conv_transpose_bands(node: Node, site: Site, axis: int, count: int) -> Value:
    """Each band of the result is cropped from what its own rows of the input give, and those before that reach it.

    The input gets rows of zeros at both ends, so that all bands are alike. The padding is cut off last.
    """
    x, (spatial, extras) = node.input(), explicit_padding(node)
    window, extra = spatial[axis - 2], extras[axis - 2]
    stride, lead = window.stride, (window.span - 1) // window.stride
    spatial[axis - 2], extras[axis - 2] = replace(window, before=0, after=0), max(stride - window.span, 0)
    attributes = {"pads": pads_of(spatial), "output_padding": extras if any(extras) else None}
    tail = window.span + extra - stride - window.after
    pads = [0] * 2 * x.rank
    pads[axis], pads[x.rank + axis] = lead, max(math.ceil(tail / stride), 0) + count - 1
    padded = site.pad(x, pads)
    end = scaled(site, sizes_of(site, x)[axis], stride, tail)
    step = divided(site, scaled(site, end, 1, stride * count - 1), stride * count)
    bands = []
    for index in range(count):
        rows = between(site, padded, axis, scaled(site, step, index, 0), scaled(site, step, index + 1, lead))
        (band,) = _again(site, node, [rows, *node.inputs[1:]], **attributes, auto_pad=None, output_shape=None)
        bands.append(between(site, band, axis, lead * stride, scaled(site, step, stride, lead * stride)))
    return between(site, site.concat(bands, axis), axis, window.before, end)
