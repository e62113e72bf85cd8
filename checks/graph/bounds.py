"""The range of the elements of a tensor, followed from the inputs and constants through every node.

`bounds` is what can be proven, so a rewrite may rely on it. `usual_bounds` also assumes that inputs are used as their
kind always is. Rules ask it whether a fault can be met on the inputs that the model is meant for.

Only what a value depends on is worked out, and only once.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .intervals import ZERO_OR_ONE, Bounds, type_bounds
from .nodes import Node, Value
from .operator_bounds import MOVES_ELEMENTS, deciding_operands, result_bounds

__all__ = [
    "MOVES_ELEMENTS",
    "READ_ELEMENTS",
    "ZERO_OR_ONE",
    "Bounds",
    "bounds",
    "is_mask",
    "type_bounds",
    "unwrapped_bounds",
    "usual_bounds",
]

READ_ELEMENTS = 65_536
"""Rules do not look at the elements of a larger constant."""

_ANY = Bounds()
_MASK_NAME = re.compile(r"(action|att|attention|attn|input|pad|padding|src|text|tgt|token)[_. ]?masks?", re.IGNORECASE)

Assumption = Callable[[Value], Bounds]
"""What an input holds, where the user has not said."""


def bounds(value: Value) -> Bounds:
    """What follows from types, constants, sizes and the recorded facts about the inputs."""
    return _follow(value, _any_input)


def usual_bounds(value: Value) -> Bounds:
    """The same, if masks hold 0 and 1, and integer inputs (ids, lengths, positions) are not negative."""
    return _follow(value, _usual_input)


def unwrapped_bounds(node: Node) -> Bounds:
    """The bounds that the first output of `node` would have in a type of unlimited width."""
    return result_bounds(node.output, [bounds(value) for value in node.operands])


def is_mask(value: Value) -> bool:
    """Whether an input is named as the attention or action masks of the common libraries are, which hold 0 and 1."""
    if not _MASK_NAME.search(value.name):
        return False
    if not value.is_known_float:
        return True
    # The other kind of attention mask holds 0 and a huge negative number, and is added to the scores as it is.
    copies = dict.fromkeys([value])
    pending = [value]
    while pending:
        for reader in pending.pop().readers:
            if reader.op in ("Add", "Attention", "MultiHeadAttention") and not _reads_constant_one(reader):
                return False
            if reader.op in MOVES_ELEMENTS or (reader.op == "Cast" and reader.output.is_known_float):
                pending += [result for result in reader.results if result not in copies]
                copies.update(dict.fromkeys(reader.results))
    return True


def _reads_constant_one(node: Node) -> bool:
    """`mask + -1` is arithmetic on a mask of zeros and ones."""
    return any(value.is_constant and abs(bounds(value)) == Bounds(1, 1, is_whole=True) for value in node.operands)


def _any_input(value: Value) -> Bounds:
    return type_bounds(value.known_dtype)


def _usual_input(value: Value) -> Bounds:
    if is_mask(value):
        return ZERO_OR_ONE
    return Bounds(0, is_whole=True) if value.known_dtype in ("int32", "int64") else _any_input(value)


def _follow(value: Value, assumption: Assumption) -> Bounds:
    known: dict[Value, Bounds] = value.graph.analyses.setdefault(assumption, {})
    pending = [value]
    while pending:
        top = pending[-1]
        if top in known:
            pending.pop()
        elif (found := _of_constant(top)) is not None:
            known[top] = found
        elif (node := top.producer) is None:
            known[top] = _of_input(top, assumption) if top.is_input else _any_input(top)
        elif missing := [operand for operand in deciding_operands(node) if operand not in known]:
            pending += missing
        else:
            known[top] = _in_type(result_bounds(top, [known.get(operand, _ANY) for operand in node.operands]), top)
    return known[value]


def _of_input(value: Value, assumption: Assumption) -> Bounds:
    facts, limit = value.facts, _any_input(value)
    if facts.value_range is None:
        return assumption(value)
    low, high = facts.value_range
    is_whole = limit.is_whole or (bool(facts.value) and all(float(entry).is_integer() for entry in facts.value or ()))
    stated = Bounds(max(low, limit.low), min(high, limit.high), is_whole)
    # Stating 0..1 for a mask does not make it hold fractions.
    is_binary = assumption(value) == ZERO_OR_ONE and (low, high) == (0, 1) and not facts.value
    return _in_type(replace(stated, is_whole=True) if is_binary else stated, value)


def _of_constant(value: Value) -> Bounds | None:
    sample = value.graph.traces[0].samples[value]
    is_stored = value.producer is None or value.producer.op == "Constant"
    # Elements that were computed from sizes may differ at other sizes, so those go by the sizes' ranges.
    if not sample.foldable or (sample.reads_shapes and not is_stored and len(value.graph.traces) > 1):
        return None
    known: dict[int, Bounds | None] = value.graph.analyses.setdefault(_of_constant, {})
    if sample.origin not in known:
        known[sample.origin] = _of_array(
            value.constant if sample.is_sized and sample.elements <= READ_ELEMENTS else None
        )
    return known[sample.origin]


def _of_array(array: np.ndarray | None) -> Bounds | None:
    if array is None or not array.size or array.dtype.kind not in "biuf" or np.isnan(array).any():
        return None
    return Bounds(float(array.min()), float(array.max()), bool((array == np.trunc(array.astype(float))).all()))


def _in_type(found: Bounds, value: Value) -> Bounds:
    """`found`, after the rounding or wrapping of the value's type."""
    dtype, limit = value.known_dtype, _any_input(value)
    if dtype in ("float16", "float32"):
        return found.through(lambda ends: ends.astype(dtype), found.is_whole)
    if not limit.is_whole:
        return found if dtype == "float64" else limit
    found = found.truncated()
    if found.within(limit):
        return found
    # A size or a count has no stated end, but is taken not to overflow a wide type. So its infinite end stays.
    is_open = all(math.isinf(end) or limit.holds(end) for end in (found.low, found.high))
    return found if is_open and dtype in ("int32", "int64") else limit
