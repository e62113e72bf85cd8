"""The report of `mlcheck check` as JSON. Every other format is made from it."""

from collections.abc import Sequence
from dataclasses import asdict

from ..checks.releases import Target
from ..checks.rules.project.declare import Located
from ..checks.unity.casting import Cast
from ..checks.unity.documents import Place
from .check_fix import Fix
from .check_models import CheckedModel
from .check_project import Checked, Settings
from .check_wording import Json
from .options import Exit


def as_json(checked: Checked, settings: Settings, fixes: Sequence[Fix], dry_run: bool) -> Json:
    first = next(iter(checked.targets), None)
    return {
        "project": settings.shown(settings.root),
        "config": settings.config.path and settings.shown(settings.config.path),
        "packages": [
            {"name": package.name, "version": package.version, "source": package.source, "assumed": package.assumed}
            for package in checked.in_use.packages
        ],
        "target": first and first.release.name,
        "ml_agents": first and first.agents and first.agents.version,
        "targets": [_label(target) for target in checked.targets],
        "targets_from": settings.targets_from,
        "backend": settings.backend,
        "fail_on": settings.fail_on,
        "verdict": checked.verdict,
        "passed": checked.exit_code(settings.fail_on) is Exit.FINE,
        "models": [_model(model, settings) for model in checked.models],
        "agents": [_agent(cast, settings) for cast in checked.casts],
        "findings": [_finding(located, settings) for located in checked.findings],
        "fixes": [_fix(fix, settings, dry_run) for fix in fixes],
    }


def _label(target: Target) -> str:
    return f"{target.name} on {target.release.name}" if target.agents else target.name


def _place(place: Place, settings: Settings) -> Json:
    return {"path": settings.shown(place.path), "line": place.line}


def _model(model: CheckedModel, settings: Settings) -> Json:
    described = model.inspection.as_json() if model.inspection else {"targets": []}
    return {"path": settings.shown(model.path), "error": model.error, "referenced": model.is_referenced, **described}


def _agent(cast: Cast, settings: Settings) -> Json:
    return {
        **_place(cast.agent.entry, settings),
        "name": cast.agent.name,
        "behavior": cast.setup.behavior,
        "model": cast.model and settings.shown(cast.model),
        "verdict": cast.pairing.fit,
        "reason": cast.pairing.reason,
        "active": cast.agent.active,
        "behavior_type": cast.setup.behavior_type.value,
        "inference_device": cast.setup.device.value,
        "comparison": [vars(row) for row in cast.pairing.rows],
    }


def _finding(located: Located, settings: Settings) -> Json:
    return {
        **located.finding.as_json(),
        **_place(located.place, settings),
        "also": [_place(place, settings) for place in located.also],
        "agents": len(located.agents),
        "targets": [_label(target) for target in located.targets],
        "comparison": [vars(row) for row in located.comparison],
    }


def _fix(fix: Fix, settings: Settings, dry_run: bool) -> Json:
    return {
        **asdict(fix),
        "path": settings.shown(fix.path),
        "backup": fix.backup and settings.shown(fix.backup),
        "applied": not dry_run and fix.error is None,
    }
