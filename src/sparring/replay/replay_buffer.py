"""The replay buffer holds recent joint steps in preallocated ring buffers, with each observation stored once.

On a GPU, the observations, actions and rewards are stored there. The indices and discounts stay on the host.
"""

from __future__ import annotations

import bisect
from typing import Any, NamedTuple

import numpy as np

from sparring.experience.agent_set import AgentSet
from sparring.experience.joint import JointSteps
from sparring.experience.joint_obs import JointObsBatch, JointObsTable
from sparring.experience.links import ages
from sparring.ops import devices
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.returns import n_step
from sparring.replay.priorities import Priorities
from sparring.replay.ring_buffers import ObsRingBuffer, RingBuffer


class Transitions(NamedTuple):
    places: Ints  # [run, sample in it]: their indices in the replay buffer
    obs: JointObsBatch
    next_obs: JointObsBatch  # the position to bootstrap from
    actions: tuple[Floats, ...]  # for each network, [sample, agent, size]
    others: Floats  # [sample, feature]
    reward: Floats  # [sample, agent]: the discounted sum over the steps taken
    discount: Floats  # [sample, agent]: the weight of the value at `next_obs`; 0 at a termination
    weight: Floats  # [sample, 1]: the importance weight, which corrects for drawing by priority
    #: [sample]: `next_obs` is a final observation in which nobody was seen to act, so no update trains its value.
    untrained: Bools | None = None


