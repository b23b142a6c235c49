"""Finding a device and a precision that work on this machine, which may not be the one that the run began on."""

from __future__ import annotations

import socket
import sys

import numpy as np

from sparring.errors import Error
from sparring.lazy import torch
from sparring.learners.device_support import cpu_only_reason
from sparring.ops import devices
from sparring.options import Component
from sparring.policies.device_stack import run_blank_row
from sparring.policies.network import Network
from sparring.policies.network_policy import NetworkPolicy
from sparring.policies.placement import network_on_device
from sparring.policies.torch_view import TorchView
from sparring.workers.gpu_order import gpus_in_order


def choose_device(device: str, learner: Component, policy: NetworkPolicy, preferred_gpu: int) -> str:
    """Return the first GPU that can run the policy, starting from the preferred one, or else the CPU.

    A GPU that torch counts may be full, taken or too old for this torch, and a Ray node may have a CPU-only torch. The
    user's module may make a tensor on the CPU.
    """
    if device == devices.CPU:
        return device
    if reason := cpu_only_reason(learner.cls):
        print(f"Learner '{learner.name}' runs on the CPU, since {reason}.", file=sys.stderr)
        return devices.CPU
    reason = "torch finds none"
    for candidate in gpus_from(preferred_gpu) if device == "cuda" else [device]:
        try:
            with devices.using(candidate):
                for network in policy.networks:
                    _try_on_device(network)
        except (RuntimeError, AssertionError, Error) as error:
            reason = str(error).partition("\n")[0]
        else:
            return candidate
    print(f"No GPU on {socket.gethostname()} can be used ({reason}), so its learner runs on the CPU.", file=sys.stderr)
    return devices.CPU


def _try_on_device(network: Network) -> None:
    """Run all of the modules that the user may have written: the encoder, the head and the critic."""
    run_blank_row(network)
    if network.model_choice and network.model_choice.options.critic:
        critic = network.critic()
        weights = devices.on_device(critic.initial_weights(1.0, np.random.default_rng(0)))
        TorchView(critic, weights, learns=False).step(network_on_device(network).blank(), network.scaling())


def gpus_from(first: int) -> list[str]:
    return [f"cuda:{index}" for index in gpus_in_order(torch.cuda.device_count(), first)]


def choose_precision(precision: str, device: str) -> str:
    if precision == "bfloat16" and not has_bfloat16(device):
        print(f"The {device} of {socket.gethostname()} has no bfloat16, so it learns in float32.", file=sys.stderr)
        return "float32"
    return precision


def has_bfloat16(device: str) -> bool:
    """Whether the device has instructions for bfloat16's matrix products. Without them it is slower than float32."""
    if device.startswith("cuda"):
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device == devices.CPU:
        features = torch.cpu.get_capabilities()
        return any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return False
