import random
import re

import pandas as pd
import pytest

from beforehand import Study
from beforehand.digests import digest_file
from beforehand.errors import Refusal
from tests.study import exports

PEOPLE = "unit: id, key: [id], columns: {id: text, score: number}"
TRIALS = "unit: id, columns: {id: text, part: text, score: number}, select: part == 'test'"


def scores(ids):
    return pd.DataFrame({"id": ids, "score": [random.Random(int(i)).gauss(5, 1) for i in ids]})


PADDED = [f"{number:03}" for number in range(1, 21)]


@pytest.fixture
def registered(tmp_path):
    def register(data, section="data", frozen=True):
        study = Study("case", tmp_path)
        study.new().write_text(
            f"# Case\n\n```yaml contract\n{section}: {{{data}}}\n"
            "estimands: {m: mean(score)}\nbayes: false\n```\n"
        )
        if frozen:
            study.freeze()
        return study

    return register


@pytest.fixture
def person(tmp_path):
    (tmp_path / "raw").mkdir()

    def write(number, name=None, seed=None):
        rng = random.Random(number if seed is None else seed)
        rows = "".join(f"s{number},test,{rng.gauss(500, 50):.1f}\n" for _ in range(8))
        path = tmp_path / "raw" / f"{name or f's{number}'}.csv"
        path.write_text(f"id,part,score\n,welcome,slow\n{rows}END OF FILE\n")
        return path

    return write


def test_only_registered_and_kept_columns_are_stored_and_no_name(registered, tmp_path):
    study, source = registered(f"{PEOPLE}, keep: [age]"), tmp_path / "clinic.csv"
    scores(PADDED).assign(Age=30, email="clinic@example.org").to_csv(source, index=False)
    added = study.add(source)
    assert added.left_out == ("email",)
    assert "email" in added.text()
    table = (tmp_path / "data/case/attempt-1/table.csv").read_text()
    ledger = (tmp_path / "prereg/case.ledger.jsonl").read_text()
    assert table.startswith('"id","score","age"\n')
    assert "clinic" not in table + ledger
    assert digest_file(source) in ledger


def test_files_of_new_units_extend_a_table_without_a_key(registered, person):
    study = registered(TRIALS)
    for number in range(3):
        added = study.add(person(number))
    assert (added.attempt, added.flow.units, added.flow.dropped("select")[0]) == ("attempt-1", 3, 6)
    assert study.result().deviations == ()


def test_a_folder_that_has_grown_adds_only_its_new_files(registered, person, tmp_path):
    study = registered(TRIALS)
    study.add([person(2), person(1)])
    person(10), person(3), person(3, name="s3 (copy)")
    added = study.add(tmp_path / "raw")
    assert (added.rows, added.flow.rows, added.flow.units) == (16, 32, 4)
    assert pd.read_csv(tmp_path / "data/case/attempt-1/table-2.csv")["id"].unique().tolist() == [
        "s3",
        "s10",
    ]
    assert study.add(tmp_path / "raw").rows == 0


def test_a_fault_in_one_file_refuses_them_all(registered, person, tmp_path):
    study = registered(TRIALS)
    person(1), person(1, name="again", seed=9)
    with pytest.raises(Refusal, match=r"s1\.csv and .*again\.csv.* id=s1"):
        study.add(tmp_path / "raw")
    assert not (tmp_path / "data").exists()


def test_an_id_from_the_files_name_stays_out_of_the_ledger(registered, tmp_path):
    study = registered("unit: id, columns: {id: text, score: number}")
    (source := tmp_path / "p77q.csv").write_text("score\n1\n2\n")
    study.add(source, constants={"id": "{file}"})
    study.add(pd.DataFrame({"score": [4]}), constants={"id": "p88q"})
    assert '"p77q"' in (tmp_path / "data/case/attempt-1/table.csv").read_text()
    assert not re.search("p77q|p88q", (tmp_path / "prereg/case.ledger.jsonl").read_text())


@pytest.mark.parametrize("data", [PEOPLE, PEOPLE.replace("key: [id], ", "")])
def test_the_same_people_without_their_zeros_or_digits_count_once(registered, data):
    study = registered(data)
    study.add(scores(PADDED))
    resaved = scores([str(number) for number in range(1, 26)]).round(2)
    assert study.add(resaved[:20]).rows == 0
    added = study.add(resaved)
    assert (added.rows, added.further, added.flow.units) == (5, False, 25)


