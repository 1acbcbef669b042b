"""A model that scores the same item in another batch differs only by rounding."""

import numpy as np
import pandas as pd
import pytest

from beforehand.analysis.pilot_overlap import reused_rows
from beforehand.contract import Column, TableSpec

KINDS = {"item": "integer", "order": "integer", "score": "number"}
COLUMNS = {name: Column(kind=kind) for name, kind in KINDS.items()}
SPEC = TableSpec(columns=COLUMNS, unit="item", key=("item", "order"))


def scores(rng, items, each):
    item, order = np.divmod(np.arange(items * each), each)
    return pd.DataFrame({"item": item, "order": order, "score": rng.normal(size=len(item))})


@pytest.mark.parametrize("each", [1, 200])
@pytest.mark.parametrize("noise", [1e-5, 0.03])
def test_items_that_were_piloted_are_found_despite_the_noise(each, noise):
    """The larger noise is what tests/lm allows a score in bfloat16 on CUDA."""
    rng = np.random.default_rng(0)
    study = scores(rng, 30, each)
    pilot = study[study["item"] < 12]
    pilot = pilot.assign(score=pilot.score + rng.uniform(-noise, noise, len(pilot)))
    assert list(reused_rows(study, pilot, SPEC)) == list(study["item"] < 12)


@pytest.mark.parametrize("items", [12, 300, 50_000])
def test_fresh_scores_that_come_close_by_chance_are_not(items):
    rng = np.random.default_rng(items)
    assert not reused_rows(scores(rng, items, 1), scores(rng, items, 1), SPEC).any()


@pytest.mark.parametrize("items", [12, 300, 50_000])
def test_nor_are_the_same_items_when_measured_again_with_a_reliability_of_99_in_100(items):
    rng = np.random.default_rng(items)
    study = scores(rng, items, 1)
    again = study.assign(score=0.99 * study.score + rng.normal(0, np.sqrt(1 - 0.99**2), items))
    assert not reused_rows(study, again, SPEC).any()


def test_a_model_in_bfloat16_is_recognised_when_its_items_come_in_another_batch(tmp_path):
    pytest.importorskip("torch")
    from beforehand.lm.engine import Engine
    from beforehand.lm.settings import Memory
    from tests.lm.plain import branching_rows, loaded

    model, rows = loaded(tmp_path, "mixtral", "bfloat16"), list(dict.fromkeys(branching_rows(0)))
    together = Engine(model, Memory()).score(rows, "")
    piloted = Engine(model, Memory(tokens=30)).score(rows[:12], "")
    study, pilot = (
        pd.DataFrame({"item": range(len(each)), "order": 0, "score": each})
        for each in (together, piloted)
    )
    assert list(reused_rows(study, pilot, SPEC)) == list(study["item"] < 12)
