"""The test of a whole term of a model: what it claims, how large the effect is, and which way."""

from collections import defaultdict
from statistics import fmean

from beforehand.analysis.results import Analysis, ClauseResult, Margin, ModelResult
from beforehand.report.inline import Span, Text, join
from beforehand.report.numbers import number
from beforehand.report.wording.voice import REPORT, Voice

_MOST_SIMPLE_EFFECTS = 4
_TRUTHS = ("true", "false")  # such a level, like a number, means nothing without its column


def effect_size(clause: ClauseResult) -> Text:
    """Give partial η², from the textbook's F. A χ² has none."""
    if not (clause.standard and (test := clause.standard.test) and test.residual_df):
        return ""
    explained = test.df * test.statistic
    share = explained / (explained + test.residual_df)
    return "partial η² = ", Span("number", f"{share:.{2 if share >= 0.01 else 3}f}")


def term_claim(clause: ClauseResult, analysis: Analysis) -> str:
    """Say what a joint test asks. It is empty for any other clause."""
    if not (tested := _tested(clause, analysis)):
        return ""
    model, (*others, last) = tested
    if others:
        return f"{', '.join(others)} and {last} interact in their effect on {model.outcome}"
    return f"{last} has an effect on {model.outcome}"


def direction(clause: ClauseResult, analysis: Analysis, voice: Voice = REPORT) -> Text:
    """Say which way an effect that was shown goes, where the marginal means can tell in a line."""
    if clause.truth != "true" or not (tested := _tested(clause, analysis)):
        return ""
    model, columns = tested
    margin = next((each for each in model.margins if set(columns) <= set(each.columns)), None)
    if not margin or not (means := _means(margin, columns)):
        return ""
    width = max((mean.high or 0) - (mean.low or 0) for mean in margin.means)
    subject = f"mean {model.outcome} {voice.is_}"

    def at(levels: tuple[str, ...]) -> Text:
        return f"{levels[0]} (", Span("number", number(means[levels], width=width)), ")"

    if not columns[1:]:
        least, *between, most = sorted(means, key=means.__getitem__)
        if between:
            return f"{subject} highest for ", at(most), " and lowest for ", at(least)
        return f"{subject} higher for ", at(most), " than for ", at(least)
    first, second, *_ = (list(dict.fromkeys(each)) for each in zip(*means, strict=True))
    if len(first) > len(second):
        first, second = second, first
        means = {levels[::-1]: mean for levels, mean in means.items()}
    if columns[2:] or len(first) != 2 or len(second) > _MOST_SIMPLE_EFFECTS:
        return ""
    gaps = {level: means[first[1], level] - means[first[0], level] for level in second}
    effects = ((Span("number", number(gap, width=width)), f" for {at}") for at, gap in gaps.items())
    return (
        f"the difference in {model.outcome}, {first[1]} less {first[0]}, {voice.is_} ",
        join(effects, ", ", " and "),
    )


def _tested(clause: ClauseResult, analysis: Analysis) -> tuple[ModelResult, list[str]] | None:
    """Find the fit whose test a clause has, and the columns of that term."""
    return next(
        (
            (model, term.split(", "))
            for model in analysis.models.values()
            for term, test in model.tests.items()
            if test == clause.interval.test
        ),
        None,
    )


def _means(margin: Margin, columns: list[str]) -> dict[tuple[str, ...], float]:
    """Average the cells equally over the other factors, as a Type III test does."""
    cells: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for mean in margin.means:
        if mean.estimate is None or not all(isinstance(level, str) for level in mean.at):
            return {}
        at = dict(zip(margin.columns, map(str, mean.at), strict=True))
        named = (
            f"{c} = {at[c]}" if not at[c][:1].isalpha() or at[c] in _TRUTHS else at[c]
            for c in columns
        )
        cells[tuple(named)].append(mean.estimate)
    return {levels: fmean(own) for levels, own in cells.items()}
