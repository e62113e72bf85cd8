"""Following sizes through a graph, as formulas.

The traces give each value its type and rank. This adds what they cannot show: which sizes are equal, or the same at
every input size, and what each node requires of them. A size that cannot be followed equals no other.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from ..dims import Shape, Unknown, as_dim
from ..inference import infer_alone, shaping_operands
from ..nodes import SHAPE_OPS, Node, Value
from ..protos import declared_dims
from .algebra import Atom, End, Formula, Size, as_linear, assume, at_least, bounds, symbol, unknown
from .elements import as_sizes, elements_of, split_elements
from .repeats import Repeats
from .shapes import PICKS_AN_ELEMENT, RULES, TAKES_ANY_SIZE
from .step import FOLLOWED_ELEMENTS, Sizes, Step, whole_numbers

if TYPE_CHECKING:
    from ..view import Graph

# Rules are written for valid nodes. What they raise on others only means that the sizes are not known.
_NOT_FOLLOWED = (Unknown, ArithmeticError, LookupError, TypeError, ValueError)


class SizeAnalysis:
    """`ranges` holds the sizes of each open dimension, and `aliases` another one that the graph forces it to equal."""

    def __init__(self, graph: Graph, ranges: Mapping[str, tuple[End, End]], aliases: Mapping[str, str]) -> None:
        self.graph, self._trace, self._last = graph, graph.traces[0], graph.traces[-1]
        self.shapes: dict[Value, Sizes | None] = {}
        self.varying: set[Value] = set()
        """The values that follow from sizes, but are not known to be the same at every input size."""
        self.requirements: dict[Node, list[Size]] = {}
        """What must be true of the sizes for a node to run, where that is not certain."""
        self.failures: set[Node] = set()
        """The nodes that run at no size."""
        self.ties: list[tuple[str, str]] = []
        self.symbols: dict[str, Size] = {}
        self.followed: dict[Value, np.ndarray] = {}
        """The elements of the small varying values, where they are known as formulas."""
        self._other_elements: dict[Value, np.ndarray] = {}
        self._open_shapes: dict[Hashable, Shape] = {}
        self._counts: dict[Value, Size] = {}
        self._repeats = Repeats(self)
        for name in ranges:
            self._declare(name, ranges, aliases)
        for value in graph.values.values():
            if value.producer is None:
                self.add(value)
        for node in graph.nodes():
            self.add(node)

    @classmethod
    def of(cls, graph: Graph) -> SizeAnalysis:
        """What a later node requires also holds at the earlier ones, so the graph may be walked twice."""
        first = cls(graph, graph.size_ranges, {})
        aliases = {name: name for name in first.symbols}
        for pair in first.ties:
            kept, merged = sorted((aliases[name] for name in pair), key=list(aliases).index)
            aliases = {name: kept if alias == merged else alias for name, alias in aliases.items()}
        ranges = {name: bounds(size) for name, size in first.symbols.items()}
        is_capped = any(high < graph.size_ranges[name].high for name, (_, high) in ranges.items())
        if not first.ties and not is_capped:
            return first
        return cls(graph, ranges, aliases)

    def add(self, part: Value | Node) -> None:
        """Take in an input or a constant, or a node whose operands are all in."""
        if isinstance(part, Node):
            self._add_node(part)
            return
        dims = self.graph.input_dims.get(part)
        self.shapes[part] = self._as_traced(part) if dims is None else tuple(map(self._declared_size, dims))
        self._repeats.classify(part)

    def _add_node(self, node: Node) -> None:
        if (original := self._repeats.original_of(node)) is None:
            self._follow(step := Step(node, self))
            self._repeats.record(step)
            return
        for index, value in enumerate(node.results):
            twin = original.results[index]
            self.shapes[value] = self.shapes[twin]
            if twin in self.varying:
                self.varying.add(value)
            if twin in self.followed:
                self.followed[value] = self.followed[twin]

    def _follow(self, step: Step) -> None:
        node = step.node
        if node.op == "NonZero" and not node.domain and (shape := self._nonzero_shape(node)):
            self.shapes[node.output], step.is_repeatable = shape, False
            return
        if all(map(self._is_static, node.sources)):
            self.shapes.update((value, self._as_traced(value)) for value in node.results)
            if node in self._trace.failures:
                self.failures.add(node)
            return
        for value, shape in zip(node.results, self._result_shapes(step), strict=True):
            self.shapes[value] = self._fitted(value, shape)
        if step.requirements:
            self.requirements[node] = step.requirements
        if 0 in step.requirements:
            self.failures.add(node)
        if any(value.needs_no_data for value in node.results):
            self._follow_elements(step)
        elif node.op in SHAPE_OPS or not self.followed.keys().isdisjoint(node.operands):
            self._follow_counts(step)

    def _nonzero_shape(self, node: Node) -> Sizes | None:
        """The count depends on the data, but it is the same wherever one mask is used."""
        if len(node.operands) != 1 or len(node.results) != 1 or node.output.needs_no_data:
            return None
        mask = node.input()
        while (copy := mask.made_by("Expand", "Identity", "Reshape")) and copy.operands:
            if self.shapes[mask] is None or self.shapes[mask] != self.shapes[copy.input()]:
                break
            mask = copy.input()
        shape = self.shapes[mask]
        return shape and (len(shape), self._counts.setdefault(mask, unknown()))

    def _follow_counts(self, step: Step) -> None:
        """The elements of a shape that holds a count from the data, which no trace has."""
        with suppress(*_NOT_FOLLOWED):
            (result,) = step.node.results
            if (shape := self.shapes[result]) is not None and math.prod(whole_numbers(shape)) <= FOLLOWED_ELEMENTS:
                self.followed[result] = elements_of(step, whole_numbers(shape))
                self.varying.add(result)

    def open_shape(self, value: Value) -> Shape:
        """The shape of a value that has the same rank in both traces."""
        key = self.shapes[value] or (), self._trace.samples[value].shape or (), self._last.samples[value].shape or ()
        if (shape := self._open_shapes.get(key)) is None:
            axes = zip(*key, strict=True)
            shape = self._open_shapes[key] = tuple(as_dim(formula, samples) for formula, *samples in axes)
        return shape

    def has_elements(self, value: Value) -> bool:
        shape = self.shapes[value]
        is_small = shape is not None and _are_fixed(shape) and math.prod(whole_numbers(shape)) <= FOLLOWED_ELEMENTS
        return is_small and (value.needs_no_data or value in self.followed)

    def elements(self, value: Value) -> np.ndarray:
        if value in self.followed:
            return self.followed[value]
        if value not in self._other_elements:
            if not self.has_elements(value):
                raise Unknown(f"'{value.name}' is computed at run time")
            traced = self.traced(value)
            if value in self.varying:
                entries = [unknown(-math.inf, is_whole=not value.is_float) for _ in range(traced.size)]
                self._other_elements[value] = np.array(entries, object).reshape(traced.shape)
            else:
                self._other_elements[value] = as_sizes(traced)
        return self._other_elements[value]

    def traced(self, value: Value) -> np.ndarray:
        """Its elements at the sizes of the first trace."""
        if (array := self._trace.array(value)) is None:
            raise Unknown(f"'{value.name}' is computed at run time")
        return array

    def constant(self, value: Value) -> np.ndarray:
        if value in self.varying:
            raise Unknown(f"'{value.name}' depends on a dynamic size")
        return self.traced(value)

    def learn(self, node: Node, truth: Size) -> None:
        """Sizes at which the model throws are not sizes that it allows. A node that a rewrite only tries has no say."""
        if node not in self.graph.live:
            return
        assume(truth)
        match as_linear(truth):
            case (1, Atom(kind="zero", operands=(Formula(terms=terms),)), 0) if sum(terms.values()) == 0:
                match list(terms):
                    case [(Atom(kind="symbol", name=one),), (Atom(kind="symbol", name=other),)]:
                        self.ties.append((one, other))

    def _declare(self, name: str, ranges: Mapping[str, tuple[End, End]], aliases: Mapping[str, str]) -> None:
        alias = aliases.get(name, name)
        if alias not in self.symbols:
            lows, highs = zip(
                *(ends for other, ends in ranges.items() if aliases.get(other, other) == alias), strict=True
            )
            low, high = max(lows), min(highs)
            # A size that the user states is still open to an importer, which takes it for 1 if it must guess.
            fixed = 1 if self.graph.size_ranges[alias] == (1, 1) else self.graph.fixed_by_tracing.get(alias)
            self.symbols[alias] = symbol(alias, low, high) if fixed is None else fixed
        self.symbols[name] = self.symbols[alias]

    def _declared_size(self, dim: int | str | None) -> Size:
        return dim if isinstance(dim, int) else self.symbols.get(dim or "") or unknown()

    def _is_static(self, value: Value) -> bool:
        shape = self.shapes[value]
        return shape is not None and _are_fixed(shape) and value not in self.varying

    def _as_traced(self, value: Value) -> Sizes | None:
        first, last = self._trace.samples[value].shape, self._last.samples[value].shape
        if first is None or last is None or len(first) != len(last):
            return None
        if value.stored:
            return value.stored.shape
        return tuple(unknown() if one is None or one != other else one for one, other in zip(first, last, strict=True))

    def _result_shapes(self, step: Step) -> list[Sizes | None]:
        node = step.node
        if not node.domain and node.op in RULES:
            with suppress(*_NOT_FOLLOWED):
                if len(shapes := RULES[node.op](step)) == len(node.results):
                    return [tuple(shape) for shape in shapes]
        if node.domain or node.op not in TAKES_ANY_SIZE:
            step.require(unknown(0, 1))
        elif node.op in PICKS_AN_ELEMENT:
            for size in (size for value in node.operands for size in self.shapes[value] or ()):
                step.require(at_least(size, 1), learn=False)
        return self._inferred_by_onnx(step)

    def _inferred_by_onnx(self, step: Step) -> list[Sizes | None]:
        """Each formula goes in under a name of its own, and comes out wherever ONNX passes that name on."""
        node = step.node
        names: dict[Size, str] = {}
        types, known = {}, {}
        for value in node.sources:
            shape = self.shapes[value]
            dims = shape and tuple(
                size if isinstance(size, int) else names.setdefault(size, f"size#{len(names)}") for size in shape
            )
            types[value] = (value.known_dtype, dims)
        for value in shaping_operands(node, self._trace):
            with suppress(Unknown):
                known[value] = self.constant(value)
        inferred = infer_alone(self.graph, node, types, known)
        if isinstance(inferred, str):
            self.failures.add(node)
            return [None] * len(node.results)
        sizes: dict[int | str | None, Size] = {name: size for size, name in names.items()}
        is_opaque = bool(node.domain) or any(not value.needs_no_data for value in node.operands[1:2])
        step.is_repeatable = not is_opaque and all(array.size <= FOLLOWED_ELEMENTS for array in known.values())
        shapes = []
        for value, (_, dims) in zip(node.results, inferred, strict=True):
            # Where only the file says what a node gives, the traces take its word, and so does this.
            stated = declared_dims(value.declared) if is_opaque and node.op != "If" else None
            if dims is None:
                shapes.append(None if stated is None else tuple(map(self._declared_size, stated)))
                continue
            stated = stated if stated and len(stated) == len(dims) else [None] * len(dims)
            pairs = zip(dims, stated, strict=True)
            shapes.append(
                tuple(dim if isinstance(dim, int) else sizes.get(dim) or self._declared_size(own) for dim, own in pairs)
            )
        return shapes

    def _fitted(self, value: Value, shape: Sizes | None) -> Sizes | None:
        """`shape` as far as the traces bear it out."""
        traced = self._as_traced(value)
        if traced is None:
            return shape
        if shape is None or len(shape) != len(traced):
            return tuple(unknown() for _ in traced)
        sample = self._trace.samples[value].shape or ()
        return tuple(
            size if isinstance(size, Formula) else int(size) if seen in (size, None) else unknown()
            for size, seen in zip(shape, sample, strict=True)
        )

    def _follow_elements(self, step: Step) -> None:
        results = step.node.results
        self.varying.update(results)
        if not all(map(self.has_elements, results)):
            return
        with suppress(*_NOT_FOLLOWED):
            shapes = [whole_numbers(self.shapes[value] or ()) for value in results]
            arrays = split_elements(step, shapes) if step.node.op == "Split" else [elements_of(step, shapes[0])]
            for value, array in list(zip(results, arrays, strict=True)):
                if any(isinstance(size, Formula) for size in array.flat):
                    self.followed[value] = array
                elif np.array_equal(array, self.traced(value)):
                    self.varying.remove(value)


def _are_fixed(sizes: Sizes) -> bool:
    return all(isinstance(size, int) for size in sizes)
