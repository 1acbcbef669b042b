"""A study's items, training sets and contrast pairs, each read once and as it was pinned."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from beforehand.contract import Column
from beforehand.contract.errors import ContractError
from beforehand.digests import digest_json
from beforehand.errors import Refusal, suggest
from beforehand.experiments.evaluate.arms import ArmCell
from beforehand.experiments.evaluate.settings import Arm, DataSource, EvaluateSettings, TrainingSet
from beforehand.experiments.evaluate.sources import (
    SourceRow,
    read_rows,
    read_text,
    require_as_frozen,
)
from beforehand.experiments.experiment import Pins
from beforehand.experiments.parts.conversations import Conversation, Item, as_text, fill_system
from beforehand.experiments.parts.judges import judge_of
from beforehand.experiments.parts.judges.judge import Judge
from beforehand.experiments.parts.protocols import Grading, Scorer
from beforehand.lm.batches import TrainingStep
from beforehand.lm.chat import Chat, as_messages, contrast_tokens
from beforehand.lm.objectives import OBJECTIVES
from beforehand.lm.objectives.objective import Objective
from beforehand.lm.objectives.sft import Supervised

T = TypeVar("T")
Tokens = tuple[int, ...]
_SIDES = (("positive", "negative"), ("chosen", "rejected"))
ITEM = "item"
_MOST_ITEMS = 200_000
_MOST_LEVELS = 12
_LONGEST_LEVEL = 40
_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}", re.ASCII)
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]?\d\d?)?", re.ASCII)


class Materials:
    def __init__(self, settings: EvaluateSettings, workspace: Path) -> None:
        self._settings, self._workspace = settings, workspace
        self._rows: dict[DataSource, list[SourceRow]] = {}
        self._examples: dict[object, list[TrainingStep]] = {}

    def version(self, source: DataSource) -> str:
        """Give a source's version, and refuse one that has changed since it was frozen."""
        return require_as_frozen(source, self._workspace, self._settings.inputs.versions)

    def rows(self, source: DataSource) -> list[SourceRow]:
        if source not in self._rows:
            self._rows[source] = read_rows(source, self._workspace, self.version(source))
        return self._rows[source]

    def text(self, source: DataSource) -> str:
        self.version(source)
        return read_text(source, self._workspace)

    def judge(self, pins: Pins, folder: Path = Path()) -> Judge | None:
        """Find the study's judge, if a score needs it."""
        spec = self._settings.judge
        return (
            judge_of(spec, self._workspace, pins, folder)
            if spec and self._settings.judged
            else None
        )

    def grading(self, scorer: Scorer, pins: Pins, judge: Judge | None = None) -> Grading:
        """Gather what a scorer is given, with the text of its files."""
        files = {path: self.text(DataSource.model_validate(path)) for path in scorer.files}
        items = {item.id: item for item in self.items}
        return Grading(self._workspace, pins, files=files, grader=judge, items=items)

    def used_fields(self, source: DataSource) -> Iterator[dict[str, Any]]:
        """Yield each example or pair without its other fields, which may name its writer."""
        used = set(chain(*_SIDES, *(objective.reads for objective in OBJECTIVES.values())))
        mapped: Callable[[Any], Any] = source.mapped if isinstance(source, TrainingSet) else dict
        for fields in _each(self.rows(source), mapped):
            yield {name: value for name, value in fields.items() if name in used}

    @cached_property
    def items(self) -> list[Item]:
        return _items_in(self.rows(self._settings.items), self._settings)

    @cached_property
    def asked(self) -> dict[str, list[Conversation]]:
        """Each probe's conversations, item by item. An item asked in both orders has two."""
        asked: dict[str, list[Conversation]] = {name: [] for name in self._settings.probes}
        for name, probe in self._settings.probes.items():
            for item in self.items:
                try:
                    asked[name] += probe.conversations(name, item)
                except Refusal as refusal:
                    message = f'the probe "{name}" cannot be put to {item.place}: {refusal}'
                    raise ContractError(message, f"run.probes.{name}") from None
        return asked

    def examples(
        self, arm: ArmCell, chat: Chat, written: Sequence[SourceRow] = ()
    ) -> list[TrainingStep]:
        """Tokenise an arm's training set, or the rows that were `written` for it."""
        assert arm.settings.train
        objective = arm.recipe.minimised()
        if written:
            return _tokenised(written, dict, objective, arm.settings.system, chat)
        return self._kept_examples(arm.settings, arm.settings.train, objective, chat)

    def retained(self, arm: ArmCell, chat: Chat) -> list[TrainingStep]:
        source = arm.recipe.retain
        return self._kept_examples(arm.settings, source, Supervised(), chat) if source else []

    def _kept_examples(
        self, arm: Arm, source: TrainingSet, objective: Objective, chat: Chat
    ) -> list[TrainingStep]:
        key = (chat.name, arm.revision, arm.template, arm.system, source, repr(objective))
        if key not in self._examples:
            rows = self.rows(source)
            self._examples[key] = _tokenised(rows, source.mapped, objective, arm.system, chat)
        return self._examples[key]

    def pairs(self, arm: Arm, chat: Chat) -> list[tuple[Tokens, Tokens]]:
        """Tokenise the positive and the negative side of each of an arm's contrast pairs."""

        def pair(row: dict[str, Any]) -> tuple[Tokens, Tokens]:
            if not (sides := next((s for s in _SIDES if all(row.get(k) for k in s)), None)):
                raise Refusal("a contrast pair needs `positive` and `negative`")
            texts = [row[side] for side in sides]
            if prompt := row.get("prompt"):
                texts = [
                    as_messages(prompt, "user") + as_messages(each, "assistant") for each in texts
                ]
            system = fill_system(arm.system, row)
            positive, negative = (contrast_tokens(chat, each, system) for each in texts)
            if positive == negative:
                raise Refusal("the two sides of this pair are the same; change one")
            return positive, negative

        return list(_each(self.rows(arm.steer.pairs), pair)) if arm.steer else []


