"""Random games, written in all four ways, have the same trees and values as each other, and as OpenSpiel gives."""

import numpy as np
import pytest
from harness import new_policy, tree_of
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms import cfr, expected_game_score, exploitability
from random_games import SIGNAL, WAYS, Compiled, Spiel, table_of

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.teams import divide, each
from sparring.envs.trees.streamed import StreamedGame
from sparring.games.cfr import CFR, VARIANTS
from sparring.policies.lineups import Lineups
from sparring.population.exact_evaluator import ExactEvaluator

GAMES = [(0, 2), (1, 2), (2, 3), *(pytest.param(seed, 2 + seed % 2, marks=pytest.mark.full) for seed in range(3, 24))]
#: The seeds whose games have two equally good actions in the first iteration of CFR.
TIED = {16}


def judged(game, policies):
    """Each player's gain and expected return."""
    evaluator = ExactEvaluator(game, divide(game.spec, {}, each(game.spec.agents)))
    played = Lineups.of([list(policies)]), policies
    return evaluator.gains(*played), (lambda: evaluator.returns(*played))


class AsSpielPolicy(spiel_policy.Policy):
    """Plays each of a state's player's decisions so far again, so that a network has its memory."""

    def __init__(self, game, policies):
        super().__init__(game, list(range(game.num_players())))
        self.policies = list(policies.values())

    def action_probabilities(self, state, player_id=None):
        player, memory = state.current_player(), None
        for signal in (*state.past[player][::2], state.rules.row[SIGNAL]):
            mask = np.isin(np.arange(3), state.legal_actions())
            outputs, memory = self.policies[player].distribution(
                0, np.eye(3, dtype=np.float32)[[signal]], mask[None], memory
            )
        return {action: float(outputs[0, action]) for action in state.legal_actions()}


@pytest.mark.parametrize(("seed", "players"), GAMES)
@pytest.mark.parametrize("model", ["mlp", pytest.param("gru", marks=pytest.mark.full)])
@pytest.mark.full_after(1)
def test_every_way_gives_openspiels_values_and_best_responses(seed, players, model):
    spiel, trees = Spiel(seed, players), [tree_of(way, seed=seed, players=players) for way in WAYS]
    teams = divide(trees[0].spec, {}, each(trees[0].spec.agents))
    policies = {team.name: new_policy(team, seed=k, spread=0.5, name=model, hidden=[8]) for k, team in enumerate(teams)}
    theirs = AsSpielPolicy(spiel, policies)
    gains = exploitability.nash_conv(spiel, theirs, return_only_nash_conv=False).player_improvements
    returns = expected_game_score.policy_value(spiel.new_initial_state(), [theirs] * players)
    assert sum(gains) > 0.1

    for tree in trees:
        our_gains, our_returns = judged(tree, policies)
        np.testing.assert_allclose(our_gains, gains, atol=1e-5)
        np.testing.assert_allclose(our_returns(), returns, atol=1e-5)
        assert [sets.count for sets in tree.info_sets] == [sets.count for sets in trees[-1].info_sets]
    # An environment's chance moves are part of its steps, so those in a row are one node.
    assert {len(tree) for tree in (trees[0], *trees[2:])} == {len(table_of(seed, players))}

    rules = open_env(Compiled, {"seed": seed, "players": players}).source.compiled().make_rules()
    streamed = StreamedGame(rules, trees[0].spec, histories=2e8)
    np.testing.assert_allclose(judged(streamed, policies)[0], gains, atol=1e-5)
    assert [sets.count for sets in streamed.info_sets] == [sets.count for sets in trees[-1].info_sets]


@pytest.mark.parametrize(("seed", "players"), GAMES)
def test_the_current_strategies_of_cfr_plus_are_openspiels(seed, players):
    spiel, form = Spiel(seed, players), tree_of(Spiel, seed=seed, players=players).form
    ours, theirs = CFR(form.players, form.endings, form.stakes, VARIANTS["cfr+"]), cfr.CFRPlusSolver(spiel)
    for _ in range(3):
        ours.iterate(1)
        theirs.evaluate_and_update_policy()
        regrets = np.concatenate([saved[0] for saved in ours.state()["players"]])
        total = sum(sum(node.cumulative_regret.values()) for node in theirs._info_state_nodes.values())
        assert regrets.sum() == pytest.approx(total, abs=1e-9)
        # Between equally good actions, rounding decides whether regret matching plays one or all. Both are right.
        if seed in TIED:
            assert ((regrets > 0) & (regrets < 1e-12)).any()
            return
    current = [
        [(1.0, [sets.plan(saved[1])])] for sets, saved in zip(form.players, ours.state()["players"], strict=True)
    ]
    gains = form.gains([[player] for player in range(players)], [(1.0, current)])
    assert gains.sum() == pytest.approx(exploitability.nash_conv(spiel, theirs.current_policy()), abs=1e-9)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.full
def test_a_table_that_was_solved_in_one_way_plays_in_the_others(way):
    run = sparring.train(env={"name": way, "seed": 1}, method="cfr", stop={"iterations": 500}, quiet=True)
    assert run.summary["nash_conv"] < 1e-3
    for other in WAYS:
        env = {"name": other, "seed": 1}
        assert sparring.exploit(run, env=env)["nash_conv"] == pytest.approx(run.summary["nash_conv"], abs=1e-9)
    (played,) = sparring.evaluate(run, env={"name": WAYS[1], "seed": 1}, episodes=2000)["lineups"]
    mean, value = played["returns"]["player_0"], run.summary["returns"]["player_0"]
    assert abs(mean["mean"] - value) < mean["high"] - mean["low"] + 1e-3
