"""Many targets' verdicts on one model, with equal neighbours merged."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...api.command_lines import fix_command
from ...api.inspect_file import Inspection, Judgement
from ...checks.findings import Finding, Verdict
from ...checks.releases import Target, span_names


@dataclass(frozen=True)
class Stretch:
    """Neighbouring releases with the same verdict for the same reasons."""

    releases: str
    verdict: Verdict
    rules: tuple[str, ...]


@dataclass(frozen=True)
class Cause:
    """A finding as it is on the newest release that has it."""

    finding: Finding
    releases: str
    fix: str


def stretches(judgements: Sequence[Judgement]) -> list[Stretch]:
    def outcome(judgement: Judgement) -> tuple[Verdict, tuple[str, ...]]:
        return judgement.verdict, tuple(sorted({finding.rule for finding in judgement.blockers}))

    return [
        Stretch(span, verdict, rules)
        for (verdict, rules), run in itertools.groupby(judgements, outcome)
        for span in span_names([judgement.target for judgement in run])
    ]


def causes(source: Sequence[str], judgements: Sequence[Judgement]) -> list[Cause]:
    found: dict[tuple[str, str], tuple[Finding, list[Target]]] = {}
    for judgement in judgements:
        for finding in judgement.findings:
            worst, targets = found.get((finding.rule, finding.message), (finding, []))
            severity = min(worst.severity, finding.severity, key=lambda severity: severity.order)
            found[finding.rule, finding.message] = replace(finding, severity=severity), [*targets, judgement.target]
    return [
        Cause(finding, spans(targets, judgements), fix_command(source, targets[-1]))
        for finding, targets in sorted(found.values(), key=lambda pair: pair[0].severity.order)
        if finding.rule != "release-not-measured"
    ]


def operator_support(inspection: Inspection) -> dict[str, str]:
    """The model's operators with their counts, grouped by where they are imported."""
    groups: dict[str, list[str]] = {}
    unsupported = [(judgement.target, set(judgement.unsupported)) for judgement in inspection.targets]
    for op, count in inspection.operators.items():
        lacking = [target for target, ops in unsupported if op in ops]
        support = "imported"
        if lacking:
            everywhere = len(lacking) == len(inspection.targets)
            support = "not imported" if everywhere else f"not on {spans(lacking, inspection.targets)}"
        groups.setdefault(support, []).append(f"{op}({count})" if count > 1 else op)
    return {support: ", ".join(ops) for support, ops in sorted(groups.items())}


def spans(some: Sequence[Target], judgements: Sequence[Judgement]) -> str:
    return "every release" if len(some) == len(judgements) > 3 else ", ".join(span_names(some))
