"""Parses a registration's text into its contract, and expands every shorthand."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any, TypeAlias

from beforehand.contract.derived_strata import with_derived_strata
from beforehand.contract.errors import ContractError, UnknownNameError, at, validated
from beforehand.contract.idioms import advice
from beforehand.contract.looks import expand_looks
from beforehand.contract.markdown import NEGATED, Blocks, read_blocks
from beforehand.contract.methods import check_methods
from beforehand.contract.missing import (
    may_default_to_auto,
    with_default_missing,
    with_described_optional,
)
from beforehand.contract.models.scripts import SCRIPT_RESAMPLES, without_idle_posterior
from beforehand.contract.models.section import expand_model
from beforehand.contract.plan import Plan
from beforehand.contract.resolver import resolve
from beforehand.contract.robustness import check_robustness, expand_robustness
from beforehand.contract.sections import MAIN_TABLE, SECTIONS, Contract, RunSpec, TableSpec
from beforehand.contract.terms import check_standardised_means
from beforehand.errors import Refusal, suggest
from beforehand.nouns import ROW, Noun, unit_column, with_plural

TableSupplier: TypeAlias = Callable[[RunSpec], tuple[RunSpec, Mapping[str, TableSpec]]]
"""Fills in an experiment's default settings, and gives the tables that it writes."""

ExtraCheck: TypeAlias = Callable[[Plan], Iterable[tuple[str, str]]]
"""Gives the place and the message of each error that only a higher package can find."""


def parse(
    text: str,
    path: str | PurePath,
    supplier: TableSupplier | None = None,
    extra_check: ExtraCheck | None = None,
) -> Contract:
    """The contract in a registration, checked throughout. `path` is for messages."""
    blocks = _read(text, path)
    with blocks.placing_errors():
        contract = with_derived_strata(_contract(blocks, supplier))
        contract = with_default_missing(contract, blocks.lines)
        plan = resolve(contract)
        if (eased := with_described_optional(plan)) != contract:
            plan = resolve(eased)
        check_methods(plan)
        check_standardised_means(plan)
        check_robustness(plan)
        for place, message in extra_check(plan) if extra_check else ():
            raise ContractError(message, place)
    return without_idle_posterior(plan, blocks.sections)


def as_now_read(frozen: Contract, text: str) -> Contract:
    """A frozen contract, without a rule for missing rows that its text never asked for.

    Release 0.2.0 froze `by_condition` as the default, and so fitted models to the completers.
    """
    if may_default_to_auto(frozen):
        with suppress(Refusal):  # this release may object to a text that an earlier one froze
            return with_default_missing(frozen, locate(text, ""))
    return frozen


def locate(text: str, path: str | PurePath) -> Mapping[str, int]:
    """The line of each key, by places such as `verdicts.Better` and `tables.data.n`."""
    return _read(text, path).lines


def _read(text: str, path: str | PurePath) -> Blocks:
    blocks = read_blocks(text, PurePath(path).as_posix())
    for place, line in list(blocks.lines.items()):
        if place.partition(".")[0] == "data":
            blocks.lines[f"tables.{place}"] = line
    return blocks


def _contract(blocks: Blocks, supplier: TableSupplier | None) -> Contract:
    if blocks.tagged:
        raise blocks.at_line(blocks.tagged[0], NEGATED)
    for name in blocks.sections:
        if name not in SECTIONS:
            raise UnknownNameError("section", name, SECTIONS, name)
    sections = _expand_sections(blocks.sections)
    supplied: Mapping[str, TableSpec] = {}
    if "run" in sections:
        sections["run"] = _run(sections["run"])
        if supplier:
            with at("run"):
                sections["run"], supplied = supplier(sections["run"])
    sections["tables"] = _tables(sections, supplied)
    sections.pop("data", None)
    if "robustness" in sections:
        written = sections["robustness"]
        sections["robustness"] = expand_robustness(written, sections["tables"], blocks.lines)
    if isinstance(labels := sections.get("labels"), dict):
        nouns = _nouns(labels, sections["tables"])
        labels = {name: label for name, label in labels.items() if name not in nouns}
        pairs = {name: v for name, v in labels.items() if isinstance(v, list) and len(v) == 2}
        sections |= {
            "labels": labels | {name: words for name, (words, _) in pairs.items()},
            "measured_in": {name: unit for name, (_, unit) in pairs.items()},
            "nouns": nouns,
        }
    return validated(Contract, {"title": blocks.title or PurePath(blocks.path).stem, **sections})


