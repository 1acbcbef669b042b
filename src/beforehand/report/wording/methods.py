"""Say how intervals were made and judged. Only a method that was really used is named."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from beforehand.analysis.results import (
    Analysis,
    ClauseResult,
    Estimate,
    PosteriorResult,
    Standard,
    VerdictResult,
)
from beforehand.contract import Contract
from beforehand.contract.families import read_family_name
from beforehand.contract.rules import connectives_of, tree_of
from beforehand.contract.sections import VerdictGroup
from beforehand.report.inline import Span, Text, code, join, plain
from beforehand.report.numbers import exact, level, number, odds, p_value
from beforehand.report.wording.estimates import point_and_interval
from beforehand.report.wording.names import estimate_names, short_list, without_levels
from beforehand.report.wording.voice import REPORT, Voice, cited
from beforehand.stats.intervals import METHODS, NamedTest
from beforehand.text import capital, words

_ADJUSTMENTS = {
    "bonferroni": ("Bonferroni's inequality", ["Dunn (1961)"]),
    "holm": ("Holm's method", ["Holm (1979)"]),
}
_BONFERRONI, _HOLM = _ADJUSTMENTS.values()


def has_usual_level(contract: Contract) -> bool:
    """Whether intervals decide at 95%, with nothing registered that would change their level."""
    adjusted = contract.looks or contract.multiplicity or contract.interval.adjust in _ADJUSTMENTS
    return contract.interval.level == 0.95 and contract.decide == "interval" and not adjusted


def error_control(
    contract: Contract, voice: Voice = REPORT, *, alone: bool = False, brief: bool = False
) -> Text:
    """State the registered level, how its error is shared, and the posterior's part if any.

    A verdict that is `alone` has no others to share its error with. If `brief`, the usual level
    goes without saying.
    """
    across = ", across all the looks" * bool(contract.looks)
    said: list[Text] = [
        f"The registered confidence level {voice.is_} {level(contract.interval.level)}{across}."
        * (not (brief and has_usual_level(contract))),
        _adjustment(contract, voice, alone),
        *(_group(group, voice) for group in contract.multiplicity),
        _forks(contract, voice),
    ]
    decides = voice.tensed("decides", "decided")
    if contract.factor and contract.decide == "factor":
        threshold, disagrees = (
            exact(contract.factor.threshold),
            voice.tensed("disagrees", "disagreed"),
        )
        said.append(f"A Bayes factor of {threshold} {decides}, unless the interval {disagrees}.")
    if contract.bayes and contract.posterior_decides:
        role = (
            decides if contract.decide == "posterior" else f"{voice.tensed('must', 'had to')} agree"
        )
        said.append(f"The posterior {role}, at {contract.bayes.required}.")
    return join(said)


def _adjustment(contract: Contract, voice: Voice, alone: bool) -> Text:
    adjust, verdicts = contract.interval.adjust, voice.verdict.many
    share, unadjusted = (
        voice.tensed("share", "shared"),
        f"nothing {voice.is_} adjusted for multiple {verdicts}"
        + ", except as follows" * bool(contract.multiplicity),
    )
    # `not (a and b)` and `not x within …` offer alternatives too.
    if not any({"or", "not"}.intersection(connectives_of(r)) for r in contract.verdicts.values()):
        if method := _ADJUSTMENTS.get(adjust):
            return f"{capital(verdicts)} {share} the error rate by ", voice.cited(*method), "."
        return f"{capital(unadjusted)}." * (not alone)
    if adjust == "none":
        return f"{capital(unadjusted)}, or for the branches of an “or”."
    endings: dict[str, Text] = {
        "branches": f"; {unadjusted}",
        "holm": (f", and {verdicts} {share} it by ", voice.cited(*_HOLM)),
        "bonferroni": f", and so {voice.tensed('do', 'did')} {verdicts}",
    }
    lead = f"The branches of an “or” {share} its error rate, by "
    return lead, voice.cited(*_BONFERRONI), endings[adjust], "."


def _group(group: VerdictGroup, voice: Voice) -> Text:
    names = f"The {voice.verdict.many} ", join(group.verdicts, ", ", " and ")
    if method := _ADJUSTMENTS.get(group.adjust):
        share = voice.tensed("share", "shared")
        return names, f" {share} one error rate, by ", voice.cited(*method), "."
    return (
        (names, f" {voice.tensed('are', 'were')} tested in that order, "),
        voice.cited("as a fixed sequence", ["Maurer, Hothorn and Lehmacher (1995)"]),
        f": each only if all before it {voice.tensed('are', 'were')} confirmed.",
    )


def _forks(contract: Contract, voice: Voice) -> Text:
    gates = {read_family_name(key).name for key in contract.gates}
    trees = map(tree_of, (*contract.estimands.values(), *contract.verdicts.values()))
    conditions = (node.operands[0] for tree in trees for node in tree.walk() if node.kind == "if")
    if gates.isdisjoint(node.value for condition in conditions for node in condition.walk()):
        return ""
    lead = f"Where a gate {voice.tensed('chooses', 'chose')} the estimand, "
    if contract.interval.adjust == "none":
        return f"{lead}nothing {voice.is_} adjusted for that choice."
    share = voice.tensed("share", "shared")
    return f"{lead}the candidates {share} the error rate, by ", voice.cited(*_BONFERRONI), "."


def registered_method(contract: Contract) -> str:
    """State the registered interval method, before any interval has been made."""
    suited = "the published method that suits its data, by rules that the software fixes"

    def described(name: str) -> str:
        method = METHODS[name]
        return f"{method.title} ({method.reference})" if method.references else suited

    own = [f"For {n}, it is {described(m.method)}." for n, m in contract.interval.own.items()]
    if METHODS[contract.interval.method].references:
        said = f"The registered interval method is {described(contract.interval.method)}."
    else:
        other = "other " * bool(contract.models)
        said = f"Each {other}estimand's interval will be made by {suited}."
    return " ".join([said, *own])


def methods_used(analysis: Analysis) -> str:
    """Name each method that made an interval, with its references and what it was used for."""
    uses = {plain(method): names for method, names in interval_methods(analysis).items()}
    tests = plain(joint_tests(analysis))
    said = "".join(f"The method of every interval is {method}." for method in uses)
    if len(uses) > 1:
        listed = "; ".join(f"for {names}, {method}" for method, names in uses.items())
        said = f"The intervals' methods are: {listed}."
    return " ".join(filter(None, [said, tests and f"Whole terms are judged by {tests}."]))


def intervals_in(analysis: Analysis) -> Iterator[tuple[str, Estimate]]:
    yield from analysis.estimands.items()
    yield from ((c.subject, c.interval) for v in analysis.verdicts.values() for c in v.clauses)
    checks = (check for gate in analysis.gates.values() for check in gate.checks)
    yield from ((check.subject, check.interval) for check in checks if check.interval)


def interval_methods(analysis: Analysis, voice: Voice = REPORT) -> dict[Text, str]:
    """Map each method that made an interval, with its references, to what it was used for."""
    subjects: dict[Text, dict[str, None]] = defaultdict(dict)
    for name, found in intervals_in(analysis):
        if found.limits and not found.test:
            subjects[cited_method(found, voice)][name] = None
    totals = Counter(without_levels(name) for names in subjects.values() for name in names)
    return {method: estimate_names(names, totals) for method, names in subjects.items()}


def joint_tests(analysis: Analysis, voice: Voice = REPORT) -> Text:
    """Name the tests that judged whole terms of a model, with their references."""
    tests = (
        ("the ", cited_method(found, voice)) for _, found in intervals_in(analysis) if found.test
    )
    return join(dict.fromkeys(tests), " and ")


def posteriors_used(analysis: Analysis, voice: Voice) -> Iterator[Text]:
    """Describe each posterior that was usable: its likelihood, its priors and its sampler."""
    if not (posterior := analysis.posterior) or not posterior.converged:
        return
    if posterior.model:  # it has none if all its terms are those of registered models
        yield posterior.model
        yield _sampler(posterior, voice) if posterior.r_hat else ""
    for name, each in posterior.models.items():
        if each.converged:
            own = {key: p.prior for key, p in each.parameters.items() if p.prior != "default"}
            priors = "; ".join(f"{key}: {prior}" for key, prior in own.items())
            yield f"In the posterior of {name}, {each.model}"
            yield published_priors(each, voice)
            yield f"The priors by parameter are: {priors}." * bool(priors)
            yield _sampler(each, voice)


def published_priors(posterior: PosteriorResult, voice: Voice = REPORT) -> Text:
    """Cite the priors that a posterior takes from the literature."""
    priors = {each.prior for each in posterior.parameters.values()}
    if "LKJ(1)" not in priors:
        return ""
    return (
        "Its correlations are ",
        voice.cited("LKJ(1)", ["Lewandowski, Kurowicka and Joe (2009)"]),
        ".",
    )


def _sampler(posterior: PosteriorResult, voice: Voice) -> Text:
    return (
        "It was built in PyMC and sampled by ",
        voice.cited("nutpie's NUTS", ["Hoffman and Gelman (2014)"]),
        f", for {posterior.draws:,} draws with no divergence and no R-hat above "
        f"{posterior.r_hat:.3f}.",
    )


def cited_method(found: Estimate, voice: Voice = REPORT) -> Text:
    """Name an interval's method, or a joint test's, with its references."""
    # A test's bound on Cohen's f, whose reference is the last, is not shown.
    return voice.cited(
        found.method_title, found.references[:-1] if found.test else found.references
    )


def precision(found: Estimate, key: str = "", voice: Voice = REPORT) -> tuple[Text, Text]:
    """Format the standard error and the degrees of freedom. Either is empty if there is none."""
    error, df = found.standard_error, found.df
    return (
        "" if error is None else Span("number", number(error), key and f"{key}.se"),
        "" if df is None else Span("number", voice.degrees(df), key and f"{key}.df"),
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


def standard_numbers(
    standard: Standard,
    beside: Estimate,
    bounds: Iterable[float | None] = (),
    key: str = "",
    voice: Voice = REPORT,
) -> tuple[Text, Text]:
    """Format a textbook result's limits, or its joint test, and its p value if it has one."""
    key, alpha = key and f"{key}.standard", 1 - beside.level
    p = "" if standard.p_value is None else voice.p(standard.p_value, alpha, key and f"{key}.p")
    if standard.test:
        return voice.joint_test(standard.test, key), p
    if p and standard.null and standard.sides == 2:
        p = p, f" against {exact(standard.null)}"
    own = beside.model_copy(update={"low": standard.low, "high": standard.high})
    return point_and_interval(own, bounds, key, voice)[1], p


