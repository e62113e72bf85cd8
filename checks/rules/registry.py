"""Declaring a rule: its stable id, its check and its one text.

The docstring is the text that `mlcheck explain` and docs/rules.md show: a one-line summary, the cause, and a last
paragraph that says what to do about it.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ..findings import Effect, Severity
from ..graph import Graph, Node, Unknown, Value
from .runtime import Runtime, per_runtime

Function = TypeVar("Function", bound=Callable[..., object])


@dataclass(frozen=True)
class Hit:
    """One place where a rule applies. Hits of a rule with the same message become one finding.

    So a message states the cause, and names neither the node nor the release. The other fields default to the rule's.
    """

    message: str
    node: Node | None = None
    value: Value | None = None
    """The operand or output at fault, where a rewrite needs to know it."""
    effect: Effect | None = None
    severity: Severity | None = None
    says: str | None = None


@dataclass(frozen=True)
class Undecided:
    """A rule needed a fact that could not be inferred."""

    reason: str
    node: Node | None


GraphCheck = Callable[[Graph, Runtime], Iterable[Hit]]
NodeCheck = Callable[[Node, Runtime], Iterable[Hit]]


@dataclass(frozen=True, eq=False)
class Rule:
    id: str
    text: str
    severity: Severity
    effect: Effect
    says: tuple[str, ...]
    """Fragments of the messages that Unity prints. The first is quoted in reports, unless a hit has its own."""
    check: Callable[[Graph, Runtime], list[Hit | Undecided]] | None = None
    """None for a rule that is not about a model's graph, and is applied by its own command."""
    is_local: bool = False
    """It looks at one node at a time, so it applies inside subgraphs and functions too."""
    module: str = ""
    """Where its check is declared."""
    ops: tuple[str, ...] = ()
    """The operators that it looks at; empty for any."""

    @cached_property
    def paragraphs(self) -> list[str]:
        return [" ".join(paragraph.split()) for paragraph in self.text.split("\n\n")]

    @property
    def summary(self) -> str:
        return self.paragraphs[0]

    @property
    def advice(self) -> str:
        return self.paragraphs[-1]


_RULES: dict[str, Rule] = {}


def node_rule(
    rule_id: str, *ops: str, effect: Effect, severity: Severity = Severity.ERROR, says: Sequence[str] = ()
) -> Callable[[NodeCheck], NodeCheck]:
    """Check each node of `ops`, or every node, on the releases that list `rule_id` among their traits."""

    def declare(check: NodeCheck) -> NodeCheck:
        def check_nodes(graph: Graph, runtime: Runtime) -> list[Hit | Undecided]:
            return [hit for node in graph.nodes(*ops) for hit in _collect(check, node, runtime)]

        cached = per_runtime(check_nodes)
        _register(Rule(rule_id, _text(check), severity, effect, tuple(says), cached, True, check.__module__, ops))
        return check

    return declare


def graph_rule(
    rule_id: str, *, effect: Effect, severity: Severity = Severity.ERROR, says: Sequence[str] = ()
) -> Callable[[GraphCheck], GraphCheck]:
    """Check the graph as a whole, on the releases that list `rule_id` among their traits."""

    def declare(check: GraphCheck) -> GraphCheck:
        def check_graph(graph: Graph, runtime: Runtime) -> list[Hit | Undecided]:
            return list(_collect(check, graph, runtime))

        cached = per_runtime(check_graph)
        _register(Rule(rule_id, _text(check), severity, effect, tuple(says), cached, module=check.__module__))
        return check

    return declare


def described_rule(
    rule_id: str, *, effect: Effect, severity: Severity = Severity.ERROR, says: Sequence[str] = ()
) -> Callable[[Function], Function]:
    """Only register the id and the text. Whoever calls the function builds the finding."""

    def declare(function: Function) -> Function:
        _register(Rule(rule_id, _text(function), severity, effect, tuple(says)))
        return function

    return declare


def declared_rules() -> dict[str, Rule]:
    """The rules of the modules that are imported so far, by id. `rulebook.rules` imports all of them."""
    return _RULES


def _register(rule: Rule) -> None:
    if rule.id in _RULES:
        raise ValueError(f"two rules have the id '{rule.id}'")
    _RULES[rule.id] = rule


def _text(function: object) -> str:
    return inspect.getdoc(function) or ""


def _collect(check: Callable[..., Iterable[Hit]], subject: Node | Graph, runtime: Runtime) -> Iterator[Hit | Undecided]:
    try:
        yield from check(subject, runtime)
    except Unknown as unknown:
        yield Undecided(str(unknown), subject if isinstance(subject, Node) else None)
    except (IndexError, TypeError, ValueError):
        # Rules may rely on ONNX's own constraints, such as an axis being in range. Anywhere else this is a bug.
        graph = subject if isinstance(subject, Graph) else next(iter(subject.results + subject.operands)).graph
        if not any(trace.failures for trace in graph.traces):
            raise
        yield Undecided("the graph is not valid ONNX", subject if isinstance(subject, Node) else None)
