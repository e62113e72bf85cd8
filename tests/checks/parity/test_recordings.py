"""ML-Agents' .demo files."""

import io
import json
import random

import numpy as np
import pytest
from google.protobuf.proto import serialize_length_prefixed
from mlcheck.checks.errors import InputError
from mlcheck.checks.recordings import read_demo
from mlcheck.checks.recordings.messages import Behavior, Header, Step
from PIL import Image
from policies import counter
from support import model

PIXELS = np.arange(2 * 4 * 6, dtype=np.uint8).reshape(2, 4, 6) * 5


def demo(path, *agents, version=1):
    stream = io.BytesIO()
    serialize_length_prefixed(Header(version=version, name=b"Test", steps=len(agents)), stream)
    stream.seek(33)
    for message in (Behavior(), *(Step(agent=agent) for agent in agents)):
        serialize_length_prefixed(message, stream)
    path.write_bytes(stream.getvalue())
    return path


def vector(*values):
    return {"shape": [len(values)], "floats": {"values": values}}


def image(shape, stored=3, **fields):
    files = io.BytesIO()
    for first in range(0, stored, 3):
        Image.fromarray(PIXELS[..., first : first + 3]).save(files, "PNG")
    return {"shape": shape, "compression": 1, "png": files.getvalue(), **fields}


@pytest.mark.parametrize(
    ("observation", "expected"),
    [
        (image([2, 4, 3]), PIXELS[..., :3]),
        (image([3, 2, 4]), PIXELS[..., :3]),
        (image([2, 4, 1]), PIXELS[..., :3].mean(2, keepdims=True)),
        (image([5, 2, 4], stored=6), PIXELS[..., :5]),
        (image([2, 2, 4], stored=6, channel_mapping=[0, 0, 0, 1, -1, -1]), PIXELS[..., [1, 3]]),
    ],
)
def test_png_observations_come_channels_first(tmp_path, observation, expected):
    (decoded,) = read_demo(demo(tmp_path / "a.demo", {"observations": [observation]})).observations(0)

    np.testing.assert_allclose(decoded, expected.transpose(2, 0, 1) / 255, atol=1e-6)


def test_a_replay_resets_memory_after_done(compare, tmp_path):
    path = demo(tmp_path / "a.demo", *({"observations": [vector(0, 0)], "done": done} for done in (0, 1, 0, 0, 1)))

    rollout = compare(counter(), counter(gain=2), "--inputs", path)["rollouts"][0]

    assert [step["state_max_abs"] for step in rollout["steps"]] == [1, 2, 1, 2, 3]
    assert rollout["resets"] == 2


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("float[n, 2] obs_0, float[n, 1] obs_2", {"obs_0": [1, 2], "obs_2": [3]}),
        ("float[n, 3] vector_observation", {"vector_observation": [1, 2, 3]}),
        ("float[n, 3, 2, 4] visual_observation_0", {"visual_observation_0": PIXELS[..., :3].transpose(2, 0, 1) / 255}),
        ("uint8[n, 2, 4, 3] obs_1", {"obs_1": PIXELS[..., :3]}),
        ("float[n, 2] obs_0, float[n, 2] action_masks", {"obs_0": [1, 2], "action_masks": [0, 1]}),
    ],
)
def test_observations_and_masks_reach_their_inputs(compare, tmp_path, inputs, expected):
    agent = {"observations": [vector(1, 2), image([2, 4, 3]), vector(3)], "forbidden": [True, False]}
    proto = model(
        f"({inputs}) => (float y) {{ f = Cast<to = 1>({next(iter(expected))}) y = ReduceSum<keepdims = 0>(f) }}"
    )
    saved = tmp_path / "reference.json"

    compare(proto, "--inputs", demo(tmp_path / "a.demo", agent), "--save-reference", saved, "-t", "sentis-2.1")

    fed = {tensor["name"]: tensor["data"] for tensor in json.loads(saved.read_text())["cases"][0]["inputs"]}
    for name, values in expected.items():
        np.testing.assert_allclose(fed[name], np.ravel(values), atol=1e-6)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (vector(1, 2, 3), "input 'obs_0' has the shape [batch, 2], but each recorded step has [3]"),
        (vector(1) | {"shape": [2]}, "observation 0 of step 1 is damaged: it has 1 values"),
        (image([9, 9, 3]), "its PNG data, 4 by 2, does not fit [9, 9, 3]"),
        (image([2, 4, 3]) | {"png": b"\x89PNG"}, "not a whole PNG"),
        (image([2**20, 2**20, 3]), "is not valid"),
    ],
)
def test_an_observation_that_cannot_be_used_is_named(refusal, tmp_path, observation, message):
    error = refusal(counter(), "--inputs", demo(tmp_path / "bad.demo", {"observations": [observation]}))

    assert "bad.demo: " in error
    assert message in error


def test_masks_are_known_with_tensorflows_suffix_too(compare, tmp_path):
    proto = model('(float[n, 2] x, float[n, 2] "action_masks:0") => (float[n, 2] y) { y = Mul(x, "action_masks:0") }')
    agent, saved = {"observations": [vector(1, 2)], "forbidden": [True, False]}, tmp_path / "reference.json"

    compare(proto, "--inputs", demo(tmp_path / "a.demo", agent), "--save-reference", saved, "-t", "sentis-2.1")

    assert json.loads(saved.read_text())["cases"][0]["outputs"][0]["data"] == [0, 2]


def test_a_missing_sensor_is_named(refusal, tmp_path):
    proto = model("(float[n, 1] obs_0, float[n, 1] obs_1) => (float[n, 1] y) { y = Add(obs_0, obs_1) }")

    assert "nothing for input 'obs_1'" in refusal(
        proto, "--inputs", demo(tmp_path / "a.demo", {"observations": [vector(1)]})
    )


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="format version 2"):
        read_demo(demo(tmp_path / "a.demo", {"observations": [vector(1)]}, version=2))


def test_a_recording_that_is_cut_anywhere_is_refused(tmp_path):
    path = demo(tmp_path / "a.demo", *[{"observations": [vector(1, 2)]}] * 3)
    whole = path.read_bytes()

    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"empty|truncated|damaged"):
            read_demo(path)


def test_a_mutated_recording_is_read_or_refused(tmp_path):
    path = demo(
        tmp_path / "a.demo", *[{"observations": [vector(1, 2), image([2, 4, 3], channel_mapping=[0, 1, 2])]}] * 2
    )
    whole, chance, refused = path.read_bytes(), random.Random(0), 0

    for _ in range(1000):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        path.write_bytes(data)
        try:
            recording = read_demo(path)
            assert all(recording.observations(step) for step in range(len(recording)))
        except InputError:
            refused += 1

    assert 0 < refused < 1000
