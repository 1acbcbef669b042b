"""`erase`: removing one unit from everything that a study stores."""

from __future__ import annotations

import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import dropwhile, groupby, product
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np
from pandas import DataFrame, Series

from beforehand.analysis.gold_labels import ID, GoldSubset
from beforehand.audit.deviations import find_deviations
from beforehand.calls import argument
from beforehand.contract import Contract, resolve
from beforehand.digests import digest_file, digest_json
from beforehand.errors import Refusal
from beforehand.files import replacing, write_whole
from beforehand.ledger.chain import Line, redact
from beforehand.ledger.erased_ids import Mentions, canonical, is_word
from beforehand.ledger.events import Erased, Explained, Looked, Recorded, Sampled, is_pilot
from beforehand.ledger.git import git
from beforehand.ledger.paths import text_of
from beforehand.ledger.setup import Setup
from beforehand.ledger.writer import Writer
from beforehand.study.mend.contents import (
    FIELDS_WITH_TEXT,
    FROZEN_TEXT,
    INPUT_TABLE,
    Contents,
    find_unit,
    spellings,
)
from beforehand.study.mend.copies import names_unit, other_copies, remove_outputs, rewrite_sheets
from beforehand.study.outcomes import Erasure
from beforehand.study.review.result import open_study
from beforehand.tables import importing, storage
from beforehand.tables.groups import Mask
from beforehand.tables.readers import formats
from beforehand.tables.readers.sheet import normalise

_IN_A_JOB = re.compile(r"data/[^/]+/jobs/(?P<job>[^/]+)/(?P<inputs>inputs/)?.+")
_NO_DIGEST = "0" * 64


def erase(
    writer: Writer,
    unit: str,
    reason: str,
    *,
    table: str | None,
    pilot: bool,
    confirm: Callable[[str], bool] | None,
) -> Erasure:
    """Remove a unit's rows, whatever was derived from them, and every mention of its id."""
    contents = Contents(writer)
    column, spelt = find_unit(contents, unit, table)
    holders = contents.holders(spelt, column)
    if not contents.erased.among([spelt], column, pilot=pilot):
        if pilot and not any(each.pilot for each in holders):
            raise Refusal(
                f'no pilot has "{unit}" as its {column}; for the study, drop '
                f"{argument('pilot', True)}"
            )
        pilot |= all(each.pilot for each in holders)
    eraser = Eraser(contents, spelt, column, pilot=pilot)
    whose = " and ".join(each.name for each in holders if each.name not in eraser.namesakes)
    if confirm and not confirm(
        f'This deletes the {column} "{spelt}"{f" of {whose}" * bool(whose)} for good, with the '
        "files derived from it."
    ):
        raise Refusal("nothing was erased")
    return eraser.erase(reason)


def erase_again(writer: Writer) -> None:
    """Remove erased units that a run or another clone has brought back."""
    if not writer.history.erasures:
        return
    contents = Contents(writer)
    (ids := contents.erased).warn_of_unknown()
    back = [*ids.among(ids.named_in(list(contents.texts())), pilot=False).items()]
    for column, pilot in product({each.column for each in writer.history.erasures}, (False, True)):
        back += ids.among(contents.ids(column), column, pilot=pilot).items()
    for unit, erased in {e.unit: (unit, e) for unit, e in back}.values():
        eraser = Eraser(Contents(writer), unit, erased.column, pilot=erased.scope == "pilot")
        eraser.erase(erased.reason, listing=False)
    history = writer.history
    last = history.events_of(Erased)[-1]
    # Another clone may have drawn a posterior from the unit's rows meanwhile.
    samples = (s for s in history.events_of(Sampled) if last.place not in history.known_at(s.place))
    if drawn := tuple(path for s in samples for path in s.event.files if path in history.files):
        fields = {"attempts": {}, "rows": {}, "lines": (), "removed": drawn}
        writer.append(last.event.model_copy(update=fields))


