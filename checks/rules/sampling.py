"""Outputs that differ from run to run."""

from collections.abc import Iterator

from ..graph import RANDOM_OPS, Graph
from . import Effect, Hit, Runtime, Severity, graph_rule


@graph_rule("sampled-output", effect=Effect.NONE, severity=Severity.NOTE)
def sampled_output(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """An output depends on random numbers.

    This is normal for a stochastic policy. Unity draws other numbers than onnxruntime does, so such an output can be
    compared only by its distribution.

    For the same action every time, read a deterministic output, or use `mlcheck convert --random mean`.
    """
    if sampled := [value.name for value in graph.outputs if value.is_sampled]:
        for node in graph.nodes(*RANDOM_OPS):
            if node in graph.live:
                yield Hit(f"sampled, so different on each run: {', '.join(sampled)}", node)
