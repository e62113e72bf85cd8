"""A graph for each fault of Sentis, with its near miss."""

import numpy as np
import pytest
from mlcheck.checks.findings import Effect, Severity
from mlcheck.checks.releases import resolve_target
from mlcheck.checks.rulebook import rules
from rule_cases import Case, floats, ints
from support import assert_repaired, findings, fired, model, run, try_repair

V12, V13, V210, V21, V22, V23, V24 = (
    f"sentis-{version}" for version in ("1.2.0-exp.2", "1.3.0-pre.3", "2.1.0", "2.1.3", "2.2.1", "2.3.0", "2.4.0")
)
V14, V15, V16, V26 = "sentis-1.4", "sentis-1.5", "sentis-1.6", "sentis-2.6"
SEQUENCE, IMAGE = "float[batch, 4, 4] x", "float[batch, 4, 5, 5] x"
LAYER_NORM = """m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean<axes=[-1]>(p)
    e = Add(v, small) r = Sqrt(e) n = Div(d, r) s = Mul(n, row) y = Add(s, c)"""
RMS_NORM = """p = Pow(x, two) v = ReduceMean<axes=[-1]>(p) e = Add(v, small) r = Sqrt(e) i = Div(one, r)
    n = Mul(x, i) y = Mul(c, n)"""
ATTENTION = """
    q0 = MatMul(x, w) q1 = Add(c, q0) q2 = Reshape(q1, heads) q = Transpose<perm=[0,2,1,3]>(q2)
    k0 = MatMul(x, w2) k1 = Add(c2, k0) k2 = Reshape(k1, heads) k = Transpose<perm=[0,2,3,1]>(k2)
    v0 = MatMul(x, w) v1 = Add(c2, v0) v2 = Reshape(v1, heads) v = Transpose<perm=[0,2,1,3]>(v2)
    s = MatMul(q, k) t = Mul(s, half) p = Softmax(t) a = MatMul(p, v) b = Transpose<perm=[0,2,1,3]>(a)
    j = Reshape(b, joined) o = MatMul(j, w2) y = Add(c, o)"""
BATCH_NORM = "BatchNormalization(x, c, c2, c, positive)"
POOLED = "m = ReduceMean<axes=[0]>(x) s = Shape(x) e = Expand(m, s)"
LSTM = {"inputs": "float[3, batch, 4] x", "constants": {"input": (1, 8, 4), "state": (1, 8, 2)}}

