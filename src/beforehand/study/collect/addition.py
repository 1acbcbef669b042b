"""What `add` is given, and what it did with it, as values and in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from beforehand.calls import argument
from beforehand.contract import Contract
from beforehand.errors import Refusal, suggest
from beforehand.nouns import UNIT, Noun
from beforehand.study.outcomes import Pilot
from beforehand.tables import Flow, importing
from beforehand.tables.importing import Import
from beforehand.tables.number_parsing import DecimalMark
from beforehand.tables.readers.formats import Source
from beforehand.tables.table import Step
from beforehand.text import plural, printable
from beforehand.values import Value


@dataclass(frozen=True)
class Submission:
    """Files, folders or DataFrames for one table, with the options of `add` for reading them."""

    sources: Sequence[Source]
    table: str | None
    constants: Mapping[str, str]
    rename: Mapping[str, str]
    decimal: DecimalMark | None
    encoding: str | None = None

    def read(self, contract: Contract) -> tuple[str, Import]:
        """Read the sources as one of a contract's tables, and return its name with the rows."""
        if self.table is None and len(contract.tables) > 1:
            raise Refusal(f"say which table with {argument('table')}: {', '.join(contract.tables)}")
        if self.table is not None and self.table not in contract.tables:
            raise Refusal(f'no table "{self.table}"; {suggest(self.table, contract.tables)}')
        name = self.table or next(iter(contract.tables))
        return name, importing.read_sources(
            self.sources,
            contract.tables[name],
            constants=self.constants,
            rename=self.rename,
            decimal=self.decimal,
            encoding=self.encoding,
        )


class Addition(Value):
    """What `Study.add` recorded.

    Example:
        >>> added = study.add("raw/")
        >>> added.rows, added.left_out, added.flow.units
    """

    attempt: str
    table: str
    rows: int
    """How many were recorded: none if they were all held already."""
    further: bool
    """Whether they began a further attempt."""
    flow: Flow
    """How the table now stands, with all its rows."""
    unit: str = ""
    """The table's unit column, if it has one."""
    noun: Noun = UNIT
    planned: int | None = None
    """The registered number of units."""
    quota: int | None = None
    usable: bool = False
    """Whether that number counts only the units that survive the exclusions."""
    left_out: tuple[str, ...] = ()
    """The source's columns that were not stored, being neither registered nor in `keep`."""
    overridden: tuple[str, ...] = ()
    """Registered columns whose own values were replaced, which is a deviation."""
    notes: tuple[str, ...] = ()
    """Anything else about how the files were read."""
    pilot: Pilot | None = None
    """A pilot's estimates and gates."""
    planned_looks: bool = False

    def text(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        if not self.rows:
            yield f"{self.attempt} holds these rows already; nothing was added."
        elif self.further:
            yield (
                f"Recorded {plural(self.rows, 'row')} in {self.attempt}. They do not extend the "
                "rows that were held, so they are a further attempt: a deviation, shown beside the "
                "verdicts. If they are a mistake, `retract` them; if they replace an earlier file, "
                "`retract` that one."
            )
        else:
            yield f"Recorded {plural(self.rows, 'row')} in {self.attempt}."
        if self.rows and self.left_out:
            yield not_stored(self.left_out)
        if self.rows and self.overridden:
            yield f"The file's own {listed(self.overridden)} was replaced, which is a deviation."
        yield from self.notes
        if self.rows:
            yield from self._state_of_table()

    def _state_of_table(self) -> Iterator[str]:
        flow, noun = self.flow, self.noun
        unit = noun if self.unit else None
        yield f"Read so far: {size(flow.rows_read, flow.units_read, unit)}."
        yield from (f"  {dropped(step, flow, unit)}" for step in flow.steps if step.rows)
        if flow.rows != flow.rows_read:
            yield f"  Left: {size(flow.rows, flow.units, unit)}."
        if flow.incomplete_units and not flow.dropped("incomplete")[1]:
            yield f"  With gaps: {noun.counted(flow.incomplete_units)}, as in {flow.examples[0]}."
        if self.planned and self.planned < (flow.units if self.usable else flow.units_held):
            which = "that survive the exclusions" if self.usable else "that were added"
            which += " in each stratum" * bool(self.quota)
            count = self.quota or self.planned
            yield (f"As registered, the verdicts use only the first {noun.counted(count)} {which}.")
        if warning := flow.warning_for(noun):
            yield warning


def size(rows: int, units: int, unit: Noun | None) -> str:
    """Write "80 rows and 2 participants". Without a unit column, the rows are the units."""
    return plural(rows, "row") + (f" and {unit.counted(units)}" if units and unit else "")


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def not_stored(columns: Sequence[str]) -> str:
    return f"Not stored, since they are neither registered nor in `keep`: {listed(columns)}."


def dropped(step: Step, flow: Flow, unit: Noun | None) -> str:
    """Say what one step of a flow leaves out of the analysis, and why."""
    text = f"{step.label_for(unit or UNIT)}: {size(step.rows, step.units, unit)} left out"
    if step.kind == "unregistered":
        text += f" ({listed(list(flow.unregistered.get(step.name, ())), 8)})"
    if step.kind == "incomplete" and flow.examples:
        text += f", as in {flow.examples[0]}"
    return f"{text}."


def reading_notes(read: Import) -> Iterator[str]:
    """Say what a user should know about the files, such as which of them gave no rows."""
    if len(read.files) > 1:
        yield f"Read {plural(len(read.files), 'file')}."
    if read.skipped:
        yield f"Not read, since they are not data files: {listed(read.skipped, 3)}."
    if idle := [file.name for file, size in zip(read.files, read.sizes, strict=True) if not size]:
        yield f"No row came from {listed(idle, 5)}: none is selected, or another file has them."
    yield from dict.fromkeys(note for file in read.files for note in file.notes)
