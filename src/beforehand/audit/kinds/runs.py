"""Deviations in how the data were made: repeats, settings and conditional stages."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from beforehand.analysis.recorded_tables import Selection
from beforehand.audit.audited_study import AuditedStudy
from beforehand.audit.changes import before_and_after
from beforehand.audit.headline import headline
from beforehand.audit.kinds.detection import Detection, other_attempt, verdicts_on
from beforehand.audit.results import Change
from beforehand.contract.consistency import stage_conditions
from beforehand.digests import digest_file
from beforehand.experiments.imports import is_litter
from beforehand.ledger.events import Event
from beforehand.ledger.history import Dated
from beforehand.ledger.paths import stays_inside
from beforehand.text import plural


def repeated_run(study: AuditedStudy) -> Iterator[Detection]:
    """A further attempt covers rows that were already held."""
    yield from _restarts(study)
    yield from _further_attempts(study)
    for look in [look for look in study.history.looks if look.event.other_data][:1]:
        yield Detection(
            identity=look.event.of,
            summary=f"Results of this study were shown through {look.event.through}, on data that "
            "the ledger lacks. `merge` joins them, once git has merged that commit.",
            registered="one attempt",
            actual=f"other data, in {look.event.through}",
            consequence="The verdicts use only the data that the ledger holds.",
            when=look,
            seen=True,
        )


def _restarts(study: AuditedStudy) -> Iterator[Detection]:
    for attempt in study.history.real_attempts:
        for done in attempt.restarted:
            rows, reading = plural(done.event.discarded_rows, "row"), study.reading_of(attempt)
            lost = (
                f"{attempt.name} was cut off, and its folder was deleted before it was restarted, "
                "so its first rows cannot be compared with its second."
            )
            yield Detection(
                identity=[attempt.name, done.event.job],
                summary=lost
                if done.event.lost
                else f"{attempt.name} was cut off after making {rows}, and made others when it "
                "was restarted. Its first rows are incomplete, and its second are not registered.",
                registered="one attempt",
                actual="an unknown number of rows discarded"
                if done.event.lost
                else f"{rows} discarded",
                consequence=other_attempt(study, attempt) or "So the study has no verdicts.",
                when=done,
                touches=(done.event.job,),
                other=("the rows of the restart", reading) if reading else None,
            )


def _further_attempts(study: AuditedStudy) -> Iterator[Detection]:
    replaced = {each.successor: each for each in study.superseded.values()}
    for previous, attempt in pairwise(study.history.real_attempts):
        superseded = replaced.get(attempt.name)
        beside = superseded.reading.attempt if superseded else attempt
        if superseded and superseded.as_planned:
            summary = (
                f"{beside.name} failed a registered gate. It is superseded by {attempt.name}, "
                "fresh data under an amendment that changed only how the experiment runs."
            )
        elif superseded:
            summary = (
                f"The author marked {beside.name} as superseded, and {attempt.name} replaced it. "
                "A verdict on which they differ is inconclusive."
            )
        else:
            kept = (study.attempt or previous).name
            what = "graded anew" if attempt.start and attempt.start.regrades else "covered again"
            summary = f"{attempt.name} {what} what was already held. The verdicts follow {kept}."
        disowned = study.disowned.get(beside.name)
        reading = study.reading_of(beside)
        yield Detection(
            identity=attempt.name,
            summary=summary,
            registered="one attempt",
            actual=f"{attempt.name}{'' if attempt.complete else ' (unfinished)'}, after "
            f"{previous.name}{'' if previous.complete else ' (unfinished)'}",
            consequence="" if reading else f"{beside.name} is unfinished, so it has no verdicts.",
            when=attempt.steps[0],
            touches=(attempt.name,),
            other=(f"the data of {beside.name}", reading) if reading else None,
            reasons=(disowned.event.reason,) if disowned else (),
        )


def setting_changed(study: AuditedStudy) -> Iterator[Detection]:
    """A run differed from its contract: model revision, seed, hyperparameter, prompt or code."""
    recorded: set[Change] = set()
    for attempt in study.history.real_attempts:
        first_seen: dict[Change, Dated[Event]] = {}
        for step in attempt.steps:
            for place, difference in step.event.differences.items():
                change = Change(place=place, before=difference.registered, after=difference.actual)
                first_seen.setdefault(change, step)
        recorded.update(first_seen)
        if first_seen:
            when = next(iter(first_seen.values()))
            consequence = other_attempt(study, attempt) or (
                "The verdicts use the data as they were made. What the frozen settings would have "
                "given is not known."
            )
            what = f"{attempt.name} did not run as frozen"
            yield _changed_settings(what, tuple(first_seen), consequence, when)
    if changes := tuple(change for change in _code_changes(study) if change not in recorded):
        yield _changed_settings(
            "The code that is to make the data changed after freezing",
            changes,
            "No recorded run has used the changed code, so no verdict depends on it yet.",
            None,
        )


def _code_changes(study: AuditedStudy) -> Iterator[Change]:
    """Find edits to the workspace's frozen code. They matter only until the run is finished."""
    if study.attempt and study.attempt.finished:
        return
    for label, frozen in study.registrations[-1].setup.code.items():
        path = study.record.paths.workspace / label
        local = label.startswith("./") and stays_inside(label[2:]) and path.is_file()
        if local and not is_litter(label) and (digest := digest_file(path)) != frozen:
            yield Change(place=f"code.{label}", before=frozen, after=digest)


