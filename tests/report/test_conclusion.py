"""The first screen says what a study found, and what that can and cannot mean."""

import re

import pytest

from beforehand.contract.scales import scale_of
from beforehand.report.claims import visible_text
from beforehand.report.document import TableBlock
from beforehand.report.drawing import Label, Mark
from beforehand.report.inline import plain
from beforehand.report.overview import overview
from beforehand.report.pages import check_pages, render
from beforehand.report.sections.posterior import posterior_section
from beforehand.report.terminal import summary
from beforehand.report.wording import methods
from tests.analysis.studies import normal, registered
from tests.report.conclusions import CAVEAT, agents, ladder, result_of, two_groups, withdrawing
from tests.report.examples import frozen, full, gate
from tests.tables.registered import plan_of


def outcomes(result):
    """The standing and the qualifier of each statement's first outcome."""
    return {
        each.name: (each.outcomes[0].standing, each.outcomes[0].qualifier)
        for each in overview(result).conclusion.statements
    }


def alerts(result):
    return [f"{alert.title} {alert.text}" for alert in overview(result).alerts]


def drawn(result, kind):
    panels = overview(result).figure.panels
    return [[s for s in panel.drawing.shapes if isinstance(s, kind)] for panel in panels]


@pytest.mark.parametrize(
    "options",
    [{}, {"own": 0.5}, {"dead": ("self", "book")}, {"own": 1.2, "dead": ("person", "book")}],
)
def test_every_primary_prediction_is_stated_in_order_and_only_a_confirmed_one_is_asserted(options):
    result = agents(**options)
    assert [(each.name, plain(each.claim)) for each in overview(result).conclusion.statements] == [
        (name, label if result.verdicts[name].status == "confirmed" else f"“{label}”")
        for name in ("One channel", "Self-route", "Hedge", "No reach")
        for label in [result.contract.labels[name]]
    ]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("x > 3 and x <= 9", "The score is above 3, and the score is at most 9."),
        ("x < 0 or x > 3", "The score is below 0, or the score is above 3."),
        ("x < 0 or 2 < x < 3", "x < 0 or 2 < x < 3"),
        ("not x > 0", "not x > 0"),
    ],
)
def test_a_rule_with_no_label_is_put_into_words_where_that_is_safe(rule, words):
    rows = {"y": normal(30, 1, 0.2)}
    more = f"estimands: {{x: mean(y)}}\nverdicts: {{V: {rule}}}\nlabels: {{x: the score}}"
    (statement,) = overview(result_of(registered(rows, more), "", data=rows)).conclusion.statements
    assert plain(statement.claim) == f"“{words}”"


def test_a_confirmed_verdict_has_its_caveat_and_its_control():
    found = overview(agents())
    assert found.conclusion.statements[-1].caveats == (CAVEAT,)
    for part in ("from 1.00 to 2.00", "from 0.844 to 2.16", "6 probes", "above 0.5"):
        assert part in plain(found.conclusion.evidence)
    assert found.studied == "Lab2-1.7B; 40 items and 12 countries (controls), as planned"
    assert [count.text for count in found.conclusion.tally] == ["1 confirmed", "3 refuted"]
    assert found.alerts == ()
    assert [each.name for each in found.predictions if not each.primary] == ["Loose"]


def test_the_first_screen_names_many_controls_without_their_values():
    rows = {"y": normal(30, 1, 0.2)}
    gates = "".join(f"  {name}: {{require: x > 0.1, guards: x, control: true}}\n" for name in "abc")
    yaml = registered(rows, f"estimands: {{x: mean(y)}}\nverdicts: {{V: x < 9}}\ngates:\n{gates}")
    evidence = plain(overview(result_of(yaml, "", data=rows)).conclusion.evidence)
    assert "a, b and c" in evidence
    assert "0.1" not in evidence


def test_the_page_gives_each_claim_and_each_caveat_once(tmp_path):
    result = agents()
    text = visible_text(".html", render(result, tmp_path).read_text("utf-8"))
    said = [CAVEAT, *(result.contract.labels[name] for name in result.contract.primary)]
    assert [text.count(each) for each in said] == [1] * 5


def test_a_null_with_no_control_says_so_beside_its_status_and_once_below():
    assert outcomes(agents(control=False))["No reach"] == ("confirmed", "with no positive control")
    (alert,) = overview(agents(control=False)).alerts
    assert (alert.tone, alert.section) == ("caution", "verdicts")
    assert "No reach" in alert.text


