"""For each cause, a graph that has it and a near miss that does not."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from support import fired, model

V1_3, PRE_3, V2_0, V2_1, V2_3, V3_0 = (
    f"barracuda-{version}"
    for version in ("1.3.1-preview", "2.0.0-pre.3", "2.0.0", "2.1.0-preview", "2.3.1-preview", "3.0.0")
)


@dataclass
class Case:
    """A faulty graph. Its near misses: the same with `fix[0]` replaced by `fix[1]`, and on the release `cured`."""

    rule: str
    target: str
    body: str
    fix: tuple[str, str] | None = None
    cured: str | None = None
    opset: int = 11
    weights: dict = field(default_factory=dict)

    def build(self, fixed=False):
        text = self.body.replace(*self.fix) if fixed else self.body
        return model(text, self.opset, **{name: weight for name, weight in self.weights.items() if _uses(text, name)})


def _uses(text, name):
    return name in text.replace("(", " ").replace(")", " ").replace(",", " ").split()


def case(rule, target, body, fix=None, cured=None, opset=11, **weights):
    return Case(rule, target, body, fix, cured, opset, weights)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


VECTOR, TOKENS, IMAGE = "(float[B,6] x)", "(float[B,4,6] x)", "(float[B,2,6,8] x)"
CONV = {"k": (3, 2, 3, 3)}
ONE = np.float32(1)

CASES = [
    case(
        "batch-frozen-in-shape",
        V3_0,
        TOKENS
        + """ => (float[B,24] y) {
        s = Shape(x)  b = Gather(s, first)  t = Concat<axis=0>(b, rest)  y = Reshape(x, t) }""",
        ("Reshape(x, t)", "Reshape(x, flat)"),
        first=ints(0),
        rest=ints(-1),
        flat=ints(-1, 24),
    ),
    case(
        "batch-frozen-in-shape",
        V3_0,
        VECTOR
        + """ => (float[B,6] y) {
        s = Shape(x)  e = Expand(w, s)  y = Exp(e) }""",
        ("Exp(e)", "Add(x, e)"),
        w=(1, 6),
    ),
    case(
        "batch-frozen-in-shape",
        V3_0,
        VECTOR
        + """ => (float[B,?] y) {
        m = ReduceMax<axes=[1]>(x)  s = Shape(x)  e = Expand(m, s)  y = Concat<axis=1>(x, e) }""",
        ("Concat<axis=1>", "Sub"),
    ),
    case(
        "noise-frozen-at-import",
        V3_0,
        VECTOR
        + """ => (float[B,6] y) {
        s = Shape(x)  z = ConstantOfShape(s)  n = RandomNormalLike(z)  y = Add(x, n) }""",
        ("Like(z)", "Like(x)"),
    ),
    case(
        "shape-at-run-time",
        V3_0,
        """(float[B,T,6] x) => (float[B,T,6] y) {
        m = ReduceMax<axes=[1]>(x)  s = Shape(x)  y = Expand(m, s) }""",
        ("Expand(m, s)", "Sub(x, m)"),
    ),
    case(
        "shape-range-ignored",
        V3_0,
        TOKENS
        + """ => (float[?,?] y) {
        s = Shape<start=2>(x)  t = Concat<axis=0>(rest, s)  y = Reshape(x, t) }""",
        ("Shape<start=2>(x)", "Identity(six)"),
        opset=15,
        rest=ints(-1),
        six=ints(6),
    ),
    case(
        "shape-of-constant",
        V3_0,
        VECTOR
        + """ => (float[B,6] y) {
        r = Relu(w)  s = Shape(w)  z = ConstantOfShape(s)  y = Add(x, z) }""",
        ("Shape(w)", "Shape(r)"),
        w=(6,),
    ),
    case(
        "size-from-data",
        V3_0,
        """(float[B,6] x, int64[2] n) => (float[?,?] y) { c = Add(n, one)  y = Tile(x, c) }""",
        ("Add(n, one)", "Add(one, one)"),
        one=ints(1, 1),
    ),
    case(
        "layout-guessed-wrongly",
        V2_0,
        IMAGE
        + """ => (float[B,5] y) {
        c = Conv(x, k)  f = Flatten(c)  y = MatMul(f, w) }""",
        ("Flatten(c)", "Reshape(c, flat)"),
        V2_3,
        **CONV,
        w=(72, 5),
        flat=ints(-1, 72),
    ),
    case(
        "layout-guessed-wrongly",
        V3_0,
        IMAGE
        + """ => (float[B,4,6,5] y) {
        c = Conv(x, k)  t = Transpose<perm=[0,2,3,1]>(c)  y = MatMul(t, w) }""",
        ("t = Transpose<perm=[0,2,3,1]>(c)", "u = Transpose<perm=[0,2,1,3]>(c)  t = Transpose<perm=[0,1,3,2]>(u)"),
        **CONV,
        w=(3, 5),
    ),
    case(
        "layout-guessed-wrongly",
        V3_0,
        """(float[B,6,8] x) => (float[B,3,4,6] y) {
        g = Reshape(x, gray)  y = Conv(g, k) }""",
        ("Reshape(x, gray)", "Unsqueeze<axes=[1]>(x)"),
        k=(3, 1, 3, 3),
        gray=ints(-1, 1, 6, 8),
    ),
    case(
        "reshape-of-open-input",
        V1_3,
        """(float[B,T,6] x) => (float[?,6] y) { r = Relu(x)  y = Reshape(x, rows) }""",
        ("Reshape(x,", "Reshape(r,"),
        V2_0,
        rows=ints(-1, 6),
    ),
    case(
        "transposes-joined-wrongly",
        V2_0,
        TOKENS
        + """ => (float[B,4,6] y) {
        a = Transpose<perm=[0,2,1]>(x)  b = Transpose<perm=[0,2,1]>(a)  r = Relu(b)
        s = ReduceSum<axes=[1]>(a)  t = ReduceMin<axes=[2]>(s)
        y = Add(r, t) }""",
        ("a = Transpose<perm=[0,2,1]>(x)", "p = Transpose<perm=[0,2,1]>(x)  a = Div(p, one)"),
        V3_0,
        one=ONE,
    ),
    case(
        "transposes-joined-wrongly",
        V2_3,
        TOKENS
        + """ => (float[B,6,4] y) {
        a = Reshape(x, tall)  b = Transpose<perm=[0,2,1]>(a)  y = Relu(b) }""",
        cured=V3_0,
        tall=ints(-1, 4, 6),
    ),
    case(
        "squeeze-axes-misread",
        V3_0,
        """(float[B,4,1,6] x) => (float[B,4,6] y) {
        u = Transpose<perm=[0,2,1,3]>(x)  y = Squeeze<axes=[-3]>(u) }""",
        ("[-3]", "[1]"),
    ),
    case(
        "broadcast-misaligned",
        V2_1,
        IMAGE + " => (float[B,2,6,8] y) { y = Mul(x, w) }",
        ("x, w", "x, full"),
        V2_3,
        w=(6, 8),
        full=(1, 1, 6, 8),
    ),
    case(
        "broadcast-misaligned",
        V1_3,
        TOKENS
        + """ => (float[B,4,6] y) {
        m = ReduceMax<axes=[0], keepdims=0>(x)  y = Sub(x, m) }""",
        ("keepdims=0", "keepdims=1"),
        PRE_3,
    ),
    case(
        "conv-fused-wrongly",
        V3_0,
        IMAGE
        + """ => (float[B,3,?,?] y) {
        a = Add(x, one)  y = Conv<pads=[1,1,1,1]>(a, k) }""",
        ("[1,1,1,1]", "[0,0,0,0]"),
        **CONV,
        one=ONE,
    ),
    case(
        "conv-fused-wrongly",
        V3_0,
        IMAGE
        + """ => (float[B,6,4,6] y) {
        c = Conv(x, k)  a = Add(c, w)  y = Relu(a) }""",
        ("Add", "Sub"),
        k=(6, 2, 3, 3),
        w=(1, 1, 1, 6),
    ),
    case(
        "constants-fused-across-ranks",
        V1_3,
        VECTOR
        + """ => (float[B,6] y) {
        a = Add(x, v)  y = Add(a, w) }""",
        ("Add(a", "Mul(a"),
        PRE_3,
        v=(6,),
        w=(1, 6),
    ),
    case(
        "matmul-bias-fused-wrongly",
        V3_0,
        TOKENS
        + """ => (float[B,4,5] y) {
        m = MatMul(x, w)  s = Sub(m, b)  y = Relu(s) }""",
        ("Sub", "Add"),
        V1_3,
        w=(6, 5),
        b=(5,),
    ),
    case(
        "matmul-weights-shared",
        V3_0,
        TOKENS
        + """ => (float[B,4,6] y) {
        m = MatMul(x, w)  s = Add(m, b)  y = MatMul(s, w) }""",
        ("(s, w)", "(s, v)"),
        w=(6, 6),
        v=(6, 6),
        b=(6,),
    ),
    case(
        "matmul-rank-misjudged",
        V1_3,
        TOKENS
        + """ => (float[B,4,5] y) {
        a = Sub(c, x)  y = MatMul(a, w) }""",
        ("c, x", "x, c"),
        PRE_3,
        c=(1, 6),
        w=(6, 5),
    ),
    case(
        "matmul-operand-shapes",
        V3_0,
        TOKENS + " => (float[B,4] y) { y = MatMul(x, v) }",
        ("y = MatMul(x, v)", "m = MatMul(x, w)  y = Squeeze<axes=[2]>(m)"),
        v=(6,),
        w=(6, 1),
    ),
    case(
        "gemm-bias-dropped",
        V3_0,
        VECTOR + " => (float[B,5] y) { y = Gemm(x, w, row) }",
        ("row", "b"),
        w=(6, 5),
        row=(1, 5),
        b=(5,),
    ),
    case(
        "gemm-transpose-ignored",
        V2_1,
        "(float[6,3] x) => (float[3,5] y) { y = Gemm<transA=1>(x, w, b) }",
        cured=V2_3,
        w=(6, 5),
        b=(5,),
    ),
    case(
        "weights-not-literal",
        V3_0,
        IMAGE + " => (float[B,3,4,6] y) { i = Identity(k)  y = Conv(x, i) }",
        ("x, i", "x, k"),
        **CONV,
    ),
    case(
        "parameter-not-literal",
        V3_0,
        IMAGE + " => (float[B,3,4,6] y) { i = Identity(b)  y = Conv(x, k, i) }",
        ("k, i", "k, b"),
        **CONV,
        b=(3,),
    ),
    case(
        "split-without-sizes",
        V3_0,
        VECTOR + " => (float[B,3] y) { a, b = Split<axis=1>(x)  y = Mul(a, b) }",
        ("axis=1", "axis=1, split=[3,3]"),
    ),
    case(
        "split-part-unregistered",
        V3_0,
        VECTOR
        + """ => (float[B,1] y) {
        a, b = Split<axis=1, split=[2,4]>(x)  y = ReduceMax<axes=[1]>(b) }""",
        ("(b)", "(a)"),
    ),
    case(
        "squeeze-axes-not-attribute",
        V2_1,
        VECTOR + " => (float[B,1,6] y) { y = Unsqueeze(x, axes) }",
        cured=V2_3,
        opset=13,
        axes=ints(1),
    ),
    case(
        "slice-bounds-computed",
        V3_0,
        VECTOR
        + """ => (float[B,1] y) {
        end = Add(one, one)  y = Slice(x, one, end, one) }""",
        ("end, one)", "end, one, one)"),
        one=ints(1),
    ),
    case(
        "optional-input-required",
        V3_0,
        VECTOR + " => (float[B,5] y) { y = Gemm(x, w) }",
        ("Gemm", "MatMul"),
        V2_1,
        w=(6, 5),
    ),
    case(
        "topk-count-as-attribute",
        V3_0,
        VECTOR + " => (float[B,?] y) { y, i = TopK<k=2>(x) }",
        ("y, i = TopK<k=2>", "y = ReduceMax<axes=[1]>"),
        opset=9,
    ),
    case(
        "empty-constant",
        V3_0,
        "(float[1,6] x) => (float[1,?] y) { y = Concat<axis=1>(x, none) }",
        ("none", "some"),
        none=(1, 0),
        some=(1, 2),
    ),
    case("nodes-out-of-order", V1_3, VECTOR + " => (float[B,6] y) { y = Tanh(r)  r = Relu(x) }", cured=PRE_3),
    case(
        "scatternd-fails",
        V3_0,
        "(float[4,6] x) => (float[4,6] y) { y = ScatterND(x, at, row) }",
        ("ScatterND(x, at, row)", "Add(x, row)"),
        at=np.array([[1]]),
        row=(1, 6),
    ),
    case(
        "reduce-axes-misread",
        V2_3,
        TOKENS + " => (float[B,1,6] y) { y = ReduceSum(x, axes) }",
        cured=V3_0,
        opset=13,
        axes=ints(1),
    ),
    case("reduce-axes-misread", V3_0, VECTOR + " => (float[1,?] y) { y = ReduceMax(x) }", ("Max", "Max<axes=[0,1]>")),
    case(
        "reduce-drops-wrong-axes",
        V3_0,
        IMAGE + " => (float[B,2] y) { y = ReduceMean<axes=[-2,-1], keepdims=0>(x) }",
        ("-2,-1", "2,3"),
    ),
    case(
        "softmax-axes-differ",
        V3_0,
        TOKENS + " => (float[B,4,6] y) { y = Softmax(x) }",
        ("Softmax", "Softmax<axis=2>"),
        opset=13,
    ),
    case(
        "softmax-axes-differ",
        V2_1,
        TOKENS + " => (float[B,4,6] y) { l = LogSoftmax<axis=2>(x)  y = Exp(l) }",
        ("Exp", "Softmax<axis=2>"),
        V2_3,
    ),
    case(
        "last-index-ignored",
        V3_0,
        VECTOR + " => (int64[B,1] y) { s = Sign(x)  y = ArgMax<axis=1, select_last_index=1>(s) }",
        ("index=1", "index=0"),
        opset=12,
    ),
    case(
        "window-axes-swapped",
        V3_0,
        IMAGE + " => (float[B,3,?,?] y) { y = Conv<strides=[1,2]>(x, k) }",
        ("[1,2]", "[2,2]"),
        **CONV,
    ),
    case(
        "pool-pads-mixed-up",
        V3_0,
        IMAGE + " => (float[B,2,?,?] y) { y = MaxPool<kernel_shape=[3,3], pads=[1,0,1,0]>(x) }",
        ("1,0,1,0", "1,1,1,1"),
    ),
    case(
        "same-padding-from-width",
        V3_0,
        """(float[B,2,6,7] x) => (float[B,3,?,?] y) {
        y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, k) }""",
        ("6,7", "6,8"),
        **CONV,
    ),
    case(
        "window-rank-unsupported",
        V3_0,
        TOKENS + " => (float[B,4,?] y) { y = MaxPool<kernel_shape=[2], strides=[2]>(x) }",
        ("strides=[2]", "strides=[1]"),
    ),
    case(
        "conv-groups-unsupported",
        V3_0,
        IMAGE + " => (float[B,?,4,6] y) { y = Conv<group=2>(x, twice) }",
        ("twice", "once"),
        twice=(4, 1, 3, 3),
        once=(2, 1, 3, 3),
    ),
    case(
        "convtranspose-padding",
        V3_0,
        IMAGE + " => (float[B,3,?,?] y) { y = ConvTranspose<pads=[0,0,1,1]>(x, k) }",
        ("0,0,1,1", "1,1,1,1"),
        k=(2, 3, 3, 3),
    ),
    case(
        "instancenorm-channels-misjudged",
        V3_0,
        TOKENS
        + """ => (float[B,2,12] y) {
        g = Reshape(x, groups)  y = InstanceNormalization(g, scale, bias) }""",
        ("[B,4,6]", "[B,2,4,3]"),
        groups=ints(0, 2, -1),
        scale=(2,),
        bias=(2,),
    ),
    case(
        "pad-images-only",
        V2_1,
        IMAGE + " => (float[B,?,?,?] y) { y = Pad(x, channels) }",
        ("channels", "sides"),
        V2_3,
        channels=ints(0, 1, 0, 0, 0, 1, 0, 0),
        sides=ints(0, 0, 1, 1, 0, 0, 1, 1),
    ),
    case(
        "resize-samples-differ",
        V3_0,
        IMAGE + ' => (float[B,2,12,16] y) { y = Upsample<mode="linear">(x, twice) }',
        ("linear", "nearest"),
        opset=9,
        twice=floats(1, 1, 2, 2),
    ),
    case(
        "negative-index",
        V3_0,
        TOKENS + " => (float[B,6] y) { y = Gather<axis=1>(x, last) }",
        ("last", "third"),
        last=np.int64(-1),
        third=np.int64(3),
    ),
    case(
        "gather-indices-flattened",
        V3_0,
        VECTOR + " => (float[B,2,1] y) { g = Gather<axis=1>(x, square)  m = ReduceMax<axes=[2]>(g)  y = Add(m, m) }",
        ("g = Gather<axis=1>(x, square)", "f = Gather<axis=1>(x, row)  g = Reshape(f, pairs)"),
        square=np.array([[0, 1], [4, 2]]),
        row=ints(0, 1, 4, 2),
        pairs=ints(-1, 2, 2),
    ),
    case(
        "slice-steps-miscounted",
        V3_0,
        VECTOR + " => (float[B,?] y) { y = Slice(x, last, beyond, one, last) }",
        ("beyond", "one"),
        last=ints(-1),
        beyond=ints(-(2**63) + 1),
        one=ints(1),
    ),
    case(
        "expand-misapplied",
        V3_0,
        "(float[1,6] x) => (float[?,?,?] y) { y = Expand(x, stack) }",
        ("[1,6] x", "[1,1,6] x"),
        stack=ints(2, 4, 6),
    ),
    case(
        "where-shaped-by-condition",
        V2_0,
        VECTOR
        + """ => (float[B,6] y) {
        m = ReduceMean<axes=[1]>(x)  c = Greater(m, zero)  y = Where(c, x, zero) }""",
        ("Greater(m", "Greater(x"),
        V2_1,
        zero=np.float32(0),
    ),
    case(
        "transpose-perm-missing",
        V3_0,
        VECTOR + " => (float[6,B] y) { y = Transpose(x) }",
        ("Transpose", "Transpose<perm=[1,0]>"),
    ),
    case("flatten-axis-ignored", V3_0, TOKENS + " => (float[?,?] y) { y = Flatten<axis=2>(x) }", ("axis=2", "axis=1")),
    case(
        "onehot-form-unsupported",
        V3_0,
        "(int64[B] x) => (float[B,4] y) { y = OneHot(x, depth, soft) }",
        ("soft", "hard"),
        depth=ints(4),
        soft=floats(0.1, 0.9),
        hard=floats(0, 1),
    ),
    case(
        "integers-keep-fractions",
        V3_0,
        VECTOR + " => (int64[B,6] y) { f = Relu(x)  y = Cast<to=7>(f) }",
        ("Relu", "Floor"),
    ),
    case(
        "prelu-slopes-misapplied",
        V3_0,
        IMAGE + " => (float[B,2,6,8] y) { y = PRelu(x, several) }",
        ("several", "single"),
        several=(2, 1, 1),
        single=(1,),
    ),
    case("single-operand", V3_0, VECTOR + " => (float[B,6] y) { y = Max(x) }", ("Max(x)", "Max(x, x)")),
    case("round-does-nothing", V1_3, VECTOR + " => (float[B,6] y) { y = Round(x) }", cured=PRE_3),
    case(
        "relu-gives-nan",
        V3_0,
        VECTOR
        + """ => (float[B,6] y) {
        c = Greater(x, one)  m = Where(c, x, infinite)  y = Relu(m) }""",
        ("infinite", "large"),
        one=ONE,
        infinite=np.float32("-inf"),
        large=np.float32(-1e9),
    ),
    case(
        "clip-bounds-crossed",
        V3_0,
        VECTOR + " => (float[B,6] y) { y = Clip(x, one, zero) }",
        ("one, zero", "zero, one"),
        opset=13,
        one=ONE,
        zero=np.float32(0),
    ),
    case(
        "newer-attribute-ignored",
        V3_0,
        VECTOR + " => (float[B,6] y) { y = Swish<alpha=2.0>(x) }",
        ("2.0", "1.0"),
        opset=24,
    ),
    case(
        "lstm-form-unsupported",
        V3_0,
        """(float[4,B,6] x) => (float[4,1,B,3] y) {
        y, h, c = LSTM<hidden_size=3, direction="reverse">(x, w, r, b) }""",
        ("reverse", "forward"),
        w=(1, 12, 6),
        r=(1, 12, 3),
        b=(1, 24),
    ),
    case(
        "constant-folding-fails",
        V3_0,
        TOKENS + " => (float[B,4,6] y) { u = Unsqueeze<axes=[-1]>(w)  y = Add(x, u) }",
        ("[-1]", "[1]"),
        w=(4,),
    ),
    case(
        "constant-rank-lost",
        V2_3,
        VECTOR + " => (float[B,6] y) { i = Identity(row)  y = Sub(x, i) }",
        ("row", "w"),
        V3_0,
        row=(1, 6),
        w=(6,),
    ),
    case(
        "large-constant-clamped",
        V3_0,
        VECTOR + " => (float[B,6] y) { c = Cast<to=1>(large)  y = Mul(x, c) }",
        ("large", "small"),
        large=np.array([3e9]),
        small=np.array([1e9]),
    ),
    case(
        "rank-6-source",
        V3_0,
        "(float[1,2,2,2,2,2] x) => (float[1,32] y) { y = Reshape(x, flat) }",
        ("1,2,2,2,2,2", "1,4,2,2,2"),
        flat=ints(1, 32),
    ),
    case(
        "flatten-skipped",
        V2_1,
        VECTOR + " => (float[B,12] y) { f = Flatten(x)  y = Concat<axis=1>(f, x) }",
        ("Concat<axis=1>(f, x)", "MatMul(f, w)"),
        V2_3,
        w=(6, 12),
    ),
    case(
        "flatten-above-rank-4",
        V3_0,
        "(float[B,2,3,2,2] x) => (float[B,24] y) { y = Flatten(x) }",
        ("Flatten(x)", "Reshape(x, flat)"),
        flat=ints(-1, 24),
    ),
    case(
        "layout-guessed-wrongly",
        V2_1,
        IMAGE
        + """ => (float[B,3] y) {
        c = Conv(x, k)  p = GlobalAveragePool(c)  f = Flatten(p)  y = Softmax<axis=1>(f) }""",
        ("Softmax<axis=1>(f)", "MatMul(f, w)"),
        V2_3,
        **CONV,
        w=(3, 3),
    ),
    case(
        "size-misjudged-at-import",
        V3_0,
        """(float[1,4,6] x) => (float[1,24] y) {
        f = Flatten(x)  s = Shape(f)  y = Reshape(x, s) }""",
        ("Flatten(x)", "Reshape(x, flat)"),
        flat=ints(1, 24),
    ),
    case(
        "expand-size-understated",
        V3_0,
        TOKENS
        + """ => (float[B,4,?] y) {
        m = ReduceMax<axes=[1]>(x)  e = Expand(m, rows)  y = Concat<axis=2>(x, e) }""",
        ("Concat<axis=2>", "Sub"),
        rows=ints(1, 4, 1),
    ),
    case(
        "transposes-joined-wrongly",
        V3_0,
        TOKENS
        + """ => (float[B,6,4] a, float[B,4,6] y) {
        a = Transpose<perm=[0,2,1]>(x)  b = Transpose<perm=[0,2,1]>(a)  y = Relu(b) }""",
        ("b = Transpose<perm=[0,2,1]>(a)  y = Relu(b)", "b = Relu(a)  y = Transpose<perm=[0,2,1]>(b)"),
        V2_0,
    ),
    case(
        "transposes-of-mixed-rank",
        V1_3,
        IMAGE
        + """ => (float[B,2,8,1,6] y) {
        t = Transpose<perm=[0,1,3,2]>(x)  u = Unsqueeze<axes=[3]>(t)  r = Relu(u)  y = Neg(r) }""",
        ("t = Transpose<perm=[0,1,3,2]>(x)", "p = Transpose<perm=[0,1,3,2]>(x)  t = Abs(p)"),
        PRE_3,
    ),
    case(
        "squeeze-above-rank-5",
        V3_0,
        VECTOR
        + """ => (float[B,6] y) {
        r = Reshape(x, deep)  s = Squeeze<axes=[1]>(r)  y = Reshape(s, flat) }""",
        ("Squeeze<axes=[1]>", "Relu"),
        deep=ints(-1, 1, 1, 1, 2, 3),
        flat=ints(-1, 6),
    ),
    case(
        "fusion-overwrites-output",
        V3_0,
        VECTOR
        + """ => (float[B,6] b, float[B,6] y) {
        a = Add(x, u)  b = Add(a, v)  c = Add(b, w)  y = Relu(c) }""",
        ("Add(x, u)", "Sub(x, u)"),
        u=(6,),
        v=(6,),
        w=(6,),
    ),
    case(
        "pool-pads-mixed-up",
        V3_0,
        TOKENS + " => (float[B,4,?] y) { y = Conv<group=4, pads=[1,1]>(x, k) }",
        ("[1,1]", "[0,0]"),
        k=(4, 1, 3),
    ),
    case(
        "conv-column-in-padding",
        V3_0,
        """(float[B,2,2,2] x) => (float[B,3,?,?] y) {
        y = Conv<pads=[1,1,1,1], strides=[2,2]>(x, k) }""",
        ("2,2,2]", "2,4,4]"),
        **CONV,
    ),
    case(
        "tile-axes-swapped",
        V1_3,
        TOKENS + " => (float[B,?,?] y) { y = Tile(x, along) }",
        ("along", "across"),
        PRE_3,
        along=ints(1, 1, 2),
        across=ints(1, 2, 1),
    ),
    case(
        "computed-constant-misfolded",
        V3_0,
        VECTOR + " => (float[B,6] y) { s = Softmax<axis=1>(w)  y = Mul(x, s) }",
        ("Softmax<axis=1>", "Sigmoid"),
        V2_0,
        w=(1, 6),
    ),
    case(
        "empty-input",
        V3_0,
        "(float[B,6] x, float[B,0] none) => (float[B,6] y) { y = Concat<axis=1>(x, none) }",
        ("Concat<axis=1>(x, none)", "Relu(x)"),
    ),
]


each_case = pytest.mark.parametrize("example", CASES, ids=lambda example: example.rule)


@each_case
def test_the_cause_is_the_only_finding(example):
    assert fired(example.build(), example.target) == {example.rule}


@each_case
def test_a_near_miss_is_fine(example):
    assert example.fix or example.cured
    if example.fix:
        assert example.fix[0] in example.body
        assert fired(example.build(fixed=True), example.target) == set()
    if example.cured:
        assert fired(example.build(), example.cured) == set()
