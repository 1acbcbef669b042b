import gzip
import json
import zipfile
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from openpyxl import Workbook

from beforehand.errors import Refusal
from beforehand.tables.importing import read, read_sources
from beforehand.tables.readers import sheet
from tests.tables.registered import table_of

SPEC = table_of("key: [id], columns: {id: text, x: number, ok: boolean}").spec
FRAME = pd.DataFrame({"id": ["007", "NA"], "x": [1 / 8, None], "ok": [True, False]})

# Written by inspect-ai 0.3.299 with mockllm and by lm-eval 0.4.13 with its dummy model, on twelve
# multiplications. Only folder names were removed. Expected accuracies are what each tool printed.
LOGS = Path(__file__).with_name("logs")
(CHOICES,) = LOGS.glob("harness/samples_times_tables_*")
(WRITTEN,) = LOGS.glob("harness/samples_times_written_*")


def log(path, columns):
    return read(path, table_of(f"columns: {{question: text, {columns}}}").spec)


def workbook(path, *pages):
    book = Workbook()
    for rows in pages:
        page = book.create_sheet()
        for row in rows:
            page.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.parquet", lambda path: FRAME.to_parquet(path)),
        ("a.jsonl", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("a.json", lambda path: FRAME.to_json(path, orient="records")),
        ("a.XLSX", lambda path: FRAME.to_excel(path, index=False, startrow=2, engine="openpyxl")),
        ("a.csv.gz", lambda path: FRAME.to_csv(path, index=False)),
        ("a.jsonl.gz", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("a.json.gz", lambda path: FRAME.to_json(path, orient="records")),
        ("a.dta", lambda path: FRAME.to_stata(path)),
        ("a.sav", lambda path: pyreadstat.write_sav(FRAME, path)),
        ("a.xpt", lambda path: pyreadstat.write_xport(FRAME, path)),
        ("a.tsv", lambda path: FRAME.to_csv(path, sep="\t", index=False)),
    ],
)
def test_every_format_gives_the_same_frame(tmp_path, name, save):
    save(tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name, SPEC), read(FRAME, SPEC))


@pytest.mark.parametrize(
    "suffix",
    ["parquet", "xlsx", "eval", "json", "jsonl", "xls", "rds", "sav", "sas7bdat", "csv.gz", "zip"],
)
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, suffix):
    (path := tmp_path / f"a.{suffix}").write_text("id,x,ok\n1,2,1\n")
    with pytest.raises(Refusal, match=rf"a\.{suffix}"):
        read(path, SPEC)


def test_an_empty_folder_or_an_absent_file_is_refused(tmp_path):
    for path, message in (tmp_path, "has no data file"), (tmp_path / "no.csv", "cannot read"):
        with pytest.raises(Refusal, match=message):
            read(path, SPEC)


def test_nested_objects_become_columns_and_faults_name_their_line(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"id": 1}\n\n{"id": 2, "usage": {"tokens": "x"}}\n')
    with pytest.raises(Refusal, match=r'line 3, column "x"'):
        read(path, SPEC, rename={"x": "usage.tokens"}, constants={"ok": "1"})


ROWS = FRAME.to_json(orient="records", lines=True).splitlines()


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.txt", "a"])
@pytest.mark.parametrize(
    "layout",
    ["{}\n{}\n", "[{},{}]", "\ufeff[\n {},\n {}\n]\n", "[{}]\n\n[{}]\n", "[{}][{}]", "{}{}"],
)
def test_json_is_read_by_its_content_whatever_its_name(tmp_path, name, layout):
    (path := tmp_path / name).write_text(layout.format(*ROWS), "utf-8")
    pd.testing.assert_frame_equal(read(path, SPEC), read(FRAME, SPEC))


@pytest.mark.parametrize(("text", "line"), [("{0}\n{1}\n{{oops}}\n{0}\n", 3), ("[\n{0},\n\n?]", 4)])
def test_broken_json_is_refused_at_its_line(tmp_path, text, line):
    (path := tmp_path / "a.txt").write_text(text.format(*ROWS))
    with pytest.raises(Refusal, match=f"line {line}, .*not JSON"):
        read(path, SPEC)


