"""What the verbs return, where that is not a whole result."""

from pathlib import Path

from beforehand.analysis.results import Analysis, Status
from beforehand.audit.results import Deviation, Evidence, SoftwareCorrection, Stamp
from beforehand.values import Value


class Freezing(Value):
    study: str
    version: int
    digest: str
    """SHA-256 of the text."""
    after_data: bool
    with_power: bool
    with_calibration: bool = False
    runs: bool
    """Whether the contract has an experiment to run."""
    stamp: Stamp | None = None


class Pilot(Analysis):
    """A pilot's estimates and gates. It has no verdicts."""

    attempt: str


class Labelling(Value):
    table: str
    column: str
    drawn: int
    """The rows in the gold subset."""
    recorded: int
    changed: int
    """How many of the labels that were recorded replaced another."""
    unlabelled: int
    """The rows that still have no label."""
    sheet: Path | None
    """The file to fill in, if one was written."""
    pilot: bool = False


class Correction(Value):
    attempt: str
    table: str
    rows: int
    """How many were replaced: none if they were all held so already."""
    cells: tuple[str, ...] = ()
    """Each cell that changed, in words."""
    after_look: bool
    """Whether results had been seen, which makes a mend a deviation."""


class Retraction(Value):
    rows: int
    attempts: tuple[str, ...]
    after_look: bool
    pilot: bool = False
    superseded: bool = False
    """Whether one of the attempts was superseded, and so is still read as it then stood."""


class Erasure(Value):
    rows: dict[str, int]
    """How many each attempt or pilot lost."""
    stand_in: str
    """What now stands wherever a text named the unit."""
    namesakes: tuple[str, ...]
    """The attempts or pilots in which the id is someone else's, and stays."""
    rewritten: tuple[str, ...]
    deleted: tuple[str, ...]
    """Reports, exports, bundles, posteriors, grades and jobs' own files."""
    redacted_events: int
    remaining: tuple[str, ...]
    """Files in which the id can still be found, and that could not safely be changed."""
    copies: tuple[str, ...]
    """Your own files in the workspace, and other studies', that name the unit or gave its rows."""
    commits: int
    """How many git commits changed the study's data, and so may still hold the unit."""
    after_look: bool


class Merge(Value):
    study: str
    events: int
    joined: bool
    """Whether the ledger needed it. If not, only the reports were put right."""
    renamed: dict[str, str] = {}
    """The paths, attempts and versions that both clones used, and the later use's new name."""
    next: str = ""
    """The command to run next, as `status` gives it."""


class PlannedJob(Value):
    name: str
    tables: tuple[str, ...]
    stage: str | None
    tokens: int | None
    memory_bytes: int | None
    seconds: float | None = None
    """An estimate, for this machine."""


class Verification(Value):
    study: str
    problems: tuple[str, ...]
    notes: tuple[str, ...] = ()
    """What could not be checked, and each mend or withdrawal that is no deviation."""
    events: int
    files: int
    absent_files: int
    """Weights and posteriors that this copy lacks, and that could not be checked."""
    compared: bool
    """Whether there was an up-to-date result to compare the recomputed one with."""
    verdicts: dict[str, Status]
    """Recomputed. Empty until the results have been seen, so that verifying is never a look."""
    untested: tuple[str, ...] = ()
    """The verdicts whose stage was not run, or whose turn in a sequence did not come."""
    software_corrections: tuple[SoftwareCorrection, ...]
    deviations: tuple[Deviation, ...]
    evidence: Evidence

    @property
    def sound(self) -> bool:
        return not self.problems
