import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from beforehand.audit.results import Change
from beforehand.errors import Refusal
from beforehand.report.document import Paragraph, TableBlock
from beforehand.report.formats.html import prose_html
from beforehand.report.formats.markdown import blocks_to_markdown
from beforehand.report.inline import Span, aside, code, pieces, plain
from beforehand.report.overview import overview
from beforehand.report.pages import render, render_index, result_html
from beforehand.report.sections import sections
from beforehand.report.wording import place_name
from beforehand.result import Result
from tests.report.examples import MARKUP, estimand, frozen, full

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def page(result, folder, **options):
    return Page(render(result, folder, **options).read_text("utf-8"))


def test_result_json_reads_back_as_the_result(tmp_path):
    render(full(), tmp_path)
    assert Result.model_validate_json((tmp_path / "result.json").read_bytes()) == full()
    assert sorted(p.name for p in tmp_path.iterdir()) == ["report.html", "report.md", "result.json"]


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_both_reports_tell_every_part_of_the_result(tmp_path, name):
    render(full(), tmp_path)
    text = (tmp_path / name).read_text("utf-8")
    for said in [
        "A typing slip.",
        "after results were seen",
        "±0.4996",
        "from 37.8% to 62.3%",
        "From seed",
        "Rightly skipped",
        "Items for 80%",
        "Excluded as slow",
        "attempt-2 (further)",
        "What really ran in attempt-1",
        "Exploratory: ",
        "Evidence of time: local clock",
        "We expect ",
    ]:
        assert said in text


@pytest.mark.parametrize("result", [full(), frozen(), frozen(withheld="the run is unfinished")])
def test_every_link_leads_to_a_place_in_the_page(tmp_path, result):
    attributes = page(result, tmp_path).attributes
    places = [f"#{value}" for name, value in attributes if name == "id"]
    assert len(places) == len(set(places))
    links = {value for name, value in attributes if name == "href"}
    assert links <= {*places, "data:,", "../index.html"}


def test_a_section_with_nothing_to_tell_is_left_out():
    assert [(each.id, bool(each.contents)) for each in sections(frozen())] == [
        ("verdicts", False),
        ("record", False),
        ("registration", True),
    ]


def test_the_alert_on_failed_gates_leads_to_those_alone():
    (alert,) = (each for each in overview(full()).alerts if each.tone == "no")
    members = {
        section.id: [plain(row[0]) for row in section.blocks[1].blocks[-1].blocks[-1].rows]
        for section in sections(full())
        if "gates" in section.id
    }
    assert members == {alert.section: ["other"], "gates": ["self"]}


def test_a_deviation_sets_each_change_in_a_row_and_the_record_does_not_repeat_it():
    changes = (
        Change(place="tables.trials.exclude.slow", before="rt > 9", after=None),
        Change(place="prose", before="We stop at\nforty people.", after="We stop at ten people."),
    )
    result = full()
    result = result.model_copy(
        update={
            "deviations": [result.deviations[0].model_copy(update={"changes": changes})],
            "versions": [v.model_copy(update={"changes": changes}) for v in result.versions],
        }
    )
    found = {section.id: section.blocks for section in sections(result)}
    rule, text = found["deviations"][1].blocks[1].rows
    assert rule == ["The exclusion “slow”, in the table “trials”", "rt > 9", aside("absent")]
    assert [[p.text for p in pieces(side) if isinstance(p, Span)] for side in text[1:]] == [
        ["forty"],
        ["ten"],
    ]
    assert "rt > 9" not in blocks_to_markdown(found["record"])


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("verdicts.Larger at 1.7B", "The verdict “Larger at 1.7B”"),
        ("gates.over 0.5.require", "The gate “over 0.5”: requirement"),
        ("data.columns.rt.kind", "The column “rt”: type"),
        ("data.rows_per_unit", "The data: rows per unit"),
        ("interval.level", "The intervals: level"),
        ("code../make.py", "The code in “./make.py”"),
        ("analysis/fit.py", "analysis/fit.py"),
        ("fit.R", "fit.R"),
    ],
)
def test_the_place_of_a_change_is_named_in_words(place, name):
    assert place_name(place) == name


