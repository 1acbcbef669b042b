"""`power` for crossed random slopes, beside a loop of lmerTest. Each call is a new process.

Each side simulates its own studies of one design, so their powers differ by chance.
"""

import json
import sys
from collections.abc import Iterator
from math import sqrt
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import BEFOREHAND, Race, has_lmertest, printed_by, race

PEOPLE, ITEMS, STUDIES = 48, 40, 200
FORMULA = "y ~ x + (1 + x | person) + (1 + x | item)"
EFFECT, INTERCEPT_SD, SLOPE_SD = 0.2, 0.5, 0.3
REGISTRATION = f"""\
```yaml contract
data:
  columns: {{person: text, item: text, prime: [unrelated, related], y: number}}
  unit: person
  crossed: item
  key: [person, item]
  rows_per_unit: {ITEMS}
  n: {PEOPLE}
define: {{x: 'if prime == "related" then 0.5 else -0.5'}}
models: {{fit: {FORMULA}}}
verdicts: {{Primes: 'fit[x] > 0'}}
bayes: false
```
"""
TRUTH = {
    "fit[x]": EFFECT,
    **{f"fit[sd={group}]": INTERCEPT_SD for group in ("person", "item")},
    **{f"fit[sd={group}, x]": SLOPE_SD for group in ("person", "item")},
}
SCRIPT = f"""suppressMessages(library(lmerTest))
set.seed(0)
rows <- expand.grid(person = 1:{PEOPLE}, item = 1:{ITEMS})
rows$x <- (rows$person + rows$item) %% 2 - 0.5
effects <- function(sd) rnorm({PEOPLE}, 0, sd)[rows$person] + rnorm({ITEMS}, 0, sd)[rows$item]
cat(mean(replicate({STUDIES}, {{
  rows$y <- rnorm(nrow(rows), effects({INTERCEPT_SD}) + ({EFFECT} + effects({SLOPE_SD})) * rows$x)
  test <- coef(summary(lmer({FORMULA}, rows)))["x", ]
  test["Estimate"] > 0 && test["Pr(>|t|)"] < 0.05
}})))"""


def races() -> Iterator[Race]:
    if not has_lmertest():
        print("power is skipped: it needs R with lmerTest", file=sys.stderr)
        return
    with TemporaryDirectory() as name:
        (Path(name) / "prereg").mkdir()
        (Path(name) / "prereg" / "study.md").write_text(REGISTRATION)
        (script := Path(name) / "power.R").write_text(SCRIPT)
        yield race(
            f"`power`, {STUDIES} studies of {PEOPLE} people × {ITEMS} items: `{FORMULA}`",
            target=10,
            product=lambda: _power(name),
            peers={"a loop of lmerTest": lambda: float(printed_by("Rscript", script))},
            agree=_agree,
            rounds=1,
        )


def _power(workspace: str) -> float:
    options = [f"--effect={name}={value}" for name, value in TRUTH.items()]
    options += "--sd=1", f"--n={PEOPLE}", f"--draws={STUDIES}", f"--workspace={workspace}", "--json"
    (point,) = json.loads(printed_by(*BEFOREHAND, "power", "study", *options))["curve"]
    return point["verdicts"]["Primes"]["confirmed"]


def _agree(ours: float, theirs: float) -> str:
    error = sqrt((ours * (1 - ours) + theirs * (1 - theirs)) / STUDIES)
    words = f"a power of {ours:.1%} against {theirs:.1%}, whose gap has an error of {error:.1%}"
    assert abs(ours - theirs) < 2.58 * error, words
    return words
