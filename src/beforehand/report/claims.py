"""Find what a page claims about a study, so that it can be compared with the recorded result.

This serves pages that cannot be made again byte for byte: those from a user's templates, which
`verify` does not run, and those from another release.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator

from markdown_it import MarkdownIt

from beforehand.report import wording
from beforehand.result import Result

_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|<(style|script)\b.*?(?:</\1>|\Z)", re.DOTALL | re.I)
_INLINE_TAG = re.compile(r'<span class="number">([^<]*)</span>')
_STATUSES = {"confirmed", "refuted", "inconclusive"}
_LINKING = {"is", "was", "has", "been", "status", "verdict"}
# Every release words these alike. A change to their wording must keep older pages verifiable.
_STATEMENTS = re.compile(
    r"\b[\d,]{1,9} registered predictions?: [^.]{1,200}|No deviations|Evidence of time: [a-z ]+"
    r"|[−\d.e+]{1,30}, [\d.]{1,9}% CI [−\d.e+]{1,30} to [−\d.e+]{0,30}\d"
    r"|(?:F|χ²)\([\d., ]{1,30}\) = [\d.]{0,30}\d"
)
_NEGATION = r"\b(?:not|no|none|never|0|be|if|whether)\b"


def visible_text(name: str, page: str) -> str:
    """Return the text that a reader sees in an HTML or Markdown page, on one line."""
    if name.endswith(".md"):
        page = MarkdownIt("js-default").render(page)
    else:
        page = _INLINE_TAG.sub(r"\1", _HIDDEN.sub("", page))
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", page)).split())


def contradictions(text: str, true_text: str, result: Result, *, same_wording: bool) -> list[str]:
    """List the claims in a page's text that the built-in page, `true_text`, does not make.

    Sweeping statements are sought only with `same_wording`, when the page is from this release.
    """

    def claims(text: str) -> Counter[str]:
        sweeping = _sweeping_claims(text, result) if same_wording else ()
        # The built-in page gives some other statuses, such as earlier ones, so those are counted.
        return Counter([*{*_STATEMENTS.findall(text), *sweeping}, *_wrong_statuses(text, result)])

    return sorted(claims(text) - claims(true_text))


def _wrong_statuses(text: str, result: Result) -> Iterator[str]:
    """Find each verdict's name that is followed by a status other than its own."""
    labels, verdicts = result.contract.labels, result.verdicts
    between = {v.rule for v in verdicts.values()}
    between |= {wording.claim_of(name, v, labels) or v.rule for name, v in verdicts.items()}
    for phrase in sorted(between, key=len, reverse=True):
        text = text.replace(" ".join(phrase.split()), " ")
    names = {tuple(_words(name)): name for name in verdicts}
    lengths, words = sorted(set(map(len, names)), reverse=True), _words(text)
    for place, word in enumerate(words):
        if (status := word.lower()) in _STATUSES:
            # One name may end another, as "Helps" does "Strictly Helps", so the longest counts.
            found = (names.get(tuple(words[max(place - length, 0) : place])) for length in lengths)
            if (name := next(filter(None, found), None)) and verdicts[name].status != status:
                yield f"{name}: {status}"


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text) if word not in _LINKING]


def _sweeping_claims(text: str, result: Result) -> Iterator[str]:
    """Find statements that something, or everything, has a status that the verdicts lack."""
    held = {verdict.status for verdict in result.verdicts.values()}
    for match in re.finditer(r"\b(confirmed|refuted)\b(?!\W{0,3}(?:means|0\b))", text, re.I):
        clause = re.split(r"[.;:!?] ", text[max(match.start() - 80, 0) : match.start()])[-1]
        before, status = " ".join(clause.split()[-4:]), match[1].lower()
        of_all = re.search(r"\b(?:all|every|both)\b", before, re.I)
        is_true = held == {status} if of_all else status in held
        if not is_true and not re.search(_NEGATION, before, re.I):
            yield f"{before} {match[1]}".strip()
