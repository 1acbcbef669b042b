"""What is made to be shared names nobody: in a result, each id gives way to a number, as in #7.

Every report and export is rendered from a `Result`, which passes through `Numbering.hide`. Where we
name a row, the text is a `Phrase`, whose ids are fields. Any other text is searched for ids, since
it may hold a user's words or a coefficient's name, and so a part that is added later is covered
too. The analysis and the ledger keep the ids, and so do the messages that only the owner sees.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from pandas import DataFrame, notna
from pydantic import BaseModel

from beforehand.analysis.results import EstimandResult, Fragility, StudyEffect
from beforehand.audit.audited_study import AuditedStudy
from beforehand.contract import Column, Contract, TableSpec
from beforehand.errors import Refusal
from beforehand.ledger.events import Corrected, Recorded
from beforehand.ledger.setup import predates_public_ids
from beforehand.nouns import noun_of
from beforehand.result import Listing, Result
from beforehand.tables import storage
from beforehand.tables.groups import cell_text
from beforehand.tables.phrases import Phrase, Quoted, cut_short

_THINGS = re.compile(
    r"(.* )?(item|question|problem|prompt|task|stimulus|word|sentence|passage|doc|document|seed"
    r"|trial|study)"
)
_PEOPLE = "(?i)id$|participant|subject|patient|person|respondent"
_CODE = re.compile(r"(?<![\w@.#-])[\w.+-]*[\d@][\w@.+-]*(?<![.+-])")
_OUR_CODES = re.compile(r"\d{,5}(\.\d+)?|.?.|(HC|CR)\d|(attempt|pilot)-\d+")
"""Of the words with a digit or an @, those that a sentence may have by chance."""
_END_OF_ID = re.compile(r"(?<=\S)(?![\w%]|[.,]\d)")
_LONG_NUMBER = re.compile(r"\d(\.\d+)?e\+\d\d")
_LONGEST_ID = 200
_SHORTEST_NAME = 5
_AS_REGISTERED = ("study", "contract", "registration", "versions", "power")
_BARE_IDS = {(EstimandResult, "unit_values"), (Fragility, "names"), (StudyEffect, "name")}


def private_columns(contract: Contract) -> list[str]:
    """The columns whose ids may be people's."""
    if predates_public_ids(contract):
        return []
    private, public = [], set[str]()
    for spec in contract.tables.values():
        key = [name for name in spec.key if not spec.columns[name].level_count]
        ids = (name for name in key if re.search(_PEOPLE, name))
        for name in filter(None, (spec.unit or next(iter(key), None), spec.crossed, *ids)):
            if not (spec.columns[name].level_count or _THINGS.fullmatch(noun_of(name).one)):
                private.append(name)
        public.update(spec.public_ids)
    return [name for name in dict.fromkeys(private) if name not in public]


