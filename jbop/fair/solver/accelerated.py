"""Minimise the malfare by accelerated projected gradients. Unlike Newton's method, it needs no Hessians."""

from dataclasses import replace

import jax
import jax.numpy as jnp

from jbop._numerics import HIGHEST, safe_divide
from jbop._records import record
from jbop.fair._linear import LinearClass
from jbop.fair._malfare import Malfare
from jbop.fair.solver.descent import choose, refusing_derivatives
from jbop.fair.solver.grouped_rows import GroupedRows, RowBlock, group_means
from jbop.fair.solver.risks import rounding, rounding_error

MAX_GRADIENT_STEPS = 2000

# To stop, the gap must be this share of the malfare, and the last step this share of the parameters. A small gap
# alone can leave them far enough from the optimum to loosen an anchored bound.
_GAP, _STEP = 5e-5, 4e-6
_PATIENCE = 200
_FIRST_SHARPNESS, _LAST_SHARPNESS = 16.0, 512.0


@record
class Incumbent:
    """The best model so far, and the best proof of how good it is.

    Attributes:
        matrix: `[outputs, features]` parameters.
        risks: `[groups]`.
        malfare: Of those risks.
        floor: No model in the ball has a lower malfare, up to `error`.
        multipliers: `[groups]`, which prove the floor.
        error: An allowance for rounding.
    """

    matrix: jax.Array
    risks: jax.Array
    malfare: jax.Array
    floor: jax.Array
    multipliers: jax.Array
    error: jax.Array

    @property
    def gap(self) -> jax.Array:
        return self.malfare - self.floor


@record
class MomentumState:
    """Where the method stands between two passes over the rows. Parameters are flat.

    Attributes:
        point: Where the last gradient step ended.
        probe: That point carried on by the momentum: where the next gradient is taken.
        last_probe: The one before, with its `last_slope`.
        curvature: The reciprocal of the step length.
        streak: The steps since the momentum was last dropped.
        centre: Of the smoothed malfare, as are `sharpness` and `unit`, which divides the risks.
        stalls: Steps in a row that did not narrow the gap.
    """

    point: jax.Array
    probe: jax.Array
    last_probe: jax.Array
    last_slope: jax.Array
    curvature: jax.Array
    streak: jax.Array
    centre: jax.Array
    sharpness: jax.Array
    unit: jax.Array
    best: Incumbent
    stalls: jax.Array
    steps: jax.Array
    open: jax.Array