@pytest.mark.parametrize(
    ("rule", "flagged"),
    [("x > 0", False), ("x > 1.3", False), ("x within ±0.2", False), ("x > 9", True)],
)
def test_only_a_status_that_rests_on_an_absence_is_said_to_lack_a_control(rule, flagged):
    rows = {"y": normal(30, 1, 0.2)}
    yaml = registered(rows, f"estimands: {{x: mean(y)}}\nverdicts: {{V: {rule}}}")
    assert bool(alerts(result_of(yaml, "", data=rows))) == flagged


@pytest.mark.parametrize(
    ("require", "found"),
    [
        ("x > 0 and mean(y) > 3", "sane: the mean y is 1.00 (it needs to be above 3)."),
        (
            "x < 0 or mean(2 * y) > 3",
            "sane needs either the score to be below 0 (it is 1.00) or mean(2 * y) to be above 3 "
            "(it is 2.00).",
        ),
        ("not x > 0", "sane needs not x > 0, and the score is 1.00."),
        ("mean(y) - x != 0", "sane is 0 (it needs to be different from 0)."),
    ],
)
def test_a_failed_gate_says_in_words_what_it_found_and_what_it_needs(require, found):
    rows = {"y": normal(30, 1, 0.2)}
    more = "estimands: {x: mean(y)}\nverdicts: {V: x > 0}\nlabels: {x: the score}\ngates:\n"
    (alert,) = alerts(result_of(registered(rows, f"{more}  sane: {require}"), "", data=rows))
    assert alert.startswith(f"The gate failed: {found}")


def test_gates_of_one_kind_are_counted_in_one_place():
    checks = {f"check {n}": gate(f"check {n}", n, 1) for n in range(3)}
    result = agents().model_copy(update={"gates": agents().gates | checks})
    assert alerts(result)[0].startswith("1 of 3 gates failed:")
    notes = [note.title for note in overview(result).assurances if note.section == "gates"]
    assert notes == ["6 positive controls passed"]


def test_the_caveat_of_a_verdict_that_was_not_judged_stays_out_of_the_conclusion():
    result = agents(dead=("self", "book"))
    assert not any(each.caveats for each in overview(result).conclusion.statements)
    assert " ".join(summary(result).split()).count(CAVEAT) == 1


def test_the_terminal_states_the_predictions_in_the_same_order():
    result, text = agents(), summary(agents())
    places = [text.index(result.contract.labels[name]) for name in result.contract.primary]
    assert places == sorted(places)


def test_with_none_confirmed_no_claim_is_asserted():
    found = overview(agents(0.5)).conclusion
    assert found.lead.startswith("None of the 4 primary verdicts is confirmed. An inconclusive one")
    assert [plain(each.claim)[0] for each in found.statements] == ["“"] * 4


def test_failed_controls_are_the_conclusion_and_the_figure_draws_them(tmp_path):
    result = agents(dead=("self", "book"))
    found = overview(result)
    lead = "No conclusion can be drawn: the positive control “sensitivity” failed for 2 of 6 probes"
    assert found.conclusion.lead.startswith(lead)
    (failure,) = found.figure.failures
    tips = [shape.tip[:5] for shape in failure.drawing.shapes if isinstance(shape, Mark)]
    assert (found.figure.panels, tips) == ((), ["−0.05", "0.45 "])
    terminal = " ".join(summary(result).split())
    assert len(re.findall(r"−0\.05, [^;]* for self; and 0\.45, [^;]* for book", terminal)) == 1
    render(result, tmp_path)
    assert check_pages(result, tmp_path) == ((), ())


def test_a_verdict_that_a_working_probe_refutes_stands_among_blocked_ones():
    result = agents(dead=("person", "book"))
    assert "is confirmed, and 3 cannot be judged" in overview(result).conclusion.lead
    assert outcomes(result)["Hedge"] == ("refuted", "")
    deciding = result.verdicts["Hedge"].clauses[-1]
    (marks,) = drawn(result, Mark)  # and no blocked clause
    assert [float(mark.tip.split()[0]) for mark in marks] == pytest.approx(
        [deciding.interval.estimate], abs=1e-3
    )


