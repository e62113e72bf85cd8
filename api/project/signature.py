"""A model's inputs and outputs, as a script meets them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ...checks.rules.names import imported_name
from ...checks.unity.signatures import Port, Signature
from .. import inspect_file

if TYPE_CHECKING:
    import onnx


def signature_of(path: Path, inspection: inspect_file.Inspection, model: onnx.ModelProto) -> Signature:
    used = {name for node in model.graph.node for name in node.input}
    names = {name.removesuffix(":0") for node in model.graph.node for name in (node.name, *node.output)}
    return Signature(
        path.name,
        inputs=tuple(_port(port, port.name in used, model.producer_name, inspection) for port in inspection.inputs),
        outputs=tuple(_port(port, True, model.producer_name, inspection) for port in inspection.outputs),
        inner_names=frozenset(names - {port.name.removesuffix(":0") for port in inspection.outputs}),
        keeps_state="LSTM" in inspection.operators,
    )


def _port(port: inspect_file.Port, is_used: bool, producer: str, inspection: inspect_file.Inspection) -> Port:
    """Unity holds every kind of float as float, and integers and booleans as int."""
    dtype = port.dtype or ""
    element = "float" if "float" in dtype else "int" if "int" in dtype or dtype == "bool" else None
    # An exporter that knows no shape writes none, which looks like a scalar's.
    shape = tuple(None if isinstance(size, int) and size <= 0 else size for size in port.shape or ()) or None
    name, *others = _names_in_unity(port.name, producer, inspection)
    return Port(name, element, shape, is_used, *others)


def _names_in_unity(name: str, producer: str, inspection: inspect_file.Inspection) -> list[str]:
    """Targets may differ in whether they drop TensorFlow's `:0`."""
    targets = [judgement.target for judgement in inspection.targets if not inspection.serialized]
    return list(dict.fromkeys(imported_name(name, producer, target) for target in targets)) or [name]
