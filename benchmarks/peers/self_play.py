"""The settings of the race of self-play on Connect Four, and its clock. It imports only the standard library."""

import json
import time

GAME = "connect_four(egocentric_obs_tensor=True)"
GAMES, SIMULATIONS = 256, 32
#: A residual network on three planes of 6×7, and then one dense layer.
BOARD, BLOCKS, CHANNELS, HIDDEN, ACTIONS = (3, 6, 7), 3, 32, 64, 7


def rate(play, seconds):
    """`play()` makes some moves, and returns how many simulations that took. Its first call is not timed."""
    play()
    began, simulations = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        simulations += play()
    return simulations / elapsed


def report(play, seconds):
    print(json.dumps(rate(play, seconds)), flush=True)
