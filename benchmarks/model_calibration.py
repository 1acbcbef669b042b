"""How often a model confirms an effect that is not there, and what power a hurried formula has.

Run as `python -m benchmarks.model_calibration`. It writes its tables in calibration-results.md, and
exits 1 if a design is confirmed on one side more than twice as often as it should be, or has 10
points less power than the right model. A miss that docs/calibration.md already explains is printed,
and fails nothing.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from beforehand import contract
from beforehand.analysis.estimation import Estimation
from beforehand.tables import exclusions, importing
from benchmarks.calibration import ALLOWED, MOST_POWER_LOST, measure, percent
from benchmarks.calibration_results import ResultsTable, options_for

Rng = np.random.Generator


def trial(rng: Rng, treated: int, controls: int, outcome: str = "normal") -> pd.DataFrame:
    """One row a person, with a baseline `x` that predicts the outcome and an idle treatment."""
    arm, x = np.arange(treated + controls) < treated, rng.normal(size=treated + controls)
    if outcome == "unequal":
        return _rows(np.arange(len(x)), arm, x=x, y=x + rng.normal(0, 1 + 2 * arm))
    return _rows(np.arange(len(x)), arm, x=x, **_outcome(rng, outcome, 0.6 * x))


def lopsided(rng: Rng, treated: int, outcome: str) -> pd.DataFrame:
    """A few people against fifty, with an outcome that most of them share."""
    count = treated + 50
    y = (rng.random(count) < 0.2) * rng.exponential(size=count)
    if outcome == "ceiling":
        y = rng.choice([1, 2, 3, 4, 5], count, p=[0.02, 0.03, 0.05, 0.15, 0.75])
    return _rows(np.arange(count), np.arange(count) < treated, x=rng.normal(size=count), y=y)


def clusters(
    rng: Rng, count: int, outcome: str, *, within: bool = False, sd: float = 0.5, effect: float = 0
) -> pd.DataFrame:
    """Clusters of 5 to 40 rows. Half are treated, or else half the rows of each."""
    unit = np.arange(count).repeat(rng.integers(5, 41, count))
    arm = (np.arange(len(unit)) if within else unit) % 2 == 0
    predictor = rng.normal(0, sd, count)[unit] + effect * arm
    return _rows(unit, arm, item=np.arange(len(unit)), **_outcome(rng, outcome, predictor))


def crossed(
    rng: Rng, people: int, items: int, outcome: str, slope_sd: float = 0.3, effect: float = 0
) -> pd.DataFrame:
    """A counterbalanced design, in which the effect varies by person and by item."""
    unit, item = np.divmod(np.arange(people * items), items)
    arm = (unit + item) % 2 == 0
    shifts, slopes = (
        rng.normal(0, sd, people)[unit] + rng.normal(0, sd, items)[item] for sd in (0.5, slope_sd)
    )
    predictor = shifts + (slopes + effect) * (arm - 0.5)
    return _rows(unit, arm, item=item, **_outcome(rng, outcome, predictor))


def growth(
    rng: Rng,
    people: int,
    visits: int,
    slope_sd: float = 0.4,
    first: int = 0,
    leaving: tuple[float, float] = (0, 0),
    outcome: str = "normal",
) -> pd.DataFrame:
    """Two arms over time `x`. After a score of at most 0, each arm's people may leave."""
    unit, x = np.divmod(np.arange(people * visits), visits)
    arm = unit % 2 == 1
    starts, slopes = (rng.normal(0, sd, people)[unit] for sd in (1, slope_sd))
    y = _outcome(rng, outcome, starts + slopes * x)["y"]
    leaves = ((y <= 0) & (rng.random(len(y)) < np.take(leaving, 1 * arm))).reshape(people, visits)
    stays = (leaves.cumsum(axis=1) - leaves).ravel() == 0
    return _rows(unit, arm, x=first + x, y=y, visit=x)[stays]


def repeated(rng: Rng, people: int, sds: tuple[float, ...], effect: float = 0) -> pd.DataFrame:
    """Each person in each condition, `item`. An effect rises evenly from the first to the last."""
    unit, item = np.divmod(np.arange(people * len(sds)), len(sds))
    y = rng.normal(rng.normal(size=people)[unit] + effect * item / item.max(), np.take(sds, item))
    return _rows(unit, item == item.max(), item=item, y=y)


