"""A workspace with one study, driven through the command line as a user would."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from beforehand.cli import main

# Student (1908), as in R's `sleep`. The paired 90% t interval of the gain is [0.867, 2.293].
FIRST = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
SECOND = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]

SLEEP = """\
# Two soporifics

The second drug gives more sleep.

```yaml contract
data:
  unit: patient
  key: [patient, drug]
  n: 10
  columns: {patient: text, drug: [first, second], extra: number}
estimands:
  gain: mean(extra where drug == "second") - mean(extra where drug == "first")
verdicts:
  Better: gain > 0
  Equivalent: gain within ±0.5
interval: {method: t, level: 0.90}
bayes: false
```
"""


def sleep_rows(first=FIRST, second=SECOND, start=0):
    rows = [
        f"p{start + i},{drug},{value}\n"
        for i, pair in enumerate(zip(first, second, strict=True))
        for drug, value in zip(("first", "second"), pair, strict=True)
    ]
    return "patient,drug,extra\n" + "".join(rows)


# The same patients with no gain to speak of: Equivalent is confirmed, Better is not.
NULL_ROWS = sleep_rows(second=[round(x + 0.1 * (-1) ** i, 1) for i, x in enumerate(FIRST)])


def script_writing(rows, then=""):
    return (
        "import os, pathlib\n"
        f"pathlib.Path(os.environ['BEFOREHAND_OUTPUT']).write_text({rows!r})\n{then}\n"
    )


def with_block(text, block):
    return f"{text}\n```yaml contract\n{block}\n```\n"


SCRIPTED = with_block(SLEEP, "run: {experiment: command, command: python make.py}")


class Reply(NamedTuple):
    status: int
    out: str
    err: str


def call(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Reply(status, out.getvalue(), err.getvalue())


_BARRING = """\
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in {barred} else find(name, *rest)
from beforehand.cli import main
sys.exit({calls})
"""


def without(*modules, commands=()):
    """The command `beforehand`, in a process to which some modules seem not to be installed.

    Given some `commands`, that one process runs them in turn, until one fails.
    """
    calls = " or ".join(f"main({command!r})" for command in commands) or "main()"
    return [sys.executable, "-c", _BARRING.format(barred=modules, calls=calls)]


class Workspace:
    def __init__(self, root, text=None, name="study"):
        self.root, self.name = Path(root), name
        self.registration = self.root / "prereg" / f"{name}.md"
        self.ledger = self.root / "prereg" / f"{name}.ledger.jsonl"
        self.frozen = self.root / "prereg" / f"{name}.frozen"
        self.data = self.root / "data" / name
        self.reports = self.root / "reports" / name
        if text is not None:
            self.write(self.registration, text)

    def write(self, path, text):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def edit(self, old, new, path=None):
        path = self.root / (path or self.registration)
        text = path.read_bytes().decode()
        assert old in text
        self.write(path, text.replace(old, new))

    def cli(self, verb, *arguments, status=0):
        """Run a command on the study, and check its exit status unless that is None."""
        reply = call(verb, self.name, *arguments, "--workspace", self.root)
        assert status in (None, reply.status), reply
        return reply

    def answer(self, verb, *arguments, status=0):
        """What a command prints with --json."""
        return json.loads(self.cli(verb, *arguments, "--json", status=status).out)

    def add(self, rows, *arguments, status=0):
        return self.cli("add", self.write("rows.csv", rows), *arguments, status=status)

    def result(self):
        """result.json, as `audit --json` prints it. This is a look."""
        reply = self.cli("audit", "--json", status=None)
        assert reply.status in (0, 1), reply
        return json.loads(reply.out)

    def kinds(self):
        return sorted({deviation["kind"] for deviation in self.result()["deviations"]})

    def deviation(self, kind):
        (found,) = (d for d in self.result()["deviations"] if d["kind"] == kind)
        return found

    def statuses(self):
        return {name: verdict["status"] for name, verdict in self.result()["verdicts"].items()}

    def events(self):
        return [json.loads(line)["event"]["type"] for line in self.ledger.read_text().splitlines()]

    def snapshot(self):
        return {p: p.is_file() and p.read_bytes() for p in self.root.rglob("*")}

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        command = ["git", *identity, "-c", "commit.gpgsign=false", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Save the study")
        return self.git("rev-parse", "HEAD")
