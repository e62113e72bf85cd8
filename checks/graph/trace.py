"""Types, shapes and foldable values of a graph at one concrete set of input sizes."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnx import numpy_helper

from .. import limits
from ..model_file import embed_tensor
from .dims import Sizes
from .nodes import RANDOM_OPS, SHAPE_OPS, Node, Value
from .protos import DTYPE_NAMES, declared_dims, value_info

if TYPE_CHECKING:
    from .view import Graph

Concrete = tuple[int | None, ...] | None
Inferred = Sequence[tuple[str | None, Concrete]] | str
"""Type and shape of each output, or why ONNX refuses the node."""

# From this input onwards, an operator's output shape depends on the elements.
_FIRST_SHAPING_INPUT = {
    **dict.fromkeys(
        ["BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow", "MelWeightMatrix", "Range"], 0
    ),
    **dict.fromkeys(["AffineGrid", "CenterCropPad", "Col2Im", "DFT", "Expand", "OneHot", "Pad", "Reshape"], 1),
    **dict.fromkeys(["Resize", "STFT", "Slice", "Split", "Squeeze", "Tile", "TopK", "Unsqueeze", "Upsample"], 1),
    "If": 0,
    "MaxUnpool": 2,
}
_SHAPING_ELEMENTS = 4_096
# ONNX's reference code for these loops in Python, over the output and over a window of the input.
_ELEMENT_BY_ELEMENT = re.compile("(?<!Global)(Max|Average|Lp)Pool|ConvTranspose|DeformConv|GridSample|LRN|Resize|Roi")


@dataclass(slots=True)
class Sample:
    dtype: str | None = None
    shape: Concrete = None
    foldable: bool = False
    """Its elements can be computed without input data."""
    reads_shapes: bool = False
    """They were computed from a Shape or Size, so they may differ at other input sizes."""

    @property
    def is_sized(self) -> bool:
        return self.shape is not None and None not in self.shape

    @property
    def elements(self) -> int:
        return math.prod(size or 0 for size in self.shape or ())


class Trace:
    """Walks the graph with ONNX's own inference. Values in `frozen` are taken to hold the given elements."""

    def __init__(self, graph: Graph, sizes: Sizes, frozen: Mapping[Value, np.ndarray] | None = None) -> None:
        self.graph, self.sizes = graph, sizes
        self.samples: dict[Value, Sample] = {}
        self.failures: dict[Node, str] = {}
        """Nodes whose inputs do not fit them at these sizes, with ONNX's reason."""
        self._frozen = frozen or {}
        self._allowance = limits.FOLDED_ELEMENTS
        self._arrays: dict[Value, np.ndarray | None] = dict(self._frozen)
        for value in graph.values.values():
            if value.producer is None:
                self.add_source(value)
        for node in graph.nodes():
            self.add_node(node)

    def add_source(self, value: Value) -> None:
        if (tensor := value.initializer) is not None:
            self.samples[value] = Sample(DTYPE_NAMES.get(tensor.data_type), tuple(tensor.dims), foldable=True)
        else:
            self.samples[value] = self._as_declared(value)

    def add_node(self, node: Node) -> None:
        inferred = self._infer(node)
        if isinstance(inferred, str):
            self.failures[node] = inferred
            inferred = [(None, None)] * len(node.results)
        sources = [self.samples[value] for value in (*node.operands, *node.captured)]
        if node.op in SHAPE_OPS:
            foldable, reads_shapes = bool(sources) and sources[0].is_sized, True
        else:
            is_plain = node.op not in RANDOM_OPS and not node.domain and node.op != "Loop"
            foldable = is_plain and node not in self.failures and all(source.foldable for source in sources)
            reads_shapes = any(source.reads_shapes for source in sources)
        for value, (dtype, shape) in zip(node.results, inferred, strict=True):
            sample = self.samples[value] = Sample(dtype, shape, foldable, reads_shapes)
            if value in self._frozen:
                sample.shape, sample.foldable = self._frozen[value].shape, True
            elif not sample.is_sized:
                self._complete(value, sample)

    def array(self, value: Value) -> np.ndarray | None:
        """The elements of a foldable value; None if it is not, is too large, or cannot be evaluated."""
        if not self.samples[value].foldable:
            return None
        pending = [value]
        while pending:
            top = pending[-1]
            if top in self._arrays:
                pending.pop()
            elif (node := top.producer) is None:
                self._arrays[top] = self._stored(top.initializer)
            elif node.op in SHAPE_OPS:
                self._arrays[top] = self._measure(node)
            elif missing := [source for source in (*node.operands, *node.captured) if source not in self._arrays]:
                pending += missing
            else:
                arrays = self._evaluate(node) or [None] * len(node.results)
                self._arrays.update(zip(node.results, arrays, strict=True))
        return self._arrays[value]

    def _as_declared(self, value: Value) -> Sample:
        dtype = DTYPE_NAMES.get(value.declared.tensor_type.elem_type) if value.declared is not None else None
        dims = self.graph.input_dims.get(value) or declared_dims(value.declared)
        if dims is None:
            return Sample(dtype)
        return Sample(dtype, tuple(dim if isinstance(dim, int) else self.sizes.get(dim or "") for dim in dims))

    def _complete(self, value: Value, sample: Sample) -> None:
        """Fill what inference left open, from the elements or else from the file's own declaration."""
        if (array := self.array(value)) is not None:
            sample.dtype, sample.shape = sample.dtype or array.dtype.name, array.shape
            return
        declared = self._as_declared(value)
        sample.dtype = sample.dtype or declared.dtype
        if sample.shape is None:
            sample.shape = declared.shape
        elif declared.shape is not None and len(declared.shape) == len(sample.shape):
            pairs = zip(sample.shape, declared.shape, strict=True)
            sample.shape = tuple(stated if size is None else size for size, stated in pairs)

    def _infer(self, node: Node) -> Inferred:
        if node.op == "Constant" and "value" in node.attributes and len(node.results) == 1:
            tensor = node.attributes["value"]
            if isinstance(tensor, onnx.TensorProto):
                return [(DTYPE_NAMES.get(tensor.data_type), tuple(tensor.dims))]
        known: dict[Value, np.ndarray] = {}
        first = 1 if node.op.startswith("Reduce") else _FIRST_SHAPING_INPUT.get(node.op, len(node.inputs))
        for value in (*node.inputs[first:], *node.captured):
            is_small = value is not None and self.samples[value].elements <= _SHAPING_ELEMENTS
            if value is not None and is_small and (array := self.array(value)) is not None:
                known[value] = array
        # Deep networks repeat their layers, so most nodes have been seen before.
        key = (
            node.op,
            node.proto.domain,
            tuple(attribute.SerializeToString() for attribute in node.proto.attribute),
            tuple(value is None for value in node.outputs),
            tuple(
                value
                and (self.samples[value].dtype, self.samples[value].shape, value in known and known[value].tobytes())
                for value in (*node.inputs, *node.captured)
            ),
        )
        if key not in self.graph.inferred:
            self.graph.inferred[key] = self._infer_alone(node, known)
        return self.graph.inferred[key]

    def _infer_alone(self, node: Node, known: Mapping[Value, np.ndarray]) -> Inferred:
        sources = dict.fromkeys((*node.operands, *node.captured))
        if any(self.samples[value].dtype is None for value in sources):
            return [(None, None)] * len(node.results)
        model = self._model_of(node)
        if node.op == "Concat":  # Exporters wrote negative axes before opset 11 allowed them.
            model.opset_import[0].CopyFrom(onnx.helper.make_opsetid("", 13))
        elif node.op in ("Squeeze", "Unsqueeze") and self.graph.opset < 11:  # The same.
            model.opset_import[0].CopyFrom(onnx.helper.make_opsetid("", 11))
        elif node.op == "If" and node.optional_input(0) in known and known[node.input()].size == 1:
            _keep_branch(model.graph.node[0], "then_branch" if known[node.input()].item() else "else_branch")
        for value in sources:
            if value in known:
                model.graph.initializer.append(numpy_helper.from_array(known[value], value.name))
            else:
                model.graph.input.append(value_info(value.name, self.samples[value].dtype, self.samples[value].shape))
        try:
            outputs = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.output
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError) as error:
            return str(error).strip().rpartition("] ")[2]
        return [(DTYPE_NAMES.get(put.type.tensor_type.elem_type), _static_sizes(put.type)) for put in outputs]

    def _model_of(self, node: Node) -> onnx.ModelProto:
        """A model of this node alone, without inputs."""
        model = onnx.ModelProto(ir_version=onnx.IR_VERSION)
        for domain, version in sorted(self.graph.opsets.items()):
            model.opset_import.add(domain=domain, version=version)
        if node.domain or node.captured:
            model.functions.extend(self.graph.model.functions)
        model.graph.node.append(node.proto)
        model.graph.node[0].domain = node.domain
        for value in node.results:
            model.graph.output.add(name=value.name)
        return model

    def _stored(self, tensor: onnx.TensorProto | None) -> np.ndarray | None:
        if tensor is None:
            return None
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor = onnx.TensorProto.FromString(tensor.SerializeToString())
            embed_tensor(tensor, self.graph.folder)
        self._allowance += 4 * math.prod(tensor.dims)
        try:
            return numpy_helper.to_array(tensor)
        except ValueError:
            return None

    def _measure(self, node: Node) -> np.ndarray:
        sample = self.samples[node.input()]
        if node.op == "Size":
            return np.array(min(sample.elements, 2**63 - 1), np.int64)
        return np.array(sample.shape, np.int64)[node.attribute("start") : node.attribute("end")]

    def _can_afford(self, node: Node) -> bool:
        """All that is computed may be a few times as large as what the file stores, plus a fixed allowance."""
        made = sum(self.samples[value].elements for value in node.results if value in self.samples)
        read = sum(self.samples[value].elements for value in node.operands)
        if made > min(self._allowance, limits.FOLDED_ELEMENTS):
            return False
        if _ELEMENT_BY_ELEMENT.search(node.op) and made * read > limits.FOLDED_ELEMENTS:
            return False
        self._allowance -= made
        return True

    def _evaluate(self, node: Node) -> list[np.ndarray | None] | None:
        if node.op == "Constant" and isinstance(node.attribute("value"), onnx.TensorProto):
            return [self._stored(node.attribute("value"))] * len(node.results)
        feed = {value.name: self._arrays[value] for value in (*node.operands, *node.captured)}
        if any(array is None for array in feed.values()) or not self._can_afford(node):
            return None
        from .evaluate import evaluate

        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return list(evaluate(node, feed, self._model_of))
        except Exception:  # The reference operators raise anything at all on operands that do not fit.
            return None


def _keep_branch(node: onnx.NodeProto, name: str) -> None:
    """Make both branches of an If the one that is taken, since inference keeps only what they have in common."""
    for taken in [attribute for attribute in node.attribute if attribute.name == name]:
        for other in node.attribute:
            if other.name != name:
                other.g.CopyFrom(taken.g)


def _static_sizes(declared: onnx.TypeProto) -> Concrete:
    dims = declared_dims(declared)
    return None if dims is None else tuple(dim if isinstance(dim, int) else None for dim in dims)
