import io
import re
import shutil
import subprocess
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import docx
import matplotlib
import pytest
from matplotlib.ft2font import FT2Font
from pypdf import PdfReader

from beforehand.planning.power.results import Power
from beforehand.report.drawing import Drawing, Label, Mark
from beforehand.report.exports import export, forms, manuscript, power_svg, references
from beforehand.report.formats import figure_files as figure_files_module
from beforehand.report.formats.figure_files import FigureFile
from beforehand.report.formats.latex import to_latex
from tests.report.examples import MARKUP, estimand, frozen, full

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="pdflatex or pdftotext is not on the PATH",
)


def compiled(folder, result, extra="", *, bibliography=False):
    paper = manuscript.Manuscript(result)
    (folder / "figures").mkdir()
    for figure in paper.figures:
        pdf = FigureFile(figure.drawings).converted("pdf")
        (folder / "figures" / f"{figure.name}.pdf").write_bytes(pdf)
    for name, text in paper.files().items():
        (folder / name).write_text(
            text.replace(r"\end{document}", extra + r"\end{document}"), "utf-8"
        )
    call = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "example"]
    for command in [call, *[["bibtex", "example"], call, call] * bibliography]:
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    text = subprocess.check_output(["pdftotext", "example.pdf", "-"], cwd=folder, encoding="utf-8")
    return "".join(text.split())


def test_before_data_the_registry_forms_are_ready_with_the_hash(tmp_path):
    osf, aspredicted = (path.read_text("utf-8") for path in export(frozen(), tmp_path))
    assert "or hypotheses\n" + "-" * 32 + "\n- Helps (Practice helps): gain > 0" in osf
    assert "Description\n-----------\nWe expect so.\n" in osf
    assert "Randomization\n-------------\n[The contract does not say" in osf
    assert "7. Sample Size\n--------------\nThe plan is 40 items." in aspredicted
    assert all("ab" * 32 in form and "holds no data" in form for form in (osf, aspredicted))


def test_each_figure_is_exported_as_svg_and_pdf_whatever_its_labels_say(tmp_path, recwarn):
    result = frozen(MARKUP, estimands=full(MARKUP).estimands)
    names = {path.name for path in export(result, tmp_path) if path.parent.name == "figures"}
    assert names == {
        f"{n}.{kind}" for n in ("estimates", "delta", "rate") for kind in ("svg", "pdf")
    }
    assert (tmp_path / "figures/rate.pdf").read_bytes().startswith(b"%PDF-1.4")
    assert ElementTree.parse(tmp_path / "figures/delta.svg").getroot().tag.endswith("svg")
    assert not recwarn.list


def test_the_same_figure_gives_the_same_bytes():
    power = Power.model_validate(full().power)
    assert power_svg(power) == power_svg(power)
    drawings = [Drawing("", 40, [Label(0, 20, "x")])]
    pdf = FigureFile(drawings).converted("pdf")
    assert pdf == FigureFile(drawings).converted("pdf")
    assert b"CreationDate" not in pdf


def test_a_figure_file_holds_its_labels_whole_and_as_text_and_names_no_unit():
    label = Label(0, 20, "W" * 20 + '<&\x00\ufffe#read("x")', "end")
    file = FigureFile([Drawing("Gains", 40, [label, Mark(0.5, 20, "text", tip="P017")])])
    svg = ElementTree.fromstring(file.svg())
    assert list(svg.itertext()) == ["Gains", "W" * 20 + '<&  #read("x")']
    assert float(svg.get("viewBox").split()[0]) < -20 * 10  # each W is over ten pixels wide
    (page,) = PdfReader(io.BytesIO(file.converted("pdf"))).pages
    assert page.extract_text().split() == ["W" * 20 + "<&", '#read("x")']


def test_the_latex_quotes_estimates_only_through_macros():
    files = manuscript.files(frozen(estimands=full().estimands, verdicts=full().verdicts))
    assert r"\beforehanddefine{practice}{gain.low}{0.60}" in files["numbers.tex"]
    assert r"\beforehand{practice}{Helps.2.high}" in files["results.tex"]
    assert not re.search(r"0\.60|1\.40|0\.4996", files["results.tex"] + files["estimates.tex"])


@needs_latex
def test_the_latex_compiles_with_its_numbers_and_markup_stays_text(tmp_path):
    every_sign = to_latex("".join(map(chr, [*range(0x400), *range(0x2000, 0x2300), 0x1F600])), "")
    text = compiled(
        tmp_path, full(MARKUP), r"Got \beforehand{practice}{delta[self].high}. " + every_sign
    )
    assert "1.00,90%CI[0.60,1.40]" in text
    assert "Got0.90." in text
    assert r"\input{/none}%" in text
    assert "[U+4E2D]" in text


@needs_latex
def test_a_mistyped_key_stops_latex_rather_than_leave_a_gap(tmp_path):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        compiled(tmp_path, full(), r"\beforehand{practice}{gian.low}")
    assert b"Study practice has no number gian.low" in failure.value.stdout


