"""Ranks that the importer settles too early, while it folds constants.

It folds one node at a time, and after each infers every rank that it can. The result of a Reshape or Expand with a
computed target gets its rank only when that target has been folded. A later node does not wait for this, as long as
its own first operand has a rank, and its rank is never corrected:

    tokens = Reshape(x, computed target)    rank 3, known late
    y = Add(bias, tokens)                   gets rank 1, from `bias` alone
"""

from typing import NamedTuple

from ....graph import Graph, Node, Value
from ....rules import per_graph
from .folding import BROADCASTS, is_literal, is_single, sizing_inputs

_FROM_THE_START = -1
_SIZED_BY_TARGET = ("ConstantOfShape", "Expand", "Reshape")
_WAIT_FOR_ALL = ("Gather", "MatMul")
_OWN_RANK = frozenset({*_SIZED_BY_TARGET, "Flatten", "Gemm", "Multinomial", "Resize", "Shape", "Upsample"})


class Understated(NamedTuple):
    rank: int
    origin: Node


@per_graph
def understated_ranks(graph: Graph) -> dict[Value, Understated]:
    if not graph.nodes(*_SIZED_BY_TARGET):
        return {}
    turns: dict[Value, int] = {}  # the position of the node at whose turn a value gets its rank
    found: dict[Value, Understated] = {}
    for position, node in enumerate(graph.nodes()):
        if not node.operands or not node.results or is_literal(node.results[0]):
            continue
        waits = [turns.get(value, _FROM_THE_START) for value in node.operands]
        turn = max(waits) if node.op in _WAIT_FOR_ALL else waits[0]
        ready = next((count for count, wait in enumerate(waits) if wait > turn), len(waits))
        is_computed = node.op in _SIZED_BY_TARGET and not all(map(is_literal, sizing_inputs(node)))
        if is_computed and ready == len(waits):
            turn = position
        turns.update(dict.fromkeys(node.results, turn))
        source = next((found[value] for value in node.operands[:ready] if value in found), None)
        if source is None and ready == len(waits):
            continue
        if any(value.known_shape is None for value in (*node.operands, *node.results)):
            continue
        ranks = [_inferred_rank(value, found) for value in node.operands[:ready]]
        if (rank := _settled_rank(node, ranks)) < node.results[0].rank:
            found.update(dict.fromkeys(node.results, Understated(rank, source.origin if source else node)))
    return found


def _inferred_rank(value: Value, found: dict[Value, Understated]) -> int:
    if value in found:
        return found[value].rank
    return 0 if value.rank == 1 and is_literal(value) and is_single(value) else value.rank


def _settled_rank(node: Node, ranks: list[int]) -> int:
    """The rank of the result, from those of the leading operands that have one."""
    rank = node.results[0].rank
    if node.op in ("Expand", "Reshape") and len(ranks) < len(node.operands):
        return ranks[0] if node.op == "Expand" else 0
    if node.op in _OWN_RANK:
        return rank
    if node.op in (*BROADCASTS, "Concat", "MatMul") and node.op != "Where":
        return max(ranks)
    return rank - (node.input().rank - ranks[0])
