"""From a path to a model, for every command that takes one."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..checks.model_file import ModelFile


def load_source(path: Path) -> "ModelFile":
    from ..checks.model_file import read_model

    return read_model(path)
