"""Deviations in where rows and gold labels came from, and in what was done to them later."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from beforehand.analysis.gold_labels import ID, LABEL, GoldSubset
from beforehand.analysis.readings import Reading
from beforehand.analysis.recorded_tables import Selection
from beforehand.analysis.results import Status
from beforehand.audit.audited_study import AuditedStudy
from beforehand.audit.kinds.detection import (
    Detection,
    holder,
    of_attempt,
    other_attempt,
    verdicts_use,
)
from beforehand.audit.mends import last_verdicts, mends
from beforehand.ledger.events import (
    Batch,
    Corrected,
    Erased,
    Event,
    Holder,
    Labelled,
    Recorded,
    Retracted,
)
from beforehand.ledger.history import Attempt, Dated
from beforehand.tables.groups import describe
from beforehand.tables.phrases import Phrase
from beforehand.text import plural


def data_corrected(study: AuditedStudy) -> Iterator[Detection]:
    """Rows were corrected, retracted or erased after a look."""
    for dated, mend in mends(study):
        if not mend.after_look:
            continue
        found = Detection(
            identity=study.record.entries[dated.place].hash,
            summary=f"{mend.summary} Estimates had been shown by then.",
            registered="the data as they were when the results were seen",
            actual=_first_cells(mend.cells) or f"the data without the {mend.kind} rows",
            when=dated,
            touches=mend.cells,
            reasons=(mend.reason,),
        )
        if isinstance(event := dated.event, Erased):
            yield _erasure(study, found, dated.place)
        else:
            yield _mend(study, found, dated.place, event)


def _mend(
    study: AuditedStudy, found: Detection, place: int, event: Corrected | Retracted
) -> Detection:
    """Compare the rows before a mend with those after it, so that it gets only its own effect."""
    attempt = study.history.attempts[event.attempt]
    own = study.reading_of(attempt) or Reading(study.registration.plan, attempt)
    words = f"the data{of_attempt(study, attempt)} as they stood"
    if any(isinstance(mend.event, Erased) and mend.place > place for mend in attempt.mends):
        words += " (less the rows that were erased later)"
    baseline: tuple[str, Reading] | None = None
    if isinstance(event, Corrected):
        baseline = "the newly corrected data", _before(own, place + 1)
    elif after := study.headline if attempt.emptied else own:
        # Other rows may have been added in their place, so the comparison runs to the next mend.
        following = (
            _before(reading, mend.place)
            for reading in (own, after)
            for mend in reading.attempt.mends
            if mend.place > place and not isinstance(mend.event, Erased)
        )
        baseline = "the data that followed the retraction", next(following, after)
    return replace(
        found,
        consequence=other_attempt(study, attempt),
        other=(words, _before(own, place)),
        baseline=baseline,
    )


def _erasure(study: AuditedStudy, found: Detection, place: int) -> Detection:
    """Compare the statuses that the last look showed with those of its rows that are left."""
    lost = "Erased rows cannot be analysed again"
    if not (look := last_verdicts(study.history, place)):
        return replace(found, consequence=f"{lost}, so what they would change is not known.")
    consequence = f"{lost}, so only the statuses that the last look before it showed are known."
    if (
        len(
            {each.event.unit for each in study.history.events_of(Erased) if each.place > look.place}
        )
        > 1
    ):
        consequence += " The erasures since that look cannot be told apart."
    baseline = None
    if (headline := study.headline) and headline.attempt.records[0].place < look.place:
        baseline = "the same data without the erased rows", _before(headline, look.place)
    shown = cast("dict[str, Status]", look.event.verdicts)
    return replace(found, consequence=consequence, shown=shown, baseline=baseline)


def _before(reading: Reading, place: int) -> Reading:
    return replace(reading, selection=Selection(before=place))


def column_replaced(study: AuditedStudy) -> Iterator[Detection]:
    """`--column` or `--set` overrode a registered column that the file has."""
    for attempt in study.history.real_attempts:
        events: dict[tuple[str, str], list[Dated[Event]]] = {}
        for table, recorded, batch in _batches(attempt):
            for column in batch.overridden:
                events.setdefault((table, column), []).append(recorded)
        for mend in attempt.mends:
            if isinstance(mend.event, Corrected):
                for column in mend.event.overridden:
                    events.setdefault((mend.event.table, column), []).append(mend)
        for (table, column), (first, *later) in events.items():
            source = first.event.source if isinstance(first.event, Recorded) else "a correction"
            other = _as_in_the_files(study, attempt, table, column)
            yield Detection(
                identity=[table, column, [study.original_place(e.place) for e in (first, *later)]],
                summary=f"{holder(study, table)} was given a file with the registered column "
                f'"{column}", but other values were recorded in its place.',
                registered=f'the column "{column}" as the file has it',
                actual=f"{source}" + (f", and {plural(len(later), 'more file')}" if later else ""),
                consequence=(
                    other_attempt(study, attempt)
                    or "The verdicts use the values that were recorded."
                )
                + " The file's own values were not stored."
                * (not other and attempt is study.attempt),
                when=first,
                touches=(f"{table}.{column}",),
                other=other,
            )


def _as_in_the_files(
    study: AuditedStudy, attempt: Attempt, table: str, column: str
) -> tuple[str, Reading] | None:
    """The reading of a file's own values. Those of a text column are not stored."""
    headline = study.headline
    spec = headline and headline.plan.contract.tables.get(table)
    stored = spec and column in spec.columns and spec.columns[column].kind != "text"
    if not (headline and stored and attempt is headline.attempt):
        return None
    selection = Selection(original=column, tables=frozenset([table]))
    return f'the column "{column}" as the files had it', replace(headline, selection=selection)


