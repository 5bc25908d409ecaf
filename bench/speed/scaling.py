"""How an in-memory audit's time and memory grow with rows, and its time with groups and clusters."""

from functools import partial

import jax
import numpy as np

import jbop
from bench.timing import Timing, measure, peak_megabytes, slowdown


def columns(rows: int, groups: int) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(0)
    return (*rng.random((2, rows), np.float32), rng.integers(groups, size=rows, dtype=np.int32))


def time_rows(rows: int) -> None:
    seconds = measure(partial(jbop.audit_losses, *columns(rows, 16)), repeats=2).warm
    print(f"{rows:,} rows ({12 * rows / 2**20:,.0f} MB of input): {1e9 * seconds / rows:.1f} ns a row")


def with_clusters(clusters: int) -> Timing:
    """Five rows to a cluster."""
    ids = np.random.default_rng(1).integers(clusters, size=5 * clusters)
    return measure(partial(jbop.audit_losses, *columns(len(ids), 16), clusters=ids), repeats=3)


def with_groups(groups: int) -> Timing:
    """Twenty rows to a group."""
    return measure(partial(jbop.audit_losses, *columns(20 * groups, groups)), repeats=2)


if __name__ == "__main__":
    slowdown("10^6 clusters against 10^5", with_clusters(10**6), with_clusters(10**5), target=12)
    slowdown("130,000 groups against 13,000", with_groups(130_000), with_groups(13_000), target=12)
    for rows in (10**6, 10**7, 10**8):
        print(
            f"  peak memory {peak_megabytes(f'from bench.speed.scaling import time_rows; time_rows({rows})'):,.0f} MB"
        )
    for groups in (4, 100, 1000, 10_000, 100_000):
        generic, personalized, ids = columns(10**7, groups)
        moments = measure(partial(jbop.stats.group_moments, *jax.device_put((generic, ids)), groups))
        audit = measure(partial(jbop.audit_losses, generic, personalized, ids), repeats=2)
        print(
            f"10^7 rows, {groups:,} groups: group_moments {100 * moments.warm:.1f}, "
            f"audit_losses {100 * audit.warm:.1f} ns a row"
        )
