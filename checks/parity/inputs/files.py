"""Fits the inputs that a user supplies, as an .npz file or an ML-Agents recording, to a model."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...aliases import Feed
from ...errors import InputError, blaming
from ...npz import read_npz
from ...recordings import Recording, read_demo
from ...text import bracketed, counted, first_few
from ..running.skeleton import Port, Skeleton
from .maker import InputMaker
from .play import FixedPlay, Play, RecordedPlay

_DONE = "done"


@dataclass(frozen=True)
class Wanted:
    """What a model needs at each step."""

    skeleton: Skeleton
    maker: InputMaker
    state: list[str]
    flags: list[str]

    @property
    def ports(self) -> list[Port]:
        """The inputs that the file must provide: no memory, no fixed input, no placeholder without elements."""
        others = {*self.state, *self.companions}
        return [p for p in self.skeleton.inputs.values() if p.name not in others and not self.maker.is_given(p.name)]

    @property
    def companions(self) -> list[str]:
        """The inputs that a rollout fills beside the state."""
        return [*self.flags, *(self.maker.cache.followers if self.maker.cache and self.state else ())]

    def completed(self, feed: Feed, batch: int) -> Feed:
        given = filter(self.maker.is_given, self.skeleton.inputs)
        return {name: self.maker.given(name, batch) for name in given} | feed


def read_play(path: Path, wanted: Wanted, most_steps: int | None) -> tuple[Play, bool]:
    """The play in a file, and whether the file brings the recurrent state along, so that there is no rollout."""
    with blaming(path):
        play, brings_state = _read(path, wanted)
    if isinstance(play, RecordedPlay):
        # Steps are decoded as they are played, so their errors need the file's name too.
        play = replace(play, row=blaming(path)(play.row), ends=play.ends[:most_steps])
    return play, brings_state


def _read(path: Path, wanted: Wanted) -> tuple[Play, bool]:
    if path.suffix.lower() == ".demo":
        return _from_recording(read_demo(path), wanted), False
    if path.suffix.lower() != ".npz":
        raise InputError("--inputs takes an .npz file or an ML-Agents recording (.demo)")
    arrays, names = read_npz(path, [*wanted.skeleton.inputs, _DONE])
    if missing := [port.name for port in wanted.ports if port.name not in arrays]:
        raise InputError(f"there is no array for input '{missing[0]}'; the file has {first_few(names, 8)}")
    brings_state = any(name in arrays for name in wanted.state)
    if brings_state and (missing := [name for name in (*wanted.state, *wanted.companions) if name not in arrays]):
        raise InputError(f"there is no array for input '{missing[0]}': give all of the recurrent state, or none")
    return _from_arrays(arrays, wanted, brings_state), brings_state


def as_input(port: Port, array: np.ndarray) -> np.ndarray:
    """`array` in the input's type, unless that would change its values by more than a float's rounding."""
    if port.dtype is None or (array.dtype.kind in "biuf") != (port.dtype.kind in "biuf"):
        raise InputError(f"input '{port.name}' takes {port.dtype or 'no tensor'}, but its array holds {array.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(port.dtype)
    if port.dtype.kind in "biu" and not np.array_equal(cast, array):
        raise InputError(f"input '{port.name}' takes {port.dtype}, but its array holds other values")
    return cast


def wrong_shape(port: Port, shape: tuple[int, ...]) -> InputError:
    return InputError(f"input '{port.name}' has the shape {bracketed(port.shape or ())}, not {bracketed(shape)}")


def _from_arrays(arrays: Feed, wanted: Wanted, brings_state: bool) -> Play:
    inputs, maker = wanted.skeleton.inputs, wanted.maker
    rolls_out = bool(wanted.state) and not brings_state
    names = [port.name for port in wanted.ports] + ([*wanted.state, *wanted.companions] if brings_state else [])
    feed = {name: as_input(inputs[name], arrays[name]) for name in names}
    axes = {name: maker.sizing.batch_axis(name) or 0 for name in feed}

    if maker.sizing.takes_batches:
        has_rows = all(maker.sizing.batch_axis(name) is not None for name in feed)
    else:
        has_rows = all((inputs[name].shape or ())[:1] == (1,) for name in feed)
    if not has_rows or not feed:
        for name, array in feed.items():
            if not inputs[name].fits(array.shape):
                raise wrong_shape(inputs[name], array.shape)
        batch = maker.sizing.batch_size(feed)
        return FixedPlay(wanted.completed(feed, batch), batch)

    # Each array is [rows, ...] or, with one axis more, [sequences, steps, ...].
    leading = {}
    for name, array in feed.items():
        axis, declared = axes[name], inputs[name].shape
        rank = array.ndim if declared is None else len(declared)
        if array.ndim == rank + 1 and axis == 0 and rolls_out:
            feed[name] = array.reshape(math.prod(array.shape[:2]), *array.shape[2:])
        one_row = (*feed[name].shape[:axis], 1, *feed[name].shape[axis + 1 :])
        if array.size == 0 or array.ndim == 0 or not inputs[name].fits(one_row):
            raise wrong_shape(inputs[name], array.shape)
        leading[name] = array.shape[axis : axis + 1 + array.ndim - rank]
    first, *others = leading
    if odd := [name for name in others if leading[name] != leading[first]]:
        raise InputError(
            f"'{first}' has {bracketed(leading[first])} rows, but '{odd[0]}' has {bracketed(leading[odd[0]])}"
        )

    def row(index: int) -> Feed:
        return wanted.completed({name: array.take([index], axes[name]) for name, array in feed.items()}, 1)

    return RecordedPlay(maker, row, _episode_ends(arrays, wanted.flags if rolls_out else [], leading[first]))


def _episode_ends(arrays: Feed, flags: list[str], leading: tuple[int, ...]) -> np.ndarray:
    ends = np.zeros(leading, bool)
    if ends.ndim == 2:
        ends[:, -1] = True
    ends = ends.ravel()
    for name in (_DONE, *flags):
        if name not in arrays:
            continue
        if arrays[name].size != ends.size or arrays[name].dtype.kind not in "biuf":
            raise InputError(f"'{name}' must hold one number for each of the {counted(ends.size, 'step')}")
        marked = arrays[name].ravel() != 0
        ends |= marked if name == _DONE else np.append(marked[1:], False)
    return ends


def _from_recording(recording: Recording, wanted: Wanted) -> Play:
    ports = wanted.ports

    def row(step: int) -> Feed:
        observations = recording.observations(step)
        feed = {}
        for port in ports:
            if port.name.removesuffix(":0") == "action_masks":
                allowed = recording.allowed_actions(step)
                values = np.ones(wanted.maker.zeros(port.name, 1).size) if allowed is None else allowed
            else:
                values = _observation_for(port, observations, wanted)
            feed[port.name] = _one_row(port, values, wanted.maker)
        return wanted.completed(feed, 1)

    return RecordedPlay(wanted.maker, row, recording.done)


def _observation_for(port: Port, observations: list[np.ndarray], wanted: Wanted) -> np.ndarray:
    """By the names of ML-Agents' two model formats; a model with one other input gets all that the agent sees."""
    name = port.name.removesuffix(":0")
    vectors = [array for array in observations if array.ndim == 1]
    if numbered := re.fullmatch(r"(obs|visual_observation)_(\d{1,6})", name):
        sensors = observations if numbered[1] == "obs" else [array for array in observations if array.ndim == 3]
        if int(numbered[2]) < len(sensors):
            seen = sensors[int(numbered[2])]
            return wanted.maker.roles.as_buffer(port.name, seen[None])[0] if seen.ndim == 2 else seen
    elif name == "vector_observation" and vectors:
        return np.concatenate(vectors)
    elif all(other is port or other.name.removesuffix(":0") == "action_masks" for other in wanted.ports):
        return observations[0] if len(observations) == 1 else np.concatenate([array.ravel() for array in observations])
    recorded = ", ".join(bracketed(array.shape) for array in observations)
    raise InputError(f"the recording has nothing for input '{port.name}': its observations are {recorded}")


def _one_row(port: Port, values: np.ndarray, maker: InputMaker) -> np.ndarray:
    candidates = [values[None]]
    if values.ndim == 3:  # Either side may be channels-last.
        candidates += [values.transpose(2, 0, 1)[None], values.transpose(1, 2, 0)[None]]
        if maker.roles.takes_bytes(port) and values.max(initial=0) <= 1:
            candidates = [np.round(candidate * 255) for candidate in candidates]
    for candidate in candidates:
        if port.fits(candidate.shape):
            return as_input(port, candidate)
    taken, recorded = bracketed(port.shape or ()), bracketed(values.shape)
    raise InputError(f"input '{port.name}' has the shape {taken}, but each recorded step has {recorded}")
