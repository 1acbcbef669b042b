"""Runs one attempt stage by stage and look by look, and records each step as it ends."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import filterfalse, pairwise
from pathlib import Path, PurePath

import numpy as np
from pandas import DataFrame
from pydantic import JsonValue

from beforehand.analysis.readings import Counted, Reading
from beforehand.calls import call
from beforehand.contract import Plan, resolve
from beforehand.contract.looks import planned_n, schedule
from beforehand.digests import digest_json
from beforehand.errors import Refusal, suggest
from beforehand.experiments import Job, JobContext, Output, Pins
from beforehand.ledger.events import (
    Batch,
    Finished,
    Recorded,
    Resumed,
    Source,
    Started,
)
from beforehand.ledger.paths import setup_used_by
from beforehand.ledger.writer import Writer
from beforehand.progress import note
from beforehand.study.collect.batches import stage_batch
from beforehand.study.collect.runner.attempts import RunPlan
from beforehand.study.collect.runner.jobs import JobRecorder
from beforehand.study.collect.runner.workers import AttemptContext, Workers
from beforehand.study.review.result import open_study
from beforehand.study.setups import experiment_of
from beforehand.tables import importing, storage, validation
from beforehand.tables.groups import labelled


class Run:
    def __init__(self, writer: Writer, run_plan: RunPlan) -> None:
        self._writer, self._run = writer, run_plan
        paths, setup = writer.paths, run_plan.setup
        experiment, settings = experiment_of(setup.contract)
        # Named for the freeze, so that its rows are known again if git rolls the ledger back, and
        # are not mistaken for those of a later study of the same name.
        freeze = writer.entries[writer.history.versions[0].place].hash if run_plan.frozen else ""
        private = paths.private / f"{run_plan.jobs_of}-{freeze[:8]}".removesuffix("-")
        folders = paths.data / run_plan.jobs_of / "jobs", private
        self._work = AttemptContext(setup, experiment, settings, paths.workspace, *folders)
        self._plan = resolve(setup.contract)
        self._jobs = experiment.jobs(settings, setup.pins, paths.workspace)
        units = experiment.units(settings, setup.pins)
        self._order = _random_order(units, self._plan) if run_plan.frozen else []
        self._recorder = JobRecorder(writer, run_plan, self._work, self._plan, self._jobs)
        for job in self._jobs:
            if not re.fullmatch(r"\w[\w.-]*", job.name):
                raise Refusal(f'"{job.name}" cannot name a job; use letters, digits, . _ and -')
            self._require_known(job.tables, self._plan.tables, "table")
            if len({self._plan.tables[table].stage for table in job.tables}) > 1:
                raise Refusal(
                    f"the job {job.name} makes the tables {' and '.join(job.tables)} together; "
                    "list them in the same stage"
                )

    def carry_out(
        self,
        workers: Workers | None,
        *,
        only: Collection[str] = (),
        force: Collection[str] = (),
        warn: Callable[[str], None] = note,
    ) -> None:
        """Do what is left. With no workers, only grade what the jobs have made."""
        self._require_known(only, self._plan.tables, "table")
        self._require_known(force, self._plan.contract.stages, "stage")
        if workers:
            work = self._work
            workers.prepare(work)
            work.experiment.prepare_driver(work.settings, work.setup.pins, work.workspace)
        elif undone := self._undone(self._rounds(self._tables_of(None))[0]):
            name = self._writer.paths.name
            raise Refusal(f"the job {undone[0].label} has not run; first: {call('run', name)}")
        stages = (None, *self._plan.contract.stages)
        every = [job for s in stages for jobs in self._rounds(self._tables_of(s)) for job in jobs]
        with self._recorder.beginning(self._undone(every), warn) if workers else nullcontext():
            self._begin()
        for stage in stages:
            wanted = [name for name in self._tables_of(stage) if not only or name in only]
            if not self._jobs_for(wanted):
                continue
            if not (stage is None or stage in force or only or self._owed(stage)):
                continue
            for batch, jobs in enumerate(self._rounds(wanted)):
                if batch and self._stopped():
                    break
                if undone := self._undone(jobs):
                    if not workers:
                        return
                    self._recorder.do(workers, undone)
                self._record(jobs, wanted, batch)
        self._writer.append(Finished(attempt=self._run.attempt))
        self._recorder.tidy()

    def _begin(self) -> None:
        run, writer, differences = self._run, self._writer, self._run.differences()
        if run.attempt in writer.history.attempts:
            note(f"Resuming {run.attempt}.")
            writer.append(Resumed(attempt=run.attempt, differences=differences))
            return
        writer.stage(setup_used_by(run.attempt)).write_bytes(run.setup.to_bytes())
        regrades = None if run.jobs_of == run.attempt else run.jobs_of
        started = Started(attempt=run.attempt, version=run.version, regrades=regrades)
        writer.append(started.model_copy(update={"differences": differences}))

    def _owed(self, stage: str) -> bool:
        """Whether the registered rules make a stage due. A pilot runs no stage unasked."""
        if self._run.frozen is None:
            return False
        owed = self._counted().stages.get(stage) == "owed"
        note(f'Stage "{stage}" is {"due" if owed else "not due"}.')
        return owed

    def _stopped(self) -> bool:
        """Whether the planned looks, on the rows so far, say that no more are to be collected."""
        looks = self._counted().looks
        if looks and looks.finished:
            note(looks.advice)
        return bool(looks and looks.finished)

    def _counted(self) -> Counted:
        study, attempt = open_study(self._writer), self._writer.history.attempts[self._run.attempt]
        return study.reader.count(study.reading_of(attempt) or Reading(self._plan, attempt))

    def _record(self, jobs: Sequence[Job], wanted: Sequence[str], batch: int) -> None:
        """Join and grade the jobs' rows, and record them, unless that `batch` is held already."""
        writer, work, name = self._writer, self._work, self._run.attempt
        frames = {
            table: self._rows(table, [job for job in jobs if table in job.tables])
            for table in wanted
            if any(table in job.tables for job in jobs)
            and len(list(writer.history.attempts[name].batches(table))) <= batch
        }
        observed: Pins = {}
        provenance: Mapping[str, JsonValue] = {}
        to_grade = work.experiment.to_grade(work.settings)
        if ungraded := {table: frames[table] for table in to_grade if table in frames}:
            grades = writer.paths.data / "grades"
            graded = self._graded(ungraded, grades)
            observed, provenance = graded.observed, graded.provenance
            for table, rows in graded.tables.items():
                source = grades / rows if isinstance(rows, PurePath) else rows
                frames[table] = importing.read(source, self._plan.tables[table].own)
        for table, frame in frames.items():
            validation.validate(frame, self._plan.tables[table].own, f'the table "{table}"')
        if frames:
            writer.append(
                Recorded(
                    attempt=name,
                    tables={t: self._stage(t, frame, jobs) for t, frame in frames.items()},
                    differences=self._run.further_differences(observed, {}),
                    provenance=dict(provenance),
                )
            )

    def _graded(self, frames: Mapping[str, DataFrame], folder: Path) -> Output:
        work, study = self._work, self._writer.paths.name
        folder.mkdir(exist_ok=True)
        context = JobContext(work.settings, work.setup.pins, work.workspace, folder)
        try:
            return work.experiment.grade(frames, context)
        except Refusal as refusal:
            again = call("grade" if self._run.frozen else "pilot", study)
            advice = f"The jobs' rows are kept. To go on: {again}"
            raise Refusal(f"{refusal}\n{advice}") from None

    def _rows(self, table: str, jobs: Sequence[Job]) -> DataFrame:
        done = self._writer.history.attempts[self._run.jobs_of].jobs
        writer, spec = self._writer, self._plan.tables[table].own
        stored = [done[job.label].tables[table] for job in jobs]
        for each in filterfalse(writer.intact, stored):
            raise writer.altered(each)
        frame, unit = storage.load_together(list(map(writer.path, stored)), spec)[0], spec.unit
        looked = self._order and table in self._plan.contract.looked_tables
        return _in_order(frame, unit, self._order) if unit and looked else frame

    def _stage(self, table: str, frame: DataFrame, jobs: Sequence[Job]) -> Batch:
        done = self._writer.history.attempts[self._run.jobs_of].jobs
        unselected = sum(done[job.label].unselected.get(table, 0) for job in jobs)
        sources = (Source(rows=len(frame), unselected=unselected),)
        return stage_batch(self._writer, self._run.attempt, table, frame, sources=sources)

    def _tables_of(self, stage: str | None) -> list[str]:
        return [name for name, table in self._plan.tables.items() if table.stage == stage]

    def _rounds(self, wanted: Collection[str]) -> list[list[Job]]:
        return list(rounds(self._jobs_for(wanted), self._order, self._plan))

    def _jobs_for(self, wanted: Collection[str]) -> list[Job]:
        """The jobs that write these tables, and those that they need."""
        names = {job.name for job in self._jobs if set(job.tables) & set(wanted)}
        for job in reversed(self._jobs):
            names.update(job.needs if job.name in names else ())
        return [job for job in self._jobs if job.name in names]

    def _undone(self, jobs: Sequence[Job]) -> list[Job]:
        attempt = self._writer.history.attempts.get(self._run.jobs_of)
        done = attempt.jobs if attempt else {}
        return [job for job in jobs if job.label not in done]

    @staticmethod
    def _require_known(names: Collection[str], known: Collection[str], what: str) -> None:
        for name in names:
            if name not in known:
                raise Refusal(f'the contract has no {what} "{name}"; {suggest(name, known)}')


