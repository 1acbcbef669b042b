"""A study's conclusion: its primary verdicts in the author's words, and what qualifies each."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from beforehand.analysis.results import GateResult, VerdictResult
from beforehand.contract.families import read_family_name
from beforehand.nouns import counted_members
from beforehand.report import wording
from beforehand.report.inline import Span, Text, join, plain
from beforehand.result import Result
from beforehand.text import plural

_ORDER = ("confirmed", "withdrawn", "refuted", "inconclusive", "not_interpretable", "not_tested")
_FATES: dict[wording.Standing, str] = {
    "confirmed": "{is_} confirmed",
    "withdrawn": "{was} withdrawn",
    "refuted": "{is_} refuted",
    "inconclusive": "{is_} inconclusive",
    "not_tested": "{was} not tested",
    "not_interpretable": "cannot be judged",
}
_READ_AT_A_GLANCE = 2  # statements; more are counted first
_ROOM_FOR_EVERY_CAVEAT = 3  # with more statements, only a confirmed one is followed by its caveats
_MOST_UNRANKED = 16  # statements, where none is primary


@dataclass(frozen=True)
class StatusGroup:
    """Those of a pronouncement's verdicts that have one status."""

    standing: wording.Standing
    scope: str = ""
    """The members of a family that have this status, as in "for small and large"."""
    qualifier: str = ""

    @property
    def status(self) -> Span:
        return wording.status_badge(self.standing)


@dataclass(frozen=True)
class Pronouncement:
    """One verdict, or a family of them."""

    name: str
    id: str
    outcomes: tuple[StatusGroup, ...]
    claim: Text
    caveats: tuple[str, ...] = ()
    is_finding: bool = False
    """Whether its verdict has no label, so that its claim is only what the interval showed."""
    finding: Text = ""
    """The numbers that confirmed it, for a screen too narrow to have the figure beside it."""

    @property
    def confirmed(self) -> bool:
        return self.outcomes[0].standing == "confirmed"


@dataclass(frozen=True)
class Conclusion:
    lead: str
    """How the verdicts stand, if there are several, or why there is no conclusion."""
    statements: tuple[Pronouncement, ...]
    """In the order of the registration."""
    caveats: frozenset[str] = frozenset()
    """The author's caveats that its statements give."""
    remarks: Mapping[str, str] = field(default_factory=dict)
    """The other caveats of the verdicts that were judged, and which verdicts each is for."""
    evidence: Text = ""
    """The positive controls that make its nulls mean something."""
    tally: tuple[Span, ...] = ()
    """How many of its verdicts have each status."""


def leading_verdicts(result: Result) -> dict[str, VerdictResult]:
    """The primary verdicts, or all of them if none is."""
    return {name: v for name, v in result.verdicts.items() if v.primary} or result.verdicts


def withdrawn(result: Result) -> set[str]:
    return {withdrawal.verdict for withdrawal in result.withdrawals if withdrawal.verdict}


def conclusion(result: Result) -> Conclusion:
    return _LeadingVerdicts(result).conclusion()


