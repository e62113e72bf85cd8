"""Two models made ready to be compared, and the running count of how they differ."""

from dataclasses import dataclass, field

import numpy as np
import onnx

from .decisions import Decision, decisions_behind, explained_by_ties
from .metrics import OUTPUT, PROBABILITIES, SCORES, Difference
from .noise import Stream, feed_noise, inline_random_functions, pair_draws
from .session import Session
from .skeleton import ADDED, Feed, Skeleton
from .tolerance import Tolerance


@dataclass
class Side:
    skeleton: Skeleton
    streams: list[Stream] = field(default_factory=list)

    def open(self, provider: str, *, tf32: bool = False) -> Session:
        return Session(self.skeleton, provider, self.streams, tf32=tf32)


class Pair:
    """Both sides draw the same noise, and also give out what their discrete choices are made from."""

    def __init__(self, a: onnx.ModelProto, b: onnx.ModelProto) -> None:
        self.a, self.b = Side(Skeleton(a)), Side(Skeleton(b))
        first, second = self.a.skeleton, self.b.skeleton
        self.outputs = [name for name in first.outputs if name in second.outputs]
        inline_random_functions(first)
        inline_random_functions(second)
        draws_a, draws_b = pair_draws(first, second, self.outputs)
        self.a.streams, self.b.streams = feed_noise(first, draws_a), feed_noise(second, draws_b)

        self.compared = {name: (name, OUTPUT) for name in self.outputs}
        """The values to compare, each with the name and the kind that a report gives it."""
        in_both = _produced(first) & _produced(second)
        for name, stream in draws_a.items():
            if stream.probabilities in in_both:
                self.compared[stream.probabilities] = (name, PROBABILITIES)
        # Only scores of the same name: another export may choose from probabilities where this one has logits.
        scores_b = set(_scores(decisions_behind(second, self.outputs)))
        for name in _scores(decisions_behind(first, self.outputs)):
            if name in scores_b and name in in_both and not name.startswith(ADDED):
                self.compared.setdefault(name, (name, SCORES))

        self.decisions = decisions_behind(first, self.compared)
        first.expose([*self.compared, *_scores(self.decisions)])
        second.expose(self.compared)


def _produced(skeleton: Skeleton) -> set[str]:
    return {name for node in skeleton.graph.node for name in node.output}


def _scores(decisions: dict[str, list[Decision]]) -> list[str]:
    return [decision.scores for behind in decisions.values() for decision in behind]


class Tally:
    """The differences of a pair over all runs so far. `tie_window` is how close two scores must be to count as tied."""

    def __init__(self, pair: Pair, tie_window: Tolerance) -> None:
        self._pair, self._tie_window = pair, tie_window
        self.differences = {value: Difference(name, kind) for value, (name, kind) in pair.compared.items()}

    @property
    def mismatches(self) -> list[Difference]:
        return [difference for difference in self.differences.values() if not difference.matches]

    @property
    def failures(self) -> int:
        """A number that grows with every run that does not match."""
        return sum(found.differing + bool(found.problem) for found in self.differences.values())

    def add(
        self, results_a: Feed, results_b: Feed, tolerance: Tolerance, *, finite_only: bool = False
    ) -> dict[str, float]:
        """Count one run, and return the largest error of each value. `finite_only` excuses b where a overflows."""
        errors = {}
        for value, difference in self.differences.items():
            if value not in results_b:
                continue
            a, b = results_a[value], results_b[value]
            if a.shape != b.shape:
                # Inside the graph, a rewrite is free to reshape.
                if difference.kind == OUTPUT:
                    difference.add_shapes(a.shape, b.shape)
                if difference.kind == OUTPUT or a.size != b.size:
                    continue
                b = b.reshape(a.shape)
            if finite_only and a.dtype.kind == "f":
                b = np.where(np.isfinite(a), b, a)
            decisions = self._pair.decisions[value]
            differs = tied = tolerance.differs(a, b)
            if differs.any():
                tied = explained_by_ties(differs, decisions, results_a, self._tie_window)
            chosen = bool(decisions) and a.dtype.kind == "f" and bool((a == np.round(a)).all())
            difference.discrete = difference.kind == OUTPUT and (a.dtype.kind in "biu" or chosen)
            errors[value] = difference.add(a, b, differs, tied, tolerance)
        return errors
