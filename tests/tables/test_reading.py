import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beforehand.errors import Refusal
from beforehand.tables.importing import read, read_sources
from beforehand.tables.storage import combine
from beforehand.tables.validation import validate
from tests.tables.registered import table_of

SPEC = table_of(
    "unit: id, strata: site, key: [id, drug], columns: "
    "{id: text, site: [x, y], drug: [first, second], extra_sleep: number, woke: boolean}"
).spec
HEADER = "id,site,drug,extra_sleep,woke\n"
CLEAN = HEADER + "007,x,first,0.75,true\n007,x,second,-1234.5,false\nNA,y,first,,true\n"
NUMBERS = table_of("columns: {id: text, x: number}").spec


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "rows.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def test_columns_are_typed_and_ids_stay_text(saved):
    frame = read(saved(CLEAN), SPEC)
    assert frame["id"].tolist() == ["007", "007", "NA"]
    assert frame["extra_sleep"].fillna(9).tolist() == [0.75, -1234.5, 9]
    assert frame["woke"].tolist() == [True, False, True]
    assert frame.dtypes.astype(str).tolist() == [*["category"] * 3, "float64", "boolean"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("-1234.5", '"−1,234.5"'),
        CLEAN.replace("first,,", "first,NA,"),
        CLEAN.upper().replace("EXTRA_SLEEP", " Extra sleep"),
        CLEAN.replace("extra_sleep", "ExtraSleep").replace("second", "Second."),
        CLEAN.replace("true", "Yes").replace("false", "0"),
        "Sleep study, March\n\n" + CLEAN.replace("\nNA", "\n,,,,\n  \nNA") + "\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\nNA", f"\n{HEADER}NA"),
        CLEAN.replace(",,", ",NA,").replace(",", " "),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved, text):
    pd.testing.assert_frame_equal(read(saved(text), SPEC), read(saved(CLEAN), SPEC))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\n  \np,x,first,abc,1\n", 'row 7, column "extra_sleep": "abc".*number'),
        (CLEAN + "p,x,first,12%,1\n", "row 5.*without %"),
        (CLEAN + "p,x,first,inf,1\n", "row 5.*infinite"),
        (CLEAN + 'p,x,first,"2,5",1\n', 'row 5.*decimal mark here is "."'),
        (CLEAN + "p,x,first,1,maybe\n", 'row 5, column "woke": "maybe".*boolean'),
        (CLEAN + " ,x,first,1,1\n", 'row 5, column "id": .*empty.*the unit'),
        (CLEAN + "p,x,,1,1\n", 'row 5, column "drug".*part of the key'),
        (CLEAN + "007 ,x,First,1,1\n", r"row 5: .*\(id=007, drug=first\) repeats row 2"),
        (CLEAN + "NA,x,second,1,1\n", 'row 5, column "site".*site=y in row 4'),
        (CLEAN + "p,x,first,1,5,1\n", "row 5: .*6 cells.* 5"),
        (CLEAN + 'p,x,first,1,"1\nq,x,first,1,1\n', "row 5.*quote is never closed"),
        (CLEAN + "Total,x,first,9,1\n", 'row 5: "Total" marks a summary'),
        (CLEAN.replace("woke", "awake"), 'no column "woke".*"awake".*rename='),
        (CLEAN.replace("site", "id"), '1 and 2.*"id"'),
        (HEADER + "p,x,third,1,1\n", '"third".*registered levels'),
        (HEADER, "no rows"),
        (HEADER.strip(), "no rows"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_refused_with_its_place(saved, text, message):
    with pytest.raises(Refusal, match=rf"rows\.csv.*{message}"):
        read(saved(text), SPEC)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_with_the_option_that_reads_it(saved, encoding):
    clean = read(saved(text := CLEAN.replace("NA", "Zoë")), SPEC)
    with pytest.raises(Refusal, match=r"not UTF-8.*encoding="):
        read(saved(text, encoding), SPEC)
    pd.testing.assert_frame_equal(read(saved(text, encoding), SPEC, encoding=encoding), clean)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("ascii", "line 4: this is not ascii"), ("utf-16", "not utf-16"), ("hex", "no encoding is")],
)
def test_a_wrong_encoding_is_refused(saved, encoding, message):
    with pytest.raises(Refusal, match=message):
        read(saved(CLEAN.replace("NA", "Zoë")), SPEC, encoding=encoding)


