"""Text and blocks in Markdown, as CommonMark and GitHub read it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from beforehand.report.document import (
    Block,
    Bullets,
    Exhibit,
    Heading,
    Panel,
    Paragraph,
    Prose,
    TableBlock,
)
from beforehand.report.drawing import Drawing
from beforehand.report.inline import Span, Text, italic, pieces, plain, strong

# Besides markup: `$` starts mathematics, and a bare address becomes a link.
_SPECIAL = re.compile(r"[\\`*\[\]<|~$#]|&(?! )|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
_BLOCK_START = re.compile(r"^(\d*)((?<!\d)[-+=>]|(?<=\d)[.)](?= |$))")
_BLANK = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def to_markdown(text: Text, *, in_table: bool = False) -> str:
    """Write text as one line of Markdown, escaping whatever would act as markup."""
    line = ""
    for piece in pieces(text):
        part = _escaped(piece) if isinstance(piece, str) else _span(piece, in_table)
        if isinstance(piece, Span) and piece.role == "aside" and line:
            part = f" ({part})"
        line += part
    return _BLOCK_START.sub(r"\1\\\2", line.strip())


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", _BLANK.sub(" ", text))


def _span(span: Span, in_table: bool) -> str:
    if not span.text.strip():
        return ""
    if span.role == "code":
        text = _BLANK.sub(" ", span.text)
        if in_table and "|" in text:  # readers differ on what a bar means in a cell's code
            return _escaped(text)
        ticks, pad = _fence(text, 1), " " * ("`" in text)
        return f"{ticks}{pad}{text}{pad}{ticks}"
    if span.role in ("number", "link"):  # Beforehand's own; R Markdown reads \[ as mathematics
        return f"<{span.text}>" if span.role == "link" else span.text
    text = _escaped(span.text).strip()
    if span.role in ("italic", "subscript"):
        return f"*{text}*" if span.role == "italic" else f"<sub>{text}</sub>"
    return f"**{text}**" if span.role in ("strong", "badge") else text


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def blocks_to_markdown(blocks: Iterable[Block], depth: int = 3) -> str:
    """Write blocks as Markdown, without figures or listings. `depth` is the heading level."""
    return "\n\n".join(part for block in blocks for part in _block(block, depth) if part)


def _block(block: Block, depth: int) -> Iterator[str]:
    match block:
        case Heading():
            yield f"{'#' * depth} {to_markdown(block.text)}"
        case Paragraph():
            yield "> " * (block.style == "caution") + to_markdown(block.text)
        case Bullets():
            yield "\n".join(f"- {to_markdown(item)}" for item in block.items)
        case TableBlock():
            yield _table(block.trimmed(drawings=False))
        case Prose():
            fence = _fence(block.markdown, 4)
            yield f"{fence}markdown\n{block.markdown.rstrip()}\n{fence}"
        case Panel(style="entry"):
            yield f"{'#' * min(depth + 1, 6)} {_title(block.title)}"
            unfolded = (b.blocks if isinstance(b, Panel) else [b] for b in block.blocks)
            yield blocks_to_markdown(chain.from_iterable(unfolded), depth + 2)
        case Panel(style="card" | "fold"):
            if block.id or any(map(_is_a_list, block.blocks)):
                level = depth + (block.style == "fold")
                yield f"{'#' * min(level, 6)} {_title(block.title)}"
                yield blocks_to_markdown(block.blocks, level + 1)


def _is_a_list(block: Block) -> bool:
    return isinstance(block, TableBlock | Bullets) or (
        isinstance(block, Panel) and block.style == "entry"
    )


def _title(text: Text) -> str:
    """A heading is bold already, so its badge is set off by a colon."""
    title = ""
    for piece in pieces(text):
        is_badge = isinstance(piece, Span) and piece.role == "badge"
        title = f"{title.rstrip()}: {plain(piece)}" if is_badge else title + plain(piece)
    return to_markdown(title)


def exhibit_to_markdown(exhibit: Exhibit) -> str:
    """Write a numbered table under its title, and above its note."""
    label, title = to_markdown(strong(exhibit.label)), to_markdown(italic(exhibit.title))
    note = to_markdown(exhibit.note and (italic("Note."), " ", exhibit.note))
    return "\n\n".join(
        [label, title, _table(exhibit.table, exhibit.headings), *[note] * bool(note)]
    )


def _table(table: TableBlock, headings: Sequence[Text] = ()) -> str:
    lines = [
        [to_markdown(cell, in_table=True) if not isinstance(cell, Drawing) else "" for cell in row]
        for row in [headings or table.headings, *table.rows]
    ]
    lines.insert(1, ["---"] * len(table.headings))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if table.rows else ""
