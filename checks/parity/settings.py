"""What a user can choose about a comparison. Importing this loads no heavy library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

RTOL, ATOL = 1e-3, 1e-4


@dataclass(frozen=True)
class Settings:
    providers: Sequence[str] = ()
    rtol: float = RTOL
    atol: float = ATOL
    tf32: bool = False
    inputs: Path | None = None
    batch_sizes: Sequence[int] = ()
    steps: int | None = None
    state: Mapping[str, str] = field(default_factory=dict)
    """Inputs with the outputs that feed them, beside those that are found by name."""
    seed: int = 0
