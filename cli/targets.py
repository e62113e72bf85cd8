"""`mlcheck targets`."""

import click

from ..checks.releases import Release, agents_releases, releases
from . import options
from .terminal import say, say_rows


@click.command(
    epilog="""\b
Examples:
  mlcheck targets
  mlcheck targets --format json"""
)
@options.format_option()
def targets(output_format: str) -> None:
    """List the releases that --target takes."""
    if output_format == "json":
        agents = [{"target": known.name, **vars(known)} for known in agents_releases()]
        options.print_json({"targets": [_entry(release) for release in releases()], "ml_agents": agents})
        return
    for package in dict.fromkeys(release.package for release in releases()):
        say(label=package, style="bold")
        rows = [
            [release.name, _evidence(release), ", ".join(_used_by(release))]
            for release in releases()
            if release.package == package
        ]
        say_rows([["TARGET", "FACTS", "USED BY ML-AGENTS"], *rows])
        say()
    say("sentis-2.1 is the newest release of that line, and inference-engine-2.2 is the same as sentis-2.2.")
    say(
        "ml-agents-3.0.0 is the runtime that this package asks for, plus the checks of its loader. "
        "A question mark says that the pairing is assumed."
    )


def _evidence(release: Release) -> str:
    return {"nearest": f"as {release.behaves_as}", "changelog": "changelog only"}.get(release.evidence, "measured")


def _used_by(release: Release) -> list[str]:
    return [known.version + "?" * known.runtime_assumed for known in agents_releases() if known.runtime == release.name]


def _entry(release: Release) -> dict[str, object]:
    agents = [known.name for known in agents_releases() if known.runtime == release.name]
    return {"target": release.name, **vars(release), "measured": release.evidence == "measured", "ml_agents": agents}
