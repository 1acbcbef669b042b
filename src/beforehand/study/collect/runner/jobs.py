"""Has jobs done in their private folders, and moves each one's results into the record.

The rows that an interrupted job had written could have been seen, so they are recorded too, and
compared with those of its next try. Without this, an unseeded script could be stopped and restarted
until its result pleased.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from pandas import DataFrame

from beforehand.calls import call
from beforehand.contract import Plan, TableSpec
from beforehand.errors import Refusal
from beforehand.experiments import Job
from beforehand.ledger.events import Finished, Interrupted, JobDone
from beforehand.ledger.paths import stays_inside
from beforehand.ledger.writer import Writer
from beforehand.progress import note
from beforehand.study.collect.repeated_rows import under_other_ids
from beforehand.study.collect.runner.attempts import RunPlan, same_pilot
from beforehand.study.collect.runner.inputs import (
    copy_inputs,
    describe_inputs,
    is_surely_a_table,
)
from beforehand.study.collect.runner.workers import AttemptContext, FinishedJob, Workers
from beforehand.study.setups import edited_inputs
from beforehand.tables import importing, storage, validation
from beforehand.tables.groups import labelled, row_hashes
from beforehand.tables.importing import Import
from beforehand.tables.storage import IN_THE_SOURCE
from beforehand.text import printable


class JobRecorder:
    def __init__(
        self, writer: Writer, run: RunPlan, work: AttemptContext, plan: Plan, jobs: Sequence[Job]
    ) -> None:
        self._writer, self._run, self._work = writer, run, work
        self._specs = {name: table.own for name, table in plan.tables.items()}
        self._needed = {name for job in jobs for name in job.needs}
        self._first_cells: dict[str, tuple[Job, DataFrame]] = {}

    @contextmanager
    def beginning(self, jobs: Sequence[Job], warn: Callable[[str], None]) -> Iterator[None]:
        """Surround the event that starts or resumes a run, and give each job an empty folder.

        The folders are made before that event, so one that is missing later was deleted. Rows
        that are found in them, and that the ledger does not know of, are recorded after it.
        """
        writer, work, name = self._writer, self._work, self._run.jobs_of
        attempt = writer.history.attempts.get(name)
        settled = attempt and isinstance(attempt.steps[-1].event, Interrupted | Finished)
        cut_off = jobs[0] if jobs and attempt and not settled else None
        if cut_off and self._leftovers(cut_off) and not self._folders(cut_off):
            warn(
                f"The job {cut_off.label} was cut off, and its folder in {work.private} is gone. "
                "Its rows could have been seen, so going on without it is a deviation that leaves "
                "no headline verdict. Restore it, or resume where the run began."
            )
            _record_interruption(writer, name, cut_off.label, {}, lost=True)
        writer.paths.private.mkdir(parents=True, exist_ok=True)
        (writer.paths.private.parent / ".gitignore").write_text("*\n")
        for job in jobs:
            (work.private / job.label).mkdir(parents=True, exist_ok=True)
        yield
        for job in jobs:
            for folder in self._folders(job):
                rows = _rows_left(job, folder, self._leftovers(job), self._specs)
                if not settled and (left := dict(rows)):
                    _record_interruption(writer, name, job.label, left)
                _set_aside(folder, work.private / job.label)

    def do(self, workers: Workers, jobs: Sequence[Job]) -> None:
        """Do and record the jobs. If one fails, the rows that it had written are recorded."""
        try:
            for done in workers.do(self._work, jobs):
                self._record(done)
        except (Refusal, KeyboardInterrupt):
            self._writer.settle()
            attempt = self._writer.history.attempts[self._run.jobs_of]
            failed = next((job for job in jobs if job.label not in attempt.jobs), None)
            ended = isinstance(attempt.steps[-1].event, Finished)
            if failed and not ended and (files := self._leftovers(failed)):
                left = _rows_left(failed, self._work.private / failed.label, files, self._specs)
                _record_interruption(self._writer, attempt.name, failed.label, dict(left))
            raise

    def tidy(self) -> None:
        """Remove the private folders that are empty."""
        for folder in [*sorted(self._work.private.rglob("*"), reverse=True), self._work.private]:
            with suppress(OSError):
                folder.rmdir()

    def _folders(self, job: Job) -> list[Path]:
        """Find the folders that an unfinished job has. In format 1 they were among the data."""
        private, recorded = self._work.private, self._work.jobs_folder
        folders = (private / job.label, recorded / job.label, *recorded.glob(f"{job.label}~*"))
        return [folder for folder in folders if folder.is_dir()]

    def _leftovers(self, job: Job) -> Mapping[str, PurePath]:
        """Name the files in which a job may leave rows. A pilot's do not matter."""
        return self._work.experiment.leftovers(job, self._work.settings) if self._run.frozen else {}

    def _record(self, done: FinishedJob) -> None:
        writer, run, job, output = self._writer, self._run, done.job, done.output
        folder, stem = self._work.private / job.label, f"data/{run.jobs_of}/jobs/{job.label}"
        sources = {table: output.tables[table] for table in job.tables}
        raw = {t: folder / rows for t, rows in sources.items() if isinstance(rows, PurePath)}
        read = {t: self._read(raw.get(t, rows), t, job) for t, rows in sources.items()}
        frames = {table: frame for table, (frame, _) in read.items()}
        before = writer.history.attempts[run.jobs_of].jobs.values()
        self._refuse_a_repeated_pilot(job, frames)
        self._refuse_repeated_draws(job, {table: frames[table] for table in raw})
        for table, frame in frames.items() if job.constants else ():
            # Cells whose keys collide would otherwise be refused only once all had run.
            other, rows = self._first_cells.setdefault(table, (job, frame))
            if other.name != job.name:
                both = f"the rows of {other.label} and {job.label}"
                validation.validate(storage.combine([rows, frame]), self._specs[table], both)

        made = [(frame, self._specs[table]) for table, frame in frames.items()]
        workspace = self._work.workspace
        inputs = copy_inputs(output.inputs, made, run.frozen, workspace, folder / "inputs", before)
        stored = {table: f"{stem}/{table}.rows.csv" for table in frames}
        for table, frame in frames.items():
            storage.write(frame, writer.stage(stored[table]))
        self._stage_other_files(folder, stem, () if job.name in self._needed else raw.values())

        earlier = _interruptions(writer, run.jobs_of, job.label)
        edited = edited_inputs(output.inputs, run.frozen, workspace) if run.frozen else {}
        event = JobDone(
            attempt=run.jobs_of,
            job=job.label,
            tables=stored,
            unselected={table: rows for table, (_, rows) in read.items() if rows},
            discarded_rows=max((self._discarded(each, frames) for each in earlier), default=0),
            lost=any(each.lost for each in earlier),
            inputs=inputs,
            differences=run.further_differences(output.observed, done.code) | edited,
            provenance={**output.provenance, **describe_inputs(output.inputs, run.frozen)},
        )
        writer.append(event)

    def _stage_other_files(self, folder: Path, stem: str, outputs: Collection[Path]) -> None:
        """Stage a job's files, except a script's raw `outputs` and any further table that it wrote.

        Those may have unregistered columns that identify people, so they stay private.
        """
        for path in filter(Path.is_file, sorted(folder.rglob("*"))):
            name = path.relative_to(folder).as_posix()
            if path in outputs or not stays_inside(name):
                continue
            if outputs and is_surely_a_table(path) and not name.startswith("inputs/"):
                note(f"Not stored, since it is not a registered table: {printable(str(path))}")
            else:
                shutil.move(path, self._writer.stage(f"{stem}/{name}"))

    def _read(self, source: DataFrame | PurePath, table: str, job: Job) -> tuple[DataFrame, int]:
        """Read a job's rows for a table, and count those that `select` dropped."""
        spec = self._specs[table]
        to_grade = self._work.experiment.to_grade(self._work.settings)
        if table in to_grade and isinstance(source, DataFrame):
            ungraded = {name: column for name, column in spec.columns.items() if name in source}
            spec = spec.model_copy(update={"columns": ungraded})
        source = Path(source) if isinstance(source, PurePath) else source
        read = _job_rows(job, source, spec)
        if other := [name for name in read.files[0].overridden if spec.columns[name].levels]:
            raise Refusal(
                f'the job {job.label} wrote rows whose "{other[0]}" is not the one that it was '
                "given; have it write only those, or leave that column out"
            )
        if spec.unit:
            _refuse_other_units(read.frame, spec.unit, job)
        if left_out := read.files[0].left_out:
            kept = f" They stay in {source}, which git ignores." if isinstance(source, Path) else ""
            names = printable(", ".join(left_out))
            note(f"Not stored, since they are neither registered nor in keep: {names}.{kept}")
        return read.frame, read.unselected

    def _discarded(self, earlier: Interrupted, frames: Mapping[str, DataFrame]) -> int:
        return sum(
            _discarded_rows(self._load(stored, table), frames[table], self._specs[table])
            for table, stored in earlier.tables.items()
        )

    def _refuse_a_repeated_pilot(self, job: Job, frames: Mapping[str, DataFrame]) -> None:
        """End an attempt whose first rows are exactly a pilot's. It has shown nothing new."""
        writer, attempt = self._writer, self._writer.history.attempts[self._run.attempt]
        pilot = same_pilot(writer, self._run)
        has_rows = any(done.tables for done in attempt.jobs.values())
        if not (pilot and frames and job.name in pilot.jobs) or has_rows:
            return
        if any(
            each.tables or each.lost for each in _interruptions(writer, attempt.name, job.label)
        ):
            return
        for table, frame in frames.items():
            stored = pilot.jobs[job.name].tables.get(table)
            if not (stored and writer.intact(stored)):
                return
            if not _same_rows(frame, self._load(stored, table), self._specs[table]):
                return
        writer.append(Finished(attempt=attempt.name, repeats=pilot.name))
        raise Refusal(
            f"the run made exactly the rows of {pilot.name}, so none was recorded as data. "
            "Register another seed or other items, "
            f"run `{call('amend', writer.paths.name, reason='…')}`, "
            "and run again; that is no deviation. Running again unchanged records these rows, and "
            "the verdicts leave them out"
        )

    def _refuse_repeated_draws(self, job: Job, frames: Mapping[str, DataFrame]) -> None:
        """Refuse a script's rows that repeat its first look's under other ids.

        A script with one seed does that, and its intervals would narrow on no new evidence.
        """
        done = self._writer.history.attempts[self._run.jobs_of].jobs
        if not (job.units and (first := done.get(replace(job, look=1).label))):
            return
        for table, frame in frames.items():
            earlier = self._load(first.tables[table], table)
            if under_other_ids(frame, earlier, self._specs[table]).any():
                raise Refusal(
                    f"the job {job.label} made the values of the first look again, under other "
                    "ids. The script starts anew for each look, so seed each unit from its id. "
                    "Then run "
                    f"`{call('supersede', self._writer.paths.name, self._run.attempt, reason='…')}`"
                    ", `amend`, and run again"
                )

    def _load(self, stored: str, table: str) -> DataFrame:
        return storage.load(self._writer.path(stored), self._specs[table])


