"""Finds the units of a table that repeat rows held elsewhere: in a pilot, or in another study.

Fresh units can match others by chance, and with coarse outcomes they often do. So matches count
only when they are too many, or too exact, to be chance. docs/audit.md gives the method.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import lgamma, log
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from beforehand.contract import Column, TableSpec
from beforehand.tables.groups import Mask, group_codes, row_hashes
from beforehand.tables.matching import plain_ids

_CHANCE_UNDER_THE_SAME_ID = 1e-4
_CHANCE_UNDER_ANY_ID = 1e-5
# Two models scored on the same items agree far more often than chance, but not this often.
_NEARLY_ALL = 0.98
Floats: TypeAlias = NDArray[np.floating[Any]]
_Views: TypeAlias = Iterator[tuple[pd.DataFrame, pd.DataFrame, TableSpec]]

_MEASURED = ("number", "integer", "boolean")
_VALUE = "stacked value"
_AS_NUMBERS = {"true": "1", "false": "0"}
_MOST_DIGITS = 10
_ROWS_SAMPLED = 20_000
_NOISE, _NOISE_OF_SHORT_PRODUCTS = 1e-3, 0.05  # of a standard deviation
# 3.25 * 10 may fall just short of 32.5.
_SLACK = 1e-7


def reused_rows(frame: pd.DataFrame, pilot: pd.DataFrame, spec: TableSpec) -> Mask:
    """The rows of `frame` that belong to a unit which repeats one of the pilot's."""
    found = _matches(frame, pilot, spec, 0, _CHANCE_UNDER_THE_SAME_ID)
    if (other := renamed(frame, pilot, spec)) is not pilot:
        found = found | _matches(frame, other, spec, _NEARLY_ALL, _CHANCE_UNDER_THE_SAME_ID)
    return found | _reshaped(frame, pilot, spec, _CHANCE_UNDER_THE_SAME_ID)


def shared_rows(
    frame: pd.DataFrame,
    other: pd.DataFrame,
    spec: TableSpec,
    chance: float = _CHANCE_UNDER_THE_SAME_ID,
) -> Mask:
    """The rows of `frame` that any other table holds too, which may be about the same items."""
    found = _matches(frame, renamed(frame, other, spec), spec, _NEARLY_ALL, chance)
    return found | _reshaped(frame, other, spec, chance)


def _reshaped(frame: pd.DataFrame, other: pd.DataFrame, spec: TableSpec, chance: float) -> Mask:
    """The units that match once another `stack` or another `select` is undone."""
    found = np.zeros(len(frame), dtype=bool)
    if (unit := spec.unit or next(iter(spec.key), None)) and other[unit].notna().any():
        spec = spec.model_copy(update={"unit": unit})
        views = (*_unstacked(frame, other, spec, unit), *_unselected(frame, other, spec, unit))
        for ours, theirs, shape in views:
            units = ours[unit][_matches(ours, theirs, shape, _NEARLY_ALL, chance)]
            found |= frame[unit].isin(units).to_numpy()
    return found


def _unstacked(frame: pd.DataFrame, other: pd.DataFrame, spec: TableSpec, unit: str) -> _Views:
    """If one table has several columns where the other has rows, both as one column of values."""
    absent = (n for n, c in spec.columns.items() if c.kind in _MEASURED and other[n].isna().all())
    spare = (name for name in other.columns if name not in spec.columns)
    tables = frame[[unit]], other[[unit]]
    lengths = [table.groupby(unit, observed=True).size().median() for table in tables]
    if (times := round(max(lengths) / min(lengths))) < 2:
        return
    ours = {name: frame[name].astype(float) for name in absent}
    theirs = {name: _typed(other[name].replace(_AS_NUMBERS), "number") for name in spare}
    wide, long = (0, 1) if lengths[0] < lengths[1] else (1, 0)
    columns = ours, {name: values for name, values in theirs.items() if values.notna().any()}
    columns_of = {unit: spec.columns[unit], _VALUE: Column(kind="number")}
    for values in columns[long].values() if len(columns[wide]) >= times else ():
        nearest = sorted(columns[wide].values(), key=partial(_overlap, values), reverse=True)
        sides = {long: [values], wide: nearest[:times]}
        first, second = (
            pd.concat(tables[side].assign(**{_VALUE: each}) for each in sides[side])
            .sort_index(kind="stable")
            .reset_index(drop=True)
            for side in (0, 1)
        )
        yield first, second, TableSpec(columns=columns_of, unit=unit)


