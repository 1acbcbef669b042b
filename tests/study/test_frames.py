"""A result's coefficients and descriptives as DataFrames."""

import io

import pandas as pd
import pytest

from beforehand import Study
from tests.workspace import SLEEP, sleep_rows

MODELLED = SLEEP.replace("unit: patient\n  key: [patient, drug]\n  n: 10", "n: 20").replace(
    "verdicts:",
    "  slept: mean(extra > 0)\n  typical: median(extra)\n"
    "models:\n  fit: {formula: extra ~ drug, errors: classical}\nverdicts:",
)


def frozen_study(folder):
    study = Study("sleep", folder)
    study.new().write_text(MODELLED, "utf-8")
    study.freeze()
    return study


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    study = frozen_study(tmp_path_factory.mktemp("frames"))
    study.add(pd.read_csv(io.StringIO(sleep_rows())))
    return study.result()


def test_coefficients_are_listed_by_model_and_term_beside_what_r_prints(result):
    table = result.frame("coefficients")
    assert list(table.index) == [("fit", "intercept"), ("fit", "drug=second")]
    # summary(lm(extra ~ group, sleep))
    printed = ["estimate", "standard_standard_error", "standard_df", "standard_p_value"]
    found = table.loc[("fit", "drug=second"), printed].tolist()
    assert found == pytest.approx([1.58, 0.8491, 18, 0.07919], rel=1e-4)


def test_descriptives_have_a_row_for_each_group_and_a_column_for_its_levels(result):
    table = result.frame("descriptives")
    by_drug = table.dropna(subset="drug").set_index("drug").sort_index()
    # with(sleep, tapply(extra, group, sd)), and quantile(sleep$extra)
    assert by_drug["mean"].tolist() == pytest.approx([0.75, 2.33])
    assert by_drug.sd.tolist() == pytest.approx([1.789010, 2.002249])
    quartiles = table[["lower_quartile", "median", "upper_quartile"]].dropna()
    assert quartiles.iloc[0].tolist() == pytest.approx([-0.025, 0.95, 3.4])
    assert table[["successes", "trials"]].dropna().to_numpy().tolist() == [[14, 20]]


@pytest.mark.parametrize("part", ["coefficients", "descriptives"])
def test_a_part_with_no_rows_still_has_its_columns(result, part):
    empty = result.model_copy(update={"models": {}, "descriptives": ()}).frame(part)
    assert empty.empty
    assert list(empty) == [name for name in result.frame(part) if name != "drug"]
