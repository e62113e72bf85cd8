"""Builds small Unity projects, in the text that the Editor saves."""

import hashlib
import json
import struct
from itertools import count

import numpy as np
import onnx
from support import mlcheck, model

BEHAVIOR = "5d1c4e0b1822b495aa52bc52839ecb30"
RAYS = "6bb6b867a41448888c1cd4f99643ad71"
CAMERA = "282f342c2ab144bf38be65d4d0c4e07d"
RENDER_TEXTURE = "132e1194facb64429b007ea1edf562d0"
GRID = "2a501962d056745d1a30e99146ee39fe"
BUFFER = "dd8012d5925524537b27131fef517017"
VECTOR = "38b7cc1f5819445aa85e9a9b054552dc"


def guid_of(name):
    return hashlib.md5(name.encode()).hexdigest()


def reference(name, file_id=11400000):
    return f"{{fileID: {file_id}, guid: {guid_of(name)}, type: 3}}" if name else "{fileID: 0}"


def hexadecimal(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers).hex()


def lines_of(fields, indent="  "):
    for name, value in fields.items():
        if isinstance(value, dict):
            yield f"{indent}{name}:"
            yield from lines_of(value, f"{indent}  ")
        elif isinstance(value, list) and value:
            yield f"{indent}{name}:"
            yield from (f"{indent}- {item}" for item in value)
        else:
            yield f"{indent}{name}: {value}"


class Asset:
    """A scene or prefab. An object's Transform has the id after its GameObject's."""

    def __init__(self, name):
        self.name = name
        self.documents = []
        self._ids = (int(guid_of(f"{name} {number}")[:15], 16) * 2 for number in count())

    def text(self):
        return "\n".join(["%YAML 1.1", "%TAG !u! tag:unity3d.com,2011:", *self.documents, ""])

    def add(self, class_id, kind, fields, file_id=None, stripped=False):
        file_id = file_id or next(self._ids)
        header = f"--- !u!{class_id} &{file_id}" + " stripped" * stripped
        self.documents.append("\n".join([header, f"{kind}:", *lines_of(fields)]))
        return file_id

    def game_object(self, name="Agent", parent=None, active=1):
        key = self.add(1, "GameObject", {"m_Name": name, "m_IsActive": active})
        links = {"m_GameObject": f"{{fileID: {key}}}", "m_Father": f"{{fileID: {parent + 1 if parent else 0}}}"}
        self.add(4, "Transform", links, key + 1)
        return key

    def component(self, owner, script, **fields):
        head = {"m_GameObject": f"{{fileID: {owner}}}", "m_Script": f"{{fileID: 11500000, guid: {script}, type: 3}}"}
        return self.add(114, "MonoBehaviour", head | fields)

    def behavior(self, owner, model="Assets/Policy.onnx", size=4, stacks=1, continuous=2, branches=(), **fields):
        brain = {
            "VectorObservationSize": size,
            "NumStackedVectorObservations": stacks,
            "m_ActionSpec": {"m_NumContinuousActions": continuous, "BranchSizes": hexadecimal(*branches)},
            "hasUpgradedBrainParametersWithActionSpec": 1,
        }
        saved = {"m_BrainParameters": brain, "m_Model": reference(model), "m_InferenceDevice": 0}
        return self.component(owner, BEHAVIOR, **(saved | {"m_BehaviorType": 0, "m_BehaviorName": "Walker"} | fields))

    def agent(self, **settings):
        """Returns the ids of the GameObject and of its Behavior Parameters."""
        owner = self.game_object()
        return owner, self.behavior(owner, **settings)

    def rays(self, owner, name="Rays", per_direction=1, tags=("wall",), **fields):
        saved = {"m_SensorName": name, "m_DetectableTags": list(tags), "m_RaysPerDirection": per_direction}
        return self.component(owner, RAYS, **saved, **fields)

    def instance(self, source, overrides=(), parent=None, components_removed=(), objects_removed=()):
        """An override is (id in the source, property path, value). A value in braces is a reference."""
        changes = []
        for target, path, value in overrides:
            text, link = ("", value) if str(value).startswith("{") else (value, "{fileID: 0}")
            rest = f"propertyPath: {path}\n      value: {text}\n      objectReference: {link}"
            changes.append(f"target: {reference(source, target)}\n      {rest}")
        modification = {
            "m_TransformParent": f"{{fileID: {parent + 1 if parent else 0}}}",
            "m_Modifications": changes,
            "m_RemovedComponents": [reference(source, key) for key in components_removed],
            "m_RemovedGameObjects": [reference(source, key) for key in objects_removed],
        }
        fields = {"m_Modification": modification, "m_SourcePrefab": reference(source, 100100000)}
        return self.add(1001, "PrefabInstance", fields)

    def stand_in(self, instance, source, game_object):
        """The stripped documents through which this file attaches things to an object of an instance."""
        key = next(self._ids)
        for class_id, kind, offset in ((1, "GameObject", 0), (4, "Transform", 1)):
            links = {
                "m_CorrespondingSourceObject": reference(source, game_object + offset),
                "m_PrefabInstance": f"{{fileID: {instance}}}",
            }
            self.add(class_id, kind, links, key + offset, stripped=True)
        return key


