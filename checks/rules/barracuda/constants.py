"""Constants that the importer computes wrongly."""

from collections.abc import Iterator

from ...graph import Node
from .. import Effect, Hit, Runtime, node_rule
from .declare import ASSERTION, used_node_rule
from .importer.folding import COPIES, is_known, is_literal, is_single, sizing_inputs


def _read_at_run_time(node: Node) -> bool:
    readers = [reader for reader in node.output.readers if node.output not in sizing_inputs(reader)]
    return node.output.is_output or any(not is_known(reader.results[0]) for reader in readers if reader.results)


@node_rule(
    "constant-folding-fails",
    "Flatten",
    "Gather",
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
        if any(reader.op == "MatMul" and reader.inputs[1] is node.output for reader in node.output.readers):
            if runtime.has("folds-matmul-weights"):
                yield Hit("a flattened constant cannot be the weights of a MatMul", node)
    elif is_literal(node.output) and _fails_on_literal(node):
        yield Hit(f"this {node.op} of a stored constant cannot be folded", node)
    elif is_literal(node.output) and node.op == "Squeeze" and not is_single(node.output) and _read_at_run_time(node):
        yield Hit("a squeezed constant gets rank 4", node, effect=Effect.WRONG_OUTPUT)


def _fails_on_literal(node: Node) -> bool:
    match node.op:
        case "Gather":
            return node.attribute("axis", 0) < 0 or node.input(1).element_count > 4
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
    if set(sizes) <= {1} or len(sizes) < 2:
        return
    if node.op != "ConstantOfShape":
        is_lost = 1 in sizes and not node.output.is_output
    elif is_literal(node.input()):
        is_lost = runtime.has("literal-fill-has-no-rank")
    else:
        is_lost = runtime.has("folded-fill-has-rank-1") and not node.output.is_output
    if is_lost:
        yield Hit(f"the constant that this {node.op} is folded into gets the wrong rank", node)
