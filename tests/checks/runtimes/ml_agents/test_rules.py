import json

import numpy as np
import onnx
import pytest
from mlcheck.checks.graph import Graph
from mlcheck.checks.runtimes.ml_agents.loader import AgentModel
from support import findings, fired, inputs_for, mlcheck, model, run, saved, try_repair

SENTIS, BARRACUDA = "ml-agents-3.0.0", "ml-agents-2.0.1"
CONTINUOUS = {"version_number": 3.0, "memory_size": 0.0, "continuous_action_output_shape": 2.0}
DISCRETE = {"version_number": 3.0, "memory_size": 0.0, "discrete_action_output_shape": 4.0}
MASKED = "float[B, 4] obs_0, float[B, 4] action_masks"
CHOICE = "discrete_actions = ArgMax<axis=1>(obs_0)"


def agent(
    inputs="float[B, 2] obs_0",
    outputs="float[B, 2] continuous_actions",
    body="continuous_actions = Tanh(obs_0)",
    constants=CONTINUOUS,
    **weights,
):
    """A policy with ML-Agents' names. A constant is int64 if its value is an int."""
    types = {name: "float" if isinstance(value, float) else "int64" for name, value in constants.items()}
    declared = "".join(f", {types[name]}[1] {name}" for name in constants)
    stored = {name: np.array([value], types[name].replace("float", "float32")) for name, value in constants.items()}
    return model(f"({inputs}) => ({outputs}{declared}) {{ {body} }}", opset=11, **stored, **weights)


def without(constants, name):
    return {key: value for key, value in constants.items() if key != name}


def with_memory(inputs="float[B, 2] obs_0, float[B, 1, 8] recurrent_in", size=8.0, version=3.0):
    return agent(
        inputs,
        "float[B, 2] continuous_actions, float[B, 1, 8] recurrent_out",
        "continuous_actions = Tanh(obs_0) recurrent_out = Tanh(recurrent_in)",
        CONTINUOUS | {"memory_size": size, "version_number": version},
    )


def with_buffer(is_old):
    head = "t = Transpose<perm=[0, 2, 1]>(obs_0) x = Reshape(t, shape)" if is_old else "x = Identity(obs_0)"
    body = f"{head} e = Tanh(x) continuous_actions = ReduceMax<axes=[1], keepdims=0>(e)"
    return agent("float[B, 5, 2] obs_0", body=body, **({"shape": np.array([-1, 5, 2])} if is_old else {}))


def with_float_choice():
    body = "i = ArgMax<axis=1>(obs_0) discrete_actions = Cast<to=1>(i)"
    return agent(MASKED, "float[B, 1] discrete_actions", body, DISCRETE)


def with_integer_masks():
    body = "m = Cast<to=1>(action_masks) s = Mul(obs_0, m) discrete_actions = ArgMax<axis=1>(s)"
    return agent("float[B, 4] obs_0, int64[B, 4] action_masks", "int64[B, 1] discrete_actions", body, DISCRETE)


def only_deterministic():
    return agent(
        outputs="float[B, 2] deterministic_continuous_actions", body="deterministic_continuous_actions = Tanh(obs_0)"
    )


def for_one_agent(body="r = Reshape(obs_0, flat) continuous_actions = Tanh(r)"):
    return agent("float[1, 2, 1, 1] obs_0", "float[1, 2] continuous_actions", body, flat=np.array([1, 2]))


PLAIN = model("(float[B, 2] x) => (float[B, 2] y) { y = Tanh(x) }")
DISCRETE_AGENT = agent(MASKED, "int64[B, 1] discrete_actions", CHOICE, DISCRETE)
FAULTS = [
    ("not-an-agent-model", SENTIS, PLAIN, agent()),
    ("agent-constant-missing", BARRACUDA, agent(constants=without(CONTINUOUS, "memory_size")), agent()),
    ("agent-constant-missing", SENTIS, agent(constants=without(CONTINUOUS, "version_number")), agent()),
    ("agent-constant-type", SENTIS, agent(constants=CONTINUOUS | {"version_number": 3}), agent()),
    ("agent-format-unsupported", SENTIS, agent(constants=CONTINUOUS | {"version_number": 4.0}), agent()),
    ("agent-format-unsupported", BARRACUDA, with_memory(version=2.0), with_memory()),
    ("agent-input-unknown", BARRACUDA, agent("float[B, 2] obs_0, float[B, 2] goal"), agent()),
    ("agent-input-unknown", SENTIS, agent("float[B, 2] obs_0, float[B, 2] vector_observation"), agent()),
    ("agent-input-type", SENTIS, with_integer_masks(), DISCRETE_AGENT),
    ("agent-batch-fixed", SENTIS, for_one_agent(), agent()),
    ("agent-input-size-open", SENTIS, agent("float[B, N] obs_0"), agent()),
    ("agent-action-missing", SENTIS, only_deterministic(), agent()),
    ("agent-action-missing", SENTIS, agent(constants=CONTINUOUS | {"continuous_action_output_shape": 0.0}), agent()),
    ("agent-action-type", SENTIS, with_float_choice(), DISCRETE_AGENT),
    ("agent-memory-broken", SENTIS, agent(constants=CONTINUOUS | {"memory_size": 8.0}), with_memory()),
    ("agent-memory-broken", SENTIS, with_memory(size=16.0), with_memory()),
    (
        "agent-masks-ignored",
        SENTIS,
        agent("float[B, 4] obs_0", "int64[B, 1] discrete_actions", CHOICE, DISCRETE),
        DISCRETE_AGENT,
    ),
    ("buffer-layout-mismatch", SENTIS, with_buffer(is_old=True), with_buffer(is_old=False)),
    ("buffer-layout-mismatch", BARRACUDA, with_buffer(is_old=False), with_buffer(is_old=True)),
]


