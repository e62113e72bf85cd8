"""Faults of nodes that pick, repeat or compute single elements."""

import numpy as np
from barracuda.cases import IMAGE, ONE, PRE_3, TOKENS, V1_3, V2_0, V2_1, V2_3, V3_0, VECTOR, case, floats, ints

CASES = [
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
        "expand-misapplied",
        V2_1,
        "(float[3,6] x) => (float[3,7] y) { e = Expand(w, column)  y = Concat<axis=1>(e, x) }",
        ("(w,", "(row,"),
        V2_3,
        w=(1,),
        row=(1, 1),
        column=ints(3, 1),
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
    case("single-operand-mishandled", V3_0, VECTOR + " => (float[B,6] y) { y = Max(x) }", ("Max(x)", "Max(x, x)")),
    case("round-does-nothing", V1_3, VECTOR + " => (float[B,6] y) { y = Round(x) }", cured=PRE_3),
    case(
        "relu-of-infinity",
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
        "swish-alpha-ignored",
        V3_0,
        VECTOR + " => (float[B,6] y) { y = Swish<alpha=2.0>(x) }",
        ("2.0", "1.0"),
        opset=24,
    ),
    case(
        "flatten-above-rank-4",
        V3_0,
        "(float[B,2,3,2,2] x) => (float[B,24] y) { y = Flatten(x) }",
        ("Flatten(x)", "Reshape(x, flat)"),
        flat=ints(-1, 24),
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
        "reshape-zero-misread",
        V3_0,
        TOKENS
        + """ => (float[B,24] y) {
        r = Reshape(x, copied)  a = Relu(r)  y = Reshape(a, flat) }""",
        ("copied", "stated"),
        copied=ints(0, 0, 3, 2, 1),
        stated=ints(0, 4, 3, 2, 1),
        flat=ints(-1, 24),
    ),
]
