"""What `add` did, as a value and in words."""

from collections.abc import Iterator, Sequence

from beforehand.nouns import counted
from beforehand.study.outcomes import Pilot
from beforehand.tables import Flow
from beforehand.tables.table import Step
from beforehand.text import plural, printable
from beforehand.values import Value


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
    planned: int | None = None
    """The registered number of units."""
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
        flow, unit = self.flow, self.unit
        yield f"Read so far: {size(flow.rows_read, flow.units_read, unit)}."
        yield from (f"  {dropped(step, flow, unit)}" for step in flow.steps if step.rows)
        if flow.rows != flow.rows_read:
            yield f"  Left: {size(flow.rows, flow.units, unit)}."
        if flow.incomplete_units and not flow.dropped("incomplete")[1]:
            yield f"  With gaps: {counted(flow.incomplete_units, unit)}, as in {flow.examples[0]}."
        if self.planned and self.planned < (flow.units if self.usable else flow.units_held):
            which = "that survive the exclusions" if self.usable else "that were added"
            yield (
                f"As registered, the verdicts use only the first {counted(self.planned, unit)} "
                f"{which}."
            )
        if warning := flow.warning_for(unit):
            yield warning


def size(rows: int, units: int, unit: str) -> str:
    """Write "80 rows and 2 participants". Without a unit column, the rows are the units."""
    return plural(rows, "row") + f" and {counted(units, unit)}" * bool(units and unit)


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def not_stored(columns: Sequence[str]) -> str:
    return f"Not stored, since they are neither registered nor in `keep`: {listed(columns)}."


def dropped(step: Step, flow: Flow, unit: str) -> str:
    """Say what one step of a flow leaves out of the analysis, and why."""
    text = f"{step.label_for(unit)}: {size(step.rows, step.units, unit)} left out"
    if step.kind == "unregistered":
        text += f" ({listed(list(flow.unregistered.get(step.name, ())), 8)})"
    if step.kind == "incomplete" and flow.examples:
        text += f", as in {flow.examples[0]}"
    return f"{text}."
