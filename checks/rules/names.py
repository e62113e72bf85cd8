"""The names that inputs and outputs have after the import."""

from ..releases import Target
from .runtime import Runtime

TENSORFLOW_SUFFIX = ":0"


def imported_name(name: str, producer: str, release: Target | Runtime) -> str:
    """Some importers drop the `:0` that TensorFlow puts after every name. `producer` is the file's producer name."""
    if not name.endswith(TENSORFLOW_SUFFIX):
        return name
    is_dropped = release.has("drops-name-suffix") or (producer == "tf2onnx" and release.has("drops-suffix-of-tf2onnx"))
    return name.removesuffix(TENSORFLOW_SUFFIX) if is_dropped else name
