"""`mlcheck inspect`."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import click

from ..checks.errors import InputError
from ..checks.findings import Verdict
from ..checks.releases import Target, described_targets, resolve_target
from ..checks.text import counted
from ..converters.policies.options import PolicyOptions
from . import options
from .discovery import find_models
from .html import print_page
from .inspect_report import print_inspection
from .inspection import Inspection, inspect_model
from .jobs import run_each
from .options import Exit
from .policy_options import PolicyCommand, policy_options
from .release_table import causes, operator_support, stretches
from .sources import Source
from .targets_in_use import default_targets
from .terminal import complain, say


@dataclass(frozen=True)
class Request:
    path: Path
    targets: list[Target]
    """Empty for all releases, as a table."""
    backend: str
    reading: PolicyOptions

    @property
    def source(self) -> list[str]:
        return [str(self.path), *self.reading.as_words()]


@click.command(
    cls=PolicyCommand,
    epilog="""\b
Examples:
  mlcheck inspect policy.onnx   # every release, as a table
  mlcheck inspect policy.onnx --target sentis-2.1
  mlcheck inspect Assets -t ml-agents-3.0.0 --format json""",
)
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@options.target_option
@options.backend_option
@options.fail_on_option
@options.format_option("html")
@options.jobs_option
@policy_options
def inspect(
    paths: tuple[Path, ...],
    target_names: tuple[str, ...],
    backend: str | None,
    fail_on: str | None,
    output_format: str,
    jobs: int | None,
    reading: PolicyOptions,
) -> None:
    """Say what each release will do with a model.

    PATHS are models, checkpoints, or folders to search; with none, the current folder is searched.
    """
    named = [resolve_target(name, backend or "cpu") for name in target_names]
    requests = [
        Request(found.path, named or default_targets(found.path, backend), backend or "cpu", reading)
        for found in find_models(paths, trust_code=reading.trust_code)
    ]
    results = list(zip(requests, run_each(_inspect, requests, jobs), strict=True))
    if output_format == "json":
        options.print_json({"models": [_entry(request.path, result) for request, result in results]})
    elif output_format == "html":
        print_page("inspect", models=[_page_entry(request, result) for request, result in results])
    else:
        _print(results)
    if any(isinstance(result, InputError) for _, result in results):
        raise SystemExit(Exit.UNUSABLE)
    raise SystemExit(Exit.FOUND if options.fails(_verdicts(results), fail_on) else Exit.FINE)


def _inspect(request: Request) -> Inspection:
    targets = request.targets or described_targets(request.backend)
    models = Source(request.path).load_for_each(request.reading, targets)
    inspections = [inspect_model(file, some) for some, file, _ in models]
    judgements = [judgement for inspection in inspections for judgement in inspection.targets]
    _, _, built = models[-1]
    around = {node: near for inspection in inspections for node, near in inspection.neighbourhoods.items()}
    return replace(inspections[-1], targets=judgements, neighbourhoods=around, origin=built and built.origin)


def _entry(path: Path, result: Inspection | InputError) -> dict[str, object]:
    if isinstance(result, InputError):
        return {"path": str(path), "error": str(result), "targets": []}
    return {"path": str(path), "error": None, **result.as_json()}


def _page_entry(request: Request, result: Inspection | InputError) -> dict[str, object]:
    entry = _entry(request.path, result)
    if isinstance(result, InputError):
        return entry
    merged = {"stretches": stretches(result.targets), "causes": causes(request.source, result.targets)}
    return {**entry, **merged, "support": operator_support(result)}


def _verdicts(results: list[tuple[Request, Inspection | InputError]]) -> list[Verdict]:
    """The verdicts that were asked for. A table of all releases is information, not a test."""
    asked = [result for request, result in results if request.targets and isinstance(result, Inspection)]
    return [judgement.verdict for inspection in asked for judgement in inspection.targets]


def _print(results: list[tuple[Request, Inspection | InputError]]) -> None:
    for index, (request, result) in enumerate(results):
        if index:
            say()
        if isinstance(result, InputError):
            complain(f"{request.path}: {result}")
        else:
            print_inspection(request.source, result, as_table=not request.targets)
    if len(results) > 1 and (tally := Counter[str](_verdicts(results))):
        tally["unreadable"] = sum(isinstance(result, InputError) for _, result in results)
        say()
        totals = ", ".join(f"{count} {verdict}" for verdict, count in tally.most_common() if count)
        say(totals, label=f"{counted(len(results), 'model')}: ", style="bold")
