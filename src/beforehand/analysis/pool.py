"""Shares analyses among the machine's cores, once there are enough of them to be worth it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from math import ceil
from time import perf_counter
from typing import TypeVar

from beforehand.calls import Caller, called_from, caller
from beforehand.scripts import Script, drafting, is_allowed
from beforehand.stats.models.penalised import one_thread

T = TypeVar("T")
R = TypeVar("R")

_WORTH_STARTING, _WORTH_SENDING, _SECONDS_A_BATCH = 4.0, 0.5, 2.0


class Pool:
    """Begins in this process, and starts others when the work so far and to come repays that.

    BLAS has one thread wherever a task runs, so no digit depends on the number of processes.
    """

    def __init__(self) -> None:
        self._seconds = 0.0

    def map(
        self,
        work: Callable[[T], R],
        tasks: Sequence[T],
        *,
        scripts: Iterable[Script] = (),
        most_processes: int | None = None,
    ) -> Iterator[R]:
        """Each task's result, in order. A batch of neighbouring tasks gets its own copy of `work`.

        Of the `scripts`, another process may run those that this one may.
        """
        timed = 0.0
        for done, task in enumerate(tasks):
            if done > 1:  # the first task is not timed, since it also pays for imports
                left = tasks[done:]
                seconds = len(left) * timed / (done - 1)
                is_long = seconds >= max(_WORTH_STARTING - self._seconds, _WORTH_SENDING)
                if is_long and (count := min(_cores(), len(left), most_processes or len(left))) > 1:
                    self._seconds += seconds
                    yield from _shared(work, left, [*filter(is_allowed, scripts)], count, seconds)
                    return
            start = perf_counter()
            (result,) = _batch(work, [task], (), caller())
            took = perf_counter() - start
            timed, self._seconds = timed + took * bool(done), self._seconds + took
            yield result


def _cores() -> int:
    from joblib import cpu_count  # short work need not load it

    return int(cpu_count())


def _shared(
    work: Callable[[T], R],
    tasks: Sequence[T],
    allowed: Sequence[Script],
    processes: int,
    seconds: float,
) -> Iterator[R]:
    from joblib import Parallel, delayed

    batches = min(processes * max(ceil(seconds / processes / _SECONDS_A_BATCH), 1), len(tasks))
    ends = pairwise(at * len(tasks) // batches for at in range(batches + 1))
    with _safe_path():
        for results in Parallel(processes, return_as="generator", max_nbytes=None)(
            delayed(_batch)(work, tasks[start:stop], allowed, caller()) for start, stop in ends
        ):
            yield from results


def _batch(
    work: Callable[[T], R], tasks: Sequence[T], allowed: Sequence[Script], who: Caller
) -> list[R]:
    with called_from(who), drafting(allowed), one_thread():
        return [work(task) for task in tasks]


@contextmanager
def _safe_path() -> Iterator[None]:
    """A new Python would import from the current folder, which may be someone else's study."""
    before = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = before
