"""Whatever a public call returns is shown in a notebook, in the terminal's words."""

import inspect
import io
import pickle
from html import unescape
from pathlib import Path
from types import SimpleNamespace, UnionType
from typing import get_args, get_origin

import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter

import beforehand
from beforehand import Study, notebook
from beforehand.audit.results import Stamp
from beforehand.prose.papers import PaperAudit
from beforehand.study import outcomes
from beforehand.values import Worded
from tests.workspace import SLEEP, Workspace, sleep_rows

MARKUP = "<img src=x onerror=alert(1)> $x$ \x1b[2J"


@pytest.fixture(scope="module")
def shown():
    formatter = DisplayFormatter()
    beforehand._teach_notebook(SimpleNamespace(display_formatter=formatter))
    return lambda value: formatter.format(value)[0]


@pytest.fixture(scope="module")
def returned(tmp_path_factory):
    """What the calls return in one study. Those that need a service or an experiment are made."""
    root = tmp_path_factory.mktemp("notebook")
    workspace, study = Workspace(root, SLEEP), Study("study", root)
    rows = pd.read_csv(io.StringIO(sleep_rows()))
    values = {"status of none": beforehand.status(root / "prereg"), "check": study.check()}
    values["power"] = study.power({"gain": 1}, sd=1, sizes=[10], draws=5)
    values["preview"] = study.preview(draws=5)
    values["freeze"] = study.freeze()
    values["add a pilot"] = piloted = study.add(rows.assign(extra=rows.extra**2), pilot=True)
    values["add"] = study.add(rows)
    values |= {"pilot": piloted.pilot, "blind": study.report(blind=True), "clean": study.audit()}
    values["correct"] = study.correct(rows[:1].assign(extra=1), MARKUP)
    values["result"] = study.result()
    workspace.edit("gain > 0", "gain > -1")
    values["explain"] = study.explain(study.audit()[0].id, MARKUP)
    values |= {"audit": study.audit(), "verify": study.verify(), "status": study.status()}
    values["erase"] = study.erase("p9", MARKUP)
    return values | {
        "retract": outcomes.Retraction(rows=2, attempts=("attempt-1",), after_look=True),
        "merge": outcomes.Merge(study="study", events=3, joined=True, next="study.report()"),
        "label": outcomes.Labelling(
            table="data", column=MARKUP, drawn=9, recorded=0, changed=0, unlabelled=9, sheet=root
        ),
        "stamp": Stamp(time="", authority=MARKUP, events=1, covers_registration=True, valid=True),
        "paper": PaperAudit(model="", findings=(), numbers_compared=0, unchecked=(MARKUP,)),
    }


def public_calls():
    methods = (each for name, each in vars(Study).items() if not name.startswith("_"))
    functions = (getattr(beforehand, name) for name in beforehand.__all__)
    return list(filter(inspect.isfunction, (*methods, *functions)))


def test_every_public_call_returns_something_that_a_notebook_shows(returned):
    plain = {"Path": Path, "DataFrame": pd.DataFrame}  # these, str and dict show themselves
    names = {type(value).__name__: type(value) for value in returned.values()} | plain
    assert len(public_calls()) > 30
    for function in public_calls():
        written = function.__annotations__["return"]
        kinds = eval(written.partition("[")[0], names) if isinstance(written, str) else written
        for kind in get_args(kinds) if isinstance(kinds, UnionType) else [kinds]:
            assert (get_origin(kind) or kind) in (*names.values(), str, dict), function


def test_each_is_shown_in_words_with_its_users_text_as_text_and_with_no_shell_command(
    returned, shown
):
    for name, value in returned.items():
        text, html = (shown(value)[kind] for kind in ("text/plain", "text/html"))
        assert text == notebook.as_text(value), name
        assert not [part for part in ("beforehand ", " --", "\x1b") if part in text], name
        assert "<img" not in html, name
        assert "mathjax_ignore" in html, name
        assert name == "result" or text in unescape(html), name
    assert "&lt;img" in shown(returned["audit"])["text/html"]
    assert shown(returned["clean"])["text/plain"] == "No deviations."
    assert "study.add(FILE)" in shown(returned["freeze"])["text/plain"]


def test_a_value_that_no_command_prints_keeps_its_fields(returned, shown):
    flow = returned["add"].flow
    assert shown(flow) == {"text/plain": repr(flow)}


def test_a_list_in_words_is_still_a_tuple():
    listed = pickle.loads(pickle.dumps(Worded([1, 2], "two")))
    assert (listed, listed.text()) == ((1, 2), "two")


def test_dir_lists_the_public_names_and_no_others():
    assert dir(beforehand) == sorted([*beforehand.__all__, "__version__"])
