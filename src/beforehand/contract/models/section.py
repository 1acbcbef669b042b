"""Resolves each entry of the `models` section, with its priors as Bambi and PyMC name them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from beforehand.contract import limits
from beforehand.contract.errors import ContractError, at
from beforehand.contract.families import read_family_name
from beforehand.contract.models.formulas import FormulaResolver, trees_in
from beforehand.contract.models.grammar import parse_formula
from beforehand.contract.models.scripts import SCRIPT_KEYS, script_model
from beforehand.contract.models.terms import RESIDUAL, pick
from beforehand.contract.plan import Model, ModelFormula, Prior, ScriptModel
from beforehand.contract.row_expressions import Cell, parts_of
from beforehand.contract.rows import RowScope
from beforehand.contract.sections import Contract, ModelSpec
from beforehand.contract.syntax import KEYWORDS, Node, parse_expression, parse_selectors
from beforehand.contract.terms import TermResolver, rows_meeting
from beforehand.contract.weights import weights_of
from beforehand.errors import suggest
from beforehand.stats.models.registry import FAMILIES, names_of

_SIGNED = {
    "Normal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Cauchy": ("alpha", "beta"),
    "Laplace": ("mu", "b"),
    "Uniform": ("lower", "upper"),
}
_POSITIVE = {
    "HalfNormal": ("sigma",),
    "HalfStudentT": ("nu", "sigma"),
    "HalfCauchy": ("beta",),
    "Exponential": ("lam",),
    "Gamma": ("alpha", "beta"),
    "LogNormal": ("mu", "sigma"),
}
DISTRIBUTIONS = _SIGNED | _POSITIVE
"""PyMC's name for each distribution, and for its parameters in the order that they are written."""


def expand_model(written: Any) -> Any:
    """A formula may stand for a whole model, and R's and Bambi's names for ours."""
    if not isinstance(written, dict):
        return {"formula": written}
    model = dict(written)
    if isinstance(family := model.get("family"), str):
        name = family.lower().replace(" ", "_")
        meant = (f.name for f in FAMILIES.values() if name in (f.name, *f.synonyms))
        model["family"] = next(meant, family)
    if isinstance(errors := model.get("errors"), str):
        model["errors"] = errors.lower()
    if isinstance(fallback := model.get("fallback"), str):
        model["fallback"] = [fallback]
    if isinstance(gives := model.get("gives"), str):
        model["gives"] = [gives]
    return model


def resolve_models(contract: Contract, terms: TermResolver) -> dict[str, Model | ScriptModel]:
    if len(contract.models) > limits.MODELS:
        raise ContractError(f"more than {limits.MODELS} models; use fewer", "models")
    estimands = {read_family_name(key).name for key in contract.estimands}
    models: dict[str, Model | ScriptModel] = {}
    for name, spec in contract.models.items():
        with at(f"models.{name}"):
            if columns := read_family_name(name).by:
                raise ContractError(
                    f'a model takes no "by"; put it on the estimand, as in effect by {columns[0]}, '
                    "and the model is fitted within each level"
                )
            if not name.isidentifier() or name.lower() in KEYWORDS or name in estimands:
                raise ContractError(
                    f'name the model "{name}" with one word, which no estimand has, such as fit'
                )
            models[name] = (
                script_model(name, spec, contract, terms)
                if spec.script
                else _model(name, spec, terms)
            )
    return models


