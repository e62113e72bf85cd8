"""How far apart two numbers may be."""

from dataclasses import dataclass

import numpy as np

from .settings import ATOL, RTOL


@dataclass(frozen=True)
class Tolerance:
    """b matches a when |a - b| <= atol + rtol * |a|."""

    rtol: float = RTOL
    atol: float = ATOL

    def for_dtype(self, dtype: np.dtype) -> "Tolerance":
        """float16 keeps three digits, so it gets twenty times the room."""
        return Tolerance(self.rtol * 20, self.atol * 20) if dtype == np.float16 else self

    def allowed(self, reference: np.ndarray) -> np.ndarray:
        return self.atol + self.rtol * np.abs(np.where(np.isfinite(reference), reference, 0))

    def differs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Element by element. Whole numbers must be equal; so must infinities, and NaN matches only NaN."""
        if a.dtype.kind != "f" or b.dtype.kind not in "biuf":
            return np.asarray(a != b)
        if np.array_equal(a, b):
            return np.zeros(a.shape, bool)
        room = self.for_dtype(a.dtype)
        return np.asarray(~np.isclose(b.astype(np.float64), a.astype(np.float64), room.rtol, room.atol, equal_nan=True))


DEFAULT_TOLERANCE = Tolerance()
