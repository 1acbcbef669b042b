"""What an analysis finds. These values are the body of result.json."""

from math import inf, isfinite
from typing import Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from beforehand.contract.plan import Branch, Clause, Side
from beforehand.contract.rules import connectives_of, form_of
from beforehand.contract.sections import FamilyName, is_empty
from beforehand.nouns import UNIT, Noun
from beforehand.stats.intervals import NamedTest
from beforehand.values import Value

Status: TypeAlias = Literal["confirmed", "refuted", "inconclusive", "not_interpretable"]
Truth: TypeAlias = Literal["true", "false", "unknown", "blocked"]


class Density(Value):
    """A curve for a plot: `y` at evenly spaced points from `start` to `stop`."""

    start: float
    stop: float
    y: tuple[float, ...]


class PosteriorSummary(Value):
    mean: float
    low: float
    high: float
    density: Density | None = None


class ParameterSummary(Value):
    """A parameter of a registered model: its prior, and its posterior's mean and limits."""

    prior: str
    mean: float
    low: float
    high: float


class BayesFactor(Value):
    """How a verdict's Bayes factor was found or, with a `reason`, why it has none."""

    reason: str | None = None
    method: str = ""
    references: tuple[str, ...] = ()
    favours: str = ""
    against: str = ""
    """The two hypotheses. A factor above 1 speaks for the first, which is the rule's."""
    t: float | None = None
    df: int | None = None
    scale: float | None = None
    threshold: float | None = None
    """The factor that it needs, after any adjustment."""
    other_scales: dict[str, float] = {}
    """The factor under the `narrower` and the `wider` prior."""


class JointTest(Value):
    """The F test of a model's term. With no `residual_df` it is a chi-squared test, whose own
    statistic is `df` times this one.
    """

    statistic: float
    df: int | float
    residual_df: float | None
    p_value: float

    @classmethod
    def of(cls, test: Any) -> Self:
        """From an `FTest`, whose module this one does not load."""
        df = test.residual_df if isfinite(test.residual_df) else None
        return cls(statistic=test.statistic, df=test.df, residual_df=df, p_value=test.p_value)


class Standard(Value):
    """The textbook's result, as R would print it before any widening. It decides nothing."""

    method: str
    low: float | None
    high: float | None
    """At the level of the interval that it stands beside. None is a side that is not bounded."""
    p_value: float | None = None
    sides: Literal[1, 2] = 2
    """The p value is against `null`. For a band it is the larger of the two one-sided values."""
    null: float | None = None
    """A clause's bound, or the value that an estimand would have with no effect."""
    standard_error: float | None = None
    df: float | None = None
    test: JointTest | None = Field(default=None, exclude_if=is_empty)
    named: NamedTest | None = Field(default=None, exclude_if=is_empty)
    """The test that gave the p value, if papers report it by name."""


class Estimate(Value):
    """A quantity and its interval. Whatever is None has a `reason`.

    Where just one limit is None, the data do not bound that side.
    """

    estimate: float | None
    low: float | None
    high: float | None
    level: float
    method: str
    """What really made this interval, in words. Empty if there is none."""
    title: str = Field(default="", exclude_if=is_empty)
    """The method as a sentence names it, where that differs."""
    guards: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The further methods whose intervals it was widened to hold."""
    unwidened: str = Field(default="", exclude_if=is_empty)
    """If it has guards, its method without them."""
    references: tuple[str, ...] = ()
    standard_error: float | None = None
    df: float | None = None
    reason: str | None = None
    units: int = 0
    cautions: tuple[str, ...] = ()
    """Sentences that belong beside any verdict resting on it, such as marked skew."""
    skewness: float | None = Field(default=None, exclude_if=is_empty)
    """That of the units' values, if it is the cause of a caution."""
    blocked_by: tuple[str, ...] = ()
    not_computed: bool = Field(default=False, exclude_if=is_empty)
    """Whether its model has no fit that estimates it, or its arithmetic failed."""
    interpretable: bool = True
    posterior: PosteriorSummary | None = None
    scale: str = Field(default="", exclude_if=is_empty)
    """What it is measured in, such as "difference in log-odds", where the contract shows that."""
    test: JointTest | None = Field(default=None, exclude_if=is_empty)
    """For a whole factor of a model, its test. The estimate is then the size of its effect, as
    Cohen's f, whose lower limit is above zero exactly when the test rejects.
    """

    branches: tuple[Branch, ...] = Field(default=(), exclude_if=is_empty)
    """The way that each `if` in it went."""

    @property
    def method_title(self) -> str:
        return self.title or self.method

    @property
    def limits(self) -> tuple[float, float] | None:
        """Both limits, an unbounded one as infinite. None if there is no interval."""
        if self.low is None and self.high is None:
            return None
        return -inf if self.low is None else self.low, inf if self.high is None else self.high


