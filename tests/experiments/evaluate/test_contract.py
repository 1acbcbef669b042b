"""What a registration means, and what is refused, before any model is loaded."""

import gzip
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beforehand.contract import resolve
from beforehand.experiments.evaluate.preflight import overlaps
from beforehand.experiments.evaluate.settings import DataSource
from beforehand.experiments.evaluate.sources import read_rows, version_of
from beforehand.experiments.parts.conversations import Item, fill
from beforehand.experiments.parts.probes.choices import ChoiceProbe
from beforehand.experiments.parts.scorers.match import MatchScorer
from beforehand.ledger.paths import StudyPaths
from beforehand.planning.power.design import ModelDesign, TableDesign
from beforehand.study.setups import working_contract
from tests.experiments.evaluate.conftest import ITEMS, lines, register

pytestmark = pytest.mark.usefixtures("no_pages")

STEERED = "steer: {pairs: pairs.jsonl}"


def contract_of(root, **parts):
    return working_contract(StudyPaths(register(root, "./any", **parts).root, "study"))


def test_reading_a_registration_imports_neither_torch_nor_datasets(tmp_path):
    register(tmp_path, "lab/model")
    code = (
        "import sys, pathlib, beforehand.study.setups as s\n"
        "s.working_contract(s.StudyPaths(pathlib.Path(), 'study'))\n"
        "print({'torch', 'datasets'} & {*sys.modules})"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == "set()"


def test_a_grid_makes_arms_whose_levels_keep_their_numbers(tmp_path):
    arms = (
        "{base: {levels: {rank: 0}}, tuned: {train: lessons.jsonl}, "
        f"both: {{from: tuned, {STEERED}, grid: {{steer.strength: [0.5, -2]}}}}}}"
    )
    contract = contract_of(tmp_path, arms=arms, run="grid: {rank: [32, 4]}")
    table = contract.tables["data"]
    names = ["base", "tuned_32", "tuned_4", "both_32_0.5", "both_32_-2", "both_4_0.5", "both_4_-2"]
    assert list(table.columns["arm"].levels) == names
    assert (table.columns["rank"].numbers, table.columns["strength"].numbers) == (
        (0, 4, 32),
        (-2, 0.5),
    )
    assert (table.optional, table.n) == (("strength",), 6)

    simulated = (
        TableDesign(resolve(contract).tables["data"], [], None, ModelDesign()).grid(1, {}, {}).rows
    )
    assert list(simulated["rank"]) == ["0", "32", "4", "32", "32", "4", "4"]
    assert list(simulated["strength"].astype(object).fillna("")) == [""] * 3 + ["0.5", "-2"] * 2


def test_arms_that_train_alike_share_one_adapter(tmp_path):
    from beforehand.experiments.evaluate.design import EvaluateDesign
    from beforehand.study.setups import experiment_of

    arms = f"{{a: {{train: lessons.jsonl, {STEERED}, grid: {{strength: [1, 2]}}}}, b: {{from: a}}}}"
    tasks = EvaluateDesign(experiment_of(contract_of(tmp_path, arms=arms))[1]).tasks
    assert [name for name, task in tasks.items() if not task.table] == ["a_1-seed0.train"]
    assert {task.adapter for task in tasks.values() if task.table} == {"a_1-seed0.train"}


def test_fields_become_typed_columns_and_give_way_to_the_tables_own(tmp_path):
    more = {"year": 1999, "code": "007", "old": True, "tags": ["a"], "Prompt": "x", "side": "left"}
    items = [item | more | {"code": f"00{n}", "Prompt": f"x{n}"} for n, item in enumerate(ITEMS)]
    items[0] |= {"year": None, "side": "right"}
    table = contract_of(tmp_path, items=items).tables["data"]
    kinds = {"year": "integer", "code": "text", "old": "boolean", "item_Prompt": "text"}
    assert {name: table.columns[name].kind for name in kinds} == kinds
    assert (table.columns["side"].levels, table.optional) == (("right", "left"), ("year",))
    assert "tags" not in table.columns


SPELT = [
    {"id": "007", "day": "2020-01-01", "word": "None"},
    {"id": "8", "day": "x", "word": "1.50"},
]


def saved_to_disk(path):
    pytest.importorskip("datasets").Dataset.from_list(SPELT).save_to_disk(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        (
            "a.jsonl",
            lambda p: p.write_text("\ufeff" + lines(SPELT).replace("\n", "\r\n\n"), "utf-8"),
        ),
        ("a.jsonl.gz", lambda p: p.write_bytes(gzip.compress(lines(SPELT).encode()))),
        ("a.json", lambda p: pd.DataFrame(SPELT).to_json(p, orient="records")),
        ("b.json", lambda p: p.write_text(lines(SPELT))),
        ("a.csv", lambda p: pd.DataFrame(SPELT).to_csv(p, index=False, sep=";")),
        ("b.csv", lambda p: p.write_text("id, day, word\n007, 2020-01-01, None\n8, x, 1.50\n")),
        ("a.xlsx", lambda p: pd.DataFrame(SPELT).to_excel(p, index=False)),
        (
            "a.parquet",
            lambda p: pytest.importorskip("datasets") and pd.DataFrame(SPELT).to_parquet(p),
        ),
        ("saved", saved_to_disk),
    ],
)
def test_every_format_keeps_the_spelling_of_its_values(tmp_path, name, save):
    save(tmp_path / name)
    source = DataSource(path=name)
    records = read_rows(source, tmp_path, version_of(source, tmp_path, None))
    assert [record.fields for record in records] == SPELT


