"""Power by simulation: many studies are drawn, and each gets the registered analysis."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, isfinite, sqrt
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from beforehand.calls import argument, arguments
from beforehand.contract import Plan
from beforehand.contract.looks import planned_n
from beforehand.contract.models.scripts import judges_script
from beforehand.contract.models.tested import judged_models
from beforehand.errors import Refusal
from beforehand.planning.power.population import MAX_ROWS, Noise
from beforehand.planning.power.results import WIDEST_GAP, Chances, Power
from beforehand.planning.power.scenario import Scenario, scenario_of
from beforehand.planning.power.studies import Studies
from beforehand.progress import progress
from beforehand.tables import Table

MAX_DRAWS = 100_000
MAX_SIZES = 50
_CORRELATION = 0.5
_OFTEN = 0.02
_SEARCHED_UNITS = 5_000
_FIRST_GUESS, _ROUGH_DRAWS = 32, 40
_GRID_POINTS = 5
_REFINEMENTS = 5
_NEAR, _PAST = 2.5, 1.25

_NOTHING: Mapping[str, float] = MappingProxyType({})


class _Effort(NamedTuple):
    """A default simulation's size. Each study of a mixed model takes a fit of its own."""

    draws: int
    searched_rows: int


_PLAIN, _MIXED = _Effort(500, 200_000), _Effort(200, 5_000)


def effort_for(plan: Plan) -> _Effort:
    slow = judges_script(plan) or any(model.formula.random for model in judged_models(plan))
    return _MIXED if slow else _PLAIN


