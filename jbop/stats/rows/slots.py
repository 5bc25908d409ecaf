"""An audit's one pass over the rows: from their columns to the totals of each slot, a group or a cell of one."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jbop._records import record
from jbop.stats._blocks import as_floats, like
from jbop.stats.moments import Moments, joined
from jbop.stats.rows.derivatives import device_totals
from jbop.stats.rows.mesh import RowSplit, over_devices
from jbop.stats.rows.walk import Addends


@record
class RowTerms:
    """What each row of a block adds to its slot: `[rows]` arrays."""

    slots: jax.Array
    """Integers. A row whose slot is out of range is left out."""
    generic: jax.Array
    """The cost. One that is NaN spoils its own slot only."""
    personalized: jax.Array
    worst: jax.Array | None = None
    """The least benefit that the row had, or could have had. Give both this and `best`, or neither."""
    best: jax.Array | None = None


@record
class SlotTotals:
    """`[slots]` totals, which are differentiable in the columns, the weights and the settings."""

    moments: Moments
    """Of the benefit, `generic − personalized`."""
    generic: jax.Array
    """The weighted total cost."""
    personalized: jax.Array
    worst: jax.Array | None
    """The least `worst` of any row, +∞ without rows. It is None if the terms have none, as is `best`."""
    best: jax.Array | None


TermsOf = Callable[[Any, jax.Array, Any], RowTerms]


def slot_totals(
    terms_of: TermsOf,
    settings: Any,
    group_ids: jax.Array,
    columns: Any,
    num_slots: int,
    *,
    weights: jax.Array | None = None,
    split: RowSplit | None = None,
    axis_name: Hashable | None = None,
) -> SlotTotals:
    """Sum the terms of all rows, a block at a time.

    Call it under `jit`, where no more than a block's terms are ever written out, and a total that goes unused
    is not computed.

    Args:
        terms_of: `(settings, ids, columns)` of any run of rows gives their terms. It treats each row by itself,
            and may see a row more than once.
        settings: A pytree that every row shares, such as a traced threshold.
        group_ids: `[rows]` integers, which `terms_of` gets as they are. A row with the id −1 is left out,
            whatever its terms.
        columns: A pytree of arrays with the rows along their first axis.
        num_slots: Static.
        weights: `[rows]` sampling weights, as in `group_moments`.
        split: The `split_of` the rows, taken outside `jit` if possible, since automatic axes show only there.
        axis_name: As in `group_moments`.
    """
    of_rows = partial(_on_one_device, terms_of, num_slots)
    return over_devices(of_rows, _joined, settings, group_ids, (columns, weights), split, axis_name)


def _on_one_device(
    terms_of: TermsOf, num_slots: int, settings: Any, group_ids: jax.Array, weighted_columns: tuple
) -> SlotTotals:
    def addends_of(ids: jax.Array, part: tuple) -> Addends:
        columns, weights = part
        terms = terms_of(settings, ids, columns)
        generic, personalized = as_floats(jnp, terms.generic, terms.personalized)
        extremes = [] if terms.worst is None else like(generic, -terms.worst, terms.best)
        return Addends(
            ids=jnp.where(ids == -1, -1, terms.slots),
            values=generic - personalized,
            weights=None if weights is None else weights.astype(generic.dtype),
            summed=(generic, personalized),
            maximized=tuple(extremes),
        )

    moments, costs, maxima = device_totals(addends_of, group_ids, weighted_columns, num_slots)
    worst, best = (-maxima[:, 0], maxima[:, 1]) if maxima.shape[1] else (None, None)
    return SlotTotals(moments, costs[:, 0], costs[:, 1], worst, best)


def _joined(parts: SlotTotals) -> SlotTotals:
    return SlotTotals(
        moments=joined(parts.moments),
        generic=parts.generic.sum(0),
        personalized=parts.personalized.sum(0),
        worst=None if parts.worst is None else parts.worst.min(0),
        best=None if parts.best is None else parts.best.max(0),
    )