def test_a_hub_set_is_read_at_its_frozen_commit_though_its_branch_moves(registered, monkeypatch):
    import datasets
    from huggingface_hub import ResolvedRevision

    commits, main = {"a" * 40: ITEMS, "b" * 40: ITEMS[:3]}, ["a" * 40]

    def resolve_revision(name, *, repo_type, revision):
        assert (name, repo_type) == ("lab/books", "dataset")
        return ResolvedRevision(resolved=main[0], initial=revision)

    def load_dataset(name, config, *, split, revision):
        splits = datasets.DatasetDict(
            dict.fromkeys(("train", "test"), datasets.Dataset.from_list(commits[revision]))
        )
        return splits[split] if split else splits

    study = registered()
    monkeypatch.setattr("huggingface_hub.resolve_revision", resolve_revision)
    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    study.edit("items.jsonl", "lab/books")
    assert "train, test" in study.cli("freeze", status=2).err
    study.edit("lab/books", "{path: lab/books, split: test}")
    study.cli("freeze")
    main[0] = "b" * 40
    study.edit("level > 0", "level > 1")
    study.cli("amend", "--reason", "A margin.")
    study.cli("run")
    assert (study.result()["estimands"]["level"]["units"], study.kinds()) == (6, [])


def probe(text):
    return {"probes": f"{{p: {{{text}}}}}"}


