"""The second form of each metric's `terms`: expressions for a table's engine.

`tests/test_pipeline.py` holds them to the first form. A metric that reads only the predicted classes needs none.
"""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals.stable.v2 as nw

from jbop import metrics
from jbop._errors import InputError
from jbop.auditing.measured import Measured
from jbop.auditing.summaries.tables._engines import flushed
from jbop.losses import LOG_CLIP
from jbop.metrics.costs import GivenCosts, GivenScores
from jbop.metrics.protocol import Ends, Guard, Terms

ByClass = Sequence[nw.Expr]
"""A table's outcome or prediction: one float, or one for each class. An outcome is 1 for its class and 0 for others."""


def table_terms(measured: Measured, y: ByClass, generic: ByClass, personalized: ByClass) -> Sequence[Terms]:
    metric = measured.metric
    if type(metric) is metrics.Calibration:  # its terms are plain arithmetic, which expressions do too
        return metric.terms(y[0], generic[0], personalized[0])
    if (cost := _COSTS.get(type(metric))) is None:
        raise InputError(
            f"{measured.label!r} is computed in Python, which a table's engine cannot run; use jbop.audit_chunks, or "
            "compute each model's cost as a column and audit those with no label and no loss",
            "loss" if measured.is_loss else "metric",
        )
    before = cost(metric, y, generic)
    after = cost(metric, y, personalized)
    extremes = None
    if metric.guard is Guard.EVERY_LABEL:
        extremes = _EXTREMES[type(metric)](generic, personalized)
    elif metric.guard is Guard.SEEN:
        extremes = before - after, before - after
    clipped = None
    if isinstance(metric, metrics.LogLoss):
        clipped = nw.min_horizontal(_of_label(y, generic), _of_label(y, personalized)) <= LOG_CLIP
    return [Terms(0, (before, after), extremes, clipped)]


def _squares(_: Any, y: ByClass, prediction: ByClass) -> nw.Expr:
    errors = [flushed(p - label) for label, p in zip(y, prediction, strict=True)]
    squares = [error * error for error in errors]
    return squares[0] if len(squares) == 1 else nw.sum_horizontal(squares) * 0.5


def _log(_: Any, y: ByClass, prediction: ByClass) -> nw.Expr:
    return 0.0 - _of_label(y, prediction).clip(LOG_CLIP).log()


def _absolute(_: Any, y: ByClass, prediction: ByClass) -> nw.Expr:
    return (prediction[0] - y[0]).abs()


def _pinball(loss: metrics.Pinball, y: ByClass, prediction: ByClass) -> nw.Expr:
    excess = flushed(prediction[0] - y[0])
    return nw.when(excess > 0).then((1 - loss.q) * excess).otherwise(-loss.q * excess)


def _tweedie(loss: metrics.Tweedie, y: ByClass, prediction: ByClass) -> nw.Expr:
    power = loss.power
    if power == 0:
        return _squares(loss, y, prediction)
    mean = _positive(prediction[0])
    ratio = y[0] / mean
    log_ratio = _positive(ratio).log()
    if power == 1:
        half = ratio * log_ratio - (ratio - 1)
    elif power == 2:
        half = (ratio - 1) - log_ratio
    else:
        growth = nw.when(ratio > 0).then(_exp((2 - power) * log_ratio) - 1).otherwise(-1.0) / (2 - power)
        half = (growth - (ratio - 1)) / (1 - power)
    return 2 * _exp((2 - power) * mean.log()) * flushed(half)


def _given(_: Any, y: ByClass, costs: ByClass) -> nw.Expr:
    return costs[0]


def _given_scores(_: Any, y: ByClass, scores: ByClass) -> nw.Expr:
    return 0.0 - scores[0]


def _brier_extremes(generic: ByClass, personalized: ByClass) -> Ends:
    pairs = [(flushed(a), flushed(b)) for a, b in zip(generic, personalized, strict=True)]
    if len(pairs) == 1:
        ((a, b),) = pairs
        shared = (a - b) * (a + b)
        rises = [nw.lit(0.0), 2 * (b - a)]
    else:
        shared = nw.sum_horizontal((a - b) * (a + b) for a, b in pairs) * 0.5
        rises = [b - a for a, b in pairs]
    return shared + nw.min_horizontal(rises), shared + nw.max_horizontal(rises)


def _log_extremes(generic: ByClass, personalized: ByClass) -> Ends:
    by_class = ([1 - p[0], p[0]] if len(p) == 1 else p for p in (generic, personalized))
    ratios = [b.clip(LOG_CLIP, 1.0) / a.clip(LOG_CLIP, 1.0) for a, b in zip(*by_class, strict=True)]
    return nw.min_horizontal(ratios).log(), nw.max_horizontal(ratios).log()


def _of_label(y: ByClass, prediction: ByClass) -> nw.Expr:
    """The probability given to the row's own class."""
    if len(y) == 1:
        return (1 - y[0] - prediction[0]).abs()
    return nw.sum_horizontal(label * p for label, p in zip(y, prediction, strict=True))


def _exp(exponent: nw.Expr) -> nw.Expr:
    """Within 1e±200, since PostgreSQL raises where a float overflows or underflows."""
    return exponent.clip(-460.0, 460.0).exp()


def _positive(value: nw.Expr) -> nw.Expr:
    """Some engines raise for the log of 0, also in a row that is refused or dropped."""
    return nw.when(value > 0).then(value).otherwise(1.0)


_COSTS: dict[type, Callable[[Any, ByClass, ByClass], nw.Expr]] = {
    metrics.Brier: _squares,
    metrics.LogLoss: _log,
    metrics.SquaredError: _squares,
    metrics.AbsoluteError: _absolute,
    metrics.Pinball: _pinball,
    metrics.Tweedie: _tweedie,
    GivenCosts: _given,
    GivenScores: _given_scores,
}
_EXTREMES: dict[type, Callable[[ByClass, ByClass], Ends]] = {
    metrics.Brier: _brier_extremes,
    metrics.LogLoss: _log_extremes,
}
