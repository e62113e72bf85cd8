"""A node that repeats an earlier one shares its facts. One that only looks like it must not."""

import numpy as np
import onnx
import pytest
from mlcheck.checks.graph import Graph, Open, size_at
from mlcheck.checks.graph.forms import Forms
from mlcheck.checks.graph.symbolic.analysis import SizeAnalysis
from mlcheck.checks.judge import find_faults
from mlcheck.checks.releases import resolve_target
from mlcheck.fixtures.deep import residual_network
from mlcheck.fixtures.random_graphs import random_graph
from support import assert_repaired, findings, model, run


def nodes_hit(rule, proto, target="sentis-2.1.3", backend="cpu"):
    return [node for finding in findings(proto, target, backend) if finding.rule == rule for node in finding.nodes]


def twice(proto):
    """The graph beside a copy whose inputs have open sizes of their own, and whose Constant nodes hold the lists."""
    copy = onnx.compose.add_prefix(proto, "twin/")
    for dim in (dim for put in copy.graph.input for dim in put.type.tensor_type.shape.dim if dim.dim_param):
        dim.dim_param = f"twin_{dim.dim_param}"
    both = onnx.compose.merge_models(proto, copy, [])
    lists = [tensor for tensor in both.graph.initializer if tensor.data_type == tensor.INT64]
    nodes = [
        onnx.helper.make_node(
            "Constant", [], [t.name], value=onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(t))
        )
        for t in lists
    ]
    weights = [tensor for tensor in both.graph.initializer if tensor.data_type != tensor.INT64]
    graph = onnx.helper.make_graph([*nodes, *both.graph.node], "twice", both.graph.input, both.graph.output, weights)
    return onnx.helper.make_model(graph, opset_imports=proto.opset_import, ir_version=proto.ir_version)


def all_facts(proto):
    graph = Graph(proto)
    sizes = {symbol: 1_000 + 7 * number for number, symbol in enumerate(graph.size_ranges)}
    values = {
        name: (
            value.known_dtype,
            [(size_at(dim, sizes), isinstance(dim, Open)) for dim in value.known_shape or ()],
            None if value.constant is None else value.constant.tobytes(),
        )
        for name, value in graph.values.items()
    }
    targets = [resolve_target("barracuda-3.0.0"), resolve_target("sentis-2.1.3", "gpu-compute")]
    return values, [fault.finding for target in targets for fault in find_faults(graph, target)]


@pytest.mark.parametrize("seed", range(25))
def test_sharing_changes_no_fact_and_no_finding(seed, monkeypatch):
    proto = twice(random_graph(seed))
    shared, own_form = all_facts(proto), Forms.of

    monkeypatch.setattr(Forms, "of", lambda _, *node: own_form(Forms(), *node))

    assert shared == all_facts(proto)


def test_the_layers_of_a_deep_network_are_followed_once(monkeypatch):
    followed, follow = [], SizeAnalysis._follow
    monkeypatch.setattr(SizeAnalysis, "_follow", lambda self, step: followed.append(step) or follow(self, step))
    graph = Graph(residual_network(nodes=400, width=80))

    assert graph.outputs[0].shape == (graph.symbols["batch"], 80)
    assert sorted(step.node.op for step in followed) == ["Add", "Gemm", "LayerNormalization", "Mish", "Relu"]


def test_stored_targets_of_one_type_give_their_own_shapes():
    text = "(float[batch, 6] x) => (float[] a, float[] b) { a = Reshape(x, wide) b = Reshape(x, tall) }"
    a, b = Graph(model(text, wide=np.array([-1, 2, 3]), tall=np.array([-1, 3, 2]))).outputs

    assert (a.shape[1:], b.shape[1:]) == ((2, 3), (3, 2))


def test_only_the_index_that_is_out_of_range_fails():
    text = "(float[4] x) => (float[] a, float[] b) { a = Gather(x, near) b = Gather(x, far) }"
    graph = Graph(model(text, near=np.array([3]), far=np.array([4])))

    assert [node.name for node in graph.traces[0].failures] == ["b"]


def test_counts_from_different_data_stay_different():
    text = """(bool[batch] p, bool[batch] q, float[batch] x) => (float[] a, float[] b) {
        a = Compress(x, p)
        b = Compress(x, q)
    }"""
    graph = Graph(model(text))
    a, b = (graph.size_analysis.shapes[value] for value in graph.outputs)

    assert len(a) == len(b) == 1 and a != b


def test_lengths_that_agree_in_both_traces_keep_their_own_formulas():
    text = """(float[batch, length] x) => (float[] all, float[] some) {
        head = Slice(x, zero, most, one)
        whole = Shape(x)
        cut = Shape(head)
        all = ConstantOfShape(whole)
        some = ConstantOfShape(cut)
    }"""
    proto = model(text, zero=np.array([0]), most=np.array([5_000]), one=np.array([1]))
    graph, sizes = Graph(proto), {"batch": 1, "length": 6_000}

    assert all(trace.samples[graph.values["whole"]] == trace.samples[graph.values["cut"]] for trace in graph.traces)
    predicted = [tuple(size_at(dim, sizes) for dim in value.shape) for value in graph.outputs]
    assert predicted == [result.shape for result in run(proto, x=np.zeros((1, 6_000), np.float32))]


def test_a_declaration_completes_only_its_own_value():
    text = "(float[batch, 4] x) => (float[batch, 7] a, float[batch, 9] b) { a = own.Step(x) b = own.Step(x) }"
    proto = model(text)
    proto.opset_import.add(domain="own", version=1)

    assert [value.shape[1] for value in Graph(proto).outputs] == [7, 9]


def test_nan_is_found_in_the_second_of_two_weights_of_one_shape():
    text = "(float[batch, 2] x) => (float[] y) { h = MatMul(x, good) y = MatMul(h, bad) }"
    proto = model(text, good=np.eye(2, dtype=np.float32), bad=np.full((2, 2), np.nan, np.float32))

    assert nodes_hit("weights-not-finite", proto) == ["y"]


def test_each_of_two_equal_constants_is_reported_and_repaired():
    text = """(int32[batch] x) => (int32[batch] y) {
        first = Constant<value = int16[1] {3}>()
        second = Constant<value = int16[1] {3}>()
        a = Cast<to=6>(first)
        b = Cast<to=6>(second)
        sum = Add(x, a)
        y = Mul(sum, b)
    }"""
    proto = model(text)

    assert nodes_hit("constant-unreadable", proto, "sentis-2.4.0") == ["first", "second"]
    assert_repaired(proto, "sentis-2.4.0")


@pytest.mark.parametrize(
    ("inputs", "nodes"),
    [
        ("float[8, 4] x, float[70000, 4] z", "a = ArgMax<axis=1>(x) b = ArgMax<axis=1>(z)"),
        ("float[8, 4] x, float[5000000, 4] z", "a = LayerNormalization(x, scale) b = LayerNormalization(z, scale)"),
    ],
)
def test_only_the_larger_of_two_like_layers_is_too_large_for_the_gpu(inputs, nodes):
    proto = model(f"({inputs}) => (a, b) {{ {nodes} }}", 17, scale=np.ones(4, np.float32))

    assert nodes_hit("gpu-dispatch-too-large", proto, backend="gpu-compute") == ["b"]
