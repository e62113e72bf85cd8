"""`mlcheck compare`."""

import math
from dataclasses import replace
from pathlib import Path

import click

from ..checks import limits
from ..checks.errors import InputError
from ..checks.parity.settings import ATOL, RTOL, Settings
from ..checks.releases import Target, resolve_target
from ..converters.policies.options import PolicyOptions
from . import options
from .compare_files import Order, compare_files
from .compare_report import print_comparison, print_comparison_page
from .jobs import run_each
from .options import Exit
from .policy_options import PolicyCommand, policy_options
from .targets_in_use import default_targets

_FILE = click.Path(path_type=Path, readable=False)


def _parse_tolerance(context: click.Context, option: click.Parameter, typed: float) -> float:
    if not 0 <= typed < math.inf:
        raise click.BadParameter("it must be a finite number, 0 or more")
    return typed


@click.command(
    cls=PolicyCommand,
    epilog="""\b
Examples:
  mlcheck compare policy.onnx policy.sentis-2.1.onnx
  mlcheck compare policy.onnx --provider cpu --provider cuda
  mlcheck compare old.onnx new.onnx --inputs ExpertHallway.demo
  mlcheck compare policy.onnx -t sentis-2.1 --save-reference reference.json
  mlcheck compare policy.onnx --against from-unity.json""",
)
@click.argument("a", type=_FILE)
@click.argument("b", type=_FILE, required=False)
@options.provider_option
@click.option("--tf32", is_flag=True, help="Let CUDA multiply in TF32, which is faster and less exact.")
@click.option("--inputs", type=_FILE, help="An .npz file or an ML-Agents recording (.demo). Default: seeded inputs.")
@click.option(
    "--batch",
    "batch_sizes",
    multiple=True,
    type=click.IntRange(1, limits.COMPARED_AGENTS),
    metavar="N",
    help="Agents that decide at once. Repeatable. Default: 1 and 8.",
)
@click.option(
    "--steps",
    type=click.IntRange(1, limits.COMPARED_STEPS),
    metavar="N",
    help="Steps to run. Default: all of --inputs, or 100 with memory and 20 without.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="For inputs, noise and resets.")
@click.option(
    "--map",
    "names_in_b",
    multiple=True,
    metavar="NAME_IN_A=NAME_IN_B",
    callback=options.parse_pairs,
    help="Pair an input or output with one that has another name in B. Repeatable.",
)
@click.option("--rtol", default=RTOL, callback=_parse_tolerance, help=f"Relative tolerance. Default: {RTOL}.")
@click.option("--atol", default=ATOL, callback=_parse_tolerance, help=f"Absolute tolerance. Default: {ATOL}.")
@click.option("--save-reference", type=_FILE, help="Write A's inputs and outputs as JSON, for a game to replay.")
@click.option("-t", "--target", metavar="TARGET", help="Whose layout --save-reference and a checkpoint's buffers use.")
@click.option("--force", is_flag=True, help="Overwrite an existing reference file.")
@click.option("--against", type=_FILE, help="Compare A with the outputs that a game saved in a reference file.")
@click.option(
    "--timeout",
    type=click.IntRange(min=1),
    default=limits.SECONDS_PER_FILE,
    metavar="SECONDS",
    help=f"When to give up. Default: {limits.SECONDS_PER_FILE}.",
)
@options.format_option("html")
@click.option("--jobs", type=click.IntRange(min=0), envvar="MLCHECK_JOBS", hidden=True)
@policy_options
def compare(
    a: Path,
    b: Path | None,
    providers: tuple[str, ...],
    tf32: bool,
    inputs: Path | None,
    batch_sizes: tuple[int, ...],
    steps: int | None,
    seed: int,
    names_in_b: dict[str, str],
    rtol: float,
    atol: float,
    save_reference: Path | None,
    target: str | None,
    force: bool,
    against: Path | None,
    timeout: int,
    output_format: str,
    jobs: int | None,
    reading: PolicyOptions,
) -> None:
    """Say whether two models, or two providers, act the same.

    A and B are ONNX files or checkpoints. Both get the same inputs and the same noise, and each carries its own memory.
    """
    # With --ml-agents, --state names what goes into the wrapper's memory. Otherwise it is for the rollout.
    state, reading = ({}, reading) if reading.ml_agents else (reading.state, replace(reading, state={}))
    if against and any((b, inputs, batch_sizes, steps, state, save_reference)):
        raise click.UsageError("--against takes one model, and its inputs come from the file")
    if names_in_b and b is None:
        raise click.UsageError("--map needs a second model")
    if save_reference and save_reference.resolve() in [path.resolve() for path in (a, b, inputs) if path]:
        raise InputError(f"{save_reference} is also an input: choose another name for the reference file")
    named = resolve_target(target) if target else None
    settings = Settings(providers, rtol, atol, tf32, inputs, batch_sizes, steps, state, seed)
    saving = (save_reference, named or _project_target(a)) if save_reference else None

    order = Order(a, b, settings, names_in_b, against, saving, force, reading, named)
    (report,) = run_each(compare_files, [order], jobs, timeout)
    if isinstance(report, InputError):
        if output_format == "json":
            options.print_json({"verdict": None, "error": str(report), "outputs": [], "first_divergence": None})
        raise report
    if output_format == "json":
        options.print_json(report)
    elif output_format == "html":
        print_comparison_page(report)
    else:
        print_comparison(report)
    raise SystemExit(Exit.FINE if report["verdict"] == "match" else Exit.FOUND)


def _project_target(model: Path) -> Target:
    targets = default_targets(model, None)
    if not targets:
        raise InputError("--save-reference needs a release for its layout, such as --target sentis-2.1")
    return targets[0]
