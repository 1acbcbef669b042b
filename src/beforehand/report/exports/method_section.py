"""A paper's Method section. It names what this study really used, and nothing else."""

import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version

from beforehand.analysis.people import people_of
from beforehand.audit.results import Evidence
from beforehand.contract import Contract, Plan
from beforehand.contract.families import read_family_name
from beforehand.contract.joins import joined_strata
from beforehand.contract.plan import FormulaTerm, ModelTerm, RandomTerm, terms_in
from beforehand.contract.row_expressions import Cell, GroupSummary, is_boolean
from beforehand.nouns import either, is_person
from beforehand.planning.power.results import Power
from beforehand.report import wording
from beforehand.report.document import Block, Heading, Paragraph
from beforehand.report.exports import apa
from beforehand.report.exports.apa import PaperVoice
from beforehand.report.exports.procedure import procedure, run_libraries
from beforehand.report.exports.references import citation
from beforehand.report.exports.results_section import bootstrap_changes
from beforehand.report.inline import Span, Text, code, italic, join, plain
from beforehand.report.numbers import exact, level, utc_time
from beforehand.report.sections.data import gold_text, planned_sample
from beforehand.report.sections.looks import schedule_text, stop_text
from beforehand.report.sections.models import further_statistics
from beforehand.report.trust import other_attempts
from beforehand.report.wording import methods, robustness
from beforehand.report.wording.conditions import relative_clause
from beforehand.report.wording.contrasts import QuantityReader, settings_of
from beforehand.report.wording.participants import Cohort, cohorts_of, lexicon_of
from beforehand.report.wording.planning import planning_in_a_paper
from beforehand.result import Result
from beforehand.stats.estimators import ESTIMATORS
from beforehand.stats.models import COEFFICIENT
from beforehand.stats.models.registry import FAMILIES
from beforehand.text import plural

_MOST_DEFINED = 12
_UNCITED = ("mean", "sd", "slope", "corr", "rate")
"""No paper gives a reference for these."""


def method_section(
    result: Result, plan: Plan, pointers: Mapping[str, Mapping[str, Text]]
) -> list[Block]:
    """`pointers` has, by table, the sentences that mention its flow diagram and its people."""
    voice, cohorts = PaperVoice(result.contract.unit_noun()), cohorts_of(result, plan)
    people = "Participants" if any(is_person(each.noun) for each in cohorts) else "Sample"
    return _blocks(
        {
            "Preregistration": [[*_freezing(result), *_registration(result)]],
            people: [_sample(result, plan, each, pointers.get(each.table, {})) for each in cohorts],
            "Procedure": [procedure(result)],
            "Measures": [_measures(result, plan)],
            "Data Analysis": [
                [
                    *_conditions(plan),
                    *_estimators(result, plan, voice),
                    *_intervals(result, voice),
                    *_tests(result, plan, voice),
                ],
                [*_decisions(result, voice), *_looks(result, voice)],
                _robustness(result, voice),
                [*_bayes(result, voice), _software(result)],
            ],
        }
    )


def supplementary_method(result: Result) -> list[Block]:
    """What a paper's own Method leaves out: the definitions, the guards and the further checks."""
    voice, fits = PaperVoice(result.contract.unit_noun()), wording.tested_models(result)
    return _blocks(
        {
            "Definitions": [_definitions(result.contract)],
            "Models": [
                [wording.fitted(n, fit, result.contract, voice), further_statistics(n, fit, voice)]
                for n, fit in fits.items()
            ],
            "Intervals": [_intervals_in_full(result, voice)],
            "Further Checks": [_bootstrap(result, voice), _fragility(result, voice)],
        }
    )


def _blocks(paragraphs: Mapping[str, Iterable[Iterable[Text]]]) -> list[Block]:
    blocks: list[Block] = []
    for title, texts in paragraphs.items():
        if filled := [Paragraph(text) for text in map(join, texts) if plain(text)]:
            blocks += [Heading(title), *filled]
    return blocks


