"""Checks that a contract's tables make sense, and that the names it refers to exist."""

import re

from beforehand.contract.errors import ContractError, UnknownNameError, at
from beforehand.contract.joins import joined_strata
from beforehand.contract.looks import check_looks
from beforehand.contract.plan import Gate, Plan, Verdict, clauses_in, terms_in
from beforehand.contract.sections import Contract, TableSpec
from beforehand.errors import suggest

# A table's name becomes a file's, on any system.
_TABLE_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")


def check_shapes(contract: Contract) -> None:
    for name, spec in contract.tables.items():
        place = f"tables.{name}"
        if not _TABLE_NAME.fullmatch(name):
            raise ContractError(f'name the table "{name}" with small letters, digits and _', place)
        _check_columns(spec, place)
        _check_roles(spec, place)
        _check_ranges(spec, place)
        with at(f"{place}.stack"):
            _check_stack(spec)
        with at(f"{place}.{'usable' if spec.usable else 'n'}"):
            _check_size(spec)
        if spec.unit:
            _check_shared_unit(name, spec, contract)
    for name, gate in contract.gates.items():
        if gate.control and gate.on == "estimate":
            raise ContractError(
                "a positive control is judged on its interval, since noise alone can put an "
                "estimate past its bound; remove on, or control",
                f"gates.{name}.on",
            )


def _check_size(spec: TableSpec) -> None:
    if spec.n and spec.usable:
        raise ContractError(
            "give n, which counts units before exclusions, or usable, which counts them after; "
            "not both"
        )
    if spec.quota and not (spec.strata_columns and spec.planned_units):
        raise ContractError(
            "a quota is for each stratum; name the columns that make the cells with strata:, and "
            "list their levels"
        )
    if spec.upper_size and spec.upper_size <= (spec.planned_units or 0):
        raise ContractError("a range needs two sizes, the smaller first")


def _check_shared_unit(name: str, spec: TableSpec, contract: Contract) -> None:
    for other_name, other in contract.tables.items():
        if other.unit != spec.unit or other_name == name:
            continue
        first, second = (
            {*contract.tables[n].strata_columns, *joined_strata(contract, n)}
            for n in (name, other_name)
        )
        if first != second:
            raise ContractError(
                f'tables that share the unit "{spec.unit}" need the same strata; a table may leave '
                f"them out if they are in one with key: [{spec.unit}]",
                f"tables.{other_name}",
            )
        if spec.usable and (other.n or other.usable not in (None, spec.usable)):
            raise ContractError(
                f'the table "{name}" takes the first usable units for every table that shares '
                f'"{spec.unit}"; remove the number of units from "{other_name}"',
                f"tables.{other_name}",
            )


def _check_columns(spec: TableSpec, place: str) -> None:
    if not spec.columns:
        raise ContractError("a table needs columns, as in columns: {score: number}", place)
    for name, column in spec.columns.items():
        if column.kind == "levels" and not (column.levels and all(column.levels)):
            raise ContractError(
                f'list the levels of "{name}", none empty', f"{place}.columns.{name}"
            )
        if len(set(column.levels)) < len(column.levels):
            raise ContractError(
                f'"{name}" lists a level twice; remove one', f"{place}.columns.{name}"
            )


def _check_roles(spec: TableSpec, place: str) -> None:
    single = {"unit": spec.unit, "crossed": spec.crossed}
    roles = [(role, name) for role, name in single.items() if name is not None]
    roles += [("strata", name) for name in spec.strata_columns]
    if len({name for _, name in roles}) < len(roles):
        raise ContractError("unit, strata and crossed must be different columns", place)
    roles += [("key", name) for name in spec.key]
    identifying = {name for _, name in roles}
    roles += [("optional", name) for name in spec.optional]
    roles += [("post_treatment", name) for name in spec.post_treatment]
    roles += [("public_ids", name) for name in spec.public_ids]
    roles += [("describe", name) for name in spec.describe]
    roles += [("ranges", name) for name in spec.ranges]
    roles += [("stack", name) for stack in spec.stack for name in (stack.into, stack.by)]
    roles += [("browse", spec.browse)] if spec.browse else []
    for role, name in roles:
        if name not in spec.columns:
            raise ContractError(
                f'{role} names "{name}", which is not under columns; add it there, or '
                + suggest(name, spec.columns),
                f"{place}.{role}",
            )
    for name in spec.describe:
        if name in (spec.unit, spec.crossed) or spec.columns[name].kind == "text":
            raise ContractError(
                f'"{name}" holds ids or free text, which a summary could give away; to describe '
                "a category, list its levels under columns",
                f"{place}.describe",
            )
    if required := identifying.intersection(spec.optional):
        raise ContractError(
            f'"{min(required)}" identifies rows; it cannot be optional', f"{place}.optional"
        )
    if spec.unit and spec.key and spec.unit not in spec.key:
        raise ContractError(f'the key must hold the unit; add "{spec.unit}" to it', f"{place}.key")
    if not spec.unit and (spec.crossed or (spec.rows_per_unit or 1) > 1):
        raise ContractError(
            "crossed and rows_per_unit need a unit; name its column with unit:", place
        )
    if spec.expect and not spec.key:
        raise ContractError(
            "expect picks among the combinations of a key; add key:", f"{place}.expect"
        )


