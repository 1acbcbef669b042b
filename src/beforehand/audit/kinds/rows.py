"""Deviations in which rows were collected, and when."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from beforehand.analysis.readings import Reader, Reading
from beforehand.analysis.recorded_tables import RecordedTable, Selection, units_held
from beforehand.audit.audited_study import AuditedStudy
from beforehand.audit.kinds.detection import Detection, holder, verdicts_on, verdicts_use
from beforehand.contract import resolve
from beforehand.contract.plan import terms_in
from beforehand.ledger.events import Erased, Looked, Recorded
from beforehand.ledger.history import Attempt, Dated
from beforehand.nouns import Noun
from beforehand.tables.exclusions import shares_units
from beforehand.tables.groups import quoted
from beforehand.tables.phrases import Phrase
from beforehand.tables.table import Flow
from beforehand.text import plural


def pilot_reused(study: AuditedStudy) -> Iterator[Detection]:
    """Pilot rows came back as registered data. They count only if the pilot was retracted."""
    if not (headline := study.headline):
        return
    for pilot, parts in study.promoted.items():
        retractions = [part.retraction for part in parts if part.retraction]
        yield Detection(
            identity=[pilot, "retracted"],
            summary=f"Rows that were retracted from {pilot} are now registered data. Their "
            "estimates had been shown as a pilot's.",
            registered="fresh data, apart from any pilot",
            actual=f"rows from {pilot}",
            consequence=f"{verdicts_on(study, headline.plan.tables, 'use')} those rows.",
            when=retractions[0],
            reasons=tuple(each.event.reason for each in retractions),
            seen=True,
        )
    for name, recorded in study.reader.recorded_tables(headline).items():
        unit = recorded.plan.spec.unit
        for pilot, mask in recorded.reused.items():
            rows = recorded.frame[mask]
            units = rows[unit].unique() if unit else rows.index + 1
            amount = _noun(headline, name).counted(len(units))
            kept = Selection(pilot=pilot, tables=frozenset([name]))
            yield Detection(
                identity=[name, pilot, len(rows)],
                summary=f"{holder(study, name)} has {amount} that matched "
                f"{pilot} too exactly to be fresh data. The verdicts leave those rows out.",
                registered="fresh data, apart from any pilot",
                actual=f"{plural(len(rows), 'row')} from {pilot}",
                when=recorded.batches[-1][0],
                touches=tuple(
                    Phrase(f"{unit or 'observation'} ", quoted(unit or "", v)) for v in units
                ),
                other=(f"the rows from {pilot} kept", replace(headline, selection=kept)),
                seen=True,
            )


def interim_look(study: AuditedStudy) -> Iterator[Detection]:
    """More data came after a look that was not planned: any command that showed estimates."""
    if not (headline := study.headline):
        return
    for name, recorded in study.reader.recorded_tables(headline).items():
        found = ((look, _late(study, recorded, look)) for look in study.history.looks)
        first, late = next(((look, late) for look, late in found if late), (None, []))
        if not first:
            continue
        rows = plural(sum(count for _, count in late), "row")
        unplanned = not (
            headline.plan.contract.planned_units(name)
            or name in headline.plan.contract.looked_tables
        )
        fewest, most = headline.plan.contract.sized_by(name).size_range or (0, 0)
        if unplanned and recorded.first_look == first.place:
            policy = " With no planned n, the verdicts use the units held at that look."
            other = _every_unit(headline, recorded)
        elif fewest < most and recorded.first_look == first.place:
            policy = (
                " That look fixed the size: the verdicts use the units held then, but no fewer "
                f"than {fewest:,} and no more than {most:,}."
            )
            other = _every_unit(headline, recorded)
        else:
            then = Selection(before=first.place, as_mended=True)
            policy, other = "", _in_table(headline, name, "only the rows held at that look", then)
        through = f" through {first.event.through}" if first.event.through else ""
        yield Detection(
            identity=[name, [study.original_place(record.place) for record, _ in late]],
            summary=f"{holder(study, name)} gained {rows} after estimates had been shown{through}."
            + policy,
            registered=f"only the planned looks, each at whole {_noun(headline, name).many}"
            if study.looks
            else "one analysis, once all the data are in",
            actual=f"a look at {first.time}, then {rows} more",
            when=late[0][0],
            touches=tuple(f"{r.event.source or name}: {plural(n, 'row')}" for r, n in late),
            other=other,
        )


def _late(
    study: AuditedStudy, recorded: RecordedTable, look: Dated[Looked]
) -> list[tuple[Dated[Recorded], int]]:
    """The batches that a look lacked though it showed others, each with its unplanned rows."""
    assert study.headline is not None
    known, plan = study.history.known_at(look.place), study.headline.plan
    # A conditional stage is meant to follow the results before it, though not its own.
    own = [record for record, _ in recorded.batches]
    if not any(
        r.place in known for r in (own if recorded.plan.stage else study.headline.attempt.records)
    ):
        return []
    late = [record.place not in known for record in own]
    rows = [batch.rows for _, batch in recorded.batches]
    name, unit = recorded.plan.name, recorded.plan.spec.unit
    if any(late) and look.event.planned and name in plan.contract.looked_tables:
        # New units are planned. More rows of the units that the look showed are not.
        then = replace(study.headline, selection=Selection(before=look.place))
        shown = study.reader.count(then).tables.get(name)
        if not (unit and shown):
            return []
        again = recorded.frame[unit].isin(shown.rows[unit].unique()).to_numpy()
        rows = [int(part.sum()) for part in np.split(again, np.cumsum(rows)[:-1])]
    return [
        (record, n) for record, n, is_late in zip(own, rows, late, strict=True) if is_late and n
    ]


def sample_size(study: AuditedStudy) -> Iterator[Detection]:
    """The number of units, or of rows in them, differs from the plan."""
    if not (headline := study.headline):
        return
    for name, recorded in study.reader.recorded_tables(headline).items():
        spec, when, flow = recorded.plan.spec, recorded.batches[-1][0], recorded.whole.flow
        # Planned looks provide for stopping early, and for units that come after the stop.
        sizes = None if name in headline.plan.contract.looked_tables else spec.size_range
        held = _units(study.reader, headline, name) if sizes else 0
        if sizes and held != (planned := spec.planned_size(held)):
            noun, usable = _noun(headline, name), "usable " * bool(spec.usable)
            registered, actual = (f"{n:,} {usable}{noun.agreeing(n)}" for n in (planned, held))
            extra, first = held > planned, f"the first {planned:,}"
            limit = ("at most " if extra else "at least ") * (sizes[0] < sizes[1])
            if spec.quota:
                actual += ", not counting any that came to a full stratum while another was open"
                first = f"the first {spec.quota:,} in each stratum"
            erased = _erasure_reasons(headline.attempt, recorded)
            yield Detection(
                identity=[name, held],
                summary=f"{holder(study, name)} has {actual}, where {limit}{planned:,} "
                f"{'was' if planned == 1 else 'were'} planned."
                + (f" The verdicts use {limit}{first}." if extra else ""),
                registered=limit + registered,
                actual=actual,
                consequence=""
                if extra
                else verdicts_use(study, name, _all_held(held, recorded, noun)),
                when=when,
                touches=(f"{name}.{'usable' if spec.usable else 'n'}",),
                other=_every_unit(headline, recorded) if extra else None,
                reasons=tuple(erased) if held < planned <= held + len(erased) else (),
            )
        if flow.surplus_rows:
            surplus = plural(flow.surplus_rows, "row")
            yield Detection(
                identity=[name, "surplus", flow.surplus_rows],
                summary=f"{holder(study, name)} has {surplus} that the design has no place for, "
                "which the verdicts leave out.",
                registered="only the rows that rows_per_unit and expect allow",
                actual=f"{surplus} more",
                consequence=verdicts_use(study, name, "only the rows that the design allows"),
                when=when,
                touches=(name,),
            )


def _noun(headline: Reading, table: str) -> Noun:
    return headline.plan.contract.unit_noun(table)


def _all_held(held: int, table: RecordedTable, noun: Noun) -> str:
    if quota := table.plan.spec.quota:
        return f"up to {noun.counted(quota)} in each stratum"
    excluded = table.whole.flow.units < held and not table.plan.spec.usable
    less = ", less those that the registered rules leave out" * excluded
    return f"the {noun.counted(held)} that there {'is' if held == 1 else 'are'}{less}"


def _every_unit(headline: Reading, table: RecordedTable) -> tuple[str, Reading]:
    words = f"all the {_noun(headline, table.plan.name).many}"
    return _in_table(headline, table.plan.name, words, Selection(every_unit=True))


def _in_table(
    headline: Reading, name: str, words: str, selection: Selection
) -> tuple[str, Reading]:
    """Choose other units in one table alone, and in those that hold the same units."""
    plans = headline.plan.tables
    group = [other for other in plans if shares_units(plans[other], plans[name])]
    if len(plans) > 1:
        words += " in " + " and ".join(f'"{each}"' for each in group)
    return words, replace(headline, selection=replace(selection, tables=frozenset(group)))


def _erasure_reasons(attempt: Attempt, table: RecordedTable) -> list[str]:
    """The reason for each unit that was erased from a table."""
    spec, paths = table.plan.spec, {batch.path for _, batch in attempt.batches(table.plan.name)}
    erasures = (mend.event for mend in attempt.mends if isinstance(mend.event, Erased))
    own = (e for e in erasures if spec.unit in (None, e.column) and paths & e.rows.keys())
    return list({erased.unit: erased.reason for erased in own}.values())


def _units(reader: Reader, headline: Reading, name: str) -> int:
    """The number of units that a table holds, counted as its `n` or `usable` counts them."""
    recorded = reader.recorded_tables(headline)
    table = recorded[name]
    group = {n: each for n, each in recorded.items() if shares_units(each.plan, table.plan)}
    if table.plan.spec.usable:
        return units_held(group, Selection())
    if table.plan.spec.quota:
        return units_held({name: table}, Selection())
    held, planned = table.whole.flow.units_held, table.plan.spec.planned_units or 0
    if held >= planned or len(group) == 1:
        return held
    # A unit that another table excludes need not have been measured for this one.
    flows = {n: each.flow for n, each in reader.count(headline).tables.items() if n in group}
    excluded = sum(flow.dropped("exclude")[1] for n, flow in flows.items() if n != name)
    measured = flows[name].dropped("other_table")[1] if name in flows else excluded
    return planned if held + excluded - measured >= planned else held


def missing_rows(study: AuditedStudy) -> Iterator[Detection]:
    """Registered cells are absent or empty."""
    if not (headline := study.headline):
        return
    held, tables = study.reader.recorded_tables(headline), study.reader.count(headline).tables
    for name, table in headline.plan.tables.items():
        if name not in held and table.stage is None:
            yield Detection(
                identity=name,
                summary=f"{holder(study, name)} has no rows.",
                registered=f'a table "{name}"',
                actual="none",
                consequence=f"{verdicts_on(study, [name], 'lack')} its data.",
            )
        if name not in tables or not (flow := tables[name].flow).incomplete_units:
            continue
        if (expected := table.spec.dropout) and flow.dropout_share <= expected:
            continue
        unit = _noun(headline, name)
        summary = f"{holder(study, name)} has {flow.gaps}, in {unit.counted(flow.incomplete_units)}"
        registered = f"every registered cell of every {unit.one}"
        if expected:
            summary += f" ({flow.dropout_share:.1%}, where at most {100 * expected:g}% may be)"
            registered = f"dropout of at most {100 * expected:g}%"
        other = _other_rule(study.reader, headline, name, flow)
        none_whole = f" None of the {unit.many} is complete." * (
            flow.incomplete_units >= flow.units
        )
        yield Detection(
            identity=[
                name,
                {"absent row": flow.absent_rows, "empty cell": flow.empty_cells},
                flow.examples,
            ],
            summary=f"{summary}. As registered, {_fate(flow, unit)}.",
            registered=registered,
            actual=flow.gaps,
            consequence=""
            if other
            else verdicts_use(study, name, "the cells that there are") + none_whole,
            when=held[name].batches[-1][0],
            touches=flow.examples,
            other=other,
        )


def _fate(flow: Flow, unit: Noun) -> str:
    dropped = flow.dropped("incomplete")[1]
    if flow.models_only_units:
        return f"the models keep them, and the other estimands leave out {flow.models_only_units:,}"
    if 0 < dropped < flow.incomplete_units:
        return f"the {dropped:,} with no value in some condition are left out"
    return f"incomplete {unit.many} are {'left out' if dropped else 'kept'}"


def _other_rule(
    reader: Reader, headline: Reading, name: str, flow: Flow
) -> tuple[str, Reading] | None:
    """Keep the units that the verdicts leave out, or else leave out those that lack a condition.

    A unit that has a value in each of its conditions stays, however many of its cells are empty.
    """
    plan, contract = headline.plan, headline.plan.contract
    judged = (term for clause in plan.verdict_clauses for term in terms_in(clause.quantity))
    by_model = any(term.is_modelled and term.table == name for term in judged)
    keeps = flow.dropped("incomplete")[1] or (flow.models_only_units and not by_model)
    spec = contract.tables[name].model_copy(update={"missing": "keep" if keeps else "completers"})
    other = resolve(contract.model_copy(update={"tables": contract.tables | {name: spec}}))
    if not keeps:
        left = reader.recounter(headline)(other)[name].flow
        if not (left.units and left.dropped("incomplete")[1]):
            return None
    words = f"the incomplete {_noun(headline, name).many} {'kept' if keeps else 'left out'}"
    return words, replace(headline, plan=other)


def unregistered_level(study: AuditedStudy) -> Iterator[Detection]:
    """Rows have a level that was not registered. They are left out."""
    if not study.headline:
        return
    for name, recorded in study.reader.recorded_tables(study.headline).items():
        flow = recorded.whole.flow
        for column, levels in flow.unregistered.items():
            found = tuple(f"{column}={level} in {plural(n, 'row')}" for level, n in levels.items())
            yield Detection(
                identity=[name, column, levels],
                summary=f"{holder(study, name)} has {plural(sum(levels.values()), 'row')} at a "
                f'level of "{column}" that was not registered, which the verdicts leave out.',
                registered=f"{column}: {', '.join(recorded.plan.spec.columns[column].levels)}",
                actual="; ".join(found[:6]),
                consequence=verdicts_use(study, name, "only the registered levels"),
                when=recorded.batches[-1][0],
                touches=found,
            )
