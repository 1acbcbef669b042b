"""A script's process: what goes in, what comes back, and what each failure says."""

import shutil

import numpy as np
import pandas as pd
import pytest

from beforehand.errors import Refusal, Unavailable
from beforehand.scripts import NotAllowed, Script, ScriptError, allow, drafting, read_script
from beforehand.scripts.analysing import Resamples, analyse, resampled
from beforehand.scripts.process import CutOffError, call

needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")

# Each evaluates the expression that it is sent, so that one process serves a language's tests.
PYTHON = Script(
    "any.py",
    "import os, time, warnings, numpy as np, pandas as pd\n"
    "def analyse(data):\n"
    "    print('noise')\n"
    "    return eval(data['code'][0])\n"
    "def score(reply, item):\n"
    "    return np.float64(len(reply) / item['most']), os.getpid()\n",
)
R = Script("any.R", 'analyse <- function(data) { cat("noise"); eval(str2lang(data$code[1])) }')
ROWS = pd.DataFrame(
    {
        "id": pd.array(["b", "é", "b", "a"], dtype="str"),
        "arm": pd.Categorical(["low", "high", None, "low"], ["low", "high"]),
        "ok": pd.array([True, None, False, True], dtype="boolean"),
        "y": [0.1, 1 / 3, np.nan, 4.0],
    }
)


def either(python, r):
    return pytest.mark.parametrize(
        ("script", "code"), [(PYTHON, python), pytest.param(R, r, marks=needs_r)], ids=["py", "R"]
    )


def given(script, code, gives=("a",), seed=0):
    allow(script)
    return analyse(script, ROWS.assign(code=code), gives, seed)


def test_a_function_is_called_in_one_process_and_only_with_consent():
    with pytest.raises(NotAllowed, match=r"study\.allow"):
        call(PYTHON, "score", "abc", {"most": 4})
    with drafting([PYTHON]):
        first, second = (call(PYTHON, "score", text, {"most": 4}) for text in ("abc", "a"))
        with pytest.raises(ScriptError, match=r"any.py failed: KeyError: 'most' \(line 6\)"):
            call(PYTHON, "score", "abc", {})
        with pytest.raises(ScriptError, match=r"no function grade\(\)"):
            call(PYTHON, "grade")
    assert (first[0], second[0]) == (0.75, 0.25)
    assert first[1] == second[1]
    with pytest.raises(NotAllowed):  # though its process is still there
        call(PYTHON, "score", "abc", {"most": 4})


@pytest.mark.parametrize(
    "other", [Script("any.py", f"{PYTHON.source} "), Script("any.R", PYTHON.source)]
)
def test_consent_is_for_one_text_in_one_language(other):
    allow(PYTHON)
    with pytest.raises(NotAllowed):
        analyse(other, ROWS, ["a"], 0)


@either(
    "dict(a=data.y[1], b=(data.id == 'é').sum(), c=data.arm.cat.codes[1], d=data.ok.isna().sum())",
    'list(a = data$y[2], b = sum(data$id == "\\u00e9"), c = as.integer(data$arm[2]) - 1, '
    "d = sum(is.na(data$ok) & is.logical(data$ok)))",
)
def test_the_rows_arrive_with_their_types_and_every_digit(script, code):
    terms = given(script, code, "abcd").terms
    assert [term.estimate for term in terms.values()] == [1 / 3, 1, 1, 1]
    assert terms["a"].standard_error is None


@either(
    "pd.DataFrame({'estimate': [1, 2], 'std.error': [0.5, None], 'df': np.inf}, ['a', 'b\"'])",
    "data.frame(term = factor(c('a', 'b\"')), estimate = 1:2, std.error = c(0.5, NA), df = Inf)",
)
def test_a_tidy_table_keeps_its_empty_and_infinite_cells(script, code):
    a, b = given(script, code, ["a", 'b"']).terms.values()
    assert (a.estimate, a.standard_error, a.df) == (1, 0.5, np.inf)
    assert np.isnan(b.standard_error)


@either(
    "{'term': ['a'] * 101, 'draw': np.arange(101) ** 2}", "data.frame(term='a', draw=(0:100)^2)"
)
def test_the_estimate_of_draws_is_their_median(script, code):
    term = given(script, code).terms["a"]
    assert (term.estimate, len(term.draws)) == (2500, 101)


