"""The script: for each estimand and clause, R's call and then Beforehand's figures beside it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from importlib.resources import files
from math import inf, isclose, isfinite

import numpy as np

from beforehand.analysis.absence import finite_bounds
from beforehand.analysis.results import Analysis, Estimate, Standard
from beforehand.analysis.terms import TermFormulas
from beforehand.contract.forks import settled
from beforehand.contract.plan import (
    Model,
    ModelTerm,
    Operation,
    Plan,
    Quantity,
    ScriptTerm,
    Term,
    clauses_in,
    terms_in,
)
from beforehand.contract.row_expressions import RowOperation, conjuncts, is_boolean
from beforehand.report.exports.r.models import RModel
from beforehand.report.exports.r.rows import HiddenIds, RTable
from beforehand.report.exports.r.summaries import NO_TEXTBOOK_CALL, Summaries
from beforehand.report.exports.r.syntax import (
    NoCall,
    RCall,
    RNames,
    applied,
    call,
    comment,
    literal,
    weighted_sum,
)
from beforehand.stats.estimators import MEAN
from beforehand.stats.formula import Apply, Atom, Formula, linear_form, statistics_in
from beforehand.stats.intervals.expressions import (
    as_one_function,
    is_kinked,
    is_square,
    suits_fieller,
)
from beforehand.stats.intervals.fieller import as_fraction
from beforehand.stats.models import COEFFICIENT, RANDOM_SD
from beforehand.stats.models.registry import FAMILIES
from beforehand.stats.operators import OPERATORS
from beforehand.stats.statistic import NoInterval
from beforehand.tables.table import Table
from beforehand.text import capital, words

SCRIPT, FUNCTIONS = "reproduce.R", "functions.R"
_OUR_NAMES = (
    *("a", "b", "r", "test", "beta", "agreed"),
    *("mean", "identity", "exp", "log", "sqrt", "plogis", "qlogis"),
    *FAMILIES,
)
"""Those that the script assigns, or passes as functions."""
_INVERSES = {"exp": "log", "log": "exp", "sigmoid": "logit", "logit": "sigmoid"}
_START = f"""\
source("{FUNCTIONS}")
agreed <- logical()"""
_END = """\
cat("\\n", sum(agreed), " of ", length(agreed), " results agree with Beforehand's.\\n", sep = "")
stopifnot(agreed)"""


@dataclass
class _Figures:
    """What Beforehand found for a quantity, at one level and against some bounds."""

    name: str
    interval: Estimate
    standard: Standard | None
    bounds: tuple[float, ...]
    headings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Step:
    """One step from a call's estimate to the quantity: `times * function(x) + constant`."""

    function: str = ""
    times: float = 1.0
    constant: float = 0.0

    def code(self, inner: str) -> str:
        inner = applied(self.function, [inner]) if self.function else inner
        return weighted_sum([(self.times, inner)], self.constant)

    def undone(self, value: float) -> float:
        value = (value - self.constant) / self.times
        if self.function == "sqrt":
            return value * value if value >= 0 else -inf
        return float(OPERATORS[_INVERSES[self.function]](value)) if self.function else value