# fmt: off
OPTIMISER = [
    Case("mistaken-for-activation", V21, "g = Sigmoid(x) y = Mul(c, g)", ("c, g", "g, c"), V24),
    Case("mistaken-for-activation", V21, "g = Sigmoid(x) i = Identity(g) y = Mul(g, i)", ("=> (y", "=> (y, g"), V24),
    Case("mistaken-for-activation", V21, "g = Sigmoid(x) m = Mul(c, g) y = Concat<axis=1>(m, m)",
         ("Concat<axis=1>", "Mul"), V24),
    Case("mistaken-for-activation", V21, "d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(c, a) y = Mul(m, half)",
         ("(c, a)", "(x, a)"), V24, constants={"root": np.float32(2**0.5)}),
    Case("fused-part-still-used", V21, "g = Sigmoid(x) m = Mul(x, g) y = Add(m, g)", ("(m, g)", "(m, x)"), V24),
    Case("normalization-fused-wrongly", V24, LAYER_NORM, ("row", "c2")),
    Case("normalization-fused-wrongly", V21, RMS_NORM, ("batch, 4", "batch, 3, 4"), V22),
    Case("attention-fused-wrongly", V13, ATTENTION, ("half", "fitting"), V210, SEQUENCE,
         constants={"heads": ints(-1, 4, 2, 2), "joined": ints(-1, 4, 4), "fitting": np.float32(2**-0.5)}),
    Case("merged-step-is-output", V21, "h = Gemm(x, w, c) y = Gemm(h, w2, c2)", ("(h, w2,", "(h, w,"), V24,
         outputs="y, h"),
    Case("merged-step-is-output", V21, "h = Mul(x, two) a = Add(h, one) y = Tanh(a)", ("y, h", "y, h, a"), V24,
         outputs="y, h"),
    Case("merged-step-is-output", V21, "h = MatMul(x, w) y = Add(h, c)", ("h, c", "h, row"), V24, outputs="y, h"),
    Case("add-sub-merged-wrongly", V21, "a = Add(c, x) y = Sub(c2, a)", ("Sub(c2", "Sub(c"), V24),
    Case("add-sub-merged-wrongly", V21, "a = Add(x, one) b = Add(c, a) y = Sub(c2, b)", ("c2, b", "b, c2"), V24),
    Case("batch-norm-folded-wrongly", V21, f'n = {BATCH_NORM} y = Conv<auto_pad="SAME_UPPER">(n, kernel, bias)',
         ("SAME_UPPER", "VALID"), V24, IMAGE, constants={"kernel": (2, 4, 3, 3), "bias": (2,)}),
    Case("batch-norm-folded-wrongly", V21, f"n = {BATCH_NORM} m = MatMul(n, w) y = Add(m, bias)",
         ("4, 4]", "4]"), V24, SEQUENCE, constants={"bias": (4,)}),
    Case("batch-norm-one-channel", V12, "y = BatchNormalization(x, scale, bias, bias, scale)",
         ("(x, scale, bias, bias, scale)", "(x, scale, bias, bias, z)"), V13, "float[batch, 1, 3] x, float[1] z",
         constants={"scale": floats(2), "bias": floats(0.5)}),
    Case("dense-fused-wrongly", V21, "m = MatMul(x, column) y = Add(m, c)", ("column", "w"),
         constants={"column": (4, 1)}),
    Case("dense-fused-wrongly", V24, "m = MatMul(x, c) y = Add(m, one)", ("Add", "Div"), constants={"one": floats(3)}),
    Case("dense-fused-wrongly", V24, "h = Gemm(x, w, row) s = Mul(h, two) y = Gemm(s, w2, c)", ("row", "c2")),
    Case("dense-fused-wrongly", V24, "y = Gemm(x, w, z)", ("[1] z", "[4] z"), inputs="float[batch, 4] x, float[1] z"),
    Case("dense-fused-wrongly", V13, "m = MatMul(x, w) a = Add(m, c) y = Mul(a, m)", ("a, m", "a, x"), V210),
    Case("constants-precombined", V21, "a = Add(x, big) y = Sub(a, big)", ("big", "two"),
         constants={"big": np.float32(12582912)}),
    Case("scalar-loses-axis", V21, "y = Add(x, single)", ("float x", "float[1] x"), V24, "float x",
         constants={"single": floats(2)}),
    Case("transpose-without-perm", V21, "t = Transpose(x) y = Transpose<perm=[1,0,2]>(t)",
         ("Transpose(x)", "Transpose<perm=[2,1,0]>(x)"), inputs=SEQUENCE),
    Case("duplicate-outputs", V210, "y = Tanh(x) z = Tanh(x) u = Tanh(x)", ("y, z, u", "y"), V21, outputs="y, z, u"),
    Case("duplicate-outputs", V210, "a = ArgMax(x) y = Identity(a) z = Identity(a)", ("y, z", "y, a"), V21,
         outputs="y, z"),
    Case("output-alias-loses-shape", V24, "t = Tanh(x) u = Identity(t) y = Gemm(t, w, c)", ("(t, w", "(x, w"),
         outputs="y, t, u"),
    Case("duplicate-split", V12, "a, b = Split<axis=1>(x) d, e = Split<axis=1>(x) y = Add(a, e)", ("a, e", "a, b"),
         V13),
    Case("einsum-undoes-optimiser", V12, 'g = Gemm(x, w, c) t = Abs(g) y = Einsum<equation="bi,io->bo">(t, w2)',
         ("Gemm(x, w, c)", "Tanh(x)"), V13),
    Case("einsum-lowered-wrongly", V21, 'y = Einsum<equation="bij,bjk->ikb">(x, x)', ("ikb", "bki"), inputs=SEQUENCE),
    Case("einsum-lowered-wrongly", V21, 'y = Einsum<equation="io,bti->bto">(w, x)', ("io,", "oi,"), V24, SEQUENCE),
    Case("einsum-output-unsorted", V21, 'y = Einsum<equation="ji">(x)', ("ji", "ij")),
]

