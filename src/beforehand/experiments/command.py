"""The `command` experiment runs the user's own program, which writes a table."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Annotated, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from beforehand.contract import MAIN_TABLE, TableSpec
from beforehand.contract.sections import is_empty
from beforehand.digests import digest_file
from beforehand.errors import Refusal
from beforehand.experiments.account import Fields, Sentence, of_commands
from beforehand.experiments.experiment import Experiment, Input, Job, JobContext, Output, Pins
from beforehand.experiments.grid import Cell, Grid, cell_name, cells, grid_columns, level_text
from beforehand.experiments.imports import is_litter, module_files, with_imports
from beforehand.experiments.watching import files_read, watched_environment
from beforehand.ledger.paths import stays_inside
from beforehand.lm.source import ModelSource, fetching, locate
from beforehand.progress import note
from beforehand.values import Value

Line = str | tuple[str | int | float, ...]

_BLANK = re.compile(r"\{(\w+(?:\.name|\.revision)?)\}")
_STANDARD_ERROR = 2
_MOST_UNITS = 1_000_000
_CODE = {".bash", ".do", ".jl", ".js", ".m", ".pl", ".ps1", ".py", ".r", ".rb", ".sh", ".stan"}
# Hub repositories often hold the same weights again for other runtimes, and training logs.
_NOT_DOWNLOADED = [
    *("coreml/*", "onnx/*", "openvino/*", "original/*", "runs/*"),
    *("*.h5", "*.msgpack", "*.ot", "*.tflite"),
]


class CommandSettings(Value):
    command: Line | dict[str, Line]
    """One command, or one for each table. No shell reads it."""
    output: str = Field(default="rows.csv", pattern=r"^\w[\w.-]*$")
    """The name of the file that it writes, whose ending gives the format."""
    files: tuple[str, ...] = ()
    """Patterns for further files that it depends on."""
    parameters: dict[str, str | bool | int | float] = {}
    """Values for each `{name}` in the command."""
    units: Annotated[int, Field(ge=1, le=_MOST_UNITS)] | str | None = Field(
        default=None, exclude_if=lambda units: units is None
    )
    """A number of units, or a file with an id on each line. `{units}` lists those to be made."""
    grid: Grid = Field(default={}, exclude_if=is_empty)
    """Levels for each `{name}`. A command runs once for each combination of those that it has."""
    models: dict[str, str] = Field(default={}, exclude_if=is_empty)
    """Hub models or folders to pin, each under the name of a blank or of a level in `grid`."""

    @field_validator("command")
    @classmethod
    def _has_words(cls, command: Line | dict[str, Line]) -> Line | dict[str, Line]:
        lines = list(command.values()) if isinstance(command, dict) else [command]
        if not lines or not all(map(_words, lines)):
            raise ValueError("name a program to run")
        return command

    @model_validator(mode="after")
    def _uses_every_name(self) -> Self:
        names = Counter([*self.parameters, *self.grid, *self.models])
        for name in [*self.grid, *self.models]:
            if names[name] > 1 or name in ("output", "units"):
                raise ValueError(f"{{{name}}} would have two meanings; rename one")
        if unused := [n for n in self.grid if all(n not in self.grid_of(t) for t in self.lines)]:
            raise ValueError(f"no command has {{{unused[0]}}}; put it in, or take it out of grid")
        given = {
            model
            for table in self.lines
            for cell in cells(self.grid_of(table))
            for name, model in self.models_of(table, cell).items()
            if {name, f"{name}.revision"} & self.blanks(table)
        }
        if unused := [model for model in self.models if model not in given]:
            raise ValueError(
                f'no command is given the model "{unused[0]}" as pinned; put in {{{unused[0]}}} '
                f"for its folder, or {{{unused[0]}.revision}} beside {{{unused[0]}.name}}"
            )
        return self

    @property
    def lines(self) -> dict[str, Line]:
        return self.command if isinstance(self.command, dict) else {MAIN_TABLE: self.command}

    def blanks(self, table: str) -> set[str]:
        return {blank for word in _words(self.lines[table]) for blank in _BLANK.findall(word)}

    def grid_of(self, table: str) -> Grid:
        """Give the part of the grid that a table's command has blanks for."""
        names = {blank.partition(".")[0] for blank in self.blanks(table)}
        return {name: levels for name, levels in self.grid.items() if name in names}

    def models_of(self, table: str, cell: Cell) -> dict[str, str]:
        """Say which of the `models` each blank of a table's command stands for, in a cell."""
        names = sorted({blank.partition(".")[0] for blank in self.blanks(table)})
        meant = {name: str(cell.get(name, name)) for name in names}
        return {name: model for name, model in meant.items() if model in self.models}

    def words(self, table: str, workspace: Path, given: Mapping[str, object]) -> list[str]:
        """Split a table's command into words, then fill in each `{name}` within its word."""
        values = {name: str(value) for name, value in {**self.parameters, **given}.items()}
        program, *arguments = (
            _portable(_BLANK.sub(lambda name: values.get(name[1], name[0]), word), workspace)
            for word in _words(self.lines[table])
        )
        return [sys.executable if program == "python" else program, *arguments]

    def cell_words(self, workspace: Path) -> Iterator[list[str]]:
        """Yield each command's words in each cell, with the blanks for files left unfilled."""
        for table in self.lines:
            yield from (self.words(table, workspace, cell) for cell in cells(self.grid_of(table)))


