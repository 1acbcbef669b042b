"""R's calls for the terms that summarise rows, and for sums of them.

Each is offered only for the designs in which `standard` is made by that call's method. An
estimator that is not listed here needs nothing: the script says that it has no call.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from beforehand.analysis.results import Standard
from beforehand.analysis.terms import TermFormulas
from beforehand.contract.plan import Term
from beforehand.contract.row_expressions import RowExpression, is_boolean
from beforehand.report.exports.r.rows import RTable
from beforehand.report.exports.r.syntax import NoCall, RCall, call, literal, weighted_sum
from beforehand.stats.estimators import MEAN
from beforehand.stats.estimators.rate import Rate
from beforehand.stats.formula import Apply, Atom, Formula, linear_form, statistics_in

_EXACT_BELOW = 50  # as in `wilcox.test`
_MOST_PAIRS = 10**7
_FIRST_STEP_OF_V = 0.001
NO_TEXTBOOK_CALL = "no usual call in R makes its interval"


class RSample:
    """The rows that count in a term. `named` has the script give a name to some code."""

    def __init__(
        self, term: Term, table: RTable, terms: TermFormulas, named: Callable[[str], str]
    ) -> None:
        self.term, self.table, self._named = term, table, named
        self.positions = terms.positions(term)
        self.units = terms.index.units[term.table][self.positions]
        self.held, self.sizes = np.unique_counts(self.units)
        self.is_independent = len(self.held) == len(self.units)
        self._starts = terms.index.design.units.starts

    @cached_property
    def rows(self) -> str:
        term, table = self.term, self.table
        among = table.columns.select(term.levels, term.where)
        conditions = table.conditions(term.levels, term.where) + table.complete(among)
        code = table.subset(conditions + table.present(term.arguments, among))
        if term.per:
            code = call("one_each", code, *(literal(table.category(each)) for each in term.per))
        return code if code == table.name else self._named(code)

    @property
    def is_in_one_stratum(self) -> bool:
        return not np.ptp(self._starts.searchsorted(self.held[[0, -1]], side="right"))

    @property
    def ids(self) -> str:
        return f"{self.rows}${self.table.unit}"

    @property
    def values(self) -> np.ndarray:
        return np.asarray(self.table.columns.values(self.term.arguments[0])[self.positions])

    @property
    def x(self) -> str:
        return self.arguments[0]

    @property
    def arguments(self) -> list[str]:
        return [self._argument(row) for row in self.term.arguments]

    def _argument(self, row: RowExpression) -> str:
        table, estimator = self.table, self.term.estimator
        if estimator.categorical:
            return f"{self.rows}${table.category(row)}"
        counted = estimator is MEAN and is_boolean(row, table.spec)
        code = table.code(row) if counted else table.number(row)
        return f"{self.rows}${code}" if code.isidentifier() else call("with", self.rows, code)


class Summaries:
    """Writes the calls for one quantity, whose terms have these formulas."""

    def __init__(
        self, terms: TermFormulas, table: Callable[[str], RTable], known: Mapping[Formula, Term]
    ) -> None:
        self._terms, self._table, self._known = terms, table, known
        self._subsets: dict[str, str] = {}
        self._samples: dict[Term, RSample] = {}

    @property
    def lines(self) -> list[str]:
        """Those that name the rows which the calls so far read."""
        return [f"{name} <- {code}" for code, name in self._subsets.items()]

    def name(self, code: str) -> str:
        """Have the script give a name to some rows. No table or model has a dot in its own."""
        place = len(self._subsets)
        return self._subsets.setdefault(code, "ab"[place] if place < 2 else f"rows.{place + 1}")

    def estimate(self, term: Term) -> str:
        if term.kind not in _ESTIMATES:
            raise NoCall(f"R has no usual call for a term of the kind {term.kind}")
        given = [code for sample in self._sides(term) for code in sample.arguments]
        return _ESTIMATES[term.kind](*given, *map(literal, term.constants))

    def call(
        self, parts: Mapping[Atom, float], standard: Standard
    ) -> tuple[RCall, float, float] | None:
        """The call for a sum, which is a multiple of the call's estimate plus a constant."""
        atoms = sorted(parts, key=lambda atom: parts[atom] < 0)
        size = parts[atoms[0]]
        weights = [parts[atom] / size for atom in atoms]
        if all(atom in self._known and self._known[atom].estimator is MEAN for atom in atoms):
            return self._means(atoms, weights), size, 0.0
        if weights == [1, -1]:
            found = self._log_odds(atoms)
            return (found, size, 0.0) if found else None
        if atoms[1:]:
            return None
        for formula, term in self._known.items():
            constant, own = linear_form(formula)
            if list(own) == atoms:
                times = size / own[atoms[0]]
                return self._alone(term, standard), times, -times * constant
        found = self._quotient(atoms[0])
        return (found, size, 0.0) if found else None

    def _sample(self, term: Term) -> RSample:
        if term not in self._samples:
            self._samples[term] = RSample(term, self._table(term.table), self._terms, self.name)
        return self._samples[term]

    def _sides(self, term: Term) -> list[RSample]:
        return [self._sample(each) for each in term.groups or (term,)]

    def _means(self, atoms: Sequence[Atom], weights: Sequence[float]) -> RCall:
        samples = [self._sample(self._known[atom]) for atom in atoms]
        rates = {isinstance(atom, Rate) for atom in atoms}
        if len(rates) > 1:
            raise NoCall(NO_TEXTBOOK_CALL)
        groups: dict[bytes, list[tuple[float, RSample]]] = {}
        for weight, sample in zip(weights, samples, strict=True):
            groups.setdefault(sample.held.tobytes(), []).append((weight, sample))
        separate = _are_separate([group[0][1] for group in groups.values()])
        independent = all(sample.is_independent for sample in samples)
        if independent and rates == {True}:
            return _rates(samples, weights, paired=len(groups) == 1)
        if independent and separate:
            return _t_test(list(groups.values()))
        ends = [sum(end(weight, 0) for weight in weights) for end in (min, max)]
        possible = tuple(ends) if rates == {True} else ()
        if not all(sample.is_in_one_stratum for sample in samples):
            raise NoCall("its errors are clustered within strata, as in no usual call of R's")
        if len(groups) == 1 and not any(np.ptp(sample.sizes) for sample in samples):
            return replace(_t_test(list(groups.values())), range=possible)
        outcomes = {each.source.outcome for atom in atoms for each in statistics_in(atom)}
        populations = {sample.table.spec.unit or sample.table for sample in samples}
        if weights not in ([1], [1, -1]) or len(outcomes) > 1 or len(populations) > 1:
            raise NoCall(NO_TEXTBOOK_CALL)
        given = (code for each in samples for code in (each.x, each.ids))
        return RCall("clustered_t", tuple(given), takes_mu=True, range=possible)

    def _log_odds(self, atoms: Sequence[Atom]) -> RCall | None:
        match atoms:
            case [Apply("logit", (Rate() as first,)), Apply("logit", (Rate() as second,))]:
                samples = [self._sample(self._known[each]) for each in (first, second)]
                if _are_independent(samples) and all(s.term.estimator is MEAN for s in samples):
                    return RCall("log_odds_ratio", (samples[0].x, samples[1].x), takes_mu=True)
        return None

    def _quotient(self, atom: Atom) -> RCall | None:
        match atom:
            case Apply("/", (top, bottom)) if top in self._known and bottom in self._known:
                first, second = self._known[top], self._known[bottom]
            case _:
                return None
        if second.kind != "sd" or first.kind not in ("sd", "mean") or isinstance(top, Rate):
            return None
        a, b = self._sample(first), self._sample(second)
        if first.kind == "sd":
            return RCall("sd_ratio", (a.x, b.x), null=1.0) if _are_independent([a, b]) else None
        own = first.table == second.table and first.arguments == second.arguments
        if own and a.is_independent and np.array_equal(a.positions, b.positions):
            return RCall("standardised_t", (a.x,), null=0.0)
        return None

    def _alone(self, term: Term, standard: Standard) -> RCall:
        samples = self._sides(term)
        if not _are_independent(samples):
            raise NoCall("R's usual call would take a unit's rows to be independent")
        given = tuple(code for sample in samples for code in sample.arguments)
        match term.kind:
            case "median" | "quantile":
                return RCall("sign_interval", (*given, literal(*term.constants or [0.5])))
            case "slope":
                y, x = (samples[0].table.column(row) for row in term.arguments)
                name = x + "TRUE" * is_boolean(term.arguments[1], samples[0].table.spec)
                fit = call("lm", f"{y} ~ {x}", samples[0].rows)
                return RCall("from_model", (fit, literal(name)), takes_mu=True)
            case "odds_ratio":
                return _fisher(given, standard)
            case "shift" | "pseudomedian":
                return _wilcoxon(samples)
            case "association" if (standard.low or 0) <= _FIRST_STEP_OF_V:
                remark = "Beforehand's lower limit is above 0 exactly when the test rejects."
                return RCall("chi_square", given, null=0.0, omits=("low",), remark=remark)
            case "superiority" | "auroc":
                return _brunner_munzel(samples, given, standard)
            case kind if kind in _CALLS:
                function, null = _CALLS[kind]
                return RCall(function, given, takes_mu=kind == "kappa", null=null)
        raise NoCall(NO_TEXTBOOK_CALL)


