import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from mlcheck.converters import repair
from mlcheck.converters.rewrites.registry import Rewrite
from mlcheck.fixtures.policies import BUNDLED
from support import fired, inputs_for, mlcheck, model, run, saved

TARGET = ("--target", "sentis-2.1")
OUTPUT = Path("policy.sentis-2.1.onnx")
GAUSSIAN = """(float[batch, 4] obs) => (float[batch, 4] action) {
    mean = Tanh(obs)
    noise = RandomNormalLike(mean)
    scaled = Mul(noise, std)
    action = Add(mean, scaled)
}"""


@pytest.fixture(autouse=True)
def policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(BUNDLED, "policy.onnx"))


def convert(*arguments):
    result = mlcheck("convert", *arguments, "--format", "json")
    return json.loads(result.stdout)["models"][0] | {"exit": result.exit_code}


def files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def test_without_a_path_the_folder_is_converted_and_verified(policy):
    result = mlcheck("convert", *TARGET)

    before, after = onnx.load(policy), onnx.load(OUTPUT)
    feed = inputs_for(before)
    assert result.exit_code == 0
    assert "largest difference" in result.stdout
    assert fired(after, "sentis-2.1") == set()
    assert (after.graph.input, after.graph.output) == (before.graph.input, before.graph.output)
    np.testing.assert_allclose(run(after, **feed), run(before, **feed), atol=1e-6)


def test_the_output_records_its_origin(policy):
    entry = convert(policy, *TARGET)

    assert {item.key: item.value for item in onnx.load(OUTPUT).metadata_props} == {
        "mlcheck.source_sha256": hashlib.sha256(policy.read_bytes()).hexdigest(),
        "mlcheck.target": "sentis-2.1.3",
        "mlcheck.rewrites": entry["rewrites"][0]["id"],
    }
    assert len(entry["verification"]["batch_sizes"]) > 1


@pytest.mark.parametrize("options", [[], ["--simplify"], ["--random", "mean"]])
def test_converting_twice_changes_nothing_and_gives_the_same_bytes(policy, options):
    convert(policy, *TARGET, *options, "-o", "a.onnx")
    convert(policy, *TARGET, *options, "-o", "b.onnx")

    assert convert("a.onnx", *TARGET, *options, "-o", "c.onnx")["status"] == "unchanged"
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes() == Path("c.onnx").read_bytes()


def test_a_model_that_needs_nothing_is_not_written(policy):
    entry = convert(policy, "--target", "sentis-2.4.0")

    assert (entry["status"], entry["output"], entry["exit"], files()) == ("unchanged", None, 0, ["policy.onnx"])


def test_a_copy_of_an_unchanged_model_brings_its_external_weights(policy):
    onnx.save(onnx.load(policy), "split.onnx", save_as_external_data=True, location="weights", size_threshold=0)

    assert convert("split.onnx", "--target", "sentis-2.4.0", "-o", "elsewhere/copy.onnx")["status"] == "unchanged"
    assert [tensor.raw_data for tensor in onnx.load("elsewhere/copy.onnx").graph.initializer] == [
        tensor.raw_data for tensor in onnx.load(policy).graph.initializer
    ]


def test_a_dry_run_lists_the_rewrites_and_writes_nothing(policy):
    entry = convert(policy, *TARGET, "--dry-run")

    assert (entry["status"], len(entry["rewrites"]), files()) == ("converted", 1, ["policy.onnx"])


def test_nothing_is_overwritten_without_force(policy):
    OUTPUT.write_text("mine")

    entry = convert(policy, *TARGET)

    assert (entry["status"], entry["exit"], OUTPUT.read_text()) == ("failed", 2, "mine")
    assert "--force" in entry["error"]
    assert convert(policy, *TARGET, "--force")["status"] == "converted"


def test_not_even_force_overwrites_an_input_or_another_result(policy):
    Path("other").mkdir()
    shutil.copy(policy, "other")

    onto_input = mlcheck("convert", policy, *TARGET, "-o", policy, "--force")
    onto_result = mlcheck("convert", policy, "other/policy.onnx", *TARGET, "--output-dir", "out", "--force")

    assert (onto_input.exit_code, onto_result.exit_code, files()) == (2, 2, ["other/policy.onnx", "policy.onnx"])
    assert policy.read_bytes() == BUNDLED.read_bytes()


def test_an_output_folder_mirrors_the_folder_that_was_searched(policy):
    Path("runs/second").mkdir(parents=True)
    shutil.copy(policy, "runs/second")
    policy.rename("runs/policy.onnx")

    assert mlcheck("convert", "runs", *TARGET, "--output-dir", "out").exit_code == 0
    assert files()[:2] == ["out/policy.sentis-2.1.onnx", "out/second/policy.sentis-2.1.onnx"]


def test_in_place_keeps_the_meta_file_and_every_backup(policy):
    Path("policy.onnx.meta").write_text("guid: 1")
    Path("policy.onnx~").write_text("an older backup")

    entry = convert(policy, *TARGET, "--in-place")

    assert (entry["output"], entry["backup"]) == ("policy.onnx", "policy.onnx.2~")
    assert Path(entry["backup"]).read_bytes() == BUNDLED.read_bytes()
    assert (Path("policy.onnx.meta").read_text(), Path("policy.onnx~").read_text()) == ("guid: 1", "an older backup")
    assert fired(onnx.load(policy), "sentis-2.1") == set()


def test_outside_a_project_a_target_is_asked_for(policy):
    result = mlcheck("convert", policy)

    assert result.exit_code == 2
    assert "--target" in result.stderr


