"""`check` runs the analysis on simulated rows, and the contract may accept what it finds."""

import pytest

from beforehand import Refusal, Study
from beforehand.planning.preview.dry_run import remarks_on_dry_run
from tests.tables.registered import plan_of
from tests.workspace import SLEEP, Workspace, sleep_rows, with_block

COLUMNS = """columns: {id: text, site: [s1, s2, s3, s4], lab: [l1, l2], a: [a1, a2], week: integer,
  se: number, y: number, ok: boolean}"""
ONE_EACH, PAIRS = "unit: id, key: [id], strata: a", "unit: id, key: [id, a]"


def found(design, rest):
    plan = plan_of(f"data: {{{design}, {COLUMNS}}}\n{rest}")
    return [remark.kind for remark in remarks_on_dry_run(plan)]


@pytest.mark.parametrize(
    ("design", "model", "n", "fits"),
    [
        (ONE_EACH, "y ~ a * site", 8, False),
        (ONE_EACH, "{formula: ok ~ a + site, family: binomial}", 20, True),
        (ONE_EACH, "y ~ a + (a | lab)", 60, False),
        (ONE_EACH, "y ~ a + (1 | id)", 60, False),
        (PAIRS, "y ~ a + (a | id)", 60, False),
        (PAIRS, "{formula: y ~ a + (a | id), fallback: y ~ a + (1 | id)}", 60, True),
        (ONE_EACH, "{formula: y ~ a + (1 | id), se: se}", 10, True),
    ],
)
def test_a_model_that_the_design_cannot_support_is_found(design, model, n, fits):
    rest = f"models:\n  fit: {model}\nverdicts:\n  V: fit[a] != 0"
    assert found(f"{design}, n: {n}", rest) == ["cannot_fit"] * (not fits)


@pytest.mark.parametrize(
    ("design", "estimand", "expected"),
    [
        (f"{ONE_EACH}, n: 3", 'mean(y where a == "a2") - mean(y where a == "a1")', ["no_interval"]),
        ("n: 5", "median(y)", ["no_interval"]),
        ("n: 6", "median(y)", []),  # 2 / 2⁶ is below 5%, and 2 / 2⁵ is not
        ("n: 3", "corr(y, se)", ["no_interval"]),
        ("unit: id, key: [id, week], n: 9", "mean(y where week == 0)", []),
    ],
)
def test_a_term_with_too_few_units_is_found_and_a_guess_at_the_rows_is_not(
    design, estimand, expected
):
    assert found(design, f"estimands:\n  e: {estimand}\nverdicts: {{V: e > 0}}") == expected


REASON = "As in the study that we replicate."
TRIMMED = SLEEP.replace("  n: 10\n", "  n: 10\n  exclude: {far: extra > 9 * sd(extra per drug)}\n")


def test_an_accepted_finding_is_no_problem_and_the_report_shows_it_with_its_reason(tmp_path):
    workspace = Workspace(tmp_path, TRIMMED)
    assert "[trimmed_by_arm]" in workspace.cli("check", status=1).out
    workspace.write(
        workspace.registration, with_block(TRIMMED, f"accept:\n  trimmed_by_arm: {REASON}")
    )
    (finding,) = (f for f in workspace.answer("check")["findings"] if "accepted" in f)
    assert (finding["problem"], finding["accepted"]) == (False, REASON)
    workspace.cli("freeze")
    workspace.add(sleep_rows())
    (accepted,) = Study("study", tmp_path).report().accepted
    assert (accepted.reason, accepted.messages) == (REASON, (finding["message"],))
    page = (workspace.reports / "report.md").read_text("utf-8").partition("## Registration")[0]
    assert REASON in page
    assert "widens a chance difference" in page
    workspace.cli("verify")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("trimmed_by_arms: Why not.", 'did you mean "trimmed_by_arm"'),
        ("cannot_run: It will.", "cannot be accepted"),
        ("trimmed_by_arm: ' '", "say why"),
    ],
)
def test_an_acceptance_needs_a_known_kind_and_a_reason(tmp_path, entry, message):
    Workspace(tmp_path, with_block(TRIMMED, f"accept:\n  {entry}"))
    with pytest.raises(Refusal, match=message):
        Study("study", tmp_path).freeze()


def test_an_acceptance_that_nothing_calls_for_is_noted(tmp_path):
    Workspace(tmp_path, with_block(SLEEP, f"accept: {{trimmed_by_arm: {REASON}, wrong_unit: No.}}"))
    (note,) = (each for each in Study("study", tmp_path).check() if each.kind == "accept")
    assert "trimmed_by_arm" in note.message


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("estimands: {e: mean(y where the week > 2)}", "backticks, as in `the week`"),
        ("estimands: {e: gini(y)}", "a model with a script"),
        ("estimands: {e: corr(y, se)}", "a comma"),
        ("models: {fit: y ~ a | site}", r"fixed effect of each group write \+ factor"),
        ("models: {fit: y ~ a + us(week | id)}", "structure of covariance"),
    ],
)
def test_a_mistake_in_an_expression_is_named_for_what_it_is(entry, cause):
    with pytest.raises(Refusal, match=cause):
        plan_of(f"data: {{{COLUMNS}}}\n{entry}")
