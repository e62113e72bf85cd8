"""A model as ML-Agents' loader reads it: by the names of its inputs and outputs, and by a few constants."""

import re
from dataclasses import dataclass
from functools import cached_property

from ...graph import Graph, Value
from ...numeric import INT32_MAX

OBSERVATION = re.compile(r"obs_\d+|vector_observation|visual_observation_\d+")
CONTINUOUS, DISCRETE, LEGACY_ACTION = "continuous_actions", "discrete_actions", "action"
SHAPE_CONSTANTS = {
    CONTINUOUS: "continuous_action_output_shape",
    DISCRETE: "discrete_action_output_shape",
    LEGACY_ACTION: "action_output_shape",
}
CONSTANTS = ("version_number", "memory_size", *SHAPE_CONSTANTS.values(), "is_continuous_control")


@dataclass(frozen=True)
class AgentModel:
    graph: Graph

    @cached_property
    def inputs(self) -> dict[str, Value]:
        return {_unity_name(value): value for value in self.graph.inputs}

    @cached_property
    def outputs(self) -> dict[str, Value]:
        return {_unity_name(value): value for value in self.graph.outputs}

    @property
    def observations(self) -> dict[str, Value]:
        return {name: value for name, value in self.inputs.items() if OBSERVATION.fullmatch(name)}

    @property
    def is_meant_for_agents(self) -> bool:
        """Whether it carries any of the names that only ML-Agents uses."""
        return any(name in self.outputs for name in CONSTANTS) or not self.has_legacy_actions

    @property
    def has_legacy_actions(self) -> bool:
        """Whether the loader falls back to the single output `action`."""
        return not self.shape_constants

    def has_actions(self, kind: str) -> bool:
        """The loader matches part of the name, so the deterministic output counts too."""
        return any(kind in name for name in self.outputs)

    @property
    def shape_constants(self) -> list[str]:
        """The names of the constants that give the sizes of its continuous and discrete actions."""
        return [SHAPE_CONSTANTS[kind] for kind in (CONTINUOUS, DISCRETE) if self.has_actions(kind)]

    @property
    def recurrent_width(self) -> int:
        """The size of the state that it takes, whatever `memory_size` says."""
        return self.inputs["recurrent_in"].size(-1) if "recurrent_in" in self.inputs else 0

    def constant(self, name: str) -> list[int] | None:
        value = self.outputs.get(name)
        array = None if value is None else value.constant
        if array is None or array.dtype.kind not in "biuf" or not (abs(array.astype(float)) < INT32_MAX + 1).all():
            return None
        return [int(entry) for entry in array.ravel()] or None

    def number(self, name: str) -> int | None:
        entries = self.constant(name)
        return entries[0] if entries else None

    @property
    def format_version(self) -> int | None:
        return self.number("version_number")

    @property
    def memory_size(self) -> int:
        return self.number("memory_size") or 0

    @property
    def continuous_size(self) -> int:
        if self.has_legacy_actions:
            return (self.number("is_continuous_control") and self.number(SHAPE_CONSTANTS[LEGACY_ACTION])) or 0
        return self.number(SHAPE_CONSTANTS[CONTINUOUS]) or 0

    @property
    def branch_sizes(self) -> list[int]:
        """The size of each discrete branch. Format 2 stores only their sum, as one entry."""
        if self.has_legacy_actions and self.number("is_continuous_control"):
            return []
        sizes = self.constant(SHAPE_CONSTANTS[LEGACY_ACTION if self.has_legacy_actions else DISCRETE])
        return [size for size in sizes or [] if size > 0]


def _unity_name(value: Value) -> str:
    """Without TensorFlow's suffix. `not-an-agent-model` reports an importer that keeps it."""
    return value.name.removesuffix(":0")
