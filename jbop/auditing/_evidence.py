"""Each group's independent units, and the worst unit that the guarded bound adds to them."""

from dataclasses import dataclass

import numpy as np

from jbop.auditing._clusters import ClusterTotals
from jbop.auditing._settings import Scoring
from jbop.auditing._tally import Tally
from jbop.stats.one_sided import Sample

# A spread below this share of the costs is float64 rounding, not a benefit that varies.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Evidence:
    """What the bounds rest on, for each group. Each pair is for the lower and for the upper bound."""

    sample: Sample
    varies: np.ndarray
    added: tuple[np.ndarray, np.ndarray]
    """The value of the added unit."""
    added_by_range: tuple[np.ndarray, np.ndarray]
    """The same if only the known range is trusted; ∓∞ if there is none."""
    has_design: bool
    """Whether there are clusters or unequal weights."""


def gather_evidence(
    tally: Tally, clusters: ClusterTotals | None, scoring: Scoring, has_design: bool
) -> Evidence:
    """`clusters` must be settled."""
    moments, width = tally.moments, scoring.known_width
    mean, groups = moments.mean, len(tally.worst)
    by_range = np.full(groups, -width), np.full(groups, width)
    extremes = by_range if scoring.worst_is_known else (tally.worst, tally.best)
    if clusters is None:
        sample, heaviest_unit, unit_extremes = Sample.of(moments), moments.max_weight, extremes
    else:
        sample = sample_of(
            unit_values(mean, clusters.groups, clusters.weight, clusters.benefit), clusters.groups, groups
        )
        heaviest_unit = group_extremes(clusters.weight, clusters.groups, groups)[1]
        unit_extremes = group_extremes(clusters.benefit / clusters.weight, clusters.groups, groups)
        unit_extremes = unit_extremes if scoring.loss_range is None else by_range

    def added(row_ends: tuple, unit_ends: tuple) -> tuple[np.ndarray, np.ndarray]:
        if not has_design:
            return row_ends
        low, high = (
            further(moments.max_weight * (row_end - mean), heaviest_unit * (unit_end - mean))
            for further, row_end, unit_end in zip((np.minimum, np.maximum), row_ends, unit_ends, strict=True)
        )
        return mean + low * sample.size / moments.weight, mean + high * sample.size / moments.weight

    scale = (abs(tally.generic) + abs(tally.personalized)) / moments.weight
    varies = (np.sqrt(sample.squares / sample.size) > _ROUNDING * scale) & (sample.size > 1)
    return Evidence(sample, varies, added(extremes, unit_extremes), added(by_range, by_range), has_design)


def unit_values(mean: np.ndarray, groups: np.ndarray, weight: np.ndarray, benefit: np.ndarray) -> np.ndarray:
    """Equally weighted values with the mean and sampling variance of weighted units. `benefit` is weighted."""
    scale = np.bincount(groups) / np.bincount(groups, weight)
    return mean[groups] + scale[groups] * (benefit - weight * mean[groups])


def sample_of(values: np.ndarray, ids: np.ndarray, groups: int) -> Sample:
    size = np.bincount(ids, minlength=groups).astype(float)
    mean = np.bincount(ids, values, groups) / np.maximum(size, 1)
    deviation = values - mean[ids]
    mean += np.bincount(ids, deviation, groups) / np.maximum(size, 1)
    deviation = values - mean[ids]
    return Sample(
        size, mean, np.bincount(ids, deviation**2, groups), np.bincount(ids, deviation**2 * deviation, groups)
    )


def group_extremes(values: np.ndarray, ids: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    least, greatest = np.full(groups, np.inf), np.full(groups, -np.inf)
    np.minimum.at(least, ids, values)
    np.maximum.at(greatest, ids, values)
    return least, greatest
