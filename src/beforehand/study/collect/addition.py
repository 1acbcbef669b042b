"""What `add` did, as a value and in words."""

from collections.abc import Iterator, Sequence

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
            yield from _state_of_table(self.flow)


def _state_of_table(flow: Flow) -> Iterator[str]:
    yield f"Read so far: {size(flow.rows_read, flow.units_read)}."
    yield from (f"  {dropped(step, flow)}" for step in flow.steps if step.rows)
    if flow.rows != flow.rows_read:
        yield f"  Left to analyse: {size(flow.rows, flow.units)}."
    if flow.incomplete_units and not flow.dropped("incomplete")[1]:
        yield f"  With gaps: {plural(flow.incomplete_units, 'unit')}, as in {flow.examples[0]}."
    if flow.warning:
        yield flow.warning


def size(rows: int, units: int) -> str:
    return plural(rows, "row") + f" and {plural(units, 'unit')}" * bool(units)


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def not_stored(columns: Sequence[str]) -> str:
    return f"Not stored, since they are neither registered nor in `keep`: {listed(columns)}."


def dropped(step: Step, flow: Flow) -> str:
    """Say what one step of a flow leaves out of the analysis, and why."""
    text = f"{step.label}: {size(step.rows, step.units)} left out"
    if step.kind == "unregistered":
        text += f" ({listed(list(flow.unregistered.get(step.name, ())), 8)})"
    if step.kind == "incomplete" and flow.examples:
        text += f", as in {flow.examples[0]}"
    return f"{text}."
