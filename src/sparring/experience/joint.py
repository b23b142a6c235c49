"""The view of a trajectory as joint steps of an `AgentSet`: one for each moment at which any of its agents acts.

A step's reward is all that came before the next step, and discounting is per step. A team's steps go on to the end of
the game, whoever dies. An agent alone has a step for each of its decisions.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sparring.experience.agent_set import AgentSet
from sparring.experience.decisions import Decisions, ObsIndices
from sparring.experience.joint_obs import JointObsBatch, JointObsTable
from sparring.experience.links import Links, ages, in_order, link
from sparring.experience.trajectory import Trajectory
from sparring.ops.arrays import Bools, Floats, Ints
from sparring.ops.downsample import shrunk
from sparring.policies.torch_view import ObsBatch


@dataclass(frozen=True)
class JointSteps:
    """A batch of joint steps.

    A position is the agents' joint observation at one moment, and a chain is a run of consecutive steps of one episode.
    The steps of a chain are stored in order, and so are its positions.
    """

    agent_set: AgentSet
    positions: JointObsTable
    obs_index: Ints  # [step]: the position that it was made in
    next_obs_index: Ints  # [step]: the position that came next, or -1 if the episode terminated
    continues: Bools  # [step]: the next step here was made in `next_obs_index`
    actions: tuple[Floats, ...]  # for each network, [step, agent, size]; zero where the agent did not act
    others: Floats  # [step, feature]: what the other teams did, if the agent set sees them
    log_prob: Floats  # [step, agent]
    reward: Floats  # [step, agent]
    final: Bools  # [position]: a time limit cut the episode there

    def __len__(self) -> int:
        return len(self.obs_index)

    def joint_obs(self, steps: Ints | slice | None = None) -> JointObsBatch:
        """Return the positions in which these steps were made, or by default every position."""
        at = np.arange(len(self.positions.row)) if steps is None else self.obs_index[steps]
        return self.positions.joint_obs(self.agent_set, at)

    def observed(self) -> list[ObsIndices]:
        obs_index, next_obs_index = self.positions.row[self.obs_index], self.positions.row[self.next_obs_index]
        next_obs_index[self.next_obs_index < 0] = -1
        spans = zip(self.positions.rows, self.agent_set.spans, strict=True)
        return [ObsIndices(rows, obs_index[:, span], next_obs_index[:, span]) for rows, span in spans]

    def decisions(self, network: int) -> tuple[Decisions, tuple[Ints, Ints]]:
        """Return one network's decisions, without rewards or next observations, and the step and agent of each."""
        span = self.agent_set.spans[network]
        row = self.positions.row[self.obs_index, span]
        step, agent = np.nonzero(row >= 0)
        order = np.argsort(row[step, agent])
        step, agent = step[order], agent[order]
        obs_index, where = row[step, agent], (step, agent + span.start)
        continues = np.roll(self.positions.age[self.obs_index[step], where[1]] > 0, -1)
        count = len(obs_index)
        batch = Decisions(
            rows=self.positions.rows[network],
            obs_index=obs_index,
            next_obs_index=np.full(count, -1),
            continues=continues,
            action=self.actions[network][step, agent],
            log_prob=self.log_prob[where],
            version=np.zeros(count, np.int64),
            reward=np.zeros(count, np.float32),
            valid=np.ones(count, bool),
        )
        return batch, where


