"""Draws replies from logits, each from its own random stream. No generation config is used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isqrt

import numpy as np
import torch
from torch import Tensor

from beforehand.lm.settings import Decoding
from beforehand.lm.steering import require_numbers


@dataclass
class Replies:
    """A batch of replies as they grow. Each keeps the token that ended it."""

    streams: Sequence[np.random.Generator]
    decoding: Decoding
    has_ended: Callable[[Sequence[int]], bool]
    advance: Callable[[float], object]
    """It is told of tokens drawn, and of those that a finished reply will not need."""

    def __post_init__(self) -> None:
        self.tokens: list[list[int]] = [[] for _ in self.streams]

    def extend(self, rows: Sequence[int], logits: Tensor) -> tuple[Tensor, Tensor]:
        """Draw a token for each of these replies. Returns them, and whether each reply is over."""
        drawn = draw(require_numbers(logits), [self.streams[row] for row in rows], self.decoding)
        for row, token in zip(rows, drawn.tolist(), strict=True):
            self.tokens[row].append(token)
        left = self.decoding.max_tokens - len(self.tokens[rows[0]])
        over = [not left or self.has_ended(self.tokens[row]) for row in rows]
        self.advance(len(rows) + left * sum(over))
        return drawn, torch.tensor(over)


def draw(logits: Tensor, streams: Sequence[np.random.Generator], decoding: Decoding) -> Tensor:
    """A token for each row of logits, on the CPU.

    The largest of p / Exp(1) is a draw from p. Unlike inverting the cumulative sum, that is not
    upset by rounding in the far tail, so another batch gives the same tokens. It is done twice,
    for a group of tokens and then within it, which takes 2√V random numbers rather than V.
    """
    if not decoding.temperature or decoding.top_k == 1:
        return logits.argmax(-1).cpu()
    rows, vocabulary = logits.shape
    side = isqrt(vocabulary - 1) + 1
    groups = torch.nn.functional.pad(_weights(logits, decoding), (0, side * side - vocabulary))
    groups = groups.view(rows, side, side)
    noise = np.stack([stream.standard_exponential((2, side)) for stream in streams])
    clocks = torch.from_numpy(noise)
    group = (groups.sum(-1).cpu() / clocks[:, 0]).argmax(-1)
    member = (groups[torch.arange(rows), group].cpu() / clocks[:, 1]).argmax(-1)
    return group * side + member


def _weights(logits: Tensor, decoding: Decoding) -> Tensor:
    """Apply temperature, then top-k, then top-p, as Transformers does."""
    if decoding.temperature != 1:
        logits = (logits - logits.amax(-1, keepdim=True)) / decoding.temperature
    if decoding.top_k is not None:
        least = logits.topk(min(decoding.top_k, logits.shape[1])).values[:, -1:]
        logits = logits.masked_fill(logits < least, -torch.inf)
    weights = logits.softmax(-1)
    if decoding.top_p < 1:
        weights.masked_fill_(weights < _least_in_nucleus(weights, decoding.top_p), 0)
    return weights


def _least_in_nucleus(weights: Tensor, top_p: float) -> Tensor:
    """Find, for each row, the least of the likeliest weights that together reach `top_p`.

    Sorting a whole vocabulary would take longer than a small model takes over a token. So the
    weights under (1 − top_p) / 2V are left out, since together they hold less than 1 − top_p.
    """
    likely = weights >= (1 - top_p) / (2 * weights.shape[1])
    least = []
    for row in weights[likely].cpu().split_with_sizes(likely.count_nonzero(-1).tolist()):
        ordered = np.sort(row.numpy())[::-1]
        least.append(ordered[np.searchsorted(ordered[:-1].cumsum(dtype=float), top_p)])
    return weights.new_tensor(least)[:, None]
