import numpy as np
import probes
import pytest
from harness import PROBES, train, values_of, weights_of

import sparring
from sparring.games import correlated, solvers
from sparring.games.tables import nash_gap
from sparring.methods import meta_game, regularised_solver
from sparring.methods.contract import Sides
from sparring.methods.psro import PSRO

SMALL = {"rollout": {"envs": 16, "length": 8}, "method": {"name": "psro", "response": {"steps": 256}, "games": 20}}


def psro(env, iterations=2, **settings):
    return train(SMALL, env=env, stop={"iterations": iterations}, **settings)


def test_kuhn_poker_is_solved():
    run = train("kuhn-psro", stop={"episodes": 1_000_000})
    assert values_of(run, "nash_conv")[0] == pytest.approx(11 / 12)
    assert run.summary["nash_conv"] < 0.05
    table, strategy = run.payoffs(), run.strategy()
    mixtures = [np.array([strategy.lineups.marginal(t).get(m, 0) for m in table.members[t]]) for t in (0, 1)]
    assert mixtures[0] @ table[0] @ mixtures[1] == pytest.approx(-1 / 18, abs=0.02)
    assert nash_gap(table.values, mixtures) < 1e-6


def test_an_open_run_gives_the_population_that_it_has_not_saved_yet():
    with sparring.start(SMALL, env="openspiel/kuhn_poker", stop={"iterations": 2}, runtime="inline", quiet=True) as run:
        progress = next(progress for progress in run if progress.iteration == 1)
        assert progress.payoffs().shape == (2, 3, 3)
        assert len(run.snapshots()) == 6


def test_exact_payoffs_play_no_games_and_fill_each_cell_once(kuhn_run):
    table, rows = kuhn_run.payoffs(), kuhn_run._driver.ledger.rows()
    assert table.shape == (2, 11, 11)
    assert not table.errors.any()
    assert kuhn_run.summary["evaluation_episodes"] == 0
    assert rows.exact.sum() == 11 * 11


@pytest.mark.parametrize(("env", "teams"), [("kuhn_poker", 2), ("kuhn_poker(players=3)", 3)])
def test_simulated_payoffs_fill_each_cell_once_and_are_counted_apart(env, teams):
    run = psro({"name": f"openspiel/{env}", "compile": False})
    table = run.payoffs()
    assert table.shape == (teams, *[5] * teams)
    assert (table.games == 20).all()
    assert table.errors.mean() > 0.1
    assert run.summary["evaluation_episodes"] == 20 * 5**teams
    assert run.summary["steps"] == 2 * teams * 256


@pytest.mark.parametrize(
    ("env", "solver"), [("kuhn_poker", "nash"), ("kuhn_poker(players=3)", "prd"), ("matrix_pd", "prd")]
)
def test_the_default_solver_fits_the_game(env, solver):
    assert psro(f"openspiel/{env}", 1).config["method"]["solver"] == solver


@pytest.mark.parametrize("symmetric", [False, True])
def test_biased_rock_paper_scissors_reaches_its_equilibrium(symmetric):
    method = {"symmetric": symmetric, "response": {"steps": 2048}, "add": "greedy"}
    run = psro(probes.BiasedRps, 6, method=method, learner={"lr": 0.01}, rollout={"envs": 32})
    for agent in ("red", "blue"):
        mixture = run.strategy().mixture(agent)
        play = sum(weight * member.player(agent).probabilities(probes.ONE) for weight, member in mixture)
        np.testing.assert_allclose(play, np.array([1, 10, 5]) / 16, atol=0.06)
    assert len({*run.payoffs().members}) == (1 if symmetric else 2)


def test_a_symmetric_population_is_refused_where_the_sides_differ():
    with pytest.raises(sparring.ConfigError, match=r"team 'red' .* Discrete\(2\), but team 'blue' .* Discrete\(3\)"):
        psro(probes.Unlike, method={"symmetric": True})


