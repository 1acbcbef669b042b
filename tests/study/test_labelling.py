"""Handing a gold subset out, and taking its labels back."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from beforehand import Refusal, Study, verify_bundle
from tests.claude.loopback import Said, serve
from tests.workspace import Workspace, with_block

CONTRACT = """\
data:
  unit: item
  key: [item, arm]
  n: 150
  columns: {item: text, arm: [new, old], answer: text, score: boolean, human: boolean}
  browse: answer
  gold: {column: human, n: 120}
estimands:
  right by arm: ppi(human, score)
  gain: right[new] - right[old]
  judged: mean(score where arm == "new") - mean(score where arm == "old")
verdicts:
  Better: gain > 0
  Judged better: judged > 0
bayes: false
"""


def answers(items=150):
    """The arms are as often right, but the judge passes most of the new arm's wrong answers."""
    rows = pd.MultiIndex.from_product([range(items), ["new", "old"]], names=["number", "arm"])
    rows = rows.to_frame(index=False)
    right = rows["number"] % 2 == 0
    return pd.DataFrame(
        {
            "item": "item-" + rows["number"].astype(str),
            "arm": rows["arm"],
            "answer": np.where(right, "=right, é ", "wrong ") + rows.index.astype(str),
            "score": right | ((rows["arm"] == "new") & (rows["number"] % 8 != 1)),
        }
    )


def filled(sheet):
    return sheet.assign(human=sheet["answer"].str.contains("right"))


def collected(root, contract=CONTRACT):
    workspace = Workspace(root, with_block("", contract))
    workspace.write("rubric.md", "Pass an answer that is right.")
    study = Study("study", root)
    study.freeze()
    study.add(answers())
    return workspace, study


@pytest.fixture
def waiting(tmp_path):
    return collected(tmp_path / "workspace")


@pytest.fixture
def labelled(waiting):
    sheet = filled(waiting[1].to_label())
    waiting[1].label(sheet)
    return (*waiting, sheet)


def kinds(study):
    return [deviation.kind for deviation in study.audit()]


