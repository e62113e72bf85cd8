"""One model, from what the user asked for to a verified result. Nothing here touches the disk."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import onnx

from ..checks.errors import InputError
from ..checks.findings import Finding, Severity
from ..checks.graph import Graph, Unknown
from ..checks.judge import find_faults
from ..checks.model_file import ModelFile
from ..checks.parity.verify import Comparison, verify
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
    job = Job(wishes.targets, wishes.allow_lossy)
    try:
        result = _simplify_and_repair(original, job) if wishes.simplify else repair(graph, job)
    except Declined as refusal:
        return Conversion(source.proto, applied, failure=str(refusal))
    if _errors(result) and not wishes.simplify:
        result, job = _retry_simplified(original, result, job)
    conversion = Conversion(result.model, applied + result.applied, result.findings)
    if errors := _errors(result):
        conversion.failure = f"{counted(errors, 'error')} cannot be repaired"
    elif conversion.applied:
        converted = ModelFile(result.model, source.folder, source.size)
        if converted.has_external_weights:
            converted.embed_weights()
            conversion.applied.append(Applied("embed-weights", "Move the external weights into the file."))
        remove_where(original.graph.output, lambda put: put.name in graph.undefined_outputs)
        _verify(conversion, original, result, job, wishes.providers)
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


def _errors(result: Repair) -> int:
    return sum(finding.severity is Severity.ERROR for finding in result.findings)


def _simplify_and_repair(original: onnx.ModelProto, job: Job) -> Repair:
    result = repair(Graph(simplify.simplified(original)), job)
    # A model that was converted before is simplified and repaired back to what it was.
    if len(result.model.graph.node) >= len(original.graph.node) or _errors(result):
        job.input_changes.clear()
        return repair(Graph(copy.deepcopy(original)), job)
    result.applied.insert(0, Applied("simplify", simplify.SUMMARY))
    return result


def _retry_simplified(original: onnx.ModelProto, failed: Repair, job: Job) -> tuple[Repair, Job]:
    """Where errors remain and there is something to fold, see whether onnxsim clears the way."""
    if not any(
        node.op != "Constant" and node.results[0].needs_no_data for node in Graph(original).nodes() if node.results
    ):
        return failed, job
    retry = Job(job.targets, job.allow_lossy)
    try:
        result = repair(Graph(simplify.simplified(original)), retry)
    except Declined:
        return failed, job
    result.applied.insert(0, Applied("simplify", simplify.SUMMARY))
    return (failed, job) if _errors(result) else (result, retry)


def _verify(
    conversion: Conversion, original: onnx.ModelProto, result: Repair, job: Job, providers: Sequence[str]
) -> None:
    def adapt(feed: dict) -> dict:
        return reduce(lambda changed, change: change(changed), job.input_changes, feed)

    try:
        conversion.comparison = binding = verify(original, result.model, providers=providers, adapt_inputs=adapt)
        if result.after_lossy is not None:
            # The loss was allowed, and is only reported. What was done after it must still be exact.
            binding = verify(result.after_lossy, result.model, providers=providers)
    except InputError as error:
        conversion.failure = f"the repair cannot be verified: {error}"
    else:
        if not binding.matches:
            conversion.failure = f"the repaired model does not match the original: {binding.reason}"
