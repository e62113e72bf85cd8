"""Einsum of two operands, which the optimiser turns into Transpose, Reshape and MatMul."""

import string
from collections.abc import Iterator
from dataclasses import dataclass

from ...graph import Graph, Node
from .. import Effect, Hit, Runtime, graph_rule, node_rule
from ..common.liveness import is_live
from .importer import beliefs
from .importer.sizes import Sizes, is_static


@dataclass(frozen=True)
class _Arrangement:
    """How the axes of one operand, or of the result, become the two or three axes of a matrix product."""

    labels: str
    groups: tuple[str, ...]
    shape: Sizes | None

    @property
    def order(self) -> list[int]:
        return [self.labels.index(label) for label in "".join(self.groups)]

    @property
    def is_transposed(self) -> bool:
        return self.order != sorted(self.order)

    @property
    def is_own_inverse(self) -> bool:
        return [self.order[axis] for axis in self.order] == sorted(self.order)

    @property
    def is_reshaped(self) -> bool:
        return any(len(group) != 1 for group in self.groups)

    @property
    def is_possible(self) -> bool:
        return not self.is_reshaped or is_static(self.shape)


def _terms(node: Node) -> tuple[list[str], str]:
    """The labels of the operands and of the result, as the importer reads them. Digits stand for an ellipsis."""
    left, arrow, output = node.attribute("equation", "").replace(" ", "").partition("->")
    pairs = list(zip(left.split(","), node.operands, strict=False))
    hidden = [value.rank - len(term) + 3 if "..." in term else 0 for term, value in pairs]
    ellipsis = string.digits[: max(hidden, default=0)]
    inputs = [term.replace("...", ellipsis[len(ellipsis) - n :]) for (term, _), n in zip(pairs, hidden, strict=True)]
    if not arrow:
        output = "..." + "".join(label for label in left if label.isalpha() and left.count(label) == 1)
    return inputs, output.replace("...", ellipsis)


@node_rule("einsum-output-unsorted", "Einsum", effect=Effect.WRONG_OUTPUT)
def einsum_output_unsorted(node: Node, runtime: Runtime) -> Iterator[Hit]:
    """An Einsum without `->` gives its axes in the wrong order.

    ONNX sorts the remaining labels alphabetically. The runtime keeps them as they come.

    Spell the output out.
    """
    if (
        "->" not in node.attribute("equation", "")
        and is_live(node)
        and (output := _terms(node)[1]) != "".join(sorted(output))
    ):
        yield Hit("Einsum without '->' does not sort the axes of its result", node)


@graph_rule("einsum-lowered-wrongly", effect=Effect.WRONG_OUTPUT, says=["was not present in the dictionary"])
def einsum_lowered_wrongly(graph: Graph, runtime: Runtime) -> Iterator[Hit]:
    """The optimiser turns an Einsum into a MatMul, and gets the rearranging wrong.

    It applies the inverse of the Transpose that the result needs. If a dynamic size stops it halfway, older releases
    keep the operands that it has already rearranged. The oldest fail whenever anything has to be rearranged.

    Write the product with Transpose, Reshape and MatMul.
    """
    for node in graph.nodes("Einsum"):
        if len(node.operands) != 2 or (steps := _arrangements(node, graph, runtime)) is None:
            continue
        stop = next((index for index, step in enumerate(steps) if not step.is_possible), len(steps))
        changed = [step for step in steps[:stop] if step.is_transposed or step.is_reshaped]
        if stop < len(steps) and changed and runtime.has("einsum-left-half-lowered"):
            effect = Effect.IMPORT_ERROR if any(step.is_reshaped for step in changed) else None
            yield Hit("Einsum is left half converted, since a size is dynamic", node, effect=effect)
        elif stop < len(steps):
            return  # The optimiser gives up on all later ones too.
        elif not is_live(node):
            continue
        elif changed and runtime.has("einsum-layers-misplaced"):
            yield Hit("an Einsum that needs its axes rearranged loses a layer", node, effect=Effect.RUN_ERROR)
        elif not steps[-1].is_own_inverse:
            yield Hit("the result of Einsum is transposed the wrong way round", node)
        elif _broadcasts(steps) and runtime.has("einsum-layers-misplaced"):
            yield Hit("Einsum does not broadcast an axis of size 1", node)


def _arrangements(node: Node, graph: Graph, runtime: Runtime) -> list[_Arrangement] | None:
    """For both operands and the result. None for an equation that is not a matrix product."""
    known = beliefs(graph, runtime)
    if any(known.shapes[value] is None for value in node.operands):
        return None
    inputs, output = _terms(node)
    if len(inputs) != 2 or not set(output) <= set("".join(inputs)):
        return None
    a, b = inputs
    if len(set(a)) < len(a) or len(set(b)) < len(b) or (set(a) ^ set(b)) - set(output):
        return None
    batch = ["".join(label for label in output if label in a and label in b)]
    batch = batch if batch[0] else []
    inner = "".join(label for label in a if label not in output)
    rows, columns = ("".join(label for label in output if label not in other) for other in (b, a))
    return [
        _Arrangement(a, (*batch, rows, inner), known.shapes[node.input()]),
        _Arrangement(b, (*batch, inner, columns), known.shapes[node.input(1)]),
        _Arrangement(output, (*batch, rows, columns), known.shapes[node.output]),
    ]


def _broadcasts(steps: list[_Arrangement]) -> bool:
    first, second = (dict(zip(step.labels, step.shape or (), strict=False)) for step in steps[:2])
    return any((first[label] == 1) != (second[label] == 1) for label in first.keys() & second.keys())