class RScript:
    """Writes the files that reproduce an analysis, from the tables that it counted."""

    def __init__(
        self, analysis: Analysis, plan: Plan, tables: Mapping[str, Table], ids: HiddenIds
    ) -> None:
        self._analysis, self._counted, self._ids = analysis, tables, ids
        self.plan = settled(plan, lambda gate: analysis.gates[gate].passed)
        self.terms = TermFormulas(plan, tables)
        self._functions = _functions()
        self._names = RNames([*_OUR_NAMES, *self._functions])
        self._tables: dict[str, RTable] = {}
        self._models: dict[Model, RModel] = {}

    @np.errstate(all="ignore")
    def files(self, heading: Sequence[str]) -> dict[str, str | bytes]:
        """The script, the functions that it uses, and a CSV file for each table that it reads."""
        results = [self._block(*each) for each in self._results().items()]
        tables = [table.reading() for table in self._tables.values()]
        blocks = [*tables, *(model.lines for model in self._models.values()), *results]
        body = "\n\n".join("\n".join(lines) for lines in blocks)
        functions = "\n\n".join(_used(self._functions, body)) + "\n"
        top = [comment(line).rstrip() for line in heading]
        if packages := _packages(body, functions):
            top.append(comment(f"It needs: install.packages({call('c', *map(literal, packages))})"))
        if "\\U{" in body:  # a coefficient is named after its level
            top.append(
                'if (!l10n_info()[["UTF-8"]]) invisible(Sys.setlocale("LC_CTYPE", "C.UTF-8"))'
            )
        script = "\n\n".join(["\n".join([*top, _START]), body, _END]) + "\n"
        rows = {f"{table.name}.csv": table.csv() for table in self._tables.values()}
        return {SCRIPT: script, FUNCTIONS: functions, **rows}

    def _results(self) -> dict[Quantity, list[_Figures]]:
        """The primary verdicts come first. Figures that several entries share are given once."""
        found: dict[Quantity, list[_Figures]] = {}
        for quantity, heading, figures in self._entries():
            alike = (
                each
                for each in found.setdefault(quantity, [])
                if (each.interval.level, each.bounds) == (figures.interval.level, figures.bounds)
            )
            if (shared := next(alike, figures)) is figures:
                found[quantity].append(figures)
            shared.headings.append(heading)
        return found

    def _entries(self) -> Iterator[tuple[Quantity, str, _Figures]]:
        for name, verdict in sorted(self.plan.verdicts.items(), key=lambda v: not v[1].primary):
            judged = self._analysis.verdicts[name]
            for clause, own in zip(clauses_in(verdict.rule), judged.clauses, strict=True):
                heading = f'The verdict "{name}" ({words(judged.status)}): {clause.text}'
                bounds, title = (
                    tuple(finite_bounds(clause)),
                    f"{name}: {clause.text}".replace("±", "+/-"),
                )
                yield clause.quantity, heading, _Figures(title, own.interval, own.standard, bounds)
        for name, estimand in self.plan.estimands.items():
            result = self._analysis.estimands[name]
            null = result.standard.null if result.standard else None
            figures = _Figures(name, result, result.standard, () if null is None else (null,))
            yield estimand.quantity, f"{name} = {estimand.text}", figures

    def _block(self, quantity: Quantity, results: Sequence[_Figures]) -> list[str]:
        """The lines for one quantity. Its rows are named once, before its first call."""
        lines: list[str] = []
        named: set[str] = set()
        for figures in results:
            lines += [""] * bool(lines) + [*map(comment, figures.headings)]
            if figures.interval.estimate is None and not figures.standard:
                lines.append(comment(f"It has no estimate: {figures.interval.reason}."))
                continue
            lines += map(comment, _in_words(figures))
            try:
                writer = _Writer(self, quantity)
                code = writer.lines(figures)
            except (NoCall, NoInterval) as lack:
                lines.append(comment(f"It is not reproduced here, since {lack}."))
                continue
            lines += [line for line in writer.summaries.lines if line not in named] + code
            named = set(writer.summaries.lines)
        return lines

    def table(self, name: str) -> RTable:
        if self._counted[name].flow.unlabelled_rows:
            raise NoCall("its rows are withheld until the gold subset has its labels")
        if name not in self._tables:
            columns, own = self.terms.columns(name), self._names.add(name.lower(), "table")
            plan = self.plan.tables[name]
            self._tables[name] = RTable(own, plan, self._counted[name], columns, self._ids)
        return self._tables[name]

    def model(self, model: Model) -> RModel:
        if model not in self._models:
            fitted, table = self.terms.fitted(model).used, self.table(model.table)
            assert fitted  # or its terms would have no formulas
            names = (self._names.add(model.name + end, "model") for end in ("", " rows"))
            self._models[model] = RModel(fitted, table, *names)
        return self._models[model]