def _unselected(frame: pd.DataFrame, other: pd.DataFrame, spec: TableSpec, unit: str) -> _Views:
    """If one table has only some of each unit's rows in the other, both with just those rows."""
    shared = [name for name in spec.columns if other[name].notna().any()]
    ours, theirs = frame[frame[unit].isin(other[unit])], other[other[unit].isin(frame[unit])]
    if len(ours) != len(theirs):
        first, second = row_hashes(ours, shared), row_hashes(theirs, shared)
        if (kept := first.isin(second)).all() | (also := second.isin(first)).all():
            yield ours[kept].reset_index(drop=True), theirs[also].reset_index(drop=True), spec


def _matches(
    frame: pd.DataFrame, other: pd.DataFrame, spec: TableSpec, share: float, threshold: float
) -> Mask:
    """Matches under the same ids count only if they are at least `share` of those ids."""
    identity = [spec.unit] if spec.unit else list(spec.key)
    if not all(other[name].notna().any() for name in identity):
        rows = spec.model_copy(update={"unit": None, "key": ()})
        found = _matches(frame, other, rows, share, threshold)
        return pd.Series(found).groupby(group_codes(frame, identity)).transform("any").to_numpy()
    ids, other_ids = _ids(frame, identity), _ids(other, identity)
    pairs = [*roundings(frame, other, spec), *_recomputed(frame, other, spec)]
    found = np.zeros(len(frame), dtype=bool)
    for number, (ours, theirs) in enumerate(pairs):
        allowed = threshold / len(pairs) if number else threshold
        units = _matching_units((ours, ids), (theirs, other_ids), spec, share, allowed)
        found |= ids.isin(units).to_numpy()
    return found


def _matching_units(
    first: tuple[pd.DataFrame, pd.Series[int]],
    second: tuple[pd.DataFrame, pd.Series[int]],
    spec: TableSpec,
    share: float,
    threshold: float,
) -> pd.Index[int]:
    (frame, ids), (other, other_ids) = first, second
    identity = [spec.unit] if spec.unit else list(spec.key)
    shared = [
        name
        for name in spec.columns
        if name not in identity and other[name].notna().any() and not _is_row_label(frame[name])
    ]
    cells = [name for name in shared if name in spec.key]
    measured = [name for name in shared if name not in cells and not spec.columns[name].levels]
    # A pilot may cover fewer arms or conditions than the study.
    comparable = row_hashes(frame, cells).isin(row_hashes(other, cells)) if cells else ids.notna()
    if not measured or not comparable.any():
        return pd.Index(ids[:0])

    rows, ids = frame[comparable], ids[comparable]
    hashes, other_hashes = _unit_hashes(rows, ids, shared), _unit_hashes(other, other_ids, shared)
    if not hashes.isin(other_hashes).any():
        return hashes.index[:0]
    # A column that agrees by id even where the others do not was fixed in advance, not measured.
    common = hashes.index.intersection(other_hashes.index)
    fresh = common[hashes[common].to_numpy() != other_hashes[common].to_numpy()]
    for name in list(measured) if len(fresh) else ():
        ours, theirs = _unit_hashes(rows, ids, [name]), _unit_hashes(other, other_ids, [name])
        if (ours[fresh].to_numpy() == theirs[fresh].to_numpy()).all():
            measured.remove(name)
    chance = _chance_of_a_match(rows[measured], ids, hashes)

    # Units are paired by id, and by their position from either end.
    count = min(len(hashes), len(other_hashes))
    pairings = [(other_hashes[common], share)]
    if not identity:
        pairings.append((other_hashes.iloc[-count:].set_axis(hashes.index[-count:]), share))
    elif measured and not _is_sorted(rows[measured[0]]):
        for end in slice(count), slice(-count, None):
            pairings.append((other_hashes.iloc[end].set_axis(hashes.index[end]), _NEARLY_ALL))
    reused = hashes.index[:0]
    for paired, least in pairings:
        same = paired.index[hashes[paired.index].to_numpy() == paired.to_numpy()]
        enough = len(same) >= least * len(paired)
        if enough and _beyond_chance(chance[same], len(paired), threshold):
            reused = reused.union(same)
    anywhere = (chance * len(hashes))[hashes.isin(other_hashes)]
    unlikely = anywhere[anywhere < 1]
    distinct = unlikely[~hashes[unlikely.index].duplicated()]
    if _beyond_chance(distinct, len(other_hashes), min(threshold, _CHANCE_UNDER_ANY_ID)):
        reused = reused.union(unlikely.index)
    return reused


