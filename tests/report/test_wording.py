import re

import pytest

from beforehand.analysis.results import Fragility
from beforehand.audit.results import (
    BareEstimate,
    MendSummary,
    SoftwareCorrection,
    VerdictEffect,
    Withdrawal,
)
from beforehand.report import wording
from beforehand.report.claims import visible_text
from beforehand.report.exports import manuscript
from beforehand.report.inline import plain
from beforehand.report.overview import overview
from beforehand.report.pages import render
from beforehand.report.saving import PAGES
from beforehand.report.terminal import summary
from beforehand.report.wording.robustness import robustness_summary
from tests.report.examples import TIME, clause, estimand, frozen, full, gate, verdict

HOLDS = clause("a", 1, 2, "true", 0)
FAILS = clause("b", -2, -1, "false", 0)
OPEN = clause("c", -1, 1, "unknown", -0.5, 0.5)


def said(found, labels=None, decide="interval"):
    return plain(wording.verdict_reason(found, labels or {}, decide))


def test_a_refuted_verdict_names_only_the_clause_that_failed():
    found = verdict("refuted", HOLDS, FAILS, OPEN)
    assert said(found) == "b is not above 0 (−1.50, 90% CI −2.00 to −1.00)."


def test_an_inconclusive_verdict_names_the_clause_left_open_in_the_authors_words():
    found = verdict("inconclusive", HOLDS, OPEN)
    assert said(found, {"c": "the cost"}).startswith("The cost may or may not be within ±0.5 (")


def test_a_comparison_names_both_sides_and_a_mirrored_bound_is_no_comparison():
    versus = clause("x[m, a] - x[m, b]", 1, 2, "true", 0, text="x[a] > x[b]")
    assert said(verdict("confirmed", versus)).startswith("x[a] is above x[b] (difference 1.50, ")
    mirrored = clause("a - b", 1, 2, "true", 0, text="0 < a - b")
    assert said(verdict("confirmed", mirrored)).startswith("a - b is above 0 (1.50, ")


def test_a_negated_rule_is_confirmed_by_the_clause_that_fails():
    assert said(verdict("confirmed", FAILS, rule="not b > 0")).startswith("b is not above 0")


def test_a_verdict_that_the_posterior_decides_gives_its_probability():
    found = verdict("inconclusive", HOLDS, interval_status="confirmed", probability=0.92)
    assert said(found, decide="posterior") == "The rule's posterior probability is 0.920."


def test_a_blocked_verdict_names_its_gate_and_no_estimate():
    assert said(full().verdicts["Spreads"]) == "It relies on the failed gate room[other]."


def test_the_failed_members_of_a_family_of_gates_are_named_together():
    found = verdict("not_interpretable", OPEN, blocked_by=("room[a]", "took", "room[b]"))
    assert said(found) == "It relies on the failed gates room[a, b] and took."


def test_a_stage_that_was_not_run_is_not_counted_as_inconclusive():
    result = frozen(verdicts={"Later": verdict("inconclusive", OPEN, skipped_stage="second")})
    assert overview(result).headline == "1 registered prediction: not tested."


def test_skew_disagreement_and_other_readings_stand_beside_their_verdicts():
    cautions = {p.name: " ".join(p.cautions) for p in overview(full()).predictions}
    assert "markedly skewed" in cautions["Helps"]
    assert "confirmed by intervals, inconclusive by the posterior" in cautions["Helps"]
    assert "amended bound (deviation D1), the verdict would be confirmed" in cautions["Large"]
    assert cautions["Huge"] == ""


def test_exploratory_verdicts_stay_off_the_first_screen():
    assert [p.name for p in overview(full()).predictions] == ["Helps", "Huge", "Large", "Spreads"]


def test_a_broken_ledger_withdraws_the_claim_about_time():
    broken = full().deviations[0].model_copy(update={"kind": "ledger_broken"})
    found = overview(frozen(deviations=[broken]))
    assert found.alerts[0].title == "The record is broken."
    assert "record" not in {note.section for note in found.assurances}


@pytest.mark.parametrize("strongest", ["git", "third party"])
def test_a_plan_amended_after_a_failed_run_is_not_said_to_precede_all_data(strongest):
    result = frozen()
    late = [version.model_copy(update={"after_data": True}) for version in result.versions]
    evidence = result.evidence.model_copy(update={"strongest": strongest})
    note = overview(frozen(versions=late, evidence=evidence)).assurances[0]
    assert "none of the data that the verdicts use" in note.text


