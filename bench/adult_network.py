"""The network that the training benchmarks share: 16 tanh units on Adult, with sex × race as ten groups."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jbop import fair, stats
from jbop.datasets import Split, with_groups

GROUPS, HIDDEN, DECAY = 10, 16, 1e-3
PENALTY = {"temperature": 0.002, "standard_errors": 2.0}

Params = dict[str, jax.Array]


class Rows(NamedTuple):
    x: jax.Array
    y: jax.Array
    group_ids: jax.Array
    generic_loss: jax.Array


class Objective(NamedTuple):
    """`update(state, losses, rows)` gives the loss to differentiate and the next state."""

    update: Callable[[Any, jax.Array, Rows], tuple[jax.Array, Any]]
    state: Any = None


def stateless(function: Callable[[jax.Array, Rows], jax.Array]) -> Objective:
    return Objective(lambda _, losses, rows: (function(losses, rows), None))


PLAIN = stateless(lambda losses, _: losses.mean())


def tracked_malfare(malfare: fair.Malfare) -> Objective:
    objective = fair.tracked_malfare(malfare, GROUPS)
    return Objective(
        lambda state, losses, rows: objective.update(state, losses, rows.group_ids), objective.init()
    )


def tracked_penalty(group_sizes: np.ndarray) -> Objective:
    penalty = stats.tracked_no_harm(group_sizes, **PENALTY)

    def update(state: Any, losses: jax.Array, rows: Rows) -> tuple[jax.Array, Any]:
        value, state = penalty.update(state, rows.generic_loss, losses, rows.group_ids)
        return losses.mean() + value, state

    return Objective(update, penalty.init())


def rows_of(split: Split, *, personalized: bool) -> Rows:
    ids = split.group_ids
    x = with_groups(split.x, ids, GROUPS) if personalized else split.x
    return jax.device_put(Rows(x, split.y, ids, np.zeros_like(split.y)))


def init(key: jax.Array, features: int) -> Params:
    first, second = jax.random.split(key)
    return {
        "hidden": jax.random.normal(first, (features, HIDDEN)) / features**0.5,
        "hidden_bias": jnp.zeros(HIDDEN),
        "output": jax.random.normal(second, (HIDDEN,)) / HIDDEN**0.5,
        "output_bias": jnp.zeros(()),
    }


def log_losses(params: Params, rows: Rows) -> jax.Array:
    hidden = jnp.tanh(rows.x @ params["hidden"] + params["hidden_bias"][None])
    return optax.sigmoid_binary_cross_entropy(hidden @ params["output"] + params["output_bias"], rows.y)


def weight_decay(params: Params) -> jax.Array:
    return DECAY * optax.tree.norm(params, squared=True)


def training_step(objective: Objective, optimizer: optax.GradientTransformation) -> Callable:
    """`step((params, optimizer state, objective state), rows)` gives the next three, and the loss."""

    def step(carry: tuple, rows: Rows) -> tuple[tuple, jax.Array]:
        params, optimizer_state, state = carry

        def total(params: Params) -> tuple[jax.Array, Any]:
            value, following = objective.update(state, log_losses(params, rows), rows)
            return value + weight_decay(params), following

        (loss, state), gradient = jax.value_and_grad(total, has_aux=True)(params)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state)
        return (optax.apply_updates(params, updates), optimizer_state, state), loss

    return step