def _nouns(labels: Mapping[str, Any], tables: Mapping[str, Any]) -> dict[str, Noun]:
    """Read the labels of rows and of the columns that name units: a word, and maybe its plural."""
    specs = [validated(TableSpec, table, f"tables.{name}") for name, table in tables.items()]
    columns = {column for spec in specs for column in (unit_column(spec), spec.crossed)}
    nouns = {}
    for column in (name for name in labels if name in (ROW, *columns)):
        match labels[column]:
            case str(one) if one.strip():
                nouns[column] = with_plural(one.strip())
            case [str(one), str(many)] if one.strip() and many.strip():
                nouns[column] = Noun(one.strip(), many.strip())
            case _:
                raise ContractError(
                    f'label "{column}" with a word, or with its plural too, as in [foot, feet]',
                    f"labels.{column}",
                )
    return nouns


def _run(written: Any) -> RunSpec:
    if not isinstance(written, dict) or "experiment" not in written:
        raise ContractError("name the experiment, as in run: {experiment: command, …}", "run")
    settings = {key: value for key, value in written.items() if key != "experiment"}
    return validated(RunSpec, {"experiment": written["experiment"], "settings": settings}, "run")


def _tables(sections: Mapping[str, Any], supplied: Mapping[str, TableSpec]) -> dict[str, Any]:
    if "data" in sections and "tables" in sections:
        raise ContractError("give data or tables, not both; move data under tables", "data")
    written = {MAIN_TABLE: sections["data"]} if "data" in sections else sections.get("tables", {})
    if not isinstance(written, dict):
        raise ContractError("tables should give a data section under each name", "tables")
    if not written and not supplied:
        raise ContractError(
            "there is no data section; add one, as in data: {columns: {score: number}}"
        )
    for name in written:
        if supplied and name not in supplied:
            message = f'the experiment writes no table "{name}"; {suggest(name, supplied)}'
            raise ContractError(message, f"tables.{name}")
    return {
        name: _expand_table(written.get(name, {}), supplied.get(name), f"tables.{name}")
        for name in supplied or written
    }


_LISTS = ("key", "optional", "missing_codes", "keep", "post_treatment", "public_ids", "describe")
_KINDS = ("number", "integer", "boolean", "text")


def _expand_table(written: Any, supplied: TableSpec | None, place: str) -> Any:
    """Expand a `data` section's shorthands, and merge it over what an experiment supplies."""
    if not isinstance(written, dict):
        return written
    table = _with_lists(written, *_LISTS)
    if (strata := table.get("strata")) is not None:
        names = strata if isinstance(strata, list) else [strata]
        if not all(isinstance(name, str) for name in names):
            raise ContractError(
                "strata should be a column, or a list of columns", f"{place}.strata"
            )
        table["strata"] = names if names[1:] else next(iter(names), None)
    if stacks := table.get("stack"):
        table["stack"] = [*map(_stack, stacks if isinstance(stacks, list) else [stacks])]
    for name, ends in table["ranges"].items() if isinstance(table.get("ranges"), dict) else ():
        if not isinstance(ends, list) or len(ends) != 2 or None in map(_number, ends):
            message = f'give the range of "{name}" as two finite numbers, as in [1, 7]'
            raise ContractError(message, f"{place}.ranges.{name}")
    if isinstance(dropout := table.get("dropout"), str):
        table["dropout"] = {"true": 1, "false": None}.get(
            dropout.lower(), _percent_as_share(dropout)
        )
    base = supplied.model_dump() if supplied else {}
    if isinstance(columns := table.get("columns"), dict):
        table["columns"] = base.get("columns", {}) | {
            name: _column(kind, f"{place}.columns.{name}") for name, kind in columns.items()
        }
    return _with_gold(base | table)


