"""One clear message for a checkpoint that is not what it seems."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...checks.errors import DamagedFileError, InputError


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    """A loader follows the structure that a framework writes. Where a file departs from it, anything can be raised."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except ModuleNotFoundError as error:
        if error.name == "torch":
            raise InputError(
                "reading a checkpoint needs PyTorch: run `pip install torch onnxscript safetensors` "
                "where mlcheck is installed, or install mlcheck with its `torch` extra"
            ) from error
        raise InputError(f"{what} needs the Python package '{error.name}', which is not installed") from error
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise DamagedFileError(f"{what} is damaged, or of a kind that is not supported: {cause}") from error


def first_line(error: BaseException | None) -> str:
    """The root cause, in short. The errors of torch run over pages."""
    while error and error.__cause__:
        error = error.__cause__
    lines = str(error).strip().splitlines() or [type(error).__name__]
    is_torchscript_traceback = any(line.startswith("Traceback of TorchScript") for line in lines)
    return lines[-1 if is_torchscript_traceback else 0][:300]
