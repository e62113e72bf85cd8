"""Shapes that the importer's own inference gets wrong, although the layers themselves would run correctly."""

from collections.abc import Iterator
from dataclasses import dataclass

from ....graph import Dim, Graph, Node, Shape, Value, multiple_of
from ....graph.dims import product
from ....rules import per_graph
from ...common.windows import windows
from .folding import ACTIVATIONS, BROADCASTS, COPIES, ELEMENTWISE, is_known, is_literal
from .gathered import gathered_sizes

_KEEP_SHAPE = frozenset(
    {*ACTIVATIONS, *COPIES, "BatchNormalization", "InstanceNormalization", "LogSoftmax", "PRelu", "Softmax", "Where"}
)
_WINDOWS = ("Conv", "ConvTranspose", "MaxPool")
_ORIGINS = ("Flatten", "Multinomial", "Squeeze", "Unsqueeze", "Where", *_WINDOWS)
_FOLLOWED_VALUES = 16


@dataclass(frozen=True)
class Misjudged:
    sizes: Shape
    """The inferred shape. It can have more sizes than the tensor has axes, and a later step may read the extra ones."""
    origin: Node


@per_graph
def misjudged_shapes(graph: Graph) -> dict[Value, Misjudged]:
    return _followed(graph, {}, _ORIGINS)


@per_graph
def misjudged_gathers(graph: Graph) -> dict[Value, Misjudged]:
    """The shapes that are wrong besides `misjudged_shapes`, in a release that has the shape of a Gather wrong."""
    found = {node.output: Misjudged(sizes, node) for node in graph.nodes("Gather") if (sizes := gathered_sizes(node))}
    return _followed(graph, found, ()) if found else {}


def _followed(graph: Graph, found: dict[Value, Misjudged], origins: tuple[str, ...]) -> dict[Value, Misjudged]:
    for node in graph.nodes():
        source = next((found[value] for value in node.operands if value in found), None)
        if source is None and (node.op not in origins or is_literal(node.optional_input(0))):
            continue
        if not node.results or any(value.known_shape is None for value in (*node.operands, *node.results)):
            continue
        inputs = [found[value].sizes if value in found else value.shape for value in node.operands]
        shapes = _split(node, inputs[0]) if node.op == "Split" else [_inferred(node, inputs)]
        for value, sizes in zip(node.results, shapes, strict=False):
            if sizes is not None and sizes[: value.rank] != value.shape:
                found[value] = Misjudged(sizes, source.origin if source else node)
    return found


def _inferred(node: Node, inputs: list[Shape]) -> Shape | None:
    """None where the importer is right again, or where it is not followed any further."""
    shape = node.results[0].shape
    if node.op in _KEEP_SHAPE:
        return inputs[0] if node.input().rank == len(shape) else None
    if node.op == "Reshape" and node.input(1).is_constant:
        return _reshaped(node, inputs[0])
    inputs = [sizes[: value.rank] for sizes, value in zip(inputs, node.operands, strict=True)]
    match node.op:
        case "Flatten":  # inferred as if the tensor were channels-last already
            return (shape[0], 1, 1, shape[1])
        case "Multinomial":  # likewise
            return (inputs[0][0], 1, 1, shape[1])
        case op if op in _WINDOWS and len(shape) == 3:  # The window slides along the axis that was added for it.
            return (inputs[0][0], inputs[0][1] if op == "MaxPool" else shape[1], inputs[0][2], _slid_over_one(node))
        case "Squeeze" | "Unsqueeze" if all(map(is_known, node.operands[1:])):
            return _squeezed(node, list(inputs[0]))
        case op if op in BROADCASTS:
            aligned = [(1,) * (len(shape) - len(sizes)) + sizes for sizes in inputs]
            return tuple(_largest(sizes) for sizes in zip(*aligned, strict=True))
        case "Concat":
            axis = node.attribute("axis", 0) % len(shape)
            parts = [size for sizes in inputs if isinstance(size := sizes[axis], int)]
            total = sum(parts) if len(parts) == len(inputs) else shape[axis]
            return (*inputs[0][:axis], total, *inputs[0][axis + 1 :])
        case "Transpose" if "perm" in node.attributes:
            return tuple(inputs[0][axis] for axis in node.attribute("perm"))
        case "Slice" if all(value.is_constant for value in node.operands[1:]):
            return _sliced(node, inputs[0])
    return _inferred_by_onnx(node, inputs)


