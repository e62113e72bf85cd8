"""A target: one runtime release, on a back end, perhaps under a release of ML-Agents."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from ..errors import InputError, did_you_mean
from .catalog import AGENTS, FAMILIES, AgentsRelease, Release, agents_releases, describe_release, facts, releases
from .versions import VERSION, in_range, order

BACKENDS = ("cpu", "gpu-compute", "gpu-pixel")
_PREFIXES = {"barracuda": "barracuda", "sentis": "sentis", "inference-engine": "sentis", AGENTS: AGENTS}


@dataclass(frozen=True)
class Target:
    release: Release
    agents: AgentsRelease | None = None
    backend: str = "cpu"
    is_named_for_runtime: bool = False
    """The user named only the runtime, and the project added ML-Agents."""

    @property
    def name(self) -> str:
        return (self.agents if self.agents and not self.is_named_for_runtime else self.release).name

    @property
    def family(self) -> str:
        return self.release.family

    @property
    def names_agents(self) -> bool:
        return self.agents is not None

    @property
    def is_measured(self) -> bool:
        """Whether this very release was run on this back end. GPUCompute was, but on a software device."""
        is_backend_measured = self.backend == "gpu-compute" and self.has("gpu-compute-measured")
        return self.release.evidence == "measured" and (self.backend == "cpu" or is_backend_measured)

    def has(self, trait: str) -> bool:
        """Whether a fault or feature, named in the `traits` table of some TOML file, is present.

        A plain runtime has the traits of the ML-Agents release that is closest to it.
        """
        if (ranges := facts(self.release.family)["traits"].get(trait)) is not None:
            return in_range(self.release.behaves_as, ranges)
        if self.is_agents_trait(trait):
            agents = self.agents or closest_agents(self.release)
            return in_range(agents.version, facts(AGENTS)["traits"][trait])
        if not any(trait in facts(family)["traits"] for family in FAMILIES):
            raise KeyError(f"no release file names the trait '{trait}'")
        return False

    def surely_has(self, rule_id: str) -> bool:
        """Whether a fault that gives no error is known on this very release, and not only assumed from another."""
        if self.release.evidence in ("source", "changelog"):
            return self.lists("seen-in-source", rule_id)
        return self.release.evidence != "unknown" and not self.release.is_doubtful

    def is_agents_trait(self, trait: str) -> bool:
        """Whether `trait` belongs to ML-Agents rather than to a runtime."""
        return trait in facts(AGENTS)["traits"]

    def lists(self, table: str, key: str) -> bool:
        """Whether `key` is in a table of the runtime's TOML file, with a range that includes this release."""
        if not any(table in facts(family) for family in FAMILIES) and not table.startswith(BACKENDS):
            raise KeyError(f"no release file has the table '{table}'")
        ranges = facts(self.family).get(table, {}).get(key)
        return ranges is not None and in_range(self.release.behaves_as, ranges)

    def imports(self, op: str) -> bool:
        return self.lists("operators", op)

    def number(self, name: str) -> int:
        """A limit from the `numbers` table, such as `max-rank`."""
        table = facts(self.family)["numbers"][name]
        return next(number for ranges, number in table.items() if in_range(self.release.behaves_as, ranges))


def resolve_target(typed: str, backend: str = "cpu") -> Target:
    """`sentis-2.1.3` is that release, and `sentis-2.1` the newest of its line."""
    text = typed.strip().lower()
    prefix = next((prefix for prefix in _PREFIXES if text == prefix or text.startswith(f"{prefix}-")), None)
    version = prefix and _complete(_PREFIXES[prefix], text.removeprefix(prefix).removeprefix("-"))
    if prefix is None or version is None:
        hint = did_you_mean(text, target_spellings())
        raise InputError(f"unknown target '{typed}'.{hint} `mlcheck targets` lists them.")
    if prefix == AGENTS:
        return replace(ml_agents_target(version), backend=backend)
    return Target(describe_release(_PREFIXES[prefix], version), backend=backend)


def runtime_release(package: str, version: str) -> Release | None:
    """The release behind a Unity package name and version, if that is a runtime."""
    family = next((family for family in FAMILIES if package in facts(family)["packages"]), None)
    return describe_release(family, version) if family and VERSION.fullmatch(version) else None


def ml_agents_target(version: str, runtime: Release | None = None) -> Target:
    """ML-Agents on the runtime that it asks for, or on the one that a project resolved."""
    older = [known for known in agents_releases() if order(known.version) <= order(version)]
    agents = (older or agents_releases()[:1])[-1]
    if agents.version != version:
        agents = AgentsRelease(version, agents.runtime, runtime_assumed=True)
    return Target(runtime or resolve_target(agents.runtime).release, agents)


def described_targets(backend: str = "cpu") -> list[Target]:
    """Every runtime release that has facts of its own, oldest first."""
    return [Target(release, backend=backend) for release in releases() if release.evidence != "nearest"]


def span_names(targets: Sequence[Target]) -> list[str]:
    """Their names, with each run of neighbouring releases as one: `sentis-2.1.0 to 2.3.0`."""
    lines = [[target.name for target in described_targets() if target.family == family] for family in FAMILIES]
    lines.append([agents.name for agents in agents_releases()])
    successors = {name: after for line in lines for name, after in itertools.pairwise(line)}
    runs: list[list[Target]] = []
    for target in targets:
        if runs and successors.get(runs[-1][-1].name) == target.name:
            runs[-1].append(target)
        else:
            runs.append([target])
    return [run[0].name + (f" to {(run[-1].agents or run[-1].release).version}" if run[1:] else "") for run in runs]


def _complete(name: str, typed: str) -> str | None:
    """The full version that `typed` stands for. One that is not listed must be spelled out, or be newer than all."""
    known = sorted(facts(name)["releases"], key=order)
    if typed in known:
        return typed
    line = [version for version in known if not typed or version.startswith((f"{typed}.", f"{typed}-"))]
    if line:
        return line[-1]
    if VERSION.fullmatch(typed):
        return typed
    padded = ".".join([*typed.split("."), "0", "0"][:3])
    is_newer = typed.count(".") < 2 and VERSION.fullmatch(padded) and order(padded) > order(known[-1])
    return padded if is_newer else None


def target_spellings() -> list[str]:
    names = [known.name for known in (*releases(), *agents_releases())]
    renamed = [release for release in releases() if release.package == "com.unity.ai.inference"]
    names += [f"inference-engine-{release.version}" for release in renamed]
    return names + [".".join(name.split(".")[:2]) for name in names]


@cache
def _runtimes_of_agents() -> dict[AgentsRelease, Release]:
    return {agents: resolve_target(agents.runtime).release for agents in agents_releases()}


@cache
def closest_agents(release: Release) -> AgentsRelease:
    runtimes = _runtimes_of_agents()
    same_family = [agents for agents, runtime in runtimes.items() if runtime.family == release.family]
    not_newer = [agents for agents in same_family if runtimes[agents].order <= release.order]
    return max(not_newer, key=lambda agents: (runtimes[agents].order, order(agents.version)), default=same_family[0])
