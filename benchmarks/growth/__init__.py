"""How time and memory grow with the input: `python -m benchmarks.growth [CASE ...]`.

A case writes a workspace at the usual size and at ten times that, and lists the commands to time
there. Every module of this package is searched for cases.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple


class Step(NamedTuple):
    command: str
    """The words after `beforehand`, as a shell would split them."""
    call: str
    """The same in Python, where `study` is `Study("study")` and `beforehand` is imported."""


Case = Callable[[Path, int], Sequence[Step]]
CASES: dict[str, Case] = {}


def case(build: Case) -> Case:
    """Register `build(folder, scale)`, which writes its input there. `scale` is 1 or 10."""
    CASES[build.__name__] = build
    return build


def plain(*verbs: str) -> list[Step]:
    """The steps for commands that take only the study's name."""
    return [Step(f"{verb} study", f"study.{verb}()") for verb in verbs]


def register(folder: Path, contract: str, name: str = "study") -> None:
    """Write a registration that consists of this contract."""
    (folder / "prereg").mkdir(parents=True, exist_ok=True)
    (folder / "prereg" / f"{name}.md").write_text(f"```yaml contract\n{contract}```\n")
