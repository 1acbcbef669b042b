"""What should temper a study's conclusion, and what the record shows in its favour."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from beforehand.analysis.results import Analysis, ClauseResult, GateResult, PosteriorResult
from beforehand.audit.results import MendSummary
from beforehand.nouns import counted_members
from beforehand.report import wording
from beforehand.report.conclusion import leading_verdicts
from beforehand.report.inline import Tone, join, plain
from beforehand.report.numbers import level, utc_time
from beforehand.report.wording.planning import accepted_reasons, excessive_rates, highest_rate
from beforehand.report.wording.robustness import robustness_summary, robustness_warning
from beforehand.result import Result
from beforehand.text import plural

_MOST_LISTED, _ROOM_FOR_EVERY_GATE = 4, 2
# By whether a gate is a positive control.
_GATE_NOUNS = {True: "positive control", False: "gate"}
_PURPOSES = {
    True: "A positive control shows that a measure can move.",
    False: "A gate is a registered check that the study worked.",
}
_IF_FAILED = {
    True: "Where one fails, an effect that was seen stands, but finding none means nothing.",
    False: "What a failed gate guards is not interpreted.",
}


@dataclass(frozen=True)
class TrustNote:
    """One answer to "can I trust it?", and the section that has the detail."""

    tone: Tone
    title: str
    text: str
    section: str
    brief: str = ""
    """What stands for the text on a page whose section has the numbers."""


def alerts(result: Result) -> Iterator[TrustNote]:
    """List what should temper the conclusion, the gravest first, and each thing once."""
    if any(deviation.kind == "ledger_broken" for deviation in result.deviations):
        yield TrustNote("no", "The record is broken.", "Its times cannot be relied on.", "record")
    yield from withdrawals(result)
    yield from _failed_gates(result)
    yield from _unused_formulas(result)
    yield from _absent_controls(result)
    if result.deviations:
        yield _deviations(result)
    if stood := wording.as_they_stood(result):
        yield TrustNote("caution", "Mended after results were seen.", stood, "corrections")
    if (looks := result.looks) and looks.units and not looks.finished:
        yield TrustNote("open", "An interim result.", looks.advice, "looks")
    said = (
        flow.warning_for(result.contract.unit_noun(name)) for name, flow in result.flows.items()
    )
    if warnings := dict.fromkeys(filter(None, said)):
        yield TrustNote("caution", "Much was left out.", " ".join(warnings), "data")
    yield from (note for note in _software_corrections(result) if note.tone == "caution")
    if fragile := robustness_warning(result):
        yield TrustNote("caution", "A fragile verdict.", fragile, "robustness")
    if result.calibration and (often := excessive_rates(result.calibration)):
        yield TrustNote("caution", "It confirms too often by chance.", often, "calibration")
    yield from _other_analyses(result)
    yield from _interval_cautions(result)


def assurances(result: Result) -> Iterator[TrustNote]:
    """List the rest of what the record shows."""
    if all(deviation.kind != "ledger_broken" for deviation in result.deviations):
        yield _timing(result)
    if not result.deviations:
        text = "The audit found no difference between the plan and the record."
        yield TrustNote("yes", "No deviations", text, "deviations")
    yield from passed_gates(result)
    yield from _rows(result)
    if result.calibration and (rate := highest_rate(result.calibration)):
        yield TrustNote("plain", "Its error rate was simulated", rate, "calibration")
    if result.accepted:
        yield TrustNote("caution", "Accepted findings", accepted_reasons(result), "accepted")
    if not robustness_warning(result) and (found := robustness_summary(result)):
        yield TrustNote("plain", "Robustness", found, "robustness")
    if looks := result.looks:
        title = plain(wording.capitalised(wording.current_look(looks)))
        nominal = f"Its intervals are at {level(looks.level)}." if looks.level else ""
        advice = looks.advice * (looks.finished or not looks.units)
        yield TrustNote("plain", title, plain(join([advice, nominal])), "looks")
    if result.mends:
        yield _mends(result.mends)
    if result.posterior and _lacks_posterior(result.posterior, result.contract.posterior_decides):
        yield TrustNote("caution", "No usable posterior", "It decides nothing.", "posterior")
    yield from (note for note in _software_corrections(result) if note.tone != "caution")
    if others := other_attempts(result):
        yield TrustNote("plain", others, "On the record, and kept out of the verdicts.", "attempts")


def other_attempts(result: Result) -> str:
    """Count the pilots and unused attempts, in words."""
    roles: Counter[str] = Counter(attempt.role for attempt in result.attempts)
    others = [
        plural(roles[role], role if role == "pilot" else f"{role} attempt")
        for role in ("pilot", "superseded", "further", "retracted")
        if roles[role]
    ]
    return plain(wording.short_list(others))


def _timing(result: Result) -> TrustNote:
    version = result.analysed_version
    data = "none of the data that the verdicts use" if version.after_data else "no data"
    source = {
        "local clock": "The only evidence of that time is the author's own clock.",
        "git": f"A git commit holds it and {data}. No third party vouches for the time.",
        "third party": f"A third party's timestamp shows it, when the record held {data}.",
    }[result.evidence.strongest]
    early = sum(not v.after_data for v in result.versions[1:])
    amended = f" {plural(early, 'amendment')} came before any data." if early else ""
    tone: Tone = "yes" if result.evidence.strongest == "third party" else "plain"
    title = f"Plan frozen {utc_time(version.time)}"
    return TrustNote(tone, title, source + amended, "record")


def _deviations(result: Result) -> TrustNote:
    unexplained = sum(not deviation.explained for deviation in result.deviations)
    moved = {name: 0 for deviation in result.deviations for name in deviation.verdicts}
    gone = {name: 0 for deviation in result.deviations for name in deviation.absent_verdicts}
    text = "Not explained by the author." if unexplained else "Explained by the author."
    if 0 < unexplained < len(result.deviations):
        text = f"The author has not explained {unexplained} of them."
    if moved:
        text += f" Another reading would change {plain(wording.member_names([*moved]))}."
    if gone:
        text += f" A later text drops or renames {plain(wording.member_names([*gone]))}."
    altered = {"ledger_broken", "data_changed"} & {found.kind for found in result.deviations}
    title = f"{plural(len(result.deviations), 'deviation')} from the registration"
    kinds = "; ".join(dict.fromkeys(wording.deviation_name(d) for d in result.deviations))
    return TrustNote("no" if altered else "caution", title, f"({kinds}). {text}", "deviations")


def withdrawals(result: Result) -> Iterator[TrustNote]:
    """Give each of the author's reasons once, with all that was withdrawn for it."""
    reasons: dict[str, list[str]] = defaultdict(list)
    for withdrawal in result.withdrawals:
        if withdrawal.verdict:
            reasons[withdrawal.reason].append(withdrawal.verdict)
        else:
            yield TrustNote(
                "caution", "Superseded.", wording.with_reason(withdrawal), "corrections"
            )
    for reason, names in reasons.items():
        title = f"The author withdrew {plain(wording.member_names(names))}."
        text = f"The reason: {wording.sentence(reason)}"
        if len(reasons) == 1 and len(names) > 2 and leading_verdicts(result).keys() >= set(names):
            title, text = (
                "Why they were withdrawn:",
                wording.sentence(reason),
            )  # they are named above
        yield TrustNote("caution", title, text, "corrections")


