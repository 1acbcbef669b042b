"""A whole `report` of a mixed model, beside `Rscript` with lmerTest. Each call is a new process.

It is skipped where R or lmerTest is not installed.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.harness import BEFOREHAND, Race, call, has_lmertest, printed_by, race
from benchmarks.model_calibration import crossed

PEOPLE = ITEMS = 100
FORMULAS = (
    "y ~ arm + (1 + arm | unit) + (1 | item)",
    "y ~ arm + (1 + arm | unit) + (1 + arm | item)",
)
REGISTRATION = """# Priming

```yaml contract
data: {{unit: unit, columns: {{unit: text, item: text, arm: boolean, y: number}}}}
models: {{fit: {}}}
estimands: {{effect: 'fit[arm=true]'}}
verdicts: {{Primes: effect > 0}}
bayes: {}
```
"""
SCRIPT = """suppressMessages(library(lmerTest))
fit <- lmer(as.formula(commandArgs(TRUE)[1]), read.csv(commandArgs(TRUE)[2]))
cat(coef(summary(fit))[2, 1:3])"""


def races(rounds: int = 5) -> Iterator[Race]:
    if not has_lmertest():
        print("mixed_model is skipped: it needs R with lmerTest", file=sys.stderr)
        return
    for formula in FORMULAS:
        with TemporaryDirectory() as name:
            root = Path(name)
            collect(root, PEOPLE, ITEMS, formula, "false")
            (root / "fit.R").write_text(SCRIPT)
            yield race(
                f"`report` on {PEOPLE} people × {ITEMS} items: `{formula}`",
                target=1,
                product=partial(_report, root),
                peers={"Rscript with lmerTest": partial(_lmer, root, formula)},
                agree=_agree,
                rounds=rounds,
            )


def collect(root: Path, people: int, items: int, formula: str, bayes: str) -> None:
    """Freeze a study in an empty folder, and add its rows."""
    rows = crossed(np.random.default_rng(0), people, items, "normal")
    rows[["unit", "item", "arm", "y"]].to_csv(root / "rows.csv", index=False)
    (root / "prereg").mkdir()
    (root / "prereg" / "study.md").write_text(REGISTRATION.format(formula, bayes))
    call(*BEFOREHAND, "freeze", "study", "--workspace", root)
    call(*BEFOREHAND, "add", "study", root / "rows.csv", "--workspace", root)


def _report(root: Path) -> list[float]:
    shutil.rmtree(root / "reports", ignore_errors=True)
    call(*BEFOREHAND, "report", "study", "--workspace", root)
    found = json.loads((root / "reports/study/result.json").read_bytes())["estimands"]["effect"]
    return [found["estimate"], found["standard_error"], found["df"]]


def _lmer(root: Path, formula: str) -> list[float]:
    return [*map(float, printed_by("Rscript", root / "fit.R", formula, root / "rows.csv").split())]


def _agree(ours: Any, theirs: Any) -> str:
    if not (gap := float(np.abs(np.divide(ours, theirs) - 1).max())) < 1e-3:
        raise AssertionError(f"the fits are not alike: {ours} and {theirs}")
    return f"the estimate, its error and its degrees of freedom agree within {gap:.0e}"
