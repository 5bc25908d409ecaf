"""The definitions in plain float64 NumPy, solved by SLSQP, and the rows that the tests share."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import optimize, special

from jbop import fair

REFERENCE = Path(__file__).parents[1] / "reference"
with np.load(REFERENCE / "localization_inputs.npz") as stored:
    X, Y, GROUP_IDS, SIGNS = (stored[name] for name in ("x", "y", "group_ids", "signs"))
SHARES = np.bincount(GROUP_IDS) / len(GROUP_IDS)


def from_signs(ball, malfare, x=X, y=Y, group_ids=GROUP_IDS, **options):
    """All calls have the same shapes, so each kind of ball compiles once."""
    options = {"delta": 0.1, "method": "published"} | options
    return fair.bounds_from_signs(SIGNS, fair.LinearClass(ball), malfare, x, y, group_ids, 3, **options)


@dataclass
class Oracle:
    hypotheses: fair.LinearClass
    malfare: fair.Malfare
    x: np.ndarray
    y: np.ndarray
    group_ids: np.ndarray

    def __post_init__(self):
        self.x = np.column_stack(
            [self.x.astype(float), np.ones((len(self.x), int(self.hypotheses.intercept)))]
        )
        self.averaging = np.eye(3)[self.group_ids].T / np.bincount(self.group_ids)[:, None]
        self.width, self.ball = self.x.shape[1], self.hypotheses.constraint

    def risks(self, params):
        scores = self.x @ np.asarray(params, float)
        if self.hypotheses.loss == "squared":
            return self.averaging @ (scores - self.y) ** 2
        return self.averaging @ (np.logaddexp(0, scores) - self.y * scores)

    def jacobian(self, params):
        scores = self.x @ np.asarray(params, float)
        slopes = (
            2 * (scores - self.y) if self.hypotheses.loss == "squared" else special.expit(scores) - self.y
        )
        return (self.averaging * slopes) @ self.x

    def pieces(self, risks):
        """Smooth functions of the risks whose largest is the malfare of their positive parts."""
        weights = np.ones(3) if self.malfare.weights is None else self.malfare.weights
        weights = weights / weights.sum()
        if isinstance(self.malfare, fair.PowerMean) and 1 < self.malfare.p < np.inf:
            return np.array([weights @ np.maximum(risks, 0) ** self.malfare.p]) ** (1 / self.malfare.p)
        if isinstance(self.malfare, fair.Gini):
            orders = list(itertools.permutations(weights))
        else:
            orders = [weights] if self.malfare.p == 1 else np.eye(3)
        kept = np.array(list(itertools.product((0, 1), repeat=3)))
        return np.unique(np.concatenate([kept * order for order in np.array(orders)]), axis=0) @ risks

    def least_malfare(self, shift=0):
        """The least value, and the parameters that have it."""
        found = self._minimise(np.eye(self.width + 1)[-1], shift, (0, None), np.zeros(self.width))
        return found.fun, found.x[:-1]

    def suprema(self, signs, group, shift, threshold, start):
        directions = (signs * self.averaging[group]) @ self.x
        lengths = np.linalg.norm(directions, axis=1)
        costs = np.pad(-directions / lengths[:, None], ((0, 0), (0, 1)))
        return -lengths * [self._minimise(cost, shift, (0, threshold), start).fun for cost in costs]

    def _minimise(self, cost, shift, levels, start):
        """Over the parameters and a level of malfare, which comes last."""
        radius, corners = self.ball.radius, np.array(list(itertools.product((-1, 1), repeat=self.width)))
        room_in_ball = {
            fair.L2Ball: lambda v: radius**2 - v[:-1] @ v[:-1],
            fair.L1Ball: lambda v: radius - corners @ v[:-1],
            fair.Box: lambda v: radius - np.concatenate([v[:-1], -v[:-1]]),
        }[type(self.ball)]
        room_in_malfare = lambda v: v[-1] - self.pieces(self.risks(v[:-1]) + shift)  # noqa: E731
        found = optimize.minimize(
            lambda v: (cost @ v, cost),
            np.append(start, levels[1] or 1),
            jac=True,
            method="SLSQP",
            bounds=[(None, None)] * self.width + [levels],
            constraints=[{"type": "ineq", "fun": room} for room in (room_in_ball, room_in_malfare)],
            options={"ftol": 1e-11, "maxiter": 300},
        )
        assert min(np.min(room_in_ball(found.x)), np.min(room_in_malfare(found.x))) > -1e-7
        return found

    def local_rademacher(self, signs, epsilon, eta, lipschitz=1, tolerance=0):
        _, fitted = self.least_malfare()
        averages = []
        for group, own in enumerate(np.eye(3)):
            threshold = self.least_malfare(2 * epsilon[group] * own)[0] + tolerance
            averages.append(self.suprema(signs, group, -2 * eta[group] * own, threshold, fitted).mean())
        return lipschitz * np.maximum(averages, 0)
