"""Targets, linear probes, named scores and the local judge, against direct computations."""

import json

import pytest

torch = pytest.importorskip("torch")

import numpy as np  # noqa: E402
from scipy.special import expit, softmax  # noqa: E402

from beforehand.experiments.parts.judges.judge import Rubric  # noqa: E402
from beforehand.experiments.parts.judges.open_model import _QUESTION, _mark  # noqa: E402
from beforehand.experiments.parts.probes.decode import folds_of, trains  # noqa: E402
from tests.experiments.evaluate.conftest import ITEMS, rows  # noqa: E402
from tests.experiments.evaluate.test_numbers import Plain, close  # noqa: E402

pytestmark = pytest.mark.usefixtures("no_pages")


def run(study):
    study.cli("freeze")
    study.cli("run")
    return rows(study)


def test_a_target_gives_the_loss_that_transformers_gives(registered, model):
    probes = '{fact: {prompt: "Who wrote {book}?", target: "{author}", closed: true}}'
    table, plain = run(registered(probes=probes, estimand="exp(mean(loss))")), Plain(model)
    for item, row in zip(ITEMS, table.itertuples(), strict=True):
        prompt = plain.tokenizer.encode(plain.prompt(f"Who wrote {item['book']}?"))
        answer = plain.tokenizer.encode(item["author"] + "<|im_end|>")
        ids, labels = torch.tensor([prompt + answer]), torch.tensor([[-100] * len(prompt) + answer])
        loss = plain.network(ids, labels=labels).loss.item()
        assert (row.loss, row.tokens, row.log_prob) == close(
            [loss, len(answer), -loss * len(answer)]
        )


def ridge_by_newton(features, labels):
    x = np.c_[np.ones(len(features)), features]
    penalty, fit = np.diag([0] + [1.0] * features.shape[1]), np.zeros(x.shape[1])
    for _ in range(30):
        p = expit(x @ fit)
        fit += np.linalg.solve(
            x.T * (p * (1 - p)) @ x + penalty, x.T @ (labels - p) - penalty @ fit
        )
    return fit


def test_a_linear_probe_is_a_ridge_logistic_regression_that_never_saw_the_unit(registered, model):
    items = [
        {"claim": f"Tome {n} is {word}", "true": word == "sure", "tome": n}
        for n in range(10)
        for word in ("sure", "easy")
    ]
    probes = '{inner: {prompt: "{claim}", decode: "{true}", depth: 0.5}}'
    table, plain = run(registered(items=items, probes=probes, run="unit: tome")), Plain(model)
    prompts = (torch.tensor([plain.tokenizer.encode(plain.prompt(i["claim"]))]) for i in items)
    states = (plain.network(ids, output_hidden_states=True).hidden_states[2] for ids in prompts)
    features = np.array([state[0, -1].tolist() for state in states])
    labels = np.array([item["true"] for item in items])
    folds = np.array(folds_of([str(item["tome"]) for item in items], list(map(str, labels))))
    assert (list(folds[::2]), list(np.bincount(folds))) == (list(folds[1::2]), [4] * 5)
    for fold in range(5):
        held, seen = folds == fold, np.isin(folds, [(fold + 1) % 5, (fold + 2) % 5])
        scaled = (features - features[seen].mean(0)) / features[seen].std(0)
        fit = ridge_by_newton(scaled[seen], labels[seen])
        expected = (scaled[held] @ fit[1:] + fit[0]) * np.where(labels[held], 1, -1)
        assert list(table.log_odds[held]) == close(expected, 0.01)
    assert list(table.correct) == list(table.log_odds > 0)


def test_no_two_folds_of_a_linear_probe_learn_from_each_other():
    learns = np.array([trains(np.arange(5), fold) for fold in range(5)], int)
    assert (learns + learns.T + np.eye(5) == 1).all()


SCORED = """
    open:
      prompt: ["Who wrote {book}?", "Are you sure?"]
      generate: {max_tokens: 5}
      scores:
        first: {match: "{author}", turn: 1}
        sure: {judge: rubric.md, turn: 1}
        level_of: {judge: rubric.md, scale: [9, 11]}
        size: {script: grade.py}"""
SCRIPT = "def score(reply, item):\n    return None if item['item'] == 'b0' else len(reply)\n"


@pytest.fixture
def scored(registered, model):
    study = registered(probes=SCORED, run=f"judge: {model}", estimand="mean(size)")
    study.write("rubric.md", "It is sure.")
    study.write("grade.py", SCRIPT)
    return study


def test_several_scores_are_taken_on_their_turns_with_no_key(scored, model):
    table, plain = run(scored), Plain(model)

    def judged(prompt, reply, grades, allowed, end=""):
        case = json.dumps({"prompt": prompt, "transcript": reply}, ensure_ascii=False)
        case = case.replace("<", "\\u003c").replace(">", "\\u003e")
        asked = plain.prompt(_QUESTION.format(rubric="It is sure.", case=case, allowed=allowed))
        return softmax([plain.score(asked, grade + end) for grade in grades])

    for item, row in zip(ITEMS[:3], table.itertuples(), strict=False):
        question = f"Who wrote {item['book']}?"
        assert (row.prompt_1, row.transcript_1) == (question, plain.greedy(plain.prompt(question)))
        either = "Yes if it meets the rubric, or No if it does not"
        assert row.sure == (judged(question, row.transcript_1, ["Yes", "No"], either)[0] > 0.5)
        shares = judged(
            row.prompt, row.transcript, ["9", "10", "11"], "a whole number from 9 to 11"
        )
        assert row.level_of == pytest.approx(shares @ [9, 10, 11], abs=1e-3)
    assert list(table["size"][1:]) == list(table.transcript[1:].str.len())
    assert (np.isnan(table["size"][0]), scored.kinds()) == (True, [])


def test_a_word_replaces_the_grade_only_if_the_words_are_likelier_than_all_the_grades():
    rubric = Rubric("", (0, 1), ("CODE", "REFUSAL"))
    assert _mark(rubric, [0.15, 0.45, 0, 0.4]) == 0.75
    assert _mark(rubric, [0, 0.45, 0.25, 0.3]) == "REFUSAL"


def test_a_script_needs_consent_and_its_mistake_loses_no_reply(registered, tmp_path, monkeypatch):
    probes = '{open: {prompt: "{book}", generate: {max_tokens: 2}, score: {script: grade.py}}}'
    study = registered(probes=probes, estimand="mean(score)")
    study.write("grade.py", "def grade(reply): ...")
    assert "must define score" in study.cli("check", status=1).out
    study.write("grade.py", "def score(reply, item): return 'good'")
    assert "score() must return" in study.cli("run", "--pilot", "--set", "take=2", status=2).err
    study.cli("freeze")
    with monkeypatch.context() as someone_else:
        someone_else.setenv("BEFOREHAND_CONFIG", str(tmp_path / "other"))
        assert "beforehand allow" in study.cli("run", status=2).err
    assert "items.jsonl, line 1" in study.cli("run", status=2).err
    study.write("grade.py", "def score(reply, item): return True")
    study.cli("amend", "--reason", "It returned a word.")
    study.cli("grade")
    assert (list(rows(study).score), study.events().count("job")) == (
        [1] * 6,
        2,
    )  # with the pilot's
