"""Returns and advantages over chains of decisions.

Decisions come in order, one agent's after another. `next_obs_index[i]` is the row of the observation that came
after decision `i`, or -1 if its episode terminated. `continues[i]` says that decision `i + 1` was made on
that observation. Where it was not, because of a time limit or the end of the batch, the return is
bootstrapped from the observation's value.

On the CPU, a kernel runs each recursion backwards, one decision at a time. A GPU takes all decisions at once, and
doubles the number of steps that each sum covers until that is the longest chain.
"""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Bools, Floats, Ints
from sparring.ops.devices import is_on_device
from sparring.ops.jit import inner_kernel, kernel


def gae(
    reward: Floats, values: Floats, obs_index: Ints, next_obs_index: Ints, continues: Bools, gamma: float, lam: float
) -> Floats:
    """Generalised advantage estimates `[decision]`, from `values[row]`: Schulman et al. (2016), equation 16.

    `reward` and the three links are `[decision]`, as a `Decisions` holds them. `lam` is GAE's λ.
    """
    if not is_on_device(values):
        advantages = np.empty(len(reward), np.float32)
        _gae(reward, values, obs_index, next_obs_index, continues, gamma, lam, advantages)
        return advantages
    td_errors = _td_errors(reward, values, obs_index, next_obs_index, gamma)
    return _discounted_sums(td_errors, continues * gamma * lam, continues).astype(np.float32)


def v_trace(
    reward: Floats,
    values: Floats,
    obs_index: Ints,
    next_obs_index: Ints,
    continues: Bools,
    rho: Floats,
    trace: Floats,
    gamma: float,
    lam: float,
) -> tuple[Floats, Floats]:
    """Advantages and value targets `[decision]` for a policy other than the one that acted.

    The targets are equation 1 of Espeholt et al. (2018), with the λ of their remark 2. `rho` and `trace` are each
    decision's importance weight, truncated as the paper's ρ and c. Where both are 1, this is the same as `gae`.
    """
    if not is_on_device(values):
        return _v_trace(reward, values, obs_index, next_obs_index, continues, rho, trace, gamma, lam)
    td_errors, decay = _td_errors(reward, values, obs_index, next_obs_index, gamma), continues * gamma * lam
    carried = _discounted_sums(rho * td_errors, trace * decay, continues)
    advantages = rho * (td_errors + decay * np.roll(carried, -1, axis=0))
    return advantages.astype(np.float32), (values[obs_index] + carried).astype(np.float32)


def n_step(
    reward: Floats, next_obs_index: Ints, continues: Bools, gamma: float, steps: int
) -> tuple[Floats, Ints, Floats]:
    """For each decision, the sum of up to `steps` discounted rewards, the row to bootstrap from, and its discount.

    The discount is 0, and the row -1, where the episode terminated.
    """
    if not is_on_device(reward):
        return _n_step(reward, next_obs_index, continues, gamma, steps)
    _, bootstrap_index, discount = _n_step(np.zeros(len(reward), np.float32), next_obs_index, continues, gamma, steps)
    total, decay = reward, np.asarray(continues * np.float32(gamma), like=reward)
    for _ in range(min(steps, _longest_chain(continues)) - 1):
        total = reward + decay * np.roll(total, -1, axis=0)
    return total, bootstrap_index, discount


def _td_errors(reward: Floats, values: Floats, obs_index: Ints, next_obs_index: Ints, gamma: float) -> Floats:
    """As in the kernels, they are float64, since each is a small difference between large values."""
    values = values.astype(np.float64)
    return reward + np.where(next_obs_index >= 0, gamma * values[next_obs_index], 0) - values[obs_index]


def _discounted_sums(terms: Floats, decay: Floats, continues: Bools) -> Floats:
    """Solve `sums[i] = terms[i] + decay[i] * sums[i + 1]`, where `decay` is 0 at the end of each chain."""
    sums, decay = terms, np.asarray(decay, like=terms)
    for doubling in range((_longest_chain(continues) - 1).bit_length()):
        sums = sums + decay * np.roll(sums, -(2**doubling), axis=0)
        decay = decay * np.roll(decay, -(2**doubling), axis=0)
    return sums


def _longest_chain(continues: Bools) -> int:
    return int(np.diff(np.flatnonzero(~continues), prepend=-1).max(initial=1))


@inner_kernel
def _gae(
    reward: Floats,
    values: Floats,
    obs_index: Ints,
    next_obs_index: Ints,
    continues: Bools,
    gamma: float,
    lam: float,
    result: Floats,
) -> None:
    carried = 0.0
    for index in range(len(reward) - 1, -1, -1):
        next_value = values[next_obs_index[index]] * (next_obs_index[index] >= 0)
        td_error = reward[index] + gamma * next_value - values[obs_index[index]]
        carried = td_error + gamma * lam * carried * continues[index]
        result[index] = carried


@kernel
def _v_trace(
    reward: Floats,
    values: Floats,
    obs_index: Ints,
    next_obs_index: Ints,
    continues: Bools,
    rho: Floats,
    trace: Floats,
    gamma: float,
    lam: float,
) -> tuple[Floats, Floats]:
    advantage, target = np.empty(len(reward), np.float32), np.empty(len(reward), np.float32)
    carried = 0.0
    for index in range(len(reward) - 1, -1, -1):
        next_value = values[next_obs_index[index]] * (next_obs_index[index] >= 0)
        td_error = reward[index] + gamma * next_value - values[obs_index[index]]
        tail = gamma * lam * carried * continues[index]
        carried = rho[index] * td_error + trace[index] * tail
        advantage[index], target[index] = rho[index] * (td_error + tail), values[obs_index[index]] + carried
    return advantage, target


@kernel
def _n_step(
    reward: Floats, next_obs_index: Ints, continues: Bools, gamma: float, steps: int
) -> tuple[Floats, Ints, Floats]:
    total, discount = np.zeros(len(reward), np.float32), np.empty(len(reward), np.float32)
    bootstrap_index = np.empty_like(next_obs_index)
    for index in range(len(reward)):
        at, weight = index, 1.0
        while True:
            total[index] += weight * reward[at]
            weight *= gamma
            if at + 1 == index + steps or not continues[at]:
                break
            at += 1
        bootstrap_index[index] = next_obs_index[at]
        discount[index] = weight if next_obs_index[at] >= 0 else 0.0
    return total, bootstrap_index, discount
