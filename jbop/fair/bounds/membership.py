"""Whether a model belongs to the localized classes."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import as_checkable, require_shape
from jbop.fair._checks import require
from jbop.fair.bounds.generalization import GeneralizationBounds
from jbop.fair.solver.fit import checked_rows
from jbop.fair.solver.grouped_rows import sort_by_group
from jbop.fair.solver.risks import TrainingRisks, rounding


def in_localized_class(
    bounds: GeneralizationBounds,
    params: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    group_ids: ArrayLike,
    *,
    mask: ArrayLike | None = None,
) -> jax.Array:
    """`[groups]` booleans: is θ in the ball, with `M(max(0, R̂(θ) − 2η_i·e_i))` at most group i's threshold?

    The answer is false for a group with no rows, and for bad traced input.

    Args:
        bounds: From `generalization_bounds` or `bounds_from_signs`.
        params: θ, shaped like `bounds.fit.params`.
        x: The rows that the bounds were computed from, as are `y`, `group_ids` and `mask`.
    """
    hypotheses, num_groups = bounds._geometry.hypotheses, len(bounds.count)
    x, y, group_ids, valid = checked_rows(hypotheses, x, y, group_ids, num_groups, mask, bounded=True)
    params = as_checkable(params, "params")
    require_shape(params, bounds.fit.params.shape, "params")
    require_shape(x, ("rows", len(params) - hypotheses.intercept), "x")
    members, same_rows = _members(bounds, jnp.asarray(params, x.dtype), x, y, group_ids)
    return (
        members & valid & require(same_rows, "group_ids", "are not those that the bounds were computed from")
    )


@jax.jit
def _members(
    bounds: GeneralizationBounds, params: jax.Array, x: jax.Array, y: jax.Array, group_ids: jax.Array
) -> Any:
    hypotheses, malfare = bounds._geometry.hypotheses, bounds._geometry.malfare
    rows = sort_by_group(hypotheses._design(x), y, group_ids, len(bounds.count))
    risks = TrainingRisks.of(hypotheses, rows).risks_and_jacobian(params[None])[0]
    optimistic = jnp.maximum(risks - jnp.diag(jnp.where(rows.count > 0, 2 * bounds.global_bound, 0)), 0)
    in_ball = hypotheses.constraint._norm(params) <= hypotheses.constraint._radius(x) * (1 + rounding(x) / 4)
    return in_ball & (jax.vmap(malfare._value)(optimistic) <= bounds.threshold), rows.count == bounds.count
