"""What training on minibatches reaches, by objective and method: `python -m bench.minibatches [--seeds 3]`.

Each figure is the objective on the whole training set, weight decay included, averaged over the seeds.
"""

import argparse
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bench.adult_network import (
    GROUPS,
    PENALTY,
    PLAIN,
    Objective,
    Params,
    Rows,
    init,
    log_losses,
    rows_of,
    stateless,
    tracked_malfare,
    tracked_penalty,
    training_step,
    weight_decay,
)
from jbop import fair, stats
from jbop.datasets import load_adult

STEPS, BATCH = 6000, 64
FULL_BATCH_STEPS = 1500
DRO_STEP = 0.01
METHODS = ["Full batch", "Plain mean loss", "Reweighted", "Group DRO", "The batch's own", "Tracked"]


def train(objective: Objective, rows: Rows, seeds: int, *, full_batch: bool = False) -> Params:
    """One network for each seed, by Adam from 0.01 with a cosine decay."""
    steps = FULL_BATCH_STEPS if full_batch else STEPS
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, steps))
    step = training_step(objective, optimizer)

    def run(key: jax.Array, rows: Rows) -> Params:
        def on_batch(carry: tuple, chosen: jax.Array | None) -> tuple:
            return step(carry, rows if chosen is None else jax.tree.map(lambda column: column[chosen], rows))

        weights_key, rows_key = jax.random.split(key)
        params = init(weights_key, rows.x.shape[1])
        batches = None if full_batch else jax.random.randint(rows_key, (steps, BATCH), 0, len(rows.y))
        return jax.lax.scan(on_batch, (params, optimizer.init(params), objective.state), batches, steps)[0][0]

    return jax.jit(jax.vmap(run, (0, None)))(jax.random.split(jax.random.key(0), seeds), rows)


def reweighted(sizes: np.ndarray) -> Objective:
    """Each row weighs the inverse of its group's size."""
    weights = jnp.asarray(sizes.sum() / (GROUPS * sizes))
    return stateless(lambda losses, rows: jnp.mean(weights[rows.group_ids] * losses))


def group_dro(sizes: np.ndarray) -> Objective:
    """Exponentiated ascent on the groups' weights, by each batch's unbiased estimate of their risks."""
    expected_rows = BATCH * sizes / sizes.sum()

    def update(log_weights: jax.Array, losses: jax.Array, rows: Rows) -> tuple[jax.Array, jax.Array]:
        risks = jax.ops.segment_sum(losses, rows.group_ids, GROUPS) / expected_rows
        log_weights = jax.nn.log_softmax(log_weights + DRO_STEP * jax.lax.stop_gradient(risks))
        return jnp.exp(log_weights) @ risks, log_weights

    return Objective(update, jnp.zeros(GROUPS))


def malfare_of(malfare: fair.Malfare, losses: jax.Array, rows: Rows) -> jax.Array:
    return fair.malfare_objective(malfare, losses, rows.group_ids, GROUPS)


def penalized(losses: jax.Array, rows: Rows) -> jax.Array:
    return losses.mean() + stats.no_harm_penalty(rows.generic_loss, losses, rows.group_ids, GROUPS, **PENALTY)


def gain(losses: jax.Array, rows: Rows) -> jax.Array:
    return stats.overall_bop(rows.generic_loss, losses)


def least_gain(losses: jax.Array, rows: Rows) -> jax.Array:
    return stats.min_group_bop(rows.generic_loss, losses, rows.group_ids, GROUPS)


def mean_over_seeds(function: Callable, networks: Params, rows: Rows) -> float:
    return float(jax.vmap(function, (0, None))(jax.vmap(log_losses, (0, None))(networks, rows), rows).mean())


def print_row(name: str, cells: list[str]) -> None:
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main(seeds: int) -> None:
    data = load_adult()
    sizes = np.bincount(data.train.group_ids)
    generic = train(PLAIN, rows_of(data.train, personalized=False), 1, full_batch=True)
    generic = jax.tree.map(lambda leaf: leaf[0], generic)
    rows, held_out = (
        rows_of(split, personalized=True)._replace(
            generic_loss=log_losses(generic, rows_of(split, personalized=False))
        )
        for split in (data.train, data.test)
    )
    peers = [train(objective, rows, seeds) for objective in (PLAIN, reweighted(sizes), group_dro(sizes))]
    goals = {
        "Egalitarian": (partial(malfare_of, fair.egalitarian()), tracked_malfare(fair.egalitarian())),
        "`PowerMean(4)`": (partial(malfare_of, fair.PowerMean(4)), tracked_malfare(fair.PowerMean(4))),
        "Mean loss and the no-harm penalty": (penalized, tracked_penalty(sizes)),
    }
    print_row("Training objective reached", METHODS)
    print("|---|" + "--:|" * len(METHODS))
    for name, (goal, tracked) in goals.items():
        full = train(stateless(goal), rows, seeds, full_batch=True)
        trained = [full, *peers, train(stateless(goal), rows, seeds), train(tracked, rows, seeds)]
        reached = [
            mean_over_seeds(goal, each, rows) + jax.vmap(weight_decay)(each).mean() for each in trained
        ]
        print_row(name, [f"{value:.3f}" for value in reached])
    for name, function in {"Its held-out gain": gain, "That of its worst group": least_gain}.items():
        print_row(name, [f"{mean_over_seeds(function, each, held_out):+.3f}" for each in trained])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    main(parser.parse_args().seeds)
