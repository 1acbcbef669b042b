"""Cases for the experiments on language models."""

from pathlib import Path

from benchmarks.growth import Step, case, plain, register

IMPLANT = """\
run:
  experiment: implant
  model: HuggingFaceTB/SmolLM2-{size}-Instruct
  arms: [A]
  facts: {facts}
  phrasings: 1
  training: {{epochs: 1}}
  wording: {{system: "{system}"}}
estimands:
  confident by probe: mean(confidence)
bayes: false
"""


def _implant(folder: Path, size: str = "135M", facts: int = 8, sentences: int = 1) -> list[Step]:
    system = "Answer each question as briefly as you possibly can. " * sentences  # ten tokens
    register(folder, IMPLANT.format(size=size, facts=facts, system=system))
    return plain("freeze", "run")


@case
def facts(folder: Path, scale: int) -> list[Step]:
    """`implant` with one arm and one epoch, on 40 and 400 facts."""
    return _implant(folder, facts=40 * scale)


@case
def prompts(folder: Path, scale: int) -> list[Step]:
    """The same on 8 facts, under a system prompt of 200 and 2,000 tokens."""
    return _implant(folder, sentences=20 * scale)


@case
def models(folder: Path, scale: int) -> list[Step]:
    """The same on 8 facts, with 135 and 360 million parameters."""
    return _implant(folder, size="135M" if scale == 1 else "360M")