def _failed_gates(result: Result) -> Iterator[TrustNote]:
    """Give the failed gates' values. Of many, those that guard no leading verdict are named."""
    verdicts = leading_verdicts(result).values()
    bearing = {name for verdict in verdicts for name in (*verdict.blocked_by, *verdict.controls)}
    failed = wording.failed_gates(result)
    families = list(wording.by_family(failed.values()))
    if len(families) > _ROOM_FOR_EVERY_GATE and bearing & failed.keys():
        families = [*{gate.family: 0 for name, gate in failed.items() if name in bearing}]
    in_full = families[:_MOST_LISTED]
    kind = "primary verdict" if any(verdict.primary for verdict in verdicts) else "verdict"
    for control, noun in _GATE_NOUNS.items():
        checks = (g for g in result.gates.values() if not (g.skipped_stage or g.only_chooses))
        tested = [gate for gate in checks if gate.control == control]
        if not (own := [gate for gate in tested if not gate.passed]):
            continue
        amount = f"{len(own):,} of {plural(len(tested), noun)}" if tested[1:] else f"The {noun}"
        found = wording.gate_values((g for g in own if g.family in in_full), result.contract.labels)
        failing = wording.by_family(own)
        more = wording.short_list([f for f in families[_MOST_LISTED:] if f in failing])
        listed = join([found, more], "; and also ")
        others = wording.short_list([f for f in failing if f not in families])
        unheeded = (others, f", on which no {kind} relies") if others else ""
        text = (
            plain(join([listed, unheeded], "; also "))
            + "."
            + f" {_IF_FAILED[control]}" * bool(listed)
        )
        named = (_failing(failing[f], result.contract.labels) for f in in_full if f in failing)
        brief = plain(join([join(named, "; "), more, unheeded], "; also ")) + "."
        simple = not own[1:] and not own[0].checks[1:]
        yield TrustNote("no", f"{amount} failed:", text, "failed-gates", brief * (not simple))


