"""Per-row costs, and the extremes of their differences.

Every loss takes `(y, prediction)` and returns one cost a row. For the classification losses `y` holds class
numbers from 0, and `prediction` is either `[rows]`, the probability of class 1, or `[rows, classes]`. NumPy
inputs give NumPy results at their own precision; anything else gives JAX arrays. A row costs NaN if its prediction
cannot be a probability, as with a logit or a percentage, or if its label is not one of the classes.
"""

import math
import operator
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp

from jbop._numerics import AnyArray, namespace

__all__ = ["LOG_CLIP", "absolute", "benefit_extremes", "brier", "log", "squared", "zero_one"]

LOG_CLIP = 1e-15
"""`log` raises a smaller probability to this, so that a row costs at most 34.5."""
SUM_TOLERANCE = 0.02
"""Class probabilities that were rounded to two decimals, or computed in half precision, miss 1 by about this much."""


def zero_one(y: AnyArray, prediction: AnyArray) -> AnyArray:
    """1 where the predicted class is wrong, else 0.

    Integer predictions are classes. Of two classes, a probability of at least 0.5 predicts class 1, in one column
    or two. Of more, a row predicts its first largest.

    >>> zero_one([1, 0, 1], [0.5, 0.2, 0.1]).tolist()
    [0.0, 0.0, 1.0]
    """
    y, prediction = _classified(y, prediction)
    if prediction.ndim == y.ndim and not jnp.issubdtype(prediction.dtype, jnp.floating):
        return operator.ne(*_alike(prediction, y)).astype(float)
    prediction = as_floating(prediction)
    if prediction.ndim == y.ndim:
        predicted = prediction >= 0.5
    elif prediction.shape[-1] == 2:
        predicted = prediction[..., 1] >= 0.5
    else:
        predicted = prediction.argmax(-1)
    is_wrong = operator.ne(*_alike(predicted, y))
    return _nan_unless(_can_score(y, prediction), is_wrong.astype(prediction.dtype))


def log(y: AnyArray, prediction: AnyArray) -> AnyArray:
    """`−ln(max(LOG_CLIP, the probability given to y))`.

    >>> round(float(log([1], [0.5])[0]), 4)
    0.6931
    >>> log([1, 0], [-9.0, 9.0]).tolist()
    [nan, nan]
    """
    y, prediction = _classified(y, prediction)
    return _nan_unless(_can_score(y, prediction), unchecked_log(y, prediction))


def brier(y: AnyArray, prediction: AnyArray) -> AnyArray:
    """`(p − y)²`, or half the sum of those over the classes: always in [0, 1].

    >>> brier([1, 0], [[0.5, 0.5], [0.0, 1.0]]).tolist()
    [0.25, 1.0]
    """
    y, prediction = _classified(y, prediction)
    if prediction.ndim == y.ndim:  # the formula also holds for an outcome that is itself a probability
        can_score = _are_probabilities(y, False) & _are_probabilities(prediction, False)
    else:
        can_score = _can_score(y, prediction)
    return _nan_unless(can_score, unchecked_brier(y, prediction))


def squared(y: AnyArray, prediction: AnyArray) -> AnyArray:
    """`(prediction − y)²`, not halved.

    >>> squared([1.0], [4.0]).tolist()
    [9.0]
    """
    return residual(y, prediction) ** 2


def absolute(y: AnyArray, prediction: AnyArray) -> AnyArray:
    """`|prediction − y|`.

    >>> absolute([1.0], [-2.0]).tolist()
    [3.0]
    """
    return abs(residual(y, prediction))