def _changed_settings(
    what: str, changes: tuple[Change, ...], consequence: str, when: Dated[Event] | None
) -> Detection:
    places = tuple(dict.fromkeys(change.place for change in changes))
    registered, actual = before_and_after(changes)
    return Detection(
        identity=[what, [change.model_dump() for change in changes]],
        summary=f"{what}: {', '.join(places[:4])}{' and more' if places[4:] else ''}.",
        registered=registered,
        actual=actual,
        changes=changes,
        consequence=consequence,
        when=when,
        touches=places,
    )


def stage_run_regardless(study: AuditedStudy) -> Iterator[Detection]:
    """A conditional stage was run though its condition did not hold. Its tables are left out."""
    if not (reading := study.headline):
        return
    held = study.reader.recorded_tables(reading)
    for name, outcome in study.reader.count(reading).stages.items():
        stage = reading.plan.contract.stages[name]
        if outcome == "run regardless" and not _was_corrected(study, stage.when):
            yield Detection(
                identity=name,
                summary=f'The stage "{name}" was run, though "{stage.when}" does not hold. '
                "The verdicts leave it out.",
                registered=f'run only if "{stage.when}" holds',
                actual="run regardless",
                when=next(held[t].batches[0][0] for t in stage.tables if t in held),
                touches=stage.tables,
                other=(
                    f'the data of the stage "{name}"',
                    replace(reading, selection=Selection(stage=name)),
                ),
            )


def stage_not_run(study: AuditedStudy) -> Iterator[Detection]:
    """A conditional stage is owed, since its condition holds, and has not been run."""
    if not (reading := study.headline):
        return
    for name, outcome in study.reader.count(reading).stages.items():
        stage = reading.plan.contract.stages[name]
        if outcome == "owed" and not _was_corrected(study, stage.when):
            yield Detection(
                identity=name,
                summary=f'"{stage.when}" holds, so the stage "{name}" is owed, but was not run.',
                registered=f'run if "{stage.when}" holds',
                actual="not run",
                consequence=f"{verdicts_on(study, stage.tables, 'lack')} its data.",
                touches=stage.tables,
            )


def _was_corrected(study: AuditedStudy, condition: str) -> bool:
    """Whether a stage's condition stood otherwise under the release that ran the study."""
    corrections = headline(study)[1]
    corrected = {name for each in corrections for name in each.verdicts}
    return any(m.name in corrected for m in stage_conditions(study.registration.plan, condition))
