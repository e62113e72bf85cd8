"""Results that have the right elements, but that the importer gives another rank than ONNX does."""

from collections.abc import Callable, Iterator

from ....graph import Graph, Node, Value
from ....rules import Effect, Hit, Runtime, per_graph
from ..importer.folding import BROADCASTS, ELEMENTWISE, is_known, is_single, used_nodes
from ..messages import ASSERTION, CANNOT_RESHAPE
from .declare import used_node_rule


@used_node_rule(
    "noise-rank-misjudged",
    *("RandomNormal", "RandomUniform"),
    effect=Effect.WRONG_OUTPUT,
    says=[ASSERTION, CANNOT_RESHAPE],
)
def noise_rank_misjudged(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Noise of a stored shape is taken to have eight axes, and so is all that it is added to.

    `torch.randn(1, 16)` exports such a node. Plain arithmetic and Reshape still work. A later node that names an axis
    picks the wrong one or fails, and noise of rank 3, or of a lower rank than its partner, is lined up wrongly.

    Draw the noise like a tensor that is computed from an input, with `torch.randn_like`.
    """
    noise = node.output

    def is_lined_up(reader: Node) -> bool:
        is_combined = reader.op in BROADCASTS and sum(not is_single(value) for value in reader.operands) > 1
        is_unusual = reader.output.rank > noise.rank or (noise.rank == 3 and noise.dim(2) != 1)
        return is_single(noise) or not (is_combined and is_unusual)

    def passes_on(reader: Node, value: Value) -> bool:
        return reader.op in (*ELEMENTWISE, "InstanceNormalization") or (
            reader.op == "Concat" and reader.input() is not value
        )

    for reader, value in _readers_of_rank(noise, passes_on):
        if passes_on(reader, value):
            if not is_lined_up(reader):
                yield Hit(f"the noise is lined up with the wrong axes of a later {reader.op}", node)
                return
        elif reader.op == "Reshape":
            if _is_measured_later(reader):
                yield Hit("the noise makes the importer miscount the sizes that a later Shape gives", node)
                return
        elif not _counts_one_row(reader) and not (reader.op == "Gemm" and runtime.has("dense-takes-any-rank")):
            yield Hit(f"the noise is taken to have eight axes, which a later {reader.op} gets wrong", node)
            return


@used_node_rule("expand-rank-dropped", "Expand", effect=Effect.WRONG_OUTPUT, says=[ASSERTION])
def expand_rank_dropped(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """An Expand to a shape of ones is removed, even if it adds an axis.

    PyTorch writes `x.repeat(3, 1, 1)` of a matrix that way. Later nodes then count their axes in a tensor that has
    one too few.

    Add the axis with `unsqueeze` first.
    """
    target, rank = node.input(1).constant, node.output.rank
    if target is None or is_known(node.output) or rank != node.input().rank + 1 or (target != 1).any():
        return

    def keeps_rank(reader: Node, value: Value) -> bool:
        return reader.op in (*ELEMENTWISE, "MatMul")

    def passes_on(reader: Node, value: Value) -> bool:
        return keeps_rank(reader, value) and all(other is value or other.rank < rank for other in reader.operands)

    for reader, value in _readers_of_rank(node.output, passes_on):
        if reader.op not in ("Reshape", "Shape") and not keeps_rank(reader, value):
            effect = Effect.IMPORT_ERROR if reader.op == "Tile" else None
            yield Hit(f"the axis that this Expand adds is lost, but a later {reader.op} needs it", node, effect=effect)
            return


def _is_measured_later(reshape: Node) -> bool:
    """Whether its target leaves a size to be worked out, and a Shape follows."""
    target = reshape.input(1).constant
    return target is not None and -1 in target and reshape.output in _before_shapes(reshape.output.graph)


@per_graph
def _before_shapes(graph: Graph) -> set[Value]:
    found = {node.input() for node in graph.nodes("Shape") if node in graph.live}
    for node in reversed(graph.nodes()):
        if not found.isdisjoint(node.results):
            found.update(node.operands)
    return found


def _counts_one_row(node: Node) -> bool:
    """Whether it is a Shape of which only a first size of 1 is used. The first of the eight sizes is 1 too."""
    picks = (reader.input(1).constant if reader.op == "Gather" else None for reader in node.output.readers)
    return (
        node.op == "Shape"
        and node.input().shape[:1] == (1,)
        and all(pick is not None and not pick.any() for pick in picks)
    )


def _readers_of_rank(start: Value, passes_on: Callable[[Node, Value], bool]) -> Iterator[tuple[Node, Value]]:
    """Each used node that reads `start`, or a value that has inherited its rank, with that value."""
    used, pending, seen = used_nodes(start.graph), [start], {start}
    for value in pending:
        for reader in filter(used.__contains__, value.readers):
            yield reader, value
            if passes_on(reader, value):
                pending += [result for result in reader.results if result not in seen]
                seen.update(reader.results)
