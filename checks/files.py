"""Reading users' files, with one clear error when that fails."""

import json
import mmap
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from .errors import EmptyFileError, InputError

LFS_POINTER = b"version https://git-lfs."


_files_read: ContextVar[set[Path]] = ContextVar("files_read")


@contextmanager
def recording_reads() -> Iterator[None]:
    """Note each file that one job reads, such as a model's weights, so that the job cannot write over it."""
    token = _files_read.set(set())
    try:
        yield
    finally:
        _files_read.reset(token)


def files_read() -> set[Path]:
    return _files_read.get(set())


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def folded(path: Path | str) -> str:
    """The form in which to compare paths: Windows and macOS ignore letter case, macOS also how an accent is encoded."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def is_folder(path: Path) -> bool:
    """Unlike `Path.is_dir`, this does not raise on a name that is too long."""
    return os.path.isdir(path)  # noqa: PTH112


def read_bytes(path: Path, limit: int) -> bytes:
    """The whole file, unless it is empty, over `limit` bytes, or a stand-in for the real file."""
    check_readable(path, limit)
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(error) from error


@contextmanager
def mapped(path: Path, limit: int) -> Iterator[mmap.mmap]:
    """The file's bytes, of which only those that are looked at are read."""
    check_readable(path, limit)
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data
    except OSError as error:
        raise unreadable(error) from error


def check_readable(path: Path, limit: int) -> None:
    """Refuse, without reading it all, a file that cannot be the binary file that was meant."""
    files_read().add(path)
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InputError("this is not a regular file")
        with path.open("rb") as file:
            head = file.read(256).removeprefix(b"\xef\xbb\xbf").lstrip()
    except OSError as error:
        raise unreadable(error) from error
    if size == 0:
        raise EmptyFileError("the file is empty")
    if size > limit:
        raise InputError(f"the file has {size:,} bytes, over the limit of {limit:,}")
    if head.startswith(LFS_POINTER):
        raise InputError("this is a Git LFS pointer, not the file itself: run `git lfs pull`")
    if head.lower().startswith((b"<!doctype html", b"<html")):
        raise InputError("this is a saved web page: download the raw file instead")


def unreadable(error: OSError) -> InputError:
    return InputError(f"cannot read the file: {error.strerror}")


def head_of(path: Path) -> str:
    """The first lines of a file; empty if it cannot be read."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(512).decode("utf-8-sig", errors="replace")
    except OSError:
        pass
    return ""


def parse_json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}") from error
