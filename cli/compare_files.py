"""The part of `compare` that runs in a worker process: from paths to the JSON report."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..checks.errors import blaming
from ..checks.files import write_atomically
from ..checks.parity.settings import Settings
from ..checks.releases import Target
from ..converters.policies.options import PolicyOptions
from .sources import Source
from .terminal import complain

if TYPE_CHECKING:
    from ..checks.graph import Graph


@dataclass(frozen=True)
class Order:
    a: Path
    b: Path | None
    settings: Settings
    names_in_b: Mapping[str, str]
    against: Path | None
    saving: tuple[Path, Target] | None
    """Where to write a reference file, and for which release."""
    force: bool
    reading: PolicyOptions
    target: Target | None


def compare_files(order: Order) -> dict[str, Any]:
    from ..checks.parity.against import compare_against
    from ..checks.parity.compare import Comparer
    from ..checks.parity.providers import choose_providers
    from ..checks.parity.reference import reference_json

    settings = order.settings
    choose_providers(settings.providers)  # Before the wait for a large model.
    a = _load(order.a, order, {})
    if order.against:
        report = compare_against(a, order.against, settings)
    else:
        b = _load(order.b, order, order.names_in_b) if order.b else None
        comparer = Comparer(a, b, settings, keep_runs=bool(order.saving))
        report = comparer.run()
        if order.saving:
            path, target = order.saving
            write_atomically(path, reference_json(a, comparer.runs, target), overwrite=order.force)
    inputs = order.against or settings.inputs
    return report.as_json() | {
        "error": None,
        "models": {label: str(path) for label, path in (("A", order.a), ("B", order.b)) if path},
        "inputs": inputs and str(inputs),
        "seed": settings.seed,
        "tolerance": {"rtol": settings.rtol, "atol": settings.atol},
        "tf32": settings.tf32,
        "saved_reference": order.saving and str(order.saving[0]),
    }


def _load(path: Path, order: Order, renamed: Mapping[str, str]) -> Graph:
    from ..checks.graph import Graph
    from ..checks.parity.interface import rename_ports

    with blaming(path):
        source, reading = Source(path), order.reading
        other = order.b if path == order.a else order.a
        if other and not source.needs_building(reading) and Source(other).needs_building(reading):
            reading = PolicyOptions()
        file, built = source.load(reading, [order.target] if order.target else [])
        for warning in built.origin.warnings if built else ():
            complain(warning, label="warning")
        model = file.embed_weights()
        rename_ports(model, renamed)
        return Graph(model)
