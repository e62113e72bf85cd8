"""The results of the importer's shape inference."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

from ....graph import Node, Value
from ....numeric import INT32_MAX, INT32_MIN
from ....rules import Runtime
from .sizes import Sizes, is_static

_MOST_TRACKED_ENTRIES = 16


@dataclass
class Inferred:
    """What one release knows about each tensor before the model runs."""

    runtime: Runtime
    shapes: dict[Value, Sizes | None] = field(default_factory=dict)
    """None where not even the rank is known."""
    constants: set[Value] = field(default_factory=set)
    """The values that are computed once, at import."""
    tracked_entries: dict[Value, Sizes] = field(default_factory=dict)
    """The elements that have been worked out so far. Read them through `entries`."""

    def entries(self, value: Value) -> Sizes | None:
        """The elements of a small integer tensor, such as a shape. None if the tensor is too large to be tracked."""
        if value in self.tracked_entries:
            return self.tracked_entries[value]
        if (count := _tracked_count(self.shapes[value])) is None:
            return None
        array = value.constant if value in self.constants else None
        if array is None or array.dtype.kind not in "biu":
            return (None,) * count
        self.tracked_entries[value] = _clamped(tuple(array.ravel().tolist()))
        return self.tracked_entries[value]

    def ints(self, node: Node, attribute: str, index: int) -> Sizes | None:
        """A list that is an attribute in old opsets and input `index` in new ones. Empty if it is left out."""
        if attribute in node.attributes:
            return tuple(node.attributes[attribute])
        value = node.optional_input(index)
        return () if value is None else self.entries(value)


@lru_cache(1_024)
def _tracked_count(shape: Sizes | None) -> int | None:
    if shape is None or not is_static(shape):
        return None
    count = math.prod(size for size in shape if isinstance(size, int))
    return count if count <= _MOST_TRACKED_ENTRIES else None


@lru_cache(1_024)
def _clamped(entries: tuple[int, ...]) -> Sizes:
    return tuple(min(max(int(entry), INT32_MIN), INT32_MAX) for entry in entries)
