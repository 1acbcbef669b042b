"""Does jobs on a Ray cluster, where files travel as bytes."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from pydantic import JsonValue

from beforehand.calls import argument
from beforehand.errors import Refusal, missing_extra
from beforehand.experiments import Job
from beforehand.ledger.paths import stays_inside
from beforehand.ledger.setup import Setup
from beforehand.progress import note
from beforehand.study.collect.runner.workers import (
    AttemptContext,
    FinishedJob,
    InProcess,
    Workers,
    ready_groups,
)
from beforehand.study.setups import code_digests, experiment_of
from beforehand.text import plural

_RETRIES = 3
NodeResources = Mapping[str, float]
"""What one node has, by Ray's names: `CPU`, `GPU` and `memory`."""
Files = Mapping[str, tuple[bytes, int]]
"""Each file's content and mode, by its path within a folder."""


class Resources(NamedTuple):
    """A task's request, by the names of `ray.remote`. It takes one CPU too."""

    num_gpus: int
    memory: int


@dataclass(frozen=True)
class Placement:
    """Decides which of a cluster's GPUs and memory each job asks for."""

    nodes: Sequence[NodeResources]
    gpus: int | None
    """For every job, if the user has said."""

    @classmethod
    def on(cls, ray: Any, gpus: int | None) -> Placement:
        """Go by the nodes that are up. No public call of Ray's tells which others could start."""
        return cls([node["Resources"] for node in ray.nodes() if node["Alive"]], gpus)

    @property
    def description(self) -> str:
        if not (gpus := self.resources(()).num_gpus):
            return (
                "Jobs run on CPUs. To wait for GPUs that are not up yet, give "
                f"{argument('gpus', 1)}."
            )
        wait = (
            "" if self._with(gpus) else " No node that is up has that many, so they wait for one."
        )
        return f"Each job takes {plural(gpus, 'GPU')}.{wait}"

    def resources(self, jobs: Sequence[Job]) -> Resources:
        """Ask for what jobs that run together need, but never more memory than a node has.

        On a GPU, a job's estimate is of that GPU's memory, which Ray does not count.
        """
        most = int(max((node.get("GPU", 0) for node in self._with(0)), default=0))
        default = most if any(job.sharded for job in jobs) else min(most, 1)
        gpus = default if self.gpus is None else self.gpus
        wanted = 0 if gpus else max((job.memory_bytes or 0 for job in jobs), default=0)
        return Resources(gpus, min(wanted, self._most_memory(gpus)))

    def whole_node(self, resources: Resources) -> Resources:
        return resources._replace(memory=self._most_memory(resources.num_gpus))

    def shares(self, group: Sequence[Job]) -> list[tuple[Job, ...]]:
        """Divide a group among as many workers as could run at once."""
        gpus, memory = self.resources(group)
        asked = {
            name: size for name, size in [("CPU", 1), ("GPU", gpus), ("memory", memory)] if size
        }
        places = sum(
            int(min(node.get(name, 0) // size for name, size in asked.items()))
            for node in self._with(gpus)
        )
        count = max(1, min(places, len(group)))
        return [tuple(group[first::count]) for first in range(count)]

    def _with(self, gpus: int) -> list[NodeResources]:
        """List the nodes that take jobs, and have at least so many GPUs."""
        working = (node for node in self.nodes if node.get("CPU", 0) >= 1)
        return [node for node in working if node.get("GPU", 0) >= gpus]

    def _most_memory(self, gpus: int) -> int:
        return int(max((node.get("memory", 0) for node in self._with(gpus)), default=0))


@contextmanager
def connected(address: str | None, gpus: int | None = None) -> Iterator[Workers]:
    """Yield the Ray cluster at an address or, without one, this process."""
    if gpus is not None and (gpus < 0 or not address):
        raise Refusal(
            f"{argument('gpus')} goes with {argument('ray')}, and gives each job 0 GPUs or more"
        )
    if not address:
        yield InProcess()
        return
    if not find_spec("ray") or (address.startswith("ray://") and not find_spec("grpc")):
        raise missing_extra("ray", argument("ray"))
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    joined = not ray.is_initialized()
    # Ray passes on what workers print, and standard output is for the result alone.
    with redirect_stdout(sys.stderr):
        try:
            if joined:
                ray.init(address=address, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            raise Refusal(
                f"no Ray cluster answers at {address} ({error}). HOST:6379 works only on one of "
                "its nodes; from another machine, give ray://HOST:10001"
            ) from None
        try:
            yield Cluster(ray, Placement.on(ray, gpus))
        finally:
            if joined:
                ray.shutdown()


@dataclass(frozen=True)
class _Task:
    """Jobs that one worker does together or, with none, only its preparation."""

    jobs: tuple[Job, ...]
    resources: Resources
    deaths: int = 0
    alone: bool = False
    """Whether it has asked for a whole node's memory."""

    @property
    def name(self) -> str:
        return ", ".join(job.label for job in self.jobs) or "preparing"


class _Reply(NamedTuple):
    finished: list[tuple[FinishedJob, Files]]
    refusal: str | None


class Cluster:
    def __init__(self, ray: Any, placement: Placement) -> None:
        self._ray, self._placement = ray, placement

    def prepare(self, work: AttemptContext) -> None:
        """Have a worker check that the run can start, since the driver need hold no model."""
        note(self._placement.description)
        task = _Task((), self._placement.resources(()))
        while isinstance(reply := self._reply(self._submit(work, task), task), _Task):
            task = reply
        if reply.refusal:
            raise Refusal(reply.refusal)
        # If no worker was up, the autoscaler has started one for that task, and it may have GPUs.
        before, self._placement = self._placement, Placement.on(self._ray, self._placement.gpus)
        if self._placement.description != before.description:
            note(self._placement.description)

    def do(self, work: AttemptContext, jobs: Sequence[Job]) -> Iterator[FinishedJob]:
        with suppress(Refusal):  # the driver need hold no model
            jobs = work.experiment.estimated(jobs, work.settings, work.setup.pins, work.workspace)
        waiting, running = list(jobs), dict[Any, _Task]()
        failure, count = None, 0
        while running or (waiting and not failure):
            begun = [job for task in running.values() for job in task.jobs]
            groups = [] if failure else ready_groups(waiting, begun)
            for group in (group for group in groups if not group[0].on_driver):
                for share in self._placement.shares(group):
                    task = _Task(share, self._placement.resources(share))
                    running[self._submit(work, task)] = task
                waiting = [job for job in waiting if job not in group]
            if here := next((group for group in groups if group[0].on_driver), None):
                waiting = [job for job in waiting if job not in here]
                try:
                    for done in work.do(here):
                        note(f"Job {(count := count + 1)} of {len(jobs)} done: {done.job.label}")
                        yield done
                except Refusal as refusal:
                    failure = str(refusal)
                continue
            (ready,), _ = self._ray.wait(list(running))
            reply = self._reply(ready, running.pop(ready))
            if isinstance(reply, _Task):
                running[self._submit(work, reply)] = reply
                continue
            for done, files in reply.finished:
                _write_files(files, work.private / done.job.label)
                note(f"Job {(count := count + 1)} of {len(jobs)} done: {done.job.label}")
                yield done
            failure = failure or reply.refusal  # the jobs under way are still worth keeping
        if failure:
            raise Refusal(failure)

    def _submit(self, work: AttemptContext, task: _Task) -> Any:
        code = [work.workspace / label for label in work.setup.code if label.startswith("./")]
        needs = {name for job in task.jobs for name in job.needs}
        needed = [path for name in needs for path in (work.jobs_folder / name).rglob("*")]
        files = _read_files(code, work.workspace), _read_files(needed, work.jobs_folder)
        # With any retries at all, Ray repeats without limit a task that it killed for memory.
        remote = self._ray.remote(max_retries=0, **task.resources._asdict())(_on_worker)
        place = work.workspace.as_posix()  # a worker on Linux cannot unpickle a WindowsPath
        return remote.remote(work.setup.model_dump_json(), task.jobs, place, *files)

    def _reply(self, reference: Any, task: _Task) -> _Reply | _Task:
        """Give a task's reply or, if its worker was lost, the task to try next."""
        errors = self._ray.exceptions
        try:
            reply: _Reply = self._ray.get(reference)
        except errors.OutOfMemoryError:
            if task.alone:
                advice = "use larger nodes, or settings that need less; `run` again resumes"
                return _Reply([], f"{task.name} ran out of memory with a node to itself; {advice}")
            note(f"{task.name} ran out of memory; trying again with a node to itself.")
            return replace(task, resources=self._placement.whole_node(task.resources), alone=True)
        except errors.RayTaskError as error:
            advice = "Every node needs Beforehand and the experiment's extras installed"
            return _Reply([], f"{task.name} failed on the cluster. {advice}.\n{error}")
        except errors.RayError as error:
            if task.deaths < _RETRIES:
                return replace(task, deaths=task.deaths + 1)
            lost = f"{task.name} lost its worker {_RETRIES + 1} times"
            return _Reply([], f"{lost}; `run` again resumes.\n{error}")
        return reply


def _on_worker(
    setup_json: str, jobs: Sequence[Job], place: str, code: Files, inputs: Files
) -> _Reply:
    """Do jobs in folders of the worker's own or, given none, only prepare."""
    setup, workspace, finished = Setup.model_validate_json(setup_json), Path(place), []
    with TemporaryDirectory(prefix="beforehand-") as name:
        scratch = Path(name).resolve()
        if code:
            workspace = _copy_of(workspace, scratch / "root", code, setup)
        _write_files(inputs, scratch / "jobs")
        try:
            experiment, settings = experiment_of(setup.contract)
            if not jobs:
                experiment.prepare(settings, setup.pins, workspace)
                return _Reply([], None)
            work = AttemptContext(
                setup, experiment, settings, workspace, scratch / "jobs", scratch / "private"
            )
            for job in jobs:
                work.context(job).folder.mkdir(parents=True)
            digests = code_digests(experiment, settings, workspace)
            for done in work.do(jobs):
                folder = work.context(done.job).folder
                files = _read_files(list(folder.rglob("*")), folder)
                finished.append((replace(done, code=digests), files))
        except Refusal as refusal:
            return _Reply(finished, str(refusal))
    return _Reply(finished, None)


def _copy_of(workspace: Path, root: Path, code: Files, setup: Setup) -> Path:
    """Lay out the files that travelled, and link this node's folders that a setting names.

    Such a folder, like a model's, is too large to travel.
    """
    copy = root / workspace.relative_to(workspace.anchor)
    _write_files(code, copy)
    for text in _texts(setup.contract.run.settings if setup.contract.run else {}):
        link = Path(os.path.normpath(copy / text))
        named = link.is_relative_to(root) and os.path.isdir(workspace / text)  # noqa: PTH112
        if named and not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(workspace / text, target_is_directory=True)
    return copy


def _texts(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _read_files(paths: Sequence[Path], folder: Path) -> Files:
    return {
        path.relative_to(folder).as_posix(): (path.read_bytes(), path.stat().st_mode)
        for path in paths
        if path.is_file()
    }


def _write_files(files: Files, folder: Path) -> None:
    for name, (content, mode) in files.items():
        if stays_inside(name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            (folder / name).chmod(mode & 0o777)
