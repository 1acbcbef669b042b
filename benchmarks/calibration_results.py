"""Writes the calibration benchmarks' tables, each as one section of a Markdown file."""

from __future__ import annotations

import re
import textwrap
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

RESULTS = Path(__file__).with_name("calibration-results.md")
_OPENING = """\
# Calibration results

The calibration benchmarks write this file, so do not edit it. [The manual](../docs/calibration.md)
sums it up, and gives the criteria.

In each simulated study the truth lies on a rule's bound, so a 95% rule should be confirmed 2.5% of
the time. All figures are percentages. A pair such as 1.9 / 2.6 gives how often "above the truth"
and "below the truth" were wrongly confirmed. *Declined* is how often there was no interval.
"""


def options_for(description: str | None, studies: int) -> ArgumentParser:
    """Make a parser with the options that every calibration benchmark takes."""
    parser = ArgumentParser(description=description)
    parser.add_argument("--studies", type=int, default=studies, help="behind each figure")
    parser.add_argument("--to", type=Path, default=RESULTS, help="the Markdown file to update")
    return parser


@dataclass(frozen=True)
class ResultsTable:
    module: str
    """The benchmark that measures it."""
    title: str
    legend: str
    headings: str

    def publish(self, rows: Iterable[Sequence[str]], studies: int, path: Path | None) -> None:
        """Print each row as it comes. Then put the table in place of its last version in `path`."""
        command = f"`python -m benchmarks.{self.module} --studies {studies}`"
        rule = "|---|" + "--:|" * self.headings.count("|")
        legend = textwrap.fill(self.legend, 100, break_on_hyphens=False)
        lines = [f"## {self.title}", "", command, "", legend, "", f"| {self.headings} |", rule]
        print("", *lines, sep="\n")
        for row in rows:
            lines.append(f"| {' | '.join(row)} |")
            print(lines[-1], flush=True)
        if path:
            parts = re.split(r"\n(?=## )", path.read_text("utf-8"))[1:] if path.exists() else []
            sections = {part.partition("\n")[0]: part for part in (*parts, "\n".join([*lines, ""]))}
            path.write_text("\n".join([_OPENING, *sections.values()]), "utf-8")