def sites(
    rng: Rng, count: int, slope_sd: float, outcome: str = "normal", effect: float = 0
) -> pd.DataFrame:
    """Sites, `item`, of 20 to 60 patients, of whom half are treated. The effect varies by site."""
    item = np.arange(count).repeat(rng.integers(20, 61, count))
    unit = np.arange(len(item))
    arm, slopes = unit % 2 == 0, rng.normal(effect, slope_sd, count)[item]
    predictor = rng.normal(0, 0.5, count)[item] + slopes * arm
    return _rows(unit, arm, item=item, **_outcome(rng, outcome, predictor))


def pairs(rng: Rng, count: int, sd: float) -> pd.DataFrame:
    """Each unit has one binary outcome in each arm."""
    unit, arm = np.divmod(np.arange(2 * count), 2)
    return _rows(unit, arm == 1, **_outcome(rng, "binary", rng.normal(0, sd, count)[unit]))


def scarce(
    rng: Rng, treated: int, controls: int, risk: float, rows: int = 1, burst: float = 0
) -> pd.DataFrame:
    """Events so few that an arm often has none. Each may be a `burst`, and `x` is a time."""
    unit = np.arange(treated + controls).repeat(rows)
    shifts = rng.normal(0, 1.5 * (rows > 1), treated + controls)[unit]
    time = rng.random(len(unit)) / expit(logit(risk) + shifts)
    y = (time < 1) * (rng.poisson(burst, len(unit)) if burst else 1)
    return _rows(unit, unit < treated, x=np.minimum(time, 1), y=y, event=time < 1)


def predictive(rng: Rng, count: int, *, opposite: bool) -> pd.DataFrame:
    """A strong covariate, perhaps with opposite slopes in the arms, whose means are both zero."""
    arm, x = np.arange(count) % 2 == 0, rng.normal(size=count)
    return _rows(np.arange(count), arm, x=x, y=rng.normal(1.5 * x * (1 - 2 * arm * opposite)))


def studies(rng: Rng, errors: list[float], tau: float) -> pd.DataFrame:
    count = len(errors)
    return _rows(np.arange(count), False, x=errors, y=rng.normal(0, np.hypot(errors, tau)))


def _outcome(rng: Rng, kind: str, predictor: np.ndarray) -> dict[str, np.ndarray]:
    count = len(predictor)
    if kind == "survival":
        time, limit = rng.exponential(np.exp(-predictor)), rng.uniform(0, 3, count)
        return {"y": np.minimum(time, limit), "event": time < limit}
    draws = {
        "normal": lambda: rng.normal(predictor),
        "binary": lambda: 1 * (rng.random(count) < expit(predictor - 0.5)),
        "rare": lambda: 1 * (rng.random(count) < expit(predictor - 2.5)),
        "counts": lambda: rng.poisson(np.exp(predictor)),
        "overdispersed": lambda: rng.poisson(3 * np.exp(predictor) * rng.gamma(2, 0.5, count)),
        "ordinal": lambda: np.digitize(rng.logistic(predictor), [-1.5, -0.5, 0.5, 1.5]),
    }
    return {"y": draws[kind]()}


def _rows(unit: np.ndarray, arm: object, **columns: object) -> pd.DataFrame:
    frame = pd.DataFrame({"unit": unit, "arm": arm, "x": 0, "item": 0, "event": True} | columns)
    return frame.assign(site=frame["unit"] % 3)


class Limits(NamedTuple):
    """By side and study, with NaN for none. A joint test has only the lower side."""

    default: np.ndarray
    standard: np.ndarray


@dataclass(frozen=True)
class Design:
    sample: Callable[..., pd.DataFrame]
    formula: str
    keys: str = ""
    claim: str = "fit[arm=true]"
    layout: str = ""
    more_columns: str = ""

    @property
    def text(self) -> str:
        return (
            "```yaml contract\ndata:\n  unit: unit\n"
            f"  {self.layout}\n  columns: {{unit: integer, item: integer, "
            "site: [0, 1, 2], arm: boolean, x: number, y: number, event: boolean"
            f"{self.more_columns}}}\n"
            f"models:\n  fit: {{formula: {self.formula}{self.keys}}}\n"
            f"verdicts:\n  Differs: {self.claim} != 0\nbayes: false\n```"
        )

    def limits(self, name: str, count: int, seed: int, **effect: float) -> Limits:
        """The claim's, in each study. Designs that share a sample and a name get the same data."""
        rng = np.random.default_rng([seed, crc32(name.encode())])
        plan, limits, joint = contract.resolve(contract.parse(self.text, "study.md")), [], False
        table, (clause,) = plan.tables["data"], plan.verdict_clauses
        for _ in range(count):
            rows = importing.read(self.sample(rng, **effect), table.spec)
            estimation = Estimation.on_tables(plan, {"data": exclusions.prepare(rows, table)})
            measured = estimation.measure(clause.quantity), estimation.standard(clause.quantity)
            intervals = [each.at(0.95) for each in measured]
            limits.append([(each.low, each.high) for each in intervals])
            joint |= intervals[0].test is not None
        return Limits(*np.array(limits, float).transpose(1, 2, 0)[:, : 1 if joint else 2])