def benefit_extremes(
    loss: Callable[[AnyArray, AnyArray], AnyArray], generic: AnyArray, personalized: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """The least and the greatest benefit that each row could have had, over every label.

    Args:
        loss: `log` or `brier`.
        generic: Probabilities, `[rows]` or `[rows, classes]`.
        personalized: Probabilities of the same shape.

    >>> [bound.tolist() for bound in benefit_extremes(brier, [0.5], [1.0])]
    [[-0.75], [0.25]]
    """
    if loss not in (log, brier):
        raise ValueError("benefit_extremes takes jbop.losses.log or jbop.losses.brier")
    xp = namespace(generic, personalized)
    generic = xp.asarray(generic)
    personalized = xp.asarray(personalized)
    if generic.shape[1:] == personalized.shape[1:] == (1,):
        generic, personalized = generic[:, 0], personalized[:, 0]
    chex.assert_equal_shape([generic, personalized])
    has_columns = generic.ndim == 2
    can_score = _are_probabilities(generic, has_columns) & _are_probabilities(personalized, has_columns)
    worst, best = unchecked_extremes(loss, generic, personalized)
    return _nan_unless(can_score, worst), _nan_unless(can_score, best)


# An audit has checked its rows as it read them, and so calls these three.
def unchecked_log(y: AnyArray, prediction: AnyArray) -> AnyArray:
    probability = probability_of_label(y, prediction)
    xp = namespace(probability)
    return -xp.log(xp.maximum(probability, LOG_CLIP))


def unchecked_brier(y: AnyArray, prediction: AnyArray) -> AnyArray:
    y, prediction = _classified(y, prediction)
    prediction = as_floating(prediction)
    if prediction.ndim == y.ndim:
        return operator.sub(*_alike(prediction, y)) ** 2
    return ((prediction - _is_label(y, prediction)) ** 2).sum(-1) / 2


def unchecked_extremes(
    loss: Callable[[AnyArray, AnyArray], AnyArray], generic: AnyArray, personalized: AnyArray
) -> tuple[AnyArray, AnyArray]:
    xp = namespace(generic, personalized)
    generic = as_floating(generic)
    personalized = as_floating(personalized)

    def log_ratio(before: AnyArray, after: AnyArray) -> AnyArray:
        return xp.log(xp.maximum(after, LOG_CLIP) / xp.maximum(before, LOG_CLIP))

    if generic.ndim == 2:
        if loss is log:
            benefits = log_ratio(generic, personalized)
        else:
            benefits = (generic**2 - personalized**2).sum(-1, keepdims=True) / 2 + personalized - generic
        return benefits.min(-1), benefits.max(-1)
    if loss is log:
        if_zero, if_one = log_ratio(1 - generic, 1 - personalized), log_ratio(generic, personalized)
    else:
        if_zero = generic**2 - personalized**2
        if_one = if_zero + 2 * (personalized - generic)
    return xp.minimum(if_zero, if_one), xp.maximum(if_zero, if_one)


def probability_of_label(y: AnyArray, prediction: AnyArray) -> AnyArray:
    y, prediction = _classified(y, prediction)
    prediction = as_floating(prediction)
    if prediction.ndim == y.ndim:
        # Exact for labels 0 and 1, and without the branch that makes `where` slow on random labels.
        return abs(operator.sub(*_alike(~y.astype(bool), prediction)))
    return (_is_label(y, prediction) * prediction).sum(-1)


def _can_score(y: AnyArray, prediction: AnyArray) -> AnyArray:
    has_columns = prediction.ndim > y.ndim
    classes = prediction.shape[-1] if has_columns else 2
    number = as_floating(y)
    is_class = (number >= 0) & (number < classes) & (number == number.round())
    return is_class & _are_probabilities(prediction, has_columns)


def _are_probabilities(prediction: AnyArray, has_columns: bool) -> AnyArray:
    prediction = as_floating(prediction)
    is_within = (prediction >= 0) & (prediction <= 1)
    if not has_columns:
        return is_within
    return is_within.all(-1) & (abs(prediction.sum(-1) - 1) <= SUM_TOLERANCE)


def _nan_unless(holds: AnyArray, costs: AnyArray) -> AnyArray:
    return namespace(costs).where(holds, costs, math.nan)


def _is_label(y: AnyArray, probabilities: AnyArray) -> AnyArray:
    xp = namespace(probabilities)
    classes = xp.arange(probabilities.shape[-1]).reshape((1,) * y.ndim + (-1,))
    return operator.eq(*_alike(y[..., None], classes)).astype(probabilities.dtype)


def _classified(y: AnyArray, prediction: AnyArray) -> tuple[AnyArray, AnyArray]:
    xp = namespace(y, prediction)
    y, prediction = xp.asarray(y), xp.asarray(prediction)
    if prediction.shape == (*y.shape, 1):
        prediction = prediction[..., 0]
    chex.assert_shape(prediction, (*y.shape, None) if prediction.ndim > y.ndim else y.shape)
    return y, prediction


def residual(y: AnyArray, prediction: AnyArray) -> AnyArray:
    y, prediction = _classified(y, prediction)
    chex.assert_equal_shape([y, prediction])
    return operator.sub(*_alike(as_floating(prediction), y))


def _alike(a: AnyArray, b: AnyArray) -> tuple[AnyArray, AnyArray]:
    """JAX arrays in their common type, which strict dtype promotion would not find by itself."""
    if namespace(a, b) is not jnp:
        return a, b
    with jax.numpy_dtype_promotion("standard"):
        common = jnp.result_type(a, b)
    return a.astype(common), b.astype(common)


def as_floating(x: AnyArray) -> AnyArray:
    """Integers would wrap round, and half precision cannot hold `LOG_CLIP`."""
    if jnp.issubdtype(x.dtype, jnp.floating):
        return x if x.dtype.itemsize >= 4 else x.astype("float32")
    return x.astype(float)