def test_a_header_in_brackets_is_no_json(tmp_path):
    (path := tmp_path / "a.csv").write_text("[n],id,x,ok\n1,a,2,1\n")
    assert read(path, SPEC)["x"].tolist() == [2]


# Written by R 4.5.3 from `d`, a tibble-classed data frame with a factor, a date and an NA in each
# column: saveRDS(d), save(notes, d) where `notes` is another data frame, and save(d, d2).
@pytest.mark.parametrize("name", ["one.rds", "beside-another.rda"])
def test_a_data_frame_that_r_saved_keeps_its_values_and_its_gaps(name):
    spec = table_of("columns: {id: text, g: [b, a], n: integer, x: number, ok: boolean, day: text}")
    frame = read(LOGS / "r" / name, spec.spec).astype(object)
    assert frame.where(frame.notna(), None).to_numpy().tolist() == [
        ["Zoë", "b", 1, 0.125, True, "2024-03-01"],
        ["007", "a", -2, 1e-9, False, "1969-12-31"],
        [None] * 6,
    ]


def test_two_data_frames_with_the_registered_columns_are_refused():
    with pytest.raises(Refusal, match='"d" and "d2" both have'):
        read(LOGS / "r/twice.RData", table_of("columns: {x: number}").spec)


def test_promptfoos_repeats_are_one_question_and_a_failed_call_has_no_score(tmp_path):
    def result(test, asked, **outcome):
        fixed = {"provider": {"id": "echo", "label": ""}, "prompt": {"label": "{{question}}"}}
        return {**fixed, "testIdx": test, "vars": {"question": asked}, **outcome}

    results = [
        result(2, "b", success=False, score=0, error="API error: 429"),
        result(0, "a", success=True, score=1, gradingResult={"pass": True}),
        result(1, "a", success=False, score=0.5, error="No match", gradingResult={"pass": False}),
    ]
    (path := tmp_path / "out.json").write_text(json.dumps({"results": {"results": results}}))
    frame = log(path, "model: [echo], success: boolean, score: number, vars.question: text")
    assert frame["success"].tolist() == [True, False, pd.NA]
    assert frame["question"].factorize()[0].tolist() == [0, 0, 1]


def test_ibex_names_its_columns_in_comments_that_change_between_lines(tmp_path):
    (path := tmp_path / "results").write_text(
        "#\n# Results on Friday\n# Columns below this comment are as follows:\n"
        "# 1. Results reception time.\n# 2. MD5 hash.\n# 3. Value.\n# 4. Comments.\n"
        "17,abcdef,Start,NULL\n# 4. item.\n# 5. Comments.\n17,abcdef,4%2C5,i1,slow, late\n"
        "# 4. Comments.\n18,abcdef,End,NULL\n"
        "# The lines below this comment are in groups of 2.\n"
        "# Line 1:\n#     Col. 1: Time.\n#     Col. 2: MD5 hash.\n#     Col. 3: item.\n"
        "# Line 2:\n#     Col. 1: Time.\n#     Col. 2: MD5 hash.\n#     Col. 3: Value.\n"
        "19,ffff,i2\n19,ffff,6\n19,ffff,i3\n"
    )
    spec = table_of("columns: {submission: text, Value: text, item: text}").spec
    assert read(path, spec).astype("str").fillna("").agg(" ".join, axis=1).tolist() == [
        *("17-abcd Start ", "17-abcd 4,5 i1", "18-abcd End "),
        *("19-ffff  i2", "19-ffff 6 ", "19-ffff  i3"),
    ]
    path.write_text(path.read_text() + "19,ffff\n")
    with pytest.raises(Refusal, match="line 26: it has 2 cells"):
        read(path, spec)


