"""Zip archives and torch files, within the size limits."""

import io
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ...checks import limits
from ...checks.errors import DamagedFileError, InputError
from .formats import SAFETENSORS_SUFFIX
from .pickles import needs_trust


def open_archive(source: Path | io.BytesIO) -> zipfile.ZipFile:
    """Both zipfile and torch stop reading a member at its declared size, so the declared sizes bound the work."""
    archive = zipfile.ZipFile(source)
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > limits.CHECKPOINT_BYTES:
        archive.close()
        raise InputError(f"the archive unpacks to {unpacked:,} bytes, over the limit of {limits.CHECKPOINT_BYTES:,}")
    return archive


def read_weights_file(path: Path, *, trust_code: bool) -> Any:
    """What `torch.save` wrote, or the state dict in a .safetensors file."""
    if path.suffix.lower() != SAFETENSORS_SUFFIX:
        return read_torch_file(path, trust_code=trust_code)
    from safetensors.torch import load_file

    return load_file(path)


@contextmanager
def skipping_numpy() -> Iterator[None]:
    """Let torch's safe reader pass over numpy's values, such as the mean reward that rl_games saves, unbuilt."""
    stand_ins: list[Any] = [(_Skipped, "numpy.dtype"), (_Skipped, "numpy.ndarray")]
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):
        stand_ins += [(_Skipped, f"{module}.scalar"), (_SkippedArray, f"{module}._reconstruct")]
    with torch.serialization.safe_globals(stand_ins):
        yield


class _Skipped:
    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, _state: object) -> None:
        pass


class _SkippedArray(_Skipped):
    ndim = 1


def read_torch_file(source: Path | io.BytesIO, *, trust_code: bool) -> Any:
    """What `torch.save` wrote. Without `trust_code`, tensors and plain data only."""
    if zipfile.is_zipfile(source):
        open_archive(source).close()
    if isinstance(source, io.BytesIO):
        source.seek(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(source, map_location="cpu", weights_only=not trust_code)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        if not named:
            raise DamagedFileError("this is not a torch file, or it is damaged") from error
        raise needs_trust(f"the file holds more than weights: it names {named[1]}") from error
