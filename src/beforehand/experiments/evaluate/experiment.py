"""The `evaluate` experiment, as the runner sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from beforehand.contract import TableSpec
from beforehand.contract.errors import ContractError
from beforehand.errors import Refusal, Unavailable
from beforehand.experiments.evaluate import preflight
from beforehand.experiments.evaluate.design import Design
from beforehand.experiments.evaluate.items import field_columns
from beforehand.experiments.evaluate.materials import Materials
from beforehand.experiments.evaluate.settings import EvaluateSettings, Inputs
from beforehand.experiments.evaluate.sources import (
    files_of,
    read_text,
    require_as_frozen,
    version_of,
)
from beforehand.experiments.experiment import JobContext, Output, Pins
from beforehand.experiments.parts.model_experiment import ModelExperiment
from beforehand.experiments.parts.procedure import Procedure
from beforehand.experiments.parts.rubrics import rubric_scores
from beforehand.progress import note

if TYPE_CHECKING:
    from pandas import DataFrame


class Evaluate(ModelExperiment[EvaluateSettings]):
    settings_type = EvaluateSettings
    surveyed = "inputs"

    def survey(self, settings: EvaluateSettings, workspace: Path) -> JsonValue:
        design, versions = Design(settings), {}
        for source, place in design.sources.items():
            try:
                frozen = settings.inputs.versions.get(source.label)
                versions[source.label] = version_of(source, workspace, frozen)
            except Refusal as refusal:
                raise ContractError(str(refusal), place) from None
        current = settings.model_copy(update={"inputs": Inputs(versions=versions)})
        items = Materials(current, workspace).items
        fields, sparse = field_columns(items)
        units = len({item.unit for item in items})
        found = Inputs(units=units, fields=fields, sparse=sparse, versions=versions)
        return found.model_dump(mode="json")

    def tables(self, settings: EvaluateSettings) -> Mapping[str, TableSpec]:
        return Design(settings).tables

    def pin(self, settings: EvaluateSettings, workspace: Path) -> Pins:
        return _pinned(settings, workspace, note)

    def check(self, settings: EvaluateSettings, workspace: Path) -> Sequence[str]:
        notes: list[str] = []
        try:
            _pinned(settings, workspace, notes.append)
        except Unavailable as lack:
            raise Unavailable("\n".join([str(lack), *notes])) from None
        return notes

    def code(self, settings: EvaluateSettings, workspace: Path) -> Sequence[Path]:
        """List the user's files too, so that an audit watches them and they travel to Ray."""
        own = (file for each in Design(settings).sources for file in files_of(each, workspace))
        return [*super().code(settings, workspace), *own]

    def units(self, settings: EvaluateSettings, pins: Pins) -> Sequence[str] | None:
        ids = pins.get(preflight.UNITS_PIN)
        return list(map(str, ids)) if isinstance(ids, list) else None

    def pilot_note(self, settings: EvaluateSettings, registered: EvaluateSettings) -> str | None:
        ours, theirs = (
            (each.skip, each.skip + (each.inputs.units or 0)) for each in (settings, registered)
        )
        if settings.items != registered.items or ours[0] >= theirs[1] or theirs[0] >= ours[1]:
            return None
        return (
            "This pilot asks registered items, and the verdicts leave out any whose rows a pilot "
            "has shown. To keep them, stop now, and pilot with --set items=OTHER_FILE."
        )

    def procedure(self, settings: EvaluateSettings, pins: Pins, workspace: Path) -> Procedure:
        from beforehand.experiments.evaluate.procedure import EvaluateProcedure

        return EvaluateProcedure(settings, pins, workspace)

    def to_grade(self, settings: EvaluateSettings) -> Sequence[str]:
        judged = settings.rubrics.keys()
        return [table for table in settings.tables if judged & settings.probes_of(table).keys()]

    def grade(
        self, tables: Mapping[str, DataFrame], context: JobContext[EvaluateSettings]
    ) -> Output:
        assert context.settings.judge
        graded = {table: _judged(frame, context) for table, frame in tables.items()}
        return Output(graded, {}, {"judge": context.settings.judge.model})


def _judged(frame: DataFrame, context: JobContext[EvaluateSettings]) -> DataFrame:
    """Fill in the scores of the probes that have a rubric."""
    settings, scores = context.settings, frame["score"].copy()
    for name, source in settings.rubrics.items():
        if (rows := frame["probe"] == name).any():
            score = settings.probes[name].score
            assert score
            assert settings.judge
            require_as_frozen(source, context.workspace, settings.inputs.versions)
            rubric = read_text(source, context.workspace)
            given = rubric_scores(frame[rows], rubric, score.scale, settings.judge, context.folder)
            scores[rows] = list(map(scores.dtype.type, given))
    return frame.assign(score=scores)


def _pinned(settings: EvaluateSettings, workspace: Path, tell: Callable[[str], None]) -> Pins:
    design, materials = Design(settings), Materials(settings, workspace)
    pins = preflight.text_pins(design, materials, workspace)
    for each in preflight.notes(design, materials, pins):
        tell(each)
    return preflight.arm_pins(design, materials, workspace) | pins
