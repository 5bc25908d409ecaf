"""Stream 3·10^9 generated rows, most of them in one group, and check counts and means against exact sums."""

import time
from collections.abc import Iterator

import numpy as np

import jbop
from bench.timing import peak_megabytes

CHUNK, CHUNKS = 10**6, 3000
SIZES = np.array([800_000, 150_000, 49_000, 1000])


def stream_and_check() -> None:
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(len(SIZES), dtype=np.int32), SIZES))
    # Every chunk scales the same whole numbers differently, so the true means are known exactly.
    base, factors = rng.integers(1000, size=CHUNK).astype(float), rng.integers(1, 100, CHUNKS)
    zeros = np.zeros(CHUNK)

    def chunks() -> Iterator[tuple]:
        return ((None, base * (factor / 1000), zeros, ids) for factor in factors)

    start = time.perf_counter()
    audit = jbop.audit_chunks(chunks(), loss=None)
    seconds = time.perf_counter() - start
    counts = [group.n for group in audit.groups]
    np.testing.assert_array_equal(counts, SIZES * CHUNKS)
    means = np.bincount(ids, base) / SIZES * factors.mean() / 1000
    error = np.abs([group.bop for group in audit.groups] / means - 1).max()
    print(f"{CHUNK * CHUNKS:,} rows in {seconds:.0f} s; counts exact, the largest {counts[0]:,}")
    print(f"largest relative error of a mean {error:.1e} (target: 1e-6)")


if __name__ == "__main__":
    peak = peak_megabytes("from bench.speed.stream import stream_and_check; stream_and_check()")
    print(f"peak memory {peak:,.0f} MB (target: under 1 GB)")
