"""Expands the shorthands of the `robustness` section, and refuses what it may not change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from beforehand.contract.errors import ContractError
from beforehand.contract.models.section import expand_model
from beforehand.contract.sections import (
    AS_REGISTERED,
    MAIN_TABLE,
    REMOVED,
    SECTIONS,
    Alternative,
    TableChange,
    TableSpec,
)
from beforehand.errors import suggest

_TABLE_KEYS = tuple(TableChange.model_fields)
_KEYS = (*_TABLE_KEYS, "data", *Alternative.model_fields)
_INTERVAL_KEYS = ("method", "resamples", "seed")
_ALLOWED = "exclude, missing, define, models, estimands or interval"


def expand_robustness(written: Any, tables: Mapping[str, Any], lines: dict[str, int]) -> Any:
    """Give each alternative its stored shape, and `lines` the places that it then has."""
    if not isinstance(written, dict):
        raise ContractError(
            "under robustness, name each choice, and under it each alternative", "robustness"
        )
    expanded = {}
    for choice, alternatives in written.items():
        place = f"robustness.{choice}"
        if not isinstance(alternatives, dict) or not alternatives:
            raise ContractError(
                f'under the choice "{choice}", name each alternative and say what it changes, '
                "as in kept: {exclude: none}",
                place,
            )
        expanded[choice] = {
            name: _alternative(name, each, tables, f"{place}.{name}", lines)
            for name, each in alternatives.items()
        }
    return expanded


def _alternative(
    name: str, written: Any, tables: Mapping[str, Any], place: str, lines: dict[str, int]
) -> dict[str, Any]:
    if isinstance(written, str) and written.lower() in (AS_REGISTERED, "registered"):
        return {}
    if name in _KEYS and not (isinstance(written, dict) and written.keys() & _KEYS):
        raise ContractError(
            f'"{name}" stands where the name of an alternative should; put a name above it', place
        )
    if not isinstance(written, dict) or not written:
        raise ContractError(
            f'say what the alternative "{name}" changes ({_ALLOWED}), or write "{AS_REGISTERED}"',
            place,
        )
    for key in written:
        _check_key(key, _KEYS, f"{place}.{key}")
    alternative = {key: written[key] for key in Alternative.model_fields if key in written}
    if changes := _tables(written, tables, place, lines):
        alternative["tables"] = changes
    if isinstance(models := written.get("models"), dict):
        alternative["models"] = {
            name: {key: _or_removed(value) for key, value in expand_model(model).items()}
            for name, model in models.items()
        }
    if "interval" in written:
        alternative["interval"] = _interval(written["interval"], f"{place}.interval")
    return alternative


def _check_key(key: str, allowed: tuple[str, ...], place: str) -> None:
    if key in allowed:
        return
    if key == "select":
        raise ContractError(
            "an alternative cannot change select, since the rows that it drops are never stored; "
            "move that rule to exclude, and vary it there",
            place,
        )
    if key in SECTIONS or key in TableSpec.model_fields:
        raise ContractError(
            f"an alternative cannot change {key}, since every analysis judges the same rules on "
            f"the same sample; it may change {_ALLOWED}",
            place,
        )
    raise ContractError(f'no key "{key}" here; {suggest(key, allowed)}', place)


def _tables(
    written: Mapping[str, Any], tables: Mapping[str, Any], place: str, lines: dict[str, int]
) -> dict[str, Any]:
    """With one table, its keys may stand directly in the alternative."""
    found: list[tuple[str, Any, str]] = []
    if own := {key: written[key] for key in _TABLE_KEYS if key in written}:
        if len(tables) > 1:
            key, first = next(iter(own)), next(iter(tables))
            raise ContractError(
                f"say which table this is for, as in tables: {{{first}: {{{key}: …}}}}",
                f"{place}.{key}",
            )
        found.append((next(iter(tables)), own, place))
    if "data" in written:
        found.append((MAIN_TABLE, written["data"], f"{place}.data"))
    if not isinstance(named := written.get("tables", {}), dict):
        raise ContractError("under tables, name each table that changes", f"{place}.tables")
    found += ((name, change, f"{place}.tables.{name}") for name, change in named.items())
    changes: dict[str, Any] = {}
    for name, change, source in found:
        if name not in tables:
            raise ContractError(f'no table "{name}"; {suggest(name, tables)}', source)
        if name in changes:
            raise ContractError(f'the table "{name}" is changed twice; join the two', source)
        changes[name] = _table(change, tables[name], source)
        for key in changes[name] if isinstance(change, dict) else ():
            rules = change[key] if isinstance(change[key], dict) else ()
            for inner in (key, *(f"{key}.{rule}" for rule in rules)):
                if line := lines.get(f"{source}.{inner}"):
                    lines[f"{place}.tables.{name}.{inner}"] = line
    return changes


def _table(written: Any, registered: Any, place: str) -> Any:
    if not isinstance(written, dict):
        return written
    for key in written:
        _check_key(key, _TABLE_KEYS, f"{place}.{key}")
    rules = written.get("exclude", {})
    if _or_removed(rules) == REMOVED:
        own = registered.get("exclude") if isinstance(registered, dict) else None
        if not (own and isinstance(own, dict)):
            raise ContractError("there is no exclusion to remove", f"{place}.exclude")
        rules = dict.fromkeys(own, REMOVED)
    if not isinstance(rules, dict):
        raise ContractError(
            f"name each exclusion, as in outlier: rt > 2000, or write {REMOVED}", f"{place}.exclude"
        )
    return (
        written | {"exclude": {n: _or_removed(r) for n, r in rules.items()}} if rules else written
    )


def _or_removed(value: Any) -> Any:
    return REMOVED if value is None or str(value).lower() == REMOVED else value


def _interval(written: Any, place: str) -> dict[str, str]:
    settings = written if isinstance(written, dict) else {"method": written}
    for key in settings:
        if key in ("level", "adjust"):
            raise ContractError(
                f"{key} is a part of the verdicts' rules, which an alternative cannot change; it "
                "may change the interval's method, resamples or seed",
                f"{place}.{key}",
            )
        _check_key(key, _INTERVAL_KEYS, f"{place}.{key}")
    return {key: str(value).lower() for key, value in settings.items()}
