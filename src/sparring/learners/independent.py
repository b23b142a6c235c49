"""What independent learners share: each network learns from its own agents' decisions alone."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.experience.decisions import Decisions
from sparring.learners.contract import Experience, Learner, mean_report
from sparring.ops.dice import seed_of
from sparring.policies import normalizer
from sparring.policies.network import Network
from sparring.policies.policy import NetworkPolicy


class Trainer(Protocol):
    """Trains one network of a policy."""

    def learn(self, batch: Decisions, options: Any, rng: np.random.Generator) -> Mapping[str, float]: ...
    def restart(self) -> None: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...


class Independent(Learner):
    def __init__(self, options: Any, policy: NetworkPolicy, seed: int, spec: EnvSpec) -> None:
        super().__init__(options, policy, seed, spec)
        rng = np.random.default_rng(seed_of(seed, "trainers"))
        self.trainers = [self.make_trainer(network, rng) for network in self.policy.networks]
        self._batches = 0

    @abstractmethod
    def make_trainer(self, network: Network, rng: np.random.Generator) -> Trainer: ...

    def learn(self, experience: Experience) -> Mapping[str, float]:
        rng = np.random.default_rng(seed_of(self.seed, "batch", self._batches))
        reports = []
        for network, trainer in zip(self.policy.networks, self.trainers, strict=True):
            if batch := experience.decisions(network, self.supports.state):
                reports.append(trainer.learn(batch, self.options.at(self.steps), rng))
                # Only now, so that the update saw the observations as the acting policy did.
                if network.statistics is not None and batch.real.any():
                    counts = np.bincount(batch.seen[batch.real], minlength=len(batch.rows.observations))
                    normalizer.update(network.statistics, batch.rows.observations, counts)
        self.steps += experience.trajectory.steps
        self._batches += 1
        self.policy = dataclasses.replace(self.policy, version=self.policy.version + 1)
        return mean_report(reports)

    def restart(self, policy: NetworkPolicy) -> None:
        for network, given, trainer in zip(self.policy.networks, policy.networks, self.trainers, strict=True):
            network.weights[:] = given.weights
            if network.statistics is not None:
                network.statistics[:] = given.statistics
            trainer.restart()
        self.steps = 0

    def state(self) -> dict[str, Any]:
        return {"steps": self.steps, "batches": self._batches, "trainers": [t.state() for t in self.trainers]}

    def restore(self, state: dict[str, Any]) -> None:
        self.steps, self._batches = state["steps"], state["batches"]
        for trainer, saved in zip(self.trainers, state["trainers"], strict=True):
            trainer.restore(saved)