def test_an_effect_that_was_seen_is_given_with_the_control_that_failed():
    said = "though a positive control failed"
    assert outcomes(agents(1.2, ("person", "book")))["Self-route"] == ("confirmed", said)


def test_a_family_is_one_statement_that_says_where_it_holds():
    says, names, rarely = overview(ladder()).conclusion.statements
    assert plain(says.claim).startswith("For all 4 models: The concept's word")
    assert plain(names.claim).startswith("For Lab2-1.7B: The model names")
    assert [(o.standing, o.scope) for o in rarely.outcomes] == [
        ("confirmed", "for 1 of 4 models"),
        ("refuted", "for Lab2-1.7B"),
        ("inconclusive", "for Lab2-360M"),
        ("not_interpretable", "for Lab2-135M-base"),
    ]
    assert list(map(len, drawn(ladder(), Mark))) == [4, 3, 3]  # one model is blocked


def test_withdrawn_verdicts_are_counted_first_and_share_their_reason():
    result = withdrawing(agents(), "the probe is deaf", "No reach", "Hedge")
    assert overview(result).conclusion.lead.startswith("The author withdrew 2 of the 4 primary")
    assert outcomes(result)["Hedge"] == outcomes(result)["No reach"] == ("withdrawn", "")
    assert summary(result).count("probe is deaf") == 1


def test_the_posteriors_table_does_not_confirm_a_withdrawn_verdict():
    result = withdrawing(full(), "a slip", "Helps")
    table = next(block for block in posterior_section(result) if isinstance(block, TableBlock))
    assert [plain(row[0]) for row in table.rows] == ["Huge", "Large"]


def test_with_no_labels_the_conclusion_is_the_interval_and_the_figure_names_each_region():
    found = overview(two_groups())
    assert plain(found.conclusion.statements[0].claim).startswith("effect is above 0 (0.50, 95% CI")
    assert found.studied == "128 participants, as planned"
    texts = {label.text for label in drawn(two_groups(), Label)[0]}
    assert {"Helps: above 0 →", "Too small to matter: within ±0.4", "difference in score"} <= texts


def test_before_data_the_caveats_and_the_planned_sample_are_shown():
    found = overview(frozen(contract=agents().contract))
    assert (found.figure, found.predictions[3].caveats) == (None, (CAVEAT,))
    assert "40 items" in found.studied


def test_the_methods_paragraph_names_families_and_not_their_members():
    result = ladder()
    other = {"method": "another", "references": ()}
    some = {n: e.model_copy(update=other) for n, e in [*result.estimands.items()][:15]}
    said = methods.methods_used(result.model_copy(update={"estimands": result.estimands | some}))
    assert "for mention and 3 estimates of success, another" in said
    assert "[" not in said


@pytest.mark.parametrize(
    ("estimand", "scale"),
    [
        ("mean(a where ok) - mean(a where not ok)", "difference in a"),
        ("mean(a - b)", "difference between a and b"),
        ("median(log(a))", "log a"),
        ("mean(ok)", "proportion"),
        ("mean(a) / mean(b)", "ratio"),
        ("d(a where ok, a where not ok)", "Hedges' g"),
        ("fit[b]", "a per unit of b"),
        ("mean(a) / 1000", ""),
        ("100 * mean(ok)", ""),
    ],
)
def test_an_axis_is_named_only_for_what_it_surely_measures(estimand, scale):
    columns = "data: {columns: {a: number, b: number, ok: boolean}}\nmodels: {fit: a ~ b}"
    plan = plan_of(f"{columns}\nestimands:\n  x: {estimand}")
    assert scale_of(plan.estimands["x"].quantity, plan) == scale


def test_the_terminal_drops_nothing_for_merely_looking_like_what_it_has_said():
    result = full()
    helps = result.verdicts["Helps"].model_copy(
        update={"cautions": ("The D1 receptor is skewed.",)}
    )
    verdicts = {
        "Helps": helps.model_copy(
            update={"primary": True, "caveats": ("It is small. Take care.",)}
        ),
        "Spreads": result.verdicts["Spreads"].model_copy(
            update={"primary": True, "caveats": ("Take care.",)}
        ),
    }
    text = " ".join(summary(result.model_copy(update={"verdicts": verdicts})).split())
    assert "Caveat: Take care." in text
    assert "D1 receptor" in text
