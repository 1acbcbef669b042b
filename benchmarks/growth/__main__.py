"""Time each case's commands, and print a line of JSON for each.

Times are processor seconds, with those of child processes. `cli` is a new process for each
command, `GB` is its peak memory, and `bar` says whether it showed progress. `python` is one
session for the whole case, which has imported the package's modules beforehand.
"""

import json
import os
import pkgutil
import shlex
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import beforehand
from benchmarks import growth
from benchmarks.growth import CASES, Step

PRELOADED = ("pandas", "beforehand.analysis.pipeline", "beforehand.report.pages")


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """This process must stay small, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        return process.submit(function, *arguments).result()


def time_command(folder: Path, step: Step) -> dict[str, float]:
    command = [sys.executable, "-m", "beforehand", *shlex.split(step.command)]
    with (
        TemporaryFile("w+") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as child,
    ):
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        printed = log.read()
    if child.returncode not in (0, 1) or "Traceback" in printed:  # 1 is a finding
        raise SystemExit(f"beforehand {step.command} failed:\n{printed[-2000:]}")
    seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6
    return {"cli": round(seconds, 2), "GB": round(peak, 2), "bar": "%|" in printed}


def time_calls(folder: Path, steps: Sequence[Step]) -> list[dict[str, float]]:
    os.chdir(folder)
    for module in PRELOADED:
        import_module(module)
    names, figures = {"beforehand": beforehand, "study": beforehand.Study("study")}, []
    with TemporaryFile("w") as log, redirect_stderr(log):
        for step in steps:
            start = sum(os.times()[:4])
            exec(step.call, names)
            figures.append({"python": round(sum(os.times()[:4]) - start, 2)})
    return figures


def measure(name: str, scale: int, sides: Sequence[str]) -> None:
    with TemporaryDirectory() as root:
        (folder := Path(root, "cli")).mkdir()
        steps = in_new_process(CASES[name], folder, scale)
        calls = [{}] * len(steps)
        if "python" in sides:
            calls = in_new_process(time_calls, shutil.copytree(folder, Path(root, "python")), steps)
        for step, call in zip(steps, calls, strict=True):
            command = time_command(folder, step) if "cli" in sides else {}
            row = {"case": name, "scale": scale, "command": step.command} | command | call
            print(json.dumps(row), flush=True)


def main() -> None:
    for module in pkgutil.iter_modules(growth.__path__):
        if module.name != "__main__":
            import_module(f"{growth.__name__}.{module.name}")
    listed = "\n".join(f"  {name:18}{build.__doc__}" for name, build in CASES.items())
    parser = ArgumentParser(usage=f"python -m benchmarks.growth [options] [CASE ...]\n{listed}")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--scale", type=int, choices=(1, 10), help="default: both")
    parser.add_argument("--only", choices=("cli", "python"), help="default: both")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case {', '.join(sorted(unknown))}")
    for name in options.cases or CASES:
        for scale in [options.scale] if options.scale else (1, 10):
            measure(name, scale, [options.only] if options.only else ("cli", "python"))


if __name__ == "__main__":
    main()
