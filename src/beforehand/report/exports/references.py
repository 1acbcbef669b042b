"""The works that methods cite, as citations in text, an APA reference list and BibTeX."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from beforehand.report.formats.latex import BIBTEX_PREFIX, to_latex
from beforehand.report.inline import Span, Text, italic, join, pieces, replaced
from beforehand.values import Value

_NAMES = r"(?P<first>[A-Z][\w-]+)(?:, [A-Z][\w-]+)*(?: and [A-Z][\w-]+| et al\.)?"
CITATION = re.compile(rf"{_NAMES}(?:'s)?(?:, | \()(?P<year>(?:18|19|20)\d\d)\b")
"""As the methods write one: "Lan and DeMets (1983)", "Robbins's (1970)" or "Hall, 1992"."""
_CITING = re.compile(rf"(?P<named>{_NAMES}'s )\((?P<year>\d{{4}})\)| \((?P<list>[^()]+, \d{{4}})\)")


class Work(Value):
    """An entry of references.toml."""

    key: str
    authors: tuple[str, ...]
    title: str
    journal: str = ""
    book: str = ""
    arxiv: str = ""
    publisher: str = ""
    volume: str = ""
    number: str = ""
    pages: str = ""
    doi: str = ""

    @property
    def year(self) -> str:
        return self.key[-4:]

    @property
    def in_text(self) -> str:
        """Its authors as APA cites them, such as "Bell & McCaffrey" or "Bates et al."."""
        surnames = [author.partition(",")[0] for author in self.authors]
        return f"{surnames[0]} et al." if surnames[2:] else " & ".join(surnames)


@cache
def works() -> dict[str, Work]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {key: Work(key=key, **fields) for key, fields in entries.items()}


def work_of(citation: re.Match[str] | None) -> Work | None:
    """Look up a match of `CITATION`."""
    if not citation:
        return None
    return works().get(citation["first"].lower().replace("-", "") + citation["year"])


def with_citations(text: Text) -> Text:
    """Mark the citations in one of Beforehand's own sentences, and put them in APA's form."""
    return replaced(text, _CITING, _citation)


def _citation(found: re.Match[str]) -> Text:
    if not found["list"]:
        work = work_of(found)
        return (found["named"], Span("citation", f"({work.year})", work.key)) if work else found[0]
    rest, cited = _split(found)
    years: dict[str, list[str]] = {}
    for work in cited:
        years.setdefault(work.in_text, []).append(work.year)
    listed = "; ".join(", ".join([authors, *own]) for authors, own in years.items())
    keys = ",".join(work.key for work in cited)
    return (rest, " ", Span("citation", f"({listed})", keys)) if cited else rest


def _split(found: re.Match[str]) -> tuple[str, list[Work]]:
    """Part a parenthesis into its other words, such as "10,000 resamples", and its works."""
    items = {item: work_of(CITATION.fullmatch(item)) for item in found["list"].split("; ")}
    if not (cited := {work for work in items.values() if work}):
        return found[0], []
    rest = "".join(f" with {item}" for item, work in items.items() if not work)
    return rest, _in_order(cited)


def _in_order(cited: Iterable[Work]) -> list[Work]:
    return sorted(cited, key=lambda work: ([name.lower() for name in work.authors], work.year))


def cited_in(text: Text) -> list[Work]:
    """List the works that some text cites, in the order of a reference list."""
    spans = (p for p in pieces(text) if isinstance(p, Span) and p.role == "citation")
    return _in_order({works()[key] for span in spans for key in span.key.split(",")})


def apa_reference(work: Work) -> Text:
    *others, last = work.authors
    authors = f"{', '.join(others)}, & {last}" if others else last
    stop = "" if work.title.endswith("?") else "."
    source: Text
    if work.journal:
        issue = f"({work.number})" * bool(work.number) + f", {work.pages}" * bool(work.pages)
        source = f"{work.title}{stop} ", italic(f"{work.journal}, {work.volume}"), f"{issue}."
    elif work.book:
        pages = f" (pp. {work.pages})" * bool(work.pages)
        source = f"{work.title}{stop} In ", italic(work.book), f"{pages}."
    else:
        source = italic(work.title), stop
    publisher = "arXiv" if work.arxiv else work.publisher
    link = f"https://doi.org/{work.doi}" if work.doi else ""
    link = f"https://arxiv.org/abs/{work.arxiv}" if work.arxiv else link
    lead = f"{authors.removesuffix('.')}. ({work.year})."
    return join([lead, source, publisher and f"{publisher}.", link and Span("link", link)])


def bibtex(cited: Iterable[Work]) -> str:
    return "\n".join("".join(_entry(work)) for work in cited) or "% Nothing is cited.\n"


def _entry(work: Work) -> Iterator[str]:
    kinds = {"article": work.journal, "inproceedings": work.book, "misc": work.arxiv, "book": True}
    yield f"@{next(kind for kind, due in kinds.items() if due)}{{{BIBTEX_PREFIX}{work.key},\n"
    # Braces keep a title's capitals. APA's own styles set a title as it is given.
    title = to_latex(work.title, "")
    fields = {
        "author": " and ".join(work.authors),
        "year": work.year,
        "title": re.sub(r"(?<=.)\b\w*[A-Z]\w*|^\w+[A-Z]\w*", r"{\g<0>}", title),
        "journal": to_latex(work.journal, ""),
        "booktitle": to_latex(work.book, ""),
        "howpublished": work.arxiv and f"arXiv:{work.arxiv}",
        "publisher": to_latex(work.publisher, ""),
        "volume": work.volume,
        "number": work.number.replace("–", "--"),
        "pages": work.pages.replace("–", "--"),
        "doi": work.doi,
    }
    yield from (f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    yield "}\n"
