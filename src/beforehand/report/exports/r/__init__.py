"""The analysed rows, and an R script that reproduces each textbook result from them.

Rows describe people even when their ids are numbered. So these files never go beside the paper,
whose folder may be uploaded whole: they have a folder of their own, which git ignores.
"""

from collections.abc import Mapping
from pathlib import Path

from beforehand.contract.plan import Plan
from beforehand.report.exports.r.rows import HiddenIds
from beforehand.report.exports.r.script import SCRIPT, RScript
from beforehand.report.saving import save_export
from beforehand.result import Result
from beforehand.tables.table import Table

_IGNORE = ".gitignore"
_ABOUT = (
    "",
    f"Run it in this folder, with: Rscript {SCRIPT}",
    "It computes each textbook result from the rows that Beforehand analysed, after exclusions,",
    "and checks Beforehand's figures against R's. The verdicts follow the registered intervals,",
    "which may be wider. Ids and texts are numbered, but rows can still identify people.",
)


def export_for_r(
    result: Result, plan: Plan, tables: Mapping[str, Table], ids: HiddenIds, folder: Path
) -> tuple[Path, ...]:
    """Write the script and its rows, and give their paths. Without results, remove earlier ones."""
    files: dict[str, str | bytes] = {}
    if (result.estimands or result.verdicts) and not result.withheld:
        origin = f"Version {result.version} of {result.study}, analysed by {result.software}."
        heading = [result.contract.title or result.study, origin, *_ABOUT]
        files = {_IGNORE: "*\n", **RScript(result, plan, tables, ids).files(heading)}
    if not (files or folder.exists()):
        return ()
    written = save_export(folder, files, fix="move it, and run the command again")
    return tuple(path for path in written if path.name != _IGNORE)
