"""What each way of guarding a small skewed sample would gain, and what it would cost.

Run as `python -m benchmarks.skew_remedies`. It writes its table in calibration-results.md.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats

from beforehand.stats.design import Design, Floats, Units
from beforehand.stats.estimators.mean import Mean
from beforehand.stats.intervals import AUTO
from beforehand.stats.intervals.expressions import Intervals
from beforehand.stats.statistic import Rows
from benchmarks.calibration import NOMINAL, percent
from benchmarks.calibration_results import ResultsTable, options_for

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


TABLE = ResultsTable(
    "skew_remedies",
    "Remedies for small skewed samples",
    "Four columns give how often the mean was wrongly confirmed to be below its true value, by the "
    "number of units. The last gives the power on normal data, where t has 80%.",
    f"Method | {' | '.join(SAMPLES)}",
)


def main() -> None:
    options = options_for(__doc__, studies=2000).parse_args()
    studies, rng, columns = options.studies, np.random.default_rng(0), []
    for sample, bound in SAMPLES.values():
        limits = [upper_limits(sample(rng)) for _ in range(studies)]
        columns.append(
            {name: np.mean([each[name] < bound for each in limits]) for name in limits[0]}
        )
    rows = ([name, *(percent(column[name]) for column in columns)] for name in columns[0])
    TABLE.publish(rows, studies, options.to)


if __name__ == "__main__":
    main()