@pytest.mark.parametrize(("rule", "target", "faulty", "near_miss"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_rule_tells_the_fault_from_its_near_miss(rule, target, faulty, near_miss):
    assert fired(faulty, target) == {rule}
    assert fired(near_miss, target) == set()


def test_format_3_is_too_new_for_package_1():
    assert fired(agent(), "ml-agents-1.9") == fired(agent(), "ml-agents-1.8") == {"agent-format-unsupported"}


def test_barracuda_takes_constants_and_actions_of_any_type():
    assert fired(agent(constants=CONTINUOUS | {"version_number": 3}), BARRACUDA) == set()
    assert fired(with_float_choice(), BARRACUDA) == set()


def test_demands_are_notes_when_only_the_runtime_is_named():
    assert [(found.rule, found.severity) for found in findings(with_buffer(is_old=True), "sentis-2.1")] == [
        ("buffer-layout-mismatch", "note")
    ]
    assert findings(PLAIN, "sentis-2.1") == []


def convert(proto, target, folder):
    result = mlcheck(
        "convert", saved(proto, folder / "in.onnx"), "-t", target, "-o", folder / "out.onnx", "--format=json"
    )
    assert json.loads(result.stdout)["models"][0]["status"] == "converted", result.stdout
    converted = onnx.load(folder / "out.onnx")
    assert fired(converted, target) == set()
    return converted


@pytest.mark.parametrize("target", [SENTIS, BARRACUDA])
@pytest.mark.parametrize(("whole", "continuous", "branches"), [(with_memory(), 2, []), (DISCRETE_AGENT, 0, [4])])
def test_dropped_constants_are_restored_from_the_shapes(whole, continuous, branches, target, tmp_path):
    stripped = onnx.ModelProto.FromString(whole.SerializeToString())
    del stripped.graph.output[-3:], stripped.graph.initializer[:]

    restored = AgentModel(Graph(convert(stripped, target, tmp_path)))

    assert (restored.format_version, restored.continuous_size, restored.branch_sizes) == (3, continuous, branches)
    assert restored.memory_size == AgentModel(Graph(whole)).memory_size


@pytest.mark.parametrize(
    "faulty",
    [
        agent(constants=CONTINUOUS | {"version_number": 3}),
        with_float_choice(),
        with_integer_masks(),
        only_deterministic(),
    ],
)
def test_types_and_names_are_repaired_with_the_same_values(faulty, tmp_path):
    feed = inputs_for(faulty)

    converted = convert(faulty, SENTIS, tmp_path)

    results = run(converted, **{name: array.astype(np.float32) for name, array in feed.items()})
    for got, wanted in zip(results, run(faulty, **feed), strict=False):
        np.testing.assert_array_equal(got, wanted)


def test_a_fixed_batch_is_opened(tmp_path):
    obs = np.arange(6, dtype=np.float32).reshape(3, 2, 1, 1) / 6

    actions, *_ = run(convert(for_one_agent(), SENTIS, tmp_path), obs_0=obs)

    np.testing.assert_allclose(actions, np.tanh(obs.reshape(3, 2)), rtol=1e-5)


def test_a_stored_row_of_one_agent_is_repeated_for_each(tmp_path):
    body = "r = Reshape(obs_0, flat) both = Concat<axis=1>(r, blank) continuous_actions = MatMul(both, weights)"
    stored = {"flat": np.array([1, 2]), "blank": np.ones((1, 1), np.float32), "weights": np.ones((3, 2), np.float32)}
    single = agent("float[1, 2, 1, 1] obs_0", "float[1, 2] continuous_actions", body, **stored)

    actions, *_ = run(convert(single, SENTIS, tmp_path), obs_0=np.arange(6, dtype=np.float32).reshape(3, 2, 1, 1))

    assert actions.tolist() == [[2, 2], [6, 6], [10, 10]]


def test_a_batch_stays_fixed_if_the_agents_would_affect_each_other():
    coupled = for_one_agent("r = Reshape(obs_0, flat) m = ReduceMean(r) continuous_actions = Sub(r, m)")

    (finding,) = try_repair(coupled, SENTIS).findings

    assert "assumes a single agent" in finding.advice


@pytest.mark.parametrize(("is_old", "target"), [(True, SENTIS), (False, BARRACUDA)])
def test_a_moved_buffer_layout_equals_the_export_of_the_other_era(is_old, target, tmp_path):
    native = with_buffer(not is_old)
    feed = inputs_for(native)

    converted = convert(with_buffer(is_old), target, tmp_path)

    np.testing.assert_allclose(run(converted, **feed)[0], run(native, **feed)[0])


def test_no_file_suits_the_buffers_of_both_eras():
    assert "no one file" in try_repair(with_buffer(is_old=True), SENTIS, BARRACUDA).findings[0].advice


@pytest.mark.parametrize(
    ("target", "producer", "is_found"),
    [
        (BARRACUDA, "tf2onnx", True),
        (BARRACUDA, "keras2onnx", False),
        (SENTIS, "keras2onnx", True),
        ("ml-agents-4.1.0", "tf2onnx", False),
    ],
)
def test_names_with_tensorflows_suffix_are_found_only_where_the_importer_drops_it(target, producer, is_found):
    proto = agent()
    proto.producer_name = producer
    for part in (*proto.graph.output[1:], *proto.graph.initializer):
        part.name += ":0"

    assert ("not-an-agent-model" not in fired(proto, target)) == is_found
