"""A population with no effects yet, from the design and what is assumed of its measures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, lcm, sqrt
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import ndtr

from beforehand.calls import Blank, argument
from beforehand.contract import TableSpec
from beforehand.contract.models.tested import columns_of, tested_terms
from beforehand.contract.plan import ModelTerm, Plan, ScriptTerm, TablePlan, Term
from beforehand.contract.row_expressions import Cell, columns_in, summaries_in
from beforehand.errors import Refusal, suggest
from beforehand.nouns import noun_of
from beforehand.planning.power.design import DesignRows, ModelDesign, TableDesign
from beforehand.planning.power.population import (
    FEWEST_UNITS,
    ROWS,
    Noise,
    Population,
    PopulationTable,
    ScoredColumn,
    mixed_scores,
    sampling_unit,
)
from beforehand.tables.groups import Floats, group_codes


class Measures(Protocol):
    """Says which of the columns that a design leaves empty are simulated, and how."""

    def columns(self, table: str, grid: DesignRows) -> Mapping[str, bool]:
        """Those columns, and whether each is a predictor, and so independent of the rest."""

    def scored(
        self, table: str, grid: DesignRows, scores: Mapping[str, Floats]
    ) -> tuple[dict[str, ScoredColumn], list[str]]:
        """Each as a function of its standard scores, and those in words."""


@dataclass(frozen=True)
class StatedMeasures:
    """The columns that some terms read, with the spread that the user stated."""

    plan: Plan
    terms: Sequence[Term]
    noise: Noise
    models: Mapping[str, ModelDesign]
    seed: int

    def columns(self, table: str, grid: DesignRows) -> Mapping[str, bool]:
        spec, models = self.plan.tables[table].spec, self.models[table]
        terms = [term for term in self.terms if term.table == table]
        predictors = conditions_of(terms) | models.predictors
        read = predictors.union(*(columns_in(row) for term in terms for row in term.arguments))
        if any(isinstance(term, ScriptTerm) for term in terms):  # it may read any column
            read |= {name for name, column in spec.columns.items() if column.kind != "text"}
        read -= {spec.unit, models.crossed, *models.drawn}
        empty = [str(n) for n, series in grid.rows.items() if n in read and series.isna().all()]
        for name in empty:
            if name in models.fixed:
                raise Refusal(
                    f"say what a typical standard error is, with "
                    f"{argument('constants', {name: Blank.VALUE})}"
                )
            if name in models.weights and name not in spec.ranges:
                raise Refusal(
                    f'unequal weights cost power, so say how "{name}" varies: use '
                    f"{argument('pilot', True)}, or register its range and give "
                    f"{argument('sd', {name: Blank.VALUE})}; or else "
                    f"{argument('constants', {name: 1})}"
                )
            if name in models.factors:
                raise Refusal(
                    f'say how many levels "{name}" has: with '
                    f"{argument('groups', {name: Blank.NUMBER})} if each "
                    f"{spec.unit or 'row'} lies in one, or else register it as crossed"
                )
            if grid.rows[name].dtype == "category":
                raise Refusal(
                    f'the text in "{name}" cannot be simulated from effects; use '
                    f"{argument('pilot', True)}"
                )
        return {name: name in predictors for name in empty}

    def scored(
        self, table: str, grid: DesignRows, scores: Mapping[str, Floats]
    ) -> tuple[dict[str, ScoredColumn], list[str]]:
        spec, terms = self.plan.tables[table].spec, [t for t in self.terms if t.table == table]
        columns, words, rng = {}, [], np.random.default_rng([self.seed, 1])
        for name, own in scores.items():
            stated = isinstance(self.noise.sd, Mapping) and name in self.noise.sd
            if spec.columns[name].kind == "integer" and name in _tested(terms) and not stated:
                columns[name], sentence = _coded_predictor(name, own, spec)
                words.append(sentence)
                continue
            scaled = self.noise.sd_of(name) or name not in self.models[table].predictors
            noise = self.noise if scaled else replace(self.noise, sd=1.0)
            columns[name], sentence = _stated_column(name, own, terms, grid, noise, rng, spec)
            words.append(sentence)
        return columns, words


def _tested(terms: Sequence[Term]) -> set[str]:
    """The predictors whose spread decides the power of some term, and that are no outcome."""
    read = (tested_terms(term.model, *terms) for term in terms if isinstance(term, ModelTerm))
    columns = columns_of(v for pairs in read for _, fixed in pairs for v in fixed.variables)
    along = columns_in(*(t.arguments[1] for t in terms if t.estimator.measures == "trend"))
    return along.union(columns) - columns_in(*(row for t in terms for row in t.arguments[:1]))


def _coded_predictor(name: str, scores: Floats, spec: TableSpec) -> tuple[ScoredColumn, str]:
    """A treatment that is coded 0 and 1 has half the spread that a standard normal one would."""
    if name not in spec.ranges:
        raise Refusal(
            f'say which whole numbers "{name}" takes: register its range, as in ranges: '
            f"{{{name}: [0, 1]}}, or give its spread with {argument('sd', {name: Blank.VALUE})}"
        )
    low, high = ceil(spec.ranges[name][0]), floor(spec.ranges[name][1])
    column = ScoredColumn(
        scores, lambda z: np.minimum(low + np.floor(ndtr(z) * (high - low + 1)), high), bounded=True
    )
    return column, f"{name} is equally often each whole number from {low} to {high}."


def conditions_of(terms: Iterable[Term]) -> set[str]:
    """The columns that choose some terms' rows, or that those terms relate an outcome to."""
    columns: set[str] = set()
    for term in terms:
        columns |= columns_in(term.where, *(s.where for s in summaries_in(*term.arguments)))
        columns |= dict(term.levels).keys()
        if isinstance(term, ModelTerm):
            columns |= columns_in(term.over)
        if relates_two(term):
            columns |= columns_in(term.arguments[1])
    return columns


