"""The one change that mlcheck makes to a scene or prefab."""

import re
from collections.abc import Iterable

from ..errors import InputError

_SAVED = re.compile(rb"(\s*m_InferenceDevice: +)[13](\s*)")
_OVERRIDDEN = re.compile(rb"(\s*value: +)[13](\s*)")


def with_default_device(data: bytes, line_numbers: Iterable[int]) -> bytes:
    """Only the digit on each line changes, so that the encoding and the line ends stay as they are."""
    lines = data.split(b"\n")
    for number in line_numbers:
        previous, line = lines[number - 2 : number] if 2 <= number <= len(lines) else (b"", b"")
        pattern = _OVERRIDDEN if previous.split() == [b"propertyPath:", b"m_InferenceDevice"] else _SAVED
        found = pattern.fullmatch(line)
        if found is None:
            raise InputError(f"line {number} is not as the Editor writes it: set the device in Unity")
        lines[number - 1] = found[1] + b"0" + found[2]
    return b"\n".join(lines)
