"""Judging the models of a Unity project."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..checks.config import Config
from ..checks.errors import InputError
from ..checks.findings import Severity
from ..checks.releases import Target
from ..checks.rules.project import files
from ..checks.rules.project.declare import Located
from ..checks.unity.casting import interface_of
from ..checks.unity.documents import Place
from ..checks.unity.pairing import Interface
from ..checks.unity.project import MODEL_SUFFIXES
from ..checks.unity.survey import Survey
from .inspection import Inspection, Judgement, inspect_model
from .jobs import run_each


@dataclass(frozen=True)
class CheckedModel:
    path: Path
    is_referenced: bool
    drives_agent: bool
    inspection: Inspection | None = None
    interface: Interface | None = None
    error: str | None = None

    @property
    def judgements(self) -> list[Judgement]:
        return self.inspection.targets if self.inspection else []


def check_models(survey: Survey, targets: Sequence[Target], config: Config, jobs: int | None) -> list[CheckedModel]:
    """The project's own models, and those of its `file:` packages that it uses."""
    assets = survey.assets
    own = set(assets.own(*MODEL_SUFFIXES))
    assigned = {assets.existing(agent.setup.model_guid) for agent in survey.agents}
    models = [
        CheckedModel(path, path in assigned or survey.is_referenced(path), path in assigned)
        for path in assets.all(*MODEL_SUFFIXES)
        if (path in own or path in assigned or assets.guids.get(path) in survey.held) and not config.excludes(path)
    ]
    readable = [model for model in models if model.path.suffix.lower() == ".onnx"]
    checked = {
        model.path: replace(model, error=str(result)) if isinstance(result, InputError) else result
        for model, result in zip(readable, run_each(partial(_check, targets), readable, jobs), strict=True)
    }
    return [checked.get(model.path, model) for model in models]


def model_findings(model: CheckedModel) -> Iterator[Located]:
    place = Place(model.path)
    faults = [
        Located(finding, place, targets=(judgement.target,))
        for judgement in model.judgements
        for finding in judgement.findings
        if finding.severity is not Severity.NOTE
    ]
    if model.error:
        yield from files.unreadable_model(place, model.error, model.is_referenced)
    elif model.inspection is None:
        yield from files.model_not_checked(place)
    elif model.is_referenced:
        yield from faults
    else:
        yield from files.unreferenced_model(place, [fault.finding for fault in faults])


def _check(targets: Sequence[Target], model: CheckedModel) -> CheckedModel:
    from ..checks.agent_model import AgentModel
    from ..checks.graph import Graph
    from ..checks.model_file import read_model

    file = read_model(model.path)
    agent_model = AgentModel(Graph(file.proto, file.folder))
    if not model.drives_agent and not agent_model.is_meant_for_agents:
        # The game runs this model by itself, so ML-Agents' loader never sees it.
        targets = [replace(target, agents=None) for target in targets]
    return replace(model, inspection=inspect_model(file, targets), interface=interface_of(agent_model))