def _failing(members: Sequence[GateResult], labels: wording.Labels) -> str:
    """Name a gate that failed, with what it was to show and the members that did not show it."""
    family = members[0].family
    label = f" (“{wording.unstopped(labels[family])}”)" if family in labels else ""
    levels = plain(wording.short_list([", ".join(gate.levels.values()) for gate in members]))
    if len(members) > _MOST_LISTED:
        levels = counted_members(len(members), members[0].levels)
    return f"{family}{label}" + f" for {levels}" * bool(levels)


def passed_gates(analysis: Analysis) -> Iterator[TrustNote]:
    """Count the gates, and the positive controls, if none failed. An alert counts the rest."""
    failed = {gate.control for gate in wording.failed_gates(analysis).values()}
    passed = Counter(
        gate.control for gate in analysis.gates.values() if gate.passed and not gate.only_chooses
    )
    if kinds := [control for control in (False, True) if passed[control] and control not in failed]:
        amounts = " and ".join(plural(passed[kind], _GATE_NOUNS[kind]) for kind in kinds)
        text = " ".join(_PURPOSES[kind] for kind in kinds)
        title = f"{amounts} passed" + ", none failed" * (not failed)
        yield TrustNote("plain" if failed else "yes", title, text, "gates")


def _unused_formulas(result: Result) -> Iterator[TrustNote]:
    models = wording.tested_models(result) if result.flows else {}
    unfitted = [name for name, model in models.items() if model.formula is None]
    if unfitted:
        reason = wording.sentence(models[unfitted[0]].reason or "")
        title = f"No fit for {plain(wording.short_list(unfitted))}."
        yield TrustNote("no", title, f"{'In the first: ' * bool(unfitted[1:])}{reason}", "models")
    if names := [name for name, model in models.items() if wording.fell_back(model)]:
        title = f"A registered fallback was used for {plain(wording.short_list(names))}."
        text = f"The first formula was passed over, since {models[names[0]].passed_over[0].reason}."
        yield TrustNote("plain", title, text * (not names[1:]), "models")


def _absent_controls(result: Result) -> Iterator[TrustNote]:
    exposed = {n: v for n, v in leading_verdicts(result).items() if wording.lacks_control(v)}
    if exposed:
        names = sorted(exposed, key=lambda name: exposed[name].status != "confirmed")
        partly = any(verdict.controls for verdict in exposed.values())
        title = f"No positive control showed that {'all of ' * partly}the measure can move."
        listed = plain(wording.member_names(names))
        text = f"A measure that cannot move might give the same status to {listed}."
        yield TrustNote("caution", title, text, "verdicts")