class _Writer:
    """Writes the code for one quantity. It takes the formula apart as `Intervals` does."""

    def __init__(self, script: RScript, quantity: Quantity) -> None:
        for term in terms_in(quantity):
            if isinstance(term, ScriptTerm):
                raise NoCall(f"the study's own script, {term.model.script.name}, computes it")
        quantity, self._script = _with_paired_rates(quantity, script.plan), script
        terms = list(dict.fromkeys(_outer_terms(quantity)))
        self._formula, *formulas = script.terms.formulas(quantity, *terms)
        if not terms:
            raise NoCall("it is a constant")
        self._known = dict(zip(formulas, terms, strict=True))
        self._models = {term.model for term in terms if isinstance(term, ModelTerm)}
        self._is_modelled = all(term.is_modelled for term in terms)
        self.summaries = Summaries(script.terms, script.table, self._known)

    def lines(self, figures: _Figures) -> list[str]:
        try:
            if not (standard := figures.standard):
                raise NoCall("it has no textbook interval")
            if standard.test:
                return self._joint_test(figures.name, standard)
            return _checked(figures, standard, *self._call(standard))
        except NoCall as lack:
            if figures.interval.estimate is None or (standard and standard.test):
                raise
            estimate = call("list", f"estimate = {self._value(self._formula)}")
            expected = _expected({"estimate": figures.interval.estimate})
            return [
                comment(f"Only the estimate is reproduced, since {lack}."),
                call("check", literal(figures.name), estimate, expected),
            ]

    def _joint_test(self, name: str, standard: Standard) -> list[str]:
        term, test = self._known.get(self._formula), standard.test
        assert test
        assert isinstance(term, ModelTerm)
        model = self._script.model(term.model)
        model.require_errors(joint=True)
        statistic = test.statistic * (1 if test.residual_df else test.df)
        expected = _expected({"statistic": statistic, "p": test.p_value})
        return [
            f"r <- {call('type_three', model.name, model.term_label(term.key), model.rows)}",
            call("check", literal(name), "r", expected),
        ]

    def _call(self, standard: Standard) -> tuple[RCall, list[_Step]]:
        """The call, and the steps from its estimate to the quantity, the last one first."""
        formula, steps = self._formula, list[_Step]()
        if is_kinked(formula) or len(self._models) > self._is_modelled:
            raise NoCall(NO_TEXTBOOK_CALL)
        if not self._models and any(each.margin(True) for each in statistics_in(formula)):
            raise NoCall("no usual call in R allows for both of its crossed units")
        while True:
            constant, parts = linear_form(formula)
            if not parts or is_square(formula):
                raise NoCall(NO_TEXTBOOK_CALL)
            if not self._models and (found := self.summaries.call(parts, standard)):
                return found[0], [*steps, _Step("", found[1], found[2] + constant)]
            fraction = as_fraction(formula)
            is_sum = not any(isinstance(atom, Apply) for atom in parts)
            if not is_sum and fraction and suits_fieller(*fraction):
                raise NoCall("R has no usual call for Fieller's interval")
            if is_sum or not (single := as_one_function(parts)):
                return self._from_model(parts), [*steps, _Step("", 1.0, constant)]
            function, formula, times = single
            steps.append(_Step(function, times, constant))

    def _from_model(self, parts: Mapping[Atom, float]) -> RCall:
        if not self._models or any(t.estimator is RANDOM_SD for t in self._known.values()):
            raise NoCall(NO_TEXTBOOK_CALL)
        model = self._script.model(*self._models)
        model.require_errors()
        match [(self._known.get(atom), weight) for atom, weight in parts.items()]:
            case [(ModelTerm() as term, 1)] if term.estimator is COEFFICIENT:
                of = model.coefficient(term.key)
            case _:
                value = weighted_sum((w, self._value(atom, "beta")) for atom, w in parts.items())
                of = f"function(beta) {value}"
        return RCall("from_model", (model.name, of), takes_mu=True)

    def _value(self, formula: Formula, beta: str = "") -> str:
        """A formula's value. A model's coefficients are `beta`, if that is given."""
        term = self._known.get(formula)
        if isinstance(term, ModelTerm):
            model = self._script.model(term.model)
            beta = beta or call("estimates_of", model.name)
            return model.value(term, beta, self.summaries.name)
        if term:
            return self.summaries.estimate(term)
        if isinstance(formula, Apply):
            return applied(formula.operator, [self._value(f, beta) for f in formula.operands])
        if isinstance(formula, float | int):
            return literal(formula)
        # What is left is a prediction on the scale of its link.
        whole = next(f for f in self._known if isinstance(f, Apply) and f.operands == (formula,))
        return applied(_INVERSES[whole.operator], [self._value(whole, beta)])