def _words(line: Line) -> list[str]:
    """Split as a POSIX shell does, but keep a backslash before a name, as in a Windows path."""
    if not isinstance(line, str):
        return [str(word) for word in line]
    hidden = re.sub(r"\\(\\|(?=[\w.{]))", lambda found: found[0] if found[1] else "\0", line)
    return [word.replace("\0", "\\") for word in shlex.split(hidden)]


def _portable(word: str, workspace: Path) -> str:
    """Write a path into a folder of the workspace with `/`, which every system reads."""
    option, equals, path = word.rpartition("=")
    first, backslash, _ = path.partition("\\")
    if backslash and first and os.path.isdir(workspace / first):  # noqa: PTH112 - it never raises
        return option + equals + path.replace("\\", "/")
    return word


class Command(Experiment[CommandSettings]):
    settings_type = CommandSettings

    def tables(self, settings: CommandSettings) -> Mapping[str, TableSpec]:
        """Give the grid's columns. The registration describes the rest."""
        columns = {table: grid_columns(settings.grid_of(table)) for table in settings.lines}
        return {t: TableSpec(columns=each) for t, each in columns.items()} if settings.grid else {}

    def pin(self, settings: CommandSettings, workspace: Path) -> Pins:
        if not (code := self.code(settings, workspace)):
            raise Refusal(
                "run.command names no file in the workspace, so there is no code to freeze; "
                "write the script first, or list its sources under run.files"
            )
        for pattern in settings.files:
            if not _listed([pattern], workspace):
                raise Refusal(f'run.files: nothing matches "{pattern}"; correct or remove it')
        if not (settings.files or any(path.suffix == ".py" for path in code)):
            note(
                "Only Python scripts report the files that they open. List any that this command "
                "reads under run.files, so that they are frozen."
            )
        pins: dict[str, JsonValue] = {
            pin_name(model): source_of(model, settings.models, {}, workspace).revision
            for model in settings.models
        }
        if settings.units is None:
            return pins
        if not any(_takes_units(settings, table) for table in settings.lines):
            raise Refusal(
                "run.units is set, but run.command has no {units}; put that where the script "
                "takes the file that lists the units it is to make"
            )
        if isinstance(settings.units, str):
            pins["units"] = _ids(settings.units, workspace)
        return pins

    def account(self, settings: Fields, jobs: Sequence[Fields]) -> Iterator[Sentence]:
        return of_commands(settings)

    def code(self, settings: CommandSettings, workspace: Path) -> Sequence[Path]:
        return _code(settings.cell_words(workspace), settings, workspace)

    def units(self, settings: CommandSettings, pins: Pins) -> Sequence[str] | None:
        if isinstance(settings.units, int):
            return [str(number) for number in range(1, settings.units + 1)]
        return list(map(str, ids)) if isinstance(ids := pins.get("units"), list) else None

    def jobs(self, settings: CommandSettings, pins: Pins, workspace: Path) -> Sequence[Job]:
        return [
            Job(
                f"{table}.{cell_name(cell)}" if cell else table,
                (table,),
                divisible=_takes_units(settings, table),
                constants=tuple((name, level_text(level)) for name, level in cell.items()),
            )
            for table in settings.lines
            for cell in cells(settings.grid_of(table))
        ]

    def leftovers(self, job: Job, settings: CommandSettings) -> Mapping[str, PurePath]:
        return {job.tables[0]: PurePath(settings.output)}

    def prepare(self, settings: CommandSettings, pins: Pins, workspace: Path) -> None:
        for program in {words[0] for words in settings.cell_words(workspace)}:
            if not (shutil.which(program) or shutil.which(workspace / program)):
                raise Refusal(f'run.command: there is no program "{program}" to run; install it')
        for table in settings.lines:
            grid, blanks = cells(settings.grid_of(table)), settings.blanks(table)
            for name, model in {
                each for c in grid for each in settings.models_of(table, c).items()
            }:
                blanks_of(name, source_of(model, settings.models, pins, workspace), blanks)

    def work(self, job: Job, context: JobContext[CommandSettings]) -> Output:
        settings, workspace = context.settings, context.workspace.resolve()
        files = {"output": context.folder / settings.output}
        given, observed = _cell_values(job, context)
        (table,) = job.tables
        declared = _declared(settings.words(table, workspace, given), settings, workspace)
        with TemporaryDirectory(prefix="beforehand-") as name:
            scratch = Path(name).resolve()
            if units := job.units or self.units(settings, context.pins):
                files["units"] = scratch / "units.txt"
                files["units"].write_text("".join(f"{unit}\n" for unit in units), encoding="utf-8")
            variables = {"BEFOREHAND_OUTPUT": str(files["output"])}
            try:
                status = subprocess.run(
                    settings.words(table, workspace, given | files),
                    cwd=workspace,
                    env=os.environ | variables | watched_environment(scratch, workspace),
                    stdin=subprocess.DEVNULL,
                    stdout=_STANDARD_ERROR,
                ).returncode
            finally:
                read = files_read(scratch, context.folder.with_name(".written"))
        if status:
            raise Refusal(f"the command ended with status {status}; mend it and run again")
        if not files["output"].is_file():
            raise Refusal(
                "the command wrote no table; have it write to the path in $BEFOREHAND_OUTPUT, "
                "which {output} in run.command also stands for"
            )
        inputs = [
            Input(_from(workspace, path), digest, path in declared or path.suffix.lower() in _CODE)
            for path, digest in (declared | (read or {})).items()
        ]
        seen = {"files opened by name": "not seen, since no Python process ran"}
        return Output(self.leftovers(job, settings), observed, seen if read is None else {}, inputs)


