"""Lower bounds on a mean and their p-values. An upper bound is the lower bound of the mirrored sample.

The same formulas serve traced code and, on NumPy arrays, the audit's float64.
"""

from dataclasses import dataclass

import numpy as np

from jbop._numerics import AnyArray, namespace, safe_divide, safe_sqrt
from jbop._records import record
from jbop.stats._quantiles import special, t_critical, t_sf
from jbop.stats.moments import Moments, central_sums, offset


@record
class Sample:
    """Independent units: their number (a float), their mean, and their summed deviations² and deviations³."""

    size: AnyArray
    mean: AnyArray
    squares: AnyArray
    cubes: AnyArray

    @classmethod
    def of(cls, moments: Moments) -> "Sample":
        """Rows as units. With weights, a row's value is `mean + (count/Σw)·w·(x − mean)`."""
        size = moments.count.astype(moments.center.dtype)
        sums, scale = central_sums(moments), safe_divide(size, moments.weight)
        squares = namespace(sums).maximum(sums[..., 1, 2], 0) * scale**2
        return cls(size, moments.center + offset(moments), squares, sums[..., 2, 3] * scale**3)

    def mirrored(self) -> "Sample":
        return self.signed(-1)

    def signed(self, sign: AnyArray) -> "Sample":
        """The units times ±1, which may broadcast against the groups."""
        xp = namespace(self.mean)
        return Sample(*xp.broadcast_arrays(self.size, sign * self.mean, self.squares, sign * self.cubes))

    @property
    def skewness(self) -> AnyArray:
        """From the central moments divided by the size; 0 without spread."""
        variance = safe_divide(self.squares, self.size)
        return safe_divide(safe_divide(safe_divide(self.cubes, self.size), variance), safe_sqrt(variance))

    @property
    def standard_error(self) -> AnyArray:
        return safe_sqrt(safe_divide(self.squares, self.size * (self.size - 1)))


@dataclass(frozen=True)
class Skewed:
    """A distribution known by three cumulants, with Wilson and Hilferty's quantiles, cut off at `floor`."""

    mean: AnyArray
    variance: AnyArray
    third: AnyArray
    floor: AnyArray

    def quantile(self, level: AnyArray) -> AnyArray:
        sd, skew = self._shape()
        v = special(sd).ndtri(level) / 6 - skew / 36
        u = skew * v
        return namespace(sd).maximum(self.floor, self.mean + 2 * sd * v * (3 + 3 * u + u**2))

    def cdf(self, value: AnyArray) -> AnyArray:
        """The inverse of `quantile`: the p-value of "the mean is at most `value`"."""
        sd, skew = self._shape()
        xp = namespace(sd)
        z = safe_divide(value - self.mean, sd)
        c = xp.cbrt(1 + skew * z / 2)
        share = special(sd).ndtr(3 * z / (c**2 + c + 1) + skew / 6)
        return xp.where(value < self.floor, 0, xp.where(sd > 0, share, value >= self.mean))

    def _shape(self) -> tuple[AnyArray, AnyArray]:
        sd = safe_sqrt(self.variance)
        return sd, safe_divide(safe_divide(self.third, self.variance), sd)


def with_added_unit(sample: Sample, worst: AnyArray) -> Skewed:
    """The Bayesian bootstrap of the mean after one unit is added at `worst`. Unlike Gaffke's bound, these add up."""
    n, k, gap = sample.size, sample.size + 1, worst - sample.mean
    squares = sample.squares + gap**2 * (n / k)
    cubes = sample.cubes + gap**3 * (n / k) * ((n - 1) / k) - 3 * gap * (sample.squares / k)
    return Skewed(sample.mean + gap / k, squares / k / (k + 1), 2 * cubes / k / (k + 1) / (k + 2), worst)


def t_low(sample: Sample, level: AnyArray) -> AnyArray:
    """−∞ where the units do not vary, since an interval of no width would claim certainty."""
    xp, error = namespace(sample.mean), sample.standard_error
    low = sample.mean - t_critical(level, xp.maximum(sample.size - 1, 1)) * error
    return xp.where(error == 0, -xp.inf, low)


def t_p_value(sample: Sample, value: AnyArray) -> AnyArray:
    """Of "the mean is at most `value`"."""
    xp, error = namespace(sample.mean), sample.standard_error
    share = t_sf(safe_divide(sample.mean - value, error), xp.maximum(sample.size - 1, 1))
    return xp.where(error == 0, 1.0, share)


def bernstein_low(sample: Sample, level: AnyArray, width: AnyArray) -> AnyArray:
    """Maurer and Pontil's empirical Bernstein bound, for values in a range of this `width`."""
    xp = namespace(sample.mean)
    log_term = xp.log(2 / level)
    slack = sample.standard_error * xp.sqrt(2 * log_term) + _range_term(sample, width) * log_term
    return xp.where(sample.size < 2, -xp.inf, sample.mean - slack)


def bernstein_p_value(sample: Sample, value: AnyArray, width: float) -> np.ndarray:
    """The level at which `bernstein_low` is `value`."""
    linear, gain = np.sqrt(2) * sample.standard_error, np.maximum(sample.mean - value, 0)
    root = safe_divide(2 * gain, linear + np.sqrt(linear**2 + 4 * _range_term(sample, width) * gain))
    return np.where(sample.size < 2, 1.0, np.minimum(1, 2 * np.exp(-(root**2))))


def _range_term(sample: Sample, width: AnyArray) -> AnyArray:
    return 7 * width / (3 * namespace(sample.mean).maximum(sample.size - 1, 1))