@needs_latex
def test_every_work_compiles_in_the_bibliography_and_the_method_cites_its_own(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(references, "cited_in", lambda _: list(references.works().values()))
    fields = {"method": "Welch's t", "references": ("Bell and McCaffrey (2002)",)}
    result = frozen(estimands={"gain": estimand("gain", 0.6, 1.4, **fields)})
    text = compiled(tmp_path, result, r"\nocite{*}", bibliography=True)
    assert "(BellandMcCaffrey,2002)" in text
    assert "Table1givestheregisteredestimates" in text
    assert "LoRA:Low-rank" in text
    assert not re.search(r"\?\?|\(\?\)|U\+", text)
    assert "Warning" not in (tmp_path / "example.blg").read_text()


@needs_latex
def test_a_paper_that_inputs_only_what_the_first_release_wrote_still_compiles(
    tmp_path, monkeypatch
):
    paper = r"\documentclass{article}\usepackage{booktabs,longtable}\input{numbers}\begin{document}"
    paper += r"\input{results}\input{estimates}\input{deviations}\end{document}"
    monkeypatch.setattr(manuscript, "_EXAMPLE", paper)
    keys = "gain.units gain.level gain.posterior.mean Helps.status Helps.probability Helps.2.level"
    keys += " Helps.2.below Helps.2.smallest room[self].1.value table:data.rows deviations hash"
    text = compiled(
        tmp_path, full(), "".join(rf"\beforehand{{practice}}{{{k}}}" for k in keys.split())
    )
    assert "4090%1.00confirmed.93" in text
    assert "??" not in text


OSF_HEADINGS = """\
Metadata: Title; Description
Overview: Research questions or hypotheses; Foreknowledge of data or evidence; Explanation of \
foreknowledge and managing unintended influences
Research Design: Study type; Intention for causal interpretation; Blinding of experimental \
treatments; Additional blinding during research or analysis; Study design; Randomization
Sampling: Data collection procedures; Sample size; Sample size rationale; Starting and \
stopping rules
Variables: Manipulated variables; Measured variables; Indices
Analysis Plan: Statistical models; Transformations; Inference criteria; Data inclusion and \
exclusion; Missing data; Other planned analysis
Other: Context and additional information"""


def test_the_osf_form_has_the_headings_of_the_current_schema_in_order():
    headings = re.findall(r"(?m)^(.+)\n[-=]{5,}$", forms.osf(frozen()))
    assert headings == re.split(r": |; |\n", OSF_HEADINGS)


@pytest.mark.parametrize(
    ("record", "answer", "explanation"),
    [
        ({}, "[No data are on record. If none exist elsewhere", "holds no data yet"),
        ({"attempts": full().attempts[:1]}, "[No data are on record.", "holds 1 pilot"),
        ({"attempts": full().attempts}, "[Data are on the record", "frozen before that"),
        (dict(full()), "Analyses in this plan have been conducted already.", "A bound was lowered"),
    ],
)
def test_foreknowledge_is_answered_only_where_the_record_proves_it(record, answer, explanation):
    _, chosen, explained, _ = re.split(
        r"(?:evidence|influences)\n-+\n|Research Design", forms.osf(frozen(**record))
    )
    assert chosen.startswith(answer)
    assert explanation in explained
    assert "The record cannot know that" in explained


def test_the_word_file_has_real_tables_italics_and_figures_and_users_text_stays_text():
    mark = MARKUP + "\x00\ufffe</w:t>"
    image = FigureFile([Drawing("", 40, [Label(0, 20, "x")])]).converted("png")
    made = manuscript.Manuscript(full(mark)).docx([("A Title", image, "A note.")])
    document = docx.Document(io.BytesIO(made))
    paragraphs = {each.text: each for each in document.paragraphs}
    assert paragraphs["Results"].style.name == "Heading 1"
    assert "<script>alert(1)</script>" in (text := " ".join(paragraphs))
    assert "</w:t>" in text
    assert not re.search("[\x00-\x1f]", text)
    estimates = document.tables[0].rows
    assert [cell.text for cell in estimates[1].cells][1:3] == ["1.00", "[0.60, 1.40]"]
    assert len(document.inline_shapes) == 1
    assert {entry.date_time for entry in zipfile.ZipFile(io.BytesIO(made)).infolist()} == {
        (1980, 1, 1, 0, 0, 0)
    }
    assert made == manuscript.Manuscript(full(mark)).docx([("A Title", image, "A note.")])


def test_a_figure_takes_a_missing_character_from_another_font_or_says_so(monkeypatch, capsys):
    # Matplotlib ships STIX, which has this hiragana. DejaVu Sans does not.
    stix = str(Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf"))
    monkeypatch.setattr(figure_files_module, "_system_fonts", lambda: [FT2Font(stix)])
    figure_files_module._glyph.cache_clear()
    pdf = FigureFile([Drawing("", 40, [Label(0, 20, "effect の中")])]).converted("pdf")
    figure_files_module._glyph.cache_clear()
    assert b"DejaVuSans" in pdf
    assert b"STIXGeneral" in pdf
    assert capsys.readouterr().err.count("No installed font has “中”") == 1