def test_before_data_the_page_shows_the_predictions_and_no_status(tmp_path):
    text = page(frozen(), tmp_path).text
    assert "Practice helps." in text
    assert "No verdict yet" in text
    assert "Confirmed" not in text


def test_markup_in_a_users_text_adds_nothing_to_the_page(tmp_path):
    marked = full(MARKUP).model_copy(update={"registration": full().registration})
    honest, hostile = page(full(), tmp_path), page(marked, tmp_path)
    assert set(hostile.tags) == set(honest.tags)
    assert hostile.tags.count("script") == 1
    assert {name for name, _ in hostile.attributes} == {name for name, _ in honest.attributes}
    assert f"I notice an ocean.{MARKUP}" in hostile.text


def test_markup_in_a_users_text_adds_nothing_to_the_markdown(tmp_path):
    def tags(result):
        render(result, tmp_path)
        return Page(GITHUB.render((tmp_path / "report.md").read_text("utf-8"))).tags

    hostile = [tag for tag in tags(full(MARKUP + "\n\n# h\n`````\n<b>")) if tag != "code"]
    assert hostile == [tag for tag in tags(full()) if tag != "code"]


@settings(derandomize=True, max_examples=300)
@given(st.text("a1 .)\\`*_[]()<>|~#&;!-+=:\n", min_size=1).filter(str.strip))
def test_any_text_reads_back_from_markdown_as_it_was(text):
    def read(block):
        return Page(GITHUB.render(blocks_to_markdown([block]))).text.split()

    assert read(Paragraph(text)) == text.split()
    assert read(TableBlock("", ["h", "i"], [[text, code(text)]])) == ["h", "i", *text.split() * 2]


def test_prose_keeps_its_formatting_but_can_load_and_run_nothing():
    prose = Page(prose_html(f"# T\n\n*so* [j](javascript:alert(1)) [f](file:///x) {MARKUP}"))
    assert set(prose.tags) == {"h3", "p", "em", "strong", "a", "code"}
    assert all(value.startswith("http://") for _, value in prose.attributes)


def test_a_thousand_estimands_make_a_small_page_that_lists_them_all(tmp_path):
    many = {f"x[{i}]": estimand("x", i, i + 1, {"item": str(i)}) for i in range(1000)}
    html = render(frozen(estimands=many), tmp_path).read_text("utf-8")
    assert len(set(re.findall(r'<th scope="row">(\d+)</th>', html))) == 1000
    assert len(html) < 1_000_000


def test_a_result_that_names_a_version_it_lacks_cannot_be_read():
    with pytest.raises(ValueError, match="version 3 is not among"):
        frozen(version=3)


def test_the_index_links_to_each_study(tmp_path):
    index = Page(render_index([full(), frozen(study="é")], tmp_path).read_text("utf-8"))
    links = [value for name, value in index.attributes if name == "href"]
    assert links[1:] == ["practice/report.html", "%C3%A9/report.html"] * 2  # the list, the cards
    assert "1 deviation" in index.text


def test_a_folder_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Refusal, match="cannot write in"):
        render(frozen(), tmp_path / "file")


def test_a_notebook_gets_the_verdicts_as_text_with_no_script():
    fragment = Page(result_html(full(MARKUP)))
    assert "Not interpretable" in fragment.text
    assert not {"script", "img", "a"} & set(fragment.tags)


def test_each_part_comes_as_a_frame():
    result = full()
    assert result.frame("estimands").loc["delta[self]", ["high", "probe"]].tolist() == [0.9, "self"]
    assert result.frame("verdicts").status["Huge"] == "refuted"
    assert result.frame("gates").passed.tolist() == [True, False]
    assert result.frame("deviations").kind["D1"] == "amended_after_data"
    assert frozen().frame("estimands").empty
    with pytest.raises(Refusal, match='did you mean "estimands"'):
        result.frame("estimates")
