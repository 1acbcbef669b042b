"""A whole implant study by the command line, against the same study as a script.

Beforehand's time is that of `freeze` and `run` as new processes, report and all. The script is
handed its rows already tokenised, and analyses nothing. Each side is timed once.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace

import pandas as pd

from beforehand import contract
from beforehand.experiments.catalogue import supply
from beforehand.experiments.implant.design import draw, table_specs, variants
from beforehand.experiments.implant.experiment import answers, questions
from beforehand.experiments.implant.prompts import training_phases
from beforehand.experiments.implant.settings import ImplantSettings
from beforehand.lm.batches import steps
from beforehand.lm.chat import encode
from beforehand.lm.pretrained import load_chat
from beforehand.lm.source import pin
from beforehand.study.demo import DEMO
from benchmarks import lora_peer
from benchmarks.harness import PEER, SAME_KERNEL, Race, call, freeze_and_run, near, race

SMALL, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "1.7B"))
PEER_OPTIONS = {PEER: (), SAME_KERNEL: ("--kernel",)}
GENTLE_RATE = 2e-4  # at ten times this, two sound programs part by rounding alone
LEAST_CORRELATION = 0.9


def registration(**run: object) -> str:
    sections = {
        "run": {"experiment": "implant", **run},
        "estimands": {"confident by probe": 'mean(data.confidence where arm == "A")'},
        "bayes": False,
    }
    return f"```yaml contract\n{json.dumps(sections, indent=1)}\n```\n"


@dataclass(frozen=True)
class RacedStudy:
    registration: str
    target: float | None
    peers: tuple[str, ...] = (PEER, SAME_KERNEL)
    amplifies_rounding: bool = False
    """Its training is too long or too fast for two programs' log-odds to stay the same.

    They must then be the same on a short and gentle trial, and only correlate on the study.
    """


TOY = registration(
    model=SMALL,
    arms=["A", "untrained"],
    seeds=[0, 1, 2],
    facts=8,
    phrasings=3,
    training={"learning_rate": GENTLE_RATE, "schedule": "linear", "epochs": 3, "batch": 7},
    rehearsal={"countries": 8},
)


def toy(_: Path) -> RacedStudy:
    return RacedStudy(TOY, 6)


def mission(_: Path) -> RacedStudy:
    """The generic-agent study's arms and probes, on the fewest facts, for four steps."""
    run = {"facts": 8, "phrasings": 2, "training": {"epochs": 2, "batch": 4}}
    return RacedStudy(registration(model=LARGE, arms=[*"ABCD"], **run), 5)


def demo(_: Path) -> RacedStudy:
    text = (files("beforehand") / "templates" / f"{DEMO}.md").read_text(encoding="utf-8")
    return RacedStudy(text, 4, (PEER,), amplifies_rounding=True)


def device(folder: Path) -> RacedStudy:
    """That study at its full size, for a GPU. Of the model it needs all files but the weights."""
    lora_peer.save_with_random_weights(LARGE, model := folder / "model")
    text = registration(model=str(model), arms=[*"ABCD"], facts=40, phrasings=16)
    return RacedStudy(text, 5, (PEER,), amplifies_rounding=True)


STUDIES: Mapping[str, Callable[[Path], RacedStudy]] = {
    each.__name__: each for each in (toy, mission, demo, device)
}


