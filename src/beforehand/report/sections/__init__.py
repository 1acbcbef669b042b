"""The sections of the report, in order."""

from collections.abc import Iterator

from beforehand.report.document import Block, Paragraph, Section
from beforehand.report.sections import (
    data,
    descriptives,
    deviations,
    estimates,
    gates,
    looks,
    models,
    planning,
    posterior,
    power,
    record,
    robustness,
    verdicts,
)
from beforehand.result import Result


def sections(result: Result) -> list[Section]:
    """Build the report's body. A section with nothing to say is left out.

    Those that say what they hold start folded, and follow the others.
    """
    builders = [
        ("Verdicts", verdicts.verdicts_section, ""),
        ("Deviations", deviations.deviations_section, ""),
        ("Corrections", deviations.corrections_section, ""),
        ("Looks", looks.looks_section, ""),
        ("Failed gates", gates.failed_gates_section, ""),
        ("Data", data.data_section, ""),
        ("Record", record.record_section, ""),
        ("Transcripts", data.transcripts_section, "The texts, to read and to filter"),
        ("Estimates", estimates.estimates_section, "Every estimand, with its figure and method"),
        (
            "Descriptives",
            descriptives.descriptives_section,
            "The size, mean and spread of each group",
        ),
        ("Models", models.models_section, "Each fit, with its coefficients and residuals"),
        ("Gates", gates.gates_section, "The checks that did not fail, and any stages"),
        ("Bounds", verdicts.bounds_section, "The verdicts under narrower and wider bands"),
        ("Robustness", robustness.robustness_section, "What it would take to change a verdict"),
        ("Posterior", posterior.posterior_section, "The Bayesian analysis, and its checks"),
        ("Exploratory", _exploratory_section, "What was added after data, and tests nothing"),
        ("Power", power.power_section, "The simulation that was frozen with the plan"),
        ("Calibration", planning.calibration_section, "How often it confirms by chance"),
        ("Accepted", planning.accepted_section, "The objections that the author accepted"),
        ("Attempts", record.attempts_section, "Every pilot, run and file, used or not"),
        ("Registration", record.registration_section, "The plan, as it was frozen"),
    ]
    built = (
        Section(title.lower().replace(" ", "-"), title, list(build(result)), contents)
        for title, build, contents in builders
    )
    return [section for section in built if section.blocks]


def _exploratory_section(result: Result) -> Iterator[Block]:
    added = result.exploratory
    if not (added and (added.verdicts or added.estimands or added.gates or added.models)):
        return
    yield Paragraph(
        "Exploratory: everything in this section was added after data existed. It may suggest "
        "a prediction for another study, but it tests none, and it is no part of the verdicts.",
        "caution",
    )
    yield from verdicts.exploratory_cards(added, result.contract)
    yield from estimates.families(added, result.contract, "exploratory ")
    yield from models.models(added, result.contract, "exploratory ")
    yield from gates.entries(added, added.gates.values(), result.contract)
