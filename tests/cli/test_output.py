"""What the command line writes, byte for byte."""

import io
import os
import subprocess
import sys
import time
from types import SimpleNamespace

from beforehand.cli.commands import _ask
from beforehand.progress import never_silent
from tests.workspace import without


def test_a_question_is_not_interrupted_while_it_waits_for_its_answer(monkeypatch):
    terminal = io.StringIO()
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stderr", terminal)
    written = []

    def answer():
        terminal.truncate(0)
        time.sleep(0.1)
        written.append(terminal.getvalue())
        return "y\n"

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(readline=answer))
    with never_silent(patience=0.05):
        assert _ask("This erases a unit.")
    assert written == [""]


def test_a_pipe_gets_utf_8_even_where_the_system_prefers_a_code_page(draft):
    command = [*without(), "--workspace", draft.root, "audit", "Δ−"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "Δ−" in (done.stdout + done.stderr).decode()
