"""The rewrites that do index arithmetic, applied to random operands whether or not a rule asks for it."""

import copy
import math

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mlcheck.checks.graph import Graph
from mlcheck.checks.rules import Hit
from mlcheck.converters.rewrites import RepairContext, Site
from mlcheck.converters.rewrites.barracuda import convolution, indexing, ranks
from mlcheck.converters.rewrites.common import resize
from mlcheck.converters.splice import Splice
from onnx import TensorProto, helper
from support import inputs_for, model, run

quickly = settings(derandomize=True, max_examples=30, deadline=None, database=None)
high_sizes = st.lists(st.integers(1, 3), min_size=4, max_size=6)


def graph(sizes, body, opset=19, **weights):
    proto = model(f"(float[b, {', '.join(map(str, sizes))}] x) => (float y) {{ {body} }}", opset, **weights)
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    return proto


def assert_equal(changed, original):
    feed = inputs_for(original)
    np.testing.assert_allclose(run(changed, **feed)[0], run(original, **feed)[0], rtol=1e-4, atol=1e-4, strict=True)


def assert_rewrite_is_exact(rewrite, original):
    view = Graph(copy.deepcopy(original))
    (node,) = view.nodes()
    site, splice = Site(node, Hit("", node), RepairContext([])), Splice(view)
    splice.replace(node, site, rewrite(node, site))
    assert_equal(splice.apply(), original)


def assert_merged(sizes, body, **weights):
    """`body` computes `high` from `r`, and both have rank 5 or more."""
    text = f"r = Reshape(x, to) \n {body} \n y = Flatten(high)"
    original = graph([math.prod(sizes)], text, to=[-1, *sizes], **weights)

    merged = ranks.merge_axes(Graph(copy.deepcopy(original)), RepairContext([]))

    assert max(value.rank for value in Graph(merged).values.values()) <= 4
    assert_equal(merged, original)


@quickly
@given(high_sizes, st.data())
def test_any_transpose_fits_in_four_axes(sizes, data):
    assert_merged(sizes, f"high = Transpose<perm={data.draw(st.permutations(range(len(sizes) + 1)))}>(r)")


@quickly
@given(high_sizes, st.sampled_from(["Sub(r, w)", "Sub(w, r)", "Max(r, w, r)"]), st.data())
def test_any_broadcast_fits_in_four_axes(sizes, call, data):
    other = tuple(data.draw(st.sampled_from([1, size if size > 1 else 2])) for size in sizes)
    assert_merged(sizes, f"high = {call}", w=other)


@quickly
@given(high_sizes, st.integers(-4, 3), st.data())
def test_any_operator_along_an_axis_fits_in_four_axes(sizes, axis, data):
    calls = [
        f"Concat<axis={axis}>(r, r)",
        f"Gather<axis={axis}>(r, twice)",
        f"Softmax<axis={axis}>(r)",
        "ReduceMean(r, axes)",
        "Slice(r, zero, one, axes)",
    ]
    assert_merged(sizes, f"high = {data.draw(st.sampled_from(calls))}", axes=[axis], twice=[0, 0], zero=[0], one=[1])


@quickly
@given(st.integers(-9, 9), st.integers(-9, 9), st.sampled_from([-3, -1, 1, 2]))
def test_slice_takes_the_same_elements(start, end, step):
    original = graph([6], "y = Slice(x, start, end, axes, step)", start=[start], end=[end], axes=[-1], step=[step])
    assume(run(original, **inputs_for(original))[0].size)
    assert_rewrite_is_exact(indexing.slice_with_literal_bounds, original)


@quickly
@given(st.lists(st.integers(0, 2), min_size=4, max_size=4), st.sampled_from(["constant", "edge", "reflect", "wrap"]))
def test_padding_is_the_same(pads, mode):
    original = graph([3, 4], f'y = Pad<mode="{mode}">(x, pads)', pads=[0, *pads[:2], 0, *pads[2:]])
    assert_rewrite_is_exact(indexing.pad_by_concat, original)


@quickly
@given(
    st.sampled_from(
        ['"nearest"', '"nearest", nearest_mode="ceil"', '"linear"', '"cubic"', '"cubic", exclude_outside=1']
    ),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric"]),
    st.lists(st.sampled_from([0.3, 0.5, 1.5, 2, 3]), min_size=2, max_size=2),
)
def test_resize_samples_the_same_positions(mode, positions, scales):
    body = f'y = Resize<mode={mode}, coordinate_transformation_mode="{positions}">(x, , scales)'
    assert_rewrite_is_exact(resize.resize_by_gathering, graph([2, 5, 8], body, scales=np.float32([1, 1, *scales])))


@quickly
@given(
    st.sampled_from(["Conv", "ConvTranspose"]),
    st.sampled_from([1, 2, 4]),
    st.lists(st.integers(1, 3), min_size=2, max_size=2),
    st.lists(st.integers(0, 2), min_size=4, max_size=4),
    st.integers(1, 2),
    st.booleans(),
)
def test_convolutions_are_the_same(op, groups, strides, pads, dilation, is_stored):
    body = f"y = {op}<group={groups}, strides={strides}, pads={pads}, dilations=[{dilation}, 1]>(x, w, c)"
    weights = (8, 4 // groups, 3, 2) if op == "Conv" else (4, 8 // groups, 3, 2)
    rewrite = convolution.plain_conv if op == "Conv" else convolution.conv_transpose_by_conv
    original = graph([4, 6, 7], body, c=(8,), w=weights)
    if not is_stored:
        del original.graph.initializer[-1]
        original.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, weights))
    assert_rewrite_is_exact(rewrite, original)
