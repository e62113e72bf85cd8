"""What each release of Unity's runtimes and of ML-Agents can do. The facts are in the TOML files beside this."""

from .catalog import AgentsRelease, Release, agents_releases, releases
from .target import (
    BACKENDS,
    Target,
    described_targets,
    ml_agents_target,
    resolve_target,
    runtime_release,
    span_names,
    target_spellings,
)

__all__ = [
    "BACKENDS",
    "AgentsRelease",
    "Release",
    "Target",
    "agents_releases",
    "described_targets",
    "ml_agents_target",
    "releases",
    "resolve_target",
    "runtime_release",
    "span_names",
    "target_spellings",
]
