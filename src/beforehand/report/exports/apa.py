"""Numbers and statistics as APA style (7th edition) writes them, each with its macro's key."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from beforehand.analysis.results import BoundTest, ClauseResult, EffectSize, Estimate, JointTest
from beforehand.contract.linear_forms import linear
from beforehand.contract.plan import Quantity, Term
from beforehand.nouns import Noun
from beforehand.report.exports.references import citation
from beforehand.report.inline import Span, Text, italic, join
from beforehand.report.numbers import (
    ABSENT,
    RoundedEstimate,
    as_ratio,
    exact,
    level,
    printed_width,
    rounded,
)
from beforehand.report.wording import Voice

_SYMBOLS: dict[str, Text] = {
    "mean": italic("M"),
    "median": italic("Mdn"),
    "sd": italic("SD"),
    "corr": italic("r"),
    "d": ("Hedges' ", italic("g")),
    "slope": italic("b"),
    "coefficient": italic("b"),
    "auroc": "AUC",
    "odds_ratio": "OR",
    "shift": "Hodges–Lehmann shift",
    "pseudomedian": "pseudomedian",
    "association": ("Cramér's ", italic("V")),
    "spearman": "ρ",
    "alpha": "Cronbach's α",
    "kappa": "κ",
}
D_Z = italic("d"), Span("subscript", "z")
_LETTER = re.compile(r"(?<![\w'’\[=.-])([tzFgpfQ])(?![\w'’\]=-]|\.\w)")


@dataclass(frozen=True)
class PaperVoice(Voice):
    """A paper speaks of predictions, in the past tense, with APA's numbers and citations."""

    tense: Literal["present", "past"] = "past"
    verdict: ClassVar[Noun] = Noun("prediction", "predictions")
    it: ClassVar[str] = "the prediction"

    def symbol(self, letters: str) -> Text:
        return italic(letters)

    def method(self, name: str) -> Text:
        """Set the symbols in a method's name, such as the t of "Welch's t", in italics."""
        parts = enumerate(_LETTER.split(name))
        return tuple(italic(part) if place % 2 else part for place, part in parts)

    def cited(self, method: str, references: Sequence[str]) -> Text:
        return join([self.method(method), citation(references)])

    def limits(self, low: Text, high: Text) -> Text:
        return Span("number", "["), low, ", ", high, Span("number", "]")

    def rounded(self, found: Estimate, bounds: Iterable[float | None]) -> RoundedEstimate:
        return rounded(found, bounds, printed_width)

    def with_limits(self, point: Text, limits: Text) -> Text:
        return point, " ", limits

    def p_value(self, value: float, alpha: float | None, equals: str = "= ") -> str:
        """Write "= .031" or "< .001", with more decimals only if three hide its side of α."""
        alpha = alpha or 0.05
        shown = float(f"{alpha:.9g}")  # 1 - 0.95 is a little more than 0.05
        decimals = max(3, -math.floor(math.log10(alpha) + 1e-9))
        if value < 10.0**-decimals:
            return without_zero(f"< {10.0**-decimals:.{decimals}f}")
        if value > 0.999:
            return "> .999"
        while decimals < 16 and (round(value, decimals) < shown) != (value < alpha):
            decimals += 1
        return equals + without_zero(f"{value:.{decimals}f}")

    def alpha(self, value: float) -> str:
        decimals = 2 - math.floor(math.log10(value))
        return "α = " + without_zero(re.sub(r"(\.\d\d\d*?)0+$", r"\1", f"{value:.{decimals}f}"))

    def degrees(self, df: float) -> str:
        return f"{round(df, 2):.12g}"

    def joint_test(self, test: JointTest, key: str = "") -> Text:
        """Write "F(2, 48) = 8.50" or "χ²(2) = 17.00"."""
        key = key and f"{key}.statistic"
        if test.residual_df is None:
            return f"χ²({test.df}) = ", Span("number", statistic(test.df * test.statistic), key)
        value = Span("number", statistic(test.statistic), key)
        return italic("F"), f"({self.degrees(test.df)}, {self.degrees(test.residual_df)}) = ", value


APA = PaperVoice()


def without_zero(text: str) -> str:
    """Drop the leading zero of a number that cannot exceed 1."""
    return re.sub(r"(?<![\d.])0(?=\.\d)", "", text)


def statistic(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}".replace("-", "−")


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
    texts = APA.rounded(found, bounds)._asdict()
    if symbol in (_SYMBOLS[kind] for kind in ("corr", "spearman", "association", "alpha", "kappa")):
        texts = {part: without_zero(text) for part, text in texts.items()}
    point, low, high = (Span("number", text, f"{key}.{part}") for part, text in texts.items())
    return point, APA.limits(low, high) if found.limits else ABSENT


