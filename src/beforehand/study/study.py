"""The Python API. Each verb imports its own machinery, so that the light ones start quickly."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from beforehand.calls import argument, call
from beforehand.errors import Refusal
from beforehand.ledger.paths import StudyPaths
from beforehand.ledger.writer import Writer, writing
from beforehand.study import replies
from beforehand.study.access import (
    appending,
    existing,
    looking,
    reading,
    recordable,
)
from beforehand.study.register.new import require_unused, start, start_from
from beforehand.values import Worded

if TYPE_CHECKING:
    from pandas import DataFrame

    from beforehand.analysis.quality import DataQuality
    from beforehand.audit.results import Deviation, Stamp
    from beforehand.planning.check.findings import Finding
    from beforehand.planning.power.results import Power
    from beforehand.planning.preview.results import Preview
    from beforehand.prose.exchange import Exchange
    from beforehand.prose.papers import PaperAudit
    from beforehand.result import Result
    from beforehand.scripts import Script
    from beforehand.study.collect.addition import Addition, Submission
    from beforehand.study.outcomes import (
        Correction,
        Erasure,
        Freezing,
        Labelling,
        Merge,
        Pilot,
        PlannedJob,
        Retraction,
        Verification,
    )
    from beforehand.study.review.status import StudyStatus
    from beforehand.study.setups import Overrides

    Sources: TypeAlias = str | Path | DataFrame | Iterable[str | Path | DataFrame]

DEFAULT_MODEL = "claude-sonnet-5-6"


class Study:
    """The study called `name`, whose registration is `prereg/NAME.md` in the folder `workspace`.

    A call that is refused raises `Refusal` and writes nothing.

    >>> study = Study("sleep", workspace=".")
    """

    def __init__(self, name: str, workspace: str | Path = ".") -> None:
        self._paths = StudyPaths(Path(workspace).resolve(), name)

    def __repr__(self) -> str:
        return f"Study({self.name!r}, {str(self._paths.workspace)!r})"

    @property
    def name(self) -> str:
        return self._paths.name

    @property
    def registration(self) -> Path:
        """The Markdown file to edit."""
        return self._paths.registration

    @property
    def report_path(self) -> Path:
        return self._paths.reports / "report.html"

    def new(
        self,
        template: str = "two-groups",
        *,
        like: Sources | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
    ) -> Path:
        """Write a registration from the named `template`, and return its path.

        With `like`, a sample export, its `data` section is drafted from that instead.
        `decimal` and `encoding` are then as in `add`.

        >>> study.new("paired-equivalence")
        >>> study.new(like="export.csv")
        """
        if like is None:
            return start_from(self._paths, template)
        from beforehand.study.register.new_like import draft_like

        require_unused(self._paths)
        return start(self._paths, draft_like(_sources(like), decimal=decimal, encoding=encoding))

    def new_candidate(self, rule: str, model: str) -> Freezing:
        """Write and freeze this study as the frozen study `rule`, with `model` as its candidate.

        >>> study.new_candidate("gate", "./checkpoints/v2")
        """
        from beforehand.study.register.candidate import start_for_candidate

        start_for_candidate(self._paths, reading(StudyPaths(self._paths.workspace, rule)), model)
        return self.freeze()

    def draft(
        self,
        source: str | Path,
        *,
        model: str = DEFAULT_MODEL,
        bedrock: bool = False,
        confirm: Callable[[str], bool] | None = None,
    ) -> Path:
        """Send `source`, a registration in prose, to Claude, which adds contract blocks to it.

        `model` names the Claude model, and `bedrock` asks it through Amazon Bedrock. `confirm` is
        told what will be sent, and may return False.

        >>> study.draft("plan.pdf")
        """
        from beforehand.prose.documents import read_document
        from beforehand.prose.drafting import draft

        require_unused(self._paths)
        document = read_document(Path(source))
        try:
            exchange = _exchange(model, bedrock, confirm)
        except Refusal as refusal:
            raise Refusal(f"{refusal}. Or start by hand: {call('new', self.name)}") from None
        return start(self._paths, draft(document, exchange))

    def check(
        self,
        *,
        sample: Sources | None = None,
        table: str | None = None,
        constants: Mapping[str, str] | None = None,
        rename: Mapping[str, str] | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
    ) -> Worded[Finding]:
        """List the choices that the registration leaves open. An outright error is a `Refusal`.

        A `sample` is read as `add` would read it with `table`, `constants`, `rename`, `decimal` and
        `encoding`. Further findings then say which of its columns and rows count. It is not stored.

        >>> [finding.message for finding in study.check(sample="export.csv")]
        """
        from beforehand.study.register.check import check

        found = check(self._paths, _submission(sample, table, constants, rename, decimal, encoding))
        return Worded(found, replies.findings(found, self.registration))

    def preview(
        self,
        effects: Mapping[str, float] | None = None,
        *,
        sample: Sources | None = None,
        sd: float | Mapping[str, float] | None = None,
        rows: int | None = None,
        groups: Mapping[str, int] | None = None,
        draws: int | None = None,
        seed: int = 0,
        table: str | None = None,
        constants: Mapping[str, str] | None = None,
        rename: Mapping[str, str] | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
    ) -> Preview:
        """Run the whole analysis where nothing is there, and write a watermarked report and paper.

        It measures how often each verdict is confirmed in `draws` studies, from the random `seed`,
        and `freeze` keeps those rates. It is no look. The data are simulated, with `sd`, `rows`,
        `groups` and `constants` as in `power`; `effects` change only the study that the files
        show. Or they are a `sample` with its outcomes shuffled, which is read as `add` would read
        it with `table`, `constants`, `rename`, `decimal` and `encoding`.

        >>> study.preview().calibration.verdicts["Better"].confirmed.share
        """
        from beforehand.study.register.simulate import preview

        given = _submission(sample, table, constants, rename, decimal, encoding)
        stated = {"sd": sd, "rows": rows, "groups": groups or {}}
        return preview(self._paths, given, _effects(effects), draws=draws, seed=seed, **stated)

    def power(
        self,
        effects: Mapping[str, float] | None = None,
        *,
        sd: float | Mapping[str, float] | None = None,
        correlation: float | None = None,
        heterogeneity: float = 0.1,
        agreement: float = 0.8,
        constants: Mapping[str, float] | None = None,
        rows: int | None = None,
        groups: Mapping[str, int] | None = None,
        pilot: bool = False,
        sizes: int | Sequence[int] = (),
        target: float = 0.8,
        draws: int | None = None,
        seed: int = 0,
    ) -> Power:
        """Simulate how often each verdict would come out. `freeze` keeps the result.

        `effects` gives the true values of estimands or terms, and `sd` the standard deviation of
        every column or of each; or `pilot` draws units from the last pilot. `correlation` is
        between two measurements of one unit (0.5 by default), or of a linear model's covariates
        with its outcome. `heterogeneity` is the share of variance in how units respond.
        `constants` holds columns fixed, `rows` is the rows of each unit, and `groups` gives the
        number of levels of a model's groupings, such as `{"site": 12}`.
        `agreement` is the correlation of a cheap judge with its gold, for `ppi`.
        Without `sizes`, it searches for the size with `target` power. Each size takes `draws`
        simulated studies (500 by default, or 200 for a mixed model), from the random `seed`.

        >>> study.power({"gain": 1.0}, sd=2.0).smallest_n
        """
        from beforehand.study.register.simulate import power

        return power(
            reading(self._paths),
            effects=_effects(effects),
            sd=sd,
            correlation=correlation,
            heterogeneity=heterogeneity,
            agreement=agreement,
            constants=constants or {},
            rows=rows,
            groups=groups,
            pilot=pilot,
            sizes=[sizes] if isinstance(sizes, int) else sizes,
            target=target,
            draws=draws,
            seed=seed,
        )

    def freeze(
        self, *, stamp: str | None = None, certificate: str | Path | None = None
    ) -> Freezing:
        """Record the registration's text, and its contract with every default resolved.

        `stamp` is the URL of a timestamp authority, and `certificate` is its root as a PEM file.

        >>> study.freeze().digest
        """
        from beforehand.study.register.freeze import freeze, stamped

        with appending(self._paths) as writer:
            return stamped(lambda: freeze(writer), writer, stamp, certificate)

    def amend(
        self, reason: str, *, stamp: str | None = None, certificate: str | Path | None = None
    ) -> Freezing:
        """Freeze the edited file, with a `reason`. `stamp` and `certificate` are as in `freeze`.

        >>> study.amend("The second site dropped out.")
        """
        from beforehand.study.register.freeze import amend, stamped

        with appending(self._paths) as writer:
            reason = recordable(reason, writer)
            return stamped(lambda: amend(writer, reason), writer, stamp, certificate)

    def stamp(self, authority: str, *, certificate: str | Path | None = None) -> Stamp:
        """Have the RFC 3161 `authority` at a URL sign the ledger's head. Only a hash is sent.

        `certificate` is its root as a PEM file, needed unless browsers trust that root.

        >>> study.stamp("http://timestamp.digicert.com")
        """
        from beforehand.study.register.freeze import stamp

        with appending(self._paths) as writer:
            return stamp(writer, authority, certificate)

    def add(
        self,
        source: Sources,
        *,
        table: str | None = None,
        pilot: bool = False,
        constants: Mapping[str, str] | None = None,
        rename: Mapping[str, str] | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
    ) -> Addition:
        """Record your own observations from `source` in a `table`, or as a `pilot`.

        The source is a file, a folder, a DataFrame, or a list of them. `constants` gives a
        registered column one value in every row; `rename` gives the source's own name for a
        registered column; `decimal` settles numbers such as 1,234; `encoding` is that of text
        which is not UTF-8.

        >>> study.add("monday.csv", rename={"extra": "Hours"})
        """
        from beforehand.study.collect.add import add

        with appending(self._paths) as writer:
            return add(
                writer,
                _submission(source, table, constants, rename, decimal, encoding),
                pilot=pilot,
            )

    def run(
        self,
        *,
        settings: Overrides | None = None,
        stages: Collection[str] = (),
        ray: str | None = None,
        gpus: int | None = None,
        confirm: Callable[[str], bool] | None = None,
    ) -> Result:
        """Run the registered experiment, resuming if it was cut off, and then report.

        `settings` replace registered ones, by dotted name, and `stages` are run whether due or
        not: both are deviations. `ray` is the address of a Ray cluster to do the jobs, and `gpus`
        how many each takes there. `confirm` is asked before a finished run is repeated.

        >>> study.run().verdicts
        """
        from beforehand.study.collect.run import run
        from beforehand.study.review.report import publish

        with appending(self._paths, patience=0) as writer:
            with _keeping_erased_out(writer):
                run(writer, settings or {}, _names(stages), ray, gpus, confirm)
            return publish(writer)

    def pilot(
        self,
        *,
        settings: Overrides | None = None,
        only: Collection[str] = (),
        ray: str | None = None,
        gpus: int | None = None,
    ) -> Pilot:
        """Run the registration as it now stands. A pilot is recorded, and counts for no verdict.

        `only` names the tables to make. `settings`, `ray` and `gpus` are as in `run`.

        >>> study.pilot(settings={"seed": 7}).estimands
        """
        from beforehand.study.collect.run import pilot

        with appending(self._paths, patience=0) as writer, _keeping_erased_out(writer):
            return pilot(writer, settings or {}, _names(only), ray, gpus)

    def dry_run(
        self, *, settings: Overrides | None = None, pilot: bool = False
    ) -> Worded[PlannedJob]:
        """List the jobs of a run, or of a `pilot`, with these `settings`. It loads no weights.

        >>> [job.name for job in study.dry_run()]
        """
        from beforehand.study.collect.run import planned_jobs

        jobs = planned_jobs(reading(self._paths), settings or {}, draft=pilot)
        return Worded(jobs, replies.jobs(jobs))

    def grade(self, *, settings: Overrides | None = None) -> Result:
        """Finish grading the last run's transcripts, or regrade with other `settings`, and report.

        >>> study.grade()
        """
        from beforehand.study.collect.run import grade
        from beforehand.study.review.report import publish

        with appending(self._paths, patience=0) as writer:
            grade(writer, settings or {})
            return publish(writer)

    def to_label(self, *, table: str | None = None, pilot: bool = False) -> DataFrame:
        """Give the rows of a `table`'s gold subset, or the last `pilot`'s, that lack labels.

        They are shuffled, and show neither arm nor judge. This writes nothing, and is no look.

        >>> sheet = study.to_label()
        """
        from beforehand.study.collect.label import hand_out

        return hand_out(reading(self._paths), table, pilot=pilot)

    def label(
        self,
        source: Sources | None = None,
        *,
        to: str | Path | None = None,
        table: str | None = None,
        reason: str | None = None,
        pilot: bool = False,
    ) -> Labelling:
        """Record the gold labels in `source`, a sheet that is filled in. This is no look.

        Without one, ask the registered judge or, if there is none, write the sheet `to` a CSV
        file. To change a label takes a `reason`. `table` and `pilot` are as in `to_label`.

        >>> study.label(sheet.assign(human=labels)).unlabelled
        """
        from beforehand.study.collect.label import label

        with appending(self._paths) as writer:
            return label(
                writer,
                [] if source is None else _sources(source),
                to=Path(to).resolve() if to else None,
                table=table,
                reason=None if reason is None else recordable(reason, writer),
                pilot=pilot,
            )

    @overload
    def report(self, *, blind: Literal[False] = False) -> Result: ...
    @overload
    def report(self, *, blind: Literal[True]) -> DataQuality: ...
    def report(self, *, blind: bool = False) -> Result | DataQuality:
        """Analyse, audit, and render the report. The ledger records this as a look at the results.

        With `blind`, return only the quality of the data. That writes nothing, and is no look.

        >>> study.report().verdicts["Equivalent"].status
        """
        from beforehand.study.review.report import describe_data, publish

        if blind:
            return describe_data(reading(self._paths))
        with looking(self._paths) as record:
            return publish(record)

    def result(self) -> Result:
        """Return what `report` returns, and render nothing. This too is a look.

        >>> study.result().frame("estimands")
        """
        from beforehand.study.review.result import open_study, result

        with looking(self._paths) as record:
            return result(open_study(record))

    def audit(self) -> Worded[Deviation]:
        """List the deviations. Until the results have been seen, it names no verdict.

        >>> [deviation.summary for deviation in study.audit()]
        """
        from beforehand.study.review.result import audit

        deviations = audit(self._paths)
        return Worded(deviations, replies.deviations(deviations, self.name))

    def audit_paper(
        self,
        paper: str | Path,
        *,
        model: str = DEFAULT_MODEL,
        bedrock: bool = False,
        confirm: Callable[[str], bool] | None = None,
    ) -> PaperAudit:
        """Send the manuscript `paper` to Claude, to compare with the results. This is a look.

        `model`, `bedrock` and `confirm` are as in `draft`.

        >>> study.audit_paper("paper.tex").findings
        """
        from beforehand.prose.documents import read_document
        from beforehand.prose.papers import audit_paper

        document, exchange = read_document(Path(paper)), _exchange(model, bedrock, confirm)
        if not (result := self.result()).verdicts:
            raise Refusal(f"there are no verdicts to compare a paper with. {result.withheld or ''}")
        return audit_paper(document, result, exchange)

    def explain(self, deviation: str, reason: str) -> Deviation:
        """Record the `reason` for the `deviation` with this id. The deviation stays listed.

        >>> study.explain(study.audit()[0].id, "Two patients moved away.")
        """
        from beforehand.study.mend.statements import explain

        with appending(self._paths, sound=False) as writer:
            return explain(writer, deviation, recordable(reason, writer))

    def correct(
        self,
        source: Sources,
        reason: str,
        *,
        table: str | None = None,
        constants: Mapping[str, str] | None = None,
        rename: Mapping[str, str] | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
    ) -> Correction:
        """Replace the held rows that have the same keys as those of `source`, with a `reason`.

        `table`, `constants`, `rename`, `decimal` and `encoding` are as in `add`.

        >>> study.correct("fixed.csv", "A decimal point was left out.").cells
        """
        from beforehand.study.mend.rows import correct

        submission = _submission(source, table, constants, rename, decimal, encoding)
        with appending(self._paths) as writer:
            return correct(writer, submission, recordable(reason, writer))

    def retract(self, source: Sources, reason: str, *, pilot: bool = False) -> Retraction:
        """Take back the rows that were added from `source`, or as a `pilot`, with a `reason`.

        It may also be the path of a stored table, such as `data/sleep/attempt-1/table-2.csv`.

        >>> study.retract("practice.csv", "It was made up for practice.").rows
        """
        from beforehand.study.mend.rows import retract

        with appending(self._paths) as writer:
            return retract(writer, _sources(source), recordable(reason, writer), pilot=pilot)

    def erase(
        self,
        unit: str | int,
        reason: str,
        *,
        table: str | None = None,
        pilot: bool = False,
        confirm: Callable[[str], bool] | None = None,
    ) -> Erasure:
        """Remove the `unit` with this id from everything that is stored, for good, with a `reason`.

        `table` says whose unit it is, if tables have different units with this id, and `pilot` that
        it is a pilot's. `confirm` is told what will be erased, and may return False.

        >>> study.erase("p07", "Consent was withdrawn.").remaining
        """
        from beforehand.study.mend.erase import erase

        with appending(self._paths) as writer:
            return erase(
                writer,
                str(unit),
                recordable(reason, writer),
                table=table,
                pilot=pilot,
                confirm=confirm,
            )

    def ids(self) -> dict[str, str]:
        """Give the id behind each number that reports show. It writes nothing, and is no look.

        >>> study.ids()["#7"]
        """
        from beforehand.study.numbering import Numbering
        from beforehand.study.review.result import open_study

        numbers = Numbering.of(open_study(reading(self._paths))).numbers
        return {number: each for each, number in numbers.items()}

    def withdraw(self, verdict: str, reason: str) -> str:
        """Withdraw a `verdict`, with a `reason`, and return its name. It stays listed.

        >>> study.withdraw("Better", "The doses were mislabelled.")
        """
        from beforehand.study.mend.statements import withdraw

        with appending(self._paths) as writer:
            return withdraw(writer, verdict, recordable(reason, writer))

    def supersede(self, attempt: str, reason: str) -> str:
        """Mark an `attempt` as superseded, with a `reason`, and return its name. It stays listed.

        >>> study.supersede("attempt-1", "The dose was ten times too small.")
        """
        from beforehand.study.mend.statements import supersede

        with appending(self._paths) as writer:
            return supersede(writer, attempt, recordable(reason, writer))

    def merge(self) -> Merge:
        """Join two clones' ledgers, files and reports after a git conflict. This is not a look.

        >>> study.merge().renamed
        """
        from beforehand.study.mend.merge import merge

        with writing(existing(self._paths)) as writer:
            return merge(writer)

    def allow(self, *, confirm: Callable[[str], bool] | None = None) -> Worded[Script]:
        """Let the study's scripts run for you, as they were frozen and as they now stand.

        `confirm` is shown the text of each that you had not allowed, and may return False.

        >>> [script.name for script in study.allow()]
        """
        from beforehand.study.scripts import allow_scripts

        scripts = allow_scripts(reading(self._paths), confirm)
        return Worded(scripts, replies.allowed(scripts))

    def verify(self, *, trust: str | Path | None = None, rerun: bool = False) -> Verification:
        """Recheck the chain, the hashes and the timestamps, and recompute the verdicts.

        `trust` is a PEM file of the roots that you accept timestamps from. With `rerun`, the
        scripts that you have allowed run again, and must repeat their stored outputs.

        >>> study.verify().sound
        """
        from beforehand.study.share.verify import verify

        return verify(reading(self._paths), trust, rerun=rerun)

    def bundle(self, path: str | Path | None = None, *, weights: bool = False) -> Path:
        """Write a zip archive for `verify_bundle` to `path`; with `weights`, adapters included.

        >>> study.bundle("for-review.zip")
        """
        from beforehand.study.share.bundle import write_bundle

        return write_bundle(self._paths, path, weights=weights)

    def export(self, folder: str | Path | None = None) -> Worded[Path]:
        """Write registry forms and the pieces of a paper to `folder`. With data, this is a look.

        >>> study.export("paper/beforehand")
        """
        from beforehand.study.review.report import export

        with looking(self._paths) as record:
            paths = export(record, Path(folder) if folder else self._paths.reports / "export")
        return Worded(paths, "\n".join(map(replies.short_path, paths)))

    def status(self) -> StudyStatus:
        """Give the study's stage, and the command to run next.

        >>> study.status().next
        """
        from beforehand.study.review.status import status_of

        return status_of(reading(self._paths))


@contextmanager
def _keeping_erased_out(writer: Writer) -> Iterator[None]:
    """A script may read an erased unit's raw data again, even in a run that then fails."""
    try:
        yield
    finally:
        if writer.history.erasures:
            from beforehand.study.mend.erase import erase_again

            writer.settle()
            erase_again(writer)