@either(
    "warnings.warn('No convergence.') or {'a': np.random.rand()}",
    "{warning('No convergence.'); c(a = runif(1))}",
)
def test_each_call_is_seeded_and_keeps_its_warnings_and_versions(script, code):
    first, again, other = (given(script, code, seed=seed) for seed in (1, 1, 2**62))
    assert first == again != other
    assert first.warnings == ("No convergence",)
    assert script.language in first.versions


@either(
    "dict(a=data.id.nunique(), b=len(data), c=data.y.sum()) if len(data) < 6 else 1 / 0",
    "if (nrow(data) > 5) stop() else "
    "c(a = length(unique(data$id)), b = nrow(data), c = sum(data$y, na.rm = TRUE))",
)
def test_a_unit_that_is_drawn_twice_is_two_units_with_all_its_rows(script, code):
    allow(script)
    counts = np.array([[0, 2, 1], [3, 0, 0], [0, 3, 0]])
    drawn = Resamples("id", np.array([1, 2, 1, 0]), counts)
    estimates = resampled(script, ROWS.assign(code=code), "abc", 0, drawn)
    np.testing.assert_allclose(estimates, [[3, 5, 0.2 + 1 / 3], [3, 3, 12], [np.nan] * 3])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("3.0", "a value of the type float; return a table"),
        ("{'aa': 1}", 'no term "a"; did you mean "aa"'),
        ("{'a': 'big'}", 'big as the estimate of "a"'),
        ("{'a': data.y}", "give one number"),
        ("{'term': ['a', 'a'], 'estimate': [1, 2]}", '2 estimates of "a"'),
        ("{'term': ['a', 'b'], 'estimate': 1}", "different lengths"),
        ("{'term': 'a', 'value': 1}", "neither estimate nor draw"),
        ("{'term': 'a', 'estimate': 1, 'se': 1, 'df': 9}", 'name that column "std.error"'),
        ("{'term': 'a', 'draw': 1}", '1 draws of "a"; give from 100'),
        ("{'term': 'a', 'estimate': 2.7, 'std.error': 0.5, 'statistic': 2}", "different scales"),
        ("os.sys.exit(3)", "SystemExit: 3"),
        ("type('Fit', (), dict(params=1, bse=1, converged=False))", "did not converge"),
        ("input()", "EOFError"),
    ],
)
def test_a_wrong_result_is_named(code, message):
    with pytest.raises(ScriptError, match=message):
        given(PYTHON, code)


@either("__import__('no_such_package')", "no.such.package::fit(data)")
def test_a_missing_package_is_no_fault_of_the_script(script, code):
    with pytest.raises(Unavailable, match=r"not installed.*no.such.package"):
        given(script, code)


def test_r_is_asked_for_by_name(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Unavailable, match="needs R"):
        given(Script("other.R", ""), "")


@either("os.write(2, b'Out of room') and os._exit(9)", "{message('Out of room'); q(status = 9)}")
def test_a_process_that_dies_gives_its_last_words_and_is_replaced(script, code):
    with pytest.raises(CutOffError, match=r"status 9.*Out of room"):
        given(script, code)
    assert given(script, "dict(a=1)" if script is PYTHON else "c(a=1)").terms["a"].estimate == 1


def test_a_call_is_cut_off_at_the_time_limit(monkeypatch):
    monkeypatch.setenv("BEFOREHAND_SCRIPT_SECONDS", "0.05")
    with pytest.raises(CutOffError, match=r"no answer within 0\.05 seconds"):
        given(PYTHON, "time.sleep(60)")


def test_a_script_is_read_the_same_from_any_system_and_only_from_the_workspace(tmp_path):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (workspace / "fit.R").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    (workspace / "latin.py").write_bytes(b"\xe9")
    (tmp_path / "outside.py").write_text("")
    assert read_script(workspace, "fit.R") == Script("fit.R", "a\nb\n")
    faults = {
        "../outside.py": "outside",
        "no.py": "no script",
        "a.do": "neither",
        "latin.py": "UTF",
    }
    for name, message in faults.items():
        with pytest.raises(Refusal, match=message):
            read_script(workspace, name)
