"""The terminal report of `inspect`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..checks.findings import Finding, Severity, Verdict
from ..checks.releases import Target
from ..checks.text import bracketed, counted
from .inspection import Inspection, Judgement, Port
from .terminal import command_line, file_size, say, say_finding, say_rows


@dataclass(frozen=True)
class Stretch:
    """Neighbouring releases with the same verdict for the same reasons."""

    releases: str
    verdict: Verdict
    rules: tuple[str, ...]


def print_inspection(path: Path, inspection: Inspection, *, as_table: bool) -> None:
    say(label=str(path), style="bold")
    nodes = counted(sum(inspection.operators.values()), "node")
    made_by = inspection.producer or "unknown producer"
    say(f"{made_by}, opset {inspection.opset}, {nodes}, {file_size(inspection.size)}", label="  ")
    _print_ports(inspection)
    _print_operators(inspection)
    if as_table:
        _print_table(path, inspection.targets)
    else:
        for judgement in inspection.targets:
            _print_judgement(path, judgement)


def stretches(judgements: Sequence[Judgement]) -> list[Stretch]:
    def outcome(judgement: Judgement) -> tuple[str, Verdict, tuple[str, ...]]:
        return judgement.target.family, judgement.verdict, tuple(dict.fromkeys(f.rule for f in _blockers(judgement)))

    return [
        Stretch(_span([judgement.target for judgement in run]), verdict, rules)
        for (_, verdict, rules), run in itertools.groupby(judgements, outcome)
    ]


def findings_across(judgements: Sequence[Judgement]) -> list[tuple[Finding, list[Target]]]:
    """Each cause once, with the targets that it applies to, as it is on the newest of them."""
    causes: dict[tuple[str, str], tuple[Finding, list[Target]]] = {}
    for judgement in judgements:
        for finding in judgement.findings:
            worst, targets = causes.get((finding.rule, finding.message), (finding, []))
            severity = min(worst.severity, finding.severity, key=list(Severity).index)
            causes[finding.rule, finding.message] = replace(finding, severity=severity), [*targets, judgement.target]
    shown = [cause for cause in causes.values() if cause[0].rule != "release-not-measured"]
    return sorted(shown, key=lambda cause: list(Severity).index(cause[0].severity))


def spans(some: Sequence[Target], among: Sequence[Judgement]) -> str:
    if len(some) == len(among) > 1:
        return "every release"
    runs = itertools.groupby((judgement.target for judgement in among), lambda one: one in some and one.family)
    return ", ".join(_span(list(run)) for included, run in runs if included)


def _span(targets: Sequence[Target]) -> str:
    return targets[0].name + (f" to {targets[-1].release.version}" if len(targets) > 1 else "")


def _blockers(judgement: Judgement) -> list[Finding]:
    return [finding for finding in judgement.findings if finding.severity is not Severity.NOTE]


def _print_ports(inspection: Inspection) -> None:
    layouts = {name: shape for judgement in inspection.targets for name, shape in judgement.layouts.items()}

    def row(port: Port) -> list[str]:
        shape = "any shape" if port.shape is None else bracketed(port.shape)
        return [port.name, port.dtype or "?", shape, "sampled" if port.sampled else ""]

    for title, ports in (("Inputs", inspection.inputs), ("Outputs", inspection.outputs)):
        say()
        say(label=title, style="bold")
        say_rows([row(port) for port in ports] or [["none"]])
    say()
    say(label="Layout in Unity", style="bold")
    if layouts:
        say("Barracuda's tensors are float32, as [batch, height, width, channels]:", label="  ")
        batched = [port for port in (*inspection.inputs, *inspection.outputs) if len(port.shape or ()) > 1]
        say_rows(
            [[port.name, bracketed(layouts[port.name])] for port in batched if port.name in layouts], indent="    "
        )
    if any(not judgement.target.has("channels-last") for judgement in inspection.targets):
        say("Sentis keeps these shapes and axis orders, in float or int tensors.", label="  ")


def _print_operators(inspection: Inspection) -> None:
    groups: dict[str, list[str]] = {}
    for op, count in inspection.operators.items():
        lacking = [judgement.target for judgement in inspection.targets if op in judgement.unsupported]
        support = "imported"
        if lacking:
            everywhere = len(lacking) == len(inspection.targets)
            support = "not imported" if everywhere else f"not on {spans(lacking, inspection.targets)}"
        groups.setdefault(support, []).append(f"{op}({count})" if count > 1 else op)
    say()
    say(label="Operators", style="bold")
    for support, ops in sorted(groups.items()):
        say(", ".join(ops), label=f"  {support}: ", hang=4)


def _print_judgement(path: Path, judgement: Judgement) -> None:
    target = judgement.target
    for finding in judgement.findings:
        say()
        say_finding(finding, fix=_fix(path, target))
    on_runtime = f" (runtime {target.release.name})" if target.agents else ""
    blockers = _blockers(judgement)
    fixable = sum(finding.fixable for finding in blockers)
    summary = counted(len(blockers), "problem") if blockers else "it imports, and computes what onnxruntime computes"
    if fixable:
        summary += f"; `mlcheck convert` has a repair for {fixable if len(blockers) > 1 else 'it'}"
    say()
    say(f"on {target.name}{on_runtime}: {summary}", label=f"{judgement.verdict} ", style=judgement.verdict, hang=2)


def _print_table(path: Path, judgements: Sequence[Judgement]) -> None:
    for finding, targets in findings_across(judgements):
        say()
        say_finding(finding, fix=_fix(path, targets[-1]), releases=spans(targets, judgements))
    say()
    say(label="Releases", style="bold")
    say_rows([[row.verdict, row.releases, ", ".join(row.rules)] for row in stretches(judgements)], styled_by=0)
    unmeasured = [judgement.target for judgement in judgements if judgement.target.release.evidence != "measured"]
    say()
    say(
        f"Sentis is called Inference Engine from 2.2. Not measured: {spans(unmeasured, judgements)}. "
        "Pass --target for a verdict on one release, or on one of ML-Agents.",
        label="  ",
    )


def _fix(path: Path, target: Target) -> str:
    return command_line("mlcheck", "convert", str(path), "--target", target.name)