def textbook(
    standard: Standard | None, beside: Estimate, bounds: Iterable[float | None] = ()
) -> str:
    """Give the textbook result, unless it is by the very method that it would stand beside."""
    own = beside.title if beside.test else beside.method
    if not standard or (standard.method == own and not standard.named):
        return ""
    limits, p = standard_numbers(standard, beside, bounds)
    kind = "" if standard.test else "two-sided " if standard.sides == 2 else "larger one-sided "
    parts = [limits, named_statistic(standard.named), p and (kind, p)]
    return plain((f"textbook, by {standard.method}: ", join(parts, ", ")))


def named_statistic(test: NamedTest | None, key: str = "", voice: Voice = REPORT) -> Text:
    """Write "W = 123" or "χ²(2) = 9.84", if the test has a statistic."""
    if not test or test.statistic is None:
        return ""
    value = f"{test.statistic:.2f}" if test.df else f"{test.statistic:.12g}"
    written = Span("number", value.replace("-", "−"), key and f"{key}.standard.statistic")
    symbol = voice.symbol(test.symbol) if test.symbol.isascii() else test.symbol
    return symbol, f"({test.df})" * bool(test.df), " = ", written


def bayes_factor(verdict: VerdictResult) -> Text:
    """Give a verdict's Bayes factor with its hypotheses and its method, or why it has none."""
    if not (found := verdict.factor) or verdict.status == "not_interpretable":
        return ""
    if not verdict.bayes_factor:
        return f"It has no Bayes factor: {found.reason}."
    value, *others = (
        odds(each, found.threshold) for each in (verdict.bayes_factor, *found.other_scales.values())
    )
    method = cited(found.method, found.references)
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
    outcomes = [f"gives {plain(short_list(same))} the same status"] * bool(same)
    outcomes += (
        f"would make {name} come out {words(status)}"
        for name, status in checked.items()
        if status != judged[name].status
    )
    method = plain(cited_method(interval))
    return f"As a check that decides nothing, the {method} {', and '.join(outcomes)}."
