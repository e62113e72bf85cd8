"""Intervals of numbers, and arithmetic on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Bounds:
    """Every element lies between `low` and `high`, both included, unless it is NaN."""

    low: float = -math.inf
    high: float = math.inf
    is_whole: bool = False
    """No element has a fraction."""

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def is_finite(self) -> bool:
        return self.magnitude < math.inf

    def holds(self, number: float) -> bool:
        return self.low <= number <= self.high

    def within(self, other: Bounds) -> bool:
        return other.low <= self.low and self.high <= other.high and (self.is_whole or not other.is_whole)

    def through(self, function: Callable[[Any], Any], is_whole: bool = False) -> Bounds:
        """The bounds of `function(x)`, for a function that only rises or only falls."""
        with np.errstate(all="ignore"):
            return _between(function(np.array([self.low, self.high], np.float64)).tolist(), is_whole)

    def truncated(self) -> Bounds:
        """The bounds after rounding towards zero."""
        return _between([math.modf(self.low)[1], math.modf(self.high)[1]], is_whole=True)

    def __neg__(self) -> Bounds:
        return Bounds(-self.high, -self.low, self.is_whole)

    def __abs__(self) -> Bounds:
        return Bounds(max(self.low, -self.high, 0), self.magnitude, self.is_whole)

    def __add__(self, other: Bounds) -> Bounds:
        return _between([self.low + other.low, self.high + other.high], self.is_whole and other.is_whole)

    def __sub__(self, other: Bounds) -> Bounds:
        return self + -other

    def __mul__(self, other: Bounds) -> Bounds:
        ends = [a * b if a and b else 0 for a in (self.low, self.high) for b in (other.low, other.high)]
        return _between(ends, self.is_whole and other.is_whole)

    def __truediv__(self, other: Bounds) -> Bounds:
        if other.holds(0):
            # A divisor that reaches 0 from above, such as a sum of squares, at least keeps the sign.
            return Bounds(0) if other.low == 0 and self.low >= 0 else Bounds()
        ends = [a / b for a in (self.low, self.high) for b in (other.low, other.high)]
        return _between([end for end in ends if not math.isnan(end)] or ends, False)


ZERO_OR_ONE = Bounds(0, 1, is_whole=True)
WHOLE = Bounds(is_whole=True)


def exactly(number: float) -> Bounds:
    return _between([number], math.isinf(number) or float(number).is_integer())


def union(parts: Iterable[Bounds]) -> Bounds:
    parts = list(parts)
    return _between([end for x in parts for end in (x.low, x.high)], all(x.is_whole for x in parts))


def maximum(*parts: Bounds) -> Bounds:
    return Bounds(max(x.low for x in parts), max(x.high for x in parts), all(x.is_whole for x in parts))


def minimum(*parts: Bounds) -> Bounds:
    return -maximum(*(-x for x in parts))


@cache
def type_bounds(dtype: str | None) -> Bounds:
    if dtype == "bool":
        return ZERO_OR_ONE
    if dtype is None or not dtype.startswith(("int", "uint")):
        return Bounds()
    bits = int(dtype.removeprefix("u").removeprefix("int"))
    low = 0 if dtype.startswith("u") else -(2 ** (bits - 1))
    return Bounds(low, low + 2**bits - 1, is_whole=True)


def _between(ends: list[float], is_whole: bool) -> Bounds:
    if not ends or any(map(math.isnan, ends)):
        return Bounds(is_whole=is_whole)
    return Bounds(float(min(ends)), float(max(ends)), is_whole)
