"""One pass over a project's scenes, prefabs and other assets: its agents, and what refers to what."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from .. import limits
from .agents import Agent, agents_of
from .assets import Assets
from .documents import UnreadableAssetError, guids_in, is_text, read_text
from .hierarchy import Hierarchy, Prefabs
from .scripts import BEHAVIOR_PARAMETERS, Role, Script, Scripts

_SOURCE_PREFAB = re.compile(r"m_(?:Source|Parent)Prefab: \{fileID: -?\d{1,20}, guid:\s{1,80}([0-9a-f]{32})")
# The lines by which an instance points into its source. Any other mention of a guid is a field that holds the asset.
_PLUMBING = re.compile(
    r"(?:- target|m_SourcePrefab|m_ParentPrefab|SourceObject|ParentObject): \{[^}]{0,200}\}"
    r"|m_Removed\w{1,20}:(?:\s{1,80}- \{[^}]{0,200}\})*+"
)
_ADDRESSABLE = re.compile(r"GUID: ([0-9a-f]{32})")
_LOADED_BY_NAME = {"resources", "streamingassets"}


@dataclass(frozen=True)
class Survey:
    assets: Assets
    agents: list[Agent]
    problems: list[UnreadableAssetError]
    managers: list[Script]
    held: set[str]
    """The guids in the fields of components and assets."""

    def is_referenced(self, path: Path) -> bool:
        """Whether the game can load this asset, other than as a prefab instance in a scene."""
        folders = {folder.lower() for folder in self.assets.folders_of(path)}
        return self.assets.guids.get(path) in self.held or bool(folders & _LOADED_BY_NAME)


def survey_project(assets: Assets, is_excluded: Callable[[Path], bool]) -> Survey:
    scripts = Scripts(assets)
    prefabs = Prefabs(assets, scripts)
    held: set[str] = set()
    sources: dict[Path, set[Path]] = {}
    with_agents: list[Path] = []
    for path in assets.all(".unity", ".prefab", ".asset"):
        is_asset = path.suffix.lower() == ".asset"
        if is_asset and not is_text(path):
            continue
        try:
            text = read_text(path)
        except UnreadableAssetError as error:
            prefabs.problems[error.place] = error
            continue
        if not is_excluded(path):
            held.update(guids_in(_PLUMBING.sub("", text)), _ADDRESSABLE.findall(text))
        if not is_asset:
            sources[path] = {assets.paths[guid] for guid in _SOURCE_PREFAB.findall(text) if guid in assets.paths}
            if BEHAVIOR_PARAMETERS in text:
                with_agents.append(path)

    agents: list[Agent] = []
    to_expand = _with_dependents(with_agents, sources) | _unorderable(sources)
    for path in assets.own(".unity", ".prefab"):
        if path in to_expand and not is_excluded(path) and (hierarchy := prefabs.expand(path)):
            try:
                agents += _agents_within_limit(hierarchy, assets, limits.AGENTS - len(agents))
            except UnreadableAssetError as error:
                prefabs.problems[error.place] = error
    own = set(assets.own(".unity", ".prefab"))
    problems = [error for place, error in prefabs.problems.items() if place.path in own and not is_excluded(place.path)]
    return Survey(assets, agents, problems, scripts.managers(held), held)


def _agents_within_limit(hierarchy: Hierarchy, assets: Assets, room: int) -> list[Agent]:
    behaviors = [component for component in hierarchy.components.values() if component.script.role is Role.BEHAVIOR]
    if len(behaviors) > room:
        raise UnreadableAssetError(f"the project goes over the limit of {limits.AGENTS:,} agents", behaviors[0].entry)
    return agents_of(behaviors, hierarchy, assets)


def _with_dependents(paths: list[Path], sources: dict[Path, set[Path]]) -> set[Path]:
    """`paths` and every file that contains one of them, at any depth."""
    users = defaultdict(list)
    for path, contained in sources.items():
        for source in contained:
            users[source].append(path)
    found, pending = set(), list(paths)
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += users[path]
    return found


def _unorderable(sources: dict[Path, set[Path]]) -> set[Path]:
    """The files that lead into a cycle of prefabs. Expanding them finds the line that closes it."""
    sorter = TopologicalSorter(sources)
    with suppress(CycleError):
        sorter.prepare()
    left = set(sources)
    while ready := sorter.get_ready():
        sorter.done(*ready)
        left.difference_update(ready)
    return left
