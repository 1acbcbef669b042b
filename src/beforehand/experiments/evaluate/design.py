"""The tables of an `evaluate` study, and the jobs that fill them. Nothing here reads a file."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from beforehand.contract.errors import ContractError
from beforehand.contract.sections import MAIN_TABLE, Column, TableSpec, UnsettledSpec
from beforehand.errors import suggest
from beforehand.experiments.evaluate.arms import ArmCell, expand
from beforehand.experiments.evaluate.materials import ITEM, column_names, plain_name
from beforehand.experiments.evaluate.settings import DataSource, EvaluateSettings, TrainingSet
from beforehand.experiments.grid import Level, grid_columns, level_text
from beforehand.experiments.parts.procedure import levels_column
from beforehand.experiments.parts.protocols import UNSETTLED, Ends, Probe

OVERLAPS = ("prompt_seen", "answer_seen")
_KEYS = ("arm", "seed", ITEM, "probe", "sample")
_RESERVED = (
    *("log_odds", "correct", "mass", "order_gap", "score", "tokens", "finished"),
    *("prompt", "transcript"),
)
"""Columns that no field may take in any study, in the order in which frozen tables have them.

A further kind of probe adds none. Its columns follow these, and are taken only where it is used.
"""
_LATER_COLUMNS = ("log_prob", "loss", "step", "curve")
_SCORE_NAME = re.compile(r"(?!(prompt|transcript)_\d+$)[A-Za-z]\w{0,39}", re.ASCII)
_MOST_ROWS = 10_000_000


@dataclass(frozen=True)
class Task:
    """What a job does: it has an arm trained, answer a table's probes, or write a training set."""

    arm: ArmCell
    seed: int | None
    """None if nothing that it does is random, so that its rows stand for every seed."""
    table: str | None
    adapter: str
    """The job whose adapter it starts from, if any."""
    writes: TrainingSet | None = None
    written_in: str = ""
    """The job that writes what it trains on, if any."""


