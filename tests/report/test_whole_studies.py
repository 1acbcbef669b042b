"""The report, the forms and the manuscript of studies that are run as a user would run them."""

import json
import random
import re

import pytest

from beforehand import Study
from beforehand.analysis.results import LookClause
from beforehand.report.claims import visible_text
from beforehand.report.exports import forms, manuscript
from beforehand.report.pages import check_pages
from beforehand.report.sections.looks import boundaries
from tests.workspace import SLEEP, Workspace, sleep_rows

SURVEY = """\
# Hard trials are slower

```yaml contract
data:
  unit: person
  strata: [site, sex]
  usable: 12
  select: part == "test"
  missing_codes: [-99]
  keep: [note]
  ranges: {rt: [0, 5000]}
  stack: {into: rt, by: condition, from: {easy: rt_easy, hard: rt_hard}}
  columns: {person: text, part: text, site: [a], sex: [f, m], condition: [easy, hard], rt: number}
  exclude:
    slow people: mean(rt per person) > 2000
estimands:
  cost: mean(rt where condition == "hard") - mean(rt where condition == "easy")
verdicts:
  Slower: cost > 0
bayes: false
```
"""
LOOKS = """\
# A lotion

```yaml contract
data:
  columns: {gain: number}
estimands:
  effect: mean(gain)
verdicts:
  Helps: effect > 0
looks: {at: [20, 40, 60], stop: Helps}
interval: {method: t}
bayes: false
```
"""


def survey_rows():
    """Sixteen people, of whom p2 is slow and p4 has no hard trial, and one instruction screen."""
    rows = ["person,part,site,sex,rt_easy,rt_hard,note", "p0,instructions,,,,,"]
    for i in range(16):
        easy = 3000 if i == 2 else 500 + 7 * i
        rows.append(f"p{i},test,a,{'fm'[i % 2]},{easy},{-99 if i == 4 else easy + 40 + i % 5},x")
    return "\n".join(rows) + "\n"


def gains(size, mean):
    draw = random.Random(1)
    return "gain\n" + "".join(f"{draw.gauss(mean, 1):.4f}\n" for _ in range(size))


def reported(root, text, rows):
    study = Workspace(root, text)
    study.cli("freeze")
    study.add(rows)
    return study, Study("study", root).report()


def page(study, name="report.html"):
    return visible_text(name, (study.reports / name).read_text("utf-8"))


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return reported(tmp_path_factory.mktemp("survey"), SURVEY, survey_rows())


def test_the_flow_accounts_for_every_row_in_the_page_and_the_manuscript(survey):
    study, result = survey
    assert 'Excluded as "slow people" 2 rows, 1 person' in page(study)
    assert "the first 12 usable people (16 collected)" in page(study)
    assert "Of 34 rows read, 24 are analysed." in page(study)
    for text in (
        page(study, "report.md"),
        visible_text(".md", manuscript.files(result)["supplement.md"]),
    ):
        assert (
            "Read 34 rows, 16 people Not selected as observations 2 rows 32 rows, 16 people "
            "Beyond the planned sample 4 rows, 2 people 28 rows, 14 people "
            'Excluded as "slow people" 2 rows, 1 person 26 rows, 13 people '
            "Incomplete people 2 rows, 1 person 24 rows, 12 people Analysed 24 rows, 12 people"
        ) in text


def test_the_page_and_both_forms_state_every_rule_for_the_rows(survey):
    study, result = survey
    markdown = (study.reports / "report.md").read_text("utf-8").replace("`", "")
    for text in (markdown, forms.osf(result), forms.aspredicted(result)):
        for said in [
            'only where part == "test"',
            "rt is rt_easy for easy and rt_hard for hard",
            "has no value: -99",
            "rt lies outside 0 to 5000",
            "Stored but not analysed: note",
            " of site × sex",
            "12 people that survive the exclusions",
            "over the rows that the earlier ones left",
        ]:
            assert said in text


def test_a_real_page_agrees_with_its_stored_result(survey):
    study, result = survey
    stored = type(result).model_validate_json((study.reports / "result.json").read_bytes())
    assert check_pages(stored, study.reports) == ((), ())


