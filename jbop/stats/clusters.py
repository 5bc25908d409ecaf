"""Clusters as units. Their number depends on the rows, so this runs in NumPy alone."""

from dataclasses import dataclass

import numpy as np

from jbop._numerics import safe_divide
from jbop.metrics.protocol import Ends
from jbop.stats.moments import Moments
from jbop.stats.one_sided import Sample
from jbop.stats.units import ClusterUnits


@dataclass(frozen=True)
class UnitTotals:
    """One entry for each unit: its group, its weight, and the weighted total of its rows' values."""

    groups: np.ndarray
    weight: np.ndarray
    total: np.ndarray
    are_clusters: bool


def unit_values(units: UnitTotals, rows: Moments) -> np.ndarray:
    """Equally weighted values with the mean and the sampling variance of the weighted units."""
    mean = np.nan_to_num(rows.mean)
    scale = safe_divide(np.bincount(units.groups, minlength=len(mean)), rows.weight)
    return mean[units.groups] + scale[units.groups] * _excess(units, mean)


def cluster_units(
    units: UnitTotals, values: np.ndarray, rows: Moments, known_ends: Ends | None
) -> ClusterUnits:
    """The added cluster is as heavy as the heaviest, and as bad as `known_ends` allow or else as the worst seen."""
    ids, mean = units.groups, np.nan_to_num(rows.mean)
    heaviest = _extremes(units.weight, ids, len(mean))[1]
    if known_ends is None:
        # The root keeps the noise of a one-row cluster from being charged in full to the heaviest.
        scaled = _excess(units, mean) * np.cbrt(heaviest[ids] / units.weight) ** 2
        reach = _extremes(scaled, ids, len(mean))
    else:
        reach = heaviest * (known_ends[0] - mean), heaviest * (known_ends[1] - mean)
    return ClusterUnits(_sample_of(values, ids, len(mean)), heaviest, reach)


def _excess(units: UnitTotals, mean: np.ndarray) -> np.ndarray:
    return units.total - units.weight * mean[units.groups]


def _sample_of(values: np.ndarray, ids: np.ndarray, groups: int) -> Sample:
    size = np.bincount(ids, minlength=groups).astype(float)
    mean = np.bincount(ids, values, groups) / np.maximum(size, 1)
    # A second pass removes the first one's rounding, so that equal values have no spread.
    mean += np.bincount(ids, values - mean[ids], groups) / np.maximum(size, 1)
    deviation = values - mean[ids]
    squares = deviation**2
    return Sample(
        size, mean, np.bincount(ids, squares, groups), np.bincount(ids, squares * deviation, groups)
    )


def _extremes(values: np.ndarray, ids: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's least and greatest value, or 0 if that lies further out."""
    least, greatest = np.zeros((2, groups))
    np.minimum.at(least, ids, values)
    np.maximum.at(greatest, ids, values)
    return least, greatest
