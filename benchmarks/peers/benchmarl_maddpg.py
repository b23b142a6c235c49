"""MADDPG in BenchMARL: benchmarl_maddpg.py SECONDS SEED

Its MADDPG on VMAS's simple_spread with continuous actions, which is all that it takes, at its own default batch size
and updates for each step. The rest is as in benchmarl_ppo.py.
"""

import sys

import benchmarl_ppo
import race
from benchmarl.algorithms import MaddpgConfig

if __name__ == "__main__":
    benchmarl_ppo.main(
        float(sys.argv[1]),
        int(sys.argv[2]),
        MaddpgConfig.get_from_yaml(),
        prefer_continuous_actions=True,
        off_policy_n_envs_per_worker=race.ENVS,
        off_policy_collected_frames_per_batch=race.BATCH,
        off_policy_train_batch_size=race.REPLAY_BATCH,
        off_policy_n_optimizer_steps=race.REPLAY_UPDATES,
        off_policy_memory_size=race.REPLAY_SIZE,
    )
