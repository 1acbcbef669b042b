"""A linear probe (Alain and Bengio 2016), which reads an item's label from the model's activations.

It is a logistic regression on the residual stream at the prompt's last token. It is cross-fitted:
each item is predicted by a fit that saw no item of its unit.

In ordinary cross-validation any two folds train each other, so their errors are correlated
(Bengio and Grandvalet 2004), and a label that is pure noise is confirmed as decodable two or three
times too often. Here a fold learns only from the next two of the five, which never learn from it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pydantic import Field

from beforehand.contract.sections import Column
from beforehand.digests import digest_json
from beforehand.errors import Refusal
from beforehand.experiments.parts.conversations import Conversation, Item, fill
from beforehand.experiments.parts.protocols import Ability, Measured, Probe, Subject
from beforehand.experiments.parts.settings import WithBlanks

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from beforehand.stats.design import Floats

_FOLDS = 5


class DecodeProbe(Probe):
    usage = 'decode: "{label}"'
    divisible = False

    decode: WithBlanks
    """The label, which has two values among the items."""
    depth: float = Field(default=0.6, gt=0, le=1)

    @property
    def needs(self) -> list[Ability]:
        return [Ability.ACTIVATIONS, *super().needs]

    @property
    def columns(self) -> dict[str, Column]:
        return {"log_odds": Column(kind="number"), "correct": Column(kind="boolean")}

    def conversations(self, name: str, item: Item) -> list[Conversation]:
        return [Conversation(name, item, self.filled(item.fields))]

    def measure(self, subject: Subject, asked: Sequence[Conversation]) -> Iterator[Measured]:
        import numpy as np

        labels = [fill(self.decode, each.item.fields).strip().casefold() for each in asked]
        if len(values := sorted(set(labels))) != 2:
            raise Refusal(f"{self.decode} must have two values, and it has {len(values):,}")
        signs = np.where(np.equal(labels, values[1]), 1.0, -1.0)
        folds = np.array(folds_of([each.item.unit for each in asked], labels))
        splits = [(folds == fold, trains(folds, fold)) for fold in set(folds)]
        if any(len(set(signs[seen])) < 2 for _, seen in splits):
            raise Refusal(f"each value of {self.decode} must occur in more units; add items")
        (residuals,) = subject.residuals(asked, self.depth).values()
        features, log_odds = residuals.double().numpy(), np.zeros(len(asked))
        for held, seen in splits:
            log_odds[held] = signs[held] * _predicted(features[seen], signs[seen], features[held])
        for each, own in zip(asked, log_odds.round(4).tolist(), strict=True):
            yield each, {"log_odds": own, "correct": own > 0}


def folds_of(units: Sequence[str], labels: Sequence[str]) -> list[int]:
    """Deal the units out in a fixed random order, label by label, so that the folds are alike."""
    held = defaultdict(set)
    for unit, label in zip(units, labels, strict=True):
        held[unit].add(label)
    order = sorted(held, key=lambda unit: (sorted(held[unit]), digest_json(["fold", unit])))
    folds = {unit: place % _FOLDS for place, unit in enumerate(order)}
    return [folds[unit] for unit in units]


def trains(folds: NDArray[np.int_], fold: int) -> NDArray[np.bool_]:
    """Mark the items from which a fold's probe learns."""
    ahead = (folds - fold) % _FOLDS
    return (ahead > 0) & (ahead <= _FOLDS // 2)


def _predicted(features: Floats, signs: Floats, others: Floats) -> Floats:
    """Fit on standardised features, with a ridge of ½‖w‖², and give other rows' log-odds."""
    import numpy as np
    from scipy.optimize import minimize
    from scipy.special import expit

    centre, spread = features.mean(0), features.std(0)
    spread[spread == 0] = 1
    scaled = (features - centre) / spread

    def penalised_loss(fit: Floats) -> tuple[float, Floats]:
        weights, margins = fit[1:], signs * (scaled @ fit[1:] + fit[0])
        slopes = -signs * expit(-margins)
        loss = np.logaddexp(0, -margins).sum() + weights @ weights / 2
        return loss, np.r_[slopes.sum(), slopes @ scaled + weights]

    start, limits = np.zeros(1 + len(centre)), {"ftol": 1e-13, "gtol": 1e-7}
    fit = minimize(penalised_loss, start, jac=True, method="L-BFGS-B", options=limits).x
    predicted: Floats = (others - centre) / spread @ fit[1:] + fit[0]
    return predicted
