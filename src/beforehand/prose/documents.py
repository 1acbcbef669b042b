"""A document's text, and the check that a quotation or a number really stands in it."""

import logging
import re
import unicodedata
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from beforehand.errors import Refusal, missing_extra

MOST_CHARACTERS = 400_000
_MOST_BYTES = 50_000_000
_SHORTEST_QUOTATION = 6
_PLAIN = str.maketrans("‘’“”−–—", "''\"\"---")
NUMBER = re.compile(r"(?<![\w.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:e-?\d+)?")


@dataclass(frozen=True)
class Document:
    name: str
    text: str

    def quotes(self, quotation: str) -> bool:
        """Whether these words occur, whatever the line breaks, ligatures and kinds of dash."""
        words = _comparable(quotation)
        return len(words) >= _SHORTEST_QUOTATION and words in self._comparable

    @cached_property
    def _comparable(self) -> str:
        return _comparable(self.text)


def read_document(path: Path) -> Document:
    """Read a PDF, a Word file, or any UTF-8 text such as Markdown or LaTeX."""
    if path.stat().st_size > _MOST_BYTES:
        raise Refusal(f"{path} is over {_MOST_BYTES // 10**6} MB, the limit for a document")
    try:
        reader = {".pdf": _pdf_text, ".docx": _word_text}.get(path.suffix.lower())
        text = reader(path) if reader else path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(
            f"{path} is not UTF-8 text, a PDF or a .docx; save it as one of those"
        ) from None
    if path.suffix.lower() == ".tex":
        text = re.sub(r"(?<!\\)%.*", "", text)  # comments are no part of the paper, and not sent
    if not text.strip():
        raise Refusal(f"{path} holds no text; if it is a scan, run OCR on it first")
    if len(text) > MOST_CHARACTERS:
        raise Refusal(f"{path} is over {MOST_CHARACTERS:,} characters; leave out its appendices")
    return Document(path.name, text)


def normalised(text: str) -> str:
    """Put text on one line, with plain quotation marks, dashes and ligatures."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN).split())


def _comparable(text: str) -> str:
    # A hyphen between letters may be a line's end; one before a digit is a sign, and stays.
    unbroken = re.sub(r"(?<=[^\W\d])- ?(?=[^\W\d])", "", normalised(text))
    return unbroken.replace(" ", "")


def _word_text(path: Path) -> str:
    """The body and its tables, with tracked changes accepted. Comments are left out."""
    import docx
    from docx.oxml.ns import qn

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > 4 * _MOST_BYTES:
                raise Refusal(f"{path} is too large once unpacked; leave out its pictures")
        body = docx.Document(str(path)).element.body
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError):  # lxml's is a SyntaxError
        raise Refusal(f"{path} cannot be read as a Word file; save it again as .docx") from None
    runs = "./w:r | ./*[not(self::w:moveFrom)]/w:r"
    paragraphs = body.iter(qn("w:p"))
    return "\n\n".join("".join(run.text for run in each.xpath(runs)) for each in paragraphs)


def _pdf_text(path: Path) -> str:
    try:
        from pypdf import PdfReader
        from pypdf.errors import PyPdfError
    except ImportError:
        raise missing_extra("claude", "Reading a PDF") from None
    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        return "\n\n".join(page.extract_text() for page in PdfReader(path).pages)
    except PyPdfError as error:
        raise Refusal(f"{path} cannot be read as a PDF ({error}); export it again") from None
