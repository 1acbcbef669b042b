"""Numbers and statistics as APA style (7th edition) writes them, each with its macro's key."""

import math
import re
from collections.abc import Iterable

from beforehand.analysis.results import BoundTest, ClauseResult, EffectSize, Estimate, JointTest
from beforehand.contract.linear_forms import linear
from beforehand.contract.plan import Quantity, Term
from beforehand.report.inline import Span, Text, italic, join, replaced
from beforehand.report.numbers import ABSENT, as_ratio, exact, level, printed_width, rounded

_SYMBOLS: dict[str, Text] = {
    "mean": italic("M"),
    "median": italic("Mdn"),
    "sd": italic("SD"),
    "corr": italic("r"),
    "d": ("Hedges' ", italic("g")),
    "slope": italic("b"),
    "coefficient": italic("b"),
    "auroc": "AUC",
}
D_Z = italic("d"), Span("subscript", "z")
_LIMITS = re.compile(r"CI (−?[\d∞][\d.e−+]*) to (−?(?:∞|[\d.e−+]*\d))")
_P_VALUE = re.compile(r"\bp( [=<>] [\d.]+\d(?: at α = [\d.]+\d)?)")
_LETTERS = r"(?<![\w'’\[=.-])[tzFgpfQ](?![\w'’\]=-]|\.\w)"


def with_italics(text: Text, symbols: str = _LETTERS) -> Text:
    """Set the symbols in a method's name, such as the t of "Welch's t", in italics."""
    return replaced(text, re.compile(symbols), lambda found: italic(found[0]))


def restyled(text: Text) -> Text:
    """Put the intervals and p values in one of the report's own sentences in APA's form."""
    text = replaced(text, _LIMITS, lambda found: ("CI ", bracketed(found[1], found[2])))
    return replaced(text, _P_VALUE, lambda found: (italic("p"), without_zero(found[1])))


def without_zero(text: str) -> str:
    """Drop the leading zero of a number that cannot exceed 1."""
    return re.sub(r"(?<![\d.])0(?=\.\d)", "", text)


def p_value(value: float, alpha: float | None = None) -> str:
    """Write "= .031" or "< .001", with more decimals only where three would hide its side of α."""
    alpha = alpha or 0.05
    shown = float(f"{alpha:.9g}")  # 1 - 0.95 is a little more than 0.05
    decimals = max(3, -math.floor(math.log10(alpha) + 1e-9))
    if value < 10.0**-decimals:
        return without_zero(f"< {10.0**-decimals:.{decimals}f}")
    if value > 0.999:
        return "> .999"
    while decimals < 16 and (round(value, decimals) < shown) != (value < alpha):
        decimals += 1
    return without_zero(f"= {value:.{decimals}f}")


def p(value: float, alpha: float | None, key: str) -> Text:
    return italic("p"), " ", Span("number", p_value(value, alpha), key)


def alpha_text(alpha: float) -> str:
    decimals = 2 - math.floor(math.log10(alpha))
    return "α = " + without_zero(re.sub(r"(\.\d\d\d*?)0+$", r"\1", f"{alpha:.{decimals}f}"))


def degrees(df: float) -> str:
    return f"{round(df, 2):.12g}"


def statistic(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}".replace("-", "−")


def joint_test(test: JointTest, key: str) -> Text:
    """Write "F(2, 48) = 8.50" or "χ²(2) = 17.00"."""
    if test.residual_df is None:
        value = Span("number", statistic(test.df * test.statistic), f"{key}.statistic")
        return f"χ²({test.df}) = ", value
    value = Span("number", statistic(test.statistic), f"{key}.statistic")
    return italic("F"), f"({test.df}, {degrees(test.residual_df)}) = ", value


