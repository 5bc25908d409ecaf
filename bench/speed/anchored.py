"""Anchored bounds: their time against scikit-learn's for the same fits, their memory, and their width on Adult.

jbop's time covers the whole call: the checks, 12 fits and 20 bounds. scikit-learn's covers the fits alone, on rows
that are already split, with the ridge that gives the same model, in its fastest solver at its default tolerance.
"""

import time
from functools import partial

import jax
import numpy as np
from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from bench.timing import Timing, compare, measure, peak_megabytes
from jbop import datasets, fair, stats

GROUPS, DELTA = 10, 0.05


def make_rows(num_rows: int, features: int, classes: int, mean: float) -> tuple[np.ndarray, ...]:
    """Rows of unit norm. A mean other than 0 makes the fits ill-conditioned, as a network's embeddings do."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((num_rows, features), np.float32) + mean
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    truth = 3 * rng.standard_normal((features, classes), np.float32)
    y = (x @ (truth - truth.mean(axis=0)) + rng.gumbel(size=(num_rows, classes))).argmax(axis=1)
    shares = 0.7 ** np.arange(GROUPS)
    return x, y, rng.choice(GROUPS, num_rows, p=shares / shares.sum()).astype(np.int32)


def run_jbop(
    hypotheses: fair.LinearClass, x: np.ndarray, y: np.ndarray, group_ids: np.ndarray, seed: int = 0
) -> fair.AnchoredBounds:
    sizes, key = np.bincount(group_ids), jax.random.key(seed)
    return fair.anchored_bounds(
        key, hypotheses, fair.utilitarian(sizes), x, y, group_ids, len(sizes), delta=DELTA
    )


def race(mean: float) -> None:
    x, y, group_ids = rows = make_rows(10**5, 30, 2, mean)
    hypotheses = fair.LinearClass(fair.L2Ball(10.0), row_norm_bound=1)
    ours = measure(partial(run_jbop, hypotheses, *rows), repeats=3)
    bounds = jax.device_get(run_jbop(hypotheses, *rows))
    params = bounds.fit.params
    slope = x.T @ (1 / (1 + np.exp(-x @ params)) - y) / len(y)
    ridge = np.linalg.norm(slope) / np.linalg.norm(params)
    masks = [group_ids >= 0, *(group_ids != group for group in range(GROUPS)), ~bounds.held_out]
    samples = [(x[mask], y[mask]) for mask in masks]

    def fit_all(solver: str) -> list[np.ndarray]:
        peer = partial(LogisticRegression, fit_intercept=False, solver=solver)
        return [peer(C=1 / (ridge * len(y))).fit(x, y).coef_[0] for x, y in samples]

    peers: dict[str, Timing] = {}
    for threads in (1, None):
        with threadpool_limits(limits=threads):
            for solver in ("lbfgs", "newton-cholesky"):
                peers[f"{solver} on {threads or 'all'} threads"] = measure(
                    partial(fit_all, solver), repeats=2
                )
    compare(f"100,000 rows, 30 features of mean {mean:g}, 10 groups", ours, peers, target=0.5)
    print(f"  the two fits differ by {np.linalg.norm(fit_all('newton-cholesky')[0] - params):.1e}")


def last_layer() -> None:
    hypotheses = fair.LinearClass(fair.L2Ball(30.0), "softmax", num_classes=10, row_norm_bound=1)
    rows, start = make_rows(20_000, 768, 10, 0.3), time.perf_counter()
    bounds = jax.device_get(run_jbop(hypotheses, *rows))
    print(
        f"20,000 rows, 768 features, 10 classes: {time.perf_counter() - start:.0f} s with compilation, "
        f"{bounds.fit.steps} steps, converged: {bounds.fit.converged}"
    )


def widths_on_adult(seeds: int = 20) -> None:
    train = datasets.load_adult().train
    x, y, group_ids = (
        np.clip(train.x, -1, 1),
        train.y,
        np.unique(train.groups["race"], return_inverse=True)[1],
    )
    sizes, rng = np.bincount(group_ids), np.random.default_rng(0)
    hypotheses = fair.LinearClass(fair.L2Ball(3.0), row_norm_bound=6**0.5, intercept=True)
    anchored, holding_out = [], []
    for seed in range(seeds):
        bounds = run_jbop(hypotheses, x, y, group_ids, seed)
        anchored.append(bounds.risk_bound - bounds.fit.risks)
        held = rng.random(len(y)) < 0.2
        params = fair.fit(hypotheses, fair.utilitarian(sizes), x, y, group_ids, 5, mask=~held).params
        counts = held & (group_ids == np.arange(5)[:, None])
        losses, largest = (
            hypotheses.losses(params, x, y)[None],
            np.logaddexp(0, 7**0.5 * np.linalg.norm(params)),
        )
        high = stats.gaffke_bounds(losses, counts, DELTA, worst=0, best=largest).high
        holding_out.append(high - bounds.fit.risks)
    print(f"Adult by race, weights by size: bound minus training risk, mean ± SD over {seeds} seeds")
    for group in np.argsort(sizes):
        ours, theirs = (np.array(widths)[:, group] for widths in (anchored, holding_out))
        print(
            f"  {sizes[group]:6,} rows: anchored {ours.mean():.3f} ± {ours.std():.3f}, holding out 20% "
            f"{theirs.mean():.3f} ± {theirs.std():.3f} ({'met' if ours.mean() < theirs.mean() else 'MISSED'})"
        )


if __name__ == "__main__":
    for mean in (0.0, 1.0):
        race(mean)
    megabytes = peak_megabytes("from bench.speed.anchored import last_layer; last_layer()")
    print(f"  peak memory: {megabytes:,.0f} MB (target: under 2,048)")
    widths_on_adult()
