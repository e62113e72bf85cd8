"""Applying the table of dispatch limits to the layers of a model, at given sizes of its inputs."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from ....graph import Graph, Node, Unknown, Value, size_at
from ....graph.dims import Sizes
from ....releases.catalog import facts
from ....rules import Runtime, per_runtime
from ..importer.einsum import lowerings
from ..importer.layers import Layer
from ..importer.optimiser import optimised
from .expected_sizes import expected_sizes
from .kernels import LIMITED_OPS, THREAD_GROUPS, Concrete, Launch, ShapeOf, launches, workload
from .placement import gpu_layers

Result = TypeVar("Result")

_TABLE = "gpu-dispatch-limits"
_OTHER_GUESS = 2
"""A second guess, after 1, for a size that depends on the data. A count that changes with it depends on the data."""


@dataclass(frozen=True)
class Limit:
    """One row of the table: the kernel makes `ceil(formula / per_group)` thread groups on some axis."""

    kernel: str
    formula: str
    per_group: int

    @property
    def most(self) -> int:
        return THREAD_GROUPS * self.per_group

    def count(self, launch: Launch) -> int:
        return math.prod(launch.sizes[name] for name in self.formula.split(" * "))


Limits = Mapping[str, Sequence[Limit]]
"""By kernel."""


@dataclass(frozen=True)
class Overflow:
    """A layer that exceeds a limit when the inputs have these sizes."""

    layer: Layer
    limit: Limit
    count: int
    sizes: Sizes


def limits_of(runtime: Runtime) -> Limits:
    found: dict[str, list[Limit]] = defaultdict(list)
    for row in facts("sentis")[_TABLE]:
        if runtime.lists(_TABLE, row):
            kernel, _, rest = row.partition(": ")
            formula, _, per_group = rest.partition(" / ")
            found[kernel].append(Limit(kernel, formula, int(per_group)))
    return found


def shapes_at(sizes: Sizes, guess: int = 1) -> ShapeOf:
    """A size that depends on the data counts as `guess`. With 1, only a certain overflow is found."""

    @cache
    def shape_of(value: Value) -> Concrete:
        found = (dim if isinstance(dim, int) else size_at(dim, sizes) for dim in value.shape)
        return tuple(guess if size is None else max(size, 0) for size in found)

    return shape_of


def exceeded(launched: Iterable[Launch], limits: Limits) -> list[tuple[Limit, int]]:
    """The limits that these dispatches exceed, each with its count."""
    counts = ((limit, limit.count(launch)) for launch in launched for limit in limits[launch.kernel])
    return [(limit, count) for limit, count in counts if count > limit.most]


def overflows_at(layers: Iterable[Layer], sizes: Sizes, limits: Limits) -> list[Overflow]:
    """The first limit that each layer exceeds."""
    shape_of = shapes_at(sizes)
    first_exceeded = _once_per_workload(lambda layer: exceeded(launches(layer, shape_of), limits)[:1])
    return [Overflow(layer, limit, count, sizes) for layer in layers for limit, count in first_exceeded(layer)]


def _once_per_workload(function: Callable[[Layer], Result]) -> Callable[[Layer], Result]:
    results: dict[Hashable, Result] = {}

    def remembered(layer: Layer) -> Result:
        if (key := workload(layer)) not in results:
            results[key] = function(layer)
        return results[key]

    return remembered


@per_runtime
def limited_layers(graph: Graph, runtime: Runtime) -> tuple[list[Layer], list[Layer]]:
    """The GPU layers that have a limit and can be checked, and those with a size that the file does not determine."""
    layers = [layer for layer in gpu_layers(graph, runtime) if layer.op in LIMITED_OPS]
    ops = {layer.op for layer in layers}
    unlimited = _folded_batch_norms(graph, runtime) if "ScaleBias" in ops else set()
    if "Einsum" in ops:
        lowered = _lowered_einsums(graph, runtime)
        unlimited |= {layer for layer in layers if layer.op == "Einsum" and layer.node not in lowered}
    least = expected_sizes(graph).least if layers else {}
    shape_of, otherwise = shapes_at(least), shapes_at(least, _OTHER_GUESS)

    @_once_per_workload
    def is_determined(layer: Layer) -> bool | None:
        """None if not even a guess can be made."""
        try:
            return list(launches(layer, shape_of)) == list(launches(layer, otherwise))
        except Unknown:
            return None

    answers = {layer: is_determined(layer) for layer in layers if layer not in unlimited}
    checked = [layer for layer, answer in answers.items() if answer is not None]
    return checked, [layer for layer, answer in answers.items() if not answer]


def unchecked_limits(layer: Layer, sizes: Sizes, limits: Limits) -> list[tuple[float, Limit]]:
    """The limits of `layer` whose count depends on the data, each with the share of it that a small size takes."""
    few, more = (
        {
            limit: limit.count(launch)
            for launch in launches(layer, shapes_at(sizes, guess))
            for limit in limits[launch.kernel]
        }
        for guess in (_OTHER_GUESS, 2 * _OTHER_GUESS)
    )
    return [(count / limit.most, limit) for limit, count in few.items() if more.get(limit, count) != count]


@per_runtime
def expected_overflows(graph: Graph, runtime: Runtime) -> list[Overflow]:
    """The layers that exceed a limit at sizes that the model is expected to run at, the smallest sizes first."""
    if not (layers := limited_layers(graph, runtime)[0]):
        return []
    expected, limits = expected_sizes(graph), limits_of(runtime)
    # Some kernels run only at a batch of 1, so the largest batch does not cover it.
    alone = expected.one_large | {symbol: expected.least[symbol] for symbol in expected.batch_symbols}
    choices = [expected.least, alone, expected.one_large, expected.many_small]
    distinct = [sizes for index, sizes in enumerate(choices) if sizes not in choices[:index]]
    return [overflow for sizes in distinct for overflow in overflows_at(layers, sizes, limits)]


def _lowered_einsums(graph: Graph, runtime: Runtime) -> set[Node]:
    """Those that become a MatMul. The others keep a kernel that fits any size."""
    started = lowerings(graph, optimised(graph, runtime).known)
    return {node for node, steps in started if all(step.is_possible for step in steps)}


def _folded_batch_norms(graph: Graph, runtime: Runtime) -> set[Layer]:
    """The newer optimiser folds one into a Conv before it, or into a Dense of rank 2 on either side.

    The model of that optimiser leaves them in its list, because it never folds them wrongly.
    """
    if runtime.number("optimiser-generation") == 1:
        return set()
    model = optimised(graph, runtime)
    producers, readers, outputs = model.producers(), model.readers(), set(model.outputs)
    folded: set[Layer] = set()
    for second in model.layers:
        first = producers.get(second.inputs[0]) if second.inputs else None
        if first is None or len(readers[first.output]) > 1 or first.output in outputs:
            continue
        if not all(tensor.is_constant for tensor in (*first.inputs[1:], *second.inputs[1:])):
            continue
        is_matrix = len(first.output.shape or ()) == 2
        absorbs = first.op == "Conv" or first in folded or (first.op == "Dense" and is_matrix)
        if second.op in ("ScalarMad", "ScaleBias") and absorbs:
            folded.add(second)
        elif (first.op, second.op) == ("ScaleBias", "Dense") and is_matrix:
            folded.add(first)
    return folded