def _freezing(result: Result) -> Iterator[Text]:
    if result.watermark:
        return
    contract, frozen = result.contract, result.analysed_version
    what = "the predictions and the analysis" if contract.verdicts else "the analysis"
    which = f"version {frozen.number}, " * bool(result.versions[1:])
    when = "after some data" if frozen.after_data else "before any data"
    yield (
        f"We registered {what} ({which}SHA-256 {frozen.digest[:12]}…) on "
        f"{utc_time(frozen.time)}, {when} were on the study's record."
    )
    yield _evidence(result.evidence)
    if any(deviation.kind == "data_reused" for deviation in result.deviations):
        yield "Another of our studies had held some of the same data first."
    for after_data, timing in ((False, "before any data"), (True, "after data")):
        if amount := sum(each.after_data == after_data for each in result.versions[1:]):
            times = "once" if amount == 1 else f"{amount:,} times"
            yield f"The registration was amended {times} {timing} were on record."


def _registration(result: Result) -> Iterator[Text]:
    if result.power:
        yield from _power(Power.model_validate(result.power))
    yield from planning_in_a_paper(result)
    if others := other_attempts(result):
        yield f"The record also holds {others}, kept out of the results."


def _evidence(evidence: Evidence) -> str:
    stamps = (stamp for stamp in evidence.stamps if stamp.valid and stamp.covers_registration)
    if evidence.strongest == "third party" and (stamp := next(stamps, None)):
        return (
            f"An RFC 3161 timestamp ({stamp.authority}) attests that the registration existed by "
            f"{utc_time(stamp.time)}."
        )
    held = f"Git commit {(evidence.commit or '')[:12]} holds the registration, but no"
    return f"{held if evidence.strongest == 'git' else 'No'} third party attests that time."


def _power(power: Power) -> Iterator[Text]:
    """Give the power at the registered size or, failing that, the size that reached the target."""
    yield (
        f"We estimated power by simulating the whole analysis {power.draws:,} times, under the "
        "following assumptions."
    )
    yield from (*power.assumptions, *power.cautions)
    planned = next((each for each in power.curve if each.n == power.registered_n), None)
    found: list[Text] = []
    for name in (name for name, holds in power.holds.items() if holds):
        if planned:
            share = planned.verdicts[name].get("confirmed", 0)
            found.append(("over 99%" if share > 0.99 else f"{share:.0%}", " for ", italic(name)))
        elif size := power.smallest_n.get(name):
            at = f" with {power.noun.counted(size)}"
            found.append((f"{level(power.target)} for ", italic(name), at))
    if found:
        lead = f"With the planned {power.noun.counted(planned.n)}, power" if planned else "Power"
        yield f"{lead} was ", wording.short_list(found), "."


def design(table: str, contract: Contract) -> str:
    """Say what is sampled independently, with any strata and crossed factor."""
    spec, text = (
        contract.tables[table],
        f"The analysis treats {contract.unit_noun(table).many} as independent",
    )
    if strata := spec.strata_columns or joined_strata(contract, table):
        text += f" within each level of {' × '.join(strata)}"
    if spec.crossed:
        text += f", and as crossed with {contract.noun(spec.crossed).many}"
    return f"{text}."


def _sample(
    result: Result, plan: Plan, cohort: Cohort, pointers: Mapping[str, Text]
) -> Iterator[Text]:
    contract, name = result.contract, cohort.table
    spec, planned = contract.tables[name], planned_sample(name, contract)
    which = f" for the table “{name}”" * (len(result.flows) > 1)
    if not planned:
        yield f"We did not register a sample size{which}."
    elif contract.sized_by(name).usable:
        yield f"We planned{which} to analyse the first {planned} that the exclusions left usable."
    elif not cohort.is_as_planned:
        yield f"We planned a sample of {planned}{which}."
    yield from cohort.paragraph(pointers)
    if spec.crossed or not cohort.words.people.are_units:
        yield design(name, contract)
    yield gold_text(spec)
    yield from _joins(plan, name)


def _joins(plan: Plan, name: str) -> Iterator[Text]:
    joined, unit = plan.tables[name].joined, plan.contract.unit_noun(name)
    for table in dict.fromkeys(joined.values()):
        columns = join(
            [code(column) for column in joined if joined[column] == table], ", ", " and "
        )
        yield f"We took each {unit.one}'s ", columns, f" from the table “{table}”."


def table_count(result: Result, table: str, what: str) -> Span:
    return Span("number", f"{getattr(result.flows[table], what):,}", f"table:{table}.{what}")


