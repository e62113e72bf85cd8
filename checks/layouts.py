"""How a runtime lays out the tensors that a game passes in and reads back."""

from collections.abc import Sequence
from typing import TypeVar

from .graph import Dim, Graph, Value
from .releases import Target

Size = TypeVar("Size")

# For each rank, the ONNX axis behind n, h, w and c.
_CHANNELS_LAST = {
    0: (None, None, None, None),
    1: (0, None, None, None),
    2: (0, None, None, 1),
    3: (0, None, 2, 1),
    4: (0, 2, 3, 1),
}


def channels_last(shape: Sequence[Size]) -> list[Size | int]:
    """Barracuda's (n, h, w, c) for an ONNX shape of rank 4 or less."""
    return [1 if axis is None else shape[axis] for axis in _CHANNELS_LAST[len(shape)]]


def unity_shapes(graph: Graph, target: Target) -> dict[Value, list[Dim]]:
    """The shape in Unity of each input and output, unless the runtime keeps ONNX's shapes."""
    if not target.has("channels-last"):
        return {}
    ports = [value for value in (*graph.inputs, *graph.outputs) if value.known_shape is not None and value.rank <= 4]
    return {value: channels_last(value.shape) for value in ports}
