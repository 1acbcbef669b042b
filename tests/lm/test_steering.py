from unittest.mock import DEFAULT, Mock

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from accelerate import dispatch_model
from transformers import TopPLogitsWarper

from beforehand.errors import Refusal
from beforehand.lm.batches import TrainingStep
from beforehand.lm.engine import Engine
from beforehand.lm.outline import decoder_blocks
from beforehand.lm.sampling import _weights, draw
from beforehand.lm.settings import Decoding, Memory
from beforehand.lm.source import pin
from beforehand.lm.steering import Steering, random_like
from tests.lm.by_hand import ByHand
from tests.lm.plain import branching_rows, disturbed, loaded, scores_one_by_one, stock
from tests.lm.tiny import ARCHITECTURES, OTHER_ARCHITECTURES

TOKENS = [17, 301, 45, 45, 220, 98, 7, 133]
VECTORS = torch.randn(3, 32, generator=torch.Generator().manual_seed(0))[[0, 1, 0, 2]] * 3
NEAR = {"rtol": 1e-4, "atol": 1e-4}
PROMPTS = [TOKENS, TOKENS[:3], [*TOKENS[:5], 9], TOKENS]
STILL = {"rope_type": "default", "rope_theta": 1e30}  # only the first pair of a head rotates
GREEDY = Decoding(temperature=0, max_tokens=6)


def stopping_often(model):
    vars(model.chat)["stops"] = frozenset(range(0, 384, 7))
    return model