def test_one_of_two_columns_with_the_same_header_is_named_by_its_place(saved):
    spec = table_of("columns: {x (column 3): number}").spec
    assert read(saved("id,x,x\na,1,2\n"), spec).iloc[0].tolist() == [2]
    with pytest.raises(Refusal, match="no column"):
        read(saved("id,x,y\na,1,2\n"), spec)


# Arrow cannot hand such a row to our handler, and says so before it gives up.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("row", ["Zoë,1", "Zoë", "Zoë,1,2"])
def test_another_encoding_is_found_far_into_a_file_even_in_a_row_of_the_wrong_length(saved, row):
    with pytest.raises(Refusal, match="line 1202: this is not UTF-8"):
        read(saved("id,x\n" + f"{'a' * 1000},1\n" * 1200 + f"{row}\n", "cp1252"), NUMBERS)


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [('id,x\na,"1,234"\n', 1234, 1.234), ("id;x\na;1.234\n", 1.234, 1234)],
)
def test_a_number_that_reads_two_ways_needs_the_decimal_mark(saved, text, point, comma):
    with pytest.raises(Refusal, match=r"row 2.*decimal="):
        read(saved(text), NUMBERS)
    assert read(saved(text), NUMBERS, decimal=".")["x"][0] == point
    assert read(saved(text), NUMBERS, decimal=",")["x"][0] == comma


def test_a_true_number_is_never_read_as_thousands():
    with pytest.raises(Refusal, match=r'row 1, column "x"'):
        read(pd.DataFrame({"id": ["a", "b"], "x": [1.234, "2,5"]}), NUMBERS)


@pytest.mark.parametrize(("cell", "fault"), [("1.5", "whole"), (str(2**53 + 1), "too large")])
def test_an_integer_is_exact_or_refused(saved, cell, fault):
    with pytest.raises(Refusal, match=fault):
        read(saved(f"x\n{cell}\n"), table_of("columns: {x: integer}").spec)


def test_a_level_is_found_only_where_one_is_meant(saved):
    spec = table_of("columns: {g: [a, A, 0.5, low dose]}").spec
    frame = read(saved("g\nA\n a\n0.50\nLow-Dose\nother\n"), spec)
    assert frame["g"].tolist() == ["A", "a", "0.5", "low dose", "other"]


def test_a_dataframe_keeps_its_named_index_its_ids_and_the_columns_in_keep():
    rows = pd.DataFrame(
        {"id": [7.0, None], "x": [0.1 + 0.2, 2], "tags": [["a"], pd.NA], "seen": [True, False]}
    )
    frame = read(rows.set_index("id"), NUMBERS.model_copy(update={"keep": ("tags", "seen")}))
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == {
        "id": ["7", None],
        "x": [0.1 + 0.2, 2],
        "seen": ["true", "false"],
        "tags": ['["a"]', None],
    }


def test_a_replaced_column_is_stored_too_unless_it_is_text(saved):
    frame = read(saved("id,x,y\nname,2,3\n"), NUMBERS, constants={"id": "new"}, rename={"x": "y"})
    assert frame.iloc[0].to_dict() == {"id": "new", "x": 3, "x (in the source)": "2"}


@pytest.mark.parametrize(
    "text",
    [
        "id;x;y\na;4,5;1\nb;5.125;1\n",
        "id;x;y\na;5.125;4,5\n",
        "id\tx\ty\na\t5.125\t4,5\n",
        'id,x,y\na,4.5,1\nb,"5,125",1\n',
    ],
)
def test_a_mark_groups_thousands_only_where_its_own_column_shows_that(saved, text):
    with pytest.raises(Refusal, match=r'"5[.,]125" the mark may be'):
        read(saved(text), table_of("columns: {x: number, y: number}").spec)