class Spread(Value):
    """The shares of an estimate's variance in a crossed design. They sum to 1."""

    unit: float
    crossed: float
    residual: float


class RateCounts(Value):
    """The counts behind an estimand that is a plain rate."""

    successes: int
    trials: int


class EstimandResult(Estimate):
    family: str
    levels: dict[str, str] = {}
    expression: str
    unit_values: dict[str, float] = {}
    """The estimand within each unit where it has a value there; at most 200 units."""
    spread: Spread | None = None
    tally: RateCounts | None = None
    standard: Standard | None = None
    skipped_stage: str | None = None


class Descriptive(Value):
    """One measure in one group of rows, such as the scores of the treatment group."""

    table: str
    measure: str
    name: str = ""
    """The measure in words, where the contract gives any."""
    levels: dict[str, str] = {}
    where: str = ""
    """What else its rows meet."""
    subjects: tuple[str, ...]
    """The estimands that read it, and the subjects of the clauses that do."""
    units: int
    rows: int
    mean: float | None = None
    sd: float | None = None
    """Both are of the people's own means. `units` counts those people, even within clusters."""
    mean_of_rows: float | None = None
    """What `mean(X)` gives, if units of unequal size make it differ from `mean`."""
    quartiles: tuple[float, ...] = Field(default=(), exclude_if=is_empty)
    """Of the rows, if a term takes a quantile of them."""
    tally: RateCounts | None = Field(default=None, exclude_if=is_empty)
    categories: dict[str, int] = Field(default={}, exclude_if=is_empty)
    """For an ordinal outcome, the rows at each level."""


class Headcount(Value):
    """Some rows, and the people and the units that have no other. These differ for clusters."""

    people: int
    units: int
    rows: int


class Characteristic(Value):
    """A column that `describe` lists, over the people who have a value of it."""

    known: int
    mean: float | None = None
    sd: float | None = None
    least: float | None = None
    most: float | None = None
    counts: dict[str, int] = {}
    """For a category, the people at each level."""


class ArmAccount(Value):
    """The people at some levels, from their allocation to the analysis."""

    levels: dict[str, str]
    allocated: Headcount
    lost: tuple[Headcount, ...]
    """At each of the last so many steps of the table's flow."""
    unusable: Headcount
    """What the flow keeps, though it lacks a value that the leading prediction needs."""
    analysed: Headcount
    assessed: dict[str, int] = {}
    """On each occasion, the people who have such values. Given only if some data are missing."""
    described: int
    """The people analysed or, if dropout is expected, all whom no exclusion removed."""
    characteristics: dict[str, Characteristic] = {}


class Participants(Value):
    """Who is in a table, as a whole and in each arm."""

    everyone: ArmAccount
    arms: tuple[ArmAccount, ...] = ()
    of_people: tuple[bool, ...]
    """For each step of `ArmAccount.lost`, whether it takes whole people, and not only rows."""
    occasion: str = ""
    """The column whose levels `ArmAccount.assessed` lists."""


class EffectSize(Value):
    """A difference of two means in standard deviations. It describes, and decides nothing."""

    kind: Literal["g", "d_z"]
    """Hedges' g for groups that share no unit, and d_z for groups that share them all."""
    value: float


class BoundTest(Value):
    """A test against one bound of a clause: one-sided for a band, and otherwise two-sided."""

    bound: float
    p_value: float
    """From the interval that judged the clause."""
    statistic: float | None = None
    """The t of the interval's method before any widening or, with no `df`, its z."""
    df: float | None = None
    statistic_p_value: float | None = None


class BoundOnProbability(Value):
    """An equivalence band in log-odds, as probabilities around the observed baseline."""

    baseline: float
    low: float
    high: float


