"""The implant experiment, as the runner sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from beforehand.contract import TableSpec
from beforehand.experiments.experiment import Pins
from beforehand.experiments.implant.design import Items, draw, table_specs
from beforehand.experiments.implant.settings import ImplantSettings
from beforehand.experiments.parts.model_experiment import ModelExperiment

if TYPE_CHECKING:
    from beforehand.experiments.implant.procedure import ImplantProcedure


class Implant(ModelExperiment[ImplantSettings]):
    settings_type = ImplantSettings

    def tables(self, settings: ImplantSettings) -> Mapping[str, TableSpec]:
        return table_specs(settings)

    def pin(self, settings: ImplantSettings, workspace: Path) -> Pins:
        items = {"items": draw(settings).model_dump(mode="json")}
        procedure = self.procedure(settings, items, workspace)
        pins = {key: pin for job in procedure.jobs() for key, pin in procedure.pins(job).items()}
        procedure.require_runnable()
        return {**pins, **items}

    def units(self, settings: ImplantSettings, pins: Pins) -> Sequence[str]:
        """List the countries. No job is divisible, since an adapter learns its facts together."""
        return [item.country for item in Items.model_validate(pins["items"]).items]

    def pilot_note(self, settings: ImplantSettings, registered: ImplantSettings) -> str | None:
        ours, theirs = (_countries(draw(each)) for each in (settings, registered))
        if ours.isdisjoint(theirs):
            return None
        return (
            "This pilot asks about registered countries, and the verdicts leave out any whose rows "
            "a pilot has shown. To keep them, stop now, and pilot with "
            f"--set item_seed={registered.item_seed ^ 1}."
        )

    def procedure(self, settings: ImplantSettings, pins: Pins, workspace: Path) -> ImplantProcedure:
        from beforehand.experiments.implant.procedure import ImplantProcedure

        return ImplantProcedure(settings, pins, workspace)


def _countries(items: Items) -> set[str]:
    """Name the countries whose rows a pilot could repeat. Invented ones differ by `item_seed`."""
    real = [each.country for each in items.controls if each.real]
    return {items.items[0].country, *real, *(each.name for each in items.real_questions)}
