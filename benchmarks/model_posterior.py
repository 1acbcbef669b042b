"""The processor time of a whole `report` that samples a mixed model's posterior.

Run it with `python -m benchmarks.model_posterior`. Each report is a new process.
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import BEFOREHAND, call
from benchmarks.mixed_model import FORMULAS, collect

STUDIES = ((18, 10, "nothing compiled"), (18, 10, "compiled"), (100, 100, "compiled"))


def seconds(root: Path) -> float:
    before = os.times()
    call(*BEFOREHAND, "report", "study", "--workspace", root)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def main() -> None:
    with TemporaryDirectory() as cache:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={Path(cache).as_posix()}"
        for people, items, state in STUDIES:
            with TemporaryDirectory() as name:
                collect(root := Path(name), people, items, FORMULAS[0], "true")
                first, again = seconds(root), seconds(root)
                found = json.loads((root / "reports/study/result.json").read_bytes())["posterior"]
                if not found["converged"]:
                    raise RuntimeError(found["reason"])
            print(
                f"{people * items:,} rows, {state}: {first:.1f} s, and {again:.1f} s from the "
                f"stored draws; least bulk ESS {found['ess_bulk']:,.0f}"
            )


if __name__ == "__main__":
    main()
