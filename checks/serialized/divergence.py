"""Where a `.sentis` file begins to differ from its source.

The file keeps no names, and its optimiser merged and removed nodes. So values are matched by their elements: a node
of the source is *lost* if no layer gives its result, and it was not merged into a later node whose result is there.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..graph import Graph, Node
from ..parity.differences.pair import Side
from ..parity.tolerance import Tolerance

Values = Mapping[str, np.ndarray]
_SAMPLED_ELEMENTS = 64
_LONGEST_FUSION = 12
"""No layer stands for more nodes than this, so a fault further on cannot be the first difference."""


@dataclass(frozen=True)
class Parting:
    """The place where the two graphs part."""

    nodes: list[Node]
    """The nodes of the source that the first differing layer may stand for, the likeliest first."""
    around: list[Node]
    """Their neighbours, which hold any node that was wrongly removed, folded or merged into them."""
    layer_result: str | None
    """The first value in the file that the source never has. None if the file only lacks something."""


def all_values(side: Side, graph: Graph, provider: str, feed: Values, seed: int, run: int) -> Values:
    """Every tensor that depends on the data, in one run."""
    computing = _lost(graph, [value.name for value in graph.outputs], found=set())
    side.skeleton.expose(value.name for node in computing for value in node.results)
    results = side.open(provider).run(dict(feed), seed, run)
    tensors = {name: value for name, value in (dict(feed) | results).items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in tensors.items() if value.dtype.kind in "biuf"}


def find_parting(
    source: Graph, in_source: Values, file: Graph, in_file: Values, culprits: list[str], tolerance: Tolerance
) -> Parting | None:
    """`culprits` are the outputs that differ. The absolute tolerance counts in units of a tensor's usual size."""
    wrong = [name for name in culprits if name in in_source and name in in_file and name in source.values]
    if not wrong:
        wrong = [value.name for value in source.outputs if value.name in in_source and value.name in in_file]
        wrong = [name for name in wrong if not _are_close(in_source[name], in_file[name], tolerance)]
    # Layers may reshape freely, unless a shape is all that is wrong.
    by_shape = all(_are_close(in_source[name], in_file[name], tolerance) for name in wrong)
    twins = _twins(in_source, in_file, tolerance, by_shape=by_shape)
    lost = _lost(source, wrong, set(twins) - set(wrong))
    novel = _lost(file, wrong, {name for names in twins.values() for name in names} - set(wrong))
    if not lost:
        producers = [node for name in wrong if (node := source.values[name].producer)]
        return Parting(producers, _around(producers), None) if producers else None

    first = _near_the_start(lost)
    if not novel:
        return Parting(first, _around(first), None)
    # The first novel layer reads values that the source has too: the nodes to name come from the same ones.
    end = next((index for index, node in enumerate(novel) if node.results[0].name in in_file), 0)
    read, followers = {value.name for node in novel[: end + 1] for value in node.operands}, set[Node]()
    for node in first:
        if any(
            value.producer in followers or not read.isdisjoint(twins.get(value.name, ())) for value in node.operands
        ):
            followers.add(node)
    result = novel[end].results[0].name
    shape = in_file[result].shape if result in in_file else None

    def has_its_shape(node: Node) -> bool:
        return any(value.name in in_source and in_source[value.name].shape == shape for value in node.results)

    first.sort(key=lambda node: (node not in followers, not has_its_shape(node)))
    # A node's result can turn up in the file by chance, as a mask of all ones does.
    twinned = [source.values[name] for name in twins if name in source.values and not read.isdisjoint(twins[name])]
    return Parting(first, [*(node for value in twinned for node in value.readers), *_around(first)], result)


def _lost(graph: Graph, wrong: list[str], found: set[str]) -> list[Node]:
    """The nodes that work on data and lead to a `wrong` value, without passing through one that was `found`."""
    needed = {graph.values[name] for name in wrong}
    lost = []
    for node in reversed(graph.nodes()):
        if any(value in needed and value.name not in found and not value.needs_no_data for value in node.results):
            lost.append(node)
            needed.update(node.sources)
    return lost[::-1]


def _near_the_start(lost: list[Node]) -> list[Node]:
    """Those that have only a few lost nodes before them."""
    before: dict[Node, set[Node]] = {}
    is_lost = set(lost)
    for node in lost:
        parents = {value.producer for value in node.operands if value.producer in is_lost}
        if all(parent in before for parent in parents):
            ancestors = {one for parent in parents if parent for one in (parent, *before[parent])}
            if len(ancestors) <= _LONGEST_FUSION:
                before[node] = ancestors
    return list(before)


def _around(nodes: list[Node]) -> list[Node]:
    found, pending = dict[Node, None](), [value for node in nodes for value in node.operands]
    while pending:
        value = pending.pop()
        if value.producer and value.producer not in found:
            found[value.producer] = None
            pending += value.producer.operands if value.needs_no_data and value.producer.op != "Shape" else []
    return [*found, *(reader for node in nodes for value in node.results for reader in value.readers)]


def _twins(first: Values, second: Values, tolerance: Tolerance, *, by_shape: bool) -> dict[str, list[str]]:
    """For each value of `first` that `second` has too, its names there."""
    groups: dict[object, list[str]] = defaultdict(list)
    for name, array in second.items():
        groups[array.shape if by_shape else array.size].append(name)
    samples = {key: np.stack([_sample(second[name]) for name in names]) for key, names in groups.items()}
    twins = {}
    for name, array in first.items():
        if (key := array.shape if by_shape else array.size) not in groups:
            continue
        room = _room(array, tolerance)
        is_near = np.isclose(samples[key], _sample(array), room.rtol, room.atol, equal_nan=True).all(axis=1)
        near = [groups[key][index] for index in np.flatnonzero(is_near)]
        # A few twins are enough, and a deep graph of equal values would otherwise take quadratic time.
        if names := [other for other in near[:_LONGEST_FUSION] if _are_close(array, second[other], tolerance)]:
            twins[name] = names + near[_LONGEST_FUSION:]
    return twins


def _sample(array: np.ndarray) -> np.ndarray:
    places = np.linspace(0, array.size - 1, min(array.size, _SAMPLED_ELEMENTS)).astype(np.int64)
    return array.ravel()[places].astype(np.float64)


def _room(array: np.ndarray, tolerance: Tolerance) -> Tolerance:
    if array.dtype.kind != "f":
        return Tolerance(0, 0)
    # The median, since masks fill some elements with huge numbers.
    sizes = np.abs(sample[np.isfinite(sample) & (sample != 0)]) if (sample := _sample(array)).size else sample
    return Tolerance(tolerance.rtol, tolerance.atol * (float(np.median(sizes)) if sizes.size else 1.0))


def _are_close(one: np.ndarray, other: np.ndarray, tolerance: Tolerance) -> bool:
    room = _room(one, tolerance)
    with np.errstate(all="ignore"):
        return one.size == other.size and np.allclose(other.ravel(), one.ravel(), room.rtol, room.atol, equal_nan=True)
