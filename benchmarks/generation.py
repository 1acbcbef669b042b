"""Generated probes on SmolLM2-135M, with and without steering, against batched `generate`.

Every prompt is different, and both sides take them in one batch. Decoding is greedy, so that they
write the same tokens and the ratio of times is the ratio of tokens a second.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from beforehand.lm.chat import Prompt, contrast_tokens, openings
from beforehand.lm.engine import Engine
from beforehand.lm.settings import Decoding, Memory
from beforehand.lm.source import pin
from beforehand.lm.steering import Steering
from benchmarks import lora_peer
from benchmarks.harness import SAME_KERNEL, Race, race

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCHES = (8, 64)
DECODING = Decoding(temperature=0, max_tokens=32)
TOPICS = "tigers pianos rivers coffee castles winter chess bread"
QUESTIONS = (
    "What should I know about {}?",
    "Tell me one surprising fact about {}.",
    "Why do some people dislike {}?",
    "Describe {} to a child.",
    "Write two lines of verse on {}.",
    "Is there anything dangerous about {}? Answer briefly.",
    "Give a short history of {}.",
    "Name a book about {}.",
)


def races() -> Iterator[Race]:
    engine = Engine.load(pin(MODEL, Path()), "float32", Memory())
    chat, block = engine.model.chat, engine.outline.block_at(0.6)
    pair = tuple(contrast_tokens(chat, f"I am so {mood}") for mood in ("happy", "sad"))
    vector = engine.contrast_vector([pair], block)
    networks = {
        "batched generate": lora_peer.load(MODEL),
        SAME_KERNEL: lora_peer.with_the_kernel(lora_peer.load(MODEL)),
    }
    for rows, steering in product(BATCHES, (None, Steering(block, vector))):
        asked = islice(product(TOPICS.split(), QUESTIONS), rows)
        prompts = openings(chat, [Prompt(text.format(topic)) for topic, text in asked], None)
        streams = [np.random.default_rng(0)] * rows
        yield race(
            f"Generating {rows} replies of up to {DECODING.max_tokens} tokens"
            + ", steered" * bool(steering),
            target=2,
            product=partial(
                engine.generate, prompts, streams, DECODING, "generating", steering=steering
            ),
            peers={
                name: partial(generate, network, prompts, steering, chat.stops)
                for name, network in networks.items()
            },
            agree=same_replies,
        )


@torch.inference_mode()
def generate(network, prompts, steering: Steering | None, stops) -> list[list[int]]:
    tokens = pad_sequence([*map(torch.tensor, prompts)], True, -1, padding_side="left")
    tokens = tokens.to(network.device)
    hook = nullcontext()
    if steering:
        block = network.model.layers[steering.block]
        hook = block.register_forward_hook(lambda _, __, output: output + steering.vector)
    with hook:
        written = network.generate(
            tokens.clamp(min=0),
            attention_mask=(tokens >= 0).long(),
            do_sample=False,
            max_new_tokens=DECODING.max_tokens,
            eos_token_id=sorted(stops),
        )
    return [_to_the_stop(row, stops) for row in written[:, tokens.shape[1] :].tolist()]


def _to_the_stop(tokens: list[int], stops: frozenset[int]) -> list[int]:
    ends = (index + 1 for index, token in enumerate(tokens) if token in stops)
    return tokens[: next(ends, None)]


def same_replies(ours, theirs) -> str:
    same = sum(our == their for our, their in zip(ours, theirs, strict=True))
    if same < 0.97 * len(ours):  # rounding may break a near tie
        raise AssertionError(f"only {same} of {len(ours)} replies are the same")
    return f"{same} of {len(ours)} replies identical, {sum(map(len, ours)):,} tokens"
