"""Faults of the file itself, which keep it from running well on any runtime."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from ..graph import Graph, Node, Open, Value
from ..graph.bounds import MOVES_ELEMENTS, bounds
from ..graph.schemas import invalid_form, irregular_form
from ..text import bracketed
from . import Effect, Hit, Runtime, Severity, graph_rule, per_graph
from .finiteness import stored_non_finite

if TYPE_CHECKING:
    from ..graph.forms import Form
    from ..graph.trace import Trace

_LAYERS = frozenset(
    {"BatchNormalization", "Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "GroupNormalization", "LSTM", "MatMul"}
    | {"InstanceNormalization", "LayerNormalization", "PRelu", "RMSNormalization", "RNN"}
)
_ARITHMETIC = frozenset({"Add", "Div", "Mul", "Sub"})
_SPREAD_NAN = _LAYERS | _ARITHMETIC | {"Gather"}
_FILL_IN = frozenset({"Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "LessOrEqual", "Pad", "Where"})
"""Exporters write NaN for these on purpose, to mark an element that has no value."""
_FACTORS = frozenset({"alpha", "beta", "bias", "epsilon", "gamma", "mean", "scale"})
_STATISTICS = {"BatchNormalization": 4, "Div": 1, "Sqrt": 0}
_MASK_READERS = frozenset({"ArgMax", "LogSoftmax", "Multinomial", "ReduceMax", "Softmax", "TopK"})


@graph_rule("invalid-node", effect=Effect.IMPORT_ERROR)
def invalid_node(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """A node is not valid ONNX.

    It lacks an operand or an attribute that its operator needs, has too many operands, or has an attribute of the wrong
    type. onnxruntime refuses such a file. Unity's importers do not check for this: they throw on what is missing, or
    compute something without it. It is only a warning where they may still get it right: an attribute, a type or an
    operator that the model's opset does not have, an attribute that is given twice, or a result of another type than
    the file declares.

    The file is damaged, or the tool that wrote it has a fault. Export the model again.
    """
    return (hit for hit in _invalid_nodes(graph) if hit.node and runtime.imports(hit.node.op))


@per_graph
def _invalid_nodes(graph: Graph) -> list[Hit]:
    @cache
    def reasons(form: Form, *dtypes: str | None) -> tuple[str | None, str | None]:
        invalid = invalid_form(form, graph.opset)
        return invalid, None if invalid else irregular_form(form, graph.opset, dtypes)

    hits, samples, last_nodes = [], graph.traces[0].samples, {value.producer for value in graph.outputs}
    for node in graph.nodes():
        if not node.results:
            continue
        invalid, irregular = reasons(node.form, *[samples[value].dtype for value in node.operands])
        if invalid:
            hits.append(Hit(f"the model is not valid ONNX: this {node.op} {invalid}", node))
        elif reason := irregular or (node in last_nodes and _misdeclared_type(node)):
            message = f"the model is not valid ONNX, so there is no right result: this {node.op} {reason}"
            hits.append(Hit(message, node, effect=Effect.NONE, severity=Severity.WARNING))
    for value in filter(_lacks_type, (*graph.inputs, *graph.outputs)):
        if node := value.producer or next(iter(value.readers), None):
            message = f"the model is not valid ONNX: '{value.name}' is declared without a type"
            hits.append(Hit(message, node, effect=Effect.NONE, severity=Severity.WARNING))
    return hits


def _lacks_type(value: Value) -> bool:
    declared = value.declared
    return declared is not None and declared.HasField("tensor_type") and not declared.tensor_type.elem_type


def _misdeclared_type(node: Node) -> str | None:
    from ..graph.protos import DTYPE_NAMES

    for value in node.results:
        declared = None if value.declared is None else DTYPE_NAMES.get(value.declared.tensor_type.elem_type)
        if value.is_output and declared and value.known_dtype not in (declared, None):
            return f"gives {value.known_dtype}, but '{value.name}' is declared as {declared}"
    return None


@graph_rule("weights-not-finite", effect=Effect.WRONG_OUTPUT)
def weights_not_finite(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """Weights are NaN or infinite.

    Training diverged, or a normaliser has a deviation of 0 or a negative variance. Every result that such a weight
    reaches is NaN or infinite, in Unity as anywhere else. Infinities in a mask or as the bounds of a Clip do
    not count.

    Export a checkpoint from before the training diverged.
    """
    return iter(_spoiled_weights(graph))


@per_graph
def _spoiled_weights(graph: Graph) -> list[Hit]:
    hits = []
    for value in stored_non_finite(graph):
        if (array := value.stored and graph.traces[0].peek(value.stored)) is None:
            continue
        has_nan = bool(np.isnan(array).any())
        for reader in _data_readers(value):
            if reader.op not in _FILL_IN if has_nan else _is_spoiled_by_infinity(reader, value, array):
                # What follows an infinite offset may well cut it off again.
                is_certain = (has_nan and reader.op in _SPREAD_NAN) or (reader.op in _LAYERS and array.ndim > 1)
                message = f"its weights hold {'NaN' if has_nan else 'infinities'}"
                hits.append(Hit(message, reader, value, severity=None if is_certain else Severity.WARNING))
    spoiled_attribute = cache(_spoiled_attribute)
    for node in filter(graph.live.__contains__, graph.nodes()):
        if message := spoiled_attribute(node.form) or (node.op in _STATISTICS and _spoiled_normaliser(node)):
            hits.append(Hit(message, node, severity=Severity.WARNING))
    return hits


def _is_spoiled_by_infinity(reader: Node, stored: Value, array: np.ndarray) -> bool:
    if reader.op == "Clip":
        return stored is reader.optional_input(1 if math.inf in array else 2)
    return reader.op in _LAYERS or reader.op == "Mul" or (reader.op in _ARITHMETIC and not _may_be_mask(array, reader))


def _spoiled_attribute(form: Form) -> str | None:
    for name in (found.name for found in form.attribute_protos if not math.isfinite(found.f)):
        if name in _FACTORS:
            return f"its attribute '{name}' is {form.attributes[name]}"
    return None


def _spoiled_normaliser(node: Node) -> str | None:
    """Finite statistics from which only NaN or infinity can come."""
    statistic = node.optional_input(_STATISTICS[node.op]) if not node.domain else None
    if statistic is None or not statistic.is_constant:
        return None
    if node.op == "Div":
        return "it divides by a stored 0" if _holds_zero(statistic) else None
    lowest = bounds(statistic).low + (node.attribute("epsilon", 1e-5) if node.op != "Sqrt" else 0)
    return "its stored variance is negative" if -math.inf < lowest < 0 else None


def _holds_zero(constant: Value) -> bool:
    return bounds(constant).holds(0) and (array := constant.constant) is not None and not array.all()


def _data_readers(constant: Value) -> Iterator[Node]:
    """The live nodes in which `constant`, or what is computed from it alone, meets the data."""
    pending, seen = [constant], set[Node]()
    for value in pending:
        for reader in value.readers:
            if reader in seen or reader not in value.graph.live:
                continue
            seen.add(reader)
            if not all(result.needs_no_data for result in reader.results):
                yield reader
            elif reader.op in _ARITHMETIC or reader.op in MOVES_ELEMENTS or reader.op in ("Cast", "Concat", "Sqrt"):
                pending += reader.results


def _may_be_mask(array: np.ndarray, reader: Node) -> bool:
    """A mask is infinities among zeros, or whatever goes on into a choice."""
    finite = array[np.isfinite(array)]
    readers = {later.op for later in reader.output.readers}
    if not finite.size:
        return "Where" in readers
    return bool(np.isin(finite, (0, 1)).all()) or (not readers.isdisjoint(_MASK_READERS) and math.inf not in array)


@graph_rule("dimension-fixed-by-tracing", effect=Effect.RUN_ERROR)
def dimension_fixed_by_tracing(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """A dimension is declared open, but the graph works at only one size of it.

    An exporter that traces records `x.view(1, -1)`, `len(x)` or `int(x.shape[1])` as the number that it saw, whatever
    `dynamic_axes` says. The model throws at any other size, or merges the rows of a batch into one. That is an error
    for the batch, and a warning for another dimension, which the game may always give at that size. Where the layers
    themselves need that size, it is a warning for the batch and otherwise a note.

    Export it again with sizes that are read from the tensor, or pin the size with `mlcheck convert --input-shape`.
    """
    for symbol, size in graph.fixed_by_tracing.items():
        allowed = graph.size_ranges[symbol]
        if allowed == (size, size):
            continue
        value, axis = next((value, dims.index(symbol)) for value, dims in graph.input_dims.items() if symbol in dims)
        is_needed = axis == 0 or "batch" in symbol.lower() or axis in value.facts.sizes
        other = graph.trace(graph.traces[0].sizes | {symbol: size + 1})
        node = next(iter(other.failures), None)
        if node is not None and _holds_traced_size(node, size, other):
            message = f"tracing fixed '{symbol}' at {size}: '{value.name}' declares it open, but other sizes fail"
            yield Hit(message, node, value, severity=None if is_needed else Severity.WARNING)
        else:
            message = f"'{value.name}' declares '{symbol}' open, but the graph fits only a size of {size}"
            yield Hit(message, node, value, severity=Severity.WARNING if is_needed else Severity.NOTE)
    yield from _stored_positions(graph)


def _stored_positions(graph: Graph) -> Iterator[Hit]:
    """`x[len(x) - 1]` is traced as a number too. It throws at smaller sizes, and is not the last at larger ones."""
    for node in filter(graph.live.__contains__, graph.nodes("Gather") if graph.size_ranges else ()):
        index, shape = node.optional_input(1), node.inputs and node.inputs[0] and node.inputs[0].known_shape
        if not shape or index is None or index.known_shape != () or index.constant is None:
            continue
        size, position = shape[node.attribute("axis", 0) % len(shape)], int(index.array)
        for symbol, allowed in graph.size_ranges.items():
            if isinstance(size, Open) and size == graph.symbols[symbol] and position >= max(allowed.low, 1):
                message = f"it reads position {position} of '{symbol}', which is declared open: smaller sizes fail"
                yield Hit(message, node, severity=Severity.WARNING)
                break


def _holds_traced_size(failed: Node, size: int, trace: Trace) -> bool:
    """Whether the size is written into the graph, as a stored shape or as the shape of a stored state."""
    stored = (
        failed.inputs[5:7] if failed.op in ("GRU", "LSTM", "RNN") else [] if failed.op in _LAYERS else failed.inputs
    )
    if any(value and value.is_constant and size in (value.known_shape or ()) for value in stored):
        return True
    graph = trace.graph
    for node in graph.nodes("Reshape"):
        if (
            graph.position[node] <= graph.position[failed]
            and node.inputs[1:]
            and not trace.samples[node.input(1)].reads_shapes
        ):
            before, after = (one.samples[node.input()].shape for one in (graph.traces[0], trace))
            result = (
                (graph.traces[0].samples[node.output].shape or ())[:1],
                (trace.samples[node.output].shape or ())[:1],
            )
            if before != after and (node is failed or size > 1 or result[0] == result[1]):
                return True
    return False


def inputs_without_rows(graph: Graph) -> list[Value]:
    return [value for value, dims in graph.input_dims.items() if len(dims) > 1 and dims[0] == 0 and 0 not in dims[1:]]


@graph_rule("batch-fixed-at-zero", effect=Effect.NONE, severity=Severity.WARNING)
def batch_fixed_at_zero(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """An input is declared with 0 rows, so the model computes nothing.

    Some tools write 0 where they mean "any size". ONNX takes it literally: the only input that fits is an empty one.

    Open the batch with `mlcheck convert`, or give it a size there with `--input-shape NAME=1,...`.
    """
    computed = (value for value in graph.outputs if not value.needs_no_data)
    empty = inputs_without_rows(graph)
    if empty and any((value.known_shape or ())[:1] == (0,) for value in computed):
        for value in empty:
            shape = bracketed(graph.input_dims[value])
            yield Hit(f"the batch of '{value.name}' is fixed at 0: it is {shape}, which holds no data", value=value)
