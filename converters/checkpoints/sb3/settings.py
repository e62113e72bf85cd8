"""`policy_kwargs`, with every entry accounted for."""

import functools
from collections.abc import Callable
from typing import Any

from torch import nn

from ....checks.errors import InputError
from ....checks.text import first_few
from ..activations import ACTIVATIONS
from ..layers import as_activation
from ..pickles import describe, name_of
from .archive import Archive

_SHOWN_BY_THE_WEIGHTS = {"net_arch", "full_std", "lstm_hidden_size", "share_features_extractor"}
_ONLY_FOR_TRAINING = {
    *("device", "optimizer_class", "optimizer_kwargs", "ortho_init", "log_std_init"),
    *("n_critics", "shared_lstm", "enable_critic_lstm", "batch_norm_momentum", "renorm_warmup_steps"),
}


class Settings:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._given: dict[str, Any] = dict(archive.field("policy_kwargs") or {})
        self._known = {"activation_fn", *_SHOWN_BY_THE_WEIGHTS, *_ONLY_FOR_TRAINING}

    def get(self, name: str, default: Any) -> Any:
        self._known.add(name)
        value = self._given.get(name)
        return default if value is None else value

    def check_all_known(self) -> None:
        if unknown := sorted(map(str, self._given.keys() - self._known)):
            raise InputError(f"policy_kwargs has settings that mlcheck does not know: {first_few(unknown)}")

    def mlp(
        self, prefix: str, activation: type[nn.Module], *, ends_linear: bool = False, bias: bool = True
    ) -> nn.Sequential:
        """Linear layers at the even positions under `prefix`, each followed by the activation."""
        layers = nn.Sequential()
        while f"{prefix}.{len(layers)}.weight" in self._archive.weights:
            layers.append(self._archive.weights.linear(f"{prefix}.{len(layers)}", bias=bias))
            if ends_linear and f"{prefix}.{len(layers) + 1}.weight" not in self._archive.weights:
                break
            layers.append(self.activation(f"{prefix}.{len(layers)}", activation))
        return layers

    def activation(self, prefix: str, default: type[nn.Module]) -> nn.Module:
        given = self.get("activation_fn", None)
        make = default if given is None else _torch_activation(given)
        if make is None:
            cause = f"the activation is {describe(given)}, which is not one of torch's"
            make = self._archive.live_field("policy_kwargs", cause)["activation_fn"]
        return as_activation(self._archive.weights.fill(make(), prefix))


def _torch_activation(given: Any) -> Callable[[], nn.Module] | None:
    """A class of torch.nn, or a `functools.partial` of one."""
    if name_of(given) == "functools.partial":
        function, arguments, keywords, _ = given.state
        kind = _torch_activation(function)
        is_plain = all(isinstance(value, str | int | float) for value in (*arguments, *keywords.values()))
        return functools.partial(kind, *arguments, **keywords) if kind and is_plain else None
    module, _, name = name_of(given).rpartition(".")
    return ACTIVATIONS.get(name) if isinstance(given, type) and module.startswith("torch.nn.modules.") else None
