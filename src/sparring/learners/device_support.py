"""Whether a learner can run on a GPU. The built-in ones can, and so can a subclass whose own code sees only tensors."""

from __future__ import annotations

import inspect

from sparring.learners.contract import Learner

#: The methods that are given tensors, or no arrays at all.
_TENSOR_METHODS = {"loss", "actor_loss", "critic_loss", "objective", "make_heads", "check", "initial_policy"}


def cpu_only_reason(learner: type[Learner]) -> str | None:
    """Say why the learner must run on the CPU, if it must."""
    if learner.runs_on_device is not None:
        return None if learner.runs_on_device else "it sets runs_on_device = False"
    for part in filter(None, (learner, getattr(learner, "trainer", None), getattr(learner, "updater", None))):
        built_in = [base for base in part.__mro__ if base.__module__.partition(".")[0] == "sparring"]
        for base in (base for base in part.__mro__ if base not in built_in):
            for name, member in vars(base).items():
                overrides = inspect.isfunction(member) and any(name in vars(ours) for ours in built_in)
                if overrides and name not in _TENSOR_METHODS:
                    return f"{base.__name__}.{name} works with NumPy arrays"
    return None