class _LeadingVerdicts:
    def __init__(self, result: Result) -> None:
        self._result, self._verdicts = result, leading_verdicts(result)
        taken_back = withdrawn(result)
        self._statuses: dict[str, wording.Standing] = {
            name: "withdrawn" if name in taken_back else wording.standing_of(verdict)
            for name, verdict in self._verdicts.items()
        }
        self._counts = Counter(self._statuses.values())
        self._places = {name: place for place, name in enumerate(result.verdicts, 1)}
        self._family_sizes = Counter(verdict.family for verdict in result.verdicts.values())
        self._columns = dict(map(read_family_name, result.contract.verdicts))
        self._blocked = {
            name
            for name, verdict in self._verdicts.items()
            if (verdict.blocked_by or verdict.not_computed)
            and self._statuses[name] == "not_interpretable"
        }
        groups: dict[tuple[str, str | None], list[str]] = defaultdict(list)
        for name, verdict in self._verdicts.items():
            label = wording.claim_of(name, verdict, result.contract.labels)
            groups[wording.family_name(name, verdict), label].append(name)
        self._ranked = self._verdicts is not result.verdicts
        self._groups = list(groups.values())
        self._stated = self._groups[: None if self._ranked else _MOST_UNRANKED]

    def conclusion(self) -> Conclusion:
        """A verdict that was not judged claims nothing to qualify, so its caveats are left out."""
        holders: dict[str, list[str]] = defaultdict(list)
        controls: dict[str, GateResult] = {}
        for name in filter(self._is_judged, chain(*self._stated)):
            for caveat in wording.caveats(self._verdicts[name]):
                holders[caveat].append(name)
            controls |= wording.supporting_controls(self._verdicts[name], self._result)
        statements, given = [], set[str]()
        for names in self._stated:
            statement = self._statement(names)
            if statement.confirmed or len(self._stated) <= _ROOM_FOR_EVERY_CAVEAT:
                own = {text: held for text, held in holders.items() if set(held) <= set(names)}
                judged = [name for name in names if self._is_judged(name)]
                caveats = (
                    f"For {which}: {text}" if (which := self._among(held, judged)) else text
                    for text, held in own.items()
                )
                statement = replace(statement, caveats=tuple(caveats))
                given.update(own)
            statements.append(statement)
        return Conclusion(
            self._lead(),
            tuple(statements),
            frozenset(given),
            {
                text: self._among(held, self._verdicts) or "all of them"
                for text, held in holders.items()
                if text not in given
            },
            wording.briefly_shown_to_move(controls.values(), self._result.contract.labels),
            tuple(
                replace(wording.status_badge(status), text=f"{len(own):,} {wording.words(status)}")
                for status, own in self._by_status([*self._verdicts]).items()
            ),
        )

    def _among(self, some: Sequence[str], names: Collection[str]) -> str:
        """Name some verdicts, unless they are all of `names`."""
        if len(some) == len(names):
            return ""
        sizes = Counter(self._verdicts[name].family for name in some)
        whole = {family for family, size in sizes.items() if 1 < size == self._family_sizes[family]}
        named = (f if (f := self._verdicts[name].family) in whole else name for name in some)
        return plain(wording.member_names([*dict.fromkeys(named)]))

    def _lead(self) -> str:
        unstated = len(self._groups) - len(self._stated)
        more = f" None is primary, and the first {len(self._stated)} predictions follow."
        return self._standing() + more * bool(unstated)

    def _standing(self) -> str:
        result, counts, total = self._result, self._counts, len(self._verdicts)
        if result.withheld or not total:
            return wording.sentence(result.withheld or "") if total else wording.no_verdicts(result)
        noun = "primary verdict" if self._ranked else "verdict"
        if counts["confirmed"]:
            few = len(self._groups) <= _READ_AT_A_GLANCE and not self._blocked
            return "" if few else self._counted_by_status(noun)
        if taken := counts["withdrawn"]:
            if taken == total:
                which = "every" if total > 1 else "the"
                return f"No conclusion stands: the author withdrew {which} {noun}."
            return (
                f"The author withdrew {taken:,} of the {plural(total, noun)}, "
                "and no other is confirmed."
            )
        tested = total - counts["not_tested"]
        if self._blocked and len(self._blocked) == tested:
            return f"No conclusion can be drawn: {self._failures()}."
        if total == 1:
            return ""
        none = f"Neither {noun}" if total == 2 else f"None of the {plural(total, noun)}"
        if self._blocked:
            amount = len(self._blocked)
            return f"{none} is confirmed, and {amount:,} cannot be judged: {self._failures()}."
        open_ended = " An inconclusive one is left open, which is no evidence against it."
        return f"{none} is confirmed." + open_ended * bool(counts["inconclusive"])

    def _counted_by_status(self, noun: str) -> str:
        if self._counts["confirmed"] == len(self._verdicts):
            return f"All {plural(len(self._verdicts), noun)} are confirmed."
        parts = []
        for status, fate in _FATES.items():
            if amount := self._counts[status]:
                is_, was = ("is", "was") if amount == 1 else ("are", "were")
                parts.append(f"{amount:,} {fate.format(is_=is_, was=was)}")
        blocked = [name for name in self._verdicts if name in self._blocked]
        failed = [f"“{name}”" for name in self._blocking(blocked)]
        failed += ["a fit"] * any(self._verdicts[name].not_computed for name in blocked)
        why = f", since {plain(wording.short_list(failed, 2))} failed" * bool(failed)
        return (
            f"Of the {plural(len(self._verdicts), noun)}, {plain(join(parts, ', ', ' and '))}{why}."
        )

    def _blocking(self, names: Sequence[str]) -> dict[str, list[GateResult]]:
        gates = self._result.gates
        blockers = dict.fromkeys(g for name in names for g in self._verdicts[name].blocked_by)
        return wording.by_family(gates[name] for name in blockers if name in gates)

    def _failures(self) -> str:
        every, parts = wording.by_family(self._result.gates.values()), []
        blocking = self._blocking([name for name in self._verdicts if name in self._blocked])
        for family, (gate, *_) in blocking.items():
            failed, members = sum(not each.passed for each in every[family]), every[family]
            amount = f"{failed:,} of" if failed < len(members) else "all"
            extent = f" for {amount} {counted_members(len(members), gate.levels)}" * (
                len(members) > 1
            )
            kind = "positive control" if gate.control else "gate"
            parts.append(f"the {kind} “{family}” failed{extent}")
        unfitted = any(self._verdicts[name].not_computed for name in self._blocked)
        parts += ["a fit failed"] * unfitted
        only_controls = not unfitted and all(gates[0].control for gates in blocking.values())
        consequence = ", so finding no effect would mean nothing" * only_controls
        return (plain(wording.short_list(parts, 2)) or "a gate failed") + consequence

    def _statement(self, names: list[str]) -> Pronouncement:
        result, first = self._result, self._verdicts[names[0]]
        labels, family = result.contract.labels, wording.family_name(names[0], first)
        outcomes = tuple(
            StatusGroup(status, self._scope(own), self._qualifier(own))
            for status, own in self._by_status(names).items()
        )
        label = wording.sentence(wording.claim_of(names[0], first, labels) or "")
        claim: Text = label or wording.rule_in_words(first, result, labels)
        found: Text = ""
        if outcomes[0].standing != "confirmed":  # quoted, so that it is not asserted
            claim = "“", claim, "”"
        elif not names[1:] and (directions := wording.directions(first, result, labels)):
            claim = claim, " ", directions
        elif not names[1:]:
            found = wording.verdict_reason(first, labels, result.contract.decide)
        if is_finding := bool(found) and not label and len(first.clauses) == 1:
            claim, found = found, ""
        statement = Pronouncement(
            family,
            f"verdict-{self._places[names[0]]}",
            outcomes,
            claim,
            is_finding=is_finding,
            finding=found if len(self._stated) > _READ_AT_A_GLANCE else "",
        )
        if statement.confirmed and (scope := outcomes[0].scope):
            # A claim that holds for only some members must not be read without them.
            amount = sum(self._rank(name) == 0 for name in names)
            share = f"for {amount:,} of {self._counted(family, len(names))}" * bool(outcomes[1:])
            statement = replace(
                statement,
                claim=(wording.capitalised(scope), ": ", statement.claim),
                is_finding=False,
                outcomes=(replace(outcomes[0], scope=share), *outcomes[1:]),
            )
        return statement

    def _scope(self, names: Sequence[str]) -> str:
        if (family := wording.family_name(names[0], self._verdicts[names[0]])) == names[0]:
            return ""
        if len(names) == self._family_sizes[family] > 2:
            return f"for all {self._counted(family, len(names))}"
        return f"for {plain(wording.short_list([wording.levels_in(name) for name in names]))}"

    def _counted(self, family: str, amount: int) -> str:
        return counted_members(amount, self._columns.get(family, ()))

    def _qualifier(self, names: Sequence[str]) -> str:
        """Say, in a few words, whatever a reader must not take the status without."""
        result, verdicts = self._result, [self._verdicts[name] for name in names]
        status = self._statuses[names[0]]
        if status not in ("confirmed", "refuted"):
            return ""
        seen = [n for n in names if wording.failed_controls(self._verdicts[n], result)]
        where = self._scope(seen) if 0 < len(seen) < len(names) else ""
        bare = [wording.lacks_control(verdict) for verdict in verdicts]
        differing = [bool(wording.other_readings(name, result)) for name in names]
        doubts = {
            "at an interim look": result.looks and not result.looks.finished,
            f"with no positive control{' for some' * (not all(bare))}": any(bare),
            plain(join(["though a positive control failed", where])): seen,
            f"but another reading differs{' for some' * (not all(differing))}": any(differing),
        }
        return plain(join((words for words, applies in doubts.items() if applies), ", "))

    def _by_status(self, names: Sequence[str]) -> Mapping[wording.Standing, list[str]]:
        grouped: dict[wording.Standing, list[str]] = defaultdict(list)
        for name in sorted(names, key=self._rank):
            grouped[self._statuses[name]].append(name)
        return grouped

    def _is_judged(self, name: str) -> bool:
        return self._statuses[name] in ("confirmed", "refuted", "inconclusive")

    def _rank(self, name: str) -> int:
        return _ORDER.index(self._statuses[name])
