"""One pass over the rows gives the groups' risks, with two derivatives, for a batch of linear models."""

import jax
import jax.numpy as jnp
import numpy as np

from jbop._numerics import HIGHEST, safe_divide
from jbop._records import record
from jbop.fair._linear import LinearClass
from jbop.fair.solver.grouped_rows import BLOCK, GroupedRows, RowBlock, block_inner, group_means

# Rounding errors are allowed this many float epsilons of each quantity that enters a certificate.
_EPSILONS = 8
_SHARE_FOR_HESSIANS = 24
_ROWS_A_FEATURE = 64


def rounding(like: jax.Array) -> float:
    return _EPSILONS * float(jnp.finfo(like.dtype).eps)


@record
class Expansion:
    """The risks near `params`. A batch has one more axis in front.

    Attributes:
        params: `[features]`.
        risks: `[groups]`.
        jacobian: `[groups, features]`.
        hessians: `[groups, features, features]`, estimated at a point nearby.
        error: `[groups]`, an allowance for rounding in the risks and in their tangents across the ball.
    """

    params: jax.Array
    risks: jax.Array
    jacobian: jax.Array
    hessians: jax.Array
    error: jax.Array


@record
class TrainingRisks:
    """A linear class with its training rows.

    Attributes:
        hypotheses: The class.
        rows: With the intercept's feature, if there is one.
        reach: `[groups]`, the largest score of a row whose features have their root mean square.
        origin: The expansion at θ = 0.
    """

    hypotheses: LinearClass
    rows: GroupedRows
    reach: jax.Array
    origin: Expansion

    @classmethod
    def of(cls, hypotheses: LinearClass, rows: GroupedRows) -> "TrainingRisks":
        def sum_block(block: RowBlock) -> tuple[jax.Array, jax.Array]:
            losses, slopes, _ = hypotheses._loss.expansion(jnp.zeros_like(block.y), block.y)
            return block.total(losses), block_inner(jnp.vstack([block.x, slopes]), block.x)

        risks, products = group_means(rows, sum_block)
        squares, jacobian, zeros = products[:, :-1], products[:, -1], jnp.zeros_like(products[0, 0])
        reach = hypotheses.constraint._support(jnp.sqrt(jnp.diagonal(squares, axis1=1, axis2=2)))
        curvature = hypotheses._loss.expansion(zeros[0], zeros[0])[2]
        origin = Expansion(
            zeros, risks, jacobian, curvature * squares, rounding_error(hypotheses, risks, reach)
        )
        return cls(hypotheses, rows, reach, origin)

    def risks_and_jacobian(self, params: jax.Array) -> tuple[jax.Array, jax.Array]:
        """`[models, groups]` and `[models, groups, features]`, for `[models, features]` parameters."""

        def sum_block(block: RowBlock) -> jax.Array:
            losses, slopes, _ = self._losses_and_derivatives(params, block)
            return jnp.column_stack([block.total(losses), block_inner(slopes, block.x)])

        means = jnp.swapaxes(group_means(self.rows, sum_block), 0, 1)
        return means[..., 0], means[..., 1:]

    def move(self, models: Expansion, params: jax.Array) -> Expansion:
        """The batch of expansions at new parameters, but with the old Hessians."""
        risks, jacobian = self.risks_and_jacobian(params)
        return Expansion(
            params,
            risks,
            jacobian,
            models.hessians,
            rounding_error(self.hypotheses, risks, self.reach[None, :]),
        )

    def hessians(self, params: jax.Array, thorough: jax.Array) -> jax.Array:
        """`[models, groups, features, features]`.

        Hessians cost most and enter no certificate, so unless `thorough` they are estimated from each group's
        first rows, and corrected by how those rows' Hessian differs from that of all rows at θ = 0.
        """
        left, right = np.triu_indices(params.shape[1])
        pair = np.empty((params.shape[1],) * 2, int)
        pair[left, right] = pair[right, left] = np.arange(len(left))
        with_origin = jnp.pad(params, ((1, 0), (0, 0)))

        def sum_block(block: RowBlock) -> jax.Array:
            curvatures = self._losses_and_derivatives(with_origin, block)[2]
            return jnp.inner(curvatures, block.x[left] * block.x[right], precision=HIGHEST)

        length = len(self.rows.y)
        enough = max(length // (_SHARE_FOR_HESSIANS * len(self.reach)), _ROWS_A_FEATURE * params.shape[1])
        head = self.rows.head(jnp.where(thorough, length, -(-enough // BLOCK) * BLOCK))
        sampled = jnp.swapaxes(group_means(head, sum_block), 0, 1)[..., pair]
        traces = jnp.trace(sampled, axis1=2, axis2=3)
        flattening = jnp.where(
            (head.count < self.rows.count)[None, :], safe_divide(traces[1:], traces[:1], 1.0), 0
        )
        return sampled[1:] + flattening[:, :, None, None] * (self.origin.hessians - sampled[0])[None]

    def risk_ceilings(self, near: Expansion, params: jax.Array) -> jax.Array:
        """At least the `[groups]` risks at `params`, without a pass: both losses are most curved at θ = 0."""
        step = (params - near.params)[None, :]
        bend = jnp.sum(self.origin.hessians * step[None], axis=2)
        return near.risks + jnp.sum((near.jacobian + bend / 2) * step, axis=1)

    def _losses_and_derivatives(self, params: jax.Array, block: RowBlock) -> tuple[jax.Array, ...]:
        scores = jnp.matmul(params, block.x, precision=HIGHEST)
        return self.hypotheses._loss.expansion(scores, block.y[None, :])


def rounding_error(hypotheses: LinearClass, risks: jax.Array, reach: jax.Array) -> jax.Array:
    """An allowance for rounding in the risks and in their tangents across the ball."""
    # An error in the Jacobian acts across the whole diameter of the ball.
    return rounding(risks) * (risks + 2 * hypotheses._loss.typical_slope(risks) * reach)