def _model(name: str, spec: ModelSpec, terms: TermResolver) -> Model:
    place, family = f"models.{name}", FAMILIES[spec.family]
    if not spec.formula:
        raise ContractError(f"{place}.formula is missing; add it, or else a script")
    if stray := [key for key in SCRIPT_KEYS if getattr(spec, key)]:
        raise ContractError(f"{stray[0]} is for a script; remove it", f"{place}.{stray[0]}")
    with at(f"{place}.formula"):
        written = parse_formula(spec.formula)
        trees = tuple(trees_in(written, terms.scopes).values())
        scope = terms.scope_of(Node("call", spec.formula, trees))
        resolver = FormulaResolver(scope, terms.scopes, family, spec.event)
        formulas = [resolver.formula(spec.formula, written)]
        _require_crossed(formulas[0], scope)
    with at(f"{place}.fallback"):
        if len(spec.fallback) > limits.FALLBACKS:
            raise ContractError(f"more than {limits.FALLBACKS} formulas to fall back on; use fewer")
        for text in spec.fallback:
            formulas.append(formula := resolver.formula(text, parse_formula(text)))
            if replace(formulas[0], fixed=(), random=()) != replace(formula, fixed=(), random=()):
                raise ContractError(
                    f'"{text}" must keep the outcome, offset and strata of "{spec.formula}"'
                )
            _require_crossed(formula, scope)
    with at(f"{place}.errors"):
        if spec.errors and (spec.se or all(formula.random for formula in formulas)):
            source = "se gives" if spec.se else "its random effects give"
            raise ContractError(f"remove errors: {source} this model's standard errors")
    with at(f"{place}.se"):
        if spec.se and not family.linear:
            linear = names_of(lambda other: other.linear)
            raise ContractError(f"se is for the {linear} family, whose outcome is an effect size")
        se = scope.number(parse_expression(spec.se)).row if spec.se else None
    with at(f"{place}.weights"):
        weights = weights_of(spec, formulas, scope)
    with at(f"{place}.where"):
        conditions = [scope.condition(parse_expression(spec.where))] if spec.where else []
        levels, where = rows_meeting(conditions, scope, spec.where or "")
    has_residual = family.linear and not spec.se
    return Model(
        name=name,
        table=scope.name,
        family=family,
        formulas=tuple(formulas),
        robust=spec.errors != "classical" and not spec.se,
        se=se,
        weights=weights,
        levels=levels,
        where=where,
        priors=tuple(
            _priors_of(spec.priors, formulas[0], f"{place}.priors", has_residual=has_residual)
        ),
    )


def _require_crossed(formula: ModelFormula, scope: RowScope) -> None:
    """A posterior and `power` know of a crossed unit only if it is in the formula."""
    factors = [v for v in (*formula.predictors, *formula.groupings, *formula.strata) if v.is_factor]
    crossed = scope.spec.crossed
    if crossed and not any(Cell(crossed) in parts_of(factor.row) for factor in factors):
        raise ContractError(
            f'"{crossed}" is crossed with the units, and "{formula.text}" would hide how much it '
            f"varies; add (1 | {crossed}), with a slope for each effect that varies within it"
        )


def _priors_of(
    written: Mapping[str, str], formula: ModelFormula, place: str, *, has_residual: bool
) -> Iterator[Prior]:
    """Each prior, with the coefficient, term or standard deviation that its key picks."""
    seen = set()
    is_column = any(variable.name == "sigma" for variable in formula.predictors)
    for name, text in written.items():
        with at(f"{place}.{name}"):
            selector = f"sd={RESIDUAL}" if name == "sigma" and not is_column else name
            _, key, group = pick(formula, parse_selectors(selector, selector))
            if group == RESIDUAL and not has_residual:
                raise ContractError("this model has no residual standard deviation; remove it")
            if (key, group) in seen:
                raise ContractError(f'"{name}" has a prior already; remove one')
            seen.add((key, group))
            distribution, parameters = _distribution(parse_expression(text))
            if group and distribution not in _POSITIVE and parameters.get("lower", -1) < 0:
                raise ContractError(
                    f"{text} allows a negative standard deviation; use one of "
                    + ", ".join(_POSITIVE)
                )
            yield Prior(key, group, distribution, tuple(parameters.items()))


def _distribution(call: Node) -> tuple[str, dict[str, float]]:
    if call.kind != "call" or call.where or call.per is not None:
        raise ContractError(f'write "{call.source}" as a distribution, such as Normal(0, 5)')
    name = next((n for n in DISTRIBUTIONS if n.lower() == call.value.replace("_", "")), None)
    if name is None:
        raise ContractError(f'no distribution "{call.value}"; {suggest(call.value, DISTRIBUTIONS)}')
    wanted = DISTRIBUTIONS[name]
    usage = ContractError(f'write "{call.source}" as {name}({", ".join(wanted)}), with numbers')
    numbers = {}
    for position, argument in zip(wanted, call.operands, strict=False):
        key, value = position, argument
        if argument.kind == "=":
            key, value = argument.value, argument.operands[0]
        sign, value = (-1, value.operands[0]) if value.kind == "neg" else (1, value)
        if value.kind != "number":
            raise usage
        numbers[key] = sign * float(value.value)
    if numbers.keys() != set(wanted) or len(call.operands) > len(wanted):
        raise usage
    locations = ("mu", "lower", "upper", *(("alpha",) if name == "Cauchy" else ()))
    if negative := [key for key in wanted if key not in locations and numbers[key] <= 0]:
        raise ContractError(f'{negative[0]} must be above 0 in "{call.source}"')
    if name == "Uniform" and numbers["lower"] >= numbers["upper"]:
        raise ContractError(f'"{call.source}" leaves no room; give the lower end first')
    return name, {key: numbers[key] for key in wanted}