class Fixture:
    """A study's settings and rows, which both sides are given."""

    def __init__(self, text: str) -> None:
        parsed = contract.parse(text, Path("study.md"), supply)
        self.settings = settings = ImplantSettings(**parsed.run.settings)
        self.items, self.variants = draw(settings), variants(settings)
        self.chat = load_chat(pin(settings.model, Path()))
        prompts = [each.prompt for each in questions(self.variants[0], settings, self.items)]
        self.asked = encode(self.chat, prompts, settings.wording.system)

    def steps(self, variant):
        system = self.settings.wording.system
        return [
            step
            for phase in training_phases(variant, self.settings, self.items)
            for step in steps(self.chat, phase.examples, system, phase.recipe, phase.seed)
        ]

    def rates(self, count):
        return [self.settings.training.rate(step, count) for step in range(count)]

    def log_odds(self, workspace: Path, scores: Path) -> pd.DataFrame:
        """Set the log-odds of a run's every table beside those that the peer's scores give."""
        found, theirs, pairs = json.loads(scores.read_text()), [], []
        for variant in self.variants:
            flat = iter(found[variant.name])
            grouped = [list(islice(flat, len(rows))) for rows in self.asked]
            peer = SimpleNamespace(score=lambda asked, grouped=grouped: grouped)
            theirs.append(answers(peer, variant, self.settings, self.items))
        for table, spec in table_specs(self.settings).items():
            (file,) = workspace.glob(f"data/study/*/{'table' if table == 'data' else table}.csv")
            sides = {
                "ours": pd.read_csv(file, dtype={"seed": str}),
                "theirs": pd.concat([each[table] for each in theirs]),
            }
            keyed = {side: rows.set_index([*spec.key]).confidence for side, rows in sides.items()}
            pairs.append(pd.DataFrame(keyed).reset_index(drop=True))
        both = pd.concat(pairs)
        assert both.notna().all(axis=None), "the two sides have different rows"
        return both


def races(name: str = "toy") -> Iterator[Race]:
    """Race one of the `STUDIES`. Unless all goes well, its folder is left, with every score."""
    root = Path(tempfile.mkdtemp(prefix=f"study-{name}-"))
    print(f"Working in {root}", file=sys.stderr)
    study = STUDIES[name](root)
    fixture, trial = Fixture(study.registration), ""
    if study.amplifies_rounding:
        short = RacedStudy(_short_and_gentle(fixture.settings), None, study.peers)
        tried = _race(short, Fixture(short.registration), root / "trial")
        assert tried.agreed, tried.agreement
        trial = f"; on a short trial, {tried.agreement}"
    result = _race(study, fixture, root / "race")
    yield replace(result, agreement=result.agreement + trial)
    if result.agreed:
        shutil.rmtree(root)


def _short_and_gentle(settings: ImplantSettings) -> str:
    run = settings.model_dump(mode="json") | {"arms": ["A"], "facts": 8, "phrasings": 2}
    run["training"] |= {"learning_rate": GENTLE_RATE, "epochs": 1}
    return registration(**run)


def _race(study: RacedStudy, fixture: Fixture, folder: Path) -> Race:
    jobs = {each.name: (each.seed, fixture.steps(each)) for each in fixture.variants}
    counts = [len(own) for _, own in jobs.values() if own]
    rows = {
        "model": fixture.settings.model,
        "rates": fixture.rates(counts[0]),
        "jobs": jobs,
        "asked": [*chain(*fixture.asked)],
    }
    folder.mkdir()
    (folder / "rows.json").write_text(json.dumps(rows))
    trained = (step.rows for _, own in jobs.values() for step in own)
    notes = {
        "the peer's tokens in training": sum(map(lora_peer.tokens, trained)),
        "the peer's tokens in scoring": len(jobs) * lora_peer.tokens(rows["asked"]),
    }

    def ours():
        notes["peak GB, product"] = round(freeze_and_run(folder / "ours", study.registration), 1)
        return folder / "ours"

    def theirs(peer):
        scores = folder / f"scores{''.join(PEER_OPTIONS[peer])}.json"
        command = sys.executable, lora_peer.__file__, folder / "rows.json", scores
        notes[f"peak GB, {peer}"] = round(call(*command, *PEER_OPTIONS[peer]), 1)
        return scores

    def agree(workspace, scores):
        both = fixture.log_odds(workspace, scores)
        if not study.amplifies_rounding:
            return near(both.ours, both.theirs, 1e-3, "log-odds")
        correlation, gap = both.ours.corr(both.theirs), (both.ours - both.theirs).abs().median()
        words = f"log-odds correlate at {correlation:.3f}, with a median gap of {gap:.1e}"
        assert correlation > LEAST_CORRELATION, words
        return words

    result = race(
        f"Whole study of {Path(fixture.settings.model).name}: {len(counts)} × {counts[0]} steps, "
        f"{len(jobs)} × {len(fixture.asked)} prompts",
        target=study.target,
        product=ours,
        peers={peer: partial(theirs, peer) for peer in study.peers},
        agree=agree,
        rounds=1,
    )
    return replace(result, notes=notes)
