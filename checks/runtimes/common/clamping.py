"""64-bit constants, which importers clamp to the range of int32."""

from collections.abc import Iterator

import numpy as np

from ...graph import Graph, Node, Value
from ...graph.bounds import MOVES_ELEMENTS, READ_ELEMENTS
from ...numeric import INT32_MAX, INT32_MIN
from ...rules import Effect, Hit, Runtime, graph_rule, per_graph
from .liveness import is_live

_WIDE = ("int64", "float64")
_TAKE_BOUNDS = ("Clip", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Slice")
_TAKE_OR_BUILD_FLOAT_BOUNDS = ("Clip", "Concat", "Max", "Min", "Reshape", "Unsqueeze")


def small_constant(value: Value, *dtypes: str) -> np.ndarray | None:
    """The elements of a stored constant of one of these types, unless it is large."""
    sample = value.graph.traces[0].samples[value]
    is_stored = value.producer is None or value.producer.op == "Constant"
    return value.constant if is_stored and sample.dtype in dtypes and 0 < sample.elements <= READ_ELEMENTS else None


@graph_rule("constant-clamped", effect=Effect.WRONG_OUTPUT)
def constant_clamped(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """A 64-bit constant is clamped to the range of int32.

    That holds for doubles too. It is harmless for a bound, such as the end of a Slice, but not in arithmetic.

    Store the constant as float32.
    """
    as_floats = runtime.has("integers-are-floats")
    highest = INT32_MAX + 1 if as_floats else INT32_MAX  # float32 rounds the largest int32 up
    for value, low, high in _wide_constants(graph):
        if low < INT32_MIN or high > highest:
            for reader in _harmed_as_floats(value) if as_floats else _harmed_as_integers(value):
                yield Hit(f"{value.dtype} constants are clamped to about 2.1 billion", reader, value)


@per_graph
def _wide_constants(graph: Graph) -> list[tuple[Value, float, float]]:
    """The small 64-bit constants, each with its lowest and its highest element."""
    found, samples, ends = [], graph.traces[0].samples, dict[int, tuple[float, float]]()
    for value in graph.constant_values:
        origin = samples[value].origin
        if origin not in ends and (array := small_constant(value, *_WIDE)) is not None:
            ends[origin] = np.fmin.reduce(array, None).item(), np.fmax.reduce(array, None).item()
        if origin in ends:
            found.append((value, *ends[origin]))
    return found


def _harmed_as_floats(value: Value) -> Iterator[Node]:
    """A float can lie beyond the clamped number, so a comparison with it counts too."""
    for reader in filter(is_live, value.readers):
        is_slice_bound = reader.op == "Slice" and value in reader.inputs[1:]
        if not is_slice_bound and reader.op not in _TAKE_OR_BUILD_FLOAT_BOUNDS:
            yield reader


def _harmed_as_integers(value: Value) -> Iterator[Node]:
    return (reader for reader in _users(value) if value.is_float or reader.op not in _TAKE_BOUNDS)


def _users(value: Value) -> Iterator[Node]:
    """The live nodes that compute with the elements of `value`, wherever those were moved."""
    copies = dict.fromkeys([value])
    pending = [value]
    while pending:
        for reader in filter(is_live, pending.pop().readers):
            keeps_elements = reader.op in MOVES_ELEMENTS or reader.op in ("Concat", "Where")
            if reader.op == "Slice" and reader.input() not in copies:
                yield reader
            elif keeps_elements or (reader.op == "Cast" and reader.output.known_dtype == value.dtype):
                pending += [result for result in reader.results if result not in copies]
                copies.update(dict.fromkeys(reader.results))
            else:
                yield reader