def test_a_sheet_goes_out_blind_and_its_labels_undo_the_judges_bias(waiting):
    workspace, study = waiting
    assert study.status().next == "study.label()"
    workspace.cli("label")
    path = workspace.root / "study.to-label.csv"
    sheet = pd.read_csv(path, encoding="utf-8-sig")
    assert (list(sheet), len(sheet)) == (["row id", "answer", "human"], 120)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert set(sheet["answer"].str[:2]) == {"'=", "wr"}
    places = sheet["answer"].str.extract(r"(\d+)$")[0].astype(int)
    assert abs(np.corrcoef(places, sheet.index)[0, 1]) < 0.3
    assert (places // 2).is_unique  # one row of an item, at most
    assert "may hold labels" in workspace.cli("label", status=2).err

    said = filled(sheet).replace({True: "Yes", False: "no"})
    said.to_csv(path, sep=";", index=False)  # as Excel saves it in Germany
    assert workspace.answer("label", path)["recorded"] == 120
    assert "looked" not in workspace.events()
    result = study.result()
    assert {name: verdict.status for name, verdict in result.verdicts.items()} == {
        "Better": "inconclusive",
        "Judged better": "confirmed",
    }
    assert result.estimands["gain"].low < 0 < result.estimands["gain"].high < 0.375
    assert (result.deviations, list(result.listings)) == ((), ["data"])


def test_the_subset_follows_from_the_keys_and_the_seed_alone(waiting, tmp_path):
    def drawn(name, contract, rows):
        Workspace(tmp_path / name, with_block("", contract))
        (study := Study("study", tmp_path / name)).freeze()
        study.add(rows)
        return set(study.to_label()["answer"])

    own = set(waiting[1].to_label()["answer"])
    assert drawn("same", CONTRACT, answers()[::-1].assign(score=True)) == own
    assert len(drawn("other", CONTRACT.replace("n: 120", "n: 120, seed: 1"), answers()) & own) < 70


def test_until_every_drawn_row_has_a_label_nothing_is_estimated_or_listed(waiting):
    _, study = waiting
    sheet = filled(study.to_label())
    assert study.label(sheet[1:]).unlabelled == 1
    result = study.result()
    assert (result.estimands["gain"].estimate, result.listings) == (None, {})
    assert "1 of the 120" in result.estimands["gain"].reason
    assert kinds(study) == ["labels_missing"]
    assert list(study.to_label()["row id"]) == [sheet["row id"][0]]
    assert study.label(sheet).recorded == 1
    assert (kinds(study), study.result().flows["data"].gold_rows) == ([], 120)


def test_labels_for_rows_that_were_not_drawn_are_refused(waiting):
    workspace, study = waiting
    before, sheet = workspace.snapshot(), filled(study.to_label())
    with pytest.raises(Refusal, match=r"r0123456789abcdef.*gold subset"):
        study.label(pd.concat([sheet, sheet[:1].assign(**{"row id": "r0123456789abcdef"})]))
    with pytest.raises(Refusal, match="different labels"):
        study.label([sheet, sheet.assign(human=True)])
    with pytest.raises(Refusal, match="the gold column"):
        study.add(answers(160).assign(human=True))
    with pytest.raises(Refusal, match="the gold column"):
        study.correct(answers().assign(human=True), "to fill it in")
    assert workspace.snapshot() == before


def test_a_changed_label_is_a_deviation_that_shows_what_the_first_gave(labelled):
    _, study, sheet = labelled
    new_arm = sheet["answer"].str.extract(r"(\d+)$")[0].astype(int) % 2 == 0
    favoured = sheet.assign(human=sheet["human"] | new_arm)
    with pytest.raises(Refusal, match="reason="):
        study.label(favoured)
    study.label(favoured, reason="We read them again.")
    result = study.result()
    (deviation,) = result.deviations
    assert (deviation.kind, deviation.reasons) == ("labels_changed", ("We read them again.",))
    assert result.verdicts["Better"].status == "confirmed"
    assert deviation.verdicts["Better"].status == "inconclusive"


def test_a_label_does_not_outlive_the_text_that_it_was_given_for(labelled):
    _, study, sheet = labelled
    rows = answers()
    row = rows[rows["answer"] == sheet["answer"][0]]
    study.correct(row.assign(answer="something else"), "It was cut short.")
    assert list(study.to_label()["answer"]) == ["something else"]


def test_another_seed_after_the_data_does_not_redraw_the_headlines_subset(labelled):
    workspace, study, _ = labelled
    gain = study.result().estimands["gain"]
    workspace.edit("n: 120", "n: 120, seed: 1")
    study.amend("Another subset.")
    study.label(study.to_label().assign(human=True))
    assert study.result().estimands["gain"] == gain


def test_an_erased_unit_leaves_the_labels_and_the_study_still_verifies(labelled, tmp_path):
    workspace, study, sheet = labelled
    item = answers().set_index("answer")["item"][sheet["answer"][0]]
    study.erase(item, "Its author withdrew it.")
    assert item not in pd.read_csv(workspace.data / "labels/1.csv")["item"].tolist()
    assert study.label(filled(study.to_label())).recorded == 1  # the next row in the draw
    verified = verify_bundle(study.bundle(tmp_path / "study.zip"))
    assert (verified.problems, verified.verdicts["Better"]) == ((), "inconclusive")
    workspace.edit('"0"\n', '"1"\n', workspace.data / "labels/1.csv")
    assert not study.verify().sound


def test_two_clones_labels_are_merged_and_where_they_differ_that_is_a_deviation(waiting, tmp_path):
    workspace, study = waiting
    sheet = filled(study.to_label())
    workspace.commit()
    other = Workspace(shutil.copytree(workspace.root, tmp_path / "other"))
    study.label(sheet[:61])
    Study("study", other.root).label(sheet[60:].assign(human=sheet["human"] ^ (sheet.index == 60)))
    workspace.commit()
    other.commit()
    workspace.git("fetch", other.root)
    with pytest.raises(Exception, match="merge"):
        workspace.git("merge", "FETCH_HEAD")
    study.merge()
    (deviation,) = study.audit()
    assert (deviation.kind, len(deviation.touches)) == ("labels_changed", 1)
    assert study.to_label().empty


def test_with_looks_each_look_needs_the_labels_of_its_own_rows(tmp_path):
    contract = CONTRACT.replace("n: 120", "share: 0.4") + "looks: {at: [75, 150]}\n"
    Workspace(tmp_path, with_block("", contract))
    (study := Study("study", tmp_path)).freeze()
    study.add(answers(75))
    first = study.label(filled(study.to_label())).recorded
    assert study.result().estimands["gain"].level > 0.99
    study.add(answers())
    second = study.label(filled(study.to_label())).recorded
    result = study.result()
    assert (result.flows["data"].gold_rows, result.deviations) == (first + second, ())
    assert (result.looks.units, 100 < first + second < 140) == (150, True)


def test_a_better_model_labels_the_subset_by_the_frozen_rubric(tmp_path, monkeypatch):
    pytest.importorskip("anthropic")
    judge = "n: 12, judge: claude-better, rubric: rubric.md"
    workspace, study = collected(tmp_path, CONTRACT.replace("n: 120", judge))
    workspace.write("rubric.md", "Pass everything.")
    with pytest.raises(Refusal, match="claude-better"):
        study.label(filled(study.to_label()))

    def grade(request):
        return {"reason": "", "score": "right" in request["messages"][0]["content"]}

    with serve(monkeypatch, lambda _: {"score": "no grade"}):
        complaint = workspace.cli("label", status=2).err
    assert ("beforehand label" in complaint, "beforehand grade" in complaint) == (True, False)
    with serve(monkeypatch, grade) as server:
        assert (study.label().recorded, study.label().recorded) == (12, 0)
    assert {each["system"].endswith("that is right.") for each in server.paid} == {True}
    shown = {tuple(json.loads(each["messages"][0]["content"])) for each in server.paid}
    assert (shown, len(server.paid)) == ({("answer",)}, 12)
    assert any("model-labelled by claude-better" in e.text for e in study.result().timeline)


EVALUATED = """\
run:
  experiment: evaluate
  model: claude-subject
  claude: {batches: false}
  items: items.jsonl
  arms: {plain: {}, brief: {system: Be brief.}}
  probes:
    open: {prompt: "Who wrote {book}?", generate: {max_tokens: 9}, score: {match: Ada}}
    other: {prompt: "Describe {book}.", generate: {max_tokens: 9}, score: {match: Ada}}
data: {columns: {human: boolean}, gold: {column: human, n: 6}}
estimands:
  right: ppi(human, score where probe == "open")
bayes: false
"""


def test_an_experiments_subset_is_drawn_from_the_probe_that_needs_it(tmp_path, monkeypatch):
    for module in ("anthropic", "datasets"):
        pytest.importorskip(module)
    workspace = Workspace(tmp_path, with_block("", EVALUATED))
    workspace.write("items.jsonl", "".join(f'{{"book": "Tome {n}"}}\n' for n in range(6)))
    (study := Study("study", tmp_path)).freeze()
    with serve(monkeypatch, lambda _: Said("Not Ada.")):
        assert study.run().estimands["right"].estimate is None
    sheet = study.to_label()
    assert list(sheet) == ["row id", "prompt", "transcript", "human"]
    assert sorted(sheet["prompt"]) == [f"Who wrote Tome {n}?" for n in range(6)]
    study.label(sheet.assign(human=False))
    result = study.result()
    assert (result.estimands["right"].estimate, result.deviations) == (0, ())


def test_a_labelled_pilot_tells_power_how_good_the_judge_is(tmp_path):
    Workspace(tmp_path, with_block("", CONTRACT.replace("gain > 0", "right[old] > 0.4")))
    study = Study("study", tmp_path)
    study.add(answers(), pilot=True)
    study.label(filled(study.to_label(pilot=True)), pilot=True)
    found = study.power(pilot=True, sizes=[1000], draws=20)
    # 60 labels alone would confirm a third of the time. In this arm the judge never errs.
    assert found.curve[0].verdicts["Better"]["confirmed"] > 0.7


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("n: 120", "n: 120, show: [answer, arm]", 'sees "arm"'),
        ("n: 120", "n: 120, show: [answer, score]", 'sees "score"'),
        ("n: 120", "n: 120, share: 0.1", "either n"),
        ("n: 120", "n: 120, judge: claude-any, rubric: absent.md", "cannot read the rubric"),
        ("  key: [item, arm]\n", "", "add key"),
        ("human: boolean", "human: number", "with its range"),
        ("  browse:", "  exclude: {bad: not human}\n  browse:", "drop labelled rows"),
        ("ppi(human, score)", "ppi(score, human)", "the gold column"),
        ("ppi(human, score)", "ppi(human, score where human)", "first argument alone"),
        ("bayes: false", "looks: {at: [75, 150]}", "give share"),
        ("bayes: false", "decide: posterior", "has no posterior"),
        ("  gold: {column: human, n: 120}\n", "", "random subset"),
    ],
)
def test_a_subset_that_could_bias_a_verdict_is_refused_at_freezing(tmp_path, old, new, words):
    workspace = Workspace(tmp_path, with_block("", CONTRACT.replace(old, new)))
    assert words in workspace.cli("freeze", status=2).err


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("gold: {column: human, n: 120}", "optional: human", "nothing fixes which"),
        ("gain > 0", "gain within ±0.02", "183"),  # ln 0.025 / ln 0.98
    ],
)
def test_check_finds_a_subset_that_is_not_drawn_or_is_too_small(tmp_path, old, new, words):
    workspace = Workspace(tmp_path, with_block("", CONTRACT.replace(old, new)))
    assert words in workspace.cli("check", status=1).out