SIZES = [
    Case("expand-dropped", V21, f"{POOLED} y = Concat<axis=1>(x, e)", ("batch", "3"), V22),
    Case("expand-dropped", V21, f"{POOLED} t = MatMul(e, w) y = Add(t, c)", ("t, c", "t, x"), V22),
    Case("expand-dropped", V21, f"{POOLED} y = ReduceSum(e, first)", ("ReduceSum(e, first)", "ReduceMax<axes=[0]>(e)"),
         V22, constants={"first": ints(0)}),
    Case("expand-dropped", V21, f"{POOLED} r = Reshape(e, rows) y = Neg(r)", ("Neg(r)", "Sub(x, r)"), V22,
         constants={"rows": ints(-1, 4)}),
    Case("expand-dropped", V24, "y = Expand(x, short)", ("short", "full"), inputs="float[2, 3, 1, 1] x",
         constants={"short": ints(3, 5, 1), "full": ints(1, 3, 5, 1)}),
    Case("reshape-dropped", V21, "s = Shape(x) t = Gather(s, swap) y = Reshape(x, t)", ("?, ?", "rows, 4"), V24,
         "float[?, ?] x", constants={"swap": ints(1, 0)}),
    Case("size-mispredicted", V21, "r = Resize(x, , scales) y = Shape(r)", ("7, 7", "8, 8"),
         inputs="float[1, 1, 7, 7] x", constants={"scales": floats(1, 1, 0.5, 0.5)}),
    Case("size-mispredicted", V24, "r = Resize(x, , scales) m = ReduceMean<axes=[1]>(r) y = Add(m, map)",
         ("axes=[1]", "axes=[2, 3]"), inputs="float[1, 2, 7, 7] x",
         constants={"scales": floats(1, 1, 0.5, 0.5), "map": (3, 3)}),
    Case("size-mispredicted", V21, "r = Slice(x, first, end, first, back) y = Shape(r)", ("batch", "3"),
         constants={"first": ints(0), "end": ints(-(2**63)), "back": ints(-1)}),
    Case("shape-max-miscomputed", V22, "s = Shape(x) m = Max(s, least) y = Gather(m, last)", ("batch", "3"), V24,
         constants={"least": ints(1, 1), "last": ints(1)}),
]

