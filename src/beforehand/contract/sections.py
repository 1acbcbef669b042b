"""The contract's sections, with their defaults. Freezing stores exactly these values."""

from __future__ import annotations

from math import prod
from typing import Annotated, Literal, TypeAlias

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    JsonValue,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from beforehand.claude import ClaudeSettings
from beforehand.errors import suggest
from beforehand.nouns import Noun, either, noun_of, unit_column
from beforehand.stats.intervals import METHODS
from beforehand.stats.models.registry import DEFAULT_FAMILY, FAMILIES
from beforehand.values import Value

MAIN_TABLE = "data"
"""The name of the table that a `data` section describes."""

ColumnKind: TypeAlias = Literal["number", "integer", "boolean", "text", "levels"]
Missing: TypeAlias = Literal["auto", "by_condition", "completers", "drop_unit", "keep"]
Positive: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count: TypeAlias = Annotated[int, Field(gt=0)]
Seed: TypeAlias = Annotated[int, Field(ge=0, lt=2**63)]


def is_empty(value: object) -> bool:
    """A key that format 1 lacked is stored only if it is used, so old digests stay the same."""
    return not value


class Column(Value):
    """A column's type, as in `Column(kind="levels", levels=("drug", "placebo"))`."""

    kind: ColumnKind
    levels: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    """The number that each level carries, or none."""
    follows: tuple[str, dict[str, str]] | None = Field(default=None, exclude_if=is_empty)
    """Set by an experiment: a key column that decides this one, and the value at its levels."""
    defined: dict[str, str] = Field(default={}, exclude_if=is_empty)
    """Set for a stratum that `define` derives: its definition, and those that it uses."""

    @property
    def level_count(self) -> int:
        """How many values it can have, or 0 if they are not listed."""
        return 2 if self.kind == "boolean" else len(self.levels)


class Stack(Value):
    """Several columns of a wide file, which become one column with a row for each."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    into: str
    by: str
    sources: dict[str, str] = Field(alias="from", min_length=1)
    """For each level of `by`, the header of the file's column that holds its values."""


class GoldSpec(Value):
    """A random subset of a table's rows, to which people or a better judge give labels."""

    column: str
    """The column that the labels fill. Nothing else may."""
    n: int | None = Field(default=None, ge=2)
    share: float | None = Field(default=None, gt=0, le=1)
    """In place of `n`: each row's chance of being drawn."""
    seed: Seed = 0
    show: tuple[str, ...] = ()
    """The columns that a labeller sees."""
    judge: ClaudeSettings | None = None
    rubric: str | None = None
    """The file that holds the judge's rubric."""


class UnsettledSpec(Value):
    """Set by an experiment: the cells that hold only a provisional value, and could have any."""

    column: str
    """The text column that names, in each row, the columns whose cells are unsettled."""
    by: str
    """The column by whose levels they are counted."""
    ends: dict[str, tuple[float, float] | None]
    """Each column that may be unsettled, with the ends of its scale if it has any."""


class Quota(Value):
    each: Count
    """The units in each stratum."""


