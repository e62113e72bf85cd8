"""Types, shapes and foldable values of a graph at one concrete set of input sizes."""

from __future__ import annotations

import itertools
import math
import re
import warnings
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from .. import limits
from ..model_file import embed_tensor, map_floats
from .dims import Sizes
from .inference import infer_alone, model_of, shaping_operands
from .misfits import may_misfit, misfit
from .nodes import RANDOM_OPS, SHAPE_OPS, Node, Value
from .protos import DTYPE_NAMES, declared_dims
from .stored import Stored

if TYPE_CHECKING:
    from .view import Graph

Concrete = tuple[int | None, ...] | None

_INDICES_READ = 4_096
# ONNX's reference code for these loops in Python, over the output and over a window of the input.
_ELEMENT_BY_ELEMENT = re.compile("(?<!Global)(Max|Average|Lp)Pool|ConvTranspose|DeformConv|GridSample|LRN|Resize|Roi")


class Sample(NamedTuple):
    dtype: str | None = None
    shape: Concrete = None
    foldable: bool = False
    """Its elements can be computed without input data."""
    reads_shapes: bool = False
    """They were computed from a Shape or Size, so they may differ at other input sizes."""
    origin: int = 0
    """Numbers the foldable values of a trace. Those with the same number were computed alike, and are equal."""

    @property
    def without_origin(self) -> Hashable:
        return self[:-1]

    @property
    def is_sized(self) -> bool:
        return self.shape is not None and None not in self.shape

    @property
    def elements(self) -> int:
        return math.prod([size or 0 for size in self.shape or ()])


class _Outcome(NamedTuple):
    results: list[Sample]
    failure: str | None


