"""Mistakes in a contract, each with the place where it stands."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from beforehand.contract.idioms import advice, fix_for
from beforehand.errors import Refusal


class ContractError(Refusal):
    """A mistake at a place such as `verdicts.Better`, which `parse` turns into a line number."""

    def __init__(self, message: str, place: str = "") -> None:
        super().__init__(message)
        self.place = place


class UnknownNameError(ContractError):
    """A name that nothing of its `kind`, such as "table" or "column", has."""

    def __init__(self, kind: str, name: str, known: Iterable[str], place: str = "") -> None:
        super().__init__(f'no {kind} "{name}"; {fix_for(kind, name, known)}', place)
        self.kind = kind


class RegistrationError(Refusal):
    """A mistake at a line of a registration. Its `cause` says what is wrong, and what to do."""

    def __init__(self, path: str, line: int, cause: str) -> None:
        super().__init__(f"{path}:{line}: {cause}")
        self.path, self.line, self.cause = path, line, cause


@contextmanager
def at(place: str) -> Iterator[None]:
    """Give this place to any error inside that has none yet."""
    try:
        yield
    except ContractError as fault:
        fault.place = fault.place or place
        raise


ModelT = TypeVar("ModelT", bound=BaseModel)

# What each of pydantic's kinds of error asks for. The fields in braces are those of its context.
_EXPECTED = {
    "dict_type": "names and values, as in name: value",
    "model_type": "names and values, as in name: value",
    "tuple_type": "a list, as in [a, b]",
    "list_type": "a list, as in [a, b]",
    "string_type": "text (put it in 'single quotes' if it holds \": \" or starts with [)",
    "literal_error": "{expected}",
    "greater_than": "greater than {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "less than {lt}",
    "less_than_equal": "at most {le}",
}
_ANALYSIS = ("tables", "models", "interval")  # whose keys other programs have too


def validated(model: type[ModelT], value: object, place: str = "") -> ModelT:
    """The value as a model, or a `ContractError` for its first mistake, unknown keys first."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [str(step) for step in first["loc"]]
    where = ".".join(filter(None, [place, *path]))
    name = re.sub(r"^tables\.(?=data\b)", "", where)  # as a `data` section writes it
    context, (section, *keys) = first.get("ctx", {}), where.split(".")
    if path and path[-1].count(")") > path[-1].count("("):
        message = f"""a comma before "{path[-1]}" ends the value in {{braces}}; quote it"""
    elif first["type"] == "extra_forbidden":
        fix = fix_for(f"key of {section}", path[-1], _keys(model, path[:-1]))
        message = f'no key "{path[-1]}" here; {fix}'
    elif first["type"] == "missing":
        message = f"{name} is missing; add it"
    elif expected := _EXPECTED.get(first["type"]):
        given = f", not {first['input']!r}" if context else ""
        message = f"{name} should be {expected.format_map(context)}{given}"
    else:
        given = "" if isinstance(first["input"], dict) else f" is {first['input']!r}"
        message = f"{name}{given}: {context.get('error', first['msg'])}"
    is_value = section in _ANALYSIS and keys and first["type"] not in ("extra_forbidden", "missing")
    if is_value and (better := advice(keys[-1], str(first["input"]))):
        message += f"; {better}"
    raise ContractError(message, where)


def _keys(model: type[BaseModel], path: list[str]) -> list[str]:
    """The keys that are allowed at a path. Steps that are names of the user's own are skipped."""
    models = [model]
    for step in path:
        fields = [m.model_fields[step] for m in models if step in m.model_fields]
        models = [m for field in fields for m in _models_in(field.annotation)] or models
    return [field.alias or key for m in models for key, field in m.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
