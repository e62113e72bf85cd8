"""The errors that mlcheck raises on purpose."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class MlcheckError(Exception):
    """The base of every error that mlcheck raises. A command prints the message and exits with 2."""


class InputError(MlcheckError):
    """A file, a target or a provider cannot be used. The message names the cause."""


class DamagedFileError(InputError):
    """A file is not of the format that its name promises, or it is cut short."""


class EmptyFileError(InputError):
    """A file has no bytes."""


class UsageError(InputError):
    """An option has a value that it cannot take, or options contradict each other."""


class InternalError(MlcheckError):
    """A bug in mlcheck. The message says what to report."""

    @classmethod
    def caused_by(cls, error: Exception, activity: str) -> "InternalError":
        return cls(
            f"internal error while {activity} ({type(error).__name__}: {error}). This is a bug in mlcheck. "
            "Please report it with `mlcheck --version`, the command, the traceback that MLCHECK_DEBUG=1 prints "
            "and, if you can share it, the model"
        )


@contextmanager
def blaming(subject: object) -> Iterator[None]:
    """Put the name of the file at fault before an error's message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, with a leading space; empty if none is near."""
    spellings = {word.lower(): word for word in known}
    nearest = get_close_matches(typed.lower(), list(spellings), n=1, cutoff=0.5)
    return f" Did you mean '{spellings[nearest[0]]}'?" if nearest else ""
