"""Work of an unknown length tells a terminal that it goes on."""

import sys
from contextlib import nullcontext
from time import sleep

import pytest

from beforehand.progress import never_silent, progress


@pytest.mark.parametrize(
    ("terminal", "bar", "reminded"),
    [(True, False, True), (True, True, False), (False, False, False)],
)
def test_only_a_terminal_that_shows_no_bar_is_reminded(
    terminal, bar, reminded, capsys, monkeypatch
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with progress("Counting", 1) if bar else nullcontext(), never_silent(patience=0.01):
        sleep(0.2)
    assert ("Still working" in capsys.readouterr().err) == reminded