class Eraser:
    """One unit's erasure. The files and lines are prepared first, and replaced in one step."""

    def __init__(self, contents: Contents, unit: str, column: str, *, pilot: bool) -> None:
        self._contents, self._writer, self._paths = contents, contents.writer, contents.writer.paths
        self._unit, self._column, ids = unit, column, contents.erased
        earlier = ids.among([unit], column, pilot=pilot).get(unit)
        both = earlier is not None and earlier.scope == "both"
        self.namesakes = [] if both else contents.namesakes(unit, column, pilot=pilot)
        """The attempts or pilots in which the id is someone else's."""
        crosses = any(each.pilot != pilot for each in contents.holders(unit, column))
        self._scope: Literal["study", "pilot", "both"] = (
            "both" if both or (crosses and not self.namesakes) else "pilot" if pilot else "study"
        )
        self._label = earlier.unit if earlier else secrets.token_hex(16)
        self._exact = ids.is_exact(unit) if earlier else contents.has_lookalikes(unit, column)
        """Whether another spelling of the id is another unit's."""
        others = contents.ids(column) - {unit}
        if not self._exact:
            others -= set(spellings(unit, Series(list(others), dtype="str")))
        self._others = others
        named = partial(Mentions, unit, column, ids.stand_in(self._label), others)
        self._anywhere = named(ordinary=False)
        first = self._writer.text(text_of(1)) or ""  # it was written before anyone took part
        self._in_plan = is_word(unit.lower()) and self._anywhere.found_in(first)
        self._ordinary = is_word(unit) or self._in_plan
        self._mentions = named(ordinary=self._ordinary)
        self._rewords = not (pilot and self.namesakes)
        """Whether the id means this unit in the registration and in the ledger."""
        self._dropped: dict[str, Mask] = {}
        """For each table that had rows of the unit, which they were."""
        self._searched: set[str] = set()
        self._rewritten: list[str] = []
        self._means_something_else = False

    def erase(self, reason: str, *, listing: bool = True) -> Erasure:
        """Erase the unit. With `listing`, also search the workspace for what still names it."""
        writer, history, paths = self._writer, self._writer.history, self._paths
        for stored in filter(self._may_hold_unit, self._contents.tables):
            self._rewrite_table(stored)
        registration = self._rewrite_registration() if self._rewords else None
        derived = list(filter(self._may_hold_unit, self._derived_files()))
        named = {
            stored for stored in derived if self._anywhere.found_in(PurePosixPath(stored).name)
        }
        named |= set(filter(self._mentions.found_in, derived))
        lost, left = self._counts()
        digests = history.files | {s: digest_file(paths.pending(s)) for s in self._rewritten}
        digests |= dict.fromkeys(derived, _NO_DIGEST)
        lines = [self._redacted(place, digests, named) for place in range(len(writer.lines))]
        redacted = [new for old, new in zip(writer.lines, lines, strict=True) if new is not old]

        deleted, edited = remove_outputs(paths) if self._rewritten or redacted else ([], [])
        deleted += (*self._delete_unrecorded(), *map(paths.path, derived))
        changed = [paths.path(stored) for stored in self._rewritten]
        if self._dropped and self._row_ids:
            changed += rewrite_sheets(paths.workspace, self._row_ids, self._mentions.removed_from)
        if self._rewritten or derived or redacted:
            ids = self._contents.erased
            ids.remember(self._unit, self._label, exact=self._exact, ordinary=self._ordinary)
            own = self._mentions if self._in_plan else self._anywhere
            event = Erased(
                reason=ids.removed_from(own.removed_from(reason)),
                column=self._column,
                unit=self._label,
                scope=self._scope,
                attempts=lost,
                rows=left,
                removed=tuple(stored for stored in derived if stored not in named),
                lines=tuple(digest_json(line.fields) for line in redacted),
            )
            writer.rewrite(lines, event)
        if registration is not None:
            write_whole(paths.registration, registration)
            changed.append(paths.registration)
        for stored in named:
            self._delete(paths.path(stored))
        commits = git(paths.workspace, "rev-list", "--all", "--", paths.shown(paths.data))
        remaining = dict.fromkeys([*self._remaining(), *edited] if listing else ())
        copies = other_copies(paths, self._anywhere, self._was_source) if listing else ()
        return Erasure(
            rows=dict(lost),
            stand_in=self._mentions.stand_in,
            namesakes=tuple(self.namesakes),
            rewritten=tuple(map(paths.shown, changed)),
            deleted=tuple(map(paths.shown, deleted)),
            redacted_events=len(redacted),
            remaining=tuple(map(paths.shown, remaining)),
            copies=tuple(paths.shown(path) for path in copies if path not in remaining),
            commits=len(commits.split()),
            after_look=history.ever_seen and not all(map(is_pilot, lost)),
        )

    def _may_hold_unit(self, path: str) -> bool:
        """Whether a file is neither a namesake's nor, for a pilot's unit, made from the study's."""
        of_study = self._scope == "pilot" and path.startswith(("data/posteriors/", "data/outputs/"))
        return not of_study and set(self.namesakes).isdisjoint(path.split("/"))

    @cached_property
    def _row_ids(self) -> set[str]:
        """The ids that the unit's rows have on a sheet of gold labels."""
        plans = (t for c in self._contents.contracts for t in resolve(c).tables.values())
        found: set[str] = set()
        for plan, stored in product([p for p in plans if p.spec.gold], self._dropped):
            with suppress(Refusal):
                rows = storage.load(self._writer.path(stored), plan.spec)[self._dropped[stored]]
                found.update(GoldSubset.of(self._writer, rows, plan).rows.index)
        return found

    def _rewrite_table(self, stored: str) -> None:
        frame = self._contents.frame(stored)
        if INPUT_TABLE.fullmatch(stored) and self._column not in frame:
            return  # its rows cannot be told apart, so it goes with the derived files
        theirs = ~frame[ID].isin(self._row_ids) if self.namesakes and ID in frame else False
        left, rows = self._without_unit(frame, np.asarray(theirs))
        self._searched.add(stored)
        if rows.any():
            self._dropped[stored] = rows
        if left is not None:
            storage.write(left, self._stage(stored))

    def _without_unit(
        self, frame: DataFrame, spared: Mask | bool = False
    ) -> tuple[DataFrame | None, Mask]:
        """Drop the unit's rows, and its id from those other cells that no rule reads.

        Gives what is left, or None if nothing changed, and which rows were the unit's.
        """
        # A pilot may date from when the column had another name.
        anywhere = list(frame.columns) if self._mentions.distinctive else []
        rows = np.zeros(len(frame), dtype=bool)
        for name in (
            [self._column] if self._column in frame else set(anywhere) - self._contents.analysed
        ):
            ids = [self._unit] if self._exact else spellings(self._unit, frame[name])
            rows |= frame[name].isin(ids).to_numpy() & np.logical_not(spared)
        frame, changed = frame[~rows], bool(rows.any())
        for name in set(anywhere) - {self._column}:
            cells = frame[name]
            near = cells[cells.str.contains(self._mentions.core, case=False, na=False)].unique()
            naming = {c: self._mentions.removed_from(c) for c in near if self._mentions.found_in(c)}
            if naming and name in self._contents.analysed:
                self._means_something_else = True
            elif naming:
                frame, changed = frame.assign(**{name: cells.replace(naming)}), True
        return frame if changed else None, rows

    def _rewrite_registration(self) -> bytes | None:
        """Stage the frozen files that name the unit, and give the working file's new content.

        They are all left alone if that would change more of the analysis than who is excluded.
        """
        setups = {}
        for stored, setup in self._contents.setups.items():
            old = setup.model_dump(mode="json", exclude_unset=True)
            if (new := self._mentions.removed_from(old)) != old:
                try:
                    setups[stored] = Setup.model_validate(new)
                    resolve(setups[stored].contract)
                except (ValueError, Refusal):
                    return None
                same = _rules(setups[stored].contract, self._column) == _rules(
                    setup.contract, self._column
                )
                if self._means_something_else or self._scope == "pilot" or not same:
                    return None
        for stored, setup in setups.items():
            self._stage(stored).write_text(
                setup.model_dump_json(indent=1, exclude_unset=True), "utf-8"
            )
        for stored in filter(FROZEN_TEXT.fullmatch, self._contents.files):
            if (content := self._reworded(self._writer.path(stored))) is not None:
                self._stage(stored).write_bytes(content)
        return self._reworded(self._paths.registration)

    def _reworded(self, path: Path) -> bytes | None:
        text = path.read_bytes().decode(errors="surrogateescape") if path.is_file() else ""
        new: str = self._mentions.removed_from(text)
        return None if new == text else new.encode(errors="surrogateescape")

    def _derived_files(self) -> Iterator[str]:
        """Recorded files, other than tables, that may hold the unit's values without its id."""
        jobs = {match["job"] for match in map(_IN_A_JOB.fullmatch, self._dropped) if match}
        kept, weights = {*self._searched, *self._contents.setups}, self._writer.history.dispensable
        for stored in self._contents.files:
            if stored in kept or stored.startswith("frozen/") or stored.endswith(".safetensors"):
                continue
            if match := _IN_A_JOB.fullmatch(stored):
                # Any job's script may have read the unit, though it gave no rows of it.
                made = match["job"] in jobs and stored not in weights
                derived = not stored.endswith(".py") if match["inputs"] else made
                derived = derived and not self._is_another_units(stored)
            else:
                derived = True  # a posterior
            if (derived and self._dropped) or (
                match and names_unit(self._writer.path(stored), self._mentions)
            ):
                yield stored

    def _is_another_units(self, stored: str) -> bool:
        """Whether a file is named for another unit, as p08.json is. Mere numbers do not count."""
        stem = PurePosixPath(stored).name.partition(".")[0]
        return any(name in self._others and not name.isdigit() for name in (stem, *stem.split("_")))

    def _delete_unrecorded(self) -> Iterator[Path]:
        """Delete a judge's replies, a script's raw output, and what cut-off jobs left."""
        paths = self._paths
        recorded = {paths.path(stored) for stored in self._writer.history.files}
        in_data = (*paths.data.glob("grades/**/*"), *paths.data.glob("*/jobs/**/*"))
        for path in filter(Path.is_file, (*in_data, *paths.private.rglob("*"))):
            if path in recorded or not self._may_hold_unit(paths.shown(path)):
                continue
            if not (self._dropped or names_unit(path, self._mentions)):
                continue
            if not (path.is_relative_to(paths.private) and self._rewrite_output(path)):
                self._delete(path)
                yield path

    def _rewrite_output(self, path: Path) -> bool:
        """Keep the other rows of a script's raw output, as CSV, since it may be the only copy."""
        with suppress(Refusal):
            frame = importing.raw_columns(path) if formats.is_data_file(path) else DataFrame()
            header = next((h for h in frame if normalise(str(h)) == normalise(self._column)), None)
            if header is None or not self._paths.contains(path):
                return False
            left, _ = self._without_unit(frame.rename(columns={header: self._column}))
            if left is None:
                return not names_unit(path, self._mentions)
            with replacing(path.with_suffix(".csv")) as draft:
                storage.write(left, draft)
            return path.suffix == ".csv"
        return False

    @cached_property
    def _keyed(self) -> dict[str, str]:
        """The digests of the sources that may have had the unit, each with what replaces it.

        Those are all from the first that lost rows on, since an export that has grown repeats them.
        """
        found: set[str] = set()
        shorter = {
            *self._dropped,
            *(path for e in self._writer.history.erasures for path in e.rows),
        }
        for attempt in self._writer.history.attempts.values():
            parts = dropwhile(lambda part: part.path not in shorter, attempt.parts())
            found.update(digest for part in parts for digest in part.source.digests)
        return {digest: self._contents.erased.keyed(digest) for digest in found}

    @cached_property
    def _naming_deviations(self) -> set[str]:
        """A deviation's id is a digest of what happened, which may have been to this unit."""
        with suppress(Refusal):
            found = find_deviations(open_study(self._writer, runs_scripts=False), reveal=False)
            own = (d for d in found if d.kind in ("missing_rows", "registration_edited"))
            return {d.id for d in own if self._mentions.found_in(f"{d.actual} {d.touches}")}
        return set()

    def _redacted(self, place: int, digests: dict[str, str], dropped_files: set[str]) -> Line:
        """A line with neither the id, nor a digest against which a guess at it could be tried."""
        line, event = self._writer.lines[place], self._writer.entries[place].event
        old = line.fields["event"]
        new: dict[str, Any] = dict(old)
        if isinstance(event, Recorded):
            text = json.dumps(old)
            for source in (each for batch in event.tables.values() for each in batch.sources):
                for digest in source.digests & self._keyed.keys():
                    keyed = self._keyed[digest]
                    text = text.replace(digest, keyed).replace(digest[:12], keyed[:12])
            new = json.loads(text)
        elif isinstance(event, Sampled) and _NO_DIGEST in map(digests.get, event.files):
            new["key"] = _NO_DIGEST
        elif isinstance(event, Explained) and event.deviation in self._naming_deviations:
            new["deviation"] = "on an erased unit"
        elif isinstance(event, Looked) and event.edit and self._dropped:
            new["edit"] = None
        elif isinstance(event, Erased) and event.salt and event.unit == self._label:
            new["salt"] = None
        had_rows = isinstance(event, Recorded) and self._dropped.keys() & event.files.keys()
        if had_rows and line.entry.format == 1 and old["source"]:
            # Format 1 recorded a file's name, which may name its person in any way.
            name = old["source"].partition(" (")[0]
            whole = any(self._dropped[stored].all() for stored in had_rows)
            if whole or canonical(self._unit) in name.casefold():
                new["source"] = old["source"].replace(name, "a file", 1)
                new["differences"] = {
                    key: each | {"actual": each["actual"].replace(name, "a file")}
                    for key, each in old["differences"].items()
                }
        if self._rewords:
            new |= {k: self._mentions.removed_from(new[k]) for k in FIELDS_WITH_TEXT if k in new}
        new["files"] = {
            written: digests.get(stored, _NO_DIGEST)
            for written, stored in zip(old["files"], event.files, strict=True)
            if stored not in dropped_files
        }
        return line if new == old else redact(line, new)

    def _counts(self) -> tuple[Counter[str], dict[str, tuple[int, ...]]]:
        """The rows that each attempt loses, and those that each source of a batch has left."""
        lost, left = Counter[str](), {}
        for attempt in self._writer.history.attempts.values():
            for path, parts in groupby(attempt.parts(), lambda part: part.path):
                if (rows := self._dropped.get(path)) is not None:
                    lost[attempt.name] += int(rows.sum())
                    edges = np.cumsum([part.source.rows for part in parts])[:-1]
                    left[path] = tuple(int(each.sum()) for each in np.split(~rows, edges))
        return lost, left

    def _remaining(self) -> Iterator[Path]:
        """The study's own files that may still hold the unit."""
        paths = self._paths
        yield from sorted(paths.path(s) for s, now in self._contents.changed.items() if now)
        files = (
            path for root in (paths.frozen, paths.data, paths.reports) for path in root.rglob("*")
        )
        # The id of a unit such as 7 would be "found" in any table that has a column called id.
        unread = (".safetensors", *[".csv"] * (not self._anywhere.distinctive))
        for path in filter(Path.is_file, (paths.registration, paths.ledger, *sorted(files))):
            mentions = self._mentions if path.suffix in (".json", ".jsonl") else self._anywhere
            searched = path.suffix not in unread and self._may_hold_unit(paths.shown(path))
            if searched and names_unit(path, mentions):
                yield path

    def _was_source(self, digest: str) -> bool:
        return self._contents.erased.keyed(digest) in self._keyed.values()

    def _stage(self, stored: str) -> Path:
        self._rewritten.append(stored)
        return self._writer.stage(stored, replace=True)

    def _delete(self, path: Path) -> None:
        if self._paths.contains(path):
            path.unlink(missing_ok=True)


def _rules(contract: Contract, column: str) -> object:
    """A contract, less its words and its rules on the unit column: there an id means the unit."""
    named = re.compile(rf"(?<!\w){re.escape(column)}(?!\w)").search
    rules: list[object] = [
        contract.model_dump(exclude={"tables", "title", "labels", "caveats", "run"})
    ]
    for spec in contract.tables.values():
        rules.append(spec.model_dump(exclude={"exclude", "select"}))
        rules += (rule for rule in (spec.select or "", *spec.exclude.values()) if not named(rule))
    return rules
