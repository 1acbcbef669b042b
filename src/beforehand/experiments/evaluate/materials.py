"""A study's items, training sets and contrast pairs, each read once and as it was pinned."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from beforehand.errors import Refusal
from beforehand.experiments.evaluate.conversations import Conversation, conversations
from beforehand.experiments.evaluate.items import Item, items_in
from beforehand.experiments.evaluate.settings import Arm, DataSource, EvaluateSettings
from beforehand.experiments.evaluate.sources import Record, read_records, require_as_frozen
from beforehand.lm.chat import Chat, Completion, contrast_tokens, training_rows

T = TypeVar("T")
Tokens = tuple[int, ...]
_SIDES = (("positive", "negative"), ("chosen", "rejected"))
_USED = {"messages", "prompt", "completion", "text", *chain(*_SIDES)}


class Materials:
    def __init__(self, settings: EvaluateSettings, workspace: Path) -> None:
        self._settings, self._workspace = settings, workspace
        self._records: dict[DataSource, list[Record]] = {}
        self._examples: dict[object, list[list[Completion]]] = {}

    def records(self, source: DataSource) -> list[Record]:
        if source not in self._records:
            version = require_as_frozen(source, self._workspace, self._settings.inputs.versions)
            self._records[source] = read_records(source, self._workspace, version)
        return self._records[source]

    def used_fields(self, source: DataSource) -> Iterator[dict[str, Any]]:
        """Yield each example or pair without its other fields, which may name its writer."""
        for _, fields in self.records(source):
            yield {name: value for name, value in fields.items() if name in _USED}

    @cached_property
    def items(self) -> list[Item]:
        return items_in(self.records(self._settings.items), self._settings)

    @cached_property
    def asked(self) -> dict[str, list[Conversation]]:
        """Each probe's conversations, item by item. An item asked in both orders has two."""
        return {
            name: [each for item in self.items for each in conversations(name, probe, item)]
            for name, probe in self._settings.probes.items()
        }

    def examples(self, arm: Arm, chat: Chat) -> list[list[Completion]]:
        """Tokenise each record of an arm's training set."""
        key = (chat.name, arm.revision, arm.template, arm.system, arm.train)
        if arm.train and key not in self._examples:
            self._examples[key] = list(
                self._each(
                    arm.train, lambda row: training_rows(chat, _turns(row, chat), arm.system)
                )
            )
        return self._examples.get(key, [])

    def pairs(self, arm: Arm, chat: Chat) -> list[tuple[Tokens, Tokens]]:
        """Tokenise the positive and the negative side of each of an arm's contrast pairs."""

        def pair(row: dict[str, Any]) -> tuple[Tokens, Tokens]:
            if not (sides := next((s for s in _SIDES if all(row.get(k) for k in s)), None)):
                raise Refusal("a contrast pair needs `positive` and `negative`")
            texts = [row[side] for side in sides]
            if prompt := row.get("prompt"):
                texts = [_messages(prompt, "user") + _messages(each, "assistant") for each in texts]
            positive, negative = (contrast_tokens(chat, each, arm.system) for each in texts)
            if positive == negative:
                raise Refusal("the two sides of this pair are the same; change one")
            return positive, negative

        return list(self._each(arm.steer.pairs, pair)) if arm.steer else []

    def _each(self, source: DataSource, read: Callable[[dict[str, Any]], T]) -> Iterator[T]:
        for place, fields in self.records(source):
            try:
                yield read(fields)
            except Refusal as refusal:
                has = ", ".join(name for name, value in fields.items() if value is not None)
                raise Refusal(f"{place}: {refusal} (this row has {has or 'nothing'})") from None


def _turns(row: dict[str, Any], chat: Chat) -> dict[str, Any]:
    """Put a prompt and its completion through the template, as the probes will be."""
    if chat.template == "raw" or row.get("prompt") is None or row.get("completion") is None:
        return row
    prompt, completion = _messages(row["prompt"], "user"), _messages(row["completion"], "assistant")
    return row | {"prompt": prompt, "completion": completion}


def _messages(said: Any, role: str) -> list[Any]:
    return said if isinstance(said, list) else [{"role": role, "content": str(said).strip()}]
