"""How often each method confirms a rule whose boundary the truth lies on.

Run as `python -m benchmarks.calibration`. It writes its tables in calibration-results.md, and exits
1 on a missed criterion.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Protocol
from zlib import crc32

import numpy as np

from beforehand.contract.sections import IntervalSpec
from beforehand.stats.design import Design, Floats
from beforehand.stats.estimators.mean import Mean
from beforehand.stats.estimators.rate import Rate
from beforehand.stats.formula import Formula
from beforehand.stats.intervals import METHODS
from beforehand.stats.intervals.expressions import Intervals
from beforehand.stats.statistic import NoInterval
from benchmarks.calibration_results import ResultsTable, options_for
from benchmarks.hard_designs import HARD_DESIGNS
from benchmarks.simulated_studies import BINARY, DESIGNS, NOISES, UNEQUAL

SIZES = (6, 12, 40, 200)
OUTCOMES = (*NOISES, BINARY)
DEFAULT = IntervalSpec()
COMPARED = (DEFAULT.method, "t", "percentile")
NOMINAL = (1 - DEFAULT.level) / 2
ALLOWED = 0.05
MOST_POWER_LOST = 0.10


def limits_of(design: Design, formula: Formula, method: str) -> tuple[float, float]:
    """NaN where the method declines."""
    try:
        return Intervals(design, METHODS[method], 1000, DEFAULT.seed).of(formula).limits(NOMINAL)
    except NoInterval:
        return np.nan, np.nan


def errors(limits: Floats) -> tuple[float, float]:
    """How often "above the truth" and "below the truth" are confirmed. The truth is 0."""
    return float(np.mean(limits[:, 0] > 0)), float(np.mean(limits[:, 1] < 0))


def percent(*shares: float) -> str:
    return " / ".join(f"{100 * share:.1f}" for share in shares)


@dataclass(frozen=True)
class Cell:
    design: str
    outcome: str
    units: int
    limits: dict[str, Floats]
    """By study and side, less the truth."""

    def power_lost(self) -> float:
        """The most by which t is likelier to confirm an effect, whatever its size and sign."""
        ours, theirs = (-self.limits[method] * [1, -1] for method in (DEFAULT.method, "t"))
        effects = np.quantile(theirs, np.linspace(0.1, 0.9, 9))
        return max(float(np.mean(theirs < e) - np.mean(ours < e)) for e in effects)

    def misses(self) -> Iterator[str]:
        worst, classical = (max(errors(self.limits[m])) for m in (DEFAULT.method, "t"))
        skewed = self.outcome in ("lognormal", "exponential")
        if worst > ALLOWED and not (skewed and worst <= classical):
            yield f"confirms {worst:.1%} of the time"
        # With unequal clusters t confirms too often, so some of its power is not its own.
        if (
            self.outcome == "normal"
            and self.design != UNEQUAL
            and self.power_lost() > MOST_POWER_LOST
        ):
            yield f"has {self.power_lost():.1%} less power than t"

    def row(self) -> list[str]:
        lost = [percent(self.power_lost())] if self.outcome == "normal" else []
        return [
            self.design,
            str(self.units),
            *(percent(*errors(self.limits[m])) for m in COMPARED),
            *lost,
        ]


@np.errstate(all="ignore")
def simulate(design: str, outcome: str, units: int, studies: int, seed: int = 0) -> Cell:
    rng = np.random.default_rng([seed, [*DESIGNS].index(design), OUTCOMES.index(outcome), units])
    limits = {method: np.empty((studies, 2)) for method in COMPARED}
    for index in range(studies):
        study = DESIGNS[design](rng, units, outcome)
        plain = study.formula(Mean)  # the peers get no help with rates
        for method in COMPARED:
            formula = (
                study.formula(Rate) if (method, outcome) == (DEFAULT.method, BINARY) else plain
            )
            limits[method][index] = np.subtract(
                limits_of(study.design, formula, method), study.truth
            )
    return Cell(design, outcome, units, limits)


@dataclass(frozen=True)
class HardCell:
    design: str
    limits: Floats
    power: float
    standard_power: float | None

    def misses(self) -> Iterator[str]:
        if (worst := max(errors(self.limits))) > ALLOWED:
            yield f"confirms {worst:.1%} of the time"
        fair = "errs" not in HARD_DESIGNS[self.design][1]
        if fair and (lost := (self.standard_power or 0) - self.power) > MOST_POWER_LOST:
            yield f"has {lost:.1%} less power than the standard method"

    def row(self) -> list[str]:
        declined = percent(np.isnan(self.limits[:, 0]).mean())
        power = ["", ""]
        if self.standard_power is not None:
            power = [
                f"{100 * self.power:.0f}",
                f"{100 * self.standard_power:.0f}, {HARD_DESIGNS[self.design][1]}",
            ]
        return [self.design, percent(*errors(self.limits)), declined, *power]


@np.errstate(all="ignore")
def simulate_hard(
    design: str, studies: int, seed: int = 0, method: str = DEFAULT.method
) -> HardCell:
    rng, rows = np.random.default_rng([seed, crc32(design.encode())]), []
    for _ in range(studies):
        sample = HARD_DESIGNS[design][0](rng)
        low, high = limits_of(sample.design, sample.formula, method)
        rows.append(
            (low - sample.truth, high - sample.truth, low > sample.null, sample.standard_confirms)
        )
    found = np.array(rows, dtype=float)
    power, standard = found[:, 2:].mean(axis=0)
    return HardCell(design, found[:, :2], power, None if np.isnan(standard) else standard)


class Row(Protocol):
    def row(self) -> list[str]: ...

    def misses(self) -> Iterator[str]: ...


def measure(
    table: ResultsTable, cells: Iterator[Row], studies: int, path: Path | None
) -> list[str]:
    """Publish a table as its cells are simulated, and return their misses."""
    missed: list[str] = []

    def rows() -> Iterator[list[str]]:
        for cell in cells:
            yield (row := cell.row())
            missed.extend(f"{table.title}, {', '.join(row[:2])}: {miss}" for miss in cell.misses())

    table.publish(rows(), studies, path)
    return missed


HARD = ResultsTable(
    "calibration",
    "Hard designs",
    "These designs defeat some standard method, and `hard_designs.py` defines them. *Power* is the "
    "chance of confirming the design's true effect, and the last column is the usual method's "
    'power on the same studies. "8 v 50" compares groups of 8 and 50 units, and "30 units × 50" '
    "has 50 rows in each unit.",
    "Design | Wrong | Declined | Power | Standard's power",
)
_LEGENDS = {
    "normal": (
        "This table and the next four compare the default with the t interval and a percentile "
        "bootstrap of 1,000 resamples. In *paired*, a difference within units has the outcome's "
        "shape. *Two groups* are equal in size, and one has twice the other's spread. *Clustered* "
        "has 15 rows a unit, with half of the variance between units, and *unequal clusters* has 5 "
        "to 25. *Crossed* has 4 seeds, whose normal effects are a tenth of the variance, and all "
        "three methods allow for them. *Power lost* is the most by which t was likelier than the "
        "default to confirm a true effect of any size. It is no criterion with unequal clusters, "
        "where t confirms too often."
    ),
    "t₃": "The outcome has heavy tails: it is Student's t with 3 degrees of freedom.",
    "exponential": "The outcome is skewed to the right.",
    "lognormal": "The outcome is strongly skewed to the right.",
    BINARY: (
        "The rate is 5%, against 15% where there are two conditions. The t interval and the "
        "bootstrap treat 0 and 1 as numbers, as they would outside Beforehand."
    ),
}
MEANS = {
    outcome: ResultsTable(
        "calibration",
        f"Means: {outcome}",
        _LEGENDS[outcome],
        "Design | Units | Default | t | Percentile" + " | Power lost" * (outcome == "normal"),
    )
    for outcome in OUTCOMES
}


def main() -> int:
    options = options_for(__doc__, studies=2000).parse_args()
    studies = options.studies
    hard = (simulate_hard(design, studies) for design in HARD_DESIGNS)
    missed = measure(HARD, hard, studies, options.to)
    for outcome, table in MEANS.items():
        cells = (simulate(d, outcome, units, studies) for d, units in product(DESIGNS, SIZES))
        missed += measure(table, cells, studies, options.to)
    print("\n" + ("\n".join(missed) or "Every criterion holds."))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
