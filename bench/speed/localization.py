"""Localized bounds against SciPy's SLSQP with analytic gradients: 15 features, 3 groups, 100 draws.

jbop's time covers the whole call. SLSQP's covers the 300 suprema alone, and is given the fit, the thresholds
and the signed means. It skips a supremum whose maximiser over the whole ball is feasible, and runs in the
fastest of several settings whose median error is under 1e-4 of the global supremum.
"""

import time
from dataclasses import dataclass
from functools import lru_cache, partial

import jax
import numpy as np
from scipy import optimize
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from bench.timing import Timing, compare, measure, peak_megabytes
from jbop import fair

FEATURES, DRAWS, SHARES = 15, 100, np.array([0.6, 0.3, 0.1])
ACCURACY = 1e-4
SETTINGS = (("f4", 1e-3), ("f4", 1e-4), ("f8", 1e-3), ("f8", 1e-4), ("f8", 1e-5), ("f8", 1e-6))
BALLS = (fair.L2Ball(2.0), fair.L1Ball(4.0))


def make_rows(num_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.random((num_rows, FEATURES), np.float32) * 2 - 1
    group_ids = rng.choice(len(SHARES), num_rows, p=SHARES).astype(np.int32)
    truth = 0.5 * rng.normal(size=FEATURES) + 0.2 * rng.normal(size=(len(SHARES), FEATURES))
    logits = (x @ truth.T.astype(np.float32))[np.arange(num_rows), group_ids]
    return x, (rng.logistic(size=num_rows) < logits).astype(np.float32), group_ids


def run_jbop(
    ball: fair.L1Ball | fair.L2Ball, x: np.ndarray, y: np.ndarray, group_ids: np.ndarray
) -> fair.GeneralizationBounds:
    hypotheses, malfare = fair.LinearClass(ball), fair.utilitarian(SHARES)
    return fair.generalization_bounds(
        jax.random.key(0), hypotheses, malfare, x, y, group_ids, 3, delta=0.1, num_draws=DRAWS
    )


@dataclass(frozen=True)
class Slsqp:
    """`margins` holds each group's `(1 − 2y)·x` as `[features, rows]`."""

    ball: fair.L1Ball | fair.L2Ball
    margins: list[np.ndarray]
    start: np.ndarray
    tolerance: float

    def supremum(self, direction: np.ndarray, shift: np.ndarray, threshold: float) -> float:
        """As a share of the supremum over the whole ball."""
        radius, is_l1 = self.ball.radius, isinstance(self.ball, fair.L1Ball)
        length = np.abs(direction).max() if is_l1 else np.linalg.norm(direction)
        corner = np.sign(direction) * (np.abs(direction) == length) if is_l1 else direction / length
        lift = np.hstack([np.eye(FEATURES), -np.eye(FEATURES)]) if is_l1 else np.eye(FEATURES)
        cost = -direction @ lift / (radius * length)

        @lru_cache(maxsize=1)
        def at(point: bytes) -> list[tuple[np.ndarray, np.ndarray, float]]:
            params = np.frombuffer(point).astype(self.margins[0].dtype)
            scores = [params @ rows for rows in self.margins]
            odds = [np.exp(score) for score in scores]
            return [
                (rows, e, np.log1p(e).mean() + s)
                for rows, e, s in zip(self.margins, odds, shift, strict=True)
            ]

        def room(params: np.ndarray) -> float:
            return threshold - SHARES @ [max(risk, 0) for _, _, risk in at(params.tobytes())]

        def slope(params: np.ndarray) -> np.ndarray:
            parts = zip(SHARES, at(params.tobytes()), strict=True)
            return -np.sum(
                [w * (r > 0) * (rows @ (e / (1 + e))) / len(e) for w, (rows, e, r) in parts], axis=0
            )

        if room(radius * corner) >= 0:
            return 1.0
        in_class = {"type": "ineq", "fun": lambda v: room(lift @ v), "jac": lambda v: slope(lift @ v) @ lift}
        if is_l1:
            in_ball = {"type": "ineq", "fun": lambda v: radius - v.sum(), "jac": lambda v: -np.ones_like(v)}
        else:
            in_ball = {"type": "ineq", "fun": lambda v: radius**2 - v @ v, "jac": lambda v: -2 * v}
        halfway = (self.start + radius * corner) / 2
        return -optimize.minimize(
            lambda v: (cost @ v, cost),
            np.maximum(halfway @ lift, 0) if is_l1 else halfway,
            jac=True,
            method="SLSQP",
            bounds=optimize.Bounds(0, np.inf) if is_l1 else None,
            constraints=[in_class, in_ball],
            options={"ftol": self.tolerance, "maxiter": 200},
        ).fun


def race(ball: fair.L1Ball | fair.L2Ball, num_rows: int, peer_draws: int) -> None:
    x, y, group_ids = rows = make_rows(num_rows)
    ours = measure(partial(run_jbop, ball, *rows), repeats=3)
    bounds = jax.device_get(run_jbop(ball, *rows))
    margins = [((1 - 2 * y[group_ids == j]) * x[group_ids == j].T) for j in range(3)]
    shifts = -2 * np.diag(bounds.global_bound).astype(float)

    # NumPy's and SciPy's BLAS threads fight over the cores, which slows SLSQP many times over.
    @threadpool_limits.wrap(limits=1)
    def solve(dtype: str, tolerance: float, draws: int) -> tuple[np.ndarray, float]:
        peer = Slsqp(ball, [np.ascontiguousarray(m, dtype) for m in margins], bounds.fit.params, tolerance)
        begun = time.perf_counter()
        values = [
            [peer.supremum(c.astype(float), shift, float(threshold)) for c in directions[:draws]]
            for directions, shift, threshold in zip(
                bounds._geometry.directions, shifts, bounds.threshold, strict=True
            )
        ]
        return np.array(values), (time.perf_counter() - begun) * DRAWS / draws

    exact, _ = solve("f8", 1e-10, 5)
    trials = {setting: solve(*setting, 5) for setting in SETTINGS}
    accurate = [
        s for s, (values, _) in trials.items() if np.median(abs(values - exact)[exact < 1]) < ACCURACY
    ]
    peers = {}
    for precision in ("f8", "f4"):
        if settings := [setting for setting in accurate if setting[0] == precision]:
            dtype, tolerance = min(settings, key=lambda setting: trials[setting][1])
            values, seconds = solve(dtype, tolerance, peer_draws)
            peers[f"SLSQP in {np.dtype(dtype)} at ftol {tolerance:g}"] = Timing(seconds, seconds)
    compare(f"{ball}, {num_rows:,} rows (SLSQP timed on {peer_draws} draws)", ours, peers, target=5)
    print(
        f"  each group's largest gap: {', '.join(f'{gap:.1e}' for gap in bounds.gap)} (target: median under 1e-4);"
        f" {np.mean(values < 1):.0%} of suprema are localized"
    )


def scale() -> None:
    for num_rows in (10**5, 10**6):
        seconds = measure(partial(run_jbop, BALLS[0], *make_rows(num_rows)), repeats=1).warm
        print(f"{num_rows:,} rows: {seconds:.2f} s, {1e6 * seconds / num_rows:.1f} µs a row")


if __name__ == "__main__":
    for ball in BALLS:
        race(ball, 10**4, peer_draws=DRAWS)
        race(ball, 10**5, peer_draws=25)
    megabytes = peak_megabytes("from bench.speed.localization import scale; scale()")
    print(f"peak memory at 1,000,000 rows: {megabytes:,.0f} MB (target: under 2,048)")
