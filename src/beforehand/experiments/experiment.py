"""The interface of an experiment, which turns the settings in `run` into tables."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, ClassVar, Generic, TypeAlias, TypeVar

from pydantic import JsonValue

from beforehand.experiments.account import Fields, Sentence
from beforehand.experiments.imports import with_imports
from beforehand.values import Value

if TYPE_CHECKING:
    from pandas import DataFrame

    from beforehand.contract import TableSpec

Pins: TypeAlias = Mapping[str, JsonValue]
"""Values that freezing fixes beyond the settings, such as a model's revision or the items."""

SettingsT = TypeVar("SettingsT", bound=Value)


@dataclass(frozen=True)
class Job:
    """A part of a run that can be done alone, such as `Job("throw", tables=("data",))`."""

    name: str
    """Unique in the run, and usable as a folder's name: letters, digits, `.`, `_` and `-`."""
    tables: tuple[str, ...]
    """The tables that it adds rows to. It runs in the stage that these belong to."""
    needs: tuple[str, ...] = ()
    """Earlier jobs whose files it reads."""
    tokens: int | None = None
    memory_bytes: int | None = None
    """This, `tokens` and `seconds` are estimates for `run --dry-run`. Ray is told the memory."""
    divisible: bool = False
    """Whether `work` can make the rows of any few units alone, exactly as in a whole run."""
    units: tuple[str, ...] | None = None
    """Set by the runner, between planned looks: the only units whose rows it is to make."""
    look: int | None = None
    """Set by the runner with `units`: the look, counted from 1, that they are for."""
    group: str | None = None
    """Jobs of one group are given to `work_together`, so that they can share a pass."""
    sharded: bool = False
    """Whether it spreads a model over all the GPUs of its machine."""
    constants: tuple[tuple[str, str], ...] = ()
    """Columns that the runner fills in, each with the one value that it has in the job's rows."""
    seconds: float | None = None
    on_driver: bool = False
    """Whether it stays off a cluster, to call a service with this machine's key and cache."""

    @property
    def label(self) -> str:
        """Its name in the ledger, and that of its folder."""
        return f"{self.name}.look-{self.look}" if self.look else self.name


@dataclass(frozen=True)
class Input:
    """A file that a job read."""

    path: str
    """From the workspace, with `/`, or absolute if it lies outside."""
    digest: str
    """Its digest when it was read."""
    declared: bool = False
    """Whether it is code, or the registration lists it. Only such a file may be copied whole."""


@dataclass(frozen=True)
class JobContext(Generic[SettingsT]):
    """The settings, pins and folders that `work` and `grade` are given."""

    settings: SettingsT
    pins: Pins
    """The frozen pins. Follow these, and look nothing up again."""
    workspace: Path
    """The folder from which relative paths in the settings start."""
    folder: Path
    """The folder for its output. Once the job is done, its files move into the study's record."""
    inputs: Mapping[str, Path] = field(default_factory=dict)
    """The folder of each job in `Job.needs`."""


@dataclass(frozen=True)
class Output:
    """The result of a job, such as `Output({"data": frame}, provenance={"seed": 1})`."""

    tables: Mapping[str, DataFrame | PurePath]
    """Rows by table, or the path within the job's folder of a file that holds them."""
    observed: Pins = field(default_factory=dict)
    """The pins that the job really used. Any that differs from the frozen one is a deviation."""
    provenance: Mapping[str, JsonValue] = field(default_factory=dict)
    """Seeds, precision, device, versions: shown in the report, not compared."""
    inputs: Sequence[Input] = ()
    """The files that it read. An edit to one since freezing is a deviation."""