def _outer_terms(quantity: Quantity) -> Iterator[Term]:
    """Its terms, without the groups that they compare."""
    if isinstance(quantity, Term):
        yield quantity
    for operand in quantity.operands if isinstance(quantity, Operation) else ():
        yield from _outer_terms(operand)


def _with_paired_rates(quantity: Quantity, plan: Plan) -> Quantity:
    """Write the mean of a difference of two booleans as the difference of their rates."""
    match quantity:
        case Operation(operator, operands):
            return Operation(operator, tuple(_with_paired_rates(each, plan) for each in operands))
        case Term(arguments=(RowOperation("-", sides),)) if quantity.estimator is MEAN and all(
            is_boolean(side, plan.tables[quantity.table].spec) for side in sides
        ):
            both = (RowOperation("not", (RowOperation("empty", (side,)),)) for side in sides)
            where = RowOperation("and", (*conjuncts(quantity.where), *both))
            rates = (replace(quantity, arguments=(s,), where=where, is_rate=True) for s in sides)
            return Operation("-", tuple(rates))
    return quantity


def _checked(
    figures: _Figures, standard: Standard, test: RCall, steps: Sequence[_Step]
) -> list[str]:
    """The lines that make a call at the right level, find its p value, and check it."""
    level = figures.interval.level
    at_level = f"conf.level = {level:.12g}" * (level != 0.95)
    own = {
        "estimate": figures.interval.estimate,
        "low": -inf if standard.low is None else standard.low,
        "high": inf if standard.high is None else standard.high,
    }

    def inner(value: float | None) -> float:
        """A value on the scale of the call."""
        return reduce(lambda at, step: step.undone(at), steps, inf if value is None else value)

    lines, bounds = [comment(test.remark)] * bool(test.remark), sorted(map(inner, figures.bounds))
    if standard.p_value is not None and bounds and all(map(isfinite, bounds)):
        lines += _tested(test, at_level, bounds, inner(own["estimate"]))
        own["p"] = standard.p_value
    else:
        lines.append(f"r <- {test.written(at_level)}")
    limits = inner(own["low"]), inner(own["high"])
    if any(isclose(limit, end, abs_tol=1e-12) for limit in limits for end in test.range):
        least, most = map(literal, test.range)
        lines.append(
            f"r$conf.int <- pmin(pmax(r$conf.int, {least}), {most})  # it can lie only there"
        )
    if test.estimate:
        lines.append(f"r$estimate <- {test.estimate}")
    scale = reduce(lambda code, step: step.code(code), reversed(steps), "x")
    expected = _expected({name: own[name] for name in own if name not in test.omits})
    options = (
        f"as = function(x) {scale}" * (scale != "x"),
        f"tolerance = {test.tolerance}" if test.tolerance else "",
    )
    return [*lines, call("check", literal(figures.name), "r", expected, *options)]