class Statement(Value):
    """What a verdict's clause or a gate's check claims. The phrasebook writes it from these."""

    text: str
    subject: str
    above: float | None
    below: float | None
    """It claims that its subject lies above `above` and below `below`."""
    excludes: float | None = None
    """Or, for `!=`, that it differs from this."""
    closed: bool = False
    """Whether a value on a bound satisfies it."""
    operands: tuple[Side, ...] = ()
    """Its sides that are not numbers. With two, its subject is the first less the second."""

    @staticmethod
    def fields_of(clause: Clause) -> dict[str, Any]:
        return {
            "text": clause.text,
            "subject": clause.subject,
            "above": clause.low if isfinite(clause.low) else None,
            "below": clause.high if isfinite(clause.high) else None,
            "excludes": clause.excludes,
            "closed": clause.closed,
            "operands": clause.sides,
        }

    @model_validator(mode="before")
    @classmethod
    def _complete_older(cls, fields: Any) -> Any:
        """The first releases stored only a clause's text and bounds."""
        if isinstance(fields, dict) and "closed" not in fields:
            text, of_model = str(fields.get("text")), bool(fields.get("reads_model"))
            return form_of(text, of_model=of_model) | fields
        return fields

    @property
    def of_model(self) -> bool:
        """Whether its subject holds a model's term, whose brackets are not a member's."""
        return any(side.of_model for side in self.operands)

    @property
    def compared(self) -> tuple[Side, Side] | None:
        """Both sides, if it compares two quantities."""
        return (self.operands[0], self.operands[1]) if len(self.operands) == 2 else None


class ClauseResult(Statement):
    interval: Estimate
    """At the level that decided the clause, after any adjustment."""
    share: float = 1.0
    """Its part of its verdict's chance of error, which the branches of `or` and `if` divide."""
    truth: Truth
    p_value: float | None = None
    """From the interval's own method. For a band it is the larger of the two one-sided values."""
    alpha: float | None = None
    """The interval satisfies the clause exactly when `p_value` is below this."""
    sides: Literal[1, 2] = 1
    tests: tuple[BoundTest, ...] = Field(default=(), exclude_if=is_empty)
    bootstrap: Estimate | None = None
    """The BCa bootstrap's interval at the same level, as a check."""
    standard: Standard | None = None
    probability: float | None = None
    threshold: float | None = None
    """The posterior probability that it needs, after any adjustment."""
    smallest_bound: float | None = None
    """For an equivalence clause, the smallest half-width about its centre that would have held."""
    on_probability: BoundOnProbability | None = None
    rests_on_absence: bool = Field(default=False, exclude_if=is_empty)
    """Whether its interval decides it only by showing an effect to be absent or small."""
    controls: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The positive controls that guard it, whether they passed or failed."""
    reads_model: bool = Field(default=False, exclude_if=is_empty)
    """Whether it names no estimand, and reads a model directly."""
    partly_controlled: bool = Field(default=False, exclude_if=is_empty)
    """Whether those leave some of its terms unguarded."""

    @property
    def cautions(self) -> tuple[str, ...]:
        """Its interval's cautions, as its verdict lists them."""
        return tuple(f"{self.subject}: {caution}" for caution in self.interval.cautions)


class BoundStep(Value):
    """A verdict's status once every equivalence band in its rule is `factor` times as wide."""

    factor: float
    status: Status


class VerdictResult(Value):
    status: Status
    family: str
    rule: str
    clauses: tuple[ClauseResult, ...]
    withdrawn_from: Status | None = Field(default=None, exclude_if=is_empty)
    """The status that it would have, if the author has withdrawn it."""
    primary: bool = Field(default=False, exclude_if=is_empty)
    caveats: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The author's sentences, which belong wherever it is printed."""
    blocked_by: tuple[str, ...] = ()
    """The failed gates, positive controls among them, that block any of its clauses."""
    reason: str | None = None
    """Why it has this status, where the clauses alone do not say."""
    cautions: tuple[str, ...] = ()
    interval_status: Status
    bootstrap_status: Status | None = None
    """The status under the bootstrap check, which decides nothing."""
    posterior_status: Status | None = None
    probability: float | None = None
    """The posterior probability that the rule holds."""
    prior_sensitivity: dict[str, Status] = {}
    """The posterior's status under the `narrower` and the `wider` prior."""
    bayes_factor: float | None = Field(default=None, exclude_if=is_empty)
    factor_status: Status | None = Field(default=None, exclude_if=is_empty)
    factor: BayesFactor | None = Field(default=None, exclude_if=is_empty)
    bound_steps: tuple[BoundStep, ...] = ()
    skipped_stage: str | None = None
    waits_for: str | None = Field(default=None, exclude_if=is_empty)
    """A verdict before it in a fixed sequence, which is not confirmed. So it was not tested."""

    @property
    def tested(self) -> bool:
        return not (self.skipped_stage or self.waits_for)

    @property
    def connectives(self) -> tuple[str, ...]:
        """Which of `and`, `or` and `not` join its clauses."""
        return connectives_of(self.rule)

    @property
    def not_computed(self) -> str:
        """Why the first of its clauses that could not be computed could not, if there is one."""
        return next((c.interval.reason or "" for c in self.clauses if c.interval.not_computed), "")

    @property
    def own_cautions(self) -> tuple[str, ...]:
        """Its cautions, apart from those that it takes from its clauses' intervals."""
        taken = {caution for clause in self.clauses for caution in clause.cautions}
        return tuple(caution for caution in self.cautions if caution not in taken)

    @property
    def controls(self) -> tuple[str, ...]:
        """The positive controls that guard any of its clauses."""
        return tuple(dict.fromkeys(name for clause in self.clauses for name in clause.controls))


