"""Say how intervals were made and judged. Only a method that was really used is named."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from beforehand.analysis.results import (
    Analysis,
    ClauseResult,
    Estimate,
    PosteriorResult,
    VerdictResult,
)
from beforehand.contract import Contract
from beforehand.report import wording
from beforehand.report.inline import Span, Text, code, join, plain
from beforehand.report.numbers import degrees, exact, level, number, odds, p_value
from beforehand.stats.intervals import METHODS

_SHARED = "The branches of an “or” share its error rate, by Bonferroni's inequality"
_ADJUSTMENTS = {
    "none": "Nothing is adjusted for multiple verdicts, or for the branches of an “or”.",
    "branches": f"{_SHARED}; nothing is adjusted for multiple verdicts.",
    "holm": f"{_SHARED}, and verdicts share it by Holm's method.",
    "bonferroni": f"{_SHARED}, and so do verdicts.",
}
_WITHOUT_BRANCHES = {
    "holm": "Verdicts share the error rate by Holm's method.",
    "bonferroni": "Verdicts share the error rate by Bonferroni's inequality.",
}


def error_control(contract: Contract) -> str:
    """State the registered level, how its error is shared, and the posterior's part if any."""
    spec = contract.interval
    across = ", across all the looks" * bool(contract.looks)
    text = f"The registered confidence level is {level(spec.level)}{across}. "
    if any(map(_may_branch, contract.verdicts.values())):
        text += _ADJUSTMENTS[spec.adjust]
    else:
        text += _WITHOUT_BRANCHES.get(spec.adjust, "Nothing is adjusted for multiple verdicts.")
    if contract.factor and contract.decide == "factor":
        threshold = exact(contract.factor.threshold)
        text += f" A Bayes factor of {threshold} decides, unless the interval disagrees."
    if contract.bayes and contract.posterior_decides:
        role = "decides" if contract.decide == "posterior" else "must agree"
        text += f" The posterior {role}, at {contract.bayes.required}."
    return text


def _may_branch(rule: str) -> bool:
    """Whether a rule offers alternatives, as `not (a and b)` and `not x within …` do too."""
    return bool(re.search(r"\b(or|not)\b", rule, re.IGNORECASE))


def registered_method(contract: Contract) -> str:
    """State the registered interval method, before any interval has been made."""
    method = METHODS[contract.interval.method]
    suited = "the published method that suits its data, by rules that the software fixes"
    if not method.references:
        other = "other " * bool(contract.models)
        return f"Each {other}estimand's interval will be made by {suited}."
    return (
        f"The registered interval method is {method.title} ({method.reference}). An estimand "
        f"that it does not apply to gets {suited}."
    )


def methods_used(analysis: Analysis) -> str:
    """Name each method that made an interval, with its references and what it was used for."""
    uses, tests = interval_methods(analysis), joint_tests(analysis)
    said = "".join(f"The method of every interval is {method}." for method in uses)
    if len(uses) > 1:
        listed = "; ".join(f"for {names}, {method}" for method, names in uses.items())
        said = f"The intervals' methods are: {listed}."
    return " ".join(filter(None, [said, tests and f"Whole terms are judged by {tests}."]))


def _intervals(analysis: Analysis) -> Iterator[tuple[str, Estimate]]:
    yield from analysis.estimands.items()
    yield from ((c.subject, c.interval) for v in analysis.verdicts.values() for c in v.clauses)


def interval_methods(analysis: Analysis) -> dict[str, str]:
    """Map each method that made an interval, with its references, to what it was used for."""
    subjects: dict[str, dict[str, None]] = defaultdict(dict)
    for name, found in _intervals(analysis):
        if found.limits and not found.test:
            subjects[cited(found)][name] = None
    totals = Counter(wording.without_levels(name) for names in subjects.values() for name in names)
    return {method: wording.estimate_names(names, totals) for method, names in subjects.items()}


def joint_tests(analysis: Analysis) -> str:
    """Name the tests that judged whole terms of a model, with their references."""
    tests = (f"the {cited(found)}" for _, found in _intervals(analysis) if found.test)
    return " and ".join(dict.fromkeys(tests))


def posteriors_used(analysis: Analysis) -> Iterator[str]:
    """Describe each posterior that was usable: its likelihood, its priors and its sampler."""
    if not (posterior := analysis.posterior) or not posterior.converged:
        return
    if all(posterior.model != each.model for each in posterior.models.values()):
        yield posterior.model
        yield _sampler(posterior) if posterior.r_hat else ""
    for name, each in posterior.models.items():
        if each.converged:
            own = {key: p.prior for key, p in each.parameters.items() if p.prior != "default"}
            priors = "; ".join(f"{key}: {prior}" for key, prior in own.items())
            yield f"In the posterior of {name}, {each.model}"
            yield f"The priors by parameter are: {priors}." * bool(priors)
            yield _sampler(each)