def test_a_long_table_is_browsed_by_a_draw_that_holds_every_condition(tmp_path):
    text = SLEEP.replace("n: 10", "browse: note").replace("extra: n", "note: text, extra: n")
    (study := Workspace(tmp_path, text)).cli("freeze")
    study.add(sleep_rows(range(3000), [n * 1.1 for n in range(3000)]), "--set", "note=Slept.")
    listing = study.result()["listings"]["data"]
    assert (len(listing["rows"]), listing["total"]) == (5000, 6000)
    assert {row[1] for row in listing["rows"]} == {"first", "second"}


def test_a_study_that_stopped_shows_its_looks_and_its_overrun(tmp_path):
    study, result = reported(tmp_path, LOOKS, gains(45, 0.6))
    text = page(study)
    assert "Look 2 of 3, at 40 observations" in text
    assert re.search(
        r"Look 1 20 99\.9\d+% Helps \? Inconclusive Look 2 the headline 40 98\.79", text
    )
    assert "Look 3 60 95.374% Not needed" in text
    assert "holds above this" in text
    assert "This is the analysis of all 45" in text
    assert "with 95% intervals" not in text
    assert "They leave out an overrun of 5 observations." in manuscript.files(result)["results.md"]
    for form in (forms.osf(result), forms.aspredicted(result)):
        assert "judged at 20, 40 and 60 observations, by repeated confidence intervals" in form
        assert "any more are a deviation" not in form


def test_a_study_between_looks_is_flagged_as_interim(tmp_path):
    study, result = reported(tmp_path, LOOKS, gains(25, 0))
    assert "An interim result. Go on to the next look, at 40 observations" in page(study)
    assert "an interim one: the study goes on" in manuscript.files(result)["results.md"]


def test_a_boundary_is_where_the_interval_just_clears_its_bound():
    found = {"subject": "x", "estimate": 1, "low": 0.25, "high": 3}
    assert boundaries(LookClause(above=0, below=None, **found)) == {
        "holds above this": 0.75,
        "fails below this": -2,
    }
    assert boundaries(LookClause(above=-5, below=5, **found)) == {
        "holds above this": -4.25,
        "holds below this": 3,
    }


def test_a_blind_report_shows_quality_and_leaves_no_trace(tmp_path):
    study = Workspace(tmp_path, SURVEY)
    study.cli("freeze")
    assert "There are no data yet." in study.cli("report", "--blind").out
    study.add(survey_rows())
    before = study.snapshot()
    text = " ".join(study.cli("report", "--blind").out.split())
    assert 'Excluded as "slow people" 2 1' in text
    assert "rt number 1 500 3042" in text
    found = json.loads(study.cli("report", "--blind", "--json").out)
    assert not re.search("cost|Slower", text + str(found))
    assert study.snapshot() == before


def test_a_blind_report_gives_no_range_of_so_few_values_that_it_is_the_result(tmp_path):
    study = Workspace(tmp_path, SLEEP)
    study.cli("freeze")
    study.add(sleep_rows([0.7], [1.9]))
    assert Study("study", tmp_path).report(blind=True).tables["data"].columns["extra"].high is None


def test_an_erased_unit_is_in_no_report_or_export_and_the_earlier_verdicts_are_given(tmp_path):
    text = SLEEP.replace("  n: 10\n", "  browse: patient\n  public_ids: patient\n")
    study, _ = reported(tmp_path, text, sleep_rows().replace("p8,", "quitter,"))
    study.cli("export", "--to", tmp_path / "paper")
    assert "quitter" in page(study)

    def mentions():
        files = [*tmp_path.glob("reports/**/*.*"), *tmp_path.glob("paper/**/*.*")]
        return [path for path in files if b"quitter" in path.read_bytes()]

    study.cli("erase", "quitter", "--reason", "The patient quitter withdrew.")
    assert not mentions()
    assert not list(tmp_path.glob("paper/**/*.*"))
    study.cli("report")
    study.cli("export", "--to", tmp_path / "paper")
    assert not mentions()
    assert "Before the data were mended, Better was confirmed" in page(study)