LOGISTIC, POISSON, CLASSICAL = ", family: binomial", ", family: poisson", ", errors: classical"
NEGATIVE_BINOMIAL = ", family: negative_binomial"
COX, ORDINAL = ", family: cox, event: event", ", family: ordinal"
ANCOVA, NESTED = "y ~ arm + x", "y ~ arm + (1 | unit)"
MAXIMAL, POOLED = "y ~ arm + (arm | unit) + (arm | item)", "y ~ 1 + (1 | unit)"
ADJUSTED = "predicted(fit, arm = true)"
DESIGNS = {
    "ANCOVA, 20 v 20": Design(partial(trial, treated=20, controls=20), ANCOVA),
    "ANCOVA, 8 v 40, the eight with thrice the spread": Design(
        partial(trial, treated=8, controls=40, outcome="unequal"), ANCOVA
    ),
    "ANCOVA, Likert with a ceiling, 8 v 50": Design(
        partial(lopsided, treated=8, outcome="ceiling"), ANCOVA
    ),
    "linear, four in five values zero, 5 v 50": Design(
        partial(lopsided, treated=5, outcome="zeros"), "y ~ arm"
    ),
    "linear, 4 + 4 clusters": Design(partial(clusters, count=8, outcome="normal"), "y ~ arm"),
    "joint test of three arms, 9 clusters": Design(
        partial(clusters, count=9, outcome="normal"), "y ~ site", claim="fit[site]"
    ),
    "mixed, 3 + 3 clusters": Design(partial(clusters, count=6, outcome="normal"), NESTED),
    "mixed, 24 people × 16 items, random slopes": Design(
        partial(crossed, people=24, items=16, outcome="normal"), MAXIMAL
    ),
    "logistic, 30 v 30": Design(
        partial(trial, treated=30, controls=30, outcome="binary"), ANCOVA, LOGISTIC
    ),
    "logistic, 40 v 160, 9% events": Design(
        partial(trial, treated=40, controls=160, outcome="rare"), ANCOVA, LOGISTIC
    ),
    "the same, as a difference of predicted risks": Design(
        partial(trial, treated=40, controls=160, outcome="rare"),
        ANCOVA,
        LOGISTIC,
        "predicted(fit, arm = true) - predicted(fit, arm = false)",
    ),
    "logistic, 4 + 4 clusters": Design(
        partial(clusters, count=8, outcome="binary"), "y ~ arm", LOGISTIC
    ),
    "logistic mixed, 4 + 4 clusters": Design(
        partial(clusters, count=8, outcome="binary"), NESTED, LOGISTIC
    ),
    "logistic mixed, 24 people × 16 items, random slopes": Design(
        partial(crossed, people=24, items=16, outcome="binary"), MAXIMAL, LOGISTIC
    ),
    "logistic mixed, 60 pairs, sd 2": Design(partial(pairs, count=60, sd=2), NESTED, LOGISTIC),
    "overdispersed counts, 20 v 20": Design(
        partial(trial, treated=20, controls=20, outcome="overdispersed"), ANCOVA, POISSON
    ),
    "the same, with classical errors": Design(
        partial(trial, treated=20, controls=20, outcome="overdispersed"),
        ANCOVA,
        POISSON + CLASSICAL,
    ),
    "overdispersed counts, mixed, treated within 12 clusters": Design(
        partial(clusters, count=12, outcome="overdispersed", within=True, sd=1), NESTED, POISSON
    ),
    "negative binomial, 20 v 20": Design(
        partial(trial, treated=20, controls=20, outcome="overdispersed"), ANCOVA, NEGATIVE_BINOMIAL
    ),
    "negative binomial, 10 v 50, with classical errors": Design(
        partial(trial, treated=10, controls=50, outcome="overdispersed"),
        ANCOVA,
        NEGATIVE_BINOMIAL + CLASSICAL,
    ),
    "negative binomial, 4 + 4 clusters": Design(
        partial(clusters, count=8, outcome="overdispersed"), "y ~ arm", NEGATIVE_BINOMIAL
    ),
    "ordinal, 4 + 4 clusters": Design(
        partial(clusters, count=8, outcome="ordinal"), "y ~ arm", ORDINAL
    ),
    "Cox, 20 v 20": Design(
        partial(trial, treated=20, controls=20, outcome="survival"), ANCOVA, COX
    ),
    "Cox, 4 + 4 clusters": Design(partial(clusters, count=8, outcome="survival"), "y ~ arm", COX),
    "logistic, 150 v 150, 1.5% events": Design(
        partial(scarce, treated=150, controls=150, risk=0.015), "y ~ arm", LOGISTIC
    ),
    "logistic, 40 v 160, 5% events": Design(
        partial(scarce, treated=40, controls=160, risk=0.05), "y ~ arm", LOGISTIC
    ),
    "logistic, 4 + 20 clusters, rare events": Design(
        partial(scarce, treated=4, controls=20, risk=0.02, rows=20), "y ~ arm", LOGISTIC
    ),
    "logistic mixed, 4 + 4 clusters, rare events": Design(
        partial(scarce, treated=4, controls=4, risk=0.03, rows=20), NESTED, LOGISTIC
    ),
    "counts, 10 v 50, of which 85% are zero": Design(
        partial(scarce, treated=10, controls=50, risk=0.15, burst=6), "y ~ arm", POISSON
    ),
    "Cox, 20 v 80, 10% events": Design(
        partial(scarce, treated=20, controls=80, risk=0.1), "x ~ arm", COX
    ),
    "an adjusted mean, 30 v 30": Design(
        partial(predictive, count=60, opposite=False), ANCOVA, claim=ADJUSTED
    ),
    "an average effect under an interaction, 30 v 30": Design(
        partial(predictive, count=60, opposite=True),
        "y ~ arm * x",
        claim=f"{ADJUSTED} - predicted(fit, arm = false)",
    ),
    "meta-analysis, 3 equal studies": Design(
        partial(studies, errors=[0.2] * 3, tau=0.2), POOLED, ", se: x", "fit[intercept]"
    ),
    "meta-analysis, one large study and 4 small": Design(
        partial(studies, errors=[0.063] + [0.2] * 4, tau=0.2), POOLED, ", se: x", "fit[intercept]"
    ),
}