def _measures(result: Result, plan: Plan) -> Iterator[Text]:
    """Say how each derived variable was computed."""
    found: dict[str, Text] = {}
    for name, table in plan.tables.items():
        words = lexicon_of(result, plan, name)
        for row, defined in table.derived.items():
            how: Text = ("was ", words.definition(row))
            if is_boolean(row, table.spec):
                rows = relative_clause(row, words, of_people=False)
                how = f"was true for {words.row.many} ", rows
            found[defined] = wording.capitalised(words.column(defined)), " ", how, "."
    if len(found) <= _MOST_DEFINED:
        yield from (found[name] for name in result.contract.define if name in found)
    terms = (term for clause in plan.verdict_clauses for term in terms_in(clause.quantity))
    said: dict[Text, None] = {}
    for name, row in dict.fromkeys((term.table, row) for term in terms for row in term.arguments):
        words = lexicon_of(result, plan, name)
        if isinstance(row, GroupSummary) and words.is_own(row) and not words.name_of(row):
            within = (each for each in row.groups if each != Cell(words.spec.unit or ""))
            by = join(map(words.measure, within), " and ")
            whose = f"each {result.contract.unit_noun(name).one}'s "
            said[whose, words.summary(row), by and (" in each ", by)] = None
    if 0 < len(said) <= _MOST_DEFINED:
        yield "We analysed ", join(said, ", ", " and "), "."


def _definitions(contract: Contract) -> Iterator[Text]:
    for noun, entries in (("derived variable", contract.define), ("estimand", contract.estimands)):
        if len(entries) > _MOST_DEFINED:
            yield f"The registration defines {plural(len(entries), noun)}."
        elif entries:
            defined = [
                (code(name), _label(name, contract), ", defined as ", code(text))
                for name, text in entries.items()
            ]
            lead = f"The {noun}s were " if defined[1:] else f"The {noun} was "
            yield lead, join(defined, "; ", "; and "), "."


def _conditions(plan: Plan) -> Iterator[Text]:
    """Define the gates that an estimand's `if` names."""
    for gate in {gate.family: gate for gate in plan.gates.values() if gate.chooses}.values():
        basis = "its interval" if gate.on_interval else "its point estimate"
        yield "The gate ", code(gate.family), " was ", code(gate.text), f", judged on {basis}."


def _label(name: str, contract: Contract) -> str:
    label = wording.unstopped(contract.labels.get(read_family_name(name).name, ""))
    return label and f" ({label})"


def _estimators(result: Result, plan: Plan, voice: PaperVoice) -> Iterator[Text]:
    read = [e.quantity for n, e in plan.estimands.items() if _has_value(result, n)]
    kinds = {term.kind: 0 for quantity in read for term in terms_in(quantity)}
    named = [ESTIMATORS[kind] for kind in kinds if kind in ESTIMATORS and kind not in _UNCITED]
    if named:
        cited = [voice.cited(each.title, [each.reference]) for each in named]
        yield "We estimated ", join(cited, ", ", " and "), "."
    for name, model in wording.tested_models(result).items():
        if len(result.models) <= _MOST_DEFINED or model.passed_over:
            yield _fitted(name, result, plan, voice)
            yield from wording.passed_over(model)
    if len(result.models) > _MOST_DEFINED:
        yield f"The supplement describes the {len(result.models):,} models that we fitted."


def _fitted(name: str, result: Result, plan: Plan, voice: PaperVoice) -> Text:
    """Put the usual kinds of regression in words."""
    fit, model = result.models[name], plan.models.get(name)
    formula = model and next((each for each in model.formulas if each.text == fit.formula), None)
    if not (model and formula) or model.se is not None or formula.strata:
        return wording.fitted(name, fit, result.contract, voice)
    words, family = lexicon_of(result, plan, fit.table), model.family
    kind = family.mixed.title if formula.random and family.mixed else family.title

    def term(each: FormulaTerm) -> Text:
        names = join(map(words.variable, each.variables), " × ")
        return ("the ", names, " interaction") if each.variables[1:] else names

    def random(each: RandomTerm) -> Text:
        slopes = join((term(own) for own in each.terms if own.variables), ", ", " and ")
        effects = ["intercepts" * any(not t.variables for t in each.terms)]
        groups = " and ".join(words.column(variable.name) for variable in each.groups)
        return (
            "random ",
            join([*effects, slopes and ("slopes of ", slopes)], " and "),
            f" by {groups}",
        )

    fixed = join((term(each) for each in formula.fixed if each.variables), ", ", " and ")
    extras = [
        *map(random, formula.random),
        "" if formula.offset is None else ("an offset of ", words.measure(formula.offset)),
        "" if model.weights is None else ("weights of ", words.measure(model.weights)),
        "robust standard errors" * (model.robust and family.linear and not formula.random),
    ]
    whole = ModelTerm.of(model, COEFFICIENT.name, name)
    where = QuantityReader(result, plan).placed(whole, settings_of(whole))
    unit = result.contract.unit_noun(fit.table)
    size = unit.counted(fit.units)
    if fit.rows != fit.units:
        size = f"{words.row.counted(fit.rows)} from {size}"
    if family.outcome.is_time and fit.events is not None:
        size += f" ({plural(fit.events, 'event')})"
    method = voice.cited(fit.method, fit.references)
    least_squares = family.linear and not formula.random
    return (
        join([where and wording.capitalised(where), "we" if where else "We"], ", "),
        (f" fitted {kind} of ", words.variable(formula.outcome), fixed and (" on ", fixed)),
        (", with ", join(extras, ", ", " and ")) if any(extras) else "",
        (" (", code(formula.text), ")") if formula.random else "",
        f" ({size})." if least_squares else (f". It was fitted to {size} by ", method, "."),
    )


