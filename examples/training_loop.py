"""Train a personalized model on Adult under a no-harm penalty and under egalitarian malfare; audit it; blend it.

Run `python examples/training_loop.py`. The held-out rows choose the blend's shares, which its guarantee allows for,
and never a setting of the training.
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
Rows = tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]
"""The outcomes, the generic and the personalized probabilities, and the groups."""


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


def predictions(data: Dataset) -> dict[str, dict[str, Rows]]:
    """Each objective's predictions for the training rows, which flatter it, and for the held-out rows."""
    group_ids = data.train.group_ids
    num_groups = int(group_ids.max()) + 1
    generic = train(jnp.mean, data.train.x, data.train.y)
    generic_loss = log_losses(generic, data.train.x, data.train.y)
    splits = {"training": data.train, "held-out": data.test}
    inputs = {rows: with_groups(split.x, split.group_ids, num_groups) for rows, split in splits.items()}
    found: dict[str, dict[str, Rows]] = {rows: {} for rows in splits}
    for name, objective in objectives(generic_loss, group_ids, num_groups).items():
        personalized = train(objective, inputs["training"], data.train.y)
        for rows, split in splits.items():
            chances = jax.nn.sigmoid(generic(split.x)), jax.nn.sigmoid(personalized(inputs[rows]))
            found[rows][name] = (split.y, *map(np.asarray, chances), split.groups)
    return found


def served_by_other_half(rows: Rows) -> np.ndarray:
    """Rows that chose the shares flatter the blend, so each half is served by the blend that the other chose."""
    y, generic, personalized, groups = rows
    half = np.arange(len(y)) % 2
    blends = [jbop.safe_blend(*rows, loss="log", weights=1.0 * (half != held_back)) for held_back in (0, 1)]
    return np.choose(half, [blend.predict(generic, personalized, groups) for blend in blends])


def report_audits(found: dict[str, dict[str, Rows]]) -> None:
    print(
        f"{'rows':10}{'objective':17}{'mean loss':11}{'worst loss':12}{'least BoP (95% interval)':30}verdict"
    )
    for split, by_objective in found.items():
        for name, rows in by_objective.items():
            audit = jbop.audit(*rows, loss="log")
            worst_loss, gamma = max(group.personalized for group in audit.groups), audit.gamma
            least = f"{gamma.estimate:+.4f} ({gamma.low:+.4f}, {gamma.high:+.4f})"
            verdict = audit.verdict if split == "held-out" else "not valid"
            print(
                f"{split:10}{name:17}{audit.overall.personalized:<11.4f}{worst_loss:<12.4f}{least:30}{verdict}"
            )


def report_blends(held_out: dict[str, Rows]) -> None:
    print(f"{'blend of':17}{'groups gaining':16}{'people':8}{'full BoP':10}{'blend BoP':11}on the other half")
    for name, rows in held_out.items():
        y, generic, _, groups = rows
        blend = jbop.safe_blend(*rows, loss="log")
        gaining = sum(group.verdict == "benefits" for group in blend.groups)
        unflattered = jbop.audit(y, generic, served_by_other_half(rows), groups, loss="log").overall.bop
        print(
            f"{name:17}{gaining:<16}{blend.people_gaining:<8.0%}"
            f"{blend.full_bop:<+10.4f}{blend.bop:<+11.4f}{unflattered:+.4f}"
        )


if __name__ == "__main__":
    found = predictions(jbop.datasets.load_adult())
    report_audits(found)
    print()
    report_blends(found["held-out"])
