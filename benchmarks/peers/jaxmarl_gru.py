"""The race with a GRU in JaxMARL: jaxmarl_gru.py SECONDS SEED [STEPS]

This is recurrent IPPO on Sparring's network: a dense layer, a GRU whose input is added to its output, and the logits.
The critic has one dense layer, and reads the observation and the memory that was recorded. A minibatch is whole
episodes. It is written for speed as `jaxmarl_ppo.py` is. In learning, only the hidden state's product is left in the
loop over the steps.
"""

import sys

import jaxmarl_ppo as base
import numpy as np
import race
from jaxmarl_ppo import ENV, OPTIMISER, chosen, forward, jax, jnp, joined

EPISODES, UNITS = race.ENVS * race.AGENTS, race.GRU_UNITS


def networks(rng):
    """The cell is initialised as torch's is."""
    inputs, actions = ENV.observation_space(ENV.agents[0]).shape[0], ENV.action_space(ENV.agents[0]).n
    shapes = (UNITS, 3 * UNITS), 3 * UNITS
    cell = [[rng.uniform(-1, 1, shape).astype(np.float32) / UNITS**0.5 for shape in shapes] for _ in range(2)]
    dense, out = base.network(rng, (inputs, UNITS, actions), 0.01)
    actor = {"dense": dense, "input": cell[0], "hidden": cell[1], "out": out}
    return {"actor": actor, "critic": base.network(rng, (inputs + UNITS, UNITS, 1), 1.0)}


def linear(layer, x):
    return x @ layer[0] + layer[1]


def gru(actor, memory, from_input):
    reset, update, candidate = jnp.split(from_input, 3, -1)
    hidden_reset, hidden_update, hidden_candidate = jnp.split(linear(actor["hidden"], memory), 3, -1)
    candidate = jnp.tanh(candidate + jax.nn.sigmoid(reset + hidden_reset) * hidden_candidate)
    memory = candidate + jax.nn.sigmoid(update + hidden_update) * (memory - candidate)
    return memory, memory


def rollout(actor, key):
    """One episode of every copy. Arrays are [STEPS, EPISODES, ...]. What the critic sees has one more step."""

    def step(carry, key):
        obs, memory, state = carry
        action_key, env_key = jax.random.split(key)
        features = jnp.tanh(linear(actor["dense"], obs))
        next_memory, _ = gru(actor, memory, linear(actor["input"], features))
        log_probs = jax.nn.log_softmax(linear(actor["out"], features + next_memory))
        actions = jax.random.categorical(action_key, log_probs)
        by_agent = dict(zip(ENV.agents, actions.reshape(race.AGENTS, race.ENVS), strict=True))
        after, state, rewards, _, _ = jax.vmap(ENV.step_env, (None, 0, 0))(env_key, state, by_agent)
        record = jnp.concatenate([obs, memory], -1), obs, actions, chosen(log_probs, actions), joined(rewards)
        return (joined(after), next_memory, state), record

    reset_key, step_key = jax.random.split(key)
    obs, state = jax.vmap(ENV.reset)(jax.random.split(reset_key, race.ENVS))
    start = joined(obs), jnp.zeros((EPISODES, UNITS)), state
    (*last, _), (seen, *steps) = jax.lax.scan(step, start, jax.random.split(step_key, race.STEPS))
    return jnp.concatenate([seen, jnp.concatenate(last, -1)[None]]), *steps


def flat(x):
    return x.reshape(-1, *x.shape[2:])


def loss(weights, seen, obs, actions, old_log_probs, advantages, targets):
    actor, (steps, episodes) = weights["actor"], actions.shape
    features = jnp.tanh(linear(actor["dense"], flat(obs)))
    from_input = linear(actor["input"], features).reshape(steps, episodes, -1)
    _, memories = jax.lax.scan(lambda *x: gru(actor, *x), jnp.zeros((episodes, UNITS)), from_input)
    logits, values = linear(actor["out"], features + flat(memories)), forward(weights["critic"], flat(seen))
    return base.objective(logits, values[:, 0], *map(flat, (actions, old_log_probs, advantages, targets)))


@jax.jit
def train(weights, moments, key, minibatches):
    """One batch. `minibatches` is [EPOCHS * MINIBATCHES, EPISODES / MINIBATCHES] indices of episodes."""
    key, rollout_key = jax.random.split(key)
    seen, obs, actions, log_probs, rewards = rollout(weights["actor"], rollout_key)
    values = forward(weights["critic"], flat(seen)).reshape(race.STEPS + 1, -1)
    advantages = base.gae(rewards, values)
    samples = seen[:-1], obs, actions, log_probs, base.standardized(advantages), advantages + values[:-1]

    def update(carry, indices):
        weights, moments = carry
        changes, moments = OPTIMISER.update(jax.grad(loss)(weights, *(x[:, indices] for x in samples)), moments)
        return (base.optax.apply_updates(weights, changes), moments), None

    (weights, moments), _ = jax.lax.scan(update, (weights, moments), minibatches)
    return (weights, moments, key), rewards.sum(0).mean()


if __name__ == "__main__":
    base.main(train, networks, EPISODES, *sys.argv[1:])