def _has_value(result: Result, estimand: str) -> bool:
    return estimand in result.estimands and result.estimands[estimand].estimate is not None


def _intervals(result: Result, voice: PaperVoice) -> Iterator[Text]:
    """Name the methods behind the predictions. Their guards get one sentence."""
    judged = {name: v for name, v in result.verdicts.items() if wording.is_judged(v)}
    clauses = [(v.family, c) for v in judged.values() for c in v.clauses if c.truth != "blocked"]
    used = [(name, clause.interval) for name, clause in clauses]
    used = used or [(each.family, each) for each in result.estimands.values()]
    found = [(name, each) for name, each in used if each.limits and not each.test]
    names: dict[str, dict[Text, None]] = defaultdict(dict)
    for name, each in found:
        names[each.unwidened or each.method_title][italic(name)] = None
    based = [
        (voice.method(method), (" for ", wording.short_list([*own])) * (len(names) > 1))
        for method, own in names.items()
    ]
    cited = citation(list(dict.fromkeys(work for _, each in found for work in each.references)))
    lead = "Confidence intervals (CIs) were based on ", join(based, ", on ", " and on ")
    if any(each.guards for _, each in found):
        gates = (g for g in result.gates.values() if not g.passed)
        held = any(c.interval and c.interval.guards for gate in gates for c in gate.checks)
        idle = clauses and not held and all(apa.widening_was_idle(c) for _, c in clauses)
        guard = "widened wherever a more cautious method gave wider limits"
        yield (
            join([(lead, f", and {guard}"), cited]),
            "; that changed no conclusion" * bool(idle),
            ".",
        )
    elif based:
        yield join([lead, cited]), "."
    if tests := dict.fromkeys(methods.cited_method(each, voice) for _, each in used if each.test):
        yield "Whole factors were judged by the ", join(tests, " and the "), "."


def _intervals_in_full(result: Result, voice: PaperVoice) -> Iterator[Text]:
    if len(uses := methods.interval_methods(result, voice)) > 1:
        yield "The method of each confidence interval (CI) depended on its estimand."
        yield from ((f"For {names}, it was ", method, ".") for method, names in uses.items())
    elif uses:
        yield "Confidence intervals (CIs) were based on ", next(iter(uses)), "."
    if tests := methods.joint_tests(result, voice):
        yield "Whole terms of a model were judged by ", tests, "."
    if any(found.guards for _, found in methods.intervals_in(result)):
        yield (
            "A widened interval is the shortest that holds those of all the methods named for it, "
            "so it errs no more often than any of them. A test statistic and its ",
            voice.symbol("p"),
            " value are those of the method before widening.",
        )


