"""What a file that no reader can open looks like, and what would load it."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...checks.errors import DamagedFileError, InputError
from ...converters.checkpoints.formats import WEIGHT_SUFFIXES

_TO_ONNX = "mlcheck does not read it: export the policy to ONNX"
_CONFIGURATION = "a configuration: name the checkpoint, and pass this as --trainer-config if it is not found beside it"
_BY_NAME = {
    r".*\.(ya?ml|json)": _CONFIGURATION,
    r".*\.np[yz]": "arrays of numpy: pass an .npz file as --normalizer, --expect or --inputs, beside the model",
    r".*\.demo": "a recording of ML-Agents: pass it to `compare` as --inputs",
    r".*\.onnx[._]data": "the weights of an ONNX model: name the .onnx file beside it",
    r"events\.out\.tfevents\..*": "a log of TensorBoard, which holds no weights",
    r".*\.(h5|hdf5|keras|pb)": f"a model of TensorFlow or Keras. {_TO_ONNX}, for example with tf2onnx",
    r".*\.(pickle|msgpack|flax)": f"a checkpoint of a JAX trainer, or another pickle. {_TO_ONNX}",
}
_BY_CONTENT = {
    rb"\x80\x02\x8a\x0al\xfc\x9cF": "a torch file of the old format: give it the suffix .pt",
    rb'.{4}\x00{4}\{"': "a safetensors file: give it the suffix .safetensors",
    rb"[\x81-\x8f\x91-\x93].{0,4}\xa6params": f"weights of Flax, as CleanRL's JAX scripts save them. {_TO_ONNX}",
}


@contextmanager
def naming_lookalikes(path: Path) -> Iterator[None]:
    """If reading fails, and the file is plainly something else, say that in place of "damaged"."""
    try:
        yield
    except DamagedFileError as error:
        if kind := _looks_like(path):
            raise InputError(f"this looks like {kind}") from error
        raise


def _looks_like(path: Path) -> str | None:
    with suppress(OSError):
        with path.open("rb") as file:
            head = file.read(32)
        for pattern, kind in _BY_CONTENT.items():
            is_named_right = "suffix" in kind and path.suffix.lower() in WEIGHT_SUFFIXES
            if re.match(pattern, head, re.DOTALL) and not is_named_right:
                return kind
        by_name = (kind for pattern, kind in _BY_NAME.items() if re.fullmatch(pattern, path.name, re.IGNORECASE))
        return next(by_name, None) or _archive_of_checkpoints(path)
    return None


def _archive_of_checkpoints(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except Exception:  # zipfile raises all kinds of errors on a damaged archive
        return None
    is_packed_folder = path.suffix.lower() == ".zip" and not {"data", "policy.pth"}.intersection(names)
    if is_packed_folder and any(re.search(r"\.(pth?|onnx|safetensors|zip)$", name, re.IGNORECASE) for name in names):
        return "a packed folder: unpack it, and name the checkpoint inside"
    return None