class Hurried(NamedTuple):
    """A design with a formula that is quickly written, beside the one that made its data."""

    design: Design
    right: str
    effect: float = 0
    """That at which power is simulated. A linear model's coefficient needs none: its limits move
    with the effect, which is taken to be the one that gives the right model 80% power."""


SLOPE, INTERCEPT = "fit[arm=true, x]", "y ~ arm * x + (1 | unit)"
CURVES, CONDITIONS = "y ~ arm * x + (x | unit)", "y ~ factor(item) + (1 | unit)"
SITES, SITE_SLOPES = "y ~ arm + (1 | item)", "y ~ arm + (arm | item)"
INTERCEPTS, ITEMS = "y ~ arm + (1 | unit) + (1 | item)", "crossed: item"
_dropout = partial(growth, people=100, visits=4)
_words = partial(crossed, people=24, items=16, outcome="normal")


def _over_time(sample: partial[pd.DataFrame], formula: str, keys: str = "") -> Hurried:
    """The visits are listed in the contract, so that it can tell who has dropped out."""
    visits = f", visit: {[*range(sample.keywords['visits'])]}"
    return Hurried(Design(sample, formula, keys, SLOPE, "key: [unit, visit]", visits), CURVES)


HURRIED = {
    "dropout from one arm, random slopes": _over_time(partial(_dropout, leaving=(0, 0.4)), CURVES),
    "dropout from one arm, random intercepts": _over_time(
        partial(_dropout, leaving=(0, 0.4)), INTERCEPT
    ),
    "dropout from both arms, random intercepts": _over_time(
        partial(_dropout, leaving=(0.25, 0.25)), INTERCEPT
    ),
    "dropout from one arm, 400 people × 6 visits, logistic, random intercepts": _over_time(
        partial(growth, people=400, visits=6, slope_sd=0.6, leaving=(0, 0.4), outcome="binary"),
        INTERCEPT,
        LOGISTIC,
    ),
    "dropout from one arm, 400 people × 5 visits, Poisson, random intercepts": _over_time(
        partial(growth, people=400, visits=5, slope_sd=0.3, leaving=(0, 0.5), outcome="counts"),
        INTERCEPT,
        POISSON,
    ),
    "growth, 30 people × 6 visits, random intercepts": _over_time(
        partial(growth, people=30, visits=6), INTERCEPT
    ),
    "growth over calendar years, with a fallback to intercepts": _over_time(
        partial(growth, people=30, visits=6, slope_sd=0.15, first=2015),
        CURVES,
        f", fallback: {INTERCEPT}",
    ),
    "growth with equal slopes, random intercepts": Hurried(
        Design(partial(growth, people=30, visits=6, slope_sd=0), INTERCEPT, claim=SLOPE), INTERCEPT
    ),
    "repeated measures, 14 × 4, F test, one condition with thrice the spread": Hurried(
        Design(partial(repeated, people=14, sds=(1, 1, 1, 3)), CONDITIONS, "", "fit[factor(item)]"),
        "y ~ factor(item)",
        effect=2.2,
    ),
    "repeated measures, that condition against the rest": Hurried(
        Design(partial(repeated, people=14, sds=(1, 1, 1, 3)), NESTED), "y ~ arm + (arm | unit)"
    ),
    "repeated measures, 14 × 4, F test, equal spreads": Hurried(
        Design(partial(repeated, people=14, sds=(1,) * 4), CONDITIONS, "", "fit[factor(item)]"),
        CONDITIONS,
        effect=1.2,
    ),
    "12 sites, random intercepts": Hurried(
        Design(partial(sites, count=12, slope_sd=0.4), SITES), SITE_SLOPES
    ),
    "12 sites, with a fallback to intercepts": Hurried(
        Design(partial(sites, count=12, slope_sd=0.3), SITE_SLOPES, f", fallback: {SITES}"),
        SITE_SLOPES,
    ),
    "5 sites, random intercepts": Hurried(
        Design(partial(sites, count=5, slope_sd=0.4), SITES), SITE_SLOPES
    ),
    "12 sites with equal effects, random intercepts": Hurried(
        Design(partial(sites, count=12, slope_sd=0), SITES), SITES
    ),
    "12 sites, logistic, random intercepts": Hurried(
        Design(partial(sites, count=12, slope_sd=0.7, outcome="binary"), SITES, LOGISTIC),
        SITE_SLOPES,
        effect=0.85,
    ),
    "crossed, 24 people × 16 items, random slopes": Hurried(Design(_words, MAXIMAL), MAXIMAL),
    "crossed, 24 × 16, random intercepts": Hurried(
        Design(partial(_words, slope_sd=0.6), INTERCEPTS), MAXIMAL
    ),
    "crossed, 24 × 16, items as fixed": Hurried(
        Design(partial(_words, slope_sd=0.6), "y ~ arm + factor(item)", layout=ITEMS), MAXIMAL
    ),
    "crossed, 40 × 6, random intercepts": Hurried(
        Design(partial(_words, people=40, items=6, slope_sd=0.6), INTERCEPTS), MAXIMAL
    ),
    "crossed, 24 × 16 with equal effects, random intercepts": Hurried(
        Design(partial(_words, slope_sd=0), INTERCEPTS), INTERCEPTS
    ),
    "crossed, 24 × 16, logistic, random intercepts": Hurried(
        Design(partial(_words, outcome="binary", slope_sd=0.8), INTERCEPTS, LOGISTIC),
        MAXIMAL,
        effect=1.0,
    ),
    "overdispersed counts, 10 + 10 clusters": Hurried(
        Design(partial(clusters, count=20, outcome="overdispersed", sd=0.3), NESTED, POISSON),
        INTERCEPTS,
        effect=0.45,
    ),
    "overdispersed counts, treated within 12 clusters": Hurried(
        Design(partial(clusters, count=12, outcome="overdispersed", within=True), NESTED, POISSON),
        INTERCEPTS,
        effect=0.32,
    ),
}

