"""The report as a reviewer meets it, in Chromium."""

import re
import shutil
import subprocess
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

from beforehand.report.pages import render, render_index
from beforehand.result import Listing, Result
from tests.analysis.models import samples
from tests.report.conclusions import CAVEAT, agents, ladder, result_of, two_groups
from tests.report.examples import MARKUP, frozen, full
from tests.workspace import FIRST, SECOND, SLEEP, Workspace, sleep_rows

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium is on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    yield page
    page.close()


@pytest.fixture(scope="module")
def full_report(tmp_path_factory):
    return render(full(), tmp_path_factory.mktemp("workspace") / "reports" / "practice")


@pytest.fixture
def report(page, full_report):
    page.goto(full_report.as_uri())
    return page


def printed(page):
    """The text of each sheet of paper."""
    text = subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=page.pdf())
    return text.decode().split("\f")[:-1]


needs_pdftotext = pytest.mark.skipif(not shutil.which("pdftotext"), reason="there is no pdftotext")


def serious_faults(page):
    found = Axe().run(page).response["violations"]
    return [
        (fault["id"], fault["nodes"][0]["html"])
        for fault in found
        if fault["impact"] in ("serious", "critical")
    ]


def test_the_first_screen_holds_the_predictions_the_outcomes_and_the_grounds_for_trust(report):
    for text in ["from the registration", "Practice helps.", "Not interpretable", "gates failed"]:
        box = report.get_by_text(text).first.bounding_box()
        assert 0 < box["y"] + box["height"] < 800


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_axe_finds_no_serious_fault_and_nothing_overflows(report, scheme, width):
    report.emulate_media(color_scheme=scheme)
    report.set_viewport_size({"width": width, "height": 800})
    report.get_by_role("button", name="Unfold all").click()
    assert serious_faults(report) == []
    assert report.evaluate("document.documentElement.scrollWidth") == width


def test_the_index_is_accessible_and_leads_to_the_report(page, full_report):
    page.goto(render_index([full()], full_report.parents[1]).as_uri())
    assert serious_faults(page) == []
    page.get_by_role("link", name="practice", exact=True).click()
    assert page.title() == "Does practice help?"
    page.get_by_role("link", name="All studies").click()
    assert page.title() == "Preregistered studies"


def test_a_report_that_is_sent_alone_has_no_link_to_an_index(page, full_report, tmp_path):
    page.goto(shutil.copyfile(full_report, tmp_path / "report.html").as_uri())
    assert page.locator("header a:visible").count() == 0


def on_a_phone(page, result, folder):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(render(result, folder).as_uri())


def bottom(locator):
    box = locator.first.bounding_box()
    return box["y"] + box["height"]


# The texts of a drawing that overlap, or that run off the page.
ILLEGIBLE = """() => [...document.querySelectorAll(".drawing")].flatMap((drawing) => {
  const texts = [...drawing.querySelectorAll("text")]
    .map((text) => [text.textContent, text.getBoundingClientRect()])
    .filter(([, box]) => box.width);
  return texts.filter(([, a], i) => a.left < 0 || a.right > innerWidth || texts.slice(0, i).some(
    ([, b]) => a.left < b.right && b.left < a.right && Math.abs(a.top - b.top) < 10,
  )).map(([text]) => text);
})"""


@pytest.mark.parametrize(
    ("study", "texts"),
    [
        (agents, ["One channel serves", "Learning a fact does not reach", CAVEAT, "90% CI"]),
        (partial(agents, dead=("self", "book")), ["failed for 2 of 6 probes", "does not reach"]),
        (two_groups, ["is above 0 (0.50", "128 participants", "0.50 ["]),
    ],
)
def test_a_phones_first_screen_holds_the_navigation_the_sample_and_the_conclusion(
    page, tmp_path, study, texts
):
    on_a_phone(page, study(), tmp_path)
    assert bottom(page.get_by_role("navigation")) < bottom(page.locator(".studied")) < 250
    assert all(bottom(page.get_by_text(text).locator("visible=true")) < 740 for text in texts)
    assert page.evaluate(ILLEGIBLE) == []


