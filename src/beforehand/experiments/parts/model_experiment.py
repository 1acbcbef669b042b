"""The base of the experiments on language models. It plans, estimates, loads and trains for them.

The modules that need torch are imported only once a model has been pinned.
"""

from __future__ import annotations

import gc
import json
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from beforehand.experiments.account import Fields, Sentence, of_models
from beforehand.experiments.experiment import Experiment, Job, JobContext, Output, Pins, SettingsT
from beforehand.experiments.parts.procedure import Procedure, Training, adapter_in, outline_of
from beforehand.experiments.parts.subjects.open_model import Workload
from beforehand.lm.source import ModelSource

if TYPE_CHECKING:
    from beforehand.lm.adapter import Adapter
    from beforehand.lm.engine import Engine


class ModelExperiment(Experiment[SettingsT]):
    def __init__(self) -> None:
        self._kept: tuple[object, Procedure] | None = None
        self._engines: dict[object, Engine] = {}

    @abstractmethod
    def procedure(self, settings: SettingsT, pins: Pins, workspace: Path) -> Procedure:
        """Say what each job trains and measures, under these `settings` and `pins`."""

    def check(self, settings: SettingsT, workspace: Path) -> Sequence[str]:
        self.pin(settings, workspace)
        return ()

    def account(self, settings: Fields, jobs: Sequence[Fields]) -> Iterator[Sentence]:
        return of_models(settings, jobs)

    def jobs(self, settings: SettingsT, pins: Pins, workspace: Path) -> Sequence[Job]:
        procedure = self._procedure(settings, pins, workspace)
        return [replace(job, sharded=procedure.memory.shard) for job in procedure.jobs()]

    def estimated(
        self, jobs: Sequence[Job], settings: SettingsT, pins: Pins, workspace: Path
    ) -> Sequence[Job]:
        procedure = self._procedure(settings, pins, workspace)
        if not any(map(procedure.source, jobs)):
            return jobs
        procedure.folders = {}  # no job is under way
        return list(_with_estimates(procedure, jobs))

    def prepare(self, settings: SettingsT, pins: Pins, workspace: Path) -> None:
        procedure = self._procedure(settings, pins, workspace)
        procedure.prepare()
        for source in filter(None, dict.fromkeys(map(procedure.source, procedure.jobs()))):
            from beforehand.lm.loading import fetch

            fetch(source)

    def prepare_driver(self, settings: SettingsT, pins: Pins, workspace: Path) -> None:
        self._procedure(settings, pins, workspace).prepare_driver()

    def work(self, job: Job, context: JobContext[SettingsT]) -> Output:
        ((_, output),) = self.work_together([job], [context])
        return output

    def work_together(
        self, jobs: Sequence[Job], contexts: Sequence[JobContext[SettingsT]]
    ) -> Iterator[tuple[Job, Output]]:
        first = contexts[0]
        procedure = self._procedure(first.settings, first.pins, first.workspace)
        procedure.folders = {
            name: folder
            for job, context in zip(jobs, contexts, strict=True)
            for name, folder in [(job.name, context.folder), *context.inputs.items()]
        }
        if (source := procedure.source(jobs[0])) is None:
            yield from ((job, procedure.without_a_model(job)) for job in jobs)
            return
        from beforehand.lm.engine import Engine

        if (key := (source, procedure.precision, procedure.memory)) not in self._engines:
            self.unload()  # one model stays loaded from job to job
            self._engines[key] = Engine.load(*key)
        engine = self._engines[key]
        for job, adapter, training in _adapted(engine, procedure, jobs, contexts):
            output = procedure.measure(job, engine, adapter)
            provenance = {**engine.provenance(), **training, **output.provenance}
            yield job, replace(output, provenance=provenance)

    def unload(self) -> None:
        """Make room for another model."""
        if self._engines:
            self._engines.clear()
            gc.collect()

    def _procedure(self, settings: SettingsT, pins: Pins, workspace: Path) -> Procedure:
        if self._kept is None or self._kept[0] != (settings, pins, workspace):
            self._kept = (settings, pins, workspace), self.procedure(settings, pins, workspace)
        return self._kept[1]