def test_one_team_is_refused_with_the_line_that_fixes_it():
    with pytest.raises(sparring.ConfigError, match=r"one team, 'agent'.* teams=each"):
        psro(probes.Dying)
    assert psro(probes.Dying, 1, teams="each").payoffs().teams == ("agent_0", "agent_1")


@pytest.mark.parametrize("env", ["openspiel/kuhn_poker(players=3)", "openspiel/matrix_pd", probes.Parallel])
def test_nash_is_refused_where_it_has_no_meaning(env):
    class Generous(probes.Parallel):
        def pay(self, actions):
            return actions

    with pytest.raises(sparring.ConfigError, match=r"needs two learning teams .* method\.solver=prd"):
        psro(Generous if env is probes.Parallel else env, method={"solver": "nash"})


def test_a_large_table_is_regularised_unless_a_solver_is_named(monkeypatch):
    monkeypatch.setattr(regularised_solver, "FEWEST_MEMBERS", 4)
    method = {"response": {"steps": 4096}}
    default, named = (psro("openspiel/leduc_poker", 8, method=method | more) for more in ({}, {"solver": "nash"}))
    assert [run.config["method"]["temperature"] for run in (default, named)] == [1, 0]
    assert max(values_of(named, "meta_gap")) < 1e-6 < 0.01 < max(values_of(default, "meta_gap"))

    paused = sparring.resume(psro("openspiel/leduc_poker", 5, method=method).path, stop={"iterations": 8}, quiet=True)
    assert weights_of(paused.strategy()) == weights_of(default.strategy())


def test_a_game_that_hides_nothing_is_not_regularised():
    assert psro("openspiel/nim(pile_sizes=1;2)", 1).config["method"]["temperature"] == 0


@pytest.mark.parametrize(
    ("observations", "usual_iterations", "batches"),
    [(10, 7.5, 16), (10, 120, 32), (10, 2000, 64), (800, 120, 48), (10_000, 120, 64), (None, 120, 64)],
)
def test_responses_stay_short_in_a_small_game_until_its_table_is_large(observations, usual_iterations, batches):
    steps = usual_iterations * 2 * 32 * 100
    sides = Sides(["a", "b"], ["a", "b"], True, None, 2, 100, "psro", budget_steps=steps, observations=observations)
    assert PSRO.fit(PSRO.Options(), sides).response.steps == batches * 100


def test_a_run_tells_psro_the_size_of_its_tree():
    with sparring.start(env="openspiel/kuhn_poker", method="psro", stop={"steps": 10**7}, runtime="inline") as run:
        experiment = run._driver.experiment
        assert experiment.method.options.response.steps == 32 * experiment.sides.batch_steps


def test_naming_a_solver_on_a_resume_ends_the_regularisation():
    run = sparring.resume(psro("openspiel/kuhn_poker", 1).path, method={"solver": "nash"}, stop={"iterations": 2})
    assert run.config["method"]["temperature"] == 0


def test_a_solved_game_keeps_its_exact_equilibrium_in_a_large_table():
    run = train(env=probes.BiasedRps, method="psro", learner="exact", stop={"iterations": 30})
    assert run.payoffs().shape[1] > regularised_solver.FEWEST_MEMBERS
    assert run.summary["nash_conv"] < 1e-6


def test_uniform_and_the_users_own_solver():
    def newest(payoffs):
        return [np.eye(count)[-1] for count in payoffs.shape[1:]]

    uniform, custom = (psro("openspiel/kuhn_poker", method={"solver": s}).strategy() for s in ("uniform", newest))
    assert [weight for weight, _ in uniform.mixture("player_0")] == [0.2] * 5
    assert custom.lineups.marginal(0) == {"player_0:4": 1}
    with pytest.raises(sparring.ConfigError, match="one probability vector for each team"):
        psro("openspiel/kuhn_poker", method={"solver": lambda payoffs: [[1.0]]})


