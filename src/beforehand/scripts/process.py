"""The one place that starts a script. Each has one process, which serves all of its calls.

A request is a file, announced by a line on the process's input. Each call is answered by a marked
line of JSON on its output. `worker.py` and `worker.R` are the other end.
"""

from __future__ import annotations

import atexit
import json
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from threading import Lock, Thread
from typing import Any

from beforehand.errors import Refusal, Unavailable
from beforehand.progress import progress
from beforehand.scripts.consent import require_allowed
from beforehand.scripts.script import Script, ScriptError

_MARK = b"\x1ebeforehand\x1e"
_SECONDS = 600.0
_MOST_PROCESSES = 4
_LAST_OUTPUT = 400
_QUIET_SECONDS = 3

_processes: dict[Script, _Process] = {}
_lock = Lock()


class CutOffError(ScriptError):
    """A call ended with no answer, which may be the machine's fault and not the script's."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds
        """The time limit that it ran past, or 0 if its process died."""


def time_limit() -> float:
    """The seconds that one call may take. That depends on the machine, so it is not registered."""
    written = os.environ.get("BEFOREHAND_SCRIPT_SECONDS") or _SECONDS
    with suppress(ValueError):
        if 0 < (seconds := float(written)) <= 1e6:
            return seconds
    raise Refusal(f'BEFOREHAND_SCRIPT_SECONDS is "{written}"; give a number from 1 to 1000000')


def call(script: Script, function: str, *arguments: object, seed: int = 0) -> Any:
    """Call a function of a Python script, and give the JSON value that it returns.

    Raises NotAllowed, Unavailable if this machine lacks what it needs, and otherwise ScriptError.
    """
    request = {"function": function, "arguments": arguments, "seed": seed}
    (reply,) = replies(script, pickle.dumps(request), 1)
    if "error" in reply:
        raise ScriptError(f"{script.name} failed: {reply['error']}")
    return reply["value"]


def replies(script: Script, request: bytes, calls: int) -> list[dict[str, Any]]:
    """Send a request for so many calls. The reply of one that raised an error has `error`."""
    require_allowed(script)
    with _lock:
        process = _processes.pop(script, None) or _Process(script)
        try:
            answers = list(process.answers(request, calls))
        except BaseException:
            process.close()
            raise
        _processes[script] = process
        if len(_processes) > _MOST_PROCESSES:
            _processes.pop(next(iter(_processes))).close()
    return answers


@atexit.register
def close_all() -> None:
    while _processes:
        _processes.popitem()[1].close()


def _command(script: Script) -> list[str]:
    worker = Path(__file__).with_name("worker.py")
    if script.language == "Python":
        return [sys.executable, "-P", str(worker)]
    if not (rscript := shutil.which("Rscript")):
        raise Unavailable(f"{script.name} needs R; install it, and put Rscript on the PATH")
    return [rscript, "--no-init-file", str(worker.with_suffix(".R"))]


class _Process:
    """It works in an empty folder, so no unfrozen file of the workspace is loaded by its name."""

    def __init__(self, script: Script) -> None:
        command, self._script = _command(script), script
        self._folder = TemporaryDirectory(prefix="beforehand-", ignore_cleanup_errors=True)
        source, self._request, self._log, work = (
            Path(self._folder.name, name) for name in ("script", "request", "log", "work")
        )
        source.write_text(script.source, "utf-8")
        work.mkdir()
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(
                [*command, source, self._request, script.name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=work,
                env=os.environ | {"PYTHONHASHSEED": "0", "MPLBACKEND": "agg"},
            )
        self._lines: SimpleQueue[bytes | None] = SimpleQueue()
        Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._child.stdout
        with self._child.stdout as output:
            for line in output:
                if _MARK in line:
                    self._lines.put(line.partition(_MARK)[2])
        self._lines.put(None)

    def answers(self, request: bytes, calls: int) -> Iterator[dict[str, Any]]:
        assert self._child.stdin
        self._request.write_bytes(request)
        with suppress(OSError):  # if it has died, the wait for its reply says so
            os.write(self._child.stdin.fileno(), b"\n")
        seconds = time_limit()
        if calls == 1:
            yield self._reply(seconds)
        else:
            with progress("Resampling the script", calls, _QUIET_SECONDS) as advance:
                for _ in range(calls):
                    yield self._reply(seconds)
                    advance(1)
        self._request.unlink()

    def _reply(self, seconds: float) -> dict[str, Any]:
        name = self._script.name
        try:
            line = self._lines.get(timeout=seconds)
        except Empty:
            raise CutOffError(
                f"{name} gave no answer within {seconds:g} seconds; if it needs longer, raise "
                "BEFOREHAND_SCRIPT_SECONDS",
                seconds,
            ) from None
        if line is None:
            with suppress(subprocess.TimeoutExpired):  # its output closes just before it ends
                self._child.wait(5)
            status = self._child.returncode
            said = " ".join(self._log.read_text("utf-8", "replace").split())[-_LAST_OUTPUT:]
            message = f"{name} ended its process, with status {status}"
            raise CutOffError(f"{message}: {said}" if said else message, 0)
        reply: dict[str, Any] = json.loads(line.decode(errors="replace"), strict=False)
        if reply.get("unavailable"):
            raise Unavailable(f"{name} needs a package that is not installed: {reply['error']}")
        return reply

    def close(self) -> None:
        assert self._child.stdin
        self._child.kill()
        self._child.wait()
        self._child.stdin.close()
        self._folder.cleanup()
