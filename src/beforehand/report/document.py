"""The blocks of a document. Sections decide what they say; a format only sets and escapes them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias

from beforehand.report.drawing import Drawing
from beforehand.report.inline import Text, italic, pieces, plain

_LETTERS_A_LINE, _MEASURED_ROWS = 90, 500
_SYMBOLS = ("n", "M", "SD", "Mdn", "SE", "df", "p")


@dataclass(frozen=True)
class Heading:
    kind: ClassVar = "heading"
    text: Text


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar = "paragraph"
    text: Text
    style: Literal["plain", "guide", "caution"] = "plain"
    """A "guide" paragraph tells a newcomer how to read what follows."""


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar = "bullets"
    items: Sequence[Text]


@dataclass(frozen=True)
class TableBlock:
    kind: ClassVar = "table"
    name: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Text | Drawing]]
    """The first cell names the row. A format with no pictures leaves out a column of drawings."""
    style: Literal["compact", "numbers", "wordy", "changes", "listing"] = "compact"
    widths: Sequence[float] = ()
    """The columns' relative widths, where their content would be a poor guide. A page sets a table
    of "numbers" by its content all the same.
    """

    def trimmed(self, *, drawings: bool = True) -> TableBlock:
        """Drop the columns that are empty in every row."""
        shown = [
            index
            for index in range(len(self.headings))
            if any(
                drawings if isinstance(cell := row[index], Drawing) else any(pieces(cell))
                for row in self.rows
            )
        ]
        rows = [[row[index] for index in shown] for row in self.rows]
        widths = [self.widths[index] for index in shown if self.widths]
        return TableBlock(
            self.name, [self.headings[index] for index in shown], rows, self.style, widths
        )


@dataclass(frozen=True)
class Figure:
    kind: ClassVar = "figure"
    name: str
    title: str
    """It has no full stop."""
    drawing: Drawing
    note: str = ""
    """Whole sentences on how to read it."""

    @property
    def caption(self) -> str:
        return " ".join(filter(None, [self.title and f"{self.title}.", self.note]))


@dataclass(frozen=True)
class Prose:
    """A registration's own Markdown."""

    kind: ClassVar = "prose"
    markdown: str


@dataclass(frozen=True)
class Panel:
    """Blocks under a title: a card, a fold, figures side by side, or rows to browse.

    An "entry" is a line of a list. It has its blocks beside its title, and its folds beneath.
    """

    kind: ClassVar = "panel"
    title: Text
    blocks: Sequence[Block]
    style: Literal["card", "fold", "entry", "grid", "listing"] = "fold"
    id: str = ""
    is_open: bool = False
    """A fold is printed only if it is open."""


Block: TypeAlias = Heading | Paragraph | Bullets | TableBlock | Figure | Prose | Panel


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    blocks: Sequence[Block]
    contents: str = ""
    """What it holds, in a line. Only a section that starts folded has one."""


@dataclass(frozen=True)
class Exhibit:
    """A paper's numbered table, or its figure as a PNG image."""

    label: str
    title: str
    content: TableBlock | bytes
    note: Text = ""
    subject: str = ""
    """What the text says that it gives, such as "registered estimates"."""

    @cached_property
    def table(self) -> TableBlock:
        assert isinstance(self.content, TableBlock)
        return self.content.trimmed(drawings=False)

    @property
    def shares(self) -> list[float]:
        """Each column's share of the page. It gets its longest word first, and then more."""
        needed, wanted = [], []
        for cells in zip(self.table.headings, *self.table.rows[:_MEASURED_ROWS], strict=True):
            texts = [plain(cell) for cell in cells if not isinstance(cell, Drawing)]
            needed.append(min(max(len(word) for t in texts for word in t.split()), 14) + 3)
            wanted.append(max(min(max(map(len, texts[1:])), 60) + 3, needed[-1]))
        spare = max(_LETTERS_A_LINE - sum(needed), 0) / max(sum(wanted) - sum(needed), 1)
        widths = [a + min(spare, 1) * (b - a) for a, b in zip(needed, wanted, strict=True)]
        return [width / sum(widths) for width in widths]

    @property
    def headings(self) -> list[Text]:
        """The table's headings, with statistical symbols in italics."""
        return [italic(text) if text in _SYMBOLS else text for text in self.table.headings]


def figures_in(blocks: Iterable[Block]) -> Iterator[Figure]:
    for block in blocks:
        if isinstance(block, Figure):
            yield block
        elif isinstance(block, Panel):
            yield from figures_in(block.blocks)