def _tokenised(
    rows: Sequence[SourceRow],
    mapped: Callable[[dict[str, Any]], dict[str, Any]],
    objective: Objective,
    system: str | None,
    chat: Chat,
) -> list[TrainingStep]:
    def example(fields: dict[str, Any]) -> TrainingStep:
        row = mapped(fields)
        objective.require_understood(
            row | {"system": None} if "{system}" in (system or "") else row
        )
        return objective.example(chat, row, fill_system(system, fields))

    return list(_each(rows, example))


def _each(rows: Sequence[SourceRow], read: Callable[[dict[str, Any]], T]) -> Iterator[T]:
    for place, fields in rows:
        try:
            yield read(fields)
        except Refusal as refusal:
            has = ", ".join(name for name, value in fields.items() if value is not None)
            raise Refusal(f"{place}: {refusal} (this row has {has or 'nothing'})") from None


def _items_in(records: Sequence[SourceRow], settings: EvaluateSettings) -> list[Item]:
    """Give each record its id and its unit, and keep those that `skip` and `take` choose."""
    names = dict.fromkeys(name for record in records for name in record.fields)
    if settings.unit not in (ITEM, *names):
        hint = suggest(settings.unit, names)
        raise ContractError(f'the items have no field "{settings.unit}"; {hint}', "run.unit")
    items: dict[str, Item] = {}
    for number, (place, own) in enumerate(records, start=1):
        fields = {ITEM: None if ITEM in names else number} | dict.fromkeys(names) | own
        name, unit = (_id(fields, key, place) for key in (ITEM, settings.unit))
        if earlier := items.get(name):
            raise Refusal(
                f'{place}: the item "{name}" repeats {earlier.place}; give '
                "each its own id, and name as run.unit any field that groups them"
            )
        items[name] = Item(name, unit, place, fields)

    # Salted, since the looks sort the units that are taken by their plain digests.
    units = sorted({item.unit for item in items.values()}, key=lambda u: digest_json(["take", u]))
    if (wanted := settings.skip + (settings.take or 1)) > len(units):
        raise ContractError(
            f'skip and take call for {wanted:,} units, and "{settings.items.path}" has '
            f"{len(units):,}; lower them",
            "run.take" if settings.take else "run.skip",
        )
    taken = set(units[settings.skip :][: settings.take])
    if len(chosen := [item for item in items.values() if item.unit in taken]) > _MOST_ITEMS:
        raise ContractError(
            f"that is {len(chosen):,} items, and the limit is {_MOST_ITEMS:,}; register take",
            "run.items",
        )
    return chosen


def _id(fields: dict[str, Any], key: str, place: str) -> str:
    if not (text := cell(fields[key])):
        raise Refusal(f'{place}: "{key}" is an id, so it needs a text or a number; fill it in')
    return text


def cell(value: Any) -> str | None:
    """Write a field as a table's cell, or give None if it is empty or holds several values."""
    if value is None or isinstance(value, list | dict | bytes) or value != value:
        return None
    return as_text(value).strip() or None


def field_columns(items: Sequence[Item]) -> tuple[dict[str, Column], tuple[str, ...]]:
    """Type each field that holds single values, and list those that some item lacks."""
    columns, sparse = {}, []
    for name in items[0].fields:
        cells = [cell(item.fields[name]) for item in items]
        if name.strip() and (filled := [text for text in cells if text]):
            columns[name] = _column(filled)
            sparse += [name] * (len(filled) < len(cells))
    return columns, tuple(sparse)


def _column(cells: Sequence[str]) -> Column:
    distinct = dict.fromkeys(cells)
    if all(text.lower() in ("true", "false") for text in distinct):
        return Column(kind="boolean")
    if all(map(_NUMBER.fullmatch, distinct)):
        return Column(kind="integer" if all(map(_INTEGER.fullmatch, distinct)) else "number")
    if (
        len(distinct) <= min(_MOST_LEVELS, len(cells) - 1)
        and len({plain_name(text) for text in distinct}) == len(distinct)
        and all(len(text) <= _LONGEST_LEVEL and text.isprintable() for text in distinct)
    ):
        return Column(kind="levels", levels=tuple(distinct))
    return Column(kind="text")


def plain_name(name: str) -> str:
    """Spell alike any names that a table's reader might take for one another.

    It is coarser than any one reader's rule, and must not follow them, since frozen tables have the
    columns that it gave.
    """
    return re.sub(r"[\W_]+", "", name).casefold()


def column_names(fields: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """Name each field's column. One whose name is taken, as `prompt` is, becomes `item_prompt`."""
    names, used = {}, set(map(plain_name, taken))
    for field in fields:
        name = field.strip()
        while plain_name(name) in used:
            name = f"{ITEM}_{name}"
        names[field] = name
        used.add(plain_name(name))
    return names
