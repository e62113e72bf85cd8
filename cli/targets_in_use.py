"""The targets that apply when the user names none."""

from dataclasses import replace
from pathlib import Path

import click

from ..checks.config import Config, find_config, read_config
from ..checks.releases import Target, resolve_target
from ..checks.unity.packages import Packages
from ..checks.unity.project import enclosing_project
from ..checks.unity.runtime import releases_in_use
from .terminal import complain


def default_targets(path: Path, backend: str | None) -> list[Target]:
    """The targets of the Unity project that encloses `path`; none outside a project."""
    root = enclosing_project(path)
    if root is None:
        return []
    decided = click.get_current_context().meta.setdefault(__name__, {})
    if root not in decided:
        decided[root] = _targets_of(root, backend)
    return decided[root]


def config_around(folder: Path) -> Config:
    path = find_config(folder)
    return read_config(path) if path else Config()


def _targets_of(root: Path, backend: str | None) -> list[Target]:
    config = config_around(root)
    backend = backend or config.backend or "cpu"
    if config.targets:
        complain(f"{', '.join(config.targets)}, from {config.path}", label="target")
        return [resolve_target(name, backend) for name in config.targets]
    in_use = releases_in_use(Packages(root))
    if in_use.target is None:
        return []
    for package in in_use.packages:
        complain(package.description, label="target")
    return [replace(in_use.target, backend=backend)]
