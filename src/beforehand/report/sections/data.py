"""How the rows that were read became those analysed, their descriptives, and rows to browse."""

from collections.abc import Iterator

from beforehand.contract import Contract, TableSpec
from beforehand.contract.rules import tree_of
from beforehand.nouns import Noun
from beforehand.report import wording
from beforehand.report.document import Block, Bullets, Figure, Panel, Paragraph, TableBlock
from beforehand.report.inline import Text, aside, code, join, plain, strong
from beforehand.report.numbers import exact
from beforehand.report.plots.flow_diagram import flow_diagram
from beforehand.result import Listing, Result
from beforehand.tables.table import Flow, Step
from beforehand.text import plural


def data_section(result: Result) -> Iterator[Block]:
    if not result.flows:
        return
    yield Paragraph(
        "A unit is what was sampled independently. Intervals count units, not rows."
        + " Numbers such as #1 stand for ids, in the order of their arrival."
        * bool(result.numbered),
        "guide",
    )
    for name, flow in result.flows.items():
        spec, several = result.contract.tables[name], len(result.flows) > 1
        unit, blocks = result.contract.unit_noun(name), list(_account(name, result))
        details: list[Block] = [
            Bullets([*reading_rules(spec), *exclusion_rules(spec), *missing_rules(spec, unit)])
        ]
        details += [flow_table(name, flow, spec, unit)] * bool(flow.steps)
        if flow.gaps:
            gaps = f"Absent or empty: {flow.gaps}, in {unit.counted(flow.incomplete_units)}."
            details += [Paragraph(gaps), Bullets(flow.examples)]
        if several:
            yield Panel(strong(f"Table {name}"), [*blocks, Panel("Rules", details)], "entry")
        else:
            title = "The rules" + ", and what each step left" * bool(flow.steps)
            yield from [*blocks, Panel(title, details)]


def _account(name: str, result: Result) -> Iterator[Block]:
    """Follow a table's rows from those that were read to those that each model was fitted to."""
    flow, spec = result.flows[name], result.contract.tables[name]
    unit = result.contract.unit_noun(name)
    whole = f"All that was read is analysed: {_counts(flow.rows, flow.units, spec, unit)}."
    fewer = {
        model_name: model
        for model_name, model in wording.tested_models(result).items()
        if model.table == name and model.formula and model.rows < flow.rows
    }
    drawn = any(step.rows for step in flow.steps)
    yield Paragraph(
        join([design_text(spec), planned_size(name, result.contract), whole * (not drawn)])
    )
    if spec.gold:
        yield Paragraph((gold_text(spec), f" {flow.gold_rows:,} of the rows analysed are in it."))
    if warning := flow.warning_for(unit):
        yield Paragraph(warning, "caution")
    if drawn:
        yield _figure(name * (len(result.flows) > 1), flow, spec, unit)
    yield Paragraph(wording.incomplete_units(flow, spec, unit))
    used = [
        f"“{model_name}” is fitted to {model.rows:,}"
        + f" (it leaves out {model.incomplete_rows:,} with an empty cell)"
        * bool(model.incomplete_rows)
        for model_name, model in fewer.items()
    ]
    if used:
        yield Paragraph((f"Of those {flow.rows:,} rows, the model ", wording.short_list(used), "."))


def transcripts_section(result: Result) -> Iterator[Block]:
    return (_listing(name, listing) for name, listing in result.listings.items())


def design_text(spec: TableSpec) -> Text:
    """Describe a table's unit, strata and crossed factor."""
    strata = join(map(code, spec.strata_columns), " × ")
    return (
        ("The unit is ", code(spec.unit)) if spec.unit else "Each row is a unit",
        (", within strata of ", strata) if strata else "",
        (", crossed with ", code(spec.crossed)) if spec.crossed else "",
        ".",
    )


def gold_text(spec: TableSpec) -> Text:
    """Describe how a table's gold subset is drawn and labelled, if it has one."""
    if not (gold := spec.gold):
        return ""
    size = plural(gold.n, "row") if gold.n else f"{100 * (gold.share or 0):g}% of the rows"
    who = f"model-labelled by {gold.judge.model}" if gold.judge else "handed out for labelling"
    return (
        ("Only the gold subset has ", code(gold.column), f": {size}, drawn at random from the "),
        (f"registered seed ({gold.seed}), and {who} with nothing shown but "),
        (join(map(code, gold.show), ", ", " and "), "."),
    )


def planned_sample(table: str, contract: Contract) -> str:
    """Give a table's planned units, as in "100 to 150 mice". It is empty if none are planned."""
    spec, unit = contract.sized_by(table), contract.unit_noun(table)
    if not (size := contract.planned_units(table)):
        return ""
    if spec.upper_size:
        return f"{size:,} to {unit.counted(spec.upper_size)}"
    cells = " × ".join(spec.strata_columns)
    quota = f" ({spec.quota:,} at each level of {cells})" if spec.quota else ""
    return f"{'up to ' * (table in contract.looked_tables)}{unit.counted(size)}{quota}"


