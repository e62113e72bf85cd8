"""Constants that the importer computes wrongly."""

from collections.abc import Iterator

from ...graph import Graph, Node, Value
from .. import Effect, Hit, Runtime, graph_rule, node_rule
from .declare import ASSERTION, used_node_rule
from .importer.folding import BROADCASTS, COPIES, is_known, is_literal, is_single, sizing_inputs
from .importer.slots import broadcasting, permuted, placed, slots_for

_CLAMPING_IS_HARMLESS = frozenset({"Clip", "Concat", "Max", "Min", "Reshape", "Unsqueeze"})
"""Bounds, and what bounds are built with."""
_READ_ELEMENTS = 65_536


def _read_at_run_time(node: Node) -> bool:
    readers = [reader for reader in node.output.readers if node.output not in sizing_inputs(reader)]
    return node.output.is_output or any(not is_known(reader.results[0]) for reader in readers if reader.results)


@node_rule(
    "constant-folding-fails",
    "Flatten",
    "Gather",
    "Range",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
    effect=Effect.IMPORT_ERROR,
    says=[ASSERTION],
)
def constant_folding_fails(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """The importer cannot rearrange a constant in this way.

    It does so with code of its own, which knows no negative axes, no 0 in a shape and at most four indices, and
    which leaves a squeezed or flattened constant with the wrong rank.

    Fold constants before the export, or with `mlcheck convert`.
    """
    if not is_known(node.output):
        return
    if node.op == "Flatten":
        is_weights = any(reader.op == "MatMul" and reader.inputs[1] is node.output for reader in node.output.readers)
        if is_weights and runtime.has("folds-matmul-weights"):
            yield Hit("a flattened constant cannot be the weights of a MatMul", node)
    elif is_literal(node.output) and _fails_on_literal(node):
        yield Hit(f"this {node.op} of a stored constant cannot be folded", node)
    elif is_literal(node.output) and node.op == "Squeeze" and not is_single(node.output) and _read_at_run_time(node):
        yield Hit("a squeezed constant gets rank 4", node, effect=Effect.WRONG_OUTPUT)


def _fails_on_literal(node: Node) -> bool:
    match node.op:
        case "Gather":
            return node.attribute("axis", 0) < 0 or node.input(1).element_count > 4
        case "Range":
            return not is_single(node.output) and bool(node.output.readers)
        case "Reshape":
            return 0 in (node.ints("shape", 1) or ())
        case "Unsqueeze":
            return min(node.ints("axes", 1) or [0]) < 0
    return False


@used_node_rule("constant-rank-lost", *COPIES, "ConstantOfShape", effect=Effect.WRONG_OUTPUT, says=[ASSERTION])
def constant_rank_lost(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """A folded constant gets the wrong rank, and with it the wrong layout.

    Older releases count only the axes that are larger than 1 after an Identity or Cast, and lose the rank of
    ConstantOfShape.

    Fold constants before the export, or with `mlcheck convert`.
    """
    if not is_known(node.output) or not _read_at_run_time(node):
        return
    sizes = [size if isinstance(size, int) else 1 for size in node.output.shape]
    if set(sizes) <= {1}:
        return
    if node.op != "ConstantOfShape":
        is_lost = 1 in sizes and not node.output.is_output and not _survives_counted_rank(node.output, sizes, runtime)
    elif is_literal(node.input()):
        is_lost = runtime.has("literal-fill-has-no-rank") and not _survives_without_rank(node.output)
    else:
        is_lost = len(sizes) > 1 and not node.output.is_output and runtime.has("folded-fill-has-rank-1")
    if is_lost:
        yield Hit(f"the constant that this {node.op} is folded into gets the wrong rank", node)


def _survives_counted_rank(constant: Value, sizes: list[int], runtime: Runtime) -> bool:
    """Whether broadcasting from the wrong rank happens to leave each axis in its place, as for [1,C,1,1]."""
    counted = sum(size > 1 for size in sizes)
    if len(sizes) > 4 or any(reader.op not in BROADCASTS for reader in constant.readers):
        return False
    stored = placed(tuple(sizes), ("NCWH" if counted == 3 else "NCHW")[: len(sizes)])
    for rank in {reader.output.rank for reader in constant.readers}:
        moved = permuted(stored, broadcasting(counted, rank, False, runtime))
        if moved != placed(tuple(sizes), slots_for(rank)[-len(sizes) :]):
            return False
    return True


def _survives_without_rank(fill: Value) -> bool:
    """Its layout is then estimated from its sizes, and only a reader that gets its rank elsewhere copes."""
    batch, height, width, _ = sizes = (*fill.static_shape, 1, 1, 1, 1)[:4]
    estimate = sum(size > 1 for size in sizes) + (batch == 1) + (height == 1 and width > 1)
    if (estimate == 3) != (fill.rank == 3) and set(sizes[2:]) != {1}:
        return False
    return all(reader.op in (*BROADCASTS, "Concat") and reader.output.rank == fill.rank for reader in fill.readers)


@graph_rule("large-constant-clamped", effect=Effect.WRONG_OUTPUT)
def large_constant_clamped(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """A stored double or 64-bit integer lies outside the range of int32.

    The importer clamps it to about two billion. That is meant for the bounds of Slice, but it applies to all.

    Store the constant as float32.
    """
    for value in (*graph.initializers, *(node.output for node in graph.nodes("Constant"))):
        if value.known_dtype not in ("float64", "int64"):
            continue
        readers = [
            reader for reader in value.readers if reader.op not in _CLAMPING_IS_HARMLESS and reader in graph.live
        ]
        users = [reader for reader in readers if value not in sizing_inputs(reader)]
        if users and value.element_count <= _READ_ELEMENTS and (abs(value.array.astype(float)) > 2**31).any():
            yield from (
                Hit(f"a {value.dtype} constant is clamped to the range of int32", user, value) for user in users
            )


@graph_rule("rank-6-source", effect=Effect.IMPORT_ERROR, says=["4D Permutation"])
def rank_6_source(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """An input or a constant has rank 6.

    Barracuda can hold such a tensor between layers, but converts inputs and constants as if they had rank 4.

    Merge two of its axes, and reshape inside the model.
    """
    for value in graph.values.values():
        if len(shape := value.known_shape or ()) == 6 and shape[1:3] != (1, 1):
            readers = [reader for reader in value.readers if reader.results and not is_known(reader.results[0])]
            if value.is_input:
                yield Hit("an input has rank 6", value=value)
            elif is_known(value):
                yield from (Hit("a constant has rank 6", reader, value) for reader in readers)
