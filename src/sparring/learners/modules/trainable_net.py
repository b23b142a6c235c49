"""A network that is trained: its weights, their optimiser, and its target weights."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from sparring.envs.contract import Spaces
from sparring.experience.joint_obs import NetworkObs
from sparring.lazy import torch
from sparring.learners.modules.checkpointable import Checkpointable
from sparring.learners.modules.optimizer import Optimizer
from sparring.ops.arrays import Array, Floats, Ints
from sparring.ops.devices import on_device, scalar, to_tensor
from sparring.ops.kernels import passes
from sparring.policies import placement
from sparring.policies.models import MODELS, Model, NetworkIO, build
from sparring.policies.network import Network
from sparring.policies.torch_view import ObsBatch, TorchView

_NO_OBSERVATION = Spaces(spaces.Box(0, 1, (0,)), spaces.Discrete(1))


class WeightMode(enum.Enum):
    """Which weights a forward pass uses."""

    #: The current weights, which get a gradient.
    ONLINE = enum.auto()
    #: The current weights, which get no gradient, though one may pass through them to the inputs.
    DETACHED = enum.auto()
    #: The target weights, which follow the current ones through `polyak_update`.
    TARGET = enum.auto()


class TrainableNet(Checkpointable):
    """A model with flat weights that are changed in place, their Adam optimiser, and a target copy of them.

    All of these are on the learner's device, and so are its outputs.
    """

    saved: ClassVar = {"target_weights": "target", "optimizer": "optimizer"}

    def __init__(self, model: Model, weights: Floats, scaling: Callable[[], Floats], fused: bool) -> None:
        self.model, self.weights, self.scaling, self.fused = model, on_device(weights), scaling, fused
        self.optimizer, self.target_weights = Optimizer(self.weights), self.weights.copy()
        self._views: dict[WeightMode, TorchView] = {}
        self._precision = placement.current().precision

    def view(self, mode: WeightMode) -> TorchView:
        """Return the model as a torch function of those weights."""
        if mode not in self._views:
            weights = self.target_weights if mode is WeightMode.TARGET else self.weights
            self._views[mode] = TorchView(self.model, weights, self.fused, mode is WeightMode.ONLINE, self._precision)
        return self._views[mode]

    def __call__(
        self, mode: WeightMode, rows: ObsBatch, context: Sequence[Floats] = (), extra: torch.Tensor | None = None
    ) -> torch.Tensor:
        """`[row, output]`. A critic reads each row's memory, then `context`, then `extra`, which gets a gradient."""
        if context:
            rows = rows._replace(memory=np.concatenate([rows.memory, *context], axis=1, dtype=np.float32))
        return self.view(mode).step(rows, self.scaling(), extra=extra)[0]

    def on(self, mode: WeightMode, network_obs: NetworkObs) -> torch.Tensor:
        """`[row, output]` of a policy's network. One with memory is unrolled over each row's history."""
        if not self.model.memory:
            return self(mode, network_obs.rows)
        outputs = self.view(mode).outputs(network_obs.history, network_obs.at, network_obs.start, self.scaling())
        if (absent := network_obs.at < 0).any():
            return torch.where(to_tensor(absent)[:, None], self(mode, network_obs.rows), outputs)
        return outputs

    @property
    def is_compiled(self) -> bool:
        """Whether it runs in the compiled kernels, so that `forward` and `backward` can be used."""
        return bool(self.fused and self.model.mlp)

    def forward(
        self, mode: WeightMode, observations: Array, context: Floats, keep: bool = False
    ) -> tuple[Floats, Floats]:
        """The outputs, computed without torch. With `keep`, also the activations that `backward` needs."""
        assert self.model.mlp
        weights = self.target_weights if mode is WeightMode.TARGET else self.weights
        return passes.forward_pass(self.model.mlp, weights, self.scaling(), observations, context, keep)

    def backward(
        self, activations: Floats, output_grads: Floats, for_weights: bool = True, last_inputs: int = 0
    ) -> tuple[Floats, Floats]:
        """The gradient of the weights, if it is asked for, and the gradients of that many of the last inputs."""
        assert self.model.mlp
        gradient = np.zeros(len(self.weights) * for_weights, np.float32)
        input_grads = passes.backward_pass(
            self.model.mlp, self.weights, activations, output_grads, gradient, last_inputs
        )
        return gradient, input_grads

    def rescale(self, scale: float, shift: float, outputs: slice = slice(None)) -> None:
        """Change the last layer, so that some outputs are multiplied by `scale` and then raised by `shift`."""
        units = self.model.output_units()[:, outputs]
        for weights in (self.weights, self.target_weights):
            weights[units] *= scale
            weights[units[-1]] += shift
        self.optimizer.on_weights_changed()

    def polyak_update(self, rate: float) -> None:
        """Move the target weights that share of the way to the current ones."""
        self.target_weights += np.float32(rate) * (self.weights - self.target_weights)

    def restart(self) -> None:
        super().restart()
        self.target_weights[:] = self.weights