def joint_steps(trajectory: Trajectory, policy: str, agent_set: AgentSet, team_reward: bool) -> JointSteps:
    """Return the joint steps that `policy` played. The arrays are copies.

    With `team_reward`, every agent gets the team's mean reward, and its value goes on after it dies.
    """
    frames, num_slots = trajectory.frames, len(trajectory.spec.agents)
    side_of, agent_of = np.zeros((2, num_slots), np.int64)
    side_of[agent_set.slots], agent_of[agent_set.slots] = np.indices(agent_set.slots.shape)
    # The slots of a team that is valued jointly all decide at the same moments, so any one's links are the team's.
    all_links = link(trajectory, trajectory.credit(), policy, agent_set.slots.ravel())
    by_agent = np.argsort(agent_of[all_links.place % num_slots], kind="stable").reshape(agent_set.agents, -1)
    links = Links._make(column[by_agent[0]] for column in all_links)
    # A team of which nobody is left when time runs out has nothing more to earn.
    if agent_set.agents > 1:
        truncated = np.flatnonzero(links.truncated)
        team_slots = agent_set.slots[side_of[links.place[truncated] % num_slots]]
        ends = (links.next_place[truncated] // num_slots * num_slots)[:, None] + team_slots
        links.next_place[truncated[~frames.truncated.take(ends).any(axis=1)]] = -1
    obs_index, next_obs_index, first, final = in_order(links)

    side = side_of[first % num_slots]
    places = (first - first % num_slots)[:, None] + agent_set.slots[side]  # [position, agent]
    present = np.where(final[:, None], frames.truncated.take(places), frames.acting.take(places))
    alive = present | (trajectory.living().take(places) & ~final[:, None])
    if trajectory.spec.turn_based:
        # A time limit cuts everyone off at once, though only one would have moved. Only the first is kept.
        present[final] &= present[final].cumsum(axis=1) == 1
    begins = np.zeros(len(first), bool)
    begins[obs_index[ages(links.continues) == 0]] = True
    layout = _Layout(trajectory, agent_set, places, final, present, np.cumsum(begins), np.cumsum(~alive, axis=0))

    is_tail = np.ones(len(first), bool)
    is_tail[obs_index] = False
    rows = tuple(layout.rows(network, side, is_tail) for network in range(len(agent_set.networks)))
    state = _states(trajectory, agent_set, first, final, side)
    reward = np.ascontiguousarray(all_links.reward[by_agent.T])
    if team_reward or agent_set.agents == 1:
        reward[:], alive = reward.mean(axis=1, keepdims=True), np.ones_like(alive)
    table, acted_at = JointObsTable(rows, layout.row, layout.age, alive, state), places[obs_index]
    actions = tuple(_actions(trajectory, acted_at[:, span], agent_set.slots[0, span.start]) for span in agent_set.spans)
    others = _others_actions(trajectory, agent_set, first[obs_index], side[obs_index])
    log_prob = trajectory.log_prob.take(acted_at)
    return JointSteps(
        agent_set, table, obs_index, next_obs_index, links.continues, actions, others, log_prob, reward, final
    )


@dataclass
class _Layout:
    """Lays out each network's rows by chain, then by agent, then by time."""

    trajectory: Trajectory
    agent_set: AgentSet
    places: Ints  # [position, agent]
    final: Bools  # [position]
    present: Bools  # [position, agent]
    chain: Ints  # [position]
    occupant: Ints  # [position, agent]: changes when the slot has been empty

    def __post_init__(self) -> None:
        self.row, self.age = np.full(self.places.shape, -1), np.zeros(self.places.shape, np.int64)

    def rows(self, network: int, side: Ints, is_tail: Bools) -> ObsBatch:
        """`is_tail[position]` is true where no step was made, and so no recurrent state was recorded."""
        trajectory, span = self.trajectory, self.agent_set.spans[network]
        position, agent = np.nonzero(self.present[:, span])
        order = np.argsort(self.chain[position] * self.agent_set.agents + agent, kind="stable")
        at = position, agent = position[order], agent[order] + span.start
        identity = np.stack([self.chain[position], agent, self.occupant[at]])
        continues = np.append((identity[:, 1:] == identity[:, :-1]).all(axis=0), False)[: len(position)]
        self.row[at], self.age[at] = np.arange(len(position)), ages(continues)

        recurrent_state = trajectory.recurrent_states(self.places[at], self.agent_set.networks[network].model.memory)
        previous_state = np.roll(recurrent_state[:, 1] * continues[:, None], 1, axis=0)
        group = trajectory.spec.group_of(self.agent_set.slots[0, span.start])
        rows = ObsBatch(
            *trajectory.observations_and_masks(group, self.places[at], self.final[position]),
            self.agent_set.seats[side[position], agent],
            np.where(is_tail[position, None], previous_state, recurrent_state[:, 0]),
        )
        # An absent agent's index still has to fall on a row.
        return rows if len(position) else self.agent_set.networks[network].blank()


def _actions(trajectory: Trajectory, places: Ints, slot: int) -> Floats:
    """Return the actions `[..., size]` at some places of the group that `slot` is in, or 0 where nobody acted."""
    taken = trajectory.take(trajectory.action, trajectory.spec.group_of(slot), places)
    return np.where(trajectory.frames.acting.take(places)[..., None], taken, np.float32(0))


def _states(trajectory: Trajectory, agent_set: AgentSet, places: Ints, final: Bools, side: Ints) -> Floats:
    spec = trajectory.spec
    features = np.zeros((len(places), agent_set.state_size), np.float32, like=trajectory.log_prob)
    if not agent_set.state_size:
        return features
    states = trajectory.states(places, final)
    owner = np.repeat(np.arange(len(spec.agents)), [spec.spaces[name].observations.size for name in spec.agents])
    for side_index in range(len(agent_set.slots)):
        state = states[side == side_index]
        state = shrunk(state if spec.state_size else state[:, np.isin(owner, agent_set.other_slots(side_index))])
        features[side == side_index, : state.shape[1]] = state
        if len(agent_set.slots) > 1:
            features[side == side_index, state.shape[1] + side_index] = 1
    return features


def _others_actions(trajectory: Trajectory, agent_set: AgentSet, places: Ints, side: Ints) -> Floats:
    spec = trajectory.spec
    features = np.zeros((len(places), agent_set.others_size), np.float32, like=trajectory.log_prob)
    for side_index in range(len(agent_set.slots) if agent_set.others_size else 0):
        first_places, parts = places[side == side_index] // len(spec.agents) * len(spec.agents), []
        for slot in agent_set.other_slots(side_index):
            action = spec.spaces[spec.agents[slot]].actions.features(_actions(trajectory, first_places + slot, slot))
            parts.append(action * trajectory.frames.acting.take(first_places + slot)[:, None])
        features[side == side_index] = np.concatenate(parts, axis=1)
    return features
