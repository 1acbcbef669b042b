"""The base of the experiments on language models. It plans, loads and trains for them."""

from __future__ import annotations

import gc
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from beforehand.experiments.experiment import Experiment, Job, JobContext, Output, Pins, SettingsT
from beforehand.experiments.parts.procedure import Procedure

if TYPE_CHECKING:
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

    def jobs(self, settings: SettingsT, pins: Pins, workspace: Path) -> Sequence[Job]:
        procedure = self._procedure(settings, pins, workspace)
        return [replace(job, sharded=procedure.memory.shard) for job in procedure.jobs()]

    def estimated(
        self, jobs: Sequence[Job], settings: SettingsT, pins: Pins, workspace: Path
    ) -> Sequence[Job]:
        procedure = self._procedure(settings, pins, workspace)
        if not any(map(procedure.source, jobs)):
            return jobs
        from beforehand.experiments.parts.estimates import with_estimates

        return list(with_estimates(procedure, jobs))

    def prepare(self, settings: SettingsT, pins: Pins, workspace: Path) -> None:
        procedure = self._procedure(settings, pins, workspace)
        procedure.prepare()
        for source in filter(None, dict.fromkeys(map(procedure.source, procedure.jobs()))):
            from beforehand.lm.loading import fetch

            fetch(source)

    def work(self, job: Job, context: JobContext[SettingsT]) -> Output:
        ((_, output),) = self.work_together([job], [context])
        return output

    def work_together(
        self, jobs: Sequence[Job], contexts: Sequence[JobContext[SettingsT]]
    ) -> Iterator[tuple[Job, Output]]:
        first = contexts[0]
        procedure = self._procedure(first.settings, first.pins, first.workspace)
        if (source := procedure.source(jobs[0])) is None:
            for job, context in zip(jobs, contexts, strict=True):
                yield job, procedure.without_a_model(job, context.folder)
            return
        from beforehand.experiments.parts.adapters import adapted
        from beforehand.lm.engine import Engine

        if (key := (source, procedure.precision, procedure.memory)) not in self._engines:
            self.unload()  # one model stays loaded from job to job
            self._engines[key] = Engine.load(*key)
        engine = self._engines[key]
        for job, adapter, training in adapted(engine, procedure, jobs, contexts):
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