def _tests(result: Result, plan: Plan, voice: PaperVoice) -> Iterator[Text]:
    judged = (v for v in result.verdicts.values() if v.status != "not_interpretable")
    clauses = [c for verdict in judged for c in verdict.clauses if c.truth != "blocked"]
    if single := [clause for clause in clauses if len(clause.tests) == 1]:
        alpha, *others = {1 - clause.interval.level for clause in single}
        stated = f"{voice.alpha(0.05)} unless stated" if others else voice.alpha(alpha)
        yield f"Tests were two-tailed, at {stated}."
    if any(len(clause.tests) == 2 for clause in clauses):
        yield (
            voice.cited("Equivalence was judged by two one-sided tests", ["Schuirmann (1987)"]),
            ".",
        )
    sizes = (result.effect_sizes.get(clause.subject) for clause in clauses)
    people = either(people_of(result.contract, name).noun for name in plan.tables)
    paired = f", the mean of the {people.possessive} differences over their standard deviation"
    kinds = {"g": voice.cited("Hedges' g", ["Hedges (1981)"]), "d_z": (apa.D_Z, paired)}
    if named := [kinds[kind] for kind in dict.fromkeys(size.kind for size in sizes if size)]:
        yield (
            "Standardised effect sizes, which were not registered, are ",
            join(named, " and "),
            ".",
        )


def _decisions(result: Result, voice: PaperVoice) -> Iterator[Text]:
    contract = result.contract
    usual = "95% " * methods.has_usual_level(contract)
    if result.verdicts:
        if contract.decide in ("interval", "both"):
            yield (
                f"We counted a prediction as confirmed if it held throughout each {usual}CI, "
                "as refuted if it failed throughout, and otherwise as inconclusive."
            )
        yield methods.error_control(contract, voice, alone=len(result.verdicts) == 1, brief=True)
    if any(not (gate.control or gate.only_chooses) for gate in result.gates.values()):
        yield "A result was not interpreted if a registered check on it failed."
    if any(gate.control for gate in result.gates.values()):
        yield (
            "A claim that an effect is absent was interpreted only if its positive control held "
            "over the whole of its interval."
        )


def _looks(result: Result, voice: PaperVoice) -> Iterator[Text]:
    if looks := result.looks:
        method = voice.cited(looks.method, looks.references)
        yield f"Interim analyses were planned {schedule_text(result.contract)}, with ", method, "."
        yield stop_text(result.contract, voice)
        yield "Each interval and α is at the nominal level of the look that is reported."


def _bayes(result: Result, voice: PaperVoice) -> Iterator[Text]:
    factors = (v.factor for v in result.verdicts.values() if v.factor and v.bayes_factor)
    if used := {voice.cited(f.method, f.references): f.scale for f in factors}:
        scale = exact(next(iter(used.values())) or 0)
        yield (
            "We computed the ",
            join(used, " and the "),
            f", with a Cauchy prior of scale {scale}.",
        )
    if not (posterior := result.posterior):
        return
    if not posterior.converged:
        yield f"No Bayesian posterior is reported. {wording.sentence(posterior.reason or '')}"
        return
    role = "" if result.contract.posterior_decides else ", which decides nothing"
    yield f"We also computed a Bayesian posterior{role}."
    yield from methods.posteriors_used(result, voice)


def _bootstrap(result: Result, voice: PaperVoice) -> Iterator[Text]:
    if check := methods.bootstrap_interval(result.verdicts):
        method = methods.cited_method(check, voice)
        yield "As a check that decides nothing, we also used the ", method, "."
        yield "It changed no prediction's status." * (not bootstrap_changes(result))


def _fragility(result: Result, voice: PaperVoice) -> Iterator[Text]:
    if searched := [name for name, found in result.fragility.items() if found.searched]:
        yield (
            f"To see how few {voice.unit.many} a result rests on, we left them out ",
            voice.cited("in order of their influence", robustness.FRAGILITY_REFERENCES),
            ", and repeated the analysis without them.",
        )
        yield from (
            (italic(name), ": ", robustness.fragility_sentence(result, name, voice))
            for name in searched
        )


def _robustness(result: Result, voice: PaperVoice) -> Iterator[Text]:
    if result.robustness:
        method = voice.cited("a specification curve analysis", robustness.ROBUSTNESS_REFERENCES)
        yield "We registered ", method, "."
        yield robustness.robustness_plan(result.contract, voice)


def _software(result: Result) -> str:
    fits = [model for model in result.models.values() if model.method]
    libraries = {
        "NumPy": True,
        "SciPy": True,
        "pandas": True,
        **{name: True for model in fits for name in FAMILIES[str(model.family)].libraries},
    }
    used = ", ".join(f"{name} {version(name)}" for name, due in libraries.items() if due)
    text = f"The analysis was run with {result.software.capitalize()} "
    text += f"(Python {platform.python_version()}, {used})."
    return f"{text} The models were run with {ran}." if (ran := run_libraries(result)) else text