def _with_estimates(procedure: Procedure, jobs: Sequence[Job]) -> Iterator[Job]:
    """Yield each job with its estimates. Every reply is taken to be of full length."""
    from beforehand.lm.costs import Cost, Costs

    @cache
    def costs_of(source: ModelSource) -> Costs:
        return Costs(outline_of(source).network, procedure.precision, procedure.memory)

    @cache
    def asking(costs: Costs, workload: Workload) -> tuple[Cost, Cost]:
        replies = costs.generating(workload.generated, workload.max_tokens)
        return costs.scoring(workload.scored), replies

    for job in jobs:
        if source := procedure.source(job):
            costs, model = costs_of(source), outline_of(source)
            trainings = procedure.trainings(job, model.chat)
            cost = costs.total(
                *(costs.training(each.steps, each.recipe.rank) for each in trainings),
                *asking(costs, procedure.workload(job, model)),
            )
            job = replace(
                job, tokens=cost.tokens, memory_bytes=cost.memory_bytes, seconds=cost.seconds
            )
        yield job


@dataclass
class _Learner:
    job: Job
    context: JobContext[Any]
    trainings: Sequence[Training]
    adapter: Adapter
    provenance: dict[str, JsonValue] = field(default_factory=dict)


def _adapted(
    engine: Engine, procedure: Procedure, jobs: Sequence[Job], contexts: Sequence[JobContext[Any]]
) -> Iterator[tuple[Job, Adapter | None, dict[str, JsonValue]]]:
    """Yield each job with its adapter, trained and saved, and the provenance of that training."""
    from beforehand.lm.adapter import Adapter

    waiting = deque(zip(jobs, contexts, strict=True))
    learners: list[_Learner] = []
    while waiting:
        job, context = waiting.popleft()
        start = procedure.starting_adapter(job)
        adapter = Adapter.load(engine.model, start) if start else None
        if trainings := procedure.trainings(job, engine.model.chat):
            adapter = adapter or Adapter.new(engine.model, trainings[0].recipe, trainings[0].seed)
            learners.append(_Learner(job, context, trainings, adapter))
        else:
            yield job, adapter, {}
        shares = (engine.runs_at_once(each.trainings[0].steps) for each in learners)
        if learners and (not waiting or len(learners) >= min(shares)):
            _train_together(engine, learners)
            for each in learners:
                _save(each)
                yield each.job, each.adapter, each.provenance
            learners = []


def _train_together(engine: Engine, learners: Sequence[_Learner]) -> None:
    from beforehand.lm.training import TrainingRun, train

    for phase in range(max(len(each.trainings) for each in learners)):
        active = [(each, each.trainings[phase]) for each in learners if each.trainings[phase:]]
        runs = [
            TrainingRun(
                each.adapter,
                own.steps,
                own.recipe,
                f"{each.job.name} on {own.name}",
                own.objective,
                {step: adapter_in(each.context.folder, step) for step in own.checkpoints},
            )
            for each, own in active
        ]
        for (each, own), losses in zip(active, train(engine, runs), strict=True):
            ends = {"first_loss": round(losses[0], 4), "last_loss": round(losses[-1], 4)}
            each.provenance["seed"] = own.seed
            recipe = own.recipe.model_dump(mode="json")
            each.provenance[f"training on {own.name}"] = dict(recipe, steps=len(losses), **ends)


def _save(learner: _Learner) -> None:
    folder = learner.context.folder
    learner.adapter.save(adapter_in(folder))
    for training in learner.trainings:
        if lines := [json.dumps(example, default=str) + "\n" for example in training.examples]:
            (folder / f"{training.name}.jsonl").write_text("".join(lines), encoding="utf-8")
