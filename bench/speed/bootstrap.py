"""`bootstrap_means` beside `scipy.stats.bootstrap`: 10^6 rows in 4 groups, 1,000 draws."""

from collections.abc import Callable

import jax
import numpy as np

from bench.timing import Timing, compare, measure, peak_megabytes
from jbop.stats import bootstrap_means

ROWS, GROUPS, DRAWS = 10**6, 4, 1000
VALUES = np.random.default_rng(0).standard_normal(ROWS, np.float32)
IDS = np.random.default_rng(1).integers(GROUPS, size=ROWS, dtype=np.int32)


def ours() -> jax.Array:
    return bootstrap_means(jax.random.key(0), VALUES, IDS, GROUPS, DRAWS).block_until_ready()


def scipy_at_its_best() -> Timing:
    import scipy.stats

    samples = [VALUES[group == IDS] for group in range(GROUPS)]

    def work(batch: int, draws: int) -> Callable[[], object]:
        options = {"n_resamples": draws, "batch": batch, "method": "percentile", "vectorized": True, "rng": 0}
        return lambda: [scipy.stats.bootstrap([sample], np.mean, **options) for sample in samples]

    batch = min((1, 4, 16, 64), key=lambda batch: measure(work(batch, 64), repeats=1).warm)
    return measure(work(batch, DRAWS), repeats=1)


if __name__ == "__main__":
    compare("10^6 rows, 1,000 draws", measure(ours), {"SciPy": scipy_at_its_best()}, target=10)
    print(
        f"peak memory {peak_megabytes('from bench.speed.bootstrap import ours; ours()'):,.0f} MB (target: under 1 GB)"
    )
