"""The code and files that freezing pins beside a contract, and how a run may differ from them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic import JsonValue

from beforehand.analysis.bayes.priors import bayes_faults
from beforehand.calls import Blank, call
from beforehand.claude import is_claude
from beforehand.contract import Contract, parse
from beforehand.contract.errors import ContractError, validated
from beforehand.contract.markdown import read_blocks
from beforehand.contract.models.scripts import with_scripts
from beforehand.contract.sections import RunSpec
from beforehand.digests import digest_file, digest_json
from beforehand.errors import Refusal
from beforehand.experiments import Experiment, Input
from beforehand.experiments.catalogue import find, supply
from beforehand.experiments.imports import is_litter
from beforehand.ledger.events import Difference
from beforehand.ledger.paths import (
    StudyPaths,
    registration_text,
    setup_of,
    study_names,
)
from beforehand.ledger.record import Record
from beforehand.ledger.setup import Setup
from beforehand.planning.check.accepting import faults_in_accept
from beforehand.progress import note

if TYPE_CHECKING:
    pass


Overrides: TypeAlias = Mapping[str, JsonValue]
"""Settings of `run` by dotted name, to use in place of the registered ones."""

_MOST_FILES = 20_000
_LARGEST_HASHED = 100_000_000
_SHORT = 16


def working_contract(paths: StudyPaths, overrides: Overrides | None = None) -> Contract:
    """The contract in the registration as it now stands."""
    text, shown = registration_text(paths), paths.shown(paths.registration)
    return contract_in(text, shown, overrides or {}, paths.workspace)


def contract_in(
    text: str,
    path: str,
    overrides: Overrides,
    workspace: Path | None,
    frozen: RunSpec | None = None,
) -> Contract:
    """Parse a registration. `workspace` and `frozen` are as for `supply`."""
    contract = parse(
        text,
        path,
        lambda run: supply(_overridden(run, overrides), workspace, frozen),
        lambda plan: (*bayes_faults(plan), *faults_in_accept(plan)),
    )
    if workspace is None:
        return contract
    try:
        return with_scripts(contract, workspace)
    except ContractError:
        with read_blocks(text, path).placing_errors():
            raise


def last_frozen(record: Record) -> tuple[int, Setup]:
    """The latest version's number and setup."""
    if not (versions := record.history.versions):
        name = record.paths.name
        raise Refusal(
            f'"{name}" is not frozen; run `{call("freeze", name)}` first. '
            f"To try things out before that, use `{call('pilot', name)}` or "
            f"`{call('add', name, Blank.FILE, pilot=True)}`"
        )
    number = versions[-1].event.version
    return number, record.sound_setup(setup_of(number))


def experiment_of(contract: Contract) -> tuple[Experiment[Any], Any]:
    """A contract's experiment, and its settings as that experiment types them."""
    if contract.run is None:
        raise Refusal("this contract has no run section; record your own table with `add`")
    experiment = find(contract.run.experiment)
    return experiment, validated(experiment.settings_type, contract.run.settings, "run")


def pinned(contract: Contract, workspace: Path) -> Setup:
    """Pin the revisions, files and code that a contract's experiment will use."""
    if contract.run is None:
        return Setup(contract=contract)
    experiment, settings = experiment_of(contract)
    pins = dict(experiment.pin(settings, workspace))
    code = code_digests(experiment, settings, workspace)
    return Setup(contract=contract, pins=pins, code=code)


def gold_rubrics(contract: Contract, workspace: Path) -> dict[str, str]:
    """Read the rubric of each table whose gold labels come from a judge."""
    rubrics = {}
    for name, spec in contract.tables.items():
        if spec.gold and (file := spec.gold.rubric):
            from beforehand.experiments.parts.scorers.rubric import columns_in

            if spec.gold.judge and not is_claude(spec.gold.judge.model):
                message = "only Claude gives gold labels; name one of its models"
                raise ContractError(message, f"tables.{name}.gold.judge")
            place = f"tables.{name}.gold.rubric"
            try:
                rubrics[name] = (workspace / file).read_text("utf-8-sig").strip()
            except (OSError, ValueError) as error:
                message = f'cannot read the rubric "{file}" ({error}); name a UTF-8 file'
                raise ContractError(message, place) from None
            if not rubrics[name]:
                raise ContractError(f'the rubric "{file}" is empty; write it first', place)
            if unseen := [c for c in columns_in(rubrics[name]) if c not in spec.gold.show]:
                message = f"the rubric has {{{unseen[0]}}}; add that column to show, or reword it"
                raise ContractError(message, place)
    return rubrics


