"""What the jobs of an attempt share, and how they are done in this process."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from beforehand.experiments import Experiment, Job, JobContext, Output
from beforehand.ledger.setup import Setup
from beforehand.progress import note


@dataclass(frozen=True)
class AttemptContext:
    """What all the jobs of an attempt share."""

    setup: Setup
    experiment: Experiment[Any]
    settings: Any
    workspace: Path
    jobs_folder: Path
    """Where the files of finished jobs are recorded."""
    private: Path
    """Where jobs write. It is never committed or bundled, since raw output may identify people."""

    def context(self, job: Job) -> JobContext[Any]:
        inputs = {name: self.jobs_folder / name for name in job.needs}
        folder = self.private / job.label
        return JobContext(self.settings, self.setup.pins, self.workspace, folder, inputs)

    def do(self, group: Sequence[Job]) -> Iterator[FinishedJob]:
        contexts = [self.context(job) for job in group]
        for job, output in self.experiment.work_together(group, contexts):
            yield FinishedJob(job, output)


@dataclass(frozen=True)
class FinishedJob:
    """A finished job, whose files are in its folder."""

    job: Job
    output: Output
    code: dict[str, str] = field(default_factory=dict)
    """The digests of the code that ran it, where that was on another machine."""


class Workers(Protocol):
    def prepare(self, work: AttemptContext) -> None:
        """Refuse, before the run is recorded, if it could not start."""

    def do(self, work: AttemptContext, jobs: Sequence[Job]) -> Iterator[FinishedJob]:
        """Yield each job as it ends. The caller records it before asking for the next."""


class InProcess:
    def prepare(self, work: AttemptContext) -> None:
        work.experiment.prepare(work.settings, work.setup.pins, work.workspace)

    def do(self, work: AttemptContext, jobs: Sequence[Job]) -> Iterator[FinishedJob]:
        waiting = list(jobs)
        while waiting:
            group, first = ready_groups(waiting, ())[0], len(jobs) - len(waiting) + 1
            which = f"Jobs {first} to {first + len(group) - 1}" if group[1:] else f"Job {first}"
            note(f"{which} of {len(jobs)}: {', '.join(job.label for job in group)}")
            yield from work.do(group)
            waiting = [job for job in waiting if job not in group]


def ready_groups(waiting: Sequence[Job], running: Iterable[Job]) -> list[list[Job]]:
    """Group the waiting jobs that need no unfinished one, in the order of each group's first."""
    unfinished = {job.name for job in (*waiting, *running)}
    groups: dict[object, list[Job]] = {}
    for job in waiting:
        if unfinished.isdisjoint(job.needs):
            groups.setdefault(job if job.group is None else job.group, []).append(job)
    return list(groups.values())
