"""Reference files: inputs and outputs as JSON that a game can read with JsonUtility, and write back.

docs/compare.md describes the format.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import limits
from ..aliases import Feed
from ..errors import InputError
from ..files import parse_json, read_bytes
from ..graph import Graph, Value
from ..releases import Target
from ..rules.names import imported_name
from ..runtimes.barracuda.tensor_shapes import BARRACUDA_RANK, barracuda_shape, ports_in_onnx_order
from ..text import bracketed, counted, first_few
from .inputs.files import as_input, wrong_shape
from .running.skeleton import Port

FORMAT, VERSION = "mlcheck-reference", 1
ONNX_ORDER, CHANNELS_LAST = "onnx", "channels-last"
OWN_SOURCE = "onnxruntime"


@dataclass(frozen=True)
class Stored:
    """A tensor as a game holds it."""

    values: np.ndarray
    layout: str

    @classmethod
    def for_barracuda(cls, array: np.ndarray, layout: str) -> "Stored":
        moved = np.moveaxis(array, 1, -1) if layout == CHANNELS_LAST and array.ndim > 2 else array
        return cls(moved.reshape(barracuda_shape(array.shape, in_onnx_order=layout != CHANNELS_LAST)), layout)

    def in_onnx_order(self, rank: int | None) -> np.ndarray:
        """Without the axes of size 1 that Barracuda adds, and with the channels back on axis 1."""
        values = self.values
        if values.ndim != BARRACUDA_RANK or rank is None or rank > BARRACUDA_RANK:
            return values
        added = range(1 if rank else 0, BARRACUDA_RANK + (1 - rank if rank else 0))
        if any(values.shape[axis] != 1 for axis in added):
            return values
        values = values.squeeze(tuple(added))
        return np.moveaxis(values, -1, 1) if self.layout == CHANNELS_LAST and rank > 2 else values

    def as_json(self, name: str) -> dict[str, Any]:
        is_float = self.values.dtype.kind == "f"
        # The shortest text that gives the same float32 back.
        data = self.values.astype(np.float32).astype(str).astype(float) if is_float else self.values.astype(np.int64)
        return {
            "name": name,
            "type": "float" if is_float else "int",
            "layout": self.layout,
            "shape": list(self.values.shape),
            "data": data.ravel().tolist(),
        }


@dataclass(frozen=True)
class Case:
    inputs: dict[str, Stored]
    outputs: dict[str, Stored]

    def feed(self, ports: Iterable[Port]) -> Feed:
        feed = {}
        for port in ports:
            if port.name not in self.inputs:
                held = first_few([*self.inputs], 8) or "none"
                raise InputError(f"there are no values for input '{port.name}'; the case has {held}")
            array = self.inputs[port.name].in_onnx_order(None if port.shape is None else len(port.shape))
            if not port.fits(array.shape):
                raise wrong_shape(port, array.shape)
            feed[port.name] = as_input(port, array)
        return feed


@dataclass(frozen=True)
class Reference:
    source: str
    """Who computed the outputs."""
    cases: list[Case]


def reference_json(graph: Graph, runs: Iterable[tuple[Feed, Feed]], target: Target) -> bytes:
    """The file for pairs of inputs and results. Sampled outputs are left out, since no game could repeat them."""
    outputs = [value for value in graph.outputs if not value.is_sampled]
    require_certain_output(graph, outputs)
    is_barracuda = target.has("channels-last")
    unmoved = ports_in_onnx_order(graph, target) if is_barracuda else set()

    def tensor(value: Value, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind not in "biuf":
            raise InputError(f"'{value.name}' does not hold numbers, so it cannot be saved as a reference")
        stored = Stored(array, ONNX_ORDER)
        if is_barracuda and array.ndim <= BARRACUDA_RANK:
            stored = Stored.for_barracuda(array, ONNX_ORDER if value in unmoved else CHANNELS_LAST)
        return stored.as_json(unity_name(value, target))

    cases = [
        {
            "inputs": [tensor(value, feed[value.name]) for value in graph.inputs],
            "outputs": [tensor(value, results[value.name]) for value in outputs],
        }
        for feed, results in runs
    ]
    document = {"format": FORMAT, "version": VERSION, "target": target.name, "source": OWN_SOURCE, "cases": cases}
    return json.dumps(document).encode() + b"\n"


def unity_name(value: Value, target: Target) -> str:
    return imported_name(value.name, value.graph.model.producer_name, target)


def require_certain_output(graph: Graph, outputs: list[Value]) -> None:
    """Refuse outputs that are all constants: they would match whatever the game does with the policy."""
    if not all(value.needs_no_data for value in outputs):
        return
    if any(value.is_sampled for value in graph.outputs):
        raise InputError(
            "only sampled outputs are left to compare, and Unity draws other noise than onnxruntime. "
            "Use a copy from `mlcheck convert --random mean` instead"
        )
    if not outputs or not all(value.needs_no_data for value in graph.outputs):
        raise InputError("there is no output to compare that depends on the inputs")


def read_reference(path: Path, ports: Iterable[str] = ()) -> Reference:
    """`ports` are the model's own names, which tensors get back if Unity has shortened them."""
    names = {name.removesuffix(":0"): name for name in sorted(ports, reverse=True)}
    document = parse_json(read_bytes(path, limits.REFERENCE_FILE_BYTES))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'this is not a reference file: it lacks "format": "{FORMAT}". --save-reference writes one')
    if document.get("version") != VERSION:
        raise InputError(f"the reference file has version {document.get('version')!r}; this mlcheck reads {VERSION}")
    cases = [
        Case(_read_tensors(case, "inputs", number, names), _read_tensors(case, "outputs", number, names))
        for number, case in enumerate(_list_of_objects(document, "cases", "the file"), start=1)
    ]
    if not cases:
        raise InputError("the file has no cases")
    return Reference(str(document.get("source", "")), cases)


def _list_of_objects(parent: dict[str, Any], key: str, where: str) -> list[dict[str, Any]]:
    found = parent.get(key)
    if not isinstance(found, list) or not all(isinstance(entry, dict) for entry in found):
        raise InputError(f'{where} needs "{key}", a list of objects')
    return found


def _read_tensors(case: dict[str, Any], key: str, number: int, names: Mapping[str, str]) -> dict[str, Stored]:
    tensors = {}
    for entry in _list_of_objects(case, key, f"case {number}"):
        name, shape, data = entry.get("name"), entry.get("shape"), entry.get("data")
        where = f"'{name}' in case {number}"
        if not isinstance(name, str) or name in tensors:
            raise InputError(f"each of the {key} of case {number} needs a name of its own")
        if not isinstance(shape, list) or not all(type(size) is int and size >= 0 for size in shape):
            raise InputError(f'{where} needs "shape", a list of sizes')
        if not isinstance(data, list) or not all(type(value) in (int, float) for value in data):
            raise InputError(f'{where} needs "data", a flat list of numbers')
        if (layout := entry.get("layout", ONNX_ORDER)) not in (ONNX_ORDER, CHANNELS_LAST):
            raise InputError(f"{where} has the layout '{layout}', not '{ONNX_ORDER}' or '{CHANNELS_LAST}'")
        try:
            tensors[name] = Stored(np.array(data, np.float64).reshape(shape), layout)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{where} has {counted(len(data), 'value')} for the shape {bracketed(shape)}") from error
    return {names.get(name, name): stored for name, stored in tensors.items()}
