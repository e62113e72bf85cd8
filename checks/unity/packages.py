"""A project's packages, as its manifest, its lock file and the packages on disk describe them."""

# ruff: noqa: PTH113 - Path.is_file raises on a name that is too long

import json
from dataclasses import dataclass, field
from os.path import isfile
from pathlib import Path
from typing import Any

from .. import limits
from ..errors import InputError, blaming
from ..files import read_bytes
from ..releases.versions import VERSION, order
from .project import absolute, relative_name

MANIFEST = "Packages/manifest.json"
LOCK = "Packages/packages-lock.json"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    """A version number or, if nothing gives one, the path or URL that the project has in its place."""
    source: str
    """The file that says so, from the project's root."""
    assumed: bool = False
    """Unity has not resolved it, so another package may raise it."""
    dependencies: dict[str, str] = field(default_factory=dict)

    @property
    def is_numbered(self) -> bool:
        return VERSION.fullmatch(self.version) is not None

    @property
    def description(self) -> str:
        return describe(self.name, self.version, self.source, self.assumed)


def describe(name: str, version: str, source: str, assumed: bool) -> str:
    return f"{name} {version}, {'assumed from' if assumed else 'from'} {source}"


class Packages:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._asked = _texts(_read_json(root / MANIFEST).get("dependencies"))
        self._locked = _mapping(_read_json(root / LOCK).get("dependencies"))
        self._embedded = {
            str(_read_json(description).get("name")): description.parent
            for description in sorted(root.glob("Packages/*/package.json"))
        }

    @property
    def embedded_folders(self) -> list[Path]:
        return list(self._embedded.values())

    @property
    def linked_folders(self) -> list[Path]:
        """The `file:` packages that are on this machine."""
        paths = (self._local_path(asked) for name, asked in self._asked.items() if name not in self._embedded)
        return [path for path in paths if path and isfile(path / "package.json")]

    def find(self, name: str) -> Package | None:
        """In Unity's order: an embedded package, then the lock file, then the manifest."""
        if name in self._embedded and (package := self._on_disk(name, self._embedded[name])):
            return package
        entry = _mapping(self._locked.get(name))
        locked = Package(name, str(entry.get("version", "")), LOCK, dependencies=_texts(entry.get("dependencies")))
        asked = Package(name, self._asked.get(name, ""), MANIFEST, assumed=True)
        package = locked if locked.version and not _is_stale(locked, asked) else asked
        if not package.version:
            return None
        path = self._local_path(package.version)
        return (path and self._on_disk(name, path)) or package

    def _local_path(self, version: str) -> Path | None:
        # `file://` starts the URL of a git repository, and a path with two leading slashes is on the network.
        path = version.removeprefix("file:").replace("\\", "/")
        if not version.startswith("file:") or path.startswith("//"):
            return None
        return absolute(self._root / "Packages" / path)

    def _on_disk(self, name: str, path: Path) -> Package | None:
        if path.suffix.lower() == ".tgz":
            description = _read_archive(path)
        else:
            path /= "package.json"
            description = _read_json(path)
        if not VERSION.fullmatch(str(description.get("version"))):
            return None
        dependencies = _texts(description.get("dependencies"))
        return Package(name, str(description["version"]), relative_name(path, self._root), dependencies=dependencies)


def _is_stale(locked: Package, asked: Package) -> bool:
    """Whether the manifest was edited since Unity last wrote the lock file."""
    if not asked.version:
        return False
    if locked.is_numbered and asked.is_numbered:
        return order(asked.version) > order(locked.version)
    return asked.is_numbered != locked.is_numbered


def _read_json(path: Path) -> dict[str, Any]:
    if not isfile(path):
        return {}
    with blaming(path):
        return _parse(read_bytes(path, limits.TEXT_FILE_BYTES))


def _read_archive(path: Path) -> dict[str, Any]:
    import tarfile  # rarely needed, and every command imports this module
    import zlib

    if not isfile(path):
        return {}
    try:
        with tarfile.open(path, "r|gz") as archive:
            for member in archive:
                if member.offset_data + member.size > limits.PACKAGE_ARCHIVE_BYTES:
                    break
                if member.name == "package/package.json" and member.isfile() and (file := archive.extractfile(member)):
                    return _parse(file.read(limits.TEXT_FILE_BYTES))
    except (OSError, EOFError, tarfile.TarError, zlib.error, InputError):
        pass  # Most often a Git LFS pointer. The lock file still names the runtime.
    return {}


def _parse(data: bytes) -> dict[str, Any]:
    if b"\n<<<<<<< " in data:
        raise InputError("the file has an unresolved merge conflict")
    try:
        return _mapping(json.loads(data))
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}") from error


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _texts(value: object) -> dict[str, str]:
    return {name: str(text).strip() for name, text in _mapping(value).items()}
