"""What an Algorithm does to observations before the module, and to actions after it."""

import base64
import io
import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....checks import limits
from ....checks.errors import InputError, did_you_mean
from ....checks.text import first_few
from ...policies.normalizer import Normalizer
from ..pickles import describe, name_of
from ..spaces import Box, Composite, Discrete, Space, leaves, read_space
from .folders import Component

_PLUMBING = {
    *("AddObservationsFromEpisodesToBatch", "AddStatesFromEpisodesToBatch", "AddTimeDimToBatchAndZeroPad"),
    *("AgentToModuleMapping", "BatchIndividualItems", "NumpyToTensor", "WriteObservationsToEpisodes"),
    *("GetActions", "ListifyDataForVectorEnv", "ModuleToAgentUnmapping", "RemoveSingleTsTimeRankFromBatch"),
    *("TensorToNumpy", "UnBatchToIndividualItems"),
}
_SMALL_NUMBER = 1e-6


@dataclass
class Connectors:
    """In the order in which they apply."""

    observation_space: Space
    action_space: Space
    action_scaling: str
    before_flattening: Normalizer | None = None
    flattens: bool = False
    after_flattening: Normalizer | None = None


def read_connectors(algorithm: Component, seen: Space, acted: Space, agent: str | None) -> Connectors:
    """`seen` and `acted` are the module's own spaces."""
    runner = algorithm / "env_runner" if (algorithm / "env_runner").exists else algorithm
    before, after = runner / "env_to_module_connector", runner / "module_to_env_connector"
    if not before.exists:
        return _without_pipelines(algorithm, seen, acted)
    _, spaces, keywords = before.construction()
    steps = _steps(keywords, "FlattenObservations", "MeanStdFilter")
    observation_space, action_space = map(read_space, spaces)
    agent_id = None
    if any(name_of(kind).endswith(".AgentToModuleMapping") for kind, _, _ in keywords["connectors"]):
        assert isinstance(observation_space, Composite) and isinstance(action_space, Composite)
        agents = {key: (space, action_space.parts[key]) for key, space in observation_space.parts.items()}
        agent_id = _find_agent(agents, seen, acted, agent, steps)
        observation_space, action_space = agents[agent_id]
    elif agent is not None:
        raise InputError("--agent applies only to a multi-agent checkpoint")

    scaling = _steps(after.construction()[2], "NormalizeAndClipActions").get("NormalizeAndClipActions", {})
    connectors = Connectors(observation_space, action_space, _action_scaling(scaling))
    for name, settings in steps.items():
        if name == "MeanStdFilter":
            _add_filter(connectors, (before / name).state()[agent_id])
        elif not settings.get("agent_ids") or agent_id in settings["agent_ids"]:
            _add_flattening(connectors, settings.get("keys_to_remove") or ())
    return connectors


def _without_pipelines(algorithm: Component, seen: Space, acted: Space) -> Connectors:
    """Offline algorithms have no environment runner to save."""
    config = algorithm.construction()[1][0]
    if config.get("_env_to_module_connector") or config.get("_module_to_env_connector"):
        raise InputError("the algorithm has custom connectors, but the checkpoint does not hold them")
    return Connectors(seen, acted, _action_scaling(config))


def _action_scaling(settings: dict[str, Any]) -> str:
    return "rescale" if settings.get("normalize_actions") else "clip" if settings.get("clip_actions") else "none"


def _steps(pipeline: dict[str, Any], *supported: str) -> dict[str, dict[str, Any]]:
    """The connectors that change values, with their settings."""
    steps = {}
    for kind, _, settings in pipeline["connectors"]:
        name = name_of(kind).rpartition(".")[2] if name_of(kind).startswith("ray.rllib.connectors.") else None
        if name in _PLUMBING:
            continue
        if name not in supported or name in steps:
            raise InputError(
                f"the algorithm uses the connector {describe(kind)}, which mlcheck cannot put into a graph. To do "
                "that step in the game, copy the module's folder out of the checkpoint and convert the copy"
            )
        steps[name] = settings
    return steps


def _find_agent(
    agents: dict[Any, tuple[Space, Space]], seen: Space, acted: Space, typed: str | None, steps: dict[str, Any]
) -> Any:
    """Which agents use a module is decided by a function, which is not run. It need not be, if the spaces tell."""
    by_name = {str(key): key for key in agents}
    if typed is not None:
        if typed not in by_name:
            raise InputError(f"the checkpoint has no agent '{typed}'.{did_you_mean(typed, by_name)}")
        return by_name[typed]
    fitting = [key for key, (obs, act) in agents.items() if _flat_size(obs) == _flat_size(seen) and _alike(act, acted)]
    are_alike = all(_alike(agents[key][0], agents[fitting[0]][0]) for key in fitting)
    if len(fitting) == 1 or (fitting and are_alike and "MeanStdFilter" not in steps):
        return fitting[0]
    names = first_few([str(key) for key in fitting or agents], 12)
    raise InputError(f"the agents differ in their spaces or statistics: choose one of {names} with --agent")


def _flat_size(space: Space) -> int:
    parts = leaves(space, "").values()
    return sum(sum(part.sizes) if isinstance(part, Discrete) else math.prod(part.shape) for part in parts)


def _alike(one: Space, other: Space) -> bool:
    def outline(space: Space) -> dict[str, object]:
        parts = leaves(space, "").items()
        return {key: (part.low.tolist(), part.high.tolist()) if isinstance(part, Box) else part for key, part in parts}

    return outline(one) == outline(other)


def _add_flattening(connectors: Connectors, removed: Any) -> None:
    connectors.flattens = True
    if isinstance(space := connectors.observation_space, Composite):
        connectors.observation_space = Composite({key: part for key, part in space.parts.items() if key not in removed})
    parts = leaves(connectors.observation_space, "obs").values()
    if any(isinstance(part, Discrete) and not part.starts_at_zero for part in parts):
        raise InputError("discrete observations that do not start at 0 are not supported")


def _add_filter(connectors: Connectors, state: dict[str, Any]) -> None:
    space = connectors.observation_space
    if connectors.flattens:
        connectors.after_flattening = _normalizer(state)
    elif isinstance(space, Box) and space.dtype.kind == "f":
        connectors.before_flattening = _normalizer(state)
    else:
        raise InputError("a MeanStdFilter is supported only on a Box of floats, or after FlattenObservations")


def _normalizer(state: dict[str, Any]) -> Normalizer:
    (statistics,) = state["running_stats"]
    if statistics["num_pushes"] < 2:
        raise InputError("the MeanStdFilter in the checkpoint has no statistics: it was saved before any sampling")
    mean = _decode(statistics["mean_array"])
    spread = np.sqrt(np.maximum(_decode(statistics["sum_sq_diff_array"]) / (statistics["num_pushes"] - 1), 0))
    return Normalizer(
        mean if state["de_mean_to_zero"] else np.zeros_like(mean),
        spread + _SMALL_NUMBER if state["de_std_to_one"] else np.ones_like(mean),
        state["clip_by_value"] or math.inf,
    )


def _decode(text: str) -> np.ndarray:
    """A .npy file, compressed, in base64."""
    most = 16 * limits.OBSERVATION_ELEMENTS
    return np.load(io.BytesIO(zlib.decompressobj().decompress(base64.b64decode(text), most)), allow_pickle=False)
