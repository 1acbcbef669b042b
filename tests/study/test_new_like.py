import re

import pandas as pd
import pytest

from beforehand import Study
from beforehand.errors import Refusal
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