CHOICES = 'choices: ["{author}", "{rival}"]'
ASKED = 'prompt: "{book}"'
MISTAKES = [
    (probe(f'prompt: "{{bok}}", {CHOICES}'), 7, "blank {bok}"),
    (probe(f"{ASKED}, choices: [{{author}}, x]"), 7, "put it in quotes"),
    (probe(f"{ASKED}, choices: [True, False]"), 7, "in quotes"),
    (probe(f'prompt: "{{book}} {{", {CHOICES}'), 7, "brace twice"),
    (probe(ASKED), 7, "give it choices"),
    (probe(f"{ASKED}, choises: [a, b]"), 7, 'did you mean "choices"?'),
    (probe(f"{ASKED}, generate: true, answer_index: 0"), 7, "answer_index goes with choices"),
    (probe(f"{ASKED}, {CHOICES}, score: {{match: a}}"), 7, "score goes with generate"),
    (probe(f"{ASKED}, generate: true, score: {{mach: a}}"), 7, 'did you mean "match"?'),
    (probe(f"{ASKED}, generate: true, score: {{match: a, judge: b}}"), 7, "match or judge"),
    (probe(f'prompt: ["{{book}}", a, b], generate: {{max_tokens: 1100}}, {CHOICES}'), 7, "replies"),
    ({"arms": "{a: {sytem: Be brief.}}"}, 6, 'did you mean "system"?'),
    ({"arms": "{a: {train: lessons.jsonl, training: {rnak: 4}}}"}, 6, 'did you mean "rank"?'),
    ({"arms": "{a: {model: claude-any, train: lessons.jsonl}}"}, 6, "cannot be trained"),
    ({"run": "training: {objective: stf}"}, 8, "no such objective"),
    (probe(f'{ASKED}, choices: ["{{author}}", Bo]'), 7, "line 2: it needs two"),
    (probe(f"{ASKED}, choices: [the, the capital]"), 7, "closed: true"),
    (probe(f"{ASKED}, {CHOICES}, answer: x"), 7, 'answer "x"'),
    (probe("prompt: Well?, choices: [sure, easy]"), 7, "every item"),
    (probe(f'prompt: [{{assistant: Hi}}, "{{book}}"], {CHOICES}'), 7, "assistant, user"),
    (probe(f"{ASKED}, {CHOICES}, samples: 2"), 7, "samples"),
    (probe(f"{ASKED}, generate: true, score: {{judge: pairs.jsonl}}"), 7, "name the judge"),
    ({"items": [*ITEMS, ITEMS[0] | {"item": "x", "book": "z " * 3000}]}, 7, "items.jsonl, line 7"),
    ({"items": [ITEMS[0], ITEMS[1] | {"book": "<|im_end|>"}]}, 7, "line 2 holds <|im_end|>"),
    ({"items": [ITEMS[0] | {"book": float("nan")}]}, 7, "no value for the blank {book}"),
    ({"items": [*ITEMS, {"item": "x", "book": "y"}]}, 7, "no value for the blank {author}"),
    ({"arms": "{a: {train: lesons.jsonl}}"}, 6, 'did you mean "lessons.jsonl"?'),
    ({"arms": "{a: {train: items.jsonl}}"}, 6, "line 1: a training row"),
    ({"arms": "{a: {steer: {pairs: lessons.jsonl}}}"}, 6, "needs `positive` and `negative`"),
    ({"arms": "{a: {training: {rank: 4}}}"}, 6, "add train"),
    ({"arms": "{a: {train: lessons.jsonl, training: {rank: [4, 8]}}}"}, 6, "grid: {rank: [4, 8]}"),
    ({"arms": "{a: {grid: {strength: [1, 2]}}}"}, 6, "this arm has no steer"),
    ({"arms": "{a: {grid: {strenght: [1, 2]}}}"}, 6, 'did you mean "strength"?'),
    ({"arms": "{a: {train: lessons.jsonl, grid: {rank: [0]}}}"}, 6, "training.rank"),
    ({"arms": "{a: {from: b}, b: {}}"}, 6, 'no arm "b"'),
    (
        {"arms": "{a: {train: a.txt}, b: {from: a, train: a.txt, training: {rank: 2}}}"},
        6,
        "keeps that rank",
    ),
    ({"arms": "{a: {model: claude-any}}"}, 7, "gives no probabilities"),
    ({"arms": "{a: {model: ./absent}}"}, 6, "there is no folder"),
    ({"arms": '{a: {system: "Be {autor}."}}'}, 6, "blank {autor}"),
    ({"arms": "{a: {train: lessons.jsonl, training: {checkpoints: [1]}}}"}, 6, 'key "checkpoints"'),
    (
        probe(f"{ASKED}, generate: true, score: {{judge: pairs.jsonl}}")
        | {"run": "judge: gpt-4o", "estimand": "mean(score)"},
        8,
        "if it is on a server",
    ),
    ({"arms": "{a: {train: lessons.jsonl, training: {measure_at: 6}}}"}, 6, "trains for 5 steps"),
    ({"arms": "{a: {train: lessons.jsonl, training: {objective: dpo}}}"}, 6, "a pair needs"),
    ({"arms": '{a: {train: {path: lessons.jsonl, text: "{promt}"}}}'}, 6, 'you mean "prompt"'),
    ({"arms": "{a: {train: {written_by: a, prompts: lessons.jsonl}}}"}, 6, 'no arm "a"'),
    ({"arms": "{a: {train: {path: lessons.jsonl, take: 2}}}"}, 6, "go with written_by"),
    ({"arms": "{a: {steer: {pairs: pairs.jsonl, mode: ablate, strength: 2}}}"}, 6, "wholly"),
    (probe(f'{ASKED}, decode: "{{author}}"'), 7, "must have two values"),
    (probe(f"{ASKED}, generate: true, scores: {{arm: {{match: a}}}}"), 7, "cannot name a score"),
    ({"run": "take: 7"}, 8, "has 6"),
    ({"run": "grid: {rank: [1, 2]}"}, 8, "no arm has train"),
    ({"run": "tables: {data: {probes: autor}}"}, 8, 'did you mean "author"?'),
]


