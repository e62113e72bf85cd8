"""Nodes and values: a light, read-only layer over ONNX's protobuf messages."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..input_facts import InputFacts
from .dims import Dim, Shape, Unknown, as_dim, size_range

if TYPE_CHECKING:
    import onnx

    from .forms import Form
    from .stored import Stored
    from .view import Graph

RANDOM_OPS = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)
SHAPE_OPS = frozenset({"Shape", "Size"})
REDUCE_OPS = tuple(
    f"Reduce{kind}" for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
)


@dataclass(eq=False, repr=False)
class Value:
    """A tensor in the graph. `shape`, `rank`, `size` and `dtype` raise `Unknown` rather than guess."""

    name: str
    graph: Graph
    producer: Node | None = None
    stored: Stored | None = None
    """Set for an initializer, and for the result of a Constant that holds a tensor."""
    declared: onnx.TypeProto | None = None
    """The type that the file states, which may be wrong for anything but an input."""
    readers: list[Node] = field(default_factory=list)
    """Each node that reads it, once, in graph order."""
    is_input: bool = False
    is_output: bool = False
    is_sampled: bool = False
    """Its elements depend on a random node."""

    def __repr__(self) -> str:
        return f"Value({self.name!r})"

    @property
    def initializer(self) -> onnx.TensorProto | None:
        return self.stored.proto if self.stored and self.producer is None else None

    @property
    def facts(self) -> InputFacts:
        """What the user has said of it. That is nothing, unless it is an input."""
        return self.graph.input_facts.get(self.name, InputFacts()) if self.is_input else InputFacts()

    @property
    def known_dtype(self) -> str | None:
        return self.graph.traces[0].samples[self].dtype

    @property
    def dtype(self) -> str:
        """The element type by its numpy name: 'float32', 'int64', 'bool'."""
        if (dtype := self.known_dtype) is None:
            raise Unknown(f"the type of '{self.name}' could not be inferred")
        return dtype

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_known_float(self) -> bool:
        """Like `is_float`, but false for an unknown type."""
        return "float" in (self.graph.traces[0].samples[self].dtype or "")

    @cached_property
    def known_shape(self) -> Shape | None:
        traces = self.graph.traces
        first, last = traces[0].samples[self].shape, traces[-1].samples[self].shape
        if first is None or last is None or len(first) != len(last):
            return None
        if len(traces) == 1 or self.stored:
            return first
        return self.graph.size_analysis.open_shape(self)

    @property
    def shape(self) -> Shape:
        if (shape := self.known_shape) is None:
            raise Unknown(f"the shape of '{self.name}' could not be inferred")
        return shape

    @property
    def rank(self) -> int:
        return len(self.known_shape or self.shape)

    def dim(self, axis: int) -> Dim:
        """The size of one axis, static or open."""
        shape = self.shape
        if not -len(shape) <= axis < len(shape) or shape[axis] is None:
            raise Unknown(f"the size of axis {axis} of '{self.name}' could not be inferred")
        return shape[axis]

    def size(self, axis: int) -> int:
        """The one size that an axis can have."""
        size = self.dim(axis)
        if isinstance(size, int):
            return size
        low, high = size_range(size)
        if low != high:
            formula = f" ({size})" if size and size.name else ""
            raise Unknown(f"the size of axis {axis} of '{self.name}' is dynamic{formula}")
        return int(low)

    @property
    def static_shape(self) -> tuple[int, ...]:
        return tuple(self.size(axis) for axis in range(self.rank))

    @property
    def element_count(self) -> int:
        return math.prod(self.static_shape)

    @property
    def needs_no_data(self) -> bool:
        """It follows from constants and from shapes, open ones included."""
        traces = self.graph.traces
        return traces[0].samples[self].foldable and traces[-1].samples[self].foldable

    @cached_property
    def is_constant(self) -> bool:
        """It is stored in the file, or follows from what is stored and from sizes, alike at every input size."""
        if not self.needs_no_data:
            return False
        if len(self.graph.traces) == 1 or not self.graph.traces[0].samples[self].reads_shapes:
            return True
        return self not in self.graph.size_analysis.varying

    @property
    def constant(self) -> np.ndarray | None:
        """Its elements, if it is constant and they can be computed."""
        return self.graph.traces[0].array(self) if self.is_constant else None

    @property
    def array(self) -> np.ndarray:
        """Its elements, for callers that cannot go on without them."""
        if (constant := self.constant) is None:
            raise Unknown(f"'{self.name}' is computed at run time")
        return constant

    @property
    def as_dims(self) -> Shape:
        """The entries of an integer tensor that is built from shapes, such as the target of a Reshape."""
        arrays = [array for trace in self.graph.traces if (array := trace.array(self)) is not None]
        if len(arrays) < len(self.graph.traces) or arrays[0].shape != arrays[-1].shape:
            raise Unknown(f"'{self.name}' is computed at run time")
        entries = zip(*(array.ravel().tolist() for array in arrays), strict=True)
        if self.is_constant:
            return tuple(samples[0] for samples in entries)
        return tuple(map(as_dim, self.graph.size_analysis.elements(self).ravel(), entries))

    def made_by(self, *ops: str) -> Node | None:
        """Its producer, if that is one of `ops`."""
        return self.producer if self.producer is not None and self.producer.op in ops else None


class Node:
    """An operator. `inputs` and `outputs` hold None where the file leaves an optional one out."""

    def __init__(self, proto: onnx.NodeProto, form: Form) -> None:
        self.proto, self.form, self.op, self.domain = proto, form, form.op, form.domain
        self.name = str(proto.name or next(filter(None, proto.output), self.op))
        """What reports call it: its name or, without one, that of its first output."""

    def set_inputs(self, inputs: list[Value | None], captured: Sequence[Value] = ()) -> None:
        self.inputs = inputs
        self.operands = list(filter(None, inputs))
        """The inputs that are present."""
        self.captured = captured
        """Outer values that its subgraphs read."""
        self.sources = [*self.operands, *captured] if captured else self.operands
        """All that it reads."""

    def set_outputs(self, outputs: list[Value | None]) -> None:
        self.outputs = outputs
        self.results = list(filter(None, outputs))
        """The outputs that are present."""

    def __repr__(self) -> str:
        return f"Node({self.op} {self.name!r})"

    @property
    def attributes(self) -> dict[str, Any]:
        """Numbers, text and lists as Python values; tensors and graphs as protobuf messages. Only for reading."""
        return self.form.attributes

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.form.attributes.get(name, default)

    def input(self, index: int = 0) -> Value:
        """A required input."""
        if (value := self.optional_input(index)) is None:
            raise Unknown(f"the {self.op} node '{self.name}' lacks input {index}")
        return value

    def optional_input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def output(self) -> Value:
        """The first output."""
        if not self.outputs or self.outputs[0] is None:
            raise Unknown(f"the {self.op} node '{self.name}' lacks its first output")
        return self.outputs[0]

    def ints(self, attribute: str, index: int) -> list[int] | None:
        """A list such as `axes`, which old opsets give as an attribute and new ones as input `index`."""
        if attribute in self.attributes:
            return list(self.attributes[attribute])
        value = self.optional_input(index)
        return None if value is None else [int(entry) for entry in value.array.ravel()]
