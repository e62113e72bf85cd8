"""The compute shader that runs a layer, and the sizes that its dispatch is made from.

The names of the kernels and of the sizes are those of the table `gpu-dispatch-limits` in the release data.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from ....graph import Graph, Node, Value
from ....graph.nodes import REDUCE_OPS
from ....rules import per_graph
from ...common.windows import windows
from ..importer.einsum import matrix_axes
from ..importer.layers import Layer

THREAD_GROUPS = 65_535
"""The most that one dispatch may have on each of its three axes."""

Concrete = tuple[int, ...]
ShapeOf = Callable[[Value], Concrete]
"""The shape of a value at some sizes of the inputs."""


class Launch(NamedTuple):
    kernel: str
    sizes: dict[str, int]


_BY_OUTPUT_SHAPE = {
    "BatchNormalization": "batch-norm",
    "Bernoulli": "bernoulli",
    "ConvTranspose": "conv",
    "DepthToSpace": "block-shuffle",
    "GridSample": "grid-sample",
    "InstanceNormalization": "global-pool",
    "Multinomial": "random",
    "OneHot": "one-hot",
    "RandomNormal": "random",
    "RandomNormalLike": "random",
    "RandomUniform": "random",
    "RandomUniformLike": "random",
    "RoiAlign": "roi-align",
    "ScaleBias": "batch-norm",
    "SpaceToDepth": "block-shuffle",
    "Trilu": "strided-copy",
}
LIMITED_OPS = frozenset(
    {"ArgMax", "Concat", "Conv", "Dense", "DenseBatched", "Einsum", "GlobalAveragePool", "GlobalMaxPool", "LSTM"}
    | {"LayerNormalization", "LogSoftmax", "MatMul", "RMSNormalization", "Resize", "ScatterND", "Softmax", "TopK"}
    | {"Transpose", "Upsample", *REDUCE_OPS, *_BY_OUTPUT_SHAPE}
)
"""Every other layer spreads its work so that it fits at any size."""
_READS_MORE_THAN_SHAPES = frozenset({"ArgMax", "Einsum", *REDUCE_OPS})
"""Their launches also depend on the types or the elements of their operands."""


def main_node(layer: Layer) -> Node:
    """The node that does the layer's work. A Conv or Dense can begin with a BatchNormalization that it absorbed."""
    node = layer.node
    while layer.op in ("Conv", "Dense") and node.op not in ("Conv", "Gemm", "MatMul") and node.output.readers:
        node = node.output.readers[0]
    return node


def is_depthwise(conv: Node) -> bool:
    """Whether a Conv is 2-D, with one input and one output channel in each group. It has a kernel of its own."""
    weights = conv.input(1)
    return weights.rank == 4 and weights.shape[:2] == (conv.attribute("group", 1), 1)


def workload(layer: Layer) -> Hashable:
    """Equal for layers that have the same `launches` at every size."""
    node = main_node(layer)
    if layer.op in _READS_MORE_THAN_SHAPES:
        return layer
    alike = _alike_nodes(node.results[0].graph)
    if node not in alike:
        alike[node] = alike.setdefault((node.form, *[x.known_shape for x in (*node.operands, *node.results)]), node)
    return layer.op, layer.perm, alike[node]


@per_graph
def _alike_nodes(graph: Graph) -> dict[Hashable, Node]:
    """The first node with some form and shapes, by those and by each node that has them."""
    return {}


def launches(layer: Layer, shape_of: ShapeOf) -> Iterator[Launch]:
    """The dispatches of `layer` that have a limit."""
    node = main_node(layer)
    match layer.op:
        case op if op in _BY_OUTPUT_SHAPE:
            yield Launch(_BY_OUTPUT_SHAPE[op], _as_image(shape_of(node.output)))
        case "GlobalAveragePool" | "GlobalMaxPool":
            yield Launch("global-pool", _as_image(shape_of(node.input())))
        case "Conv":
            yield Launch(_conv_kernel(node), _as_image(shape_of(node.output)))
        case "LayerNormalization" | "RMSNormalization":
            kernel = "layer-norm" if layer.op == "LayerNormalization" else "rms-norm"
            yield Launch(kernel, _around(shape_of(node.output), -1))
        case "ArgMax":
            sizes = _around(shape_of(node.input()), node.attribute("axis", 0))
            if node.input().is_float and not node.attribute("select_last_index") and sizes["columns"] == 1:
                yield Launch("arg-max", sizes)
        case "TopK":
            yield Launch("top-k", _around(shape_of(node.input()), node.attribute("axis", -1)))
        case "Softmax" | "LogSoftmax":
            yield from _reductions(shape_of(node.input()), [node.attribute("axis", -1)])
        case op if op in REDUCE_OPS:
            shape = shape_of(node.input())
            yield from _reductions(shape, node.ints("axes", 1) or range(len(shape)))
        case "Transpose" if layer.perm:
            yield from transposition(shape_of(node.output), layer.perm)
        case "Resize" | "Upsample":
            yield from _resizes(shape_of(node.input()), shape_of(node.output))
        case "Dense" | "MatMul":
            yield _product(layer, node, shape_of)
        case "DenseBatched":
            yield Launch("batched-dense", _around(shape_of(node.output), -1))
        case "Einsum":
            yield from _lowered_einsum(node, shape_of)
        case "ScatterND":
            count = math.prod(shape_of(node.input(1))[:-1])
            each = math.prod(shape_of(node.input(2))) // max(count, 1)
            yield Launch("scatter-nd", {"indices": count, "elements per index": each})
        case "Concat":
            for shape in map(shape_of, node.operands):
                if math.prod(shape[: node.attribute("axis")]) > 1:
                    yield Launch("strided-copy", _as_image(shape))
        case "LSTM":
            steps, batch = shape_of(node.input())[:2][:: -1 if node.attribute("layout") else 1]
            yield Launch("lstm", {"steps": steps, "batch": batch})


