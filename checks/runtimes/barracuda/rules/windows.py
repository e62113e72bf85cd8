"""Convolutions and pools."""

from collections.abc import Iterator

from ....graph import Graph, Node, Value
from ....rules import Effect, Hit, Runtime, node_rule, per_graph
from ...common.attributes import POOLS
from ...common.liveness import is_live
from ...common.windows import auto_pad, padded_windows, padding_before, windows
from ..messages import ASSERTION
from .declare import used_node_rule


@used_node_rule("window-axes-swapped", "Conv", "ConvTranspose", *POOLS, effect=Effect.WRONG_OUTPUT)
def window_axes_swapped(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Strides, or the sizes of a pool's window, are applied to the wrong axes.

    Barracuda lists the width first, and the importer does not turn ONNX's order around. It shows where they differ,
    as after adaptive pooling of an image that is not square.

    Use equal strides and square pools.
    """
    lists = {"Conv": ["strides"], "ConvTranspose": ["strides", "output_padding"]}.get(
        node.op, ["kernel_shape", "strides"]
    )
    for name in lists:
        if (sizes := list(node.attribute(name, ()))) != sizes[::-1]:
            yield Hit(f"{node.op} swaps height and width in its {name}", node)
            return


@used_node_rule("pool-pads-mixed-up", "Conv", *POOLS, effect=Effect.WRONG_OUTPUT)
def pool_pads_mixed_up(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """A pool or a depthwise Conv uses its top padding on the left too.

    The windows are then shifted sideways. A 1-D node has no top padding, so it gets none on the left.

    Pad both axes alike, or pad with a node of its own.
    """
    if node.op == "Conv" and node.attribute("group", 1) == 1:
        return
    spatial = padded_windows(node)
    if len(spatial) == 2 and spatial[0].before != spatial[1].before:
        yield Hit(f"{node.op} has different padding at the top and on the left", node)
    elif len(spatial) == 1 and spatial[0].before and node.op == "Conv":
        yield Hit("a 1-D depthwise Conv loses its padding at the start", node)


@used_node_rule("same-padding-from-width", "Conv", *POOLS, effect=Effect.WRONG_OUTPUT)
def same_padding_from_width(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """`auto_pad` works out the padding of every axis from the width.

    With a stride above 1 the amount depends on the size of the axis, so the height may get too much or too little.

    State the pads explicitly.
    """
    if not auto_pad(node).startswith("SAME") or node.input().rank < 4:
        return
    for axis, window in enumerate(padded_windows(node), start=2):
        if window.stride == 1:
            continue
        total = max(window.span - (node.input().size(-1) % window.stride or window.stride), 0)
        before = padding_before(node, total)
        count = (node.input().size(axis) + total - window.span) // window.stride + 1
        if (before, count) != (window.before, node.output.size(axis)):
            yield Hit(f"{node.op} pads the height by what auto_pad gives for the width", node)
            return


@node_rule(
    "window-rank-unsupported",
    *("ConvTranspose", "GlobalAveragePool", "GlobalMaxPool", "InstanceNormalization", *POOLS),
    effect=Effect.IMPORT_ERROR,
    says=[ASSERTION, "InferOutputRank"],
)
def window_rank_unsupported(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """Pools, ConvTranspose and InstanceNormalization are made for images.

    None of them takes three spatial axes. With one, AveragePool fails, MaxPool ignores its stride, and only the
    newest releases have ConvTranspose.

    Add an axis of size 1 and use the 2-D form.
    """
    spatial = node.input().rank - 2
    if node.op == "InstanceNormalization":
        if spatial > 2 and is_live(node):
            yield Hit(
                f"there is no {spatial}-D {node.op}", node, effect=Effect.RUN_ERROR, says="NotImplementedException"
            )
    elif spatial > 2 or (spatial == 1 and node.op == "AveragePool"):
        yield Hit(f"there is no {spatial}-D {node.op}", node)
    elif spatial == 1 and node.op == "ConvTranspose" and not runtime.has("has-1d-convtranspose"):
        yield Hit("there is no 1-D ConvTranspose", node)
    elif spatial == 1 and node.op == "MaxPool":
        is_one_window = node.output.dim(2) == 1 and node.input().dim(2) == windows(node)[0].span
        if any(node.attribute("pads", ())) or (node.attribute("strides", [1])[0] > 1 and not is_one_window):
            yield Hit("a 1-D MaxPool ignores its stride and misplaces its padding", node, effect=Effect.WRONG_OUTPUT)


@used_node_rule(
    "conv-groups-unsupported",
    "Conv",
    effect=Effect.RUN_ERROR,
    says=["only support number of groups == number of input channels", ASSERTION],
)
def conv_groups_unsupported(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """A Conv has groups, and is not plainly depthwise.

    Barracuda has one group, or one input and one output channel per group.

    Split the input by channels, and use one Conv for each group.
    """
    group = node.attribute("group", 1)
    if group > 1 and (node.input(1).shape[:2] != (group, 1) or node.input(1).rank > 4):
        yield Hit("a Conv with groups must have one input and one output channel in each", node)


@used_node_rule("convtranspose-padding", "ConvTranspose", effect=Effect.RUN_ERROR, says=[ASSERTION])
def convtranspose_padding(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """ConvTranspose needs the same explicit padding at both ends of an axis.

    Uneven pads and `auto_pad` throw or shift the result.

    Leave the padding out, and crop the result with Slice.
    """
    pads = list(node.attribute("pads", ()))
    if auto_pad(node).startswith("SAME") or pads[: len(pads) // 2] != pads[len(pads) // 2 :]:
        yield Hit("ConvTranspose has uneven or automatic padding", node)


@used_node_rule("instancenorm-channels-misjudged", "InstanceNormalization", effect=Effect.RUN_ERROR, says=[ASSERTION])
def instancenorm_channels_misjudged(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """InstanceNormalization is sized for the channels of an earlier layer.

    The importer does not notice that a Reshape or Concat changed their number, and cuts or pads the scale and bias.
    PyTorch writes GroupNorm that way.

    Normalise with ReduceMean, Sub, Sqrt and Div.
    """
    channels = _parsed_channels(node.output.graph).get(node.input())
    if channels is not None and channels != node.input(1).element_count:
        yield Hit("InstanceNormalization gets the channel count from before a change of shape", node)


@per_graph
def _parsed_channels(graph: Graph) -> dict[Value, int]:
    """The importer counts channels at inputs and at layers with weights. Any other node inherits them."""
    counted = [*graph.inputs, *(node.output for node in graph.nodes("Conv", "ConvTranspose", "Gemm"))]
    shapes = {value: value.known_shape or () for value in counted}
    channels = {value: shape[1] for value, shape in shapes.items() if len(shape) > 1 and isinstance(shape[1], int)}
    for node in graph.nodes():
        if node.results and node.results[0] not in shapes and node.optional_input(0) in channels:
            channels[node.results[0]] = channels[node.input()]
    return channels


@used_node_rule("conv-column-in-padding", "Conv", effect=Effect.RUN_ERROR, says=["Conv2DUsingIm2ColSliced", ASSERTION])
def conv_column_in_padding(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """A column of a Conv's kernel only ever meets the padding.

    That happens where a strided, padded Conv shrinks a small image to a width of 1. The CPU worker miscalculates
    where to read, and an assertion fails.

    Pad with a node of its own, or crop the kernel.
    """
    if has_column_in_padding(node):
        yield Hit("the first column of this Conv's kernel lies in the padding for every output", node)


def has_column_in_padding(conv: Node) -> bool:
    width = conv.output.dim(-1)
    if not isinstance(width, int) or conv.attribute("group", 1) > 1 or conv.output.rank > 4:
        return False
    window = windows(conv)[-1]
    return (width - 1) * window.stride + (window.stride == 1) < window.before
