"""Recognising a node that repeats an earlier one, so that its sizes need not be followed again."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from ..nodes import Node, Value
from .algebra import Formula, next_serial
from .step import FOLLOWED_ELEMENTS, Step

if TYPE_CHECKING:
    from .analysis import SizeAnalysis


class Repeats:
    """Values are of one *kind* if they are alike in all that a step can ask about them."""

    def __init__(self, analysis: SizeAnalysis) -> None:
        self._analysis = analysis
        self._first, self._last = analysis.graph.traces[0], analysis.graph.traces[-1]
        self._kinds: dict[Value, int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._originals: dict[Hashable, Node] = {}
        self._pending: tuple[Hashable, int] = None, 0

    def original_of(self, node: Node) -> Node | None:
        """An earlier node whose results hold for `node` too. Without one, the caller follows it and calls `record`."""
        first, last, kinds = self._first.samples, self._last.samples, self._kinds
        parts: list[Hashable] = [node.form, node in self._first.failures]
        for value in node.sources:
            parts.append(kinds[value])
        for value in node.results:
            parts += first[value], last[value]
        if (original := self._originals.get(key := tuple(parts))) is None:
            self._pending = key, next_serial()
            return None
        for index, value in enumerate(node.results):
            kinds[value] = kinds[original.results[index]]
        return original

    def record(self, step: Step) -> None:
        (key, start), node = self._pending, step.node
        for value in node.results:
            self.classify(value)
        is_plain = step.is_repeatable and not step.requirements and node not in self._analysis.failures
        if is_plain and not any(self._may_have_own_unknowns(value, start) for value in node.results):
            self._originals[key] = node

    def classify(self, value: Value) -> None:
        analysis, samples = self._analysis, (self._first.samples[value], self._last.samples[value])
        elements = tuple(analysis.followed[value].flat) if value in analysis.followed else None
        if samples[0].elements > FOLLOWED_ELEMENTS:  # No step reads so many, so one weight is as good as another.
            samples = samples[0].without_origin, samples[1].without_origin
        facts = samples, analysis.shapes[value], value in analysis.varying, elements
        self._kinds[value] = self._numbers.setdefault(value if self._is_opaque(value) else facts, len(self._numbers))

    def _is_opaque(self, value: Value) -> bool:
        """Whether its elements become unknowns as soon as a step asks for them."""
        analysis = self._analysis
        return value in analysis.varying and value not in analysis.followed and analysis.has_elements(value)

    def _may_have_own_unknowns(self, value: Value, start: int) -> bool:
        """The same step on other data gives other unknowns. Any atom that is younger than `start` may be one."""
        followed = self._analysis.followed
        sizes = (*(self._analysis.shapes[value] or ()), *(followed[value].flat if value in followed else ()))
        return self._is_opaque(value) or any(size.newest > start for size in sizes if isinstance(size, Formula))