FORMS = [
    Case("layer-norm-without-bias", V24, "y = LayerNormalization(x, c)", ("c)", "c, c2)"), opset=17),
    Case("layer-norm-over-several-axes", V24, "y = LayerNormalization<axis=1>(x, w, w2)",
         ("<axis=1>(x, w, w2)", "(x, c, c2)"), inputs=SEQUENCE, opset=17),
    Case("lstm-outputs-unnamed", V21, "y = LSTM<hidden_size=2>(x, input, state)", ("y =", "y, h, k ="), V24, **LSTM),
    Case("slice-without-axes", V24, "y = Slice(x, start, end)", ("end)", "end, start)"),
         constants={"start": ints(0), "end": ints(1)}),
    Case("shape-range-reversed", V24, "y = Shape<start=2, end=1>(x)", ("start=2", "start=0"), opset=15),
    Case("pad-lacks-newer-forms", V13, "y = Pad(x, pads, zero, last)", ("pads, zero, last", "all"), V21, opset=18,
         constants={"pads": ints(1, 2), "last": ints(-1), "all": ints(0, 1, 0, 2)}),
    Case("pad-lacks-newer-forms", V13, 'y = Pad<mode="wrap">(x, pads)', ("wrap", "edge"), V21, opset=19,
         constants={"pads": ints(0, 1, 0, 2)}),
    Case("empty-constant-unsupported", V12, "y = Reshape(x, none)", ("none", "flat"), V13, "float[1, 1] x",
         constants={"none": ints(), "flat": ints(1)}),
    Case("single-operand-mishandled", V21, "y = Sum(x)", ("Sum", "Max")),
    Case("conv-transpose-3d-without-bias", V13, "y = ConvTranspose(x, kernel)", ("kernel)", "kernel, c)"), V21,
         "float[1, 1, 2, 2, 2] x", constants={"kernel": (1, 4, 2, 2, 2)}),
    Case("empty-product", V24, "y = Gemm(x, none, c)", ("Gemm(x, none, c)", "Abs(x)"), inputs="float[2, 0] x",
         constants={"none": (0, 4)}),
    Case("fourier-form-unsupported", V24, "y = DFT(x)", ("(x)", "(x, , axis)"), inputs="float[batch, 4, 1] x",
         opset=20, constants={"axis": np.array(1)}),
    Case("input-is-output", V24, "y = Relu(x)", ("y, x", "y"), outputs="y, x"),
    Case("output-listed-twice", V21, "y = Relu(x)", ("y, y", "y"), V24, outputs="y, y", repairable=False),
    Case("names-collide", V21, 'y = Relu(x) "y:0" = Neg(x)', ("y:0", "z:0"), V24, outputs='y, "y:0"', repairable=False),
    Case("constant-output-also-read", V210, "z = Exp(c) y = Mul(x, z)", ("x, z", "x, c"), V21, outputs="y, z"),
    Case("stored-output-dropped", V14, "y = Relu(x) z = Neg(c)", ("y, c", "y, z"), V16, outputs="y, c"),
    Case("stored-output-dropped", V15, "y = Relu(x) n = Constant<value=float[1] {3}>() z = Neg(n)", ("y, n", "y, z"),
         V16, outputs="y, n"),
    Case("constant-outputs-swapped", V15, "y = Relu(x) a = Neg(c) b = Exp(c2)", ("b, a", "a, b"), V16,
         outputs="y, b, a"),
    Case("layer-norm-over-several-axes", V26, "y = RMSNormalization<axis=1>(x, w)", ("<axis=1>(x, w)", "(x, c)"),
         inputs=SEQUENCE, opset=23),
    Case("constant-output-dropped", V12, "y = Gather(x, first) n = Constant<value=int64[1] {0}>()", ("{0}", "{1}"), V13,
         outputs="y, n", constants={"first": ints(0)}),
]

