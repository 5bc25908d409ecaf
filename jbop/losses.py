"""Per-row costs, and the extremes of their differences.

Every loss takes `(y, prediction)` and returns one cost a row. For the classification losses `y` holds class
numbers from 0, and `prediction` is either `[rows]`, the probability of class 1, or `[rows, classes]`. NumPy
inputs give NumPy results at their own precision; anything else gives JAX arrays. Nothing here checks ranges:
`jbop.audit` does.
"""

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

    Integer predictions are classes. A probability of at least 0.5 predicts class 1, and a row of
    probabilities predicts its first largest.

    >>> zero_one([1, 0, 1], [0.5, 0.2, 0.1]).tolist()
    [0.0, 0.0, 1.0]
    """
    y, prediction = _classified(y, prediction)
    if prediction.ndim == y.ndim and not jnp.issubdtype(prediction.dtype, jnp.floating):
        return operator.ne(*_alike(prediction, y)).astype(float)
    prediction = as_floating(prediction)
    if prediction.ndim > y.ndim:
        predicted = prediction.argmax(-1)
        prediction = namespace(prediction).take_along_axis(prediction, predicted[..., None], -1)[..., 0]
    else:
        predicted = prediction >= 0.5
    is_wrong = operator.ne(*_alike(predicted, y))
    return operator.add(*_alike(is_wrong, 0 * prediction))  # a NaN stays NaN


def log(y: AnyArray, prediction: AnyArray) -> AnyArray:
    """`−ln(max(LOG_CLIP, the probability given to y))`.

    >>> round(float(log([1], [0.5])[0]), 4)
    0.6931
    """
    probability = probability_of_label(y, prediction)
    xp = namespace(probability)
    return -xp.log(xp.maximum(probability, LOG_CLIP))


def brier(y: AnyArray, prediction: AnyArray) -> AnyArray:
    """`(p − y)²`, or half the sum of those over the classes: always in [0, 1].

    >>> brier([1, 0], [[0.5, 0.5], [0.0, 1.0]]).tolist()
    [0.25, 1.0]
    """
    y, prediction = _classified(y, prediction)
    prediction = as_floating(prediction)
    if prediction.ndim == y.ndim:
        return operator.sub(*_alike(prediction, y)) ** 2
    return ((prediction - _is_label(y, prediction)) ** 2).sum(-1) / 2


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
    generic, personalized = as_floating(xp.asarray(generic)), as_floating(xp.asarray(personalized))
    chex.assert_equal_shape([generic, personalized])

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
