"""The files that Unity imports, and the guids by which they point at each other."""

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from .documents import guids_in, head_of
from .project import is_imported


class Assets:
    """An index of `own` folders (Assets and embedded packages) and of `linked` ones (`file:` packages)."""

    def __init__(self, own: Sequence[Path], linked: Sequence[Path] = ()) -> None:
        self._tops = {*own, *linked}
        self._own = [path for folder in own for path in imported_files(folder)]
        self._all = self._own + [path for folder in linked for path in imported_files(folder)]
        self.paths: dict[str, Path] = {}
        """The file that each guid stands for. Only the .meta file is known to exist."""
        self.guids: dict[Path, str] = {}
        for meta in self._all:
            if meta.suffix.lower() == ".meta" and (guid := next(iter(guids_in(head_of(meta))), None)):
                asset = meta.with_suffix("")
                self.guids[asset] = guid
                if guid not in self.paths or not self.paths[guid].exists():
                    self.paths[guid] = asset

    def own(self, *suffixes: str) -> list[Path]:
        return [path for path in self._own if path.suffix.lower() in suffixes]

    def all(self, *suffixes: str) -> list[Path]:
        return [path for path in self._all if path.suffix.lower() in suffixes]

    def folders_of(self, path: Path) -> list[str]:
        """The names of the folders above a file, up to Assets or its package. Unity gives some a meaning."""
        return [folder.name for folder in takewhile(lambda folder: folder not in self._tops, path.parents)]

    def existing(self, guid: str) -> Path | None:
        path = self.paths.get(guid)
        return path if path and os.path.lexists(path) else None


def imported_files(top: Path) -> Iterator[Path]:
    """Every file under `top` that Unity does not ignore, in a fixed order. A linked folder is entered once."""
    entered = set(top.resolve().parents)  # A link to a folder above the project would lead through the whole disk.
    for folder, subfolders, names in os.walk(top, followlinks=True):
        real = Path(folder).resolve()
        if real in entered:
            subfolders.clear()
            continue
        entered.add(real)
        subfolders[:] = sorted(filter(is_imported, subfolders))
        yield from (Path(folder, name) for name in sorted(filter(is_imported, names)))