class Experiment(ABC, Generic[SettingsT]):
    """Subclass this to make a study's tables. Importing yours must not import torch or pandas.

    One instance does all the jobs of a run that fall to one process, so it may keep a loaded
    model between them. No job's result may depend on which others that process did.

    In every method, `settings` is the validated `run` section, `pins` is what `pin` returned at
    freezing, and `workspace` is the folder that holds `prereg/`. docs/architecture.md has a whole
    experiment that throws dice.
    """

    settings_type: type[SettingsT]
    """The `run` section, less its `experiment` key. Every default is frozen with the contract."""
    graded_tables: ClassVar[tuple[str, ...]] = ()
    """Tables whose rows, as jobs return them, lack columns that `grade` fills in."""
    surveyed: ClassVar[str | None] = None
    """The setting that `survey` fills in, if the tables' shapes depend on the user's files."""

    @abstractmethod
    def tables(self, settings: SettingsT) -> Mapping[str, TableSpec]:
        """Describe the tables that these `settings` make, or none if the registration does.

        Example: `return {"data": TableSpec(columns={"pips": Column(kind="integer")}, n=100)}`
        """

    @abstractmethod
    def pin(self, settings: SettingsT, workspace: Path) -> Pins:
        """Fix whatever the `settings` leave open, reading `workspace` but downloading no weights.

        Example: `return {"items": (workspace / settings.items).read_text().splitlines()}`
        """

    @abstractmethod
    def jobs(self, settings: SettingsT, pins: Pins, workspace: Path) -> Sequence[Job]:
        """List the jobs for these `settings` and `pins`, each after those that it needs.

        Example: `return [Job("train", ()), Job("test", ("data",), needs=("train",))]`
        """

    @abstractmethod
    def work(self, job: Job, context: JobContext[SettingsT]) -> Output:
        """Do one `job`, writing only in `context.folder`. Raise `Refusal` for a user's mistake.

        Example: `return Output({"data": DataFrame({"item": context.pins["items"]})})`
        """

    def survey(self, settings: SettingsT, workspace: Path) -> JsonValue:
        """Read from `workspace` what `tables` needs besides the written `settings`.

        It is frozen as the setting named by `surveyed`, so an audit never reads those files.

        Example: `return len((workspace / settings.items).read_text().splitlines())`
        """
        return None

    def check(self, settings: SettingsT, workspace: Path) -> Sequence[str]:
        """Raise the `Refusal` that a run of `settings` in `workspace` would, or return any notes.

        Example: `return ["Two items are the same."] if has_duplicates(workspace) else []`
        """
        return ()

    def pilot_note(self, settings: SettingsT, registered: SettingsT) -> str | None:
        """Warn if a pilot with these `settings` would use up rows of the `registered` study.

        Example: `return "Pilot with another seed." if settings.seed == registered.seed else None`
        """
        return None

    def to_grade(self, settings: SettingsT) -> Sequence[str]:
        """List the tables that `grade` completes under these `settings`: `graded_tables`.

        Example: `return ["data"] if settings.judge else []`
        """
        return self.graded_tables

    def work_together(
        self, jobs: Sequence[Job], contexts: Sequence[JobContext[SettingsT]]
    ) -> Iterator[tuple[Job, Output]]:
        """Do some `jobs` of one `Job.group`, each in its own of the `contexts`, in any order.

        None of them needs another. Each is recorded as it is yielded, so a resumed run may bring
        any of them alone, and its rows must then be the same, but for rounding.

        Example: `yield from zip(jobs, train_side_by_side(jobs, contexts))`
        """
        for job, context in zip(jobs, contexts, strict=True):
            yield job, self.work(job, context)

    def estimated(
        self, jobs: Sequence[Job], settings: SettingsT, pins: Pins, workspace: Path
    ) -> Sequence[Job]:
        """Give the `jobs` of these `settings` and `pins` their `tokens`, memory and `seconds`.

        Only `run --dry-run` and Ray ask, so it may read `workspace` and time a little work.

        Example: `return [replace(job, seconds=job.tokens / tokens_a_second()) for job in jobs]`
        """
        return jobs

    def prepare(self, settings: SettingsT, pins: Pins, workspace: Path) -> None:
        """Check, before the run is recorded, that `settings` and `pins` can run in `workspace`.

        Example: `if not shutil.which("Rscript"): raise Refusal("install R first")`
        """

    def prepare_driver(self, settings: SettingsT, pins: Pins, workspace: Path) -> None:
        """Check as `prepare` does, but for grading and the jobs `on_driver`, on this machine.

        It gets the same `settings`, `pins` and `workspace`. Under Ray, a worker calls `prepare`.

        Example: `if "API_KEY" not in os.environ: raise Refusal("set API_KEY")`
        """

    def units(self, settings: SettingsT, pins: Pins) -> Sequence[str] | None:
        """List the ids of the units that `settings` and `pins` fix, if they are known beforehand.

        With planned looks, their rows are then recorded in a random order. If the jobs are also
        `divisible`, the run goes look by look, and stops as soon as the registered rule holds.

        Example: `return [str(number) for number in range(settings.throws)]`
        """
        return None

    def leftovers(self, job: Job, settings: SettingsT) -> Mapping[str, PurePath]:
        """Name the file, by table, in which an interrupted `job` may have left rows.

        They could have been seen, so it is a deviation if the job then makes different ones.

        Example: `return {"data": PurePath("rows.csv")}`
        """
        return {}

    def grade(self, tables: Mapping[str, DataFrame], context: JobContext[SettingsT]) -> Output:
        """Complete the ungraded `tables`, or raise `Refusal` and leave them for a later call.

        `context.folder` belongs to the study and outlives the call: keep finished grades there.

        Example: `return Output({"data": tables["data"].eval("correct = reply == answer")})`
        """
        return Output(tables)

    def account(self, settings: Fields, jobs: Sequence[Fields]) -> Iterable[Sentence]:
        """Write a paper's Procedure, from the `settings` as frozen and what the `jobs` recorded.

        Example: `return [(f"We threw a die {settings['throws']} times.",)]`
        """
        return ()

    def code(self, settings: SettingsT, workspace: Path) -> Sequence[Path]:
        """List the files whose digests are frozen, for these `settings` in `workspace`.

        By default they are the Python files beside your class, and every module of Beforehand's
        own engines that those import.

        Example: `return [*super().code(settings, workspace), workspace / "stimuli.py"]`
        """
        package = Path(__file__).parents[1]
        engines = [package / "lm", package / "claude", package / "services"]
        engines += [package / "experiments" / "grid.py", *package.glob("experiments/*/")]
        own = Path(inspect.getfile(type(self))).parent.glob("*.py")
        return with_imports(own, package.parent, engines)
