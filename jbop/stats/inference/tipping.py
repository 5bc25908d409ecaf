"""The tipping loss: how large one unit's loss may be, for a passing verdict that rests on no range."""

import numpy as np

from jbop._numerics import AnyArray, namespace
from jbop.stats.gaffke import gaffke_tipping_loss, three_point_table
from jbop.stats.inference.evidence import Evidence


def tipping_losses(evidence: Evidence, gamma_low: AnyArray, margin: AnyArray, level: AnyArray) -> AnyArray:
    """For each group of a guarded audit, whose `gamma_low` is at this `level`. NaN where there is none.

    No bound on a plain mean can allow for a rare loss of any size. But the mean in which no loss counts as more than
    `K` has a range, and falls as `K` rises, so the largest `K` that passes may be chosen from the rows.
    """
    metric, units = evidence.metric, evidence.units
    sample = units.sample
    xp = namespace(sample.mean)
    absent = xp.full(sample.mean.shape, xp.nan, sample.mean.dtype)
    # A range does not limit how heavy a row or a cluster can be.
    lacks_range = units.has_design if metric.rests_on_range else True
    if not metric.is_mean or lacks_range is False:
        return absent
    passes = (gamma_low > 0) | ((margin > 0) & (gamma_low >= -margin))
    applies = passes & lacks_range & (sample.size > 0)
    if xp is np and not applies.any():
        return absent

    values, counts = three_point_table(sample, *units.added)
    claimed = xp.where(gamma_low > 0, xp.zeros_like(sample.mean), -margin)
    # The other groups get a table that passes at once.
    values = xp.where(applies[:, None], values, claimed[:, None] + 1)
    counts = xp.where(applies[:, None], counts, 1e6)
    return xp.where(applies, gaffke_tipping_loss(values, counts, claimed, level), absent)
