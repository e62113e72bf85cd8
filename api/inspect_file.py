"""What `inspect` finds out about one model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..checks.aliases import Json
from ..checks.errors import InputError
from ..checks.findings import Finding, Severity, Verdict, verdict_of
from ..checks.input_facts import InputFacts, terms_json
from ..checks.port_meanings import Meaning, read_meanings
from ..checks.releases import Target, described_targets
from ..checks.serialized.summary import Summary
from ..checks.stated_inputs import StatedInputs
from ..converters.policies.options import Origin, PolicyOptions
from .readers import open_model
from .targets import ModelTargets

if TYPE_CHECKING:
    from ..checks.cost import Cost
    from ..checks.graph import Graph, Value
    from ..checks.model_file import ModelFile
    from ..checks.serialized.serialized_file import SerializedFile
    from ..converters.rehearsal import Rehearsal

_REHEARSED_APART = 4  # With more targets than this, the repair is tried once for those that have the same faults.

Dims = list[int | str | None]


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    dtype: str | None
    shape: Dims | None
    sampled: bool
    meaning: str | None = None
    """What `convert` recorded about it."""

    def as_json(self) -> Json:
        return {
            "name": self.name,
            "dtype": self.dtype,
            "shape": self.shape,
            "sampled": self.sampled,
            "meaning": self.meaning,
        }


@dataclass(frozen=True)
class Judgement:
    target: Target
    findings: list[Finding]
    unsupported: list[str]
    """The model's operators that this target does not import."""
    layouts: dict[str, Dims]
    """The shape in Unity of each port for which that differs from ONNX's."""

    @property
    def verdict(self) -> Verdict:
        return verdict_of(finding.severity for finding in self.findings)

    @property
    def blockers(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is not Severity.NOTE]

    def as_json(self) -> Json:
        return {
            "target": self.target.name,
            "runtime": self.target.release.name,
            "backend": self.target.backend,
            "measured": self.target.is_measured,
            "verdict": self.verdict,
            "findings": [finding.as_json() for finding in self.findings],
            "unsupported_operators": self.unsupported,
            "unity_shapes": self.layouts,
        }


@dataclass(frozen=True)
class Inspection:
    producer: str
    opset: int
    size: int
    inputs: list[Port]
    outputs: list[Port]
    operators: dict[str, int]
    targets: list[Judgement]
    neighbourhoods: dict[str, Json]
    """The nodes around the first node of each finding, by its name."""
    cost: Cost | None = None
    """None for a file whose layers were not read."""
    origin: Origin | None = None
    serialized: Summary | None = None
    """Set for a file in one of Unity's own formats. `operators` then counts its layers."""
    terms: dict[str, InputFacts] = field(default_factory=dict)
    """What was stated of the inputs, or is recorded in the file. The verdicts hold within it."""

    def as_json(self) -> Json:
        return {
            "producer": self.producer,
            "opset": self.opset,
            "size": self.size,
            "inputs": [port.as_json() for port in self.inputs],
            "outputs": [port.as_json() for port in self.outputs],
            "operators": self.operators,
            "targets": [judgement.as_json() for judgement in self.targets],
            "neighbourhoods": self.neighbourhoods,
            "cost": self.cost and self.cost.as_json(),
            "terms": terms_json(self.terms),
            "origin": self.origin and self.origin.as_json(),
            "serialized": self.serialized and self.serialized.as_json(),
        }


@dataclass(frozen=True)
class InspectTask:
    path: Path
    targets: ModelTargets
    """Without candidates, the model is judged for every release, on `backend`."""
    backend: str | None
    """None unless the caller named one."""
    reading: PolicyOptions
    inputs: StatedInputs


def inspect_file(task: InspectTask) -> Inspection:
    """Runs in a worker process."""
    from ..checks.graph.stating import sizes_to_open, state_inputs

    reader = open_model(task.path)
    reading, stated = reader.share_shapes(task.reading, task.inputs)
    models = reader.read_for_each(reading, task.targets.candidates or described_targets(task.backend or "cpu"))
    for model in models if stated else ():
        if asked := sizes_to_open(model.file.proto, stated.shapes):
            name, _axis, word = asked[0]
            raise InputError(
                f"--input-shape leaves '{word}' open, but the file fixes that size of '{name}'. "
                "`convert` with the same option opens a batch of 1"
            )
        state_inputs(model.file.proto, stated)
    inspections = [
        inspect_model(model.file, task.targets.settle(model.targets, model.file), mentions_gpu=task.backend is None)
        for model in models
    ]
    judgements = [judgement for inspection in inspections for judgement in inspection.targets]
    around = {node: near for inspection in inspections for node, near in inspection.neighbourhoods.items()}
    return replace(inspections[-1], targets=judgements, neighbourhoods=around, origin=models[-1].origin)