def data_reused(study: AuditedStudy) -> Iterator[Detection]:
    """Another study in the workspace, or a git commit apart from this ledger, held rows first."""
    for attempt in study.history.real_attempts:
        found: dict[tuple[str, str], list[tuple[Dated[Recorded], Holder]]] = {}
        for table, recorded, batch in _batches(attempt):
            for first in batch.held_before:
                # A commit's rows are this study's own once its ledger has been merged.
                if not (first.commit and first.digest in study.history.places):
                    where = f" in git ({first.commit[:12]})" if first.commit else ""
                    name = f'the study "{first.study}"{where}'
                    found.setdefault((table, name), []).append((recorded, first))
        for (table, name), holders in found.items():
            rows = plural(max(first.rows for _, first in holders), "row")
            seen = any(first.seen for _, first in holders)
            yield Detection(
                identity=[table, name, rows],
                summary=f"{holder(study, table)} has {rows} that {name} held first"
                + (", where their estimates had been shown." if seen else "."),
                registered="fresh data",
                actual=f"{rows} from {name}",
                consequence=verdicts_use(study, table, "those rows as if they were fresh", attempt),
                when=holders[0][0],
                touches=(table,),
                seen=seen or (None if holders[0][1].commit else False),
            )


def _batches(attempt: Attempt) -> Iterator[tuple[str, Dated[Recorded], Batch]]:
    for table in dict.fromkeys(part.table for part in attempt.parts()):
        yield from ((table, recorded, batch) for recorded, batch in attempt.batches(table))


def labels_missing(study: AuditedStudy) -> Iterator[Detection]:
    """Rows that were drawn for the gold subset have no label."""
    for reading, name, _ in _subsets(study):
        table = study.reader.count(reading).tables.get(name)
        if table and (lacking := table.flow.unlabelled_rows):
            drawn = plural(table.flow.gold_rows, "row")
            yield Detection(
                identity=[reading.attempt.name, name, lacking],
                summary=f'The gold subset of the table "{name}" in {reading.attempt.name} lacks '
                f"labels for {lacking:,} of its {drawn}, so nothing is estimated from it. "
                "Give them with `label`.",
                registered=f"a label for each of {drawn}",
                actual=plural(table.flow.gold_rows - lacking, "label"),
                consequence=other_attempt(study, reading.attempt)
                or "Until they are labelled, no gate that needs those labels can pass, and no "
                "clause that needs them can be decided.",
                touches=(f"{name}.gold",),
            )


def labels_changed(study: AuditedStudy) -> Iterator[Detection]:
    """Gold labels were replaced by others, on this clone or by merging another."""
    for reading, name, subset in _subsets(study):
        changes = subset.changes
        for dated in study.history.events_of(Labelled):
            if (own := changes[changes["place"] == dated.place]).empty:
                continue
            rows = subset.rows.loc[own[ID].tolist()]
            cells = [
                Phrase(describe(rows, row, subset.spec.key), f": {before:g} → {after:g}")
                for row, (before, after) in enumerate(zip(own["before"], own[LABEL], strict=True))
            ]
            yield Detection(
                identity=[reading.attempt.name, study.record.entries[dated.place].hash],
                summary=f'{plural(len(own), "gold label")} of the table "{name}" changed. The '
                "verdicts use the latest.",
                registered="one label for each row that was drawn",
                actual=_first_cells(cells),
                consequence=other_attempt(study, reading.attempt),
                when=dated,
                touches=tuple(cells),
                other=(
                    f"the labels{of_attempt(study, reading.attempt)} as they were",
                    _labelled_before(reading, name, dated.place),
                ),
                baseline=(
                    "the newly changed labels",
                    _labelled_before(reading, name, dated.place + 1),
                ),
                reasons=(dated.event.reason,) if dated.event.reason else (),
            )


def _first_cells(cells: Sequence[str]) -> Phrase:
    return Phrase.listing([*cells[:3], *["and more"] * (len(cells) > 3)], "; ")


def _labelled_before(reading: Reading, table: str, place: int) -> Reading:
    return replace(reading, selection=Selection(labels_before=place, tables=frozenset([table])))


def _subsets(study: AuditedStudy) -> Iterator[tuple[Reading, str, GoldSubset]]:
    """A superseded attempt's labels matter too, since a gate fails without them."""
    if study.tampered or not study.headline:
        return
    for reading in (study.headline, *(each.reading for each in study.superseded.values())):
        for name, recorded in study.reader.recorded_tables(reading).items():
            if recorded.gold:
                yield reading, name, recorded.gold
