"""What a model experiment does with a model, as `ModelExperiment` needs to know it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from beforehand.experiments.experiment import Job, Output, Pins
from beforehand.lm.settings import Memory, Recipe
from beforehand.lm.source import ModelSource, Precision, Template, pin

if TYPE_CHECKING:
    from beforehand.lm.adapter import Adapter
    from beforehand.lm.batches import TrainingStep
    from beforehand.lm.chat import Chat, Completion
    from beforehand.lm.engine import Engine


class Training(NamedTuple):
    """One phase of a job's training, with a fresh optimiser."""

    name: str
    steps: Sequence[TrainingStep]
    recipe: Recipe
    seed: int
    examples: Iterable[object] = ()
    """What is kept beside the adapter, as `NAME.jsonl`."""


@dataclass(frozen=True, eq=False)
class Workload:
    """What a job scores, and the prompts that it generates from. Jobs may share one."""

    scored: Sequence[Completion] = ()
    generated: Sequence[tuple[int, ...]] = ()
    max_tokens: int = 0


class PinnedModels:
    """Finds each model as `pins` fix it, once, since a folder's digest means reading it all."""

    def __init__(self, pins: Pins, workspace: Path) -> None:
        self._pins, self._workspace = pins, workspace
        self._found: dict[object, ModelSource] = {}

    def find(
        self, key: str, name: str, revision: str | None, template: Template = "chat"
    ) -> ModelSource:
        """Take the revision pinned under `key`, or else pin the registered one."""
        if (key, template) not in self._found:
            frozen = self._pins.get(key, revision)
            self._found[key, template] = pin(name, self._workspace, frozen, template)
        return self._found[key, template]


class Procedure(ABC):
    """The jobs of one study, under its settings and pins.

    A job starts from the adapter of the job that it needs, if any, trains it as `trainings` says,
    and then measures the model.
    """

    precision: Precision
    memory: Memory

    @abstractmethod
    def jobs(self) -> Sequence[Job]:
        """List the jobs, without reading a model or a file."""

    @abstractmethod
    def source(self, job: Job) -> ModelSource | None:
        """Pin the model that a job loads, if any. This refuses a missing torch."""

    def trainings(self, job: Job, chat: Chat) -> Sequence[Training]:
        """List the phases of a job's training, in order."""
        return ()

    @abstractmethod
    def workload(self, job: Job, chat: Chat) -> Workload:
        """Tokenise what a job asks, to estimate its cost."""

    @abstractmethod
    def measure(self, job: Job, engine: Engine, adapter: Adapter | None) -> Output:
        """Make a job's rows, once its adapter, if it has one, is trained."""

    def without_a_model(self, job: Job, folder: Path) -> Output:
        """Do a job whose `source` is None."""
        raise NotImplementedError

    def prepare(self) -> None:  # noqa: B027 - most need only their models
        """Refuse, before the run is recorded, whatever else would stop it."""
