"""A study's own scripts, and who may run them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from beforehand.contract import Contract
from beforehand.errors import Refusal
from beforehand.ledger.git import came_by_git
from beforehand.ledger.paths import StudyPaths, setup_of
from beforehand.ledger.record import Record
from beforehand.ledger.setup import Setup
from beforehand.scripts import Script, allow, drafting, is_allowed
from beforehand.study.setups import working_contract
from beforehand.text import printable_lines


def scripts_of(setup: Setup) -> list[Script]:
    """Those of the analysis, and any that an experiment pinned."""
    pinned = setup.pins.get("scripts")
    texts = [*setup.contract.scripts.items(), *(pinned.items() if isinstance(pinned, dict) else ())]
    return [Script(name, str(source)) for name, source in texts]


def as_author(paths: StudyPaths, draft: Contract | Setup) -> AbstractContextManager[None]:
    """Let a command that tries a draft out run its scripts.

    They need consent once the study is frozen, or if git brought them from elsewhere.
    """
    scripts = scripts_of(draft if isinstance(draft, Setup) else Setup(contract=draft))
    files = [paths.shown(paths.registration), *(script.name for script in scripts)]
    if not scripts or came_by_git(paths.workspace, files):
        return drafting(())
    record = Record(paths, git=False)
    return drafting(() if record.history.versions or record.breaks else scripts)


def new_scripts(record: Record, setup: Setup) -> list[Script]:
    """A setup's scripts whose text no earlier version has."""
    earlier = {script.digest for each in _frozen(record) for script in scripts_of(each)}
    return [script for script in scripts_of(setup) if script.digest not in earlier]


def _frozen(record: Record) -> list[Setup]:
    setups = (record.setup(setup_of(each.event.version)) for each in record.history.versions)
    return [setup for setup in setups if setup]


def allow_scripts(record: Record, confirm: Callable[[str], bool] | None) -> tuple[Script, ...]:
    """Allow every frozen version of each script, and the files as they now stand."""
    setups = _frozen(record)
    try:
        setups.append(Setup(contract=working_contract(record.paths)))
    except Refusal:
        if not setups:
            raise
    scripts = tuple(dict.fromkeys(script for setup in setups for script in scripts_of(setup)))
    if not scripts:
        raise Refusal(f'"{record.paths.name}" has no script, so there is nothing to allow')
    texts = "".join(f"{_listing(script)}\n\n" for script in scripts if not is_allowed(script))
    question = printable_lines(f"{texts}This code will be able to do whatever you can.")
    if texts and confirm and not confirm(question):
        raise Refusal("nothing was allowed")
    for script in scripts:
        allow(script)
    return scripts


def _listing(script: Script) -> str:
    lines = "".join(f"\n  {line}" for line in script.source.splitlines())
    return f"{script.name}, with the digest {script.digest[:16]}:{lines}"