def test_a_repair_that_changes_the_policy_is_not_written(policy, monkeypatch):
    wrong = Rewrite(
        "wrong", "", frozenset(), frozenset(), False, False, lambda node, site: site.op("Add", *node.inputs)
    )
    monkeypatch.setattr(repair, "rewrites_for", lambda rule, op: [wrong])

    entry = convert(policy, *TARGET)

    assert (entry["status"], entry["exit"], files()) == ("failed", 1, ["policy.onnx"])
    assert "does not match the original" in entry["reason"]


def test_outputs_cuts_away_what_cannot_be_repaired():
    text = "(float[batch, 4] x) => (float[N] kinds) { scores = Tanh(x) kinds = Unique(scores) }"
    path = saved(model(text), "tail.onnx")

    failed = convert(path, *TARGET)
    cut = convert(path, *TARGET, "--outputs", "scores")

    assert (failed["status"], failed["exit"], failed["findings"][0]["nodes"]) == ("failed", 1, ["kinds"])
    assert [node.op_type for node in onnx.load(cut["output"]).graph.node] == ["Tanh"]
    assert "Did you mean 'scores'" in convert(path, *TARGET, "--outputs", "score")["error"]


def test_a_repair_that_needs_a_size_says_which_and_takes_it():
    text = "(float[steps, batch, 3] x) => (float[steps, 1, batch, 2] y) { y = GRU<hidden_size=2>(x, w, r) }"
    path = saved(model(text, w=(1, 6, 3), r=(1, 6, 2)), "gru.onnx")

    advice = convert(path, *TARGET)["findings"][0]["advice"]
    pinned = convert(path, *TARGET, "--input-shape", "x=4,batch,3")

    assert "steps" in advice
    assert "--input-shape" in advice
    dims = onnx.load(pinned["output"]).graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == [4, "batch", 3]
    assert "does not fit" in convert(path, *TARGET, "--input-shape", "x=4,batch,5")["error"]


def test_several_targets_give_one_file_for_all():
    text = "(float[batch, 4] x) => (float[batch, 4] y) { m = Mish(x) s = Sigmoid(m) y = Mul(k, s) }"

    entry = convert(saved(model(text, opset=18, k=(4,)), "m.onnx"), *TARGET, "--target", "barracuda-2.0")

    converted = onnx.load("m.sentis-2.1+barracuda-2.0.onnx")
    assert entry["status"] == "converted"
    assert fired(converted, "sentis-2.1") | fired(converted, "barracuda-2.0") == set()


@pytest.mark.parametrize(("mode", "factor"), [("identity", 1.5), ("mean", 1.0)])
def test_identity_and_mean_are_different_ways_to_remove_noise(mode, factor):
    obs = np.array([[-1, 0, 0.5, 2]], np.float32)

    entry = convert(saved(model(GAUSSIAN, std=np.float32(0.5)), "g.onnx"), *TARGET, "--random", mode)

    np.testing.assert_allclose(run(onnx.load(entry["output"]), obs=obs)[0], factor * np.tanh(obs), rtol=1e-5)
    assert ("is not the mean" in entry["rewrites"][0]["summary"]) == (mode == "identity")


def test_the_mean_of_a_choice_is_the_most_likely_class():
    text = "(float[batch, 3] logits) => (int32[batch, 2] action) { action = Multinomial<sample_size=2>(logits) }"

    entry = convert(saved(model(text), "c.onnx"), *TARGET, "--random", "mean")

    logits = np.array([[0, 1, 0.9], [3, 1, 2]], np.float32)
    np.testing.assert_array_equal(run(onnx.load(entry["output"]), logits=logits)[0], [[1, 1], [0, 0]])


def test_simplify_folds_and_keeps_an_unused_input():
    text = "(float[batch, 4] x, float[batch, 1] unused) => (float[batch, 4] y) { e = Exp(k) y = Add(x, e) }"
    before = model(text, k=(4,))

    after = onnx.load(convert(saved(before, "s.onnx"), *TARGET, "--simplify")["output"])

    assert [node.op_type for node in after.graph.node] == ["Add"]
    assert (after.graph.input, after.graph.output) == (before.graph.input, before.graph.output)


@pytest.mark.parametrize(("last_step", "moved"), [("MatMul(last, w)", ["unity-layout-changed"]), ("Mish(last)", [])])
def test_a_repair_that_moves_a_tensor_in_barracuda_says_so(last_step, moved):
    text = f"""(float[batch, 3, 5, 6] image) => (float[] y) {{
        features = Conv(image, filters)
        last = Transpose<perm=[0, 2, 3, 1]>(features)
        y = {last_step}
    }}"""

    entry = convert(saved(model(text, opset=18, filters=(4, 3, 1, 1), w=(4, 2)), "m.onnx"), "-t", "barracuda-3.0")

    assert entry["status"] == "converted"
    assert [finding["rule"] for finding in entry["findings"] if "layout" in finding["rule"]] == moved


def test_an_output_that_nothing_computes_is_dropped_only_on_request():
    whole = model("(float[batch, 4] x) => (float[batch, 4] y) { y = Relu(x) }")
    listed = model("(float[batch, 4] x) => (float[batch, 4] y, float[1] memory_size) { y = Relu(x) }")

    entry = convert(saved(listed, "m.onnx"), "--target", "sentis-1.2", "--outputs", "y")

    assert convert("m.onnx", "--target", "sentis-1.2", "--force")["status"] == "failed"
    assert (fired(listed, "sentis-1.2"), fired(listed, "sentis-2.1")) == ({"undefined-output"}, set())
    assert (fired(whole, "sentis-1.2"), onnx.load(entry["output"]).graph.output) == (set(), whole.graph.output)