def _sample_size(written: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(written)
    except ValidationError:
        raise ValueError(
            "write a whole number above 0, a range such as [100, 150], or a quota for each "
            "stratum such as {each: 40}"
        ) from None


SampleSize: TypeAlias = Annotated[
    Count | tuple[Count, Count] | Quota | None, WrapValidator(_sample_size)
]


class TableSpec(Value):
    """One table's registered shape. The fields are the keys of a `data` section.

    Example:
        >>> TableSpec(columns={"pips": Column(kind="integer")}, n=100)
    """

    columns: dict[str, Column]
    unit: str | None = None
    """Tables that name the same unit column share their units; others are independent."""
    strata: str | tuple[str, ...] | None = None
    crossed: str | None = None
    """A second unit, crossed with the first: training seeds against items, say."""
    key: tuple[str, ...] = ()
    expect: str | None = None
    n: SampleSize = None
    rows_per_unit: Count | None = None
    exclude: dict[str, str] = {}
    missing: Missing = "by_condition"
    """In a contract with models, the default is `auto`."""
    dropout: float | None = Field(default=None, gt=0, le=1, exclude_if=is_empty)
    """The largest share of the units that is expected to be incomplete."""
    optional: tuple[str, ...] = ()
    """Columns whose cells may be empty without being missing."""
    browse: str | None = None
    """A text column, such as transcripts, that the report lists row by row."""
    select: str | None = Field(default=None, exclude_if=is_empty)
    """The condition that a row of the file meets if it is an observation."""
    missing_codes: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    ranges: dict[str, tuple[FiniteFloat, FiniteFloat]] = Field(default={}, exclude_if=is_empty)
    stack: tuple[Stack, ...] = Field(default=(), exclude_if=is_empty)
    usable: SampleSize = Field(default=None, exclude_if=is_empty)
    """In place of `n`: the study takes the first so many units that survive the exclusions."""
    keep: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """Columns of the file that are stored, though they are not analysed."""
    gold: GoldSpec | None = Field(default=None, exclude_if=is_empty)
    post_treatment: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """Columns that were measured after the treatment, which may therefore have changed them."""
    public_ids: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """Columns whose ids are not people's, so that reports may show them."""
    describe: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """Columns, such as age, that the report and the paper summarise in each arm."""

    @property
    def given_columns(self) -> dict[str, Column]:
        """The columns that come from the user's files, unlike a derived stratum."""
        return {name: column for name, column in self.columns.items() if not column.defined}

    unsettled: UnsettledSpec | None = Field(default=None, exclude_if=is_empty)

    @property
    def strata_columns(self) -> tuple[str, ...]:
        """The columns whose combinations of levels are the strata."""
        return (self.strata,) if isinstance(self.strata, str) else self.strata or ()

    @property
    def listed_columns(self) -> list[str]:
        """The columns whose every combination of levels each unit has."""
        listed = [name for name in self.key if self.columns[name].level_count]
        names = dict.fromkeys([*listed, *filter(None, [self.crossed])])
        return [n for n in names if self.unit and n not in (self.unit, *self.strata_columns)]

    @property
    def calls_for_rows(self) -> bool:
        """Whether the design says which rows, or how many, a unit is to have."""
        return bool(self.listed_columns or (self.rows_per_unit or 1) > 1)

    @property
    def size_range(self) -> tuple[int, int] | None:
        """The fewest and the most units that `n` or `usable` plans, whichever is registered."""
        size = self.n or self.usable
        if isinstance(size, Quota):
            size = size.each * prod(self.columns[c].level_count for c in self.strata_columns)
        return (size, size) if isinstance(size, int) else size

    def planned_size(self, held: int) -> int:
        """The size nearest to so many units that the plan allows. With no plan, any will do."""
        fewest, most = self.size_range or (held, held)
        return min(max(held, fewest), most)

    @property
    def planned_units(self) -> int | None:
        """The units that the study is sure to have, if it goes as planned."""
        return self.size_range[0] if self.size_range else None

    @property
    def upper_size(self) -> int | None:
        """The most units, if a range of sizes is planned."""
        return size[1] if isinstance(size := self.n or self.usable, tuple) else None

    @property
    def quota(self) -> int | None:
        """The units that are planned in each stratum."""
        return size.each if isinstance(size := self.n or self.usable, Quota) else None


def _registered_family(name: str) -> str:
    if name not in FAMILIES:
        raise ValueError(suggest(name, FAMILIES))
    return name


FamilyName: TypeAlias = Annotated[str, AfterValidator(_registered_family)]


class ModelSpec(Value):
    """One entry of `models`. Its formulas and priors are text until `resolve` reads them."""

    formula: str = Field(default="", exclude_if=is_empty)
    script: str = Field(default="", exclude_if=is_empty)
    """In place of a formula: the user's own Python or R file, by its path from the workspace."""
    gives: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The terms that the script returns."""
    table: str = Field(default="", exclude_if=is_empty)
    """The table that the script reads, where there are several."""
    family: FamilyName = DEFAULT_FAMILY.name
    event: str | None = None
    """For `cox`, the condition that a row's time ended in the event, and was not censored."""
    errors: Literal["robust", "classical"] | None = None
    """For a formula without random effects. None is robust."""
    se: str | None = None
    """The column of the outcome's known standard errors."""
    weights: str | None = Field(default=None, exclude_if=is_empty)
    """The sampling weights, or inverse-probability weights, of the rows."""
    where: str | None = None
    priors: dict[str, str] = {}
    fallback: tuple[str, ...] = ()
    """Formulas to try in order, if the fit is singular or fails."""


class GateSpec(Value):
    require: str
    guards: tuple[str, ...] | None = None
    """Estimands or members of families. None guards them all."""
    control: bool = Field(default=False, exclude_if=is_empty)
    """A positive control shows that a measure can move. Failing, it blocks claims of absence."""
    on: Literal["estimate", "interval"] | None = Field(default=None, exclude_if=is_empty)
    """What it is judged on. None is the interval for a control, and otherwise the estimate."""

    @property
    def on_interval(self) -> bool:
        return self.control or self.on == "interval"


class StageSpec(Value):
    """Tables that are collected only if a gate passes or a verdict is confirmed."""

    when: str
    tables: tuple[str, ...] = Field(min_length=1)


def _registered_method(name: str) -> str:
    if name not in METHODS:
        raise ValueError(f"it should be one of {', '.join(map(repr, METHODS))}")
    return name


MethodName: TypeAlias = Annotated[str, AfterValidator(_registered_method)]
Resamples: TypeAlias = Annotated[int, Field(ge=200, le=1_000_000)]


class OwnMethod(Value):
    """The interval method of one estimand or model. What is None is as in `interval`."""

    method: MethodName
    resamples: Resamples | None = None


class IntervalSpec(Value):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    method: MethodName = "auto"
    level: float = Field(default=0.95, ge=0.5, lt=1)
    resamples: Resamples = 10_000
    seed: Seed = 0
    adjust: Literal["branches", "none", "holm", "bonferroni"] = "branches"
    """Unless it is `none`, the branches of an `or` share its error, and so do those of an `if`."""
    own: dict[str, OwnMethod] = Field(default={}, alias="for", exclude_if=is_empty)


class VerdictGroup(Value):
    """Verdicts that share one chance of a wrong confirmation."""

    verdicts: tuple[str, ...] = Field(min_length=1)
    adjust: Literal["holm", "bonferroni", "sequence"]


class NormalPrior(Value):
    mean: float = Field(default=0.0, allow_inf_nan=False)
    sd: Positive


class PriorSpec(Value):
    scale: Positive = 2.5
    """Of the Cauchy prior on each effect, about zero, in standard deviations of the units."""
    rate: tuple[Positive, Positive] = (0.5, 0.5)
    """The beta prior on each rate: its imagined successes and failures."""
    estimands: dict[str, NormalPrior] = {}
    """Further priors, each on an estimand or family that is a weighted sum of means or slopes."""


class FactorSpec(Value):
    scale: Positive = 0.707
    """Of the Cauchy prior on the standardised effect."""
    threshold: float = Field(default=10.0, gt=1, allow_inf_nan=False)
    """A factor of this much confirms a verdict, and its inverse refutes it."""


class BayesSpec(Value):
    likelihood: Literal["auto", "normal", "student_t", "binary"] = "auto"
    """A rate is always binary. For other terms, `auto` is normal."""
    degrees_of_freedom: float = Field(default=4.0, gt=2, le=100)
    """Of the `student_t` likelihood."""
    priors: PriorSpec = PriorSpec()
    chains: int = Field(default=4, ge=2, le=16)
    draws: int = Field(default=1000, ge=10, le=50_000)
    tune: int = Field(default=500, ge=0, le=50_000)
    target_accept: float = Field(default=0.9, gt=0, lt=1)
    seed: Seed = 0
    threshold: float | None = Field(default=None, gt=0.5, lt=1)
    """None follows each clause's level: 0.975 for 95%."""
    factor: FactorSpec | None = Field(default=None, exclude_if=is_empty)
    posterior: bool = Field(default=True, exclude_if=bool)
    """False leaves only the Bayes factors, which need no sampler."""

    @property
    def required(self) -> str:
        """The threshold, in words."""
        if self.threshold is None:
            return "the probability that each clause's level asks for (0.975 at 95%)"
        return f"a probability of {self.threshold:g}"


class LooksSpec(Value):
    """Interim analyses that are planned, and so are no deviation."""

    at: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=1)] | Literal["anytime"]
    """The number of units at each look. The last is the planned n."""
    spending: Literal["obrien-fleming", "pocock"] = "obrien-fleming"
    z: tuple[Positive, ...] = Field(default=(), exclude_if=is_empty)
    p: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(default=(), exclude_if=is_empty)
    """In place of `spending`, each look's boundary: a z statistic, or a two-sided p value."""
    stop: str | None = None
    """A condition on which verdicts are confirmed. None stops once each is decided."""