def planned_size(table: str, contract: Contract) -> str:
    """Say how many units and rows a table is to have."""
    spec, unit = contract.tables[table], contract.unit_noun(table)
    units = f"No number of {unit.many} is planned"
    if size := planned_sample(table, contract):
        units = f"The plan is {size}"
        units += " that survive the exclusions" * bool(spec.usable)
    rows = f", with {plural(spec.rows_per_unit, 'row')} each" if spec.rows_per_unit else ""
    return f"{units}{rows}."


def reading_rules(spec: TableSpec) -> Iterator[Text]:
    """Say how a file's rows become observations."""
    if spec.select:
        yield "A row is an observation only where ", code(spec.select), "."
    for stack in spec.stack:
        sources = [(code(header), f" for {level}") for level, header in stack.sources.items()]
        yield (
            ("Each row of the file becomes one row for each ", code(stack.by)),
            (", whose ", code(stack.into), " is ", join(sources, ", ", " and "), "."),
        )
    if spec.keep:
        yield "Stored but not analysed: ", join(map(code, spec.keep), ", "), "."
    for column, (low, high) in spec.ranges.items():
        yield "A file is refused if ", code(column), f" lies outside {exact(low)} to {exact(high)}."


def exclusion_rules(spec: TableSpec) -> Iterator[Text]:
    """State a table's exclusions, in their order."""
    for name, condition in spec.exclude.items():
        yield f"Excluded as {name}: rows where ", code(condition), "."
    parts = (node for rule in spec.exclude.values() for node in tree_of(rule).walk())
    if any(node.per is not None for node in parts):
        yield (
            "Exclusions apply in this order. A summary with ",
            code("per"),
            " is taken within each such group, over the rows that the earlier ones left.",
        )


def missing_rules(spec: TableSpec, unit: Noun) -> Iterator[Text]:
    """Say what counts as missing, and what becomes of an incomplete unit."""
    if spec.missing_codes:
        yield (
            "These mean that a cell has no value: ",
            join(map(code, spec.missing_codes), ", "),
            ".",
        )
    optional = join(map(code, spec.optional), ", ", " or ")
    fate = wording.missing_rule(spec, unit)
    yield fate, (" A cell of ", optional, " may be empty.") if optional else ""
    if spec.dropout:
        yield wording.expected_dropout(spec, unit)


def _counts(rows: int, units: int, spec: TableSpec, unit: Noun) -> str:
    """Give an amount of rows, and of units where a row is not itself the unit."""
    return plural(rows, "row") + f", {unit.counted(units)}" * bool(spec.unit)


def flow_table(name: str, flow: Flow, spec: TableSpec, unit: Noun) -> TableBlock:
    """Tabulate the rows and units that each step dropped and left."""
    rows, units = flow.rows_read, flow.units_read
    lines: list[list[Text]] = [["Read", "", _counts(rows, units, spec, unit)]]
    for step in flow.steps:
        rows, units = rows - step.rows, units - step.units
        levels = flow.unregistered.get(step.name, {}) if step.kind == "unregistered" else {}
        found = plain(wording.short_list([f"{level}: {n:,}" for level, n in levels.items()], 8))
        lines.append(
            [
                (step.label_for(unit), aside(found)),
                _loss(step, spec, unit),
                _counts(rows, units, spec, unit),
            ]
        )
    lines.append(["Analysed", "", _counts(flow.rows, flow.units, spec, unit)])
    return TableBlock(f"Flow of {name}", ["Step", "Dropped", "Left"], lines, "wordy", (2, 1, 1))


def _figure(name: str, flow: Flow, spec: TableSpec, unit: Noun) -> Figure:
    read = _counts(flow.rows_read, flow.units_read, spec, unit) + ", once stacked" * bool(
        spec.stack
    )
    steps = [(step.label_for(unit), _loss(step, spec, unit)) for step in flow.steps]
    title = "From the rows that were read to those analysed" + f", in {name}" * bool(name)
    drawing = flow_diagram(read, steps, _counts(flow.rows, flow.units, spec, unit))
    return Figure(f"flow {name}".strip(), title, drawing)


def _loss(step: Step, spec: TableSpec, unit: Noun) -> str:
    """Give the rows that a step dropped, and the units if any went with them."""
    return _counts(step.rows, step.units, spec, unit) if step.units else plural(step.rows, "row")


def _listing(name: str, listing: Listing) -> Panel:
    shown = len(listing.rows)
    amount = plural(shown, "row") + f", drawn at random from {listing.total:,}" * (
        shown < listing.total
    )
    table = TableBlock(f"{listing.column} in {name}", listing.headings, listing.rows, "listing")
    return Panel(f"Browse {listing.column} in {name} ({amount})", [table], "listing", is_open=True)