def test_initial_members_may_be_bots_and_earlier_runs(kuhn_run):
    initial = {"player_0": [f"{PROBES}:always_1", "random"], "player_1": str(kuhn_run.path)}
    run = psro("openspiel/kuhn_poker", 1, method={"initial": initial})
    table, inherited = run.payoffs(), len(kuhn_run.strategy().mixture("player_1"))
    assert table.shape == (2, 2 + 2, inherited + 2)
    # The cells of a deterministic bot are exact too.
    assert not table.games.any()


def test_a_fixed_team_is_answered_and_never_grows():
    teams = {"blue": {"learner": "none", "policy": probes.always_0}}
    run = psro(probes.BiasedRps, 2, teams=teams, learner={"lr": 0.01}, method={"response": {"steps": 1024}})
    assert run.payoffs().shape == (2, 5, 1)
    assert run.strategy().player("red", seed=0).act(probes.ONE, greedy=True) == 1


def test_dqn_adds_one_greedy_member_each_iteration():
    assert psro("openspiel/kuhn_poker", 3, learner={"name": "dqn", "warmup": 0}).payoffs().shape == (2, 4, 4)


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["inline", "process"])
@pytest.mark.parametrize("learner", ["ppo", "dqn"])
@pytest.mark.parametrize("method", ["joint", "psro"])
@pytest.mark.parametrize(
    "env",
    [
        "openspiel/kuhn_poker(players=3)",
        "openspiel/goofspiel(num_cards=3)",
        "openspiel/connect_four",
        "pettingzoo/mpe/simple_tag",
        f"{PROBES}:Unlike",
    ],
)
def test_any_method_with_any_learner_on_any_environment_and_runtime(env, method, learner, runtime):
    run = train(SMALL, env=env, method={"name": method}, learner=learner, runtime=runtime, stop={"iterations": 1})
    assert sparring.resume(run.path, stop={"iterations": 2}, quiet=True).summary["iterations"] == 2
    strategy = sparring.load(run.path)
    for team, agents in enumerate(strategy.teams.values()):
        spaces = strategy.policies[next(iter(strategy.lineups.marginal(team)))].seats[0]
        assert spaces.action.contains(strategy.player(agents[0]).act(spaces.observation.sample()))


@pytest.mark.parametrize(
    "learner",
    [{"name": "ppo"}, pytest.param({"name": "dqn", "replay_ratio": 8, "target_every": 10}, marks=pytest.mark.full)],
)
@pytest.mark.parametrize(("reward", "time_limit"), [(1, None), (-1, 8)])
@pytest.mark.full_after(1)
def test_dying_is_no_way_around_the_discount_or_a_time_limit(learner, reward, time_limit):
    class Tempted(probes.Parallel):
        """red_1 may die. That costs its team a little at each later step, and changes nothing else."""

        possible_agents, length = ("red_0", "red_1", "blue"), 20

        def reset(self, seed=None, options=None):
            self.dead = False
            return super().reset()

        def step(self, actions):
            self.dead |= actions.get("red_1") == 1
            return super().step(actions)

        def present(self):
            return [agent for agent in super().present() if not (self.dead and agent == "red_1")]

        def pay(self, actions):
            return {"red_0": 2 * reward - self.dead}

    teams = {"red": {"share": False}, "blue": {"learner": "none", "policy": "random"}}
    settings = {"learner": {"gamma": 0.8, "lr": 0.01, **learner}, "method": {"response": {"steps": 6000}}}
    run = psro({"name": Tempted, "time_limit": time_limit}, 1, teams=teams, **settings)
    assert run.strategy("red:1").player("red_1").act(probes.ONE, greedy=True) == 0


@pytest.mark.parametrize("solver", ["alpharank", "fictitious_play", "regret_matching", "maxent_nash", "rectified_nash"])
@pytest.mark.full_after(2)
def test_each_solver_brings_kuhn_poker_well_below_uniform_play(solver):
    run = train("kuhn-psro", method={"solver": solver, "response": {"episodes": 10_000}}, stop={"iterations": 8})
    assert min(values_of(run, "nash_conv")) < 0.5


