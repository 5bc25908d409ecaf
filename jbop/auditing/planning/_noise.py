"""How many more rows to ask for, since a pilot's spread is itself an estimate."""

import numpy as np

from jbop.auditing.planning._population import gaussian_extreme
from jbop.metrics.protocol import Ends
from jbop.stats.gaffke import three_point_table
from jbop.stats.one_sided import Sample

# The normal's 80% quantile: four pilots in five then ask for enough rows.
_STANDARD_ERRORS = 0.84
# The extremes of a product of two Gaussians, which is what the benefit under a smooth loss is like.
_HEAVY_TAIL = 1.5


def noise_allowance(
    units: np.ndarray, spread: np.ndarray, skewness: np.ndarray, reach: Ends, is_seen: np.ndarray
) -> np.ndarray:
    """The factor on each group's need, which is 1 where its units do not vary.

    A need grows with the variance, whose estimate has a relative standard error of `√((kurtosis − 1)/units)`.
    An audit keeps no fourth moment, so it is that of the three-point table on the extremes that were seen.

    Args:
        units: Their number in the pilot.
        spread: Their standard deviation, or 0 where they do not vary.
        skewness: Theirs, or 0 where it is not known.
        reach: How far the least unit lies below the mean, and the greatest above.
        is_seen: Where units do lie that far off. Elsewhere `reach` is only a limit.
    """
    varies = (spread > 0) & (units > 1)
    units = np.where(varies, units, 2)
    spread = np.where(varies, spread * np.sqrt(1 - 1 / units), 1)
    below, above = (np.where(varies, each / spread, 1) for each in reach)
    # No row need come near the ends of a range, and the kurtosis on them would be far too large.
    likely = gaussian_extreme(units) ** _HEAVY_TAIL
    below = np.where(is_seen, below, np.fmin(below, likely + np.maximum(-skewness, 0)))
    above = np.where(is_seen, above, np.fmin(above, likely + np.maximum(skewness, 0)))
    one = np.ones(len(units))
    values, shares = three_point_table(Sample(one, 0 * one, one, skewness), -below, above)
    kurtosis = np.clip((shares * values**4).sum(-1), 1, units)
    return 1 + _STANDARD_ERRORS * np.where(varies, np.sqrt((kurtosis - 1) / units), 0)
