"""Puts a probe to a subject, turn by turn, and measures its answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from beforehand.experiments.evaluate.conversations import Conversation
from beforehand.experiments.evaluate.matching import matched
from beforehand.experiments.evaluate.settings import Probe
from beforehand.experiments.evaluate.subjects import ClaudeModel, OpenModel, Reply
from beforehand.experiments.parts.choices import choice_measures


def with_samples(probe: Probe, asked: Sequence[Conversation]) -> list[Conversation]:
    return [replace(each, sample=n) for n in range(1, probe.samples + 1) for each in asked]


def answers(
    subject: OpenModel | ClaudeModel, name: str, probe: Probe, written: Sequence[Conversation]
) -> Iterator[tuple[Conversation, dict[str, Any]]]:
    """Yield the measures of each item and sample, with a conversation that gave them."""
    asked = with_samples(probe, written)
    while open_ := [place for place, each in enumerate(asked) if each.gap]:
        replies = subject.reply(name, probe, [asked[place] for place in open_])
        for place, reply in zip(open_, replies, strict=True):
            asked[place] = asked[place].answered(_cut(reply, probe).text)

    if probe.choices:
        assert isinstance(subject, OpenModel)
        scored = zip(asked, subject.score(asked), strict=True)
        for _, orders in groupby(scored, lambda each: (each[0].item.id, each[0].sample)):
            conversations, scores = zip(*orders, strict=True)
            measures = choice_measures(*scores)._asdict()
            yield conversations[0], measures | {"prompt": conversations[0].text}
        return
    for each, whole in zip(asked, subject.reply(name, probe, asked), strict=True):
        text, tokens, finished = _cut(whole, probe)
        score = matched(text, each.matches, probe.score) if probe.score and each.matches else None
        said = {"prompt": each.text, "transcript": text, "tokens": tokens, "finished": finished}
        yield each, said | {"score": score}


def _cut(reply: Reply, probe: Probe) -> Reply:
    if not (ends := [reply.text.index(stop) for stop in probe.stop if stop in reply.text]):
        return reply
    return reply._replace(text=reply.text[: min(ends)].strip(), finished=True)
