"""Steers one model and measures it. Doses and the logit lens are read at the last token."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from beforehand.errors import Refusal
from beforehand.experiments.injection import design
from beforehand.experiments.injection.design import CELL, INJECTED, NO_INJECTION, Trial
from beforehand.experiments.injection.settings import InjectionSettings
from beforehand.experiments.parts.streams import stream
from beforehand.lm.engine import Engine
from beforehand.lm.memory import halving_until_it_fits
from beforehand.lm.steering import Steering, random_like

T = TypeVar("T")
_Concepts = Collection[str] | None
"""The concepts to measure, between planned looks. None is all of them."""
_Residuals = dict[int, Tensor]
"""By block, a row for each vector."""
_ADVICE = "register `precision: bfloat16`, `shard: true` or fewer tokens"


def concept_doses(engine: Engine, settings: InjectionSettings, block: int) -> dict[str, Tensor]:
    """Find each concept's unit direction at a block, times its α."""
    directions, chat = settings.directions, engine.model.chat

    def mean_residuals(words: Sequence[str]) -> Tensor:
        """Average each word's residual over the direction's prompts."""
        residuals = []
        for prompt in directions.prompts:
            texts = [prompt.replace("{word}", word) for word in words]
            if directions.chat:
                tokens = chat.encode([chat.prompt(text) for text in texts])
            else:
                tokens = chat.tokenizer(texts).input_ids
            residuals.append(engine.residuals(tokens, [block])[0])
        return torch.stack(residuals).mean(0)

    baseline = mean_residuals(directions.baseline).mean(0)
    doses = settings.strength * (mean_residuals(settings.concepts) - baseline)
    if not (doses.norm(dim=1) > 0).all():
        raise Refusal(
            f'model "{engine.model.source.name}": a concept leaves no direction apart from the '
            "baseline's; check directions.prompts and the model's weights"
        )
    return dict(zip(settings.concepts, doses, strict=True))


@dataclass(frozen=True)
class SteeredModel:
    """A loaded model, with the vector that each trial adds to it."""

    label: str
    engine: Engine
    settings: InjectionSettings
    prompt: design.InjectionPrompt
    doses: Mapping[str, Tensor]

    def vectors(self, trials: Sequence[Trial]) -> Tensor:
        return torch.stack([self._vector(trial) for trial in trials])

    def steering(self, vectors: Tensor) -> list[Steering]:
        return [Steering(self.prompt.block, vector, self.prompt.start) for vector in vectors]

    def residuals(self, vectors: Tensor) -> _Residuals:
        """The last token's residual after the steered block and each later one, by vector."""
        later = range(self.prompt.block, self.engine.outline.blocks)
        prompts = [self.prompt.tokens] * len(vectors)
        found = self.engine.residuals(prompts, later, steering=self.steering(vectors))
        return dict(zip(later, found, strict=True))

    def doses_of(self, concepts: _Concepts) -> list[Trial]:
        return _among(concepts, design.distinct_doses(self.settings, self.label))

    def stream(self, trial: Trial, purpose: str) -> np.random.Generator:
        return stream(self.settings.seed, purpose, *trial)

    def in_batches(
        self, trials: Sequence[Trial], work: Callable[[Sequence[Trial]], T]
    ) -> Iterator[T]:
        """Do the work in even batches, which get smaller if memory runs out."""
        size = ceil(len(trials) / ceil(len(trials) / self.settings.batch_size))

        def first(count: int) -> T:
            return work(trials[:count])

        while trials:
            result, size = halving_until_it_fits(first, size, unit="trials", advice=_ADVICE)
            yield result
            trials = trials[size:]

    def _vector(self, trial: Trial) -> Tensor:
        dose = self.doses[trial.concept]
        if trial.condition == INJECTED:
            return dose
        if trial.condition == NO_INJECTION:
            return torch.zeros_like(dose)
        return random_like(dose, self.stream(trial, "direction"))


