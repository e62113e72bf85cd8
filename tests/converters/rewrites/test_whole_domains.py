"""Rewrites on the whole domain that they claim: the extremes of each type, and sizes far from those of the traces."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mlcheck.checks.findings import Severity
from mlcheck.checks.graph import Graph
from mlcheck.checks.input_facts import InputFacts, Range, record_input_facts
from support import model, run, try_repair

SENTIS, OLD_SENTIS, BARRACUDA = "sentis-2.4.0", "sentis-2.1.3", "barracuda-3.0.0"
LOWEST, EXACT = float(np.finfo(np.float32).min), 2**24
ANY_FLOAT = st.floats(width=32, allow_nan=False, allow_infinity=False) | st.floats(-8, 8, width=32)
MASK = st.sampled_from([0, 0, -1, -1e4, -1e30, -1e35, LOWEST, -np.inf])


def graph(inputs, body, opset=18, output="float", ranges=(), sizes=(), **weights):
    proto = model(f"({inputs}) => ({output} y) {{ {body} }}", opset, **weights)
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    facts = {name: InputFacts(range=Range(*ends)) for name, ends in dict(ranges).items()}
    facts |= {name: InputFacts(sizes={axis: Range(*ends)}) for name, (axis, *ends) in dict(sizes).items()}
    record_input_facts(proto, facts)
    return proto


def unary(call, opset=18, output="float"):
    return graph("float[2, 4] x", f"y = {call}(x)", opset, output)


def integers(op, dtype="int32", low=-EXACT, high=EXACT, second=None):
    ranges = {"x": (low, high), "z": second or (low, high)}
    return graph(f"{dtype}[2, 4] x, {dtype}[2, 4] z", f"y = {op}(x, z)", output=dtype, ranges=ranges)


def branching(inputs, condition, then, otherwise, output="float", **keywords):
    body = f"""{condition} y = If(c) <then_branch = a () => ({output}[?, ?] p) {{ {then} }},
                                      else_branch = b () => ({output}[?, ?] q) {{ {otherwise} }}>"""
    return graph(inputs, body, 13, output, **keywords)


LENGTH = "s = Shape(x) n = Gather(s, one)"
WINDOW = f"{LENGTH} d = Sub(n, width) b = Max(d, zero) t = Slice(x, b, n, one) y = ReduceMean<axes=[1]>(t)"
LISTS = {"zero": [0], "one": [1], "width": [256]}
EINSUM = 'y = Einsum<equation = "ij,kj->ik">(x, x)'
TABLE_OR_NOT = (f"{LENGTH} c = LessOrEqual(n, width)", "p = Slice(table, zero, n, one)", "q = Neg(x)")

CASES = {
    "integer einsum": (BARRACUDA, graph("int32[2, 4] x", EINSUM, 13, "int32", {"x": (-2_048, 2_048)})),
    **{op: (BARRACUDA, unary(op)) for op in ("Celu", "HardSwish", "Mish", "Shrink", "Softsign", "ThresholdedRelu")},
    **{op: ("barracuda-1.0.4", unary(op)) for op in ("Erf", "HardSigmoid", "Round", "Sign")},
    "Gelu": (BARRACUDA, unary("Gelu", 20)),
    "Gelu with Tanh": (BARRACUDA, unary('Gelu<approximate="tanh">', 20)),
    "Hardmax": (BARRACUDA, unary("Hardmax")),
    "IsInf": (BARRACUDA, unary("IsInf", output="bool")),
    "LogSumExp": (BARRACUDA, unary("ReduceLogSumExp<axes=[1]>", 13)),
    "old Softmax": (BARRACUDA, graph("float[2, 2, 3] x", "y = Softmax(x)", 11)),
    "cast to integer": (
        BARRACUDA,
        graph("float[2, 4] x", "y = Cast<to=6>(x)", output="int32", ranges={"x": (-(2**30), 2**30)}),
    ),
    **{
        op: (BARRACUDA, integers(op, high=EXACT - (op != "BitwiseAnd")))
        for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
    },
    "BitwiseAnd of int64": (BARRACUDA, integers("BitwiseAnd", "int64", 0, 1000)),
    "BitwiseXor of any int32": (OLD_SENTIS, graph("int32[4] x, int32[4] z", "y = BitwiseXor(x, z)", output="int32")),
    "integer Div": (BARRACUDA, integers("Div", second=(1, EXACT))),
    "Mod": (BARRACUDA, integers("Mod", low=0, second=(1, EXACT))),
    "Mod of negative numbers": (BARRACUDA, integers("Mod", low=-EXACT // 2, high=EXACT // 2, second=(1, EXACT // 2))),
    "Mod like C": (BARRACUDA, integers("Mod<fmod=1>", second=(-EXACT, -1))),
    "integer Relu": (OLD_SENTIS, graph("int32[4] x", "y = Relu(x)", output="int32")),
    "integer MatMul": (
        OLD_SENTIS,
        graph("int32[4, 4] x", "y = MatMul(x, x)", output="int32", ranges={"x": (-2048, 2048)}),
    ),
    "smallest integers": (
        OLD_SENTIS,
        graph("int32[2, 4] x", "y, i = TopK<largest=0>(x, k)", output="int32", ranges={"x": (-EXACT, EXACT)}, k=[2]),
    ),
    "GatherElements": (
        BARRACUDA,
        graph("int32[2, 4] x, int64[2, 3] i", "y = GatherElements<axis=1>(x, i)", 13, "int32", {"i": (-4, 3)}),
    ),
    "Expand of integers": (BARRACUDA, graph("int64[1, 4] x", "y = Expand(x, to)", 13, "int64", to=[3, 1, 1, 4])),
    "OneHot as a mask": (
        BARRACUDA,
        graph("int64[3] i", "y = OneHot<axis=0>(i, n, v)", 13, ranges={"i": (-4, 3)}, n=4, v=np.float32([-np.inf, 0])),
    ),
    **{
        f"Attention, causal {causal}": (
            SENTIS,
            graph(
                "float[b, 2, 3, 4] x, float[b, 1, 3, 3] mask",
                f"y = Attention<is_causal={causal}>(x, x, x, mask)",
                23,
                ranges={"x": (-3, 3)},
            ),
        )
        for causal in (0, 1)
    },
    "short window": (
        BARRACUDA,
        graph("float[1, t] x", WINDOW, 13, ranges={"x": (-1, 1)}, sizes={"x": (1, 1, 256)}, **LISTS),
    ),
    "long window": (BARRACUDA, graph("float[1, t] x", WINDOW, 13, sizes={"x": (1, 300, 900)}, **LISTS)),
    "guarded lookup": (
        SENTIS,
        branching(
            "int64[1] i", "a = Abs(i) c = Less(a, n)", "p = Gather(w, i)", "q = Identity(d)", n=[3], w=(3, 2), d=(1, 2)
        ),
    ),
    "lookup by a float that is NaN where it is not used": (
        SENTIS,
        branching(
            "float[1, 1] x",
            "c = Greater(x, zero)",
            "l = Log(x) k = Clip(l, zero, one) i = Cast<to=7>(k) p = Gather(w, i)",
            "q = Neg(x)",
            zero=np.float32(0),
            one=np.float32(1),
            w=(2,),
        ),
    ),
    "guarded division": (
        SENTIS,
        branching(
            "int32[1, 1] x",
            "c = Greater(x, zero)",
            "p = Div(k, x)",
            "q = Neg(k)",
            "int32",
            zero=np.int32(0),
            k=np.int32([[99]]),
        ),
    ),
    "branch by length": (
        SENTIS,
        branching("float[1, t] x", *TABLE_OR_NOT, sizes={"x": (1, 1, 256)}, table=(1, 256), **LISTS),
    ),
}


@cache
def repaired(name):
    target, original = CASES[name]
    result = try_repair(original, target)
    assert [finding.advice for finding in result.findings if finding.severity is Severity.ERROR] == []
    assert result.applied
    return result.model


@st.composite
def feeds(draw, proto):
    """Anything that the model's types and recorded terms allow."""
    view, feed = Graph(proto), {}
    sizes = {
        name: draw(st.integers(int(low), int(min(high, low + 999)))) for name, (low, high) in view.size_ranges.items()
    }
    for value, dims in view.input_dims.items():
        ends = value.facts.range
        if not value.is_float:
            limits = np.iinfo("int32")
            low, high = ends or (limits.min, limits.max)
            elements = (
                st.integers(low, high)
                | st.sampled_from([low, low + 1, high - 1, high])
                | st.integers(max(low, min(-4, high)), min(high, max(4, low)))
            )
        elif value.name == "mask":
            elements = MASK.map(np.float32)
        else:
            elements = st.floats(*ends, width=32) if ends else ANY_FLOAT
        shape = [sizes.get(dim, dim) if dim != "b" else 2 for dim in dims]
        if np.prod(shape) > 100:
            feed[value.name] = np.random.default_rng(0).uniform(-1, 1, shape).astype(value.dtype)
        else:
            feed[value.name] = draw(arrays(value.dtype, shape, elements=elements, fill=st.nothing()))
    return feed


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=15)
@given(st.data())
def test_a_repair_is_exact_on_all_that_its_terms_allow(name, data):
    feed = data.draw(feeds(repaired(name)))
    (wanted,), (got,) = run(CASES[name][1], **feed), run(repaired(name), **feed)

    if wanted.dtype.kind == "f":
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4, strict=True)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)


