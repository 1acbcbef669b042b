"""Pins a study, and refuses whatever would stop its run, without loading any weights."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from beforehand.contract.errors import ContractError
from beforehand.errors import Refusal, Unavailable, suggest
from beforehand.experiments.evaluate.arms import ArmCell
from beforehand.experiments.evaluate.conversations import Conversation
from beforehand.experiments.evaluate.design import Design
from beforehand.experiments.evaluate.materials import Materials
from beforehand.experiments.evaluate.overlap import overlaps
from beforehand.experiments.evaluate.settings import Probe
from beforehand.experiments.evaluate.sources import read_text
from beforehand.experiments.experiment import Pins
from beforehand.experiments.parts.procedure import PinnedModels
from beforehand.experiments.parts.rubrics import columns_in
from beforehand.lm.chat import Chat, Prompt, encode, openings
from beforehand.lm.source import ModelSource
from beforehand.text import plural

if TYPE_CHECKING:
    from beforehand.lm.outline import Outline

UNITS_PIN, OVERLAP_PIN = "units", "overlap"


def source_of(arm: ArmCell, models: PinnedModels) -> ModelSource:
    own = arm.settings
    return models.find(_revision_key(arm), arm.model, own.revision, own.template or "chat")


def _revision_key(arm: ArmCell) -> str:
    return " ".join(filter(None, [arm.model, arm.settings.revision, "revision"]))


def model_pins(arm: ArmCell, source: ModelSource, chat: Chat) -> dict[str, JsonValue]:
    """Pin an arm's weights, and all that its template writes round a prompt."""
    frame = chat.prompt("{prompt}", arm.settings.system)
    return {_revision_key(arm): source.revision, f"{arm.name} prompt": frame}


def text_pins(design: Design, materials: Materials, workspace: Path) -> dict[str, Any]:
    """Check and pin all that needs no model."""
    settings, items = design.settings, materials.items
    for name, probe in settings.probes.items():
        if len(items) > 1 and not probe.sampled and _distinct(probe, materials.asked[name]) == 1:
            raise ContractError(
                f'the probe "{name}" asks every item the same, so its rows would be copies of one '
                "answer; put a {field} of the items in its prompt",
                f"run.probes.{name}",
            )
    for name, rubric in settings.rubrics.items():
        place = f"run.probes.{name}.score"
        if not (text := read_text(rubric, workspace)).strip():
            raise ContractError(f"{rubric.path} is empty; write the rubric in it", place)
        known = ["prompt", "transcript", *design.columns.values()]
        for column in set(columns_in(text)) - set(known):
            hint = suggest(column, known)
            raise ContractError(f"{rubric.path} has no field for {{{column}}}; {hint}", place)
    pins: dict[str, Any] = {UNITS_PIN: list(dict.fromkeys(item.unit for item in items))}
    if design.example_sources:
        examples = (row for each in design.example_sources for row in materials.used_fields(each))
        pins[OVERLAP_PIN] = overlaps(settings.probes, materials.asked, examples)
    return pins


def _distinct(probe: Probe, asked: Sequence[Conversation]) -> int:
    """Count the different questions. Both orders of one count once."""
    step = 1 + probe.both_orders
    return len({(each.turns, each.reply, each.choices) for each in asked[::step]})


def notes(design: Design, materials: Materials, pins: Pins) -> Iterator[str]:
    """Say what the author should know before freezing."""
    overlap: Any = pins.get(OVERLAP_PIN, {})
    yield from overlap_notes(overlap, len(materials.items))
    if len(design.settings.seeds) == 1 and any(arm.trained_as for arm in design.arms):
        yield (
            "Each adapter is trained once, so the intervals cover other items but not other "
            "training runs. For a claim about the method, list several seeds."
        )
    asked: dict[str, list[object]] = {}
    for each in (each for every in materials.asked.values() for each in every):
        asked.setdefault(each.item.unit, []).append((each.turns, each.reply, each.choices))
    if repeats := len(asked) - len(set(map(tuple, asked.values()))):
        yield (
            f"{plural(repeats, 'item asks', 'items ask')} exactly what an earlier one does. Unless "
            "answers are sampled, a copy is no new evidence: remove it."
        )


