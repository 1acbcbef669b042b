"""A model's fit, by the first formula that gives a sound one, and the terms read from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beforehand.analysis.models.frame import ModelFrame
from beforehand.contract.models.selectors import RESIDUAL
from beforehand.contract.plan import Model, ModelFormula, ModelTerm
from beforehand.stats.design import Design
from beforehand.stats.formula import Formula
from beforehand.stats.models import (
    COEFFICIENT,
    JOINT_TEST,
    PREDICTION,
    same_grouping,
    statistics,
)
from beforehand.stats.models.fit import Fit
from beforehand.stats.statistic import NoInterval, Rows

SINGULAR = "its fit is singular"


@dataclass(frozen=True)
class FittedModel:
    frame: ModelFrame
    fit: Fit

    @cached_property
    def type_three(self) -> statistics.TypeThree:
        frame = self.frame
        return statistics.TypeThree(
            self.fit, lambda: frame.matrix(frame.formula.fixed, {}, sum_to_zero=True)
        )

    def read(self, term: ModelTerm, design: Design) -> Formula:
        """A term's statistic. Raises NoInterval if the rows or the formula in use lack it."""
        fit, rows = self.fit, Rows(design, self.fit.data.units, name=term.text)
        if term.estimator is PREDICTION:
            settings, over = dict(term.settings), self.frame.rows_in(term)
            return statistics.prediction(rows, fit, lambda: self.frame.at(settings), over)
        if term.estimator is JOINT_TEST:
            return statistics.joint_test(rows, fit, self.type_three, {n for n, _ in term.key})
        if term.estimator is COEFFICIENT:
            return statistics.coefficient(rows, fit, self.position_of(term))
        return statistics.random_sd(rows, fit, self.effect_of(term))

    def position_of(self, term: ModelTerm) -> int:
        if (position := self.fit.data.x.position(term.key)) is None:
            raise NoInterval(f"no row has the level in {term.text}")
        return position

    def effect_of(self, term: ModelTerm) -> tuple[int, int] | None:
        """The block and the column of a standard deviation, or None for the residual's."""
        if term.group == RESIDUAL and self.fit.data.blocks:
            return None
        for at, block in enumerate(self.fit.data.blocks):
            column = block.z.position(term.key)
            if same_grouping(block.name, term.group) and column is not None:
                return at, column
        raise NoInterval(f'"{self.frame.formula.text}", as it was fitted, has no {term.text}')


@dataclass(frozen=True)
class Attempts:
    used: FittedModel | None
    passed_over: tuple[tuple[ModelFormula, str], ...]
    """Each formula that was tried and not used, and why."""


@np.errstate(all="ignore")
def fit_in_order(model: Model, frame_of: Callable[[ModelFormula], ModelFrame]) -> Attempts:
    """Use the first fit that is not singular. If there is none, use the first that is.

    A singular fit is still a maximum of the likelihood, and dropping random effects for no gain
    would only narrow its intervals.
    """
    tried: list[tuple[ModelFormula, str]] = []
    singular = None
    for formula in model.formulas:
        try:
            fitted = FittedModel(frame := frame_of(formula), Fit(frame.data))
        except NoInterval as lack:
            tried.append((formula, str(lack)))
            continue
        if not fitted.fit.solution.singular:
            return Attempts(fitted, tuple(tried))
        singular = singular or fitted
        tried.append((formula, SINGULAR))
    others = (each for each in tried if not singular or each[0] is not singular.frame.formula)
    return Attempts(singular, tuple(others))
