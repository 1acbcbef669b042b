"""Before freezing: `check`, on the registration as it now stands."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from beforehand.calls import Blank, argument
from beforehand.contract import MAIN_TABLE, Contract, Plan, locate, resolve
from beforehand.contract.errors import ContractError
from beforehand.errors import Refusal, Unavailable
from beforehand.ledger.paths import StudyPaths, registration_text
from beforehand.nouns import UNIT
from beforehand.planning.check.accepting import as_recorded, with_accepted
from beforehand.planning.check.arms import remarks_on_assignment
from beforehand.planning.check.findings import AcceptedFinding, Finding, Remark
from beforehand.planning.check.review import review
from beforehand.planning.check.weighting import remarks_on_sample
from beforehand.planning.preview.dry_run import remarks_on_dry_run
from beforehand.study.collect.addition import Submission, dropped, listed, not_stored, reading_notes
from beforehand.study.collect.sample import read_sample
from beforehand.study.register.script_trial import remarks_on_scripts
from beforehand.study.scripts import as_author
from beforehand.study.setups import experiment_of, gold_rubrics, working_contract
from beforehand.tables import Table, exclusions
from beforehand.tables.importing import Import
from beforehand.text import plural

if TYPE_CHECKING:
    from pandas import DataFrame


def check(paths: StudyPaths, sample: Submission) -> tuple[Finding, ...]:
    """Review the registration, and try it on the sample, if that has any sources."""
    contract, text = working_contract(paths), registration_text(paths)
    plan, lines = resolve(contract), locate(text, paths.shown(paths.registration))
    remarks, samples = _about_the_run(contract, paths), {}
    try:
        gold_rubrics(contract, paths.workspace)
    except ContractError as fault:
        remarks.append(Remark("cannot_run", fault.place, str(fault)))
    if sample.sources:
        name, read, registered = read_sample(paths, contract, sample)
        table = exclusions.prepare(read.frame, plan.tables[name])
        remarks += _try_sample(plan, name, read, table)
        if registered:  # whether a model fits, or how groups sort, could tell of a result
            message = "The sample has registered rows, so only their counts were checked."
            remarks.append(Remark("not_checked", f"tables.{name}", message, problem=False))
        else:
            samples[name], whole = table, _with_every_column(sample, contract, name, read)
            remarks += remarks_on_assignment(plan, plan.tables[name], whole)
    else:
        refuse_idle_options(sample)
    with as_author(paths, contract):
        remarks += remarks_on_scripts(plan, samples)
    findings = review(plan, text, lines, samples, remarks_on_dry_run(plan))
    findings += tuple(each.located(lines) for each in remarks)
    weighed = with_accepted(findings, contract.accept, lines)
    return tuple(sorted(dict.fromkeys(weighed), key=lambda finding: finding.line))


def accepted_findings(
    paths: StudyPaths, contract: Contract, text: str
) -> tuple[AcceptedFinding, ...]:
    """What the contract accepts, with what `check` finds of each kind."""
    if not contract.accept:
        return ()
    plan, lines = resolve(contract), locate(text, paths.shown(paths.registration))
    findings = review(plan, text, lines, {}, remarks_on_dry_run(plan))
    return tuple(as_recorded(findings, contract.accept))


def refuse_idle_options(sample: Submission) -> None:
    if sample.table or sample.constants or sample.rename or sample.decimal or sample.encoding:
        raise Refusal(
            "those options say how to read a sample; name one with "
            f"{argument('sample', Blank.FILE)}"
        )


def _with_every_column(
    sample: Submission, contract: Contract, name: str, read: Import
) -> DataFrame:
    """The sample's rows, with the columns that would not be stored too."""
    spec = contract.tables[name]
    if read.left_out:
        wider = spec.model_copy(update={"keep": (*spec.keep, *read.left_out)})
        with suppress(Refusal):  # such as two headers that differ only in case
            read = sample.read(contract.model_copy(update={"tables": {name: wider}}))[1]
    return read.frame


def _about_the_run(contract: Contract, paths: StudyPaths) -> list[Remark]:
    """Ask the experiment what it would refuse, or have the author know."""
    if contract.run is None:
        return []
    experiment, settings = experiment_of(contract)
    try:
        notes = experiment.check(settings, paths.workspace)
    except Unavailable as lack:
        return [Remark("not_checked", "run", f"The run was not checked: {lack}", problem=False)]
    except Refusal as refusal:
        place = refusal.place if isinstance(refusal, ContractError) else "run"
        return [Remark("cannot_run", place, f"This cannot run: {refusal}")]
    return [Remark("run", "run", each, problem=False) for each in notes]


def _try_sample(plan: Plan, name: str, read: Import, table: Table) -> Iterator[Remark]:
    """Say which of the sample's columns, levels and rows the contract would keep, and why.

    This shows no estimate, and stores nothing.
    """
    spec = plan.tables[name].own
    unit = plan.contract.noun(spec.unit) if spec.unit else None
    flow, section = table.flow, name if name == MAIN_TABLE else f"tables.{name}"

    def note(key: str, message: str) -> Remark:
        return Remark("sample", f"{section}.{key}".rstrip("."), message, problem=False)

    yield note(
        "",
        f"Of the sample's {plural(len(read.frame) + read.unselected, 'row')}, "
        f"{flow.rows:,} would be analysed"
        + (f", from {unit.counted(flow.units)}." if unit else "."),
    )
    yield from (note("", message) for message in reading_notes(read))
    if read.left_out:
        yield note("columns", not_stored(read.left_out))
    for column, registered in spec.columns.items():
        cells = read.frame[column]
        facts = [plural(empty, "empty cell")] if (empty := int(cells.isna().sum())) else []
        if unseen := [level for level in registered.levels if not (cells == level).any()]:
            facts.append(f"no row with {listed(unseen, 8)}")
        elif registered.levels:
            facts.append(f"every level ({listed(registered.levels, 8)})")
        if facts:
            yield note(f"columns.{column}", f'"{column}" has {" and ".join(facts)}.')
    if spec.select:
        yield note("select", f"Not selected as observations: {plural(read.unselected, 'row')}.")
    for step in flow.steps:
        key = {"exclude": f"exclude.{step.name}", "unregistered": f"columns.{step.name}"}
        yield note(key.get(step.kind, ""), dropped(step, flow, unit))
    if warning := flow.warning_for(unit or UNIT):
        yield Remark("no_rows_left", section, warning)
    yield from remarks_on_sample(plan, {name: table})
