"""Camera and grid observations, which ML-Agents stores as one PNG for every three channels."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from ..errors import InputError
from ..text import bracketed

_END_OF_PNG = b"IEND\xaeB`\x82"


def decode_image(data: bytes, shape: Sequence[int], mapping: Sequence[int]) -> np.ndarray:
    """Channels first, from 0 to 1. `shape` is [H, W, C] up to ML-Agents 2.3, and [C, H, W] from 3.0.

    `mapping` names for each stored channel the one that it is averaged into, or is -1 for padding.
    """
    files = data.split(_END_OF_PNG)[:-1]
    if len(shape) != 3 or not files:
        raise InputError("it is not a whole PNG image")
    planes = [_decode(file + _END_OF_PNG, shape, len(files)) for file in files]
    if len({plane.shape for plane in planes}) > 1:
        raise InputError("its PNG images differ in size")
    stored = np.concatenate(planes).astype(np.float32) / 255
    channels = shape[0] if stored.shape[1:] == tuple(shape[1:]) else shape[2]
    if not mapping:
        mapping = [0, 0, 0] if channels == 1 else [at if at < channels else -1 for at in range(len(stored))]
    if len(mapping) != len(stored) or channels > len(stored) or set(mapping) - {-1} != set(range(channels)):
        raise InputError(f"its {len(stored)} stored channels do not make the {channels} of its shape")
    return np.stack([stored[np.equal(mapping, channel)].mean(0) for channel in range(channels)])


def _decode(file: bytes, shape: Sequence[int], files: int) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(file), formats=["PNG"]) as image:
            # Checked before decoding, so that a small file cannot ask for more memory than its shape does.
            height_and_width = [image.height, image.width]
            channels_first = height_and_width == list(shape[1:]) and files <= shape[0]
            if not channels_first and not (height_and_width == list(shape[:2]) and files <= shape[2]):
                raise InputError(f"its PNG data, {image.width} by {image.height}, does not fit {bracketed(shape)}")
            return np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:  # all are Pillow's
        raise InputError("its PNG data cannot be decoded") from error
