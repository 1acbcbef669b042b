"""Export a study as registry forms, parts of a manuscript and figure files."""

import re
from collections.abc import Sequence, Set
from dataclasses import replace
from pathlib import Path

from beforehand.contract import resolve
from beforehand.planning.power.results import Power
from beforehand.report.deciding_figure import deciding_figure
from beforehand.report.document import figures_in
from beforehand.report.drawing import Drawing
from beforehand.report.exports import forms
from beforehand.report.exports.figures import PaperFigure, paper_figures
from beforehand.report.exports.manuscript import Manuscript
from beforehand.report.formats.figure_files import FigureFile
from beforehand.report.saving import save_export
from beforehand.report.sections import sections
from beforehand.report.sections.descriptives import DescribedGroups
from beforehand.report.sections.power import panels
from beforehand.result import Result

_IN_SUPPLEMENT = ("robustness", "estimates", "models")
"""The report's sections whose figures go in the supplement's Word file, in this order."""
_MOST_IN_SUPPLEMENT = 8
_TALLEST = 1100  # pixels; shrunk to a page, a taller figure could not be read


def export(result: Result, folder: Path, *, posterior: bytes | None = None) -> tuple[Path, ...]:
    """Write the registry forms, the pieces of a paper and the figures, and give their paths."""
    files: dict[str, str | bytes] = {
        "osf.txt": forms.osf(result),
        "aspredicted.txt": forms.aspredicted(result),
    }
    manuscript = Manuscript(result) if result.attempts or result.estimands else None
    own = manuscript.figures if manuscript else []
    others = _report_figures(result, {figure.name for figure in own})
    if manuscript:
        suited = (f for part in _IN_SUPPLEMENT for f in others if f.follows == part)
        short = [each for each in suited if sum(d.height for d in each.drawings) <= _TALLEST]
        files |= manuscript.files()
        files["manuscript.docx"] = manuscript.docx(_for_word(result, own))
        files["supplement.docx"] = manuscript.supplement_docx(
            _for_word(result, short[:_MOST_IN_SUPPLEMENT])
        )
    for name, _, _, drawings, *_ in (*own, *others):
        file = FigureFile(drawings)
        files |= {f"figures/{name}.svg": file.svg(), f"figures/{name}.pdf": file.converted("pdf")}
    if posterior:
        files["posterior.nc"] = posterior
    return save_export(folder, files)


def word_figures(result: Result) -> list[tuple[str, bytes, str]]:
    """Give the title, the PNG image and the note of each figure that goes in the Word file."""
    plan = resolve(result.contract)
    return _for_word(result, paper_figures(result, plan, DescribedGroups(result, plan)))


def _for_word(result: Result, figures: Sequence[PaperFigure]) -> list[tuple[str, bytes, str]]:
    return [(each.title, _image(each.drawings, result.watermark), each.note) for each in figures]


def _image(drawings: Sequence[Drawing], watermark: str) -> bytes:
    """A watermark goes in the image itself, which may be copied without its page."""
    marked = [replace(each, description=watermark or each.description) for each in drawings]
    return FigureFile(marked, titled=bool(watermark)).converted("png")


def power_svg(power: Power) -> bytes:
    """Draw each verdict's chance of each status against the number of units."""
    return FigureFile([panel.drawing for panel in panels(power)], titled=True).svg().encode()


def _report_figures(result: Result, taken: Set[str]) -> list[PaperFigure]:
    """Name the report's figures for their files. The panels of its first screen are one figure."""
    named: dict[str, PaperFigure] = {}
    if (deciding := deciding_figure(result)) and deciding.panels:
        drawings = [panel.drawing for panel in deciding.panels]
        named["conclusion"] = PaperFigure("conclusion", "", deciding.note, drawings)
    for section in sections(result):
        for figure in figures_in(section.blocks):
            stem = re.sub(r"[^a-z0-9]+", "-", figure.name.lower())[:60].strip("-") or "figure"
            name, copies = stem, 1
            while name in named or name in taken:
                copies += 1
                name = f"{stem}-{copies}"
            drawings = [figure.drawing]
            named[name] = PaperFigure(name, figure.title, figure.note, drawings, "", section.id)
    return list(named.values())
