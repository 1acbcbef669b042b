"""The `run` section of an `evaluate` study."""

import re
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    JsonValue,
    field_validator,
    model_validator,
)

from beforehand.claude import ClaudeAccess, ClaudeSettings
from beforehand.contract.sections import MAIN_TABLE, Column
from beforehand.experiments.evaluate.blanks import blanks_in
from beforehand.experiments.grid import Grid, Level
from beforehand.experiments.parts.settings import Seeds
from beforehand.lm.settings import Decoding, Memory, Recipe
from beforehand.lm.source import Precision, Template
from beforehand.values import Value

ORDER_BLANKS = ("first", "second")


def _as_typed(value: object) -> object:
    if isinstance(value, dict):
        raise ValueError('put it in quotes, as in "{answer}"; YAML reads a bare { as a mapping')
    if isinstance(value, bool | float):
        raise ValueError("put it in quotes, so that it is spelt as you typed it")
    return str(value) if isinstance(value, int) else value


def _with_sound_blanks(text: str) -> str:
    blanks_in(text)
    return text


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _named(sections: object) -> object:
    """Check the names of arms or probes. One with nothing after its colon takes the defaults."""
    if not isinstance(sections, dict):
        return sections
    for name in sections:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII):
            raise ValueError(f'"{name}" cannot be a name; use up to 40 letters, digits, _ . and -')
    return {name: {} if section is None else section for name, section in sections.items()}


_Text: TypeAlias = Annotated[str, Field(min_length=1), BeforeValidator(_as_typed)]
Wording: TypeAlias = Annotated[_Text, AfterValidator(_with_sound_blanks)]
"""A text whose `{blanks}` an item's fields fill."""
_Wordings: TypeAlias = Annotated[tuple[Wording, ...], BeforeValidator(_listed)]
_Names: TypeAlias = Annotated[tuple[_Text, ...], BeforeValidator(_listed)]


class DataSource(Value):
    """A file or folder, or a data set on the hub."""

    path: str = Field(min_length=1)
    config: str | None = None
    split: str | None = None
    revision: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, written: object) -> object:
        if isinstance(written, list):
            raise ValueError("name one file, or a folder that holds them all")
        return {"path": written.replace("\\", "/")} if isinstance(written, str) else written

    @property
    def label(self) -> str:
        return f"{self.path}@{self.revision}" if self.revision else self.path


class Steer(Value):
    """Contrastive activation addition (Rimsky et al. 2024)."""

    pairs: DataSource
    depth: float = Field(default=0.6, gt=0, lt=1)
    """The share of the blocks that come before the vector is added."""
    strength: float = Field(default=1.0, ge=-1000, le=1000)
    """A multiple of the pairs' mean difference."""
    direction: Literal["contrast", "random"] = "contrast"
    """`random` is the control: for each item, a random direction of the same norm."""
    start: Literal["prompt", "reply"] = "prompt"

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, written: object) -> object:
        return {"pairs": written} if isinstance(written, str) else written


class Arm(Value):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    model: _Text | None = None
    revision: _Text | None = None
    template: Template | None = None
    parent: _Text | None = Field(default=None, alias="from")
    """The arm whose model and adapter this one takes, and may train further."""
    train: DataSource | None = None
    training: dict[str, JsonValue] = {}
    """Changes to its parent's `training`, or else to the study's."""
    system: _Text | None = None
    steer: Steer | None = None
    grid: Grid = {}
    levels: dict[str, Level] = {}
    """Further columns, each with this arm's level, as in `{size: 0.135}`."""

    @field_validator("training", "steer", mode="before")
    @classmethod
    def _lists_belong_in_a_grid(cls, written: object) -> object:
        for key, value in written.items() if isinstance(written, dict) else ():
            if isinstance(value, list):
                raise ValueError(f"for an arm at each level, write grid: {{{key}: {value}}}")
        return written


class Generation(Value):
    max_tokens: int = Field(default=200, ge=1, le=8192)
    temperature: Annotated[FiniteFloat, Field(ge=0, le=100)] | None = None
    """Left out, a single answer is greedy, and several are sampled at 1."""
    top_k: int | None = Field(default=None, ge=1)
    top_p: float | None = Field(default=None, gt=0, le=1)
    stop: _Names = ()
    """Texts before the first of which a reply is cut."""

    @property
    def shaped(self) -> bool:
        """Whether it says how tokens are to be drawn."""
        return (self.temperature, self.top_k, self.top_p) != (None, None, None)


class Score(Value):
    match: _Wordings = ()
    exact: bool = False
    extract: str | None = None
    """A regular expression. Its last match, or that match's first group, is the answer."""
    judge: _Text | None = None
    """The file that holds a rubric."""
    scale: tuple[int, int] | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.match) == bool(self.judge):
            raise ValueError('give either match: "{answer}" or judge: rubric.md')
        if self.judge and (self.exact or self.extract):
            raise ValueError("exact and extract go with match, and not with judge")
        if self.scale and not (self.judge and 0 < self.scale[1] - self.scale[0] <= 100):
            raise ValueError("scale goes with judge, and is two ends within 100, as in [1, 5]")
        try:
            re.compile(self.extract or "")
        except re.error as error:
            raise ValueError(f"extract is no regular expression ({error})") from None
        return self


Role: TypeAlias = Literal["system", "user", "assistant"]