KNOWN_MISSES = {
    "dropout from one arm, 400 people × 5 visits, Poisson, random intercepts": "less power",
    "repeated measures, 14 × 4, F test, one condition with thrice the spread": "less power",
    "crossed, 24 × 16 with equal effects, random intercepts": "less power",
    "overdispersed counts, treated within 12 clusters": "less power",
}


@dataclass(frozen=True)
class Cell:
    design: str
    wrong: tuple[float, ...]
    """How often each side was confirmed. A joint test has one side, which takes both's error."""
    declined: float

    def misses(self) -> Iterator[str]:
        if _too_often(self.wrong):
            yield f"confirms {max(self.wrong):.1%} of the time"

    def row(self) -> list[str]:
        return [self.design, percent(*self.wrong), percent(self.declined)]


@dataclass(frozen=True)
class HurriedCell(Cell):
    power: float
    unguarded_wrong: tuple[float, ...]
    right_wrong: tuple[float, ...]
    right_power: float

    def misses(self) -> Iterator[str]:
        yield from super().misses()
        lost = self.right_power - self.power
        if lost > MOST_POWER_LOST and not _too_often(self.right_wrong):
            yield f"has {lost:.1%} less power than the right model"

    def row(self) -> list[str]:
        wrongs = (percent(*each) for each in (self.unguarded_wrong, self.right_wrong))
        return [*super().row(), *wrongs, f"{100 * self.power:.0f}", f"{100 * self.right_power:.0f}"]


