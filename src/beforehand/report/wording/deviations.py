"""What each deviation does to each verdict."""

from beforehand.audit.results import Deviation
from beforehand.report.inline import (
    plain,
)
from beforehand.report.numbers import (
    side_by_side_estimates,
)
from beforehand.report.wording.names import short_list, words
from beforehand.result import Result


def deviation_effect(deviation: Deviation) -> str:
    """Say which verdicts and estimates would change under a deviation's other reading."""
    if not deviation.reading:
        return ""
    changes = [f"{name} would be {words(v.status)}" for name, v in deviation.verdicts.items()]
    changes += (f"there would be no verdict {name}" for name in deviation.absent_verdicts)
    consequence = plain(short_list(changes, 8)) or "no verdict would change"
    estimates = [
        f"{name} would be {side_by_side_estimates(found)[0]}"
        for name, found in deviation.estimands.items()
    ]
    numbers = f"; {plain(short_list(estimates, 2))}" * bool(estimates)
    return f"With {deviation.reading}, {consequence}{numbers}."


def other_readings(verdict: str, result: Result) -> list[str]:
    """List the other statuses that a verdict had before a mend, or has under another reading."""
    status, stood = result.verdicts[verdict].status, result.verdicts_as_they_stood
    said = [
        f"The verdict would be {words(deviation.verdicts[verdict].status)} "
        f"with {deviation.reading} (deviation {deviation.id})."
        for deviation in result.deviations
        if verdict in deviation.verdicts
    ]
    mends = (d.verdicts for d in result.deviations if d.kind == "data_corrected")
    if stood.get(verdict, status) != status and not any(verdict in changed for changed in mends):
        said.insert(0, f"It stood as {words(stood[verdict])} before the data were mended.")
    if result.overrun and (late := result.overrun.verdicts.get(verdict)) and late.status != status:
        said.append(f"It would be {words(late.status)} with the units that came after the stop.")
    return said