class Numbering:
    """A study's ids, numbered in the order in which they were first recorded."""

    def __init__(self, columns: Collection[str], ids: Iterable[str], registered: str) -> None:
        self.columns, self._registered = columns, registered
        self.numbers = {each: f"#{n}" for n, each in enumerate(dict.fromkeys(ids), 1)}
        self._shown = {
            f"{each}.0" if each.isdecimal() else cell_text(each): number
            for each, number in self.numbers.items()
        } | self.numbers
        """The same, with each id also as a float prints it, or as a message cuts it short."""
        self._mention = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, columns))})[= ]")
        self._text = cache(self._in_text)

    @classmethod
    def of(cls, study: AuditedStudy) -> Numbering:
        record, history, contract = study.record, study.history, study.registration.setup.contract
        latest = study.registrations[-1].setup.contract
        public = {name for spec in latest.tables.values() for name in spec.public_ids}
        every = (
            name for each in study.registrations for name in private_columns(each.setup.contract)
        )
        columns = [name for name in dict.fromkeys(every) if name not in public]
        spec, ids = TableSpec(columns=dict.fromkeys(columns, Column(kind="text"))), list[str]()
        files = [b.path for each in history.events_of(Recorded) for b in each.event.tables.values()]
        files += (each.event.path for each in history.events_of(Corrected))  # they may bring ids
        for stored in files if columns else ():
            with suppress(Refusal):  # no result can hold the ids of a file that cannot be read
                ids += _ids_in(storage.load(record.path(stored), spec)[columns])
        return cls(columns, ids, contract.model_dump_json())

    @classmethod
    def of_sample(cls, contract: Contract, rows: DataFrame) -> Numbering:
        columns = [name for name in private_columns(contract) if name in rows]
        return cls(columns, _ids_in(rows[columns]), contract.model_dump_json())

    def hide(self, result: Result) -> Result:
        if result.numbered or not self.numbers:
            return result
        fields = {name: self._walk(value) for name, value in result if name not in _AS_REGISTERED}
        return result.model_copy(update=fields | {"numbered": tuple(self.columns)})

    def _walk(self, value: Any, *, bare: bool = False) -> Any:
        """Number the ids in a value. Where it is `bare`, a whole text may be any id."""
        match value:
            case Phrase():
                return value.written(self._cell)
            case str():
                return (bare and self._shown.get(value)) or self._text(value)
            case Listing():
                ids = [heading in self.columns for heading in value.headings]
                rows = (zip(row, ids, strict=True) for row in value.rows)
                cells = (tuple(self._walk(cell, bare=bare) for cell, bare in row) for row in rows)
                return value.model_copy(update={"rows": tuple(cells)})
            case BaseModel():
                kind = type(value)
                fields = {
                    name: self._walk(getattr(value, name), bare=(kind, name) in _BARE_IDS)
                    for name in _open_fields(kind)
                }
                return value.model_copy(update=fields)
            case Mapping():
                pairs = [
                    (self._walk(key, bare=bare), self._walk(each)) for key, each in value.items()
                ]
                return dict(sorted(pairs) if bare else pairs)  # the ids' own order would tell
            case tuple() | list() if value and not isinstance(value[0], float):
                return type(value)(self._walk(each, bare=bare) for each in value)
        return value

    def _cell(self, cell: Quoted) -> str:
        """A cell of another column may be any text of the user's."""
        number = cell.column in self.columns and self.numbers.get(_as_printed(cell.value))
        return number or cut_short(self._text(cell.value))

    def _in_text(self, text: str) -> str:
        """Number an id that follows its column's name, is a code, or is the whole text.

        What the registration itself says stays, since that is shared too.
        """
        if len(text) >= _SHORTEST_NAME and (number := self._unmistakable(text)) != text:
            return number
        for mention in reversed(list(self._mention.finditer(text))):
            start, rest = mention.end(), text[mention.end() :]
            ends = [end.start() for end in _END_OF_ID.finditer(rest[: _LONGEST_ID + 1])]
            named = next((rest[:end] for end in reversed(ends) if rest[:end] in self._shown), None)
            if named and not self._is_registered(mention[0] + named):
                text = text[:start] + self._shown[named] + rest[len(named) :]
        return _CODE.sub(lambda code: self._unmistakable(code[0]), text)

    def _is_registered(self, text: str) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", self._registered))

    def _unmistakable(self, word: str) -> str:
        hidden = word in self._shown and not (
            _OUR_CODES.fullmatch(word) or self._is_registered(word)
        )
        return self._shown[word] if hidden else word


@cache
def _open_fields(kind: type[BaseModel]) -> list[str]:
    """The fields that can hold any text, unlike a status or a number."""
    closed = re.compile(
        r"typing\.Literal\[[^]]*\]|\b(class|bool|int|float|None|typing\.Optional)\b|\W"
    )
    fields = kind.model_fields.items()
    return [name for name, field in fields if closed.sub("", str(field.annotation))]


def _ids_in(rows: DataFrame) -> list[str]:
    cells = rows.drop_duplicates().to_numpy(object).ravel()
    return [_as_printed(cell) for cell in cells[notna(cells)]]


def _as_printed(cell: str | float) -> str:
    """A long id in a column of numbers is stored as 1.2345e+10, and printed with its digits."""
    is_text = isinstance(cell, str) and not _LONG_NUMBER.fullmatch(cell)
    return str(cell) if is_text else cell_text(float(cell))
