"""Sizes that may depend on the inputs.

The graph is traced at two concrete sets of input sizes. A size that is the same in both is static; one that differs is
`Open`, and two open sizes are equal when they agree in both traces.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field


class Unknown(Exception):
    """A fact could not be inferred. A rule that asked for it gives a warning; a rewrite declines."""


@dataclass(frozen=True, slots=True)
class Open:
    """A size that follows from the open dimensions of the inputs."""

    samples: tuple[int, ...]
    name: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.name or "dynamic"


Dim = int | Open | None
"""None is a size that depends on the data, or that could not be inferred."""
Shape = tuple[Dim, ...]

Sizes = dict[str, int]
"""A size for each open dimension of the inputs, by its symbol."""

_BATCH_SAMPLES = ((2, 13), (3, 17), (5, 19), (7, 23), (11, 29))
_IMAGE_SAMPLES = ((96, 160), (128, 224), (192, 288))  # they survive five halvings


def sample_sizes(axes: Mapping[str, int]) -> Iterator[list[Sizes]]:
    """Sizes to trace at, given the first axis on which each symbol occurs.

    Files often leave unsaid that dimensions are equal, so each later choice ties more of them together.
    """
    if not axes:
        yield [{}]
        return

    def samples(axis: int, which: int) -> tuple[int, ...]:
        choices = _BATCH_SAMPLES if axis == 0 else _IMAGE_SAMPLES
        return choices[which % len(choices)]

    choices = [
        {symbol: samples(axis, index) for index, (symbol, axis) in enumerate(axes.items())},
        {symbol: samples(axis, axis) for symbol, axis in axes.items()},
        {symbol: _BATCH_SAMPLES[axis % len(_BATCH_SAMPLES)] for symbol, axis in axes.items()},
        {symbol: (2 + axis, 3 + 2 * axis) for symbol, axis in axes.items()},  # for short tables of positions
        dict.fromkeys(axes, _BATCH_SAMPLES[0]),
        dict.fromkeys(axes, (1, 1)),
    ]
    for index, choice in enumerate(choices):
        if choice not in choices[:index]:
            yield [{symbol: pair[trace] for symbol, pair in choice.items()} for trace in range(2)]


def merge_sizes(samples: Sequence[int | None], symbols: Mapping[str, Open]) -> Dim:
    """One size, from what it was in each trace."""
    known = tuple(size for size in samples if size is not None)
    if len(known) < len(samples):
        return None
    if len(set(known)) == 1:
        return known[0]
    for symbol in symbols.values():
        factor = known[0] // symbol.samples[0]
        if known == tuple(factor * size for size in symbol.samples):
            return Open(known, symbol.name if factor == 1 else f"{factor}*{symbol}")
    return Open(known)
