"""Cases for reading users' files: `new --like`, `check --with` and `add`."""

import json
from pathlib import Path
from typing import Any

from beforehand import Study
from benchmarks.growth import Step, case, plain, register

TRIALS = """\
data:
  unit: subject_id
  key: [subject_id, trial_index]
  columns:
    subject_id: text
    trial_index: integer
    part: text
    condition: [congruent, incongruent]
    rt: number
    correct: boolean
  keep: [stimulus]
  missing_codes: [-99]
  select: part == "test"
  usable: {usable}
  exclude:
    inaccurate: mean(correct per subject_id) < 0.8
    slow: mean(rt per subject_id) > mean(rt per all) + sd(rt per all)
    error: not correct
    outlier: abs(rt - median(rt per subject_id, condition)) > 3 * mad(rt per subject_id, condition)
estimands:
  time by condition: mean(mean(rt per subject_id, condition))
  cost: time[incongruent] - time[congruent]
verdicts:
  Slower: cost > 0
bayes: false
"""
SURVEY = """\
data:
  unit: ResponseId
  key: [ResponseId, item]
  columns: {{ResponseId: text, item: {items}, answer: number, Finished: boolean}}
  stack: {{into: answer, by: item, from: {sources}}}
  select: Finished
  missing_codes: [-99]
  missing: keep
  ranges: {{answer: [1, 7]}}
  exclude:
    straight: sd(answer per ResponseId) == 0
estimands:
  overall: mean(mean(answer per ResponseId))
bayes: false
"""
LOGS = """\
data:
  unit: question
  columns: {question: text, score: number}
estimands:
  accuracy: mean(score)
bayes: false
"""


def stroop_trials(people: int, trials: int = 200, seed: int = 0) -> Any:
    """Make a DataFrame that is laid out as jsPsych would write it."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(seed)
    person, trial = np.indices((people, trials)).reshape(2, -1)
    conflict = rng.random(len(trial)) < 0.5
    speed = rng.normal(6.4, 0.15, people)[person] + 0.1 * conflict
    return pd.DataFrame(
        {
            "subject_id": [f"s{number:05}" for number in person],
            "trial_type": "html-keyboard-response",
            "trial_index": trial,
            "time_elapsed": trial * 1500 + rng.integers(900, size=len(trial)),
            "stimulus": rng.choice(["RED", "GREEN", "BLUE"], len(trial)),
            "part": np.where(trial < 10, "practice", "test"),
            "condition": np.where(conflict, "incongruent", "congruent"),
            "rt": rng.lognormal(speed, 0.3).round(1),
            "correct": rng.random(len(trial)) < rng.beta(18, 2, people)[person],
        }
    )


def adding(source: str, workspace: str = ".") -> Step:
    call = f"beforehand.Study('study', {workspace!r}).add({source!r})"
    return Step(f"add study {source}" + f" --workspace {workspace}" * (workspace != "."), call)


def _trying(source: str) -> list[Step]:
    return [
        Step(f"new draft --like {source}", f"beforehand.Study('draft').new(like={source!r})"),
        Step(f"check study --with {source}", f"study.check(sample={source!r})"),
    ]


def _each_in_a_study(folder: Path, contract: str, *sources: str) -> list[Step]:
    for number in range(len(sources)):
        register(folder / str(number), contract)
        Study("study", folder / str(number)).freeze()
    return [adding(source, str(number)) for number, source in enumerate(sources)]


@case
def files(folder: Path, scale: int) -> list[Step]:
    """100 and 1,000 files of 200 trials, with `select`, `per` exclusions and `usable`."""
    register(folder, TRIALS.format(usable=80 * scale))
    (folder / "raw").mkdir()
    for name, rows in stroop_trials(100 * scale).groupby("subject_id"):
        rows.to_csv(folder / "raw" / f"{name}.csv", index=False)
    return [
        *_trying("raw"),
        *plain("freeze"),
        adding("raw"),
        Step("report study --blind", "study.report(blind=True)"),
        *plain("report"),
        Step("erase study s00007 --reason consent", "study.erase('s00007', 'consent')"),
        adding("raw"),
    ]


@case
def formats(folder: Path, scale: int) -> list[Step]:
    """One file of 10,000 and 100,000 trials, in each format."""
    import pyreadstat

    rows = stroop_trials(50 * scale)
    rows.to_csv(folder / "rows.csv.gz", index=False)
    rows.to_json(folder / "rows.json", orient="records")
    rows.to_excel(folder / "rows.xlsx", index=False)
    rows = rows.astype({"correct": int})
    pyreadstat.write_sav(rows, folder / "rows.sav")
    pyreadstat.write_dta(rows, folder / "rows.dta")
    pyreadstat.write_xport(rows, folder / "rows.xpt")
    names = sorted(path.name for path in folder.iterdir())
    return _each_in_a_study(folder, TRIALS.format(usable=40 * scale), *names)


@case
def survey(folder: Path, scale: int) -> list[Step]:
    """500 and 5,000 people's answers to 200 questions, of which `stack` takes 100."""
    import numpy as np
    import pandas as pd

    rng, people, items = np.random.default_rng(0), 500 * scale, [f"Q{n}" for n in range(200)]
    sources = {item: item for item in items[:100]}
    register(folder, SURVEY.format(items=list(sources), sources=sources))
    Study("study", folder).freeze()
    rows = pd.DataFrame(rng.choice([-99, *range(1, 8)], (people, 200)), columns=items)
    ids = [f"R_{rng.bytes(8).hex()}" for _ in range(people)]
    rows = rows.assign(ResponseId=ids, Finished=rng.random(people) < 0.9)
    rows.to_csv(folder / "survey.csv", index=False)
    return [*_trying("survey.csv"), adding("survey.csv")]


@case
def logs(folder: Path, scale: int) -> list[Step]:
    """Inspect's and lm-evaluation-harness's logs of 1,500 and 15,000 questions."""
    from random import Random
    from zipfile import ZIP_DEFLATED, ZipFile

    random, count, prompt = Random(0), 1500 * scale, "Answer this question. " * 100
    samples = [
        {"id": n, "epoch": 1, "input": prompt, "scores": {"match": {"value": random.choice("CI")}}}
        for n in range(count)
    ]
    with ZipFile(folder / "log.eval", "w", ZIP_DEFLATED) as log:
        header = {"status": "success", "eval": {"model": "small", "task": "quiz"}}
        log.writestr("header.json", json.dumps(header))
        log.writestr("summaries.json", json.dumps(samples))
    (run := folder / "harness").mkdir()
    date, tasks = "2025-01-01T00-00-00.0", [f"task{n}" for n in range(50)]
    configs = {task: {"description": prompt} for task in tasks}
    (run / f"results_{date}.json").write_text(json.dumps({"model_name": "m", "configs": configs}))
    for task in tasks:
        shared = {"doc": {"text": prompt}, "filtered_resps": [], "metrics": ["acc"]}
        lines = (shared | {"doc_id": n, "acc": random.randrange(2)} for n in range(count // 50))
        (run / f"samples_{task}_{date}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return _each_in_a_study(folder, LOGS, "log.eval", "harness")
