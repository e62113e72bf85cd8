"""From a path to a model, for every command that takes one."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..checks.errors import InputError
from ..checks.releases import Target
from ..converters.checkpoints.formats import Format, identify
from ..converters.policies.options import PolicyOptions

if TYPE_CHECKING:
    from ..checks.model_file import ModelFile
    from ..converters.policies.build import Built
    from ..converters.policies.policy import Policy

    Served = tuple[list[Target], ModelFile, Built | None]

_ONNX = "an ONNX policy"


class Source:
    """An ONNX file as it is, or a policy from which a model is built: a checkpoint, or an ONNX file to wrap."""

    def __init__(self, path: Path) -> None:
        self._path, self._format = path, identify(path)
        self._file: ModelFile | None = None

    def needs_building(self, options: PolicyOptions) -> bool:
        if self._format:
            return True
        return options.ml_agents and "version_number" not in {put.name for put in self.file().proto.graph.output}

    def reads_shapes(self, options: PolicyOptions) -> bool:
        """Whether `--input-shape` tells it shapes that it lacks. Elsewhere that option pins sizes."""
        knows_shapes = self._format in (Format.SB3, Format.RLLIB) and not options.factory
        return self.needs_building(options) and not knows_shapes

    def file(self) -> ModelFile:
        from ..checks.model_file import read_model

        if self._path.suffix.lower() == ".pkl":
            raise InputError("this is only part of a checkpoint: name RLlib's folder, or pass it as --vecnormalize")
        self._file = self._file or read_model(self._path)
        return self._file

    def load(self, options: PolicyOptions, targets: Sequence[Target] = ()) -> tuple[ModelFile, Built | None]:
        """The one model for all of `targets`."""
        (_, file, built), *others = self.load_for_each(options, targets)
        if others:
            raise InputError(
                "ML-Agents lays out buffer sensors differently under Barracuda and under Sentis, "
                "so one file cannot serve both: convert for each on its own"
            )
        return file, built

    def load_for_each(self, options: PolicyOptions, targets: Sequence[Target]) -> list[Served]:
        """Runs of `targets` that get the same model, with that model."""
        if not self.needs_building(options):
            described = "a model that has ML-Agents' interface" if options.ml_agents else f"{_ONNX} without --ml-agents"
            options.allow_only(source=described)
            return [(list(targets), self.file(), None)]

        # A factory or a checkpoint's own code may print, and stdout is for the report.
        with redirect_stdout(sys.stderr):
            return self._build_for_each(options, targets)

    def _build_for_each(self, options: PolicyOptions, targets: Sequence[Target]) -> list[Served]:
        from ..converters.policies.build import build_model

        if self._format is Format.ML_AGENTS and not options.factory:
            options = replace(options, ml_agents=True)
        policy = self._policy(options)
        has_buffers = any(observation.is_buffer for observation in policy.observations)
        runs = itertools.groupby(targets, lambda target: has_buffers and target.has("agent-scrambles-buffers"))
        models = []
        for scrambles, run in [(scrambles, list(run)) for scrambles, run in runs] or [(False, [])]:
            kind = self._format.value if self._format else _ONNX
            built = build_model(policy, options, kind, scrambles_buffers=scrambles)
            models.append((run, built.file, built))
        return models

    def _policy(self, options: PolicyOptions) -> Policy:
        from ..converters.checkpoints.load import FOREIGN_OPTIONS, load_policy
        from ..converters.checkpoints.normalizers import attach_normalizer
        from ..converters.policies.roles import onnx_policy

        if self._format:
            return load_policy(self._path, self._format, options)
        options.allow_only(*FOREIGN_OPTIONS, source=_ONNX)
        policy = onnx_policy(self.file().embed_weights(), options)
        attach_normalizer(policy, options.vecnormalize, self._path)
        return policy
