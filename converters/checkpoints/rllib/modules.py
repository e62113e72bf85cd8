"""The networks that RLlib's default catalogs build from a `model_config`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ....checks.errors import InputError
from ....checks.graph import Value
from ....checks.text import first_few
from ...policies.writer import Writer
from ..activations import ACTIVATIONS
from ..layers import FlattenChannelsLast, Layer, SamePaddedConv, array, as_activation
from ..pickles import describe, name_of
from ..weights import Weights

_DEFAULTS = {
    "fcnet_activation": "tanh",
    "head_fcnet_activation": "relu",
    "conv_activation": "relu",
    "conv_filters": None,
    "use_lstm": False,
    "free_log_std": False,
    "log_std_clip_param": 20.0,
    "num_atoms": 1,
    "v_min": None,
    "v_max": None,
}
_WITHOUT_EFFECT = {
    # The weights show these.
    *("fcnet_hiddens", "fcnet_use_layernorm", "head_fcnet_hiddens", "head_fcnet_use_layernorm", "lstm_cell_size"),
    "vf_share_layers",
    # Only training reads these.
    *("max_seq_len", "fusionnet_hiddens", "fusionnet_activation", "double_q", "epsilon", "std_init", "twin_q"),
    *("num_actions", "n_critics", "n_quantiles", "top_quantiles_to_drop_per_net"),
    # No default module reads these: earlier actions and rewards reach it through a connector.
    *("lstm_use_prev_action", "lstm_use_prev_reward"),
    # This shifts all scores of a row alike.
    "dueling",
}
_SHORT_NAMES = {"swish": nn.SiLU, "silu": nn.SiLU, "relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU}
_DEFAULT_STRIDES = {96: (4, 2, 2), 84: (4, 2, 1), 64: (2, 2, 2, 2), 42: (2, 2, 1), 10: (2, 2)}
"""Of the convolutions for each size of square image."""
_LAYER_NORM_EPSILON = 0.001
_SQUASHED_LOG_STD_RANGE = (-5, 2)


@dataclass(frozen=True)
class Distribution:
    """How actions are drawn from a module's output."""

    free_log_std: np.ndarray | None = None
    """Learned apart from the network, whose output is then the mean alone."""
    log_std_range: tuple[float, float] = (-np.inf, np.inf)
    squashes: bool = False
    samples: bool = True


@dataclass(frozen=True)
class Layout:
    """Where a class of module keeps the parts that act."""

    encoders: tuple[str, ...]
    """It has one of these."""
    head: str
    for_training: tuple[str, ...]
    squashes: bool = False
    learns_q_values: bool = False


_PPO = Layout(("encoder.actor_encoder", "encoder.encoder"), "pi", ("vf.", "encoder.critic_encoder.", "_old_"))
_SAC = Layout(("pi_encoder",), "pi", ("qf", "target_qf", "vf"), squashes=True)
_LAYOUTS = {
    "ppo": _PPO,
    "appo": _PPO,
    "sac": _SAC,
    "cql": _SAC,
    "iql": _SAC,
    "tqc": _SAC,
    "dqn": Layout(("encoder",), "af", ("vf.", "_target_"), learns_q_values=True),
    "bc": Layout(("_encoder",), "_pi_head", ()),
}
_CLASSES = {
    f"ray.rllib.algorithms.{name}.torch.default_{name}_torch_rl_module.Default{name.upper()}TorchRLModule": layout
    for name, layout in _LAYOUTS.items()
}
_CATALOGS = {f"ray.rllib.algorithms.{name}.{name}_catalog.{name.upper()}Catalog" for name in _LAYOUTS}


def custom_class(kind: Any, keywords: dict[str, Any]) -> str | None:
    """The name of the module's class or of its catalog's, if that is not one of RLlib's defaults."""
    parts = ((kind, _CLASSES), (keywords["catalog_class"], _CATALOGS))
    return next((describe(part) for part, known in parts if name_of(part) not in known), None)


