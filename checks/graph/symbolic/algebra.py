"""Arithmetic on sizes that are not known yet.

A size is a plain number or a `Formula`: a polynomial in atoms. An atom is an open dimension, or a step that no
polynomial expresses, such as min(length, 256). Equal formulas are equal sizes; unequal ones may or may not be.
A truth value is a size that is 0 or 1. This is all that shapes need of sympy, which is too slow to load for `inspect`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from weakref import WeakValueDictionary

Number = int | Fraction
End = Number | float
"""One end of a range. Only an infinite one is a float."""

_MOST_TERMS = 64
_CASE_SPLITS = 4
_serials = itertools.count()


@dataclass(eq=False)
class Atom:
    kind: str
    """'symbol', or a key of `_STEPS`; anything else is a step that is not followed."""
    operands: tuple[Size, ...] = ()
    low: End = -math.inf
    high: End = math.inf
    is_whole: bool = True
    name: str = ""
    serial: int = field(default_factory=lambda: next(_serials))


Term = tuple[Atom, ...]
"""A product of atoms, newest first. The empty one is the constant term."""


class Formula:
    __slots__ = ("_hash", "least", "terms")

    def __init__(self, terms: dict[Term, Number], least: End = -math.inf) -> None:
        self.terms = terms
        self.least = least
        """A lower bound that is known from its factors, and may not show once they are multiplied out."""
        self._hash = hash(frozenset(terms.items()))

    @property
    def newest(self) -> int:
        """The serial of its youngest atom."""
        return max(term[0].serial for term in self.terms if term)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.terms == other.terms

    def __add__(self, other: Size) -> Size:
        least = self.least + (other.least if isinstance(other, Formula) else other)
        return _sum([*self.terms.items(), *_terms(other).items()], least)

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, Formula):
            least = self.least * other if other > 0 else -math.inf
            return _sum([(term, factor * other) for term, factor in self.terms.items()], least)
        lows = bounds(self)[0], bounds(other)[0]
        least = lows[0] * lows[1] if min(lows) >= 0 else -math.inf
        if len(self.terms) * len(other.terms) > _MOST_TERMS:
            pair = (self, other)
            return applied("product", frozenset(pair), pair, low=least, is_whole=all(map(is_whole, pair)))
        pairs = itertools.product(self.terms.items(), other.terms.items())
        return _sum([(_ordered(left + right), p * q) for (left, p), (right, q) in pairs], least)

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


Size = Number | Formula

_STEPS: dict[str, Callable[..., Number]] = {
    "min": min,
    "max": max,
    "floor": math.floor,
    "nonnegative": lambda x: int(x >= 0),
    "zero": lambda x: int(x == 0),
    "choice": lambda truth, when_true, when_false: when_true if truth else when_false,
    "product": lambda a, b: a * b,
    "quotient": lambda a, b: a // b if b else 0,
}
_shared_atoms: WeakValueDictionary[Hashable, Atom] = WeakValueDictionary()


def next_serial() -> int:
    """A number between the serials of the atoms so far and those of later ones."""
    return next(_serials)


def symbol(name: str, low: End, high: End) -> Formula:
    return Formula({(Atom("symbol", (), low, high, name=name),): 1})


def unknown(low: End = 0, high: End = math.inf, is_whole: bool = True) -> Formula:
    """A number that equals no other."""
    return Formula({(Atom("unknown", (), low, high, is_whole),): 1})


def applied(
    kind: str,
    key: Hashable,
    operands: tuple[Size, ...] = (),
    *,
    low: End = -math.inf,
    high: End = math.inf,
    is_whole: bool = True,
) -> Formula:
    """The result of a step, which equals that of any other with the same `kind` and `key`."""
    atom = _shared_atoms.setdefault((kind, key), Atom(kind, operands, low, high, is_whole))
    atom.low, atom.high = max(atom.low, low), min(atom.high, high)
    return Formula({(atom,): 1})


def as_linear(size: Size) -> tuple[Number, Atom, Number] | None:
    """The parts of `factor * atom + offset`, if `size` has that form."""
    terms = _terms(size)
    match [term for term in terms if term]:
        case [(atom,)]:
            return terms[atom,], atom, terms.get((), 0)
    return None


def is_whole(size: Size) -> bool:
    return all(factor.denominator == 1 and _all_whole(term) for term, factor in _terms(size).items())


def bounds(size: Size, splits: int = _CASE_SPLITS) -> tuple[End, End]:
    """A range that holds `size`."""
    if not isinstance(size, Formula):
        return size, size
    ranges = [_term_bounds(term, factor) for term, factor in size.terms.items()]
    low, high = max(size.least, sum(low for low, _ in ranges)), sum(high for _, high in ranges)
    if splits and (closer := _bounds_by_cases(size, splits - 1)):
        low, high = max(low, closer[0]), min(high, closer[1])
    return (-_round_down(-low), _round_down(high)) if is_whole(size) else (low, high)


def evaluated(size: Size, symbols: Mapping[str, int]) -> Number | None:
    """`size` with a number for each symbol. None if it holds a step that is not followed."""
    numbers: dict[Atom, Number] = {}

    def number_of(part: Size) -> Number:
        return sum(factor * math.prod(numbers[atom] for atom in term) for term, factor in _terms(part).items())

    for atom in atoms_in(size):
        if atom.kind not in _STEPS and atom.name not in symbols:
            return None
        numbers[atom] = symbols[atom.name] if atom.name else _STEPS[atom.kind](*map(number_of, atom.operands))
    return number_of(size)


def atoms_in(size: Size) -> list[Atom]:
    """Every atom that `size` is made of, each after its own operands."""
    found: set[Atom] = set()
    pending = [size]
    while pending:
        new = {atom for term in _terms(pending.pop()) for atom in term} - found
        found |= new
        pending += [operand for atom in new for operand in atom.operands]
    return sorted(found, key=lambda atom: atom.serial)


def minimum(a: Size, b: Size) -> Size:
    return _extreme("min", a, b)


def maximum(a: Size, b: Size) -> Size:
    return _extreme("max", a, b)


def floor(size: Size) -> Size:
    if not isinstance(size, Formula):
        return math.floor(size)
    whole = _sum([(term, math.floor(factor)) for term, factor in size.terms.items() if _all_whole(term)])
    rest = size - whole
    if not isinstance(rest, Formula):
        return whole
    if (linear := as_linear(rest)) and linear[1].kind == "floor" and linear[0].numerator == 1:
        factor, inner, offset = linear  # floor((floor(x) + m) / n) is floor((x + m) / n)
        return whole + floor((inner.operands[0] + math.floor(offset / factor)) * factor)
    low, high = map(_round_down, bounds(rest))
    return whole + (int(low) if low == high else applied("floor", rest, (rest,), low=low, high=high))


def ceil(size: Size) -> Size:
    denominator = _denominator(size)
    return -floor(-size) if denominator is None else floor(size + (1 - Fraction(1, denominator)))


def divided(a: Size, b: Size) -> Size | None:
    """`a / b`, if that is a polynomial."""
    if not isinstance(b, Formula):
        return _sum((term, Fraction(factor) / b) for term, factor in _terms(a).items()) if b else None
    result: Size = 0
    leading = max(b.terms, key=_rank)
    for _ in range(_MOST_TERMS):
        if a == 0:
            return result
        term = max(_terms(a), key=_rank)
        others = list(term)
        for atom in leading:
            if atom not in others:
                return None
            others.remove(atom)
        step = _sum([(tuple(others), Fraction(_terms(a)[term]) / b.terms[leading])])
        result, a = result + step, a - step * b
    return None


def at_least(a: Size, b: Size) -> Size:
    """The truth of `a >= b`."""
    low, high = bounds(excess := a - b)
    return 1 if low >= 0 else 0 if high < 0 else applied("nonnegative", excess, (excess,), low=0, high=1)


def equal(a: Size, b: Size) -> Size:
    """The truth of `a == b`."""
    low, high = bounds(excess := a - b)
    if low > 0 or high < 0 or low == high:
        return int(low == high == 0)
    return applied("zero", frozenset([excess, -excess]), (excess,), low=0, high=1)


def choose(truth: Size, when_true: Size, when_false: Size) -> Size:
    if not isinstance(truth, Formula) or when_true == when_false:
        return when_true if truth else when_false
    lows, highs = zip(bounds(when_true), bounds(when_false), strict=True)
    whole, parts = is_whole(when_true) and is_whole(when_false), (truth, when_true, when_false)
    return applied("choice", parts, parts, low=min(lows), high=max(highs), is_whole=whole)


def assume(truth: Size) -> None:
    """Narrow the range of an atom, where `truth` is a simple comparison that is known to hold."""
    match as_linear(truth):
        case (1, Atom(kind="nonnegative", operands=(excess,)), 0):
            _assume_nonnegative(excess)
        case (1, Atom(kind="zero", operands=(excess,)), 0):
            _assume_nonnegative(excess)
            _assume_nonnegative(-excess)


def _assume_nonnegative(size: Size) -> None:
    while (linear := as_linear(size)) and linear[1].is_whole:
        factor, atom, offset = linear
        limit = Fraction(-offset) / factor
        if not (limit <= atom.high if factor > 0 else limit >= atom.low):
            return  # The model cannot run at all, which its trace reports.
        if factor > 0:
            atom.low = max(atom.low, math.ceil(limit))
        else:
            atom.high = min(atom.high, math.floor(limit))
        if atom.kind != "floor":
            return
        (inner,) = atom.operands
        size = inner - math.ceil(limit) if factor > 0 else math.floor(limit) + _most_cut_off(inner) - inner


def _extreme(kind: str, a: Size, b: Size) -> Size:
    low, high = bounds(a - b)
    if low >= 0 or high <= 0:
        return a if (low >= 0) == (kind == "max") else b
    pick = max if kind == "max" else min
    lows, highs = zip(bounds(a), bounds(b), strict=True)
    whole = is_whole(a) and is_whole(b)
    return applied(kind, frozenset([a, b]), (a, b), low=pick(lows), high=pick(highs), is_whole=whole)


def _bounds_by_cases(size: Formula, splits: int) -> tuple[End, End] | None:
    """Opens up the newest min, max or floor, which shows for instance that n - min(n, 256) is not negative."""
    steps = [term[0] for term in size.terms if len(term) == 1 and term[0].kind in ("min", "max", "floor")]
    if not steps or as_linear(size):
        return None
    atom = max(steps, key=lambda step: step.serial)
    factor = size.terms[atom,]
    rest = _sum([(term, other) for term, other in size.terms.items() if term != (atom,)])
    lows, highs = zip(*(bounds(rest + factor * operand, splits) for operand in atom.operands), strict=True)
    if atom.kind == "floor":
        lost = factor * _most_cut_off(atom.operands[0])
        return lows[0] - max(lost, 0), highs[0] - min(lost, 0)
    pick = max if (atom.kind == "max") == (factor > 0) else min
    return pick(lows), pick(highs)


def _term_bounds(term: Term, factor: Number) -> tuple[End, End]:
    ends: list[End] = [factor]
    for atom in term:
        ends = [p * q if p and q else 0 for p in (min(ends), max(ends)) for q in (atom.low, atom.high)]
    return min(ends), max(ends)


def _most_cut_off(size: Size) -> Number:
    """How much rounding down can take from `size`."""
    denominator = _denominator(size)
    return 1 if denominator is None else 1 - Fraction(1, denominator)


def _denominator(size: Size) -> int | None:
    """What `size` must be multiplied by to be whole."""
    terms = _terms(size)
    return math.lcm(*(factor.denominator for factor in terms.values())) if all(map(_all_whole, terms)) else None


def _sum(terms: Iterable[tuple[Term, Number]], least: End = -math.inf) -> Size:
    total: dict[Term, Number] = {}
    for term, factor in terms:
        total[term] = total.get(term, 0) + factor
    total = {term: _plain(factor) for term, factor in total.items() if factor}
    if len(total) > _MOST_TERMS:
        return unknown(least, is_whole=is_whole(Formula(total)))
    return Formula(total, least) if any(total) else total.get((), 0)


def _terms(size: Size) -> dict[Term, Number]:
    return size.terms if isinstance(size, Formula) else {(): size}


def _ordered(term: Term) -> Term:
    return tuple(sorted(term, key=lambda atom: -atom.serial))


def _rank(term: Term) -> list[int]:
    return [atom.serial for atom in term]


def _all_whole(term: Term) -> bool:
    return all(atom.is_whole for atom in term)


def _plain(number: Number) -> Number:
    return number.numerator if number.denominator == 1 else number


def _round_down(end: End) -> End:
    return end if isinstance(end, float) else math.floor(end)