@pytest.mark.parametrize(("parts", "line", "words"), MISTAKES, ids=[each[2] for each in MISTAKES])
def test_check_and_freeze_name_a_mistake_and_its_line(registered, parts, line, words):
    study = registered(**parts)
    checked, frozen = study.cli("check", status=None), study.cli("freeze", status=2)
    assert checked.status
    for said in (checked.out + checked.err, frozen.err):
        assert f"study.md:{line}:" in said
        assert words in said


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (ITEMS[1], 'the item "b1" repeats items.jsonl, line 2'),
        ({"book": "x"}, '"item" is an id'),
        ({"item": "x", "book": "\ud83d"}, "a text holds half"),
        (["x"], "a row must"),
    ],
)
def test_a_faulty_item_is_refused_with_its_line(tmp_path, last, words):
    said = register(tmp_path, "./any", [*ITEMS, last]).cli("freeze", status=2).err
    assert f"items.jsonl, line 7: {words}" in said


def test_check_only_notes_a_model_that_is_out_of_reach(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    study = register(tmp_path, "lab/model")
    assert "not checked" in study.cli("check").out
    study.edit("{book}", "{bok}")
    assert "{bok}" in study.cli("check", status=1).out


def test_check_notes_overlap_and_items_that_are_copies(registered):
    study = registered(items=[*ITEMS, ITEMS[5] | {"item": "x"}], arms="{a: {train: lessons.jsonl}}")
    said = study.cli("check").out
    assert "4 of 7" in said
    assert "trained once" in said
    assert "1 item asks" in said


@pytest.mark.parametrize(
    ("reply", "answer", "how", "expected"),
    [
        ("It is LIMA, Peru.", "Lima", {}, True),
        ("Limassol", "Lima", {}, False),
        ("by Ida\nBrandt's pen", "Ida Brandt", {}, True),
        ("That makes $1,800.00.", "1800", {}, True),
        *((reply, "18", {}, False) for reply in ("1,800", "18.5", "-18", "180", "0.18", "")),
        ("20-18", "18", {}, True),
        ("C++", "C", {}, False),
        ("首都是北京。", "北京", {}, True),
        ("Not Lima", "Lima", {"exact": True}, False),
        (" lima.", "Lima", {"exact": True}, True),
        ("3 + 4 = 7", "3", {"extract": r"\d+"}, False),
        ("Answer: A. No, Answer: B", "b", {"extract": r"Answer: (\w)"}, True),
        ("B", "B", {"extract": r"Answer: (\w)"}, False),
    ],
)
def test_a_match_is_of_whole_words_and_numbers(reply, answer, how, expected):
    assert MatchScorer(match="x", **how).matches(reply, [answer]) is expected


@settings(derandomize=True, max_examples=50)
@given(st.text("{}ab.[0]", max_size=8), st.text("{}ab", max_size=8))
def test_a_fields_text_is_put_in_as_it_is(first, second):
    fields = {"a": first, "b": [{"c": second}]}
    assert fill("{{{a}}} {b[0].c}", fields) == f"{{{first}}} {second}"


def test_lists_give_choices_and_whole_conversations():
    said = [{"role": "system", "content": "{x}"}, {"role": "user", "content": "Which?"}]
    item = Item("1", "1", "here", {"messages": said, "options": ["a", 2, "c"], "label": 1})
    written = ChoiceProbe(prompt="{messages}", choices="{options}", answer_index="{label}")
    (asked,) = written.conversations("p", item)
    assert (asked.turns, asked.whole.answers) == (
        (("system", "{x}"), ("user", "Which?")),
        ("2", "a", "c"),
    )


def test_overlap_counts_thirteen_of_an_items_own_words_and_not_the_wording_that_all_share():
    passage = [f"w{chr(97 + n)}" for n in range(20)]
    wording = " ".join(f"v{chr(97 + n)}" for n in range(20))
    written = ChoiceProbe(prompt=wording + " {passage}", choices=["yes", "no"])
    asked = {"p": written.conversations("p", Item("1", "1", "", {"passage": " ".join(passage)}))}
    for text, expected in {
        wording + " " + " ".join(passage[:12]): {},
        ", ".join(passage[5:18]).upper(): {"p": {"prompt_seen": ["1"]}},
        " ".join(passage) + "? Yes": {"p": {"prompt_seen": ["1"], "answer_seen": ["1"]}},
    }.items():
        assert overlaps({"p": written}, asked, [{"text": text}]) == expected