class Project:
    def __init__(self, root, ml_agents="3.0.0"):
        self.root = root
        self._assets = []
        (root / "Assets").mkdir(parents=True)
        (root / "ProjectSettings").mkdir()
        self.manifest({"com.unity.ml-agents": ml_agents})

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def imported(self, name, content):
        self.write(f"{name}.meta", f"fileFormatVersion: 2\nguid: {guid_of(name)}\n")
        return self.write(name, content)

    def manifest(self, dependencies):
        self.write("Packages/manifest.json", json.dumps({"dependencies": dependencies}, indent=2))

    def lock(self, dependencies):
        self.write("Packages/packages-lock.json", json.dumps({"dependencies": dependencies}, indent=2))

    def script(self, name, source=None):
        """Returns the guid. Without `source` there is only the .meta file."""
        path = self.imported(f"Assets/{name}.cs", source or "")
        if source is None:
            path.unlink()
        return guid_of(f"Assets/{name}.cs")

    def model(self, proto=None, name="Assets/Policy.onnx"):
        return self.imported(name, (proto or policy()).SerializeToString())

    def asset(self, name="Assets/Main.unity"):
        self._assets.append(Asset(name))
        return self._assets[-1]

    def save(self):
        while self._assets:
            asset = self._assets.pop()
            self.imported(asset.name, asset.text())

    def run(self, *options):
        self.save()
        return mlcheck("check", self.root, *options)

    def check(self, *options):
        result = self.run("--format", "json", *options)
        return Report(json.loads(result.stdout), result.exit_code)

    def line(self, finding):
        """The text of the line that a finding points at."""
        return (self.root / finding["path"]).read_text("utf-8").splitlines()[finding["line"] - 1].strip()


class Report(dict):
    def __init__(self, fields, exit_code):
        super().__init__(fields)
        self.exit_code = exit_code

    @property
    def verdicts(self):
        return [agent["verdict"] for agent in self["agents"]]

    @property
    def raised(self):
        """The rule and severity of each finding above a note."""
        return [(found["rule"], found["severity"]) for found in self["findings"] if found["severity"] != "note"]

    def finding(self, rule):
        (only,) = (found for found in self["findings"] if found["rule"] == rule)
        return only


def policy(*shapes, continuous=2, branches=(), version=3, names=None, activation="Relu", opset=9):
    """A model with ML-Agents' interface, which takes observations of these shapes."""
    shapes = shapes or [(4,)]
    names = names or [f"obs_{index}" for index in range(len(shapes))]
    inputs = [f"float[batch, {', '.join(map(str, shape))}] {name}" for name, shape in zip(names, shapes, strict=True)]
    nodes = [f"flat_{name} = Flatten({name})" for name in names]
    nodes += [f"joined = Concat<axis = 1>({', '.join(f'flat_{name}' for name in names)})"]
    nodes += [f"hidden = {activation}(joined)"]
    width = sum(int(np.prod(shape)) for shape in shapes)
    outputs, weights, constants = [], {}, {"version_number": [version], "memory_size": [0]}
    if continuous:
        nodes.append("continuous_actions = MatMul(hidden, steer)")
        outputs.append(f"float[batch, {continuous}] continuous_actions")
        weights["steer"] = (width, continuous)
        constants["continuous_action_output_shape"] = [continuous]
    if branches:
        inputs.append(f"float[batch, {sum(branches)}] action_masks")
        nodes += ["logits = MatMul(hidden, choose)", "allowed = Mul(logits, action_masks)"]
        weights["choose"] = (width, sum(branches))
        if version == 2:
            nodes.append("discrete_actions = Identity(allowed)")
            outputs.append(f"float[batch, {sum(branches)}] discrete_actions")
        else:
            nodes.append("best = ArgMax<axis = 1>(allowed)")
            nodes.append(f"discrete_actions = Concat<axis = 1>({', '.join(['best'] * len(branches))})")
            outputs.append(f"int64[batch, {len(branches)}] discrete_actions")
        constants["discrete_action_output_shape"] = [sum(branches)] if version == 2 else [branches]
    for name, values in constants.items():
        weights[f"stored_{name}"] = array = np.array(values, np.float32)
        nodes.append(f"{name} = Identity(stored_{name})")
        outputs.append(f"float{list(array.shape)} {name}")
    body = "\n".join(nodes)
    proto = model(f"({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {body} }}", opset, **weights)
    onnx.checker.check_model(proto)
    return proto
