"""From the paths that the user typed to the files to work on."""

import importlib.util
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..checks.errors import InputError
from ..checks.unity.project import is_imported
from ..converters.checkpoints.formats import is_rllib_folder, is_worth_finding

_CONVERTED = re.compile(r".+\.(barracuda|sentis|inference-engine|ml-agents)([-+][\w.+-]+)?\.onnx", re.IGNORECASE)
_TOOL_FOLDERS = {"node_modules", "site-packages", "__pycache__"}


@dataclass(frozen=True)
class Found:
    path: Path
    subfolder: Path = Path()
    """Where it lies below the folder that was searched."""


def find_models(paths: Sequence[Path], *, checkpoints: bool = True, trust_code: bool = False) -> list[Found]:
    """Each named file, whether or not it exists, and the models below each named folder, or the current one."""
    found: dict[str, Found] = {}
    for path in paths or [Path()]:
        models = [Found(path)]
        if os.path.isdir(path) and not is_rllib_folder(path):  # noqa: PTH112 - Path.is_dir raises on a long name
            hits = list(_search(path, trust_code))
            onnx_files = list(filter(is_model, hits))
            # Without torch, checkpoints only get in the way, unless they are all there is.
            if not checkpoints or (onnx_files and not importlib.util.find_spec("torch")):
                hits = onnx_files
            models = [Found(model, model.parent.relative_to(path)) for model in hits]
        for model in models:
            found.setdefault(os.path.realpath(model.path), model)
    if not found:
        raise InputError(f"no model found in {', '.join(map(str, paths)) or 'the current folder'}")
    return list(found.values())


def is_model(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not _CONVERTED.fullmatch(path.name)


def _search(root: Path, trust_code: bool) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(root):
        if is_rllib_folder(Path(folder)):
            subfolders.clear()
            yield Path(folder)
        if "Assets" in subfolders and {"ProjectSettings", "Packages"} & set(subfolders):
            subfolders[:] = [name for name in subfolders if name in ("Assets", "Packages")]
            files = []
        subfolders[:] = sorted(name for name in subfolders if is_imported(name) and name not in _TOOL_FOLDERS)
        visible = [Path(folder, name) for name in sorted(files) if is_imported(name)]
        yield from (file for file in visible if is_model(file) or is_worth_finding(file, trust_code=trust_code))