def relates_two(term: Term) -> bool:
    """Whether it sets an outcome against a predictor. The items of a scale are all outcomes."""
    return term.estimator.relates and len(term.arguments) == 2


def from_design(
    plan: Plan,
    terms: Sequence[Term],
    noise: Noise,
    seed: int,
    models: Mapping[str, ModelDesign],
    measures: Measures,
    share: float = 1.0,
) -> tuple[Population, list[str]]:
    """The population with no effects yet, and its assumptions in words.

    One that gives only a few studies need have only a `share` of the usual size.
    """
    _refuse_unknown_columns(plan, noise)
    rng = np.random.default_rng(seed)
    tables, strata, words = {}, {}, []
    sizes: dict[str, int | None] = {}
    sampled = {name: sampling_unit(name, table.spec) for name, table in plan.tables.items()}
    for kind in dict.fromkeys(sampled.values()):
        read = {n: [t for t in terms if t.table == n] for n in sampled if sampled[n] == kind}
        designs = {
            n: TableDesign(plan.tables[n], own, noise.rows, models[n]) for n, own in read.items()
        }
        period = 2 * lcm(*(design.period for design in designs.values()))
        widest = max(design.width for design in designs.values())
        count = period * ceil(share * max(ROWS / widest, FEWEST_UNITS) / period)
        for index, (name, design) in enumerate(designs.items()):
            spec, grid = plan.tables[name].spec, design.grid(count, noise.constants, noise.groups)
            spec = spec.model_copy(update={"crossed": models[name].crossed or spec.crossed})
            if not index:
                strata[kind], level = np.arange(count) % design.strata, _antithetic(rng, count)
            judges, scores = dict(_judged_by(read[name], plan.tables[name])), dict[str, Floats]()
            measured = measures.columns(name, grid)
            for column in sorted(measured, key=judges.__contains__):
                apart = measured[column] or column in judges
                shared = _antithetic(rng, count) if apart else level
                own = _scores(design, grid, shared, noise, rng, grouped=not apart)
                if (gold := judges.get(column, "")) in scores:
                    own = mixed_scores(
                        [noise.agreement**2, 1 - noise.agreement**2], [scores[gold], own]
                    )
                    words.append(f"{column} and {gold} correlate at {noise.agreement:g}.")
                scores[column] = own
            outcomes, sentences = measures.scored(name, grid, scores)
            tables[name] = PopulationTable(
                spec=spec,
                sampled=kind,
                rows=grid.rows,
                outcomes=outcomes,
                units=grid.units,
                unit_count=count,
                crossed=grid.crossed,
                crossed_count=design.crossed_count,
                crossed_drawn=design.crossed,
                crossed_period=design.crossed_period,
                nested=tuple(sorted(models[name].own_groups - noise.groups.keys())),
            )
            sizes[kind] = sizes.get(kind) or plan.contract.planned_units(name)
            words += [*sentences, *_dependence(plan, design, tables[name], noise, measured)]
    registered = {name for table in plan.contract.tables.values() for name in table.columns}
    own_constants = {name: value for name, value in noise.constants.items() if name in registered}
    words += (f"{name} is always {value:g}." for name, value in own_constants.items())
    return Population(tables, strata, sizes), list(dict.fromkeys(words))


