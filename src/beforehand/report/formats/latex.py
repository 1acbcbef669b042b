"""Text and tables in LaTeX, for pdflatex with booktabs, longtable and, for citations, natbib."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from beforehand.report.document import Block, Exhibit, Heading, Paragraph
from beforehand.report.drawing import Drawing
from beforehand.report.inline import Span, Text, italic, pieces

BIBTEX_PREFIX = "beforehand:"
"""It keeps the keys apart from those of the user's own bibliography."""
_MATHS = {
    "−": "-", "±": r"\pm", "×": r"\times", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq",
    "≈": r"\approx", "→": r"\rightarrow", "∞": r"\infty", "·": r"\cdot", "µ": r"\mu", "²": "^2",
    "<": "<", ">": ">", "|": "|",
}  # fmt: skip
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_SYMBOLS = {
    **{sign: "\\" + sign for sign in "#$%&{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line break, these would be its options
    **{sign: rf"\ensuremath{{{command}}}" for sign, command in _MATHS.items()},
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "_": r"\_\allowbreak{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}", "-": "-{}",
}  # fmt: skip
# What pdflatex sets as it stands, in any font encoding.
_SETTABLE = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿāćČčěğıŁłńňőŒœřśşŠšůűźżŽž–—‘’“”…°§]")
_LONG_WORD = re.compile(r"(\S{24,})")  # a hash or a path, which may break anywhere
_UNSAFE_IN_KEY = re.compile(r"[^\w\[\].,=:/() -]|(?<= ) ")

_PREAMBLE = r"""% \beforehand{STUDY}{KEY} is one of a study's numbers. A wrong key is an error.
\providecommand{\beforehand}[2]{\ifcsname beforehand/\detokenize{#1/#2}\endcsname
  \csname beforehand/\detokenize{#1/#2}\expandafter\endcsname
  \else\errmessage{Study \detokenize{#1} has no number \detokenize{#2}}\fi}
\providecommand{\beforehanddefine}[3]{%
  \expandafter\gdef\csname beforehand/\detokenize{#1/#2}\endcsname{#3}}
% pdflatex shows a character that it cannot set by its code; XeLaTeX and LuaLaTeX use the font's.
\providecommand{\beforehandchar}[2]{\ifdefined\Umathcode#2\else[U+#1]\fi}
"""


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return rf"\ensuremath{{\{name.capitalize() if character.isupper() else name.lower()}}}"
    if _SETTABLE.match(character):
        return character
    if character.isprintable():
        return rf"\beforehandchar{{{ord(character):04X}}}{{{character}}}"
    return " "


def _escaped(text: str) -> str:
    parts = ["".join(map(_character, part)) for part in _LONG_WORD.split(text)]
    parts[1::2] = [
        r"\allowbreak{}".join(map(_character, word)) for word in _LONG_WORD.findall(text)
    ]
    # Only a run of hyphens needs breaking up, or it would become a dash.
    return re.sub(r"-\{\}(?!-)", "-", "".join(parts))


def _key(name: str) -> str:
    """Escape a name for use as a macro's key, so that distinct names stay distinct."""
    return _UNSAFE_IN_KEY.sub(lambda sign: f"+{ord(sign[0]):X}+", name)


def macros(study: str, numbers: Mapping[str, str]) -> str:
    return _PREAMBLE + "".join(
        f"\\beforehanddefine{{{_key(study)}}}{{{_key(key)}}}{{{_escaped(text)}}}\n"
        for key, text in numbers.items()
    )


def to_latex(text: Text, study: str) -> str:
    """Escape text for LaTeX. A number that has a key is written as a call of its macro."""
    return "".join(_escaped(p) if isinstance(p, str) else _span(p, study) for p in pieces(text))


def _span(span: Span, study: str) -> str:
    if span.role == "number" and span.key:
        return rf"\beforehand{{{_key(study)}}}{{{_key(span.key)}}}"
    if span.role == "citation":
        keys = ",".join(BIBTEX_PREFIX + key for key in span.key.split(","))
        return rf"\citep{{{keys}}}"
    if span.role == "pointer":  # it is left out of a paper that does not input its exhibit
        kind, _, name = span.key.partition(":")
        label, rest = _label(study, name, kind), _escaped(span.rest)
        return rf"\ifcsname r@{label}\endcsname {kind}~\ref{{{label}}} {rest}\fi{{}}"
    text = _escaped(span.text)
    wrappers = {
        "subscript": rf"\textsubscript{{{text}}}",
        "italic": rf"\textit{{{text}}}",
        "code": rf"\texttt{{{text}}}",
        "strong": rf"\textbf{{{text}}}",
        "aside": f" ({text})",
    }
    return wrappers.get(span.role, text)


def blocks_to_latex(blocks: Iterable[Block], study: str) -> str:
    """Write headings and paragraphs."""
    return "\n".join(
        rf"\paragraph{{{to_latex(block.text, study)}.}}"
        if isinstance(block, Heading)
        else to_latex(block.text, study) + "\n"
        for block in blocks
        if isinstance(block, Heading | Paragraph)
    )


def _label(study: str, name: str, kind: str = "Table") -> str:
    label = f"{kind[:3].lower()}:{_key(study)}-{_key(name.lower()).replace(' ', '-')}"
    return re.sub(r"[^ -~]", lambda sign: f"+{ord(sign[0]):X}+", label)


def table_to_latex(exhibit: Exhibit, study: str) -> str:
    """Write a table as a longtable, with its note beneath."""
    table = exhibit.table

    def line(cells: Sequence[Text | Drawing]) -> str:
        texts = (to_latex(cell, study) for cell in cells if not isinstance(cell, Drawing))
        return " & ".join(rf"\raggedright\hspace{{0pt}}{t}" for t in texts) + r" \tabularnewline"

    columns = "".join(
        rf"p{{\dimexpr{share:.3f}\linewidth-2\tabcolsep-0.2pt\relax}}" for share in exhibit.shares
    )
    head = [r"\toprule", line(exhibit.headings), r"\midrule"]
    note = to_latex(exhibit.note and (italic("Note."), " ", exhibit.note), study)
    lines = [
        r"{\small",
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{to_latex(exhibit.title, study)}}}\label{{{_label(study, table.name)}}}\\",
        *head,
        r"\endfirsthead",
        *head,
        r"\endhead",
        r"\bottomrule",
        r"\endfoot",
        *(line(row) + r"\addlinespace[0.3em]" for row in table.rows),
        r"\end{longtable}" + rf"\vspace{{-0.8em}}\noindent {note}\par" * bool(note) + "}",
    ]
    return "\n".join(lines) + "\n"


def figure_to_latex(name: str, title: str, note: str, study: str) -> str:
    """Write a figure that is no wider than the text. Its file is `figures/NAME.pdf`."""
    caption = to_latex(f"{title}. {note}".strip(), study)
    return (
        "\\begin{figure}[htbp]\\centering\n"
        rf"\includegraphics[width=0.9\linewidth,height=0.8\textheight,keepaspectratio]{{figures/{name}}}"
        f"\n\\caption{{{caption}}}\\label{{{_label(study, name, 'Figure')}}}\n\\end{{figure}}\n"
    )
