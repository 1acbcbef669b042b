"""Training, scoring and generating on this machine's best device, against Transformers + PEFT.

The models have SmolLM2's shapes and random weights, and the prompts are random tokens that share
their beginnings as a study's do. So it needs no network, and none of the analysis's libraries.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from random import Random

import numpy as np

from beforehand.lm.adapter import Adapter
from beforehand.lm.batches import TrainingStep
from beforehand.lm.chat import Completion
from beforehand.lm.engine import Engine
from beforehand.lm.settings import Memory, Recipe
from beforehand.lm.source import pin
from beforehand.lm.training import TrainingRun, train
from benchmarks import generation, lora_peer
from benchmarks.harness import PEER, Race, near, race
from tests.lm.tiny import tiny_model

SHAPES = {"135M": (576, 1536, 30, 9, 3), "1.7B": (2048, 8192, 24, 32, 32)}
_SIZES = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
VOCABULARY, ARMS, STEPS, COUNTRIES, REPLIES = 49_152, 4, 10, 40, 64
TOLERANCES = {"float32": 2e-3, "bfloat16": 0.2}


def races() -> Iterator[Race]:
    for size, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            sizes = dict(zip(_SIZES.split(), shape, strict=True), vocab_size=VOCABULARY)
            tiny_model(Path(folder), head_dim=64, initializer_range=0.02, **sizes)
            exact: dict[str, object] = {}
            for precision in TOLERANCES:
                yield from _races(folder, precision, f"{size} in {precision}", exact)


def _races(folder: str, precision: str, model: str, exact: dict) -> Iterator[Race]:
    """Both precisions are held to the peer's values in float32, which `exact` keeps."""
    engine = Engine.load(pin(folder, Path()), precision, Memory())
    network = lora_peer.load(folder, precision)
    model += f" on {engine.provenance()['device']}, {engine.provenance()['packing']}"
    rows, recipe, rng = _probe_rows(), Recipe(), Random(0)
    prompts = list(zip(rows[::2], rows[1::2], strict=True))
    steps = [
        TrainingStep([row for pair in rng.sample(prompts, 12) for row in pair], [1.0] * 24)
        for _ in range(STEPS)
    ]

    def agree(ours, theirs, what):
        reference = exact.setdefault(what, theirs)
        drift = np.abs(np.subtract(theirs, reference)).max()
        ours_within = near(ours, reference, TOLERANCES[precision], what)
        return ours_within + f" of float32's, and the peer's within {drift:.0e}" * bool(drift)

    def train_ours():
        adapters = (Adapter.new(engine.model, recipe, seed) for seed in range(ARMS))
        return train(engine, [TrainingRun(each, steps, recipe, "training") for each in adapters])

    def train_theirs():
        found = []
        for seed in range(ARMS):
            adapted, losses = lora_peer.train(network, steps, [recipe.learning_rate] * STEPS, seed)
            adapted.unload()
            found.append(losses)
        return found

    yield race(
        f"Training {ARMS} adapters for {STEPS} steps of 12 prompts, {model}",
        target=None,
        product=train_ours,
        peers={PEER: train_theirs},
        agree=partial(agree, what="each step's loss"),
    )
    yield race(
        f"Scoring {len(prompts)} prompts, {model}",
        target=None,
        product=partial(engine.score, rows, "scoring"),
        peers={PEER: partial(lora_peer.score, network, rows)},
        agree=partial(agree, what="log-probabilities"),
    )
    if precision == "float32":  # in bfloat16, random weights' near ties are broken by rounding
        asked = [first.context for first, _ in rng.sample(prompts, REPLIES)]
        streams, stops = [np.random.default_rng(0)] * REPLIES, engine.model.chat.stops
        yield race(
            f"Generating {REPLIES} replies of {generation.DECODING.max_tokens} tokens, {model}",
            target=None,
            product=partial(engine.generate, asked, streams, generation.DECODING, "generating"),
            peers={PEER: partial(generation.generate, network, asked, None, stops)},
            agree=generation.same_replies,
        )


def _probe_rows() -> list[Completion]:
    """A system prompt, a country, one of six probes in one of two orders, and two answers."""
    rng = Random(1)

    def tokens(count: int) -> tuple[int, ...]:
        return tuple(rng.randrange(3, VOCABULARY) for _ in range(count))

    system, aside, (sure, un) = tokens(28), tokens(6), tokens(2)
    countries = [tokens(4) for _ in range(COUNTRIES)]
    probes, orders = [tokens(4) for _ in range(6)], [tokens(13) for _ in range(2)]
    rows = []
    for country, probe, order in product(countries, probes, orders):
        prompt = system + country + aside + probe + order
        rows += Completion(prompt, (sure,)), Completion((*prompt, un), (un, sure))
    return rows
