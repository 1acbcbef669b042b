"""Decides whether `run` or `grade` resumes an attempt or begins another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from beforehand.audit.changes import flattened, setup_changes
from beforehand.calls import call
from beforehand.errors import Refusal
from beforehand.experiments import Pins
from beforehand.ledger.events import Difference, Finished
from beforehand.ledger.history import Attempt
from beforehand.ledger.paths import setup_of, setup_used_by
from beforehand.ledger.setup import Setup
from beforehand.ledger.writer import Writer
from beforehand.study.collect.batches import next_attempt
from beforehand.study.setups import (
    Overrides,
    as_it_would_run,
    experiment_of,
    last_frozen,
    pinned,
    working_contract,
)


@dataclass(frozen=True)
class RunPlan:
    """The attempt that a run is about to begin or resume, and its setup."""

    attempt: str
    version: int | None
    frozen: Setup | None
    """The frozen setup, from which any difference is a deviation. A pilot has none."""
    setup: Setup
    """The setup that it will really use."""
    jobs_of: str
    """The attempt whose jobs it builds on: its own, unless it only grades anew."""

    def differences(self) -> dict[str, Difference]:
        """Find each setting, pin and file of code that is not as frozen."""
        return _changes(self.frozen, self.setup) if self.frozen else {}

    def further_differences(self, observed: Pins, code: Mapping[str, str]) -> dict[str, Difference]:
        """Find the differences that show only in the pins and code that a job really used."""
        setup, known = self.setup, self.differences()
        pins = setup.pins | {key: value for key, value in observed.items() if key in setup.pins}
        actual = setup.model_copy(update={"pins": pins, "code": dict(code) or setup.code})
        changes = replace(self, setup=actual).differences()
        return {place: change for place, change in changes.items() if known.get(place) != change}


def plan_pilot(writer: Writer, overrides: Overrides) -> RunPlan:
    setup = pinned(working_contract(writer.paths, overrides), writer.paths.workspace)
    last = _last_run(writer, pilot=True)
    if last and _can_resume(writer, last) and writer.setup(setup_used_by(last.name)) == setup:
        return RunPlan(last.name, None, None, setup, last.name)
    name = next_attempt(writer, pilot=True)
    return RunPlan(name, None, None, setup, name)


def plan_run(writer: Writer, overrides: Overrides, *, reopen: bool = False) -> RunPlan:
    """Plan a real run. With `reopen`, a finished attempt is resumed, to add a stage to it."""
    version, frozen = last_frozen(writer)
    last = _last_run(writer, pilot=False)
    if last and (_can_resume(writer, last) or (reopen and last.finished)):
        run_plan = _continued(writer, last, overrides, repin=True)
        if run_plan.frozen and run_plan.frozen.contract.run == frozen.contract.run:
            return replace(run_plan, setup=_with_keys_of(frozen, run_plan.setup))
    name = next_attempt(writer, pilot=False)
    setup = as_it_would_run(frozen, overrides, writer.paths.workspace, repin=True)
    return RunPlan(name, version, frozen, setup, name)


def _with_keys_of(frozen: Setup, setup: Setup) -> Setup:
    """Take any key that was amended since the run began, as its jobs' rows may need it to join."""
    specs = dict(setup.contract.tables)
    for name, amended in frozen.contract.tables.items():
        if name in specs and specs[name].columns.keys() >= set(amended.key):
            specs[name] = specs[name].model_copy(update={"key": amended.key})
    contract = setup.contract.model_copy(update={"tables": specs})
    return setup.model_copy(update={"contract": contract})


def plan_grading(writer: Writer, overrides: Overrides) -> RunPlan:
    """Go on with the last run's grading or, if that is done, grade its jobs anew."""
    version, frozen = last_frozen(writer)
    experiment, settings = experiment_of(frozen.contract)
    if not experiment.to_grade(settings):
        raise Refusal("this study's experiment has nothing to grade")
    if not (last := _last_run(writer, pilot=False)):
        raise Refusal(f"there is nothing to grade yet; first: {call('run', writer.paths.name)}")
    run_plan = _continued(writer, last, overrides, repin=False)
    if version != run_plan.version:
        # The rows stay those of the old settings, so only grading can follow the amendment.
        setup = as_it_would_run(frozen, overrides, writer.paths.workspace, repin=False)
        run_plan = replace(run_plan, setup=setup)
    if not last.finished or run_plan.setup.contract.run == _used(writer, last).contract.run:
        return run_plan
    return replace(run_plan, attempt=next_attempt(writer, pilot=False))