def _code(commands: Iterable[list[str]], settings: CommandSettings, workspace: Path) -> list[Path]:
    named = {path for words in commands for path in _named(words, workspace)}
    return with_imports([*named, *_listed(settings.files, workspace)], workspace, [workspace])


def _declared(words: list[str], settings: CommandSettings, workspace: Path) -> dict[Path, str]:
    """Digest the code and the files under `files`, but no data that the command names."""
    listed = set(_listed(settings.files, workspace))
    return {
        path: digest_file(path)
        for path in _code([words], settings, workspace)
        if path in listed or path.suffix.lower() in _CODE
    }


def _cell_values(job: Job, context: JobContext[CommandSettings]) -> tuple[dict[str, object], Pins]:
    """Fill the blanks for a job's levels and models. Also returns the models' real revisions."""
    settings, table = context.settings, job.tables[0]
    cell = {
        name: next(level for level in settings.grid[name] if level_text(level) == text)
        for name, text in job.constants
    }
    values, revisions = dict[str, object](cell), {}
    for name, model in settings.models_of(table, cell).items():
        source = source_of(model, settings.models, context.pins, context.workspace)
        values |= blanks_of(name, source, settings.blanks(table))
        revisions[pin_name(model)] = source.revision
    return values, revisions


def _takes_units(settings: CommandSettings, table: str) -> bool:
    return settings.units is not None and "units" in settings.blanks(table)


def _ids(name: str, workspace: Path) -> JsonValue:
    try:
        lines = (workspace / _portable(name, workspace)).read_text("utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise Refusal(
            f'run.units: cannot read "{name}" ({error}); give a number, or a UTF-8 file with '
            "an id on each line"
        ) from None
    ids = Counter(filter(None, map(str.strip, lines)))
    if repeated := next((unit for unit, count in ids.items() if count > 1), None):
        raise Refusal(f'run.units: "{name}" lists "{repeated}" twice; list each id once')
    if not 0 < len(ids) <= _MOST_UNITS:
        raise Refusal(f'run.units: "{name}" must list from 1 to {_MOST_UNITS:,} ids, one a line')
    return [*ids]


def _from(workspace: Path, path: Path) -> str:
    return (path.relative_to(workspace) if path.is_relative_to(workspace) else path).as_posix()


def _listed(patterns: Iterable[str], workspace: Path) -> list[Path]:
    """List what the patterns under `files` match, and all that is in the folders among them."""
    found: list[Path] = []
    for written in patterns:
        pattern = written.replace("\\", "/")
        if not stays_inside(pattern.removeprefix("./").removesuffix("/")):
            raise Refusal(f'run.files: "{written}" is outside the workspace; move it in')
        found += (path for match in workspace.glob(pattern) for path in (match, *match.rglob("*")))
    return [path for path in found if not is_litter(_from(workspace, path))]


def _named(words: Sequence[str], workspace: Path) -> Iterator[Path]:
    for before, word in pairwise(["", *words]):
        if before == "-m":
            yield from module_files(workspace, f"{word}.__main__")
        name = word.rpartition("=")[2].removeprefix("./")
        if stays_inside(name) and len(name) < 250:
            yield workspace / name


def pin_name(model: str) -> str:
    return f"revision of {model}"


def source_of(model: str, models: Mapping[str, str], pins: Pins, workspace: Path) -> ModelSource:
    """Find a model that is registered as `NAME` or `NAME@REVISION`, at its pin if it has one."""
    written = models[model]
    name, _, revision = (
        (written, "", "") if (workspace / written).is_dir() else written.partition("@")
    )
    return locate(name, workspace, pins.get(pin_name(model), revision))


def blanks_of(name: str, source: ModelSource, wanted: Collection[str]) -> dict[str, str]:
    """Fill `{name.name}`, `{name.revision}` and, if it is wanted, `{name}`, which downloads."""
    values = {f"{name}.name": source.name, f"{name}.revision": source.revision}
    return values | {name: str(source.folder or _download(source))} if name in wanted else values


def _download(source: ModelSource) -> str:
    from huggingface_hub import snapshot_download

    with fetching(source.name):
        return snapshot_download(
            source.name, revision=source.revision, ignore_patterns=_NOT_DOWNLOADED
        )
