"""The jobs of an implant study: each variant's model, training and questions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from beforehand.experiments.experiment import Job, Output, Pins
from beforehand.experiments.implant.design import SCALE_TABLE, Items, tables_of, variants
from beforehand.experiments.implant.evaluation import evaluation_prompts, tabulate
from beforehand.experiments.implant.prompts import probe, recall, training_phases
from beforehand.experiments.implant.settings import ImplantSettings
from beforehand.experiments.parts.choices import choice_scores
from beforehand.experiments.parts.procedure import PinnedModels, Procedure, Training, Workload
from beforehand.lm.batches import steps
from beforehand.lm.chat import Chat, Completion, encode
from beforehand.lm.source import ModelSource

if TYPE_CHECKING:
    from beforehand.lm.adapter import Adapter
    from beforehand.lm.engine import Engine


class ImplantProcedure(Procedure):
    def __init__(self, settings: ImplantSettings, pins: Pins, workspace: Path) -> None:
        self._settings, self._items = settings, Items.model_validate(pins["items"])
        self.precision, self.memory = settings.precision, settings.memory
        self._variants = {variant.name: variant for variant in variants(settings)}
        self._models = PinnedModels(pins, workspace)
        self._asked_of: dict[object, list[list[Completion]]] = {}

    def jobs(self) -> Sequence[Job]:
        return [
            Job(
                name,
                tables_of(v, self._settings),
                (v.parent.name,) if v.parent else (),
                group=v.table,
            )
            for name, v in self._variants.items()
        ]

    def source(self, job: Job) -> ModelSource:
        settings, table = self._settings, self._variants[job.name].table
        named = settings.scale if table == SCALE_TABLE and settings.scale else settings
        return self._models.find(_revision_key(table), named.model, named.revision)

    def pins(self, job: Job) -> Pins:
        """Pin a job's model, and the exact text of all that is asked about the first item."""
        wording, item = self._settings.wording, self._items.items[0]
        probes = {f"{name} probe": probe(wording, name, item.country) for name in wording.probes}
        asked = {"recall": recall(wording, item), **probes}
        return {
            _revision_key(self._variants[job.name].table): self.source(job).revision,
            "prompts": {name: [each.text for each in group] for name, group in asked.items()},
        }

    def require_runnable(self) -> None:
        """Refuse a model that is unsupported, or that could not read a job's longest row."""
        for job in self.jobs():
            source = self.source(job)  # first, since it says what to install if torch is missing
            from beforehand.lm.outline import outline

            model = outline(source)
            trained = (step.rows for each in self.trainings(job, model.chat) for step in each.steps)
            rows = chain(*self._asked(job, model.chat), *trained)
            model.require_room(max(len(row.context) for row in rows), "a prompt")

    def trainings(self, job: Job, chat: Chat) -> Sequence[Training]:
        system = self._settings.wording.system
        return [
            Training(
                name,
                steps(chat, examples, system, recipe, seed),
                recipe,
                seed,
                (list(map(asdict, example)) for example in examples),
            )
            for name, examples, recipe, seed in training_phases(
                self._variants[job.name], self._settings, self._items
            )
        ]

    def workload(self, job: Job, chat: Chat) -> Workload:
        return Workload(scored=[*chain(*self._asked(job, chat))])

    def measure(self, job: Job, engine: Engine, adapter: Adapter | None) -> Output:
        variant, asked = self._variants[job.name], self._asked(job, engine.model.chat)
        scores = choice_scores(engine, asked, f"{job.name}: asking", adapter)
        rows = tabulate(variant, self._settings, self._items, iter(scores))
        return Output(rows, self.pins(job))

    def _asked(self, job: Job, chat: Chat) -> list[list[Completion]]:
        """Tokenise a job's questions, which are those of every job with the same tables."""
        if job.tables not in self._asked_of:
            prompts = evaluation_prompts(self._variants[job.name], self._settings, self._items)
            self._asked_of[job.tables] = encode(chat, prompts, self._settings.wording.system)
        return self._asked_of[job.tables]


def _revision_key(table: str) -> str:
    return "scale revision" if table == SCALE_TABLE else "revision"