def mended(after_look):
    mend = MendSummary(
        kind="corrected",
        time=TIME,
        summary="1 cell was corrected.",
        reason="a typo",
        cells=("id=7, y: 482 → 4.82",),
        after_look=after_look,
        verdicts_before={"Huge": "refuted", "Helps": "inconclusive"} if after_look else {},
    )
    return full().model_copy(update={"mends": (mend,), "deviations": ()})


def corrections(result):
    return [alert for alert in overview(result).alerts if alert.section == "corrections"]


def everywhere(result, folder):
    """The text of the page, the Markdown report, the terminal summary and the manuscript."""
    render(result, folder)
    pages = [visible_text(name, (folder / name).read_text("utf-8")) for name in PAGES]
    paper = visible_text("results.md", manuscript.files(result)["results.md"])
    return [*pages, " ".join(summary(result).split()), paper]


def test_a_mend_before_any_look_is_disclosed_and_raises_no_alert(tmp_path):
    assert not corrections(mended(after_look=False))
    for text in everywhere(mended(after_look=False), tmp_path):
        assert "1 cell was corrected." in text
        assert "before any results were seen" in text
        assert "A typo." in text


def test_after_a_mend_the_first_screen_gives_the_verdicts_as_they_stood(tmp_path):
    stood = "Before the data were mended, Huge was refuted; Helps was inconclusive."
    (alert,) = corrections(mended(after_look=True))
    assert stood in alert.text
    assert all(stood in text for text in everywhere(mended(after_look=True), tmp_path))


def test_a_withdrawal_stands_on_the_first_screen_with_its_reason(tmp_path):
    withdrawal = Withdrawal(verdict="Spreads", time=TIME, summary="It is withdrawn.", reason="Dose")
    result = frozen(verdicts=full().verdicts, withdrawals=[withdrawal])
    (alert,) = corrections(result)
    assert (alert.title, alert.text) == ("The author withdrew Spreads.", "The reason: Dose.")
    assert all("reason: Dose." in text for text in everywhere(result, tmp_path))


def test_a_software_correction_shows_both_results_and_is_no_deviation(tmp_path):
    then, now = ({"estimate": 1, "low": low, "high": 1.4} for low in (0.60004, 0.6))
    correction = SoftwareCorrection(
        software="beforehand 0.0.9",
        verdicts={"Large": {"recorded": "confirmed", "recomputed": "refuted"}},
        estimands={"gain": {"recorded": then, "recomputed": now}},
    )
    result = frozen(verdicts=full().verdicts, software_corrections=[correction])
    assert [alert.title for alert in corrections(result)] == ["Software correction."]
    for text in everywhere(result, tmp_path):
        assert "beforehand 0.0.9" in text
        assert re.search("confirmed then.{1,20}refuted", text)
        assert re.search(r"gain.{1,15}0\.60004.{1,30}0\.60*,", text)


def test_a_posterior_that_agrees_is_not_offered_as_a_reason_for_trust():
    agreed = verdict("confirmed", HOLDS, posterior_status="confirmed", probability=0.99)
    result = frozen(verdicts={"Helps": agreed}, posterior=full().posterior)
    assert "posterior" not in {note.section for note in overview(result).assurances}


def test_a_long_list_of_effects_gives_the_first_with_numbers_and_names_the_rest():
    (effect,) = (deviation := full().deviations[0]).effects
    effects = tuple(effect.model_copy(update={"name": f"V{n}"}) for n in range(8))
    text = plain(wording.deviation_effect(deviation.model_copy(update={"effects": effects})))
    assert text.count("gain is above 0.5 (1.00, 90% CI 0.60 to 1.40)") == 6
    assert text.endswith("V6 and V7 would be confirmed instead of inconclusive.")


def test_a_broken_ledger_does_not_say_that_a_deviation_came_before_the_results(tmp_path):
    broken = full().deviations[0].model_copy(update={"results_seen": None})
    text = everywhere(frozen(deviations=[broken]), tmp_path)[0]
    assert "cannot say whether results had been seen" in text
    assert "before any results were seen" not in text


OLD, NEW = verdict("refuted", FAILS), verdict("confirmed", clause("b", 1, 2, "true", 0))
FOUND = "b is not above 0 (−1.50, 90% CI −2.00 to −1.00)"


