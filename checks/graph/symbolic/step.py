"""One node, as the rules for its shapes and elements see it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ..dims import Unknown
from ..nodes import Node
from .algebra import Size, equal

if TYPE_CHECKING:
    from .analysis import SizeAnalysis

Sizes = tuple[Size, ...]

FOLLOWED_ELEMENTS = 64
"""The elements of a larger tensor are not followed."""


@dataclass
class Step:
    """Every method raises `Unknown` where the answer is not known."""

    node: Node
    analysis: SizeAnalysis
    requirements: list[Size] = field(default_factory=list)
    """What must be true of the sizes, or the node throws."""
    is_repeatable: bool = True
    """Its results follow from the node's form and from the sizes and small elements of its operands."""

    def shape(self, index: int = 0) -> Sizes:
        if (shape := self.analysis.shapes[self.node.input(index)]) is None:
            raise Unknown
        return shape

    def shapes(self) -> list[Sizes]:
        return [self.shape(index) for index, value in enumerate(self.node.inputs) if value is not None]

    def elements(self, index: int = 0) -> np.ndarray:
        """A small operand that follows from constants and sizes, as an array of `Size` objects."""
        return self.analysis.elements(self.node.input(index))

    def entries(self, attribute: str, index: int) -> list[Size] | None:
        """A list that old opsets give as an attribute, and new ones as input `index`."""
        if attribute in self.node.attributes:
            return list(self.node.attributes[attribute])
        return None if self.node.optional_input(index) is None else self.elements(index).ravel().tolist()

    def ints(self, attribute: str, index: int) -> list[int] | None:
        """The same, for a list that must not depend on any size."""
        entries = self.entries(attribute, index)
        return None if entries is None else whole_numbers(entries)

    def require(self, truth: Size, learn: bool = True) -> None:
        """The node throws unless `truth` holds. With `learn` off, it only may."""
        if truth != 1:
            self.requirements.append(truth)
            if learn:
                self.analysis.learn(self.node, truth)

    def same(self, first: Size, *others: Size) -> Size:
        """Sizes that the node needs to be equal, in the plainest of their forms."""
        for other in others:
            if other != first:
                self.require(equal(first, other))
        return next((size for size in (first, *others) if isinstance(size, int)), first)


def whole_numbers(sizes: list[Size] | Sizes) -> list[int]:
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) < len(sizes):
        raise Unknown
    return numbers
