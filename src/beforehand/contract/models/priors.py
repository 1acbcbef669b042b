"""A model's priors, which are written as Bambi and PyMC name them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from beforehand.contract.errors import ContractError, at
from beforehand.contract.models.selectors import RESIDUAL, pick
from beforehand.contract.plan import ModelFormula, Prior
from beforehand.contract.syntax import Node, parse_expression, parse_selectors
from beforehand.errors import suggest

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


def priors_of(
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
    found = {}
    for position, argument in zip(wanted, call.operands, strict=False):
        key, value = position, argument
        if argument.kind == "=":
            key, value = argument.value, argument.operands[0]
        sign, value = (-1, value.operands[0]) if value.kind == "neg" else (1, value)
        if value.kind != "number":
            raise usage
        found[key] = sign * float(value.value)
    if found.keys() != set(wanted) or len(call.operands) > len(wanted):
        raise usage
    locations = ("mu", "lower", "upper", *(("alpha",) if name == "Cauchy" else ()))
    if negative := [key for key in wanted if key not in locations and found[key] <= 0]:
        raise ContractError(f'{negative[0]} must be above 0 in "{call.source}"')
    if name == "Uniform" and found["lower"] >= found["upper"]:
        raise ContractError(f'"{call.source}" leaves no room; give the lower end first')
    return name, {key: found[key] for key in wanted}
