"""Estimates the tokens, memory and time of a model experiment's jobs, without loading weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from beforehand.experiments.experiment import Job
from beforehand.experiments.parts.procedure import Procedure, Workload
from beforehand.lm.costs import Cost, Costs
from beforehand.lm.outline import outline
from beforehand.lm.source import ModelSource


def with_estimates(procedure: Procedure, jobs: Sequence[Job]) -> Iterator[Job]:
    """Yield each job with its estimates. Every reply is taken to be of full length."""

    @cache
    def costs_of(source: ModelSource) -> Costs:
        return Costs(outline(source).network, procedure.precision, procedure.memory)

    @cache
    def asking(costs: Costs, workload: Workload) -> tuple[Cost, Cost]:
        replies = costs.generating(workload.generated, workload.max_tokens)
        return costs.scoring(workload.scored), replies

    for job in jobs:
        if source := procedure.source(job):
            costs, chat = costs_of(source), outline(source).chat
            trainings = procedure.trainings(job, chat)
            cost = costs.total(
                *(costs.training(each.steps, each.recipe.rank) for each in trainings),
                *asking(costs, procedure.workload(job, chat)),
            )
            job = replace(
                job, tokens=cost.tokens, memory_bytes=cost.memory_bytes, seconds=cost.seconds
            )
        yield job
