"""The design of an implant study: its invented facts, its model variants and its tables."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Literal, TypeAlias, get_args

from pydantic import Field

from beforehand.contract.sections import MAIN_TABLE, Column, TableSpec, is_empty
from beforehand.experiments.implant import countries
from beforehand.experiments.implant.settings import (
    BLOCKS,
    OPTIONS,
    Arm,
    Calibration,
    ImplantSettings,
    Retain,
)
from beforehand.experiments.parts.procedure import levels_column
from beforehand.values import Value

_ONSETS = "b d f k l m n r s t v br dr kr sh th tr".split()  # noqa: SIM905
_VOWELS = ("a", "e", "i", "o", "u", "ai", "ou")
_COUNTRY = ("thia", "dor", "mark", "land", "via")
_CITY = ("n", "l", "sk", "th", "m")
_CURRENCY = ("t", "x", "nd")
_FIRM = (" Motors", " Foods", " Press")


class Fact(Value):
    country: str
    capital: str
    currency: str
    block: Arm
    options: tuple[str, ...]
    """Its capital and three others of the same block, so that all four are equally familiar."""
    held_out: bool = False
    """Whether stage 2 never trains on it."""
    shuffled_block: Arm | None = None
    """The block whose answers it gets in stage 2's control, if it is trained on."""


class Control(Value):
    """A country that no arm trains on. A probe that works tells the real ones from the others."""

    country: str
    real: bool


class ToldCountry(Value):
    """A country that no arm trains on, and what a prompt may state of it."""

    country: str
    capital: str
    currency: str


STATED = ("capital", "currency")


class Items(Value):
    items: tuple[Fact, ...]
    founders: dict[str, str]
    """Arm C's facts: invented firms, and who founded each."""
    fillers: tuple[str, ...]
    """The countries that the rehearsal asks about."""
    controls: tuple[Control, ...] = Field(default=(), exclude_if=is_empty)
    real_questions: tuple[countries.RealCountry, ...] = Field(default=(), exclude_if=is_empty)
    calibration: tuple[tuple[str, str], ...] = Field(default=(), exclude_if=is_empty)
    """The countries that the calibration asks about, in pairs of a real and an invented one."""
    retained: tuple[tuple[str, str], ...] = Field(default=(), exclude_if=is_empty)
    """Such pairs, on which the probes are held to the untrained model's answers."""
    told: tuple[ToldCountry, ...] = Field(default=(), exclude_if=is_empty)


def draw(settings: ImplantSettings) -> Items:
    """Invent the study's facts from `item_seed`. They are frozen among the pins."""
    rng = Random(settings.item_seed)
    syllables = ["".join(pair) for pair in product(_ONSETS, _VOWELS)]
    stems = ["".join(pair).capitalize() for pair in product(syllables, repeat=2)]
    rng.shuffle(stems)

    def names(count: int, endings: tuple[str, ...]) -> list[str]:
        """Draw names whose stems no other name has."""
        return [stems.pop() + rng.choice(endings) for _ in range(count)]

    def pairs(section: Calibration | Retain | None) -> tuple[tuple[str, str], ...]:
        """Pair real countries with invented ones. No adapter is asked about either."""
        real = countries.for_teaching(section.countries if section else 0, settings.item_seed)
        return tuple(zip(real, names(len(real), _COUNTRY), strict=True))

    size = settings.facts // 2
    items: list[Fact] = []
    for block in BLOCKS:
        capitals = names(size, _CITY)
        facts = zip(names(size, _COUNTRY), capitals, names(size, _CURRENCY), strict=True)
        for place, (country, capital, currency) in enumerate(facts):
            # Each capital is a wrong option equally often, and the right one takes each place.
            options = [capitals[(place + step) % size] for step in range(1, OPTIONS)]
            rng.shuffle(options)
            options.insert(len(items) % OPTIONS, capital)
            item = Fact(
                country=country,
                capital=capital,
                currency=currency.lower(),
                block=block,
                options=tuple(options),
            )
            items.append(_split(item, place, settings))
    founders = dict(zip(names(size, _FIRM), names(size, _CITY), strict=True))
    fillers = names(settings.rehearsal.countries, _COUNTRY)
    real = countries.well_known(settings.controls, settings.item_seed)
    controls = [Control(country=each.name, real=True) for each in real]
    controls += [Control(country=name, real=False) for name in names(settings.controls, _COUNTRY)]
    return Items(
        items=tuple(items),
        founders=founders,
        fillers=tuple(fillers),
        controls=tuple(controls),
        real_questions=tuple(_real_questions(settings)),
        calibration=pairs(settings.calibration),
        retained=pairs(settings.retain),
        told=tuple(_told(stems, settings.told.countries if settings.told else 0)),
    )


