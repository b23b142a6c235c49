"""The race in JaxMARL on a GPU: jaxmarl_gpu.py SECONDS SEED COPIES

It runs the program of `jaxmarl_ppo.py`, but shuffles on the GPU, and queues each batch before it waits for the last.
JAX keeps its default precision, so its matrix products may use TensorFloat-32.
"""

import os
import sys

import race

SECONDS, SEED, race.ENVS = float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
race.BATCH = race.ENVS * race.STEPS
# The process that started this one is using the GPU too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jaxmarl_ppo as ppo  # noqa: E402  # isort: skip
import jax  # noqa: E402
import numpy as np  # noqa: E402


@jax.jit
def train(weights, moments, key):
    key, *epoch_keys = jax.random.split(key, 1 + race.EPOCHS)
    order = jax.numpy.stack([jax.random.permutation(epoch_key, ppo.SAMPLES) for epoch_key in epoch_keys])
    return ppo.train(weights, moments, key, order.reshape(race.EPOCHS * race.MINIBATCHES, -1))


def main():
    weights, clock = ppo.networks(np.random.default_rng(SEED)), race.Clock(SECONDS)
    state, episode_return = train(weights, ppo.OPTIMISER.init(weights), jax.random.key(SEED))
    while True:
        (state, episode_return), finished_return = train(*state), episode_return
        if clock.finished(finished_return):
            break


if __name__ == "__main__":
    if jax.default_backend() != "gpu":
        sys.exit("its JAX finds no GPU.")
    main()
