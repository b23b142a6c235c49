"""Search with hidden information: one step of mirror descent from the strategy (Sokota et al., 2024).

A search of the true state would cheat, and one that solves each possible state apart can be more exploitable than no
search. This instead estimates each action's value when everyone goes on with the strategy, over the states that the
player cannot tell apart. Each of those is weighted by the strategy's chance of reaching it. The probabilities then move
a little towards the better actions, as a last update of a learner's would.

Here the states are sampled. `tabular/search.py` takes many such steps with exact values, in a game with a tree.
"""

from __future__ import annotations

import numpy as np

from sparring.envs.forward_models.contract import Positions
from sparring.ops.arrays import Floats, Seeds
from sparring.ops.seeding import fold_each, sample_rows
from sparring.search.rollouts import Rollouts

#: The step size, for values that are in standard deviations of the game's returns under random play.
STEP_SIZE = 0.5
#: This many states are drawn for each that is played out, since the strategy may seldom reach most of them.
_DRAWS_PER_PLAYOUT = 4


def stepped(probabilities: Floats, values: Floats, deviation: float) -> Floats:
    """Multiply each of `probabilities[row, action]` by the exponential of its value. A row of NaN stays as it is."""
    values = np.where(probabilities > 0, np.nan_to_num(values), -np.inf)
    weights = probabilities * np.exp(STEP_SIZE / deviation * (values - values.max(axis=1, keepdims=True)))
    return weights / weights.sum(axis=1, keepdims=True)


def action_values(rollouts: Rollouts, weights: Floats, root: Positions, seed: Seeds, simulations: int) -> Floats:
    """Return `[action]`: the mover's values in a single root. `weights[team, member]` are the members' probabilities.

    They are NaN if the strategy reaches none of the states that were drawn. All actions are played in the same states,
    with the same draws.
    """
    game, actions, mover = rollouts.game, np.flatnonzero(root.legal[0]), int(root.mover[0])
    playouts, team, values = -(-simulations // len(actions)), game.team_of[mover], np.full(root.legal.shape[1], np.nan)
    seeds = fold_each(seed, np.arange(_DRAWS_PER_PLAYOUT * playouts))
    worlds, past = game.model.resample(root.states[0], mover, seeds)
    members = np.column_stack(
        [sample_rows(np.tile(row, (len(seeds), 1)), fold_each(seeds, side)) for side, row in enumerate(weights)]
    )
    reach, others = np.ones(len(seeds)), np.flatnonzero(past.positions.mover != mover)
    probabilities, _ = rollouts.predict(past.positions.take(others), members[past.row[others]])
    np.multiply.at(reach, past.row[others], probabilities[np.arange(len(others)), past.action[others]])
    if reach.sum() > 0:
        # Systematic resampling.
        chosen = np.searchsorted(reach.cumsum() / reach.sum(), (np.arange(playouts) + 0.5) / playouts).repeat(
            len(actions)
        )
        seeds = fold_each(seed, -1 - np.arange(playouts)).repeat(len(actions))
        after = game.model.step(worlds.states[chosen], np.tile(actions, playouts), seeds)
        _, to_come = rollouts.values(after, members[chosen], seeds, np.arange(len(weights)) == team)
        values[actions] = (game.team_rewards(after.rewards) + to_come)[:, team].reshape(playouts, -1).mean(axis=0)
    return values
