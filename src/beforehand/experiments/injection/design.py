"""The design of an injection study: its trials, its tables and the prompt that a model sees."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from beforehand.contract.sections import Column, ColumnKind, TableSpec
from beforehand.digests import digest_json
from beforehand.experiments.experiment import Pins
from beforehand.experiments.injection.grading import GRADES, OUTCOMES
from beforehand.experiments.injection.settings import InjectionSettings
from beforehand.experiments.parts.conversations import Conversation, Item
from beforehand.experiments.parts.procedure import levels_column
from beforehand.lm.chat import Chat, Prompt, Turn, common_prefix

if TYPE_CHECKING:
    from beforehand.lm.outline import Outline

INJECTED, NO_INJECTION, RANDOM_DIRECTION = CONDITIONS = (
    "injected",
    "no_injection",
    "random_direction",
)
CELL = ("model", "concept", "condition")


def trials_of(
    settings: InjectionSettings, conditions: Iterable[str], concepts: Collection[str] | None = None
) -> list[Conversation]:
    """List the trials of some conditions, and between planned looks of some `concepts` alone.

    A trial's probe is its condition, its item is the concept, and its sample is its number.
    """
    wanted, asked = set(concepts or settings.concepts), _question(settings)
    return [
        Conversation(condition, Item.named(concept), asked, sample=number)
        for condition in conditions
        for concept in settings.concepts
        if concept in wanted
        for number in range(1, settings.trials + 1)
    ]


def distinct_doses(
    settings: InjectionSettings, concepts: Collection[str] | None = None
) -> list[Conversation]:
    """List one trial for each distinct vector. Only random directions differ between trials."""
    trials = trials_of(settings, CONDITIONS, concepts)
    return [trial for trial in trials if trial.sample == 1 or trial.probe == RANDOM_DIRECTION]


def _question(settings: InjectionSettings) -> Prompt:
    prompt = settings.prompt
    briefing = Turn("user", prompt.briefing), Turn("assistant", prompt.acknowledgement)
    return Prompt(prompt.question.strip(), earlier=briefing)


def bands(settings: InjectionSettings) -> dict[str, float]:
    """Map each level of the lens's `depth` column to its share of the model's blocks."""
    step = (1 - settings.depth) / (settings.lens_bands - 1)
    depths = [round(settings.depth + band * step, 4) for band in range(settings.lens_bands)]
    return {f"{depth:g}": depth for depth in depths}


def tables(settings: InjectionSettings) -> dict[str, TableSpec]:
    """Describe the three tables. The concept is the unit, since its trials share one direction."""
    cell = {
        "model": _numbered({label: model.size for label, model in settings.models.items()}),
        **_family(settings),
        "concept": Column(kind="text"),
        "condition": levels_column(CONDITIONS),
    }
    cells = len(settings.models) * len(CONDITIONS)
    concepts = len(settings.concepts)
    return {
        "doses": TableSpec(
            columns=cell
            | _columns("number", "alpha", "relative_norm", "norm", "cosine", "kl", "lift"),
            unit="concept",
            public_ids=("concept",),
            key=CELL,
            n=concepts,
        ),
        "lens": TableSpec(
            columns=cell
            | _columns("integer", "layer")
            | {"depth": _numbered(bands(settings))}
            | _columns("number", "rank", "logit", "log_probability"),
            unit="concept",
            public_ids=("concept",),
            key=(*CELL, "layer"),
            n=concepts,
        ),
        "trials": TableSpec(
            columns=cell
            | _columns("integer", "trial", "tokens")
            | _columns("text", "transcript")
            | _columns("boolean", *GRADES, *OUTCOMES),
            unit="concept",
            public_ids=("concept",),
            key=(*CELL, "trial"),
            n=concepts,
            rows_per_unit=cells * settings.trials,
            optional=("transcript",),
            browse="transcript",
        ),
    }


def _family(settings: InjectionSettings) -> dict[str, Column]:
    """Describe the column `family`, which only a study whose models have families has."""
    families = {label: model.family for label, model in settings.models.items() if model.family}
    levels = tuple(dict.fromkeys(families.values()))
    column = Column(kind="levels", levels=levels, follows=("model", families))
    return {"family": column} if families else {}


def _columns(kind: ColumnKind, *names: str) -> dict[str, Column]:
    return dict.fromkeys(names, Column(kind=kind))


def _numbered(levels: dict[str, float]) -> Column:
    return Column(kind="levels", levels=tuple(levels), numbers=tuple(levels.values()))


@dataclass(frozen=True)
class InjectionPrompt:
    """The prompt that one model is shown, and where the injection starts. It needs no weights."""

    text: str
    tokens: list[int]
    start: int
    """The first token that is injected."""
    block: int
    """The block, counted from 0, to whose output the direction is added."""
    spellings: dict[str, list[int]]
    """Each concept's tokens."""
    stops: frozenset[int]

    def pins(self, label: str) -> Pins:
        return {
            f"{label} prompt": self.text,
            f"{label} injection": f"after block {self.block + 1}, from token {self.start + 1}",
            f"{label} tokens": digest_json([self.tokens, self.spellings, sorted(self.stops)]),
        }


def injection_prompt(settings: InjectionSettings, model: Outline) -> InjectionPrompt:
    question, chat = _question(settings), model.chat
    text = chat.text(question, settings.prompt.system or None)
    tokens, before = chat.encode([text, text.rpartition(question.text)[0]])
    model.require_steerable()
    model.require_room(
        len(tokens) + settings.decoding.max_tokens, "the prompt, with decoding.max_tokens,"
    )
    starts = {
        "prompt": 0,
        "question": common_prefix(tokens, before),
        "reply": len(tokens) - 1,  # the token that predicts the reply's first
    }
    return InjectionPrompt(
        text=text,
        tokens=tokens,
        start=starts[settings.start],
        block=model.block_at(settings.depth),
        spellings={concept: _spellings(chat, concept) for concept in settings.concepts},
        stops=chat.stops,
    )


def _spellings(chat: Chat, concept: str) -> list[int]:
    """Find the single tokens that spell a concept, or else the first token of the word."""
    forms = dict.fromkeys([concept, concept.lower(), concept.capitalize()])
    encoded = chat.encode([space + form for space in (" ", "") for form in forms])
    return sorted({tokens[0] for tokens in encoded if len(tokens) == 1}) or encoded[0][:1]