def simulate_power(
    plan: Plan,
    *,
    effects: Mapping[str, float] = _NOTHING,
    sd: float | Mapping[str, float] | None = None,
    correlation: float | None = None,
    heterogeneity: float = 0.1,
    agreement: float = 0.8,
    constants: Mapping[str, float] = _NOTHING,
    rows: int | None = None,
    groups: Mapping[str, int] | None = None,
    pilot: Mapping[str, Table] | None = None,
    sizes: Sequence[int] = (),
    target: float = 0.8,
    draws: int | None = None,
    seed: int = 0,
) -> Power:
    """The chance of each status at each n, under stated effects, a pilot, or both.

    With no `sizes`, it searches for the smallest n at which each true verdict reaches `target`.
    """
    stated = correlation is not None
    within = _CORRELATION if correlation is None else correlation
    noise = Noise(sd, within, heterogeneity, constants, rows, agreement, groups or {}, stated)
    effort = effort_for(plan)
    draws = effort.draws if draws is None else draws
    _refuse_bad_call(plan, effects, noise, pilot is not None, sizes, target, draws, seed)
    scenario = scenario_of(plan, effects, noise, pilot, seed)
    specs = [table.spec for table in scenario.population.sharing(scenario.varied)]
    registered = planned_n(plan) or next((n for spec in specs if (n := spec.planned_units)), None)
    start = planned_n(plan) or scenario.population.sizes[scenario.varied] or _FIRST_GUESS
    limits = _limits(scenario, start, sizes, effort)
    true = [name for name, holds in scenario.holds.items() if holds]
    curve, studies = dict[int, Chances](), Studies(scenario, seed)

    def simulate(label: str, wanted: Sequence[int]) -> None:
        if fresh := sorted(set(wanted) - curve.keys()):
            with progress(label, len(fresh) * draws) as advance:
                curve.update((n, studies.chances(n, draws, advance)) for n in fresh)

    def roughly(n: int) -> Chances:
        with progress(f"Trying n = {n:,}", _ROUGH_DRAWS, delay=1) as advance:
            return studies.chances(n, _ROUGH_DRAWS, advance)

    if sizes:
        simulate("Simulating", sizes)
    elif effort is _MIXED:  # only the sizes that bracket the answer
        simulate("Simulating", [registered or limits.fit(start)])
        while size := next(filter(None, (_to_bracket(curve, v, target, limits) for v in true)), 0):
            simulate(f"Trying n = {size:,}", [size])
    else:
        grid = _size_grid(start, limits, true, target, roughly)
        grid = [n for n in grid if not registered or abs(n / registered - 1) > 0.15]
        simulate("Simulating", [*grid, *filter(None, [registered])])
        while min(curve) > limits.least and any(
            smallest_n(curve, name, target, limits) == min(curve) for name in true
        ):
            simulate("Going smaller", [limits.fit(min(curve) // 2)])
        guesses = (smallest_n(curve, name, target, limits) for name in true[:_REFINEMENTS])
        simulate("Closing in", [n for n in guesses if n])
    return Power(
        source="stated" if pilot is None else "pilot",
        assumptions=tuple(scenario.assumptions),
        cautions=(
            *_cautions(plan, scenario, pilot is not None, bool(effects)),
            *_unfitted(curve.get(registered or 0) or curve[max(curve)]),
        ),
        truth=dict(scenario.truth),
        holds=dict(scenario.holds),
        unit=specs[0].unit or "row",
        unit_label=plan.contract.nouns.get(specs[0].unit or ""),
        registered_n=registered,
        target=target,
        draws=draws,
        seed=seed,
        curve=tuple(curve[n] for n in sorted(curve)),
        smallest_n={name: smallest_n(curve, name, target, limits) for name in true},
    )


def _limits(scenario: Scenario, start: int, sizes: Sequence[int], effort: _Effort) -> _SizeLimits:
    tables = scenario.population.sharing(scenario.varied)
    each = sum(table.rows_of_a_unit for table in tables)
    if (largest := max(sizes, default=start)) * each > MAX_ROWS:
        raise Refusal(
            f"{largest:,} units are more than {MAX_ROWS:,} rows, too many to simulate; "
            f"name smaller sizes with {argument('sizes')}"
        )
    step = scenario.population.stratum_count(scenario.varied)
    most = max(min(_SEARCHED_UNITS, effort.searched_rows / each), min(2 * start, MAX_ROWS / each))
    return _SizeLimits(step, max(2 * step, 3), step * max(ceil(most / step), 3))


def _unfitted(chances: Chances) -> Iterator[str]:
    for reason, share in chances.unfitted.items():
        if share >= _OFTEN:
            yield (
                f"At n = {chances.n:,}, a model gave no interval in {share:.0%} of the studies. "
                f"The commonest reason: {reason}."
            )


def _cautions(plan: Plan, scenario: Scenario, piloted: bool, stated: bool) -> Iterator[str]:
    yield from scenario.cautions
    for name in {plan.gates[name].family: name for name in scenario.failing_gates}.values():
        yield (
            f'The gate "{name}" fails at these values ({plan.gates[name].text}). If you expect it '
            "to pass, state what it measures as an effect too, as in "
            f"{argument('effects', {'mean(x)': 0.9})}."
        )
    if piloted and not stated:
        yield (
            "The pilot's effects are taken as true, though they are estimates. State the smallest "
            "effect that would matter, to take only the noise from the pilot."
        )
    if plan.contract.posterior_decides:
        yield "No posterior was sampled: these are the chances by the interval alone."
    specs = plan.contract.tables.values()
    if any(spec.exclude for spec in specs) and not any(spec.usable for spec in specs):
        units = plan.contract.noun(
            scenario.population.sharing(scenario.varied)[0].spec.unit or "row"
        ).many
        yield f"n counts {units} that are analysed. Allow for those that exclusions will remove."


def _refuse_bad_call(
    plan: Plan,
    effects: Mapping[str, float],
    noise: Noise,
    piloted: bool,
    sizes: Sequence[int],
    target: float,
    draws: int,
    seed: int,
) -> None:
    example = next(
        iter([*plan.judged_estimands, *(c.subject for c in plan.verdict_clauses)]), "NAME"
    )
    stated = noise.sd not in (None, {}) or noise.constants or noise.rows or noise.groups
    _require(
        (plan.verdicts, "there are no verdicts to simulate; register one"),
        (
            effects or piloted,
            f"say what you expect, as in {arguments(effects={example: 0.5}, sd=1)}, or use "
            f"{argument('pilot', True)}",
        ),
        (
            not (piloted and stated),
            f"a pilot gives the spread and the rows; leave out {argument('sd')}, "
            f"{argument('constants')}, {argument('rows')} and {argument('groups')}",
        ),
        (0 < target < 1, f"{argument('target')} is a chance between 0 and 1, such as 0.8"),
        (len(sizes) <= MAX_SIZES, f"{argument('sizes')} takes at most {MAX_SIZES} sizes"),
        (min(sizes, default=2) >= 2, f"{argument('sizes')} must be 2 or more"),
    )
    refuse_bad_settings(noise, effects, draws, seed)


def refuse_bad_settings(noise: Noise, effects: Mapping[str, float], draws: int, seed: int) -> None:
    """The options that `power` and `preview` share."""
    sds = noise.sd.values() if isinstance(noise.sd, Mapping) else [noise.sd]
    _require(
        (all(map(isfinite, (*effects.values(), *noise.constants.values()))), "give finite numbers"),
        (all(sd is None or 0 < sd < 1e100 for sd in sds), f"{argument('sd')} must be above 0"),
        (0 <= noise.correlation < 1, f"{argument('correlation')} must be at least 0 and below 1"),
        (0 <= noise.heterogeneity <= 0.5, f"{argument('heterogeneity')} must be from 0 to 0.5"),
        (0 <= noise.agreement <= 1, f"{argument('agreement')} must be from 0 to 1"),
        (noise.rows is None or noise.rows > 0, f"{argument('rows')} must be 1 or more"),
        (
            all(size >= 2 for size in noise.groups.values()),
            f"{argument('groups')} must be 2 or more",
        ),
        (1 <= draws <= MAX_DRAWS, f"{argument('draws')} must be from 1 to {MAX_DRAWS:,}"),
        (seed >= 0, f"{argument('seed')} must not be negative"),
    )


def _require(*conditions: tuple[object, str]) -> None:
    for sound, message in conditions:
        if not sound:
            raise Refusal(message)


@dataclass(frozen=True)
class _SizeLimits:
    """The sizes that can be simulated: multiples of `step`, so that strata stay even."""

    step: int
    least: int
    most: int

    def fit(self, n: float) -> int:
        return min(max(self.step * ceil(n / self.step - 1e-9), self.least), self.most)


def _size_grid(
    start: int,
    limits: _SizeLimits,
    true: Sequence[str],
    target: float,
    simulate: Callable[[int], Chances],
) -> list[int]:
    """A geometric grid from below `start` to where a rough simulation reaches the target."""
    n = bottom = top = limits.fit(start)
    waiting = set(true)
    while waiting:
        reached = {
            name for name, shares in simulate(n).verdicts.items() if shares["confirmed"] > target
        }
        if reached & waiting:
            top = n
        waiting -= reached
        if n == limits.most:
            break
        n = limits.fit(2 * n)
    grid = np.geomspace(
        limits.fit(bottom / 4), limits.fit(max(1.5 * top, 2 * bottom)), _GRID_POINTS
    )
    return sorted({limits.fit(size) for size in grid})


def _to_bracket(
    curve: Mapping[int, Chances], verdict: str, target: float, limits: _SizeLimits
) -> int | None:
    """The next size to try, until two that are near each other lie either side of the target.

    It is a little past where a z test with the nearest size's power would reach the target.
    """
    chances = {n: curve[n].verdicts[verdict]["confirmed"] for n in sorted(curve)}
    above = next((n for n, chance in chances.items() if chance >= target), None)
    below = max((n for n in chances if not above or n < above), default=None)
    if above and below:
        near = above <= _NEAR * below
        size = above if near else limits.fit(sqrt(above * below))
    else:
        nearest = above or max(chances)
        shifts = ndtri(np.clip([target, chances[nearest]], 0.05, 0.995)) + ndtri(0.975)
        factor = (shifts[0] / shifts[1]) ** 2 * (1 / _PAST if above else _PAST)
        size = limits.fit(nearest * np.clip(factor, 1 / WIDEST_GAP, WIDEST_GAP))
        if above:
            size = min(size, limits.fit(above - limits.step))
        elif size * _PAST > limits.most:  # or the limit itself might have to be tried next
            size = limits.most
    return None if size in curve else size


def smallest_n(
    curve: Mapping[int, Chances], verdict: str, target: float, limits: _SizeLimits
) -> int | None:
    """The smallest n at which the chance of `confirmed` reaches the target.

    Between two nearby sizes its probit is taken as linear in √n, as it is for a z test.
    """
    sizes = sorted(curve)
    chances = [curve[n].verdicts[verdict]["confirmed"] for n in sizes]
    above = next((index for index, chance in enumerate(chances) if chance >= target), None)
    if not above or sizes[above] > WIDEST_GAP * sizes[above - 1]:
        return None if above is None else sizes[above]
    probits = ndtri(np.clip(chances[above - 1 : above + 1], 1e-3, 1 - 1e-3))
    root = np.interp(ndtri(target), probits, np.sqrt(sizes[above - 1 : above + 1]))
    return min(limits.fit(float(root) ** 2), sizes[above])
