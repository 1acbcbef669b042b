"""Before freezing: `power` and `preview`, on the registration as it now stands."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from beforehand.audit.results import Evidence, Version
from beforehand.audit.software_corrections import SOFTWARE
from beforehand.calls import Blank, argument, call
from beforehand.contract import Contract, Plan, resolve
from beforehand.errors import Refusal
from beforehand.files import write_whole
from beforehand.ledger.paths import StudyPaths, registration_text
from beforehand.ledger.record import Record
from beforehand.planning.power.effects import read_effects
from beforehand.planning.power.results import Power
from beforehand.planning.power.scenario import Scenario
from beforehand.planning.power.simulation import refuse_bad_settings, simulate_power
from beforehand.planning.preview.example import ExampleStudy, as_hoped, example_study
from beforehand.planning.preview.nothing import with_nothing_there
from beforehand.planning.preview.rates import calibration_of
from beforehand.planning.preview.results import ErrorRates, Preview
from beforehand.planning.preview.sampled import shuffled
from beforehand.planning.preview.simulated import FOR_ONE_STUDY, UNSTATED, simulated
from beforehand.progress import note
from beforehand.report.exports import power_svg
from beforehand.report.preview import methods_of, write_preview
from beforehand.report.saving import export_folders
from beforehand.result import Result, StageResult
from beforehand.study.collect.addition import Submission
from beforehand.study.collect.pilot import pilot_tables
from beforehand.study.collect.sample import read_sample
from beforehand.study.numbering import Numbering
from beforehand.study.register.check import accepted_findings, refuse_idle_options
from beforehand.study.register.saved import save_simulation, saved_simulation
from beforehand.study.scripts import as_author
from beforehand.study.setups import working_contract

_WATERMARKS = {
    "simulated": "PREVIEW: these data are simulated. No number or verdict here is a result.",
    "shuffled": "PREVIEW: these outcomes are shuffled. No number or verdict here is a result.",
}


def power(record: Record, *, pilot: bool, **world: Any) -> Power:
    """Simulate the study's power, and save the result so that `freeze` can record it."""
    paths, contract = record.paths, working_contract(record.paths)
    plan, tables = resolve(contract), None
    if pilot:
        pilots = [a.name for a in record.history.attempts_or_pilots(pilot=True) if a.complete]
        if not pilots:
            raise Refusal(
                "there is no pilot; record one with "
                f"`{call('add', record.paths.name, Blank.FILE, pilot=True)}` or "
                f"`{call('pilot', record.paths.name)}`"
            )
        tables = pilot_tables(record, pilots[-1], plan)
    with as_author(paths, contract):
        found = simulate_power(plan, pilot=tables, **world)
    save_simulation(paths, "power", contract, found)
    write_whole(paths.power.with_suffix(".svg"), power_svg(found))
    return found


def preview(
    paths: StudyPaths,
    sample: Submission,
    effects: Mapping[str, float],
    *,
    draws: int | None,
    seed: int,
    **stated: Any,
) -> Preview:
    """Analyse data in which nothing is there: many times for the rates, and once for the files."""
    contract, folder = working_contract(paths), paths.reports / "preview"
    plan, noise = resolve(contract), replace(UNSTATED, **stated)
    if folder in export_folders(paths.reports):
        raise Refusal(f"{folder} holds an export of the real study; export it elsewhere first")
    refuse_bad_settings(noise, effects, 1 if draws is None else draws, seed)
    source: Literal["simulated", "shuffled"] = "shuffled" if sample.sources else "simulated"
    numbering = Numbering((), (), "")
    with as_author(paths, contract):
        if sample.sources:
            if effects or noise != UNSTATED:
                raise Refusal(
                    f"a sample gives the data; leave out {argument('effects')}, {argument('sd')}, "
                    f"{argument('rows')} and {argument('groups')}"
                )
            nothing, numbering = _from_sample(paths, plan, sample, seed)
            shown = nothing
        else:
            refuse_idle_options(replace(sample, constants={}))
            noise = replace(noise, constants=_as_numbers(sample.constants))
            nothing = shown = with_nothing_there(simulated(plan, noise, seed))
            if effects or plan.gates:
                smaller = with_nothing_there(simulated(plan, noise, seed, FOR_ONE_STUDY))
                shown = as_hoped(smaller, read_effects(plan, effects), seed)
        calibration = calibration_of(nothing, source, draws, seed)
        note("Analysing and writing up one study in full…")
        example = example_study(shown, seed)
    result = numbering.hide(_as_result(paths, contract, example, calibration))
    calibration = result.calibration or calibration  # its reasons may have named an id
    save_simulation(paths, "calibration", contract, calibration)
    report, manuscript, _ = write_preview(result, folder)
    return Preview(
        calibration=calibration, methods=methods_of(result), report=report, manuscript=manuscript
    )


def _from_sample(
    paths: StudyPaths, plan: Plan, sample: Submission, seed: int
) -> tuple[Scenario, Numbering]:
    name, read, registered = read_sample(paths, plan.contract, sample)
    if registered:
        raise Refusal(
            "the sample has rows that are registered, and even shuffled they would show their "
            f"means; use other rows, or run `preview` without {argument('sample')}"
        )
    return shuffled(plan, name, read.frame, seed), Numbering.of_sample(plan.contract, read.frame)


def _as_numbers(constants: Mapping[str, str]) -> dict[str, float]:
    try:
        return {name: float({"true": 1, "false": 0}.get(v, v)) for name, v in constants.items()}
    except ValueError:
        raise Refusal(
            f"without a sample, {argument('constants')} takes a number, or true or false"
        ) from None


def _as_result(
    paths: StudyPaths, contract: Contract, example: ExampleStudy, calibration: ErrorRates
) -> Result:
    """It has no record: no time, no digest and no ledger. It is rendered, and never stored."""
    text = registration_text(paths)
    ran = {name: set(stage.tables) <= {*example.tables} for name, stage in contract.stages.items()}
    return Result(
        **dict(example.analysis),
        study=paths.name,
        watermark=_WATERMARKS[calibration.source],
        robustness=example.robustness,
        flows={name: table.flow for name, table in example.tables.items()},
        stages={
            name: StageResult(when=stage.when, outcome="run" if ran[name] else "skipped")
            for name, stage in contract.stages.items()
        },
        version=1,
        contract=contract,
        registration=text,
        versions=(Version(number=1, time="", digest=""),),
        evidence=Evidence(strongest="local clock", statement=""),
        power=saved_simulation(paths, "power", contract),
        calibration=calibration,
        accepted=accepted_findings(paths, contract, text),
        ledger_head="",
        software=SOFTWARE,
    )