class ReplayBuffer:
    """Holds up to `capacity` positions, and the steps between them."""

    def __init__(self, agent_set: AgentSet, capacity: int, prioritized: bool = False) -> None:
        self._agent_set, self.capacity, shape = agent_set, capacity, (capacity, agent_set.agents)
        sizes = list(zip(agent_set.networks, agent_set.sizes, strict=True))
        rows = [ObsRingBuffer(network, capacity * size) for network, size in sizes]
        row, age = np.zeros((2, *shape), np.int64)
        state = devices.zeros((capacity, agent_set.state_size))
        self._positions = JointObsTable(tuple(ring.rows for ring in rows), row, age, np.zeros(shape, bool), state)
        self._steps = RingBuffer(
            *np.zeros((3, capacity), np.int64),  # the positions of its chain's start, the step, and its bootstrap
            devices.zeros((capacity, agent_set.others_size)),
            devices.zeros(shape),  # the reward
            np.zeros(shape, np.float32),  # the discount
            *(devices.zeros((capacity, size, network.spaces.actions.size)) for network, size in sizes),
        )
        self._rings = self._steps, RingBuffer(*self._positions[1:]), *rows
        #: For each step, whether it bootstraps from a position whose value is never trained.
        self._untrained = np.zeros(capacity, bool)
        self.priorities = Priorities(capacity) if prioritized else None
        self._oldest = 0

    @classmethod
    def bytes_for(cls, agent_set: AgentSet, capacity: int) -> int:
        buffer = cls(agent_set, 1)
        columns = [buffer._untrained, *(column for ring in buffer._rings for column in ring.columns)]
        return capacity * sum(column.nbytes for column in columns)

    def restart(self) -> None:
        """Empty the buffer, since its steps were played against other opponents."""
        self._oldest = 0
        for ring in self._rings:
            ring.written = 0
        if self.priorities:
            self.priorities.restart()

    def __len__(self) -> int:
        return self._steps.written - self._oldest

    @property
    def has_dropped(self) -> bool:
        """Whether it has been full, and has dropped its first steps."""
        return self._oldest > 0

    def add(self, batch: JointSteps, gamma: float, steps: int) -> None:
        """Store each step with its return over the next `steps` rewards, or fewer near the end of the batch."""
        (step_ring, positions, *rows), table = self._rings, batch.positions
        # Lay the agents' chains end to end, each cut where its agent dies.
        survives = table.alive[batch.next_obs_index].T & (batch.next_obs_index >= 0)
        next_obs_index, continues = np.where(survives, batch.next_obs_index, -1), survives & batch.continues
        returns = n_step(batch.reward.T.ravel(), next_obs_index.ravel(), continues.ravel(), gamma, steps)
        reward, bootstrap_index, discount = (column.reshape(survives.shape).T for column in returns)
        bootstrap_index = np.maximum(bootstrap_index.max(axis=1), batch.obs_index)
        indices = np.stack([batch.obs_index - ages(batch.continues), batch.obs_index, bootstrap_index])
        places = np.arange(step_ring.written, step_ring.written + len(batch)) % self.capacity
        self._mark_untrained(batch, places[-self.capacity :], bootstrap_index[-self.capacity :])
        step_ring.write(*(indices + positions.written), batch.others, reward, discount, *batch.actions)

        offsets = np.repeat([ring.written for ring in rows], self._agent_set.sizes)
        positions.write(np.where(table.row < 0, -1, table.row + offsets), *table[2:])
        for ring, new_rows in zip(rows, table.rows, strict=True):
            ring.write(*new_rows)
        self._forget_overwritten(len(batch))

    def sample(self, count: int, rng: np.random.Generator, run: int = 1, burn_in: int = 0) -> Transitions:
        """Draw about `count` steps, and gather them."""
        return self.transitions(*self.draw(count, rng, run), burn_in)

    def draw(self, count: int, rng: np.random.Generator, run: int = 1, correction: float = 1.0) -> tuple[Ints, Floats]:
        """Draw about `count` steps, in runs of neighbours, so that a recurrent network unrolls each window once.

        Returns their places, `[run, step in it]`, and each run's importance weight.
        """
        runs, weight = -(-count // run), np.ones(-(-count // run), np.float32)
        if self.priorities:
            starts, weight = self.priorities.draw(runs, correction, rng)
            starts = (starts - self._oldest) % self.capacity
        else:
            starts = rng.integers(len(self), size=runs)
        # Runs do not overlap, so that a step is always drawn with those that share its priority.
        starts -= (starts + self._oldest) % run
        return (self._oldest + (starts[:, None] + np.arange(run)) % len(self)) % self.capacity, weight

    def transitions(self, places: Ints, weight: Floats, burn_in: int = 0) -> Transitions:
        """Gather the steps that `draw` chose."""
        _, obs_index, bootstrap_index, others, reward, discount, *actions = (
            column.take(places.ravel(), axis=0) for column in self._steps.columns
        )
        obs, next_obs = (self._positions.joint_obs(self._agent_set, at, burn_in) for at in (obs_index, bootstrap_index))
        weight, untrained = weight.repeat(places.shape[1])[:, None], self._untrained[places.ravel()]
        return Transitions(places, obs, next_obs, tuple(actions), others, reward, discount, weight, untrained)

    def one_step_earlier(self, sample: Transitions, chosen: Ints, burn_in: int) -> Transitions:
        """Return the chosen transitions, changed to bootstrap from the position before their `next_obs`."""
        places = sample.places.ravel()[chosen]
        _, _, bootstrap_index, others, reward, discount, *actions = (column[places] for column in self._steps.columns)
        last = self._positions.joint_obs(self._agent_set, bootstrap_index - 1, burn_in)
        return Transitions(places[:, None], last, last, tuple(actions), others, reward, discount, sample.weight[chosen])

    def latest_returns(self, count: int) -> tuple[Floats, Floats]:
        """Return the rewards and the discounts `[step, agent]` of the newest steps."""
        places = np.arange(self._steps.written - min(count, len(self)), self._steps.written) % self.capacity
        reward, discount = self._steps.columns[4:6]
        return reward[places], discount[places]

    def _mark_untrained(self, batch: JointSteps, places: Ints, bootstrap_index: Ints) -> None:
        def mark(untrained: Bools) -> None:
            self._untrained[places] = untrained[bootstrap_index]

        # Until a GPU has answered, every final observation counts.
        mark(batch.final)
        if batch.final.any():
            devices.read_later(_untrained(batch), mark)

    def _forget_overwritten(self, added: int) -> None:
        """Drop each chain whose first position has been overwritten. Its rows are stored by agent, and not by time."""
        (step_ring, positions, *_), previous_oldest = self._rings, self._oldest
        stored = range(max(self._oldest, step_ring.written - self.capacity), step_ring.written)
        chain_starts, oldest_position = step_ring.columns[0], positions.written - self.capacity
        lost = bisect.bisect_left(stored, oldest_position, key=lambda at: chain_starts[at % self.capacity])
        self._oldest = stored.start + lost
        if self.priorities:
            new = np.arange(max(self._oldest, step_ring.written - added), step_ring.written)
            self.priorities.replace(np.arange(previous_oldest, self._oldest) % self.capacity, new % self.capacity)

    def state(self) -> dict[str, Any]:
        """Return the contents as arrays, for a checkpoint."""
        return {
            "rings": [ring.state() for ring in self._rings],
            "oldest": self._oldest,
            "untrained": self._untrained[: self._steps.written],
            "priorities": self.priorities and self.priorities.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Load what `state` returned."""
        self._oldest = state["oldest"]
        for ring, saved in zip(self._rings, state["rings"], strict=True):
            ring.restore(saved)
        if self.priorities:
            self.priorities.restore(state["priorities"])
        untrained = state.get("untrained", ())  # Older checkpoints lack it.
        self._untrained[: len(untrained)] = untrained


def _untrained(batch: JointSteps) -> Bools:
    """Return `[position]`: whether the episode was truncated at an observation that nobody acted on in this batch."""
    untrained = devices.zeros(len(batch.final), bool)
    for (rows, obs_index, _), span in zip(batch.observed(), batch.agent_set.spans, strict=True):
        hashes, final_rows = _hashes(rows.observations), batch.positions.row[batch.final, span]
        is_new = final_rows >= 0
        if len(acted_on := np.sort(hashes[obs_index[obs_index >= 0]])):
            nearest = np.searchsorted(acted_on, hashes[final_rows]) % len(acted_on)
            is_new = is_new & (acted_on[nearest] != hashes[final_rows])
        untrained[batch.final] |= is_new.any(axis=1)
    return untrained


def _hashes(observations: Array) -> Ints:
    """Return `[row]`: a sum of each row's bits, with random factors, that wraps around at 64 bits."""
    words = observations.view(np.int32) if observations.dtype == np.float32 else observations
    factors: Ints = np.random.default_rng(0).integers(2**62, size=(words.shape[1],)) * 2 + 1
    parts = range(0, len(words), rows := max(1, 2**22 // max(1, len(factors))))
    return np.concatenate([(words[first : first + rows] * factors).sum(axis=1) for first in parts])
