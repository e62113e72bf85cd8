"""The agents of a scene or prefab: what each observes, how it acts, and which model it is given."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import limits
from .assets import Assets
from .documents import Fields, Place, UnreadableAssetError
from .hierarchy import NO_OBJECT, Component, Hierarchy
from .scripts import MOVES, Role, Script
from .sensors import Sensor, built_in_sensor, saved_as, sort_key, stacked

_CONTINUOUS = 1
_HEURISTIC_ONLY = 1
_INFERENCE_ONLY = 2


@dataclass(frozen=True, slots=True)
class Actions:
    continuous: int
    branches: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Setting:
    """A saved value and the line that has the last word on it."""

    value: int
    place: Place


@dataclass(frozen=True, slots=True)
class Setup:
    """All that ML-Agents reads from one agent. The instances of a prefab share one, unless they override it."""

    behavior: str
    origin: Place
    """The Behavior Parameters, in the innermost prefab."""
    model_guid: str
    model_place: Place
    behavior_type: Setting
    device: Setting
    deterministic: Setting
    sensors: tuple[Sensor, ...]
    """In the order of the model's inputs, if all are known."""
    actions: Actions
    scripts: tuple[Script, ...]
    """The scripts on the agent that may change any of this."""

    @property
    def is_heuristic_only(self) -> bool:
        return self.behavior_type.value == _HEURISTIC_ONLY

    @property
    def is_inference_only(self) -> bool:
        return self.behavior_type.value == _INFERENCE_ONLY


@dataclass(frozen=True, slots=True)
class Agent:
    name: str
    entry: Place
    active: bool
    setup: Setup

    @property
    def path(self) -> Path:
        return self.entry.path


def agents_of(behaviors: list[Component], hierarchy: Hierarchy, assets: Assets) -> list[Agent]:
    tree = _Tree(hierarchy)
    return [
        Agent(owner.name, behavior.entry, behavior.owner in tree.active, _setup(behavior, tree, assets))
        for behavior in behaviors
        if (owner := hierarchy.objects.get(behavior.owner))
    ]


class _Tree:
    def __init__(self, hierarchy: Hierarchy) -> None:
        self._objects = hierarchy.objects
        self._children = hierarchy.children()
        self._visits = 0
        self.components: dict[int, list[Component]] = defaultdict(list)
        for component in hierarchy.components.values():
            self.components[component.owner].append(component)
        self.active = set(self._active_below(NO_OBJECT))

    def below(self, behavior: Component) -> list[Component]:
        """The components that GetComponentsInChildren finds under an agent, without the agent's own."""
        found = [self.components.get(key, []) for key in self._active_below(behavior.owner)]
        self._visits += len(found) + sum(map(len, found))
        if self._visits > limits.SCENE_OBJECTS:
            message = (
                f"counted once for each agent above them, the objects are over the limit of {limits.SCENE_OBJECTS:,}"
            )
            raise UnreadableAssetError(message, behavior.entry)
        return [component for components in found for component in components]

    def _active_below(self, top: int) -> Iterator[int]:
        pending = self._children.get(top, [])[::-1]
        while pending:
            key = pending.pop()
            if key != top and self._objects[key].active:  # An object has one parent, so any loop passes `top`.
                yield key
                pending += self._children.get(key, [])[::-1]


def _setup(behavior: Component, tree: _Tree, assets: Assets) -> Setup:
    fields = behavior.fields
    own, below = tree.components[behavior.owner], tree.below(behavior)
    child_roles = MOVES
    if fields.integer(saved_as(fields, "m_UseChildSensors", "m_useChildSensors"), 1):
        child_roles |= Role.BUILT_IN_SENSOR | Role.SENSOR | Role.OPAQUE
    if fields.integer("m_UseChildActuators", 1):
        child_roles |= Role.ACTUATOR | Role.OPAQUE
    own_roles = Role.BUILT_IN_SENSOR | Role.SENSOR | Role.ACTUATOR | Role.OPAQUE | MOVES
    if fields.integer("m_ObservableAttributeHandling"):
        own_roles |= Role.OBSERVABLE

    sensors = list(_vector_sensor(behavior))
    scripts: dict[Script, None] = {}
    for components, roles in ((own, own_roles), (below, child_roles)):
        for component in components:
            role = component.script.role & roles
            if Role.BUILT_IN_SENSOR in role:
                sensors.append(built_in_sensor(component, assets))
            elif role:
                scripts[Script(component.script.name, role)] = None
                if role & (Role.SENSOR | Role.OBSERVABLE):
                    sensors.append(Sensor(component.script.name, None, component.place))

    def setting(path: str) -> Setting:
        return Setting(fields.integer(path), fields[path].place if path in fields else behavior.place)

    return Setup(
        behavior=fields.text("m_BehaviorName", "My Behavior"),
        origin=behavior.place,
        model_guid=fields.text("m_Model.guid"),
        model_place=fields["m_Model.fileID"].place if "m_Model.fileID" in fields else behavior.place,
        behavior_type=setting("m_BehaviorType"),
        device=setting("m_InferenceDevice"),
        deterministic=setting("m_DeterministicInference"),
        sensors=tuple(sorted(sensors, key=lambda sensor: sort_key(sensor.name))),
        actions=_actions(fields),
        scripts=tuple(scripts),
    )


def _brain(fields: Fields, name: str) -> str:
    """The path of a field of BrainParameters. Its name once began in lower case."""
    return saved_as(fields, f"m_BrainParameters.{name}", f"m_BrainParameters.{name[0].lower()}{name[1:]}")


def _vector_sensor(behavior: Component) -> Iterator[Sensor]:
    """What CollectObservations fills."""
    fields = behavior.fields
    if (size := fields.integer(_brain(fields, "VectorObservationSize"), 1)) > 0:
        stacks = fields.integer(_brain(fields, "NumStackedVectorObservations"), 1)
        yield stacked(Sensor(f"VectorSensor_size{size}", (size,), behavior.place), stacks)


def _actions(fields: Fields) -> Actions:
    spec = "m_BrainParameters.m_ActionSpec"
    actions = Actions(fields.integer(f"{spec}.m_NumContinuousActions"), fields.integers(f"{spec}.BranchSizes"))
    if actions != Actions(0, ()) or fields.integer("m_BrainParameters.hasUpgradedBrainParametersWithActionSpec"):
        return actions
    sizes = fields.integers(_brain(fields, "VectorActionSize"))
    if fields.integer(_brain(fields, "VectorActionSpaceType")) == _CONTINUOUS:
        return Actions(sizes[0] if sizes else 0, ())
    return Actions(0, sizes)
