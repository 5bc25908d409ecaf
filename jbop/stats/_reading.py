"""Outcomes and predictions on the device, in the form that a metric reads, and what can be wrong with them."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jbop._errors import InputError, Option, Remedy
from jbop._numerics import as_float
from jbop.losses import SUM_TOLERANCE
from jbop.metrics import Metric, Reads
from jbop.metrics.costs import given_range, within_range
from jbop.metrics.protocol import Thresholded, greatest_score
from jbop.stats._blocks import like

MODELS = ("generic", "personalized")
_AS_PROBABILITIES = Remedy("for logits, pass {}", Option("logits", True))


@dataclass(frozen=True)
class Check:
    """A condition on an argument, which `holds` or not in each row."""

    argument: str
    holds: jax.Array
    fault: str
    remedy: Remedy | None = None


def checked_columns(metric: Metric, y: Any, generic: Any, personalized: Any, logits: bool) -> tuple:
    """The three as arrays, if their shapes suit the metric. A lone column `[rows, 1]` is `[rows]`."""
    reads = metric.reads
    if (y is None) != (reads is Reads.COSTS):
        remedy = Remedy(
            "name what is measured with {} or {}, or give costs without y", Option("loss"), Option("metric")
        )
        raise InputError(
            "must be None exactly when costs are given in place of predictions", "y", remedy=remedy
        )
    if logits and not reads.has_classes:
        raise InputError("applies only to the losses and metrics of a classifier", "logits")

    columns = {"y": y, "generic": generic, "personalized": personalized}
    arrays = {name: _as_array(column, name) for name, column in columns.items() if column is not None}
    arrays = {name: x[:, 0] if x.shape[1:] == (1,) else x for name, x in arrays.items()}
    for name, array in arrays.items():
        if array.ndim == 0 or len(array) != len(arrays["generic"]):
            raise InputError(f"has shape {array.shape}, but generic has {arrays['generic'].shape}", name)
        if reads is Reads.ANYTHING or array.ndim == 1:
            continue
        if name == "y" or not reads.has_classes:
            raise InputError(f"must be [rows], but has shape {array.shape}", name)
        if array.ndim > 2:
            raise InputError(f"must be [rows] or [rows, classes], but has shape {array.shape}", name)
        if array.shape[1] != 2 and (reads.has_one_event or _has_own_threshold(metric)):
            raise InputError(
                f"has {array.shape[1]} columns, but this metric or threshold is for two classes", name
            )
    shapes = [arrays[model].shape for model in MODELS]
    if reads is Reads.PROBABILITIES and shapes[0] != shapes[1]:
        raise InputError(f"has shape {shapes[1]}, but generic has {shapes[0]}", "personalized")
    return arrays.get("y"), arrays["generic"], arrays["personalized"]


def _as_array(column: Any, argument: str) -> jax.Array:
    try:
        return jnp.asarray(column)
    except (TypeError, ValueError) as error:
        fault = "must be an array of numbers here; jbop.audit also takes text labels and a censored outcome"
        raise InputError(fault, argument) from error


def read(metric: Metric, columns: tuple, logits: bool) -> tuple[tuple, list[Check]]:
    """`y`, `generic` and `personalized` as the metric's `terms` take them, and what must hold of them."""
    y, *models = columns
    checks: list[Check] = []
    predictions = []
    for position, (name, given) in enumerate(zip(MODELS, models, strict=True)):
        if metric.reads.has_classes:
            prediction, found = _read_classifier(metric, position, y, given, logits)
            checks += found
        elif metric.reads is Reads.COSTS:
            prediction = as_float(within_range(given, given_range(metric)))
        else:
            prediction = given if metric.reads is Reads.ANYTHING else as_float(given)
        for needed in metric.requirements(y, prediction):
            checks.append(
                Check("y" if needed.is_of_outcome else name, needed.holds, f"must be {needed.wanted}")
            )
        predictions.append(prediction)
    if metric.reads.has_classes:
        y = y.astype(jnp.int32)
    return (y, *predictions), checks


