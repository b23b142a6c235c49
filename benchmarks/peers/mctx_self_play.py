"""Self-play by mctx's Gumbel search on Pgx's Connect Four: mctx_self_play.py SECONDS SEED

A move of all the games, with its whole search, is one jitted call. Boards are channels-last, as XLA prefers.
"""

import math
import sys

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
import self_play
from pgx.experimental import auto_reset
from self_play import ACTIONS, BLOCKS, BOARD, CHANNELS, GAMES, HIDDEN, SIMULATIONS

ENV = pgx.make("connect_four")


def initial_layers(rng):
    shapes = [(3, 3, BOARD[0], CHANNELS), *[(3, 3, CHANNELS, CHANNELS)] * (2 * BLOCKS)]
    shapes += [(CHANNELS * math.prod(BOARD[1:]), HIDDEN), (HIDDEN, ACTIONS + 1)]
    return [
        (jnp.float32(rng.normal(size=shape) / math.sqrt(math.prod(shape[:-1]))), jnp.zeros(shape[-1]))
        for shape in shapes
    ]


def convolve(layer, boards):
    numbers = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(boards, layer[0], (1, 1), "SAME", dimension_numbers=numbers) + layer[1]


def evaluate(layers, states):
    stem, *tower, dense, head = layers
    stones = states.observation
    boards = jax.nn.relu(convolve(stem, jnp.float32(jnp.concatenate([stones, ~stones.any(-1, keepdims=True)], -1))))
    for first, second in zip(tower[::2], tower[1::2], strict=True):
        boards = jax.nn.relu(boards + convolve(second, jax.nn.relu(convolve(first, boards))))
    outputs = jax.nn.relu(boards.reshape(len(boards), -1) @ dense[0] + dense[1]) @ head[0] + head[1]
    return jnp.where(states.legal_action_mask, outputs[:, :-1], -1e9), jnp.tanh(outputs[:, -1])


def simulate(layers, _, actions, states):
    movers, states = states.current_player, jax.vmap(ENV.step)(states, actions)
    (logits, values), going = evaluate(layers, states), ~states.terminated
    rewards = states.rewards[jnp.arange(GAMES), movers]
    found = mctx.RecurrentFnOutput(reward=rewards, discount=-1.0 * going, prior_logits=logits, value=values * going)
    return found, states


@jax.jit
def move(layers, states, key):
    key, for_search, for_resets = jax.random.split(key, 3)
    logits, values = evaluate(layers, states)
    root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=states)
    found = mctx.gumbel_muzero_policy(layers, for_search, root, simulate, SIMULATIONS, ~states.legal_action_mask)
    step = jax.vmap(auto_reset(ENV.step, ENV.init))
    return step(states, found.action, jax.random.split(for_resets, GAMES)), key


def main(seconds, seed):
    layers, key = initial_layers(np.random.default_rng(seed)), jax.random.key(seed)
    states = jax.vmap(ENV.init)(jax.random.split(key, GAMES))

    def play():
        nonlocal states, key
        states, key = jax.block_until_ready(move(layers, states, key))
        return GAMES * SIMULATIONS

    # The state that a move returns has other weak types than the first, so the second call compiles too.
    play()
    self_play.report(play, seconds)


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