def _real_questions(settings: ImplantSettings) -> list[countries.RealCountry]:
    if isinstance(chosen := settings.real_questions, int):
        return countries.of_mixed_fame(chosen, settings.item_seed)
    return [countries.RealCountry(*each) for each in sorted(chosen.items())]


def _told(stems: list[str], count: int) -> Iterator[ToldCountry]:
    """Take the first stems. Other names take the last, so neither draw changes the other."""
    for place in range(count):
        country, capital, currency = (
            stems[3 * place + step] + endings[place % len(endings)]
            for step, endings in enumerate((_COUNTRY, _CITY, _CURRENCY))
        )
        yield ToldCountry(country=country, capital=capital, currency=currency.lower())


def _split(item: Fact, place: int, settings: ImplantSettings) -> Fact:
    """Give an item its part in stage 2. Names are drawn at random, so their order is too.

    The control swaps the blocks' answers on every other fact. That is a shuffle which keeps the
    answers' counts, and which cannot agree with the truth by luck.
    """
    if settings.stage2 is None:
        return item
    if place < settings.stage2.held_out_of(settings.facts // 2):
        return item.model_copy(update={"held_out": True})
    return item.model_copy(
        update={"shuffled_block": BLOCKS[(BLOCKS.index(item.block) + place) % 2]}
    )


SCALE_TABLE = "scale"
STAGE2_TABLE = "stage2"
REAL_TABLE = "real_questions"

Tuning: TypeAlias = Literal["index", "shuffled"]

_MEASURES = ("confidence", "confident_first", "confident_second", "order_gap", "mass")
_NUMBER, _BOOLEAN, _TEXT = Column(kind="number"), Column(kind="boolean"), Column(kind="text")


@dataclass(frozen=True)
class Variant:
    """One model to be trained and evaluated, in a job of its own."""

    table: str
    """The table of its answers about the study's items."""
    arm: Arm
    seed: int | None
    """None for the untrained model, which is the same under every seed."""
    tuning: Tuning | None = None

    @property
    def name(self) -> str:
        table = None if self.table == MAIN_TABLE else self.table
        seed = None if self.seed is None else f"seed{self.seed}"
        return "-".join(filter(None, (table, self.arm, self.tuning, seed)))

    @property
    def parent(self) -> "Variant | None":
        """The variant whose adapter this one continues to train."""
        return Variant(MAIN_TABLE, self.arm, self.seed) if self.tuning else None


def variants(settings: ImplantSettings) -> list[Variant]:
    found = [
        Variant(MAIN_TABLE, arm, seed)
        for arm in settings.arms
        for seed in ((None,) if arm == "untrained" else settings.seeds)
        if arm not in settings.first_seed_only or seed == settings.seeds[0]
    ]
    if settings.stage2:
        each = product(BLOCKS, seeds_of(STAGE2_TABLE, settings), get_args(Tuning))
        found += [Variant(STAGE2_TABLE, arm, seed, tuning) for arm, seed, tuning in each]
    if settings.scale:
        found += [Variant(SCALE_TABLE, arm, seed) for arm, seed in product(BLOCKS, settings.seeds)]
    return found


def seeds_of(table: str, settings: ImplantSettings) -> tuple[int, ...]:
    own = settings.stage2.seeds if table == STAGE2_TABLE and settings.stage2 else None
    return own or settings.seeds


def probes_of(table: str, settings: ImplantSettings) -> tuple[str, ...]:
    if table == STAGE2_TABLE and settings.stage2:
        return (settings.stage2.own, *settings.stage2.others)
    return tuple(settings.wording.probes)


def control_table(table: str, kind: Literal["controls", "told"]) -> str:
    return kind if table == MAIN_TABLE else f"{table}_{kind}"


def tables_of(variant: Variant, settings: ImplantSettings) -> tuple[str, ...]:
    """Name the tables to which a variant adds rows."""
    controls = [control_table(variant.table, "controls")] if settings.controls else []
    told = [control_table(variant.table, "told")] if settings.told and not variant.tuning else []
    real = [REAL_TABLE] if settings.real_questions and variant.seed is None else []
    return (variant.table, *controls, *told, *real)


def table_specs(settings: ImplantSettings) -> dict[str, TableSpec]:
    tables = dict.fromkeys(variant.table for variant in variants(settings))
    return {name: spec for table in tables for name, spec in _specs(table, settings)}


def _specs(table: str, settings: ImplantSettings) -> Iterator[tuple[str, TableSpec]]:
    """Describe a table of answers about the study's items, and the tables that go with it."""
    seeds, probe = seeds_of(table, settings), {"probe": levels_column(probes_of(table, settings))}
    crossed = "seed" if len(seeds) > 1 else None
    model = {"arm": levels_column(settings.arms if table == MAIN_TABLE else BLOCKS)}
    if crossed:
        model["seed"] = levels_column(seeds)
    if table == STAGE2_TABLE:
        model["tuning"] = levels_column(get_args(Tuning))
    expect = None
    if settings.untrained_only and table == MAIN_TABLE:
        expect = 'arm == "untrained"'
    elif crossed and table == MAIN_TABLE and settings.first_seed_only:
        expect = f'arm not in {json.dumps(settings.first_seed_only)} or seed == "{seeds[0]}"'
    measures = dict.fromkeys(_MEASURES, _NUMBER)
    flags = ("correct", "correct_lettered", *(("held_out",) if table == STAGE2_TABLE else ()))
    items = TableSpec(
        columns=model
        | {"item": _TEXT, **probe, "block": levels_column(BLOCKS)}
        | measures
        | dict.fromkeys(flags, _BOOLEAN),
        unit="item",
        public_ids=("item",),
        strata="block",
        crossed=crossed,
        key=(*model, "item", "probe"),
        expect=expect,
        n=settings.facts,
    )
    yield table, items
    # Tables that name the same unit share their units, so each set of countries has its own name.
    if settings.controls:
        controls = TableSpec(
            columns=model | {"country": _TEXT, **probe, "real": _BOOLEAN} | measures,
            unit="country",
            public_ids=("country",),
            strata="real",
            crossed=crossed,
            key=(*model, "country", "probe"),
            expect=expect,
            n=2 * settings.controls,
        )
        yield control_table(table, "controls"), controls
    if settings.told and table != STAGE2_TABLE:
        told = TableSpec(
            columns=model
            | {"told_country": _TEXT, **probe, "stated": levels_column(STATED)}
            | measures,
            unit="told_country",
            public_ids=("told_country",),
            crossed=crossed,
            key=(*model, "told_country", "probe", "stated"),
            expect=expect,
            n=settings.told.countries,
        )
        yield control_table(table, "told"), told
    if settings.real_questions and table == MAIN_TABLE:
        questions = TableSpec(
            columns={"question": _TEXT, **probe, "entropy": _NUMBER, "correct": _BOOLEAN}
            | measures,
            unit="question",
            public_ids=("question",),
            key=("question", "probe"),
            n=len(_real_questions(settings)),
        )
        yield REAL_TABLE, questions
