"""One run of `mlcheck check` over a project, from its packages to its findings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..checks.config import Config
from ..checks.findings import Severity, Verdict, verdict_of
from ..checks.releases import Target, resolve_target
from ..checks.rules.project import files
from ..checks.rules.project.declare import Located
from ..checks.unity import review
from ..checks.unity.assets import Assets
from ..checks.unity.casting import Cast, cast_agent
from ..checks.unity.documents import Place
from ..checks.unity.packages import MANIFEST, Packages
from ..checks.unity.project import relative_name
from ..checks.unity.runtime import InUse, releases_in_use, under_ml_agents
from ..checks.unity.survey import survey_project
from .check_models import CheckedModel, check_models, model_findings
from .options import Exit, fails


@dataclass(frozen=True)
class Settings:
    """The command line, with mlcheck.toml filling its gaps."""

    root: Path
    repository: Path
    config: Config
    target_names: tuple[str, ...]
    targets_from: str
    backend: str
    fail_on: str
    jobs: int | None

    def shown(self, path: Path) -> str:
        return relative_name(path, self.repository)


@dataclass(frozen=True)
class Checked:
    in_use: InUse
    targets: list[Target]
    models: list[CheckedModel]
    casts: list[Cast]
    findings: list[Located]

    @property
    def verdict(self) -> Verdict:
        return verdict_of(located.finding.severity for located in self.findings)

    def exit_code(self, fail_on: str) -> Exit:
        errors = {located.finding.rule for located in self.findings if located.finding.severity is Severity.ERROR}
        if errors & {files.UNREADABLE_MODEL, files.RUNTIME_UNKNOWN}:
            return Exit.UNUSABLE
        return Exit.FOUND if fails([self.verdict], fail_on) else Exit.FINE


def check_project(settings: Settings) -> Checked:
    named = [resolve_target(name) for name in settings.target_names]
    packages = Packages(settings.root)
    in_use = releases_in_use(packages)
    assets = Assets([settings.root / "Assets", *packages.embedded_folders], packages.linked_folders)
    survey = survey_project(assets, settings.config.excludes)

    targets = named or ([in_use.target] if in_use.target else [])
    if survey.agents or (in_use.target and in_use.target.agents):
        targets = [under_ml_agents(target, in_use) for target in targets]
    targets = list(dict.fromkeys(replace(target, backend=settings.backend) for target in targets))

    models = check_models(survey, targets, settings.config, settings.jobs)
    interfaces = {model.path: model.interface for model in models if model.interface}
    casts = [cast_agent(agent, survey, interfaces) for agent in survey.agents]
    findings = [
        *_package_findings(Place(settings.root / MANIFEST), in_use, targets, models),
        *review.file_findings(survey.problems),
        *review.agent_findings(casts, targets),
        *(located for model in models for located in model_findings(model)),
    ]
    kept = (located for located in findings if not settings.config.ignores(located.finding.rule, located.place.path))
    return Checked(in_use, targets, models, casts, review.merged(kept))


def _package_findings(
    manifest: Place, in_use: InUse, targets: list[Target], models: list[CheckedModel]
) -> Iterator[Located]:
    if not targets:
        uses_models = any(model.is_referenced and model.inspection for model in models)
        yield from files.runtime_unknown(manifest, in_use.packages, uses_models)
    for target in targets:
        yield from files.sentis_namespace_gone(manifest, target)