@pytest.fixture(scope="module", params=ARCHITECTURES)
def pair(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return Engine(stopping_often(loaded(folder, request.param)), Memory(tokens=24)), ByHand(folder)


def streams(seeds):
    return [np.random.default_rng(seed) for seed in seeds]


def each(vectors, block=1, start=0):
    return [Steering(block, vector, start) for vector in vectors]


@pytest.mark.parametrize(("block", "start"), [(0, 0), (1, 3), (2, 7), (2, 0)])
def test_steered_residuals_and_their_lens_equal_those_computed_by_hand(pair, block, start):
    engine, by_hand = pair
    found = engine.residuals([TOKENS] * 4, range(3), steering=each(VECTORS, block, start))
    for row, vector in enumerate(VECTORS):
        expected = by_hand.outputs(TOKENS, block, vector.numpy(), start)
        for residual, output in zip(found, expected, strict=True):
            np.testing.assert_allclose(residual[row], output[-1], **NEAR)
            lens = engine.lens(residual)[row]
            np.testing.assert_allclose(lens, by_hand.logits(output[-1]), **NEAR)


def test_a_contrast_vector_is_the_mean_difference_at_the_last_token(pair):
    engine, by_hand = pair
    pairs = [(TOKENS, TOKENS[:3]), ([4], [5, 6])]
    gaps = [by_hand.outputs(a)[1][-1] - by_hand.outputs(b)[1][-1] for a, b in pairs]
    np.testing.assert_allclose(engine.contrast_vector(pairs, 1), np.mean(gaps, 0), **NEAR)


def test_a_random_control_has_the_vectors_length_and_a_direction_of_its_own():
    controls = torch.stack([random_like(VECTORS[0], stream) for stream in streams(range(50))])
    np.testing.assert_allclose(controls.norm(dim=1), VECTORS[0].norm(), rtol=1e-5)
    assert controls.mean(0).norm() < 0.25 * VECTORS[0].norm()


@pytest.mark.parametrize("block", [0, 2])
def test_steered_scores_equal_those_computed_by_hand(pair, block):
    engine, by_hand = pair
    rows, expected = branching_rows(2, count=8), []
    for context, answer in rows:
        logits = by_hand.logits(by_hand.outputs(context, block, VECTORS[0].numpy())[-1])
        scores = torch.tensor(logits[-len(answer) :]).log_softmax(-1)
        expected.append(scores[range(len(answer)), answer].sum())
    found = engine.score(rows, "", steering=Steering(block, VECTORS[0]))
    np.testing.assert_allclose(found, expected, **NEAR)


@pytest.mark.parametrize(
    ("prompts", "start"), [([TOKENS] * 8, 0), ([TOKENS] * 8, 7), (PROMPTS * 2, 2), ([TOKENS], 0)]
)
def test_greedy_replies_equal_those_computed_by_hand_as_rows_finish(pair, prompts, start):
    engine, by_hand = pair
    vectors, expected = torch.cat([VECTORS, -VECTORS])[: len(prompts)], []
    for prompt, vector in zip(prompts, vectors, strict=True):
        reply = []
        while len(reply) < 12 and not engine.model.chat.stops.intersection(reply):
            last = by_hand.outputs(prompt + reply, 1, vector.numpy(), start)[-1][-1]
            reply.append(int(by_hand.logits(last).argmax()))
        expected.append(reply)
    assert len({len(reply) for reply in expected}) > (len(prompts) > 1)
    greedy, steering = Decoding(top_k=1, max_tokens=12), each(vectors, 1, start)
    assert engine.generate(prompts, streams(range(8)), greedy, "", None, steering) == expected


def test_a_reply_does_not_depend_on_its_batch(pair):
    together, alone = (
        pair[0].generate(PROMPTS, streams(range(4)), Decoding(max_tokens=20), "", batch=batch)
        for batch in (4, 1)
    )
    assert together == alone
    assert together[0] != together[3]  # one prompt, two streams


def test_a_reply_ends_as_soon_as_it_holds_a_stop_text(tmp_path):
    engine, decoding = Engine(loaded(tmp_path), Memory()), Decoding(top_k=1, max_tokens=30)
    (whole,), decode = (
        engine.generate([TOKENS], streams([0]), decoding, ""),
        engine.model.chat.decode,
    )
    letter = next(filter(str.isalpha, decode(whole)[3:].encode("ascii", "ignore").decode()))
    (cut,) = engine.generate([TOKENS], streams([0]), decoding, "", stop=["never", letter])
    assert cut == whole[: len(cut)] != whole
    assert (letter in decode(cut), letter in decode(cut[:-1])) == (True, False)


def assert_steered_as_by_a_plain_hook(engine):
    """Compare scores, replies and the lens, under an adapter, with whole passes of one row."""
    adapter, steering = disturbed(engine.model), Steering(1, VECTORS[0] / 3)
    network, rows = stock(engine.model, adapter), branching_rows(3, count=6)
    block = decoder_blocks(network.get_base_model())[1]
    block.register_forward_hook(lambda _, __, output: output + steering.vector)

    @torch.no_grad()
    def logits(tokens):
        return network(torch.tensor([tokens])).logits[0, -1]

    expected = [[] for _ in PROMPTS]
    for prompt, reply in zip(PROMPTS, expected, strict=True):
        while len(reply) < GREEDY.max_tokens and not engine.model.chat.stops.intersection(reply):
            reply.append(int(logits(prompt + reply).argmax()))
    assert engine.generate(PROMPTS, streams(range(4)), GREEDY, "", adapter, steering) == expected
    scores = engine.score(rows, "", adapter, steering)
    assert scores == pytest.approx(scores_one_by_one(network, rows), abs=1e-3)
    (last,) = engine.residuals(PROMPTS, [2], adapter, steering)
    np.testing.assert_allclose(engine.lens(last), torch.stack([*map(logits, PROMPTS)]), atol=1e-3)


@pytest.mark.parametrize("architecture", OTHER_ARCHITECTURES)
def test_other_architectures_are_steered_through_their_own_pass(tmp_path, architecture):
    model = loaded(tmp_path, architecture, **OTHER_ARCHITECTURES[architecture])
    model.network.generation_config.update(repetition_penalty=9.0, eos_token_id=[*range(99)])
    assert_steered_as_by_a_plain_hook(Engine(stopping_often(model), Memory()))


@pytest.mark.parametrize("architecture", ["qwen2", "gemma2"])
def test_a_model_under_accelerates_hooks_is_steered_and_trained(tmp_path, architecture):
    model = stopping_often(loaded(tmp_path, architecture))
    parts = [f"model.layers.{index}" for index in range(3)]
    parts += ["model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"]
    dispatch_model(model.network, dict.fromkeys(parts, "cpu"), force_hooks=True)
    assert all(hasattr(block, "_hf_hook") for block in model.network.model.layers)
    engine = Engine(model, Memory())
    assert engine.packed == (architecture == "qwen2")
    assert_steered_as_by_a_plain_hook(engine)
    stack = engine.stack([disturbed(model)])
    engine.backward(stack, [TrainingStep(branching_rows(0))])
    assert stack.parameters(0)[0].grad.abs().min() > 0


def test_large_keys_are_attended_to_in_float32_under_bfloat16(tmp_path):
    """Qwen2.5's keys have biases in the hundreds, so that q·k is a small part of a large sum."""
    network = stock(loaded(tmp_path, "qwen2", rope_parameters=STILL)).bfloat16()
    for block in network.model.layers:
        block.self_attn.k_proj.bias.data.view(2, 2, 4)[..., 1:] = 300
    network.save_pretrained(tmp_path)
    narrow, wide = (
        Engine.load(pin(str(tmp_path), tmp_path), precision, Memory())
        for precision in ("bfloat16", "float32")
    )
    seen = []
    for engine in (narrow, wide):
        replies = Mock(decoding=Decoding(max_tokens=4))
        replies.extend.return_value = torch.tensor([5] * 4), torch.tensor([False] * 4)
        replies.extend.side_effect = [DEFAULT] * 3 + [(None, torch.tensor([True] * 4))]
        with torch.no_grad():
            engine._pass.generate([*map(tuple, PROMPTS)], replies, 99)
        seen.append(replies.extend.call_args.args[1])
    assert (seen[0] - seen[1]).norm() < 0.03 * seen[1].norm()


def test_a_strength_that_overflows_is_refused(pair):
    with pytest.raises(Refusal, match="lower strength"):
        pair[0].generate([TOKENS], streams([0]), GREEDY, "", None, Steering(0, VECTORS[0] * 1e39))
    with pytest.raises(Refusal, match="lower strength"):
        pair[0].score(branching_rows(0), "", None, Steering(0, VECTORS[0] * 1e39))


@pytest.mark.parametrize(
    ("decoding", "weights"),
    [
        (Decoding(), [8, 4, 1, 0, 2, 5]),
        (Decoding(temperature=0.5), [64, 16, 1, 0, 4, 25]),
        (Decoding(top_k=2), [8, 0, 0, 0, 0, 5]),
        (Decoding(top_p=0.7), [8, 4, 0, 0, 0, 5]),
    ],
)
def test_tokens_are_drawn_as_often_as_the_decoding_says(decoding, weights):
    logits = torch.tensor([8.0, 4, 1, 0, 2, 5]).log().expand(20_000, -1)
    counts = draw(logits, streams([0]) * 20_000, decoding).bincount(minlength=6).numpy()
    expected = 20_000 * np.array(weights) / sum(weights)
    assert (abs(counts - expected) <= 4 * np.sqrt(expected)).all()


@pytest.mark.parametrize("top_p", [1e-6, 0.3, 0.9, 0.99])
def test_top_p_keeps_the_tokens_that_transformers_keeps(top_p):
    logits = 3 * torch.randn(20, 500, generator=torch.Generator().manual_seed(0))
    expected = TopPLogitsWarper(top_p)(None, logits).isfinite()
    assert torch.equal(_weights(logits, Decoding(top_p=top_p)) > 0, expected)
