"""The race in RLlib: rllib_ppo.py SECONDS SEED [trimmed], inside the namespace that `peers.command` makes.

RLlib's PPO on mpe2, in one process: a local env runner steps all the copies and a local learner updates. It has one
torch thread, no checks of distributions' arguments, no KL term, and no loggers, evaluation or checkpoints.
Ray's own services run beside it, with the dashboard and usage reports off and no worker processes.

Ray's start-up asks cloud metadata addresses what machine it is on, so Ray is imported only after `offline.require`.
"""

import contextlib
import functools
import os
import sys
import tempfile

import offline
import race
import torch
from mpe2 import simple_spread_v4

#: RLlib pads each episode with a masked row, which holds the last observation for the critic.
ROWS = race.ENVS * race.AGENTS * (race.STEPS + 1)


def algorithm(seed, trimmed):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
    from ray.tune.registry import register_env

    def spread(_):
        env = simple_spread_v4.parallel_env(N=race.AGENTS, max_cycles=race.STEPS)
        if trimmed:
            # As Sparring steps it: with no checking wrappers, and no observation that is only dropped.
            env.aec_env = env.unwrapped
            env.aec_env.last = functools.partial(env.aec_env.last, observe=False)
        return ParallelPettingZooEnv(env)

    register_env("spread", spread)
    model = DefaultModelConfig(fcnet_hiddens=list(race.HIDDEN), fcnet_activation="tanh", vf_share_layers=False)
    return (
        PPOConfig()
        .environment("spread", disable_env_checking=True)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=race.ENVS, rollout_fragment_length=race.STEPS)
        .learners(num_learners=0)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(model_config=model)
        .training(
            train_batch_size_per_learner=race.BATCH,
            num_epochs=race.EPOCHS,
            minibatch_size=ROWS // race.MINIBATCHES,
            lr=race.LEARNING_RATE,
            gamma=race.DISCOUNT,
            lambda_=race.GAE_LAMBDA,
            clip_param=race.CLIP,
            entropy_coeff=race.ENTROPY,
            grad_clip=race.MAX_GRAD_NORM,
            use_kl_loss=False,
            vf_clip_param=float("inf"),
        )
        .reporting(metrics_num_episodes_for_smoothing=race.ENVS, log_gradients=False)
        .debugging(seed=seed, log_level="ERROR", log_sys_usage=False)
        .build_algo()
    )


@contextlib.contextmanager
def local_ray():
    """RLlib starts Ray even with no remote workers. Starting it first chooses its settings and where it writes."""
    offline.require()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", HOME=folder, RAY_TMPDIR=folder)
        import ray

        with ray.init(address="local", num_cpus=0, include_dashboard=False, log_to_driver=False):
            yield


def main(seconds, seed, trimmed):
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    with local_ray():
        ppo, clock = algorithm(seed, trimmed), race.Clock(seconds)
        # RLlib's episode return is the sum over the agents.
        while not clock.finished(ppo.train()["env_runners"]["episode_return_mean"] / race.AGENTS):
            pass
        ppo.stop()


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]), "trimmed" in sys.argv)