def inspect_model(model: ModelFile, targets: Sequence[Target], *, mentions_gpu: bool = False) -> Inspection:
    """With `mentions_gpu`, a verdict for the CPU gets a note if GPUCompute would differ."""
    from ..checks.graph import Graph
    from ..checks.graph.cost import cost_of
    from ..checks.graph.neighbourhood import neighbourhood
    from ..checks.model_file import blaming_invalid_nodes
    from ..checks.serialized.serialized_file import SerializedFile
    from ..converters.rehearsal import Rehearsal

    graph = Graph(model.proto, model.folder)
    counts = Counter(str(node.op_type) for body in graph.inner_bodies for node in body.node)
    operators = dict(sorted((counts + Counter({op: len(graph.nodes(op)) for op in graph.operators})).items()))
    stored = model if isinstance(model, SerializedFile) else None
    rehearsal = Rehearsal(graph, model.size, shares_work=len(targets) > _REHEARSED_APART)
    with blaming_invalid_nodes(model.proto):
        judgements = [
            _judge_serialized(stored, graph, target) if stored else _judge(graph, target, list(operators), rehearsal)
            for target in targets
        ]
        for judgement in judgements if mentions_gpu else ():
            judgement.findings.extend(_gpu_difference(stored, graph, judgement.target))
    meanings = read_meanings(model.proto)
    named = {finding.nodes[0] for judgement in judgements for finding in judgement.findings if finding.nodes}
    return Inspection(
        producer=f"{model.proto.producer_name} {model.proto.producer_version}".strip(),
        opset=graph.opset,
        size=model.size,
        inputs=[_port(value, meanings) for value in graph.inputs],
        outputs=[_port(value, meanings) for value in graph.outputs],
        operators=stored.layer_counts if stored else operators,
        serialized=stored and stored.summary,
        targets=judgements,
        terms=graph.input_facts,
        cost=_cost_by_layer(stored, graph) if stored else cost_of(graph),
        neighbourhoods={node.name: neighbourhood(node).as_json() for node in graph.nodes() if node.name in named},
    )


def _cost_by_layer(file: SerializedFile, graph: Graph) -> Cost | None:
    from ..checks.graph.cost import cost_of
    from ..checks.serialized.sentis_file import SentisFile

    if not isinstance(file, SentisFile):
        return None
    return cost_of(graph, layers={node: (layer.name, layer.op) for node, layer in file.recovered.layers.items()})


def _judge(graph: Graph, target: Target, operators: Sequence[str], rehearsal: Rehearsal) -> Judgement:
    from ..checks.judge import find_faults, first_release_free_of

    faults = find_faults(graph, target)
    findings = [
        replace(finding, fixed_in=first_release_free_of(fault, graph, target))
        for fault, finding in zip(faults, rehearsal.findings(faults, target), strict=True)
    ]
    return Judgement(target, findings, [op for op in operators if not target.imports(op)], _layouts(graph, target))


def _layouts(graph: Graph, target: Target) -> dict[str, Dims]:
    if target.family != "barracuda":  # `unity_shapes` says the same, but loads Barracuda's importer.
        return {}
    from ..checks.runtimes.barracuda.tensor_shapes import unity_shapes

    return {value.name: _plain(shape) for value, shape in unity_shapes(graph, target).items()}


def _judge_serialized(file: SerializedFile, graph: Graph, target: Target) -> Judgement:
    from ..checks.judge_serialized import lacking_layers, serialized_findings

    return Judgement(target, serialized_findings(file, graph, target), lacking_layers(file, target), file.unity_shapes)


def _gpu_difference(file: SerializedFile | None, graph: Graph, target: Target) -> list[Finding]:
    from ..checks.backend_difference import gpu_difference

    if file is None:
        return gpu_difference(graph, target)
    return gpu_difference(graph, target, lambda graph, target: _judge_serialized(file, graph, target).findings)


def _port(value: Value, meanings: Mapping[str, Meaning]) -> Port:
    shape = None if value.known_shape is None else _plain(value.known_shape)
    if value.is_input and value in value.graph.input_dims:
        shape = _plain(value.graph.input_dims[value])
    meaning = meanings[value.name].text if value.name in meanings else None
    return Port(value.name, value.known_dtype, shape, value.is_sampled, meaning)


def _plain(shape: Sequence[object]) -> Dims:
    return [dim if dim is None or isinstance(dim, int) else str(dim) for dim in shape]
