"""What a check reports, the same for every output format."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from .aliases import Json


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def order(self) -> int:
        """A sort key that puts errors first and notes last."""
        return _SEVERITIES.index(self)


_SEVERITIES = list(Severity)


class Verdict(StrEnum):
    OK = "ok"
    RISKY = "risky"
    BROKEN = "broken"


class Effect(StrEnum):
    """What the user sees in Unity."""

    IMPORT_ERROR = "import-error"
    RUN_ERROR = "run-error"
    WRONG_OUTPUT = "wrong-output"
    MISSING_OUTPUT = "missing-output"
    SLOW = "slow"
    NONE = "none"

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self]


_DESCRIPTIONS = {
    Effect.IMPORT_ERROR: "the import fails",
    Effect.RUN_ERROR: "the model imports, then fails when it runs",
    Effect.WRONG_OUTPUT: "no error, but the outputs are wrong",
    Effect.MISSING_OUTPUT: "the model imports, but an output is missing",
    Effect.SLOW: "the outputs are right, but come slowly",
    Effect.NONE: "",
}


@dataclass(frozen=True)
class Finding:
    """One cause, with every node that shares it."""

    rule: str
    severity: Severity
    message: str
    nodes: tuple[str, ...] = ()
    effect: Effect = Effect.NONE
    unity_message: str | None = None
    fixable: bool = False
    advice: str = ""
    """The next step, where `convert` is not enough."""
    fixed_in: str | None = None
    """The first later release that is free of it."""

    def as_json(self) -> Json:
        return {
            "rule": self.rule,
            "severity": self.severity,
            "message": self.message,
            "nodes": list(self.nodes),
            "effect": self.effect,
            "unity_message": self.unity_message,
            "fixable": self.fixable,
            "advice": self.advice,
            "fixed_in": self.fixed_in,
        }


def verdict_of(severities: Iterable[Severity]) -> Verdict:
    found = set(severities)
    return Verdict.BROKEN if Severity.ERROR in found else Verdict.RISKY if Severity.WARNING in found else Verdict.OK
