"""Whom a table's descriptives count. That is its unit, unless the units are clusters of people."""

from typing import NamedTuple

from beforehand.contract import Contract
from beforehand.contract.joins import is_per_unit
from beforehand.nouns import ROW, Noun, is_cluster, is_person, noun_of


class People(NamedTuple):
    columns: tuple[str, ...]
    """Those that name one of them. With none, each row is one."""
    noun: Noun
    are_units: bool


def people_of(contract: Contract, table: str) -> People:
    """Find the pupils of a table whose unit is the school, and otherwise its units."""
    spec, unit = contract.tables[table], contract.unit_noun(table)
    if not spec.unit or is_per_unit(spec) or is_person(unit):
        return People((spec.unit,) if spec.unit else (), unit, True)
    if spec.crossed and is_person(contract.noun(spec.crossed)):
        return People((spec.crossed,), contract.noun(spec.crossed), False)
    if not (is_cluster(unit) or is_person(contract.noun(ROW))):
        return People((spec.unit,), unit, True)
    for name, column in spec.columns.items():
        if (column.kind == "text" or name in spec.key) and is_person(noun_of(name)):
            return People((spec.unit, name), noun_of(name), False)
    if spec.key and {*spec.key} <= {spec.unit, *spec.listed_columns, *spec.strata_columns}:
        return People((spec.unit,), unit, True)  # its rows are its own measurements
    return People((), row_noun(contract, table), False)


def row_noun(contract: Contract, table: str) -> Noun:
    """The author's word for a row, or else "trial" if the key numbers the rows by trial."""
    spec = contract.tables[table]
    if ROW in contract.nouns:
        return contract.noun(ROW)
    numbering = [name for name in spec.key if noun_of(name).one == "trial"]
    return noun_of(numbering[0] if numbering else ROW)