@pytest.mark.parametrize(
    "text",
    [
        'id,x,note\n1,4,"tall\n2,5,ok\n3,9,6" ok\n4,5,ok\n',
        'id,x,note\n1,4,"tall\n2,5,ok\n3,9,6"\n4,5,ok\n',
        'id,x,note\n1,4,"\n2,5,"\n',
    ],
)
def test_stray_quotes_do_not_swallow_rows(saved, text):
    with pytest.raises(Refusal, match=r"row 2.*quote"):
        read(saved(text), NUMBERS)


def test_a_quoted_cell_may_hold_lines_commas_and_quotes(saved):
    text = 'id,x,note\n1,4,"Sure:\nred, green, ""blue"""\n2,5,6" tall\n'
    assert read(saved(text), NUMBERS)["x"].tolist() == [4, 5]


@pytest.mark.parametrize("gap", [" ", "\t", ","])
def test_rs_row_names_and_escaped_quotes_are_read(saved, gap):
    # As write.table(data.frame(id = c('a "b"', "c"), x = c(1.5, NA))) prints it.
    text = '"id"_"x"\n"1"_"a \\"b\\""_1.5\n"2"_"c"_NA\n'.replace("_", gap)
    frame = read(saved(text), NUMBERS)
    assert (frame["id"].tolist(), frame["x"].fillna(0).tolist()) == (['a "b"', "c"], [1.5, 0])


def test_a_backslash_in_a_quoted_csv_is_text(saved):
    text = '"id","x"\n"{""a"":""\\""b\\""""}","1"\n"C:\\","2"\n'
    assert read(saved(text), NUMBERS)["id"].tolist() == ['{"a":"\\"b\\""}', "C:\\"]


def test_decimal_commas_are_not_taken_for_row_names(saved):
    with pytest.raises(Refusal, match="it has 3 cells"):
        read(saved("id,x\n1,4,5\n2,3,5\n"), NUMBERS)


@pytest.mark.parametrize(
    "text", ["sleep,x\ngood,1\ngood,3\naverage,9\n", "x,sleep\n1,good\n3,good\n2,average\n"]
)
def test_the_answer_average_is_no_summary(saved, text):
    assert len(read(saved(text), table_of("columns: {x: number}").spec)) == 3


@pytest.mark.parametrize("rows", ["Average,2\n", "Mean,2\nSD,1.4\nN,2\n", "END OF FILE,\n"])
def test_summaries_are_refused_in_a_table_without_ids(saved, rows):
    with pytest.raises(Refusal, match="marks a summary"):
        read(saved(f"who,x\na,1\nb,3\n{rows}"), table_of("columns: {x: number}").spec)


def test_select_is_judged_before_any_other_cell(saved):
    data = "unit: id, columns: {id: text, n: integer, part: text, x: number}"
    spec = table_of(f"{data}, select: n > 1 and part == 'test'").spec
    text = "id,n,part,x\n,BEGIN,intro,slow\na,1,test,?\na,2,test,5\nEND OF FILE\n"
    found = read_sources([saved(text)], spec)
    assert (found.frame["x"].tolist(), found.unselected) == ([5], 3)
    for row, fault in ("a,two,test,5", '"two" is not a number'), ("a,2,test", "it has 3 cells"):
        with pytest.raises(Refusal, match=f"row 6.*{fault}"):
            read(saved(text + row), spec)
    with pytest.raises(Refusal, match=r"no row of .* meets `select"):
        read(saved(text.replace("test", "main")), spec)


def test_a_text_in_select_or_exclude_is_found_however_it_is_typed(saved):
    rules = "select: part == 'test', exclude: {left: status != 'DONE' or key == 'a'}"
    spec = table_of(f"columns: {{part: text, status: text, key: text}}, {rules}").spec
    frame = read(saved("part,status,key\nTest,done.,A\ntest,,a\ntests,Quit,a\n"), spec)
    assert frame.astype("str").fillna("").to_numpy().tolist() == [
        ["test", "DONE", "A"],
        ["test", "", "a"],
    ]


