"""Reading the arrays of an .npz file, without unpickling anything."""

import io
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from tokenize import TokenError

import numpy as np

from . import limits
from .aliases import Feed
from .errors import DamagedFileError, InputError
from .files import read_bytes

# What zipfile and numpy raise on a damaged archive.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, MemoryError, TokenError)


def read_npz(path: Path, wanted: Collection[str]) -> tuple[Feed, list[str]]:
    """Those of the `wanted` arrays that the file has, and the names of all its arrays."""
    data = read_bytes(path, limits.INPUTS_FILE_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            used = {name: members[name] for name in wanted if name in members}
            if sum(member.file_size for member in used.values()) > limits.INPUTS_FILE_BYTES:
                raise InputError(f"the arrays unpack to more than the limit of {limits.INPUTS_FILE_BYTES:,} bytes")
            arrays = {name: np.lib.format.read_array(archive.open(member)) for name, member in used.items()}
            return arrays, list(members)
    except _DAMAGE as error:
        raise DamagedFileError(f"this is not an .npz file of plain arrays, or it is damaged ({error})") from error