class GateCheck(Statement):
    """One comparison of a gate. It is judged on its `interval` if it has one."""

    value: float | None
    held: bool
    interval: Estimate | None = Field(default=None, exclude_if=is_empty)
    """At the level that decided it, after any adjustment."""


class GateResult(Value):
    passed: bool
    family: str
    levels: dict[str, str] = {}
    require: str
    checks: tuple[GateCheck, ...]
    reason: str | None = None
    skipped_stage: str | None = None
    """It reads a stage that was not run, so it neither passed nor blocks anything else."""
    control: bool = Field(default=False, exclude_if=is_empty)
    only_chooses: bool = Field(default=False, exclude_if=is_empty)
    """Whether it guards nothing, and an `if` names it. Its failing is then no fault."""

    @property
    def at_fault(self) -> bool:
        """Whether it is a check that failed."""
        return not (self.passed or self.skipped_stage or self.only_chooses)

    @property
    def connectives(self) -> tuple[str, ...]:
        """Which of `and`, `or` and `not` join its checks."""
        return connectives_of(self.require)


class PredictiveCheck(Value):
    """The quantiles of one modelled value over units, as observed and as the posterior expects."""

    subject: str
    observed: tuple[float, ...]
    low: tuple[float, ...]
    median: tuple[float, ...]
    high: tuple[float, ...]
    axis: str = Field(default="", exclude_if=is_empty)
    """What the values are laid out by, if they are not such quantiles."""


class PosteriorResult(Value):
    """The account of a study's posterior, or of one registered model's.

    A study's is that of its terms outside any model. If it has none, it is that of the worst of
    its models that converged. If it has not converged, no part of the posterior is used.
    """

    model: str
    """The likelihood and priors, in words."""
    converged: bool
    reason: str | None = None
    r_hat: float | None = None
    ess_bulk: float | None = None
    ess_tail: float | None = None
    divergences: int = 0
    draws: int = 0
    predictive: tuple[PredictiveCheck, ...] = ()
    parameters: dict[str, ParameterSummary] = Field(default={}, exclude_if=is_empty)
    models: dict[str, "PosteriorResult"] = Field(default={}, exclude_if=is_empty)
    without: dict[str, str] = Field(default={}, exclude_if=is_empty)
    """Each estimand or clause that has an interval and no posterior, and why."""


class LookClause(Value):
    """A clause at one look, with the interval that judged it."""

    subject: str
    above: float | None
    below: float | None
    excludes: float | None = None
    estimate: float | None
    low: float | None
    high: float | None


class LookStep(Value):
    """One planned look. One that is still to come, or lies past a stop, is not `reached`."""

    units: int
    level: float
    reached: bool = False
    verdicts: dict[str, Status] = {}
    clauses: dict[str, LookClause] = {}
    """By the verdict's name and the clause's text."""


class Looks(Value):
    """How a study with planned looks stands."""

    units: int
    """At the look that gives the headline, or 0 before the first."""
    level: float | None
    """That look's nominal level."""
    stopped: bool
    """Whether the stop rule holds there."""
    finished: bool
    """Whether it stopped, or reached its last look."""
    held: int
    next: int | None
    """The units at the next listed look, if there is to be one."""
    stop: str
    method: str
    references: tuple[str, ...] = ()
    steps: tuple[LookStep, ...]
    unit: str = Field(default="", exclude_if=is_empty)
    """The column that names the units, if there is one."""
    noun: Noun = UNIT

    @property
    def overrun(self) -> int:
        """The units that are held beyond the end of the study."""
        return self.held - self.units if self.finished else 0

    @property
    def advice(self) -> str:
        """Whether to go on, in a sentence."""
        units = self.noun.counted(self.units)
        if self.stopped:
            return f"Stop: the stop rule ({self.stop}) held at the look at {units}."
        if self.finished:
            return f"Stop: the last planned look, at {units}, has been reached."
        if self.next is None:
            return f"Go on: the stop rule ({self.stop}) does not hold at {units}."
        which = "next" if self.units else "first"
        due = self.noun.counted(self.next)
        return f"Go on to the {which} look, at {due}; the study has {self.held:,}."


