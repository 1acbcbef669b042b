"""Cases for the analysis, and for `check` and `power`."""

from pathlib import Path

from benchmarks.growth import Step, case, plain, register

ADD = Step("add study rows.csv", "study.add('rows.csv')")
CONTRACT = """\
data:
  columns: {{unit: text, level: {levels}, repeat: integer, y: number}}
  unit: unit
  key: [unit, level, repeat]
  n: {units}
estimands:
  m by level: mean(y)
  gain: m[1] - m[0]
verdicts:
  Better: gain > 0
bayes: false
"""


def repeated_measures(folder: Path, units: int, levels: int, repeats: int) -> None:
    """Write a registration, and its data as `rows.csv`."""
    import numpy as np
    import pandas as pd

    register(folder, CONTRACT.format(levels=list(range(levels)), units=units))
    rng = np.random.default_rng(0)
    unit, level, repeat = np.indices((units, levels, repeats)).reshape(3, -1)
    y = (rng.normal(size=units)[unit] + rng.normal(size=len(unit))).round(4)
    table = pd.DataFrame({"unit": unit, "level": level, "repeat": repeat, "y": y})
    table.to_csv(folder / "rows.csv", index=False)


@case
def rows(folder: Path, scale: int) -> list[Step]:
    """1 and 10 million rows, in 10,000 and 100,000 units."""
    repeated_measures(folder, 10_000 * scale, 2, 50)
    return [*plain("freeze"), ADD, *plain("report", "verify")]


@case
def estimands(folder: Path, scale: int) -> list[Step]:
    """100 and 1,000 estimands, on 40 units."""
    repeated_measures(folder, 40, 100 * scale, 1)
    return [*plain("check", "freeze"), ADD, *plain("report", "audit", "verify", "export")]


@case
def power(folder: Path, scale: int) -> list[Step]:
    """200 simulated studies, of 100 and 1,000 units."""
    repeated_measures(folder, 40, 2, 1)
    return [
        Step(
            f"power study --effect gain=0.1 --sd 1 --rows 2 --draws 200 --n {100 * scale}",
            f"study.power(dict(gain=0.1), sd=1, rows=2, draws=200, sizes=[{100 * scale}])",
        )
    ]
