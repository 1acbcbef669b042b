"""Cases for each kind of term, design and model: `check`, `power`, `report` and `verify`.

`power` simulates 100 studies of the case's size, or 10 of a mixed model. The two cases that search
for a size have `power`'s defaults.
"""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from beforehand import Study
from benchmarks.growth import Step, case, plain, register

if TYPE_CHECKING:
    from pandas import DataFrame

DRAWS, MIXED_DRAWS = 100, 10
PEOPLE = """\
data:
  columns: {{id: text, arm: [old, new], x: number, y: number, cured: boolean, visits: integer,
    grade: [1, 2, 3, 4, 5], days: number, died: boolean, judge: boolean, human: boolean}}
  key: [id]
  strata: arm
  n: {n}
"""
WORDS = """\
data:
  columns: {{id: text, item: text, arm: [old, new], y: number, cured: boolean}}
  unit: id
  crossed: item
  key: [id, item]
  rows_per_unit: 40
  n: {n}
"""
GROUPS = 'y where arm == "new", y where arm == "old"'
GAIN = "estimands:\n  m by arm: mean(y)\n  gain: m[new] - m[old]\n"
HELPS, NO_POSTERIOR = "verdicts:\n  Helps: gain > 0\n", "bayes: false\n"
SLOPES = "y ~ arm + (1 + arm | id) + (1 + arm | item)"
SCRIPT = """\
def analyse(data):
    new = data["arm"] == "new"
    return {"gain": data["y"][new].mean() - data["y"][~new].mean()}
"""


def people(n: int) -> DataFrame:
    """A trial of two arms, with an outcome of every kind."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(n)
    arm, x = np.arange(n) % 2, rng.normal(size=n)
    predictor, cured = 0.3 * arm + 0.5 * x, rng.logistic(0.3 * arm + 0.5 * x) > 0
    time, limit = rng.exponential(100 * np.exp(predictor)), rng.uniform(50, 300, n)
    columns = {
        "id": np.arange(n),
        "arm": np.array(["old", "new"])[arm],
        "x": x,
        "y": rng.gamma(9, 1 / 3, n) + predictor,
        "cured": cured,
        "visits": rng.poisson(np.exp(1 + predictor)),
        "grade": 1 + np.digitize(rng.logistic(predictor), [-1.5, -0.5, 0.5, 1.5]),
        "days": np.minimum(time, limit),
        "died": time < limit,
        "judge": cured ^ (rng.random(n) < 0.1),
        "human": cured,
    }
    return pd.DataFrame(columns).round(3)


def words(n: int) -> DataFrame:
    """People crossed with 40 counterbalanced items, each with an intercept and a slope."""
    import numpy as np

    from benchmarks.model_calibration import crossed

    rows = crossed(np.random.default_rng(n), n, 40, "normal").rename(columns={"unit": "id"})
    return rows.assign(arm=np.where(rows["arm"], "new", "old"), cured=rows["y"] > -0.5).round(3)


def power_step(
    effects: dict[str, float], n: int | None, draws: int = DRAWS, **options: object
) -> Step:
    """Simulate studies of `n` units or, with None, search for a size as `power` does by default."""
    flags = [f"--effect {shlex.quote(f'{name}={value}')}" for name, value in effects.items()]
    for name, value in options.items():
        pairs = value.items() if isinstance(value, dict) else ()
        flags += [f"--set {k}={v}" for k, v in pairs] or [f"--{name} {value}"]
    if n:
        flags.append(f"--n {n} --draws {draws}")
        options |= {"sizes": [n], "draws": draws}
    return Step(f"power study {' '.join(flags)}", f"study.power({effects}, **{options})")


def steps(folder: Path, contract: str, rows: DataFrame, power: Step | None, adds: int = 1):
    """Freeze a study and add its rows, in so many parts. That is not timed."""
    register(folder, contract)
    study, size = Study("study", folder), len(rows) // adds
    study.freeze()
    gold = "gold:" in contract
    for start in range(0, len(rows), size):
        study.add(rows[start : start + size].drop(columns=["human"] * gold))
    if gold:
        sheet = study.to_label()
        study.label(sheet.assign(human=sheet["y"].astype(float) > 3))
    return [*plain("check"), *filter(None, [power]), *plain("report", "verify")]


def trial(folder: Path, n: int, more: str, effects: dict[str, float], adds: int = 1, **options):
    power = power_step(effects, n, **options) if effects else None
    return steps(folder, PEOPLE.format(n=n) + more, people(n), power, adds)


def model(entry: str, gain: str = "fit[arm=new]") -> str:
    return f"models:\n  fit: {entry}\nestimands:\n  gain: {gain}\n{HELPS}"


@case
def terms(folder: Path, scale: int) -> list[Step]:
    """`d`, `superiority`, `auroc`, `quantile` and `iqm`, on 200 and 2,000 people."""
    more = f"""\
estimands:
  size: d({GROUPS})
  ahead: superiority({GROUPS})
  area: auroc(y, cured)
  upper by arm: quantile(y, 0.9)
  middle by arm: iqm(y)
