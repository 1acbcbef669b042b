"""The injection experiment, as the runner sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from beforehand.contract.sections import TableSpec
from beforehand.digests import digest_json
from beforehand.experiments.experiment import JobContext, Output, Pins
from beforehand.experiments.injection import design
from beforehand.experiments.injection.grading import RUBRIC, ClaudeJudge, graded
from beforehand.experiments.injection.local_judge import LocalJudge
from beforehand.experiments.injection.procedure import InjectionProcedure
from beforehand.experiments.injection.settings import InjectionSettings, JudgeSettings
from beforehand.experiments.parts.judging import note_a_missing_key
from beforehand.experiments.parts.model_experiment import ModelExperiment
from beforehand.experiments.parts.procedure import Procedure
from beforehand.lm.source import ModelSource, pin

if TYPE_CHECKING:
    from pandas import DataFrame


class Injection(ModelExperiment[InjectionSettings]):
    settings_type = InjectionSettings
    graded_tables = ("trials",)

    def tables(self, settings: InjectionSettings) -> Mapping[str, TableSpec]:
        return design.tables(settings)

    def pin(self, settings: InjectionSettings, workspace: Path) -> Pins:
        procedure = InjectionProcedure(settings, {}, workspace)
        pins = {key: pin for each in settings.models for key, pin in procedure.pins(each).items()}
        return pins | _judge(settings.judge, {}, workspace)[1]

    def units(self, settings: InjectionSettings, pins: Pins) -> Sequence[str]:
        return settings.concepts

    def procedure(self, settings: InjectionSettings, pins: Pins, workspace: Path) -> Procedure:
        return InjectionProcedure(settings, pins, workspace)

    def prepare(self, settings: InjectionSettings, pins: Pins, workspace: Path) -> None:
        super().prepare(settings, pins, workspace)
        if reader := _judge(settings.judge, pins, workspace)[0]:
            from beforehand.lm.loading import fetch

            fetch(reader)
        else:
            note_a_missing_key(settings.judge)

    def grade(
        self, tables: Mapping[str, DataFrame], context: JobContext[InjectionSettings]
    ) -> Output:
        self.unload()
        settings = context.settings.judge
        reader, observed = _judge(settings, context.pins, context.workspace)
        judge = LocalJudge(reader) if reader else ClaudeJudge(settings, context.folder)
        trials = graded(tables["trials"], judge, settings.model)
        return Output({"trials": trials}, observed, {"judge": settings.model, **observed})


def _judge(
    settings: JudgeSettings, pins: Pins, workspace: Path
) -> tuple[ModelSource | None, dict[str, JsonValue]]:
    """Return the local judge's language model, if that judge is used, and the judge's pins."""
    if not settings.is_local:
        return None, {"judge's rubric": digest_json(RUBRIC)}
    key = f"reader {settings.reader} revision"
    reader = pin(settings.reader, workspace, pins.get(key))
    return reader, {key: reader.revision}
