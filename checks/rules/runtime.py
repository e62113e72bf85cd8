"""A target as rules see it.

Rules learn about the target only by asking questions here. Work done for one target is reused for every other that
would have given the same answers, which is why all releases together cost little more than one.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from operator import eq
from typing import Any, TypeVar

from ..graph import Graph
from ..releases import Target

Result = TypeVar("Result")
Question = tuple[Callable[..., Hashable], tuple[str, ...]]


class _Answers(dict[Question, Hashable]):
    """What one target has been asked so far. Looking a new question up asks it."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def __missing__(self, key: Question) -> Hashable:
        question, arguments = key
        answer = self[key] = question(self._target, *arguments)
        return answer


_answers_of = lru_cache(256)(_Answers)


class Runtime:
    def __init__(self, target: Target) -> None:
        self._target, self._known = target, _answers_of(target)
        self._answers: dict[Question, Hashable] = {}
        """Those that were asked through this object."""
        self._recalled: dict[Hashable, Any] = {}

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
        answer = self._answers[key] = self._known[key]
        return answer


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
        if (key := (analysis, graph)) not in runtime._recalled:
            runtime._recalled[key] = shared(graph, runtime)
        return runtime._recalled[key]

    def shared(graph: Graph, runtime: Runtime) -> Result:
        earlier: list[tuple[dict[Question, Hashable], Result]] = graph.analyses.setdefault(analysis, [])
        for answers, result in earlier:
            if all(map(eq, map(runtime._known.__getitem__, answers), answers.values())):
                runtime._answers.update(answers)
                return result
        asking = Runtime(runtime._target)
        try:
            result = analysis(graph, asking)
        finally:
            runtime._answers.update(asking._answers)
        earlier.append((asking._answers, result))
        return result

    return remembered
