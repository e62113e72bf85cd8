"""The `mlcheck` command."""

import click

from ..checks.errors import InputError
from ..checks.text import printable


class Commands(click.Group):
    """Turns bad input into one message and exit code 2."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"error: {printable(str(error))}", err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mlcheck")
def main() -> None:
    """Say what Unity will do with an ONNX model, and repair it."""
