"""The recurrent layers in a user's module, on a GPU."""

from __future__ import annotations

import torch
from torch import nn


def avoid_cudnn(module: nn.Module) -> None:
    """Make each `nn.LSTM`, `nn.GRU` and `nn.RNN` use torch's own kernels, wherever it is called from.

    Modules stay in evaluation mode, where cuDNN has no backward pass. It would also move the weights into a buffer of
    its own, though they must remain views of the flat array.
    """
    for layer in module.modules():
        if isinstance(layer, nn.RNNBase):
            forward = torch.backends.cudnn.flags(enabled=False)(layer.forward)
            vars(layer).update(forward=forward, flatten_parameters=lambda: None)