def _unit_hashes(frame: pd.DataFrame, ids: pd.Series[int], columns: list[str]) -> pd.Series[int]:
    """Hash each unit's cells, whatever the order of its rows."""
    return row_hashes(frame, columns).groupby(ids, sort=False).sum()


def _is_row_label(values: pd.Series[float]) -> bool:
    """Whether a column only labels or counts the rows, as any study's would alike."""
    if not values.is_unique:
        return False
    if not pd.api.types.is_float_dtype(values):
        return not pd.api.types.is_bool_dtype(values)
    return bool((values % 1 == 0).all() and values.max() - values.min() < 2 * len(values))


def _is_sorted(values: pd.Series[float]) -> bool:
    """Whether a column runs mostly one way, so that any two tables would agree by position."""
    steps = np.diff(pd.factorize(values, sort=True)[0])
    changes = steps[steps != 0]
    return len(changes) < 8 or not 0.25 < (changes > 0).mean() < 0.75


def _ids(frame: pd.DataFrame, identity: list[str]) -> pd.Series[int]:
    """A number for each row's unit, whatever the letter case and leading zeros of its id."""
    if not identity:
        return pd.Series(range(len(frame)), frame.index)
    spelt = {}
    for name in identity:
        codes, distinct = pd.factorize(frame[name], use_na_sentinel=False)
        plain = plain_ids(pd.Index(np.asarray(distinct)).astype(str))
        spelt[name] = pd.util.hash_pandas_object(plain).to_numpy()[codes]
    return row_hashes(pd.DataFrame(spelt, frame.index), identity)


def _chance_of_a_match(
    values: pd.DataFrame, ids: pd.Series[int], hashes: pd.Series[int]
) -> pd.Series[float]:
    """For each unit, the chance that an independent one has exactly its values."""
    chance = pd.Series(1.0, hashes.index)
    for _, column in values.items():
        # A value that a unit repeats, or that many units share, is weak evidence.
        held = pd.DataFrame({"id": ids, "value": column}).dropna().drop_duplicates()
        holders = held.groupby("value", observed=True)["id"].transform("size")
        each = ((holders - 1) / max(len(hashes) - 1, 1)).clip(
            lower=_least_match_chance(held["value"])
        )
        chance *= each.groupby(held["id"]).prod().reindex(chance.index, fill_value=1.0)
    twins = (hashes.map(hashes.value_counts()) - 1) / max(len(hashes) - 1, 1)
    return chance.clip(lower=twins).clip(lower=max(twins.mean(), 1e-300))