def test_a_table_of_numbers_hides_no_column_on_a_phone(page, tmp_path):
    yaml = f"data: {{{samples.PATIENTS}}}\nmodels: {{fit: log(days) ~ arm}}\nbayes: false\n"
    result = result_of(yaml + "verdicts: {V: 'fit[arm] != 0'}", "", data=samples.patients())
    on_a_phone(page, result, tmp_path)
    page.get_by_role("link", name="Models").click()
    table = page.get_by_role("group", name="Coefficients of fit")
    assert table.locator('[data-heading="p"]:visible').count() == 3
    assert table.evaluate("table => table.scrollWidth <= table.clientWidth")


def test_skew_is_said_once_and_below_the_conclusion(page, tmp_path):
    on_a_phone(page, agents(control=False, skewed=True), tmp_path)
    notes = page.locator(".first, .overview").get_by_text("values are skewed")
    assert notes.count() == 1
    assert bottom(page.locator(".confirmed")) < bottom(page.locator(".deciding")) < bottom(notes)


def test_the_index_has_a_line_for_each_study_and_then_each_conclusion_in_words(page, tmp_path):
    studies = [agents(control=False), ladder().model_copy(update={"study": "z"})]
    page.goto(render_index(studies, tmp_path).as_uri())
    assert [line.split()[-3:] for line in page.locator(".studies li").all_inner_texts()] == [
        ["refuted", "!1", "caution"],
        ["interpretable", "!1", "caution"],
    ]
    first, second = page.locator("article").all_inner_texts()
    for said in ("does not reach the model's stated confidence", CAVEAT, "No positive control"):
        assert said in first
    assert "For Lab2-1.7B: The model names the concept" in second
    assert serious_faults(page) == []


def test_a_forest_plots_band_is_labelled_and_spans_its_family(page, tmp_path):
    page.goto(render(agents(), tmp_path).as_uri())
    figure = page.locator("#estimates figure", has_text="The band is registered for self").first
    assert {"within ±0.5", "difference in log-odds"} <= {
        *figure.locator("text").all_text_contents()
    }
    assert figure.locator('polygon[fill="var(--band)"]').count() == 6


def test_a_ladders_axis_names_its_models(page, tmp_path):
    on_a_phone(page, ladder(), tmp_path)
    page.get_by_role("link", name="Estimates").click()
    figure = page.locator("#estimates figure", has_text="success against model")
    texts = set(figure.locator("text").all_text_contents())
    assert {"135M", "360M", "1.7B", "success (proportion)", "bound: 0.1"} <= texts
    assert not texts & {"0.135", "0.36"}
    assert page.evaluate(ILLEGIBLE) == []


def test_the_keyboard_reaches_a_verdict_and_filters_the_transcripts(report):
    report.get_by_role("link", name="Spreads").press("Enter")
    assert report.locator(":target h3").inner_text().startswith("Spreads")
    assert report.locator(":target table").is_visible()
    report.get_by_role("link", name="Transcripts").press("Enter")
    report.get_by_text("Browse text").press("Tab")
    report.keyboard.type("probe=self OCEAN")
    assert report.locator(".entries li:visible").count() == 1
    assert report.locator("output").inner_text() == "1 of 2 rows"


@needs_pdftotext
def test_what_is_folded_away_is_printed_only_once_it_is_unfolded(report):
    brief = "".join(printed(report))
    assert re.search(r"Contents: Conclusion\W+Verdicts\W+Deviations\W+Failed gates\W+Data", brief)
    for text in ("Practice helps.", "A typing slip.", "0.49996", "80 rows", "Head of the ledger"):
        assert text in brief
    report.get_by_role("button", name="Unfold all").click()
    whole = "".join(printed(report))
    for text in ("interval.resamples", "I notice an ocean", "We expect"):
        assert (text in brief, text in whole) == (False, True)


@needs_pdftotext
@pytest.mark.parametrize("study", ["generic-agent-retained", "concept-injection-labelled"])
def test_the_largest_studies_print_in_ten_pages_and_open_with_every_prediction(
    page, tmp_path, study
):
    stored = Path(__file__).parents[2] / "reports" / study / "result.json"
    page.goto(render(Result.model_validate_json(stored.read_bytes()), tmp_path).as_uri())
    assert bottom(page.locator(".statement").last) < 800
    assert len(printed(page)) <= 10


