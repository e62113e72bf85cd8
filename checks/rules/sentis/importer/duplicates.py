"""Layers that compute the same, merged into one."""

from collections.abc import Hashable

from ....graph import RANDOM_OPS
from ... import Hit
from .layers import Layer, Model, Tensor

_OWN_LAYERS = ("Dense", "Identity", "ScalarMad", "ScaleBias", "Swish")
"""They have no attributes of ONNX's."""
_ATTRIBUTES_BECOME_CONSTANTS = {"Clip": ("min", "max"), "Pad": ("pads",)}
"""Only integer constants are compared by their elements, so these nodes never equal another."""


def merge_duplicates(model: Model) -> None:
    _fuse_relu(model)
    originals: dict[Hashable, Layer] = {}
    moved: dict[Tensor, Tensor] = {}
    for layer in model.layers:
        key = _operation(layer), tuple(_identity(moved.get(tensor, tensor), model) for tensor in layer.inputs)
        if (original := originals.setdefault(key, layer)) is layer:
            continue
        if layer.op in RANDOM_OPS and "seed" not in layer.node.attributes:
            if not model.runtime.has("random-nodes-merged"):
                continue
            if _meet(original, layer, model):
                _report(
                    model,
                    "random-nodes-merged",
                    Hit("two random nodes are merged, and draw the same numbers", layer.node),
                )
        if len(layer.outputs) > 1:
            _report(model, "duplicate-split", Hit(f"a repeated {layer.op} loses all outputs but its first", layer.node))
        moved.update(zip(layer.outputs, original.outputs, strict=False))
    seen: dict[Tensor, Tensor] = {}
    for tensor, value in zip(model.outputs, model.output_values, strict=True):
        earlier = seen.setdefault(moved.get(tensor, tensor), tensor)
        if earlier is not tensor:
            message = f"the outputs '{model.output_name(earlier)}' and '{value.name}' are the same computation"
            _report(model, "duplicate-outputs", Hit(message, value.producer, value))


def _meet(first: Layer, second: Layer, model: Model) -> bool:
    """Whether some layer depends on both. If none does, each output still has the right distribution."""
    behind_first, behind_second = set(first.outputs), set(second.outputs)
    for layer in model.layers:
        for behind in (behind_first, behind_second):
            if layer.op not in ("Shape", "Size") and not behind.isdisjoint(layer.inputs):
                behind.update(layer.outputs)
    return not behind_first.isdisjoint(behind_second)


def _report(model: Model, rule: str, hit: Hit) -> None:
    model.mishaps.setdefault(rule, []).append(hit)


def _fuse_relu(model: Model) -> None:
    """A layer that has absorbed a Relu no longer equals one that has not."""
    readers, producers, outputs = model.readers(), model.producers(), set(model.outputs)
    for layer in model.layers:
        main = producers.get(layer.inputs[0]) if layer.op == "Relu" and layer.inputs else None
        if main and main.op in ("Conv", "Dense") and main.output not in outputs and len(readers[main.output]) == 1:
            main.op += "Relu"


def _operation(layer: Layer) -> Hashable:
    if layer.op in _OWN_LAYERS:
        return layer.op, layer.scale, layer.bias
    if any(name in layer.node.attributes for name in _ATTRIBUTES_BECOME_CONSTANTS.get(layer.op, ())):
        return layer
    if layer.op == "Cast":
        return layer.op, "float" in str(layer.output.value.known_dtype)
    attributes = frozenset(entry.SerializeToString() for entry in layer.node.proto.attribute)
    return layer.op, len(layer.outputs), attributes if layer.op == layer.node.op or layer.op == "MatMul" else None


def _identity(tensor: Tensor, model: Model) -> Hashable:
    if tensor.is_constant and tensor.value in model.known.constants:
        entries = model.known.entries(tensor.value) if "float" not in str(tensor.value.known_dtype) else None
        if entries is not None:
            return tensor.shape, entries
    return tensor