def _least_match_chance(values: pd.Series[float]) -> float:
    """The least chance of meeting a given value again, judged by how finely values differ."""
    distinct = values.unique()
    if len(distinct) < 2 or not pd.api.types.is_float_dtype(values):
        return 1 / max(len(distinct), 1)
    step = np.diff(np.sort(distinct)).min()
    spread = values.quantile(0.75) - values.quantile(0.25)
    return float(step / (step + spread))


def _beyond_chance(chances: pd.Series[float], tries: int, threshold: float) -> bool:
    """Whether so many matches in so many tries are rarer than the threshold, by a union bound."""
    matches = len(chances)
    ways = lgamma(tries + 1) - lgamma(matches + 1) - lgamma(tries - matches + 1)
    return bool(ways + np.log(chances).sum() < log(threshold))


def renamed(frame: pd.DataFrame, other: pd.DataFrame, spec: TableSpec) -> pd.DataFrame:
    """Give `other` the registered columns that it holds under other names.

    Each absent column is filled from the unregistered one that shares the most values with it.
    A column whose levels are all named otherwise is emptied, since it cannot be compared.
    """
    spare = [name for name in other.columns if name not in spec.columns]
    found: dict[str, pd.Series[Any]] = {}
    for name, column in spec.columns.items():
        if other[name].notna().any():
            if column.levels and not other[name].isin(column.levels).any():
                found[name] = other[name].where(other[name].isna())
            continue
        typed = {each: _typed(other[each], column.kind) for each in spare}
        overlaps = {
            each: _overlap(frame[name], values)
            for each, values in typed.items()
            if values.count() == other[each].count() > 0
        }
        best = max(overlaps, key=overlaps.__getitem__, default=None)
        # A measurement that matches nothing is still compared: it shows that the rows are others.
        if best is not None and (overlaps[best] or column.kind in ("number", "integer")):
            found[name] = typed[best]
            spare.remove(best)
    return other.assign(**found) if found else other


