import re

import pandas as pd
import pytest

from beforehand import Study, contract
from beforehand.errors import Refusal
from beforehand.tables import exclusions, importing
from tests.study import exports


def cost(rt, correct):
    time = f'mean({rt} where {correct} and condition == "{{}}")'
    return f"{time.format('incongruent')} - {time.format('congruent')}"


def stored_text(workspace):
    files = (p for top in ("prereg", "data", "reports") for p in (workspace / top).rglob("*"))
    return "".join(path.name + path.read_text("utf-8") for path in files if path.is_file())


@pytest.mark.parametrize(
    ("tool", "estimand", "units"),
    [
        (exports.qualtrics, "mean(Q1)", 12),
        (exports.prolific, "mean(Age)", 11),
        (exports.gorilla, cost("`Reaction Time`", "Correct"), 12),
        (exports.jspsych, cost("rt", "correct"), 12),
        (exports.psychopy, cost("`resp.rt`", "`resp.corr`"), 12),
    ],
)
def test_an_unedited_export_goes_from_a_draft_to_a_report(tmp_path, tool, estimand, units):
    (raw := tmp_path / "raw").mkdir()
    source, truth = tool(raw)
    study = Study("case", tmp_path)
    path = study.new(like=min(raw.glob("*.csv")))
    path.write_text(re.sub("overall: .*", f"overall: {estimand}", path.read_text("utf-8")), "utf-8")
    options = {"constants": {"participant": "{file}"}} if tool is exports.jspsych else {}
    assert "no_rows_left" not in {each.kind for each in study.check(sample=source, **options)}
    study.freeze()
    study.add(source, **options)
    study.report()
    overall = study.result().estimands["overall"]
    assert (overall.estimate, overall.units) == (pytest.approx(truth), units)
    assert "secret" not in stored_text(tmp_path)
    assert "192.0.2" not in stored_text(tmp_path)


def test_a_draft_lists_shared_levels_but_no_persons_value_and_no_number(tmp_path):
    frame = pd.DataFrame(
        {
            "Subject ID": ["a", "b", "c"] * 4,
            "who": ["Xx", "Yy", "Zz"] * 4,
            "arm: #1": ["it's", "no, [b]"] * 6,
            "first_name": ["Uu", "Vv"] * 6,
            "score": [77.25, 78.5, 79.75, None] * 3,
        }
    )
    study = Study("case", tmp_path)
    text = study.new(like=frame).read_text("utf-8")
    assert not re.search("Xx|Uu|77|78", text)
    study.freeze()
    added = study.add(frame)
    assert (added.flow.rows, added.flow.units, added.left_out) == (12, 3, ("who", "first_name"))


@pytest.mark.parametrize(
    "text",
    [
        "Sleep study, March\n\nid;score;note\na;1,5;x, y, z\nb;2,5;w\n",
        '"id" "score"\n"1" "a" 1.5\n"2" "b" 2.5\n',
        "My study,,\nid,score,note\na,1.5,some words here\nb,2.5,and some more\n",
    ],
)
def test_the_header_is_found_with_no_contract_to_go_by(tmp_path, text):
    (sample := tmp_path / "sample.csv").write_text(text)
    study = Study("case", tmp_path)
    assert "\n    id: text\n    score: number\n" in study.new(like=sample).read_text("utf-8")


def test_a_draft_loses_no_row_to_a_levels_spelling(tmp_path):
    rows = "".join(
        f"{who},{dose},{key},{rt}\n"
        for who in ("a", "b", "c", "NA")
        for dose, key, rt in [("None", "f", 1.5), ("High", "null", "null"), ("High", "f", 2.5)]
    )
    (sample := tmp_path / "sample.csv").write_text(f"id,dose,key,rt\n{rows}a,HIGH,f,2\n")
    study = Study("case", tmp_path)
    assert "dose: [High, None]" in study.new(like=sample).read_text("utf-8")
    study.freeze()
    flow = study.add(sample).flow
    assert (flow.rows, flow.units, study.audit()) == (10, 3, ())


