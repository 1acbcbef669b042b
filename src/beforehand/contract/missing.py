"""What the analysis asks of a unit's rows: whether they must be whole, and in which conditions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import replace

from beforehand.contract.models.tested import columns_of, tested_terms
from beforehand.contract.plan import ModelTerm, Plan, Term, terms_in
from beforehand.contract.row_expressions import (
    Cell,
    RowExpression,
    RowOperation,
    columns_in,
    conjuncts,
    summaries_in,
)
from beforehand.contract.sections import Contract


def may_default_to_auto(contract: Contract) -> list[str]:
    """The tables whose `missing` would be `auto`, unless their author wrote `by_condition`."""
    alternatives = (each for options in contract.robustness.values() for each in options.values())
    if not (contract.models or any(each.models for each in alternatives)):
        return []
    return [name for name, spec in contract.tables.items() if spec.missing == "by_condition"]


def with_default_missing(contract: Contract, written: Container[str]) -> Contract:
    """Let models keep every unit, unless a place such as `tables.data.missing` is `written`."""
    tables = {
        name: contract.tables[name].model_copy(update={"missing": "auto"})
        for name in may_default_to_auto(contract)
        if f"tables.{name}.missing" not in written
    }
    return contract.model_copy(update={"tables": contract.tables | tables}) if tables else contract


def with_described_optional(plan: Plan) -> Contract:
    """Let a column be empty if it is only described, so that nobody is dropped for lacking it."""
    read = {column for term in _terms(plan) for column in term.columns}
    for table in plan.tables.values():
        read |= columns_in(table.select, table.expect, *table.exclude.values())
    for model in plan.models.values():
        read |= columns_in(model.se, model.weights, model.where)
        for formula in model.formulas:
            variables = (formula.outcome, *formula.predictors, *formula.groupings, *formula.strata)
            read |= columns_in(formula.offset, formula.trials, formula.event)
            read |= columns_in(*(variable.row for variable in variables))
    tables = {}
    for name, spec in plan.contract.tables.items():
        needed = {*read, *spec.optional, *spec.key, *spec.strata_columns}
        idle = (column for column in spec.describe if column not in needed)
        tables[name] = spec.model_copy(update={"optional": (*spec.optional, *idle)})
    return plan.contract.model_copy(update={"tables": tables})


def _terms(plan: Plan) -> Iterator[Term]:
    quantities = [estimand.quantity for estimand in plan.estimands.values()]
    quantities += (clause.quantity for clause in plan.verdict_clauses + plan.gate_clauses)
    return (term for quantity in quantities for term in terms_in(quantity))


def with_table_needs(plan: Plan) -> Plan:
    """Tell each table what reads it."""
    terms: dict[str, dict[Term, None]] = defaultdict(dict)
    for term in _terms(plan):
        terms[term.table][term] = None
    modelled = {model.table for model in plan.models.values()}
    modelled |= {model.table for model in plan.scripts.values()}
    tables = {
        name: replace(
            table,
            modelled=name in modelled,
            summarised=any(not term.is_modelled for term in terms[name]),
            compared=tuple(sorted(_compared_columns(terms[name]))),
        )
        for name, table in plan.tables.items()
    }
    return replace(plan, tables=tables)


def _compared_columns(terms: Collection[Term]) -> set[str]:
    """The columns that some terms read at several levels, or along which they test a model."""
    tested: set[str] = set()
    for term in terms:
        if isinstance(term, ModelTerm):
            tested |= columns_in(*(row for row, _ in term.settings))
            for _, fixed in tested_terms(term.model, term):
                tested |= columns_of(fixed.variables)
    return tested | {column for column, own in levels_read(terms).items() if len(own) > 1}


def levels_read(terms: Iterable[Term]) -> dict[str, set[object]]:
    """For each column that chooses the rows of some terms, the different choices."""
    levels: dict[str, set[object]] = defaultdict(set)
    for term in terms:
        inner = (summary.where for summary in summaries_in(*term.arguments))
        for column, level in (*term.levels, *_levels_in(term.where, *inner)):
            levels[column].add(level)
    return levels


def _levels_in(*conditions: RowExpression | None) -> Iterator[tuple[str, object]]:
    for part in (part for condition in conditions for part in conjuncts(condition)):
        match part:
            case Cell(column):
                yield column, "true"
            case RowOperation("not", (Cell(column),)):
                yield column, "false"
            case RowOperation("==", (Cell(column), str() | float() as level)):
                yield column, level
            case RowOperation("!=" | "in" as operator, (Cell(column), *choices)):
                yield column, (operator, *choices)