@pytest.mark.parametrize(
    ("again", "message"),
    [
        (scores(["1", "21"]).assign(score=0.123), '"1".*"001"'),
        (scores(PADDED).assign(id=[f"x{n}" for n in range(20)]), "id=x0 .*another id"),
        (scores(["031", "032", "033", "31", "32", "33"]), '"31".*"031"'),
        (scores(["31", "32"]).assign(id=["P31", "p31"]), '"p31".*"P31"'),
        (scores(["31"]).assign(id="1.23457E+11"), "rounded"),
    ],
)
def test_ids_that_may_be_the_same_people_are_refused(registered, again, message):
    study = registered(PEOPLE)
    study.add(scores(PADDED))
    with pytest.raises(Refusal, match=message):
        study.add(again)


def test_one_pair_of_ids_that_differ_in_zeros_and_values_is_two_people(registered):
    frame = pd.DataFrame({"id": ["007", "7"], "score": [1, 2]})
    assert registered(PEOPLE).add(frame).flow.units == 2


def test_a_file_with_one_id_changed_does_not_add_a_person(registered):
    study = registered(PEOPLE)
    study.add(scores(PADDED))
    assert study.add(scores(PADDED).replace("003", "030")).further


def test_a_copy_of_a_file_under_another_id_is_refused(registered, person):
    with pytest.raises(Refusal, match=r"id=s2 .*another id"):
        registered(TRIALS).add([person(1), person(2, seed=1), person(3), person(4)])


def test_people_may_make_the_same_choices_in_a_fixed_design(registered):
    study = registered("unit: id, columns: {id: text, delay: number, score: boolean}")
    delays = [1.5, 7.25, 14, 30.5, 60, 91.25, 180, 365]
    for who, patience in enumerate([10, 10, 400, 50, 400, 10]):
        choices = [delay < patience for delay in delays]
        added = study.add(pd.DataFrame({"id": f"p{who}", "delay": delays, "score": choices}))
    assert added.flow.units == 6


def test_a_copy_of_a_file_without_ids_is_refused(registered, person):
    study = registered("columns: {part: text, score: number}, select: part == 'test'")
    with pytest.raises(Refusal, match=r"again\.csv is a copy of .*s1\.csv"):
        study.add([person(1), person(1, name="again")])


def test_rows_begin_a_fresh_attempt_once_the_last_is_superseded(registered):
    study = registered(PEOPLE)
    study.add(scores(PADDED[:10]))
    study.supersede("attempt-1", "The wrong version of the task ran.")
    added = study.add(scores(PADDED[10:]))
    assert (added.attempt, added.flow.units) == ("attempt-2", 10)


def test_a_column_that_was_not_stored_is_filled_in_by_correct(registered):
    study, rows = registered(PEOPLE), scores(PADDED).assign(age=30)
    study.add(rows)
    text = study.registration.read_text().replace("score: number", "score: number, age: number")
    study.registration.write_text(text)
    study.amend("Age is needed after all.")
    with pytest.raises(Refusal, match=r"without age.*`correct`"):
        study.add(rows)
    study.correct(rows, "Age was not stored.")
    assert study.add(rows).flow.units == 20


def test_a_grown_export_that_still_has_a_corrected_typo_extends_the_table(registered):
    study, rows = registered(PEOPLE), scores(PADDED)
    typed = rows.assign(score=[482, *rows["score"][1:]])
    study.add(typed[:10])
    study.correct(rows[:1], "A decimal point was left out.")
    assert study.add(typed).rows == 10
    assert study.result().estimands["m"].estimate == pytest.approx(rows["score"].mean())


def test_one_file_cannot_stand_for_both_models(registered, tmp_path):
    study = registered("unit: id, columns: {id: text, model: [a, b], score: number}")
    scores(PADDED).to_csv(source := tmp_path / "log.csv")
    study.add(source, constants={"model": "a"})
    with pytest.raises(Refusal, match="another value in `constants`"):
        study.add(source, constants={"model": "b"})
    added = study.add(scores(PADDED).assign(score=1.5), constants={"model": "b"})
    assert (added.further, added.flow.rows) == (False, 40)


@pytest.mark.parametrize(
    ("held", "kind", "given"),
    [("001", "text", "1"), ("001", "integer", "1"), ("ann", "text", "Ann")],
)
def test_two_tables_must_spell_their_units_alike(registered, held, kind, given):
    study = registered(f"a: {{{PEOPLE}}}, b: {{unit: id, columns: {{id: {kind}}}}}", "tables")
    study.add(pd.DataFrame({"id": [held], "score": 1}), table="a")
    with pytest.raises(Refusal, match=f'"{given}".*"{held}"'):
        study.add(pd.DataFrame({"id": [given]}), table="b")


