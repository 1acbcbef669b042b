"""Names, labels and lists of them, as a sentence gives them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from beforehand.analysis.results import (
    VerdictResult,
)
from beforehand.report.inline import (
    Text,
    aside,
    code,
    join,
    pieces,
    plain,
    strong,
)
from beforehand.text import plural, words

Labels: TypeAlias = Mapping[str, str]
_LONGEST_NAMES = 30
_OPENING = re.compile(r"(the|an?|no|it|its|there|this|one|only|every|some|none|not|too) ")
_MEMBER = re.compile(r"([^\[\]]+)\[([^\[\]]+)\]")


def sentence(text: str) -> str:
    """Add a full stop, and a capital unless the text may start with a name from the contract."""
    text = text.strip()
    if _OPENING.match(text):
        text = text[0].upper() + text[1:]
    return text if not text or text.endswith((".", "?", "!", "…")) else text + "."


def capitalised(text: Text) -> Text:
    """Capitalise text, unless it starts with code or a symbol."""
    first, *rest = [*pieces(text), ""]
    if isinstance(first, str) and re.match(r"[a-z]+\b", first):
        first = first[0].upper() + first[1:]
    return first, *rest


def uncapitalised(text: Text) -> Text:
    """Make a sentence fit to follow a comma or a colon, unless it starts with a name."""
    first, *rest = [*pieces(text), ""]
    if isinstance(first, str) and _OPENING.match(first.lower()):
        first = first[0].lower() + first[1:]
    return first, *rest


def label_of(name: str, labels: Labels) -> str | None:
    """Return the author's label for a name; a member of a family takes the family's."""
    if name in labels:
        return labels[name]
    if (member := _MEMBER.fullmatch(name)) and member[1] in labels:
        return f"{labels[member[1]].rstrip('.')} ({levels_in(name)})"
    return None


def quantity_name(subject: str, labels: Labels) -> Text:
    """Name a quantity by its label, or a plain summary in words: "the mean order gap"."""
    if label := label_of(subject, labels):
        return f"“{label.rstrip('.')}”" if "," in label else label.rstrip(".")
    if summary := re.fullmatch(r"(mean|median|sd)\((?:\w+\.)?(\w+)\)", subject):
        return f"the {summary[1].replace('sd', 'SD of')} {words(summary[2])}"
    return code(subject)


def claim_of(name: str, verdict: VerdictResult, labels: Labels) -> str | None:
    """Return the author's label for a verdict or its family."""
    return labels.get(name) or labels.get(verdict.family)


def labelled_name(name: str, labels: Labels) -> Text:
    """Put a name above its label, for the first cell of a table's row."""
    return strong(name), aside(label_of(name, labels))


def short_list(names: Sequence[Text], most: int = 4) -> Text:
    """Join names as "a, b and c", or as "a, b and 7 more" if there are many."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return join(names, ", ", " and ")


def family_name(name: str, verdict: VerdictResult) -> str:
    """Give the family that a verdict is a member of, or else its own name."""
    return verdict.family if name.startswith(f"{verdict.family}[") else name


def is_member(name: str) -> bool:
    return bool(_MEMBER.fullmatch(name))


def levels_in(member: str) -> str:
    """Give the levels in a member's name: "D, A" for `score[arm=D, block=A]`."""
    return re.sub(r"(^|, )\w+=", r"\1", member.partition("[")[2].removesuffix("]"))


def short_name(subject: str) -> str:
    """Leave the columns out of a member's name: `score[D, A]` for `score[arm=D, block=A]`."""
    return f"{without_levels(subject)}[{levels_in(subject)}]" if is_member(subject) else subject


def estimate_names(names: Iterable[str], totals: Mapping[str, int] | None = None) -> str:
    """List estimates briefly: a family by its name or a count, and not member by member.

    `totals` has the size of each family, so that a whole one needs no count.
    """
    kinds: dict[str, list[str]] = defaultdict(list)
    for name in names:
        kinds[without_levels(name)].append(name)
    listed = []
    for kind, own in kinds.items():
        left, _, right = kind.partition(" - ")
        if len(own) == (totals or {}).get(kind) and len(own) > 1 and not right:
            listed.append(kind)
        elif len(own) == 1 or len("".join(own)) <= _LONGEST_NAMES:
            listed += own
        elif left == right:
            listed.append(f"{plural(len(own), 'difference')} in {left}")
        else:
            listed.append(f"{plural(len(own), 'estimate')} of {kind}")
    return plain(short_list(listed))


def without_levels(subject: str) -> str:
    """Take the levels out of an estimand's name, or of an expression."""
    return re.sub(r"\[[^\[\]]*\]", "", subject)


def member_names(names: Sequence[str], most: int = 6) -> Text:
    """List gates or verdicts in a sentence. A family with over `most` members gets a count."""
    families: dict[str, list[str]] = defaultdict(list)
    for name in names:
        member = _MEMBER.fullmatch(name)
        families[member[1] if member else name].append(name)
    listed: list[Text] = []
    for family, members in families.items():
        levels = [member[len(family) + 1 : -1] for member in members]
        if len(members) == 1:
            listed.append(code(members[0]))
        elif len(members) <= most and not any("=" in level for level in levels):
            listed.append(code(f"{family}[{', '.join(levels)}]"))
        else:
            listed.append((code(family), f" ({len(members):,} of them)"))
    return short_list(listed)


def cited(method: str, references: Sequence[str]) -> str:
    """Name a method, with its references in parentheses as a paper gives them."""
    listed = re.sub(r" \((\d{4})\)", r", \1", "; ".join(references))
    return f"{method} ({listed})".replace(") (", "; ") if listed else method
