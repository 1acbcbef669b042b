"""A paper's Results section in APA style, with the primary verdicts first."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from beforehand.analysis.results import ClauseResult, VerdictResult
from beforehand.contract import Plan
from beforehand.contract.plan import Quantity, Term
from beforehand.report import wording
from beforehand.report.conclusion import withdrawn
from beforehand.report.document import Block, Paragraph
from beforehand.report.exports import apa
from beforehand.report.inline import Span, Text, code, italic, join
from beforehand.report.numbers import chance, exact, odds
from beforehand.report.sections import models
from beforehand.report.sections.descriptives import DescribedGroups
from beforehand.report.wording import methods
from beforehand.report.wording.contrasts import QuantityReader, QuantityWords
from beforehand.report.wording.robustness import fragility_sentence, robustness_sentence
from beforehand.result import Result

DEVIATIONS = "[deviations]"
"""Where the text mentions their table. No verdict can have this name."""
_MOST_DESCRIBED, _MOST_ESTIMATES = 4, 12
_FRAGILE = 0.01
"""A decided verdict's fragility is in the text if it rests on one unit, or on this share."""
_IN_WORDS = re.compile(r"[a-z]{3,}([_ ][a-z]+)*")  # an estimand's name, such as `order_gap`
_STATUSES = {"not_interpretable": "could not be interpreted"}


def families_of(result: Result) -> list[dict[str, VerdictResult]]:
    """Group the verdicts that share a paragraph, with the primary ones first."""
    families: dict[tuple[bool, str], dict[str, VerdictResult]] = defaultdict(dict)
    for name, verdict in sorted(result.verdicts.items(), key=lambda pair: not pair[1].primary):
        families[verdict.primary, verdict.family][name] = verdict
    return list(families.values())


def named_quantity(
    subject: str, result: Result, groups: DescribedGroups, *, of_model: bool
) -> Text:
    """Name a quantity by its label, by what it compares, or else by its own name."""
    if label := wording.label_of(subject, result.contract.labels, whole=of_model):
        return wording.unstopped(label)
    if reading := groups.reader.read(groups.quantities.get(subject)):
        return reading.name
    family = wording.without_levels(subject)
    if of_model or not _IN_WORDS.fullmatch(family):
        is_coefficient = apa.symbol_of(groups.quantities.get(subject)) == italic("b")
        return "the coefficient " if is_coefficient else "the quantity ", code(subject)
    return f"the {wording.words(family)}" + f" ({wording.levels_in(subject)})" * (family != subject)