KERNELS = [
    Case("float-only-kernel", V24, "y = MatMul(x, x)", ("int32", "float"), inputs="int32[3, 3] x",
         ranges={"x": (-100, 100)}),
    Case("float-only-kernel", V24, "y = MatMul(x, x)", ("int32", "float"), inputs="int32[3, 3] x", repairable=False),
    Case("float-only-kernel", V21, "y = Pow(x, power)", ("power", "two"), V23, "int64[4] x",
         constants={"power": np.array(3)}, ranges={"x": (-100, 100)}),
    Case("arg-max-cast-dropped", V12, "a = ArgMax<axis=1>(x) f = Cast<to=1>(a) y = Concat<axis=1>(f, x)",
         ("f, x", "f, f"), V13),
    Case("pow-type-misjudged", V24, "p = Pow(x, two) y = Add(p, x)", ("Add(p, x)", "Neg(p)"),
         inputs="int64[batch, 4] x", ranges={"x": (0, 100)}),
    Case("pow-type-misjudged", V24, "p = Pow(x, two) f = Cast<to=1>(p) y = Tanh(f)", ("Tanh(f)", "Neg(p)"),
         inputs="int64[batch, 4] x", ranges={"x": (0, 100)}),
    Case("float-only-kernel", V23, "y = Pow(x, half)", ("half", "two"), V24,
         inputs="int64[batch, 4] x", ranges={"x": (0, 100)}, repairable=False),
    Case("size-mispredicted", V24, "p = Pad(x, pads, , axes) y = MatMul(p, tall)", ("MatMul(p, tall)", "Relu(p)"),
         inputs="float[batch, 4] x, int64[1] axes", opset=18, constants={"pads": ints(1, 1), "tall": (6, 2)},
         repairable=False),
    Case("type-unsupported", V24, "y = Cast<to=8>(x)", ("to=8", "to=11"), repairable=False),
    Case("constant-clamped", V24, "f = Cast<to=1>(big) y = Add(x, f)", ("big", "fits"),
         constants={"big": ints(2**40), "fits": ints(2**30)}),
    Case("denormal-flushed", V13, "y = Mul(x, tiny)", ("tiny", "small"), V21, repairable=False,
         constants={"tiny": floats(1e-39, 2e-39, 0, 0)}),
    Case("softmax-not-flattened", V24, "y = Softmax<axis=1>(x)", ("axis=1", "axis=2"), inputs=SEQUENCE, opset=11),
    Case("softmax-not-flattened", V24, "y = LogSoftmax<axis=0>(x)", ("axis=0", "axis=1"), opset=11),
    Case("topk-smallest-wrong", V24, "d = Mul(x, c) y, i = TopK<largest=0>(d, k)", ("x, c", "x, x"), V26,
         constants={"k": ints(2)}),
    Case("lstm-activation-wrong", V21, 'y, h, k = LSTM<hidden_size=2, activations=["Sigmoid", "Softsign", "Tanh"]>'
         "(x, input, state)", ("Softsign", "Relu"), **LSTM),
    Case("batch-norm-training-mode", V24, "y, m, v = BatchNormalization<training_mode=1>(x, c, c2, mean, positive)",
         ("y, m, v = BatchNormalization<training_mode=1>", "y = BatchNormalization"), inputs=IMAGE, opset=15,
         constants={"mean": (4,)}),
    Case("swish-alpha-ignored", V24, "y = Swish<alpha=2.0>(x)", ("2.0", "1.0"), "sentis-2.6", opset=24),
    Case("relu-of-infinity", V24, "g = Greater(x, one) m = Where(g, masked, x) y = Relu(m)", ("masked", "small"),
         constants={"masked": np.float32(-np.inf)}),
    Case("reduction-skipped", V24, "y = ReduceL1<noop_with_empty_axes=1>(x)", ("L1", "Max"), "sentis-2.6", opset=18),
    Case("reduction-skipped", V12, "y = ReduceSum(x, none)", ("x, none", "x"), V13, constants={"none": ints()}),
    Case("empty-axis-not-reduced", V21, "y = ReduceProd<axes=[1]>(x)", ("[1]", "[0]"), V24, "float[2, 0] x"),
    Case("clip-max-ignored", V13, "y = Clip(x, , one)", (", ,", ", zero,"), V21),
    Case("one-hot-misindexed", V21, "y = OneHot<axis=0>(x, depth, values)", ("axis=0", "axis=1"), V22,
         "int64[batch] x", constants={"depth": ints(2), "values": floats(0, 1)}),
    Case("one-hot-of-floats", V24, "y = OneHot(x, two, values)", ("two", "depth"), inputs="int64[batch] x",
         constants={"depth": ints(2), "values": floats(0, 1)}),
    Case("gather-elements-misindexed", V12, "y = GatherElements<axis=1>(x, i)", ("batch, 1]", "batch, 4]"), V13,
         "float[batch, 4] x, int64[batch, 1] i"),
    Case("scatter-miscomputed", V21, 'y = ScatterND<reduction="max">(x, at, row)', ("max", "add"), V22, "float[2, 4] x",
         opset=18, constants={"at": np.array([[1]])}),
    Case("scatter-negative-index", V21, "y = ScatterND(x, last, row)", ("last", "first"), V24, "float[2, 4] x",
         constants={"last": np.array([[-1]]), "first": np.array([[0]])}),
    Case("slice-start-not-clamped", V13, "y = Slice(x, early, end, axis)", ("early", "axis"), V21,
         constants={"early": ints(-9), "end": ints(3), "axis": ints(1)}),
    Case("slice-start-not-clamped", V13, "y = Slice(x, early, end, axis)", ("early", "axis"), V21,
         constants={"early": ints(-(2**63)), "end": ints(2), "axis": ints(0)}),
    Case("slice-start-not-clamped", V13, "y = Slice(x, early, end, axis, back)", ("early", "axis"), V21,
         constants={"early": ints(-9), "end": ints(-20), "axis": ints(1), "back": ints(-1)}),
    Case("resize-mode-unsupported", V24, 'y = Resize<mode="cubic">(x, , scales)', ("cubic", "linear"), inputs=IMAGE,
         constants={"scales": floats(1, 1, 2, 2)}),
    Case("resize-axes-ignored", V24, "y = Resize<axes=[2,3]>(x, , scales)", ("[2,3]", "[0,1]"), V26, IMAGE, opset=18,
         constants={"scales": floats(2, 3)}),
    Case("resize-size-rounded", V24, 'y = Resize<mode="linear">(x, , , sizes)', ("11", "10"),
         inputs="float[1, 1, 2, 11] x", constants={"sizes": ints(1, 1, 2, 13)}),
    Case("grid-sample-cubic", V24, 'y = GridSample<mode="bicubic">(x, grid)', ("bicubic", "bilinear"),
         inputs="float[1, 1, 4, 4] x, float[1, 2, 2, 2] grid", opset=16),
    Case("roi-align-not-shifted", V21, 'y = RoiAlign<coordinate_transformation_mode="half_pixel">(x, box, image)',
         ('"half', '"output_half'), V22, IMAGE, opset=16, repairable=False,
         constants={"box": floats([1, 1, 3, 4]), "image": ints(0)}),
]
# fmt: on

