"""What a script may do to an agent, as far as its guid, its source text and its saved fields tell. None is run."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from pathlib import Path

from .. import limits
from ..errors import InputError
from ..files import read_bytes
from .assets import Assets
from .documents import Document, guids_in
from .project import MODEL_SUFFIXES

BEHAVIOR_PARAMETERS = "5d1c4e0b1822b495aa52bc52839ecb30"


class Role(Flag):
    NONE = 0
    BEHAVIOR = auto()
    BUILT_IN_SENSOR = auto()
    AGENT = auto()
    SENSOR = auto()
    """Makes observations whose number and shapes are in code."""
    ACTUATOR = auto()
    OBSERVABLE = auto()
    """May have [Observable] members."""
    RESIZES = auto()
    """Adds sensors or changes sizes while the game runs."""
    SETS_MODEL = auto()
    OPAQUE = auto()
    """Its source is out of sight, so it could be a sensor or an actuator even if nothing suggests it."""


MOVES = Role.RESIZES | Role.SETS_MODEL


@dataclass(frozen=True, slots=True)
class Script:
    name: str
    role: Role


# ML-Agents keeps these guids from release to release.
KNOWN_SCRIPTS = {
    BEHAVIOR_PARAMETERS: Script("BehaviorParameters", Role.BEHAVIOR),
    "6bb6b867a41448888c1cd4f99643ad71": Script("RayPerceptionSensorComponent3D", Role.BUILT_IN_SENSOR),
    "f67c7e722ba14acd9153bb4488bff6e4": Script("RayPerceptionSensorComponent2D", Role.BUILT_IN_SENSOR),
    "282f342c2ab144bf38be65d4d0c4e07d": Script("CameraSensorComponent", Role.BUILT_IN_SENSOR),
    "132e1194facb64429b007ea1edf562d0": Script("RenderTextureSensorComponent", Role.BUILT_IN_SENSOR),
    "2a501962d056745d1a30e99146ee39fe": Script("GridSensorComponent", Role.BUILT_IN_SENSOR),
    "dd8012d5925524537b27131fef517017": Script("BufferSensorComponent", Role.BUILT_IN_SENSOR),
    "38b7cc1f5819445aa85e9a9b054552dc": Script("VectorSensorComponent", Role.BUILT_IN_SENSOR),
    "530d2f105aa145bd8a00e021bdd925fd": Script("Match3SensorComponent", Role.SENSOR),
    "df0f8be9a37d6486498061e2cbc4cd94": Script("RigidBodySensorComponent", Role.SENSOR),
    "e57a788acd5e049c6aa9642b450ca318": Script("ArticulationBodySensorComponent", Role.SENSOR),
    "08e4b0da54cb4d56bfcbae22dd49ab8d": Script("Match3ActuatorComponent", Role.ACTUATOR),
    "33005b124d7f841a191249baf2bacb2a": Script("InputActuatorComponent", Role.ACTUATOR),
    "88b6042bc9a5d4aa58d931eae49442e5": Script("Agent", Role.NONE),
    "3a5c9d521e5ef4759a8246a07d52221e": Script("DecisionRequester", Role.NONE),
    "f2902496c0120472b90269f94a0aec7e": Script("DemonstrationRecorder", Role.NONE),
    # From ML-Agents' examples. It swaps the model only when the command line says so.
    "3a6da8f78a394c6ab027688eab81e04d": Script("ModelOverrider", Role.NONE),
}

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?', re.DOTALL)
_CLASS = re.compile(r"\bclass\s++(\w++)\s*+(?:<[^<>{}]{0,200}>\s*+)?(?::\s*+(?:\w++(?:\.|::))*+(\w++))?")
_SIZES = (
    "VectorObservationSize|NumStackedVectorObservations|VectorActionSize|ActionSpec|RaysPerDirection|DetectableTags"
    "|ObservationStacks|ObservableSize|MaxNumObservables|ObservationSize|GridSize|Grayscale|SensorName|UseChildSensors"
)
_SIGNS = {
    Role.OBSERVABLE: re.compile(r"[\[,.]\s{0,80}Observable(?:Attribute)?\s{0,80}[\](,]"),
    Role.RESIZES: re.compile(
        rf"\.(?:{_SIZES})\s*+[-+*]?=(?![=>])|\.DetectableTags\.(?:Add|Remove|Clear)"
        r"|AddComponent<[\w.]{0,200}(?:Sensor|Actuator)|(?:[Ss]ensor\w{0,40}|SensorComponent>\(\))\.(?:Width|Height)\s*+=(?!=)"
    ),
    Role.SETS_MODEL: re.compile(r"\bSetModel\s*+\(|\.Model\s*+=(?![=>])"),
}
_BASE_ROLES = {"MonoBehaviour": Role.NONE, "NetworkBehaviour": Role.NONE, "Agent": Role.AGENT}


@dataclass(frozen=True, slots=True)
class _Class:
    base: str
    role: Role


class Scripts:
    """Classifies the scripts of one project."""

    def __init__(self, assets: Assets) -> None:
        self._assets = assets
        self._known = dict(KNOWN_SCRIPTS)

    def of(self, component: Document) -> Script:
        guid = component.guid("m_Script")
        return self._read(guid) or self._guess(component, self._assets.paths.get(guid))

    def managers(self, attached: Iterable[str]) -> list[Script]:
        """Of these guids, the scripts that set sizes or models and belong to no one agent, so may reach any."""
        scripts = (self._read(guid) for guid in sorted(attached))
        return [
            Script(script.name, script.role & MOVES)
            for script in scripts
            if script and script.role & MOVES and not script.role & (Role.AGENT | Role.SENSOR | Role.ACTUATOR)
        ]

    def _read(self, guid: str) -> Script | None:
        """None if the source is not in the project."""
        path = self._assets.paths.get(guid)
        if guid not in self._known and path and (classes := self._sources.get(path)):
            name = path.stem if path.stem in classes else next(iter(classes))
            self._known[guid] = Script(name, self._role(classes[name] if classes[name].base else self._classes[name]))
        return self._known.get(guid)

    @cached_property
    def _sources(self) -> dict[Path, dict[str, _Class]]:
        return {path: _classes_in(path) for path in self._assets.guids if path.suffix.lower() == ".cs"}

    @cached_property
    def _classes(self) -> dict[str, _Class]:
        """By name. The parts of a partial class, and namesakes in other namespaces, count as one."""
        merged: dict[str, _Class] = {}
        for classes in self._sources.values():
            for name, found in classes.items():
                earlier = merged.get(name, found)
                merged[name] = _Class(earlier.base or found.base, earlier.role | found.role)
        return merged

    def _role(self, found: _Class) -> Role:
        role, base = found.role, found.base
        for _ in range(limits.BASE_CLASSES):
            if base in _BASE_ROLES:
                return role | _BASE_ROLES[base]
            if "SensorComponent" in base or "ActuatorComponent" in base:
                return role | _role_by_name(base)
            if base not in self._classes:
                break
            role, base = role | self._classes[base].role, self._classes[base].base
        return role | Role.OPAQUE if base else role

    def _guess(self, component: Document, path: Path | None) -> Script:
        """For a script in a DLL, or in a package that Unity downloads."""
        name = path.stem if path else component.scalar("m_EditorClassIdentifier").rpartition(":")[2]
        name = name or f"script {component.guid('m_Script')[:8]}"
        if component.scalar("hasUpgradedFromAgentParameters") or component.scalar("MaxStep"):
            role = Role.AGENT | Role.OBSERVABLE
        elif "\n  m_SensorName:" in component.body or "\n  sensorName:" in component.body:
            role = Role.SENSOR | Role.OPAQUE
        elif name.startswith(("UnityEngine.", "TMPro.")) or component.scalar("m_RaycastTarget"):  # Unity's own, or UI
            role = Role.NONE
        else:
            role = _role_by_name(name) | Role.OPAQUE
        held = (self._assets.paths.get(guid) for guid in guids_in(component.body))
        if any(asset and asset.suffix.lower() in MODEL_SUFFIXES for asset in held):
            role |= Role.SETS_MODEL
        return Script(name, role)


def _role_by_name(name: str) -> Role:
    if "sensor" in name.lower():
        return Role.SENSOR
    return Role.ACTUATOR if "actuator" in name.lower() else Role.OPAQUE


def _classes_in(path: Path) -> dict[str, _Class]:
    try:
        source = read_bytes(path, limits.TEXT_FILE_BYTES).decode("utf-8-sig", errors="replace")
    except InputError:
        return {}
    code = _COMMENT_OR_STRING.sub(" ", source)
    role = Role.NONE
    if "MLAgents" in code or "SetModel" in code:
        for sign, pattern in _SIGNS.items():
            if pattern.search(code):
                role |= sign
    return {name: _Class(base, role) for name, base in _CLASS.findall(code)}
