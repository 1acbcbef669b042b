"""Studies with models, from `new` to the report, the forms and the manuscript."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

from beforehand import Study
from beforehand.analysis.model_figures import bins_of, spaced_quantiles
from beforehand.report.claims import visible_text
from beforehand.report.document import figures_in
from beforehand.report.exports import forms, manuscript
from beforehand.report.formats.markdown import blocks_to_markdown
from beforehand.report.formats.svg import inline_svg
from beforehand.report.inline import plain
from beforehand.report.overview import overview
from beforehand.report.plots.models import kaplan_meier
from beforehand.report.sections.data import data_section
from beforehand.report.sections.robustness import robustness_section
from beforehand.report.wording.robustness import robustness_summary
from tests.analysis.models import samples
from tests.report.conclusions import result_of
from tests.workspace import Workspace


def people(count, **factors):
    """Participants in equal cells."""
    cells = pd.MultiIndex.from_product(factors.values(), names=factors).to_frame(index=False)
    rows = pd.concat([cells] * (count // len(cells)), ignore_index=True)
    return rows.assign(participant=[f"who{i:03}" for i in range(count)])


def adjusted_trial(rng):
    rows = people(128, group=["control", "treatment"]).assign(pre=rng.normal(size=128))
    return rows.assign(post=0.6 * rows.pre + (rows.group == "treatment") + rng.normal(size=128))


def factorial(rng):
    rows = people(240, frame=["gain", "loss"], source=["peer", "expert"])
    agreement = 4 + 0.8 * (rows.frame == "loss") + rng.normal(size=240)
    return rows.assign(agreement=agreement, recalled=rng.random(240) < 0.95)


def participants_by_items(rng, count=48, items=40):
    who, item = np.divmod(np.arange(count * items), items)
    primed, common = (who + item) % 2 - 0.5, item % 4 < 2
    level = rng.normal(0, 0.1, count)[who] + rng.normal(0, 0.05, items)[item] - 0.1 * common
    slope = -0.1 + rng.normal(0, 0.06, count)[who]
    return pd.DataFrame(
        {
            "participant": [f"who{i:03}" for i in who],
            "item": [f"word{i:03}" for i in item],
            "prime": np.where(primed > 0, "related", "unrelated"),
            "common": common,
            "rt": np.exp(6.4 + level + slope * primed + rng.normal(0, 0.15, len(who))),
            "correct": rng.random(len(who)) < 0.95,
        }
    )


def multi_site(rng):
    rows = people(640, site=[*"ABCDEFGH"], condition=["control", "treatment"])
    level, effect = rng.normal([[0], [0.8]], 0.3, (2, 8))[:, rows.site.map("ABCDEFGH".index)]
    score = level + effect * (rows.condition == "treatment") + rng.normal(size=640)
    return rows.assign(score=score, understood=rng.random(640) < 0.95)


def page(study):
    return visible_text("report.html", (study.reports / "report.html").read_text("utf-8"))


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (adjusted_trial, "Helps"),
        (factorial, "Frame matters"),
        (participants_by_items, "Speeds"),
        (multi_site, "Replicates"),
    ],
)
def test_a_template_goes_from_new_to_a_verified_report(rows, verdict, tmp_path, monkeypatch):
    monkeypatch.setattr("beforehand.report.exports.power_svg", lambda _: b"")
    study, table = Workspace(tmp_path), rows(np.random.default_rng(0))
    study.cli("new", "--from", rows.__name__.replace("_", "-"))
    assert study.cli("check").out.strip() == "No problems."
    advice = shlex.split(re.search("beforehand power NAME (.*)", study.registration.read_text())[1])
    power = study.cli("power", *advice, "--n", table.participant.nunique(), "--draws", 1).out
    assert f"{verdict} is true here" in power
    assert "fails at these values" not in power
    study.cli("freeze")
    study.add(table.to_csv(index=False))
    assert verdict in study.cli("report").out
    result = json.loads((study.reports / "result.json").read_text("utf-8"))
    assert result["verdicts"][verdict]["status"] == "confirmed"
    assert not result["deviations"]
    assert not re.search("who0|word0", json.dumps(result["models"]))
    assert "Marginal means of" in page(study)
    study.cli("verify")


def reported(root, table, data, rest):
    study = Workspace(
        root, f"# A study\n\n```yaml contract\ndata: {{{data}}}\n{rest}\nbayes: false\n```\n"
    )
    study.cli("freeze")
    study.add(table.to_csv(index=False))
    return study, Study("study", root).report()


ANOVA = """models:
  fit: {formula: post ~ arm * sex, errors: classical}
  risk: {formula: cured ~ arm, family: binomial, errors: classical}
estimands:
  high: risk[arm=high]
