"""Everything is float32 or int32, and many kernels take only floats."""

from collections.abc import Iterator

from ....graph import Graph, Node, Value
from ....graph.bounds import MOVES_ELEMENTS
from ....graph.nodes import SHAPE_OPS
from ....numeric import FLOAT32_SMALLEST_NORMAL
from ....rules import Effect, Hit, Runtime, Severity, graph_rule, node_rule
from ...common.clamping import small_constant
from ...common.liveness import is_live

_TAKE_INTEGERS_IN_ONNX = (
    *("Clip", "DepthToSpace", "Einsum", "Erf", "Gemm", "GridSample", "MatMul", "MaxPool", "PRelu", "Pad", "Pow"),
    *("ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "Relu", "Resize", "Shrink", "SpaceToDepth"),
    *("TopK", "Upsample"),
)
_PAIR_INTEGERS = frozenset(
    {"Add", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod", "Mul", "Sub"}
)


@node_rule(
    "float-only-kernel",
    *_TAKE_INTEGERS_IN_ONNX,
    effect=Effect.RUN_ERROR,
    says=["NullReferenceException: Object reference not set to an instance of an object"],
)
def float_only_kernel(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """An operator gets integers, but the runtime has it only for floats.

    The import succeeds, and the first run throws.

    Cast to float before the operator, and back after it.
    """
    if node.input().is_float or not is_live(node):
        return
    exponent = _float_exponent(node)
    is_replaced = exponent in (0.5, -1) and runtime.has("pow-becomes-float-layer")
    if not runtime.lists("float-only", node.op) and not is_replaced:
        return
    if exponent == 1 or (exponent == 2 and runtime.has("square-takes-integers")):
        return  # The optimiser removes it, or makes it a Square, which takes integers.
    effect = Effect.IMPORT_ERROR if all(value.is_constant for value in node.operands) else None
    yield Hit(f"{node.op} runs only on floats", node, effect=effect)


def _float_exponent(node: Node) -> float | None:
    """That of a Pow, if it is one stored float."""
    value = node.input(1) if node.op == "Pow" else None
    is_stored = value is not None and value.is_float and value.known_shape in ((), (1,)) and value.is_constant
    return value.array.item() if value is not None and is_stored else None


@node_rule("pow-type-misjudged", "Pow", effect=Effect.RUN_ERROR, says=["Object reference not set to an instance"])
def pow_type_misjudged(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """An integer to the power of a float is taken for a float, although the layer gives integers.

    Arithmetic or a comparison with other integers then fails at import. A Cast to float is removed, and the next
    layer throws.

    Cast the base to float first.
    """
    if node.input().is_float or not node.input(1).is_float or node.output.is_constant:
        return
    pending, seen = [node.output], {node.output}
    for value in pending:
        for reader in filter(is_live, value.readers):
            if reader.op in _PAIR_INTEGERS and not seen.issuperset(reader.operands):
                yield Hit(
                    f"its result is taken for a float, so a later {reader.op} fails", node, effect=Effect.IMPORT_ERROR
                )
                return
            if reader.op == "Cast" and reader.output.is_float and any(map(is_live, reader.output.readers)):
                yield Hit("its result is taken for a float, so a later Cast is removed", node)
                return
            if reader.op not in ("Cast", *SHAPE_OPS) and reader.output.known_dtype == value.known_dtype:
                pending += [result for result in reader.results if result not in seen]
                seen.update(reader.results)


@graph_rule("arg-max-cast-dropped", effect=Effect.RUN_ERROR, says=["Object reference not set to an instance"])
def arg_max_cast_dropped(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """A Cast to float after ArgMax or ArgMin is removed.

    The importer gives their result the type of their input, so the Cast looks redundant. The next float
    operator gets integers, and throws or reads garbage.

    Cast to int32 first, then to float.
    """
    if not graph.nodes("ArgMax", "ArgMin"):
        return
    seeming_floats: set[Value] = set()
    uncast: dict[Value, Node] = {}  # Integers that should be floats by now, with the Cast that was removed.
    for node in filter(is_live, graph.nodes()):
        operands, is_float = node.operands, node.results[0].is_known_float
        if node.op in SHAPE_OPS or not operands:
            continue
        if node.op in ("ArgMax", "ArgMin") and operands[0].is_known_float:
            seeming_floats.update(node.results)
        elif operands[0] in seeming_floats and node.op == "Cast" and is_float:
            uncast[node.output] = node
        elif operands[0] in seeming_floats and node.op != "Cast" and node.results[0].known_dtype == "int64":
            seeming_floats.update(node.results)
        elif casts := [uncast[value] for value in operands if value in uncast]:
            if node.op in MOVES_ELEMENTS or (node.op == "Concat" and len(casts) == len(operands)):
                uncast.update(dict.fromkeys(node.results, casts[0]))
            elif node.op != "Cast" or is_float:
                effect = Effect.WRONG_OUTPUT if node.op == "Concat" else None
                yield from (Hit("the Cast of an index to float is removed", cast, effect=effect) for cast in casts)


@node_rule("type-unsupported", "Cast", effect=Effect.IMPORT_ERROR, says=["Unsupported tensor dataType"])
def type_unsupported(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """A Cast asks for a type that the runtime has no stand-in for.

    Floats of 16 to 64 bits become float32, and integers and booleans become int32. Text, complex numbers and the
    8-bit and 4-bit formats are refused.

    Export in float32.
    """
    dtype = node.output.dtype
    if dtype in ("string", "int4", "uint4", "int2", "uint2") or dtype.startswith(("complex", "float8", "float4")):
        yield Hit(f"there is no {dtype} type", node)


@graph_rule("denormal-flushed", effect=Effect.WRONG_OUTPUT, severity=Severity.WARNING)
def denormal_flushed(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """Constants below 1e-38 become zero.

    Among ordinary weights that changes nothing. It matters for a constant that holds nothing larger, if its partner
    can be huge.

    Rescale the constant.
    """
    for node in filter(is_live, graph.nodes("Div", "Mul")):
        for value in node.operands:
            array = small_constant(value, "float32")
            if (
                array is not None
                and abs(array.flat[0]) < FLOAT32_SMALLEST_NORMAL
                and 0 < abs(array).max() < FLOAT32_SMALLEST_NORMAL
            ):
                yield Hit("a constant with only denormal numbers becomes zero", node, value)
