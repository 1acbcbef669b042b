"""`withdraw` and `supersede`: setting aside a verdict or an attempt."""

from __future__ import annotations

from beforehand.contract import resolve
from beforehand.errors import Refusal, suggest
from beforehand.ledger.events import Superseded, Withdrawn
from beforehand.ledger.paths import setup_of
from beforehand.ledger.writer import Writer
from beforehand.study.setups import last_frozen


def withdraw(writer: Writer, verdict: str, reason: str) -> str:
    """Record that the author no longer stands by a verdict, and give its registered name."""
    last_frozen(writer)
    setups = (writer.sound_setup(setup_of(v.event.version)) for v in writer.history.versions)
    known = {name.casefold(): name for s in setups for name in resolve(s.contract).verdicts}
    if not (name := known.get(verdict.strip().casefold())):
        raise Refusal(f'there is no verdict "{verdict}"; {suggest(verdict, known.values())}')
    if not writer.history.real_attempts:
        raise Refusal("there are no data yet, so remove the verdict from the file, and `amend`")
    if any(dated.event.verdict == name for dated in writer.history.of(Withdrawn)):
        raise Refusal(f'the verdict "{name}" is withdrawn already')
    writer.append(Withdrawn(verdict=name, reason=reason))
    return name


def supersede(writer: Writer, attempt: str, reason: str) -> str:
    """Record that the author no longer stands by an attempt, and give its name."""
    name = attempt.strip().lower()
    name = f"attempt-{name}" if name.isdigit() else name
    if name not in (known := [each.name for each in writer.history.real_attempts]):
        raise Refusal(f'there is no attempt "{attempt}"; there are {", ".join(known) or "none"}')
    if writer.history.attempts[name].set_aside:
        raise Refusal(f"{name} is superseded already")
    writer.append(Superseded(attempt=name, reason=reason))
    return name
