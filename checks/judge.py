"""Applying the rules to a graph, for a target."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter

from .findings import Effect, Finding, Severity
from .graph import Graph, Node
from .releases import Target, described_targets
from .releases.versions import is_preview
from .rulebook import graph_rules
from .rules import Hit, Runtime, per_graph, uncertainty
from .rules.registry import Rule, Undecided


@dataclass(frozen=True)
class Fault:
    """One cause in a graph: a finding that still has its nodes, so that rewrites can act on it."""

    rule: Rule
    severity: Severity
    hits: tuple[Hit, ...]

    @cached_property
    def finding(self) -> Finding:
        first = self.hits[0]
        effect = first.effect or self.rule.effect
        is_loud = effect in (Effect.IMPORT_ERROR, Effect.RUN_ERROR)
        usual = self.rule.says[0] if self.rule.says and is_loud else None
        says = usual if first.says is None else first.says or None
        nodes = tuple(dict.fromkeys(hit.node.name for hit in self.hits if hit.node is not None))
        return Finding(self.rule.id, self.severity, first.message, nodes, effect, says, advice=self.rule.advice)


def find_faults(graph: Graph, target: Target, applies: Callable[[Rule], bool] | None = None) -> list[Fault]:
    """Every cause, errors first. `applies` picks the rules to try, where those are not all."""
    rules = graph_rules(target.family)
    found: list[tuple[Rule, Hit]] = []
    open_questions: list[tuple[str, Undecided]] = []
    for rule in filter(applies, rules.values()):
        for hit in _apply(rule, graph, target):
            if isinstance(hit, Hit):
                found.append((rule, hit))
            elif _severity(rule, Hit(hit.reason), target) is not Severity.NOTE:
                open_questions.append((rule.id, hit))
    found += [(rules["undecided"], hit) for hit in uncertainty.undecided(open_questions)]
    found += [(rules["release-unknown"], hit) for hit in uncertainty.release_unknown(target)]
    found += [(rules["release-not-measured"], hit) for hit in uncertainty.release_not_measured(target)]
    return sorted(_grouped(found, target), key=lambda fault: fault.severity.order)


def first_release_free_of(fault: Fault, graph: Graph, target: Target) -> str | None:
    """The first later release, a stable one if possible, on which these nodes are not hit by this rule."""
    if fault.rule.check is None or fault.severity is Severity.NOTE or target.is_agents_trait(fault.rule.id):
        return None
    nodes = {hit.node for hit in fault.hits}
    free = (later for later in _upgrades(target) if nodes.isdisjoint(_nodes_hit(fault.rule, graph, later)))
    return next((later.name for later in free), None)


@cache
def _upgrades(target: Target) -> list[Target]:
    """Later releases. Nobody should ship a game on a preview while a stable release will do, so those come last."""
    later = [known for known in described_targets(target.backend) if known.release.order > target.release.order]
    return sorted(later, key=lambda known: is_preview(known.release.version))


def _nodes_hit(rule: Rule, graph: Graph, later: Target) -> set[Node | None]:
    """Kept with the graph, because each of a rule's findings asks this of each of the `_upgrades`."""
    # The parts of `later` are quicker to hash than the whole.
    key = _nodes_hit, rule.id, later.release.family, later.release.version, later.backend
    if key not in graph.analyses:
        graph.analyses[key] = {hit.node for hit in _apply(rule, graph, later)}
    return graph.analyses[key]


def _apply(rule: Rule, graph: Graph, target: Target) -> Iterator[Hit | Undecided]:
    if rule.check is None or not target.has(rule.id):
        return
    yield from rule.check(graph, Runtime(target))
    if rule.is_local:
        # The node that holds a body is an error already, so only certain faults inside it add anything.
        for inner in _inner_graphs(graph):
            yield from (hit for hit in _apply(rule, inner, target) if isinstance(hit, Hit))


@per_graph
def _inner_graphs(graph: Graph) -> list[Graph]:
    from .graph.inner import inner_graphs

    return [inner for _, inner in inner_graphs(graph)]


def _severity(rule: Rule, hit: Hit, target: Target) -> Severity:
    severity = hit.severity or rule.severity
    if target.agents is None and target.is_agents_trait(rule.id):
        return Severity.NOTE
    is_silent = (hit.effect or rule.effect) is Effect.WRONG_OUTPUT and not target.is_agents_trait(rule.id)
    if severity is Severity.ERROR and is_silent and not target.surely_has(rule.id):
        return Severity.WARNING
    return severity


def _grouped(found: Iterable[tuple[Rule, Hit]], target: Target) -> Iterator[Fault]:
    groups: dict[tuple[str, Severity, str], list[Hit]] = {}
    for rule, of_rule in groupby(found, itemgetter(0)):
        is_conditional = target.agents is None and target.is_agents_trait(rule.id)
        severities: dict[tuple[Severity | None, Effect | None], Severity] = {}
        for _, hit in of_rule:
            if is_conditional:
                hit = replace(hit, message=f"if ML-Agents loads it: {hit.message}")
            if (own := (hit.severity, hit.effect)) not in severities:
                severities[own] = _severity(rule, hit, target)
            groups.setdefault((rule.id, severities[own], hit.message), []).append(hit)
    for (rule_id, severity, _), hits in groups.items():
        yield Fault(graph_rules(target.family)[rule_id], severity, tuple(hits))
