"""Sizes that the model computes: Barracuda fixes them at import, or gets them wrong at run time."""

from collections.abc import Iterator

from ....graph import RANDOM_OPS, Graph, Node, Shape, Value
from ....rules import Effect, Hit, Runtime, graph_rule, per_graph
from ...common.messages import NOT_IN_DICTIONARY
from ..importer.folding import ACTIVATIONS, is_known, is_literal, sizing_inputs, used_nodes
from ..importer.frozen import frozen_sizes
from ..importer.gathered import after_misjudged_gathers
from ..importer.guess import guess_layout, is_channels_last_export
from ..importer.sizes import is_broadcast_away, misjudged_gathers, misjudged_shapes
from ..messages import ASSERTION, CANNOT_RESHAPE, OFF_AXIS
from .declare import used_node_rule


@graph_rule("batch-frozen-in-shape", effect=Effect.RUN_ERROR, says=[CANNOT_RESHAPE, OFF_AXIS, ASSERTION])
def batch_frozen_in_shape(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """The batch size is read with Shape, which Barracuda evaluates at import for a batch of 1.

    The model is right for one agent. With more, `x.view(x.size(0), -1)` puts all of them in one row, and what
    was to be repeated for each agent exists once.

    Reshape to a literal with -1 for the batch. Instead of Expand, add zeros that are computed from an input.
    """
    for node, harm in frozen_sizes(graph).items():
        message = f"this {node.op} uses the batch size, which is fixed to 1 at import: it fails for several agents"
        effect = Effect.RUN_ERROR if harm.error else Effect.WRONG_OUTPUT
        if harm.is_from_batch:
            yield Hit(message, node, harm.operand, effect, says=harm.error)


@graph_rule("expand-size-understated", effect=Effect.RUN_ERROR, says=[OFF_AXIS, CANNOT_RESHAPE])
def expand_size_understated(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """An Expand says 1 for an axis that it leaves as it is, and a Concat or Reshape follows.

    That is how PyTorch writes `expand(-1, n, -1)`. The layer itself is right, but the check before each run takes
    the target for the shape of the result, and finds that the later node does not fit.

    Use `repeat`, or add zeros of the wanted shape.
    """
    for node, harm in frozen_sizes(graph).items():
        if not harm.is_from_batch:
            message = "this Expand is taken to be smaller than it is, so a later node seems not to fit"
            yield Hit(message, node, harm.operand, says=harm.error)


@used_node_rule("noise-frozen-at-import", *RANDOM_OPS, effect=Effect.WRONG_OUTPUT)
def noise_frozen_at_import(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """A random node with a constant input is drawn once, at import.

    Shapes count as constant, so this hits `Normal(mean, std).sample()`: every agent gets the same noise on every step.

    Draw the noise like a tensor that is computed from an input: `mean + std * torch.randn_like(mean)`.
    """
    if is_known(node.output) and not node.output.is_output:
        yield Hit("the noise is drawn once at import, and then repeats on every step", node, node.input())


@used_node_rule(
    "shape-at-run-time", "Shape", effect=Effect.WRONG_OUTPUT, says=["Must have input shape", CANNOT_RESHAPE]
)
def shape_at_run_time(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """A Shape cannot be evaluated at import.

    That is so where an axis other than the first is dynamic, where the shape is an output, and in some releases
    after a Pad with a value or an LSTM without an initial state. It then yields the eight sizes of Barracuda's own
    layout, not those of the ONNX tensor.

    Pin the dynamic dimension with `mlcheck convert --input-shape`, or use -1 and 0 in the targets of Reshape.
    """
    if node.output.is_output:
        yield Hit("a Shape that is an output gives Barracuda's own axes", node)
    elif not is_known(node.output) and not _works_at_run_time(node, runtime):
        yield Hit("this Shape is computed at run time, and gives Barracuda's own axes", node)
    elif _is_picked_after_valued_pad(node) and runtime.has("pads-any-axis"):
        message = "this Shape follows a Pad with a value, so it is folded too late for the size that is picked"
        yield Hit(message, node, effect=Effect.IMPORT_ERROR, says=CANNOT_RESHAPE)
    elif _is_needed_after_stateless_lstm(node, runtime):
        message = "this Shape follows an LSTM without an initial state, whose result has no shape at import"
        yield Hit(message, node, effect=Effect.IMPORT_ERROR)


def _is_needed_after_stateless_lstm(shape: Node, runtime: Runtime) -> bool:
    """One size can still be read at run time, as long as it does not decide the size of another tensor."""
    if shape.input() not in _after_stateless_lstms(shape.output.graph) or not runtime.has("stateless-lstm-hides-shape"):
        return False
    return not _works_at_run_time(shape, runtime) or shape.output in _deciding_sizes(shape.output.graph)


@per_graph
def _after_stateless_lstms(graph: Graph) -> set[Value]:
    stateless = (node for node in graph.nodes("LSTM") if not (node.optional_input(5) and node.optional_input(6)))
    return _downstream(graph, {value for node in stateless for value in node.results})


@per_graph
def _deciding_sizes(graph: Graph) -> set[Value]:
    """The values that go into the target of a Reshape or the like."""
    deciding: set[Value] = set()
    for node in reversed(graph.nodes()):
        deciding.update(sizing_inputs(node))
        if node.op != "Shape" and not deciding.isdisjoint(node.results):
            deciding.update(node.operands)
    return deciding


def _is_picked_after_valued_pad(shape: Node) -> bool:
    is_picked = any(reader.op == "Gather" for reader in shape.output.readers)
    return is_picked and shape.input() in _after_valued_pads(shape.output.graph)


@per_graph
def _after_valued_pads(graph: Graph) -> set[Value]:
    """Such a Pad keeps a second input, which hides its shape, and all that follow, from the first folding."""
    return _downstream(graph, {node.output for node in graph.nodes("Pad") if node.optional_input(2)})


def _downstream(graph: Graph, after: set[Value]) -> set[Value]:
    for node in graph.nodes() if after else ():
        if not after.isdisjoint(node.operands):
            after.update(node.results)
    return after


def _works_at_run_time(shape: Node, runtime: Runtime) -> bool:
    """Two uses are special cases in the importer, if they follow at once: filling that shape, and picking one size."""
    graph = shape.output.graph
    later = (graph.nodes()[index] for index in range(graph.position[shape] + 1, len(graph.nodes())))
    reader = next((node for node in later if node.op != "Constant"), None)
    if reader is None or shape.output.readers != [reader]:
        return False
    if reader.op == "ConstantOfShape":
        return runtime.has("reads-run-time-sizes")
    index = reader.input(1).constant if reader.op == "Gather" else None
    return index is not None and index.size == 1 and index.item() >= 0


@used_node_rule("shape-range-ignored", "Shape", effect=Effect.RUN_ERROR, says=[CANNOT_RESHAPE, "Must have input rank"])
def shape_range_ignored(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Shape ignores `start` and `end`, and gives all sizes.

    PyTorch's dynamo exporter reads single sizes that way.

    Use the whole Shape and a Slice, or literal sizes.
    """
    if node.attributes and node.output.size(0) != node.input().rank:
        yield Hit("Shape ignores start and end", node)


@used_node_rule(
    "shape-of-constant", "Shape", effect=Effect.IMPORT_ERROR, says=["Must have input rank", NOT_IN_DICTIONARY]
)
def shape_of_constant(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """The Shape of a stored constant is lost.

    The importer works it out and then forgets to store it, so its readers find nothing.

    Fold constants before the export, or with `mlcheck convert`.
    """
    if is_literal(node.input()):
        yield Hit("the Shape of a stored constant is dropped", node)


@used_node_rule(
    "size-from-data",
    *("ConstantOfShape", "Expand", "Pad", "Range", "Reshape", "Resize", "Tile", "Upsample"),
    effect=Effect.RUN_ERROR,
    says=["needs to be explicitly handled", "Must have input shape", ASSERTION],
)
def size_from_data(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """The size of a result depends on a tensor that is only there at run time.

    Barracuda plans every layer from sizes that it knows at import.

    Make the sizes constants of the model, and pin dynamic axes with `mlcheck convert --input-shape`.
    """
    computed = [value for value in sizing_inputs(node) if not is_known(value)]
    if computed and not _takes_run_time_size(node, runtime):
        yield Hit(f"the size of this {node.op} is not known at import", node, computed[0])


def _takes_run_time_size(node: Node, runtime: Runtime) -> bool:
    # The result may have no rank, which every layer but the plainest asks for.
    is_last = all(reader.op in ACTIVATIONS and not reader.output.readers for reader in node.output.readers)
    if node.op == "Reshape":
        return node.output.rank <= 4 and ((node.input(1).is_input and is_last) or runtime.has("infers-rank-from-sizes"))
    if node.op not in ("ConstantOfShape", "Expand") or not runtime.has("reads-run-time-sizes"):
        return False
    if node.op == "ConstantOfShape" and node.input().made_by("Shape"):
        return True
    return is_last and (node.op == "ConstantOfShape" or node.input(1).size(0) == node.input().rank)


@graph_rule("size-misjudged-at-import", effect=Effect.RUN_ERROR, says=[CANNOT_RESHAPE, ASSERTION])
def size_misjudged_at_import(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """The importer has the wrong shape for a tensor, and something relies on it.

    It takes the results of Flatten and Multinomial to have one column, a 1-D convolution or pool to keep the length,
    and Where to have the shape of its condition. It also misplaces a negative axis of Squeeze and Unsqueeze.
    A Shape further on is then folded to those sizes, and in older releases a Slice starts beyond the end.
    Barracuda 2.1 also miscounts the axes after a Gather. In TensorFlow's exports, it then transposes the outputs
    to fit those sizes.

    Follow the node with a Reshape to the shape that its result has, or write the sizes as numbers.
    """
    shapes = misjudged_shapes(graph)
    if misjudged_gathers(graph) and runtime.has("gather-miscounts-axes"):
        shapes = shapes | misjudged_gathers(graph)
        for gather in _gathers_that_spoil_outputs(graph, runtime):
            yield Hit("the sizes after this Gather are miscounted, and an output is transposed to fit them", gather)
    for value, misjudged in shapes.items():
        for reader in value.readers:
            if reader not in used_nodes(graph):
                continue
            origin = misjudged.origin
            if reader.op == "Shape" and is_known(reader.output) and _reads_wrong_size(reader, misjudged.sizes):
                yield Hit(f"a later Shape gives wrong sizes for the result of this {origin.op}", origin)
            elif reader.op in ("Slice", "Split") and _starts_beyond(reader, misjudged.sizes, runtime):
                message = f"a later {reader.op} seems to start beyond the end of the result of this {origin.op}"
                yield Hit(message, origin, effect=Effect.IMPORT_ERROR, says=ASSERTION)


def _gathers_that_spoil_outputs(graph: Graph, runtime: Runtime) -> list[Node]:
    """Those whose sizes reach an output, or a Reshape that is then not recognised as the switch to channels-last."""
    if not is_channels_last_export(graph):
        return []
    after = after_misjudged_gathers(graph)
    switched = {layer.inputs[0] for layer in guess_layout(graph, runtime).deleted if layer.kind == "Reshape"}
    return list(dict.fromkeys(gather for value, gather in after.items() if value.is_output or value in switched))


def _reads_wrong_size(shape: Node, inferred: Shape) -> bool:
    actual = shape.input().shape
    for reader in shape.output.readers:
        picked = reader.input(1).constant if reader.op == "Gather" else None
        axes = range(len(actual)) if picked is None else picked.ravel() % len(actual)
        if reader.op in ("ConstantOfShape", "Expand") and is_broadcast_away(reader.output):
            axes = [axis for axis in axes if inferred[axis] != 1]
        if any(inferred[axis] != actual[axis] for axis in axes):
            return True
    return False


def _starts_beyond(node: Node, inferred: Shape, runtime: Runtime) -> bool:
    if not all(map(is_known, node.operands[1:])) or not runtime.has("slice-start-checked-at-import"):
        return False
    if node.op == "Split":
        starts, axes = [sum(node.attribute("split", ())[:-1])], [node.attribute("axis", 0)]
    else:
        starts = node.ints("starts", 1) or []
        axes = node.ints("axes", 3) or range(len(starts))
    sizes = [inferred[axis % node.input().rank] for axis in axes]
    return any(isinstance(size, int) and start >= size for start, size in zip(starts, sizes, strict=False))