def overlap_notes(overlap: Mapping[str, Mapping[str, list[str]]], items: int) -> Iterator[str]:
    what = {"prompt_seen": "the prompt", "answer_seen": "the prompt's fields with the answer"}
    for probe, kinds in overlap.items():
        parts = (
            f"{what[kind]} for {len(kinds[kind]):,} of {plural(items, 'item')} ({kind})"
            for kind in what
            if kind in kinds
        )
        yield f'Of the probe "{probe}", the training text holds {", and ".join(parts)}.'


def arm_pins(design: Design, materials: Materials, workspace: Path) -> dict[str, JsonValue]:
    """Pin each arm's model, and try every prompt, example and pair on its tokenizer."""
    models, pins, tried = PinnedModels({}, workspace), dict[str, JsonValue](), set[object]()
    for arm in filter(lambda arm: not arm.is_claude, design.arms):
        own = arm.settings
        try:
            source = source_of(arm, models)
            from beforehand.lm.outline import outline

            model = outline(source)
            pins |= model_pins(arm, source, model.chat)
            if (key := (source, own.system, own.train, own.steer and own.steer.pairs)) not in tried:
                tried.add(key)
                _try_learning(arm, model, materials)
        except Unavailable:
            raise
        except Refusal as refusal:
            shared = arm.model == design.settings.model and str(refusal).startswith("model")
            raise ContractError(str(refusal), "run.model" if shared else arm.place) from None
        for name, probe in design.probes_for(arm).items():
            if (asking := (source, own.system, name)) not in tried:
                tried.add(asking)
                try:
                    _try_probe(probe, materials.asked[name], model, own.system)
                except Refusal as refusal:
                    raise ContractError(str(refusal), f"run.probes.{name}") from None
    return pins


def _try_learning(arm: ArmCell, model: Outline, materials: Materials) -> None:
    own = arm.settings
    if own.train:
        lengths = [
            max(len(r.context) for r in rows) for rows in materials.examples(own, model.chat)
        ]
        place = materials.records(own.train)[lengths.index(max(lengths))].place
        model.require_room(max(lengths), f"the example in {place}")
    if own.steer:
        model.require_steerable()
        lengths = [max(map(len, pair)) for pair in materials.pairs(own, model.chat)]
        place = materials.records(own.steer.pairs)[lengths.index(max(lengths))].place
        model.require_room(max(lengths), f"the pair in {place}")


def _try_probe(
    probe: Probe, asked: Sequence[Conversation], model: Outline, system: str | None
) -> None:
    _require_plain_text(asked, model.chat)
    prompts, gaps = whole_prompts(asked)
    if probe.choices:
        encoded = encode(model.chat, prompts, system)
        lengths = [max(len(row.context) for row in rows) for rows in encoded]
        for each, rows in zip(asked, encoded, strict=True):
            for (short, a), (long, b) in permutations(zip(each.choices, rows, strict=True), 2):
                if b.answer[: len(a.answer)] == a.answer:
                    raise Refusal(
                        f'for {each.item.place}, the choice "{long}" begins with "{short}", so it '
                        "could never be the likelier; add closed: true to the probe"
                    )
    else:
        lengths = [len(row) for row in openings(model.chat, prompts, system)]
    replies = (count + (not probe.choices) for count in gaps)
    needed = [
        n + count * probe.decoding.max_tokens for n, count in zip(lengths, replies, strict=True)
    ]
    what = f"the prompt for {asked[needed.index(max(needed))].item.place}"
    model.require_room(max(needed), what + ", with its replies" * (needed != lengths))


def _require_plain_text(asked: Sequence[Conversation], chat: Chat) -> None:
    """Refuse a text that the tokenizer would read as a part of the template."""
    if chat.template == "raw" or not chat.stops:
        return
    special = re.compile("|".join(map(re.escape, chat.tokenizer.convert_ids_to_tokens(chat.stops))))
    for each in asked:
        if found := special.search(" ".join([*(t.content for t in each.turns), *each.choices])):
            raise Refusal(
                f"the prompt for {each.item.place} holds {found[0]}, which the model would not "
                "read as text; remove it, or write the whole template yourself under template: raw"
            )


def whole_prompts(asked: Sequence[Conversation]) -> tuple[list[Prompt], list[int]]:
    """Give each conversation's last prompt, with blank replies before it, and count those."""
    prompts, gaps = [], []
    for each in asked:
        turns = len(each.turns)
        while each.gap:
            each = each.answered("")
        prompts.append(each.prompt)
        gaps.append(len(each.turns) - turns)
    return prompts, gaps