def accelerate(
    hypotheses: LinearClass, malfare: Malfare, rows: GroupedRows, used: jax.Array, max_steps: jax.Array
) -> tuple[Incumbent, jax.Array]:
    """The model of least malfare on some of the rows, and the number of passes over them.

    `rows` are sorted into `[groups, parts]` cells, and `used` marks those to fit. The values in the other cells
    have no effect at all, so that a `vmap` over `used` gives models that are independent of the rows they omit.
    """
    hypotheses, malfare, rows = refusing_derivatives((hypotheses, malfare, rows))
    ball, loss, dtype = hypotheses.constraint, hypotheses._loss, rows.x.dtype
    shape, tiny = (hypotheses.num_classes or 1, len(rows.x)), float(jnp.finfo(dtype).tiny) ** 0.5
    counts = jnp.where(used, rows.count.reshape(used.shape), 0).astype(dtype)
    shares, present = safe_divide(counts, counts.sum(axis=1, keepdims=True)), counts.any(axis=1)
    malfare = malfare._among(present)
    # With no group left to count, any model is as good as the origin.
    has_weight = malfare.weights.sum() > 0
    malfare = malfare._with_weights(jnp.where(has_weight, malfare.weights, 1))

    def by_group(means: jax.Array) -> jax.Array:
        means, weights = means.reshape(*used.shape, -1), shares[..., None]
        return jnp.where(weights > 0, weights * means, 0).sum(axis=1)

    def evaluate(params: jax.Array) -> tuple[jax.Array, jax.Array]:
        def sum_block(block: RowBlock) -> tuple[jax.Array, jax.Array]:
            scores = jnp.matmul(params.reshape(shape), block.x, precision=HIGHEST)
            losses, slopes, *_ = loss.expansion(scores, block.y[None, :])
            return block.total(losses), jnp.inner(slopes, block.x, precision=HIGHEST)

        risks, jacobian = map(by_group, group_means(rows, sum_block))
        return risks[:, 0], jacobian

    def project(params: jax.Array) -> jax.Array:
        params = ball._nearest(params)
        return params / jnp.maximum(1, ball._norm(params) / ball._radius(params) * (1 + rounding(params) / 2))

    def advance(now: MomentumState) -> MomentumState:
        risks, jacobian = evaluate(now.probe)
        value = malfare._value(risks)

        def smoothed(centre: jax.Array, sharpness: jax.Array, unit: jax.Array) -> tuple[jax.Array, ...]:
            prices, centre = malfare._smoothed(risks / unit, centre, sharpness)
            return prices, jnp.sum(prices[:, None] * jacobian, axis=0), centre

        # A convex risk lies above its tangent, which gives a floor for the whole ball.
        prices, slope, next_centre = smoothed(now.centre, now.sharpness, now.unit)
        dual = malfare._dual(prices)
        mixed, descent = (
            jnp.sum(prices * risks) / dual,
            (ball._support(slope) + jnp.sum(slope * now.probe)) / dual,
        )
        error = jnp.sum(prices * rounding_error(hypotheses, risks, reach))
        best = choose(
            value <= now.best.malfare * (1 + rounding(value) / 4),
            replace(now.best, matrix=now.probe.reshape(shape), risks=risks, malfare=value),
            now.best,
        )
        best = choose(
            mixed - descent > best.floor,
            replace(best, floor=mixed - descent, multipliers=prices / dual, error=error),
            best,
        )

        moved, change = now.probe - now.last_probe, slope - now.last_slope
        secant = safe_divide(jnp.sum(change**2), jnp.sum(change * moved))
        curvature = jnp.where(
            (now.steps == 1) & (secant > 0), secant, jnp.clip(secant, 0.9 * now.curvature, 4 * now.curvature)
        )

        # Move the smoothing's centre once it, and no longer the descent, accounts for most of the gap.
        recentres = (value - mixed > descent) & (value - mixed > _GAP / 4 * value)
        centre, sharpness, unit = choose(
            recentres,
            (next_centre, jnp.minimum(1.2 * now.sharpness, _LAST_SHARPNESS), value + tiny),
            (now.centre, now.sharpness, now.unit),
        )
        slope = smoothed(centre, sharpness, unit)[1]

        point = project(now.probe - slope / jnp.maximum(curvature, tiny))
        step, stride = point - now.probe, point - now.point
        streak = jnp.where(jnp.sum(step * stride) < 0, 0, now.streak + 1)
        probe = project(point + jnp.maximum(streak - 1, 0) / (streak + 2) * stride)

        stalls = jnp.where(best.gap < 0.999 * now.best.gap, 0, now.stalls + 1)
        is_close = best.gap <= _GAP * jnp.maximum(best.malfare, 0.01)
        is_still = (jnp.sum(step**2) <= _STEP**2 * jnp.sum(point**2)) | (stalls > _PATIENCE // 10)
        is_open = ~(is_close & is_still) & (stalls < _PATIENCE) & (now.steps < max_steps)
        return MomentumState(
            point, probe, now.probe, slope, curvature, streak, centre, sharpness, unit, best, stalls,
            now.steps + 1, is_open & jnp.isfinite(value),
        )  # fmt: skip

    squares = by_group(group_means(rows, lambda block: jnp.sum(block.x**2, axis=1)))
    reach = ball._support(jnp.tile(jnp.sqrt(squares), (1, shape[0])))
    origin, zeros, zero = jnp.zeros(shape[0] * shape[1], dtype), jnp.zeros_like(reach), jnp.zeros((), dtype)
    start = MomentumState(
        point=origin,
        probe=origin,
        last_probe=origin,
        last_slope=origin,
        curvature=loss.curvature * squares.sum(axis=1).max(),
        streak=zero,
        centre=safe_divide(present.astype(dtype), present.astype(dtype).sum()),
        sharpness=zero + _FIRST_SHARPNESS,
        unit=zero + 1,
        best=Incumbent(origin.reshape(shape), zeros, zero + jnp.inf, zero, zeros, zero),
        stalls=jnp.int32(0),
        steps=jnp.int32(0),
        open=has_weight,
    )
    end = jax.lax.while_loop(lambda now: now.open, advance, start)
    return end.best, jnp.maximum(end.steps - 1, 0)
