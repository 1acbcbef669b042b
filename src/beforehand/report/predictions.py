"""The list of a study's verdicts: what each predicted, what came out, and what qualifies it."""

from collections.abc import Iterator
from dataclasses import dataclass

from beforehand.contract.families import read_family_name
from beforehand.report import wording
from beforehand.report.conclusion import leading_verdicts
from beforehand.report.inline import Span, Text, join, plain
from beforehand.result import Result

_ROOM_FOR_LABELS = 4  # with more verdicts than this, sentences use names, and a key explains them


@dataclass(frozen=True)
class Prediction:
    name: str
    label: str | None
    """Given once for the members of a family, as its caveats are."""
    rule: str
    """Left out where there are many, and a label stands for it."""
    standing: wording.Standing | None
    outcome: Text = ""
    cautions: tuple[str, ...] = ()
    id: str = ""
    caveats: tuple[str, ...] = ()
    primary: bool = False

    @property
    def status(self) -> Span | None:
        return wording.status_badge(self.standing) if self.standing else None


def predictions(result: Result, *, with_causes: bool = True) -> tuple[Prediction, ...]:
    """List the verdicts, each without what the conclusion or the alerts have said of it.

    Without `with_causes`, the caller itself lists the failed gates and the deviations.
    """
    found = _judged(result, with_causes) if result.verdicts else _registered(result)
    return tuple(sorted(found, key=lambda prediction: not prediction.primary))


def _registered(result: Result) -> Iterator[Prediction]:
    contract = result.contract
    for key, rule in contract.verdicts.items():
        family = read_family_name(key).name
        caveats = tuple(
            f"{name}: " * (name != family) + wording.sentence(caveat)
            for name, caveat in contract.caveats.items()
            if wording.without_levels(name) == family
        )
        primary = any(wording.without_levels(name) == family for name in contract.primary)
        label = contract.labels.get(family)
        yield Prediction(key, label, rule, None, caveats=caveats, primary=primary)


def _judged(result: Result, with_causes: bool) -> Iterator[Prediction]:
    labelled = len(result.verdicts) <= _ROOM_FOR_LABELS
    contract, leading = result.contract, leading_verdicts(result)
    readings = wording.other_readings if with_causes else wording.further_readings
    said = {subject for v in leading.values() for subject in wording.cautioned(v)}
    given: set[tuple[object, ...]] = set()
    for place, (name, verdict) in enumerate(result.verdicts.items(), 1):
        labels, label = contract.labels, wording.claim_of(name, verdict, contract.labels)
        outcome = wording.verdict_reason(verdict, labels if labelled else {}, contract.decide)
        if status := verdict.withdrawn_from:  # an alert gives the author's reason
            outcome = f"It would be {wording.words(status)}, but the author withdrew it."
        elif verdict.status == "not_interpretable" and verdict.blocked_by and verdict.tested:
            gates = dict.fromkeys(f"“{wording.without_levels(g)}”" for g in verdict.blocked_by)
            failed = plain(wording.short_list([*gates])) if with_causes else "a failed gate"
            outcome = join([f"Blocked by {failed}.", wording.sentence(verdict.reason or "")])
        elif verdict.status != "not_interpretable":
            controls = "" if name in leading else wording.beside_verdict(verdict, result)
            outcome = join([outcome, wording.directions(verdict, result, labels), controls])
        cautions = wording.cautions(verdict, but=said)
        said.update(wording.cautioned(verdict))
        texts = {(verdict.family, verdict.primary, t): t for t in (label, *verdict.caveats)}
        new = [text for key, text in texts.items() if key not in given]
        given.update(texts)
        caveats = zip(verdict.caveats, wording.caveats(verdict), strict=True)
        yield Prediction(
            name,
            label if label in new else None,
            verdict.rule if not label or labelled else "",
            wording.standing_of(verdict),
            outcome,
            (*cautions, *map(plain, readings(name, result))),
            f"verdict-{place}",
            tuple(sentence for caveat, sentence in caveats if caveat in new),
            verdict.primary,
        )
