"""Finding the stored floats that hold NaN or an infinity."""

import numpy as np

from ..graph import Graph, Value
from .runtime import per_graph

_BLOCK = 2**20


@per_graph
def stored_non_finite(graph: Graph) -> dict[Value, None]:
    """Those that some node reads, initializers first. Every weight is read once, and none is kept in memory."""
    trace, found = graph.traces[0], dict[Value, None]()
    is_finite: dict[int, bool] = {}  # by origin, which equal constants share
    for value in graph.constant_values:
        origin = trace.samples[value].origin
        if origin and value.stored and value.readers and "float" in (value.stored.dtype or ""):
            if origin not in is_finite:
                is_finite[origin] = (array := trace.peek(value.stored)) is None or _is_finite(array)
            if not is_finite[origin]:
                found[value] = None
    return found


def _is_finite(array: np.ndarray) -> bool:
    """In blocks, so that a weight of gigabytes needs no array of its own size."""
    if array.size <= _BLOCK:
        return bool(np.isfinite(array).all())
    flat = array.reshape(-1)
    return all(_is_finite(flat[start : start + _BLOCK]) for start in range(0, flat.size, _BLOCK))
