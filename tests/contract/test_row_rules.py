"""The keys and the grammar that lead from a raw file to the rows that count."""

import json
from pathlib import Path

import pytest

from beforehand.contract import Contract, parse
from beforehand.contract.errors import RegistrationError
from beforehand.contract.plan import terms_in
from tests.tables.registered import mistake_in, plan_of, table_of

COLUMNS = "columns: {id: text, g: [a, b], h: [c, d], x: number, y: number, ok: boolean, t: text}"


def block(yaml):
    return f"```yaml contract\n{yaml}\n```\n"


def study(estimand="mean(x)", data="unit: id", more=""):
    return f"data: {{{data}, {COLUMNS}}}\nestimands:\n  it: '{estimand}'\n{more}"


def test_a_format_1_contract_dumps_as_it_was_stored():
    setups = [
        json.loads(path.read_text()) for path in Path("tests/stored/format-1").rglob("*.json")
    ]
    stored = [setup["contract"] for setup in setups if "contract" in setup]
    assert stored
    for contract in stored:
        dumped = Contract.model_validate(contract).model_dump(mode="json")
        assert json.dumps(dumped["tables"]) == json.dumps(contract["tables"])


def test_the_keys_of_a_raw_file_survive_storage():
    contract = plan_of(
        study(
            data="unit: id, strata: [h, t], select: ok, missing_codes: -99, keep: note, usable: 9, "
            "ranges: {x: [1, 7]}, stack: {into: x, by: g, from: [a, b]}"
        )
    ).contract
    assert Contract.model_validate_json(contract.model_dump_json()) == contract
    spec = contract.tables["data"]
    assert (spec.strata_columns, spec.missing_codes, spec.keep) == (("h", "t"), ("-99",), ("note",))
    assert (spec.ranges, spec.planned_units) == ({"x": (1, 7)}, 9)
    assert spec.model_dump()["stack"] == ({"into": "x", "by": "g", "from": {"a": "a", "b": "b"}},)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("n: 5, usable: 5", "not both"),
        ("ranges: {x: [7, 1]}", "lower end first"),
        ("ranges: {x: 7}", "two finite numbers"),
        ("ranges: {g: [1, 7]}", "not a number"),
        ("ranges: {z: [1, 7]}", "not under columns"),
        ("strata: [g, z]", "not under columns"),
        ("strata: {g: h}", "a list of columns"),
        ("strata: [g, [h]]", "a list of columns"),
        ("stack: {into: x, by: g, from: [a, b]}", "with unit:"),
        ("unit: id, stack: {into: x, by: g, form: [a, b]}", '"from"'),
        ("unit: id, stack: {into: x, by: g, from: [a, c]}", 'no level "c"'),
        ("unit: id, key: id, stack: {into: x, by: g, from: [a, b]}", "add it to the key"),
        ("select: mean(x per id) > 0", "to exclude"),
        ("select: x", "not a condition"),
        ("exclude: {e: 'x == \"\"'}", "empty(x)"),
        ("exclude: {e: 'g != \"\"'}", "empty(g)"),
        ("exclude: {e: x > mean(x)}", "mean(x per COLUMN)"),
        ("unit: id, exclude: {e: x > max(x)}", "max(x per id)"),
        ("exclude: {e: 'mean(x, y) > 0'}", "average(x, y)"),
        ("exclude: {e: x > men(x per id)}", '"mean"'),
        ("exclude: {e: x > mean(x per idd)}", '"id"'),
        ("exclude: {e: x > mean(x per id where ok)}", "put it last"),
        ("exclude: {e: 'x > quantile(x per id, 0.9)'}", "put it last"),
        ("exclude: {e: 'x > quantile(x, 90 per id)'}", "from 0 to 1"),
        ("exclude: {e: 'pass_at(ok, 3 per id) > 0'}", "must come first"),
        ("exclude: {e: if ok then x > 1}", '"else"'),
        ("exclude: {e: sqroot(x) > 1}", '"sqrt"'),
    ],
)
def test_a_mistake_in_a_row_rule_is_refused_with_its_fix(data, words):
    mistake = mistake_in(study(data=data))
    assert mistake.line == 2
    assert words in mistake.cause


@pytest.mark.parametrize(
    ("yaml", "words"),
    [
        (study("mean(x per id)"), "mean(mean(x per id))"),
        (study("mean(mean(x per all))"), "a single value"),
        (study("mean(mean(x, y per id))"), "as mean(X per COLUMN)"),
        (study("mean(x - mean(y per all))"), "a term of its own"),
        (study("mean(x / sd(x per all))"), "mean(x) / sd(x)"),
        (study("mean(x / mad(x per all))"), "mean(x) / sd(x)"),
        (study("mean(mean(x per id) - mean(x where x > 0 per all))"), "a term of its own"),
        (study("mean(mean(x per id))", data="n: 9"), "with unit:"),
        (study("mean(mean(x per id))", data="unit: id, crossed: t"), "add t after per"),
        (study("mean(averge(x, y))"), '"average"'),
        (study(data="select: big", more="define: {big: x > 1}"), "before define"),
        (
            "tables: {a: {columns: {x: number}}, b: {columns: {y: number}}}\n"
            "estimands: {m: mean(x)}\nverdicts: {Early: m > 0}\n"
            "stages: {later: {when: not Early, tables: b}}",
            "verdict of its own",
        ),
        (
            "tables: {a: {unit: i, usable: 5, columns: {i: text}}, "
            "b: {unit: i, n: 5, columns: {i: text}}}\nestimands: {}",
            'units from "b"',
        ),
    ],
)
def test_a_misplaced_summary_or_condition_gets_a_hint_that_works(yaml, words):
    assert words in mistake_in(yaml).cause


@pytest.mark.parametrize(
    ("estimand", "terms"),
    [
        ("mean(max(x, y))", 1),
        ("mean(if ok then x else y)", 1),
        ("mean(max(mean(x), mean(y)), 1)", 2),
        ("mean(mean(mean(x per id)), mean(y))", 2),
        ("mean(mean(mean(x per id, g) per id))", 1),
    ],
)
def test_mean_summarises_rows_or_reduces_terms_by_what_it_is_given(estimand, terms):
    assert len(list(terms_in(plan_of(study(estimand)).estimands["it"].quantity))) == terms


def test_columns_may_still_be_called_by_the_words_of_the_grammar():
    columns = "columns: {per: number, if: number, then: number, all: text}"
    table = table_of(f"{columns}, exclude: {{e: 'per + if > mean(per per `all`) - `then`'}}")
    assert "Cell(column='all'" in repr(table.exclude["e"])


@pytest.mark.parametrize("fence", ["yaml", "YML", ""])
@pytest.mark.parametrize(
    "content",
    ["gates:\n  worked: mean(x) > 1", "  exclude:\n    slow: x > 1", "verdicts: {}\nz: 1"],
)
def test_a_contract_like_block_in_a_plain_fence_is_refused(fence, content):
    with pytest.raises(RegistrationError, match="```yaml contract") as refusal:
        parse(f"{block(study())}```{fence}\n{content}\n```\n", "s.md")
    assert refusal.value.line == 7


@pytest.mark.parametrize(
    "other", ["```yaml example\ngates: {}", "```yaml\ndata: wiki\nlearning_rate: 1", "```\nn: 3"]
)
def test_other_blocks_are_prose(other):
    assert parse(f"{block(study())}{other}\n```\n", "s.md") == parse(block(study()), "s.md")