class EvaluateDesign:
    """A study's arms, tables and jobs."""

    def __init__(self, settings: EvaluateSettings) -> None:
        self.settings = settings
        self.arms = expand(settings)
        measured = (name for probe in settings.probes.values() for name in probe.columns)
        marks = [UNSETTLED] * any(map(self._unsettled, settings.tables))
        self._measures = tuple(dict.fromkeys([*_RESERVED, *measured, *marks]))
        self.levels = self._levels()
        own = (*_KEYS, *self._measures, *OVERLAPS, *self.levels)
        fields = [name for name in settings.inputs.fields if name != ITEM]
        self.columns = {ITEM: ITEM} | column_names(fields, own)
        """The column that holds each of the items' fields."""
        self._require_consistent()

    def arms_of(self, table: str) -> list[ArmCell]:
        return [arm for arm in self.arms if self._holds(table, arm)]

    def writer_of(self, source: TrainingSet) -> ArmCell:
        return next(arm for arm in self.arms if arm.name == source.written_by)

    def probes_for(self, arm: ArmCell) -> dict[str, Probe]:
        """Gather the probes that an arm is asked, in any table."""
        tables = (table for table in self.settings.tables if self._holds(table, arm))
        return {n: probe for table in tables for n, probe in self.settings.probes_of(table).items()}

    def _holds(self, table: str, arm: ArmCell) -> bool:
        listed = self.settings.tables[table].arms
        return arm.written in listed or not listed

    @cached_property
    def example_sources(self) -> dict[DataSource, str]:
        """The training sets and the contrast pairs, each with its place in the contract."""
        places: dict[DataSource, str] = {}
        for arm in self.arms:
            if arm.settings.train:
                places[arm.settings.train] = f"{arm.place}.train"
            if arm.settings.train and arm.recipe.retain:
                places[arm.recipe.retain] = f"{arm.place}.training.retain"
            if arm.settings.steer:
                places[arm.settings.steer.pairs] = f"{arm.place}.steer"
        return places

    @property
    def sources(self) -> dict[DataSource, str]:
        """Every file and hub set that the study reads, with its place in the contract."""
        graded_by = {
            DataSource.model_validate(path): scoring.place
            for scoring in self.settings.scorings()
            for path in scoring.scorer.files
        }
        return {self.settings.items: "run.items"} | self.example_sources | graded_by

    @cached_property
    def tasks(self) -> dict[str, Task]:
        """Each job's task, by the job's name."""
        seeds: tuple[int | None, ...] = self.settings.seeds
        tasks, writings = dict[str, Task](), dict[object, str]()
        for arm, seed in product((arm for arm in self.arms if arm.trained_as == arm.name), seeds):
            source, writing = arm.settings.train, ""
            if source and source.written_by:
                writing = writings.setdefault((source, seed), f"{arm.name}-seed{seed}.write")
                writer = self.writer_of(source)
                tasks[writing] = Task(
                    writer, seed, None, _training(writer.trained_as, seed), source
                )
            start = _training(arm.starts_from, seed)
            tasks[_training(arm.name, seed)] = Task(arm, seed, None, start, written_in=writing)
        for table in self.settings.tables:
            sampled = any(probe.sampled for probe in self.settings.probes_of(table).values())
            for arm in self.arms_of(table):
                for seed in seeds if sampled or arm.varies else (None,):
                    name = arm.name if seed is None else f"{arm.name}-seed{seed}"
                    name = name if table == MAIN_TABLE else f"{table}.{name}"
                    tasks[name] = Task(arm, seed, table, _training(arm.trained_as, seed))
        return tasks

    @cached_property
    def tables(self) -> dict[str, TableSpec]:
        return {table: self._table(table) for table in self.settings.tables}

    def _table(self, table: str) -> TableSpec:
        settings, arms, probes = self.settings, self.arms_of(table), self.settings.probes_of(table)
        key = {
            "arm": levels_column(arm.name for arm in arms),
            "seed": levels_column(settings.seeds),
            ITEM: Column(kind="text"),
            "probe": levels_column(probes),
            "sample": Column(kind="integer"),
        }
        if not (crossed := len(settings.seeds) > 1):
            del key["seed"]
        if not (sampled := any(probe.samples > 1 for probe in probes.values())):
            del key["sample"]
        unit = self.columns.get(settings.unit, settings.unit)
        key.setdefault(unit, Column(kind="text"))

        levels = dict(self._level_columns(arms))
        fields = {self.columns[name]: kind for name, kind in settings.inputs.fields.items()}
        measures = self._measure_columns(probes.values())
        if ends := self._unsettled(table):
            measures[UNSETTLED] = Column(kind="text")
        always = set(measures).intersection(*(probe.columns for probe in probes.values()))
        seen = dict.fromkeys(OVERLAPS if self.example_sources else (), Column(kind="boolean"))
        optional = [
            *(name for name in levels if not all(name in arm.levels for arm in arms)),
            *(self.columns[name] for name in settings.inputs.sparse),
            *(
                n
                for n in measures
                if n not in always or any(n in p.optional for p in probes.values())
            ),
        ]
        rows = len(arms) * len(settings.seeds) * sum(probe.samples for probe in probes.values())
        if rows * (settings.inputs.units or 1) > _MOST_ROWS:
            raise ContractError(f'"{table}" would have over {_MOST_ROWS:,} rows; ask less', "run")
        return TableSpec(
            columns=key | levels | measures | seen | fields | key,
            unit=unit,
            crossed="seed" if crossed else None,
            key=tuple(key),
            public_ids=tuple(dict.fromkeys([unit, ITEM])),
            n=settings.inputs.units,
            rows_per_unit=rows if sampled and unit == ITEM else None,
            optional=tuple(optional),
            browse="transcript" if "transcript" in measures else None,
            unsettled=UnsettledSpec(column=UNSETTLED, by="arm", ends=ends) if ends else None,
        )

    def _unsettled(self, table: str) -> dict[str, Ends]:
        """Find the columns that a table may leave unsettled, each with the widest of its scales."""
        scales: dict[str, list[Ends]] = {}
        for kind in dict.fromkeys(arm.settings.subject_type for arm in self.arms_of(table)):
            for probe in self.settings.probes_of(table).values():
                for column, ends in probe.unsettled(kind.abilities).items():
                    scales.setdefault(column, []).append(ends)
        return {column: _widest(every) for column, every in scales.items()}

    def _measure_columns(self, probes: Collection[Probe]) -> dict[str, Column]:
        """Describe what some probes fill. A column that they fill in unlike ways holds numbers."""
        columns: dict[str, Column] = {}
        for name, column in (each for probe in probes for each in probe.columns.items()):
            columns[name] = column if columns.get(name, column) == column else Column(kind="number")
        return {name: columns[name] for name in self._measures if name in columns}

    def _level_columns(self, arms: list[ArmCell]) -> Iterator[tuple[str, Column]]:
        for name, every in self.levels.items():
            texts = {arm.name: level_text(arm.levels[name]) for arm in arms if name in arm.levels}
            used = set(texts.values())
            if own := tuple(level for level in every if level_text(level) in used):
                column = grid_columns({name: own})[name]
                yield name, column.model_copy(update={"follows": ("arm", texts)})

    def _levels(self) -> dict[str, tuple[Level, ...]]:
        """Gather each column that grids and `levels` give the arms, with its levels in order."""
        columns: dict[str, dict[str, Level]] = {}
        taken = set(map(plain_name, (*_KEYS, *self._measures, *OVERLAPS)))
        for arm in self.arms:
            for name, level in arm.levels.items():
                if plain_name(name) in taken or not name.isidentifier():
                    message = f'"{name}" cannot name a column of levels; choose another word'
                    raise ContractError(message, f"{arm.place}.levels")
                columns.setdefault(name, {}).setdefault(level_text(level), level)
        return {
            name: tuple(levels.values())
            if any(isinstance(level, str) for level in levels.values())
            else tuple(sorted(levels.values()))
            for name, levels in columns.items()
        }

    def _require_consistent(self) -> None:
        settings = self.settings
        for table, content in settings.tables.items():
            _require_known(content.arms, settings.arms, "arm", f"run.tables.{table}.arms")
            _require_known(content.probes, settings.probes, "probe", f"run.tables.{table}.probes")
        for arm in self.arms:
            for name, probe in self.probes_for(arm).items():
                if lack := next((need for need in probe.needs if not arm.can(need)), None):
                    raise ContractError(
                        f'the arm "{arm.written}" is {arm.settings.subject_type.title}, which '
                        f"{lack.value}; change this probe, or keep the two apart with run.tables",
                        f"run.probes.{name}",
                    )
        for name, probe in settings.probes.items():
            taken = {*_KEYS, *_RESERVED, *OVERLAPS, UNSETTLED, *_LATER_COLUMNS} - {"score"}
            for score, scorer in probe.scorers.items():
                for column in scorer.columns(score):
                    if not _SCORE_NAME.fullmatch(column) or plain_name(column) in map(
                        plain_name, taken
                    ):
                        message = f'"{column}" cannot name a score; choose another word'
                        raise ContractError(message, f"run.probes.{name}.scores.{score}")
                    taken.add(column)
        if settings.judged and not settings.judge:
            message = "name the judge under run, as in judge: {model: claude-haiku-4-5}"
            raise ContractError(message, settings.judged[0].place)


def _widest(scales: list[Ends]) -> Ends:
    ends = [end for scale in scales for end in scale or ()]
    return (min(ends), max(ends)) if all(scales) else None


def _training(arm: str | None, seed: int | None) -> str:
    return f"{arm}-seed{seed}.train" if arm else ""


def _require_known(names: tuple[str, ...], known: Mapping[str, object], what: str, at: str) -> None:
    for name in names:
        if name not in known:
            raise ContractError(f'no {what} "{name}"; {suggest(name, known)}', at)
