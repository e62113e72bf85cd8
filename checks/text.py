"""Wording that messages share."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name from a file cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def first_few(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" (and {len(names) - most:,} more)" if len(names) > most else "")


def bracketed(shape: Sequence[object]) -> str:
    """A shape as `[batch, 4]`, with `?` for a size that is not known."""
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"
