"""`mlcheck check`."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from ..checks.config import Config, read_config
from ..checks.errors import InputError
from ..checks.unity.project import absolute, enclosing_project, find_project, repository_of
from . import check_wording, options
from .check_report import print_report
from .check_wording import Json
from .html import print_page
from .targets_in_use import config_around


@click.command(
    epilog="""\b
Examples:
  mlcheck check                      # the project in or around this folder
  mlcheck check -t ml-agents-4.0.0   # what breaks if we upgrade?
  mlcheck check --diff               # what --fix would change
  mlcheck check --format sarif > mlcheck.sarif"""
)
@click.argument("project", default=".", type=click.Path(path_type=Path))
@options.target_option
@options.backend_option
@options.fail_on_option
@click.option("--fix", is_flag=True, help="Repair models in place, and set an Inference Device that throws to Default.")
@click.option("--diff", is_flag=True, help="Show what --fix would change, and change nothing.")
@click.option("--config", "config_path", type=click.Path(path_type=Path), help="Default: the nearest mlcheck.toml.")
@click.option("-v", "--verbose", is_flag=True, help="Show notes, and every agent's sensors beside its model's inputs.")
@options.format_option("github", "sarif", "junit", "markdown", "html")
@options.jobs_option
def check(
    project: Path,
    target_names: tuple[str, ...],
    backend: str | None,
    fail_on: str | None,
    fix: bool,
    diff: bool,
    config_path: Path | None,
    verbose: bool,
    output_format: str,
    jobs: int | None,
) -> None:
    """Check a Unity project's models and agents, as in CI.

    PROJECT is the project, a folder inside it or a folder above it. Unity is not needed.
    """
    from .check_fix import fix_project
    from .check_json import as_json
    from .check_project import Settings, check_project

    start = absolute(project)
    root, config = _locate(start, config_path)
    settings = Settings(
        root=root,
        repository=repository_of(root) or (start if root.is_relative_to(start) else root),
        config=config,
        target_names=target_names or config.targets,
        targets_from="--target" if target_names else "mlcheck.toml" if config.targets else "project",
        backend=backend or config.backend or "cpu",
        fail_on=fail_on or config.fail_on or "broken",
        jobs=jobs,
    )
    checked = check_project(settings)
    fixes = fix_project(checked, settings, dry_run=diff) if fix or diff else []
    if fixes and not diff:
        checked = check_project(settings)
    _print(as_json(checked, settings, fixes, dry_run=diff), output_format, verbose)
    raise SystemExit(checked.exit_code(settings.fail_on))


def _locate(start: Path, config_path: Path | None) -> tuple[Path, Config]:
    """The project and its settings. Either may lead to the other."""
    if not os.path.lexists(start):
        raise InputError(f"{start} does not exist")
    config = read_config(absolute(config_path)) if config_path else config_around(start)
    root = enclosing_project(start) or find_project(config.project or start)
    nearest = config if config_path else config_around(root)
    return root, nearest if nearest.path else config


def _print(report: Json, output_format: str, verbose: bool) -> None:
    from .ci_formats import github, junit, markdown, sarif

    if output_format == "text":
        print_report(report, verbose=verbose)
    elif output_format == "json":
        options.print_json(report)
    elif output_format == "html":
        print_page("check", report=report, wording=check_wording)
    else:
        module = {"github": github, "junit": junit, "markdown": markdown, "sarif": sarif}[output_format]
        click.echo(module.render(report).encode(), nl=False)
    if output_format == "github":
        github.write_job_summary(report)
    elif output_format in ("junit", "sarif"):
        # These go to a file, and the job's log should still say why it failed.
        with redirect_stdout(sys.stderr):
            print_report(report, verbose=verbose)
