"""A target as rules see it.

Rules learn about the target only by asking questions here. Work done for one target is reused for every other that
would have given the same answers, which is why all releases together cost little more than one.
"""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar

from ..graph import Graph
from ..releases import Target

Result = TypeVar("Result")
Question = tuple[Callable[..., Hashable], tuple[str, ...]]


class Runtime:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._answers: dict[Question, Hashable] = {}

    def has(self, trait: str) -> bool:
        return self._ask(Target.has, trait)

    def imports(self, op: str) -> bool:
        return self._ask(Target.imports, op)

    def lists(self, table: str, key: str) -> bool:
        return self._ask(Target.lists, table, key)

    def number(self, name: str) -> int:
        return self._ask(Target.number, name)

    @property
    def backend(self) -> str:
        return self._ask(getattr, "backend")

    @property
    def names_agents(self) -> bool:
        """Whether the user or the project named ML-Agents, and not only its runtime."""
        return self._ask(getattr, "names_agents")

    def _ask(self, question: Callable[..., Hashable], *arguments: str) -> Any:
        key = question, arguments
        if key not in self._answers:
            self._answers[key] = question(self._target, *arguments)
        return self._answers[key]


def per_graph(analysis: Callable[[Graph], Result]) -> Callable[[Graph], Result]:
    """Compute once what is the same for every release."""

    @wraps(analysis)
    def remembered(graph: Graph) -> Result:
        if analysis not in graph.analyses:
            graph.analyses[analysis] = analysis(graph)
        return graph.analyses[analysis]

    return remembered


def per_runtime(analysis: Callable[[Graph, Runtime], Result]) -> Callable[[Graph, Runtime], Result]:
    """Compute `analysis` once per graph, and again only for a target that answers its questions differently."""

    @wraps(analysis)
    def remembered(graph: Graph, runtime: Runtime) -> Result:
        target = runtime._target
        earlier: list[tuple[dict[Question, Hashable], Result]] = graph.analyses.setdefault(analysis, [])
        for answers, result in earlier:
            if all(question(target, *arguments) == answer for (question, arguments), answer in answers.items()):
                runtime._answers.update(answers)
                return result
        asking = Runtime(target)
        try:
            result = analysis(graph, asking)
        finally:
            runtime._answers.update(asking._answers)
        earlier.append((asking._answers, result))
        return result

    return remembered
