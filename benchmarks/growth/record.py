"""Cases for the ledger, and for the commands that mend and share a study."""

from pathlib import Path

from beforehand import Study
from beforehand.ledger.chain import parse_chain, seal
from beforehand.ledger.events import Explained
from benchmarks.growth import Step, case, plain
from benchmarks.growth.analysis import ADD, repeated_measures


@case
def events(folder: Path, scale: int) -> list[Step]:
    """A ledger of 1,000 and 10,000 events."""
    repeated_measures(folder, 40, 2, 1)
    Study("study", folder).freeze()
    ledger = folder / "prereg" / "study.ledger.jsonl"
    entry = parse_chain(ledger.read_bytes()).entries[-1]
    with ledger.open("ab") as file:
        for number in range(1000 * scale):
            line = seal(Explained(deviation=f"D{number}", reason="as said"), entry)
            file.write(line.to_bytes())
            entry = line.entry
    return [ADD, *plain("report", "audit", "verify", "bundle")]
