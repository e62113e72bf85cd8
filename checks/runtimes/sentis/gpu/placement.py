"""Which layers a GPU worker runs on the GPU, and which it moves to the CPU.

A layer reads its sizes, axes and bounds on the CPU. Every layer that such a parameter is computed from runs on the CPU
too, back to a layer that needs only a shape. Those layers have the faults of the CPU's kernels, not of the GPU's.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ....graph import Graph, Node
from ....graph.nodes import REDUCE_OPS
from ....rules import Runtime, per_runtime
from ..importer.duplicates import merged_tensors
from ..importer.layers import Layer, Tensor
from ..importer.optimiser import optimised

_FIRST_PARAMETER = {
    **dict.fromkeys(["BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow", "MelWeightMatrix"], 0),
    **dict.fromkeys(["Clip", "CumSum", "DFT", "Expand", "OneHot", "Pad", "Reshape", "Resize", "Slice", "Split"], 1),
    **dict.fromkeys(["Squeeze", "Tile", "TopK", "Trilu", "Unsqueeze", "Upsample", *REDUCE_OPS], 1),
    "NonMaxSuppression": 2,
    "Range": 0,
}
"""From this input onwards, a layer reads parameters."""
_READS_ONLY_A_SHAPE = ("RandomNormalLike", "RandomUniformLike", "Shape", "Size")
_HAVE_OTHER_OPERANDS = frozenset({"CastLike", "Gather", "STFT", *_FIRST_PARAMETER, *_READS_ONLY_A_SHAPE})
"""The operands of any other layer are all data."""
ALWAYS_ON_CPU = ("Shape", "Size")


@dataclass(eq=False)
class Step:
    """A layer as the worker runs it."""

    layer: Layer
    data: list[Tensor]
    """The operands that it moves to the device on which it runs."""
    parameters: list[Tensor]
    """The operands that it reads on the CPU, and leaves where they are."""
    is_on_cpu: bool = False

    @property
    def node(self) -> Node:
        return self.layer.node


@per_runtime
def schedule(graph: Graph, runtime: Runtime) -> list[Step]:
    """The layers of the optimised model in order, each with its device on a GPU worker."""
    model = optimised(graph, runtime)
    merged = merged_tensors(model)
    steps = [_step(layer, merged, runtime) for layer in model.layers if layer.output not in merged]
    on_cpu = {tensor for step in steps for tensor in step.parameters}
    for step in reversed(steps):
        if not on_cpu.isdisjoint(step.layer.outputs):
            on_cpu.update(step.data)
            step.is_on_cpu = step.layer.output in on_cpu or not runtime.has("gpu-places-by-first-output")
        step.is_on_cpu |= step.layer.op in ALWAYS_ON_CPU
    return steps


def gpu_layers(graph: Graph, runtime: Runtime, *ops: str) -> Iterator[Layer]:
    """The layers of these operators, or all, that run as compute shaders. There are none on another back end."""
    if runtime.backend == "gpu-compute" and runtime.has("gpu-compute-described"):
        for step in schedule(graph, runtime):
            if not step.is_on_cpu and (not ops or step.layer.op in ops):
                yield step.layer


def gpu_nodes(graph: Graph, runtime: Runtime, *ops: str) -> Iterator[Node]:
    """Like `gpu_layers`, but gives the nodes, and only those that the optimiser keeps as they are."""
    if graph.nodes(*ops):
        yield from (layer.node for layer in gpu_layers(graph, runtime, *ops) if layer.node.op == layer.op)


def runs_on_cpu(node: Node, runtime: Runtime) -> bool:
    """Whether the faults of the CPU's kernel apply. They are also assumed where nothing is known of the GPU's."""
    if runtime.backend != "gpu-compute" or not runtime.has("gpu-compute-described"):
        return True
    graph = node.results[0].graph
    # The importer computes constants with the CPU's kernels.
    is_folded = optimised(graph, runtime).known.constants.issuperset(node.results)
    return is_folded or node in _cpu_nodes(graph, runtime)


@per_runtime
def _cpu_nodes(graph: Graph, runtime: Runtime) -> set[Node]:
    return {step.node for step in schedule(graph, runtime) if step.is_on_cpu}


def _step(layer: Layer, merged: dict[Tensor, Tensor], runtime: Runtime) -> Step:
    if layer.op not in _HAVE_OTHER_OPERANDS:
        return Step(layer, [merged.get(tensor, tensor) for tensor in layer.inputs] if merged else layer.inputs, [])
    step, node = Step(layer, [], []), layer.node
    # A layer lists only the inputs that are present.
    indices = [index for index, value in enumerate(node.inputs) if value is not None]
    if layer.op != node.op or len(indices) != len(layer.inputs):
        indices = list(range(len(layer.inputs)))
    for index, tensor in zip(indices, layer.inputs, strict=True):
        if _is_parameter(layer, index, tensor, runtime):
            step.parameters.append(merged.get(tensor, tensor))
        elif layer.op not in _READS_ONLY_A_SHAPE and (layer.op, index) != ("CastLike", 1):
            step.data.append(merged.get(tensor, tensor))
    return step


def _is_parameter(layer: Layer, index: int, tensor: Tensor, runtime: Runtime) -> bool:
    match layer.op:
        case "Clip":
            return index > 0 and runtime.has("gpu-clip-reads-bounds")
        case "Gather":  # With one constant index, it becomes a slice.
            return index == 1 and tensor.is_scalar
        case "STFT":
            return index in (1, 3)
    return layer.op in _FIRST_PARAMETER and index >= _FIRST_PARAMETER[layer.op]
