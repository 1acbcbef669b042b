"""The setup: what `freeze` stores beside the text, and what a run stores as it starts."""

from collections.abc import Collection
from typing import Any, Literal

from pydantic import Field, JsonValue

from beforehand.contract import Contract
from beforehand.contract.sections import is_empty
from beforehand.values import Value

_ABSENT = object()


class Setup(Value):
    """A contract, with the revisions and code that its experiment pinned."""

    format: Literal[1] = 1
    contract: Contract
    pins: dict[str, JsonValue] = {}
    code: dict[str, str] = {}
    """The digest of each file of the code that makes the data. `./` marks the workspace's own."""
    workspace: dict[str, str] = {}
    """For a `command`, a short digest of each file at freezing, by the digest of its name."""
    rubrics: dict[str, str] = Field(default={}, exclude_if=is_empty)
    """By table, the rubric of the judge that labels its gold subset."""
    libraries: dict[str, dict[str, str]] = Field(default={}, exclude_if=is_empty)
    """By a script's digest, the versions of its language and of the packages that it loaded."""
    power: dict[str, JsonValue] | None = None
    calibration: dict[str, JsonValue] | None = Field(default=None, exclude_if=is_empty)
    """What `preview` measured of this very contract."""
    accepted: tuple[dict[str, JsonValue], ...] = Field(default=(), exclude_if=is_empty)
    """The findings of `check` that the contract accepts."""

    def amended(
        self, edited: Contract, unedited: Contract | None, added: Collection[str] = ()
    ) -> Contract:
        """The contract of an edited text, with each setting that was not edited as it was frozen.

        A later release may have other defaults. `unedited` is this release's parse of the frozen
        text, if it can parse it, so whatever differs from that is the author's doing. So are the
        `added` places, such as `interval.method`, even if they only write out today's default.
        """
        kept: Contract = _kept(self.contract, unedited, edited, added, "")
        return kept

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


def predates_public_ids(contract: Contract) -> bool:
    """Whether it was frozen before our own experiments' tables said that their ids are public.

    This list is history, and never grows.
    """
    ours = contract.run and contract.run.experiment in ("evaluate", "implant", "injection")
    return bool(ours) and not any(spec.public_ids for spec in contract.tables.values())


def _kept(frozen: Any, unedited: Any, edited: Any, added: Collection[str], place: str) -> Any:
    def inner(name: str, *values: Any) -> Any:
        old, before, now = values
        return _kept(old, before, now, added, f"{place}.{name}".lstrip("."))

    if isinstance(edited, Value) and isinstance(frozen, type(edited)):
        # With no parse to compare with, only what the text leaves to a default counts as unedited.
        defaults = {name: value for name, value in edited if name not in edited.model_fields_set}
        before = dict(unedited) if isinstance(unedited, Value) else defaults
        update = {n: inner(n, getattr(frozen, n), before.get(n, _ABSENT), v) for n, v in edited}
        return edited.model_copy(update=update)
    if isinstance(edited, dict) and isinstance(frozen, dict):
        before = unedited if isinstance(unedited, dict) else {}
        kept = {}
        for key, value in edited.items():
            if key in frozen:
                kept[key] = inner(key, frozen[key], before.get(key, _ABSENT), value)
            elif before.get(key, _ABSENT) != value or f"{place}.{key}" in added:
                kept[key] = value
        return kept
    return frozen if edited == unedited and place not in added else edited
