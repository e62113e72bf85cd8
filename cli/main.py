"""The `mlcheck` command."""

import io
import sys

import click

from ..checks.errors import InputError
from .check import check
from .compare import compare
from .convert import convert
from .explain import explain
from .inspect import inspect
from .options import Exit
from .targets import targets
from .terminal import complain


class Commands(click.Group):
    """Turns bad input into one message and exit code 2."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except InputError as error:
            complain(str(error))
            ctx.exit(Exit.UNUSABLE)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=Commands,
    commands=[inspect, convert, compare, check, targets, explain],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="""\b
Examples:
  mlcheck inspect policy.onnx
  mlcheck convert policy.onnx --target sentis-2.1

Exit codes: 0 fine; 1 broken, unrepaired or different; 2 wrong usage or an unreadable input.""",
)
@click.version_option(package_name="mlcheck")
def main() -> None:
    """Say what Unity will do with an ONNX model, and repair it."""
    # A Windows pipe cannot encode every name that a model may hold.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
