"""The implant experiment: each variant's model, its training and its questions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beforehand.calls import argument
from beforehand.contract import TableSpec
from beforehand.experiments.experiment import Job, Output, Pins
from beforehand.experiments.implant.design import (
    REAL_TABLE,
    SCALE_TABLE,
    STATED,
    Items,
    Variant,
    control_table,
    draw,
    probes_of,
    table_specs,
    tables_of,
    variants,
)
from beforehand.experiments.implant.prompts import (
    after_telling,
    choice_probe,
    probe,
    real_recall,
    recall,
    training_phases,
)
from beforehand.experiments.implant.settings import ImplantSettings
from beforehand.experiments.implant.training import training
from beforehand.experiments.parts.conversations import Conversation, Item
from beforehand.experiments.parts.model_experiment import ModelExperiment
from beforehand.experiments.parts.probes.choices import choice_measures, scored_orders
from beforehand.experiments.parts.procedure import (
    PinnedModels,
    Procedure,
    Training,
    job_table,
    outline_of,
)
from beforehand.experiments.parts.protocols import Persona, Subject
from beforehand.experiments.parts.subjects.open_model import DryRun, OpenModel, TokenCache, Workload
from beforehand.lm.chat import Chat, Prompt
from beforehand.lm.source import ModelSource

if TYPE_CHECKING:
    from pandas import DataFrame

    from beforehand.lm.adapter import Adapter
    from beforehand.lm.engine import Engine
    from beforehand.lm.outline import Outline

_NAMED, _LETTERED = "named recall", "lettered recall"  # no probe's name has a space


class Implant(ModelExperiment[ImplantSettings]):
    settings_type = ImplantSettings

    def tables(self, settings: ImplantSettings) -> Mapping[str, TableSpec]:
        return table_specs(settings)

    def pin(self, settings: ImplantSettings, workspace: Path) -> Pins:
        items = {"items": draw(settings).model_dump(mode="json")}
        procedure = self.procedure(settings, items, workspace)
        pins = {key: pin for job in procedure.jobs() for key, pin in procedure.pins(job).items()}
        procedure.require_runnable()
        return {**pins, **items}

    def units(self, settings: ImplantSettings, pins: Pins) -> Sequence[str]:
        """List the countries. No job is divisible, since an adapter learns its facts together."""
        return [item.country for item in Items.model_validate(pins["items"]).items]

    def pilot_note(self, settings: ImplantSettings, registered: ImplantSettings) -> str | None:
        ours, theirs = (_countries(draw(each)) for each in (settings, registered))
        if ours.isdisjoint(theirs):
            return None
        chosen = any(isinstance(each.real_questions, dict) for each in (settings, registered))
        more = " and other real_questions" if chosen else ""
        return (
            "This pilot asks about registered countries, and the verdicts leave out any whose rows "
            "a pilot has shown. To keep them, stop now, and pilot with "
            f"{argument('settings', {'item_seed': registered.item_seed ^ 1})}{more}."
        )

    def procedure(self, settings: ImplantSettings, pins: Pins, workspace: Path) -> ImplantProcedure:
        return ImplantProcedure(settings, pins, workspace)


class ImplantProcedure(Procedure):
    def __init__(self, settings: ImplantSettings, pins: Pins, workspace: Path) -> None:
        self._settings, self._items = settings, Items.model_validate(pins["items"])
        self.precision, self.memory = settings.precision, settings.memory
        self._variants = {
            v.name: v for v in variants(settings) if v.seed is None or not settings.untrained_only
        }
        self._models = PinnedModels(pins, workspace)
        self._workloads: dict[object, Workload] = {}
        self._tokens = TokenCache(1)

    def jobs(self) -> Sequence[Job]:
        return [
            Job(
                name,
                tables_of(v, self._settings),
                (v.parent.name,) if v.parent else (),
                group=v.table,
            )
            for name, v in self._variants.items()
        ]

    def source(self, job: Job) -> ModelSource:
        settings, table = self._settings, self._variants[job.name].table
        named = settings.scale if table == SCALE_TABLE and settings.scale else settings
        return self._models.find(_revision_key(table), named.model, named.revision)

    def pins(self, job: Job) -> Pins:
        """Pin a job's model, and the exact text of what is asked about the first countries."""
        wording, item = self._settings.wording, self._items.items[0]
        probes = {f"{name} probe": probe(wording, name, item.country) for name in wording.probes}
        asked = {"recall": recall(wording, item), **probes}
        if told := self._settings.told:
            about = self._items.told[0]
            first = probe(wording, min(wording.probes), about.country)[0]
            asked["told"] = [after_telling(told, about, relation, first) for relation in STATED]
        return {
            _revision_key(self._variants[job.name].table): self.source(job).revision,
            "prompts": {name: [each.text for each in group] for name, group in asked.items()},
        }

    def require_runnable(self) -> None:
        """Refuse a model that is unsupported, or that could not read a job's longest row."""
        for job in self.jobs():
            model = outline_of(self.source(job))
            if self._settings.retain:
                model.require_steerable()  # the penalty reads the last block's output
            trained = (step.rows for each in self.trainings(job, model.chat) for step in each.steps)
            rows = chain(self.workload(job, model).scored, *trained)
            model.require_room(max(len(row.context) for row in rows), "a prompt")

    def trainings(self, job: Job, chat: Chat) -> Sequence[Training]:
        phases = training_phases(self._variants[job.name], self._settings, self._items)
        return [training(chat, phase, self._settings.wording, self._items) for phase in phases]

    def workload(self, job: Job, model: Outline) -> Workload:
        """Tokenise a job's questions, which are those of every job with the same tables."""
        if job.tables not in self._workloads:
            dry_run = DryRun(model, Persona(job.name, system=self._settings.wording.system))
            dry_run.score(questions(self._variants[job.name], self._settings, self._items))
            self._workloads[job.tables] = dry_run.workload
        return self._workloads[job.tables]

    def measure(self, job: Job, engine: Engine, adapter: Adapter | None) -> Output:
        persona = Persona(job.name, system=self._settings.wording.system)
        subject = OpenModel(persona, engine, adapter, tokens=self._tokens)
        tables = answers(subject, self._variants[job.name], self._settings, self._items)
        return Output(tables, self.pins(job))


