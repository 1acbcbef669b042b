"""Running R code for many studies in one process."""

import re
import shutil
import subprocess

import pytest

from beforehand.analysis.pipeline import analyse
from beforehand.report.exports.r.rows import HiddenIds
from beforehand.report.exports.r.script import RScript
from tests.analysis.studies import prepared

PACKAGES = "lmerTest MASS survival survey metafor estimatr effectsize psych PropCIs"
_ABSENT = 3


def written(folder, contract, **frames):
    """Analyse a contract, and write its script and rows into a new folder."""
    plan, tables = prepared(contract, **frames)
    analysis = analyse(plan, tables, sample=False)
    folder.mkdir()
    for name, content in RScript(analysis, plan, tables, HiddenIds((), {})).files([]).items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return analysis


def run_in(folders):
    """Give what reproduce.R prints in each folder, with any error. Skips if R cannot run it."""
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    program = f"""
        needed <- strsplit("{PACKAGES}", " ")[[1]]
        if (length(find.package(needed, quiet = TRUE)) < length(needed)) quit(status = {_ABSENT})
        invisible(compiler::enableJIT(0))
        for (folder in commandArgs(TRUE)) {{
          setwd(folder)
          try(source("reproduce.R"), outFile = stdout())
          cat("\\f")
          rm(list = ls())
        }}"""
    command = ["Rscript", "-", *map(str, folders)]
    done = subprocess.run(command, input=program, capture_output=True, encoding="utf-8")
    if done.returncode == _ABSENT:
        pytest.skip(f"R needs the packages {PACKAGES}")
    assert not done.returncode, done.stderr
    return dict(zip(folders, done.stdout.split("\f"), strict=False))


def agreeing(printed):
    """The figures that R was found to agree on, by the name of each result."""
    found = re.findall(r"(?m)^(.*): agrees\n(.*)$", printed)
    return {name: figures.split() for name, figures in found}