def symbol_of(quantity: Quantity | None) -> Text:
    """The usual symbol of a single term, or of a difference of two. Otherwise, "estimate"."""
    form = {term: weight for term, weight in linear(quantity or 0.0).items() if weight}
    kinds = {
        ("rate" if term.is_rate else term.kind) if isinstance(term, Term) else "" for term in form
    }
    kind, weights = kinds.pop() if len(kinds) == 1 else "", sorted(form.values())
    if weights == [1]:
        return "proportion" if kind == "rate" else _SYMBOLS.get(kind, "estimate")
    if weights == [-1, 1] and kind in ("mean", "median"):
        return "Δ", _SYMBOLS[kind]
    return "difference" if weights == [-1, 1] and kind else "estimate"


def point_and_limits(
    found: Estimate, bounds: Iterable[float | None], key: str, symbol: Text = ""
) -> tuple[Text, Text]:
    """Format an estimate, and its limits in square brackets."""
    texts = rounded(found, bounds, printed_width)._asdict()
    if symbol == _SYMBOLS["corr"]:
        texts = {part: without_zero(text) for part, text in texts.items()}
    point, low, high = (Span("number", text, f"{key}.{part}") for part, text in texts.items())
    return point, bracketed(low, high) if found.limits else ABSENT


def bracketed(low: Text, high: Text) -> Text:
    return Span("number", "["), low, ", ", high, Span("number", "]")


def estimate(found: Estimate, bounds: Iterable[float | None], key: str, symbol: Text) -> Text:
    """Write "ΔM = 1.58, 95% CI [0.70, 2.46]". The logarithm of a ratio is followed by the ratio."""
    point, limits = point_and_limits(found, bounds, key, symbol)
    confidence = Span("number", level(found.level), f"{key}.level")
    parts: list[Text] = [(symbol, " = ", point) if found.estimate is not None else ""]
    parts += [(confidence, " CI ", limits)] * bool(found.limits)
    if ratio := as_ratio(found):
        times, ends = point_and_limits(ratio, [1], f"{key}.ratio")
        parts += [(f"{ratio.scale} = ", times), *[(confidence, " CI ", ends)] * bool(ratio.limits)]
    return join(parts, ", ")


def clause_tests(clause: ClauseResult, key: str) -> Text:
    """Give a clause's test or, for a band, its two one-sided tests. The α is given unless .05."""
    alpha = 1 - clause.interval.level
    unusual = f" ({alpha_text(alpha)})" * (not math.isclose(alpha, 0.05))
    if test := clause.interval.test:
        return joint_test(test, key), ", ", p(test.p_value, alpha, f"{key}.p"), unusual
    if len(clause.tests) == 2:
        lower, upper = (
            (f"against {exact(each.bound)}, ", _bound_test(each, alpha / 2, f"{key}.{end}"))
            for each, end in zip(clause.tests, ("lower", "upper"), strict=True)
        )
        return f"one-tailed tests ({alpha_text(alpha / 2)}) gave, ", lower, ", and ", upper
    return tuple((_bound_test(each, alpha, key), unusual) for each in clause.tests)


def _bound_test(test: BoundTest, alpha: float, key: str) -> Text:
    """A statistic has its own p value. A widened interval's follows, if it reads otherwise."""
    deciding = p(test.p_value, alpha, f"{key}.p")
    if test.statistic is None or (own := test.statistic_p_value) is None:
        return deciding
    name = italic("z") if test.df is None else (italic("t"), f"({degrees(test.df)})")
    value = Span("number", statistic(test.statistic), f"{key}.statistic")
    if p_value(own, alpha) == p_value(test.p_value, alpha):
        return name, " = ", value, ", ", deciding
    return name, " = ", value, ", ", p(own, alpha, f"{key}.statistic.p"), ", widened ", deciding


def effect_size(size: EffectSize, key: str) -> Text:
    symbol = _SYMBOLS["d"] if size.kind == "g" else D_Z
    return symbol, " = ", Span("number", statistic(size.value), f"{key}.standardised")


def only_widening_withholds(clause: ClauseResult) -> bool:
    """Whether its t or z alone would have decided a clause that the interval leaves open."""
    alpha = (1 - clause.interval.level) / max(len(clause.tests), 1)
    own = [test.statistic_p_value for test in clause.tests]
    rejects = bool(own) and all(each is not None and each < alpha for each in own)
    return rejects and any(test.p_value >= alpha for test in clause.tests)
