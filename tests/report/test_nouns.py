"""Units are counted in the user's word, which comes from a column's name or from its label."""

import re

import numpy as np
import pandas as pd
import pytest

from beforehand.contract.errors import RegistrationError
from beforehand.nouns import Noun, noun_of
from beforehand.report.exports import forms, manuscript
from beforehand.report.terminal import summary
from tests.report.test_manuscript import analysed, contract
from tests.tables.registered import plan_of


@pytest.mark.parametrize(
    ("column", "many"),
    [
        ("woman", "women"),
        ("human", "humans"),
        ("person", "people"),
        ("mouse_id", "mice"),
        ("stimulus", "stimuli"),
        ("specimen", "specimens"),
        ("analysis", "analyses"),
        ("ResponseId", "responses"),
        ("school_class", "school classes"),
        ("study", "studies"),
        ("day", "days"),
        ("items", "items"),
        ("plasmid", "plasmids"),
        ("ID", "units"),
        ("PROLIFIC_PID", "units"),
        ("USUBJID", "units"),
    ],
)
def test_a_columns_name_gives_a_plural_only_if_it_is_a_word(column, many):
    assert noun_of(column).counted(2) == f"2 {many}"


def test_a_noun_has_its_article_and_its_possessive():
    assert [noun_of(c).indefinite for c in ("item", "user")] == ["an item", "a user"]
    assert [noun_of(c).possessive for c in ("item", "woman")] == ["items'", "women's"]


def labelled(label):
    data = "data: {unit: USUBJID, columns: {USUBJID: text, y: number}}"
    return plan_of(f"{data}\nestimands: {{x: mean(y)}}\nlabels: {{USUBJID: {label}}}").contract


def test_a_label_gives_the_word_and_may_give_its_plural():
    assert labelled("trial nurse").unit_noun() == Noun("trial nurse", "trial nurses")
    assert labelled("[foot, feet]").unit_noun() == Noun("foot", "feet")


@pytest.mark.parametrize("label", ["[foot]", "[foot, feet, feets]", "''", "{foot: feet}"])
def test_any_other_label_of_a_unit_is_refused(label):
    with pytest.raises(RegistrationError, match="plural"):
        labelled(label)


@pytest.mark.parametrize(
    ("column", "labels", "many"),
    [("woman", "", "women"), ("USUBJID", ", USUBJID: [goose, geese]", "geese")],
)
def test_every_output_counts_in_that_word_and_leaves_the_authors_alone(
    tmp_path, column, labels, many
):
    rows = pd.DataFrame({column: range(92), "y": np.random.default_rng(0).lognormal(0, 1, 92)})
    data = f"unit: {column}, n: 90, columns: {{{column}: text, y: number}}"
    rest = (
        f"estimands: {{x: mean(y)}}\nverdicts: {{V: x > 1}}\nlabels: {{x: what a unit is{labels}}}"
    )
    result = analysed(tmp_path, contract(data, rest), rows)
    (caution,) = result.estimands["x"].cautions
    assert many in caution
    files = manuscript.files(result) | {"osf": forms.osf(result), "terminal": summary(result)}
    for name in "methods.md", "results.md", "osf", "terminal":
        text = " ".join(files[name].split())
        assert f"90 {many}" in text
        assert "hat a unit is" in text or name == "methods.md"
        rest = re.sub("(?i)what a unit is", "", text)
        assert not re.search(r"(?i)\b(units?|womans|usubjids|gooses)\b", rest), name