class TrainableMLP(TrainableNet):
    """A new MLP with these layer sizes, from its input to its output. `gain` scales its last layer's first weights."""

    def __init__(
        self, sizes: Sequence[int], rng: np.random.Generator, fused: bool, activation: str = "relu", gain: float = 1.0
    ) -> None:
        choice = MODELS.choose({"name": "mlp", "hidden": sizes[1:-1], "activation": activation}, "model")
        model = build(choice, _NO_OBSERVATION, NetworkIO(sizes[-1], reads=sizes[0]))
        super().__init__(model, model.initial_weights(gain, rng), lambda: _NO_OBSERVATION.observations.scaling, fused)

    @staticmethod
    def rows(inputs: Floats) -> ObsBatch:
        """`inputs[row, feature]` as a batch with empty observations, in which they take the place of the memory."""
        empty = np.zeros((len(inputs), 0), np.float32)
        return ObsBatch(
            empty, empty.astype(bool), np.zeros(len(inputs), np.int64), np.ascontiguousarray(inputs, like=inputs)
        )

    def apply(self, mode: WeightMode, inputs: Floats | torch.Tensor) -> torch.Tensor:
        """`[..., output]` for `inputs[..., feature]`."""
        flat = inputs.reshape(-1, inputs.shape[-1])
        if not isinstance(flat, torch.Tensor):
            return self(mode, self.rows(flat)).unflatten(0, inputs.shape[:-1])
        return self(mode, self.rows(np.zeros((len(flat), 0), np.float32)), extra=flat).unflatten(0, inputs.shape[:-1])


def policy_net(network: Network, fused: bool) -> TrainableNet:
    """A `TrainableNet` that trains the weights of one of a policy's networks in place."""
    return TrainableNet(network.model, network.weights, network.scaling, fused)


def critic_net(
    network: Network, context_size: int, outputs: int, rng: np.random.Generator, fused: bool
) -> TrainableNet:
    """A new network whose inputs are the observation and memory of `network`, and `context_size` more numbers."""
    model = network.critic(context_size, outputs)
    return TrainableNet(model, model.initial_weights(1.0, rng), network.scaling, fused)


def nets_in(*parts: object) -> Iterator[TrainableNet]:
    """Every network that these parts save, at any depth."""
    for part in parts:
        if isinstance(part, TrainableNet):
            yield part
        elif isinstance(part, Checkpointable):
            yield from nets_in(*part.parts())


def gradients_of(loss: torch.Tensor, nets: Sequence[TrainableNet]) -> list[Floats]:
    """Each network's flat gradient, which is valid until its next backward pass."""
    if not torch.is_tensor(loss) or loss.numel() != 1:
        found = f"a tensor of shape {list(loss.shape)}" if torch.is_tensor(loss) else repr(loss)
        raise TypeError(f"a loss must return one number as a tensor, such as a mean, but this one returned {found}.")
    gradients = [net.view(WeightMode.ONLINE).grads for net in nets]
    for gradient in gradients:
        gradient.fill(0)
    if loss.requires_grad:
        loss.backward()
    return gradients


def apply_gradients(
    nets: Sequence[TrainableNet], gradients: Sequence[Floats], lr: float, max_norm: float | None
) -> float:
    """Clip each network's gradient on its own, and take a step. Returns the norm of all the gradients together."""
    return joint_norm([net.optimizer.step(grads, lr, max_norm) for net, grads in zip(nets, gradients, strict=True)])


def joint_norm(norms: Sequence[float]) -> float:
    """The norm of several gradients together."""
    return scalar(functools.reduce(np.hypot, norms)) if norms else 0.0


def gradient_step(loss: torch.Tensor, nets: Sequence[TrainableNet], lr: float, max_norm: float | None) -> float:
    """Take one Adam step of each network that lowers `loss`. Returns the norm of the gradient."""
    return apply_gradients(nets, gradients_of(loss, nets), lr, max_norm)


def chunks(indices: Ints, features: int) -> list[Ints]:
    """Split rows into chunks that fit in one forward pass, since a whole batch of images is large as floats."""
    return np.array_split(indices, min(max(1, len(indices)), 1 + len(indices) * features // 2**24))
