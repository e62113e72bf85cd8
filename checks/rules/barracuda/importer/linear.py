"""Which neighbouring linear layers the optimiser merges into one."""

import math
from collections import Counter
from dataclasses import dataclass

from ....graph import Node, Value
from .folding import is_known, is_single
from .layer import Layer

_NORM = "BatchNormalization"
_MERGED_KIND = {
    **{(kind, kind): kind for kind in ("Add", "Conv", "Dense", "Mul", _NORM)},
    **{pair: "Conv" for other in ("Add", "Mul", _NORM) for pair in ((other, "Conv"), ("Conv", other))},
    **{pair: kind for kind in ("Dense", "DepthwiseConv") for pair in ((_NORM, kind), (kind, _NORM))},
}
_LINEAR = frozenset(kind for pair in _MERGED_KIND for kind in pair)


@dataclass(frozen=True)
class Fusion:
    """Two layers that became one. Each may be the result of earlier fusions, and is named by its main node."""

    first: Node
    second: Node
    kinds: tuple[str, str]


def constant_operand(node: Node) -> Value:
    """The constant of an Add or Mul that has one."""
    return node.input(0) if is_known(node.input(0)) else node.input(1)


def is_padded(conv: Node) -> bool:
    return any(conv.attribute("pads", ())) or conv.attribute("auto_pad", "").startswith("SAME")


def fuse_linear_layers(layers: list[Layer]) -> tuple[list[Layer], list[Fusion]]:
    readers = Counter(value for layer in layers for value in set(layer.inputs))
    linear: dict[Value, Layer] = {}
    kept, fusions = [], []
    for layer in layers:
        variables = [value for value in layer.inputs if not is_known(value)]
        if layer.kind not in _LINEAR or len(variables) != 1 or len(layer.inputs) > 2:
            kept.append(layer)
            continue
        earlier = linear.get(variables[0])
        if earlier is None or not _can_merge(earlier, layer):
            merged = layer
        else:
            kinds = earlier.kind, layer.kind
            fusions.append(Fusion(earlier.node, layer.node, kinds))
            main = earlier if _MERGED_KIND[kinds] == earlier.kind else layer
            inputs = [value for value in earlier.inputs if main is earlier or not is_known(value)]
            merged = Layer(main.kind, main.node, inputs, layer.output)
            if readers[variables[0]] == 1 and not variables[0].is_output:
                vars(earlier).update(vars(merged))  # it takes the earlier one's place in the order
                linear[layer.output] = earlier
                continue
        kept.append(merged)
        linear[layer.output] = merged
    return kept, fusions


def _can_merge(first: Layer, second: Layer) -> bool:
    kinds = first.kind, second.kind
    if kinds not in _MERGED_KIND or any(layer.kind == "Conv" and layer.output.rank > 4 for layer in (first, second)):
        return False
    match kinds:
        case ("Add" | "Mul", "Conv"):
            return _passes_for_channels(constant_operand(first.node), second.node)
        case ("Conv", "Add" | "Mul"):
            return _passes_for_channels(constant_operand(second.node), first.node)
        case ("Conv", "Conv"):
            return not is_padded(second.node) and _is_cheaper_merged(first.node, second.node)
        case (_, "Conv" | "DepthwiseConv"):
            return not is_padded(second.node)
        case ("Dense", "Dense"):
            inputs, hidden, outputs = (_width(value) for value in (first.inputs[0], first.output, second.output))
            return inputs * outputs <= hidden * (inputs + outputs)
    return True


def _passes_for_channels(constant: Value, conv: Node) -> bool:
    """The test looks for channels on the last axis, although the constant is still in ONNX order."""
    return is_single(constant) or constant.shape == (1, 1, 1, conv.output.dim(1))


def _width(value: Value) -> int:
    size = value.shape[-1] if value.shape else 1
    return size if isinstance(size, int) else 1


def _is_cheaper_merged(first: Node, second: Node) -> bool:
    one, other = first.input(1).static_shape, second.input(1).static_shape
    strides = first.attribute("strides") or [1] * len(one[2:])
    window = [size + (later - 1) * stride for size, later, stride in zip(one[2:], other[2:], strides, strict=False)]
    return other[0] * one[1] * math.prod(window) <= math.prod(one) + math.prod(other)
