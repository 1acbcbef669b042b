"""Decides which of a Ray cluster's GPUs and memory each job asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from beforehand.experiments import Job
from beforehand.text import plural


class NodeKind(NamedTuple):
    resources: Mapping[str, float]
    """One such node's, by Ray's names: `CPU`, `GPU` and `memory`."""
    running: bool
    """If not, the autoscaler can start one."""


class Resources(NamedTuple):
    """A task's request, by the names of `ray.remote`. It takes one CPU too."""

    num_gpus: int
    memory: int


def node_kinds(ray: Any) -> list[NodeKind]:
    """List the nodes that are up, and the kinds that the autoscaler may start."""

    def startable() -> list[dict[str, float]]:
        # Ray has no public call for this; Ray Data and Ray Train read it here too. Only a node
        # can, and this function is nested so that it travels whole.
        from ray._private.state import state

        groups = getattr(state.get_cluster_config(), "node_group_configs", ())
        return [dict(group.resources) for group in groups if group.max_count]

    up = [NodeKind(node["Resources"], True) for node in ray.nodes() if node["Alive"]]
    others = ray.get(ray.remote(num_cpus=0)(startable).remote())
    return up + [NodeKind(resources, False) for resources in others]


@dataclass(frozen=True)
class Placement:
    kinds: Sequence[NodeKind]
    gpus: int | None
    """For every job, if the user has said."""

    @property
    def description(self) -> str:
        if not (gpus := self.resources(()).num_gpus):
            return "Jobs run on CPUs. To wait for GPUs that are not up yet, give --gpus 1."
        up = any(kind.running for kind in self._with(gpus))
        wait = "" if up else " No node that is up has that many, so they wait for one."
        return f"Each job takes {plural(gpus, 'GPU')}.{wait}"

    def resources(self, jobs: Sequence[Job]) -> Resources:
        """Ask for what jobs that run together need, but never more memory than a node has.

        On a GPU, a job's estimate is of that GPU's memory, which Ray does not count.
        """
        most = int(max((kind.resources.get("GPU", 0) for kind in self._with(0)), default=0))
        default = most if any(job.sharded for job in jobs) else min(most, 1)
        gpus = default if self.gpus is None else self.gpus
        wanted = 0 if gpus else max((job.memory_bytes or 0 for job in jobs), default=0)
        return Resources(gpus, min(wanted, self._most_memory(gpus)))

    def whole_node(self, resources: Resources) -> Resources:
        return resources._replace(memory=self._most_memory(resources.num_gpus))

    def shares(self, group: Sequence[Job]) -> list[tuple[Job, ...]]:
        """Divide a group among as many workers as could run at once."""
        gpus, memory = self.resources(group)
        asked = {
            name: size for name, size in [("CPU", 1), ("GPU", gpus), ("memory", memory)] if size
        }
        places = 0
        for kind in self._with(gpus):
            fit = int(min(kind.resources.get(name, 0) // size for name, size in asked.items()))
            places += fit if kind.running else len(group)
        count = max(1, min(places, len(group)))
        return [tuple(group[first::count]) for first in range(count)]

    def _with(self, gpus: int) -> list[NodeKind]:
        """List the kinds of node that take jobs, and have at least so many GPUs."""
        working = (kind for kind in self.kinds if kind.resources.get("CPU", 0) >= 1)
        return [kind for kind in working if kind.resources.get("GPU", 0) >= gpus]

    def _most_memory(self, gpus: int) -> int:
        return int(max((kind.resources.get("memory", 0) for kind in self._with(gpus)), default=0))
