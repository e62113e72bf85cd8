"""The `mlcheck` command."""

import gc
import io
import itertools
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from ..api import ExitCode, MlcheckError
from ..api.pool import exit_on_sigterm
from ..api.results import json_report
from ..checks.aliases import Json
from ..checks.text import printable
from .commands import LazyCommands
from .reports.json_text import print_json
from .reports.terminal import complain

_EMPTY_REPORTS: dict[str | None, Json] = {
    "compare": {"verdict": None, "outputs": [], "first_divergence": None},
    "explain": {"rules": []},
}


class _LogToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)


@contextmanager
def _reporting_os_errors() -> Iterator[None]:
    """One message for an OSError. `api` reports its own, so this is mostly a full or closed stdout."""
    try:
        yield
    except OSError as error:
        if os.environ.get("MLCHECK_DEBUG") and error.filename:
            raise
        with suppress(OSError):
            complain(f"cannot {f'use {error.filename}' if error.filename else 'write the report'}: {error.strerror}")
        # Python flushes stdout as it exits, which would fail again.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(ExitCode.UNUSABLE) from error


class Commands(click.Group):
    """Turns an error into one message, a JSON report if that was asked for, and exit code 2."""

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        if sys.stdout is None:
            complain("cannot write the report: stdout is closed")
            raise SystemExit(ExitCode.UNUSABLE)
        gc.set_threshold(50_000)  # Python would otherwise spend much of a short run looking for garbage among imports.
        return super().main(*arguments, **keywords)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _reporting_os_errors():  # --help and --version print while they are parsed.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _reporting_os_errors():
            return self._invoke(ctx)

    def _invoke(self, ctx: click.Context) -> object:
        arguments = [argument.lower() for argument in ctx.args]
        try:
            return super().invoke(ctx)
        except (click.UsageError, MlcheckError) as error:
            message = error.format_message() if isinstance(error, click.UsageError) else str(error)
            if "--format=json" in arguments or ("--format", "json") in itertools.pairwise(arguments):
                print_json(json_report({"error": message, **_EMPTY_REPORTS.get(ctx.invoked_subcommand, {})}))
            if isinstance(error, click.UsageError):
                raise
            complain(message)
            ctx.exit(ExitCode.UNUSABLE)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=Commands,
    commands=LazyCommands("inspect", "convert", "compare", "check", "csharp", "targets", "explain"),
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="""\b
Examples:
  mlcheck inspect policy.onnx
  mlcheck convert policy.onnx --target sentis-2.1

Exit codes: 0 fine; 1 broken, unrepaired or different; 2 wrong usage or an unreadable input.""",
)
@click.version_option(package_name="mlcheck")
@click.pass_context
def main(context: click.Context) -> None:
    """Say what Unity will do with an ONNX model, and repair it."""
    # A Windows pipe cannot encode every name that a model may hold.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        exit_on_sigterm()
    log, handler = logging.getLogger("mlcheck"), _LogToStderr()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    context.call_on_close(lambda: log.removeHandler(handler))
