"""The one error that users are meant to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(Exception):
    """A file or an option cannot be used. The message names the cause; the command exits with 2."""


@contextmanager
def blaming(subject: object) -> Iterator[None]:
    """Put the name of the file at fault before an error's message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, with a leading space; empty if none is near."""
    nearest = get_close_matches(typed.lower(), list(known), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
