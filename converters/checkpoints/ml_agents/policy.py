"""A policy out of the trainer's state dict."""

from pathlib import Path

from torch import nn

from ....checks.errors import InputError
from ....checks.text import first_few
from ...policies.heads import Choice, Columns, Continuous, Head, Scaling
from ...policies.options import PolicyOptions
from ...policies.policy import Policy
from ..actor import Actor
from ..archives import read_torch_file
from ..formats import ml_agents_files
from ..layers import array
from ..weights import Weights
from .body import BODY, Body
from .observations import read_observations

_GAUSSIAN = "action_model._continuous_distribution"
_BRANCHES = "action_model._discrete_distribution.branches"
_NOT_FOR_ACTING = (
    *("version_number", "memory_size_vector", "continuous_act_size_vector", "discrete_act_size_vector"),
    *("is_continuous_int_deprecated", "act_size_vector_deprecated", "value_heads."),
    "network_body.processors.",  # the observation encoder's processors under a second name
)
_CLIPPED_AT_THREE = Scaling(1 / 3, 0, -1, 1)


def read_policy(path: Path, options: PolicyOptions) -> Policy:
    path = _choose_file(path, options.policy)
    weights = Weights(read_torch_file(path, trust_code=options.trust_code)["Policy"])
    if not weights.any_under(BODY):
        raise InputError("the checkpoint is from a trainer before 0.26, whose networks are not supported")
    observations, notes = read_observations(path, weights, options)
    body = Body(weights, observations, options.goal)
    memory = weights.lstm("network_body.lstm.lstm") if weights.any_under("network_body.lstm") else None
    outputs: dict[str, nn.Module] = {}
    heads: list[Head] = []
    if weights.any_under(_GAUSSIAN):
        heads.append(_continuous(weights, outputs))
    for index in weights.positions(_BRANCHES):
        name, logits = f"logits_{index}", weights.linear(f"{_BRANCHES}.{index}")
        outputs[name] = logits
        heads.append(Choice(name, (), Columns(name, logits.out_features), (logits.out_features,)))
    weights.check_all_used(*_NOT_FOR_ACTING)
    if "log_sigma" in outputs:
        notes.append("As in the trainer's own export of SAC, the deterministic action has no tanh and can exceed 1.")
    actor = Actor(observations, body, outputs, memory=memory)
    return Policy(actor, observations, heads, actor.states, is_maskable=True, notes=notes)


def _choose_file(path: Path, behavior: str | None) -> Path:
    files = {file.resolve().parent.name: file for file in (ml_agents_files(path) if path.is_dir() else [path])}
    if behavior in files or (behavior is None and len(files) == 1):
        return files[behavior or next(iter(files))]
    raise InputError(f"choose one of the behaviours {first_few(list(files), 12)} with --policy")


def _continuous(weights: Weights, outputs: dict[str, nn.Module]) -> Continuous:
    """Adds its layers to `outputs`. PPO and POCA learn one spread; SAC computes it, and squashes its samples."""
    outputs["mu"] = mu = weights.linear(f"{_GAUSSIAN}.mu")
    shape, mean = (mu.out_features,), Columns("mu", mu.out_features)
    if f"{_GAUSSIAN}.log_sigma" in weights:
        return Continuous("continuous", shape, mean, _CLIPPED_AT_THREE, array(weights.take(f"{_GAUSSIAN}.log_sigma")))
    outputs["log_sigma"] = weights.linear(f"{_GAUSSIAN}.log_sigma")
    return Continuous("continuous", shape, mean, Scaling(), Columns("log_sigma", mean.width), (-20, 2), "on samples")
