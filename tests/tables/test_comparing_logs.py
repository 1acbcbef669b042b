import pytest

from beforehand import Study
from beforehand.errors import Refusal
from tests.tables.test_formats import LOGS


def test_two_inspect_logs_are_compared_by_the_template(tmp_path):
    study = Study("duel", tmp_path)
    path = study.new("model-comparison")
    path.write_text(path.read_text("utf-8").replace("n: 200", "n: 4"), "utf-8")
    study.freeze()
    with pytest.raises(Refusal, match=r'"mockllm/small" is not among.*\{"model": LEVEL'):
        study.add(LOGS / "inspect/small.eval")
    study.add(LOGS / "inspect/small.eval", constants={"model": "baseline"})
    study.add(LOGS / "inspect/large.eval", constants={"model": "candidate"})
    result = study.result()
    gain = result.estimands["gain"]
    assert (gain.estimate, gain.units) == (pytest.approx(10 / 12 - 7 / 12), 4)
    assert result.verdicts["Better"].status == "inconclusive"
    assert result.deviations == ()
