"""Measures mlcheck beside other tools, and exits with 1 if a ratio is over its bound.

pip install -e ".[benchmarks,torch]"
python benchmarks/speed.py
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import click
from measure import Command, measure

TARGET = ("--target", "sentis-2.1")
HEAVY = ("onnx", "onnxruntime", "torch")
SHORT_RUNS = 5
"""Commands of about a second run this many times as often, because a busy moment can cover a whole run."""


@dataclass(frozen=True)
class Ratio:
    work: str
    ours: float
    theirs: float
    unit: str
    bound: float

    @property
    def holds(self) -> bool:
        return self.ours <= self.bound * self.theirs

    def __str__(self) -> str:
        figures = " / ".join(f"{figure:.{0 if self.unit == 'MB' else 2}f}" for figure in (self.ours, self.theirs))
        ratio = f"{self.ours / self.theirs:.2f}" + ("" if self.holds else " OVER")
        return f"| {self.work} | {figures} {self.unit} | {ratio} | {self.bound:g} |"


def inspect_ratios(size: str, repeats: int, overhead: float) -> Iterator[Ratio]:
    model = f"{size}.onnx"
    commands: dict[str, Command] = {
        "one": ["mlcheck", "inspect", model, *TARGET],
        "all": ["mlcheck", "inspect", model],
        "polygraphy": ["polygraphy", "inspect", "model", model],
    }
    mobile = [sys.executable, "-m", "onnxruntime.tools.check_onnx_model_mobile_usability", model]
    cost = measure(commands, SHORT_RUNS * repeats) | measure({"mobile": mobile}, repeats)
    one = cost["one"]
    yield Ratio(f"inspect, {size}: CPU time against Polygraphy", one.cpu, cost["polygraphy"].cpu, "s", 1.2)
    yield Ratio(
        f"inspect, {size}: CPU time against the mobile usability checker", one.cpu, cost["mobile"].cpu, "s", 0.5
    )
    yield Ratio(f"inspect, {size}: CPU time of all releases against one", cost["all"].cpu, one.cpu, "s", 1.5)
    if size == "large":
        memory = one.megabytes + overhead
        yield Ratio("inspect, large: peak memory against Polygraphy", memory, cost["polygraphy"].megabytes, "MB", 1.1)


def network_ratios(models: Iterable[Path], repeats: int) -> Iterator[Ratio]:
    for model in models:
        commands: dict[str, Command] = {
            "mlcheck": ["mlcheck", "inspect", str(model), *TARGET],
            "polygraphy": ["polygraphy", "inspect", "model", str(model)],
        }
        ours, theirs = measure(commands, SHORT_RUNS * repeats).values()
        yield Ratio(f"inspect, {model.name}: CPU time against Polygraphy", ours.cpu, theirs.cpu, "s", 1.5)


def convert_ratios(repeats: int, overhead: float) -> Iterator[Ratio]:
    commands: dict[str, Command] = {
        "mlcheck": ["mlcheck", "convert", "large.onnx", *TARGET, "-o", "converted.onnx", "--force", "--provider=cpu"],
        "onnxsim": [sys.executable, "-m", "onnxsim", "large.onnx", "simplified.onnx"],
    }
    ours, theirs = measure(commands, repeats).values()
    yield Ratio("convert, large: wall time against onnxsim", ours.wall, theirs.wall, "s", 0.5)
    yield Ratio("convert, large: peak memory against onnxsim", ours.megabytes + overhead, theirs.megabytes, "MB", 1)


def scaling_ratios(repeats: int) -> Iterator[Ratio]:
    jobs = {
        "inspect, 30,000 nodes against 3,000": ["inspect", "nodes{}.onnx"],
        "convert, 30,000 nodes against 3,000": ["convert", "nodes{}.onnx", *TARGET, "--dry-run"],
        "inspect, all releases, 500 distinct findings against 50": ["inspect", "findings{}.onnx"],
        "inspect, 400 models against 40": ["inspect", "models{}", *TARGET],
        "check, 50,000 scene objects against 5,000": ["check", "objects{}"],
    }
    for work, words in jobs.items():
        commands: dict[str, Command] = {scale: ["mlcheck", *(w.format(scale) for w in words)] for scale in ("1", "10")}
        once, tenfold = measure(commands, repeats).values()
        yield Ratio(f"{work}: CPU time", tenfold.cpu, once.cpu, "s", 12)


def heavy_imports(command: str) -> list[str]:
    traced = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    log = subprocess.run(["mlcheck", command], capture_output=True, text=True, env=traced, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    return [name for name in HEAVY if name in loaded]


@click.command(help=__doc__)
@click.option("--repeats", default=3, help="Runs of each command, of which the median counts.")
@click.option(
    "--only", type=click.Choice(["inspect", "networks", "convert", "scaling"]), help="Measure only this part."
)
@click.argument("networks", nargs=-1, type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(repeats: int, only: str | None, networks: tuple[Path, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # In another process, because a child starts with its parent's peak memory.
        subprocess.run([sys.executable, "-m", "mlcheck.fixtures.workloads", folder], check=True)
        os.chdir(folder)
        # mlcheck works in a child process. The parent, which waits, is as large as one that prints the help.
        overhead = measure({"help": ["mlcheck", "--help"]}, 1)["help"].megabytes
        parts = {
            "inspect": (r for size in ("small", "large") for r in inspect_ratios(size, repeats, overhead)),
            "networks": network_ratios(networks, repeats),
            "convert": convert_ratios(repeats, overhead),
            "scaling": scaling_ratios(repeats),
        }
        # onnxsim and the mobile usability checker import torch where they find it, which takes seconds.
        click.echo(f"torch is {'installed' if find_spec('torch') else 'not installed'}.\n")
        click.echo("| Work | Measured | Ratio | Bound |\n|---|---|---|---|")
        all_hold = True
        for ratio in (ratio for name, part in parts.items() if only in (None, name) for ratio in part):
            click.echo(ratio)
            all_hold &= ratio.holds
    loaded = [name for command in ("--help", "targets", "explain") for name in heavy_imports(command)]
    click.echo(f"\nOf {', '.join(HEAVY)}, the commands --help, targets and explain load: {', '.join(loaded) or 'none'}")
    raise SystemExit(0 if all_hold and not loaded else 1)


if __name__ == "__main__":
    main()
