"""From all observations to the encoding that the memory and the action heads read."""

import itertools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from ....checks.errors import InputError
from ....checks.graph import Value
from ....checks.text import bracketed
from ...policies.policy import Observation
from ...policies.writer import Writer
from ..layers import Layer, array, write_layer
from ..weights import Weights
from .attention import Attention
from .encoders import PROCESSORS, image_encoder, linear_encoder, vector_encoder

BODY = "network_body._body_endoder"  # the trainer's own spelling
_MOST_TO_TRY_AS_GOALS = 12


class Body(Layer):
    def __init__(self, weights: Weights, observations: Sequence[Observation], goals: Sequence[str]) -> None:
        super().__init__()
        self.encoders = {
            o.name: (image_encoder if o.image else vector_encoder)(weights, f"{PROCESSORS}.{index}")
            for index, o in enumerate(observations)
            if not o.is_buffer
        }
        buffers = {index: o.name for index, o in enumerate(observations) if o.is_buffer}
        self.buffer_names = list(buffers.values())
        self.attention = Attention(weights, list(buffers)) if buffers else None
        has_goals = weights.any_under(f"{BODY}.layers")
        self.layers = linear_encoder(weights, f"{BODY}.layers" if has_goals else f"{BODY}.seq_layers")
        self.generated = GeneratedLayer(weights, f"{BODY}.layers.{len(self.layers)}") if has_goals else None

        widths = {o.name: _encoded_width(self.encoders[o.name], o) for o in observations if not o.is_buffer}
        self._check_width(sum(widths.values()) + (self.attention.width if self.attention else 0))
        if goals and not self.generated:
            raise InputError("--goal does not apply: the policy treats goals like any other observation")
        self.goals = _find_goals(widths, self.generated.goal_width, goals) if self.generated else []

    def _check_width(self, given: int) -> None:
        first = self.layers[0] if self.layers else self.generated
        expected = getattr(first, "in_features", given)
        if given != expected:
            raise InputError(
                f"the observations encode to {given} values, but the network takes {expected}: "
                "give the shape of every sensor with --input-shape"
            )

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        encoded = {name: encoder(inputs[name]) for name, encoder in self.encoders.items()}
        parts = list(encoded.values())
        if self.attention:
            parts.append(self.attention(torch.cat(parts, 1) if parts else None, [inputs[n] for n in self.buffer_names]))
        x = self.layers(torch.cat(parts, 1))
        return self.generated(x, torch.cat([encoded[name] for name in self.goals], 1)) if self.generated else x

    def write(self, graph: Writer, x: Mapping[str, Value]) -> Value:
        encoded = {name: write_layer(encoder, graph, x[name]) for name, encoder in self.encoders.items()}
        parts = [graph.concat(list(encoded.values()), 1)] if encoded else []
        if self.attention:
            parts.append(
                self.attention.write(graph, parts[0] if parts else None, [x[name] for name in self.buffer_names])
            )
        hidden = write_layer(self.layers, graph, graph.concat(parts, 1))
        if not self.generated:
            return hidden
        return self.generated.write(graph, hidden, graph.concat([encoded[name] for name in self.goals], 1))


class GeneratedLayer(nn.Module):
    """A linear layer whose weights a hypernetwork computes from the goals, then swish."""

    def __init__(self, weights: Weights, prefix: str) -> None:
        super().__init__()
        self.bias, last = weights.take(f"{prefix}.bias"), weights.linear(f"{prefix}.hypernet.5")
        self.goal_width = weights.take(f"{prefix}.hypernet.0.weight").shape[1]
        self.in_features = last.out_features // len(self.bias)
        norm = nn.LayerNorm(last.in_features, elementwise_affine=False)
        self.hypernetwork = linear_encoder(weights, f"{prefix}.hypernet").extend([norm, last])
        self.swish = nn.SiLU()

    def forward(self, x: Tensor, goal: Tensor) -> Tensor:
        weight = self.hypernetwork(goal).unflatten(1, (self.in_features, -1))
        return self.swish(torch.einsum("bi,bio->bo", x, weight) + self.bias)

    def write(self, graph: Writer, x: Value, goal: Value) -> Value:
        weight = graph.rows(write_layer(self.hypernetwork, graph, goal), self.in_features, len(self.bias))
        product = graph.flat(graph.op("MatMul", graph.rows(x, 1, self.in_features), weight))
        return write_layer(self.swish, graph, graph.per_feature("Add", product, array(self.bias)))


def _encoded_width(encoder: nn.Module, observation: Observation) -> int:
    try:
        with torch.no_grad():
            return encoder(torch.zeros(observation.with_batch(1))).shape[1]
    except (RuntimeError, ValueError) as error:
        shape = bracketed(observation.with_batch("batch"))
        raise InputError(f"the shape {shape} of {observation.name} does not fit the weights of its encoder") from error


def _find_goals(widths: Mapping[str, int], goal_width: int, typed: Sequence[str]) -> list[str]:
    """The checkpoint holds only the goals' total width. Often just one choice of observations has that."""
    if typed:
        if not widths.keys() >= set(typed) or sum(widths[name] for name in set(typed)) != goal_width:
            raise InputError(f"--goal must name observations whose encodings have {goal_width} values in all")
        return [name for name in widths if name in typed]
    counts = range(1, len(widths) + 1) if len(widths) <= _MOST_TO_TRY_AS_GOALS else ()
    choices = (chosen for count in counts for chosen in itertools.combinations(widths, count))
    fitting = [chosen for chosen in choices if sum(widths[name] for name in chosen) == goal_width]
    if len(fitting) != 1:
        raise InputError("the checkpoint does not say which observations are goals: name each with --goal obs_N")
    return list(fitting[0])