def as_it_would_run(setup: Setup, overrides: Overrides, workspace: Path, *, repin: bool) -> Setup:
    """A frozen setup with the overrides in, and the code as it is today."""
    contract = setup.contract
    if overrides and contract.run:
        run, _ = supply(_overridden(contract.run, overrides), workspace if repin else None)
        contract = contract.model_copy(update={"run": run})
    if overrides and repin:
        return pinned(contract, workspace)
    code = code_digests(*experiment_of(contract), workspace)
    return Setup(contract=contract, pins=setup.pins, code=code)


def code_digests(experiment: Experiment[Any], settings: Any, workspace: Path) -> dict[str, str]:
    return {
        code_label(path, workspace): digest_file(path)
        for path in experiment.code(settings, workspace)
    }


def code_label(path: Path, workspace: Path) -> str:
    """A file's name on any machine: from the top of its installed package, or from `./`."""
    top = path.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    installed = path.is_relative_to(Path(__file__).parents[1]) or "site-packages" in path.parts
    if path.is_relative_to(workspace) and not installed:
        return f"./{path.relative_to(workspace).as_posix()}"
    return path.relative_to(top).as_posix()


def _overridden(run: RunSpec, overrides: Overrides) -> RunSpec:
    settings: dict[str, Any] = deepcopy(run.settings)
    for dotted, value in overrides.items():
        *parents, last = dotted.removeprefix("run.").split(".")
        section = settings
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[last] = value
    return RunSpec(experiment=run.experiment, settings=settings)


def workspace_digests(contract: Contract, paths: StudyPaths) -> dict[str, str]:
    """Digest the workspace's files at freezing, since nobody yet knows which a script will open.

    A file is listed by the digest of its name, because a name may identify a person.
    """
    if not (contract.run and contract.run.experiment == "command"):
        return {}
    files = list(islice(_files(paths), _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        note(
            f"The workspace has over {_MOST_FILES:,} files, so later edits to the deepest will go "
            "unnoticed. List under run.files any that the script reads."
        )
    digests = {}
    for path in files[:_MOST_FILES]:
        with suppress(OSError):  # the script could not read it either
            digests[_key(paths.shown(path))] = _size_if_large(path) or digest_file(path)[:_SHORT]
    return digests


def edited_inputs(inputs: Sequence[Input], frozen: Setup, workspace: Path) -> dict[str, Difference]:
    """Find the files that were there at freezing, and were different when the job read them."""
    differences = {}
    for file in inputs:
        before = frozen.workspace.get(_key(file.path))
        now = _size_if_large(workspace / file.path) or file.digest[:_SHORT]
        if before not in (None, now) and f"./{file.path}" not in frozen.code:
            differences[f"input.{file.path}"] = Difference(registered=before, actual=now)
    return differences


def was_frozen(file: Input, frozen: Setup) -> bool:
    return _key(file.path) in frozen.workspace or f"./{file.path}" in frozen.code


def _files(paths: StudyPaths) -> Iterator[Path]:
    """Yield the user's own files, the shallowest first."""
    workspace = paths.workspace
    ours = {StudyPaths(workspace, name).data for name in study_names(workspace)}
    ours |= {paths.registration.parent, paths.reports.parent}
    folders = deque([workspace])
    while folders:
        with suppress(OSError):
            for path in sorted(folders.popleft().iterdir()):
                if path.name.startswith(".") or is_litter(path.name) or path in ours:
                    continue
                if path.is_file():
                    yield path
                elif path.is_dir() and not _is_environment(path):
                    folders.append(path)


def _is_environment(folder: Path) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    return folder.name == "node_modules" or any((folder / mark).exists() for mark in marks)


def _key(name: str) -> str:
    return digest_json(name)[:_SHORT]


def _size_if_large(path: Path) -> str | None:
    size = path.stat().st_size if path.is_file() else 0
    return f"{size:,} bytes" if size > _LARGEST_HASHED else None
