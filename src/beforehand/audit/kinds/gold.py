"""Deviations in the labels of a gold subset."""

from collections.abc import Iterator
from dataclasses import replace

from beforehand.analysis.gold_labels import ID, LABEL, GoldSubset
from beforehand.analysis.readings import Reading
from beforehand.analysis.recorded_tables import Selection
from beforehand.audit.audited_study import AuditedStudy
from beforehand.audit.changes import first_three
from beforehand.audit.kinds.consequences import of_attempt, other_attempt
from beforehand.audit.kinds.detection import Detection
from beforehand.ledger.events import Labelled
from beforehand.tables.groups import describe
from beforehand.text import plural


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
                f"To go on: beforehand label {study.record.paths.name}",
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
        for dated in study.history.of(Labelled):
            if (own := changes[changes["place"] == dated.place]).empty:
                continue
            rows = subset.rows.loc[own[ID].tolist()]
            cells = [
                f"{describe(rows, row, subset.spec.key)}: {before:g} → {after:g}"
                for row, (before, after) in enumerate(zip(own["before"], own[LABEL], strict=True))
            ]
            yield Detection(
                identity=[reading.attempt.name, study.record.entries[dated.place].hash],
                summary=f'{plural(len(own), "gold label")} of the table "{name}" changed. The '
                "verdicts use the latest.",
                registered="one label for each row that was drawn",
                actual=first_three(cells),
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