def _with_gold(table: dict[str, Any]) -> dict[str, Any]:
    """Let the gold column be empty, and show labellers the prompt and the text to browse."""
    gold, optional = _with_lists(table.get("gold"), "show"), table.get("optional") or []
    if not (isinstance(gold, dict) and isinstance(optional, list | tuple)):
        return table
    if isinstance(gold.get("judge"), str):
        gold["judge"] = {"model": gold["judge"]}
    if (browse := table.get("browse")) and isinstance(columns := table.get("columns"), dict):
        gold.setdefault("show", [*({"prompt"} & columns.keys() - {str(browse)}), browse])
    column = gold.get("column")
    named = isinstance(column, str) and column in (table.get("columns") or ())
    more = [column] if named and column not in optional else []
    return table | {"gold": gold, "optional": [*optional, *more]}


def _stack(written: Any) -> Any:
    """In `from: [q1, q2]`, each column's header is its level too."""
    if isinstance(written, dict) and isinstance(headers := written.get("from"), list):
        return written | {"from": {str(header): header for header in headers}}
    return written


def _expand_sections(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Expand the shorthands of every section but the tables and `run`."""
    expanded = {name: value for name, value in sections.items() if value is not None}
    if isinstance(gates := expanded.get("gates"), dict):
        expanded["gates"] = {
            name: {"require": gate} if isinstance(gate, str) else _with_lists(gate, "guards")
            for name, gate in gates.items()
        }
    if isinstance(models := expanded.get("models"), dict):
        expanded["models"] = {name: expand_model(model) for name, model in models.items()}
        expanded.setdefault("estimands", {})  # a verdict may read a model directly
        scripted = any("script" in model for model in expanded["models"].values())
        if scripted and isinstance(interval := expanded.get("interval", {}), dict):
            expanded["interval"] = {"resamples": SCRIPT_RESAMPLES} | interval
    if isinstance(stages := expanded.get("stages"), dict):
        expanded["stages"] = {name: _with_lists(stage, "tables") for name, stage in stages.items()}
    if isinstance(bayes := expanded.get("bayes"), bool):
        expanded["bayes"] = {} if bayes else None
    elif isinstance(bayes, dict) and isinstance(factor := bayes.get("factor"), bool):
        expanded["bayes"] = bayes | {"factor": {} if factor else None}
    if "looks" in expanded:
        expanded["looks"] = expand_looks(expanded["looks"])
    if isinstance(interval := expanded.get("interval"), dict):
        expanded["interval"] = {key: _interval_setting(value) for key, value in interval.items()}
        if isinstance(own := interval.get("for"), dict):
            expanded["interval"]["for"] = {name: _own_method(each) for name, each in own.items()}
    if isinstance(groups := expanded.get("multiplicity"), dict | list):
        listed = groups if isinstance(groups, list) else [groups]
        expanded["multiplicity"] = [_verdict_group(group) for group in listed]
    return expanded


def _own_method(written: Any) -> dict[str, Any]:
    settings = written if isinstance(written, dict) else {"method": written}
    return {key: _interval_setting(value) for key, value in settings.items()}


def _verdict_group(written: Any) -> Any:
    if isinstance(written, dict) and isinstance(adjust := written.get("adjust"), str):
        written = written | {"adjust": adjust.lower()}
    return _with_lists(written, "verdicts")


def _interval_setting(value: Any) -> Any:
    return _percent_as_share(value.lower()) if isinstance(value, str) else value


def _percent_as_share(text: str) -> float | str:
    if text.endswith("%") and (percent := _number(text[:-1])) is not None:
        return percent / 100
    return text


def _with_lists(section: Any, *keys: str) -> Any:
    """One name may stand for a list of one."""
    if not isinstance(section, dict):
        return section
    return {k: [v] if k in keys and isinstance(v, str) else v for k, v in section.items()}


def _column(written: Any, place: str) -> dict[str, Any]:
    if isinstance(written, dict):
        numbers = [_number(value) for value in written.values()]
        if None in numbers:
            raise ContractError("give every level a number, as in {small: 1, large: 7}", place)
        return {"kind": "levels", "levels": list(written), "numbers": numbers}
    if isinstance(written, list):
        numbers = [_number(level) for level in written]
        return {"kind": "levels", "levels": written, "numbers": [] if None in numbers else numbers}
    if (kind := str(written).lower()) not in _KINDS:
        fix = advice("column type", kind) or f"list its [levels], or {suggest(kind, _KINDS)}"
        raise ContractError(f'no column type "{written}"; {fix}', place)
    return {"kind": kind}


def _number(text: Any) -> float | None:
    try:
        number = float(text)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None
