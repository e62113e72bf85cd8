"""`--factory FILE.py:FUNCTION`: the user's own code builds the module that a state dict belongs to."""

import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ....checks.errors import InputError, did_you_mean
from ....checks.text import first_few
from ..damage import first_line

_MODULE_NAME = "mlcheck_factory"


def build_module(factory: str, checkpoint: Any) -> tuple[nn.Module, Any]:
    """The module with its weights, and the example inputs that the function returned with it, if any.

    A function without parameters gets its weights loaded for it. One with a parameter gets the checkpoint's contents.
    """
    try:
        function = _import_function(factory)
        parameters = inspect.signature(function).parameters.values()
        loads_itself = any(p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
        built = function(checkpoint) if loads_itself else function()
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # the user's code can raise anything
        raise InputError(f"--factory {factory} raised {type(error).__name__}: {first_line(error)}") from error
    module, examples = built if isinstance(built, tuple) and len(built) == 2 else (built, ())
    if not isinstance(module, nn.Module):
        raise InputError(
            f"--factory must return a torch module, or one with example inputs, not {type(module).__name__}"
        )
    if not loads_itself:
        _load_weights(module, checkpoint)
    return module.cpu(), examples


def _import_function(factory: str) -> Callable[..., Any]:
    file, _, name = factory.rpartition(":")
    spec = importlib.util.spec_from_file_location(_MODULE_NAME, file) if Path(file).is_file() else None
    if not (spec and spec.loader and name.isidentifier()):
        raise InputError(f"--factory takes FILE.py:FUNCTION with a file that exists, not '{factory}'")
    module = sys.modules[_MODULE_NAME] = importlib.util.module_from_spec(spec)
    # As when Python runs the file, it can import its neighbours.
    sys.path.insert(0, str(Path(file).resolve().parent))
    spec.loader.exec_module(module)
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"{file} has no function '{name}'.{did_you_mean(name, vars(module))}")
    return function


def _load_weights(module: nn.Module, checkpoint: Any) -> None:
    """A training script often saves the state dict as one entry, beside the optimiser's."""
    expected = module.state_dict().keys()
    entries = checkpoint.values() if isinstance(checkpoint, Mapping) else ()
    fitting = [entry for entry in entries if isinstance(entry, Mapping) and entry.keys() == expected]
    if len(fitting) > 1:
        raise InputError("several entries of the checkpoint fit the module: let the factory take it, and load one")
    state = fitting[0] if fitting else checkpoint
    if not isinstance(state, Mapping) or not any(isinstance(value, Tensor) for value in state.values()):
        raise InputError(
            "the checkpoint holds no state dict that fits the module: let the factory take it, and load it"
        )
    try:
        missing, unexpected = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise InputError(f"the weights do not fit the module: {str(error).splitlines()[1].strip()}") from error
    for keys, fault in ((missing, "the checkpoint lacks"), (unexpected, "the module lacks")):
        if keys:
            raise InputError(f"the weights do not fit the module: {fault} {first_few(keys)}")