class ResultsSection:
    def __init__(
        self,
        result: Result,
        plan: Plan,
        groups: DescribedGroups,
        pointers: Mapping[str, Sequence[Text]],
    ) -> None:
        """`pointers` mention the exhibits, by the verdict that they follow, or else under ""."""
        self._result, self._labels = result, result.contract.labels
        self._groups, self._pointers = groups, pointers
        self._reader = QuantityReader(result, plan, self._beside)
        self._voice = apa.PaperVoice(result.contract.unit_noun())
        self._withdrawn = withdrawn(result)
        self._said: set[object] = set()
        self._named_groups: list[int] = []

    def blocks(self) -> list[Block]:
        paragraphs = [
            self._opening(),
            *map(self._family, families_of(self._result)),
            self._estimates(),
            [*self._checks(), *self._record(), *self._pointers.get("", ())],
        ]
        return [Paragraph(text) for sentences in paragraphs if (text := join(sentences))]

    def _opening(self) -> Iterator[Text]:
        """What a reader must know before any verdict."""
        result = self._result
        if result.withheld:
            yield wording.headline(result)
        if (looks := result.looks) and looks.units:
            state = "an interim one: the study goes on"
            if looks.finished:
                state = f"where the stop rule ({looks.stop}) held" if looks.stopped else "the last"
            yield f"These results are those of {wording.current_look(looks)}, {state}."
            if looks.overrun:
                yield f"They leave out an overrun of {looks.noun.counted(looks.overrun)}."

    def _family(self, verdicts: Mapping[str, VerdictResult]) -> Iterator[Text]:
        """The members share a paragraph, and their caveats end it."""
        holders: dict[str, list[str]] = defaultdict(list)
        for name, verdict in verdicts.items():
            yield from self._verdict(name, verdict)
            for caveat in wording.caveats(verdict):
                holders[caveat].append(name)
        for caveat, names in holders.items():
            scope = (" to ", wording.member_names(names)) * (len(names) < len(verdicts))
            yield "A registered caveat applies", scope, ": ", caveat
        yield from (pointer for name in verdicts for pointer in self._pointers.get(name, ()))

    def _verdict(self, name: str, verdict: VerdictResult) -> Iterator[Text]:
        result, voice = self._result, self._voice
        status = _STATUSES.get(verdict.status, f"was {verdict.status}")
        status = "was withdrawn" if name in self._withdrawn else status
        status = status if verdict.tested else "was not tested"
        rank = "primary " if verdict.primary else "secondary " * bool(result.contract.primary)
        yield f"The {rank}prediction ", italic(name), self._claim(name, verdict), f" {status}."
        if not verdict.tested or verdict.status == "not_interpretable":
            yield wording.verdict_reason(verdict, self._labels, result.contract.decide, voice)
            unmoved = wording.failed_controls(verdict, result)
            yield "The measure was not shown to move." * bool(unmoved)
        else:
            yield wording.sentence(verdict.reason or "")
            yield wording.branches_taken(*(clause.interval for clause in verdict.clauses))
            for place, clause in enumerate(verdict.clauses, 1):
                yield from self._clause(clause, f"{name}.{place}", plainly=not verdict.reason)
            yield from self._bayes(name, verdict)
            yield self._controls(verdict)
            yield robustness_sentence(result, name, voice)
            yield fragility_sentence(result, name, voice) * is_fragile(result, name)
        yield from self._cautions(verdict)
        yield from wording.other_readings(name, result, voice)

    def _controls(self, verdict: VerdictResult) -> Text:
        """Give the positive controls' values, unless they all passed and were given before."""
        result = self._result
        passed = {("control", name) for name in wording.supporting_controls(verdict, result)}
        doubted = wording.lacks_control(verdict) or wording.failed_controls(verdict, result)
        if passed and passed <= self._said and not doubted:
            return "As above, a positive control showed that the measure can move."
        self._said |= passed
        return wording.beside_verdict(verdict, result, self._voice)

    def _claim(self, name: str, verdict: VerdictResult) -> Text:
        """Give the author's words or, for a rule on one quantity, the direction that it names."""
        if label := wording.claim_of(name, verdict, self._labels):
            return f" (“{wording.unstopped(label)}”)"
        match verdict.clauses:
            case [clause] if not verdict.connectives and wording.is_judged(verdict):
                reading = self._groups.reader.read(self._groups.quantities.get(clause.subject))
                if reading and (reading.ways or clause.interval.test):
                    return _predicted(clause, reading)
        return " (", code(verdict.rule), ")"

    def _beside(self, term: Term) -> Text:
        if (place := self._groups.of_term(term)) is None or place in self._said:
            return ""
        self._named_groups.append(place)
        return self._groups.statistics(place)

    def _named(self, subject: str, *, of_model: bool = False) -> Text:
        return named_quantity(subject, self._result, self._groups, of_model=of_model)

    def _clause(self, clause: ClauseResult, key: str, *, plainly: bool) -> Iterator[Text]:
        """Unless it may be put `plainly`, something other than its interval bears on its status."""
        if clause.truth == "blocked":
            yield "The clause ", code(clause.text), " could not be interpreted."
            return
        found, quantity = clause.interval, self._groups.quantities.get(clause.subject)
        self._named_groups = []
        reading = self._reader.read(quantity)
        if found.test:
            yield from self._joint_test(clause, key, reading)
            return
        if (finding := (clause.text, found.level, clause.truth)) in self._said and plainly:
            yield self._predicated(clause), ", as reported above."
            return
        self._said.add(finding)
        unit = reading.unit if reading else ""
        after = unit, self._spread(quantity) if reading and not reading.ways else ""
        numbers = apa.estimate(
            found, wording.bounds_of(clause), key, apa.symbol_of(quantity), after
        )
        tests, size = apa.clause_tests(clause, key), self._size(clause, key)
        if len(clause.tests) == 1 and (bound := clause.tests[0].bound) != (
            reading.null if reading else 0
        ):
            tests = f"tested against {exact(bound)}, ", tests
        way = _way(clause, reading) if reading and plainly else ""
        if reading and way:
            self._said.update(self._named_groups)
            if wording.bounds_of(clause) == [reading.null]:
                yield join([wording.capitalised(way), numbers, tests, size], ", "), "."
            else:
                yield join([wording.capitalised(way), numbers, size], ", "), "."
                claim = f"The {reading.noun} "
                yield (
                    join([(claim, wording.predicate(clause, "", self._voice), unit), tests], "; "),
                    ".",
                )
        else:
            lead = self._predicated(clause)
            if not found.limits:
                yield join([lead, numbers], ", "), f"; it has no interval, since {found.reason}."
                return
            between = ", " if len(clause.tests) == 1 and not clause.tests[0].bound else "; "
            yield join([join([(lead, ", ", numbers), tests], between), size], ", "), "."
            yield self._described([clause.subject])
        yield from self._textbook(clause, key)

    def _predicated(self, clause: ClauseResult) -> Text:
        """Say whether a quantity lay where its clause put it."""
        if sides := clause.compared:
            left, right = (self._named(side.text, of_model=side.of_model) for side in sides)
            return wording.capitalised(left), " ", wording.predicate(clause, right, self._voice)
        subject = self._named(clause.subject, of_model=clause.of_model)
        return wording.capitalised(subject), " ", wording.predicate(clause, "", self._voice)

    def _spread(self, quantity: Quantity | None) -> Text:
        """Give the SD, the quartiles or the count that goes with one group's own summary."""
        if not (isinstance(quantity, Term) and quantity.kind in ("mean", "median", "rate")):
            return ""
        if (place := self._groups.of_term(quantity)) is None or place in self._said:
            return ""
        self._said.add(place)
        return self._groups.statistics(place, but_centre=True)

    def _size(self, clause: ClauseResult, key: str) -> Text:
        size = self._result.effect_sizes.get(clause.subject)
        if not size or (size, clause.subject) in self._said:
            return ""
        self._said.add((size, clause.subject))
        return apa.effect_size(size, key)

    def _textbook(self, clause: ClauseResult, key: str) -> Iterator[Text]:
        """Give a test that papers report by name, and say so if a guard changed the conclusion."""
        if (standard := clause.standard) and standard.named:
            statistic = methods.named_statistic(standard.named, key, self._voice)
            p = methods.standard_numbers(standard, clause.interval, (), key, self._voice)[1]
            yield (
                f"The textbook form of {standard.named.title} gave ",
                join([statistic, p], ", "),
                ".",
            )
        if clause.truth == "unknown" and apa.only_widening_withholds(clause):
            yield "The test before widening is significant, but the widened interval decides."

    def _joint_test(
        self, clause: ClauseResult, key: str, reading: QuantityWords | None
    ) -> Iterator[Text]:
        subject = self._named(clause.subject, of_model=clause.of_model)
        verb = "was significant" if clause.truth == "true" else "was not significant"
        test, alpha = clause.interval.test, 1 - clause.interval.level
        if test and clause.truth != "true" and test.p_value < alpha:
            verb = "was not established"
        said = [apa.clause_tests(clause, key), apa.term_size(clause, key)]
        yield (
            wording.capitalised(("the ", reading.name) if reading else subject),
            f" {verb}, ",
            join(said, ", "),
            ".",
        )
        yield self._described([clause.subject], ranked=clause.truth == "true")

    def _described(self, subjects: Sequence[str], *, ranked: bool = False) -> Text:
        """Describe the groups that no earlier sentence did. Many are left to the tables."""
        groups = self._groups
        places = sorted({p for subject in subjects for p in groups.compared_by(subject)})
        intricate = any(groups.all[p].where or len(groups.all[p].levels) > 2 for p in places)
        if self._said.issuperset(places) or len(places) > _MOST_DESCRIBED or intricate:
            return ""
        self._said.update(places)
        measures: dict[Text, list[int]] = defaultdict(list)
        for place in places:
            measures[groups.measure(place)].append(place)
        said: list[Text] = []
        for name, own in measures.items():
            means = [groups.all[place].mean for place in own]
            if ranked and own[1:] and None not in means and len(set(means)) == len(means):
                order = sorted(own, key=lambda place: -(groups.all[place].mean or 0))
                top, *rest = ((groups.placed(p), groups.statistics(p)) for p in order)
                lower = join(rest, ", ", " and ")
                how = (
                    (" was highest ", top, ", and lower ")
                    if rest[1:]
                    else (" was higher ", top, " than ")
                )
                said.append(("on average, ", name, how, lower))
            else:
                each = (join([groups.statistics(p, bare=True), groups.placed(p)]) for p in own)
                group = groups.all[own[0]]
                kind = (
                    "median "
                    if group.quartiles
                    else "mean " * (not (group.tally or group.categories))
                )
                said.append((kind, name, " was ", join(each, ", ", " and ")))
        return wording.capitalised(join(said, "; ")), "."

    def _bayes(self, name: str, verdict: VerdictResult) -> Iterator[Text]:
        if (found := verdict.factor) and verdict.bayes_factor:
            value = Span("number", odds(verdict.bayes_factor, found.threshold), f"{name}.factor")
            needed = exact(found.threshold or 1)
            rule = f", where {needed} confirms the prediction and 1/{needed} refutes it"
            yield (
                ("The Bayes factor for ", code(found.favours), " over ", code(found.against)),
                (" was ", value, rule * (self._result.contract.decide == "factor"), "."),
            )
            if others := [odds(each, found.threshold) for each in found.other_scales.values()]:
                yield f"With the prior half and twice as wide, it was {' and '.join(others)}."
        if verdict.probability is not None:
            yield (
                "The posterior probability of the prediction was ",
                probability(name, verdict),
                ".",
            )

    def _cautions(self, verdict: VerdictResult) -> Iterator[Text]:
        """One about an interval, which several verdicts may share, is given once."""
        for subject, clause in wording.cautioned(verdict).items():
            if ("caution", subject) not in self._said:
                self._said.add(("caution", subject))
                caution = wording.cautions_about(clause.interval, self._voice)
                yield "For ", self._named(subject, of_model=clause.of_model), ": ", caution
        yield from wording.own_cautions(verdict)

    def _estimates(self) -> Iterator[Text]:
        """A study with no verdicts gives its estimates in sentences too."""
        result = self._result
        if not result.verdicts and len(result.estimands) <= _MOST_ESTIMATES:
            for name, found in result.estimands.items():
                if found.limits and found.interpretable and not found.test:
                    symbol = apa.symbol_of(self._groups.quantities.get(name))
                    yield (
                        "For ",
                        self._named(name),
                        ", ",
                        apa.estimate(found, (), name, symbol),
                        ".",
                    )
        for name, model in wording.tested_models(result).items():
            if model.heterogeneity:
                lead = f"For the model “{name}”, "
                yield models.further_statistics(name, model, self._voice, lead)

    def _checks(self) -> Iterator[Text]:
        result = self._result
        if failed := wording.failed_gates(result).values():
            yield (
                "These registered checks failed: ",
                wording.gate_values(failed, voice=self._voice),
                ".",
            )
        elif not all(gate.only_chooses for gate in result.gates.values()):
            yield "No registered check failed."
        yield bootstrap_changes(result)

    def _record(self) -> Iterator[Text]:
        result = self._result
        if amount := len(result.deviations):
            verb, noun = ("was", "deviation") if amount == 1 else ("were", "deviations")
            count = Span("number", str(amount), "deviations")
            yield f"There {verb} ", count, f" {noun} from the registration."
        elif not result.watermark:
            yield "An automatic audit found no deviation from the registration."
        yield from self._pointers.get(DEVIATIONS, ())
        yield from wording.disclosures(result, self._voice)
        yield from map(wording.corrected, result.software_corrections)
        added = result.exploratory
        if added and (added.estimands or added.verdicts or added.models):
            yield "Analyses that were added after data are exploratory, and are not reported here."


