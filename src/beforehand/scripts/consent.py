"""Which scripts this user has agreed to run. That is kept apart from every workspace."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from beforehand.calls import Blank, call
from beforehand.errors import Refusal
from beforehand.scripts.script import Script

_drafts: ContextVar[frozenset[str]] = ContextVar("drafts", default=frozenset())


class NotAllowed(Refusal):
    """A script would have to run, and this user has neither frozen nor allowed it."""

    def __init__(self, script: Script) -> None:
        super().__init__(
            f"{script.name} has to run for this, and you have not allowed it as it now stands. It "
            f"can do whatever you can, so read it first. Then run: {call('allow', Blank.NAME)}"
        )


def _receipt(script: Script) -> Path:
    from platformdirs import user_config_path

    folder = os.environ.get("BEFOREHAND_CONFIG") or user_config_path("beforehand", appauthor=False)
    return Path(folder, "allowed-scripts", script.digest)


def allow(script: Script) -> None:
    """Let this very text run from now on."""
    path = _receipt(script)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{script.name}\n", "utf-8")


def is_allowed(script: Script) -> bool:
    return script.digest in _drafts.get() or _receipt(script).is_file()


def require_allowed(script: Script) -> None:
    if not is_allowed(script):
        raise NotAllowed(script)


@contextmanager
def drafting(scripts: Iterable[Script]) -> Iterator[None]:
    """Let an author's command run the scripts that it would freeze, and remember nothing."""
    token = _drafts.set(_drafts.get() | {script.digest for script in scripts})
    try:
        yield
    finally:
        _drafts.reset(token)