def transposition(result: Concrete, perm: Sequence[int]) -> Iterator[Launch]:
    """A Transpose has a kernel of its own if, without the axes of size 1, it swaps two blocks of axes."""
    sizes = {axis: size for axis, size in zip(perm, result, strict=False) if size != 1}
    axes = list(sizes)
    cut = axes.index(min(axes)) if axes else 0
    if cut and axes[cut:] + axes[:cut] == sorted(axes):
        rows, columns = (math.prod(sizes[axis] for axis in block) for block in (axes[:cut], axes[cut:]))
        yield Launch("transpose", {"rows": rows, "columns": columns})


def _as_image(shape: Concrete) -> dict[str, int]:
    batch, channels, *spatial = (*shape, 1, 1)[: max(len(shape), 2)]
    depth, height, width = (1, 1, 1, *spatial)[-3:]
    sizes = {"batch": batch, "channels": channels, "depth": depth, "height": height, "width": width}
    return sizes | {"boxes": batch, "pixels": math.prod(spatial), "elements": math.prod(shape)}


def _around(shape: Concrete, axis: int) -> dict[str, int]:
    """A tensor as rows, the axis that is worked on, and columns."""
    axis %= max(len(shape), 1)
    rows, length, columns = shape[:axis], shape[axis : axis + 1], shape[axis + 1 :]
    return {"rows": math.prod(rows), "length": math.prod(length), "columns": math.prod(columns)}


def _conv_kernel(node: Node) -> str:
    if not is_depthwise(node):
        return "conv"
    is_plain_3x3 = all((window.kernel, window.stride, window.dilation) == (3, 1, 1) for window in windows(node))
    return "depthwise-3x3" if is_plain_3x3 else "depthwise"


def _reductions(shape: Concrete, axes: Sequence[int]) -> Iterator[Launch]:
    """Axes that follow each other are reduced together. With many rows or columns, a kernel without a limit is used."""
    sizes = list(shape)
    numbered = enumerate(axis % len(sizes) for axis in axes if sizes)
    for _, pairs in itertools.groupby(numbered, lambda pair: pair[1] - pair[0]):
        run = [axis for _, axis in pairs]
        start, end = run[0], run[-1] + 1
        if max(math.prod(sizes[:start]), math.prod(sizes[end:])) <= THREAD_GROUPS:
            yield Launch("reduce", {"length": math.prod(sizes[start:end])})
        sizes[start:end] = [1] * len(run)


def _resizes(before: Concrete, after: Concrete) -> Iterator[Launch]:
    if 3 <= len(before) <= 5 and before[:2] == after[:2]:
        yield Launch("resize-3d" if len(before) == 5 else "resize-image", _as_image(after))
        return
    for axis, (old, new) in enumerate(zip(before, after, strict=False)):
        if old != new:
            yield Launch("resize-axis", _around((*after[: axis + 1], *before[axis + 1 :]), axis))


def _product(layer: Layer, node: Node, shape_of: ShapeOf) -> Launch:
    left, right = shape_of(node.input()), shape_of(node.input(1))
    left = (1, *left) if len(left) == 1 else left[:: -1 if node.attribute("transA") else 1]
    right = (*right, 1) if len(right) == 1 else right[:: -1 if node.attribute("transB") else 1]
    if layer.op == "Dense":
        return _matrix_product((math.prod(left[:-1]), *left[-1:]), right[-2:])
    return _matrix_product(left, right, is_transposed=bool(node.attribute("transA") or node.attribute("transB")))


def _matrix_product(left: Concrete, right: Concrete, is_transposed: bool = False) -> Launch:
    (rows, inner), columns = (1, 1, *left)[-2:], (1, *right)[-1]
    batch = math.prod(map(max, itertools.zip_longest(left[-3::-1], right[-3::-1], fillvalue=1)))
    aligned = "-aligned" if columns % 64 == 0 and inner % 16 == 0 and not is_transposed else ""
    if batch == 1:
        kernel = f"dense{aligned}"
    elif math.prod(left[:-2]) == math.prod(right[:-2]) == batch:
        kernel = f"batched-matmul{aligned}"
    else:
        kernel = "broadcast-matmul"
    return Launch(kernel, {"batch": batch, "rows": rows, "columns": columns})


def _lowered_einsum(node: Node, shape_of: ShapeOf) -> Iterator[Launch]:
    """The Transposes and the MatMul that the optimiser makes of an Einsum."""
    if (orders := matrix_axes(node)) is None:
        return
    matrices = []
    for value, (labels, groups) in zip((*node.operands, node.output), orders, strict=True):
        sizes, arranged = dict(zip(labels, shape_of(value), strict=True)), "".join(groups)
        matrices.append(tuple(math.prod(sizes[label] for label in group) for group in groups))
        before, after = (arranged, labels) if value is node.output else (labels, arranged)
        if not value.is_constant:
            yield from transposition(tuple(sizes[label] for label in after), [before.index(label) for label in after])
    yield _matrix_product(matrices[0], matrices[1])