class Coefficient(Estimate):
    p_value: float | None = None
    """Two-sided, against zero, and not adjusted."""
    standard: Standard | None = None


class RandomEffect(Value):
    group: str
    groups: int
    effect: str
    """`intercept`, or the coefficient whose slope varies."""
    sd: float
    correlations: dict[str, float] = {}
    """With the effects before it in its random term, where both vary."""


class Heterogeneity(Value):
    """Cochran's Q of a meta-analysis, and Higgins and Thompson's I² as a share."""

    q: float
    df: int
    p_value: float
    i_squared: float


class UnusedFormula(Value):
    formula: str
    reason: str


class MarginalMean(Value):
    """A model's mean prediction with some columns set, and the rows that have those values."""

    at: tuple[str | float, ...]
    """A level or a number for each column. A number may be the mean of a bin of rows."""
    estimate: float | None
    low: float | None
    high: float | None
    level: float
    rows: int
    observed: float | None
    quantiles: tuple[float, ...] = ()
    """Of the units' own means there, evenly spaced."""


class Margin(Value):
    columns: tuple[str, ...]
    means: tuple[MarginalMean, ...] = Field(min_length=1)


class ResidualBin(Value):
    """The residuals of rows with like fitted values or, in a Cox model, of events at like times."""

    at: float
    rows: int
    mean: float
    low: float
    high: float
    """In a linear model, their 10th and 90th percentiles; otherwise the mean's ±2 errors."""


class Residuals(Value):
    bins: tuple[ResidualBin, ...]
    quantiles: tuple[float, ...] = ()
    """Of a linear model's standardised residuals, evenly spaced."""
    coefficient: str | None = None
    """The one whose Schoenfeld residuals these are."""


class SurvivalCurve(Value):
    """Kaplan and Meier's estimate, and the rows at risk, at each multiple of `step` from 0."""

    group: str
    step: float
    survival: tuple[float, ...]
    at_risk: tuple[int, ...]
    events: int


class StudyEffect(Value):
    """One row of a meta-analysis, with its share of the inverse-variance weights."""

    name: str
    estimate: float
    low: float
    high: float
    weight: float


class ScriptAccount(Value):
    """Which script a model is, and what it ran on."""

    language: str
    digest: str
    versions: dict[str, str] = {}
    """Of the language, and of the packages that the script names."""
    frozen_versions: dict[str, str] = {}
    """Those of them that were otherwise when it was frozen, as they were then."""


class ModelResult(Value):
    """One fitted model. If `formula` is None there is no fit, and `reason` says why."""

    family: FamilyName | None
    script: ScriptAccount | None = Field(default=None, exclude_if=is_empty)
    """A script has this in place of a family, and its file's name as its formula."""
    table: str
    levels: dict[str, str] = {}
    """The levels that its rows are at, whether `by` or its `where` said so."""
    outcome: str
    registered: str
    formula: str | None
    """The one that was used: the registered one, or a fallback."""
    passed_over: tuple[UnusedFormula, ...] = ()
    reason: str | None = None
    method: str = ""
    """How it was fitted. Each coefficient names the method of its own interval."""
    references: tuple[str, ...] = ()
    rows: int = 0
    incomplete_rows: int = 0
    """Those left out of it for an empty cell."""
    units: int = 0
    events: int | None = None
    """Of the rarer kind; for an ordinal model, the rows outside the commonest category."""
    coefficients: dict[str, Coefficient] = {}
    """By what a contract writes between brackets, such as `intercept` or `time, group=b`."""
    aliased: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The columns that have no rows, do not vary, or follow from those before them."""
    unlisted: dict[str, int] = {}
    """The terms that have too many coefficients to list, and how many."""
    tests: dict[str, JointTest] = {}
    """The Type III test of each listed term that holds a factor."""
    standard_tests: dict[str, JointTest] = Field(default={}, exclude_if=is_empty)
    """The same, from the errors that R prints."""
    random_effects: tuple[RandomEffect, ...] = ()
    residual_sd: float | None = None
    thresholds: dict[str, float] = {}
    """Of an ordinal model, by the two categories that each lies between, as in `low|high`."""
    own_parameters: dict[str, float] = Field(default={}, exclude_if=is_empty)
    """Any others that the family estimates beside the coefficients, by name."""
    dispersion: float | None = None
    """For counts, Pearson's statistic over its degrees of freedom. The family expects 1."""
    heterogeneity: Heterogeneity | None = None
    scale: str = ""
    """What its linear predictor is measured in."""
    margins: tuple[Margin, ...] = ()
    residuals: Residuals | None = None
    survival: tuple[SurvivalCurve, ...] = ()
    studies: tuple[StudyEffect, ...] = ()
    singular: bool = False
    cautions: tuple[str, ...] = ()
    blocked_by: tuple[str, ...] = ()
    skipped_stage: str | None = None


