"""Which releases of ML-Agents and of the runtime a project uses, and how that is known."""

import re
from dataclasses import dataclass, replace

from ..releases import Release, Target, agents_releases, ml_agents_target, runtime_release
from ..releases.catalog import AGENTS, facts
from ..releases.target import closest_agents
from .packages import LOCK, MANIFEST, Package, Packages

AGENTS_PACKAGE = "com.unity.ml-agents"
RUNTIME_PACKAGES = ("com.unity.ai.inference", "com.unity.sentis", "com.unity.barracuda")  # newest first


@dataclass(frozen=True)
class InUse:
    target: Target | None
    """None if the project has no runtime, or does not say which."""
    packages: list[Package]
    """ML-Agents and the runtime, as far as they are there."""


def releases_in_use(packages: Packages) -> InUse:
    installed = [package for name in RUNTIME_PACKAGES if (package := packages.find(name))]
    agents = packages.find(AGENTS_PACKAGE)
    if agents and not agents.is_numbered:
        agents = _infer_agents(agents)
    runtime = _runtime(installed, agents and _asked_for(agents))
    release = runtime and _release(runtime)
    found = [package for package in (agents, runtime) if package]
    if agents and agents.is_numbered:
        return InUse(ml_agents_target(agents.version, release), found)
    return InUse(release and Target(release), found)


def under_ml_agents(target: Target, in_use: InUse) -> Target:
    """A plain runtime, with the project's own ML-Agents if that can use it, and else with the one made for it."""
    if target.agents:
        return target
    own = in_use.target and in_use.target.agents
    if own:
        asked = ml_agents_target(own.version).release
        if asked.package == target.release.package and asked.order <= target.release.order:
            return replace(target, agents=own)
    return replace(target, agents=closest_agents(target.release))


def _infer_agents(agents: Package) -> Package:
    """For a git URL, or a path that is not on this machine."""
    asked = _asked_for(agents)
    release = asked and _release(asked)
    candidates = [known for known in agents_releases() if release and known.runtime == release.name]
    hinted = _hinted_version(agents.version)
    if candidates and hinted not in [known.version for known in candidates]:
        newest = max(reversed(candidates), key=lambda known: not known.runtime_assumed)
        source = f"the runtime that it asks for in {agents.source}"
        return replace(agents, version=newest.version, source=source, assumed=True)
    if hinted and (candidates or not release):
        return replace(agents, version=hinted, source=f"its path or URL in {agents.source}", assumed=True)
    return agents


def _hinted_version(location: str) -> str | None:
    """From a git tag or a folder's name: `release_22`, `#3.0.0`, `com.unity.ml-agents-3.0.0.tgz`."""
    if numbered := re.search(r"release[_-](\d+)", location):
        return facts(AGENTS)["github-releases"].get(numbered[1])
    named = [
        known.version for known in agents_releases() if re.search(rf"[-#@_v]{re.escape(known.version)}\b", location)
    ]
    return max(named, key=len, default=None)


def _asked_for(agents: Package) -> Package | None:
    """The runtime that ML-Agents depends on."""
    source = f"what ML-Agents asks for in {agents.source}"
    for name in RUNTIME_PACKAGES:
        if name in agents.dependencies:
            return Package(name, agents.dependencies[name], source, assumed=True)
    if not agents.is_numbered:
        return None
    release = ml_agents_target(agents.version).release
    return Package(release.package, release.version, f"what ML-Agents {agents.version} asks for", assumed=True)


def _runtime(installed: list[Package], asked: Package | None) -> Package | None:
    """Unity installs the highest version that anything asks for. Several runtimes can be there side by side."""
    wanted = asked and _release(asked)
    if asked is None or wanted is None:
        return next(iter(installed), asked)
    for package in sorted(installed, key=lambda package: package.name != asked.name or _is_shim(package)):
        release = _release(package)
        is_on_disk = package.source not in (LOCK, MANIFEST)
        if release and release.family == wanted.family and (is_on_disk or release.order >= wanted.order):
            return package
    return asked


def _is_shim(package: Package) -> bool:
    """com.unity.sentis 2.2 is an empty package that pulls in com.unity.ai.inference."""
    release = _release(package)
    return release is not None and release.package != package.name


def _release(package: Package) -> Release | None:
    return runtime_release(package.name, package.version)
