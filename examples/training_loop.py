"""Train an Equinox network on Adult in minibatches, with the tracked objectives; audit it; blend it.

Run `pip install equinox`, then `python examples/training_loop.py`. Each batch is split over all of JAX's devices.
The held-out rows choose the blend's shares, which its guarantee allows for, and never a setting of the training.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec

import jbop
from jbop.datasets import Dataset, Split, with_groups

GROUPS = 10
BATCH = 64
EPOCHS = 12


class Network(eqx.Module):
    hidden: eqx.nn.Linear
    output: eqx.nn.Linear

    def __init__(self, features: int, key: jax.Array) -> None:
        first, second = jax.random.split(key)
        self.hidden = eqx.nn.Linear(features, 16, key=first)
        self.output = eqx.nn.Linear(16, "scalar", key=second)

    def __call__(self, x: jax.Array) -> jax.Array:
        """The logits of `[rows, features]`. A generic network reads only the columns before the group's."""
        return jax.vmap(lambda row: self.output(jnp.tanh(self.hidden(row))))(x[:, : self.hidden.in_features])


class Batch(NamedTuple):
    x: Any
    y: Any
    group_ids: Any


class Objective(NamedTuple):
    """`update(state, losses, batch)` gives the loss to differentiate and the next state."""

    update: Callable[[Any, jax.Array, Batch], tuple[jax.Array, Any]]
    state: Any


MEAN_LOSS = Objective(lambda state, losses, batch: (losses.mean(), state), None)


def no_harm(generic: Network, group_sizes: np.ndarray) -> Objective:
    penalty = jbop.stats.tracked_no_harm(group_sizes, temperature=0.002, standard_errors=2.0)

    def update(state: Any, losses: jax.Array, batch: Batch) -> tuple[jax.Array, Any]:
        value, state = penalty.update(state, log_losses(generic, batch), losses, batch.group_ids)
        return losses.mean() + value, state

    return Objective(update, penalty.init())


def egalitarian() -> Objective:
    malfare = jbop.fair.tracked_malfare(jbop.fair.egalitarian(), GROUPS)
    return Objective(
        lambda state, losses, batch: malfare.update(state, losses, batch.group_ids), malfare.init()
    )


def log_losses(model: Network, batch: Batch) -> jax.Array:
    return optax.sigmoid_binary_cross_entropy(model(batch.x), batch.y)


def in_batches(split: Split, order: np.ndarray) -> Batch:
    """These rows as `[batches, BATCH, …]`, with each batch split over the devices. The position −1 is padding."""
    ids = split.group_ids
    order = order.reshape(-1, BATCH)
    batches = Batch(
        with_groups(split.x, ids, GROUPS)[order], split.y[order], np.where(order < 0, -1, ids[order])
    )
    return jax.device_put(batches, PartitionSpec(None, "data"))


def train(objective: Objective, features: int, split: Split) -> Network:
    steps_per_epoch = len(split.y) // BATCH
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, EPOCHS * steps_per_epoch))

    def step(carry: tuple, batch: Batch) -> tuple[tuple, None]:
        model, optimizer_state, state = carry

        def total(model: Network) -> tuple[jax.Array, Any]:
            loss, following = objective.update(state, log_losses(model, batch), batch)
            return loss + 1e-3 * optax.tree.norm(model, squared=True), following

        gradient, state = jax.grad(total, has_aux=True)(model)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state)
        return (eqx.apply_updates(model, updates), optimizer_state, state), None

    @jax.jit
    def epoch(carry: tuple, batches: Batch) -> tuple:
        return jax.lax.scan(step, carry, batches)[0]

    model = Network(features, jax.random.key(0))
    carry = jax.device_put((model, optimizer.init(model), objective.state), PartitionSpec())
    rng = np.random.default_rng(0)
    for _ in range(EPOCHS):
        carry = epoch(carry, in_batches(split, rng.permutation(len(split.y))[: steps_per_epoch * BATCH]))
    return carry[0]