TOKENS = (1, 10, 100, 101, 10.5)


@pytest.fixture(scope="module")
def transcripts(tmp_path_factory):
    """A report with 300 long transcripts, each beside a dozen other cells."""
    rows = [
        (
            f"{n:03}",
            ("ice cream", "ice")[n % 2],
            str(TOKENS[n % 5]),
            "no" if n % 3 else "yes",
            *["a rather long setting"] * 8,
            f"Reply {n} begins. " + "It goes on and on. " * 15 + "It ends.",
        )
        for n in range(300)
    ]
    headings = ("id", "the concept", "tokens", "success", *"abcdefgh", "text")
    listings = {"data": Listing(column="text", headings=headings, rows=rows, total=300)}
    return render(frozen(listings=listings), tmp_path_factory.mktemp("transcripts"))


@pytest.fixture
def browsing(page, transcripts):
    page.goto(transcripts.as_uri())
    page.get_by_role("link", name="Transcripts").click()
    return page


def test_the_filter_matches_whole_values_however_they_are_spelt(browsing):
    expected = {
        "tokens=10": 60,
        "tokens=10.0": 60,
        "success=true": 100,
        "Success = YES": 100,
        "success == false tokens = 1": 40,
        "the concept=ice": 150,
        "the concept = ice cream success=yes": 50,
        'the concept="ice cream" begins': 150,
        'id=007 "it ends"': 1,
        '"reply 29 begins"': 1,
        "tokens": 0,
        "tokens=10 and success=yes": 20,
        "tokens=10, success=yes": 20,
        "tokens=10,success=yes;begins": 20,
        "the concept=“ice cream” “it ends”": 150,
        "the concept='ice cream'": 150,
        "tokens != 10": 240,
        "tokens=1, 10 or 100": 180,
        "tokens>10 & tokens <= 100": 120,
    }
    found = {typed: filtered(browsing, typed) for typed in expected}
    assert found == {typed: f"{rows} of 300 rows" for typed, rows in expected.items()}


def filtered(page, typed):
    page.get_by_role("searchbox").fill(typed)
    return page.locator("output").inner_text()


def test_the_filter_gives_no_count_for_what_it_does_not_understand(browsing):
    named = {
        "tokns=10": "“tokns”",
        "tokens=10, sucess != yes": "“sucess”",
        "id=7": "“7”",
        "the concept != icee": "“icee”",
        "tokens=10 or success=yes": "“or”",
        "success > 1": "holds no numbers",
        "tokens > many": "Give a number",
    }
    for typed, fault in named.items():
        assert fault in filtered(browsing, typed)
        assert browsing.locator(".entries li:not([hidden])").count() == 0


def test_rows_are_shown_a_hundred_at_a_time(browsing):
    filtered(browsing, "the concept=ice")
    shown, more = browsing.locator(".entries li:not([hidden])"), browsing.get_by_text("Show more")
    assert shown.count() == 100
    more.click()
    assert (shown.count(), more.is_visible()) == (150, False)


def test_the_filter_is_kept_on_back(browsing, full_report):
    browsing.get_by_role("searchbox").fill("tokens=10")
    browsing.get_by_role("link", name="Record", exact=True).click()
    browsing.goto(full_report.as_uri())
    browsing.go_back()
    assert browsing.get_by_role("searchbox").input_value() == "tokens=10"
    assert browsing.locator("output").inner_text() == "60 of 300 rows"


def test_a_transcript_is_shown_whole_at_any_width(browsing):
    for width in 1920, 360:
        browsing.set_viewport_size({"width": width, "height": 900})
        box = browsing.get_by_text("Reply 0 begins").bounding_box()
        assert min(width - 40, 900) < box["width"] <= width - box["x"]
        assert browsing.locator(".entries").evaluate("list => list.scrollWidth <= list.clientWidth")