_CALLS: dict[str, tuple[str, float | None]] = {
    "sd": ("sd_interval", None),
    "corr": ("cor.test", 0.0),
    "d": ("standardised_t", 0.0),
    "association": ("chi_square", 0.0),
    "spearman": ("spearman_test", 0.0),
    "alpha": ("cronbach_alpha", None),
    "kappa": ("cohen_kappa", None),
}
"""The function that takes a term's arguments as they are, and the value that it tests."""

_ESTIMATES: dict[str, Callable[..., str]] = {
    "mean": "mean({})".format,
    "median": "median({})".format,
    "quantile": "quantile({}, {})".format,
    "iqm": "mean({}, trim = 0.25)".format,
    "sd": "sd({})".format,
    "slope": "coef(lsfit({1}, {0}))[[2]]".format,
    "corr": "cor({}, {})".format,
    "rate": "weighted.mean({0} / pmax({1}, 1), {1})".format,
    "d": "effectsize::hedges_g({}, {})[[1]]".format,
    "superiority": "superiority({}, {})".format,
    "auroc": "superiority({0}[{1} == 1], {0}[{1} == 0])".format,
    "odds_ratio": "fisher.test(two_by_two({}, {}))$estimate".format,
    "shift": "hodges_lehmann({}, {})".format,
    "pseudomedian": "hodges_lehmann({})".format,
    "association": "chi_square({}, {})$estimate".format,
    "spearman": 'cor({}, {}, method = "spearman")'.format,
    "alpha": lambda *items: f"{call('cronbach_alpha', *items)}$estimate",
    "kappa": "cohen_kappa({}, {})$estimate".format,
}
"""Each kind of term's estimate, from its arguments."""