def test_a_sample_without_rows_starts_no_study(tmp_path):
    (sample := tmp_path / "sample.csv").write_text("id,score\n")
    with pytest.raises(Refusal, match="no rows"):
        Study("case", tmp_path).new(like=sample)
    assert not (tmp_path / "prereg").exists()


def test_jspsych_is_known_without_its_clock(tmp_path):
    rows = "s1,instructions,0,\n" + "".join(f"s1,html-keyboard-response,{n},True\n" for n in (1, 2))
    (sample := tmp_path / "sample.csv").write_text(
        f"subject_id,trial_type,trial_index,correct\n{rows}"
    )
    assert "select: not empty(correct)" in Study("case", tmp_path).new(like=sample).read_text(
        "utf-8"
    )


def drafted(tmp_path, *texts, **options):
    """The draft's table and its rows that count, once it is frozen and given its own sample."""
    files = [tmp_path / f"sample{number}.csv" for number in range(len(texts))]
    for path, text in zip(files, texts, strict=True):
        path.write_text(text, options.get("encoding", "utf-8"))
    text = Study("case", tmp_path).new(like=files, **options).read_text("utf-8")
    plan = contract.resolve(contract.parse(text, "case.md")).tables["data"]
    frame = importing.read_sources(files, plan.spec, **options).frame
    return text, plan.spec, exclusions.prepare(frame, plan).rows


def test_a_question_code_that_qualtrics_has_twice_hides_no_preview(tmp_path):
    _, spec, rows = drafted(
        tmp_path,
        "ResponseId,DistributionChannel,Q1,Q1,Q2\n"
        "Response ID,Distribution Channel,Before?,After?,Which apply?\n"
        + ",".join(['"{""ImportId"":""x""}"'] * 5)
        + '\nR_1,preview,99,99,2\nR_2,anonymous,25,1,"1,3"\nR_3,anonymous,30,2,2\n',
    )
    assert rows["Q1 (column 3)"].mean() == 27.5
    assert "Q2" not in spec.columns  # it is two choices, and not 1.3


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("V1,V2,V3,V4,Q1,\nResponseID,Name,Status,Finished,How rested?,\n", "V1"),
        (
            "ResponseID,Name,Status,Finished,Q1,\nResponseID,Name,Status,Finished,How rested?,\n"
            + "{'ImportId': 'x'}," * 5
            + "\n",
            "ResponseID",
        ),
    ],
)
def test_older_qualtrics_exports_lose_their_previews_and_names(tmp_path, header, unit):
    answers = "R_1,Xx,1,1,9,\nR_2,Xx,0,1,2,\nR_3,Xx,0,0,7,\nR_4,Yy,0,1,4,\nR_5,Yy,0,1,3,\n"
    text, spec, rows = drafted(tmp_path, header + answers)
    assert (spec.unit, rows["Q1"].tolist(), "Xx" in text) == (unit, [2, 4, 3], False)


def test_mturks_short_rows_are_read_and_no_worker_is_a_level(tmp_path):
    text, spec, rows = drafted(
        tmp_path,
        '"HITId","Note","AssignmentId","WorkerId","Input.by","Answer.rating","Approve","Reject"\n'
        + "".join(
            f'"H{n // 2}","a;b","S{n}","A3Q7E1QEOUDOB{n % 2}","A24TRQQ90EJWT{n // 3}","{n}"\n'
            for n in range(6)
        ),
    )
    assert (spec.unit, rows["Answer.rating"].mean()) == ("WorkerId", 2.5)
    assert not re.search("A3Q7|A24T", text)


def test_gorillas_task_nodes_get_a_key(tmp_path):
    header = "Event Index,Tree Node Key,Participant Private ID,Zone Type,Reaction Time"
    files = (
        f"{header}{extra}\n1,{node},7,fixation,1{extra}\n"
        f"2,{node},7,response_keyboard,{time}{extra}\n"
        "END OF FILE\n"
        for node, time, extra in [("task-a", 400, ""), ("task-b", 500, ",5")]
    )
    _, _, rows = drafted(tmp_path, *(text.replace("Time,5", "Time,load") for text in files))
    assert rows["Reaction Time"].tolist() == [400, 500]


