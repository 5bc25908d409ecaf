"""Global and localized generalization bounds for the linear model of least malfare."""

from dataclasses import field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import as_checkable, check_count, nan_unless, require_shape
from jbop._numerics import safe_divide
from jbop._records import record
from jbop.fair._checks import as_parameter, require
from jbop.fair._linear import LinearClass
from jbop.fair._malfare import Malfare, check_malfare
from jbop.fair.bounds._confidence import ConfidenceTerms, check_confidence, confidence_terms
from jbop.fair.bounds._localization import localize
from jbop.fair.bounds.rademacher import signed_means
from jbop.fair.solver.fit import MAX_STEPS, TOLERANCE, Fit, check_steps, checked_rows
from jbop.fair.solver.grouped_rows import sort_by_group
from jbop.fair.solver.risks import Expansion, TrainingRisks


@record
class LocalGeometry:
    """What the bounds were computed from, for the λ-approximation and the membership test."""

    hypotheses: LinearClass
    malfare: Malfare
    fitted: Expansion
    directions: jax.Array
    global_suprema: jax.Array
    lipschitz: jax.Array
    confidence: ConfidenceTerms
    tolerance: jax.Array


@record
class GeneralizationBounds:
    """How far each group's true risk can be from its training risk. Arrays are `[groups]`.

    A group with no rows has NaN throughout, and is left out of the malfare.

    Attributes:
        global_bound: Holds for every model in the class.
        local_bound: Holds for the fitted model, and never exceeds the global bound.
        global_rademacher: Of the whole class, without the Monte Carlo term.
        local_rademacher: Of the localized class: an upper bound, without the Monte Carlo term.
        gap: The largest duality gap over the draws, as a share of the global supremum.
        threshold: `T_i`, the largest optimistic malfare that a member of the localized class may have.
        count: The rows in each group.
        null_risks: The training risks of the model that always scores 0.
        loss_range: The most that two losses can differ. A bound as large as this says nothing.
        fit: The fitted model.
    """

    global_bound: jax.Array
    local_bound: jax.Array
    global_rademacher: jax.Array
    local_rademacher: jax.Array
    gap: jax.Array
    threshold: jax.Array
    count: jax.Array
    null_risks: jax.Array
    loss_range: jax.Array
    fit: Fit
    _geometry: LocalGeometry = field(repr=False)


def generalization_bounds(
    key: jax.Array,
    hypotheses: LinearClass,
    malfare: Malfare,
    x: ArrayLike,
    y: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    delta: ArrayLike,
    num_draws: int = 100,
    method: str = "certified",
    max_steps: ArrayLike = MAX_STEPS,
    mask: ArrayLike | None = None,
) -> GeneralizationBounds:
    """Fit the model of least malfare, and bound `|R_i − R̂_i|` for each group with probability `1 − delta`.

    With `ε_i = r·sqrt(ln(6/δ)/(2 m_i))` for a loss of range `r`, the published bounds are

        η_i     = 2·Rad_i(Θ) + 2ε_i
        Θ⁽ⁱ⁾    = {θ in Θ : M(max(0, R̂(θ) − 2η_i·e_i)) ≤ min over θ′ of M(R̂(θ′) + 2ε_i·e_i)}
        local_i = 2·Rad_i(Θ⁽ⁱ⁾) + 2ε_i

    Each supremum in `Rad_i(Θ⁽ⁱ⁾)` is replaced by a dual value that is at least as large, so stopping early
    only loosens a bound. Bad input raises `InputError`, or makes every result NaN where it is traced.

    Args:
        key: For the random signs.
        hypotheses: The class of models, with bounds that every row respects.
        malfare: A `PowerMean` or a `Gini`.
        x: `[rows, features]`, drawn independently within each group. Its float type is that of the result.
        y: `[rows]`.
        group_ids: `[rows]` integers in `[0, num_groups)`, and −1 for padding.
        num_groups: Static under `jit`.
        delta: The chance that one group's bound fails. Divide it by `num_groups` to cover all at once.
        num_draws: Sign vectors; static under `jit`.
        method: `"certified"` also pays for the finite number of draws and for the fit's tolerance.
            `"published"` is the formula above.
        max_steps: The most passes over the rows in each solve.
        mask: `[rows]` booleans, false for padding.

    >>> from jbop.fair import L2Ball, utilitarian
    >>> x = jax.random.uniform(jax.random.key(0), (4096, 3), minval=-1)
    >>> y, group_ids = x[:, 0] > x[:, 1], jnp.arange(4096) // 2000
    >>> hypotheses, malfare = LinearClass(L2Ball(2)), utilitarian([2000, 2000, 96])
    >>> bounds = generalization_bounds(jax.random.key(1), hypotheses, malfare, x, y, group_ids, 3, delta=0.05)
    >>> print(bounds.fit.converged, bounds.local_bound[2] < 0.9 * bounds.global_bound[2])
    True True
    """
    check_count(num_draws, "num_draws")
    x, y, group_ids, valid = checked_rows(hypotheses, x, y, group_ids, num_groups, mask, bounded=True)
    valid &= check_malfare(malfare, num_groups) & check_confidence(delta, method) & check_steps(max_steps)
    settings = (as_parameter(delta, "delta"), method == "certified", max_steps, valid)
    return _bounds(
        key, hypotheses, malfare._explicit(num_groups), x, y, group_ids, num_groups, num_draws, *settings
    )


