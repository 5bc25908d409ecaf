"""An interior-point method for the quadratic model of a malfare problem. It touches no data.

Its answers are only proposals: the callers certify them against the true risks.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag, cho_solve

from jbop._numerics import HIGHEST
from jbop._records import record
from jbop.fair._constraints import Ball
from jbop.fair._malfare import Malfare
from jbop.fair.solver.risks import Expansion

# The price of exceeding the threshold, in the units below. No multiplier of a supremum exceeds 2.
PENALTY = 3.0
_MAX_ITERATIONS = 80

_dot = partial(jnp.matmul, precision=HIGHEST)


@record
class Goal:
    """Maximise `direction·θ/radius − PENALTY·max(0, M(max(0, R(θ) + shift)) − threshold)/unit` in the ball.

    With no direction and a threshold of 0 this minimises the malfare.

    Attributes:
        direction: `[features]`, of dual norm at most 1.
        shift: `[groups]`.
        threshold: The malfare that costs nothing.
        unit: The size of the changes in malfare that matter.
    """

    direction: jax.Array
    shift: jax.Array
    threshold: jax.Array
    unit: jax.Array


@record
class Iterate:
    """The point in the unit ball, the other variables, and each term's slack and multiplier.

    Attributes:
        point: θ/radius.
        ball_witness: The ball's own variables.
        extras: The malfare's witness, and then the malfare in excess of the threshold; all positive.
        slacks: For the ball's terms, the extras' signs and the malfare's terms, in that order.
        multipliers: Likewise.
    """

    point: jax.Array
    ball_witness: jax.Array
    extras: jax.Array
    slacks: jax.Array
    multipliers: jax.Array


class ConvexProgram:
    """The goal as a linear cost and convex terms that must be ≤ 0, in units where all of it is of order 1."""

    def __init__(self, ball: Ball, malfare: Malfare, goal: Goal, model: Expansion) -> None:
        self.ball, self.malfare, self.direction = ball, malfare, goal.direction
        self.radius = ball._radius(model.params)
        self.eps = float(jnp.finfo(model.params.dtype).eps)
        self.level = goal.threshold / goal.unit
        self.centre = model.params / self.radius
        self.risks = (model.risks + goal.shift) / goal.unit
        self.jacobian = model.jacobian * (self.radius / goal.unit)
        self.hessians = model.hessians * (self.radius**2 / goal.unit)

    def cold_start(self) -> Iterate:
        point = self.centre / jnp.maximum(1, self.ball._norm(self.centre) / 0.9)
        ball_witness = self.ball._witness(point)
        extras = jnp.append((self.level + 1) * self.malfare._witness(self.risks), 1)
        terms, is_limit = self._terms(point, ball_witness, extras, self._risks_and_slopes(point)[0])
        slacks = jnp.where(is_limit, -terms, jnp.maximum(jnp.abs(terms), 0.5))
        return Iterate(
            point, ball_witness, extras, slacks, jnp.where(is_limit, 1 / (int(is_limit.sum()) * slacks), 1)
        )

    def solve(self, start: Iterate, wanted: jax.Array, roughness: jax.Array) -> tuple[Iterate, jax.Array]:
        """The solution, up to a gap of `roughness`, and its `[groups]` multipliers of the risks."""
        floor = jnp.maximum(jnp.maximum(self.eps**0.75, self.eps * self.level / 8), roughness)

        def advance(state: tuple) -> tuple:
            iterations, _, now, length, was_settled = state
            new, length, settled = self._newton_step(now, length, floor)
            # One more step squares the error that the multipliers pass on to the certificate.
            finished = settled & (was_settled | (roughness > 0))
            return iterations + 1, ~finished & (iterations < _MAX_ITERATIONS), new, length, settled

        state = (jnp.int32(0), wanted, start, jnp.asarray(0.5, floor.dtype), jnp.bool_(False))
        end = jax.lax.while_loop(lambda state: state[1], advance, state)[2]
        epigraph, pull_back = jax.vjp(lambda risks: self._epigraph(risks, end.extras), self.risks)
        return end, pull_back(end.multipliers[-len(epigraph) :])[0]

    def _risks_and_slopes(self, point: jax.Array) -> tuple[jax.Array, jax.Array]:
        step = point - self.centre
        bend = _dot(self.hessians, step)
        return self.risks + jnp.sum((self.jacobian + bend / 2) * step[None, :], axis=1), self.jacobian + bend

    def _epigraph(self, risks: jax.Array, extras: jax.Array) -> jax.Array:
        return self.malfare._epigraph(risks, extras[:-1], self.level + extras[-1])

    def _terms(
        self, point: jax.Array, ball_witness: jax.Array, extras: jax.Array, risks: jax.Array
    ) -> tuple[jax.Array, np.ndarray]:
        """All terms, and which of them are plain limits on a variable."""
        parts = (*self.ball._terms(point, ball_witness), -extras, self._epigraph(risks, extras))
        return jnp.concatenate(parts), np.repeat([True, False, True, False], [len(part) for part in parts])

    def _newton_step(
        self, now: Iterate, last_length: jax.Array, floor: jax.Array
    ) -> tuple[Iterate, jax.Array, jax.Array]:
        """The next iterate, the share of the full step that it took, and whether more steps would gain little."""
        slacks, multipliers = now.slacks, now.multipliers
        risks, slopes = self._risks_and_slopes(now.point)
        terms, is_limit = self._terms(now.point, now.ball_witness, now.extras, risks)

        # The limits share one term's worth of the gap, as do the other terms.
        shares = np.where(is_limit, 1 / is_limit.sum(), 1 / (~is_limit).sum()).astype(slacks.dtype)
        gap = jnp.sum(slacks * multipliers) / 2
        target = jnp.maximum(gap * jnp.clip((1 - last_length) ** 2, 0.03, 0.7), floor)
        centring, residual = target * shares - slacks * multipliers, terms + slacks

        # Softening keeps the matrix within reach of float32. It changes the steps, and not the solution.
        softness = jnp.where(is_limit, 0, self.eps**0.5 / 3 / (1 + multipliers))
        softened = slacks + softness * multipliers
        stiffness, pull = multipliers / softened, (centring + multipliers * residual) / softened
        steps, change, bending = self._solve_system(now, risks, slopes, stiffness, multipliers + pull)
        multiplier_step = pull + stiffness * change
        slack_step = jnp.where(
            is_limit, -residual - change, (centring - slacks * multiplier_step) / multipliers
        )

        shrinkage = jnp.max(jnp.maximum(-slack_step / slacks, -multiplier_step / multipliers))
        length, failed = 0.99 / jnp.maximum(shrinkage, 0.99), ~jnp.isfinite(shrinkage + bending)
        full_step = Iterate(*steps, slack_step, multiplier_step)
        new = jax.tree.map(lambda old, step: jnp.where(failed, old, old + length * step), now, full_step)
        unrest = jnp.sum(jnp.abs(slack_step * multiplier_step) + softness * multiplier_step**2) + bending
        return new, length, failed | ((target <= floor) & (length > 0.9) & (unrest < floor / 2))

    def _solve_system(
        self, now: Iterate, risks: jax.Array, slopes: jax.Array, stiffness: jax.Array, forces: jax.Array
    ) -> tuple[tuple[jax.Array, jax.Array, jax.Array], jax.Array, jax.Array]:
        """The variables' steps, the terms' change, and the size of the step in the Lagrangian's curvature."""
        (num_groups, width), num_extras = slopes.shape, len(now.extras)

        # The malfare's terms see the point only through the risks, so their share is built in that space.
        def malfare_terms(inputs: jax.Array) -> jax.Array:
            return self._epigraph(inputs[:num_groups], inputs[num_groups:])

        inputs = jnp.concatenate([risks, now.extras])
        rows = jax.jacfwd(malfare_terms)(inputs)
        cuts = [len(forces) - len(rows) - num_extras, len(forces) - len(rows)]
        multipliers, stiffnesses, pushes = (jnp.split(a, cuts) for a in (now.multipliers, stiffness, forces))
        own_curvature = jax.hessian(lambda inputs: jnp.sum(multipliers[2] * malfare_terms(inputs)))(inputs)
        inner = own_curvature + _dot(rows.T, stiffnesses[2][:, None] * rows)
        inner += jnp.diag(jnp.pad(stiffnesses[1], (num_groups, 0)))
        prices, inner_force = _dot(jnp.stack([multipliers[2], pushes[2]]), rows)
        inner_force += jnp.pad(
            PENALTY * (np.arange(num_extras) == num_extras - 1).astype(rows.dtype) - pushes[1],
            (num_groups, 0),
        )

        chain = block_diag(slopes, jnp.eye(num_extras, dtype=slopes.dtype))
        curvature = _dot(prices[:num_groups], self.hessians.reshape(num_groups, -1)).reshape(width, width)
        of_ball, ball_force, finish = self.ball._newton_block(
            now.point, multipliers[0], stiffnesses[0], pushes[0]
        )
        matrix = _dot(chain.T, _dot(inner, chain)) + jnp.pad(curvature + of_ball, (0, num_extras))
        matrix *= 1 + 8 * self.eps * jnp.eye(len(matrix), dtype=matrix.dtype)
        force = _dot(inner_force, chain) + jnp.pad(ball_force - self.direction, (0, num_extras))
        step = -cho_solve((jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False), True), force)

        point_step, extras_step, input_step = step[:width], step[width:], _dot(chain, step)
        witness_step, ball_change = finish(point_step)
        change = jnp.concatenate([ball_change, -extras_step, _dot(rows, input_step)])
        bending = _dot(point_step, _dot(curvature, point_step)) + _dot(
            input_step, _dot(own_curvature, input_step)
        )
        return (point_step, witness_step, extras_step), change, bending