CASES = OPTIMISER + SIZES + FORMS + KERNELS


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_fault_is_found_but_not_its_near_miss(case):
    assert fired(case.model(), case.target) == {case.rule}
    assert fired(case.model(case.miss), case.target) == set()
    if case.cured:
        assert case.rule not in fired(case.model(), case.cured)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_repair_keeps_the_outputs_or_is_refused(case):
    if case.repairable:
        assert fired(assert_repaired(case.model(), case.target), case.target) == set()
    else:
        result = try_repair(case.model(), case.target)
        assert not result.applied
        assert case.rule in {finding.rule for finding in result.findings}


@pytest.mark.parametrize("case", [c for c in CASES if c.rule.startswith(("mistaken", "expand", "softmax"))], ids=str)
def test_a_fault_in_a_dead_branch_is_none(case):
    dead = case.model((") => (y) {", ") => (alive) { alive = Neg(x)"))
    assert fired(dead, case.target) == set()


def test_scaled_sigmoid_is_repaired_by_swapping_its_operands():
    repaired = assert_repaired(OPTIMISER[0].model(), V21)
    assert [(node.op_type, list(node.input)) for node in repaired.graph.node] == [
        ("Sigmoid", ["x"]),
        ("Mul", ["g", "c"]),
    ]


@pytest.mark.parametrize(
    ("reader", "effect"), [("Concat<axis=1>(x, e)", Effect.RUN_ERROR), ("Tanh(e)", Effect.WRONG_OUTPUT)]
)
def test_a_dropped_expand_says_whether_it_throws(reader, effect):
    (finding,) = findings(model(f"(float[batch, 4] x) => (y) {{ {POOLED} y = {reader} }}"), V21)[:1]
    assert (finding.rule, finding.effect) == ("expand-dropped", effect)


def test_an_expand_to_a_shape_from_the_game_is_only_risky():
    proto = model("(float[?, ?] x, int64[2] shape) => (y) { y = Expand(x, shape) }")
    assert [(f.rule, f.severity) for f in findings(proto, V21)][:1] == [("expand-dropped", Severity.WARNING)]
    assert_repaired(proto, V21, x=np.ones((1, 4), np.float32), shape=ints(3, 4))


def test_the_opset_is_misread_under_its_long_domain_name():
    proto = model("(float[batch, 4] x) => (y) { y = ReduceSum<axes=[1]>(x) }", opset=11)
    assert fired(proto, V24) == set()
    proto.opset_import[0].domain = "ai.onnx"
    assert fired(proto, V24) == {"opset-domain-misread"}
    assert assert_repaired(proto, V24).opset_import[0].domain == ""


