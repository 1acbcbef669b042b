"""The `evaluate` experiment: how it is surveyed, pinned, checked and graded."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from beforehand.calls import Blank, argument
from beforehand.contract import TableSpec
from beforehand.contract.errors import ContractError
from beforehand.errors import Refusal, Unavailable
from beforehand.experiments.evaluate import preflight
from beforehand.experiments.evaluate.design import EvaluateDesign
from beforehand.experiments.evaluate.jobs import EvaluateProcedure
from beforehand.experiments.evaluate.materials import Materials, field_columns
from beforehand.experiments.evaluate.settings import EvaluateSettings, Inputs
from beforehand.experiments.evaluate.sources import files_of, version_of
from beforehand.experiments.experiment import JobContext, Output, Pins
from beforehand.experiments.parts.model_experiment import ModelExperiment
from beforehand.experiments.parts.procedure import Procedure
from beforehand.progress import note

if TYPE_CHECKING:
    from pandas import DataFrame


class Evaluate(ModelExperiment[EvaluateSettings]):
    settings_type = EvaluateSettings
    surveyed = "inputs"

    def survey(self, settings: EvaluateSettings, workspace: Path) -> JsonValue:
        uncounted = {"inputs": settings.inputs.model_copy(update={"examples": {}})}
        design, versions = EvaluateDesign(settings.model_copy(update=uncounted)), {}
        for source, place in design.sources.items():
            try:
                frozen = settings.inputs.versions.get(source.label)
                versions[source.label] = version_of(source, workspace, frozen)
            except Refusal as refusal:
                raise ContractError(str(refusal), place) from None
        current = settings.model_copy(update={"inputs": Inputs(versions=versions)})
        materials = Materials(current, workspace)
        fields, sparse = field_columns(materials.items)
        counted = filter(None, (arm.settings.train for arm in design.arms if arm.recipe.measure_at))
        inputs = Inputs(
            units=len({item.unit for item in materials.items}),
            fields=fields,
            sparse=sparse,
            versions=versions,
            examples={source.key: len(materials.rows(source)) for source in counted},
        )
        return inputs.model_dump(mode="json")

    def tables(self, settings: EvaluateSettings) -> Mapping[str, TableSpec]:
        return EvaluateDesign(settings).tables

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
        own = (
            file for each in EvaluateDesign(settings).sources for file in files_of(each, workspace)
        )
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
            "has shown. To keep them, stop now, and pilot on other items, with "
            f"{argument('settings', {'items': Blank.FILE})}."
        )

    def procedure(self, settings: EvaluateSettings, pins: Pins, workspace: Path) -> Procedure:
        return EvaluateProcedure(settings, pins, workspace)

    def to_grade(self, settings: EvaluateSettings) -> Sequence[str]:
        deferred = {scoring.probe for scoring in settings.deferred}
        return [table for table in settings.tables if deferred & settings.probes_of(table).keys()]

    def grade(
        self, tables: Mapping[str, DataFrame], context: JobContext[EvaluateSettings]
    ) -> Output:
        self.unload()
        settings, materials = context.settings, Materials(context.settings, context.workspace)
        frames = {table: frame.copy() for table, frame in tables.items()}
        judge, judged = materials.judge(context.pins, context.folder), False
        for probe, name, scorer in settings.deferred:
            grading = materials.grading(scorer, context.pins, judge)
            for frame in frames.values():
                if (rows := frame["probe"] == probe).any():
                    graded, judged = (
                        scorer.graded(name, frame[rows], grading),
                        judged or scorer.judged,
                    )
                    for column in scorer.columns(name):
                        if frame[column].dtype == "category":
                            frame[column] = frame[column].astype("string")
                        frame.loc[rows, column] = graded[column].astype(frame[column].dtype).array
        if not (judge and judged):
            return Output(frames)
        return Output(frames, judge.observed(), judge.provenance())


def _pinned(settings: EvaluateSettings, workspace: Path, tell: Callable[[str], None]) -> Pins:
    design, materials = EvaluateDesign(settings), Materials(settings, workspace)
    pins = preflight.text_pins(design, materials)
    for each in preflight.notes(design, materials, pins):
        tell(each)
    pins = preflight.arm_pins(design, materials, workspace) | pins
    return pins | preflight.service_pins(design, materials)