verdicts:
  Arms differ: fit[arm] != 0
  Cures differ: risk[arm] != 0 at 99%
  More cured: high > 0"""
PATIENTS = f"{samples.PATIENTS}, unit: id, key: [id]"


@pytest.fixture(scope="module")
def anova(tmp_path_factory):
    return reported(tmp_path_factory.mktemp("anova"), samples.patients(), PATIENTS, ANOVA)


def test_a_joint_test_is_given_by_its_statistic_in_every_format(anova):
    study, result = anova
    fit = smf.ols("post ~ C(arm, Sum) * C(sex, Sum)", samples.patients()).fit()
    expected = f"F(2, 144) = {anova_lm(fit, typ=3).F['C(arm, Sum)']:.2f}, p "
    paper, markdown = manuscript.files(result), (study.reports / "report.md").read_text("utf-8")
    terminal = " ".join(study.cli("report").out.split())
    squares = anova_lm(fit, typ=3).sum_sq
    eta = squares["C(arm, Sum)"] / (squares["C(arm, Sum)"] + squares["Residual"])
    means = samples.patients().groupby(["arm", "sex"]).post.mean().groupby("arm").mean()
    for text in (page(study).partition("Can I trust it?")[0], markdown, terminal):
        assert expected in text
        assert f"partial η² = {eta:.2f}" in text
        assert (
            f"highest for {means.idxmax()} ({means.max():.1f}) "
            f"and lowest for {means.idxmin()} ({means.min():.1f})"
        ) in text
        assert re.search(r"χ²\(2\) = [\d.]+, p = [\d.]+ at α = 0.01", text)
        assert not re.search("∞|Cohen", text)
    assert expected.replace("F", "*F*").replace("p ", "*p* ") in paper["results.md"]
    assert re.search(r"χ²\(2\) = [\d.]+, \*p\* [=<] \.\d+ \(α = \.01\)", paper["results.md"])
    assert not re.search("∞|Cohen", paper["results.md"] + paper["methods.md"])
    assert "Type III *F* test, from classical *t*" in paper["methods.md"]
    assert "[U+" not in "".join(paper.values()).replace("[U+#1]", "")
    assert "beforehandchar{00B2}" not in "".join(paper.values())
    used = re.findall(r"\\beforehand\{study\}\{(.*?)\}", paper["results.tex"] + paper["models.tex"])
    assert "model:fit[arm].test.p" in used
    assert all(f"{{study}}{{{key}}}" in paper["numbers.tex"] for key in used)


def test_an_interaction_is_given_by_its_simple_effects_and_a_null_gets_no_direction():
    rows = factorial(np.random.default_rng(0))
    rows.agreement -= 1.6 * ((rows.frame == "loss") & (rows.source == "expert"))
    data = "columns: {frame: [gain, loss], source: [peer, expert], agreement: number}"
    rest = "models: {fit: agreement ~ frame * source}\nverdicts:\n  Frame: fit[frame] != 0\n"
    rest += "  Both: fit[frame, source] != 0\nlabels: {source=peer: a friend}\nbayes: false"
    result = result_of(f"data: {{{data}}}\n{rest}", "", data=rows)
    null, both = (plain(each.claim) for each in overview(result).conclusion.statements)
    cells = rows.groupby(["frame", "source"]).agreement.mean()
    gaps = cells["loss"] - cells["gain"]
    assert null == "“Frame has an effect on agreement.”"
    assert both.endswith(f"is {gaps.peer:.2f} for a friend and −{-gaps.expert:.2f} for expert.")


def test_the_flow_goes_on_to_the_rows_that_a_model_was_fitted_to():
    rows = samples.patients()
    rows.loc[3, "pre"] = np.nan
    rest = "models: {fit: post ~ pre}\nverdicts: {V: 'fit[pre] > 0'}\nbayes: false"
    result = result_of(f"data: {{{samples.PATIENTS}, optional: [pre]}}\n{rest}", "", data=rows)
    assert "150 rows, the model “fit” is fitted to 149" in blocks_to_markdown(data_section(result))
    (note,) = (each for each in overview(result).assurances if each.section == "data")
    assert note.title == "1 row left out"


ALTERNATIVES = """models: {fit: log(rt) ~ prime + (1 | person)}
estimands:
  change: fit[prime=related]
