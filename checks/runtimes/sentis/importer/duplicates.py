"""The pass that keeps one of several layers with the same operator, attributes and inputs.

before:  a = Relu(x); b = Relu(x); y = Add(a, b)
after:   a = Relu(x); y = Add(a, a)
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import chain
from operator import attrgetter

from ....graph import RANDOM_OPS, Value
from ....graph.nodes import SHAPE_OPS
from ....rules import Hit
from .layers import Layer, Model, Tensor

_OWN_LAYERS = ("Dense", "Identity", "ScalarMad", "ScaleBias", "Swish")
"""Layers that the optimiser makes. The attributes of the node that they came from no longer count."""
_ATTRIBUTES_BECOME_CONSTANTS = {"Clip": ("min", "max"), "Pad": ("pads",)}
"""Each node gets float constants of its own for these, and so never equals another node."""


def find_duplicates(model: Model) -> dict[str, list[Hit]]:
    """The faults of the pass, by rule, without changing `model`.

    Equal random layers are reported, but not merged here, because most releases do not merge them.
    """
    return _merge(model)[0]


def merged_tensors(model: Model) -> dict[Tensor, Tensor]:
    """For each result that the pass removes, the equal one that takes its place. Equal constants stay apart."""
    return _merge(model)[1]


def _merge(model: Model) -> tuple[dict[str, list[Hit]], dict[Tensor, Tensor]]:
    found: dict[str, list[Hit]] = defaultdict(list)
    with_relu = _with_relu(model)
    originals: dict[Hashable, Layer] = {}
    moved: dict[Tensor, Tensor] = {}
    for layer in model.layers:
        operands = [_comparison_key(x, model) if x.is_constant else moved.get(x, x) for x in layer.inputs]
        if (original := originals.setdefault((_operation(layer), layer in with_relu, *operands), layer)) is layer:
            continue
        if layer.op in RANDOM_OPS and "seed" not in layer.node.attributes:
            if _have_common_reader(original, layer, model):
                message = "two random nodes are merged, and draw the same numbers"
                found["random-nodes-merged"].append(Hit(message, layer.node))
            continue
        if len(layer.outputs) > 1:
            found["duplicate-split"].append(Hit(f"a repeated {layer.op} loses all outputs but its first", layer.node))
        moved.update(zip(layer.outputs, original.outputs, strict=False))
    seen: dict[Tensor, Value] = {}
    for tensor, value in zip(model.outputs, model.output_values, strict=True):
        if (earlier := seen.setdefault(moved.get(tensor, tensor), value)) is not value:
            message = f"the outputs '{earlier.name}' and '{value.name}' are the same computation"
            found["duplicate-outputs"].append(Hit(message, value.producer, value))
    return dict(found), moved


def _have_common_reader(first: Layer, second: Layer, model: Model) -> bool:
    """Whether some layer depends on both. If none does, each output still has the right distribution."""
    behind_first, behind_second = set(first.outputs), set(second.outputs)
    for layer in model.layers:
        for behind in (behind_first, behind_second):
            if layer.op not in SHAPE_OPS and not behind.isdisjoint(layer.inputs):
                behind.update(layer.outputs)
    return not behind_first.isdisjoint(behind_second)


def _with_relu(model: Model) -> set[Layer]:
    """The layers that absorb the Relu after them. They no longer equal a layer without one."""
    rectified = {x for layer in model.layers if layer.op == "Relu" for x in layer.inputs}.difference(model.outputs)
    hosts = {
        layer.output: layer for layer in model.layers if layer.op in ("Conv", "Dense") and layer.output in rectified
    }
    reads = Counter(chain.from_iterable(map(attrgetter("inputs"), model.layers if hosts else ())))
    return {layer for tensor, layer in hosts.items() if reads[tensor] == 1}


def _operation(layer: Layer) -> Hashable:
    if layer.op in _OWN_LAYERS:
        return layer.op, layer.scale, layer.bias
    if (names := _ATTRIBUTES_BECOME_CONSTANTS.get(layer.op)) and not layer.node.attributes.keys().isdisjoint(names):
        return layer
    if layer.op == "Cast":
        return layer.op, layer.output.value.is_known_float
    attributes = layer.node.form.encoded_attributes
    return layer.op, len(layer.outputs), attributes if layer.op == layer.node.op or layer.op == "MatMul" else None


def _comparison_key(tensor: Tensor, model: Model) -> Hashable:
    """Of a constant. Small integer ones are compared by their elements."""
    if tensor.value in model.known.constants:
        entries = None if tensor.value.is_known_float else model.known.entries(tensor.value)
        if entries is not None:
            return tensor.shape, entries
    return tensor
