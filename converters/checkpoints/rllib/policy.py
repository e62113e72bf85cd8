"""A policy out of a module and the connectors around it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import nn

from ....checks.errors import InputError
from ...policies.heads import Choice, Columns, Continuous, Head, Scaling
from ...policies.normalizer import Normalizer
from ...policies.options import CHANNELS_FIRST, PolicyOptions
from ...policies.policy import Image, Observation, Policy
from ..actor import Actor
from ..layers import Exported, Flatten, Joined, OneHot, Standardize
from ..pickles import as_array
from ..spaces import Box, Discrete, Leaf, Space, as_observation, leaves, read_space
from ..weights import Weights
from .connectors import Connectors, read_connectors
from .custom import DIST_INPUTS, CustomModule
from .folders import Component, find_algorithm, find_module
from .modules import Distribution, Module, custom_class


def read_policy(path: Path, options: PolicyOptions) -> Policy:
    folder = find_module(Component(path, options.trust_code), options.policy)
    kind, _, keywords = folder.construction()
    if "observation_space" not in keywords:
        raise InputError("the checkpoint is from an older release of Ray, whose modules are not supported")
    seen, acted = read_space(keywords["observation_space"]), read_space(keywords["action_space"])
    connectors, notes = _surroundings(folder, seen, acted, options)
    custom = custom_class(kind, keywords)
    observations, inputs = _inputs(connectors, options, channels_first=not custom)
    if custom:
        exported = Exported(CustomModule(folder, custom, seen))
        actor = Actor(observations, nn.Sequential(*inputs, exported), {DIST_INPUTS: nn.Identity()})
        distribution = Distribution()
    elif inputs and isinstance(seen, Box):
        module = Module(kind, keywords, Weights(read_state_dict(folder)))
        encoder = nn.Sequential(*inputs, module.encoder(seen.shape))
        actor = Actor(observations, encoder, {DIST_INPUTS: module.head()}, memory=module.memory())
        distribution = module.distribution()
        module.check_all_used()
    else:
        raise InputError("RLlib's default modules take only a Box, and no connector flattens the observations")
    if distribution.squashes and isinstance(acted, Box):
        notes.append("As in RLlib, the deterministic action is the mean itself, without the tanh that samples get.")
    heads = _heads(distribution, connectors, actor.widths[DIST_INPUTS])
    return Policy(actor, observations, heads, actor.states, notes=notes)


def read_state_dict(module: Component) -> dict[str, np.ndarray]:
    return {key: as_array(value).copy() for key, value in module.state("module_state").items()}


def _surroundings(module: Component, seen: Space, acted: Space, options: PolicyOptions) -> tuple[Connectors, list[str]]:
    if algorithm := find_algorithm(module):
        if options.action_scaling:
            raise InputError("--action-scaling does not apply to an Algorithm checkpoint, which says how it scales")
        return read_connectors(algorithm, seen, acted, options.agent), []
    if options.agent or options.action_scaling == "tanh":
        option = "--agent" if options.agent else "--action-scaling tanh"
        raise InputError(f"{option} does not apply to the checkpoint of an RLlib module")
    note = "The checkpoint of a module alone has no connectors, so observations go in unchanged."
    if not options.action_scaling and any(isinstance(part, Box) for part in leaves(acted, "").values()):
        note += " Actions are rescaled as with normalize_actions=True, RLlib's default; see --action-scaling."
    return Connectors(seen, acted, options.action_scaling or "rescale"), [note]


def _inputs(
    connectors: Connectors, options: PolicyOptions, *, channels_first: bool
) -> tuple[list[Observation], list[nn.Module]]:
    """The observations, and the layers that make one tensor of them. There are none if they stay a Dict."""
    spaces = leaves(connectors.observation_space, "obs")
    before = connectors.before_flattening
    observations = [replace(as_observation(name, part), normalizer=before) for name, part in spaces.items()]
    if connectors.flattens:
        joined = Joined({name: OneHot(p.sizes) if isinstance(p, Discrete) else Flatten() for name, p in spaces.items()})
        after = [Standardize(connectors.after_flattening)] if connectors.after_flattening else []
        return observations, [joined, *after]
    space = connectors.observation_space
    if not isinstance(space, Box):
        return observations, []
    if len(space.shape) == 3:
        white = options.pixel_max or (255 if space.spans_a_byte else 1)
        image = Image(not channels_first, options.image_layout != CHANNELS_FIRST, white)
        observation = replace(observations[0], image=image)
        observations = [_channels_first(observation) if channels_first else observation]
    return observations, [Joined({"obs": nn.Identity()})]


def _channels_first(observation: Observation) -> Observation:
    def moved(values: np.ndarray | float) -> np.ndarray:
        return np.moveaxis(np.broadcast_to(values, observation.shape), 2, 0)

    low, high, old = moved(observation.low), moved(observation.high), observation.normalizer
    normalizer = old and Normalizer(moved(old.mean), moved(old.spread), old.limit)
    return replace(observation, shape=low.shape, low=low, high=high, normalizer=normalizer)


def _heads(distribution: Distribution, connectors: Connectors, width: int) -> list[Head]:
    """Each part of the action space reads the next columns of the module's output."""
    heads: list[Head] = []
    start = 0
    free_log_std = distribution.free_log_std
    for name, space in leaves(connectors.action_space, "actions").items():
        size = _checked_size(space)
        columns = Columns(DIST_INPUTS, width, start, start := start + size)
        if isinstance(space, Discrete):
            heads.append(Choice(name, space.shape, columns, space.sizes, distribution.samples))
            continue
        assert isinstance(space, Box)
        log_std = Columns(DIST_INPUTS, width, start, start := start + size) if free_log_std is None else free_log_std
        scaling = _scaling(space, connectors.action_scaling)
        tanh = "on samples" if distribution.squashes else "never"
        heads.append(Continuous(name, space.shape, columns, scaling, log_std, distribution.log_std_range, tanh))
    if start != width:
        raise InputError(f"the module has {width} outputs, but its action space needs {start}")
    return heads


def _checked_size(space: Leaf) -> int:
    if isinstance(space, Discrete) and space.starts_at_zero:
        return sum(space.sizes)
    if isinstance(space, Box) and space.dtype.kind == "f":
        return space.low.size
    raise InputError("RLlib's default modules act only in spaces of floats, and in discrete ones that start at 0")


def _scaling(space: Box, how: str) -> Scaling:
    """RLlib rescales a space only if it is bounded on all sides, and otherwise does not even clip it."""
    if how == "rescale" and space.is_bounded:
        return Scaling.stretched(space.low, space.high)
    return Scaling.clipped(space.low, space.high) if how == "clip" else Scaling()