AS_REGISTERED = "as registered"
"""What an option that changes nothing is written as, and its name if it is given none."""
REMOVED = "none"
"""What an alternative writes for an exclusion, or a key of a model, that it does without."""


class TableChange(Value):
    exclude: dict[str, str] = Field(default={}, exclude_if=is_empty)
    missing: Missing | None = Field(default=None, exclude_if=is_empty)


class Alternative(Value):
    """What one option of a choice under `robustness` lays over the contract."""

    tables: dict[str, TableChange] = Field(default={}, exclude_if=is_empty)
    define: dict[str, str] = Field(default={}, exclude_if=is_empty)
    models: dict[str, dict[str, str | tuple[str, ...] | dict[str, str]]] = Field(
        default={}, exclude_if=is_empty
    )
    estimands: dict[str, str] = Field(default={}, exclude_if=is_empty)
    interval: dict[str, str] = Field(default={}, exclude_if=is_empty)

    @property
    def settings(self) -> dict[str, str]:
        """Each value that it sets, by places such as `models.fit.formula`."""
        values = {f"interval.{key}": value for key, value in self.interval.items()}
        for name, table in self.tables.items():
            values |= {f"tables.{name}.exclude.{n}": rule for n, rule in table.exclude.items()}
            values |= {f"tables.{name}.missing": table.missing} if table.missing else {}
        values |= {f"define.{name}": text for name, text in self.define.items()}
        for name, model in self.models.items():
            for key, value in model.items():
                values[f"models.{name}.{key}"] = (
                    value if isinstance(value, str) else "; ".join(value)
                )
        return values | {f"estimands.{name}": text for name, text in self.estimands.items()}