verdicts:
  Larger: size > 0
  Ahead: ahead > 0.5
  Predicts: area > 0.5
  Upper: upper[new] > upper[old]
  Middle: middle[new] > middle[old]
"""
    return trial(folder, 200 * scale, more + NO_POSTERIOR, {"size": 0.3}, sd=1)


@case
def named_tests(folder: Path, scale: int) -> list[Step]:
    """Fisher's, Wilcoxon's and the χ² tests, ρ, α and κ, on 500 and 5,000 people."""
    terms = {
        "odds": f"odds_ratio({GROUPS.replace('y where', 'cured where')})",
        "moved": f"shift({GROUPS})",
        "middle": "pseudomedian(y - x)",
        "linked": "association(arm, grade)",
        "ranks": "spearman(x, y)",
        "consistent": "alpha(x, y, visits)",
        "agreeing": "kappa(judge, human)",
    }
    more = "estimands:\n" + "".join(f"  {name}: {term}\n" for name, term in terms.items())
    more += "verdicts:\n" + "".join(f"  {name.title()}: {name} > 0.1\n" for name in terms)
    return trial(folder, 500 * scale, more + NO_POSTERIOR, {"moved": 0.3}, sd=1)


@case
def sequence(folder: Path, scale: int) -> list[Step]:
    """A sequence of 10 and 100 verdicts under Holm's method, on 200 and 2,000 described people."""
    names = [f"H{number}" for number in range(10 * scale)]
    more = f"  describe: [x, grade, visits, died]\n{GAIN}verdicts:\n"
    more += "".join(
        f"  {name}: gain > {at / len(names) - 1:.2f}\n" for at, name in enumerate(names)
    )
    more += f"multiplicity:\n- {{verdicts: {names[::2]}, adjust: sequence}}\n"
    more += f"- {{verdicts: {names[1::2]}, adjust: holm}}\n{NO_POSTERIOR}"
    return [*trial(folder, 200 * scale, more, {"gain": 0.3}, sd=1), *plain("export")]


@case
def script(folder: Path, scale: int) -> list[Step]:
    """A Python script that Beforehand resamples 2,000 times, on 200 and 2,000 people."""
    (folder / "fit.py").write_text(SCRIPT)
    more = model("{script: fit.py, gives: [gain]}", "fit[gain]") + NO_POSTERIOR
    return trial(folder, 200 * scale, more, {})


@case
def preview(folder: Path, scale: int) -> list[Step]:
    """`preview` of 100 studies of an analysis of covariance, on 200 and 2,000 people."""
    more = "  exclude: {outlier: abs(y - mean(y per all)) > 3 * sd(y per all)}\n"
    register(folder, PEOPLE.format(n=200 * scale) + more + model("y ~ arm + x") + NO_POSTERIOR)
    people(200 * scale).to_csv(folder / "sample.csv", index=False)
    command, call = f"preview study --draws {DRAWS}", f"study.preview(draws={DRAWS}"
    return [
        Step(command, f"{call})"),
        Step(f"{command} --with sample.csv", f"{call}, sample='sample.csv')"),
    ]


@case
def ppi(folder: Path, scale: int) -> list[Step]:
    """Two arms with a judge, on 1,000 and 10,000 rows, of which a fifth have gold labels."""
    more = "  gold: {column: human, share: 0.2, show: [y]}\n"
    more += GAIN.replace("mean(y)", "ppi(human, judge)") + HELPS + NO_POSTERIOR
    return trial(folder, 1000 * scale, more, {"gain": 0.1})


@case
def crossed(folder: Path, scale: int) -> list[Step]:
    """A difference of means, on 48 and 480 people crossed with 40 items."""
    n = 48 * scale
    contract = WORDS.format(n=n) + GAIN + HELPS + NO_POSTERIOR
    return steps(folder, contract, words(n), power_step({"gain": 0.2}, n, sd=1))


@case
def looks(folder: Path, scale: int) -> list[Step]:
    """Four planned looks, up to 200 and 2,000 people, with a margin that is not soon passed."""
    more = (
        f"{GAIN}verdicts:\n  Helps: gain > 0.3\nlooks: {[50 * scale * k for k in (1, 2, 3, 4)]}\n"
    )
    return trial(folder, 200 * scale, more + NO_POSTERIOR, {"gain": 0.35}, sd=1)


@case
def anytime(folder: Path, scale: int) -> list[Step]:
    """`looks: anytime`, on 200 and 2,000 people who are added in ten parts."""
    more = f"{GAIN}verdicts:\n  Helps: gain > 0.3\nlooks: anytime\n{NO_POSTERIOR}"
    return trial(folder, 200 * scale, more, {"gain": 0.35}, adds=10, sd=1)


def regression(folder: Path, scale: int, entry: str, **options: object) -> list[Step]:
    return trial(folder, 200 * scale, model(entry) + NO_POSTERIOR, {"gain": 0.3}, **options)


