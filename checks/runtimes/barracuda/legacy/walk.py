"""One pass through a graph, as the legacy importer makes it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ....graph import RANDOM_OPS, Graph, Node, Unknown, Value
from ....rules import Effect, Hit, Runtime, per_runtime
from ...common.liveness import is_live
from ..importer.folding import ARG_REDUCTIONS, BROADCASTS, COPIES, ELEMENTWISE, REDUCTIONS, takes_legacy_path
from ..importer.slots import is_in_order, placed, usual_placement
from . import axes, constants, layers, rearranging
from .state import MAX_RANK, Cause, Constant, Fault, Import, Tensor, sample_sizes

Layer = Callable[[Node, list[Tensor], Import], Tensor]
"""From a node and the tensors that it reads to its result. It raises `Fault` or `Unknown`."""

_READ_EVERY_OPERAND = frozenset({*BROADCASTS, "Concat"})
_ON_IMAGES = (
    *("AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace", "GlobalAveragePool"),
    *("GlobalMaxPool", "ImageScaler", "InstanceNormalization", "LRN", "MaxPool", "Pad", "Resize", "SpaceToDepth"),
    "Upsample",
)


def _concat(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    return layers.concat(node, operands, state, axes.slot_of(node.attribute("axis", 0), node, operands[0], state))


def _expand(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    if isinstance(state.held[node.input(1)], Tensor):
        raise Fault(Cause.FORM, "the target of Expand is computed when the model runs", Effect.IMPORT_ERROR)
    return layers.expand(node, operands, state, constants.entries(node.input(1), state))


def _product(node: Node, operands: list[Tensor], state: Import) -> Tensor:
    weights = state.held[node.input(1)]
    is_dense = isinstance(weights, Constant)
    if isinstance(weights, Constant) and node.op == "MatMul" and state.runtime.has("legacy-matmul-takes-stacks"):
        is_dense = operands[0].rank == len(weights.shape) == 2
    if is_dense:
        return layers.dense(node, operands, state)
    if node.op == "Gemm":  # Another rule reports that the import fails.
        return layers.usual_result(node, operands[0])
    return layers.matmul(node, [*operands, constants.as_operand(node, 1, state)], state)


_LAYERS: dict[str, Layer] = {
    **dict.fromkeys(ELEMENTWISE, layers.elementwise),
    **dict.fromkeys(_ON_IMAGES, layers.on_image),
    **dict.fromkeys((*REDUCTIONS, *ARG_REDUCTIONS), axes.reduce),
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    **dict.fromkeys(("LogSoftmax", "Softmax"), axes.softmax),
    **dict.fromkeys(("Slice", "Split"), axes.slice_),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), rearranging.squeeze),
    "Concat": _concat,
    "Expand": _expand,
    "Flatten": rearranging.flatten,
    "Gather": axes.gather,
    "Multinomial": layers.multinomial,
    "OneHot": layers.one_hot,
    "Reshape": rearranging.reshape,
    "Tile": axes.tile,
    "TopK": axes.top_k,
    "Transpose": rearranging.transpose,
}


@per_runtime
def follow_legacy_importer(graph: Graph, runtime: Runtime) -> Import:
    state = Import(runtime)
    if takes_legacy_path(graph):  # Another rule says that these memory models are not followed.
        return state
    state.before_switch = _before_switches(graph, state)
    for value in graph.values.values():
        if value.producer is None:
            state.held[value] = _assumed(value, is_constant=not value.is_input)
    for value in _channels_last_inputs(graph, state):
        state.held[value] = state.held[value]._replace(placement=usual_placement(value, channels_last=True))
        state.in_onnx_order.add(value)
    for value in graph.inputs:
        if value in state.before_switch and _is_declared_wrongly(value, state):
            message = f"a Transpose to channels-last changes the shape that the input '{value.name}' is declared with"
            state.hits[Cause.NOT_FOLLOWED].append(Hit(message, value=value))
    for node in graph.nodes():
        _visit(node, state)
    for value in graph.outputs:
        _check_output(value, state)
    return state


def _visit(node: Node, state: Import) -> None:
    is_folded = node.op not in RANDOM_OPS and Tensor not in map(type, map(state.held.get, node.operands))
    results: dict[Value, Tensor | Constant] = {}
    try:
        if node.results and state.runtime.imports(node.op) and node.op not in ("Constant", "LSTM"):
            results = _results(node, state, is_folded)
    except Fault as fault:
        if is_live(node) or fault.hit.effect is Effect.IMPORT_ERROR:
            state.hits[fault.cause].append(replace(fault.hit, node=fault.hit.node or node))
    except Unknown as unknown:
        if is_live(node):
            state.hits[Cause.NOT_FOLLOWED].append(Hit(str(unknown), node))
    for value in node.results:
        state.held[value] = results.get(value) or _assumed(value, is_folded or node.op == "Shape")


def _results(node: Node, state: Import, is_folded: bool) -> dict[Value, Tensor | Constant]:
    first = node.results[0]
    if node.op == "Shape":
        return {first: constants.shape_of(node.input(), state)}
    if is_folded and node.op == "Slice" and state.runtime.has("legacy-cannot-slice-constants"):
        raise Fault(Cause.CONSTANT, "a Slice of a constant cannot be folded", Effect.IMPORT_ERROR)
    if is_folded and constants.depends_on_sizes(node, state) and _builds_a_shape(node, state):
        return {first: constants.computed_from_sizes(node, state)}
    if is_folded and node.op in constants.REARRANGED:
        return {first: constants.rearranged(node, state)}
    if node.op in ("RandomNormal", "RandomUniform"):
        return {first: Tensor(placed(first.shape, state.slots(first.rank)), first.rank, -1)}
    if node.op not in _LAYERS:
        raise Unknown(f"it has a {node.op}")
    if max([len(value.shape) for value in (*node.operands, first)]) > MAX_RANK:
        raise Unknown(f"a tensor has more than {MAX_RANK} axes")
    count = len(node.operands) if node.op in _READ_EVERY_OPERAND else 1
    result = _LAYERS[node.op](node, [constants.as_operand(node, i, state, is_folded) for i in range(count)], state)
    if is_folded:
        if not is_in_order(result.placement, "NCHW"):
            raise Fault(Cause.CONSTANT, f"this {node.op} of constants is folded wrongly at import")
        return {first: constants.squeezed(first)}
    if node.op in ("Split", "TopK"):
        later = result._replace(rank=-1, channels=-1, split=node) if node.op == "Split" else result
        tensors = {value: result if value is first else later for value in node.results}
        return {value: x._replace(placement=placed(value.shape, x.placement)) for value, x in tensors.items()}
    return {first: result}


def _builds_a_shape(node: Node, state: Import) -> bool:
    """Whether placeholders go into it, or it only passes sizes on. Otherwise it is a constant like any other."""
    passes_on = node.op in (*COPIES, "Concat", "Gather", "Unsqueeze") and "int" in node.output.dtype
    return passes_on or not all(constants.are_true_sizes(value, state) for value in node.operands)


def _assumed(value: Value, is_constant: bool) -> Tensor | Constant:
    """What holds for an input or a stored constant. After a fault, the walk goes on as if nothing had happened."""
    if value.stored and is_constant:
        return Constant(value.stored.shape)
    with suppress(Unknown):
        if is_constant:
            return Constant(sample_sizes(value))
        channels = value.shape[:2][-1] if value.rank else -1
        return Tensor(usual_placement(value), value.rank, channels if isinstance(channels, int) else 0)
    return Constant(()) if is_constant else Tensor((), 0, 0)


def _check_output(value: Value, state: Import) -> None:
    held = state.held[value]
    with suppress(Unknown):
        if isinstance(held, Constant):
            if not constants.are_true_sizes(value, state):
                message = f"the output '{value.name}' gets placeholders instead of the sizes from a Shape"
                state.hits[Cause.SIZES].append(Hit(message, value.producer, value))
            elif not constants.is_output_in_order(held):
                state.hits[Cause.CONSTANT].append(Hit(f"the constant output '{value.name}' is transposed", None, value))
        elif held.placement == usual_placement(value) or sum(map(len, held.placement)) <= 1:
            return
        elif held.placement == usual_placement(value, channels_last=True):
            state.in_onnx_order.add(value)
        else:
            culprit = held.moved_by or value.producer
            message = f"this {culprit.op if culprit else 'node'} leaves the axes of an output in the wrong order"
            state.hits[Cause.AXES].append(Hit(message, culprit))


def _is_declared_wrongly(value: Value, state: Import) -> bool:
    """For an input that the importer relabels as channels-last. Before 1.2 it swaps height and width in doing so."""
    shape = value.known_shape or ()
    if value not in state.in_onnx_order:
        return len(shape) > 2
    return len(shape) == 4 and shape[1] != shape[2] and not state.runtime.has("legacy-patches-axes")


def _before_switches(graph: Graph, state: Import) -> set[Value]:
    found = {node.output for node in graph.nodes("Transpose") if _may_switch_to_last(node, state)}
    for node in reversed(graph.nodes()) if found else ():
        if not found.isdisjoint(node.results):
            found.update(node.operands)
    return found


def _may_switch_to_last(node: Node, state: Import) -> bool:
    return rearranging.is_layout_switch(node, state) and list(node.attribute("perm")) != rearranging.TO_CHANNELS_FIRST


def _channels_last_inputs(graph: Graph, state: Import) -> set[Value]:
    """The inputs of a TensorFlow export: the importer relabels them, and they go to a switch to channels-first."""
    found = {
        node.input()
        for node in graph.nodes("Transpose")
        if rearranging.is_layout_switch(node, state) and list(node.attribute("perm")) != rearranging.TO_CHANNELS_LAST
    }
    for node in reversed(graph.nodes()) if found else ():
        if node.op in (*ELEMENTWISE, "Concat") and not found.isdisjoint(node.results):
            found.update(node.operands)
    return {value for value in found & state.before_switch if value.is_input and len(value.known_shape or ()) in (3, 4)}