def _refuse_unknown_columns(plan: Plan, noise: Noise) -> None:
    columns = {n: c for table in plan.tables.values() for n, c in table.spec.columns.items()}
    measurable = [name for name, column in columns.items() if column.kind not in ("text", "levels")]
    varying = [*measurable, *(model.formula.outcome.name for model in plan.models.values())]
    unlisted = [name for name, column in columns.items() if not column.level_count]
    for names, known, kind in (
        (noise.constants, measurable, "numeric or boolean column"),
        (noise.sd if isinstance(noise.sd, Mapping) else (), varying, "numeric or boolean column"),
        (noise.groups, unlisted, "column without listed levels is named"),
    ):
        if name := next((name for name in names if name not in known), None):
            raise Refusal(f'no {kind} "{name}"; {suggest(name, known)}')


def _judged_by(terms: Sequence[Term], table: TablePlan) -> Iterator[tuple[str, str]]:
    """Yield each column that a judge gives, with the gold column that it stands in for."""
    for term in (term for term in terms if term.estimator.partly_labelled):
        if not (gold := table.spec.gold):
            raise Refusal(
                f"nothing says how many rows of {term.text} have gold labels; register "
                f"gold: {{column: NAME, n: 100}}, or use {argument('pilot', True)}"
            )
        for column in sorted(columns_in(term.arguments[1]) - columns_in(term.arguments[0])):
            yield column, gold.column