@case
def linear(folder: Path, scale: int) -> list[Step]:
    """An analysis of covariance, on 200 and 2,000 people."""
    return regression(folder, scale, "y ~ arm + x", sd=1)


@case
def logistic(folder: Path, scale: int) -> list[Step]:
    """A difference of `predicted` risks, on 200 and 2,000 people."""
    risks = 'predicted(fit, arm = "new") - predicted(fit, arm = "old")'
    more = model("{formula: cured ~ arm + x, family: binomial}", risks) + NO_POSTERIOR
    return trial(folder, 200 * scale, more, {"gain": 0.1})


@case
def poisson(folder: Path, scale: int) -> list[Step]:
    """A Poisson regression, on 200 and 2,000 people."""
    return regression(folder, scale, "{formula: visits ~ arm + x, family: poisson}")


@case
def negative_binomial(folder: Path, scale: int) -> list[Step]:
    """A negative binomial regression, on 200 and 2,000 people."""
    return regression(folder, scale, "{formula: visits ~ arm + x, family: negative_binomial}", sd=2)


@case
def weights(folder: Path, scale: int) -> list[Step]:
    """A logistic regression with sampling weights, on 2,000 and 20,000 people."""
    entry = "{formula: cured ~ arm + x, family: binomial, weights: weight}"
    more = f"define: {{weight: 1 + abs(x)}}\n{model(entry)}{NO_POSTERIOR}"
    return trial(folder, 2000 * scale, more, {})


@case
def ordinal(folder: Path, scale: int) -> list[Step]:
    """A proportional-odds model of five grades, on 200 and 2,000 people."""
    return regression(folder, scale, "{formula: grade ~ arm + x, family: ordinal}")


@case
def cox(folder: Path, scale: int) -> list[Step]:
    """A Cox model, on 200 and 2,000 people."""
    return regression(folder, scale, "{formula: days ~ arm + x, family: cox, event: died}")


def mixed_model(folder: Path, n: int, more: str, **options: object) -> list[Step]:
    power = power_step({"gain": 0.2}, n, MIXED_DRAWS, **options) if NO_POSTERIOR in more else None
    return steps(folder, WORDS.format(n=n) + more, words(n), power)


@case
def mixed(folder: Path, scale: int) -> list[Step]:
    """A linear mixed model with both slopes, on 48 and 480 people crossed with 40 items."""
    return mixed_model(folder, 48 * scale, model(SLOPES) + NO_POSTERIOR, sd=1)


@case
def logistic_mixed(folder: Path, scale: int) -> list[Step]:
    """A logistic mixed model with two intercepts, on 24 and 240 people crossed with 40 items."""
    entry = "{formula: cured ~ arm + (1 | id) + (1 | item), family: binomial}"
    return mixed_model(folder, 24 * scale, model(entry) + NO_POSTERIOR)


@case
def meta_analysis(folder: Path, scale: int) -> list[Step]:
    """A random-effects meta-analysis, of 20 and 200 studies."""
    n = 20 * scale
    contract = f"data: {{columns: {{id: text, y: number, se: number}}, n: {n}}}\n"
    contract += model("{formula: y ~ 1 + (1 | id), se: se}", "fit[intercept]") + NO_POSTERIOR
    rows = people(n).assign(se=lambda rows: 0.2 + rows["x"].abs() / 2)
    return steps(folder, contract, rows, power_step({"gain": 0.1}, n, constants={"se": 0.2}))


@case
def bayes_factor(folder: Path, scale: int) -> list[Step]:
    """A verdict that a Bayes factor decides, on 200 and 2,000 people."""
    more = f"{GAIN}{HELPS}bayes: {{factor: true, posterior: false}}\ndecide: factor\n"
    return trial(folder, 200 * scale, more, {"gain": 0.3}, sd=1)


@case
def posterior(folder: Path, scale: int) -> list[Step]:
    """The default posterior of two means and their difference, on 200 and 2,000 people."""
    return trial(folder, 200 * scale, GAIN + HELPS, {})


@case
def model_posterior(folder: Path, scale: int) -> list[Step]:
    """The default posterior of the linear mixed model, on 24 and 240 people."""
    return mixed_model(folder, 24 * scale, model(SLOPES))


@case
def power_search(folder: Path, scale: int) -> list[Step]:
    """The search for a size, for the mean of each person's means of 56 and of 560 trials."""
    register(
        folder,
        "data: {columns: {id: text, arm: [old, new], y: number}, unit: id, n: 40}\n"
        + GAIN.replace("mean(y)", "mean(mean(y per id, arm))")
        + f"{HELPS}  Negligible: gain within ±10\n",
    )
    return [power_step({"gain": 20}, None, sd=130, rows=56 * scale)]


@case
def mixed_search(folder: Path, scale: int) -> list[Step]:
    """The search for a size, for the template `participants-by-items`. It has one size."""
    Study("study", folder).new("participants-by-items")
    effects = {"priming": -0.04, "fit[common=true]": -0.05}
    return [power_step(effects, None, sd=0.25)] if scale == 1 else []
