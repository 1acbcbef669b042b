"""Times the product beside its peers, in turns, so that both meet the same machine."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

BEFOREHAND = sys.executable, "-m", "beforehand"
PEER = "Transformers + PEFT"
SAME_KERNEL = "with Beforehand's kernel"
"""The name of a peer whose frozen linear layers multiply as the product's do."""
LONG = 20
"""A side that takes more seconds than this is printed as it ends, in case a later one fails."""


@dataclass(frozen=True)
class Race:
    """One row of the benchmark. A ratio is a peer's median time over the product's."""

    work: str
    target: float | None
    seconds: Mapping[str, Sequence[float]]
    """Each round's time on the clock, for the product and each peer."""
    processor_seconds: Mapping[str, Sequence[float]]
    """The same in user and system time, over every thread and every child that has ended."""
    agreed: bool
    agreement: str
    notes: Mapping[str, float | str] = field(default_factory=dict)

    def median(self) -> float:
        return statistics.median(self.seconds["product"])

    def row(self) -> dict[str, object]:
        """Sides that disagree may have done different work, so they get no ratio."""
        clocks = {"ratios": self.seconds, "processor_ratios": self.processor_seconds}
        return asdict(self) | {name: _ratios(each) for name, each in clocks.items() if self.agreed}


def _ratios(seconds: Mapping[str, Sequence[float]]) -> dict[str, float]:
    medians = {side: statistics.median(rounds) for side, rounds in seconds.items()}
    ours = medians.pop("product")
    return {peer: round(theirs / ours, 2) for peer, theirs in medians.items()}


@dataclass(frozen=True)
class Figure:
    """A row that is no race, such as a peak of memory. Its target is an upper limit."""

    work: str
    target: float
    value: float

    def row(self) -> dict[str, object]:
        return asdict(self)


def race(
    work: str,
    *,
    target: float | None,
    product: Callable[[], object],
    peers: Mapping[str, Callable[[], object]],
    agree: Callable[[object, object], str],
    rounds: int = 3,
) -> Race:
    """Run each side once a round, and keep the times.

    `agree(ours, theirs)` gets the first round's values. It raises an `AssertionError` if they
    differ, and otherwise says how near they are.
    """
    sides = {"product": product, **peers}
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    processor: dict[str, list[float]] = {name: [] for name in sides}
    agreed, agreement = True, []
    for _ in range(rounds):
        values = {}
        for name, side in sides.items():
            start, used = time.perf_counter(), processor_seconds()
            values[name] = side()
            seconds[name].append(round(time.perf_counter() - start, 4))
            processor[name].append(round(processor_seconds() - used, 4))
            if seconds[name][-1] > LONG:
                took = f"{seconds[name][-1]:.1f} s, {processor[name][-1]:.1f} processor seconds"
                print(f"{work}: {name} took {took}", file=sys.stderr, flush=True)
        for peer in () if agreement else peers:
            try:
                agreement.append(agree(values["product"], values[peer]))
            except AssertionError as error:
                agreed = False
                agreement.append(f"{peer} disagrees: {' '.join(str(error).split())}")
    return Race(work, target, seconds, processor, agreed, "; ".join(agreement))


def processor_seconds() -> float:
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in used)


def near(ours, theirs, tolerance: float, what: str) -> str:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)
    return f"{what} within {np.abs(np.subtract(ours, theirs)).max():.0e}"


def call(*command: object) -> float:
    """Run a command to its end, and return its peak memory in GB.

    That counts the memory of this process at the time, so measure it before importing torch.
    """
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*map(str, command)], stdout=log, stderr=log) as child,
    ):
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        assert child.returncode == 0, log.read()
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def printed_by(*command: object) -> str:
    """Run a command to its end, and return its standard output."""
    ended = subprocess.run([*map(str, command)], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def has_lmertest() -> bool:
    probe = ["Rscript", "-e", "library(lmerTest)"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode
    )


def freeze_and_run(workspace: Path, registration: str) -> float:
    """Take a study to its report by the command line. Returns the peak memory of `run`, in GB."""
    (workspace / "prereg").mkdir(parents=True)
    (workspace / "prereg" / "study.md").write_text(registration, encoding="utf-8")
    call(*BEFOREHAND, "freeze", "study", "--workspace", workspace)
    return call(*BEFOREHAND, "run", "study", "--workspace", workspace)