@pytest.mark.parametrize("index", [np.array(0), ints(0)])
def test_range_needs_scalar_bounds(index):
    text = "(float[batch, 4] x) => (y) { s = Shape(x) n = Gather(s, index) y = Range(start, n, step) }"
    proto = model(text, index=index, start=np.array(0), step=np.array(1))
    assert ("range-needs-scalars" in fired(proto, V24)) == bool(index.ndim)
    if index.ndim:
        assert_repaired(proto, V24)


def test_the_gelu_approximation_is_a_note():
    def notes(approximation):
        proto = model(f'(float[4] x) => (y) {{ y = Gelu<approximate="{approximation}">(x) }}', opset=20)
        return [(finding.rule, finding.severity) for finding in findings(proto, V21)]

    assert notes("tanh") == [("gelu-approximation-ignored", Severity.NOTE)]
    assert notes("none") == []


@pytest.mark.parametrize("noise", ["RandomNormalLike(x)", "RandomUniform<shape=[4]>()"])
def test_twin_random_nodes_are_a_fault_only_where_their_noise_meets(noise):
    twins = f"a = {noise} b = {noise}"
    assert fired(model(f"(float[4] x) => (a, b) {{ {twins} }}"), V13) == set()
    proto = model(f"(float[4] x) => (y) {{ {twins} y = Sub(a, b) }}")
    assert fired(proto, V13) == {"random-nodes-merged"}
    repaired = try_repair(proto, V13).model
    assert fired(repaired, V13) == set()
    assert run(repaired, x=floats(1, 2, 3, 4))[0].shape == (4,)


@pytest.mark.parametrize("rule", ["roi-align-not-shifted", "output-listed-twice"])
def test_inexact_repairs_need_permission(rule):
    (case,) = (case for case in CASES if case.rule == rule)
    result = try_repair(case.model(), case.target, allow_lossy=True)
    feed = {"x": np.arange(100, dtype=np.float32).reshape((1, 4, 5, 5) if case.inputs == IMAGE else (25, 4))}
    assert fired(result.model, case.target) == set()
    np.testing.assert_allclose(run(result.model, **feed)[0], run(case.model(), **feed)[0], rtol=1e-5)


@pytest.mark.parametrize(("signal", "is_spared"), [("[batch, samples]", True), ("[batch, samples, 1]", False)])
def test_a_one_sided_stft_works_where_its_matrix_cannot_be_built_ahead(signal, is_spared):
    text = f"(float{signal} x) => (y) {{ y = STFT(x, step, window, length) }}"
    proto = model(text, 17, step=np.int64(4), window=(8,), length=np.int64(8))
    assert fired(proto, V24) == (set() if is_spared else {"stft-onesided-fails"})


@pytest.mark.parametrize("seed", range(12))
def test_a_conv_transpose_of_many_groups_becomes_one_conv(seed):
    random, axes = np.random.default_rng(seed), 1 + seed % 2
    kernel, strides, dilations = (random.integers(1, most + 1, axes).tolist() for most in (4, 3, 2))
    pads, extra = random.integers(0, 3, 2 * axes).tolist(), [int(random.integers(stride)) for stride in strides]
    attributes = f"group=6, strides={strides}, dilations={dilations}, pads={pads}, output_padding={extra}"
    text = f"(float[N, 12, {', '.join('HW'[:axes])}] x) => (y) {{ y = ConvTranspose<{attributes}>(x, w, b) }}"
    x = random.standard_normal((2, 12, 6, 7)[: 2 + axes], np.float32)

    repaired = assert_repaired(model(text, w=(12, 3, *kernel), b=(18,)), V21, x=x)

    assert [node.op_type for node in repaired.graph.node if "Conv" in node.op_type] == ["Conv"]


def test_every_silent_fault_of_the_newest_release_is_settled_from_its_source():
    newest = resolve_target("sentis-2.6.1")
    silent = [rule for rule in rules().values() if rule.check and rule.effect is Effect.WRONG_OUTPUT]
    errors = [rule.id for rule in silent if rule.severity is Severity.ERROR and not newest.is_agents_trait(rule.id)]

    assert [rule_id for rule_id in errors if newest.has(rule_id) and not newest.surely_has(rule_id)] == []