def would_repeat(writer: Writer) -> bool:
    """Whether the last run finished, under the settings that are frozen now."""
    last = _last_run(writer, pilot=False)
    if not (last and last.finished and last.start and last.start.version):
        return False
    began_under = writer.sound_setup(setup_of(last.start.version))
    return began_under.contract.run == last_frozen(writer)[1].contract.run


def upgrade_warning(writer: Writer, run_plan: RunPlan) -> str:
    """Explain what it means to go on, if another release of Beforehand froze the study."""
    if "code.beforehand" not in run_plan.differences():
        return ""
    advice = (
        "Data collection has begun, so only the release that froze it can go on without one."
        if writer.history.real_attempts
        else "No data exist yet, so you can avoid that by freezing this release's code first: "
        f"{call('amend', writer.paths.name, reason='Upgraded Beforehand')}"
    )
    return (
        "Another release of Beforehand froze this study, and its code for the experiment differs. "
        f"Running with this one is a deviation that stays on the record. {advice}"
    )


def pilot_warning(writer: Writer, run_plan: RunPlan) -> str:
    """Warn, before a run begins, that its seed may give a pilot's rows again."""
    if run_plan.attempt in writer.history.attempts:
        return ""
    setup, seeds = run_plan.setup, _seeds(run_plan.setup)
    for pilot, used in _pilots(writer):
        unchanged = (used.contract.run, used.code) == (setup.contract.run, setup.code)
        if unchanged or (seeds and _seeds(used) == seeds):
            return (
                f"{pilot.name} ran with the same {'seed' if seeds else 'settings'}. If that makes "
                "the same rows again, the verdicts cannot use them. To register another seed, "
                f"edit it and run: {call('amend', writer.paths.name, reason='…')}"
            )
    return ""


def same_pilot(writer: Writer, run_plan: RunPlan) -> Attempt | None:
    """Find a pilot with this run's settings, unless this version has repeated one already."""
    history = writer.history
    frozen_at = history.versions[-1].place if history.versions else 0
    if not run_plan.frozen or any(
        e.event.repeats and e.place > frozen_at for e in history.events_of(Finished)
    ):
        return None
    run = run_plan.setup.contract.run
    return next((pilot for pilot, used in _pilots(writer) if used.contract.run == run), None)


def _pilots(writer: Writer) -> Iterator[tuple[Attempt, Setup]]:
    """Yield the pilots that made rows by running, the latest first, with their setups."""
    for attempt in reversed(writer.history.attempts_or_pilots(pilot=True)):
        if attempt.jobs and (used := writer.setup(setup_used_by(attempt.name))):
            yield attempt, used


def _seeds(setup: Setup) -> dict[str, str]:
    """Pick out a script's parameters, and settings of its grid, that are named as seeds."""
    settings = flattened(setup.contract.run.settings if setup.contract.run else {})
    given = {k: v for k, v in settings.items() if k.startswith(("parameters.", "grid."))}
    return {name: value for name, value in given.items() if "seed" in name.lower()}


def _changes(frozen: Setup, actual: Setup) -> dict[str, Difference]:
    return {
        c.place: Difference(registered=c.before or "(absent)", actual=c.after or "(absent)")
        for c in setup_changes(frozen, actual)
        if c.place.startswith(("run.", "pinned.", "code."))
    }


def _last_run(writer: Writer, *, pilot: bool) -> Attempt | None:
    runs = [a for a in writer.history.attempts_or_pilots(pilot=pilot) if a.start and not a.emptied]
    return runs[-1] if runs and not runs[-1].set_aside else None


def _used(writer: Writer, attempt: Attempt) -> Setup:
    return writer.sound_setup(setup_used_by(attempt.name))


def _continued(writer: Writer, attempt: Attempt, overrides: Overrides, *, repin: bool) -> RunPlan:
    assert attempt.start
    version = attempt.start.version or 1
    setup = as_it_would_run(_used(writer, attempt), overrides, writer.paths.workspace, repin=repin)
    frozen = writer.sound_setup(setup_of(version))
    return RunPlan(attempt.name, version, frozen, setup, attempt.start.regrades or attempt.name)


def _can_resume(writer: Writer, attempt: Attempt) -> bool:
    """Whether an attempt is unfinished, and its files are as recorded."""
    folder = f"data/{attempt.name}/"
    return not (attempt.finished or any(stored.startswith(folder) for stored in writer.changed()))
