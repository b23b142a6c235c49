"""Working out what each learner's next job is given: its current options, its context and its device."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from sparring.errors import ConfigError
from sparring.experiment.experiment import Experiment
from sparring.lazy import torch
from sparring.learners.contract import LearnerContext
from sparring.methods.roster import Roster
from sparring.options import Component, Schedule
from sparring.policies import placement
from sparring.policies.network_policy import NetworkPolicy
from sparring.population.snapshots import Snapshots
from sparring.runtimes.contract import Runtime
from sparring.training.plateau_scheduler import PlateauScheduler


@dataclasses.dataclass(frozen=True)
class LearnerConfigurator:
    """A read-only view of the driver's state. The driver makes one whenever it is needed."""

    experiment: Experiment
    runtime: Runtime
    roster: Roster
    plateaus: PlateauScheduler
    snapshots: Snapshots
    anchors: Mapping[str, str]
    #: Returns the steps that a learner will train between restarts. They are infinite until that is known.
    budget_of: Callable[[str], float]

    def component(self, learner: str) -> Component:
        """Return the learner's class and options, with the method's tuning, and its schedules and plateaus fitted."""
        component = self.roster.component(learner)
        options = component.options.model_copy(update=self.plateaus.values(learner, component.options))
        if math.isfinite(steps := self.budget_of(learner)):
            options = options.for_length(math.ceil(steps))
        return dataclasses.replace(component, options=options)

    def context(self, learner: str) -> LearnerContext:
        team = self.roster.teams[learner]
        anchor = self.snapshots[self.anchors[team]] if team in self.anchors else None
        assert anchor is None or isinstance(anchor, NetworkPolicy)
        return dataclasses.replace(self.experiment.training[team].context, anchor=anchor)

    def device(self, learner: str) -> str:
        if (device := self.experiment.config.settings.device) != "auto":
            return device
        # A small network learns faster on the CPU.
        is_large = any(placement.is_large(network.model) for network in self.roster.policies[learner].networks)
        return "cuda" if is_large and self.runtime.gpus else "cpu"

    def gpus_for(self, learners: Sequence[str]) -> float:
        """Return how many GPUs these learners' job worker asks for, so that all workers fit and are spread evenly."""
        if not (on_gpu := [name for name in learners if self.device(name) == "cuda"]):
            return 0
        workers = min(self.runtime.capacity, math.ceil(len(self.roster.teams) / len(learners)))
        replicas = max(getattr(self.roster.component(name).options, "replicas", 1) for name in on_gpu)
        gpus = max(1, self.runtime.gpus)
        if gpus >= workers:
            return min(replicas, gpus // workers)
        # A share is rounded down, so that those on one GPU never add up to more than 1.
        return math.floor(1000 / math.ceil(workers / gpus)) / 1000

    def ended_schedules(self, learner: str, steps: int) -> Iterator[tuple[str, float]]:
        """Yield the settings key and the final value of each of the user's schedules that is over after `steps`."""
        if learner in self.roster.imitated:
            return
        team = self.roster.teams[learner]
        team_options = getattr(self.experiment.config.teams.get(team), "learner", None) or ()
        for name, value in self.roster.component(learner).options:
            if isinstance(value, Schedule) and value.steps and value.steps <= steps:
                yield f"teams.{team}.learner.{name}" if name in team_options else f"learner.{name}", value.end


def lacks_device(runtime: Runtime, device: str) -> bool:
    return (device == "cuda" and not runtime.gpus) or (device == "mps" and not torch.backends.mps.is_available())


def require_device(runtime: Runtime, device: str) -> None:
    if lacks_device(runtime, device):
        on_cluster = runtime.cluster_connector() is not None
        where = "the cluster has no such GPU" if on_cluster else "torch finds no such GPU on this machine"
        raise ConfigError(f"'device' is {device}, but {where}. Use device=auto or device=cpu.")