@pytest.mark.parametrize(
    ("change", "before", "after", "more", "words"),
    [
        (
            "status",
            OLD,
            NEW,
            {},
            "V would be confirmed instead of refuted: b is above 0 (1.50, 90% CI 1.00 to 2.00; as "
            "reported, −1.50, 90% CI −2.00 to −1.00).",
        ),
        ("dropped", OLD, None, {}, f"V would be dropped. As reported, it is refuted: {FOUND}."),
        ("added", None, OLD, {}, f"V would be added, and be refuted: {FOUND}."),
        (
            "renamed",
            OLD,
            OLD.model_copy(update={"primary": True}),
            {"new_name": "W"},
            f"V would be renamed W, become primary and still be refuted, on the same numbers: "
            f"{FOUND}.",
        ),
        (
            "status",
            verdict("inconclusive", OPEN, skipped_stage="two"),
            OLD,
            {},
            f"V would be refuted instead of not tested: {FOUND}.",
        ),
        (
            "status",
            OLD,
            verdict("not_interpretable", OPEN, blocked_by=("awake",)),
            {},
            "V would be not interpretable instead of refuted: it relies on the failed gate awake. "
            f"As reported, it is refuted: {FOUND}.",
        ),
    ],
)
def test_an_effect_gives_a_verdicts_fate_with_its_numbers(change, before, after, more, words):
    effect = VerdictEffect(name="V", change=change, baseline=before, other=after, **more)
    deviation = full().deviations[0].model_copy(update={"effects": (effect,), "unchanged": ("U",)})
    said = plain(wording.deviation_effect(deviation))
    assert said == f"With the amended bound, {words} U would not change."


def test_a_deviation_that_changes_no_verdict_gives_its_gates_and_estimates():
    other = {"x": BareEstimate(estimate=1.5, low=1, high=2)}
    changed = {"effects": (), "estimands": other, "gates": {"awake": gate("awake", 0.25, 0.5)}}
    assert list(
        map(plain, wording.effect_sentences(full().deviations[0].model_copy(update=changed)))
    ) == [
        "x would be 1.50, CI 1.00 to 2.00.",
        "The gate awake would fail: mean(ok) is 0.250, and needs to be at least 0.5.",
    ]


def skewed(subject, skewness):
    found = clause(subject, 1, 2, "true", 0)
    interval = found.interval.model_copy(
        update={"cautions": ("It is skewed.",), "skewness": skewness}
    )
    return found.model_copy(update={"interval": interval})


def test_intervals_share_a_caution_on_the_first_screen_and_keep_their_figures_below():
    found = verdict("confirmed", skewed("a: b", 1.23), skewed("c", -2))
    (alert,) = overview(frozen(verdicts={"V": found})).alerts
    assert alert.text == "For a: b and c: It is skewed."
    assert wording.cautions(found) == [
        "a: b: It is skewed. The skewness is 1.2.",
        "c: It is skewed. The skewness is −2.0.",
    ]


@pytest.mark.parametrize(("guards", "explained"), [((), False), (("another",), True)])
def test_widening_is_explained_for_an_intervals_guards_and_not_for_its_name(guards, explained):
    found = estimand("gain", 0, 1, method="t, widened by nothing", guards=guards)
    method = manuscript.files(frozen(estimands={"gain": found}))["supplement.md"]
    assert ("A widened interval is" in method) is explained


def test_verdicts_that_are_fragile_in_the_same_way_share_a_sentence():
    def fragile(left_out):
        return Fragility(
            status="confirmed", table="data", units=40, left_out=left_out, becomes="refuted"
        )

    result = frozen(
        verdicts=dict.fromkeys("ABC", verdict("confirmed", HOLDS)),
        fragility={"A": fragile(3), "B": fragile(5), "C": fragile(3)},
    )
    assert robustness_summary(result) == (
        "Each of “A” and “C” is confirmed; leaving out 3 of the 40 items makes it refuted. "
        "“B” is confirmed; leaving out 5 of the 40 items makes it refuted."
    )


def test_a_study_whose_only_posterior_is_a_models_describes_its_sampler_once():
    own = full().posterior
    posterior = own.model_copy(update={"model": "", "models": {"fit": own}})
    assert manuscript.files(frozen(posterior=posterior))["methods.md"].count("sampled by") == 1