def _check_ranges(spec: TableSpec, place: str) -> None:
    for name, (low, high) in spec.ranges.items():
        with at(f"{place}.ranges.{name}"):
            if spec.columns[name].kind not in ("number", "integer"):
                raise ContractError(f'"{name}" is not a number or an integer; remove its range')
            if low >= high:
                raise ContractError(f'the range of "{name}" is empty; give the lower end first')


def _check_stack(spec: TableSpec) -> None:
    if not spec.stack:
        return
    first, filled = spec.stack[0], [stack.into for stack in spec.stack]
    if not spec.unit:
        raise ContractError(
            "stack gives each row of the file several rows, which are not independent; "
            "name the column that identifies them with unit:"
        )
    if any((s.by, s.sources.keys()) != (first.by, first.sources.keys()) for s in spec.stack):
        raise ContractError("every stack of a table needs the same by, and the same levels in from")
    if len({*filled, first.by, spec.unit}) < len(filled) + 2:
        raise ContractError("the unit, by and each into must be different columns")
    if spec.key and first.by not in spec.key:
        raise ContractError(f'stacked rows differ in "{first.by}"; add it to the key')
    levels = spec.columns[first.by].levels
    if strays := [level for level in first.sources if levels and level not in levels]:
        raise ContractError(
            f'"{first.by}" has no level "{strays[0]}"; {suggest(strays[0], levels)}'
        )
    for stack in spec.stack:
        if len(set(stack.sources.values())) < len(stack.sources):
            raise ContractError(f'the stack into "{stack.into}" names a column twice; remove one')


def check_references(plan: Plan) -> None:
    contract = plan.contract
    if contract.posterior_decides and not contract.posterior:
        setting = "posterior: false" if contract.bayes else "bayes: false"
        raise ContractError(f'"{contract.decide}" needs a posterior; remove {setting}', "decide")
    if contract.decide == "factor" and not contract.factor:
        raise ContractError('"factor" needs a Bayes factor; write bayes: {factor: true}', "decide")
    for names in plan.exclusive:
        if len(set(names)) < 2:
            raise ContractError("each list in exclusive needs two verdicts or more", "exclusive")
        for name in names:
            if name not in plan.verdicts:
                raise UnknownNameError("verdict", name, plan.verdicts, "exclusive")
    sections = (plan.estimands, plan.gates, plan.verdicts)
    known = {n for members in sections for m in members.values() for n in (m.name, m.family)}
    known |= plan.models.keys() | plan.scripts.keys()
    known |= contract.define.keys()
    unlisted = set(contract.define)  # any value of these may have a label
    for name, column in (
        pair for spec in contract.tables.values() for pair in spec.columns.items()
    ):
        levels = ("false", "true") if column.kind == "boolean" else column.levels
        known |= {name, *(f"{name}={level}" for level in levels)}
        unlisted |= set() if levels else {name}
    for name in contract.labels:
        if name not in known and name.partition("=")[0] not in unlisted:
            raise ContractError(
                f'nothing is named "{name}"; {suggest(name, known)}', f"labels.{name}"
            )
    _check_conclusion(plan)
    _check_stages(plan)
    check_looks(plan)


def _check_conclusion(plan: Plan) -> None:
    contract = plan.contract
    known = dict.fromkeys(name for v in plan.verdicts.values() for name in (v.family, v.name))
    places = dict.fromkeys(contract.primary, "primary")
    for name, place in (places | {name: f"caveats.{name}" for name in contract.caveats}).items():
        if name not in known:
            raise UnknownNameError("verdict", name, known, place)
    for name, caveat in contract.caveats.items():
        if not caveat.strip():
            raise ContractError(f'the caveat of "{name}" is empty; write it', f"caveats.{name}")


def stage_conditions(plan: Plan, when: str) -> list[Gate | Verdict]:
    """The gates that must all pass, or the verdicts that must all be confirmed, for a stage."""
    members: list[Gate | Verdict] = [*plan.gates.values(), *plan.verdicts.values()]
    named = [member for member in members if when in (member.name, member.family)]
    if not named and {"not", "and", "or"}.intersection(when.lower().split()):
        raise ContractError(
            f'"{when}" is not the name of a gate or verdict, and when takes just one name; '
            "write the condition as a gate or verdict of its own, and name that"
        )
    if not named:
        raise UnknownNameError("gate or verdict", when, (m.family for m in members))
    if len({type(member) for member in named}) > 1:
        raise ContractError(f'"{when}" is both a gate and a verdict; rename one')
    return named


def _check_stages(plan: Plan) -> None:
    earlier = {name for name, table in plan.tables.items() if table.stage is None}
    for name, stage in plan.contract.stages.items():
        with at(f"stages.{name}"):
            for table in stage.tables:
                if table not in plan.tables:
                    raise UnknownNameError("table", table, plan.tables)
                if table in earlier:
                    raise ContractError(f'the table "{table}" is in two stages; keep it in one')
            for member in stage_conditions(plan, stage.when):
                rule = member.require if isinstance(member, Gate) else member.rule
                read = {t.table for clause in clauses_in(rule) for t in terms_in(clause.quantity)}
                if later := read - earlier:
                    raise ContractError(
                        f'"{member.name}" reads "{min(later)}", which does not exist before this '
                        "stage; decide it on earlier tables"
                    )
        earlier.update(stage.tables)
