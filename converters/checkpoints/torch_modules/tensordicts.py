"""TorchRL's modules, which read and write a TensorDict, as functions of tensors. Only a factory leads here."""

import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .calls import Call, first_weight_of

Key = str | tuple[str, ...]

_IS_INIT = "is_init"
_KEPT_OUTPUTS = ("action", "action_value", "logits", "loc", "scale")
"""The action, and whatever `--action` may need to sample or to mask it."""


def takes_tensordicts(module: nn.Module) -> bool:
    return any(kind.__name__ == "TensorDictModuleBase" for kind in type(module).__mro__)


def tensordict_call(module: Any, examples: Mapping[Key, Tensor]) -> Call:
    """`examples` are by the module's own keys. Those of recurrent state and of `is_init` are made here."""
    known = {_IS_INIT: torch.zeros(1, 1), **_state_examples(module), **dict(examples.items())}
    plain = [key for key in module.in_keys if key not in (_IS_INIT, "action_mask", *_state_examples(module))]
    keys = [*plain, *(key for key in module.in_keys if key not in plain)]
    names = {key: _name(key) if key not in plain else "obs" if len(plain) == 1 else f"obs_{_name(key)}" for key in keys}
    fed_back = [("next", *_path(key)) for key in _state_examples(module)]
    outputs = [key for kept in _KEPT_OUTPUTS for key in module.out_keys if _path(key)[-1] == kept] or module.out_keys
    written = _Step(module, keys, [*outputs, *(key for key in fed_back if key not in outputs)])
    arguments = {names[key]: known.get(key) for key in keys}
    return Call(written, arguments, reference=written.as_in_torchrl, first_weight=first_weight_of(module))


class _Step(nn.Module):
    def __init__(self, module: Any, in_keys: list[Key], out_keys: list[Key]) -> None:
        super().__init__()
        self.module, self.in_keys, self.out_keys = module.eval(), in_keys, out_keys

    def as_in_torchrl(self, *tensors: Tensor) -> dict[str, Tensor]:
        data = self._tensordict(tensors, batch_size=[len(tensors[0])])
        with _deterministic():
            return self._results(self.module(data))

    def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
        """A TensorDict would bake its batch size into a trace, so this one has none."""
        data = self._tensordict(tensors, batch_size=[])
        with _deterministic():
            for step in _steps(self.module):
                data = _recur(step, data) if _recurrent_core(step) else step(data)
        return self._results(data)

    def _tensordict(self, tensors: tuple[Tensor, ...], batch_size: list[int]) -> Any:
        entries = {
            key: tensor > 0 if _path(key)[-1] in (_IS_INIT, "action_mask") else tensor
            for key, tensor in zip(self.in_keys, tensors, strict=True)
        }
        return importlib.import_module("tensordict").TensorDict(entries, batch_size=batch_size)

    def _results(self, data: Any) -> dict[str, Tensor]:
        return {_name(key): data[key] for key in self.out_keys}


def _deterministic() -> Any:
    modules = importlib.import_module("tensordict.nn")
    return modules.set_interaction_type(modules.InteractionType.DETERMINISTIC)


def _steps(module: Any) -> Iterator[Any]:
    """A sequence is opened only to get at a recurrent module inside it."""
    holds_recurrence = any(_recurrent_core(inner) for inner in module.modules())
    if holds_recurrence and isinstance(children := getattr(module, "module", None), nn.ModuleList | nn.ModuleDict):
        for child in children.children():
            yield from _steps(child)
    else:
        yield module


def _recurrent_core(module: Any) -> Any:
    """The torch module inside an LSTMModule or a GRUModule."""
    attribute = {"LSTMModule": "lstm", "GRUModule": "gru"}.get(type(module).__name__)
    return attribute and getattr(module, attribute)


def _recur(module: Any, data: Any) -> Any:
    """One step. TorchRL keeps state as [batch, layers, width]."""
    core = _recurrent_core(module)
    value_key, *state_keys = (key for key in module.in_keys if key != _IS_INIT)
    kept = 1 - data[_IS_INIT].float().unsqueeze(2)
    before = [(data[key] * kept).transpose(0, 1) for key in state_keys]
    is_lstm = len(before) > 1
    value, after = core(data[value_key].unsqueeze(1), before if is_lstm else before[0])
    results = [value.squeeze(1), *(state.transpose(0, 1) for state in (after if is_lstm else [after]))]
    return data.update(dict(zip(module.out_keys, results, strict=True)))


def _state_examples(module: Any) -> dict[Key, Tensor]:
    return {
        key: torch.zeros(1, core.num_layers, core.hidden_size)
        for inner in module.modules()
        if (core := _recurrent_core(inner))
        for key in inner.in_keys[1:]
        if key != _IS_INIT
    }


def _path(key: Key) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else key


def _name(key: Key) -> str:
    return "_".join(_path(key))
