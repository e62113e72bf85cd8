"""Gymnasium's spaces, read from their pickles. The older gym package stores the same fields."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...checks import limits
from ...checks.errors import InputError
from ..policies.policy import Observation
from .pickles import as_array, as_dtype, describe, name_of

_UNBOUNDED = 1e4
"""Bounds beyond this stand for "no bound", and say nothing about ordinary values."""


@dataclass(frozen=True)
class Box:
    low: np.ndarray
    high: np.ndarray
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    @property
    def spans_a_byte(self) -> bool:
        return bool((self.low == 0).all() and (self.high == 255).all())


@dataclass(frozen=True)
class Discrete:
    """Discrete, with the shape (), or MultiDiscrete."""

    sizes: tuple[int, ...]
    shape: tuple[int, ...]
    starts_at_zero: bool


@dataclass(frozen=True)
class MultiBinary:
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Composite:
    """Dict, or Tuple with its positions as keys."""

    parts: dict[Any, "Space"]


Leaf = Box | Discrete | MultiBinary
Space = Leaf | Composite


def read_space(record: Any) -> Space:
    return _read(record, itertools.count())


def _read(record: Any, parts_read: Iterator[int]) -> Space:
    """A pickle can hold one part many times over, so the file's size does not bound their number."""
    if next(parts_read) > limits.SPACE_PARTS:
        raise InputError(f"a space has more parts than the limit of {limits.SPACE_PARTS:,}")
    package, _, rest = name_of(record).partition(".")
    kind = rest if package in ("gym", "gymnasium") else None
    match kind:
        case "spaces.box.Box":
            state = record.state
            return Box(as_array(state["low"]), as_array(state["high"]), as_dtype(state["dtype"]))
        case "spaces.discrete.Discrete":
            return _discrete(record.state["n"], record.state.get("start", 0))
        case "spaces.multi_discrete.MultiDiscrete":
            return _discrete(record.state["nvec"], record.state.get("start", 0))
        case "spaces.multi_binary.MultiBinary":
            shape = record.state["n"]
            return MultiBinary(_checked(shape if isinstance(shape, tuple) else (shape,)))
        case "spaces.dict.Dict":
            return Composite({key: _read(part, parts_read) for key, part in record.state["spaces"].items()})
        case "spaces.tuple.Tuple":
            return Composite({key: _read(part, parts_read) for key, part in enumerate(record.state["spaces"])})
    raise InputError(f"spaces of the type {describe(record)} are not supported")


def _discrete(sizes: Any, start: Any) -> Discrete:
    array = as_array(sizes)
    if array.ndim > 1 or array.min() < 1:
        raise InputError(f"a discrete space of the sizes {array.tolist()} is not supported")
    _checked((sum(array.ravel().tolist()),))
    return Discrete(tuple(array.ravel().tolist()), array.shape, not as_array(start).any())


def _checked(shape: tuple[int, ...]) -> tuple[int, ...]:
    if not 0 < math.prod(shape) <= limits.OBSERVATION_ELEMENTS:
        raise InputError(f"a space has {math.prod(shape):,} values; the limit is {limits.OBSERVATION_ELEMENTS:,}")
    return shape


def leaves(space: Space, name: str) -> dict[str, Leaf]:
    """The simple spaces inside a space, as `NAME_KEY`, with keys sorted as RLlib flattens them."""
    if not isinstance(space, Composite):
        return {name: space}
    found = [leaves(space.parts[key], f"{name}_{key}") for key in sorted(space.parts)]
    merged = {leaf_name: leaf for part in found for leaf_name, leaf in part.items()}
    if len(merged) < sum(map(len, found)):
        raise InputError(f"two keys of a nested space would get the same name under '{name}'")
    return merged


def as_observation(name: str, space: Leaf) -> Observation:
    match space:
        case Discrete():
            return Observation(name, space.shape, low=0, high=np.reshape(space.sizes, space.shape) - 1, whole=True)
        case MultiBinary():
            return Observation(name, space.shape, low=0, high=1, whole=True)
        case Box():
            low, high = space.low.astype(np.float64), space.high.astype(np.float64)
            low = np.where(np.abs(low) < _UNBOUNDED, low, np.minimum(high - 6, -3))
            high = np.where(np.abs(high) < _UNBOUNDED, high, np.maximum(low + 6, 3))
            return Observation(name, space.shape, low=low, high=high, whole=space.dtype.kind != "f")
