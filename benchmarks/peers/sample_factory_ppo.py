"""The race on Pong in Sample Factory: sample_factory_ppo.py SECONDS SEED [--OPTION=VALUE ...]

It has Sample Factory's own Atari settings, but for the batch. It is spared the running statistics of observations,
which Sparring's side does not keep either. The game is Gymnasium's, with Gymnasium's preprocessing, which is faster
than Sample Factory's own. With --sparring_env=True it steps the game as Sparring does.
"""

import json
import logging
import sys
import tempfile
import time

import ale_py
import gymnasium
import pong
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import make_runner
from sample_factory.utils.utils import log, str2bool
from sf_examples.atari.atari_params import atari_override_defaults

#: The first batches are not timed. They include the start-up, and fill the queues of the asynchronous mode.
WARM_UP = 2


def make_env(name, config, *_, **__):
    gymnasium.register_envs(ale_py)
    if config.sparring_env:
        from sparring.envs.suites.atari import SingleAgentAtari

        return SingleAgentAtari(gymnasium.spec(pong.GAME))
    env = gymnasium.make(pong.GAME, frameskip=1, obs_type="grayscale", disable_env_checker=True)
    return gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(env), 4)


class Timing(AlgoObserver):
    """Times whole batches, from the end of one update to the end of a later one."""

    def __init__(self, seconds):
        self.seconds, self.ends, self.rate = seconds, [], None

    def on_training_step(self, runner, _):
        self.ends.append(time.perf_counter())
        timed = self.ends[WARM_UP - 1 :]
        if self.rate is None and len(timed) > 1 and timed[-1] - timed[0] >= self.seconds:
            self.rate = (len(timed) - 1) * pong.BATCH / (timed[-1] - timed[0])
            runner.cfg.train_for_env_steps = 0


def main(seconds, seed, words):
    log.setLevel(logging.ERROR)
    register_env("pong", make_env)
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "env": "pong",
            "train_dir": folder,
            "seed": seed,
            "device": "cpu",
            "rollout": pong.STEPS,
            "batch_size": pong.BATCH // pong.MINIBATCHES,
            "num_batches_per_epoch": pong.MINIBATCHES,
            "num_epochs": pong.EPOCHS,
            "encoder_conv_mlp_layers": pong.HIDDEN,
            "learning_rate": pong.LEARNING_RATE,
            "lr_schedule": "constant",
            "ppo_clip_ratio": pong.CLIP,
            "normalize_input": False,
            "decorrelate_envs_on_one_worker": False,
            "decorrelate_experience_max_seconds": 0,
            "save_best_every_sec": 10**6,
            # It would count cores that this process may not use.
            "set_workers_cpu_affinity": False,
        }
        argv = [*(f"--{key}={value}" for key, value in settings.items()), *words]
        parser, _ = parse_sf_args(argv)
        parser.add_argument("--sparring_env", type=str2bool, default=False)
        atari_override_defaults("pong", parser)
        config, runner = make_runner(parse_full_cfg(parser, argv))
        assert config.num_workers * config.num_envs_per_worker == pong.ENVS
        runner.register_observer(timing := Timing(seconds))
        runner.init()
        runner.run()
    print(json.dumps({"steps_per_second": timing.rate}), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
