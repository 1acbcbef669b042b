"""Cases for the robustness analyses, and for the search for units that change a verdict."""

from pathlib import Path

from benchmarks.growth import Step, case, plain, register
from benchmarks.growth.analysis import ADD, CONTRACT, repeated_measures


def _section(cut_offs: int) -> str:
    """Four analyses for each cut-off, the registered lack of one included."""
    rule = "abs(y - mean(y per unit)) > {} * sd(y per unit)"
    outliers = "".join(
        f"    {sds:.2f} SD: {{exclude: {{outlier: {rule.format(sds)}}}}}\n"
        for sds in (2 + step / 50 for step in range(cut_offs - 1))
    )
    return (
        f"robustness:\n  Outliers:\n{outliers}  Interval: {{bootstrap: {{interval: bca}}}}\n"
        "  Weights:\n    by unit:\n      estimands: {m: 'mean(mean(y per unit, level))'}\n"
    )


@case
def specifications(folder: Path, scale: int) -> list[Step]:
    """20 and 200 analyses of 100 units, each with 100 rows."""
    repeated_measures(folder, 100, 2, 50)
    register(folder, CONTRACT.format(levels=[0, 1], units=100) + _section(5 * scale))
    return [*plain("check", "freeze"), ADD, *plain("report", "verify", "export")]


@case
def fragility(folder: Path, scale: int) -> list[Step]:
    """A primary verdict on 1 and 10 million rows. Without `primary`, it is the case `rows`."""
    repeated_measures(folder, units := 10_000 * scale, 2, 50)
    register(folder, CONTRACT.format(levels=[0, 1], units=units) + "primary: Better\n")
    return [*plain("freeze"), ADD, *plain("report")]
