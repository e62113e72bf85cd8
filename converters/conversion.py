"""One model, from what the user asked for to a verified result. Nothing here touches the disk."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import onnx

from ..checks.errors import InputError
from ..checks.findings import Finding, Severity
from ..checks.graph import Dim, Graph, Unknown
from ..checks.judge import Fault, find_faults
from ..checks.layouts import unity_shapes
from ..checks.model_file import ModelFile
from ..checks.parity.verify import Comparison, verify
from ..checks.releases import Target
from ..checks.rules.registry import rules
from ..checks.rules.repairs import unity_layout_changed
from ..checks.text import counted
from . import randomness, simplify
from .interface import keep_outputs, pin_inputs
from .repair import Repair, repair
from .request import Applied, Wishes
from .rewrites import Declined, Job
from .splice import remove_where


@dataclass
class Conversion:
    model: onnx.ModelProto
    applied: list[Applied] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    comparison: Comparison | None = None
    failure: str | None = None
    """Why the model must not be written."""


def convert_model(source: ModelFile, wishes: Wishes) -> Conversion:
    """Repair `source`, whose proto is used up by this."""
    applied = _grant_wishes(source, wishes)
    graph = Graph(source.proto, source.folder)
    faults = [fault for target in wishes.targets for fault in find_faults(graph, target)]
    if not applied and not wishes.simplify and all(fault.severity is Severity.NOTE for fault in faults):
        return Conversion(source.proto, findings=list(dict.fromkeys(fault.finding for fault in faults)))

    original = ModelFile(copy.deepcopy(source.proto), source.folder, source.size).embed_weights()
    layouts = _layouts(graph, wishes.targets)
    try:
        result = _best_repair(graph, original, wishes)
    except Declined as refusal:
        return Conversion(source.proto, applied, failure=str(refusal))
    conversion = Conversion(result.model, applied + result.applied, result.findings)
    if result.errors:
        conversion.failure = f"{counted(result.errors, 'error')} cannot be repaired"
    elif conversion.applied:
        for hit in unity_layout_changed(layouts, _layouts(result.graph, wishes.targets)):
            conversion.findings.append(Fault(rules()["unity-layout-changed"], Severity.NOTE, (hit,)).finding)
        converted = ModelFile(result.model, source.folder, source.size)
        if converted.has_external_weights:
            converted.embed_weights()
            conversion.applied.append(Applied("embed-weights", "Move the external weights into the file."))
        remove_where(original.graph.output, lambda put: put.name in graph.undefined_outputs)
        _verify(conversion, original, result, wishes.providers)
    return conversion


def _grant_wishes(source: ModelFile, wishes: Wishes) -> list[Applied]:
    """The changes that are asked for, not repairs. The result is compared with the model as these leave it."""
    applied = []

    def view() -> Graph:
        return Graph(source.proto, source.folder)

    if wishes.input_shapes and pin_inputs(view(), wishes.input_shapes):
        applied.append(Applied("pin-input-shapes", f"Pin {_described(wishes.input_shapes)}."))
    if wishes.outputs and keep_outputs(view(), wishes.outputs):
        applied.append(Applied("keep-outputs", f"Keep only what {', '.join(wishes.outputs)} needs."))
    try:
        if wishes.random != "keep" and (nodes := randomness.remove_randomness(view(), wishes.random)):
            applied.append(Applied(f"random-{wishes.random}", randomness.SUMMARIES[wishes.random], nodes=nodes))
    except Unknown as unknown:
        raise InputError(f"--random {wishes.random}: {unknown}") from unknown
    return applied


def _described(shapes: Mapping[str, Sequence[int | str]]) -> str:
    return " and ".join(f"{name} to {list(shape)}".replace("'", "") for name, shape in shapes.items())


def _layouts(graph: Graph, targets: Sequence[Target]) -> dict[str, list[Dim]]:
    return {value.name: shape for target in targets for value, shape in unity_shapes(graph, target).items()}


def _best_repair(graph: Graph, original: onnx.ModelProto, wishes: Wishes) -> Repair:
    """onnxsim goes first if that was asked for, or if errors remain without it and there is something to fold."""
    if wishes.simplify:
        result = _repair_simplified(original, wishes)
        # A model that was converted before is simplified, and then repaired back to what it was.
        if not result.errors and len(result.graph.nodes()) < len(graph.nodes()):
            return result
    can_fold = any(node.op != "Constant" and value.needs_no_data for node in graph.nodes() for value in node.results)
    plain = repair(graph, Job(wishes.targets, wishes.allow_lossy))
    if plain.errors and can_fold:
        with suppress(Declined):
            if not (result := _repair_simplified(original, wishes)).errors:
                return result
    return plain


def _repair_simplified(original: onnx.ModelProto, wishes: Wishes) -> Repair:
    result = repair(Graph(simplify.simplified(original)), Job(wishes.targets, wishes.allow_lossy))
    result.applied.insert(0, Applied("simplify", simplify.SUMMARY))
    return result


def _verify(conversion: Conversion, original: onnx.ModelProto, result: Repair, providers: Sequence[str]) -> None:
    try:
        binding = verify(original, result.model, providers=providers, adapt_inputs=result.job.adapt_inputs)
        conversion.comparison = binding
        if result.after_lossy is not None:
            # The loss was allowed, and is only reported. What was done after it must still be exact.
            binding = verify(result.after_lossy, result.model, providers=providers)
    except InputError as error:
        conversion.failure = f"the repair cannot be verified: {error}"
    else:
        if not binding.matches:
            conversion.failure = f"the repaired model does not match the original: {binding.reason}"
