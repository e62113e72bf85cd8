"""A layer that is too large for its kernel is written with layers whose kernels fit any size.

These repairs hold for every size of the inputs, so they are tried before a layer is cut into parts.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from ....checks.graph import Dim, Node, Value
from ....checks.graph.noops import source
from ....checks.runtimes.common.sampling_grid import has_old_semantics
from ....checks.runtimes.sentis.gpu.kernels import transposition
from ....checks.runtimes.sentis.gpu.limits import shapes_at
from ....checks.runtimes.sentis.rules.images import resize_scales
from ...portable import along, is_fixed, literal, product, reshape_to, select
from .. import Declined, Replacement, Site, rewrite
from ..common.resize import resize_by_gathering
from ..common.run_time_sizes import divided, reshape_by, scaled, sizes_of
from ..common.written_out import global_pool_by_reducing
from ..operators.arithmetic import expand_bernoulli
from ..operators.einsum import expand_einsum
from ..operators.indexing import expand_trilu
from ..operators.normalisation import affine, expand_layer_normalization, standardised
from ..sentis.barriers import barrier
from . import TOO_LARGE
from .overflows import overflows_of

_HIGHEST_SEARCHED_RANK = 6
_LARGEST_REPEAT = 512


@rewrite(TOO_LARGE, "gpu-arg-max-breaks-ties", ops=["ArgMax"])
def arg_min_of_negated(node: Node, site: Site) -> Value:
    """Write ArgMax(x) as ArgMin(Neg(x))."""
    return site.op("ArgMin", site.op("Neg", node.input()), **node.attributes)


@rewrite(TOO_LARGE, "gpu-batched-bias-misread", ops=["Add", "Mul"])
def prevent_fusion(node: Node, site: Site) -> Replacement:
    """Put Max(t, t) before the last node of a formula, so that the optimiser does not make one layer of it."""
    inner = next(
        (value for value in node.operands if source(value).made_by("MatMul", "Mul") and not value.is_constant), None
    )
    if inner is None:
        raise Declined
    return site.rewire(node, inner, barrier(site, inner))


@rewrite(TOO_LARGE, ops=["BatchNormalization"])
def scale_and_shift_channels(node: Node, site: Site) -> Value:
    """Write BatchNormalization as Mul and Add."""
    if node.attribute("training_mode") or len(node.results) > 1:
        raise Declined
    x = node.input()
    scale, bias, mean, variance = (site.cast(value, x.dtype) for value in node.operands[1:])
    factor = site.op("Div", scale, site.op("Sqrt", site.op("Add", variance, node.attribute("epsilon", 1e-5))))
    shift = site.op("Sub", bias, site.op("Mul", mean, factor))
    factor, shift = (along(site, literal(site, value), 1, x.rank) for value in (factor, shift))
    return site.op("Add", site.op("Mul", x, factor), shift)


@rewrite(TOO_LARGE, ops=["InstanceNormalization"])
def normalise_instances_with_means(node: Node, site: Site) -> Value:
    """Write InstanceNormalization with ReduceMean, Sub, Sqrt and Div."""
    x = node.input()
    normal = standardised(site, site.cast(x, "float32"), range(2, x.rank), node.attribute("epsilon", 1e-5))
    return affine(site, normal, *(along(site, node.input(index), 1, x.rank) for index in (1, 2)))


_EXPANSIONS = {
    "Bernoulli": expand_bernoulli,
    "Einsum": expand_einsum,
    "GlobalAveragePool": global_pool_by_reducing,
    "GlobalMaxPool": global_pool_by_reducing,
    "LayerNormalization": expand_layer_normalization,
    "Trilu": expand_trilu,
}


@rewrite(TOO_LARGE, ops=_EXPANSIONS)
def write_out_large_operator(node: Node, site: Site) -> Replacement:
    """Build the operator from simpler ones, whose kernels fit any size."""
    return _EXPANSIONS[node.op](node, site)


@rewrite(TOO_LARGE, ops=["DepthToSpace", "SpaceToDepth"])
def shuffle_blocks_by_transposing(node: Node, site: Site) -> Value:
    """Write DepthToSpace or SpaceToDepth as Reshape, Transpose and Reshape."""
    x, block = node.input(), node.attribute("blocksize")
    _, _, height, width = sizes_of(site, x)
    if node.op == "SpaceToDepth":
        height, width = divided(site, height, block), divided(site, width, block)
        split, perm = [0, 0, height, block, width, block], [0, 3, 5, 1, 2, 4]
        return reshape_by(site, site.transpose(reshape_by(site, x, split), perm), [0, -1, height, width])
    channels = x.size(1) // block**2
    if node.attribute("mode") == "CRD":
        split, perm = [0, channels, block, block, height, width], [0, 1, 4, 2, 5, 3]
    else:
        split, perm = [0, block, block, channels, height, width], [0, 3, 4, 1, 5, 2]
    height, width = scaled(site, height, block), scaled(site, width, block)
    return reshape_by(site, site.transpose(reshape_by(site, x, split), perm), [0, channels, height, width])


@rewrite(TOO_LARGE, ops=["Transpose"])
def transpose_in_two_steps(node: Node, site: Site) -> Replacement:
    """Write a Transpose so that it does not swap two blocks of axes, which has a kernel for small tensors only."""
    x, perm = node.input(), node.attribute("perm")
    overflows, _ = overflows_of(node, site)
    if any(list(overflow.layer.perm) != perm for overflow in overflows):
        # The optimiser has joined it with an earlier Transpose.
        return site.copy(node, [barrier(site, x)])
    # Axes of size 1 do not count. So the steps must be right whether an open axis has that size or not.
    shapes = [shapes_at(overflow.sizes)(x) for overflow in overflows]
    shapes.append(tuple(size if isinstance(size, int) else 2 for size in x.shape))
    for first in itertools.permutations(range(x.rank)) if x.rank <= _HIGHEST_SEARCHED_RANK else ():
        second = [first.index(axis) for axis in perm]
        middles = [[shape[axis] for axis in first] for shape in shapes]
        if not any(_swaps_blocks(shape, first) for shape in shapes) and not any(
            _swaps_blocks(middle, second) for middle in middles
        ):
            apart = barrier(site, x) if source(x).made_by("Transpose") else x
            return site.transpose(barrier(site, site.transpose(apart, first)), second)
    if not x.is_float or site.opset < 12:
        raise Declined
    labels = "abcdefgh"[: x.rank]
    return site.op("Einsum", x, equation=f"{labels}->{''.join(labels[axis] for axis in perm)}")


def _swaps_blocks(shape: Sequence[int], perm: Sequence[int]) -> bool:
    return any(transposition(tuple(shape[axis] for axis in perm), perm))


@rewrite(TOO_LARGE, ops=["Resize", "Upsample"])
def resize_without_its_kernel(node: Node, site: Site) -> Replacement:
    """Write Resize as repeated or gathered rows."""
    x = node.input()
    factors = [_whole_factor(*pair) for pair in zip(x.shape, node.output.shape, strict=True)]
    if None in factors or not _repeats_rows(node):
        return resize_by_gathering(node, site)
    for axis, factor in enumerate(factors):
        if factor != 1:
            repeats = [factor if at == axis + 1 else 1 for at in range(x.rank + 1)]
            tiled = site.op("Tile", site.unsqueeze(x, [axis + 1]), site.ints(repeats))
            x = reshape_to(site, tiled, [*x.shape[:axis], node.output.shape[axis], *x.shape[axis + 1 :]])
    return x


def _whole_factor(before: Dim, after: Dim) -> int | None:
    factors = range(1, _LARGEST_REPEAT + 1) if before is not None else ()
    return next((factor for factor in factors if product([before, factor]) == after), None)


def _repeats_rows(node: Node) -> bool:
    """Whether a Resize to whole multiples of its sizes gives each row several times over."""
    scales = resize_scales(node)
    if node.attribute("mode", "nearest") != "nearest" or (scales is not None and (scales.array % 1).any()):
        return False
    coordinates = node.attribute("coordinate_transformation_mode", "half_pixel")
    rounds = node.attribute("nearest_mode", "round").startswith("round")
    is_floored = coordinates == "asymmetric" and node.attribute("nearest_mode") == "floor"
    return has_old_semantics(node) or is_floored or (coordinates in ("half_pixel", "pytorch_half_pixel") and rounds)


@rewrite(TOO_LARGE, ops=["OneHot"])
def one_hot_without_its_kernel(node: Node, site: Site) -> Value:
    """Write OneHot as a comparison of the indices with every position."""
    if site.opset < 11 and not is_fixed(node.input(1)):
        raise Declined("its depth is computed at run time")
    rank, values = node.input().rank + 1, node.input(2)
    axis = node.attribute("axis", -1) % rank
    indices = site.unsqueeze(site.cast(node.input(), "int64"), [axis])
    depth = literal(site, reshape_to(site, site.cast(node.input(1), "int64"), []))
    steps = site.ints(np.arange(depth.array.item())) if is_fixed(depth) else site.op("Range", 0, depth, 1)
    if site.opset >= 11:  # A negative index counts from the end.
        indices = site.op("Add", indices, site.op("Mul", site.cast(site.op("Less", indices, 0), "int64"), depth))
    is_hot = site.op("Equal", indices, site.unsqueeze(steps, [at for at in range(rank) if at != axis]))
    off, on = (literal(site, site.gather(values, index, 0)) for index in (0, 1))
    return select(site, is_hot, on, off)


@rewrite(TOO_LARGE, ops=["TopK"])
def best_by_reducing(node: Node, site: Site) -> Replacement:
    """Write TopK of one element as ReduceMax and ArgMax."""
    x, axis = node.input(), node.attribute("axis", -1) % node.input().rank
    if node.output.dim(axis) != 1 or (site.opset < 12 and not x.is_float):
        raise Declined
    kind = "Max" if node.attribute("largest", 1) else "Min"
    # ArgMin, unlike ArgMax, takes the first of equal elements at any size.
    index = site.op("ArgMin", site.op("Neg", x) if kind == "Max" else x, axis=axis, keepdims=1)
    return [site.reduce(f"Reduce{kind}", x, [axis]), index]


@rewrite(TOO_LARGE, ops=["MatMul"])
def multiply_as_one_matrix(node: Node, site: Site) -> Value:
    """Fold the batch of a MatMul's left side into its rows."""
    x, weights = node.operands
    overflows, _ = overflows_of(node, site)
    is_broadcast = any(overflow.limit.kernel == "broadcast-matmul" for overflow in overflows)
    if not is_broadcast or any(size != 1 for size in weights.shape[:-2]):
        raise Declined
    rows = reshape_to(site, x, [product(x.shape[:-1]), x.shape[-1]])
    return reshape_to(site, site.op("MatMul", rows, reshape_to(site, weights, weights.shape[-2:])), node.output.shape)
