"""The manual's links lead somewhere, and its reference pages leave nothing out."""

import re
from argparse import _SubParsersAction
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from beforehand import Study
from beforehand.cli.arguments import build_parser
from beforehand.contract.sections import SECTIONS, BayesSpec, LooksSpec, ModelSpec, TableSpec
from beforehand.stats.estimators import ESTIMATORS
from benchmarks.calibration_results import RESULTS, ResultsTable

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), RESULTS]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    titles = (text.content for mark, text in pairs if mark.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    addresses = (each.attrs.get("href") or each.attrs.get("src") for each in inline)
    return [address for address in addresses if address and "://" not in address]


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    def leads(page, link):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [(p.name, link) for p in PAGES for link in links(p) if not leads(p, link)] == []


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - listed == set()


def test_the_command_lines_page_names_every_command_and_option():
    text = (ROOT / "docs/cli.md").read_text("utf-8")
    (commands,) = (a for a in build_parser()._actions if isinstance(a, _SubParsersAction))
    options = {o for c in commands.choices.values() for a in c._actions for o in a.option_strings}
    assert [name for name in commands.choices if not re.search(rf"`{name}\b", text)] == []
    assert [name for name in options - {"-h"} if not re.search(rf"{name}\b", text)] == []


def test_the_python_page_names_every_method_of_a_study():
    text = (ROOT / "docs/python.md").read_text("utf-8")
    methods = [name for name, each in vars(Study).items() if callable(each) and name[0] != "_"]
    assert [name for name in methods if f"`{name}(" not in text] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("contract", {*SECTIONS, *ESTIMATORS, *TableSpec.model_fields} - {"unsettled"}),
        ("models", ModelSpec.model_fields.keys() - {"script", "gives", "table"}),
        ("bayes", BayesSpec.model_fields),
        ("looks", LooksSpec.model_fields),
    ],
)
def test_a_reference_page_names_every_key_and_term(page, names):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    assert [name for name in sorted(names) if not re.search(rf"`{name}\b", text)] == []


def test_a_calibration_benchmark_replaces_its_own_table_and_leaves_the_others(tmp_path):
    (path := tmp_path / "results.md").write_text(before := RESULTS.read_text("utf-8"), "utf-8")
    ResultsTable("any", "Models", "A legend.", "Design | Wrong").publish([["one", "2.5"]], 9, path)
    table = "## Models\n\n`python -m benchmarks.any --studies 9`\n\nA legend.\n\n"
    table += "| Design | Wrong |\n|---|--:|\n| one | 2.5 |\n\n"
    start, end = before.index("## Models"), before.index("## Hurried formulas")
    assert path.read_text("utf-8") == before[:start] + table + before[end:]
