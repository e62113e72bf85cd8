"""The terminal report of `convert`."""

from typing import Any

from ..checks.findings import Severity
from ..checks.text import counted, first_few
from .convert_file import Order, Outcome
from .origin_report import say_origin
from .terminal import file_size, say, say_finding

_NOTES_SHOWN = ("backend-not-measured", "release-not-measured", "unity-layout-changed")


def print_outcome(order: Order, outcome: Outcome) -> None:
    targets = " and ".join(target.name for target in order.wishes.targets)
    say(f"for {targets}", label=f"{order.path} ", style="bold", hang=2)
    if outcome.origin:
        say_origin(outcome.origin)
    if outcome.status != "failed":
        _print_rewrites(outcome)
    for finding in outcome.findings:
        if finding.severity is not Severity.NOTE or finding.rule in _NOTES_SHOWN:
            say()
            say_finding(finding)
    say()
    if outcome.status == "failed":
        say(f"{outcome.reason}. Nothing was written.", label="failed: ", style="failed")
    elif outcome.status == "unchanged":
        state = "there is nothing to repair" if outcome.output is None else f"copied to {outcome.output}"
        say(state, label="unchanged: ", style="unchanged")
    else:
        _print_result(outcome)


def _print_rewrites(outcome: Outcome) -> None:
    if outcome.rewrites:
        say()
        say(label="Rewrites", style="bold")
    for rewrite in outcome.rewrites:
        say(("LOSSY: " if rewrite.lossy else "") + rewrite.summary, label="  - ")
        details = [f"cures {rewrite.rule}"] if rewrite.rule else []
        if nodes := list(dict.fromkeys(rewrite.nodes)):
            details.append(f"at {first_few(nodes, most=2)}")
        if details:
            say(" ".join(details), label="    ")


def _print_result(outcome: Outcome) -> None:
    if outcome.verification:
        say(_verified(outcome.verification), label="verified: ", style="bold")
    nodes = f"{outcome.nodes['before']:,} -> {counted(outcome.nodes['after'], 'node')}"
    say(
        f"{nodes}, {file_size(outcome.size['before'])} -> {file_size(outcome.size['after'])}",
        label="size: ",
        style="bold",
    )
    if outcome.backup:
        say(str(outcome.backup), label="backup: ", style="bold", wrap=False)
    written = str(outcome.output) if outcome.output else "dry run, so nothing was written"
    say(written, label="converted: ", style="converted", wrap=False)


def _verified(verification: dict[str, Any]) -> str:
    sizes = ", ".join(map(str, verification["batch_sizes"]))
    where = f"onnxruntime on {' and '.join(verification['providers'])}, batch size {sizes}"
    if verification["verdict"] == "match":
        return f"the outputs match, the largest difference is {verification['max_abs']:.2g} ({where})"
    return f"the lossy rewrites change the outputs: {verification['reason']} ({where})"