def roundings(
    frame: pd.DataFrame, other: pd.DataFrame, spec: TableSpec
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The two tables as they are, and then at the coarser one's precision, by each usual rule."""
    yield frame, other
    numbers = [name for name, column in spec.columns.items() if column.kind == "number"]
    scales = {name: _coarser_scale(frame[name], other[name]) for name in numbers}
    if coarser := {name: scale for name, scale in scales.items() if scale}:
        tried: list[tuple[pd.DataFrame, pd.DataFrame]] = []
        for rule in _RULES:
            ours, theirs = (
                table.assign(**{n: _rounded(table[n], s, rule) for n, s in coarser.items()})
                for table in (frame, other)
            )
            if not any(ours.equals(a) and theirs.equals(b) for a, b in tried):
                tried.append((ours, theirs))
                yield ours, theirs


def _recomputed(
    frame: pd.DataFrame, other: pd.DataFrame, spec: TableSpec
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The two tables without the noise by which a model's scores differ from batch to batch.

    Both are rounded to the size of that noise, so that a match is no stronger evidence than it is.
    Fresh measurements of the same units come as close now and then, so a quarter of the rows must.
    Under bfloat16 a GPU leaves far more noise, which is allowed only if every row is within it.
    """
    numbers = [name for name, column in spec.columns.items() if column.kind == "number"]
    if not (spec.key and numbers):
        return
    keys, other_keys = (row_hashes(table, list(spec.key)) for table in (frame, other))
    partners = other[numbers].set_axis(other_keys)[~other_keys.duplicated().to_numpy()]
    ours, theirs = frame[numbers], partners.reindex(keys).set_axis(frame.index)
    gaps, spread = (ours - theirs).abs(), ours.std()
    narrow, wide = _NOISE * spread, _NOISE_OF_SHORT_PRODUCTS * spread
    noise = narrow.mask(gaps.max().between(narrow, wide), wide).where(spread > 0, 1e-300)
    close = gaps.le(noise.where(gaps.quantile(0.25) <= noise))
    if noisy := [name for name in numbers if (close & (ours != theirs))[name].any()]:
        snapped = ours.mask(close, theirs)
        yield (
            frame.assign(**{name: (snapped[name] / noise[name]).round() + 0.0 for name in noisy}),
            other.assign(**{name: (other[name] / noise[name]).round() + 0.0 for name in noisy}),
        )


def _typed(text: pd.Series[Any], kind: str) -> pd.Series[Any]:
    if kind == "boolean":
        return text.map({"true": True, "false": False, "1": True, "0": False}).astype("boolean")
    if kind in ("number", "integer"):
        numeric = pd.to_numeric(text, errors="coerce").notna()
        return text.where(numeric).astype(float)  # to_numeric itself may miss the last digit
    return text.astype("category")


def _overlap(ours: pd.Series[Any], theirs: pd.Series[Any]) -> int:
    """How many values of one column have a partner of their own in the other."""
    if ours.dtype == float and (scale := _coarser_scale(ours, theirs)):
        ours, theirs = (_rounded(values, scale, _RULES[0]) for values in (ours, theirs))
    counts = (values.dropna().astype(object).value_counts() for values in (ours, theirs))
    return int(pd.concat(counts, axis=1, join="inner").min(axis=1).sum())


Scale: TypeAlias = Callable[[Floats], Floats]
"""A precision, as the factor that makes each value a whole number if it has no further digits."""


def _decimal_places(places: int, values: Floats) -> Floats:
    return np.full(len(values), 10.0**places)


def _significant_digits(digits: int, values: Floats) -> Floats:
    exponents: Floats = np.floor(np.log10(np.where(values == 0, 1, abs(values))))
    return 10.0 ** (digits - 1 - exponents)


_SCALES: tuple[Scale, ...] = (
    *(partial(_decimal_places, places) for places in range(_MOST_DIGITS)),
    *(partial(_significant_digits, digits) for digits in range(2, _MOST_DIGITS)),
    lambda values: 2.0 ** (24 - np.frexp(values)[1]),  # single precision
)


def _coarser_scale(*columns: pd.Series[float]) -> Scale | None:
    """The coarsest precision that either column keeps to, unless both do."""
    samples = [column.dropna().to_numpy(float)[:_ROWS_SAMPLED] for column in columns]
    if not all(map(len, samples)):
        return None
    pooled = np.concatenate(samples)
    for scale in sorted(_SCALES, key=lambda scale: np.log(scale(pooled)).mean().round(6)):
        scaled = (values * scale(values) for values in samples)
        fits = [(abs(each - np.rint(each)) <= 1e-13 * abs(each)).all() for each in scaled]
        if any(fits):
            return None if all(fits) else scale
    return None


def _as_printed(scaled: Floats, values: Floats, factor: Floats) -> Floats:
    """Round as `printf` and Python's `round` do: a tie goes by the exact binary value."""
    whole = np.rint(scaled)
    for tie in np.flatnonzero(abs(abs(scaled - whole) - 0.5) < _SLACK):
        places = round(np.log10(factor[tie]))
        whole[tie] = round(round(float(values[tie]), places) * factor[tie])
    return whole


Rule: TypeAlias = Callable[[Floats, Floats, Floats], Floats]
_RULES: tuple[Rule, ...] = (
    lambda scaled, *_: np.rint(scaled),  # NumPy and R
    lambda scaled, *_: np.trunc(scaled + np.copysign(0.5 + _SLACK, scaled)),  # spreadsheets
    lambda scaled, *_: np.trunc(scaled + np.copysign(_SLACK, scaled)),  # digits cut off
    _as_printed,
)


def _rounded(column: pd.Series[float], scale: Scale, rule: Rule) -> pd.Series[float]:
    values = column.to_numpy(float)
    factor = scale(values)
    return pd.Series(rule(values * factor, values, factor) / factor + 0.0, column.index)
