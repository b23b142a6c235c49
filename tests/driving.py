"""What both driving suites must do."""

import contextlib

import numpy as np


def drive(road, choose, seed, steps):
    """Each step's cars."""
    history = [road.reset(seed)]
    while len(history) <= steps and (driving := [name for name, car in history[-1].items() if not car.ending]):
        history.append(road.step({name: choose(history[-1][name]) for name in driving}))
    return history


def comes_and_goes(road, choose, steps):
    """Cars end and new ones take their places, and the seed alone decides how. It returns the endings."""
    with contextlib.closing(road):
        first, other, again = (drive(road, choose, seed, steps) for seed in (1, 2, 1))
    assert any(len({name for cars in own for name in cars}) > len(own[0]) for own in (first, other))

    def seen(history):
        return np.concatenate([car.observation for cars in history[:10] for car in cars.values()]).round(3).tolist()

    assert seen(first) == seen(again) != seen(other)
    return {car.ending for cars in first + other for car in cars.values()} - {None}