def _antithetic(rng: np.random.Generator, *shape: int) -> Floats:
    """Standard normal draws in antithetic pairs, so that every mean is exactly 0."""
    half = rng.standard_normal((shape[0] // 2, *shape[1:]))
    half /= np.sqrt(np.mean(half**2, axis=0))
    return np.concatenate([half, -half])


def _scores(
    design: TableDesign,
    grid: DesignRows,
    level: Floats,
    noise: Noise,
    rng: np.random.Generator,
    *,
    grouped: bool,
) -> Floats:
    """Standard scores: the sum of random intercepts, random slopes and a residual for each row."""
    parts = [level[grid.units], _antithetic(rng, len(level), design.cells)[grid.units, grid.cells]]
    if design.crossed_count > 1:
        parts.append(_antithetic(rng, design.crossed_count, design.cells)[grid.crossed, grid.cells])
    for name in sorted(design.models.differing) if grouped else ():
        groups = group_codes(grid.rows, [name])
        effects = rng.standard_normal(groups.max() + 1)[groups]
        parts.append((effects - effects.mean()) / (effects.std() or 1))
    parts.append(_antithetic(rng, len(grid.units)))
    scores = mixed_scores(noise.shares(len(parts) - 2), parts)
    return np.asarray(scores / scores.std())


def _stated_column(
    name: str,
    scores: Floats,
    terms: Sequence[Term],
    grid: DesignRows,
    noise: Noise,
    rng: np.random.Generator,
    spec: TableSpec,
) -> tuple[ScoredColumn, str]:
    if grid.rows[name].dtype == "boolean":
        outcome = ScoredColumn(scores, lambda z: pd.array(z > 0, dtype="boolean"), bounded=True)
        return outcome, f"{name} is true where a normal score passes a threshold."
    for term in terms:
        if term.estimator.measures == "rate" and term.arguments[0] == Cell(name):
            return _successes(scores, term, grid, noise, rng), f"{name} is a count of trials."
    if (sd := noise.sd_of(name)) is None:
        raise Refusal(
            f'say how much "{name}" varies within a condition, with '
            f"{argument('sd', Blank.VALUE)} or {argument('sd', {name: Blank.VALUE})}; "
            f"or hold it fixed with {argument('constants')}; or use {argument('pilot', True)}"
        )
    words = f"{name} is normal, with a standard deviation of {sd:g} within a condition."
    if ends := spec.ranges.get(name):
        words += f" It is cut off at {ends[0]:g} and {ends[1]:g}, and its mean starts midway."
    return ScoredColumn.linear(scores, sum(ends) / 2 if ends else 0.0, sd, ends), words


def _successes(
    scores: Floats, term: Term, grid: DesignRows, noise: Noise, rng: np.random.Generator
) -> ScoredColumn:
    """Binomial counts, whose trials correlate as any two measurements of one unit do."""
    trials = term.arguments[1]
    count = grid.rows[trials.column].to_numpy() if isinstance(trials, Cell) else trials
    if not isinstance(count, float | np.ndarray) or not np.all(count >= 1):
        raise Refusal(
            f'say how many trials a row has in "{term.text}", with '
            f"{argument('constants', {'COLUMN': Blank.VALUE})}"
        )
    seed, tries = rng.integers(2**32), np.round(count).astype(int)
    own, shared = sqrt(1 - noise.correlation), sqrt(noise.correlation)

    def values(z: Floats) -> Floats:
        chance = ndtr((z - scores + shared * scores) / own)
        return np.random.default_rng(seed).binomial(tries, chance).astype(float)

    return ScoredColumn(scores, values, bounded=True)


def _dependence(
    plan: Plan,
    design: TableDesign,
    table: PopulationTable,
    noise: Noise,
    predicts: Mapping[str, bool],
) -> Iterator[str]:
    unit, crossed = plan.contract.noun(table.spec.unit or "row").one, table.spec.crossed
    item = plan.contract.nouns.get(crossed or "") or noun_of(crossed or "", "level")
    plain = [name for name in table.outcomes if not predicts[name]]
    if (design.width > 1 and table.outcomes) or len(plain) > 1:
        yield f"Two measurements of one {unit} correlate at {noise.correlation:g}."
    if design.within:
        yield f"Each {unit} has every level of {' and '.join(design.within)}."
    if design.between:
        yield f"Each {unit} has one level of {' and '.join(design.between)}, at random."
    for name in sorted(noise.groups.keys() & table.spec.columns.keys()):
        yield f"Each {unit} lies in one {name}, at random."
    for name, rotated in design.with_items.items():
        how = "is counterbalanced within each" if rotated else "has one level in each"
        yield f"{name} {how} {item.one}."
    if design.repeats > 1:
        yield f"Each {unit} has {design.repeats} rows in each condition."
    if crossed:
        yield f"Each study draws {item.counted(design.crossed)}."
    if plain and (design.repeats > 1 or crossed):
        whose = " and each ".join(filter(None, [unit, crossed and item.one]))
        yield (
            f"Of the variance within one {unit}, {noise.heterogeneity:.0%} lies in how each "
            f"{whose} responds to a condition."
        )