def _exchange(model: str, bedrock: bool, confirm: Callable[[str], bool] | None) -> Exchange:
    from beforehand.claude import Claude, ClaudeSettings
    from beforehand.contract.errors import validated
    from beforehand.prose.exchange import Exchange

    provider = "bedrock" if bedrock else "anthropic"
    settings = {"model": model, "provider": provider, "max_tokens": 16_000}
    return Exchange(Claude(validated(ClaudeSettings, settings)), confirm)


def _names(given: Collection[str]) -> Collection[str]:
    """One name stands for a list of one, and not for its letters."""
    return [given] if isinstance(given, str) else given


def _effects(given: Mapping[str, float] | float | None) -> Mapping[str, float]:
    if isinstance(given, float | int):
        raise Refusal(f"say which estimand it is, as in {argument('effects', {'NAME': given})}")
    return given or {}


def _sources(given: Sources) -> list[Path | DataFrame]:
    from pandas import DataFrame

    kinds = (str, PathLike, DataFrame)
    several: list[Any] = [given]
    if isinstance(given, Iterable) and not isinstance(given, (*kinds, Mapping)):
        several = list(given)
    if others := [type(each).__name__ for each in several if not isinstance(each, kinds)]:
        raise Refusal(f"cannot read this {others[0]}; give a pandas DataFrame, or a file's path")
    if not several:
        raise Refusal("name at least one file")
    return [each if isinstance(each, DataFrame) else Path(each) for each in several]


def _submission(
    source: Sources | None,
    table: str | None,
    constants: Mapping[str, str] | None,
    rename: Mapping[str, str] | None,
    decimal: Literal[".", ","] | None,
    encoding: str | None,
) -> Submission:
    from beforehand.study.collect.addition import Submission

    sources = [] if source is None else _sources(source)
    return Submission(sources, table, constants or {}, rename or {}, decimal, encoding)