@jax.jit
def summarize(generic: Network, model: Network, batches: Batch) -> tuple[jbop.stats.Summary, jax.Array]:
    """The sums that an audit needs, and for the blend both networks' probabilities, `[batches, 2, BATCH]`."""

    def add(summary: jbop.stats.Summary, batch: Batch) -> tuple[jbop.stats.Summary, jax.Array]:
        logits = generic(batch.x), model(batch.x)
        more = jbop.stats.summarize(batch.y, *logits, batch.group_ids, GROUPS, loss="log", logits=True)
        return jbop.stats.merge(summary, more), jax.nn.sigmoid(jnp.stack(logits))

    return jax.lax.scan(add, jbop.stats.empty_summary(GROUPS, loss="log"), batches)


class Evaluation(NamedTuple):
    audit: jbop.Audit
    rows: tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]
    """The outcomes, the generic and the personalized probabilities, and the groups."""


def evaluate(generic: Network, model: Network, split: Split) -> Evaluation:
    rows = len(split.y)
    order = np.pad(np.arange(rows), (0, -rows % BATCH), constant_values=-1)
    summary, chances = summarize(generic, model, in_batches(split, order))
    _, first_rows = np.unique(split.group_ids, return_index=True)
    labels = {name: column[first_rows] for name, column in split.groups.items()}
    chances = np.hstack(np.asarray(chances))[:, :rows]
    return Evaluation(jbop.audit_summary(summary, labels), (split.y, *chances, split.groups))


def run(data: Dataset) -> dict[str, dict[str, Evaluation]]:
    """Each objective's network on the training rows, which flatter it, and on the held-out rows."""
    features = data.train.x.shape[1]
    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("data",))):
        generic = train(MEAN_LOSS, features, data.train)
        objectives = {
            "mean loss": MEAN_LOSS,
            "no-harm penalty": no_harm(generic, np.bincount(data.train.group_ids)),
            "egalitarian": egalitarian(),
        }
        models = {name: train(each, features + GROUPS, data.train) for name, each in objectives.items()}
        return {
            rows: {name: evaluate(generic, model, split) for name, model in models.items()}
            for rows, split in {"training": data.train, "held-out": data.test}.items()
        }


def served_by_other_half(rows: tuple) -> np.ndarray:
    """Rows that chose the shares flatter the blend, so each half is served by the blend that the other chose."""
    y, generic, personalized, groups = rows
    half = np.arange(len(y)) % 2
    blends = [jbop.safe_blend(*rows, loss="log", weights=1.0 * (half != held_back)) for held_back in (0, 1)]
    return np.choose(half, [blend.predict(generic, personalized, groups) for blend in blends])


def report_audits(found: dict[str, dict[str, Evaluation]]) -> None:
    print(
        f"{'rows':10}{'objective':17}{'mean loss':11}{'worst loss':12}{'least BoP (95% interval)':30}verdict"
    )
    for split, by_objective in found.items():
        for name, (audit, _) in by_objective.items():
            worst_loss, gamma = max(group.personalized for group in audit.groups), audit.gamma
            least = f"{gamma.estimate:+.4f} ({gamma.low:+.4f}, {gamma.high:+.4f})"
            verdict = audit.verdict if split == "held-out" else "not valid"
            print(
                f"{split:10}{name:17}{audit.overall.personalized:<11.4f}{worst_loss:<12.4f}{least:30}{verdict}"
            )


def report_blends(held_out: dict[str, Evaluation]) -> None:
    print(f"{'blend of':17}{'groups gaining':16}{'people':8}{'full BoP':10}{'blend BoP':11}on the other half")
    for name, (_, rows) in held_out.items():
        y, generic, _, groups = rows
        blend = jbop.safe_blend(*rows, loss="log")
        gaining = sum(group.verdict == "benefits" for group in blend.groups)
        unflattered = jbop.audit(y, generic, served_by_other_half(rows), groups, loss="log").overall.bop
        print(
            f"{name:17}{gaining:<16}{blend.people_gaining:<8.0%}"
            f"{blend.full_bop:<+10.4f}{blend.bop:<+11.4f}{unflattered:+.4f}"
        )


if __name__ == "__main__":
    found = run(jbop.datasets.load_adult())
    report_audits(found)
    print()
    report_blends(found["held-out"])