def _same_rows(frame: DataFrame, pilot: DataFrame, spec: TableSpec) -> bool:
    """Whether the pilot has exactly these rows for these units."""
    if spec.unit:
        pilot = pilot[pilot[spec.unit].isin(frame[spec.unit].unique())]
    return _row_counts(frame, spec) == _row_counts(pilot.filter(frame.columns), spec)


def _refuse_other_units(frame: DataFrame, unit: str, job: Job) -> None:
    if job.units and (others := set(labelled(frame[unit])[1]) - set(job.units)):
        raise Refusal(
            f'the job {job.label} wrote rows for the {unit} "{min(others)}", which it was not '
            "asked for; it must make only the units that it is given, under the same ids"
        )


def _record_interruption(
    writer: Writer, attempt: str, job: str, left: Mapping[str, DataFrame], *, lost: bool = False
) -> None:
    stem = f"data/{attempt}/interrupted/{job}-{len(_interruptions(writer, attempt, job)) + 1}"
    stored = {table: f"{stem}.{table}.csv" for table in left}
    for table, frame in left.items():
        storage.write(frame, writer.stage(stored[table]))
    writer.append(Interrupted(attempt=attempt, job=job, tables=stored, lost=lost))


def _interruptions(writer: Writer, attempt: str, job: str) -> list[Interrupted]:
    events = (step.event for step in writer.history.attempts[attempt].steps)
    return [event for event in events if isinstance(event, Interrupted) and event.job == job]