labels: {change: the change in log time}
verdicts: {V: change > 0}
robustness:
  Model:
    raw: {models: {fit: rt ~ prime + (1 | person)}}
    idle:
      models:
        fit:
          formula: log(rt) ~ prime + (1 | person) + (1 | batch)
    fallen:
      models:
        fit:
          formula: log(rt) ~ prime + order + (1 | person) + (1 | batch)
          fallback: log(rt) ~ prime + order + (1 | person)"""


def test_robustness_gives_a_singular_fit_and_a_fallback_and_keeps_a_label_to_its_scale(tmp_path):
    once = samples.trials(people=12, items=9)
    table = pd.concat([once.assign(batch=batch) for batch in "abc"])  # batches do not differ
    columns = samples.TRIALS.replace("person: text", "person: text, batch: text")
    _, result = reported(tmp_path, table, columns, ALTERNATIVES)
    blocks = list(robustness_section(result))
    singular, fallen = (plain(b.text) for b in blocks if getattr(b, "style", "") == "caution")
    assert re.match("In “Model: idle”: The fit is singular", singular)
    assert re.match(r"In “Model: fallen”: The fallback log\(rt\) ~ prime \+ order", fallen)
    assert "2 alternatives have a caution" in robustness_summary(result)
    assert ["log time" in figure.title for figure in figures_in(blocks)] == [True, False]


def test_a_log_odds_ratio_names_its_scale_and_has_its_ratio_beside_it(anova):
    study, result = anova
    (a, b), (c, d) = (
        pd.crosstab(samples.patients().arm, samples.patients().cured)
        .loc[["placebo", "high"]]
        .to_numpy()
    )
    assert result.estimands["high"].scale == "log odds ratio"
    assert f"odds ratio {a * d / (b * c):.1f}," in page(study)
    assert "(× is the odds ratio)" in page(study)


def test_marginal_means_come_with_the_data_behind_them(anova):
    (margin,), cells = (
        anova[1].models["fit"].margins,
        samples.patients().groupby(["arm", "sex"]).post,
    )
    assert margin.columns == ("arm", "sex")
    for mean in margin.means:
        own = cells.get_group(mean.at)
        assert (mean.estimate, mean.observed) == pytest.approx([own.mean()] * 2)
        assert mean.rows == len(own)
        assert own.min() <= min(mean.quantiles) < max(mean.quantiles) <= own.max()


def test_the_forms_state_each_model(anova):
    for form in (forms.osf(anova[1]), forms.aspredicted(anova[1])):
        assert re.search("risk.*logistic regression.*cured ~ arm", form)
        assert "arm = placebo, sex = f" in form
        assert re.search(r"fit\[arm\]; risk\[arm\].*Type III", form)


def test_verify_finds_a_joint_test_that_was_edited(anova):
    study, _ = anova
    stored = (study.reports / "result.json").read_text("utf-8")
    edited = json.loads(stored)
    edited["verdicts"]["Arms differ"]["clauses"][0]["interval"]["test"]["statistic"] += 1
    study.write(study.reports / "result.json", json.dumps(edited))
    assert 'the verdict "Arms differ"' in study.cli("verify", status=1).out
    study.write(study.reports / "result.json", stored)


def test_a_fallback_and_a_model_with_no_fit_are_explained_on_the_first_screen(tmp_path):
    table = samples.trials().drop_duplicates(["person", "prime"])
    rest = """models:
  fit: {formula: rt ~ prime + (prime | person), fallback: rt ~ prime + (1 | person)}
  none: I(2 * order) ~ order
