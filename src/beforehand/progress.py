"""Progress and notes, always on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, RLock, Thread
from time import monotonic

_SECONDS_BETWEEN_LOG_LINES = 20
_LOCK = RLock()
_open_bars: list[str] = []
_last_said = monotonic()


def note(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print(message, file=sys.stderr, flush=True)
    _mark_as_said()


@contextmanager
def progress(label: str, total: float, delay: float = 0) -> Iterator[Callable[[float], object]]:
    """Show a bar with the time left, after `delay` seconds. Yields a function that advances it."""
    from tqdm import tqdm

    tqdm.set_lock(_LOCK)  # its own may start a Python that imports from the current folder
    with tqdm(
        desc=label,
        total=total,
        delay=delay,
        mininterval=0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES,
        maxinterval=_SECONDS_BETWEEN_LOG_LINES,
        bar_format="{desc} {percentage:3.0f}%|{bar:24}| {elapsed} spent, {remaining} left",
    ) as bar:
        _open_bars.append(label)
        shown_from = monotonic() + delay
        try:
            yield bar.update
        finally:
            _open_bars.remove(label)
            if monotonic() >= shown_from:
                _mark_as_said()


@contextmanager
def never_silent(patience: float = 5) -> Iterator[None]:
    """Tell a terminal that work goes on, after so many seconds with no note or bar.

    This covers work whose length is not known. Each further reminder waits twice as long.
    """
    ended, start = Event(), monotonic()

    def remind(wait: float) -> None:
        while not ended.wait(patience / 10):
            if not _open_bars and monotonic() - max(start, _last_said) > wait:
                note(f"Still working, after {monotonic() - start:.0f} seconds…")
                wait *= 2

    watcher = Thread(target=remind, args=[patience], daemon=True)
    if sys.stderr.isatty():
        watcher.start()
    try:
        yield
    finally:
        ended.set()
        if watcher.is_alive():
            watcher.join()


def _mark_as_said() -> None:
    global _last_said
    _last_said = monotonic()
