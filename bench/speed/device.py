"""The pure functions on JAX's default device, as a table for docs/performance.md. It needs no peer libraries."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np

from bench.timing import measure
from jbop import stats

ROWS, GROUPS = 1 << 24, 64


def cases() -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    generic, personalized, weights = map(jax.device_put, rng.random((3, ROWS), np.float32))
    ids = jax.device_put(rng.integers(GROUPS, size=ROWS, dtype=np.int32))
    benefit, audit = generic - personalized, jax.jit(stats.audit, static_argnums=3)
    moments = partial(stats.group_moments, benefit, ids, GROUPS)
    bootstrap = partial(stats.bootstrap_means, jax.random.key(0), benefit[: 10**6], ids[: 10**6] % 4, 4, 1000)
    return {
        "`group_moments`, 2²⁴ rows, 64 groups": moments,
        "The same with weights": partial(moments, weights=weights),
        "`stats.audit` with a declared range": partial(
            audit, generic, personalized, ids, GROUPS, loss_range=(0, 1)
        ),
        "`stats.audit` without one": partial(audit, generic, personalized, ids, GROUPS),
        "`bootstrap_means`, 10⁶ rows, 1,000 draws": bootstrap,
    }


if __name__ == "__main__":
    timings = {name: measure(work, 9) for name, work in cases().items()}
    base = next(iter(timings.values())).warm
    print(f"On {jax.devices()[0].device_kind}, with JAX {jax.__version__}:\n")
    print("| Work | Time | Against the first row | Compile |\n|---|--:|--:|--:|")
    for name, timing in timings.items():
        print(f"| {name} | {1e3 * timing.warm:,.1f} ms | {timing.warm / base:.1f} | {timing.compile:.1f} s |")
