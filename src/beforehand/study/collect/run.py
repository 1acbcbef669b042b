"""The verbs `run` and `grade`, with a run's pilot and dry run."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from beforehand.contract import resolve
from beforehand.errors import Refusal
from beforehand.ledger.paths import edited_since, text_of
from beforehand.ledger.record import Record
from beforehand.ledger.writer import Writer
from beforehand.progress import note
from beforehand.study.collect.pilot import pilot_estimates
from beforehand.study.collect.runner.attempts import (
    pilot_warning,
    plan_grading,
    plan_pilot,
    plan_run,
    upgrade_warning,
    would_repeat,
)
from beforehand.study.collect.runner.cluster import connected
from beforehand.study.collect.runner.stages import Run
from beforehand.study.outcomes import Pilot, PlannedJob
from beforehand.study.scripts import as_author
from beforehand.study.setups import (
    Overrides,
    as_it_would_run,
    experiment_of,
    last_frozen,
    pinned,
    working_contract,
)


def run(
    writer: Writer,
    overrides: Overrides,
    stages: Collection[str],
    ray: str | None,
    gpus: int | None,
    confirm: Callable[[str], bool] | None,
) -> None:
    version, _ = last_frozen(writer)
    if edited_since(writer.text(text_of(version)) or "", writer.paths):
        note(f"The registration has been edited; version {version}, as frozen, is what runs.")
    if not stages and would_repeat(writer):
        if not (overrides or writer.history.seen):
            return  # the run was cut off only while reporting
        warning = (
            "This study has run already. Another run is a deviation that stays on the record, "
            "and the verdicts still follow the first."
        )
        _warn(warning, confirm)
    run_plan = plan_run(writer, overrides, reopen=bool(stages))
    for warning in filter(None, (w(writer, run_plan) for w in (upgrade_warning, pilot_warning))):
        _warn(warning, confirm)
    with connected(ray, gpus) as workers:
        Run(writer, run_plan).carry_out(workers, force=stages, warn=partial(_warn, confirm=confirm))


def pilot(
    writer: Writer, overrides: Overrides, only: Collection[str], ray: str | None, gpus: int | None
) -> Pilot:
    run_plan = plan_pilot(writer, overrides)
    experiment, settings = experiment_of(run_plan.setup.contract)
    with suppress(Refusal):  # the overrides may stand in for something that is not ready yet
        registered = experiment_of(working_contract(writer.paths))[1]
        if warning := experiment.pilot_note(settings, registered):
            note(warning)
    with connected(ray, gpus) as workers, as_author(writer.paths, run_plan.setup):
        Run(writer, run_plan).carry_out(workers, only=only)
    return pilot_estimates(writer, run_plan.attempt, run_plan.setup.contract)


def grade(writer: Writer, overrides: Overrides) -> None:
    run_plan = plan_grading(writer, overrides)
    attempt = writer.history.attempts.get(run_plan.attempt)
    if attempt and attempt.finished:
        note(f"{attempt.name} is fully graded by this judge already.")
    else:
        Run(writer, run_plan).carry_out(None)


def planned_jobs(record: Record, overrides: Overrides, *, draft: bool) -> tuple[PlannedJob, ...]:
    workspace = record.paths.workspace
    if draft or not record.history.versions:
        setup = pinned(working_contract(record.paths, overrides), workspace)
    else:
        setup = as_it_would_run(last_frozen(record)[1], overrides, workspace, repin=True)
    (experiment, settings), plan = experiment_of(setup.contract), resolve(setup.contract)
    stage_of = {name: table.stage for name, table in plan.tables.items()}
    jobs = experiment.jobs(settings, setup.pins, workspace)
    return tuple(
        PlannedJob(
            name=job.name,
            tables=job.tables,
            stage=stage_of.get(job.tables[0]) if job.tables else None,
            tokens=job.tokens,
            memory_bytes=job.memory_bytes,
            seconds=job.seconds,
        )
        for job in experiment.estimated(jobs, settings, setup.pins, workspace)
    )


def _warn(warning: str, confirm: Callable[[str], bool] | None) -> None:
    if not confirm:
        note(warning)
    elif not confirm(warning):
        raise Refusal("nothing was run")