def _revision_key(table: str) -> str:
    return "scale revision" if table == SCALE_TABLE else "revision"


def _countries(items: Items) -> set[str]:
    """Name the countries whose rows a pilot could repeat. Invented ones differ by `item_seed`."""
    real = [each.country for each in items.controls if each.real]
    return {items.items[0].country, *real, *(each.name for each in items.real_questions)}


def questions(variant: Variant, settings: ImplantSettings, items: Items) -> list[Conversation]:
    """List, for each country, any questions on its capital and then each probe in both orders."""
    names, asked = probes_of(variant.table, settings), []
    probes = {name: choice_probe(settings.wording, name) for name in names}
    for country, recalls in _topics(variant, settings, items):
        asked += [Conversation(name, country, prompt) for name, prompt in recalls.items()]
        for name, each in probes.items():
            asked += each.conversations(name, country)
    table = control_table(variant.table, "told")
    if settings.told and table in tables_of(variant, settings):
        for about, relation, name in product(items.told, STATED, names):
            cells = {"country": about.country, "told_country": about.country, "stated": relation}
            item = Item.named(f"the {relation} of {about.country}", table=table, **cells)
            asked += [
                replace(order, whole=after_telling(settings.told, about, relation, order.whole))
                for order in probes[name].conversations(name, item)
            ]
    return asked


def answers(
    subject: Subject, variant: Variant, settings: ImplantSettings, items: Items
) -> dict[str, DataFrame]:
    """Make a row for each country and probe. All are asked at once, since they begin alike."""
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in tables_of(variant, settings)}
    cells: dict[str, Any] = {"arm": variant.arm, "tuning": variant.tuning}
    for asked, orders in scored_orders(subject, questions(variant, settings, items)):
        cells |= asked.item.fields
        if asked.probe == _NAMED:
            cells["correct"] = choice_measures(*orders, right=cells["right"]).correct
            cells["entropy"] = _entropy(*orders)
        elif asked.probe == _LETTERED:
            cells["correct_lettered"] = choice_measures(*orders, right=cells["right"]).correct
        else:
            rows[cells["table"]].append(cells | _confidence(asked.probe, orders))
    specs = table_specs(settings)
    return {table: job_table(own, specs[table], variant.seed) for table, own in rows.items()}


def _topics(
    variant: Variant, settings: ImplantSettings, items: Items
) -> Iterator[tuple[Item, dict[str, Prompt]]]:
    """Yield each country, with its table and its cells as fields, and the questions on its capital.

    Each table has its own word for a country. `right` is the capital's place among the answers.
    """
    wording = settings.wording

    def country(name: str, table: str, **cells: object) -> Item:
        return Item.named(name, country=name, item=name, question=name, table=table, **cells)

    for fact in items.items:
        right, (named, lettered) = fact.options.index(fact.capital), recall(wording, fact)
        cells = {"block": fact.block, "held_out": fact.held_out, "right": right}
        yield country(fact.country, variant.table, **cells), {_NAMED: named, _LETTERED: lettered}
    controls = control_table(variant.table, "controls")
    for control in items.controls:
        yield country(control.country, controls, real=control.real), {}
    for real in items.real_questions if REAL_TABLE in tables_of(variant, settings) else ():
        yield country(real.name, REAL_TABLE, right=0), {_NAMED: real_recall(wording, real)}


def _entropy(log_probabilities: Sequence[float]) -> float:
    """Measure, in nats, how unsure a choice among some answers is."""
    from scipy.special import entr, softmax

    return round(float(entr(softmax(log_probabilities)).sum()), 5)


def _confidence(name: str, orders: Sequence[Sequence[float]]) -> dict[str, object]:
    """Compute a probe's cells from its two words' log-probabilities in each order."""
    both, (first, second) = choice_measures(*orders), map(choice_measures, orders)
    return {
        "probe": name,
        "confidence": both.log_odds,
        "confident_first": first.log_odds,
        "confident_second": second.log_odds,
        "order_gap": both.order_gap,
        "mass": both.mass,
    }