def _tested(test: RCall, at_level: str, bounds: Sequence[float], estimate: float) -> list[str]:
    """Make `r`, with a two-sided p value against a bound, or the larger of two one-sided ones."""
    codes = [literal(float(f"{bound:.15g}")) for bound in bounds]
    if not bounds[1:] and test.takes_mu:
        return [f"r <- {test.written(f'mu = {codes[0]}' * bool(bounds[0]), at_level)}"]
    plain = f"r <- {test.written(at_level)}"
    if not bounds[1:] and test.null is not None and isclose(test.null, bounds[0], abs_tol=1e-12):
        return [plain]
    if test.takes_mu:
        sides = zip(codes, ("greater", "less"), strict=True)
        tests = (test.written(f"mu = {mu}", f'alternative = "{side}"') for mu, side in sides)
        above, below = (f"{each}$p.value" for each in tests)
        return [plain, f"r$p.value <- max({above},", f"                 {below})"]
    tails = [call("tail_beyond", "test", code) for code in codes]
    p_value = f"2 * {tails[0]}"
    if bounds[1:]:
        inside = estimate > bounds[0], estimate <= bounds[1]
        p_value = call(
            "max", *(t if on else f"1 - {t}" for t, on in zip(tails, inside, strict=True))
        )
    function = f"test <- function(level) {test.written('conf.level = level')}"
    return [plain, function, f"r$p.value <- {p_value}"]


def _expected(figures: Mapping[str, float | None]) -> str:
    given = ((name, value) for name, value in figures.items() if value is not None)
    return call("c", *(f"{name} = {literal(float(f'{value:.6g}'))}" for name, value in given))


def _in_words(figures: _Figures) -> list[str]:
    """Beforehand's figures, for a reader who does not run the script."""
    own, standard = figures.interval, figures.standard
    parts = [] if own.estimate is None else [f"{own.estimate:.4g}"]
    if not standard:
        return [f"Beforehand: {parts[0]}."]
    if test := standard.test:
        f = f"F({test.df:.4g}, {test.residual_df or 0:.4g}) = {test.statistic:.4g}"
        parts = [f if test.residual_df else f"χ²({test.df:.4g}) = {test.statistic * test.df:.4g}"]
    else:
        parts.append(f"{100 * own.level:.4g}% CI {_limits(standard.low, standard.high)}")
    if standard.p_value is not None:
        against = " and ".join(f"{bound:g}" for bound in figures.bounds)
        parts.append(f"p = {standard.p_value:.3g}" + f" against {against}" * (not test))
    lines = [f"Beforehand: {', '.join(parts)}. {capital(standard.method)}."]
    registered = _limits(own.low, own.high)
    if own.test and test and not isclose(own.test.p_value, test.p_value, rel_tol=1e-3):
        lines.append(f"The registered test has p = {own.test.p_value:.3g}.")
    elif own.limits and not test and registered != _limits(standard.low, standard.high):
        lines.append(f"The registered interval is {registered}.")
    return lines


def _limits(low: float | None, high: float | None) -> str:
    return f"[{-inf if low is None else low:.4g}, {inf if high is None else high:.4g}]"


def _functions() -> dict[str, str]:
    """Each function of functions.R with its comment, by name."""
    blocks = files(__package__).joinpath(FUNCTIONS).read_text("utf-8").strip().split("\n\n")
    return {re.findall(r"(?m)^(\w+) <- function", block)[0]: block for block in blocks}


def _code_in(text: str) -> str:
    """R code without its strings and comments, which may hold anything."""
    return re.sub(r'"(?:[^"\\]|\\.)*"|#.*', "", text)


def _used(functions: Mapping[str, str], body: str) -> list[str]:
    """The functions that some code calls, and those that they call."""
    used, pending = set[str](), [body]
    while pending:
        new = functions.keys() & set(re.findall(r"([\w.]+)\(", _code_in(pending.pop()))) - used
        used |= new
        pending += (functions[name] for name in new)
    return [block for name, block in functions.items() if name in used]


def _packages(body: str, functions: str) -> list[str]:
    """The functions turn to those of mixed models only for a fit that the script made by them."""
    own, others = (set(re.findall(r"(\w+)::", _code_in(code))) for code in (body, functions))
    return sorted(own | others - {"lme4", "lmerTest"})
