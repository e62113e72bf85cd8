"""What `convert` would make of each fault, for `inspect` and `check`: the repair itself, on a copy and unverified."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from ..checks.findings import Finding, Severity
from ..checks.graph import Graph
from ..checks.judge import Fault
from ..checks.releases import Target
from .options import NOT_REPAIRED

# Beyond these, a repair takes many times as long as the verdict. One node of each operator is then tried instead.
_LARGEST_BYTES = 2**26
_MOST_NODES = 2_000
_CANNOT = "`convert` cannot repair this as it is: "


class Rehearsal:
    """For one model of `size` bytes. With `shares_work`, releases of a family with the same faults share a repair."""

    def __init__(self, graph: Graph, size: int, shares_work: bool = False) -> None:
        self._graph, self._shares_work = graph, shares_work
        self._is_small = size <= _LARGEST_BYTES and len(graph.nodes()) <= _MOST_NODES
        self._left: dict[object, _Leftovers] = {}

    def findings(self, faults: Sequence[Fault], target: Target) -> list[Finding]:
        """The finding of each fault, which is `fixable` if `convert` writes a model without it."""
        pressing = [fault for fault in faults if fault.severity is not Severity.NOTE]
        if not pressing:
            return [fault.finding for fault in faults]
        causes = frozenset((fault.rule.id, fault.hits[0].message) for fault in pressing)
        key = (target.family, causes) if self._shares_work else target
        if key not in self._left:
            found = self._left_after_repair(target) if self._is_small else self._estimated(pressing, target)
            self._left[key] = _Leftovers(found)
        left = self._left[key]
        return [fault.finding if fault.severity is Severity.NOTE else left.outlook(fault.finding) for fault in faults]

    def _left_after_repair(self, target: Target) -> list[Finding]:
        # A model without faults is judged without loading the rewrites.
        from .repair import repair
        from .rewrites import RepairContext

        copied = Graph(copy.deepcopy(self._graph.model), self._graph.folder)
        copied.inferred = self._graph.inferred
        found = repair(copied, RepairContext([target], is_rehearsal=True)).findings
        return [finding for finding in found if finding.severity is not Severity.NOTE]

    def _estimated(self, faults: Sequence[Fault], target: Target) -> list[Finding]:
        from .repair import why_unfixable, with_advice

        obstacles = ((fault, why_unfixable(fault, self._graph, target)) for fault in faults)
        return [
            replace(fault.finding, advice=NOT_REPAIRED + with_advice(reason, fault)) if reason else fault.finding
            for fault, reason in obstacles
            if reason is not None
        ]


class _Leftovers:
    """The errors and warnings that a repair leaves."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self._blocker = next((finding for finding in findings if finding.severity is Severity.ERROR), None)
        self._by_message = {(finding.rule, finding.message): finding for finding in reversed(findings)}
        self._by_node = {(finding.rule, node): finding for finding in reversed(findings) for node in finding.nodes}

    def outlook(self, finding: Finding) -> Finding:
        """A finding of the original, with what `convert` would do about it."""
        remaining = self._by_message.get((finding.rule, finding.message))
        if remaining is None and self._blocker is None:
            # A message may name a tensor that the repair has renamed.
            remaining = next(filter(None, (self._by_node.get((finding.rule, node)) for node in finding.nodes)), None)
        if remaining is not None:
            return replace(finding, advice=remaining.advice.replace(NOT_REPAIRED, _CANNOT, 1))
        if (blocker := self._blocker) is None:
            return replace(finding, fixable=True)
        next_step = blocker.advice.removeprefix(NOT_REPAIRED)
        advice = f"`convert` has a repair for this, but then fails on {blocker.rule} ({blocker.message})."
        return replace(finding, advice=f"{advice} {next_step[:1].upper()}{next_step[1:]}")