def _read_classifier(
    metric: Metric, position: int, y: jax.Array, given: jax.Array, logits: bool
) -> tuple[jax.Array, list[Check]]:
    name = MODELS[position]
    reads = metric.reads
    scores = as_float(given)
    threshold: Any = 0.5
    limit: Any = 1.0
    if isinstance(metric, Thresholded):
        # In the predictions' precision, so that a float32 0.7 reaches the threshold 0.7.
        (threshold,) = like(scores, metric.thresholds[position])
        if metric.takes_markers and given.ndim == 1 and jnp.issubdtype(given.dtype, jnp.floating):
            limit = jnp.where(threshold == 0.5, 1, greatest_score(threshold))

    if reads is Reads.CLASSES and given.ndim == 1 and not logits:
        return _read_labels_or_scores(name, y, given, threshold, limit)
    classes = 2 if given.ndim == 1 else given.shape[1]
    checks = [_is_class(y, classes), *_prediction_checks(name, scores, reads, threshold, logits, limit)]

    if reads is Reads.PROBABILITIES:
        return (_class_probabilities(scores) if logits else scores), checks
    if reads is Reads.CLASSES and classes != 2:
        return scores.argmax(1).astype(jnp.int32), checks
    if given.ndim == 2:
        scores = scores[:, 1] - scores[:, 0] if logits else scores[:, 1]
    if reads is Reads.CHANCES:
        return (jax.nn.sigmoid(scores) if logits else scores), checks
    if reads is Reads.SCORES:
        return scores, checks
    # Logits are compared as they are, since a sigmoid would round the small ones to one half.
    cut = jax.scipy.special.logit(threshold) if logits else threshold
    return (scores >= cut).astype(jnp.int32), checks


def _read_labels_or_scores(
    name: str, y: jax.Array, given: jax.Array, threshold: Any, limit: Any
) -> tuple[jax.Array, list[Check]]:
    """A whole number is a class, unless the threshold says that the predictions are on a scale of their own."""
    scores = as_float(given)
    is_label = (
        _is_probability_scale(threshold) & (scores == jnp.round(scores)) & (scores >= 0) & (scores < 2.0**31)
    )
    if jnp.issubdtype(given.dtype, jnp.floating):
        is_label &= threshold == 0.5  # a marker, which has a threshold of its own, may happen to be whole
    predicted = jnp.where(is_label, given.astype(jnp.int32), scores >= threshold)
    (is_score,) = _prediction_checks(name, scores, Reads.CLASSES, threshold, False, limit)
    is_class = _is_class(y, jnp.iinfo(jnp.int32).max).holds
    return predicted, [
        Check("y", is_class, "must hold class numbers from 0"),
        Check(name, is_label | is_score.holds, is_score.fault, is_score.remedy),
        Check("y", is_label | (y <= 1), f"must be 0 or 1, since {name} holds the scores of one class"),
    ]


def _prediction_checks(
    name: str, scores: jax.Array, reads: Reads, threshold: Any, logits: bool, limit: Any
) -> list[Check]:
    """A `limit` above 1 lets a marker pass too."""
    by_class = scores if scores.ndim == 2 else scores[:, None]
    if logits:
        # A class that is masked out has a logit of −∞.
        holds = ~jnp.isnan(by_class).any(1) & (jnp.isfinite(by_class.max(1)) | (scores.ndim == 1))
        is_cut = jnp.broadcast_to((threshold >= 0) & (threshold <= 1), holds.shape)
        return [
            Check(name, holds, "must not hold NaN, or a row whose greatest logit is infinite"),
            Check("threshold", is_cut, "must be a probability, also where the predictions are logits"),
        ]
    holds = ((by_class >= 0) & (by_class <= limit)).all(1)
    if scores.ndim == 1:
        is_any_scale = jnp.logical_not(_is_probability_scale(threshold)) | (reads is Reads.SCORES)
        holds |= is_any_scale & ~jnp.isnan(scores)
    checks = [Check(name, holds, "must be probabilities from 0 to 1", _AS_PROBABILITIES)]
    if scores.ndim == 2:
        adds_up = abs(scores.sum(1) - 1) <= SUM_TOLERANCE
        checks.append(Check(name, adds_up, "a row of class probabilities must sum to 1"))
    return checks


def _class_probabilities(logits: jax.Array) -> jax.Array:
    """Both classes of a binary logit get a column, since in float32 `1 − sigmoid(20)` is 0."""
    return jax.nn.softmax(logits) if logits.ndim == 2 else jax.nn.sigmoid(jnp.stack([-logits, logits], 1))


def _is_class(y: jax.Array, classes: int) -> Check:
    numbers = y.astype(jnp.int32)
    holds = (numbers == y) & (numbers >= 0) & (numbers < classes)
    return Check("y", holds, f"must hold class numbers from 0 to {classes - 1}")


def _is_probability_scale(threshold: Any) -> Any:
    return (threshold > 0) & (threshold < 1)


def _has_own_threshold(metric: Metric) -> bool:
    return isinstance(metric, Thresholded) and not (
        isinstance(metric.threshold, float) and metric.threshold == 0.5
    )
