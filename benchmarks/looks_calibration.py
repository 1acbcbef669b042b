"""How often a study that stops at its first success confirms an effect that is not there.

Run as `python -m benchmarks.looks_calibration`. It writes its table in calibration-results.md, and
exits 1 if a design is confirmed more often than the nominal 2.5%, by more than two standard errors
of the simulation.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from beforehand import contract
from beforehand.analysis.looks import follow_looks, nominal_level
from beforehand.analysis.pipeline import analyse
from beforehand.analysis.results import Analysis
from beforehand.contract import Plan
from beforehand.contract.looks import schedule
from beforehand.tables import Table, exclusions, importing
from benchmarks.calibration_results import ResultsTable, options_for

NOMINAL = 0.025
UNITS = 200
LOOKS = {
    "O'Brien–Fleming, 4 looks": "{at: [50, 100, 150, 200], stop: Helps}",
    "Pocock, 4 looks": "{at: [50, 100, 150, 200], spending: pocock, stop: Helps}",
    "`anytime`": "{at: anytime, stop: Helps}",
}
OUTCOMES: dict[str, tuple[str, Callable[[np.random.Generator], object]]] = {
    "One mean": ("mean(x) > 0", lambda rng: rng.normal(size=UNITS)),
    "Two skewed groups": (
        "mean(x where treated) - mean(x where not treated) > 0",
        lambda rng: rng.exponential(size=UNITS),
    ),
    "A rate of 0.2": ("mean(x < 0.2) > 0.2", lambda rng: rng.random(UNITS)),
}
_T_STUDIES = 200_000


def plan_of(looks: str, claim: str) -> Plan:
    estimand, _, bound = claim.rpartition(" > ")
    text = (
        f"```yaml contract\ndata: {{n: {UNITS}, columns: {{x: number, treated: boolean}}}}\n"
        f"estimands:\n  it: {estimand}\nverdicts: {{Helps: it > {bound}}}\n"
        f"looks: {looks}\nbayes: false\n```"
    )
    return contract.resolve(contract.parse(text, "calibration.md"))


def by_analysis(looks: str, outcome: str, studies: int, seed: int) -> float:
    """Through the whole analysis, with the default intervals. `anytime` looks twenty times."""
    claim, values = OUTCOMES[outcome]
    plan, rng, confirmed = plan_of(looks, claim), np.random.default_rng(seed), 0
    blank = pd.DataFrame({"x": 0.0, "treated": np.arange(UNITS) % 2 == 0})
    table = exclusions.prepare(importing.read(blank, plan.tables["data"].spec), plan.tables["data"])
    for _ in range(studies):
        own = Table(table.rows.assign(x=values(rng)), table.flow)  # type: ignore[arg-type]
        confirmed += follow_looks(plan, schedule(plan, UNITS), partial(_look, plan, own)).stopped
    return confirmed / studies


def by_t_tests(looks: str, seed: int) -> tuple[float, float]:
    """t tests of a normal mean at the looks' nominal levels, and at 95% throughout.

    Here `anytime` looks after every unit.
    """
    plan, rng = plan_of(looks, "mean(x) > 0"), np.random.default_rng(seed)
    sizes = np.arange(2, UNITS + 1) if "anytime" in looks else np.array(schedule(plan, UNITS))
    levels = np.array([[nominal_level(plan, int(n), 0.95) for n in sizes], [0.95] * len(sizes)])
    critical = stats.t.isf((1 - levels) / 2, sizes - 1)
    crossed = np.zeros(2)
    for _ in range(_T_STUDIES // 10_000):
        x = rng.normal(size=(10_000, UNITS))
        means, squares = (v.cumsum(axis=1)[:, sizes - 1] / sizes for v in (x, x * x))
        t = means / np.sqrt((squares - means**2) / (sizes - 1))
        crossed += (t > critical[:, None]).any(axis=2).sum(axis=1)
    return crossed[0] / _T_STUDIES, crossed[1] / _T_STUDIES


def _look(plan: Plan, table: Table, units: int) -> Analysis:
    first = {"data": Table(table.rows[:units], table.flow)}
    return analyse(plan, first, sample=False, details=False, look=units)


def _too_often(share: float, studies: int) -> bool:
    return bool(share > NOMINAL + 2 * np.sqrt(NOMINAL * (1 - NOMINAL) / studies))


TABLE = ResultsTable(
    "looks_calibration",
    "Planned looks",
    f"The study has up to {UNITS} units and no effect, and stops at its first confirmation. The "
    f"first two columns are t tests of a normal mean in {_T_STUDIES:,} studies, where `anytime` "
    "looks after every unit. The others use Beforehand's whole analysis, where it looks twenty "
    "times.",
    f"Looks | t at 95% | t at the nominal levels | {' | '.join(OUTCOMES)}",
)


def main() -> int:
    options = options_for(__doc__, studies=2000).parse_args()
    studies, missed = options.studies, list[str]()
    seeds = {design: seed for seed, design in enumerate(product(LOOKS, ("t", *OUTCOMES)))}

    def rows() -> Iterator[list[str]]:
        for name, looks in LOOKS.items():
            corrected, uncorrected = by_t_tests(looks, seeds[name, "t"])
            shares = {o: by_analysis(looks, o, studies, seeds[name, o]) for o in OUTCOMES}
            cells = [f"{100 * uncorrected:.1f}", f"{100 * corrected:.2f}"]
            yield [name, *cells, *(f"{100 * share:.1f}" for share in shares.values())]
            missed.extend([f"{name}, t"] * _too_often(corrected, _T_STUDIES))
            missed.extend(f"{name}, {o}" for o in shares if _too_often(shares[o], studies))

    TABLE.publish(rows(), studies, options.to)
    print(
        "\n" + (f"Confirmed too often: {'; '.join(missed)}" if missed else "Every criterion holds.")
    )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
