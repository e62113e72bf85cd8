"""`mlcheck convert`."""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

from ..checks.errors import InputError
from ..checks.releases import resolve_target
from ..checks.text import counted
from ..converters.checkpoints.formats import identify
from ..converters.policies.options import PolicyOptions
from ..converters.request import Wishes
from . import options
from .convert_file import Order, Outcome, convert_file
from .convert_report import print_outcome
from .discovery import Found, find_models
from .jobs import run_each
from .options import Exit
from .policy_options import PolicyCommand, policy_options
from .targets_in_use import default_targets
from .terminal import complain, say


@click.command(
    cls=PolicyCommand,
    epilog="""\b
Examples:
  mlcheck convert policy.onnx -t sentis-2.1   # policy.sentis-2.1.onnx
  mlcheck convert Assets/Models --in-place    # for the project's runtime
  mlcheck convert policy.onnx -t barracuda-3.0 -t sentis-2.1 -o both.onnx
  mlcheck convert policy.onnx -t sentis-2.1 --random mean --dry-run
  mlcheck convert ppo.zip -t ml-agents-3.0.0 --ml-agents -o agent.onnx""",
)
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@options.target_option
@click.option("-o", "--output", type=click.Path(path_type=Path, dir_okay=False), help="Write this file.")
@click.option("--output-dir", type=click.Path(path_type=Path, file_okay=False), help="Write into this folder.")
@click.option("--in-place", is_flag=True, help="Replace the model, keep its .meta file, and leave a backup.")
@click.option("--force", is_flag=True, help="Overwrite an existing output.")
@click.option("--dry-run", is_flag=True, help="List and verify the rewrites, but write nothing.")
@click.option(
    "--random",
    type=click.Choice(["keep", "identity", "mean"], case_sensitive=False),
    default="keep",
    help="Keep sampling (default), turn Random*Like into Identity, or make the policy deterministic.",
)
@click.option("--simplify", is_flag=True, help="Fold and simplify with onnxsim first.")
@click.option("--allow-lossy", is_flag=True, help="Allow rewrites that approximate, or change behaviour.")
@click.option("--outputs", metavar="NAME,...", default="", help="Cut the graph at these values.")
@options.provider_option
@options.backend_option
@options.format_option()
@options.jobs_option
@policy_options
def convert(
    paths: tuple[Path, ...],
    target_names: tuple[str, ...],
    output: Path | None,
    output_dir: Path | None,
    in_place: bool,
    force: bool,
    dry_run: bool,
    random: str,
    simplify: bool,
    allow_lossy: bool,
    outputs: str,
    providers: tuple[str, ...],
    backend: str | None,
    output_format: str,
    jobs: int | None,
    reading: PolicyOptions,
) -> None:
    """Repair a model for a release, verify it, and write it.

    PATHS are models, checkpoints, or folders to search; with none, the current folder is searched. Several targets
    give one file that works on all of them.
    """
    if sum(map(bool, (output, output_dir, in_place))) > 1:
        raise click.UsageError("choose one of --output, --output-dir and --in-place")
    named = [resolve_target(name, backend or "cpu") for name in target_names]
    if output and len(paths) == 1 and identify(paths[0]):
        models = [Found(paths[0])]  # The folder of an ML-Agents run then stands for its checkpoint.
    else:
        models = find_models(paths, checkpoints=not in_place, trust_code=reading.trust_code)
    if output and len(models) > 1:
        raise click.UsageError(f"--output takes one model, not {len(models)}: use --output-dir")
    kept = [name.strip() for name in outputs.split(",") if name.strip()]
    wishes = Wishes(named, random, simplify, allow_lossy, reading.input_shape, kept, providers)

    orders = []
    for found in models:
        targets = named or default_targets(found.path, backend)
        if not targets:
            raise InputError(f"{found.path} is in no Unity project: name a release, such as --target sentis-2.1")
        suffix = "+".join(name.strip().lower() for name in target_names or [target.name for target in targets])
        destination = None if in_place else output or _destination(found, suffix, output_dir)
        copies = bool(output or output_dir)
        orders.append(Order(found.path, replace(wishes, targets=targets), destination, copies, force, dry_run, reading))
    _refuse_collisions(orders)

    results = list(zip(orders, run_each(convert_file, orders, jobs), strict=True))
    if output_format == "json":
        options.print_json({"dry_run": dry_run, "models": [_entry(order, result) for order, result in results]})
    else:
        _print(results)
    if any(isinstance(result, InputError) for _, result in results):
        raise SystemExit(Exit.UNUSABLE)
    raise SystemExit(Exit.FOUND if any(_status(result) == "failed" for _, result in results) else Exit.FINE)


def _destination(found: Found, suffix: str, output_dir: Path | None) -> Path:
    if found.path.is_dir():  # RLlib's checkpoints, which may be named as `.`
        folder = found.path.resolve()
        return (folder.parent if output_dir is None else output_dir / found.subfolder) / f"{folder.name}.{suffix}.onnx"
    folder = found.path.parent if output_dir is None else output_dir / found.subfolder
    stem = re.sub(rf"\.{re.escape(suffix)}$", "", found.path.stem) if output_dir else found.path.stem
    return folder / f"{stem}.{suffix}.onnx"


def _refuse_collisions(orders: list[Order]) -> None:
    """Not even --force lets one result replace another result, or an input."""
    inputs = {os.path.realpath(order.path) for order in orders}
    written: dict[str, Path] = {}
    for order in orders:
        if order.destination is None:
            continue
        real = os.path.realpath(order.destination)
        if real in inputs:
            raise InputError(f"{order.destination} is also an input: use --in-place to replace a model")
        if (other := written.setdefault(real.casefold(), order.path)) != order.path:
            raise InputError(f"{other} and {order.path} would both be written to {order.destination}")


def _status(result: Outcome | InputError) -> str:
    return "failed" if isinstance(result, InputError) else result.status


def _entry(order: Order, result: Outcome | InputError) -> dict[str, object]:
    error = str(result) if isinstance(result, InputError) else None
    outcome = Outcome("failed", reason=error) if isinstance(result, InputError) else result
    targets = [target.name for target in order.wishes.targets]
    return {"path": str(order.path), "error": error, "targets": targets, **outcome.as_json()}


def _print(results: list[tuple[Order, Outcome | InputError]]) -> None:
    for index, (order, result) in enumerate(results):
        if index:
            say()
        if isinstance(result, InputError):
            complain(f"{order.path}: {result}")
        else:
            print_outcome(order, result)
    if len(results) > 1:
        tally = Counter(_status(result) for _, result in results)
        say()
        totals = ", ".join(f"{count} {status}" for status, count in tally.most_common())
        say(totals, label=f"{counted(len(results), 'model')}: ", style="bold")
