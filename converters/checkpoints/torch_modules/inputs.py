"""The shape of each input of a module: from `--input-shape`, from examples, or from its first layer."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ....checks.errors import InputError
from ....checks.text import bracketed
from ...policies.options import PolicyOptions
from ...policies.roles import check_input_names, shaped_port
from ...policies.writer import BATCH, Port
from ..damage import first_line
from ..export import example_inputs
from .calls import Call, Flattened, flatten

_BATCH_UNLIKE_OTHER_SIZES = 7


def find_ports(call: Call, options: PolicyOptions) -> list[Port]:
    examples = flatten(call.arguments)
    check_input_names(options, list(examples))
    ports = []
    for name, example in examples.items():
        dtype = "float32" if example is None else str(example.dtype).removeprefix("torch.")
        if shape := options.input_shape.get(name):
            ports.append(shaped_port(name, shape, dtype))
        elif example is not None:
            ports.append(
                Port(name, tuple(example.shape[1:] if example.ndim > 1 or ports else example.shape), dtype=dtype)
            )
        elif not ports and call.first_weight is not None and call.first_weight.ndim == 2:
            ports.append(Port(name, (call.first_weight.shape[1],)))
        else:
            raise InputError(
                f"the shape of the input '{name}' is not known: give it, as in --input-shape {name}={BATCH},8"
            )
    # torch's recurrent layers keep their state as [layers, batch, width].
    layers_first = [ports[0], *(_layers_first(port, examples[port.name], options) for port in ports[1:])]
    failure = _failure(call, ports)
    if failure and _failure(call, layers_first):
        shapes = ", ".join(f"{port.name} {bracketed(port.with_batch(BATCH))}" for port in ports)
        raise InputError(f"the module does not run on {shapes}: {failure}. Give other shapes with --input-shape")
    return layers_first if failure else ports


def _layers_first(port: Port, example: Tensor | None, options: PolicyOptions) -> Port:
    if example is None or example.ndim != 3 or port.name in options.input_shape:
        return port
    return replace(port, shape=(example.shape[0], example.shape[2]), batch_axis=1)


def _failure(call: Call, ports: Sequence[Port]) -> str | None:
    tensors = example_inputs(ports, call.fixed_batch or _BATCH_UNLIKE_OTHER_SIZES)
    try:
        with torch.no_grad():
            Flattened(call.reference or call.module, call.arguments)(*tensors)
    except InputError:
        raise
    except Exception as error:  # the user's code can raise anything
        return first_line(error).rstrip(".")
    return None
