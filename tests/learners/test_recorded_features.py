"""The features that a network records as it acts, so that a critic that shares its encoder need not run it again."""

import dataclasses

import numpy as np
import pytest
from harness import played, rollout_spec_of, seated, train, trained
from learners.test_shared_encoder import CNN, GRU, Picture

from sparring.experience.trajectory import Trajectory
from sparring.learners.modules.action_log_probs import ActionLogProbs
from sparring.policies.torch_view import TorchView


def recording(env, name="ppo", model=CNN, **options):
    learner = trained(rollout_spec_of(env), name, 2, model, share_encoder=True, **options)
    learner.rollout_spec = dataclasses.replace(learner.rollout_spec, features=8)
    return learner


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize(
    ("env", "model"),
    [(Picture, CNN | {"normalize": True}), (Picture, GRU), ("openspiel/tic_tac_toe", CNN | {"grid": [3, 3, 3]})],
    ids=["cnn", "gru", "turns"],
)
@pytest.mark.full_after(2)
def test_values_and_v_trace_equal_those_that_are_computed_again(env, model, lag):
    learner = recording(env, "impala", model, lr=0.01)
    trainer = learner.trainers[0]
    for experience in played(learner, 3):
        if lag:
            learner.learn(experience)
        batch, again = trainer.view(experience), dataclasses.replace(trainer.view(experience), features=None)
        assert batch.has_features.any() != lag
        log_probs = ActionLogProbs(trainer.updater.net, again).log_probs(np.arange(len(again)))
        results = []
        for decisions in (batch, again):
            values = trainer.critic.values(trainer.critic_rows(decisions))
            scorer = ActionLogProbs(trainer.updater.net, decisions)
            results.append([values, *trainer.compute_advantages(scorer, values, learner.options)])
            np.testing.assert_allclose(decisions.log_prob, log_probs, atol=1e-5)
        np.testing.assert_allclose(*map(np.concatenate, results), atol=1e-4)
        learner.learn(experience)


@pytest.mark.parametrize("name", ["ppo", "impala"])
def test_each_sample_takes_one_pass_to_act_and_one_to_learn(name, monkeypatch):
    passes, step = {True: 0, False: 0}, TorchView.step

    def counted(view, rows, *arguments, **options):
        outputs, memory = step(view, rows, *arguments, **options)
        passes[outputs.requires_grad] += len(rows.observations) * (rows.observations.shape[1] > 0)
        return outputs, memory

    settings = {"learner": {"name": name, "epochs": 1}, "rollout": {"envs": 4, "length": 8, "lag": 0}}
    monkeypatch.setattr(TorchView, "step", counted)
    train(env={"name": Picture, "compile": False}, model=CNN, **settings, stop={"steps": 32})
    # Each copy has one final observation and one to bootstrap from, and the model's dry run has two rows.
    assert passes == {True: 32, False: 32 + 2 * 4 + 2}


def test_only_the_learners_own_behaviour_records_features():
    learner = recording(Picture)
    assert np.isnan(seated(learner.rollout_spec, {"agent": learner.policy}).collect({})[0].features).all()


def test_features_do_not_depend_on_how_the_copies_are_divided():
    learner = recording(Picture)
    spec, policies = dataclasses.replace(learner.rollout_spec, shards=2), {"agent": learner.behaviour()}
    whole, *parts = (seated(spec, policies, copies=c).collect({})[0] for c in (range(4), range(2), range(2, 4)))
    assert np.isfinite(whole.features[1:-1]).all()
    np.testing.assert_array_equal(Trajectory.join(parts).features, whole.features)
