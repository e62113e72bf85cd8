"""The graph as the list of layers that the optimiser works on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from ....graph import Graph, Node, Value
from ....rules import Effect, Hit, Runtime
from .inferred import Inferred
from .sizes import Sizes


@dataclass(eq=False, slots=True)
class Tensor:
    """An input or result of a layer, with the shape that the importer has inferred for it."""

    value: Value
    """The value in the ONNX graph that it stands for, or that it was derived from."""
    shape: Sizes | None
    is_constant: bool = False

    @property
    def is_scalar(self) -> bool:
        """A constant with one element and at most one axis."""
        return self.is_constant and self.shape in ((), (1,))

    @property
    def number(self) -> float | None:
        """The element of a constant that has just one."""
        is_single = self.is_constant and self.shape is not None and all(size == 1 for size in self.shape)
        array = self.value.constant if is_single else None
        return float(array.item()) if array is not None and array.size == 1 and array.dtype.kind in "biuf" else None


@dataclass(eq=False, slots=True)
class Layer:
    """Besides ONNX's operators there are Dense, ScaleBias (a BatchNormalization) and ScalarMad (x * scale + bias)."""

    op: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    node: Node
    """The first node that it stands for."""
    scale: float = 1.0
    bias: float = 0.0
    perm: tuple[int, ...] = ()
    """Of a Transpose, together with those before it that it has absorbed. Empty if the file gives none."""

    @property
    def output(self) -> Tensor:
        return self.outputs[0]


@dataclass
class Model:
    """The layers in order, and the faults that the passes have committed so far, by rule."""

    known: Inferred
    runtime: Runtime
    layers: list[Layer] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    output_values: list[Value] = field(default_factory=list)
    """The outputs of the ONNX graph, in the same order."""
    faults: dict[str, list[Hit]] = field(default_factory=dict)
    has_merged: bool = False
    """Whether some layer now reads another's output in place of a merged one's."""
    tensors: dict[Value, Tensor] = field(default_factory=dict)
    moved: dict[Tensor, Tensor] = field(default_factory=dict)
    """For each tensor that was removed, the one that is read in its place."""

    def report(
        self,
        rule: str,
        message: str,
        layer: Layer,
        operand: Tensor,
        effect: Effect | None = None,
        says: str | None = None,
    ) -> None:
        """Record a fault of `layer`. A repair can prevent it with a node that does nothing, placed after `operand`."""
        value = next((value for value in layer.node.operands if self._current(value) is operand), None)
        self.faults.setdefault(rule, []).append(Hit(message, layer.node, value, effect, says=says))

    def output_name(self, tensor: Tensor) -> str:
        return self.output_values[self.outputs.index(tensor)].name

    def readers(self) -> dict[Tensor, list[Layer]]:
        """A layer is listed once for each time that it reads the tensor."""
        found: dict[Tensor, list[Layer]] = defaultdict(list)
        for layer in self.layers:
            for tensor in layer.inputs:
                found[tensor].append(layer)
        return found

    def producers(self) -> dict[Tensor, Layer]:
        return {layer.output: layer for layer in self.layers}

    def _current(self, value: Value) -> Tensor:
        tensor = self.tensors[value]
        while tensor in self.moved:
            tensor = self.moved[tensor]
        return tensor

    def _redirect(self, moved: Mapping[Tensor, Tensor]) -> None:
        self.moved.update(moved)
        replaced = moved.keys()
        for layer in self.layers if moved else ():
            if not replaced.isdisjoint(layer.inputs):
                layer.inputs = [moved.get(tensor, tensor) for tensor in layer.inputs]

    def drop_merged(self, moved: Mapping[Tensor, Tensor]) -> None:
        """Remove the layers whose outputs have moved to the layers that they were merged into."""
        self.has_merged |= bool(moved)
        self.layers = [layer for layer in self.layers if layer.outputs[0] not in moved]
        self.outputs = [moved.get(tensor, tensor) for tensor in self.outputs]
        self._redirect(moved)

    def drop_identities(self) -> None:
        """Remove Identity layers. One that gives an output stays, and counts as a reader of its input."""
        moved: dict[Tensor, Tensor] = {}
        for layer in self.layers:
            if layer.op == "Identity":
                moved[layer.output] = moved.get(layer.inputs[0], layer.inputs[0])
        outputs = set(self.outputs)
        self.layers = [layer for layer in self.layers if layer.op != "Identity" or layer.output in outputs]
        self._redirect(moved)

    def drop_unused(self) -> None:
        needed, kept = set(self.outputs), []
        for layer in reversed(self.layers):
            if not needed.isdisjoint(layer.outputs):
                needed.update(layer.inputs)
                kept.append(layer)
        self.layers = kept[::-1]


def read_layers(graph: Graph, known: Inferred, runtime: Runtime) -> Model:
    """The layers that are left once constants are folded."""
    constants = known.constants
    tensors = {value: Tensor(value, shape, value in constants) for value, shape in known.shapes.items()}
    model = Model(known, runtime, [], [tensors[value] for value in graph.outputs], graph.outputs, tensors=tensors)
    tensor_of = tensors.__getitem__
    for node in graph.nodes():
        if not node.results or node.results[0] in constants:
            continue
        inputs, outputs = list(map(tensor_of, node.sources)), list(map(tensor_of, node.results))
        layer = Layer(node.op, inputs, outputs, node)
        if node.op == "Gemm" and len(inputs) > 1:
            model.layers += _gemm_layers(layer, runtime)
            continue
        if node.op in ("Dropout", "Identity") and inputs:
            layer.op, layer.inputs = "Identity", inputs[:1]
        elif node.op == "Sum" and len(inputs) == 2 and runtime.has("sum-read-as-add"):
            layer.op = "Add"
        model.layers.append(layer)
    return model


def _gemm_layers(gemm: Layer, runtime: Runtime) -> list[Layer]:
    node, (x, weights, *bias) = gemm.node, gemm.inputs
    layers = []
    if node.attribute("alpha", 1.0) != 1 and not x.is_constant and not runtime.has("gemm-scaling-ignored"):
        layers.append(Layer("ScalarMad", [x], [Tensor(x.value, x.shape)], node, scale=node.attribute("alpha")))
        x = layers[-1].output
    product = Tensor(gemm.output.value, gemm.output.shape) if bias else gemm.output
    layers.append(Layer("MatMul", [x, weights], [product], node))
    if bias:
        # Scaling by beta makes a private copy of a constant bias, which shows only if something else uses it too.
        addend, uses = bias[0], bias[0].value
        is_shared = len(uses.readers) > 1 or uses.is_output or node.operands.count(uses) > 1
        if addend.is_constant and is_shared and not runtime.has("gemm-scaling-ignored"):
            addend = Tensor(addend.value, addend.shape, True)
        layers.append(Layer("Add", [product, addend], gemm.outputs, node))
    return layers
