"""Shows in a notebook whatever a call returns, in the words that its command would print."""

from html import escape

from beforehand.analysis.quality import DataQuality
from beforehand.audit.results import Deviation, Stamp
from beforehand.calls import Blank
from beforehand.planning.check.findings import Finding
from beforehand.planning.power.results import Power
from beforehand.planning.preview.results import Preview
from beforehand.prose.papers import PaperAudit
from beforehand.result import Result
from beforehand.study import outcomes, replies
from beforehand.study.collect.addition import Addition
from beforehand.study.review.status import StudyStatus
from beforehand.text import printable_lines
from beforehand.values import Worded

_STUDY = Blank.NAME.name  # a call in Python does not name its study


def as_text(value: object) -> str | None:
    """None for a value that no command prints."""
    text = _words(value)
    return None if text is None else printable_lines(text)


def as_html(value: object) -> str | None:
    """A result is the report's first screen. The classes keep MathJax from reading a user's $."""
    if isinstance(value, Result):
        from beforehand.report.pages import result_html

        return result_html(value)
    if (text := as_text(value)) is None:
        return None
    opening = '<pre class="tex2jax_ignore mathjax_ignore" style="white-space: pre-wrap">'
    return f"{opening}{escape(text)}</pre>"


def _words(value: object) -> str | None:
    from beforehand.report import terminal

    match value:
        case Worded() | Finding() | Power() | StudyStatus():
            return value.text()
        case Result():
            return terminal.summary(value)
        case DataQuality():
            return terminal.quality_text(value)
        case Preview():
            return replies.preview(value)
        case Stamp():
            return replies.stamp(value)
        case Addition():
            return replies.addition(value, _STUDY)
        case Deviation():
            return replies.deviations([value], _STUDY)
        case PaperAudit():
            return replies.paper(value)
        case outcomes.Freezing():
            return replies.freezing(value)
        case outcomes.Pilot():
            return replies.pilot(value)
        case outcomes.Labelling():
            return replies.labelling(value, _STUDY)
        case outcomes.Correction():
            return replies.correction(value, _STUDY)
        case outcomes.Retraction():
            return replies.retraction(value, _STUDY)
        case outcomes.Erasure():
            return replies.erasure(value, _STUDY)
        case outcomes.Merge():
            return replies.merge(value)
        case outcomes.Verification():
            return replies.verification(value)
    return None
