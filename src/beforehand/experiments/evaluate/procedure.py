"""The jobs of an `evaluate` study: what each trains, what it asks, and the rows that it makes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beforehand.claude import Claude
from beforehand.experiments.evaluate.answers import answers, with_samples
from beforehand.experiments.evaluate.arms import ArmCell
from beforehand.experiments.evaluate.design import OVERLAPS, Design, measures_of
from beforehand.experiments.evaluate.items import ITEM, cell
from beforehand.experiments.evaluate.materials import Materials
from beforehand.experiments.evaluate.preflight import (
    OVERLAP_PIN,
    model_pins,
    overlap_notes,
    source_of,
    whole_prompts,
)
from beforehand.experiments.evaluate.settings import EvaluateSettings
from beforehand.experiments.evaluate.sources import is_digest, require_as_frozen
from beforehand.experiments.evaluate.subjects import ClaudeModel, OpenModel, TokenCache
from beforehand.experiments.experiment import Job, Output, Pins
from beforehand.experiments.grid import level_text
from beforehand.experiments.parts.judging import note_a_missing_key
from beforehand.experiments.parts.procedure import PinnedModels, Procedure, Training, Workload
from beforehand.experiments.parts.tables import job_table
from beforehand.lm.batches import TrainingStep, batches
from beforehand.lm.chat import Chat, Completion, encode, openings
from beforehand.lm.source import ModelSource

if TYPE_CHECKING:
    from torch import Tensor

    from beforehand.lm.adapter import Adapter
    from beforehand.lm.engine import Engine


class EvaluateProcedure(Procedure):
    def __init__(self, settings: EvaluateSettings, pins: Pins, workspace: Path) -> None:
        self._settings, self._pins, self._workspace = settings, pins, workspace
        self.precision, self.memory = settings.precision, settings.memory
        self._design, self._materials = Design(settings), Materials(settings, workspace)
        self._models = PinnedModels(pins, workspace)
        self._workloads: dict[object, Workload] = {}
        self._vectors: dict[object, Tensor] = {}
        self._tokens = TokenCache(len(settings.probes))

    def jobs(self) -> Sequence[Job]:
        return [
            Job(
                name,
                tables=(task.table,) if task.table else (),
                needs=(task.adapter,) if task.adapter else (),
                divisible=bool(task.table),
                group=str(_model_of(task.arm)),
            )
            for name, task in self._design.tasks.items()
        ]

    def source(self, job: Job) -> ModelSource | None:
        arm = self._design.tasks[job.name].arm
        return None if arm.is_claude else source_of(arm, self._models)

    def prepare(self) -> None:
        for source in self._design.sources:
            require_as_frozen(source, self._workspace, self._settings.inputs.versions)
        for arm in filter(lambda arm: arm.is_claude, self._design.arms):
            Claude(ClaudeModel(arm, 0, self._settings.claude, self._workspace).settings)
        if self._settings.rubrics and self._settings.judge:
            note_a_missing_key(self._settings.judge)

    def trainings(self, job: Job, chat: Chat) -> Sequence[Training]:
        task = self._design.tasks[job.name]
        arm, recipe, seed = task.arm.settings, task.arm.recipe, task.seed or 0
        if task.table or not arm.train:
            return ()
        examples = [TrainingStep(rows) for rows in self._materials.examples(arm, chat)]
        # A hub set's licence may forbid copies, and its commit says what it held.
        own = is_digest(self._settings.inputs.versions.get(arm.train.label))
        kept = self._materials.used_fields(arm.train) if own else ()
        return [Training("examples", batches(examples, recipe, seed), recipe, seed, kept)]

    def workload(self, job: Job, chat: Chat) -> Workload:
        task = self._design.tasks[job.name]
        key = (_model_of(task.arm), task.arm.settings.system, task.table)
        if task.table and key not in self._workloads:
            scored: list[Completion] = []
            generated: list[tuple[int, ...]] = []
            longest, system = 0, task.arm.settings.system
            for name, probe in self._settings.probes_of(task.table).items():
                prompts, gaps = whole_prompts(with_samples(probe, self._materials.asked[name]))
                if probe.choices:
                    scored += chain(*encode(chat, prompts, system))
                if replies := max(gaps) + (not probe.choices):
                    generated += openings(chat, prompts, system) * replies
                    longest = max(longest, probe.decoding.max_tokens)
            self._workloads[key] = Workload(scored, generated, longest)
        return self._workloads.get(key, Workload())

    def measure(self, job: Job, engine: Engine, adapter: Adapter | None) -> Output:
        task, chat = self._design.tasks[job.name], engine.model.chat
        observed = model_pins(task.arm, engine.model.source, chat)
        if not task.table:
            return Output({}, observed)
        arm, contrast = task.arm.settings, None
        if steer := arm.steer:
            block = engine.outline.block_at(steer.depth)
            key = (engine.model.source, task.adapter, arm.system, steer.pairs, block)
            if key not in self._vectors:
                pairs = self._materials.pairs(arm, chat)
                self._vectors[key] = engine.contrast_vector(pairs, block, adapter)
            contrast = block, self._vectors[key]
        subject = OpenModel(task.arm, task.seed or 0, engine, adapter, contrast, self._tokens)
        return self._ask(job, subject, observed)

    def without_a_model(self, job: Job, folder: Path) -> Output:
        task, replies = self._design.tasks[job.name], folder.with_name(".replies")
        subject = ClaudeModel(task.arm, task.seed or 0, self._settings.claude, replies)
        return self._ask(job, subject, {})

    def _ask(self, job: Job, subject: OpenModel | ClaudeModel, observed: Pins) -> Output:
        design, task, (table,) = self._design, self._design.tasks[job.name], job.tables
        wanted, rows = set(job.units or ()), []
        about_arm = {"arm": task.arm.name} | {k: level_text(v) for k, v in task.arm.levels.items()}
        overlap: Any = self._pins.get(OVERLAP_PIN, {})
        for name, probe in self._settings.probes_of(table).items():
            asked = [c for c in self._materials.asked[name] if c.item.unit in wanted or not wanted]
            seen = {kind: set(overlap.get(name, {}).get(kind, ())) for kind in OVERLAPS}
            for conversation, measures in answers(subject, name, probe, asked) if asked else ():
                item = conversation.item
                rows.append(
                    {column: cell(item.fields[field]) for field, column in design.columns.items()}
                    | about_arm
                    | {ITEM: item.id, "probe": name, "sample": conversation.sample}
                    | {measure: measures[measure] for measure in measures_of(probe)}
                    | {kind: item.id in ids for kind, ids in seen.items()}
                )
        spec = design.tables[table]
        frame = job_table(rows, spec, task.seed)
        if "score" in frame and spec.columns["score"].kind == "number":
            frame["score"] = frame["score"].astype(float)
        provenance = subject.provenance() | ({} if task.seed is None else {"seed": task.seed})
        if design.example_sources:
            found = " ".join(overlap_notes(overlap, len(self._materials.items)))
            provenance["overlap of items with training text"] = found or "none found"
        return Output({table: frame}, observed, provenance)


def _model_of(arm: ArmCell) -> tuple[str | None, ...]:
    return arm.model, arm.settings.revision, arm.settings.template