def test_add_names_the_units_that_another_tables_exclusions_cannot_reach(registered):
    people = f"a: {{{PEOPLE}, exclude: {{low: score < 0}}}}"
    study = registered(f"{people}, b: {{unit: id, columns: {{id: text}}}}", "tables")
    study.add(scores(PADDED), table="a")
    (note,) = study.add(pd.DataFrame({"id": ["001", "099"]}), table="b").notes
    assert ('"a"' in note, "099" in note, "001" in note) == (True, True, False)


def test_rows_without_ids_do_not_count_twice_in_a_file_that_was_saved_again(registered):
    study, rows = registered("columns: {score: number}"), scores(PADDED)
    with pytest.raises(Refusal, match="20 rows repeat"):
        study.add([rows, rows.round(3)])
    assert study.add([rows[:10], rows[10:]]).rows == 20


def test_rows_without_ids_extend_a_table_only_as_a_file_that_has_grown(registered):
    study, rows = registered("columns: {score: number}"), scores(PADDED)
    study.add(rows[:10])
    assert study.add(rows[:15]).rows == 5
    assert study.add(rows[15:]).further


@pytest.mark.parametrize(
    ("own", "options", "overridden"),
    [
        ({"mood": 1.5}, {"rename": {"score": "mood"}}, ("score",)),
        ({"arm": "a"}, {"constants": {"arm": "b"}}, ("arm",)),
        ({"arm": ["x", "y"] * 10}, {"constants": {"arm": "b"}}, ("arm",)),
        ({"arm": "B "}, {"constants": {"arm": "b"}}, ()),
        ({"arm": "some/model"}, {"constants": {"arm": "b"}}, ()),
        ({"same": lambda frame: frame["score"]}, {"rename": {"score": "same"}}, ()),
    ],
)
def test_overriding_a_column_that_the_file_has_is_recorded(registered, own, options, overridden):
    study = registered("unit: id, columns: {id: text, arm: [a, b], score: number}")
    assert (
        study.add(scores(PADDED).assign(**{"arm": "a", **own}), **options).overridden == overridden
    )


def test_add_says_why_units_are_dropped(registered):
    study = registered(f"{PEOPLE}, exclude: {{first: id == '001'}}")
    added = study.add(scores(PADDED).assign(score=[1.5] * 5 + [None] * 15))
    steps = [(step.kind, step.name, step.units) for step in added.flow.steps]
    assert steps == [("exclude", "first", 1), ("incomplete", "", 15)]
    assert [word for word in ('"first"', "15 of 19", "score") if word not in added.text()] == []


def test_a_sample_shows_its_structure_and_no_value_and_is_not_stored(registered, person, tmp_path):
    study = registered(f"{TRIALS}, exclude: {{slow: score > 2000}}", frozen=False)
    sample, before = person(1), sorted(tmp_path.rglob("*"))
    said = [each.message for each in study.check(sample=sample) if each.kind == "sample"]
    # The rows read, the rows and units left; those not selected; and those excluded as slow.
    assert [re.findall(r"[0-9]+", message) for message in said] == [["10", "8", "1"], ["2"], ["0"]]
    assert '"slow"' in said[2]
    assert sorted(tmp_path.rglob("*")) == before


def test_a_rule_that_drops_the_whole_sample_is_a_problem(registered, person):
    study = registered(f"{TRIALS}, exclude: {{slow: score > 2}}", frozen=False)
    (finding,) = (each for each in study.check(sample=person(1)) if each.kind == "no_rows_left")
    assert finding.problem
    assert '"slow"' in finding.message


def test_the_reaction_time_template_gives_the_cost_that_pandas_does(tmp_path):
    rows = [
        (f"s{who}", "test", condition, rt, correct and who != 0)
        for who in range(6)
        for block in range(3)
        for condition, rt, correct in exports.trials(10 * who + block)
    ]
    frame = pd.DataFrame(rows, columns=["participant", "part", "condition", "rt", "correct"])
    frame.loc[40, "rt"] = 3000
    study = Study("case", tmp_path)
    study.new("reaction-times")
    assert not [finding for finding in study.check() if finding.problem]
    study.freeze()
    study.add([own for _, own in frame.groupby("participant")])
    kept = frame[frame["correct"]]
    cell = kept.groupby(["participant", "condition"])["rt"]
    kept = kept[(kept["rt"] - cell.transform("mean")).abs() <= 2.5 * cell.transform("std")]
    means = kept.pivot_table("rt", "participant", "condition")
    cost = study.result().estimands["cost"]
    assert 40 not in kept.index
    assert (cost.estimate, cost.units) == (pytest.approx(means.diff(axis=1).iloc[:, 1].mean()), 5)


