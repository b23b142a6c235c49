"""A state-value critic: its weights, and what it is shown."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparring.experience.decisions import Decisions
from sparring.ops import mlp
from sparring.ops.arrays import Floats
from sparring.policies import normalizer
from sparring.policies.network import Network
from sparring.policies.torch_view import Rows


class Critic:
    def __init__(self, network: Network, state_size: int, rng: np.random.Generator) -> None:
        """With a `state_size` it is central, and sees the state beside the agent's own observation."""
        self.model = network.critic(state_size)
        self.weights: Floats = self.model.initial_weights(1.0, rng)
        self._statistics = normalizer.empty(state_size)

    def rows(self, batch: Decisions) -> Rows:
        """Its inputs. A state declares no bounds, so it is always standardised, and goes where memory does."""
        if batch.states is None:
            return batch.rows
        normalizer.update(self._statistics, batch.states, np.ones(len(batch.states), np.int64))
        centre, scale = normalizer.scaling(self._statistics, np.ones(1, np.float32))
        states = ((batch.states - centre) * scale).clip(-mlp.CLIP, mlp.CLIP)
        return batch.rows._replace(memory=np.concatenate([batch.rows.memory, states], axis=1))

    def state(self) -> dict[str, Any]:
        """All but the weights, which their optimiser saves."""
        return {"statistics": self._statistics}

    def restore(self, state: dict[str, Any]) -> None:
        self._statistics[...] = state["statistics"]
