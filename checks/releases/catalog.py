"""The releases that mlcheck knows, read from the TOML files."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from .versions import order

FAMILIES = ("barracuda", "sentis")
AGENTS = "ml-agents"

Evidence = Literal["measured", "nearest", "source", "changelog", "unknown"]


@dataclass(frozen=True)
class Release:
    """One release of a runtime. Inference Engine is the family `sentis` under a new package name."""

    family: str
    version: str
    package: str
    evidence: Evidence
    behaves_as: str
    """The version whose facts apply: its own or, if nothing is known of it, the nearest one's."""
    is_doubtful: bool = False
    """It differs so much from the release whose facts it borrows that they are no safe guide."""

    @property
    def name(self) -> str:
        return f"{self.family}-{self.version}"

    @property
    def order(self) -> tuple[int, Any]:
        return FAMILIES.index(self.family), order(self.version)


@dataclass(frozen=True)
class AgentsRelease:
    """One release of com.unity.ml-agents."""

    version: str
    runtime: str
    """The name of the runtime release that it asks for."""
    runtime_assumed: bool = False

    @property
    def name(self) -> str:
        return f"{AGENTS}-{self.version}"


@cache
def facts(name: str) -> dict[str, Any]:
    path = Path(__file__).parents[1] / "runtimes" / name.replace("-", "_") / "releases.toml"
    return tomllib.loads(path.read_text("utf-8"))


@cache
def releases() -> list[Release]:
    """Every known runtime release, oldest first."""
    return [describe_release(family, version) for family in FAMILIES for version in _versions(family)]


@cache
def agents_releases() -> list[AgentsRelease]:
    """Every known ML-Agents release, oldest first."""
    return [AgentsRelease(version, **facts(AGENTS)["releases"][version]) for version in _versions(AGENTS)]


def describe_release(family: str, version: str) -> Release:
    """Any version of a runtime, listed or not."""
    data = facts(family)
    entry = data["releases"].get(version, {})
    started = [name for name, since in data["packages"].items() if order(since) <= order(version)]
    package = started[-1] if started else next(iter(data["packages"]))
    newest = _versions(family)[-1]
    if "evidence" in entry:
        return Release(family, version, package, entry["evidence"], version)
    if order(version) > order(newest):
        return Release(family, version, package, "unknown", newest)
    is_doubtful = entry.get("doubtful", order(version) < order(_versions(family)[0]))
    nearest = entry.get("like") or _nearest_described(family, version)
    return Release(family, version, package, "nearest", nearest, is_doubtful)


@cache
def _versions(name: str) -> list[str]:
    return sorted(facts(name)["releases"], key=order)


def _nearest_described(family: str, version: str) -> str:
    """The neighbour with the more similar version number; the older one if that does not decide."""
    described = [other for other in _versions(family) if "evidence" in facts(family)["releases"][other]]
    older = [other for other in described if order(other) < order(version)][-1:]
    newer = [other for other in described if order(other) > order(version)][:1]

    def distance(other: str) -> list[int]:
        return [abs(mine - theirs) for mine, theirs in zip(order(version)[:3], order(other)[:3], strict=True)]

    return min(older + newer, key=distance)
