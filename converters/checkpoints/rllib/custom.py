"""A module or a catalog of the user's own. Only its code says what it does, so this needs `--trust-code` and Ray."""

import importlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ....checks.errors import InputError
from ..pickles import needs_trust
from ..spaces import Box, Composite, Space
from .folders import Component

DIST_INPUTS = "action_dist_inputs"
_DISTRIBUTIONS = ("TorchCategorical", "TorchMultiCategorical", "TorchDiagGaussian", "TorchMultiDistribution")


class CustomModule(nn.Module):
    """Takes what the connectors give: one tensor, or the observations by name if they stay a Dict."""

    def __init__(self, folder: Component, name: str, seen: Space) -> None:
        super().__init__()
        if not folder.trust_code:
            raise needs_trust(f"the module is built by a custom class, {name}")
        modules = importlib.import_module("ray.rllib.core.rl_module.rl_module")
        self.module: Any = modules.RLModule.from_checkpoint(str(folder.folder.resolve()))
        self.seen = seen
        if self.module.is_stateful() or not _is_standard(self.module.get_inference_action_dist_cls()):
            raise _needs_factory("has memory or its own action distribution")

    def forward(self, x: Tensor | Mapping[str, Tensor]) -> Tensor:
        results = self.module.forward_inference({"obs": x if isinstance(x, Tensor) else _nested(self.seen, "obs", x)})
        if "actions" in results:
            raise _needs_factory("picks its actions by itself")
        return results[DIST_INPUTS]


def _is_standard(distribution: type) -> bool:
    """For several branches, RLlib derives a class on the spot that only fills in their sizes."""
    base = distribution.__bases__[0] if distribution.__name__.endswith("Partial") else distribution
    return base.__module__.startswith("ray.rllib.") and base.__name__ in _DISTRIBUTIONS


def _nested(space: Space, name: str, tensors: Mapping[str, Tensor]) -> Any:
    if isinstance(space, Composite):
        return {key: _nested(part, f"{name}_{key}", tensors) for key, part in space.parts.items()}
    return tensors[name] if isinstance(space, Box) else tensors[name].to(torch.int64)


def _needs_factory(cause: str) -> InputError:
    return InputError(
        f"the custom module {cause}. Pass --factory with a function that builds a module from observations to actions"
    )
