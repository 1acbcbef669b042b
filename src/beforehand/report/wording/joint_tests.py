"""The test of a whole term of a model: what it claims, how large the effect is, and which way."""

from collections import defaultdict
from statistics import fmean

from beforehand.analysis.results import Analysis, ClauseResult, Margin, ModelResult
from beforehand.report.inline import Span, Text, join
from beforehand.report.numbers import number
from beforehand.report.wording.names import Labels
from beforehand.text import unstopped

_MOST_SIMPLE_EFFECTS = 4


def effect_size(clause: ClauseResult) -> Text:
    """Give partial η², from the textbook's F. A χ² has none."""
    if not (clause.standard and (test := clause.standard.test) and test.residual_df):
        return ""
    explained = test.df * test.statistic
    share = explained / (explained + test.residual_df)
    return "partial η² = ", Span("number", f"{share:.{2 if share >= 0.01 else 3}f}")


def term_claim(clause: ClauseResult, analysis: Analysis, labels: Labels) -> str:
    """Say what a joint test asks. It is empty for any other clause."""
    if not (tested := _tested(clause, analysis)):
        return ""
    model, columns = tested
    outcome, *others, last = (_column(name, labels) for name in (model.outcome, *columns))
    if others:
        return f"{', '.join(others)} and {last} interact in their effect on {outcome}"
    return f"{last} has an effect on {outcome}"


def direction(clause: ClauseResult, analysis: Analysis, labels: Labels) -> Text:
    """Say which way an effect that was shown goes, where the marginal means can tell in a line."""
    if clause.truth != "true" or not (tested := _tested(clause, analysis)):
        return ""
    model, columns = tested
    margin = next((each for each in model.margins if set(columns) <= set(each.columns)), None)
    if not margin or not (means := _means(margin, columns, labels)):
        return ""
    width = max((mean.high or 0) - (mean.low or 0) for mean in margin.means)
    outcome = _column(model.outcome, labels)
    subject = f"on average, {outcome} is"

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
        f"the difference in {outcome}, {first[1]} less {first[0]}, is ",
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


def _means(margin: Margin, columns: list[str], labels: Labels) -> dict[tuple[str, ...], float]:
    """Average the cells equally over the other factors, as a Type III test does."""
    cells: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for mean in margin.means:
        if mean.estimate is None or not all(isinstance(level, str) for level in mean.at):
            return {}
        at = dict(zip(margin.columns, map(str, mean.at), strict=True))
        cells[tuple(_level(column, at[column], labels) for column in columns)].append(mean.estimate)
    return {levels: fmean(own) for levels, own in cells.items()}


def _column(name: str, labels: Labels) -> str:
    return unstopped(labels.get(name, name))


def _level(column: str, level: str, labels: Labels) -> str:
    """A number or a truth value means nothing without its column."""
    bare = level[:1].isalpha() and level.lower() not in ("true", "false", "yes", "no")
    return (
        _column(f"{column}={level}", labels) if f"{column}={level}" in labels or not bare else level
    )
