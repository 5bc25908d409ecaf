"""Train a personalized model on Adult under a no-harm penalty and under egalitarian malfare, then audit it.

Run `python examples/training_loop.py`. The held-out rows are used once, to report, and never to choose a setting.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

import jbop
from jbop.datasets import MLP, Dataset, with_groups

STEPS = 300

Objective = Callable[[jax.Array], jax.Array]


def log_losses(model: MLP, x: ArrayLike, y: ArrayLike) -> jax.Array:
    return optax.sigmoid_binary_cross_entropy(model(x), y)


def train(objective: Objective, x: np.ndarray, y: np.ndarray) -> MLP:
    """Minimise `objective(per-row losses)` for a linear model. A minibatch would hardly see the small groups."""
    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, STEPS))

    @jax.jit
    def step(model: MLP, state: optax.OptState, x: jax.Array, y: jax.Array) -> tuple[MLP, optax.OptState]:
        gradient = jax.grad(lambda model: objective(log_losses(model, x, y)))(model)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(model, updates), state

    model = MLP.init(jax.random.key(0), x.shape[1])
    state, rows = optimizer.init(model), jax.device_put((x, y))
    for _ in range(STEPS):
        model, state = step(model, state, *rows)
    return model


def objectives(generic_loss: jax.Array, group_ids: np.ndarray, num_groups: int) -> dict[str, Objective]:
    def no_harm(losses: jax.Array) -> jax.Array:
        return losses.mean() + jbop.stats.no_harm_penalty(
            generic_loss, losses, group_ids, num_groups, temperature=0.002, standard_errors=2.0
        )

    def egalitarian(losses: jax.Array) -> jax.Array:
        return jbop.fair.malfare_objective(jbop.fair.egalitarian(), losses, group_ids, num_groups)

    return {"mean loss": jnp.mean, "no-harm penalty": no_harm, "egalitarian": egalitarian}


def compare(data: Dataset) -> dict[str, dict[str, jbop.Audit]]:
    """Each objective's audit on the training rows, which flatters it, and on the held-out rows."""
    group_ids = data.train.group_ids
    num_groups = int(group_ids.max()) + 1
    generic = train(jnp.mean, data.train.x, data.train.y)
    generic_loss = log_losses(generic, data.train.x, data.train.y)
    splits = {"training": data.train, "held-out": data.test}
    inputs = {rows: with_groups(split.x, split.group_ids, num_groups) for rows, split in splits.items()}
    audits: dict[str, dict[str, jbop.Audit]] = {rows: {} for rows in splits}
    for name, objective in objectives(generic_loss, group_ids, num_groups).items():
        personalized = train(objective, inputs["training"], data.train.y)
        for rows, split in splits.items():
            predictions = jax.nn.sigmoid(generic(split.x)), jax.nn.sigmoid(personalized(inputs[rows]))
            audits[rows][name] = jbop.audit(split.y, *predictions, split.groups, loss="log")
    return audits


def report(audits: dict[str, dict[str, jbop.Audit]]) -> None:
    print(
        f"{'rows':10}{'objective':17}{'mean loss':11}{'worst loss':12}{'least BoP (95% interval)':30}verdict"
    )
    for rows, by_objective in audits.items():
        for name, audit in by_objective.items():
            worst_loss, gamma = max(group.personalized for group in audit.groups), audit.gamma
            least = f"{gamma.estimate:+.4f} ({gamma.low:+.4f}, {gamma.high:+.4f})"
            verdict = audit.verdict if rows == "held-out" else "not valid"
            print(
                f"{rows:10}{name:17}{audit.overall.personalized:<11.4f}{worst_loss:<12.4f}{least:30}{verdict}"
            )


if __name__ == "__main__":
    report(compare(jbop.datasets.load_adult()))
