"""Where a study's files lie in a workspace, and the registration as it stands there."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from beforehand.calls import call
from beforehand.errors import Refusal, suggest

_NAME = re.compile(r"\w([\w.-]{0,98}\w)?")
PENDING = ".pending"
_LEDGER_SUFFIX = ".ledger.jsonl"


def stays_inside(path: str) -> bool:
    """Whether a relative path with `/` between its parts stays in its folder, on any system."""
    return not re.search(r"[\\:\0]", path) and not {"", ".", ".."} & set(path.split("/"))


def _stored_path(path: str) -> str:
    if not (stays_inside(path) and path.startswith(("frozen/", "data/"))):
        raise ValueError("a recorded path starts with frozen/ or data/, and stays there")
    return path


Stored = Annotated[str, AfterValidator(_stored_path)]
"""A recorded file, as `frozen/v1.md` or `data/attempt-1/table.csv`: true wherever a study moves."""


@dataclass(frozen=True)
class StudyPaths:
    workspace: Path
    name: str

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise Refusal(
                f'"{self.name}" cannot name a study; use letters, digits, - and _, '
                "as in sleep for prereg/sleep.md"
            )

    @property
    def registration(self) -> Path:
        return self.workspace / "prereg" / f"{self.name}.md"

    @property
    def ledger(self) -> Path:
        return self.workspace / "prereg" / f"{self.name}{_LEDGER_SUFFIX}"

    @property
    def frozen(self) -> Path:
        return self.workspace / "prereg" / f"{self.name}.frozen"

    @property
    def head(self) -> Path:
        """Holds the hash of the ledger's last event, so that cutting the ledger short shows."""
        return self.frozen / "head"

    @property
    def data(self) -> Path:
        return self.workspace / "data" / self.name

    @property
    def private(self) -> Path:
        """Holds what is neither committed nor bundled, such as a script's unregistered columns."""
        return self.workspace / ".beforehand" / self.name

    @property
    def erased_ids(self) -> Path:
        """Lets this clone recognise erased ids. It is neither committed nor bundled."""
        return self.private.with_name(f"{self.name}.erased.json")

    @property
    def reports(self) -> Path:
        return self.workspace / "reports" / self.name

    @property
    def result(self) -> Path:
        return self.reports / "result.json"

    @property
    def reproduction(self) -> Path:
        """The folder of the analysed rows, and of the R script that reads them."""
        return self.reports / "reproduce"

    @property
    def earlier_results(self) -> Path:
        return self.reports / "earlier-results.json"

    @property
    def power(self) -> Path:
        return self.reports / "power.json"

    def path(self, stored: str) -> Path:
        root, _, rest = stored.partition("/")
        return (self.frozen if root == "frozen" else self.data) / rest

    def pending(self, stored: str) -> Path:
        """Where a file waits until the event that records it is safely written."""
        root, _, rest = stored.partition("/")
        return self.path(f"{root}/{PENDING}/{rest}")

    def contains(self, path: Path) -> bool:
        """Whether a file is really in the study's own folders, with no link leading out of them."""
        folders = (self.frozen, self.data, self.reports, self.private)
        return any(path.parent.resolve().is_relative_to(folder.resolve()) for folder in folders)

    def shown(self, path: Path) -> str:
        """A path as messages give it: from the workspace, if it is inside."""
        inside = path.is_relative_to(self.workspace)
        return (path.relative_to(self.workspace) if inside else path).as_posix()


def study_names(workspace: Path) -> list[str]:
    """The studies that have a registration or a ledger in a workspace."""
    names = {
        path.name.removesuffix(suffix)
        for suffix in (".md", _LEDGER_SUFFIX)
        for path in workspace.glob(f"prereg/*{suffix}")
    }
    return sorted(name for name in names if _NAME.fullmatch(name) and name != "README")


def text_of(version: int) -> str:
    return f"frozen/v{version}.md"


def setup_of(version: int) -> str:
    return f"frozen/v{version}.json"


def setup_used_by(attempt: str) -> str:
    return f"data/{attempt}/setup.json"


def read_registration(paths: StudyPaths) -> bytes:
    if not paths.registration.is_file():
        others = [name for name in study_names(paths.workspace) if name != paths.name]
        hint = f"{suggest(paths.name, others)} Or " if others else ""
        raise Refusal(
            f"there is no {paths.shown(paths.registration)} in {paths.workspace}; "
            f"{hint}start one with: {call('new', paths.name)}"
        )
    return paths.registration.read_bytes()


def as_text(content: bytes, paths: StudyPaths) -> str:
    """A registration's text, with LF ending each line."""
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        shown = paths.shown(paths.registration)
        raise Refusal(f"{shown} is not UTF-8 text; save it again as UTF-8") from None


def registration_text(paths: StudyPaths) -> str:
    return as_text(read_registration(paths), paths)


def edited_since(frozen_text: str, paths: StudyPaths) -> bool:
    """Whether the file differs from a frozen text in more than how its lines and it end."""
    try:
        return registration_text(paths).rstrip() != frozen_text.rstrip()
    except Refusal:
        return True