def test_a_header_is_not_matched_across_a_break_between_digits(saved):
    with pytest.raises(Refusal, match='no column "q11"'):
        read(saved("q1_1\n5\n"), table_of("columns: {q11: number}").spec)


def test_missing_codes_empty_any_cell_but_an_id_or_a_level(saved):
    data = "unit: id, columns: {id: text, x: number, ok: boolean, g: [a, 99]}"
    spec = table_of(f"{data}, missing_codes: [-9, 99, Not asked], ranges: {{x: [1, 7]}}").spec
    text = "id,x,ok,g\n99,-9.0,NOT ASKED,99\n2,99,1,-9\n3,7,99,a\n"
    frame = read(saved(text), spec)
    assert frame.isna().to_numpy().tolist() == [[0, 1, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]
    with pytest.raises(Refusal, match=r'row 5, column "x": -99 .*range'):
        read(saved(text + "4,-99,1,a\n"), spec)


def test_stacked_columns_give_the_long_table(saved):
    stacks = "{into: x, by: g, from: {a: x_a, b: x_b}}, {into: ok, by: g, from: {b: ok_b, a: ok_a}}"
    columns = "{id: text, g: [a, b], x: number, ok: boolean}"
    spec = table_of(f"unit: id, columns: {columns}, stack: [{stacks}]")
    wide = read(saved("id,X a,x_b,ok_a,ok_b\np,1,2,1,0\nq,3,,0,1\n"), spec.spec)
    long = read(saved("id,g,x,ok\np,a,1,1\np,b,2,0\nq,a,3,0\nq,b,,1\n"), spec.spec)
    pd.testing.assert_frame_equal(wide, long)
    with pytest.raises(Refusal, match='no column "x_b"'):
        read(saved("id,x_a,ok_a,ok_b\np,1,1,0\n"), spec.spec)


def test_files_that_are_sound_alone_can_conflict_together(saved):
    frames = [read(saved(CLEAN), SPEC), read(saved(HEADER + "NA,x,second,1,1\n"), SPEC)]
    with pytest.raises(Refusal, match=r"both files, row 4.*one stratum"):
        validate(combine(frames), SPEC, "both files")


@given(
    st.lists(
        st.tuples(st.integers(-99_999, 99_999), st.sampled_from(".,")), min_size=1, max_size=4
    ),
    st.sampled_from(";\t,"),
)
@settings(max_examples=80, derandomize=True, deadline=None, database=None)
def test_decimals_typed_with_either_mark_are_read_rightly_or_refused(tmp_path_factory, cells, gap):
    typed = [f"{thousandths / 1000:g}".replace(".", mark) for thousandths, mark in cells]
    path = tmp_path_factory.getbasetemp() / "marks.csv"
    path.write_text(f"id{gap}x\n" + "".join(f'p{n}{gap}"{x}"\n' for n, x in enumerate(typed)))
    with suppress(Refusal):
        assert read(path, NUMBERS)["x"].tolist() == [thousandths / 1000 for thousandths, _ in cells]


@given(st.lists(st.sets(st.integers(1, 9), min_size=1), min_size=1, max_size=4), st.randoms())
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
def test_however_files_overlap_or_spell_their_ids_each_person_counts_once(files, rng):
    spec = table_of("unit: id, key: [id], columns: {id: text, x: number}").spec
    frames = [
        pd.DataFrame([(f"{n:0{width}}", n / 7) for n in sorted(people)], columns=["id", "x"])
        for people, width in ((people, rng.choice([1, 3])) for people in files)
    ]
    found = read_sources(frames, spec).frame
    assert sorted(found["x"]) == [n / 7 for n in sorted(set().union(*files))]


def test_importing_the_values_loads_no_heavy_library():
    code = "import sys, beforehand.tables, beforehand.planning.power.results; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "numpy", "pyarrow", "scipy"} & set(loaded)


def test_a_missing_code_is_found_in_scientific_notation(tmp_path):
    (path := tmp_path / "a.csv").write_text("x\n-9.9e1\n-9.8e1\n")
    found = read(path, table_of("columns: {x: number}, missing_codes: [-99]").spec)
    assert found["x"].fillna(0).tolist() == [0, -98]
