"""The first screen and the terminal, where several verdicts rest on the same estimates."""

import numpy as np
import pandas as pd
import pytest

from beforehand import Study
from beforehand.report.overview import overview
from beforehand.report.terminal import summary
from tests.workspace import Workspace

RIVALS = """\
# Which site gains?

```yaml contract
data:
  unit: person
  key: [person, site]
  n: 20
  columns: {person: text, site: [north, south, west], gain: number}
estimands:
  shift by site: mean(gain)
  lead: shift[north] - shift[south]
gates:
  measured: {require: mean(gain) > LEAST, guards: shift}
verdicts:
  Rises: shift[north] > 0.5 and lead within ±0.5
  Leads: lead > 0.5
  Still: shift[north] within ±0.5 and lead within ±0.5
exclusive: [Rises, Leads, Still]
caveats: {Rises: &rated Gains are self-rated., Leads: *rated, Still: *rated}
bayes: false
```
"""


def judged(folder, least):
    Workspace(folder, RIVALS.replace("LEAST", str(least)))
    study = Study("study", folder)
    study.freeze()
    rows = pd.MultiIndex.from_product(
        [range(20), ["north", "south", "west"]], names=["person", "site"]
    ).to_frame(index=False)
    study.add(rows.assign(gain=np.random.default_rng(0).normal(2, 0.2, len(rows))))
    return study.result()


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return judged(tmp_path_factory.mktemp("rivals"), least=0)


def test_rivals_are_set_side_by_side_under_each_analysis(result):
    found = {
        rival.name: [status.text for status in rival.judged.values()]
        for rival in overview(result).rivals
    }
    assert found == {"Rises": ["Confirmed"] * 2, "Leads": ["Refuted"] * 2, "Still": ["Refuted"] * 2}


def test_a_caveat_that_rivals_share_is_given_once_for_them_all(result):
    found = overview(result).conclusion
    assert found.remarks == {"Gains are self-rated.": "all of them"}
    assert not any(each.caveats for each in found.statements)


def test_the_terminal_gives_a_shared_gate_and_a_shared_caveat_once(tmp_path):
    blocked = judged(tmp_path, least=9)
    assert {verdict.status for verdict in blocked.verdicts.values()} == {"not_interpretable"}
    assert overview(blocked).rivals == ()
    lines = summary(blocked).splitlines()
    assert sum(line.startswith("  not interpretable") for line in lines) == 1
    assert " ".join(lines).count("self-rated") == 1
