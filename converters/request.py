"""What a conversion is asked to do, and its account of what it did. Both travel between processes without onnx."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..checks.releases import Target


@dataclass(frozen=True)
class Wishes:
    targets: Sequence[Target]
    random: str = "keep"
    simplify: bool = False
    allow_lossy: bool = False
    input_shapes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    providers: Sequence[str] = ()


@dataclass
class Applied:
    """One rewrite, with every node that it was applied to."""

    id: str
    summary: str
    rule: str | None = None
    lossy: bool = False
    nodes: list[str] = field(default_factory=list)
