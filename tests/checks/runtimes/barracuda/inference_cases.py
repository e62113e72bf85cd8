"""Ranks and sizes that the importer infers wrongly from sound nodes."""

import numpy as np

from .cases import IMAGE, V2_0, V2_1, V2_3, V3_0, case, floats, ints

RESHAPED = "s = Shape(x)  n = Gather(s, first)  t = Concat<axis=0>(n, rest)  r = Reshape(x, t)"
SIZES = {"first": ints(0), "rest": ints(4, 6)}
MEASURED = "e = Relu(m)  s = Shape(e)  y = Reshape(e, s)"
SEQUENCE = "(float[1,3,8] x) => (y)"
NOISY = "n = RandomNormal<shape=[2,3,1]>()  quiet = Mul(n, nought)  m = Add(x, quiet)"

CASES = [
    *(
        case(
            "size-misjudged-at-import",
            V3_0,
            f"{SEQUENCE} {{ {nodes}  {MEASURED} }}",
            fix,
            wide=(3, 3, 3),
            narrow=(3, 3, 1),
            half=np.float32(0.5),
            rows=ints(0, -1),
            mix=(3, 5),
        )
        for nodes, fix in [
            ("m = Conv(x, wide)", ("wide", "narrow")),
            ("m = ConvTranspose(x, wide)", ("wide", "narrow")),
            ("m = MaxPool<kernel_shape=[2]>(x)", ("[2]", "[1]")),
            ("c = Conv(x, wide)  t = Transpose<perm=[0,2,1]>(c)  m = MatMul(t, mix)", ("wide", "narrow")),
            ("c = Conv(x, wide)  m = Reshape(c, rows)", ("wide", "narrow")),
            ("a = ReduceMax<axes=[2]>(x)  c = Greater(a, half)  m = Where(c, x, half)", ("Greater(a", "Greater(x")),
        ]
    ),
    case(
        "size-misjudged-at-import",
        V3_0,
        "(float[1,6] x) => (y) { k = Multinomial<sample_size=3>(x)  f = Cast<to=1>(k)  m = Mul(f, nought) "
        + f"{MEASURED} }}",
        ("size=3", "size=1"),
        nought=np.float32(0),
    ),
    case(
        "shape-at-run-time",
        V2_3,
        f"(float[3,1,8] x) => (y) {{ m, h, c = LSTM<hidden_size=4>(x, w, r, b)  {MEASURED} }}",
        ("r, b)", 'r, b, "", state, state)'),
        V3_0,
        w=(1, 16, 8),
        r=(1, 16, 4),
        b=(1, 32),
        state=(1, 1, 4),
    ),
    *(
        case(
            "noise-rank-misjudged",
            V3_0,
            f"(float[2,3,8] x) => (y) {{ {nodes} }}",
            fix,
            nought=np.float32(0),
            rows=ints(-1, 24),
        )
        for nodes, fix in [
            (f"{NOISY}  y = ReduceMean<axes=[1]>(m)", ("ReduceMean<axes=[1]>", "Tanh")),
            (f"{NOISY.replace('2,3,1', '2,3,8')}  y = Tanh(m)", ("[2,3,8]>", "[2,3,1]>")),
            (f"{NOISY.replace('2,3,1', '8')}  y = Tanh(m)", ("[8]>", "[1]>")),
            (f"{NOISY}  e = Reshape(m, rows)  s = Shape(e)  y = Reshape(e, s)", ("y = Reshape(e, s)", "y = Tanh(e)")),
        ]
    ),
    case(
        "expand-rank-dropped",
        V3_0,
        "(float[2,4] x) => (y) { e = Expand(x, ones)  y = Tile(e, counts) }",
        ("Expand(x, ones)", "Unsqueeze<axes=[0]>(x)"),
        ones=ints(1, 1, 1),
        counts=ints(3, 1, 1),
    ),
    case(
        "window-rank-unsupported",
        V3_0,
        "(float[2,3,2,4,5] x) => (y) { y = InstanceNormalization(x, v, v) }",
        ("3,2,4,5", "3,4,5"),
        v=(3,),
    ),
    case(
        "resize-samples-differ",
        V3_0,
        '(float[2,2,2,3,4] x) => (y) { y = Resize<mode="linear">(x, none, scales) }',
        ("linear", "nearest"),
        none=floats(),
        scales=floats(1, 1, 2, 2, 2),
    ),
    case(
        "rank-settled-too-early",
        V2_0,
        f"(float[1,24] x) => (float[1,4,1] y) {{ {RESHAPED}  a = Add(v, r)  y = ReduceSum<axes=[2]>(a) }}",
        ("Add(v, r)", "Add(r, v)"),
        V2_3,
        v=(6,),
        **SIZES,
    ),
    case(
        "rank-settled-too-early",
        V2_0,
        f"""(float[1,24] x) => (float[1,8,6] y) {{ {RESHAPED}
        m = Shape(r)  e = Expand(tokens, m)  y = Concat<axis=1>(e, r) }}""",
        ("Expand(tokens", "Expand(stack"),
        V2_3,
        tokens=(4, 6),
        stack=(1, 4, 6),
        **SIZES,
    ),
    case(
        "size-misjudged-at-import",
        V2_1,
        """(float[1,4,6] x) => (float[?,?,?] y) {
        g = Gather<axis=1>(x, picks)  s = Shape(g)  r = Relu(g)  y = Reshape(r, s) }""",
        ("axis=1", "axis=2"),
        V2_3,
        picks=ints(0, 0, 2),
    ),
    case(
        "broadcast-misaligned",
        V2_0,
        IMAGE + " => (float[B,2,6,8] y) { a = Add(x, v)  y = Add(a, single) }",
        ("(a, single)", "(a, half)"),
        V2_3,
        v=(8,),
        single=(1, 1),
        half=np.float32(0.5),
    ),
]
