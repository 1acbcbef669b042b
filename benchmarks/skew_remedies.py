"""What each way of guarding a small skewed sample would gain, and what it would cost.

Run as `python -m benchmarks.skew_remedies`. It prints how often each confirms "the mean is below
the bound": wrongly on lognormal samples, and rightly on normal ones where t has 80% power.
"""

import argparse
from collections.abc import Callable

import numpy as np
from scipy import stats

from beforehand.stats.design import Design, Floats, Units
from beforehand.stats.estimators.mean import Mean
from beforehand.stats.intervals import AUTO
from beforehand.stats.intervals.expressions import Intervals
from beforehand.stats.statistic import Rows
from benchmarks.calibration import NOMINAL, percent

MEAN = float(np.exp(0.5))
DETECTABLE = float(stats.t.ppf([1 - NOMINAL, 0.8], 11).sum() / np.sqrt(12))
SAMPLES: dict[str, tuple[Callable[[np.random.Generator], Floats], float]] = {
    "Lognormal, 6": (lambda rng: rng.lognormal(size=6), MEAN),
    "Lognormal, 12": (lambda rng: rng.lognormal(size=12), MEAN),
    "Lognormal, 40": (lambda rng: rng.lognormal(size=40), MEAN),
    "Lognormal plus 5, 12": (lambda rng: 5 + rng.lognormal(size=12), 5 + MEAN),
    "Power: normal, 12": (lambda rng: np.abs(rng.normal(4, 1, 12)), 4 + DETECTABLE),
}


def upper_limits(x: Floats) -> dict[str, float]:
    n, logs = len(x), np.log(x)
    design = Design(Units([n]))
    interval = Intervals(design, AUTO, 0, 0).of(Mean(Rows(design, np.arange(n)), x))
    default, variance = interval.limits(NOMINAL)[1], logs.var(ddof=1)
    half_widths = (
        stats.norm.isf(NOMINAL) * np.sqrt(variance / n),
        variance / 2 * ((n - 1) / stats.chi2.ppf(NOMINAL, n - 1) - 1),
    )
    lognormal = np.exp(logs.mean() + variance / 2 + np.hypot(*half_widths))  # by MOVER
    cautioned = any("to the right" in caution for caution in interval.cautions)
    return {
        "the default": default,
        "the default, withheld where the report names the skew": np.inf if cautioned else default,
        "the default, widened by a lognormal model's interval": max(default, lognormal),
        "Chebyshev's inequality": x.mean() + stats.sem(x) * np.sqrt(1 / NOMINAL - 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000, help="in each cell")
    studies, rng, columns = parser.parse_args().studies, np.random.default_rng(0), []
    for sample, bound in SAMPLES.values():
        limits = [upper_limits(sample(rng)) for _ in range(studies)]
        columns.append(
            {name: np.mean([each[name] < bound for each in limits]) for name in limits[0]}
        )
    print(f"| Method | {' | '.join(SAMPLES)} |\n|---|{'--:|' * len(SAMPLES)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(percent(column[name]) for column in columns)} |")


if __name__ == "__main__":
    main()