def estimate(
    found: Estimate, bounds: Iterable[float | None], key: str, symbol: Text, after: Text = ""
) -> Text:
    """Write "ΔM = 1.58, 95% CI [0.70, 2.46]". The logarithm of a ratio is followed by the ratio."""
    point, limits = point_and_limits(found, bounds, key, symbol)
    confidence = Span("number", level(found.level), f"{key}.level")
    parts: list[Text] = [(symbol, " = ", point, after) if found.estimate is not None else ""]
    parts += [(confidence, " CI ", limits)] * bool(found.limits)
    if ratio := as_ratio(found):
        times, ends = point_and_limits(ratio, [1], f"{key}.ratio")
        parts += [(f"{ratio.scale} = ", times), *[(confidence, " CI ", ends)] * bool(ratio.limits)]
    return join(parts, ", ")


def clause_tests(clause: ClauseResult, key: str) -> Text:
    """Give a clause's test or, for a band, its two one-sided tests. The α is given unless .05."""
    alpha = 1 - clause.interval.level
    unusual = f" ({APA.alpha(alpha)})" * (not math.isclose(alpha, 0.05))
    if test := clause.interval.test:
        return APA.joint_test(test, key), ", ", APA.p(test.p_value, alpha, f"{key}.p"), unusual
    if len(clause.tests) == 2:
        lower, upper = (
            (f"against {exact(each.bound)}, ", _bound_test(each, alpha / 2, f"{key}.{end}"))
            for each, end in zip(clause.tests, ("lower", "upper"), strict=True)
        )
        return f"one-tailed tests ({APA.alpha(alpha / 2)}) gave, ", lower, ", and ", upper
    return tuple((_bound_test(each, alpha, key), unusual) for each in clause.tests)


def _bound_test(test: BoundTest, alpha: float, key: str) -> Text:
    """A statistic has its own p value. A widened interval's follows if it disagrees."""
    deciding = APA.p(test.p_value, alpha, f"{key}.p")
    if test.statistic is None or (own := test.statistic_p_value) is None:
        return deciding
    name = italic("z") if test.df is None else (italic("t"), f"({APA.degrees(test.df)})")
    value = Span("number", statistic(test.statistic), f"{key}.statistic")
    widened = (", widened ", deciding) * ((own < alpha) != (test.p_value < alpha))
    return name, " = ", value, ", ", APA.p(own, alpha, f"{key}.statistic.p"), widened


def deciding_p_values(clause: ClauseResult, key: str) -> Text:
    """The macros of the p values that go with the interval, which the text may not print."""
    keys = [f"{key}.lower", f"{key}.upper"] if len(clause.tests) == 2 else [key] * len(clause.tests)
    alpha = (1 - clause.interval.level) / max(len(clause.tests), 1)
    pairs = zip(clause.tests, keys, strict=True)
    return tuple(APA.p(test.p_value, alpha, f"{own}.p") for test, own in pairs)


def bare_p(clause: ClauseResult, key: str) -> Text:
    """A clause's p value for a table: the text's, or the interval's if that concludes otherwise."""
    alpha = (1 - clause.interval.level) / max(len(clause.tests), 1)
    values = [clause.interval.test.p_value] if clause.interval.test else []
    for test in clause.tests:
        own = test.p_value if test.statistic_p_value is None else test.statistic_p_value
        values.append(own if (own < alpha) == (test.p_value < alpha) else test.p_value)
    return Span("number", APA.p_value(max(values), alpha, ""), f"{key}.table.p") if values else ""


def term_size(clause: ClauseResult, key: str) -> Text:
    """Give a whole term's partial η², from the textbook's F. A χ² has none."""
    if not (clause.standard and (test := clause.standard.test) and test.residual_df):
        return ""
    share = 1 - test.residual_df / (test.df * test.statistic + test.residual_df)
    value = without_zero(f"{share:.{2 if share >= 0.01 else 3}f}")
    return "partial η² = ", Span("number", value, f"{key}.standardised")


def effect_size(size: EffectSize, key: str) -> Text:
    symbol = _SYMBOLS["d"] if size.kind == "g" else D_Z
    return symbol, " = ", Span("number", statistic(size.value), f"{key}.standardised")


def only_widening_withholds(clause: ClauseResult) -> bool:
    """Whether its t or z alone would have decided a clause that the interval leaves open."""
    alpha = (1 - clause.interval.level) / max(len(clause.tests), 1)
    own = [test.statistic_p_value for test in clause.tests]
    rejects = bool(own) and all(each is not None and each < alpha for each in own)
    return rejects and any(test.p_value >= alpha for test in clause.tests)


def widening_was_idle(clause: ClauseResult) -> bool:
    """Whether a clause is known to come out the same without its guards."""
    if not clause.interval.guards or clause.truth != "unknown":
        return True
    own, alpha = [test.statistic_p_value for test in clause.tests], 1 - clause.interval.level
    outside = len(own) == 2 and any(each is not None and each > 1 - alpha / 2 for each in own)
    return bool(own) and None not in own and not outside and not only_widening_withholds(clause)
