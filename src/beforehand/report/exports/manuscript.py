"""A paper's text, references and tables in each format, and every number that it may quote."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from beforehand.analysis.results import ClauseResult, Estimate, Standard
from beforehand.contract import Plan, resolve
from beforehand.report import wording
from beforehand.report.document import Block, Exhibit, Heading, Paragraph, TableBlock
from beforehand.report.drawing import Drawing
from beforehand.report.exports import apa, references
from beforehand.report.exports.figures import paper_figures
from beforehand.report.exports.method_section import (
    method_section,
    supplementary_method,
    table_count,
)
from beforehand.report.exports.results_section import ResultsSection, probability
from beforehand.report.exports.tables import MAIN_FILES, SUPPLEMENT_FILES, PaperTable, Tables
from beforehand.report.formats import latex
from beforehand.report.formats.markdown import blocks_to_markdown, exhibit_to_markdown
from beforehand.report.inline import Span, Text, pieces, strong
from beforehand.report.numbers import (
    at_least,
    exact,
    joint_statistic,
    level,
    number,
    odds,
    rounded_posterior,
)
from beforehand.report.sections.descriptives import DescribedGroups, group_numbers
from beforehand.report.sections.verdicts import half_width
from beforehand.report.wording.methods import precision, standard_numbers
from beforehand.result import Result

_EXAMPLE = r"""% Compile this to see the pieces, then copy the lines that you need into your paper:
% pdflatex example, bibtex example, and pdflatex example twice more.
\documentclass{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{booktabs,longtable,graphicx}
\usepackage[round]{natbib}
\input{numbers}
\begin{document}
\section*{Method}
\input{methods}
\section*{Results}
\input{results}
"""
_SUPPLEMENT = r"""\clearpage
\section*{Supplement}
\setcounter{table}{0}\renewcommand{\thetable}{S\arabic{table}}
\input{supplement}
"""
_BIBLIOGRAPHY = "\\bibliographystyle{apalike}\n\\bibliography{methods}\n"
_IN_SUPPLEMENT = "The supplement gives all the registered analyses in full."
_NONE = "% There are none.\n"
_COUNTS = ("units", "rows", "units_read", "rows_read")


class Manuscript:
    """A study's paper and its supplement, made once and then set in each format."""

    def __init__(self, result: Result) -> None:
        self._result, self._plan = result, resolve(result.contract)
        groups = DescribedGroups(result, self._plan)
        tables = Tables(result, self._plan, groups)
        main, others = tables.main(), tables.supplement()
        self.figures = paper_figures(result, self._plan, groups)
        self._tables, self._other_tables = _numbered(main, ""), _numbered(others, "S")
        self._files: dict[str, list[Exhibit]] = {n: [] for n in (*MAIN_FILES, *SUPPLEMENT_FILES)}
        for table, exhibit in zip(main + others, self._tables + self._other_tables, strict=True):
            self._files[table.file].append(exhibit)
        self._main_files = dict.fromkeys([*MAIN_FILES, *(table.file for table in main)])
        of_samples, of_results = self._pointers(main)
        self._supplement = supplementary_method(result)
        of_results[""].append(_IN_SUPPLEMENT * bool(others))
        self._method = method_section(result, self._plan, of_samples)
        self._results = ResultsSection(result, self._plan, groups, of_results).blocks()
        if result.watermark:
            for part in (self._method, self._results, self._supplement):
                part.insert(0, Paragraph(strong(result.watermark)))

    def _pointers(
        self, tables: Sequence[PaperTable]
    ) -> tuple[dict[str, dict[str, Text]], dict[str, list[Text]]]:
        """APA style has the text mention each table and figure. These are the sentences."""
        of_samples: dict[str, dict[str, Text]] = defaultdict(dict)
        of_results: dict[str, list[Text]] = defaultdict(list)
        for place, table in enumerate(tables, 1):
            said = pointer("Table", place, table.table.name, f"gives {table.subject}.")
            if table.file == "participants":
                of_samples[table.follows]["described"] = said
            else:
                of_results[table.follows].append(said)
        for place, figure in enumerate(self.figures, 1):
            said = pointer("Figure", place, figure.name, f"shows {figure.subject}.")
            if figure.name.startswith("participants"):
                of_samples[figure.follows]["flow"] = said
            else:
                of_results[figure.follows].append(said)
        return of_samples, of_results

    def numbers(self) -> dict[str, str]:
        """Map each LaTeX macro's key to its number, as text."""
        contents = [table.content for table in (*self._tables, *self._other_tables)]
        notes = tuple(table.note for table in self._tables)
        printed = tuple(_texts([*self._method, *self._results, *self._supplement, *contents]))
        return _numbers(self._result, self._plan, (notes, printed))

    def files(self) -> dict[str, str]:
        """The Markdown, LaTeX and BibTeX files, by name."""
        study = self._result.study
        cited = references.cited_in(tuple(_texts([*self._method, *self._supplement])))
        main, others = (
            "".join(f"\\input{{{name}}}\n" for name in names)
            for names in (self._main_files, [n for n in self._files if n not in self._main_files])
        )
        drawn = "".join(latex.figure_to_latex(f.name, f.title, f.note, study) for f in self.figures)
        ending = _BIBLIOGRAPHY * bool(cited) + "\\end{document}\n"
        return {
            "methods.md": _markdown("Method", self._method, ()),
            "results.md": _markdown("Results", self._results, self._tables),
            "supplement.md": _markdown("Supplement", self._supplement, self._other_tables),
            "methods.tex": latex.blocks_to_latex(self._method, study),
            "methods.bib": references.bibtex(cited),
            "results.tex": latex.blocks_to_latex(self._results, study),
            "supplement.tex": latex.blocks_to_latex(self._supplement, study),
            "figures.tex": drawn or _NONE,
            "numbers.tex": latex.macros(study, self.numbers()),
            **{
                f"{name}.tex": "".join(latex.table_to_latex(each, study) for each in group) or _NONE
                for name, group in self._files.items()
            },
            "example.tex": f"{_EXAMPLE}{main}\\input{{figures}}\n{_SUPPLEMENT}{others}{ending}",
        }

    def docx(self, figures: Sequence[tuple[str, bytes, str]]) -> bytes:
        """The paper's Word file. Each figure is a title, a PNG image and a note."""
        sections = {"Method": self._method, "Results": self._results}
        return self._docx(sections, self._tables, figures, "")

    def supplement_docx(self, figures: Sequence[tuple[str, bytes, str]]) -> bytes:
        return self._docx({"Supplement": self._supplement}, self._other_tables, figures, "S")

    def _docx(
        self,
        sections: Mapping[str, Sequence[Block]],
        tables: Sequence[Exhibit],
        figures: Sequence[tuple[str, bytes, str]],
        prefix: str,
    ) -> bytes:
        from beforehand.report.formats.word import docx_file  # it loads python-docx

        drawn = (Exhibit(f"Figure {prefix}{n}", *each) for n, each in enumerate(figures, 1))
        listed = _references([block for blocks in sections.values() for block in blocks])
        title, watermark = self._result.contract.title, self._result.watermark
        return docx_file(title, sections, listed, [*tables, *drawn], header=watermark)


def _numbered(tables: Sequence[PaperTable], prefix: str) -> list[Exhibit]:
    return [
        Exhibit(f"Table {prefix}{place}", each.title, each.table, each.note)
        for place, each in enumerate(tables, 1)
    ]


def pointer(kind: str, place: int, name: str, rest: str) -> Span:
    return Span("pointer", f"{kind} {place} {rest}", f"{kind}:{name}", rest)


def _references(blocks: Sequence[Block]) -> list[Text]:
    return [*map(references.apa_reference, references.cited_in(tuple(_texts(blocks))))]


def _markdown(title: str, blocks: Sequence[Block], tables: Sequence[Exhibit]) -> str:
    listed = blocks_to_markdown(map(Paragraph, _references(blocks)))
    parts = [f"## {title}", blocks_to_markdown(blocks), *map(exhibit_to_markdown, tables)]
    return "\n\n".join(filter(None, [*parts, listed and "## References", listed])) + "\n"


def files(result: Result) -> dict[str, str]:
    return Manuscript(result).files()


def _texts(blocks: Sequence[Block | bytes]) -> Iterator[Text]:
    for block in blocks:
        if isinstance(block, Paragraph | Heading):
            yield block.text
        elif isinstance(block, TableBlock):
            yield from (c for row in block.rows for c in row if not isinstance(c, Drawing))


def _numbers(result: Result, plan: Plan, printed: Text) -> dict[str, str]:
    """Map each macro's key to its number: those in the `printed` text, and the rest."""
    spans = (piece for piece in pieces((*_every(result, plan), printed)) if isinstance(piece, Span))
    return {span.key: span.text for span in spans if span.role == "number" and span.key}


def _keyed(key: str, text: str) -> Span:
    return Span("number", text, key)


def _every(result: Result, plan: Plan) -> Iterator[Text]:
    yield _keyed("deviations", str(len(result.deviations)))
    yield _keyed("hash", result.analysed_version.digest)
    yield from (table_count(result, table, what) for table in result.flows for what in _COUNTS)
    yield from (tuple(own.values()) for own in group_numbers(result.descriptives))
    quantities = {clause.subject: clause.quantity for clause in plan.verdict_clauses}
    quantities |= {name: estimand.quantity for name, estimand in plan.estimands.items()}
    bounds = wording.bounds_on(result)
    for name, found in result.estimands.items():
        yield _estimate(found, bounds[name], name, apa.symbol_of(quantities.get(name)))
        yield _keyed(f"{name}.method", found.method), _keyed(f"{name}.units", f"{found.units:,}")
        yield _standard(found.standard, found, bounds[name], name)
        if summary := found.posterior:
            parts = zip(("mean", "low", "high"), rounded_posterior(summary), strict=True)
            yield from (_keyed(f"{name}.posterior.{part}", text) for part, text in parts)
    for name, verdict in result.verdicts.items():
        yield _keyed(f"{name}.status", wording.status_words(verdict))
        if verdict.bootstrap_status:
            yield _keyed(f"{name}.bootstrap", wording.words(verdict.bootstrap_status))
        if verdict.factor and verdict.bayes_factor:
            yield _keyed(f"{name}.factor", odds(verdict.bayes_factor, verdict.factor.threshold))
        if verdict.probability is not None:
            yield probability(name, verdict)
        for place, clause in enumerate(verdict.clauses, 1):
            symbol = apa.symbol_of(quantities.get(clause.subject))
            if size := result.effect_sizes.get(clause.subject):
                yield apa.effect_size(size, f"{name}.{place}")
            yield from _clause(clause, f"{name}.{place}", symbol)
    for name, gate in result.gates.items():
        for place, check in enumerate(gate.checks, 1):
            yield _keyed(f"{name}.{place}.value", number(check.value, (check.above, check.below)))
            if check.interval:
                yield apa.estimate(
                    check.interval, [check.above, check.below], f"{name}.{place}", ""
                )
    for name, model in result.models.items():
        for term, test in model.tests.items():
            yield _keyed(f"model:{name}[{term}].test", joint_statistic(test))
        for term, test in model.standard_tests.items():
            yield _keyed(f"model:{name}[{term}].standard.test", joint_statistic(test))
            yield apa.APA.p(test.p_value, None, f"model:{name}[{term}].standard.test.p")
        for term, each in model.coefficients.items():
            yield _standard(each.standard, each, [], f"model:{name}[{term}]")


def _standard(
    standard: Standard | None, beside: Estimate, bounds: list[float | None], key: str
) -> Text:
    if not standard:
        return ""
    numbers = standard_numbers(standard, beside, bounds, key, apa.APA)
    return numbers, _keyed(f"{key}.standard.method", standard.method)


def _estimate(found: Estimate, bounds: list[float | None], key: str, symbol: Text) -> Text:
    return (
        apa.point_and_limits(found, bounds, key, symbol),
        apa.estimate(found, bounds, key, symbol),
        _keyed(f"{key}.level", level(found.level)),
        precision(found, key, apa.APA),
    )


def _clause(clause: ClauseResult, key: str, symbol: Text) -> Iterator[Text]:
    bounds: list[float | None] = [*wording.bounds_of(clause)]
    if test := clause.interval.test:
        yield _keyed(f"{key}.test", joint_statistic(test))
    else:
        yield _estimate(clause.interval, bounds, key, symbol)
    if clause.truth != "blocked":
        yield apa.clause_tests(clause, key), apa.deciding_p_values(clause, key)
        yield _standard(clause.standard, clause.interval, bounds, key)
        if len(clause.tests) == 2 and clause.p_value is not None:
            yield apa.APA.p(clause.p_value, clause.alpha, f"{key}.p")
    if clause.bootstrap:
        yield apa.point_and_limits(clause.bootstrap, bounds, f"{key}.bootstrap", symbol)
    ends = {"above": clause.above, "below": clause.below}
    yield from (_keyed(f"{key}.{end}", exact(v)) for end, v in ends.items() if v is not None)
    if clause.smallest_bound is not None:
        yield _keyed(f"{key}.smallest", at_least(clause.smallest_bound, half_width(clause)))