def _slid_over_one(node: Node) -> int:
    (window,) = windows(node)
    padding = window.before + window.after
    if node.op == "ConvTranspose":
        return max(window.span - padding, 1)
    return max((1 + padding - window.span) // window.stride + 1, 1)


def _reshaped(node: Node, sizes: Shape) -> Shape:
    """The size for -1 comes from all of `sizes`, the extra ones too."""
    target = [sizes[axis] if size == 0 else size for axis, size in enumerate(node.ints("shape", 1) or [])]
    total, given = product(sizes), product(size for size in target if size != -1)
    if isinstance(total, int) and isinstance(given, int) and given > 0:
        rest = max(total // given, 1)
    else:
        rest = multiple_of(total, given)
    return tuple((rest or true) if size == -1 else size for size, true in zip(target, node.output.shape, strict=True))


def _sliced(node: Node, sizes: Shape) -> Shape:
    starts, ends, sliced = node.ints("starts", 1) or [], node.ints("ends", 2) or [], list(sizes)
    axes, steps = node.ints("axes", 3) or range(len(starts)), node.ints("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=False):
        sliced[axis] = _part_size(node.output, axis, sizes[axis], slice(start, end, step or 1))
    return tuple(sliced)


def _split(node: Node, sizes: Shape) -> Iterator[Shape]:
    axis, start = node.attribute("axis", 0) % node.input().rank, 0
    for value in node.results:
        end = start + (size if isinstance(size := value.shape[axis], int) else 0)
        yield (*sizes[:axis], _part_size(value, axis, sizes[axis], slice(start, end)), *sizes[axis + 1 : value.rank])
        start = end


def _part_size(part: Value, axis: int, inferred: Dim, bounds: slice) -> Dim:
    """For a part of an axis whose size is taken to be `inferred`. A start beyond it moves onto the last element."""
    if not isinstance(inferred, int) or part.producer is None or inferred == part.producer.input().shape[axis]:
        return part.shape[axis]
    return len(range(inferred)[min(bounds.start, inferred - 1) : bounds.stop : bounds.step])


def _inferred_by_onnx(node: Node, inputs: list[Shape]) -> Shape | None:
    """For the operators whose sizes the importer derives rightly, but from wrong ones."""
    from ....graph.inference import infer_alone, shaping_operands

    if inputs == [value.shape for value in node.operands] or node.captured:
        return None
    graph, true = node.output.graph, node.output.shape
    types = {
        value: (value.known_dtype, tuple(size if isinstance(size, int) else None for size in sizes))
        for value, sizes in zip(node.operands, inputs, strict=True)
    }
    if node.op == "MatMul":  # The importer does not look at the sizes that are summed over.
        for value, axis in zip(node.operands, (-1, -2), strict=False):
            dtype, sizes = types[value]
            types[value] = dtype, tuple(None if at - len(sizes) == axis else size for at, size in enumerate(sizes))
    known = {value: array for value in shaping_operands(node, graph.traces[0]) if (array := value.constant) is not None}
    inferred = infer_alone(graph, node, types, known)
    if isinstance(inferred, str) or (sizes := inferred[0][1]) is None or len(sizes) != len(true):
        return None
    return tuple(size if isinstance(size, int) else actual for size, actual in zip(sizes, true, strict=True))


def _squeezed(node: Node, sizes: list[Dim]) -> Shape:
    """Squeeze overlooks a negative axis, and Unsqueeze counts it from the end of its input."""
    axes = node.ints("axes", 1) or []
    if node.op == "Squeeze":
        return tuple(size for axis, size in enumerate(sizes) if axis not in axes)
    for axis in axes:
        sizes.insert(axis, 1)
    return tuple(sizes)


def _largest(sizes: tuple[Dim, ...]) -> Dim:
    """An open size counts as a little more than 1."""
    return max(sizes, key=lambda size: size if isinstance(size, int) else 1.5)


def is_broadcast_away(value: Value) -> bool:
    """Whether sizes of 1 would do, since each elementwise path from `value` meets an operand of the full shape."""
    reached = [value]
    for current in reached:
        if current.is_output or len(reached) > _FOLLOWED_VALUES:
            return False
        for reader in current.readers:
            if reader.op not in ELEMENTWISE:
                return False
            others = (other for other in reader.operands if not is_known(other) and other not in reached)
            if not any(other.shape == reader.output.shape for other in others):
                reached.append(reader.output)
    return True