class Trace:
    """Walks the graph with ONNX's own inference. A node that repeats an earlier one gets that one's outcome."""

    def __init__(self, graph: Graph, sizes: Sizes) -> None:
        self.graph, self.sizes = graph, sizes
        self.samples: dict[Value, Sample] = {}
        self.failures: dict[Node, str] = {}
        """Nodes whose inputs do not fit them at these sizes, with ONNX's reason."""
        self._allowance = limits.FOLDED_ELEMENTS
        self._origins = itertools.count(1)
        self._arrays: dict[int, np.ndarray | None] = {}
        self._arrays_asked = 0
        self._by_operands: dict[Hashable, _Outcome] = {}
        self._by_types: dict[Hashable, _Outcome] = {}
        """The outcomes that were found without a look at any elements, and so hold for other weights too."""
        for value in graph.values.values():
            if value.producer is None:
                self.add_source(value)
        for node in graph.nodes():
            self.add_node(node)
        if sizes and not self.failures:
            self.failures.update(self._merged_rows())

    def add_source(self, value: Value) -> None:
        if stored := value.stored:
            self.samples[value] = Sample(stored.dtype, stored.shape, True, False, next(self._origins))
        else:
            self.samples[value] = self._as_declared(value)

    def add_node(self, node: Node) -> None:
        samples = self.samples
        key = node.form, *map(samples.__getitem__, node.sources)
        if (outcome := self._by_operands.get(key)) is None:
            outcome = self._by_operands[key] = self._work_out(node, key[1:])
        if outcome.failure is not None:
            self.failures[node] = outcome.failure
        for index, value in enumerate(node.results):  # This runs for every node, and a strict zip is slow to start.
            sample = outcome.results[index]
            is_whole = value.declared is None or sample.is_sized
            samples[value] = sample if is_whole else self._with_declaration(sample, value)

    def array(self, value: Value) -> np.ndarray | None:
        """The elements of a foldable value; None if it is not, is too large, or cannot be evaluated."""
        if not (origin := self.samples[value].origin):
            return None
        self._arrays_asked += 1
        if origin not in self._arrays:
            self._fold(value)
        return self._arrays[origin]

    def peek(self, stored: Stored) -> np.ndarray | None:
        """The elements of a stored tensor, without keeping them in memory."""
        if stored.is_external and stored.dtype == "float32" and stored.elements > limits.FOLDED_ELEMENTS:
            return map_floats(stored.proto, self.graph.folder)
        return _read(stored, self.graph.folder)

    def _work_out(self, node: Node, sources: Sequence[Sample]) -> _Outcome:
        key = node.form, *[source.without_origin for source in sources]
        if (outcome := self._by_types.get(key)) is None:
            asked = self._arrays_asked
            outcome = self._inferred_outcome(node, sources)
            if asked == self._arrays_asked:
                self._by_types[key] = outcome
        if not outcome.results or not outcome.results[0].foldable:
            return outcome
        for value, sample in zip(node.results, outcome.results, strict=True):
            self.samples[value] = Sample(*sample[:-1], next(self._origins))
        return _Outcome([self._with_elements(value) for value in node.results], outcome.failure)

    def _inferred_outcome(self, node: Node, sources: Sequence[Sample]) -> _Outcome:
        inferred = self._infer(node)
        failure = inferred if isinstance(inferred, str) else self._misfit(node)
        if node.op in SHAPE_OPS:
            foldable, reads_shapes = bool(sources) and sources[0].is_sized, True
        else:
            is_plain = node.op not in RANDOM_OPS and not node.domain and node.op != "Loop"
            foldable = is_plain and failure is None and all(source.foldable for source in sources)
            reads_shapes = any(source.reads_shapes for source in sources)
        types = [(None, None)] * len(node.results) if isinstance(inferred, str) else inferred
        return _Outcome([Sample(dtype, shape, foldable, reads_shapes) for dtype, shape in types], failure)

    def _fold(self, value: Value) -> None:
        samples, arrays, pending = self.samples, self._arrays, [value]
        while pending:
            top = pending[-1]
            origin, node = samples[top].origin, top.producer
            if origin in arrays:
                pending.pop()
            elif top.stored or node is None:
                arrays[origin] = top.stored and self._stored(top.stored)
            elif node.op in SHAPE_OPS:
                arrays[origin] = self._measure(node)
            elif missing := [source for source in node.sources if samples[source].origin not in arrays]:
                pending += missing
            else:
                results = self._evaluate(node) or [None] * len(node.results)
                arrays.update(zip([samples[result].origin for result in node.results], results, strict=True))

    def _as_declared(self, value: Value) -> Sample:
        dtype = DTYPE_NAMES.get(value.declared.tensor_type.elem_type) if value.declared is not None else None
        dims = self.graph.input_dims.get(value) or declared_dims(value.declared)
        if dims is None:
            return Sample(dtype)
        return Sample(dtype, tuple(dim if isinstance(dim, int) else self.sizes.get(dim or "") for dim in dims))

    def _with_elements(self, value: Value) -> Sample:
        """Fills what inference left open about a foldable value, by computing it."""
        sample = self.samples[value]
        if sample.is_sized or (array := self.array(value)) is None:
            return sample
        return sample._replace(dtype=sample.dtype or array.dtype.name, shape=array.shape)

    def _with_declaration(self, sample: Sample, value: Value) -> Sample:
        """Fills what is still open from the file's own declaration."""
        declared, shape = self._as_declared(value), sample.shape
        if shape is None:
            shape = declared.shape
        elif declared.shape is not None and len(declared.shape) == len(shape):
            shape = tuple(stated if size is None else size for size, stated in zip(shape, declared.shape, strict=True))
        return sample._replace(dtype=sample.dtype or declared.dtype, shape=shape)

    def _infer(self, node: Node) -> Sequence[tuple[str | None, Concrete]] | str:
        if (stored := node.form.stored) and len(node.results) == 1:
            return [(stored.dtype, stored.shape)]
        arrays = ((value, self.array(value)) for value in shaping_operands(node, self))
        known = {value: array for value, array in arrays if array is not None}
        types = {value: (self.samples[value].dtype, self.samples[value].shape) for value in node.sources}
        inferred = infer_alone(self.graph, node, types, known)
        if isinstance(inferred, str):
            return inferred
        return [(dtype, _only_numbers(dims)) for dtype, dims in inferred]

    def _misfit(self, node: Node) -> str | None:
        if not may_misfit(node):
            return None
        samples = [Sample() if value is None else self.samples[value] for value in node.inputs]
        shapes = [tuple(size or 0 for size in sample.shape or ()) if sample.is_sized else None for sample in samples]

        def elements(index: int) -> np.ndarray | None:
            value = node.optional_input(index)
            return self.array(value) if value is not None and samples[index].elements <= _INDICES_READ else None

        return misfit(node, shapes, elements)

    def _merged_rows(self) -> Iterator[tuple[Node, str]]:
        """A Reshape to [1, -1] takes any batch, but the outputs then lack the rows that they declare."""
        for output in self.graph.outputs:
            (symbol, *_), shape = declared_dims(output.declared) or [None], self.samples[output].shape
            batch = self.sizes.get(symbol) if isinstance(symbol, str) else None
            if batch is None or not shape or shape[0] in (batch, None) or self.samples[output].foldable:
                continue
            value = output
            while (node := value.producer) and (read := [x for x in node.operands if not self.samples[x].foldable]):
                value, target = read[0], node.optional_input(1)
                if (self.samples[value].shape or ())[:1] == shape[:1]:
                    continue
                is_stored = (
                    target is not None and self.samples[target].foldable and not self.samples[target].reads_shapes
                )
                if node.op == "Reshape" and is_stored and (self.samples[value].shape or ())[:1] == (batch,):
                    yield node, f"it makes {shape[0]} of the {batch} rows that '{output.name}' declares"
                break

    def _stored(self, stored: Stored) -> np.ndarray | None:
        self._allowance += 4 * stored.elements
        return _read(stored, self.graph.folder)

    def _measure(self, node: Node) -> np.ndarray:
        sample = self.samples[node.input()]
        if node.op == "Size":
            return np.array(min(sample.elements, 2**63 - 1), np.int64)
        return np.array(sample.shape, np.int64)[node.attribute("start") : node.attribute("end")]

    def _can_afford(self, node: Node) -> bool:
        """All that is computed may be a few times as large as what the file stores, plus a fixed allowance."""
        made = sum(self.samples[value].elements for value in node.results)
        read = sum(self.samples[value].elements for value in node.operands)
        if made > min(self._allowance, limits.FOLDED_ELEMENTS):
            return False
        if _ELEMENT_BY_ELEMENT.search(node.op) and made * read > limits.FOLDED_ELEMENTS:
            return False
        self._allowance -= made
        return True

    def _evaluate(self, node: Node) -> list[np.ndarray | None] | None:
        feed = {value.name: self._arrays[self.samples[value].origin] for value in node.sources}
        if any(array is None for array in feed.values()) or not self._can_afford(node):
            return None
        from .evaluate import evaluate

        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return list(evaluate(node, feed, partial(model_of, self.graph)))
        except Exception:  # The reference operators raise anything at all on operands that do not fit.
            return None


def _read(stored: Stored, folder: Path) -> np.ndarray | None:
    tensor = stored.proto
    if stored.is_external:
        tensor = onnx.TensorProto.FromString(tensor.SerializeToString())
        embed_tensor(tensor, folder)
    try:
        return numpy_helper.to_array(tensor)
    except ValueError:
        return None


def _only_numbers(dims: Sequence[int | str | None] | None) -> Concrete:
    return None if dims is None else tuple(dim if isinstance(dim, int) else None for dim in dims)