def test_pcibex_is_drafted_from_its_comments_without_na_as_a_level(tmp_path):
    names = "Results reception time,MD5 hash of IP,PennElementName,Parameter,Value,kind,Comments"
    text = "# Columns below this comment are as follows:\n"
    text += "".join(f"# {n}. {name}.\n" for n, name in enumerate(names.split(","), 1))
    for time in 17, 18:
        text += f"{time},abcdef,0,_Trial_,Start,NA,NULL\n{time},abcdef,hand,Choice,left,NA,NULL\n"
        text += "".join(f"{time},abcdef,scale,Choice,4,{k},NULL\n" for k in ("a", "b", "NA"))
    _, spec, rows = drafted(tmp_path, text)
    assert (spec.columns["kind"].levels, rows["Value"].sum()) == (("a", "b"), 24)
    assert rows[spec.unit].nunique() == 2


@pytest.mark.parametrize(
    ("text", "unit", "count"),
    [
        (
            "Timestamp,Good?,Good?,Why?\n4/2/2025 13:23:40,1,2,a\n4/2/2025 14:00:01,3,4,b\n",
            None,
            2,
        ),
        (
            "Response ID,Date submitted,Last page,Start language,x\n7,,,en,\n8,2016-08-27,2,en,3\n",
            "Response ID",
            1,
        ),
        (
            "id,submitdate,lastpage,startlanguage,x\n7,2016-08-27,2,en,4\n8,2016-08-27,2,en,3\n",
            "id",
            2,
        ),
        (
            "STUDYID,SUBJID,USUBJID,PARAMCD,AVAL\nS,1,S-1,A,3\nS,2,S-2,A,4\nS,2,S-2,B,99\n",
            "USUBJID",
            2,
        ),
        (
            "STRING\tINTEGER\tINTEGER\tINTEGER\tINTEGER\n1\t1\t1\t2\t2\nName\tSubject\tSession\tRT\tACC\nx\t1\t1\t400\t1\n",
            "Subject",
            1,
        ),
        ("id,1,2,3\na,4,2,5\nb,3,3,1\n", "id", 2),
    ],
    ids=["Google Forms", "LimeSurvey", "LimeSurvey's codes", "CDISC", "E-DataAid", "wide"],
)
def test_an_export_gets_its_unit_and_its_numbers(tmp_path, text, unit, count):
    _, spec, rows = drafted(tmp_path, text, encoding="utf-16")
    assert (spec.unit, len(rows)) == (unit, count)
    assert "number" in {column.kind for column in spec.columns.values()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ann,3,4.5\nbob,2,1.5\ncy,7,2\n", "no row .* looks like a header"),
        (
            "".join(f"p{n},drug,yes\n" for n in range(5)).replace("p3,drug", "p3,none"),
            "looks like a header",
        ),
        ("id,rt,weight\nwho,ms,kg\na,400,70\nb,500,80\n", "second header"),
        ("id,x\na,1\nb,2\nTotal,3\n", 'could not read the sample.*"Total"'),
        ("note\nsome words\nothers\n", "no column of numbers"),
        ("id;x\na;1.234\nb;2.345\n", "decimal="),
    ],
)
def test_no_draft_is_written_that_would_misread_its_sample(tmp_path, text, message):
    with pytest.raises(Refusal, match=message):
        drafted(tmp_path, text)
    assert not (tmp_path / "prereg").exists()


def test_a_workbook_is_drafted_from_its_largest_sheet_and_a_stray_cell_is_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["A study of sleep"]}).to_excel(book, sheet_name="a", index=False)
        pd.DataFrame({"x": [1, 2, 4], "y": [3, 4, "?"]}).to_excel(book, sheet_name="b", index=False)
    text = Study("case", tmp_path).new(like=path).read_text("utf-8")
    assert "    x: number\n    # y: text   # numbers, but not in every cell\n" in text
