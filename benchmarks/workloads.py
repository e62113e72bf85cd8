"""Writes the benchmark's models and projects into the folder that it is given."""

import shutil
import sys
from pathlib import Path

import onnx
from mlcheck.fixtures.deep import residual_network
from mlcheck.fixtures.policies import BUNDLED
from mlcheck.fixtures.unity_project import Project

SCALES = (1, 10)


def write_all(folder: Path) -> None:
    shutil.copy(BUNDLED, folder / "small.onnx")
    onnx.save(residual_network(nodes=3_000, width=257), folder / "large.onnx")
    policy = residual_network(nodes=100, width=16)
    for scale in SCALES:
        onnx.save(residual_network(nodes=3_000 * scale, width=8), folder / f"nodes{scale}.onnx")
        (folder / f"models{scale}").mkdir()
        for number in range(40 * scale):
            onnx.save(policy, folder / f"models{scale}" / f"{number}.onnx")
        _write_project(folder / f"objects{scale}", objects=5_000 * scale)


def _write_project(root: Path, objects: int) -> None:
    """One object in ten is an instance of an agent's prefab, and the rest are scenery."""
    project = Project(root)
    project.model()
    project.asset("Assets/Agent.prefab").agent()
    scene = project.asset()
    for _ in range(objects // 10):
        area = scene.game_object("Area")
        scene.instance("Assets/Agent.prefab", parent=area)
        for _ in range(8):
            scene.game_object("Rock", parent=area)
    project.save()


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
