"""The shapes of the observations, which the weights give only in part."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ....checks.errors import InputError
from ....checks.graph import Graph
from ....checks.model_file import read_model
from ....checks.text import first_few
from ...policies.options import PolicyOptions
from ...policies.policy import Image, Observation
from ..weights import Weights
from .encoders import PROCESSORS, rank_of

_EXAMPLES = {1: "batch,8", 2: "batch,ENTITIES,FEATURES", 3: "batch,CHANNELS,HEIGHT,WIDTH"}


def read_observations(path: Path, weights: Weights, options: PolicyOptions) -> tuple[list[Observation], list[str]]:
    """The observations in order, and notes. `--input-shape` comes first, then the ONNX file, then the weights."""
    shapes: dict[str, Sequence[int | str]] = {}
    notes = []
    for index in weights.positions(PROCESSORS):
        if (key := f"{PROCESSORS}.{index}.normalizer.running_mean") in weights:
            shapes[f"obs_{index}"] = weights.take(key).shape
    if exported := _exported_beside(path):
        try:
            shapes |= _input_shapes(exported)
            notes.append(f"The shapes of the observations are from {exported}.")
        except InputError as error:  # A failed export is one reason to convert the checkpoint.
            notes.append(f"{exported} was not used: {error}.")
    shapes |= options.input_shape

    count = max(len(shapes), max(weights.positions(PROCESSORS), default=0) + 1)
    names = [f"obs_{index}" for index in range(count)]
    if unknown := [name for name in shapes if name not in names]:
        raise InputError(f"the observations are named obs_0, obs_1 and so on, without gaps: {unknown[0]} is not one")
    ranks = {name: rank_of(weights, index) for index, name in enumerate(names)}
    if missing := [f"--input-shape {name}={_EXAMPLES[ranks[name]]}" for name in names if name not in shapes]:
        raise InputError(
            "the checkpoint does not hold the shapes of its observations, and no readable ONNX file of the trainer is "
            f"beside it. Give one for each sensor: {first_few(missing, 8)}"
        )
    return [_observation(name, shapes[name], ranks[name]) for name in names], notes


def _exported_beside(path: Path) -> Path | None:
    """The trainer writes RUN/BEHAVIOR.onnx at the end, and RUN/BEHAVIOR/BEHAVIOR-STEP.onnx with each checkpoint."""
    folder = path.resolve().parent
    numbered = sorted(file for file in folder.glob("*.onnx") if file.stem.rpartition("-")[0] == folder.name)
    candidates = [path.with_suffix(".onnx"), folder.parent / f"{folder.name}.onnx", *numbered]
    alone = [file for file in folder.glob("*.onnx") if "." not in file.stem]
    return next((file for file in (*candidates, *(alone if len(alone) == 1 else ())) if file.is_file()), None)


def _input_shapes(exported: Path) -> Mapping[str, Sequence[int | str]]:
    dims = Graph(read_model(exported).proto, exported.parent).input_dims
    return {value.name: shape for value, shape in dims.items() if value.name.startswith("obs_")}


def _observation(name: str, given: Sequence[int | str], rank: int) -> Observation:
    """`given` may begin with the batch axis."""
    shape = tuple(size for size in given[-rank:] if isinstance(size, int))
    if len(shape) != rank or len(given) > rank + 1:
        raise InputError(f"by its weights, {name} must have a shape like {_EXAMPLES[rank]}")
    if rank == 3:
        return Observation(name, shape, low=0, high=1, image=Image(channels_last=False, arrives_channels_last=False))
    return Observation(name, shape, is_buffer=rank == 2)
