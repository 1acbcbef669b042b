"""Hedges' g: a difference of means over the pooled standard deviation, corrected for bias."""

from math import exp, lgamma, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beforehand.stats.design import Floats
from beforehand.stats.estimators.mean import Mean
from beforehand.stats.estimators.sd import deviations, sum_of_squares
from beforehand.stats.formula import Apply, Formula
from beforehand.stats.statistic import NoInterval, Rows, Statistic


class LogPooledSd(Statistic):
    def __init__(self, first: Rows, a: Floats, second: Rows, b: Floats) -> None:
        (x, x_size), (y, y_size) = deviations(a, first.size_of(a)), deviations(b, second.size_of(b))
        x, y = np.pad(x, (0, len(b))), np.pad(y, (len(a), 0))
        features = [None, np.pad(np.ones(len(a)), (0, len(b))), x, x * x, y, y * y]
        super().__init__(first.joined(second), features, _log_pooled_sd, magnitude=x_size + y_size)


def _log_pooled_sd(totals: NDArray[Any]) -> NDArray[Any]:
    count, in_a, a, aa, b, bb = totals
    squares = sum_of_squares(in_a, a, aa) + sum_of_squares(count - in_a, b, bb)
    return np.asarray(np.log(squares / (count - 2)) / 2)


def bias_correction(df: int) -> float:
    return exp(lgamma(df / 2) - lgamma((df - 1) / 2)) / sqrt(df / 2)


def hedges_g(first: Rows, a: Floats, second: Rows, b: Floats) -> Formula:
    if (df := len(a) + len(b) - 2) < 2:
        raise NoInterval(f"{first.name} needs four rows or more")
    log_sd = LogPooledSd(first, a, second, b)
    difference = Apply("-", (Mean(first, a), Mean(second, b)))
    return Apply("*", (bias_correction(df), Apply("/", (difference, Apply("exp", (log_sd,))))))