def _way(clause: ClauseResult, reading: QuantityWords) -> Text:
    """Say on which side of its null a quantity's interval lies, if it has a reading of that."""
    if not reading.ways or not (limits := clause.interval.limits):
        return ""
    side = (limits[0] > reading.null) - (limits[1] < reading.null)
    if wording.bounds_of(clause) == [reading.null] and bool(side) == (clause.truth == "unknown"):
        return ""
    return reading.ways[side + 1]


def _predicted(clause: ClauseResult, reading: QuantityWords) -> Text:
    """Put in words a clause that has no label. The next sentence says what it is about."""
    seen = clause.truth == "true" and clause.excludes is None  # the finding gives its direction
    if clause.interval.test or (seen and wording.bounds_of(clause) == [reading.null]):
        return ""
    if clause.excludes == reading.null:
        return ", of an effect in either direction,"
    return f", that the {reading.noun} would be {wording.region(clause)},"


def bootstrap_changes(result: Result) -> Text:
    """Say which statuses the bootstrap check would change. It is empty if none."""
    changes = [
        (italic(name), f" {wording.words(verdict.bootstrap_status)}")
        for name, verdict in result.verdicts.items()
        if verdict.status != "not_interpretable"
        and verdict.bootstrap_status
        and verdict.bootstrap_status != verdict.status
    ]
    lead = "A bootstrap, as a check that decides nothing, would have made "
    return (lead, wording.short_list(changes, 8), ".") if changes else ""


def is_fragile(result: Result, name: str) -> bool:
    found, status = result.fragility.get(name), result.verdicts[name].status
    if not (found and found.becomes and status in ("confirmed", "refuted")):
        return False
    return found.left_out <= max(1, _FRAGILE * found.units)


def probability(name: str, verdict: VerdictResult) -> Span:
    return Span("number", apa.without_zero(chance(verdict.probability)), f"{name}.probability")