verdicts:
  V: fit[prime] != 0
  W: none[order] > 0"""
    study, result = reported(tmp_path, table, samples.TRIALS, rest)
    body = page(study).partition("Can I trust it?")[2]
    unfitted, fallen = (alert for alert in overview(result).alerts if alert.section == "models")
    assert (unfitted.tone, fallen.tone) == ("no", "plain")
    assert re.search(r"\bnone\b.*every row exactly", unfitted.title + unfitted.text)
    assert re.search(r"fallback.*\bfit\b", fallen.title)
    for text in (body, manuscript.files(result)["methods.md"].replace("`", "")):
        assert re.search(r"a linear mixed model.*rt ~ prime \+ \(1 \| person\)", text)
        assert "rt ~ prime + (prime | person) was not used, since" in text


def test_kaplan_meier_curves_are_the_product_limit_at_round_times():
    table = samples.patients()
    model = "{formula: days ~ age + sex, family: cox, event: died}"
    found = samples.fitted(table, samples.PATIENTS, model, "fit[sex=m]").models["fit"]
    assert [curve.group for curve in found.survival] == ["sex=f", "sex=m"]
    own, curve = table[table.sex == "m"], found.survival[1]
    for at in (0, 20, 55):
        days = range(1, int(at * curve.step) + 1)
        hazards = [(own.died & (own.days == day)).sum() / (own.days >= day).sum() for day in days]
        assert curve.survival[at] == pytest.approx(np.prod(1 - np.array(hazards)))
        assert curve.at_risk[at] == (own.days >= at * curve.step).sum()
    assert f">{len(own)}</text>" in inline_svg(kaplan_meier(found.survival, "days", ""))
    # At the estimate Schoenfeld's residuals sum to zero, but for the handling of ties.
    bins = found.residuals.bins
    assert sum(each.rows for each in bins) == table.died.sum()
    assert sum(each.rows * each.mean for each in bins) == pytest.approx(0, abs=0.5)


def test_a_meta_analysis_has_a_forest_plot_whose_weights_give_its_estimate(tmp_path):
    rest = "models:\n  fit: {formula: effect ~ 1 + (1 | study), se: se}\n"
    rest += "verdicts:\n  V: fit[intercept] > 0"
    study, result = reported(tmp_path, samples.studies(), samples.STUDIES, rest)
    model = result.models["fit"]
    pooled = sum(each.weight * each.estimate for each in model.studies)
    assert pooled == pytest.approx(model.coefficients["intercept"].estimate)
    assert {s.name: s.estimate for s in model.studies} == dict(
        samples.studies()[["study", "effect"]].to_numpy()
    )
    assert re.search("s07.*Pooled", page(study))


@pytest.mark.parametrize(
    ("model", "term", "scale", "columns"),
    [
        ("post ~ arm + pre", "fit[arm=low]", "difference in post", ("arm",)),
        (
            "post ~ sex * center(age)",
            "fit[center(age)]",
            "post per unit of center(age)",
            ("age", "sex"),
        ),
        ("log(days) ~ I(arm != 'placebo')", "exp(fit[intercept])", "", ("arm",)),
        ("log(days) ~ cured", "exp(fit[cured=true])", "ratio", ("cured",)),
        ("post ~ age + I(age^2)", "fit[I(age^2)]", "post per unit of I(age^2)", ("age",)),
        ("post ~ factor(tried)", "predicted(fit, tried = 5)", "post", ("tried",)),
        ("post ~ I(grade)", "fit[I(grade)]", "post per unit of I(grade)", ("grade",)),
        (
            "{formula: visits ~ arm, family: poisson}",
            "fit[arm=low] - fit[arm=high]",
            "log rate ratio",
            ("arm",),
        ),
        (
            "{formula: cured ~ I(pre / age), family: binomial}",
            "fit[I(pre / age)]",
            "log odds ratio",
            ("I(pre / age)",),
        ),
    ],
)
def test_each_term_has_its_scale_and_its_means(model, term, scale, columns):
    found = samples.fitted(samples.patients(), samples.PATIENTS, model, term)
    assert found.estimands["e0"].scale == scale
    (margin,) = found.models["fit"].margins
    assert margin.columns == columns
    assert sum(mean.rows for mean in margin.means) == 150
    assert all(mean.low < mean.estimate < mean.high for mean in margin.means)
    assert len({mean.estimate for mean in margin.means}) > 1


def test_bins_and_quantiles_keep_their_order_and_their_size():
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 3000, 40):
        values = rng.exponential(size=size).round(rng.integers(0, 4))
        bins = bins_of(values, 16)
        assert set(bins) == set(range(bins.max() + 1))
        assert bins.max() < 16
        assert (np.diff(bins[np.argsort(values)]) >= 0).all()
        assert pd.Series(bins).groupby(values).nunique().max() == 1
        assert len(spaced_quantiles(values, 60)) == min(size, 60)
    assert spaced_quantiles(np.array([3.0, 1, 2]), 60) == pytest.approx((1, 2, 3))


def test_a_study_with_a_model_can_be_blinded_mended_and_amended(tmp_path):
    table = samples.patients()
    rest = "models:\n  fit: post ~ arm + pre\nverdicts:\n  V: fit[arm] != 0\nbayes: false"
    study = Workspace(tmp_path, f"```yaml contract\ndata: {{{PATIENTS}, n: 140}}\n{rest}\n```\n")
    study.cli("freeze")
    study.add(table.to_csv(index=False))
    assert not re.search(r"F\(|Coefficient", study.cli("report", "--blind").out)
    assert "F(2, " in study.cli("report").out
    assert "V would still be confirmed" in study.cli("audit", status=1).out  # with all 150
    study.cli("erase", "p007", "--reason", "Consent was withdrawn.")
    study.edit("post ~ arm + pre", "post ~ arm + pre + age\n  later: post ~ sex")
    study.cli("amend", "--reason", "A reviewer asked.")
    study.cli("report")
    text = page(study)
    assert "The model “fit” is a linear model, post ~ arm + pre ," in text
    assert "The model “fit”: formula post ~ arm + pre post ~ arm + pre + age" in text
    assert "The model “later”" in text.partition("Exploratory: everything")[2]
    study.cli("verify")
