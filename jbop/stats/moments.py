"""Mergeable moments of each group: the summary that every interval is computed from."""

import jax.numpy as jnp

from jbop._numerics import AnyArray, namespace, safe_divide, safe_sqrt
from jbop._records import allow_flax_checkpoints, record


@record
class Moments:
    """Each group's moments up to the third. It is a pytree, so it can be the carry of `lax.scan`.

    Read `count`, `weight`, `mean`, `variance` and `standard_error`, each `[groups]`. A statistic that is
    undefined is NaN, with a zero gradient. The other fields are the representation, which may change.
    """

    count: AnyArray
    """Rows with a nonzero weight. An int32 count that passes 2³¹ − 1 turns negative, and the rest NaN."""
    max_weight: AnyArray
    center: AnyArray
    """A value near the mean, so that the sums do not cancel."""
    sums: AnyArray
    """`[groups, 3, 4]`: `Σ w^(i+1)·(value − center)^j`. A weighted mean's variance needs w², its skew w³."""
    copies: AnyArray = None
    """The integer 1, which `lax.psum` or `pmean` changes. Sums about different centers do not add up: see `merge`."""

    def __post_init__(self) -> None:
        if self.copies is None:
            object.__setattr__(self, "copies", namespace(self.count).ones_like(self.count))

    @property
    def was_added_up(self) -> AnyArray:
        """Whether several were summed or averaged leaf by leaf, which makes every statistic NaN."""
        return (self.copies > 1) | (self.copies.dtype.kind == "f")

    @property
    def weight(self) -> AnyArray:
        """The total weight; without weights, the count as a float."""
        return self.sums[..., 0, 0]

    @property
    def mean(self) -> AnyArray:
        return self._with_at_least(1, self.center + offset(self))

    @property
    def variance(self) -> AnyArray:
        """The weighted mean squared deviation times `count / (count − 1)`."""
        return self._with_at_least(2, self._unbiased(safe_divide(central_sums(self)[..., 0, 2], self.weight)))

    @property
    def standard_error(self) -> AnyArray:
        """Of the mean, with weights taken as sampling weights: `√(Σ w²(x − mean)²·n/(n − 1)) / Σw`."""
        spread = safe_sqrt(self._unbiased(central_sums(self)[..., 1, 2]))
        return self._with_at_least(2, safe_divide(spread, self.weight))

    def _unbiased(self, square: AnyArray) -> AnyArray:
        rows = self.count.astype(square.dtype)
        return namespace(square).maximum(square, 0) * safe_divide(rows, rows - 1)

    def _with_at_least(self, rows: int, statistic: AnyArray) -> AnyArray:
        xp = namespace(statistic)
        return xp.where(self.count >= rows, statistic, xp.nan)


def empty_moments(num_groups: int) -> Moments:
    """The moments of no rows: the start of a running state, which `merge` adds each batch to.

    >>> empty_moments(2).count.tolist()
    [0, 0]
    """
    allow_flax_checkpoints()
    zeros = jnp.zeros(num_groups, float)
    return Moments(jnp.zeros(num_groups, int), zeros, zeros, jnp.zeros((num_groups, 3, 4), float))


def merge_moments(a: Moments, b: Moments) -> Moments:
    if a.count.shape != b.count.shape:
        raise ValueError(f"cannot merge moments of shapes {a.count.shape} and {b.count.shape}")
    xp = namespace(a.sums, b.sums)
    share = safe_divide(b.weight, a.weight + b.weight)
    center = a.center + (b.center - a.center) * share + offset(a) * (1 - share) + offset(b) * share
    return Moments(
        count=xp.where((a.count < 0) | (b.count < 0), -1, a.count + b.count),
        max_weight=xp.maximum(a.max_weight, b.max_weight),
        center=center,
        sums=shifted_sums(a.sums, center - a.center) + shifted_sums(b.sums, center - b.center),
    )


def pool(moments: Moments) -> Moments:
    """Merge along the first axis, which is kept with length 1."""
    xp = namespace(moments.sums)
    share = safe_divide(moments.weight, moments.weight.sum(0, keepdims=True))
    # Measured from the heaviest part, equal centers pool to exactly that center.
    origin = xp.take_along_axis(moments.center, moments.weight.argmax(0, keepdims=True), 0)
    center = origin + (share * (moments.center - origin + offset(moments))).sum(0, keepdims=True)
    return Moments(
        count=moments.count.sum(0, keepdims=True),
        max_weight=moments.max_weight.max(0, keepdims=True),
        center=center,
        sums=shifted_sums(moments.sums, center - moments.center).sum(0, keepdims=True),
    )


def joined(parts: Moments) -> Moments:
    """The moments of all rows, from those of the devices that lie along the first axis."""
    whole = pool(parts)
    # Many devices can hold so many rows that their count wraps around to a plausible number.
    has_wrapped = parts.count.astype(float).sum(0) > 1.5 * jnp.iinfo(parts.count.dtype).max
    count = jnp.where(has_wrapped | (parts.count < 0).any(0), -1, whole.count[0])
    return Moments(count, whole.max_weight[0], whole.center[0], whole.sums[0])


def offset(moments: Moments) -> AnyArray:
    """How far the mean lies above the center; 0 for an empty group."""
    distance = safe_divide(moments.sums[..., 0, 1], moments.weight)
    return namespace(distance).where(moments.was_added_up, jnp.nan, distance)


def central_sums(moments: Moments) -> AnyArray:
    return shifted_sums(moments.sums, offset(moments))


def shifted_sums(sums: AnyArray, by: AnyArray) -> AnyArray:
    """The same power sums about a center that lies higher by `by`."""
    s0, s1, s2, s3 = (sums[..., power] for power in range(4))
    by = by[..., None]
    first = s1 - by * s0
    shifted = [s0, first, s2 - by * (s1 + first), s3 - by * (3 * s2 - by * (2 * s1 + first))]
    return namespace(sums).stack(shifted, -1)
