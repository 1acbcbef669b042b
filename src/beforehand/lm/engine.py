"""Scores, samples, steers and differentiates a model, by the fastest exact way for it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import zip_longest
from math import ceil
from typing import Self, TypeVar

import numpy as np
import torch
from pydantic import JsonValue
from torch import Tensor

from beforehand.lm.adapter import Adapter
from beforehand.lm.batches import TrainingStep, micro_batches
from beforehand.lm.chat import Completion
from beforehand.lm.costs import Costs
from beforehand.lm.forward import Tokens
from beforehand.lm.linear import wide_products
from beforehand.lm.loading import LanguageModel, load
from beforehand.lm.lora import AdapterStack
from beforehand.lm.memory import halving_until_it_fits
from beforehand.lm.objectives.objective import LossPart, Objective
from beforehand.lm.objectives.sft import Supervised
from beforehand.lm.outline import outline
from beforehand.lm.packed import PackedPass
from beforehand.lm.plain import PlainPass
from beforehand.lm.sampling import Replies
from beforehand.lm.self_test import fastest_sound_pass
from beforehand.lm.settings import Decoding, Memory
from beforehand.lm.source import ModelSource, Precision
from beforehand.lm.steering import Steerings, marked, require_numbers
from beforehand.progress import note, progress

_T = TypeVar("_T")

_ADVICE = "register `precision: bfloat16`, checkpointing or sharding, or use a larger device"


class Engine:
    """A loaded model. Every method takes its adapter and steering, and leaves neither behind."""

    def __init__(self, model: LanguageModel, memory: Memory) -> None:
        self.model = model
        self.outline = outline(model.source)
        self._costs = Costs(model.network, model.precision, memory)
        self._tokens = memory.tokens
        (self._pass, self.failures), _ = halving_until_it_fits(
            lambda _: fastest_sound_pass(model, checkpointing=memory.checkpointing),
            size=1,  # the test cannot be made smaller
            unit="tests",
            advice=_ADVICE,
        )
        self.packed = isinstance(self._pass, PackedPass)
        for name, cause in self.failures:
            note(f"{model.source.name}: the {name} pass failed its test on this device: {cause}")
        if isinstance(self._pass, PlainPass):
            note("Falling back on the plain computation of Transformers, which is slower.")
        elif not self.packed:
            note(f"{model.source.name}: rows will be padded, since packing is not exact for it.")

    @classmethod
    def load(cls, source: ModelSource, precision: Precision, memory: Memory) -> Self:
        return cls(load(source, precision, shard=memory.shard), memory)

    def provenance(self) -> dict[str, JsonValue]:
        failed: dict[str, JsonValue] = dict(self.failures)
        test: JsonValue = {"failed": failed} if failed else "passed"
        return self.model.provenance() | {"packing": self._pass.name, "self-test": test}

    def score(
        self,
        rows: Sequence[Completion],
        label: str,
        adapter: Adapter | None = None,
        steering: Steerings = None,
    ) -> list[float]:
        """The log-probability of each row's whole answer."""
        return [float(each.sum()) for each in self._by_token(rows, label, adapter, steering)]

    def surprisals(self, texts: Sequence[Sequence[int]], label: str) -> list[list[float]]:
        """For each text, −log p of its tokens after the first."""
        rows = [Completion(tuple(text[:-1]), tuple(text[1:])) for text in texts if len(text) > 1]
        found = iter(self._by_token(rows, label, None, None))
        return [(-next(found)).tolist() if len(text) > 1 else [] for text in texts]

    def residuals(
        self,
        prompts: Sequence[Sequence[int]],
        blocks: Sequence[int],
        adapter: Adapter | None = None,
        steering: Steerings = None,
    ) -> Tensor:
        """[blocks, prompts, width]: each block's output at the last token, after any steering."""
        self.outline.require_steerable()
        with self._inferring(prompts, adapter, steering) as rows:
            found = self._in_passes(
                rows, lambda group: self._pass.residuals([rows[i] for i in group], blocks).unbind(1)
            )
        return torch.stack(found, 1)

    def before_answers(self, rows: Sequence[Completion], adapter: Adapter | None) -> list[Tensor]:
        """For each row, the last block's output before each token of its answer, on the CPU."""

        def read(group: Sequence[int]) -> Sequence[Tensor]:
            batch = [rows[index] for index in group]
            outputs = self._pass.before_answers(batch).cpu()
            return outputs.split_with_sizes([len(row.answer) for row in batch])

        self.outline.require_steerable()
        with self._inferring([row.context for row in rows], adapter, None) as contexts:
            return self._in_passes(contexts, read)

    def contrast_vector(
        self,
        pairs: Sequence[tuple[Sequence[int], Sequence[int]]],
        block: int,
        adapter: Adapter | None = None,
    ) -> Tensor:
        """The mean of the first side's residual less the second's (Rimsky et al. 2024)."""
        sides = self.residuals([side for pair in pairs for side in pair], [block], adapter)[0]
        return (sides[::2] - sides[1::2]).mean(0)

    @torch.no_grad()
    def lens(self, residuals: Tensor) -> Tensor:
        """The logit lens: the logits if these [rows, width] were the last block's output."""
        return self._pass.lens(residuals).cpu()

    def generate(
        self,
        prompts: Sequence[Sequence[int]],
        streams: Sequence[np.random.Generator],
        decoding: Decoding,
        label: str,
        adapter: Adapter | None = None,
        steering: Steerings = None,
        batch: int = 128,
        stop: Sequence[str] = (),
    ) -> list[list[int]]:
        """Sample a reply to each prompt from its own stream, whatever else is in its batch.

        A reply also ends as soon as it holds one of the texts in `stop`.
        """
        found: dict[int, list[int]] = {}
        has_ended = partial(self.model.chat.has_ended, stop=stop)

        def next_batch(size: int) -> None:
            group = waiting[: ceil(len(waiting) / ceil(len(waiting) / size))]  # even batches
            fresh = [deepcopy(streams[index]) for index in group]  # in case memory runs out
            replies = Replies(fresh, decoding, has_ended, advance)
            self._pass.generate([rows[index] for index in group], replies, self._tokens)
            found.update(zip(group, replies.tokens, strict=True))

        with (
            self._inferring(prompts, adapter, steering, decoding.max_tokens - 1) as rows,
            progress(label, len(rows) * decoding.max_tokens) as advance,
        ):
            order = sorted(range(len(rows)), key=lambda index: (len(rows[index]), rows[index]))
            batch = min(batch, self._costs.replies_at_once(rows, decoding.max_tokens))
            while waiting := order[len(found) :]:
                _, batch = halving_until_it_fits(next_batch, batch, unit="replies", advice=_ADVICE)
        return [found[index] for index in range(len(prompts))]

    def runs_at_once(self, steps: Sequence[TrainingStep]) -> int:
        """How many adapters, with steps like these, have room in one pass."""
        return self._costs.runs_at_once(steps) if self.packed else 1

    def pays_to_share(self, runs: Sequence[Sequence[TrainingStep]]) -> bool:
        """Whether runs with these steps are trained sooner in shared passes than one by one."""
        return self.packed and self._costs.pays_to_share(runs)

    def stack(self, adapters: Sequence[Adapter]) -> AdapterStack:
        """Copy adapters to the model's devices, for `backward`."""
        return self._pass.stack(adapters, training=True)

    def backward(
        self,
        stack: AdapterStack,
        steps: Sequence[TrainingStep],
        objectives: Sequence[Objective] | None = None,
    ) -> list[float]:
        """Set each adapter's gradient of its step's loss, and return those losses.

        Each step has its own objective, which by default is supervised fine-tuning.
        """
        self._require_room([row.context for step in steps for row in step.rows])
        work = list(zip(objectives or [Supervised()] * len(steps), steps, strict=True))
        usual = ceil(self._costs.training_tokens / len(steps))

        def accumulate(tokens: int) -> Tensor:
            stack.zero_gradients()
            losses, share = torch.zeros(len(steps)), ceil(tokens / len(steps))
            grouped = partial(micro_batches, tokens=share, packed=self.packed, usual=usual)
            passes = [objective.parts(step, grouped) for objective, step in work]
            for parts in zip_longest(*passes, fillvalue=LossPart([], torch.sum)):
                sizes = [sum(len(row.answer) for row in part.rows) for part in parts]
                predicted = self._pass.predictions(batches := [part.rows for part in parts])
                scores = list(predicted.of_answers(batches).cpu().split(sizes))
                for index, places in enumerate(predicted.places.split(sizes)):
                    if anchors := parts[index].anchors:
                        scores[index] = self._divergences(anchors, predicted.distributions[places])
                added = torch.stack(
                    [part.loss(own) for part, own in zip(parts, scores, strict=True)]
                )
                added.sum().backward()
                losses += added.detach()
            return losses

        with self._pass.changed(stack, None):
            return self._within_memory(accumulate).tolist()

    def _divergences(self, anchors: Sequence[Tensor], now: Tensor) -> Tensor:
        """Give each token's KL(start ‖ now), from the start's last residuals."""
        with torch.no_grad():
            start = self._pass.lens(torch.cat([*anchors])).log_softmax(-1)
        return (start.exp() * (start - now)).sum(-1).cpu()

    def _by_token(
        self, rows: Sequence[Completion], label: str, adapter: Adapter | None, steering: Steerings
    ) -> list[Tensor]:
        def score(group: Sequence[int]) -> Sequence[Tensor]:
            batch = [Completion(contexts[index], rows[index].answer) for index in group]
            scores = require_numbers(self._pass.log_probabilities([batch]).cpu())
            return scores.split_with_sizes([len(row.answer) for row in batch])

        with self._inferring([row.context for row in rows], adapter, steering) as contexts:
            return self._in_passes(contexts, score, label, delay=0)

    @contextmanager
    def _inferring(
        self,
        rows: Sequence[Sequence[int]],
        adapter: Adapter | None,
        steering: Steerings,
        more: int = 0,
    ) -> Iterator[Tokens]:
        """Put on an adapter and steering. Yields the rows with their steered tokens marked."""
        self._require_room(rows, more)
        if steering:
            self.outline.require_steerable()
        tokens, additions = marked(rows, steering)
        stack = self._pass.stack([adapter], training=False) if adapter else None
        with torch.inference_mode(), self._pass.changed(stack, additions):
            yield tokens

    def _in_passes(
        self,
        rows: Tokens,
        work: Callable[[list[int]], Sequence[_T]],
        label: str = "Reading activations",
        delay: float = 3,
    ) -> list[_T]:
        """Collect a result for each row, from groups that fit in memory, by wide products."""
        found: dict[int, _T] = {}

        def do_the_rest(tokens: int) -> None:
            waiting = [index for index in range(len(rows)) if index not in found]
            for places in micro_batches([rows[i] for i in waiting], tokens, packed=self.packed):
                group = [waiting[place] for place in places]
                found.update(zip(group, work(group), strict=True))
                advance(len(group))

        with wide_products(), progress(label, len(rows), delay) as advance:
            self._within_memory(do_the_rest)
        return [found[index] for index in range(len(rows))]

    def _require_room(self, rows: Sequence[Sequence[int]], more: int = 0) -> None:
        what = "a prompt with its reply" if more else "a prompt"
        self.outline.require_room(max(map(len, rows), default=0) + more, what)

    def _within_memory(self, work: Callable[[int], _T]) -> _T:
        result, self._tokens = halving_until_it_fits(
            work, self._tokens, unit="tokens", advice=_ADVICE
        )
        return result