def _job_rows(job: Job, source: Path | DataFrame, spec: TableSpec) -> Import:
    """Read a job's rows, with its constants in place of any columns of the same names."""
    read = importing.read_sources([source], spec, constants=dict(job.constants))
    replaced = [IN_THE_SOURCE.format(name) for name, _ in job.constants]
    return replace(read, frame=read.frame.drop(columns=replaced, errors="ignore"))


def _rows_left(
    job: Job, folder: Path, files: Mapping[str, PurePath], specs: Mapping[str, TableSpec]
) -> Iterator[tuple[str, DataFrame]]:
    """Yield each table's rows that can be read from an interrupted job's folder."""
    for table, file in files.items():
        path = folder / file
        with suppress(Refusal, OSError), TemporaryDirectory() as scratch:
            if path.suffix in (".csv", ".tsv", ".jsonl"):  # its last line may be only half written
                whole_lines = path.read_bytes().rpartition(b"\n")[0]
                (path := Path(scratch, path.name)).write_bytes(whole_lines)
            yield table, _job_rows(job, path, specs[table]).frame


def _discarded_rows(left: DataFrame, made: DataFrame, spec: TableSpec) -> int:
    """Count the rows that an earlier try left, and that the job has not now made again."""
    before, after = (_row_counts(frame, spec) for frame in (left, made))
    return (before - after).total()


def _row_counts(frame: DataFrame, spec: TableSpec) -> Counter[object]:
    """Count the rows by their cells, and by their places too if nothing else tells them apart."""
    hashes = row_hashes(frame, [name for name in spec.columns if name in frame]).tolist()
    return Counter(hashes if spec.unit or spec.key else enumerate(hashes))


def _set_aside(source: Path, folder: Path) -> None:
    """Move what is in `source` to a new folder beside a job's private `folder`.

    `source` itself stays, so that a job's folder is never missing unless somebody deleted it.
    """
    if source.is_dir() and (contents := list(source.iterdir())):
        names = (folder.with_name(f"{folder.name}~cut-off-{number}") for number in count(1))
        (aside := next(path for path in names if not path.exists())).mkdir()
        for path in contents:
            shutil.move(path, aside)
