"""A large dense layer, such as the one after the convolutions, that is quick on the few rows of one rollout step."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from sparring.ops.kernels.winograd import product
from sparring.policies.nets.conv_layer import can_leave_torch

#: With these numbers of rows, BLAS spends about as long on rearranging the weights as on multiplying by them.
_FEW_ROWS = range(4, 33)


class WideLinear(nn.Linear):
    #: A smaller layer gains less than leaving torch costs.
    MIN_WEIGHTS = 2**18

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not can_leave_torch(input, self.weight):
            return super().forward(input)
        if input.shape[1:] != (self.in_features,) or len(input) not in _FEW_ROWS:
            return super().forward(input)
        # The transposed product reads each weight once, in the order in which they are stored.
        columns, weight = np.ascontiguousarray(input.detach().numpy().T), self.weight.detach().contiguous().numpy()
        result = np.empty((self.out_features, len(input)), np.float32)
        product(result.ravel(), np.zeros(len(input), np.float32), weight.ravel(), columns, self.out_features)
        return torch.from_numpy(np.add(result.T, self.bias.detach().numpy(), order="C"))
