"""Small policies for the tests of `compare`."""

import copy

import numpy as np
from onnx import numpy_helper
from support import model


def mlp():
    return model(
        """(float[batch, 4] obs) => (float[batch, 2] action) {
            [first] hidden = MatMul(obs, w1)
            [squash] squashed = Tanh(hidden)
            [second] action = MatMul(squashed, w2)
        }""",
        w1=(4, 300),  # Large enough to be passed to onnxruntime apart from the graph.
        w2=(300, 2),
    )


def sampler(opset=13):
    return model(
        """(float[batch, 4] obs) => (int64[batch, 1] action) {
            [head] logits = MatMul(obs, w)
            [sample] action = Multinomial<dtype = 7>(logits)
        }""",
        opset,
        w=(4, 3),
    )


def counter(state_in="recurrent_in", state_out="recurrent_out", gain=1.0):
    """Its state counts the steps of the episode, times `gain`."""
    return model(
        f"""(float[batch, 2] obs_0, float[batch, 2] "{state_in}")
            => (float[batch, 2] action, float[batch, 2] "{state_out}") {{
            [count] "{state_out}" = Add("{state_in}", gain)
            action = Add(obs_0, "{state_out}")
        }}""",
        gain=np.float32(gain),
    )


def scaled(proto, weight, factor):
    changed = copy.deepcopy(proto)
    (tensor,) = [tensor for tensor in changed.graph.initializer if tensor.name == weight]
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(factor), weight))
    return changed