class Module:
    def __init__(self, kind: Any, keywords: dict[str, Any], weights: Weights) -> None:
        given = keywords["model_config"] or {}
        given = given if isinstance(given, dict) else given.state
        unknown = [name for name in given.keys() - _DEFAULTS.keys() - _WITHOUT_EFFECT if "_initializer" not in name]
        if unknown:
            raise InputError(f"model_config has settings that mlcheck does not know: {first_few(sorted(unknown))}")
        self.layout, self.config, self._weights = _CLASSES[name_of(kind)], _DEFAULTS | given, weights
        self._encoder = next(filter(weights.any_under, self.layout.encoders), self.layout.encoders[-1])

    def encoder(self, shape: tuple[int, ...]) -> nn.Module:
        """For observations of `shape`. It takes images channels-first, though RLlib's own are channels-last."""
        prefix = f"{self._encoder}.tokenizer.net" if self.config["use_lstm"] else f"{self._encoder}.net"
        if len(shape) == 3:
            return self._cnn(f"{prefix}.0.cnn", shape)
        return self._mlp(f"{prefix}.mlp", self.config["fcnet_activation"], ends_linear=False)

    def memory(self) -> nn.LSTM | None:
        return self._weights.lstm(f"{self._encoder}.lstm") if self.config["use_lstm"] else None

    def head(self) -> nn.Module:
        """Gives the inputs of the action distribution, or Q values, which may all be off by the same amount."""
        head = self._mlp(f"{self.layout.head}.net.mlp", self.config["head_fcnet_activation"], ends_linear=True)
        if self.config["num_atoms"] > 1 and self.layout.learns_q_values:
            atoms = torch.linspace(self.config["v_min"], self.config["v_max"], self.config["num_atoms"])
            head.append(ExpectedValues(atoms))
        return head

    def distribution(self) -> Distribution:
        if self.layout.squashes:
            return Distribution(log_std_range=_SQUASHED_LOG_STD_RANGE, squashes=True)
        limit = float(self.config["log_std_clip_param"])
        log_std = array(self._weights.take(f"{self.layout.head}.log_std")) if self.config["free_log_std"] else None
        return Distribution(log_std, (-limit, limit), samples=not self.layout.learns_q_values)

    def check_all_used(self) -> None:
        self._weights.check_all_used(*self.layout.for_training, f"{self.layout.head}.log_std_clip_param_const")

    def _mlp(self, prefix: str, activation: Any, *, ends_linear: bool) -> nn.Sequential:
        """Each linear layer may be followed by a LayerNorm, and then by the activation."""
        weights, layers = self._weights, nn.Sequential()
        last = max(weights.positions(prefix), default=0)
        while len(layers) <= last:
            layers.append(linear := weights.linear(f"{prefix}.{len(layers)}"))
            if ends_linear and len(layers) > last:
                break
            if self._is_layer_norm(f"{prefix}.{len(layers)}"):
                norm = nn.LayerNorm(linear.out_features, _LAYER_NORM_EPSILON)
                layers.append(weights.fill(norm, f"{prefix}.{len(layers)}"))
            layers.extend(self._activation(activation, f"{prefix}.{len(layers)}"))
        return layers

    def _is_layer_norm(self, prefix: str) -> bool:
        return f"{prefix}.bias" in self._weights and self._weights.take(f"{prefix}.weight").ndim == 1

    def _cnn(self, prefix: str, shape: tuple[int, ...]) -> nn.Sequential:
        filters = self.config["conv_filters"] or [(None, None, stride) for stride in _default_strides(shape)]
        layers, position = nn.Sequential(), 0
        for _, _, stride, *padding in filters:
            is_padded = padding in ([], ["same"])
            position += is_padded  # RLlib pads in a layer of its own
            conv = self._weights.conv(f"{prefix}.{position}", stride if isinstance(stride, int) else tuple(stride))
            activation = self._activation(self.config["conv_activation"], f"{prefix}.{position + 1}")
            layers.extend([SamePaddedConv(conv) if is_padded else conv, *activation])
            position += 1 + len(activation)
        return layers.append(FlattenChannelsLast())

    def _activation(self, given: Any, prefix: str) -> list[nn.Module]:
        name = name_of(given).rpartition(".")[2] if name_of(given).startswith("torch.nn.modules.") else given
        if name is None or (isinstance(name, str) and name.lower() == "linear"):
            return []
        kind = isinstance(name, str) and (ACTIVATIONS.get(name) or _SHORT_NAMES.get(name.lower()))
        if not kind or kind in (nn.Softmax, nn.LogSoftmax):
            raise InputError(f"the activation {describe(given)} is not supported")
        return [as_activation(self._weights.fill(kind(), prefix))]


def _default_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    for size, strides in _DEFAULT_STRIDES.items():
        if (size, size) in (shape[:2], shape[1:]):
            return strides
    raise InputError("model_config has no conv_filters, and RLlib has no default for images of this size")


class ExpectedValues(Layer):
    """Distributional DQN: the mean of each action's distribution over `atoms`."""

    def __init__(self, atoms: Tensor) -> None:
        super().__init__()
        self.atoms = atoms

    def forward(self, x: Tensor) -> Tensor:
        return (x.reshape(len(x), -1, len(self.atoms)).softmax(2) * self.atoms).sum(2)

    def write(self, graph: Writer, x: Value) -> Value:
        probabilities = graph.op("Softmax", graph.rows(x, len(self.atoms)), axis=1)
        return graph.rows(graph.dense(probabilities, array(self.atoms)[None]), x.size(1) // len(self.atoms))
