"""The fit, the localized classes around it, and the certified suprema over them."""

import jax
import jax.numpy as jnp

from jbop._records import record
from jbop.fair._malfare import Malfare
from jbop.fair.solver.certificate import Bracket, Maximisation
from jbop.fair.solver.descent import DescentState, choose, descend
from jbop.fair.solver.fit import TOLERANCE, Optimum
from jbop.fair.solver.risks import TrainingRisks, rounding

_MAX_BATCH = 25
_MAX_HESSIAN_ENTRIES = 2**23


@record
class Localized:
    """The fit; each group's threshold; and `[groups, draws]` brackets of the suprema over its class."""

    optimum: Optimum
    thresholds: jax.Array
    suprema: Bracket


def localize(
    sample: TrainingRisks,
    malfare: Malfare,
    directions: jax.Array,
    pessimism: jax.Array,
    optimism: jax.Array,
    certified: jax.Array,
    max_steps: jax.Array,
) -> Localized:
    """Bracket `sup c·θ` subject to `M(max(0, R̂(θ) − optimism_i·e_i)) ≤ min M(R̂ + pessimism_i·e_i)`.

    The minimisations are the first batch of the loop that then takes the suprema, so that the solver is
    compiled once.

    Args:
        sample: The class and the rows.
        malfare: M.
        directions: `[groups, draws, features]`, the vectors `c`.
        pessimism: `[groups]`.
        optimism: `[groups]`.
        certified: Whether the thresholds allow for the fit's declared tolerance.
        max_steps: The most passes over the rows for one batch.
    """
    num_groups, num_draws, width = directions.shape
    total = num_groups * num_draws
    num_batches = -(-total // min(_MAX_BATCH, max(1, _MAX_HESSIAN_ENTRIES // sample.origin.hessians.size)))
    size = max(-(-total // num_batches), num_groups + 1)
    num_batches = -(-total // size)

    raised = jnp.pad(jnp.diag(pessimism), ((1, size - num_groups - 1), (0, 0)))
    minimisations, lowered = Maximisation.least_malfare(raised, width), -jnp.diag(optimism)
    slots = jnp.clip(jnp.arange(-size, num_batches * size), 0, total - 1).reshape(-1, size)

    def classes_from(minima: DescentState, steps: jax.Array) -> tuple[Optimum, jax.Array, jax.Array]:
        optimum, own = Optimum.first_of(minima, steps), slice(1, num_groups + 1)
        # Any point's malfare is a safe stand-in for the least, and a class must hold the model that is
        # returned, however far from the least that is.
        shortfall = jnp.where(certified | ~optimum.converged, optimum.gap, 0)
        tolerance = jnp.maximum(shortfall, jnp.where(certified, TOLERANCE, 0))
        lowest = jnp.maximum(optimum.model.risks[None, :] + lowered, 0)
        needed, errors = jax.vmap(jax.vmap(malfare._value))(jnp.stack([lowest, minima.base.error[own]]))
        least = jnp.maximum(minima.certificate.malfare[own] + tolerance, needed)
        thresholds = least * (1 + rounding(least)) + errors + jnp.finfo(least.dtype).tiny ** 0.25
        return optimum, thresholds, thresholds - needed

    def solve(classes: tuple, batch: tuple[jax.Array, jax.Array]) -> tuple[tuple, Bracket]:
        (optimum, thresholds, rooms), (is_first, slot) = classes, batch
        group, draw = jnp.divmod(slot, num_draws)
        members = jnp.broadcast_to(optimum.model.params, (size, width))
        suprema = Maximisation(
            directions[group, draw], lowered[group], thresholds[group], members, rooms[group]
        )
        problems = choose(is_first, minimisations, suprema)
        end, steps = descend(sample, malfare, problems, optimum.model, max_steps)
        return choose(is_first, classes_from(end, steps), classes), end.certificate.bracket

    start = (Optimum.unsolved(sample.origin), jnp.zeros_like(optimism), jnp.zeros_like(optimism))
    (optimum, thresholds, _), ends = jax.lax.scan(solve, start, (jnp.arange(num_batches + 1) == 0, slots))
    ends = jax.tree.map(lambda end: end[1:].ravel()[:total].reshape(num_groups, num_draws), ends)
    return Localized(optimum, thresholds, ends)
