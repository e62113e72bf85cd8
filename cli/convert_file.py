"""Converting one file: where its result goes, and what is recorded about it."""

from __future__ import annotations

import hashlib
import itertools
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..checks import limits
from ..checks.errors import InputError
from ..checks.files import read_bytes, write_atomically
from ..checks.findings import Finding
from ..converters.checkpoints.formats import identify
from ..converters.policies.options import Origin, PolicyOptions
from ..converters.request import Applied, Wishes
from .sources import Source

if TYPE_CHECKING:
    from ..converters.conversion import Conversion


@dataclass(frozen=True)
class Order:
    path: Path
    wishes: Wishes
    destination: Path | None = None
    """None converts in place, and leaves a backup."""
    copy_unchanged: bool = False
    force: bool = False
    dry_run: bool = False
    reading: PolicyOptions = field(default_factory=PolicyOptions)


@dataclass
class Outcome:
    status: str
    """`converted`, `unchanged` or `failed`."""
    output: Path | None = None
    backup: Path | None = None
    reason: str | None = None
    rewrites: list[Applied] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    verification: dict[str, Any] | None = None
    nodes: dict[str, int] = field(default_factory=dict)
    size: dict[str, int] = field(default_factory=dict)
    origin: Origin | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "output": self.output and str(self.output),
            "backup": self.backup and str(self.backup),
            "origin": self.origin and asdict(self.origin),
            "rewrites": [asdict(rewrite) for rewrite in self.rewrites],
            "findings": [finding.as_json() for finding in self.findings],
        }


def convert_file(order: Order) -> Outcome:
    from ..checks.model_file import blaming_invalid_nodes
    from ..checks.parity.providers import choose_providers
    from ..converters.conversion import convert_model

    if order.wishes.providers:
        choose_providers(order.wishes.providers)
    if order.destination is None and identify(order.path):
        raise InputError("--in-place would replace a checkpoint with an ONNX file: use --output or --output-dir")
    opened, reading, wishes = Source(order.path), order.reading, order.wishes
    if opened.reads_shapes(reading):
        wishes = replace(wishes, input_shapes={})
    else:
        reading = replace(reading, input_shape={})
    source, built = opened.load(reading, wishes.targets)
    outcome = Outcome("unchanged", nodes={"before": len(source.proto.graph.node)}, size={"before": source.size})
    with blaming_invalid_nodes(source.proto):
        conversion = convert_model(source, wishes)
    outcome.origin = built and built.origin
    outcome.rewrites, outcome.findings = conversion.applied, conversion.findings
    outcome.verification = conversion.comparison and conversion.comparison.as_json()
    if conversion.failure:
        outcome.status, outcome.reason = "failed", conversion.failure
        return outcome
    if built and conversion.applied and not any(rewrite.lossy for rewrite in conversion.applied):
        built.verify_again(conversion.model)
    if conversion.applied or built:
        outcome.status = "converted"
        _record_origin(conversion, order)
        data = conversion.model.SerializeToString(deterministic=True)
    elif not order.copy_unchanged:
        return outcome
    elif source.has_external_weights:
        data = source.embed_weights().SerializeToString(deterministic=True)
    else:
        data = read_bytes(order.path, limits.MODEL_FILE_BYTES)
    outcome.nodes["after"], outcome.size["after"] = len(conversion.model.graph.node), len(data)
    if not order.dry_run:
        _write(order, data, outcome)
    return outcome


def _record_origin(conversion: Conversion, order: Order) -> None:
    record = {
        "mlcheck.target": ",".join(target.name for target in order.wishes.targets),
        "mlcheck.rewrites": ",".join(dict.fromkeys(rewrite.id for rewrite in conversion.applied)),
    }
    if order.path.is_file():
        with order.path.open("rb") as file:
            record["mlcheck.source_sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
    metadata = conversion.model.metadata_props
    entries = {entry.key: entry.value for entry in metadata} | record
    del metadata[:]
    for key, value in entries.items():
        metadata.add(key=key, value=value)


def _write(order: Order, data: bytes, outcome: Outcome) -> None:
    if order.destination is None:
        outcome.backup = _free_backup_path(order.path)
        original = read_bytes(order.path, limits.MODEL_FILE_BYTES)
        write_atomically(outcome.backup, original, overwrite=False)
        try:
            write_atomically(order.path, data, overwrite=True)
        except BaseException:
            if _holds(order.path, original):
                outcome.backup.unlink()
            raise
    elif not _holds(order.destination, data):  # The same conversion again is no reason to ask for --force.
        write_atomically(order.destination, data, overwrite=order.force)
    outcome.output = order.destination or order.path


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.stat().st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False


def _free_backup_path(path: Path) -> Path:
    """Unity does not import a file whose name ends in a tilde."""
    names = itertools.chain([f"{path.name}~"], (f"{path.name}.{number}~" for number in itertools.count(2)))
    return next(backup for name in names if not os.path.lexists(backup := path.with_name(name)))
