"""What is known of a family of models before there are data. It needs no NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Link:
    """The names of a linear predictor's scale."""

    scale: str
    contrast: str
    """What a difference on that scale is called."""
    unit: str
    """Estimates that share it can be compared, as a log rate and a mean of logarithms can."""


LOG_ODDS = Link("log-odds", "log odds ratio", "log-odds")
LOG_RATE = Link("log rate", "log rate ratio", "log")
LOG_HAZARD = Link("log hazard", "log hazard ratio", "log hazard")


@dataclass(frozen=True)
class Expectation:
    """What `predicted` gives."""

    range: tuple[float, float]
    transform: str = "+"
    """The operator on whose scale it is estimated, so that its limits lie in that range."""
    inverse: str | None = None


@dataclass(frozen=True)
class OutcomeKind:
    """What stands before a formula's ~. Several families may model the same kind."""

    expectation: Expectation | None
    is_successes: bool = False
    """Whether it is a boolean, or the successes of some trials, so that its mean is a chance."""
    is_ordered: bool = False
    """Whether it is one of some categories, which are in order."""
    is_time: bool = False
    """Whether it is a time that may be censored, which goes with an event and may have strata."""


NUMBER = OutcomeKind(Expectation((-inf, inf)))
SUCCESSES = OutcomeKind(Expectation((0.0, 1.0), "logit", "sigmoid"), is_successes=True)
COUNT = OutcomeKind(Expectation((0.0, inf), "log", "exp"))
CATEGORY = OutcomeKind(Expectation((-inf, inf)), is_ordered=True)
TIME = OutcomeKind(None, is_time=True)


@dataclass(frozen=True)
class MixedForm:
    """A family with random effects."""

    title: str
    allows_row_effects: bool
    """Whether a random effect for each row can be told from that row's own error."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Family:
    """A kind of regression. No part has a default. docs/architecture.md shows how to add one."""

    name: str
    synonyms: tuple[str, ...]
    """What R and Bambi call it."""
    outcome: OutcomeKind
    link: Link | None
    """None is for the linear model, which is in its outcome's units and has normal residuals."""
    has_intercept: bool
    """If not, its thresholds or its baseline hazard stand in for one."""
    title: str
    likelihood_title: str
    likelihood: Callable[[], type]
    """Imports its `Likelihood`, which checks, fits and simulates outcomes."""
    parameter_titles: Mapping[str, str]
    """How a report names each of that likelihood's `own_summaries`."""
    libraries: tuple[str, ...]
    """What a paper should cite for its fit, beside NumPy and SciPy."""
    r_fit: tuple[str, str] | None
    """The function that fits it in R, and a further argument. With None, an export has no call."""
    mixed: MixedForm | None
    """None if it takes no random effects."""

    def __repr__(self) -> str:
        return f"Family({self.name})"

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def linear(self) -> bool:
        return self.link is None

    @property
    def allows_row_effects(self) -> bool:
        return bool(self.mixed and self.mixed.allows_row_effects)

    @property
    def takes_weights(self) -> bool:
        """Those that take random effects are the ones that least squares or `glm` solves."""
        return self.mixed is not None

    @property
    def expectation(self) -> Expectation:
        """A contract may ask for a prediction only where there is one."""
        assert self.outcome.expectation
        return self.outcome.expectation
