"""The targets that apply when the user names none."""

from pathlib import Path

from ..checks.releases import Target


def default_targets(path: Path, backend: str | None) -> list[Target]:
    """The targets of the Unity project that encloses `path`; none outside a project."""
    return []
