"""The registry of the families of models, which the parser, `check`, `power` and the report read.

Each entry imports its file on first use, so that parsing a contract needs no NumPy.
"""

from collections.abc import Callable

from beforehand.stats.models.family import (
    CATEGORY,
    COUNT,
    LOG_HAZARD,
    LOG_ODDS,
    LOG_RATE,
    NUMBER,
    SUCCESSES,
    TIME,
    Family,
    MixedForm,
)

FAMILIES: dict[str, Family] = {}


def register(family: Family) -> Family:
    FAMILIES[family.name] = family
    return family


def names_of(wanted: Callable[[Family], object]) -> str:
    """The families that have some property, for a message that suggests them."""
    return " or ".join(name for name, family in FAMILIES.items() if wanted(family))


def _normal() -> type:
    from beforehand.stats.models.families.normal import Normal

    return Normal


DEFAULT_FAMILY = register(
    Family(
        name="normal",
        synonyms=("gaussian", "linear"),
        outcome=NUMBER,
        link=None,
        has_intercept=True,
        title="a linear model",
        likelihood_title="a normal likelihood",
        likelihood=_normal,
        parameter_titles={},
        libraries=(),
        r_fit=("lm", ""),
        mixed=MixedForm("a linear mixed model", allows_row_effects=False),
    )
)


def _binomial() -> type:
    from beforehand.stats.models.families.binomial import Binomial

    return Binomial


register(
    Family(
        name="binomial",
        synonyms=("bernoulli", "logistic"),
        outcome=SUCCESSES,
        link=LOG_ODDS,
        has_intercept=True,
        title="a logistic regression",
        likelihood_title="a binomial likelihood with the logit link",
        likelihood=_binomial,
        parameter_titles={},
        libraries=("statsmodels",),
        r_fit=("glm", 'family = "binomial"'),
        mixed=MixedForm("a logistic mixed model", allows_row_effects=False),
    )
)


def _poisson() -> type:
    from beforehand.stats.models.families.poisson import Poisson

    return Poisson


register(
    Family(
        name="poisson",
        synonyms=(),
        outcome=COUNT,
        link=LOG_RATE,
        has_intercept=True,
        title="a Poisson regression",
        likelihood_title="a Poisson likelihood with the log link",
        likelihood=_poisson,
        parameter_titles={},
        libraries=("statsmodels",),
        r_fit=("glm", 'family = "poisson"'),
        mixed=MixedForm("a Poisson mixed model", allows_row_effects=True),
    )
)


def _negative_binomial() -> type:
    from beforehand.stats.models.families.negative_binomial import NegativeBinomial

    return NegativeBinomial


register(
    Family(
        name="negative_binomial",
        synonyms=("negativebinomial", "negbinomial", "negbin", "nbinom2"),
        outcome=COUNT,
        link=LOG_RATE,
        has_intercept=True,
        title="a negative binomial regression",
        likelihood_title="a negative binomial likelihood with the log link",
        likelihood=_negative_binomial,
        parameter_titles={
            "overdispersion": "the overdispersion, which is α in the variance μ + αμ²,"
        },
        libraries=(),
        r_fit=("MASS::glm.nb", ""),
        mixed=None,
    )
)


def _ordinal() -> type:
    from beforehand.stats.models.families.ordinal import Ordinal

    return Ordinal


register(
    Family(
        name="ordinal",
        synonyms=("cumulative",),
        outcome=CATEGORY,
        link=LOG_ODDS,
        has_intercept=False,
        title="a proportional-odds regression",
        likelihood_title="the proportional-odds likelihood",
        likelihood=_ordinal,
        parameter_titles={},
        libraries=("statsmodels",),
        r_fit=("MASS::polr", "Hess = TRUE"),
        mixed=None,
    )
)


def _cox() -> type:
    from beforehand.stats.models.families.cox import Cox

    return Cox


register(
    Family(
        name="cox",
        synonyms=(),
        outcome=TIME,
        link=LOG_HAZARD,
        has_intercept=False,
        title="a Cox proportional-hazards model",
        likelihood_title="Cox's partial likelihood, with Efron's ties",
        likelihood=_cox,
        parameter_titles={},
        libraries=("statsmodels",),
        r_fit=("survival::coxph", ""),
        mixed=None,
    )
)
