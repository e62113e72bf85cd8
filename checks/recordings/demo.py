"""Reads a .demo file: a header, the behaviour's parameters, then one message a step, each behind its length."""

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.proto import parse_length_prefixed

from .. import limits
from ..errors import InputError, blaming
from ..files import read_bytes
from ..text import bracketed
from .images import decode_image
from .messages import Behavior, Header, Step

_HEADER_BYTES = 33
_VERSIONS = (0, 1)
_UNCOMPRESSED, _PNG = 0, 1
_NOT_A_RECORDING = "this is not an ML-Agents recording, or its header is damaged"


@dataclass(frozen=True)
class Recording:
    """One agent's steps. Images are decoded when they are asked for, since a long recording would not fit in memory."""

    agents: list[Any]

    def __len__(self) -> int:
        return len(self.agents)

    @property
    def done(self) -> np.ndarray:
        """For each step, whether an episode ends with it."""
        return np.array([agent.done for agent in self.agents], bool)

    def observations(self, step: int) -> list[np.ndarray]:
        """One array for each sensor, in ML-Agents' order. PNG images come channels first; the rest as recorded."""
        arrays = []
        for sensor, observation in enumerate(self.agents[step].observations):
            with blaming(f"observation {sensor} of step {step + 1} is damaged"):
                arrays.append(_decode(observation))
        return arrays

    def allowed_actions(self, step: int) -> np.ndarray | None:
        """The action mask, with True for what is allowed; None if all is."""
        forbidden = self.agents[step].forbidden
        return ~np.array(forbidden, bool) if forbidden else None


def read_demo(path: Path) -> Recording:
    data = read_bytes(path, limits.INPUTS_FILE_BYTES)
    stream = io.BytesIO(data)
    header = _read(Header, stream, _NOT_A_RECORDING)
    if header.steps < 0 or stream.tell() > _HEADER_BYTES:
        raise InputError(_NOT_A_RECORDING)
    if header.version not in _VERSIONS:
        raise InputError(f"the recording has format version {header.version}; only 0 and 1 are known")
    if header.steps == 0:
        raise InputError("the recording has no steps by its header: it is damaged, or the recorder was not closed")
    if header.steps > limits.COMPARED_STEPS:
        raise InputError(f"the recording has more steps than the limit of {limits.COMPARED_STEPS:,}")
    stream.seek(_HEADER_BYTES)
    _read(Behavior, stream, "the recording is truncated or damaged before its first step")

    agents = []
    for step in range(1, header.steps + 1):
        damaged = f"the recording is truncated or damaged at step {step:,} of {header.steps:,}"
        agents.append(_read(Step, stream, damaged).agent)
        if not agents[-1].observations or _shapes(agents[-1]) != _shapes(agents[0]):
            raise InputError(f"{damaged}: observations are missing or change their shape")
    return Recording(agents)


def _read(message_class: Any, stream: io.BytesIO, problem: str) -> Any:
    try:
        message = parse_length_prefixed(message_class, stream)
    except (DecodeError, ValueError, OverflowError) as error:
        raise InputError(problem) from error
    if message is None:
        raise InputError(problem)
    return message


def _shapes(agent: Any) -> list[list[int]]:
    return [list(observation.shape) for observation in agent.observations]


def _decode(observation: Any) -> np.ndarray:
    shape = list(observation.shape)
    if not 1 <= len(shape) <= 3 or min(shape) < 0 or math.prod(shape) > limits.OBSERVATION_ELEMENTS:
        raise InputError(f"its shape {bracketed(shape[:8])} is not valid")
    if observation.compression == _PNG:
        return decode_image(observation.png, shape, list(observation.channel_mapping))
    if observation.compression != _UNCOMPRESSED:
        raise InputError(f"its compression type {observation.compression} is not known")
    values = np.array(observation.floats.values, np.float32)
    if values.size != math.prod(shape):
        raise InputError(f"it has {values.size:,} values for the shape {bracketed(shape)}")
    return values.reshape(shape)