def test_the_survey_template_scores_its_scale(tmp_path):
    rows = [
        ("a", True, "control", 2, 1, 2, 7, 4),
        ("b", True, "control", 2, 4, -99, 4, 4),
        ("c", True, "message", 2, 7, 7, 1, 7),
        ("d", True, "message", 2, 5, 5, 3, 5),
        ("unfinished", False, "message", 2, 1, 1, 7, 1),
        ("inattentive", True, "message", 5, 1, 1, 7, 1),
        ("skipped", True, "message", 2, 1, None, None, 1),
        ("left", False, None, None, None, None, None, None),
    ]
    names = ["ResponseId", "Finished", "group", "attention", *(f"trust_{n}" for n in (1, 2, 3, 4))]
    study = Study("case", tmp_path)
    study.new("survey-scale")
    assert not [finding for finding in study.check() if finding.problem]
    study.freeze()
    study.add(pd.DataFrame(rows, columns=names))
    assert study.result().estimands["effect"].estimate == pytest.approx((7 + 5) / 2 - (2 + 4) / 2)


@pytest.mark.parametrize(("size", "which"), [("usable: 12", "survive"), ("n: 12", "were added")])
def test_add_counts_in_the_users_word_and_says_who_is_beyond_the_plan(registered, size, which):
    study = registered(f"unit: patient, columns: {{patient: text, score: number}}, {size}")
    rows = scores(PADDED).rename(columns={"id": "patient"})
    assert "first 12" not in study.add(rows[:12]).text()
    added = study.add(rows)
    assert (added.planned, added.usable, added.flow.units) == (12, "usable" in size, 20)
    assert [w for w in ("20 patients", "first 12 patients", which) if w not in added.text()] == []


def test_a_kept_column_that_the_file_lacks_is_pointed_out(registered):
    (note,) = registered(f"{PEOPLE}, keep: [agee]").add(scores(PADDED).assign(age=30)).notes
    assert '"agee"' in note


def test_files_with_different_decimal_marks_in_a_kept_column_can_register_it(registered):
    study = registered(f"{PEOPLE}, keep: [dose]")
    for number, dose in enumerate(["1.5", "2.5", "3,5", "4.5"]):
        study.add(scores([PADDED[number]]).assign(dose=dose))
    text = study.registration.read_text().replace(", keep: [dose]", "")
    text = text.replace("score: number", "score: number, dose: number")
    study.registration.write_text(text.replace("mean(score)", "mean(score), dosed: mean(dose)"))
    study.amend("The dose is needed.")
    assert study.result().exploratory.estimands["dosed"].estimate == 3


def test_a_fault_in_a_later_stored_file_names_that_file(registered):
    study = registered(f"{PEOPLE}, keep: [dose]")
    for number, dose in enumerate(["1", "2", "much"]):
        study.add(scores([PADDED[number]]).assign(dose=dose))
    text = study.registration.read_text().replace(", keep: [dose]", "")
    study.registration.write_text(text.replace("score: number", "score: number, dose: number"))
    with pytest.raises(Refusal, match=r'table-3\.csv, row 2, column "dose"'):
        study.amend("The dose is needed.")


def test_a_fault_among_many_files_is_placed_in_its_own_file(registered, person, tmp_path):
    files = [person(number) for number in range(1, 5)]
    files[2].write_text("id,part,score\n,welcome,\ns3,test,1\ns3,test,quick\n")
    with pytest.raises(Refusal, match=r's3\.csv, row 4, column "score"'):
        registered(TRIALS).add(tmp_path / "raw")


def test_each_file_of_a_folder_shows_its_own_decimal_mark(registered, tmp_path):
    cells = ["1.250", "2.5", '"3,5"', "1.234.567", "4.125"]
    for number, cell in enumerate(cells):
        (tmp_path / f"{number}.csv").write_text(f"id,score\np{number},{cell}\n")
    registered(PEOPLE).add(sorted(tmp_path.glob("*.csv")))
    stored = pd.read_csv(tmp_path / "data/case/attempt-1/table.csv")
    assert stored["score"].tolist() == [1.25, 2.5, 3.5, 1234567, 4.125]
