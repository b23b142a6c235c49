"""The race's network as a user would supply it."""

from torch import nn


def two_layers(observation_space):
    return nn.Sequential(nn.Linear(observation_space.shape[0], 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())
