"""How often a posterior or a Bayes factor confirms a rule whose boundary the truth lies on.

Run as `python -m benchmarks.posterior_calibration`. It writes its tables in calibration-results.md,
and exits 1 if a design is confirmed wrongly more than 5% of the time. An estimand's posterior does
not depend on the others, so one registration holds many simulated studies, each in columns of its
own.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pandas as pd

from beforehand import contract
from beforehand.analysis.bayes.priors import OTHER_PRIORS
from beforehand.analysis.pipeline import analyse
from beforehand.stats.design import Floats
from beforehand.tables import exclusions, importing
from benchmarks.calibration import ALLOWED, measure, percent
from benchmarks.calibration_results import ResultsTable, options_for

_COLUMNS_IN_A_FIT = 250

Outcome = Callable[[np.random.Generator, tuple[int, int]], Floats]


def _normal(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return rng.normal(size=shape)


def _shifted(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return rng.normal(0.45, size=shape)


def _slight(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return rng.normal(0.1, size=shape)


def _unequal(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return rng.normal(size=shape) * np.where(np.arange(shape[0]) < 8, 3, 1)[:, None]


def _mostly_zero(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return (rng.random(shape) < 0.2) * rng.exponential(size=shape)


def _likert(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    return rng.choice([1.0, 2, 3, 4, 5], shape, p=[0.02, 0.03, 0.05, 0.15, 0.75])


@dataclass(frozen=True)
class Design:
    """In `rule`, `{0}` is the first column's estimand, and `{sign}` is `>` or `<`."""

    outcome: Outcome
    groups: tuple[int, ...]
    rule: str = "{0} {sign} 0"
    columns: int = 1
    null: bool = True


DESIGNS = {
    "normal, 10": Design(_normal, (10,)),
    "normal, 40": Design(_normal, (40,)),
    "normal, 10 v 50": Design(_normal, (10, 50)),
    "four in five values zero, 5 v 50": Design(_mostly_zero, (5, 50)),
    "Likert with a ceiling, 8 v 50": Design(_likert, (8, 50)),
    "largest of five, 30": Design(_normal, (30,), "max({0}, {1}, {2}, {3}, {4}) {sign} 0", 5),
    "`or` of two, 30": Design(_normal, (30,), "{0} {sign} 0 or {1} {sign} 0", 2),
    "power: normal, 40, effect 0.45": Design(_shifted, (40,), null=False),
}


FACTOR_DESIGNS = {
    **{name: design for name, design in DESIGNS.items() if design.columns == 1},
    "normal, 8 v 40, the eight with thrice the spread": Design(_unequal, (8, 40)),
    "`not X != 0`, 400 units, with an effect of 0.1": Design(
        _slight, (400,), "not {0} != 0", null=False
    ),
}
SETTINGS = {
    "posterior": ("decide: posterior", DESIGNS),
    "factor": ("decide: factor\nbayes: {factor: true, posterior: false}", FACTOR_DESIGNS),
}


def confirmations(
    design: Design, setting: str, studies: int, rng: np.random.Generator
) -> Counter[str]:
    """How many of that many studies, in one fit, each way of deciding confirms on each side."""
    names = [f"x{number}" for number in range(studies * design.columns)]
    frame = pd.DataFrame(design.outcome(rng, (sum(design.groups), len(names))), columns=names)
    frame = frame.assign(second=np.arange(len(frame)) >= design.groups[0])
    two = len(design.groups) > 1
    estimand = "mean({0} where second) - mean({0} where not second)" if two else "mean({0})"
    lines = [
        f"data: {{columns: {dict.fromkeys(names, 'number') | {'second': 'boolean'}}}}",
        f"estimands: { {f'm{name}': estimand.format(name) for name in names} }",
        f"{setting}\nverdicts:",
    ]
    for study, own in enumerate(np.reshape([f"m{name}" for name in names], (studies, -1))):
        for side, sign in (("above", ">"), ("below", "<")):
            lines.append(f"  {side} {study}: {design.rule.format(*own, sign=sign)}")
    text = "\n".join(["```yaml contract", *lines, "```"])
    plan = contract.resolve(contract.parse(text, "calibration.md"))
    table = exclusions.prepare(importing.read(frame, plan.tables["data"].spec), plan.tables["data"])
    with patch.dict(OTHER_PRIORS, clear=True):  # they decide nothing, and would cost time
        found = analyse(plan, {"data": table}, details=False)
    if plan.contract.posterior and not (found.posterior and found.posterior.converged):
        raise RuntimeError(f"the posterior decided nothing: {found.posterior}")
    return Counter(
        f"{way} {name.split()[0]}"
        for name, verdict in found.verdicts.items()
        for way, status in (("bayes", verdict.status), ("interval", verdict.interval_status))
        if status == "confirmed"
    )


@dataclass(frozen=True)
class Cell:
    name: str
    null: bool
    shares: list[list[float]]
    """How often each side was confirmed: by the Bayesian analysis, and then by the intervals."""

    def misses(self) -> Iterator[str]:
        if self.null and max(self.shares[0]) > ALLOWED:
            yield f"confirms {max(self.shares[0]):.1%} of the time"

    def row(self) -> list[str]:
        return [self.name, *(percent(*each) for each in self.shares)]


def simulate(decide: str, studies: int) -> Iterator[Cell]:
    """Set one way of deciding beside the intervals, in each of its designs."""
    setting, designs = SETTINGS[decide]
    for seed, (name, design) in enumerate(designs.items()):
        rng, counts = np.random.default_rng(seed), Counter[str]()
        step = _COLUMNS_IN_A_FIT // design.columns
        for done in range(0, studies, step):
            counts += confirmations(design, setting, min(step, studies - done), rng)
        sides = ("above", "below") if "{sign}" in design.rule else ("above",)
        shares = [
            [counts[f"{way} {side}"] / studies for side in sides] for way in ("bayes", "interval")
        ]
        yield Cell(name, design.null, shares)


TABLES = {
    "posterior": ResultsTable(
        "posterior_calibration",
        "The posterior",
        "This is `decide: posterior` under the default priors, beside the intervals on the same "
        "studies. In the last row the effect is real, so the first figure is the power.",
        "Design | Posterior | Intervals",
    ),
    "factor": ResultsTable(
        "posterior_calibration",
        "Bayes factors",
        "This is `decide: factor` with the default scale and threshold. The last row is how often "
        "it confirms that there is exactly no effect, when there is a small one.",
        "Design | Factor | Intervals",
    ),
}


def main() -> int:
    parser = options_for(__doc__, studies=1000)
    parser.add_argument("--only", choices=SETTINGS, help="default: both")
    options = parser.parse_args()
    missed: list[str] = []
    for decide in [options.only] if options.only else SETTINGS:
        cells = simulate(decide, options.studies)
        missed += measure(TABLES[decide], cells, options.studies, options.to)
    print("\n" + ("\n".join(missed) or "Every criterion holds."))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
