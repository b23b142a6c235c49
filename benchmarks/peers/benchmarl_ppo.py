"""The race in BenchMARL: benchmarl_ppo.py SECONDS SEED

BenchMARL's IPPO on VMAS's simple_spread, in its own training loop, with all copies in one vectorised environment.
It has one torch thread, fused Adam, no checks of distributions' arguments, and no loggers, evaluation or checkpoints.
VMAS's game is not quite mpe2's: it has 14 features and 9 actions for 18 and 5, and rewards on another scale.
"""

import dataclasses
import os
import sys
import tempfile

os.environ["TQDM_DISABLE"] = "1"

import race
import torch
from benchmarl.algorithms import IppoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import MlpConfig


class Timing(Callback):
    """An experiment owns its loop and has no way to be told to stop, so this ends the process."""

    def __init__(self, seconds):
        super().__init__()
        self.clock = race.Clock(seconds)

    def on_train_end(self, training_td, group):
        if self.clock.finished(self.experiment.mean_return):
            sys.exit()


def experiment(seed, folder, callback, algorithm, changes):
    task = VmasTask.SIMPLE_SPREAD.get_from_yaml()
    task.config.update(max_steps=race.STEPS, n_agents=race.AGENTS)
    model = MlpConfig(num_cells=list(race.HIDDEN), layer_class=torch.nn.Linear, activation_class=torch.nn.Tanh)
    config = dataclasses.replace(
        ExperimentConfig.get_from_yaml(),
        share_policy_params=True,
        prefer_continuous_actions=False,
        gamma=race.DISCOUNT,
        lr=race.LEARNING_RATE,
        adam_extra_kwargs={"fused": True},
        clip_grad_val=race.MAX_GRAD_NORM,
        max_n_frames=race.BATCH * 10**6,
        on_policy_n_envs_per_worker=race.ENVS,
        on_policy_collected_frames_per_batch=race.BATCH,
        on_policy_n_minibatch_iters=race.EPOCHS,
        on_policy_minibatch_size=race.BATCH // race.MINIBATCHES,
        evaluation=False,
        render=False,
        loggers=[],
        create_json=False,
        checkpoint_interval=0,
        save_folder=folder,
    )
    return Experiment(task, algorithm, model, seed, dataclasses.replace(config, **changes), callbacks=[callback])


def main(seconds, seed, algorithm, **changes):
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    with tempfile.TemporaryDirectory() as folder:
        experiment(seed, folder, Timing(seconds), algorithm, changes).run()


if __name__ == "__main__":
    ippo = dataclasses.replace(
        IppoConfig.get_from_yaml(), clip_epsilon=race.CLIP, entropy_coef=race.ENTROPY, lmbda=race.GAE_LAMBDA
    )
    main(float(sys.argv[1]), int(sys.argv[2]), ippo)
