"""The table of what the people in each arm were like, and the diagram of their flow."""

from collections.abc import Iterator

from beforehand.analysis.results import ArmAccount
from beforehand.contract.row_expressions import Cell
from beforehand.report.document import Figure, TableBlock
from beforehand.report.inline import Text
from beforehand.report.numbers import ABSENT
from beforehand.report.plots.flow_diagram import arms_diagram
from beforehand.report.wording.participants import Cohort, mean_and_sd, share
from beforehand.text import capital

_MOST_COLUMNS = 4


def characteristics_table(cohort: Cohort) -> TableBlock:
    """It has no tests of the arms' differences, as CONSORT advises."""
    arms = [*cohort.found.arms, cohort.found.everyone]
    headings = [f"{cohort.arm_name(arm) or 'All'} (n = {arm.described:,})" for arm in arms]
    rows = list(_rows(cohort, arms))
    return TableBlock(
        f"Participants of {cohort.table}", ["Characteristic", *headings], rows, "numbers"
    )


def _rows(cohort: Cohort, arms: list[ArmAccount]) -> Iterator[list[Text]]:
    words = cohort.words
    for column, overall in cohort.found.everyone.characteristics.items():
        name, own = capital(words.column(column)), [arm.characteristics[column] for arm in arms]
        for level in overall.counts:
            counts = ((each.counts[level], each.known) for each in own)
            cells = (f"{n:,} ({share(n, of)})" if of else ABSENT for n, of in counts)
            yield [f"{name}: {words.level(column, level)}", *cells]
        if not overall.counts:
            unit = words.unit(Cell(column))
            means = ("{} ({})".format(*mean_and_sd(each, overall)) for each in own)
            yield [name + f",{unit}" * bool(unit), *means]
        if overall.known < arms[-1].described:
            lacking = (arm.described - each.known for arm, each in zip(arms, own, strict=True))
            yield [f"{name}: not known", *(f"{n:,}" for n in lacking)]


def characteristics_note(cohort: Cohort) -> str:
    return (
        "A number has its mean and, in parentheses, its standard deviation. A category has its "
        f"count, and its percentage of the {cohort.noun.many} for whom it is known."
    )


def flow_figure(cohort: Cohort) -> Figure:
    """Draw each arm from allocation to analysis."""
    found, everyone = cohort.found, cohort.found.everyone
    arms = list(found.arms) if 1 < len(found.arms) <= _MOST_COLUMNS else []
    before = [
        f"{cohort.heading(loss.step)}: {cohort.amount(loss, everyone)}"
        for loss in cohort.losses
        if loss.place is None and loss.step.kind != "select"
    ]
    placed = sum(arm.allocated.people for arm in arms)
    if arms and (unplaced := everyone.allocated.people - placed):
        lacking = " or ".join(map(cohort.words.column, arms[0].levels))
        before.append(f"No {lacking}: {cohort.noun.counted(unplaced)}")
    columns = [list(_boxes(cohort, arm)) for arm in arms or [everyone]]
    drawing = arms_diagram(["In the data", cohort.read()], before, columns)
    title = f"Flow of {cohort.noun.many} through the study"
    return Figure(f"flow {cohort.table}", title, drawing)


def _boxes(cohort: Cohort, arm: ArmAccount) -> Iterator[list[str]]:
    """Every arm has the same boxes."""
    found = cohort.found
    if arm.levels:
        yield [cohort.arm_name(arm), cohort.size(arm.allocated, allocated=True)]
    steps = [loss for loss in cohort.losses if loss.place is not None]
    if steps:
        yield ["Excluded", *(f"{cohort.heading(s.step)}: {cohort.amount(s, arm)}" for s in steps)]
    if occasion := found.occasion:
        at = (f"{capital(cohort.words.group(occasion, k))}: {n:,}" for k, n in arm.assessed.items())
        yield ["With outcome data", *at]
    lacking = arm.unusable
    noun, count = (
        (cohort.noun, lacking.people) if lacking.people else (cohort.words.row, lacking.rows)
    )
    missing = [f"Missing values: {noun.counted(count)} left out"] * bool(
        lacking.people or (not occasion and lacking.rows)
    )
    yield ["Analysed", cohort.size(arm.analysed), *missing]
