"""Writing a study's report and exports for people to read, and removing them again."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from beforehand.analysis.quality import DataQuality, data_quality
from beforehand.analysis.readings import Reading
from beforehand.calls import call
from beforehand.errors import Refusal
from beforehand.ledger.paths import StudyPaths, study_names
from beforehand.ledger.record import Record
from beforehand.report import pages, saving
from beforehand.result import Result
from beforehand.study.numbering import Numbering
from beforehand.study.review.result import open_study, result


def publish(record: Record) -> Result:
    """Analyse, audit and render, and bring the workspace's index up to date."""
    published = result(open_study(record))
    pages.render(published, record.paths.reports, overrides=_overrides(record.paths))
    _update_index(record.paths)
    return published


def describe_data(record: Record) -> DataQuality:
    """Describe the quality of the data. Nothing is estimated, written or recorded."""
    study = open_study(record)
    if study.tampered:
        raise Refusal(f"the record has been altered; run `{call('verify', record.paths.name)}`")
    plan = study.registration.plan
    recorded = study.reader.recorded_tables(Reading(plan, study.attempt)) if study.attempt else {}
    return data_quality(record.paths.name, plan.contract, recorded)


def remove_report(paths: StudyPaths) -> list[Path]:
    """Delete a study's report and its line in the index, and return the deleted files."""
    removed = saving.remove_report(paths.reports)
    if (paths.reports.parent / "index.html").exists():
        _update_index(paths)
    return removed


def _overrides(paths: StudyPaths) -> Path:
    return paths.workspace / "templates" / "report"


def _update_index(paths: StudyPaths) -> None:
    results = _results(paths.workspace)
    pages.render_index(results, paths.reports.parent, overrides=_overrides(paths))


def _results(workspace: Path) -> Iterator[Result]:
    for name in study_names(workspace):
        with suppress(OSError, ValueError):  # a study with no readable report is not listed
            yield Result.model_validate_json(StudyPaths(workspace, name).result.read_bytes())


def export(record: Record, folder: Path) -> tuple[Path, ...]:
    """Write the registry forms and the pieces of a paper, and an R script that checks them."""
    from beforehand.analysis.bayes.fit import export_posterior
    from beforehand.report import exports  # it loads Matplotlib
    from beforehand.report.exports.r import export_for_r
    from beforehand.report.exports.r.rows import HiddenIds

    study = open_study(record)
    exported, posterior = result(study), None
    if study.headline and exported.posterior and exported.posterior.draws:
        plan, counted = study.headline.plan, study.reader.count(study.headline)
        with TemporaryDirectory(prefix="beforehand-") as scratch:
            path = Path(scratch, "posterior.nc")
            store = study.reader.posterior(plan, counted)
            export_posterior(plan, counted.tables, store, path)
            posterior = path.read_bytes()
    tables = study.reader.count(study.headline).tables if study.headline else {}
    numbering, plan = Numbering.of(study), (study.headline or study.registration).plan
    ids = HiddenIds(numbering.columns, numbering.numbers)
    for_r = export_for_r(exported, plan, tables, ids, record.paths.reproduction)
    written = exports.export(exported, folder, posterior=posterior)
    saving.remember_export(record.paths.reports, folder)
    return (*written, *for_r)
