"""The part of each kind of policy that lies behind its features."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ....checks.errors import InputError
from ....checks.graph import Value
from ...policies.writer import Writer
from ..layers import Affine, Layer, array
from ..weights import Weights
from .settings import Settings

SCORES, LOG_STD = "scores", "log_std"
_SDE_EPSILON = 1e-6


@dataclass
class Parts:
    extractor: str
    """Where the weights of the features extractor are."""
    scores: nn.Module
    """Gives the mean, the logits or the Q values."""
    for_training: tuple[str, ...]
    trunk: nn.Module | None = None
    memory: nn.LSTM | None = None
    log_std: nn.Module | np.ndarray | None = None
    log_std_range: tuple[float, float] = (-np.inf, np.inf)
    squashes: bool = False
    samples: bool = True


def actor_critic(weights: Weights, settings: Settings, use_sde: bool) -> Parts:
    """PPO, A2C, TRPO and MaskablePPO. Before version 1.8 the two networks could begin with shared layers."""
    has_own_extractor = weights.any_under("pi_features_extractor")
    action_net = weights.linear("action_net")
    parts = Parts(
        "pi_features_extractor" if has_own_extractor else "features_extractor",
        action_net,
        ("features_extractor.", "vf_features_extractor.", "mlp_extractor.value_net.", "value_net."),
        settings.mlp("mlp_extractor.shared_net", nn.Tanh) + settings.mlp("mlp_extractor.policy_net", nn.Tanh),
        squashes=settings.get("squash_output", False),
    )
    use_expln = settings.get("use_expln", False)
    if "log_std" in weights:
        log_std = weights.take("log_std")
        parts.log_std = StateDependentLogStd(log_std, action_net, use_expln) if use_sde else array(log_std)
    return parts


def recurrent_actor_critic(weights: Weights, settings: Settings, use_sde: bool) -> Parts:
    lstm_settings = dict(settings.get("lstm_kwargs", {}))
    bias = lstm_settings.pop("bias", True)
    lstm_settings.pop("dropout", None)
    if changed := [name for name, value in lstm_settings.items() if value]:
        raise InputError(f"lstm_kwargs has a setting that mlcheck does not support: {changed[0]}")
    parts = actor_critic(weights, settings, use_sde)
    parts.memory = weights.lstm("lstm_actor", settings.get("n_lstm_layers", 1), bias=bias)
    parts.for_training += ("lstm_critic.", "critic.")
    return parts


def soft_actor_critic(weights: Weights, settings: Settings, _use_sde: bool) -> Parts:
    """SAC and TQC."""
    settings.get("n_quantiles", None)  # Only TQC's critics use it; asking marks it as known.
    return _squashed_gaussian(weights, settings, settings.mlp("actor.latent_pi", nn.ReLU))


def cross_q(weights: Weights, settings: Settings, _use_sde: bool) -> Parts:
    epsilon = settings.get("batch_norm_eps", 0.001)
    if not settings.get("batch_norm", True):
        return _squashed_gaussian(weights, settings, settings.mlp("actor.latent_pi", nn.ReLU))
    trunk = nn.Sequential()
    while f"actor.latent_pi.{len(trunk)}.ra_mean" in weights:
        names = ("ra_mean", "ra_var", "scale", "bias", "steps")
        mean, variance, scale, bias, _ = (weights.take(f"actor.latent_pi.{len(trunk)}.{name}") for name in names)
        factor = scale / (variance + epsilon).sqrt()
        trunk.append(Affine(factor, bias - mean * factor))
        if weights.any_under(f"actor.latent_pi.{len(trunk)}"):
            trunk.append(weights.linear(f"actor.latent_pi.{len(trunk)}"))
            trunk.append(settings.activation(f"actor.latent_pi.{len(trunk)}", nn.ReLU))
    return _squashed_gaussian(weights, settings, trunk)


def _squashed_gaussian(weights: Weights, settings: Settings, trunk: nn.Module) -> Parts:
    clip_mean, use_expln = settings.get("clip_mean", 2.0), settings.get("use_expln", False)
    use_sde = settings.get("use_sde", False)
    clips = use_sde and clip_mean > 0
    mean = weights.linear("actor.mu.0" if clips else "actor.mu")
    scores = nn.Sequential(mean, nn.Hardtanh(-clip_mean, clip_mean)) if clips else mean
    parts = Parts("actor.features_extractor", scores, ("critic.", "critic_target."), trunk, squashes=True)
    if use_sde:
        parts.log_std = StateDependentLogStd(weights.take("actor.log_std"), mean, use_expln)
    else:
        parts.log_std, parts.log_std_range = weights.linear("actor.log_std"), (-20, 2)
    return parts


def deterministic_actor(_weights: Weights, settings: Settings, _use_sde: bool) -> Parts:
    """TD3 and DDPG."""
    scores = settings.mlp("actor.mu", nn.ReLU, ends_linear=True)
    return Parts("actor.features_extractor", scores, ("actor_target.", "critic.", "critic_target."), squashes=True)


def q_network(_weights: Weights, settings: Settings, _use_sde: bool) -> Parts:
    scores = settings.mlp("q_net.q_net", nn.ReLU, ends_linear=True)
    return Parts("q_net.features_extractor", scores, ("q_net_target.",), samples=False)


def quantile_network(_weights: Weights, settings: Settings, _use_sde: bool) -> Parts:
    scores = settings.mlp("quantile_net.quantile_net", nn.ReLU, ends_linear=True)
    scores.append(MeanOfQuantiles(settings.get("n_quantiles", 200)))
    return Parts("quantile_net.features_extractor", scores, ("quantile_net_target.",), samples=False)


def random_search(_weights: Weights, settings: Settings, _use_sde: bool, *, is_linear: bool = False) -> Parts:
    """ARS."""
    scores = settings.mlp("action_net", nn.ReLU, ends_linear=True, bias=settings.get("with_bias", not is_linear))
    return Parts("features_extractor", scores, (), squashes=settings.get("squash_output", not is_linear), samples=False)


class StateDependentLogStd(Layer):
    """gSDE holds its noise for several steps. This is the spread that the noise has on any one of them."""

    def __init__(self, log_std: Tensor, mean: nn.Linear, use_expln: bool) -> None:
        super().__init__()
        std = torch.where((log_std > 0) & use_expln, log_std.clamp(min=0).log1p() + 1, log_std.exp())
        self.variances = std.square().expand(mean.in_features, mean.out_features)

    def forward(self, x: Tensor) -> Tensor:
        return (x.square() @ self.variances + _SDE_EPSILON).sqrt().log()

    def write(self, graph: Writer, x: Value) -> Value:
        variances = array(self.variances).T
        variance = graph.dense(graph.op("Mul", x, x), variances, np.full(len(variances), _SDE_EPSILON))
        return graph.op("Mul", graph.op("Log", variance), 0.5)


class MeanOfQuantiles(Layer):
    def __init__(self, quantiles: int) -> None:
        super().__init__()
        self.quantiles = quantiles

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), self.quantiles, -1).mean(1)

    def write(self, graph: Writer, x: Value) -> Value:
        return graph.flat(graph.reduce("ReduceMean", graph.rows(x, self.quantiles, x.size(1) // self.quantiles), [1]))


class BinaryScores(Layer):
    """Turns the logit of each yes-or-no action into a branch of two: 0 for no, and itself for yes."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([torch.zeros_like(x), x], 2).flatten(1)

    def write(self, graph: Writer, x: Value) -> Value:
        twice = graph.gather(x, np.arange(x.size(1)).repeat(2), 1)
        return graph.per_feature("Mul", twice, np.tile([0, 1], x.size(1)))