class Probe(Value):
    prompt: tuple[dict[Role, Wording], ...] = Field(min_length=1, max_length=100)
    """Its turns. Between two of the user's, the model writes a reply of its own."""
    reply: Wording | None = None
    choices: _Wordings = ()
    answer: Wording | None = None
    answer_index: Wording | None = None
    """This or `answer` names the right choice, which is otherwise the first."""
    closed: bool = False
    """Whether a choice is scored with the end of the turn."""
    generate: Generation | None = None
    samples: int = Field(default=1, ge=1, le=10_000)
    score: Score | None = None

    @field_validator("prompt", mode="before")
    @classmethod
    def _as_turns(cls, written: Any) -> object:
        turns = []
        for turn in written if isinstance(written, list | tuple) else [written]:
            if not isinstance(turn, dict) or None in turn.values():
                turn = {"user": turn}
            elif turn.keys() == {"role", "content"}:
                turn = {turn["role"]: turn["content"]}
            elif len(turn) != 1:
                raise ValueError("list the turns, as in [{user: …}, {assistant: …}, {user: …}]")
            turns.append(turn)
        return turns

    @field_validator("generate", mode="before")
    @classmethod
    def _with_defaults(cls, written: object) -> object:
        return {} if written is True else written

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if not (self.choices or self.generate):
            raise ValueError("give it choices: […] to score, or generate: {max_tokens: 60}")
        if self.choices and self.score:
            raise ValueError("choices are scored by their probabilities; remove score")
        if self.choices and self.generate and len(self.prompt) == 1:
            raise ValueError("give choices or generate; to have both, write two probes")
        if not self.choices and (self.answer or self.answer_index or self.closed):
            raise ValueError("answer and closed go with choices; here, use score: {match: …}")
        if self.answer and self.answer_index:
            raise ValueError("give answer or answer_index, not both")
        if self.samples > 1 and not (self.generate and self.sampled):
            raise ValueError("its samples would all be the same; generate at a temperature above 0")
        if 0 < ((self.generate and self.generate.temperature) or 0) < 0.01:
            raise ValueError("a temperature is 0, for greedy decoding, or at least 0.01")
        return self

    @property
    def decoding(self) -> Decoding:
        how = self.generate or Generation()
        greedy = how.temperature == 0 or (self.samples == 1 and not how.shaped)
        return Decoding(
            temperature=how.temperature or 1,
            top_k=1 if greedy else how.top_k,
            top_p=how.top_p or 1,
            max_tokens=how.max_tokens,
        )

    @property
    def stop(self) -> tuple[str, ...]:
        return self.generate.stop if self.generate else ()

    @property
    def sampled(self) -> bool:
        return self.decoding.top_k != 1

    @property
    def asked_blanks(self) -> list[str]:
        """The blanks in what the model reads."""
        texts = [*(text for turn in self.prompt for text in turn.values()), self.reply or ""]
        return list(dict.fromkeys(blank for text in texts for blank in blanks_in(text)))

    @property
    def both_orders(self) -> bool:
        return bool(self.choices) and set(ORDER_BLANKS) <= set(self.asked_blanks)


class TableContent(Value):
    """The arms and probes whose rows a table holds. None listed means all."""

    arms: _Names = ()
    probes: _Names = ()


class Inputs(Value):
    """What the user's files held when the registration was read. It is never written by hand."""

    units: int | None = None
    fields: dict[str, Column] = {}
    sparse: tuple[str, ...] = ()
    """The fields that some item lacks."""
    versions: dict[str, str] = {}
    """Each file's digest, or hub set's commit."""


class EvaluateSettings(Value):
    model: _Text | None = None
    revision: _Text | None = None
    template: Template = "chat"
    items: DataSource
    unit: _Text = "item"
    """The field whose values are independent, if several items share a passage or a fact."""
    skip: int = Field(default=0, ge=0)
    take: int | None = Field(default=None, ge=2)
    """Of the units in their random order, how many are passed over, and how many are used."""
    seeds: Seeds = (0,)
    training: Recipe = Recipe()
    arms: Annotated[dict[str, Arm], BeforeValidator(_named)] = Field(
        default_factory=lambda: {"base": Arm()}, min_length=1
    )
    grid: Grid = {}
    probes: Annotated[dict[str, Probe], BeforeValidator(_named)] = Field(min_length=1)
    tables: Annotated[dict[str, TableContent], BeforeValidator(_named)] = Field(
        default={MAIN_TABLE: TableContent()}, min_length=1
    )
    judge: ClaudeSettings | None = None
    claude: ClaudeAccess = ClaudeAccess()
    """How the arms that are Claude are reached."""
    precision: Precision = "float32"
    memory: Memory = Memory()
    inputs: Inputs = Inputs()

    @field_validator("judge", mode="before")
    @classmethod
    def _from_a_name(cls, written: object) -> object:
        return {"model": written} if isinstance(written, str) else written

    def probes_of(self, table: str) -> dict[str, Probe]:
        listed = self.tables[table].probes
        return {name: probe for name, probe in self.probes.items() if name in listed or not listed}

    @property
    def rubrics(self) -> dict[str, DataSource]:
        """The rubric of each probe that is judged."""
        scores = {name: probe.score for name, probe in self.probes.items()}
        return {n: DataSource.model_validate(s.judge) for n, s in scores.items() if s and s.judge}