class RunSpec(Value):
    experiment: str
    settings: dict[str, JsonValue]


class Contract(Value):
    """A registration's contract. Expressions are still text here; `resolve` gives them meaning."""

    title: str
    tables: dict[str, TableSpec]
    define: dict[str, str] = {}
    models: dict[str, ModelSpec] = Field(default={}, exclude_if=is_empty)
    scripts: dict[str, str] = Field(default={}, exclude_if=is_empty)
    """The text of each script that a model names, which is read from its file."""
    estimands: dict[str, str]
    gates: dict[str, GateSpec] = {}
    verdicts: dict[str, str] = {}
    exclusive: tuple[tuple[str, ...], ...] = ()
    primary: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    """The verdicts, or families of them, that the conclusion follows."""
    caveats: dict[str, str] = Field(default={}, exclude_if=is_empty)
    """For a verdict or a family, a sentence that is printed wherever it is."""
    stages: dict[str, StageSpec] = {}
    log_odds: dict[str, str] = {}
    """For an estimand that is a difference of log-odds, the expression of its baseline."""
    labels: dict[str, str] = {}
    """Plain words for an estimand, a gate, a verdict, a column, or a level as `column=level`."""
    measured_in: dict[str, str] = Field(default={}, exclude_if=is_empty)
    """The units of measurement that `labels` gives to columns, such as "ms"."""
    nouns: dict[str, Noun] = Field(default={}, exclude_if=is_empty)
    """The words that `labels` gives to the columns that name units."""
    interval: IntervalSpec = IntervalSpec()
    multiplicity: tuple[VerdictGroup, ...] = Field(default=(), exclude_if=is_empty)
    bayes: BayesSpec | None = Field(default_factory=BayesSpec)
    decide: Literal["interval", "posterior", "both", "factor"] = "interval"
    looks: LooksSpec | None = Field(default=None, exclude_if=lambda looks: looks is None)
    robustness: dict[str, dict[str, Alternative]] = Field(default={}, exclude_if=is_empty)
    """Choices, each with its options. Every combination is analysed, and decides nothing."""
    accept: dict[str, str] = Field(default={}, exclude_if=is_empty)
    """For each kind of finding of `check` that the author accepts, the reason."""
    run: RunSpec | None = None

    @property
    def posterior(self) -> BayesSpec | None:
        """The settings of the posterior, if there is to be one."""
        return self.bayes if self.bayes and self.bayes.posterior else None

    @property
    def posterior_decides(self) -> bool:
        return self.decide in ("posterior", "both")

    @property
    def factor(self) -> FactorSpec | None:
        """The settings of the Bayes factors, if there are to be any."""
        return self.bayes.factor if self.bayes else None

    def noun(self, column: str) -> Noun:
        """The word for what a column names: the author's, or else one made from its name."""
        return self.nouns.get(column) or noun_of(column)

    def unit_noun(self, *tables: str) -> Noun:
        """The word for a unit of some tables or, if none is named, of any."""
        return either(self.noun(unit_column(self.tables[name])) for name in tables or self.tables)

    def sized_by(self, table: str) -> TableSpec:
        """The table that plans this one's size: one with `usable` and the same unit, or itself."""
        spec = self.tables[table]
        sharing = (other for other in self.tables.values() if spec.unit and other.unit == spec.unit)
        return next((other for other in (spec, *sharing) if other.usable), spec)

    def planned_units(self, table: str) -> int | None:
        """The fewest units that are planned for a table, or else those at the last listed look."""
        if self.looks and self.looks.at != "anytime" and table in self.looked_tables:
            return self.looks.at[-1]
        return self.sized_by(table).planned_units

    @property
    def looked_tables(self) -> tuple[str, ...]:
        """The tables that grow from look to look: the first, and those that share its unit."""
        if not self.looks:
            return ()
        first, *others = self.tables
        unit = self.tables[first].unit
        return (first, *(name for name in others if unit and self.tables[name].unit == unit))


_DERIVED = ("title", "nouns", "measured_in", "scripts")
SECTIONS = ("data", *(name for name in Contract.model_fields if name not in _DERIVED))
"""The keys that may stand at the top of a contract block."""
