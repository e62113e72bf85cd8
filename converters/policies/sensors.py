"""How a policy's observations are spread over ML-Agents' sensors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...checks.errors import InputError, did_you_mean
from ...checks.graph import Value
from ...checks.text import bracketed
from .policy import Arrays, Observation
from .writer import Port, Writer

_SLICE = re.compile(r"(.*)\[(\d{0,9}):(\d{0,9})\]")


@dataclass(frozen=True)
class Part:
    """A run of the values of one observation."""

    observation: Observation
    start: int
    stop: int

    def __str__(self) -> str:
        is_whole = self.stop - self.start == self.observation.size
        return self.observation.name + ("" if is_whole else f"[{self.start}:{self.stop}]")


@dataclass(frozen=True)
class Sensor:
    """A vector of one or more parts, or one whole image or buffer."""

    name: str
    parts: tuple[Part, ...]

    @property
    def port(self) -> Port:
        observation = self.parts[0].observation
        if _is_vector(observation):
            return Port(self.name, (sum(part.stop - part.start for part in self.parts),))
        return Port(self.name, observation.shape_for(False))

    def __str__(self) -> str:
        parts = " + ".join(map(str, self.parts))
        return f"{self.name} {bracketed(self.port.shape)}" + ("" if parts == self.name else f" is {parts}")


@dataclass(frozen=True)
class Sensors:
    sensors: tuple[Sensor, ...]
    scrambles_buffers: bool
    """Under Barracuda, ML-Agents writes an [entities, features] buffer as `buffer.reshape(features, entities).T`."""

    def write(self, graph: Writer) -> dict[str, Value]:
        """The observations, out of the sensors' inputs."""
        observations: dict[str, Value] = {}
        pieces: dict[str, list[tuple[Part, Value]]] = {}
        for sensor in self.sensors:
            x, offset = graph.inputs[sensor.name], 0
            for part in sensor.parts:
                if _is_vector(part.observation):
                    piece = graph.columns(x, offset, offset := offset + part.stop - part.start)
                    pieces.setdefault(part.observation.name, []).append((part, piece))
                else:
                    observations[part.observation.name] = self._write_whole(graph, part.observation, x)
        for name, found in pieces.items():
            found.sort(key=lambda pair: pair[0].start)
            joined = graph.concat([piece for _, piece in found], 1)
            observations[name] = graph.rows(joined, *found[0][0].observation.shape)
        return observations

    def readings(self, observations: Arrays) -> Arrays:
        """What the sensors hold when the policy is to see `observations`."""
        return {
            sensor.name: np.concatenate(
                [self._reading(part, observations) for part in sensor.parts], 1, dtype="float32"
            )
            for sensor in self.sensors
        }

    def _write_whole(self, graph: Writer, observation: Observation, x: Value) -> Value:
        if observation.image:
            x = graph.per_feature("Mul", x, observation.image.white)
            return graph.transpose(x, (0, 2, 3, 1)) if observation.image.channels_last else x
        if self.scrambles_buffers:
            return graph.barrier(graph.reshape(graph.transpose(x, (0, 2, 1)), [-1, *observation.shape]))
        return x

    def _reading(self, part: Part, observations: Arrays) -> np.ndarray:
        observation = part.observation
        values = observations[observation.name]
        if observation.image:
            return values.transpose(observation.axes_for(False)) / observation.image.white
        if not observation.is_buffer:
            return values.reshape(len(values), -1)[:, part.start : part.stop]
        entities, features = observation.shape
        return values.reshape(-1, features, entities).transpose(0, 2, 1) if self.scrambles_buffers else values


def arrange_sensors(observations: Sequence[Observation], typed: str | None) -> tuple[Sensor, ...]:
    """The sensors that `--sensors` lists, or else one for each observation."""
    if typed is None:
        groups = [[Part(observation, 0, observation.size)] for observation in observations]
    else:
        groups = _Parser(observations).parse(typed)
        _check_groups(groups, observations)
    return tuple(Sensor(f"obs_{index}", tuple(parts)) for index, parts in enumerate(groups))


def _is_vector(observation: Observation) -> bool:
    return not (observation.image or observation.is_buffer)


class _Parser:
    def __init__(self, observations: Sequence[Observation]) -> None:
        self._by_name = {o.name.removeprefix("obs_"): o for o in observations} | {o.name: o for o in observations}
        self._uncounted = [Part(o, 0, o.size) for o in observations if _is_vector(o)]
        self._total = sum(part.stop for part in self._uncounted)

    def parse(self, typed: str) -> list[list[Part]]:
        return [
            [part for word in sensor.split("+") for part in self._parts(word.strip())] for sensor in typed.split(",")
        ]

    def _parts(self, word: str) -> list[Part]:
        if word.isdecimal() and len(word) < 10 and int(word) > 0:
            return self._next_values(int(word))
        sliced = _SLICE.fullmatch(word)
        name = sliced[1] if sliced else word
        if not (observation := self._by_name.get(name)):
            known = dict.fromkeys(o.name for o in self._by_name.values())
            raise InputError(
                f"--sensors names '{name}', but the observations are {', '.join(known)}.{did_you_mean(name, known)}"
            )
        start, stop = (int(sliced[2] or 0), int(sliced[3] or observation.size)) if sliced else (0, observation.size)
        if not start < stop <= observation.size:
            raise InputError(f"--sensors takes '{word}', but {observation.name} has {observation.size} values")
        return [Part(observation, start, stop)]

    def _next_values(self, count: int) -> list[Part]:
        parts = []
        while count:
            if not self._uncounted:
                raise InputError(f"the sizes in --sensors add up to more than the policy's {self._total} values")
            rest = self._uncounted.pop(0)
            stop = min(rest.stop, rest.start + count)
            parts.append(Part(rest.observation, rest.start, stop))
            count -= stop - rest.start
            if stop < rest.stop:
                self._uncounted.insert(0, Part(rest.observation, stop, rest.stop))
        return parts


def _check_groups(groups: list[list[Part]], observations: Sequence[Observation]) -> None:
    uses = {observation.name: np.zeros(observation.size, int) for observation in observations}
    for group in groups:
        for part in group:
            uses[part.observation.name][part.start : part.stop] += 1
            if not _is_vector(part.observation) and (len(group) > 1 or part.stop - part.start < part.observation.size):
                raise InputError(f"--sensors must give {part.observation.name} whole, as a sensor of its own")
    for name, counts in uses.items():
        if (counts != 1).any():
            position = int(np.argmax(counts != 1))
            fault = "leaves out" if counts[position] == 0 else "repeats"
            raise InputError(f"--sensors {fault} value {position} of {name}, which has {len(counts)}")