def bounds_from_signs(
    signs: ArrayLike,
    hypotheses: LinearClass,
    malfare: Malfare,
    x: ArrayLike,
    y: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    delta: ArrayLike,
    method: str = "certified",
    max_steps: ArrayLike = MAX_STEPS,
    mask: ArrayLike | None = None,
) -> GeneralizationBounds:
    """`generalization_bounds` with given `[draws, rows]` signs, each −1 or 1.

    The guarantee needs the signs to be fair, independent of each other, and independent of the rows.
    """
    x, y, group_ids, valid = checked_rows(hypotheses, x, y, group_ids, num_groups, mask, bounded=True)
    valid &= check_malfare(malfare, num_groups) & check_confidence(delta, method) & check_steps(max_steps)
    signs = as_checkable(signs, "signs")
    require_shape(signs, ("draws", len(x)), "signs")
    valid &= require((abs(signs) == 1).all(axis=0), "signs", "must be −1 or 1", by_row=True)
    settings = (as_parameter(delta, "delta"), method == "certified", max_steps, valid)
    return _bounds(
        signs, hypotheses, malfare._explicit(num_groups), x, y, group_ids, num_groups, None, *settings
    )


@partial(jax.jit, static_argnames=("num_groups", "num_draws"))
def _bounds(
    key_or_signs: Any,
    hypotheses: LinearClass,
    malfare: Malfare,
    x: jax.Array,
    y: jax.Array,
    group_ids: jax.Array,
    num_groups: int,
    num_draws: int | None,
    delta: jax.Array,
    certified: jax.Array,
    max_steps: jax.Array,
    valid: jax.Array,
) -> GeneralizationBounds:
    largest_score, lipschitz, loss_range = hypotheses._constants(x)
    rows = sort_by_group(hypotheses._design(x), y, group_ids, num_groups)
    sample, present = TrainingRisks.of(hypotheses, rows), rows.count > 0
    malfare = malfare._among(present)

    directions = signed_means(rows, key_or_signs, num_draws)
    confidence = confidence_terms(
        rows.count, directions.shape[1], loss_range, lipschitz * largest_score, delta, certified
    )
    whole = hypotheses.constraint._support(directions)
    global_rademacher = lipschitz * whole.mean(axis=1)
    global_bound = confidence.bound(global_rademacher)

    local = localize(
        sample,
        malfare,
        directions,
        jnp.where(present, 2 * confidence.epsilon, 0),
        jnp.where(present, 2 * global_bound, 0),
        certified,
        max_steps,
    )
    suprema, model = jnp.minimum(local.suprema.certified, whole), local.optimum.as_fit(malfare, present)
    local_rademacher = lipschitz * suprema.mean(axis=1)
    by_group = confidence.figures(global_rademacher, local_rademacher) | {
        "gap": safe_divide(jnp.maximum(suprema - local.suprema.attained, 0), whole).max(axis=1),
        "threshold": local.thresholds,
        "null_risks": sample.origin.risks,
    }
    geometry = LocalGeometry(
        hypotheses,
        malfare,
        local.optimum.model,
        directions,
        whole,
        lipschitz,
        confidence,
        jnp.where(certified, TOLERANCE, 0).astype(x.dtype),
    )
    valid &= jnp.isfinite(model.malfare + global_bound.sum() + local_rademacher.sum())
    return GeneralizationBounds(
        **nan_unless(valid & present, by_group),
        count=rows.count,
        loss_range=nan_unless(valid, loss_range),
        fit=nan_unless(valid, model),
        _geometry=geometry,
    )
