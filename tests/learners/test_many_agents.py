"""How many off-policy updates a network gets when many agents share it."""

import pytest
from harness import train

import sparring
from sparring.learners.dqn import QTrainer

STEPS = 64


@pytest.fixture
def updates(monkeypatch):
    made = []
    monkeypatch.setattr(QTrainer, "update", lambda self, sample, targets, *_: (made.append(1), (0 * targets, {}))[1])
    return made


def spread(agents, **settings):
    env = {"name": "mpe/simple_spread", "N": agents, "max_cycles": 8}
    return train(env=env, rollout={"envs": 8, "length": 8}, stop={"steps": STEPS}, **settings)


def dqn(**options):
    return {"name": "dqn", "warmup": 0, "batch_size": 32, **options}


@pytest.mark.parametrize(
    ("agents", "settings", "counted"),
    [
        (3, {"learner": dqn()}, 3),
        (8, {"learner": dqn()}, 4),
        (8, {"teams": {"agent": {"learner": dqn()}}}, 4),
        (8, {"learner": dqn(), "teams": {"agent": {"share": False}}}, 8),
        (8, {"learner": dqn(replay_ratio=32)}, 8),
        (8, {"learner": dqn(replay_agents=None)}, 8),
        (8, {"learner": dqn(replay_ratio=32, replay_agents=2)}, 2),
    ],
)
def test_at_most_four_agents_count_unless_the_user_says_otherwise(agents, settings, counted, updates):
    spread(agents, **settings)
    assert len(updates) == STEPS * counted


@pytest.mark.parametrize(("learner", "counted"), [(dqn(), 4), (dqn(replay_ratio=32), 8)])
def test_a_run_resumes_with_the_updates_that_it_had(learner, counted, updates):
    sparring.resume(spread(8, learner=learner).path, stop={"steps": 2 * STEPS}, quiet=True)
    assert len(updates) == 2 * STEPS * counted