def test_a_rectified_response_faces_only_those_that_its_member_beats_or_ties():
    bots = [lambda observation, legal, move=move: move for move in range(3)]
    method = {"name": "psro", "solver": "rectified_nash", "symmetric": True, "initial": bots, "games": 1}
    with sparring.start(env=probes.BiasedRps, method=method, runtime="inline", quiet=True) as run:
        next(iter(run))
        member, opponents = run._driver.method._rectified_matchup("red")
    faced = {"red:0": {"red:0": 1, "red:2": 5}, "red:1": {"red:0": 1, "red:1": 10}, "red:2": {"red:1": 10, "red:2": 5}}
    assert opponents == pytest.approx(
        {name: weight / sum(faced[member].values()) for name, weight in faced[member].items()}
    )


def test_each_level_of_the_pipeline_trains_against_those_below_it():
    method = {"name": "p2sro", "symmetric": True, "period": {"steps": 4096}, "patience": 9, "threshold": 0}
    with sparring.start(env="openspiel/kuhn_poker", method=method, runtime="inline", quiet=True) as run:
        for _ in zip(range(3), run, strict=False):
            pass
        lowest, middle, highest = (set(job.lineups.names()) for job in run._driver.method.plan(1))
    assert lowest == {"player_0/0", "player_0:0"}
    assert middle == {"player_0/1", "player_0/0"}
    assert {"player_0/2"} < highest <= {"player_0/2", "player_0/1", "player_0/0"}


@pytest.mark.parametrize("kind", ["cce", "ce"])
@pytest.mark.full_after(1)
def test_jpsro_closes_the_gap_of_kuhn_poker_for_three(kind):
    run = train("kuhn3-jpsro", method={"equilibrium": kind, "response": {"episodes": 30_000}}, stop={"iterations": 9})
    assert values_of(run, "nash_conv")[0] == pytest.approx(33 / 16)
    assert run.summary["nash_conv"] < 0.2
    assert max(values_of(run, "meta_gap")) < 1e-3


def test_a_table_that_is_too_large_is_refused():
    with pytest.raises(sparring.ConfigError, match=r"of 20 teams .* too many to fill"):
        train(env={"name": "mpe/simple_spread", "N": 20}, teams="each", method="psro")


@pytest.mark.parametrize("name", ["psro", "p2sro", "league"])
def test_a_run_that_outgrows_its_solver_is_saved_and_goes_on_with_another(name, monkeypatch):
    monkeypatch.setitem(solvers.MAX_CELLS, "alpharank", 16)
    method = {"name": name, "solver": "alpharank", "games": 2, "response" if name == "psro" else "period": 16}
    method |= {"patience": 1, "streams": 2} if name == "p2sro" else {}
    with pytest.raises(sparring.ConfigError, match=r"another method\.solver"):
        psro(probes.BiasedRps, 4, method=method, out="run")
    assert 0 < sparring.open("run").summary["iterations"] < 4
    assert sparring.resume("run", method={"solver": "uniform"}, quiet=True).summary["iterations"] == 4


@pytest.mark.parametrize(
    ("name", "limit"), [("psro", (meta_game, "MAX_PAYOFFS", 18)), ("jpsro", (correlated, "MAX_CELLS", 9))]
)
def test_a_run_that_outgrows_its_table_is_saved(name, limit, monkeypatch):
    monkeypatch.setattr(*limit)
    method = {"name": name, "response": {"steps": 128}, "games": 2, "add": "both"}
    # The last response spends the last step, so the run has only its payoffs left to fill.
    with pytest.raises(sparring.Error, match="too many to fill"):
        train(SMALL, env=probes.BiasedRps, method=method, stop={"steps": 512}, out="run")
    run = sparring.open("run")
    assert (run.summary["iterations"], run.summary["steps"], run.payoffs().shape) == (1, 512, (2, 3, 3))