def _sampler(posterior: PosteriorResult) -> str:
    return (
        "It was built in PyMC and sampled by nutpie's NUTS (Hoffman and Gelman, 2014), for "
        f"{posterior.draws:,} draws with no divergence and no R-hat above {posterior.r_hat:.3f}."
    )


def cited(found: Estimate) -> str:
    """Name an interval's method, or a joint test's, with its references."""
    if found.test:  # its bound on Cohen's f, whose reference is the last, is not shown
        return wording.cited(method_name(found), found.references[:-1])
    return wording.cited(found.method, found.references)


def method_name(found: Estimate) -> str:
    return found.method.partition(", as a bound on")[0]


def precision(found: Estimate, key: str = "") -> tuple[Text, Text]:
    """Format the standard error and the degrees of freedom. Either is empty if there is none."""
    error, df = found.standard_error, found.df
    return (
        "" if error is None else Span("number", number(error), key and f"{key}.se"),
        "" if df is None else Span("number", degrees(df), key and f"{key}.df"),
    )


def clause_statistics(clause: ClauseResult, key: str = "") -> Text:
    """Give a clause's standard error, degrees of freedom and p value, where it has them."""
    if clause.truth == "blocked" or clause.interval.test:  # a test stands in place of its interval
        return ""
    error, df = precision(clause.interval, key)
    test: Text = ""
    if clause.p_value is not None:
        band = clause.above is not None and clause.below is not None
        kind = "two-sided" if clause.sides == 2 else "larger one-sided" if band else "one-sided"
        value = Span("number", p_value(clause.p_value, clause.alpha), key and f"{key}.p")
        test = (f"{kind} p ", value, f" at α = {clause.alpha or 0:.3g}")
    return join([error and ("SE ", error), df and (df, " df"), test], ", ")


def bayes_factor(verdict: VerdictResult) -> Text:
    """Give a verdict's Bayes factor with its hypotheses and its method, or why it has none."""
    if not (found := verdict.factor) or verdict.status == "not_interpretable":
        return ""
    if not verdict.bayes_factor:
        return f"It has no Bayes factor: {found.reason}."
    value, *others = (
        odds(each, found.threshold) for each in (verdict.bayes_factor, *found.other_scales.values())
    )
    method = wording.cited(found.method, found.references)
    t = number(round(found.t or 0, 2), width=0.2)
    return (
        "The Bayes factor for ",
        code(found.favours),
        " over ",
        code(found.against),
        f" is {value}. It is the {method}, with t({found.df:,}) = {t} and a "
        f"Cauchy prior of scale {exact(found.scale or 0)}.",
        f" With that prior half and twice as wide, it is {' and '.join(others)}." * bool(others),
    )


def shared_error(verdict: VerdictResult) -> str:
    """Explain why a verdict's intervals are wider than registered, if its branches share error."""
    return (
        "A rule that can hold in several ways has several chances of holding by luck. So its "
        "branches share the error rate, and each one's interval is at a higher level."
    ) * any(clause.share < 1 for clause in verdict.clauses)


def bootstrap_interval(verdicts: Mapping[str, VerdictResult]) -> Estimate | None:
    """Find an interval of the bootstrap check, if that gave any verdict a status."""
    checked = (
        v for v in verdicts.values() if v.status != "not_interpretable" and v.bootstrap_status
    )
    return next((c.bootstrap for v in checked for c in v.clauses if c.bootstrap), None)


def bootstrap_check(verdicts: Mapping[str, VerdictResult]) -> str:
    """Say what the bootstrap makes of some verdicts. It is a check, and decides nothing."""
    judged = {name: v for name, v in verdicts.items() if v.status != "not_interpretable"}
    checked = {name: v.bootstrap_status for name, v in judged.items() if v.bootstrap_status}
    if not (interval := bootstrap_interval(verdicts)):
        return ""
    same = [name for name, status in checked.items() if status == judged[name].status]
    outcomes = [f"gives {plain(wording.short_list(same))} the same status"] * bool(same)
    outcomes += (
        f"would make {name} come out {wording.words(status)}"
        for name, status in checked.items()
        if status != judged[name].status
    )
    return f"As a check that decides nothing, the {cited(interval)} {', and '.join(outcomes)}."