def _are_separate(samples: Sequence[RSample]) -> bool:
    held = np.concatenate([sample.held for sample in samples])
    return len(np.unique(held)) == len(held)


def _are_independent(samples: Sequence[RSample]) -> bool:
    return _are_separate(samples) and all(sample.is_independent for sample in samples)


def _by_unit(sample: RSample, first: RSample) -> str:
    """Each unit's value, or its mean, in the order that the units have in the first sample."""
    if not (sample.is_independent and first.is_independent):
        return call("tapply", sample.x, call("as.character", sample.ids), "mean")
    return (
        sample.x if sample.rows == first.rows else f"{sample.x}[match({first.ids}, {sample.ids})]"
    )


def _t_test(groups: Sequence[Sequence[tuple[float, RSample]]]) -> RCall:
    """Each group is some means of the same units, and no two groups share a unit."""
    parts = []
    for group in groups:
        first = max((sample for _, sample in group), key=lambda sample: not sample.is_independent)
        parts.append([(weight, _by_unit(sample, first)) for weight, sample in group])
    match parts:
        case [[(1, x), (-1, y)]]:
            return RCall("t.test", (x, y, "paired = TRUE"), takes_mu=True)
        case [only]:
            return RCall("t.test", (weighted_sum(only),), takes_mu=True)
        case [added, subtracted]:
            y = weighted_sum(sorted(((-w, code) for w, code in subtracted), key=lambda p: p[0] < 0))
            return RCall("t.test", (weighted_sum(added), y), takes_mu=True)
    return RCall("welch_sum", (call("list", *map(weighted_sum, parts)),), takes_mu=True)


def _rates(samples: Sequence[RSample], weights: Sequence[float], *, paired: bool) -> RCall:
    if not samples[1:]:
        x = samples[0].x
        return RCall("binom.test", (call("sum", x), call("length", x)), null=0.5)
    if weights == [1, -1] and paired:
        return RCall("paired_rates", tuple(_by_unit(s, samples[0]) for s in samples), null=0.0)
    if weights == [1, -1] and _are_separate(samples):
        return RCall("prop.test", (call("two_by_two", *(s.x for s in samples)),), null=0.0)
    raise NoCall(NO_TEXTBOOK_CALL)


def _fisher(given: Sequence[str], standard: Standard) -> RCall:
    """`fisher.test` seeks an odds ratio, or its reciprocal, to within about 0.0001."""
    farthest = max(standard.high or 1, 1 / (standard.low or 1))
    coarse = farthest > 20
    return RCall(
        "fisher.test",
        (call("two_by_two", *given),),
        null=1.0,
        remark="fisher.test finds a limit so far from 1 only roughly." * coarse,
        tolerance=round(farthest / 4000, 3) if coarse else None,
    )


def _wilcoxon(samples: Sequence[RSample]) -> RCall:
    """Whether the test is exact is said outright, since R's rule for that may change."""
    values = np.concatenate([sample.values for sample in samples])
    distinct = np.unique(values if samples[1:] else np.abs(values[values != 0]))
    sizes = [len(sample.positions) for sample in samples]
    given = tuple(sample.x for sample in samples)
    if max(sizes) < _EXACT_BELOW and len(distinct) == len(values):
        return RCall("wilcox.test", (*given, "conf.int = TRUE"), null=0.0)
    few = sizes[0] * sizes[-1] <= _MOST_PAIRS
    return RCall(
        "wilcox.test",
        (*given, "conf.int = TRUE", "exact = FALSE", "tol.root = 1e-10"),
        null=0.0,
        estimate=call("hodges_lehmann", *given) * few,
        omits=() if few else ("estimate",),
        remark="Without its exact test, wilcox.test only approximates the estimate.",
    )


def _brunner_munzel(samples: Sequence[RSample], given: Sequence[str], standard: Standard) -> RCall:
    if not standard.df or not all(sample.is_in_one_stratum for sample in samples):
        raise NoCall(NO_TEXTBOOK_CALL)
    if not samples[1:]:
        given = [f"{given[0]}[{given[1]} == {label}]" for label in (1, 0)]
    return RCall("brunner_munzel", tuple(given), takes_mu=True, range=(0, 1))