class Fragility(Value):
    """A set of units without which a verdict has another status, or that none was found."""

    status: Status
    searched: bool = True
    """False if the search would have taken too long."""
    table: str = ""
    units: int = 0
    """How many units count in that table, and in those that share them."""
    left_out: int = 0
    """The size of the set, which is an upper bound on the fewest that would do. If none was found,
    the size of the largest set that was tried.
    """
    becomes: Status | None = None
    """The status that an analysis without the set gave, or None if no set was found."""
    names: tuple[str, ...] = ()
    """The first fifty of the set, the most influential first."""
    estimates: tuple[Estimate, ...] = ()
    """Each clause's, without the set."""
    blocked_by: tuple[str, ...] = ()
    """The gates that then fail."""
    on_intervals: bool = False
    """Whether both statuses are those of the intervals, where a posterior decides the verdict."""


class SpecifiedVerdict(Value):
    """A verdict under one specification."""

    status: Status | Literal["not_computed", "not_judged"]
    """It is not judged where its estimate is on another scale than its bound."""
    reason: str | None = None
    estimates: tuple[Estimate, ...] = ()
    """Each clause's. One has a `scale` only if that differs from the registered one."""
    repeats: bool = False
    """Whether an earlier one gave this verdict the same interval, from the same rows and terms."""


class Specification(Value):
    """One analysis: an option from each choice."""

    options: dict[str, str]
    units: dict[str, int] = {}
    """How many count in each table."""
    verdicts: dict[str, SpecifiedVerdict]


class Robustness(Value):
    """Every analysis that the `robustness` section of one version registers."""

    version: int
    choices: dict[str, tuple[str, ...]]
    """Each choice's options, the registered one first."""
    verdicts: dict[str, VerdictResult]
    """The verdicts that the conclusion follows, in the first analysis."""
    analyses: tuple[Specification, ...] = Field(min_length=1)
    """The first has every choice as registered."""
    on_intervals: bool = False
    """Whether the statuses are those of the intervals, where a posterior decides the verdicts."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Refuse a result.json that was edited so that these parts no longer agree."""
        for place, analysis in enumerate(self.analyses):
            options = analysis.options
            if (
                options.keys() != self.choices.keys()
                or analysis.verdicts.keys() != self.verdicts.keys()
            ):
                raise ValueError("an analysis lacks a choice or a verdict")
            if any(option not in self.choices[choice] for choice, option in options.items()):
                raise ValueError("an analysis takes an option that no choice has")
            for name, own in analysis.verdicts.items():
                clauses = len(self.verdicts[name].clauses)
                if len(own.estimates) not in (0, clauses) or (own.repeats and not place):
                    raise ValueError(f"an analysis of {name} does not match its rule")
        return self

    def of(self, verdict: str) -> list[tuple[Specification, SpecifiedVerdict]]:
        """A verdict's distinct analyses."""
        found = ((each, each.verdicts[verdict]) for each in self.analyses)
        return [(each, own) for each, own in found if not own.repeats]


class Analysis(Value):
    estimands: dict[str, EstimandResult] = {}
    gates: dict[str, GateResult] = {}
    verdicts: dict[str, VerdictResult] = {}
    posterior: PosteriorResult | None = None
    looks: Looks | None = None
    models: dict[str, ModelResult] = Field(default={}, exclude_if=is_empty)
    descriptives: tuple[Descriptive, ...] = Field(default=(), exclude_if=is_empty)
    participants: dict[str, Participants] = Field(default={}, exclude_if=is_empty)
    """By table."""
    effect_sizes: dict[str, EffectSize] = Field(default={}, exclude_if=is_empty)
    """By the subject of each clause that compares two means."""
    fragility: dict[str, Fragility] = Field(default={}, exclude_if=is_empty)
