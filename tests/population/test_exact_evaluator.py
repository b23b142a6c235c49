"""Exact payoffs and NashConv, against known values and against OpenSpiel."""

import itertools

import numpy as np
import pyspiel
import pytest
from harness import flattened, new_policy, rollout_spec_of
from open_spiel.python.algorithms import expected_game_score
from scipy import optimize, sparse

import sparring
from benchmarks import openspiel_judge
from sparring.envs.teams import divide
from sparring.experience.env_runner import EnvRunner
from sparring.policies.lineups import Lineups
from sparring.policies.strategy import Strategy
from sparring.population.exact_evaluator import ExactEvaluator
from sparring.population.ledger import Ledger, MatchRows
from sparring.population.payoffs import payoffs

GAMES = ["kuhn_poker", "kuhn_poker(players=3)", "leduc_poker", "goofspiel(num_cards=3,imp_info=True)", "tiny_hanabi"]


@pytest.mark.parametrize(
    ("game", "nash_conv"),
    [("kuhn_poker", 11 / 12), ("leduc_poker", 4.747222222222222), ("kuhn_poker(players=3)", 33 / 16)],
)
def test_nash_conv_of_uniform_play(game, nash_conv):
    result = sparring.exploit("random", env=f"openspiel/{game}")
    assert result["nash_conv"] == pytest.approx(nash_conv, abs=1e-6)
    assert result["exploitability"] == pytest.approx(nash_conv / len(result["gains"]), abs=1e-6)


def plan_constraints(sequences):
    """The matrix whose product with any plan is (1, 0, 0, ...)."""
    rows = [{0: 1.0}]
    for parent, start, count in zip(sequences.parents, sequences.starts, sequences.counts, strict=False):
        rows.append(dict.fromkeys(range(start, start + count), 1.0) | {parent: -1.0})
    matrix = sparse.lil_array((len(rows), sequences.count))
    for number, row in enumerate(rows):
        matrix[number, list(row)] = list(row.values())
    return matrix.tocsr()


@pytest.mark.parametrize(("game", "value"), [("kuhn_poker", -1 / 18), ("leduc_poker", -0.085606424078)])
def test_the_flattened_game_has_the_known_value(game, value):
    form = flattened(game)[1].form
    first, second = map(plan_constraints, form.players)
    matrix = sparse.coo_array((form.stakes[0], tuple(form.endings)), (first.shape[1], second.shape[1]))
    free = second.shape[0]
    result = optimize.linprog(
        -np.eye(1, first.shape[1] + free, first.shape[1])[0],
        A_ub=sparse.hstack([-matrix.T, second.T]),
        b_ub=np.zeros(second.shape[1]),
        A_eq=sparse.hstack([first, sparse.csr_array((first.shape[0], free))]),
        b_eq=np.eye(1, first.shape[0])[0],
        bounds=[(0, None)] * first.shape[1] + [(None, None)] * free,
    )
    assert -result.fun == pytest.approx(value, abs=1e-8)

    # Against the plan found, the second player's best response earns the game's value and no more.
    stakes = form.stakes[1] * result.x[form.endings[0]]
    best = form.players[1].best_values(form.by_sequence(1, stakes))[0]
    assert best == pytest.approx(-value, abs=1e-7)


def population(game, division=None):
    """Three different members for each team, one of them greedy."""
    source, tree = flattened(game)
    teams = divide(source.spec, division or dict.fromkeys(source.spec.agents))
    policies, members = {}, []
    for number, team in enumerate(teams):
        networks = [new_policy(team, seed=10 * number + n, spread=0.3, share=False) for n in range(3)]
        members.append([f"{team.name}:{n}" for n in range(3)])
        policies |= zip(members[-1], [*networks[:2], networks[2].made_greedy()], strict=True)
    return ExactEvaluator(tree, teams), teams, members, policies


@pytest.mark.parametrize("game", GAMES)
def test_nash_conv_of_a_mixture_matches_openspiel(game):
    evaluator, teams, members, policies = population(game)
    lineups = Lineups.independent(dict(zip(names, (0.5, 0.2, 0.3), strict=True)) for names in members)
    strategy = Strategy({team.name: team.agents for team in teams}, lineups, policies, {})
    expected = openspiel_judge.nash_conv(pyspiel.load_game(game), strategy)
    assert evaluator.gains(lineups, policies).sum() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("game", "division"),
    [
        *((game, None) for game in GAMES if "leduc" not in game),
        ("kuhn_poker(players=3)", {"pair": ["player_0", "player_2"]}),
    ],
)
def test_payoffs_match_openspiel(game, division):
    evaluator, teams, members, policies = population(game, division)
    members[-1] = members[-1][:2]
    table, spiel = evaluator.payoffs(members, policies), pyspiel.load_game(game)
    for cell in itertools.product(*(range(len(names)) for names in members)):
        lineup = Lineups.of([[names[n] for names, n in zip(members, cell, strict=True)]])
        strategy = Strategy({team.name: team.agents for team in teams}, lineup, policies, {})
        joint = openspiel_judge.joint_policy(spiel, strategy)
        players = [joint] * spiel.num_players() if flattened(game)[0].spec.turn_based else joint
        values = expected_game_score.policy_value(spiel.new_initial_state(), players)
        np.testing.assert_allclose(table[:, *cell], [values[list(team.slots)].mean() for team in teams], atol=1e-5)


def test_the_unilateral_gain_is_openspiels_nash_conv():
    evaluator, teams, members, policies = population("kuhn_poker(players=3)", {"pair": ["player_0", "player_2"]})
    lineup = Lineups.of([[names[0] for names in members]])
    strategy = Strategy({team.name: team.agents for team in teams}, lineup, policies, {})
    expected = openspiel_judge.nash_conv(pyspiel.load_game("kuhn_poker(players=3)"), strategy)
    assert evaluator.unilateral_gain(lineup, policies) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("game", [*GAMES, "goofspiel(num_cards=3,returns_type=point_difference)"])
def test_simulated_payoffs_agree_with_exact_ones(game, compiled):
    source = flattened(game)[0] if compiled else f"openspiel/{game}"
    rollout_spec = rollout_spec_of(source, envs=64)
    evaluator, teams, members, policies = population(game, {team.name: None for team in rollout_spec.teams})
    members = [names[1:] for names in members]
    lineups = Lineups.of(itertools.product(*members))
    episodes = EnvRunner(rollout_spec, range(64), 0).evaluate(policies, lineups, 2000, seed=1, past_deadline=bool)
    ledger = Ledger(len(teams))
    ledger.add(0, list(policies), MatchRows.of_episodes(episodes, teams, None))
    simulated = payoffs(ledger, [team.name for team in teams], members)
    assert (simulated.games == 2000).all()
    assert (abs(simulated.values - evaluator.payoffs(members, policies)) <= 4 * simulated.errors + 1e-5).all()
