"""Clusters as units. Their number depends on the rows, so this runs in NumPy alone."""

from dataclasses import dataclass

import numpy as np

from jbop._numerics import safe_divide
from jbop.metrics.protocol import Ends
from jbop.stats.moments import Moments, central_sums
from jbop.stats.one_sided import Sample
from jbop.stats.units import FEW_CLUSTERS, ClusterUnits, stretch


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
    sample = _sample_of(values, ids, len(mean))
    if known_ends is None:
        reach = _reach_seen(units, rows, sample, heaviest)
    else:
        reach = heaviest * (known_ends[0] - mean), heaviest * (known_ends[1] - mean)
    return ClusterUnits(sample, heaviest, reach)


def _reach_seen(units: UnitTotals, rows: Moments, sample: Sample, heaviest: np.ndarray) -> Ends:
    """A small cluster's mean is mostly noise, which must not be charged in full to the heaviest.

    So each cluster's mean is shrunk, by a cube root of its share of that weight or by what the correlation within
    clusters implies, whichever leaves less. The added cluster also lies beyond the worst one seen.
    """
    ids, groups = units.groups, len(heaviest)
    excess = _excess(units, np.nan_to_num(rows.mean))
    correlation = _correlation(units, excess, rows)
    noise = (1 - correlation) * safe_divide(rows.sums[:, 1, 0], rows.weight)
    heaviest_variance = correlation + safe_divide(noise, heaviest)
    own_variance = correlation[ids] + noise[ids] / units.weight

    as_heaviest = excess * (heaviest[ids] / units.weight)
    by_root = _extremes(as_heaviest * np.cbrt(units.weight / heaviest[ids]), ids, groups)
    by_noise = _extremes(as_heaviest * np.sqrt(heaviest_variance[ids] / own_variance), ids, groups)
    least, greatest = _extremes(excess, ids, groups)
    below = least * stretch(sample.size, sample.skewness, FEW_CLUSTERS)
    above = greatest * stretch(sample.size, -sample.skewness, FEW_CLUSTERS)
    return (
        np.minimum(np.maximum(by_root[0], by_noise[0]), below),
        np.maximum(np.minimum(by_root[1], by_noise[1]), above),
    )


def _correlation(units: UnitTotals, excess: np.ndarray, rows: Moments) -> np.ndarray:
    """Of two rows in one cluster, from 0 to 1. It is 1 where every cluster is one row."""
    groups = len(rows.weight)
    variance = safe_divide(central_sums(rows)[:, 0, 2], rows.weight)
    alone = rows.sums[:, 1, 0]
    pairs = np.bincount(units.groups, units.weight**2, groups) - alone
    shared = np.bincount(units.groups, excess**2, groups) - variance * alone
    has_pairs = np.bincount(units.groups, minlength=groups) < rows.count
    return np.clip(safe_divide(shared, np.where(has_pairs, np.maximum(variance * pairs, 0), 0), 1.0), 0, 1)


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
