"""A policy class of the user's own. Only its code says what it does, so this needs `--trust-code` and SB3 itself."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from ....checks.errors import InputError
from ...policies.heads import Chosen, Columns, Continuous, Head, Scaling
from ...policies.policy import Observation, Policy
from ..actor import Actor
from ..layers import Exported
from ..spaces import Box, Discrete, MultiBinary, Space
from .archive import Archive

_ACTIONS = "predicted"


def custom_policy(archive: Archive, name: str, observations: list[Observation], space: Space) -> Policy:
    fields = ("policy_class", "observation_space", "action_space", "policy_kwargs")
    policy_class, *spaces, settings = (
        archive.live_field(field, f"the policy is of a custom class, {name}") for field in fields
    )
    settings = {**settings, "use_sde": True} if archive.field("use_sde") else settings
    policy = policy_class(*spaces, lambda _progress: 0.0, **settings)
    policy.load_state_dict(archive.state_dict)
    is_plain = len(inspect.signature(policy._predict).parameters) == 2
    if not is_plain or policy.predict.__module__ != "stable_baselines3.common.policies":
        raise InputError(
            f"{name} has memory, masks or a `predict` of its own. Pass --factory with a function that builds a module "
            "from observations to actions"
        )
    head = _head(space, squashes=policy.squash_output)
    actor = Actor(observations, Exported(_Predict(policy, math.prod(head.shape))), {_ACTIONS: nn.Identity()})
    return Policy(actor, observations, [head], notes=["A policy of a custom class is written without its sampling."])


class _Predict(nn.Module):
    def __init__(self, policy: Any, width: int) -> None:
        super().__init__()
        self.policy, self.width = policy, width

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        by_key = {name.removeprefix("obs_"): tensor for name, tensor in inputs.items()}
        return self.policy._predict(inputs.get("obs", by_key), deterministic=True).reshape(-1, self.width).float()


def _head(space: Space, *, squashes: bool) -> Head:
    if not isinstance(space, Box | Discrete | MultiBinary):
        raise InputError("Stable-Baselines3 has no policies for nested action spaces")
    columns = Columns(_ACTIONS, math.prod(space.shape))
    if isinstance(space, Box):
        scaling = (Scaling.stretched if squashes else Scaling.clipped)(space.low, space.high)
        return Continuous("actions", space.shape, columns, scaling)
    return Chosen("actions", space.shape, columns, space.sizes if isinstance(space, Discrete) else (2,) * columns.width)
