"""R's call for a registered model, and R's code for each term that is read from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from beforehand.analysis.fitted_models import FittedModel
from beforehand.contract.plan import FormulaTerm, ModelTerm, Variable
from beforehand.contract.row_expressions import (
    Cell,
    RowExpression,
    RowOperation,
    is_boolean,
    substituted,
)
from beforehand.report.exports.r.rows import RTable
from beforehand.report.exports.r.syntax import (
    Infix,
    NoCall,
    applied,
    call,
    comment,
    literal,
    vector,
)
from beforehand.stats.models import COEFFICIENT, PREDICTION, RANDOM_SD, Key
from beforehand.stats.models.data import Factor


class RModel:
    """One fit, under a `name` in the script. Making one raises NoCall if R would fit another."""

    def __init__(self, fitted: FittedModel, table: RTable, name: str, rows_name: str) -> None:
        self.name, self._table, self._fitted = name, table, fitted
        self._frame, self._data = fitted.frame, fitted.fit.data
        self._model, self._formula = fitted.frame.model, fitted.frame.formula
        if not self._model.family.r_fit:
            raise NoCall(f"the script knows no call for {self._model.family.title}")
        if fitted.fit.is_penalised:
            raise NoCall("its model was fitted under Firth's penalty, and R's usual call has none")
        constant = {each for each in self._formula.predictors if self._has_one_level(each)}
        if any((each, True) in term.coding for each in constant for term in self._formula.fixed):
            raise NoCall("R refuses a factor that has only one level")
        varying = (each for each in self._formula.predictors if each not in constant)
        self._columns = {each: self._predictor(each) for each in varying}
        fixed = [term for term in self._formula.fixed if constant.isdisjoint(term.variables)]
        self._fixed = self._terms(fixed, implied=not self._model.family.has_intercept)
        rows = self._rows()
        self.rows = table.name if rows == table.name else rows_name
        self.lines = [
            comment(f"{self._model.name}: {self._formula.text}"),
            *[f"{self.rows} <- {rows}"] * (rows != self.rows),
            *["library(survival)"] * bool(self._formula.strata),
            *["library(survey)"] * (self._model.weights is not None),  # `type_three` refits it
            f"{name} <- {self._fit()}",
            f"print(coef(summary({name})))",
        ]

    def require_errors(self, *, joint: bool = False) -> None:
        """Raises NoCall unless R's standard errors, and its joint tests, are the textbook's."""
        fit = self._fitted.fit
        if self._data.blocks and not self._model.family.linear and fit.solution.singular:
            raise NoCall("its fit is singular, and glmer's errors there depend on lme4's version")
        if joint and (fit.span.null_space.aliased or self._model.se is not None):
            raise NoCall("R's usual Type III test does not apply to its model")

    def value(self, term: ModelTerm, beta: str, named: Callable[[str], str]) -> str:
        """A term, where `beta` is code for the coefficients, and `named` gives rows a name."""
        if term.estimator is COEFFICIENT:
            return f"{beta}[[{self.coefficient(term.key)}]]"
        if term.estimator is PREDICTION:
            return call("mean_prediction", self.name, beta, named(self._rows_as_set(term)))
        if term.estimator is RANDOM_SD:
            return self._random_sd(term)
        raise NoCall("R does not print the size of a whole factor")

    def coefficient(self, key: Key) -> str:
        """The name that R gives it, as a string."""
        if not key:
            return literal("(Intercept)" if self._model.se is None else "intrcpt")
        levels = dict(key)
        own = self._in_order(key)
        return literal(":".join(self._columns[v] + self._label(v, levels[v.name]) for v in own))

    def term_label(self, key: Key) -> str:
        return literal(":".join(self._columns[each] for each in self._in_order(key)))

    def _in_order(self, key: Key) -> list[Variable]:
        """R orders an interaction's variables as they first appear in the formula."""
        written = [name for each in self._fixed for name in each.replace(" * ", ":").split(":")]
        own = [variable for variable in self._columns if variable.name in dict(key)]
        return sorted(own, key=lambda variable: written.index(self._columns[variable]))

    def _label(self, variable: Variable, level: str) -> str:
        if isinstance(variable.row, Cell) and self._table.is_numbered(variable.row):
            return self._table.label(variable.row.column, level)
        return level.upper() if self._is_logical(variable) else level

    def _is_logical(self, variable: Variable) -> bool:
        """Whether R's own coding of true and false serves it."""
        return is_boolean(variable.row, self._table.spec) and variable.reference == "false"

    def _levels(self, variable: Variable) -> Sequence[str]:
        values = self._frame.values(variable, {})
        assert isinstance(values, Factor)
        return values.levels

    def _has_one_level(self, variable: Variable) -> bool:
        """Such a factor explains nothing, and R would refuse it, so it is left out."""
        values = self._frame.values(variable, {})
        return isinstance(values, Factor) and not np.ptp(values.codes)

    def _predictor(self, variable: Variable) -> str:
        """The name of a column that R codes as the model does."""
        table, row = self._table, variable.row
        if not variable.is_factor:
            if is_boolean(row, table.spec):
                return table.derive(variable.name, table.number(row))
            return table.column(row, variable.name)
        if self._is_logical(variable):
            return table.column(row)
        levels = self._levels(variable)
        if isinstance(row, Cell) and table.is_numbered(row):
            if row.column in table.ids.columns and variable.reference is None:
                return table.category(row)  # to name the first id would tell its place in order
            reference = literal(self._label(variable, levels[0]))
            return table.derive(variable.name, call("relevel", table.category(row), reference))
        listed = table.spec.columns[row.column].levels if isinstance(row, Cell) else ()
        if listed and not table.columns.is_number(row) and variable.reference == listed[0]:
            return table.column(row)
        values, labels = vector(levels), ""
        if is_boolean(row, table.spec):
            values, labels = vector(level == "true" for level in levels), values
        elif table.columns.is_number(row):
            values, labels = vector(map(float, levels)), values
        return table.derive(variable.name, call("factor", table.code(row), values, labels))

    def _terms(self, terms: Sequence[FormulaTerm], *, implied: bool = False) -> list[str]:
        """A formula's terms, with `*` for an interaction that has all its margins.

        An intercept is `implied` where thresholds or a baseline hazard stand in for it.
        """
        sets = [frozenset(term.variables) for term in terms]
        has_intercept = implied or frozenset() in sets

        def is_whole(variables: frozenset[Variable]) -> bool:
            margins = combinations(variables, len(variables) - 1) if len(variables) > 1 else ()
            return all(each in sets and is_whole(each) for each in map(frozenset, margins))

        crossed = [each for each in sets if has_intercept and len(each) < 6 and is_whole(each)]
        written = [
            (" * " if own in crossed else ":").join(self._columns[v] for v in term.variables)
            for term, own in zip(terms, sets, strict=True)
            if own and not any(own < other for other in crossed)
        ]
        return (written or ["1"]) if has_intercept else ["0", *written]

    def _rows(self) -> str:
        model, formula, table = self._model, self._formula, self._table
        among = table.columns.select(model.levels, model.where)
        variables = (formula.outcome, *formula.predictors, *formula.groupings, *formula.strata)
        extras = (self._offset, formula.trials, formula.event, model.se, model.weights)
        needed = [*(each.row for each in variables), *(row for row in extras if row is not None)]
        conditions = table.conditions(model.levels, model.where) + table.present(needed, among)
        for row in (formula.trials, model.weights):
            if row is not None and not table.columns.values(row)[among].all():
                conditions.append(applied("!=", [table.code(row), "0"]))
        factors = (each for each in (formula.outcome, *formula.predictors) if each.is_factor)
        unused = any(len(self._levels(each)) < len(each.levels) for each in factors)
        return call("droplevels", table.subset(conditions)) if conditions or unused else table.name

    @cached_property
    def _offset(self) -> RowExpression | None:
        match self._formula.offset:
            case RowOperation("+", (0.0, only)):
                return only
        return self._formula.offset

    def _outcome(self) -> str:
        formula, table, outcome = self._formula, self._table, self._formula.outcome
        if outcome.is_factor:
            if len(self._levels(outcome)) < 3:
                raise NoCall("its outcome has two categories, and polr needs three")
            return self._predictor(outcome)
        as_it_is = self._model.family.outcome.is_successes
        code = table.code(outcome.row) if as_it_is else table.number(outcome.row)
        if isinstance(formula.trials, RowOperation):
            return call("cbind", *map(table.code, formula.trials.operands))
        if formula.event is not None:
            return call("survival::Surv", code, table.code(formula.event))
        return call("I", code) if isinstance(code, Infix) else code

    def _groups(self, variables: Iterable[Variable]) -> list[str]:
        return [self._table.category(variable.row) for variable in variables]

    def _fit(self) -> str:
        model, formula, table = self._model, self._formula, self._table
        terms = [*self._fixed]
        if self._offset is not None:
            terms.append(call("offset", table.column(self._offset)))
        if formula.strata:
            terms.append(call("strata", *self._groups(formula.strata)))
        fixed, rows = f"{self._outcome()} ~ {' + '.join(terms)}", f"data = {self.rows}"
        assert model.family.r_fit
        function, family = model.family.r_fit
        if model.se is not None:
            return self._meta_analysis(fixed, table.code(model.se), rows)
        if model.weights is not None:
            weights = f"weights = ~{table.column(model.weights)}"
            design = call("survey::svydesign", f"~{table.unit}", weights, rows)
            return call("survey::svyglm", fixed, design, family.replace('= "', '= "quasi'))
        if not formula.random:
            return call(function, fixed, rows, family)
        effects = (
            f" + ({' + '.join(self._terms(each.terms))} | {':'.join(self._groups(each.groups))})"
            for each in formula.random
        )
        nodes = self._fitted.fit.solution.nodes
        function = "lmerTest::lmer" if model.family.linear else "lme4::glmer"
        return call(
            function, fixed + "".join(effects), rows, family, f"nAGQ = {nodes}" * (nodes > 1)
        )

    def _meta_analysis(self, fixed: str, se: str, rows: str) -> str:
        blocks = self._data.blocks
        if self._offset is not None or any(block.z.keys != ((),) for block in blocks):
            raise NoCall("the script knows no call for a meta-analysis with slopes or an offset")
        if not blocks or self._has_study_effects:
            return call("metafor::rma", fixed, f"sei = {se}", rows, 'method = "EE"' * (not blocks))
        groups = (self._groups(each.groups) for each in self._formula.random)
        effects = (f"~1 | {call('interaction', *own) if own[1:] else own[0]}" for own in groups)
        variances = f"V = {applied('^', [se, '2'])}"
        return call("metafor::rma.mv", fixed, variances, f"random = {call('list', *effects)}", rows)

    @property
    def _has_study_effects(self) -> bool:
        return [block.count for block in self._data.blocks] == [len(self._data)]

    def _random_sd(self, term: ModelTerm) -> str:
        if not (effect := self._fitted.effect_of(term)):
            return call("sigma", self.name)
        block, column = effect
        if self._model.se is not None:
            variance = "tau2" if self._has_study_effects else f"sigma2[[{block + 1}]]"
            return call("sqrt", f"{self.name}${variance}")
        groups = [each.groups for each in self._formula.random]
        if groups.count(groups[block]) > 1:
            raise NoCall("several random terms have its grouping")
        name = literal(":".join(self._groups(groups[block])))
        return f"sqrt(diag(lme4::VarCorr({self.name})[[{name}]])[[{column + 1}]])"

    def _rows_as_set(self, term: ModelTerm) -> str:
        """The rows that a prediction is the mean over, with the columns that it sets."""
        model, table, settings = self._model, self._table, dict(term.settings)
        marginal = self._data.blocks and not model.family.linear
        if marginal or model.family.outcome.is_ordered or model.se is not None:
            raise NoCall("R's predictions from such a model are of another quantity")
        changes = [
            f"{name} = {self._set(variable, term)}"
            for variable, name in self._columns.items()
            if substituted(variable.row, settings) != variable.row
        ]
        if self._offset is not None:
            changed = substituted(self._offset, settings)
            if changed != self._offset:
                changes.append(f"{table.column(self._offset)} = {table.code(changed)}")
        if sizes := [row for row in (self._formula.trials, model.weights) if row is not None]:
            changes.append(f".weight = {applied('*', [table.code(row) for row in sizes])}")
        rows = self.rows if term.over is None else call("subset", self.rows, table.code(term.over))
        return call("transform", rows, *changes) if changes else rows

    def _set(self, variable: Variable, term: ModelTerm) -> str:
        settings = dict(term.settings)
        values = self._frame.values(variable, settings)
        if not isinstance(values, Factor):
            return self._table.number(substituted(variable.row, settings))
        if self._is_logical(variable):
            return self._table.code(substituted(variable.row, settings))
        if np.ptp(values.codes):
            raise NoCall(f"it sets only a part of {variable.name}")
        level = literal(self._label(variable, values.levels[values.codes[0]]))
        return call("factor", level, call("levels", self._columns[variable]))
