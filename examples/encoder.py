"""Your own encoder: a torch module from observations to features. Sparring adds the heads.

Try it with:

    sparring train env=gymnasium/CartPole-v1 model=examples/encoder.py:Residual model.width=32 stop.steps=30000
"""

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, observation_space, width=64, pretrained=None):
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(observation_space.shape[0], width), nn.Tanh())
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.Tanh())
        if pretrained:
            self.stem.load_state_dict(torch.load(pretrained, weights_only=True))
            self.stem.requires_grad_(False)

    def forward(self, observation):
        features = self.stem(observation)
        return features + self.block(features)
