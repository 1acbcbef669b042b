"""A page never claims more than its result, and `check_pages` finds one that does."""

import pytest

from beforehand.report.pages import check_pages, render
from beforehand.result import Result
from tests.report.examples import MARKUP, clause, frozen, full, verdict

EXTENDS = '{% extends "builtin/report.html" %}'


def undecided():
    found = verdict("inconclusive", clause("gain", -0.6, 1.4, "unknown", 0))
    return frozen(verdicts={"Helps": found}, deviations=full().deviations)


def checked(folder):
    return check_pages(Result.model_validate_json((folder / "result.json").read_bytes()), folder)


def templated(folder, name, source, result=None):
    (folder / "own").mkdir()
    (folder / "own" / name).write_text(source)
    render(result or undecided(), folder, overrides=folder / "own")
    return (folder / name.replace("style.css", "report.html")).read_text("utf-8")


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, -1 if old.startswith("−") else 1), "utf-8")


@pytest.mark.parametrize("result", [frozen(), full(MARKUP)])
def test_untouched_pages_agree_with_their_result(tmp_path, result):
    render(result, tmp_path)
    assert checked(tmp_path) == ((), ())


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_any_edit_of_a_page_is_found(tmp_path, name):
    render(undecided(), tmp_path)
    edit(tmp_path / name, "after results were seen", "before results were seen")
    assert checked(tmp_path).problems == (
        f"{name} is not the page that result.json gives: it has been edited.",
    )


@pytest.mark.parametrize("name", ["report.html", "report.md"])
@pytest.mark.parametrize(
    ("old", "new", "claim"),
    [
        ("Inconclusive", "Confirmed", "Helps: confirmed"),
        ("prediction: inconclusive", "prediction: confirmed", "1 registered prediction: confirmed"),
        ("1 deviation", "No deviations", "No deviations"),
        ("−0.6", "0.6", "0.4, 90% CI 0.6 to 1.4"),
        ("time: local clock", "time: third party", "Evidence of time: third party"),
    ],
)
def test_a_page_of_another_release_is_compared_by_its_claims(tmp_path, name, old, new, claim):
    render(undecided(), tmp_path)
    edit(tmp_path / name, "Written by Beforehand", "")
    assert checked(tmp_path).problems == ()
    assert "another release" in checked(tmp_path).notes[0]
    edit(tmp_path / name, old, new)
    assert checked(tmp_path).problems == (f'{name} contradicts result.json: it says "{claim}".',)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("report.html", EXTENDS + "{% block footer %}Sleep lab{% endblock %}"),
        ("report.html", "<p>Helps is inconclusive, so not confirmed. Confirmed means much.</p>"),
        ("report.md", "{% for n, v in result.verdicts.items() %}{{n}}: {{v.status}}{% endfor %}"),
        ("style.css", "h1 { color: teal }"),
    ],
)
def test_no_template_can_leave_out_the_notice_and_an_honest_one_passes(tmp_path, name, source):
    page = templated(tmp_path, name, source)
    assert f"own templates shaped this page: {name}" in page
    assert "with 1 deviation from the registration, is: Helps: inconclusive." in page
    problems, notes = checked(tmp_path)
    assert not problems
    assert "own templates" in notes[0]


def test_a_status_is_not_laid_to_a_verdict_whose_name_ends_anothers(tmp_path):
    verdicts = {"Helps": full().verdicts["Helps"], "Greatly Helps": full().verdicts["Huge"]}
    templated(tmp_path, "report.html", "Greatly Helps: refuted. " * 9, frozen(verdicts=verdicts))
    assert checked(tmp_path).problems == ()


def test_a_template_that_only_adds_a_footer_contradicts_no_part_of_a_full_page(tmp_path):
    templated(
        tmp_path, "report.html", EXTENDS + "{% block footer %}Lab{% endblock %}", full(MARKUP)
    )
    assert not checked(tmp_path).problems


@pytest.mark.parametrize(
    "words", ["Helps: <b>confirmed</b>", "Our hypothesis was confirmed.", "No deviations."]
)
def test_a_template_that_claims_more_is_flagged_on_top_and_fails_the_check(tmp_path, words):
    page = templated(
        tmp_path, "report.html", EXTENDS + f"{{% block header %}}{words}{{% endblock %}}"
    )
    assert page.index("says something that the result does not") < page.index("<main")
    assert "contradicts result.json" in checked(tmp_path).problems[0]


def test_a_template_that_comments_out_the_notice_fails_the_check(tmp_path):
    templated(tmp_path, "report.html", EXTENDS + "{% block footer %}<!--{% endblock %}")
    assert checked(tmp_path).problems