REFUSALS = {
    "integer einsum": (BARRACUDA, graph("int32[2, 4] x", EINSUM, 13, "int32", {"x": (-2_049, 0)}), "up to 16,777,216"),
    "bits": (
        BARRACUDA,
        graph("int32[4] x", "y = BitwiseAnd(x, k)", output="int32", k=np.int32(255)),
        "--input-range x=",
    ),
    "one too many": (BARRACUDA, integers("BitwiseOr"), "--input-range x="),
    "remainder": (BARRACUDA, integers("Mod", second=(1, EXACT)), "negative numbers"),
    "product": (OLD_SENTIS, integers("Pow", low=0, high=100), "up to 16,777,216"),
    "window": (BARRACUDA, graph("float[b, t] x", WINDOW, 13, **LISTS), "--input-shape"),
    "either length": (
        SENTIS,
        branching("float[1, t] x", *TABLE_OR_NOT, table=(1, 256), **LISTS),
        "--input-shape x=1,1..256 or --input-shape x=1,257..N",
    ),
    "branch that needs a size": (
        SENTIS,
        branching(
            "float[1, t] x, int64 rate",
            "c = Equal(rate, high)",
            "m = MatMul(x, w) p = Mul(x, m)",
            "q = Neg(x)",
            high=16_000,
            w=(96, 1),
        ),
        "--input-value rate=N",
    ),
    "branch that picks from what may be empty": (
        SENTIS,
        branching(
            "float[1, t] x",
            f"{LENGTH} c = Greater(n, one)",
            "rest = Slice(x, one, n, one) best = ArgMax<axis=1>(rest) p = Cast<to=1>(best)",
            "q = ReduceSum(x, one)",
            one=[1],
        ),
        "--input-shape x=1,2..N",
    ),
    "shorter indices": (
        BARRACUDA,
        graph("float[a, 4] x, int64[b, 1] i", "y = GatherElements<axis=1>(x, i)"),
        "--input-shape",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_outside_its_condition_a_rewrite_declines_and_names_the_option(name):
    target, original, advice = REFUSALS[name]

    left = [finding for finding in try_repair(original, target).findings if finding.severity is Severity.ERROR]

    assert any(advice in finding.advice for finding in left), left


def test_a_limit_of_the_runtime_becomes_a_term():
    counted = "s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) f = Cast<to=1>(r) y = Add(x, f)"
    rows = try_repair(graph("float[b] x", counted, 13, zero=0, one=1), BARRACUDA)

    assert rows.graph.input_facts == {"x": InputFacts(sizes={0: Range(1, 16_384)})}
    assert Graph(repaired("Expand of integers")).input_facts == {"x": InputFacts(range=Range(-EXACT, EXACT))}


def test_a_branch_after_which_the_original_can_only_throw_is_dropped():
    """This is how torch exports `x.squeeze(-1)` for an open size."""
    body = """s = Shape(x) n = Gather(s, two) c = Equal(n, one)
        t = If(c) <then_branch = a () => (float[?, ?] p) { p = Squeeze(x, two) },
                   else_branch = b () => (float[?, ?, ?] q) { q = Identity(x) }>
        y = Gemm(t, w)"""
    original = graph("float[b, 4, t] x", body, 13, two=[2], one=[1], w=(4, 3))
    x = np.ones((2, 4, 1), np.float32)

    result = try_repair(original, SENTIS)

    assert [node.op for node in result.graph.nodes()] == ["Squeeze", "Gemm"]
    np.testing.assert_allclose(run(result.model, x=x)[0], x[..., 0] @ Graph(original).values["w"].array, rtol=1e-5)


def test_a_step_of_a_loop_that_is_never_reached_reads_nothing_out_of_range():
    body = """y = Loop(four, yes, x) <body = step (int64 i, bool go, float[1] h) => (bool again, float[1] n) {
        at = Add(i, start) row = Gather(w, at) n = Add(h, row) again = Less(at, two) }>"""
    original = graph("float[1] x, int64 start", body, 13, four=4, two=2, yes=True, w=(3, 1))
    result = try_repair(original, SENTIS).model

    for start in range(3):
        feed = {"x": np.float32([1]), "start": np.array(start)}
        np.testing.assert_allclose(run(result, **feed)[0], run(original, **feed)[0], rtol=1e-6)