def _too_often(wrong: tuple[float, ...]) -> bool:
    return max(wrong) > ALLOWED * 2 / len(wrong)


def _confirmed(limits: np.ndarray) -> tuple[float, ...]:
    return tuple(map(float, np.mean(limits * [[1], [-1]][: len(limits)] > 0, axis=1)))


def _declined(limits: np.ndarray) -> float:
    return float(np.isnan(limits).all(axis=0).mean())


def simulate(name: str, count: int, seed: int = 0) -> Cell:
    limits = DESIGNS[name].limits(name, count, seed).default
    return Cell(name, _confirmed(limits), _declined(limits))


def simulate_hurried(name: str, count: int, seed: int = 0) -> HurriedCell:
    """The right model has R's interval, or robust errors if it has no random effects."""
    design, formula, effect = HURRIED[name]
    right = replace(design, formula=formula, keys=design.keys.partition(", fallback")[0])

    def studies(**effect: float) -> tuple[Limits, np.ndarray]:
        own = design.limits(name, count, seed, **effect)
        rights = own if right == design else right.limits(name, count, seed, **effect)
        return own, rights.standard if "|" in formula else rights.default

    (limits, unguarded), rights = studies()
    if effect:
        (moved, _), rights_moved = studies(effect=effect)
    else:
        shift = -np.nanquantile(rights[0], 0.2)
        moved, rights_moved = limits + shift, rights + shift
    return HurriedCell(
        name,
        wrong=_confirmed(limits),
        declined=_declined(limits),
        power=_confirmed(moved)[0],
        unguarded_wrong=_confirmed(unguarded),
        right_wrong=_confirmed(rights),
        right_power=_confirmed(rights_moved)[0],
    )


MODELS = ResultsTable(
    "model_calibration",
    "Models",
    "No design has an effect, and clusters hold 5 to 40 rows. The test of a whole factor has only "
    "one side, which should be confirmed 5% of the time.",
    "Design | Wrong | Declined",
)
HURRIED_FORMULAS = ResultsTable(
    "model_calibration",
    "Hurried formulas",
    "Each design is analysed with the formula that its name gives, which mostly lacks a random "
    "slope. *R's wrong* is for that formula's textbook interval, with no guard. The right model is "
    "the one that made the data, and the last two columns are the power of each on the same "
    "studies.",
    "Design | Wrong | Declined | R's wrong | Right model's wrong | Power | Right model's",
)


def main() -> int:
    parser = options_for(__doc__, studies=1000)
    parser.add_argument("--only", default="", help="just print the rows that match this pattern")
    options = parser.parse_args()
    count, wanted = options.studies, re.compile(options.only).search
    path = None if options.only else options.to
    cells = (simulate(name, count) for name in DESIGNS if wanted(name))
    missed = measure(MODELS, cells, count, path)
    hurried = (simulate_hurried(name, count) for name in HURRIED if wanted(name))
    missed += measure(HURRIED_FORMULAS, hurried, count, path)
    print("\n" + ("\n".join(missed) or "Every criterion holds."))
    known = KNOWN_MISSES.items()
    return int(not all(any(name in m and kind in m for name, kind in known) for m in missed))


if __name__ == "__main__":
    sys.exit(main())