def _random_order(units: Sequence[str] | None, plan: Plan) -> list[str]:
    """Sort an experiment's units by the SHA-256 of their ids. Empty unless looks count them."""
    looked = plan.contract.looked_tables
    if not (units and looked and plan.tables[looked[0]].spec.unit):
        return []
    return sorted(units, key=digest_json)


def rounds(jobs: Sequence[Job], order: Sequence[str], plan: Plan) -> Iterator[list[Job]]:
    """Yield the jobs to do before each look, or all of them at once if they cannot be divided."""
    looked, needed = set(plan.contract.looked_tables), {name for job in jobs for name in job.needs}
    growing = [job for job in jobs if not looked.isdisjoint(job.tables)]
    if not (order and growing) or not all(
        job.divisible and job.name not in needed and looked.issuperset(job.tables)
        for job in growing
    ):
        yield list(jobs)
        return
    planned = planned_n(plan) or len(order)
    # Units beyond the planned number stand in for any that were excluded.
    sizes = {min(size, len(order)) for size in (0, *schedule(plan, planned), len(order))}
    for look, (start, end) in enumerate(pairwise(sorted(sizes)), start=1):
        parts = [replace(job, units=tuple(order[start:end]), look=look) for job in growing]
        yield [job for job in jobs if job not in growing and look == 1] + parts


def _in_order(frame: DataFrame, unit: str, order: Sequence[str]) -> DataFrame:
    """Sort rows into the units' order, since a look takes the first units that were recorded."""
    places = {name: place for place, name in enumerate(order)}
    codes, labels = labelled(frame[unit])
    ranks = np.array([places.get(label, len(order)) for label in labels])[codes]
    return frame.iloc[np.argsort(ranks, kind="stable")].reset_index(drop=True)
