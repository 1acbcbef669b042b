"""The verdicts, clause by clause, and their sensitivity to the equivalence bounds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from beforehand.analysis.results import Analysis, BoundStep, ClauseResult, Truth
from beforehand.contract import Contract
from beforehand.contract.scales import RATIOS
from beforehand.report import wording
from beforehand.report.conclusion import Conclusion, conclusion, leading_verdicts
from beforehand.report.document import Block, Heading, Panel, Paragraph, TableBlock
from beforehand.report.drawing import Drawing
from beforehand.report.inline import Span, Text, aside, badge, code, join, plain, strong
from beforehand.report.numbers import ABSENT, at_least, chance, exact, limits_of, percent
from beforehand.report.plots.forest import PlotRow, interval_strip
from beforehand.report.predictions import Prediction, predictions
from beforehand.report.wording import methods
from beforehand.result import Result
from beforehand.text import plural

_MOST_OPEN = 6  # clauses of the leading verdicts
_MOST_LISTED = 40
_TWO_SIDED = " A clause with != holds if its interval leaves the value out, and can never fail."
_JOINT = " A clause on a whole term of a model holds if its joint test rejects, and can never fail."
_TRUTHS: dict[Truth, Span] = {
    "true": badge("Holds", "yes"),
    "false": badge("Fails", "no"),
    "unknown": badge("Open", "open"),
    "blocked": badge("Blocked", "blocked"),
}


def verdicts_section(result: Result) -> Iterator[Block]:
    """List the verdicts, each without what the conclusion has said of it."""
    if not (listed := predictions(result)):
        return
    if not result.verdicts:
        yield from map(_registered, listed)
        return
    yield Paragraph(wording.status_counts(result))
    said, leading = conclusion(result), leading_verdicts(result)
    stated = {statement.name for statement in said.statements}
    unfolded = sum(len(v.clauses) for v in leading.values() if wording.is_judged(v)) <= _MOST_OPEN
    blocks: list[Block] = []
    for primary, own in groupby(listed, lambda each: each.primary):
        if listed[0].primary != listed[-1].primary:
            blocks.append(Heading("Primary" if primary else "Secondary"))
        for each in own:
            verdict, leads = result.verdicts[each.name], each.name in leading
            is_stated = leads and wording.family_name(each.name, verdict) in stated
            is_open = unfolded and is_stated and wording.is_judged(verdict)
            shown = _unsaid(each, said) if is_stated else each
            blocks.append(_entry(shown, result, is_open=is_open))
    yield from blocks[:_MOST_LISTED]
    if rest := blocks[_MOST_LISTED:]:
        yield Panel(plural(sum(isinstance(b, Panel) for b in rest), "more verdict"), rest)
    yield from _how_they_are_judged(result)


def _unsaid(each: Prediction, said: Conclusion) -> Prediction:
    caveats = (c for c in each.caveats if c not in said.caveats and c not in said.remarks)
    return replace(each, label=None, rule="", caveats=tuple(caveats))


def _registered(each: Prediction) -> Panel:
    title = strong(each.name), " ", badge("No verdict yet", "plain")
    rule = Paragraph(code(each.rule), "guide")
    return Panel(title, [Paragraph(each.label or ""), rule, *_caveats(each.caveats)], "entry")


def _entry(each: Prediction, result: Result, *, is_open: bool) -> Panel:
    """Its outcome is a sentence while its clauses are folded, and otherwise they give it."""
    verdict = result.verdicts[each.name]
    claim = wording.sentence(each.label) if each.label else each.rule and code(each.rule)
    outcome = wording.sentence(verdict.reason or "") if is_open else each.outcome
    blocks: list[Block] = [Paragraph(claim), Paragraph(outcome, "guide"), *_caveats(each.caveats)]
    blocks += (Paragraph(caution, "caution") for caution in each.cautions)
    details = [*_clauses(each.name, result, result.contract)]
    if wording.is_judged(verdict) and wording.failed_controls(verdict, result):
        details.append(Paragraph(wording.beside_verdict(verdict, result), "guide"))
    details += (Paragraph(c, "guide") for c in wording.cautions(verdict) if c not in each.cautions)
    blocks.append(Panel("Clauses", details, is_open=is_open))
    return Panel((strong(each.name), " ", each.status or ""), blocks, "entry", each.id)


def _caveats(caveats: Iterable[str]) -> Iterator[Paragraph]:
    return (Paragraph((strong("Caveat:"), " ", text), "guide") for text in caveats)


def _how_they_are_judged(result: Result) -> Iterator[Block]:
    yield Heading("How they are judged")
    clauses = [clause for verdict in result.verdicts.values() for clause in verdict.clauses]
    two_sided = any(clause.sides == 2 and not clause.interval.test for clause in clauses)
    joint = any(clause.interval.test for clause in clauses)
    test = (
        "its whole confidence interval (CI, the bar) lies in the shaded region, "
        "fails if none of it does"
    )
    if result.contract.decide == "posterior":
        test = "the posterior puts it in the shaded region, fails if the posterior puts it outside"
    if result.contract.decide == "factor":
        test = "its Bayes factor reaches the threshold, fails if the factor's inverse does"
        two_sided = False
    yield Paragraph(
        f"Each prediction was registered as a rule, made of clauses. A clause holds if {test}, "
        "and is otherwise open. It is blocked if it relies on a gate or a fit that failed."
        + _TWO_SIDED * two_sided
        + _JOINT * joint,
        "guide",
    )
    yield Paragraph(methods.error_control(result.contract), "guide")
    if sets := [wording.short_list(names, 20) for names in result.contract.exclusive]:
        one = "one" + " of each set" * bool(sets[1:])
        yield Paragraph(
            (f"Registered as exclusive, so at most {one} should hold: ", join(sets, "; "), "."),
            "guide",
        )
    used = methods.methods_used(result), methods.bootstrap_check(result.verdicts)
    if any(used):
        yield Panel("The methods, with their references", [*map(Paragraph, used)], id="methods")


def exploratory_cards(analysis: Analysis, contract: Contract) -> Iterator[Panel]:
    """Their statuses are not coloured, since they test nothing."""
    for place, (name, verdict) in enumerate(analysis.verdicts.items(), 1):
        blocks: list[Block] = [
            Paragraph(wording.sentence(wording.claim_of(name, verdict, contract.labels) or "")),
            *_caveats(wording.caveats(verdict)),
            Paragraph(wording.sentence(verdict.reason or "")),
            *_clauses(name, analysis, contract),
            Paragraph(wording.beside_verdict(verdict, analysis)),
            *(Paragraph(caution, "caution") for caution in wording.cautions(verdict)),
        ]
        status = badge(wording.verdict_badge(verdict).text, "plain")
        title = "Exploratory: ", strong(name), " ", status
        yield Panel(title, blocks, "card", f"exploratory-{place}")


def _clauses(name: str, analysis: Analysis, contract: Contract) -> Iterator[Block]:
    verdict = analysis.verdicts[name]
    if not verdict.tested or [clause.text for clause in verdict.clauses] != [verdict.rule]:
        yield Paragraph(("Rule: ", code(verdict.rule)), "guide")
    if not verdict.tested:
        return
    yield Paragraph(wording.branches_taken(*(clause.interval for clause in verdict.clauses)))
    rows = [_clause(clause, contract) for clause in verdict.clauses]
    headings = ["Clause", "Found", "Against the bound", "Outcome"]
    yield TableBlock(f"Clauses of {name}", headings, rows, "wordy", (27, 35, 24, 14))
    if verdict.blocked_by and verdict.status == "not_interpretable":
        yield Paragraph(("The failed checks: ", wording.member_names(verdict.blocked_by), "."))
    yield Paragraph(methods.shared_error(verdict), "guide")
    if factor := methods.bayes_factor(verdict):
        yield Paragraph(factor)
    judged = not (verdict.blocked_by or verdict.status == "not_interpretable")
    if contract.bayes and verdict.probability is not None and judged:
        probability = chance(verdict.probability, verdict.clauses[0].threshold)
        sided = any(clause.sides == 2 for clause in verdict.clauses)
        holds = "the whole rule holds" + ", with each != in its likelier direction" * sided
        yield Paragraph(f"Posterior probability that {holds}: {probability}.", "guide")


def _clause(clause: ClauseResult, contract: Contract) -> list[Text | Drawing]:
    found, bounds, blocked = clause.interval, wording.bounds_of(clause), clause.truth == "blocked"
    text, (low, high) = wording.estimate_text(found, bounds), limits_of(found.low, found.high)
    row = PlotRow("", found.estimate, low, high, plain(text), wording.regions(clause), blocked)
    why = ""
    if found.blocked_by:
        why = wording.blockers(found.blocked_by)
    elif found.not_computed:
        why = "since it could not be computed"
    elif blocked and clause.controls:
        why = "by a failed positive control"
    elif contract.posterior_decides and clause.probability is not None:
        why = f"posterior probability {chance(clause.probability, clause.threshold)}"
    notes = [
        found.scale if found.scale in RATIOS else "",
        "the left side less the right" if clause.compared else "",
        plain(methods.clause_statistics(clause) or wording.effect_size(clause)),
        found.method_title,
        "" if blocked else methods.textbook(clause.standard, found, bounds),
    ]
    if clause.bootstrap and clause.bootstrap.limits and not blocked:
        notes.append(
            f"bootstrap check: {plain(wording.point_and_interval(clause.bootstrap, bounds)[1])}"
        )
    strip = interval_strip(
        row, f"{clause.subject}: {row.text}, against the region {wording.region(clause)}"
    )
    return [
        (
            code(clause.text),
            aside(wording.label_of(clause.subject, contract.labels, whole=clause.of_model)),
        ),
        (text, *map(aside, notes)),
        f"p is {'not ' * (found.test.p_value >= 1 - found.level)}below α" if found.test else strip,
        (_TRUTHS[clause.truth], aside(why)),
    ]


def bounds_section(result: Result) -> Iterator[Block]:
    tested = {name: v for name, v in result.verdicts.items() if v.tested}
    rows = {
        (clause.subject, clause.above, clause.below, clause.interval.level): _band(clause)
        for verdict in tested.values()
        for clause in verdict.clauses
        if clause.above is not None and clause.below is not None
    }
    if not rows:
        return
    yield Paragraph(
        "A clause that says “within” claims that an effect is too small to matter, and so "
        "depends on the bound that was chosen. This section shows how much. It changes no verdict.",
        "guide",
    )
    headings = ["Clause", "Registered", "Smallest that would hold", "On the probability scale"]
    yield TableBlock("Equivalence bounds", headings, list(rows.values()), "wordy")
    steps: list[list[Text]] = [
        [strong(name), _runs(verdict.bound_steps)]
        for name, verdict in tested.items()
        if any(step.status != "not_interpretable" for step in verdict.bound_steps)
    ]
    if steps:
        yield Heading("Each verdict, had its bands been narrower or wider")
        headings = ["Verdict", "Status, by the multiple of the registered width"]
        yield TableBlock("Verdicts by width of band", headings, steps, "wordy")


def _runs(steps: Sequence[BoundStep]) -> Text:
    runs: list[Text] = []
    for status, run in groupby(steps, lambda step: step.status):
        factors = [f"×{exact(step.factor)}" for step in run]
        extent = f" from {factors[0]} to {factors[-1]}" if factors[1:] else f" at {factors[0]}"
        runs.append((wording.status_badge(status), extent))
    return join(runs, "; ")


def half_width(clause: ClauseResult) -> float:
    return ((clause.below or 0) - (clause.above or 0)) / 2


def _band(clause: ClauseResult) -> list[Text]:
    smallest, half = clause.smallest_bound, half_width(clause)
    blocked = "blocked, so not to be interpreted" * (clause.truth == "blocked")
    scale = ""
    if band := clause.on_probability:
        scale = f"from a baseline of {percent(band.baseline)}, "
        scale += f"anywhere from {percent(band.low)} to {percent(band.high)} counts as equivalent"
    return [
        code(clause.text),
        f"±{exact(half)}",
        (ABSENT if smallest is None else f"±{at_least(smallest, half)}", aside(blocked)),
        scale,
    ]