@needs_pdftotext
def test_the_first_hundred_filtered_transcripts_are_printed_across_the_page(browsing):
    browsing.get_by_role("searchbox").fill("success=no")
    text = "".join(sheets := printed(browsing))
    assert (text.count(" begins."), "Reply 0 " in text, "200 of 300" in text) == (100, False, True)
    assert len(sheets) < 15


@pytest.fixture(scope="module")
def bent(tmp_path_factory):
    """A real study with two patients too many, and three amendments after the results."""
    study = Workspace(tmp_path_factory.mktemp("bent"), SLEEP)
    study.cli("freeze")
    study.add(sleep_rows([*FIRST, 0, 0], [*SECOND, -9, -8]))
    study.result()
    edits = {"  Better:": "  Helps:", "  Equivalent: gain within ±0.5\n": "", "Two sop": "Two Sop"}
    for old, new in edits.items():
        study.edit(old, new)
        study.cli("amend", "--reason", "A reviewer asked.")
    study.cli("bundle")
    return study


def cards(page, study):
    page.goto((study.reports / "report.html").as_uri())
    return page.locator("#deviations .card").all_inner_texts()


def test_a_renamed_and_a_dropped_verdict_are_named_and_a_typo_gets_no_credit(page, bent):
    renamed, dropped, typo, _ = cards(page, bent)
    assert "Better would be renamed Helps and still be confirmed" in renamed
    assert "Equivalent would be dropped" in dropped
    assert "renamed" not in dropped
    assert "only the wording" in typo
    assert "would" not in typo
    assert "drops or renames Better and Equivalent" in page.locator("#temper").inner_text()


def test_another_reading_is_given_with_its_numbers_and_the_headlines(page, bent):
    # R: t.test(c(gain, -9, -8), conf.level = 0.9) gives -0.1 [-2.22, 2.02].
    numbers = "(−0.1, 90% CI −2.2 to 2.0; as reported, 1.58, 90% CI 0.87 to 2.29)"
    assert numbers in cards(page, bent)[-1]
    assert numbers in page.locator("#verdicts").inner_text()


def test_a_sample_past_its_plan_is_counted_alike_everywhere(page, bent):
    assert "has 12 patients, where 10 were planned" in cards(page, bent)[-1]
    assert "the first 10 patients (12 collected)" in page.locator(".studied").inner_text()
    assert "Of 24 rows read, 20 are analysed" in page.locator(".trust").inner_text()
    assert "24 rows, 12 patients" in page.locator("#data figure").text_content()


def test_a_report_from_a_bundle_has_no_link_to_an_index(page, bent, tmp_path):
    with ZipFile(bent.root / "study.bundle.zip") as archive:
        archive.extractall(tmp_path)
    page.goto((tmp_path / "reports/study/report.html").as_uri())
    assert page.locator("header a").count() == 0


def test_a_short_sample_gets_no_tick_and_a_cut_ledger_no_early_date(page, draft):
    draft.cli("freeze")
    draft.add(sleep_rows(FIRST[:9], SECOND[:9]))
    draft.cli("report")
    assert "Both verdicts use the 9 patients" in cards(page, draft)[0]
    assert "9 patients of 10 planned" in page.locator(".studied").inner_text()
    assert "left out" not in page.locator(".first, .trust").last.inner_text()
    without_the_look = draft.ledger.read_text().splitlines(True)[:-1]
    draft.ledger.write_text("".join(without_the_look))
    draft.cli("report")
    (broken,) = cards(page, draft)
    assert "after results were seen" in broken
    assert "10 patients planned" in page.locator(".studied").inner_text()


def test_neither_markup_nor_an_override_runs_or_loads_anything(page, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/overview.html").write_text(
        "<script>document.title = 'ran'</script><img src='local.svg'>"
    )
    (tmp_path / "local.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    loaded, dialogs = [], []
    page.on("requestfinished", lambda request: loaded.append(request.url))
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    address = render(full(MARKUP), tmp_path, overrides=tmp_path / "own").as_uri()
    page.goto(address)
    assert page.title().startswith("Does practice help?<script>")
    assert (loaded, dialogs) == ([address], [])