def test_e_primes_trials_take_the_attributes_of_their_block_and_session(tmp_path):
    def frame(level, *lines):
        return [f"Level: {level}", "*** LogFrame Start ***", *lines, "*** LogFrame End ***"]

    lines = ["*** Header Start ***", "LevelName: Session", "Subject: 7", "*** Header End ***"]
    for block, times in ("easy", (410, 420)), ("hard", (530,)):
        for time in times:
            lines += frame(3, "Procedure: Trial", f"Stim.RT: {time}", "Level: 9")
        lines += frame(2, "Procedure: Block", f"Kind: {block}")
    (path := tmp_path / "a.txt").write_text("\n".join(lines + frame(1, "Subject: 7")), "utf-16")
    columns = "Subject: text, Kind: text, Procedure: text, Stim.RT: number, Level: integer"
    assert read(
        path, table_of(f"columns: {{{columns}}}").spec, encoding="utf-16"
    ).values.tolist() == [
        ["7", "easy", "Trial", 410, 9],
        ["7", "easy", "Trial", 420, 9],
        ["7", "hard", "Trial", 530, 9],
    ]


@pytest.mark.parametrize("depth", [30, 100_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    (path := tmp_path / "a.jsonl").write_text('{"a":' * depth + "1" + "}" * depth)
    with pytest.raises(Refusal, match="nest"):
        read(path, SPEC)


def test_too_many_columns_are_refused(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(
        json.dumps(dict.fromkeys(range(sheet.MAX_COLUMNS + 1), 1))
    )
    with pytest.raises(Refusal, match="more than 5,000 columns"):
        read(path, SPEC)


def test_the_table_is_found_in_its_sheet_and_ids_read_as_shown(tmp_path):
    book = workbook(path := tmp_path / "a.xlsx", [["Notes"]], [["id", "x", "ok"], [7, 2, True]])
    book.worksheets[-1]["A2"].number_format = "000"
    book.save(path)
    assert read(path, SPEC).iloc[0].tolist() == ["007", 2, True]


def test_a_workbooks_error_is_no_empty_cell_and_its_rows_keep_their_numbers(tmp_path):
    workbook(path := tmp_path / "a.xlsx", [[], [None, "id", "x", "ok"], [None, "a", "#DIV/0!", 1]])
    with pytest.raises(Refusal, match=r'row 3, column "x": "#DIV/0!"'):
        read(path, SPEC)


def test_two_likely_sheets_or_an_uncomputed_formula_are_refused(tmp_path):
    rows = [["id", "x", "ok"], ["a", "=1+1", True]]
    for pages, message in ([rows, rows], "both have"), ([rows], "cell B2: the formula"):
        workbook(tmp_path / "a.xlsx", *pages)
        with pytest.raises(Refusal, match=message):
            read(tmp_path / "a.xlsx", SPEC)


@pytest.mark.parametrize(("name", "accuracy"), [("small", 7 / 12), ("large", 10 / 12)])
def test_an_inspect_log_gives_the_accuracy_that_inspect_reported(name, accuracy):
    frame = log(LOGS / f"inspect/{name}.eval", "model: text, passage: text, score: boolean")
    assert frame["score"].mean() == pytest.approx(accuracy)
    assert frame.iloc[7, :3].tolist() == ["times_tables/007", f"mockllm/{name}", "table of 4"]


def test_a_sample_that_failed_has_no_score_rather_than_a_wrong_answer():
    frame = log(LOGS / "inspect/one-error.eval", "score: boolean")
    assert frame["score"].tolist() == [True, False, pd.NA]


def test_several_scorers_go_by_name_and_none_is_picked_for_the_user():
    path = LOGS / "inspect/two-scorers-two-epochs.json"
    frame = log(path, "epoch: integer, match: boolean, includes: number")
    assert frame["epoch"].tolist() == [1, 2, 1, 2]
    assert frame["match"].mean() == frame["includes"].mean() == 0.5
    with pytest.raises(Refusal, match=r'no column "score".*"match"'):
        log(path, "score: boolean")


def test_an_eval_that_did_not_finish_is_refused(tmp_path):
    whole = json.loads((LOGS / "inspect/two-scorers-two-epochs.json").read_bytes())
    (path := tmp_path / "log.json").write_text(json.dumps(whole | {"status": "cancelled"}))
    with pytest.raises(Refusal, match="eval-retry"):
        log(path, "match: boolean")


def test_harness_samples_give_the_accuracy_and_model_that_the_harness_reported():
    frame = log(CHOICES, "model: text, passage: text, acc: boolean")
    assert frame["acc"].mean() == 0.5
    assert frame.iloc[7, :3].tolist() == ["times_tables/7", "example/small", "table of 4"]


def test_each_filter_is_a_column_so_that_no_question_counts_twice():
    frame = log(WRITTEN, "exact_match_strict_match: number, exact_match_flexible_extract: number")
    assert len(frame) == 12
    assert frame.iloc[:, 1:3].mean().tolist() == pytest.approx([0, 1 / 3])


def test_a_documents_fields_are_no_scores_and_its_long_text_is_kept_only_if_registered(tmp_path):
    sample = json.loads(CHOICES.read_text().splitlines()[0])
    sample["doc"] |= {"score": 1, "passage": "word " * 50}
    (path := tmp_path / "renamed.jsonl").write_text(json.dumps(sample))
    spec = table_of("columns: {acc: boolean}").spec
    assert {"score", "passage"}.isdisjoint(read_sources([path], spec).left_out)
    assert log(path, "passage: text")["passage"][0].startswith("word word")


def test_value_labels_stand_for_codes_where_the_registration_names_them(tmp_path):
    frame = pd.DataFrame({"g": [1.0, 2], "ok": [1.0, 2], "x": [-99.0, 7]})
    labels = {"g": {1: "Drug", 2: "Placebo"}, "ok": {1: "No", 2: "Yes"}, "x": {7: "Very"}}
    pyreadstat.write_sav(
        frame, path := tmp_path / "a.sav", variable_value_labels=labels, missing_ranges={"x": [-99]}
    )
    for levels in ["drug", "placebo"], ["1", "2"]:
        found = read(path, table_of(f"columns: {{g: {levels}, ok: boolean, x: number}}").spec)
        assert found.fillna({"x": 0}).to_dict("list") == {"g": levels, "ok": [0, 1], "x": [0, 7]}


def test_statas_single_precision_gives_the_number_that_was_typed(tmp_path):
    FRAME.assign(x=4.82).astype({"x": "float32"}).to_stata(tmp_path / "a.dta")
    assert read(tmp_path / "a.dta", SPEC)["x"].tolist() == [4.82, 4.82]


def test_qualtrics_question_texts_are_no_respondent_in_a_workbook(tmp_path):
    rows = [["ResponseId", "Q1"], ["Antwort-ID", "Warum?"], ["R_1", "So"]]
    workbook(path := tmp_path / "a.xlsx", rows)
    assert read(path, table_of("columns: {Q1: text}").spec)["Q1"].tolist() == ["So"]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl"])
def test_too_many_lines_are_refused_before_any_is_parsed(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sheet, "MAX_ROWS", 100)
    content = b"id,x,ok\n" + b"not,a,row,at,all\n" * 200
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    with pytest.raises(Refusal, match="more than 100 rows"):
        read(tmp_path / name, SPEC)


@pytest.mark.parametrize("suffix", ["json", "eval"])
def test_an_invalidated_or_failed_sample_has_no_score(tmp_path, suffix):
    whole = json.loads((LOGS / "inspect/two-scorers-two-epochs.json").read_bytes())
    samples = whole.pop("samples")
    header, summaries = whole | {"invalidated": True}, json.dumps(samples)
    samples[0]["invalidation"] = {"author": "someone"}
    samples[1]["error"] = {"message": "timed out"}
    if suffix == "json":
        (tmp_path / "log.json").write_text(json.dumps(header | {"samples": samples}))
    with zipfile.ZipFile(tmp_path / "log.eval", "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        archive.writestr("summaries.json", summaries)
        for each in samples:
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
    frame = log(tmp_path / f"log.{suffix}", "match: boolean, error: text")
    assert sorted(frame["error"][frame["match"].isna()]) == ["invalidated", "timed out"]


def test_an_epoch_reducer_is_named_with_the_term_that_matches_it(tmp_path):
    whole = json.loads((LOGS / "inspect/two-scorers-two-epochs.json").read_bytes())
    whole["eval"]["config"]["epochs_reducer"] = ["mean", "pass_at_2"]
    (path := tmp_path / "log.json").write_text(json.dumps(whole))
    (note,) = read_sources([path], table_of("columns: {match: boolean}").spec).files[0].notes
    assert "mean(pass_at(2, score per question))" in note


@pytest.mark.parametrize(("results", "second"), [("out", "flexible_extract"), (None, "filter_2")])
def test_an_older_harness_log_has_a_column_for_each_unnamed_filter(tmp_path, results, second):
    samples = [json.loads(line) for line in WRITTEN.read_text().splitlines()]
    older = ({k: v for k, v in each.items() if k not in ("filter", "metrics")} for each in samples)
    (path := tmp_path / WRITTEN.name).write_text("\n".join(map(json.dumps, older)))
    if results:
        (beside,) = WRITTEN.parent.glob("results_*")
        (tmp_path / beside.name.replace("results", results)).write_bytes(beside.read_bytes())
        assert set(log(path, "model: text")["model"]) == {"example/small"}
    assert log(path, f"exact_match_{second}: number").iloc[:, 1].mean() == pytest.approx(1 / 3)


def test_a_list_of_checks_gives_its_share_and_its_counts(tmp_path):
    sample = json.loads(CHOICES.read_text().splitlines()[0])
    sample |= {"metrics": ["inst"], "inst": [True, False, True, True]}
    (path := tmp_path / "a.jsonl").write_text(json.dumps(sample))
    frame = log(path, "inst: number, inst_sum: integer, inst_count: integer")
    assert frame.iloc[0, 1:].tolist() == [0.75, 3, 4]


def test_a_field_that_inspects_summaries_cut_short_is_read_from_the_samples(tmp_path):
    whole = json.loads((LOGS / "inspect/two-scorers-two-epochs.json").read_bytes())
    samples = [each | {"metadata": {"passage": "word " * 400}} for each in whole.pop("samples")]
    summaries = [each | {"metadata": {"passage": "word word..."}} for each in samples]
    with zipfile.ZipFile(tmp_path / "log.eval", "w") as archive:
        archive.writestr("header.json", json.dumps(whole))
        archive.writestr("summaries.json", json.dumps(summaries))
        for each in samples:
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
    assert set(log(tmp_path / "log.eval", "passage: text")["passage"].str.len()) == {1999}


@pytest.mark.parametrize("results", ["results", "out"])
def test_a_harness_folder_has_nothing_to_skip_and_loses_no_score(tmp_path, results):
    (tmp_path / CHOICES.name).write_bytes(CHOICES.read_bytes())
    for totals in CHOICES.parent.glob("results_*"):
        (tmp_path / totals.name.replace("results", results)).write_bytes(totals.read_bytes())
    found = read_sources([tmp_path], table_of("columns: {model: text, acc: boolean}").spec)
    assert (found.skipped, set(found.frame["model"])) == ((), {"example/small"})
    assert {"task", "doc_id", "score", "question"}.isdisjoint(found.left_out)


def test_a_documents_long_text_is_stored_if_it_is_to_be_kept(tmp_path):
    sample = json.loads(CHOICES.read_text().splitlines()[0])
    sample["doc"]["passage"] = "word " * 50
    (path := tmp_path / "a.jsonl").write_text(json.dumps(sample))
    spec = table_of("columns: {acc: boolean}, keep: [passage]").spec
    assert read(path, spec)["passage"][0] == "word " * 50
