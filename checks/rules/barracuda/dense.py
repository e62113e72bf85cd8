"""Gemm and MatMul."""

from collections.abc import Iterator

from ...graph import Graph, Node, Value
from .. import Effect, Hit, Runtime, graph_rule
from .declare import ASSERTION, used_node_rule
from .importer.folding import ACTIVATIONS, is_literal, used_nodes


@used_node_rule("gemm-bias-dropped", "Gemm", effect=Effect.WRONG_OUTPUT, says=[ASSERTION])
def gemm_bias_dropped(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Gemm uses its bias only if that is a stored vector with one entry per output.

    A bias of rank 2 is dropped, even [1,N], and so is one that is computed or that goes with computed weights.
    A single number for several outputs throws.

    Store the bias as a vector, or use MatMul and Add.
    """
    bias = node.optional_input(2)
    if bias is None:
        return
    if is_literal(bias) and is_literal(node.input(1)) and bias.rank <= 1:
        if bias.element_count != node.output.dim(1):
            yield Hit("Gemm has one bias for several outputs", node, bias, Effect.RUN_ERROR)
    elif (values := bias.constant) is None or values.any():
        yield Hit("Gemm drops a bias that is not a stored vector beside stored weights", node, bias)


@used_node_rule("gemm-transpose-ignored", "Gemm", effect=Effect.RUN_ERROR, says=[ASSERTION])
def gemm_transpose_ignored(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Gemm ignores `transA`.

    It throws, or multiplies the wrong way round if the operand is square.

    Put a Transpose before it.
    """
    if node.attribute("transA"):
        yield Hit("Gemm ignores transA", node, node.input())


@used_node_rule("matmul-operand-shapes", "MatMul", effect=Effect.RUN_ERROR, says=[ASSERTION, "InferOutputRank.Dense"])
def matmul_operand_shapes(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """MatMul takes only matrices, and stacks of them up to rank 4.

    A vector operand mostly fails. Older releases also do not repeat a stack of size 1 to match the other operand.

    Reshape vectors to matrices, and give both operands the same leading sizes.
    """
    left, right = node.input(0), node.input(1)
    if min(left.rank, right.rank) < 2:
        # Matrix times vector gives a column, which passes for a vector only as an output.
        if left.rank != 2 or any(
            reader.op not in ACTIVATIONS or reader.output.readers for reader in node.output.readers
        ):
            yield Hit("MatMul has a vector as an operand", node, min(left, right, key=lambda value: value.rank))
    elif max(left.rank, right.rank) > 4:
        yield Hit("MatMul has an operand above rank 4", node)
    elif (
        min(left.rank, right.rank) == 3
        and left.shape[-3] != right.shape[-3]
        and not runtime.has("matmul-repeats-stacks")
    ):
        yield Hit("MatMul does not repeat a stack of size 1", node)


@graph_rule("matmul-rank-misjudged", effect=Effect.IMPORT_ERROR, says=["InferOutputRank.Dense"])
def matmul_rank_misjudged(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """A MatMul becomes a dense layer although its input is not a matrix.

    While it reads the nodes, this release gives each result the rank of its first operand. So after
    `Add(constant, x)` with a constant of rank 2, it takes a rank-3 tensor for a matrix. Where it keeps the MatMul,
    it stores the weights once for each use, and trips over the copies.

    Give the constant the rank of the other operand, and each MatMul its own weights.
    """
    if not any(is_literal(node.optional_input(1)) for node in graph.nodes("MatMul")):
        return
    misjudged: dict[Value, tuple[int, Node]] = {}
    stored: set[Value] = set()
    for node in graph.nodes():
        if node not in used_nodes(graph) or not node.operands or is_literal(node.results[0]):
            continue
        first = node.operands[0]
        if node.op == "Split":  # its later outputs are not noted at all
            misjudged.update(dict.fromkeys(node.results[1:], (-1, node)))
        rank, origin = misjudged.get(first, (None, node))
        if node.op == "MatMul" and is_literal(weights := node.input(1)):
            is_dense = weights.rank == 2 and (first.rank if rank is None else rank) == 2
            if is_dense and first.rank != 2:
                yield Hit("a later MatMul takes the result of this node for a matrix", origin, origin.operands[0])
            elif not is_dense and weights in stored:
                yield Hit("two MatMuls above rank 2 share their weights", node, weights)
            if not is_dense:
                stored.add(weights)
        if (believed := _believed_rank(node, rank)) is not None:
            misjudged[node.results[0]] = believed, origin


def _believed_rank(node: Node, first_rank: int | None) -> int | None:
    """The rank noted for the result, if that is wrong. `first_rank` is the same for the first operand."""
    shapes = node.operands[0].known_shape, node.results[0].known_shape
    if shapes[0] is None or shapes[1] is None or node.op in ("Flatten", "Gemm"):
        return None
    if node.op == "Reshape" and is_literal(node.optional_input(1)):
        return None
    rank = len(shapes[0]) if first_rank is None else first_rank
    match node.op:
        case "OneHot" | "Unsqueeze":
            rank += 1
        case "Squeeze":
            rank -= 1
        case "Gather":
            rank += node.input(1).rank - 1
        case "MatMul":
            rank = max(rank, node.input(1).rank)
    return None if rank == len(shapes[1]) else rank