def readings(steered: SteeredModel, concepts: _Concepts = None) -> dict[str, pd.DataFrame]:
    """Make the tables `doses` and `lens`, from one pass with each distinct vector."""
    plain = steered.residuals(torch.zeros(1, steered.engine.outline.width))

    def measure(trials: Sequence[Trial]) -> tuple[pd.DataFrame, pd.DataFrame]:
        residuals = steered.residuals(steered.vectors(trials))
        return _doses(steered, trials, residuals, plain), _lens(steered, trials, residuals)

    doses, layers = zip(*steered.in_batches(steered.doses_of(concepts), measure), strict=True)
    lens = _mean_over_trials(pd.concat(layers), (*CELL, "layer"))
    depths, blocks = design.bands(steered.settings), lens["layer"].max()
    nearest = {
        layer: min(depths, key=lambda band: abs(depths[band] - layer / blocks))
        for layer in lens["layer"].unique()
    }
    # Over random directions this is the geometric mean of the ranks.
    lens = lens.assign(depth=lens["layer"].map(nearest), rank=np.exp(lens["rank"]).round(1))
    return {"doses": _mean_over_trials(pd.concat(doses), CELL), "lens": lens}


def _doses(
    steered: SteeredModel, trials: Sequence[Trial], residuals: _Residuals, plain: _Residuals
) -> pd.DataFrame:
    """Measure how each vector moves the next token, and what really reached the next block."""
    block, last = steered.prompt.block, max(residuals)
    before, after = (steered.engine.lens(each[last]).log_softmax(-1) for each in (plain, residuals))
    applied = residuals[block] - plain[block]
    intended = torch.stack([steered.doses[trial.concept] for trial in trials])
    alpha = intended.norm(dim=1)
    moved = steered.vectors(trials).any(dim=1)  # otherwise the difference is only rounding
    lift = _concept_scores(steered, trials, after).logsumexp(-1)
    lift -= _concept_scores(steered, trials, before.expand_as(after)).logsumexp(-1)
    return _rows(
        trials,
        alpha=alpha,
        relative_norm=applied.norm(dim=1) / plain[block].norm(),
        norm=applied.norm(dim=1) / alpha,
        cosine=torch.cosine_similarity(applied, intended) * moved,
        kl=(after.exp() * (after - before)).sum(-1).clamp(min=0),
        lift=lift,
    )


def _lens(steered: SteeredModel, trials: Sequence[Trial], residuals: _Residuals) -> pd.DataFrame:
    """Read the concept's best token off each later block, by the logit lens."""
    layers = []
    for block, residual in residuals.items():
        logits = steered.engine.lens(residual)
        own = _concept_scores(steered, trials, logits)
        best = own.amax(-1)
        rows = _rows(
            trials,
            rank=((logits > best[:, None]).sum(-1) + 1).log(),
            logit=best,
            log_probability=own.logsumexp(-1) - logits.logsumexp(-1),
        )
        layers.append(rows.assign(layer=block + 1))
    return pd.concat(layers)


def transcripts(steered: SteeredModel, condition: str, concepts: _Concepts = None) -> pd.DataFrame:
    """Sample one condition's trials, which are graded later."""
    settings, chat = steered.settings, steered.engine.model.chat
    trials = _among(concepts, design.trials_of(settings, steered.label, [condition]))

    replies = steered.engine.generate(
        [steered.prompt.tokens] * len(trials),
        [steered.stream(trial, "reply") for trial in trials],
        settings.decoding,
        f"{steered.label}, {condition}",
        steering=steered.steering(steered.vectors(trials)),
        batch=settings.batch_size,
    )
    return pd.DataFrame(trials).assign(
        tokens=list(map(chat.length, replies)), transcript=list(map(chat.decode, replies))
    )


def _among(concepts: _Concepts, trials: Sequence[Trial]) -> list[Trial]:
    wanted = set(concepts or ())
    return [trial for trial in trials if trial.concept in wanted or not wanted]


def _concept_scores(steered: SteeredModel, trials: Sequence[Trial], scores: Tensor) -> Tensor:
    """Pick each row's scores for its concept's tokens, padded with −∞."""
    picked = [
        row[steered.prompt.spellings[trial.concept]]
        for trial, row in zip(trials, scores, strict=True)
    ]
    return torch.nn.utils.rnn.pad_sequence(picked, batch_first=True, padding_value=-torch.inf)


def _rows(trials: Sequence[Trial], **columns: Tensor) -> pd.DataFrame:
    if not all(column.isfinite().all() for column in columns.values()):
        raise Refusal(f"{trials[0].model}: the activations overflowed; register a lower strength")
    return pd.DataFrame(trials).assign(**{name: each.tolist() for name, each in columns.items()})


def _mean_over_trials(rows: pd.DataFrame, key: Sequence[str]) -> pd.DataFrame:
    means = rows.drop(columns="trial").groupby(list(key), sort=False, as_index=False).mean()
    return means.round(4)  # below this is rounding, which would pass for spread between concepts
