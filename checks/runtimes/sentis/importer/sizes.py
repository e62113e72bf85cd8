"""Sizes as the importer sees them: a number, the name of an input dimension, or None for unknown.

It has no arithmetic on names, so twice the batch size is simply unknown.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from ....numeric import INT32_MAX, INT32_MIN

Size = int | str | None
Sizes = tuple[Size, ...]


def is_static(sizes: Sequence[Size] | None) -> bool:
    return sizes is not None and all(isinstance(size, int) for size in sizes)


def as_size(entry: Size) -> Size:
    """An entry of a shape tensor as the size of an axis."""
    return None if isinstance(entry, int) and entry < 0 else entry


def add(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if a == 0 else a if b == 0 else None


def subtract(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    return a if b == 0 else 0 if a == b and a is not None else None


def multiply(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return b if a == 1 else a if b == 1 else 0 if 0 in (a, b) else None


def divide(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int) and b:
        return math.trunc(a / b)
    return a if b == 1 or a == 0 else 1 if a == b and a is not None else None


def product(sizes: Iterable[Size]) -> Size:
    return functools.reduce(multiply, sizes, 1)


def better_known(a: Size, b: Size) -> Size:
    """Of two sizes that must be equal."""
    return b if a is None or isinstance(b, int) else a


def broadcast(first: Sizes, second: Sizes) -> Sizes:
    if first == second:
        return first
    pairs = itertools.zip_longest(reversed(first), reversed(second), fillvalue=1)
    return tuple(_broadcast_size(a, b) for a, b in pairs)[::-1]


def _broadcast_size(a: Size, b: Size) -> Size:
    if a == 1 or b == 1 or a == b:
        return b if a == 1 else a
    return a if isinstance(a, int) else b if isinstance(b, int) else None


def sliced(size: Size, start: Size, end: Size, step: Size) -> Size:
    if not isinstance(step, int) or not step or start is None or end is None:
        return None
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
        return len(range(size)[start:end:step])
    first, last = (start, end) if step > 0 else (end, start)
    if start == end or first in (size, INT32_MAX) or last in (0, INT32_MIN):
        return 0
    from_edge = first in (0 if step > 0 else -1, INT32_MIN)
    return size if abs(step) == 1 and from_edge and last in (size, INT32_MAX) else None


@functools.lru_cache(1_024)
def reshaped(old: Sizes, new: Sizes, cancels_names: bool) -> Sizes:
    """`new`, with its one open size worked out from the number of elements, where the importer manages that.

    [batch, 6, 4] to [unknown, 24] gives [batch, 24]. To [unknown, 12] it stays unknown, as that is twice the batch.
    """
    numerator = math.prod(size for size in old if isinstance(size, int) and size)
    divisors = [size for size in new if isinstance(size, int)]
    if min(divisors, default=1) <= 0 or numerator % math.prod(divisors):
        return new
    old_names, new_names = (Counter(size for size in sizes if not isinstance(size, int)) for sizes in (old, new))
    shared = old_names & new_names if cancels_names else Counter()
    del shared[None]  # Two unknown sizes need not be equal.
    unsolved = list((new_names - shared).elements())
    size = product([0 if 0 in old else numerator // math.prod(divisors), *(old_names - shared).elements()])
    if len(unsolved) != 1 or size is None:
        return new
    axis = max(axis for axis, entry in enumerate(new) if entry == unsolved[0])
    return (*new[:axis], size, *new[axis + 1 :])