def _rows(result: Result) -> Iterator[TrustNote]:
    rows = sum(flow.rows for flow in result.flows.values())
    read = sum(flow.rows_read for flow in result.flows.values())
    lacking = any(each.kind in ("sample_size", "missing_rows") for each in result.deviations)
    fewer = max((model.incomplete_rows for model in result.models.values()), default=0)
    unfitted = f"A model leaves out {fewer:,}{' more' * (rows < read)} with an empty cell."
    if fewer and rows == read:
        yield TrustNote("plain", f"{plural(fewer, 'row')} left out", unfitted, "data")
    elif rows < read:
        text = f"Of {plural(read, 'row')} read, {rows:,} {'is' if rows == 1 else 'are'} analysed."
        text += f" {unfitted}" * bool(fewer)
        yield TrustNote("plain", f"{plural(read - rows, 'row')} left out", text, "data")
    elif read and not lacking:  # it would be no comfort that the rows which did come were kept
        yield TrustNote("yes", "No row left out", "Every row that was read is analysed.", "data")


def _interval_cautions(result: Result) -> Iterator[TrustNote]:
    """Give each warning once, for all the intervals that have it. Their sizes are in the cards."""
    subjects: dict[str, dict[str, ClauseResult]] = defaultdict(dict)
    for verdict in leading_verdicts(result).values():
        for subject, clause in wording.cautioned(verdict).items():
            for caution in clause.interval.cautions:
                subjects[caution][subject] = clause
    said = []
    for caution, clauses in subjects.items():
        first, *others = clauses.values()
        label = wording.label_of(first.subject, result.contract.labels, whole=first.of_model)
        name = wording.unstopped(label) if label and not others else wording.estimate_names(clauses)
        said.append(f"For {name}: {wording.sentence(caution)}")
    if text := " ".join(said):
        yield TrustNote("caution", "Take care with the intervals.", text, "verdicts")


def _mends(mends: Sequence[MendSummary]) -> TrustNote:
    nouns = {"corrected": "correction", "retracted": "retraction", "erased": "erasure"}
    kinds = Counter(nouns[mend.kind] for mend in mends)
    title = plain(wording.short_list([plural(amount, noun) for noun, amount in kinds.items()]))
    late = sum(mend.after_look for mend in mends)
    text = "Made before any results were seen."
    if late:
        text = f"{'Made' if late == len(mends) else f'{late} made'} after results were seen."
    return TrustNote("caution" if late else "plain", f"{title} of data", text, "corrections")


def _lacks_posterior(posterior: PosteriorResult, decides: bool) -> bool:
    """Terms of a kind or a size that has none are no cause for doubt, unless it was to decide."""
    unusable = [each for each in (posterior, *posterior.models.values()) if not each.converged]
    return any(each.draws or decides or not posterior.without for each in unusable)


def _other_analyses(analysis: Analysis) -> Iterator[TrustNote]:
    """Note only disagreement: they rest on the same data, so their agreement shows nothing."""
    verdicts = analysis.verdicts.items()
    decided = {name: v for name, v in verdicts if v.status in ("confirmed", "refuted")}
    if split := [name for name, v in verdicts if wording.disagreement(v)]:
        text = f"on {plain(wording.member_names(split))}."
        yield TrustNote("caution", "Intervals and posterior disagree", text, "posterior")
    if split := [n for n, v in decided.items() if v.bootstrap_status not in (None, v.status)]:
        text = f"on {plain(wording.member_names(split))}."
        yield TrustNote("caution", "The bootstrap check disagrees", text, "verdicts")


def _software_corrections(result: Result) -> Iterator[TrustNote]:
    for correction in result.software_corrections:
        tone: Tone = "caution" if correction.verdicts else "plain"
        title = "Software correction" + "." * bool(correction.verdicts)
        yield TrustNote(tone, title, wording.corrected(correction), "corrections")
