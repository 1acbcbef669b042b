"""LoRA training and probe scoring with the models loaded, against Transformers and PEFT."""

import tempfile
import timeit
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from peft import PeftModel

from beforehand.experiments.implant.prompts import probe
from beforehand.lm.adapter import Adapter
from beforehand.lm.batches import packed_tokens
from beforehand.lm.chat import encode
from beforehand.lm.engine import Engine
from beforehand.lm.linear import Projection
from beforehand.lm.settings import Memory
from beforehand.lm.source import pin
from beforehand.lm.training import TrainingRun, train
from benchmarks import lora_peer
from benchmarks.harness import PEER, SAME_KERNEL, Race, near, race
from benchmarks.study import TOY, Fixture

SIZES = {"135M": (3, 2, 72), "1.7B": (1, 1, 12)}
"""For each model: the adapters trained, the steps of each, and the prompts scored."""


def races() -> Iterator[Race]:
    fixture = Fixture(TOY)
    for size, (adapters, steps, prompts) in SIZES.items():
        name = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
        base = lora_peer.load(name)
        engine = Engine.load(pin(name, Path()), "float32", Memory())
        result, adapter = training(fixture, engine, base, adapters, steps)
        yield replace(result, work=f"{result.work}, {size}")
        result = scoring(fixture, engine, base, adapter, prompts, harness=size == "135M")
        yield replace(result, work=f"{result.work}, {size}")


def training(fixture: Fixture, engine: Engine, base, adapters: int, count: int):
    recipe, trained = fixture.settings.training, []
    arms = [replace(fixture.variants[0], arm=arm) for arm in "ABC"[:adapters]]
    jobs = {seed: fixture.steps(arm)[:count] for seed, arm in enumerate(arms)}

    def ours(*, together):
        runs = [
            TrainingRun(Adapter.new(engine.model, recipe, seed), steps, recipe, "training")
            for seed, steps in jobs.items()
        ]
        trained[:] = [runs[0].adapter]
        return train(engine, runs) if together else [train(engine, [run])[0] for run in runs]

    def theirs(network):
        found = []
        for seed, steps in jobs.items():
            model, losses = lora_peer.train(network, steps, fixture.rates(count), seed)
            model.unload()
            found.append(losses)
        return found

    peers = {name: partial(theirs, network) for name, network in _peers(base).items()}
    if adapters > 1:
        assert engine.pays_to_share(list(jobs.values()))
        peers["Beforehand, one adapter at a time"] = partial(ours, together=False)
    result = race(
        f"LoRA training, {adapters} × {count} steps of {recipe.batch} examples",
        target=None,
        product=partial(ours, together=True),
        peers=peers,
        agree=partial(near, tolerance=1e-3, what="each step's loss"),
    )
    batches = [step.rows for steps in jobs.values() for step in steps]
    return with_share(result, base, batches, products=2), trained[0]


def scoring(fixture: Fixture, engine: Engine, base, adapter: Adapter, count: int, *, harness: bool):
    """The peers are handed a model with the adapter merged. The product applies it in its time."""
    with tempfile.TemporaryDirectory() as folder:
        adapter.save(Path(folder))
        merged = PeftModel.from_pretrained(base, folder).merge_and_unload()
    wording, chat = fixture.settings.wording, fixture.chat
    asked = [
        question
        for item in fixture.items.items
        for name in wording.probes
        for question in probe(wording, name, item.country)
    ][:count]
    rows = [row for pair in encode(chat, asked, None) for row in pair]
    peers = {name: partial(lora_peer.score, each, rows) for name, each in _peers(merged).items()}
    if harness:
        peers["lm-evaluation-harness"] = _harness(merged, chat, asked)

    def agree(*sides):
        return near(*(np.subtract(each[::2], each[1::2]) for each in sides), 1e-3, "log-odds")

    result = race(
        f"Probe scoring, {len(asked)} prompts",
        target=None,
        product=partial(engine.score, rows, "scoring", adapter),
        peers=peers,
        agree=agree,
    )
    return with_share(result, merged, [rows], products=1)


def _peers(network):
    """The network as it is, and a twin with the same weights that multiplies as we do."""
    return {PEER: network, SAME_KERNEL: lora_peer.with_the_kernel(lora_peer.twin(network))}


def _harness(network, chat, asked):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    harness = HFLM(network, tokenizer=chat.tokenizer, batch_size=lora_peer.BATCH, device="cpu")
    requests = [
        Instance("loglikelihood", {}, (chat.prompt(question.text), answer), 0)
        for question in asked
        for answer in question.answers
    ]
    return lambda: [score for score, _ in harness.loglikelihood(requests, disable_tqdm=True)]


def with_share(result: Race, network, batches, *, products: int) -> Race:
    """Add the share of the machine's best rate that went into the frozen weights' products.

    Each weight costs two operations a token in each product: forwards, and in training backwards.
    """
    body = sum(weight.numel() for weight in network.model.layers.parameters())
    operations = 0
    for rows in batches:
        read = {c[: len(c) - back] for c, answer in rows for back in range(len(answer))}
        head = len(read) * network.lm_head.weight.numel()
        operations += 2 * products * (body * packed_tokens(rows) + head)
    x, layer = torch.randn(1024, 1024), torch.nn.Linear(1024, 1024, bias=False)
    with torch.no_grad():
        ours, default = (
            2 * 1024**3 / min(timeit.repeat(partial(multiply, x), number=1, repeat=30))
            for multiply in (Projection([layer.requires_grad_(False)], roomy=True), layer)
        )
    notes = {
        "our kernel, GFLOP/s": round(ours / 1e9),
        "torch's default kernel, GFLOP/s": round(default / 1e9),
        "share of the best rate": round(operations / result.median() / max(ours, default), 2),
        "tokens computed": sum(map(packed_tokens, batches)),
        "tokens in the prompts and answers": sum(map(lora_peer.tokens, batches)),
    }
    return replace(result, notes=notes)
