"""What a tracked objective adds to a training step of a small network, and to its compilation."""

import time
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import optax

from bench.adult_network import PLAIN, init, rows_of, tracked_malfare, tracked_penalty, training_step
from jbop import fair
from jbop.datasets import load_adult

BATCH = 4096


def least_seconds(works: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The works take turns in a random order, so that a change in the machine's load reaches them all."""
    least = dict.fromkeys(works, np.inf)
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        for name in rng.permutation(list(works)):
            start = time.perf_counter()
            jax.block_until_ready(works[name]())
            least[name] = min(least[name], time.perf_counter() - start)
    return least


def compiled_afresh(step: Callable, *arguments: object) -> jax.stages.Compiled:
    """Tracing is part of the wait, so nothing is kept from earlier."""
    jax.clear_caches()
    return jax.jit(step).lower(*arguments).compile()


def report(work: str, seconds: dict[str, float], target: float) -> None:
    (_, plain), *others = seconds.items()
    for name, taken in others:
        outcome = "met" if taken <= target * plain else "MISSED"
        print(
            f"{work}, {name}: {taken / plain:.2f}× as long (target {target:g}×: {outcome}); "
            f"{1e3 * taken:,.3f} ms against {1e3 * plain:,.3f} ms with a plain mean"
        )


def main() -> None:
    train = load_adult().train
    rows = jax.tree.map(lambda column: column[:BATCH], rows_of(train, personalized=True))
    params = init(jax.random.key(0), rows.x.shape[1])
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, 6000))
    objectives = {
        "plain": PLAIN,
        "egalitarian": tracked_malfare(fair.egalitarian()),
        "PowerMean(4)": tracked_malfare(fair.PowerMean(4)),
        "no-harm penalty": tracked_penalty(np.bincount(train.group_ids)),
    }
    compiles, steps = {}, {}
    for name, objective in objectives.items():
        arguments = (params, optimizer.init(params), objective.state), rows
        compiles[name] = partial(compiled_afresh, training_step(objective, optimizer), *arguments)
        steps[name] = partial(compiles[name](), *arguments)
    report(f"a step of {BATCH:,} rows", least_seconds(steps, 1000), 1.15)
    report("its compilation", least_seconds(compiles, 3), 1.5)


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    main()
