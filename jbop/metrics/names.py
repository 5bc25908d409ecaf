"""Metrics by name, and with the options that `loss=` and `metric=` come with."""

import re
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, TypeAlias

from jbop import losses
from jbop._checks import is_traced
from jbop._errors import InputError, Option, Remedy
from jbop._scalars import check_range
from jbop.metrics import auc, calibration, costs, decisions
from jbop.metrics.protocol import Metric, Thresholded

Loss: TypeAlias = str | Metric | Callable[[Any, Any], Any]

LOSSES: dict[str, type[Metric]] = {
    "zero_one": costs.ZeroOne,
    "log": costs.LogLoss,
    "brier": costs.Brier,
    "squared": costs.SquaredError,
    "absolute": costs.AbsoluteError,
    "pinball": costs.Pinball,
    "tweedie": costs.Tweedie,
    "auc": auc.Auc,
}
METRICS: dict[str, type[Metric]] = {
    "auc": auc.Auc,
    "accuracy": costs.Accuracy,
    "recall": decisions.Recall,
    "sensitivity": decisions.Sensitivity,
    "specificity": decisions.Specificity,
    "selection_rate": decisions.SelectionRate,
    "precision": decisions.Precision,
    "ppv": decisions.PositivePredictiveValue,
    "npv": decisions.NegativePredictiveValue,
    "f1": decisions.F1,
    "balanced_accuracy": decisions.BalancedAccuracy,
    "net_benefit": decisions.NetBenefit,
    "calibration": calibration.Calibration,
}
BUILT_IN = LOSSES | METRICS
SCORE = "score"
"""The metric of scores that are given in place of predictions."""

_NAME_OF = {kind: name for name, kind in BUILT_IN.items()}
# A function of `jbop.losses` has the same guard as its name.
_OF_FUNCTIONS = (
    (losses.zero_one, costs.ZeroOne()),
    (losses.log, costs.LogLoss()),
    (losses.brier, costs.Brier()),
    (losses.squared, costs.SquaredError()),
    (losses.absolute, costs.AbsoluteError()),
)
_OPTIONS = ("threshold", "loss_range", "tested_share")
_CALL = re.compile(r"(?P<name>\w+)\(\s*(?:(?P<parameter>\w+)\s*=)?(?P<value>[^()]*)\)")


def chosen(loss: Loss | None, metric: Loss | None = None) -> Metric:
    """The metric that the user's `loss` or `metric` asks for. With neither, the costs are given."""
    if loss is not None and metric is not None:
        remedy = Remedy("give either {} or {}", Option("loss"), Option("metric"))
        raise InputError("an audit measures one thing", remedy=remedy)
    if metric is not None:
        return as_metric(metric, "metric", METRICS)
    return costs.GivenCosts() if loss is None else as_metric(loss, "loss", LOSSES)


def as_metric(asked: Any, argument: str, choices: dict[str, type[Metric]] = BUILT_IN) -> Metric:
    """From an object, a loss function, a name, or a name with its parameter, such as `"pinball(0.9)"`."""
    if isinstance(asked, Metric):
        return asked
    if isinstance(asked, str) and asked == SCORE:
        if choices is LOSSES:
            raise InputError(
                f"{SCORE!r} is a metric", argument, remedy=Remedy("pass {}", Option("metric", SCORE))
            )
        return costs.GivenScores()
    if isinstance(asked, type) and issubclass(asked, Metric):
        raise InputError(f"must be an object, such as {asked.__name__}(…), not its class", argument)
    if callable(asked) and choices is not METRICS:
        return next(
            (each for function, each in _OF_FUNCTIONS if function is asked), costs.FunctionLoss(asked)
        )
    call = _CALL.fullmatch(asked) if isinstance(asked, str) else None
    name = call["name"] if call else asked
    if isinstance(name, str) and name in choices:
        return _with_parameter(name, call, argument)
    if isinstance(name, str) and name in BUILT_IN:
        other = "metric" if argument == "loss" else "loss"
        raise InputError(f"{asked!r} is a {other}", argument, remedy=Remedy("pass {}", Option(other, asked)))
    raise InputError(f"must be one of {', '.join(map(repr, choices))}, not {asked!r}", argument)


def configured(
    metric: Metric, *, threshold: Any = 0.5, loss_range: Any = None, score_range: Any = None
) -> Metric:
    """With the options that were given beside it. One that contradicts the object's own is refused."""
    if is_traced(threshold) or costs.ZeroOne(threshold=threshold).threshold != 0.5:
        if not isinstance(metric, Thresholded):
            raise InputError("applies only to 0-1 loss and to the metrics that count decisions", "threshold")
        metric = _with_option(metric, "threshold", threshold, default=0.5)
    if score_range is not None:
        if not isinstance(metric, costs.GivenScores):
            raise InputError("applies only to scores that are given in place of predictions", "score_range")
        metric = replace(metric, loss_range=costs.mirrored(check_range(score_range, "score_range")))  # type: ignore[arg-type]
    if loss_range is not None:
        if isinstance(metric, costs.GivenScores):
            raise InputError(
                "does not apply to scores", "loss_range", remedy=Remedy("use {}", Option("score_range"))
            )
        if not costs.takes_range(metric):
            raise InputError(f"does not apply to {name_of(metric)}, which has no per-row loss", "loss_range")
        metric = _with_option(metric, "loss_range", loss_range, default=None)
    return metric


def is_built_in(metric: Metric) -> bool:
    return type(metric) in _NAME_OF


def name_of(metric: Metric) -> str:
    """Such as `"brier"` or `"pinball(q=0.9)"`, which `as_metric` reads back. One's own metric goes by its class."""
    if isinstance(metric, costs.FunctionLoss):
        return getattr(metric.function, "__name__", type(metric.function).__name__)
    if isinstance(metric, costs.GivenScores):
        return SCORE
    name = _NAME_OF.get(type(metric), type(metric).__name__)
    parameters = [f"{each}={getattr(metric, each)!r}" for each in _parameters(type(metric))]
    return f"{name}({', '.join(parameters)})" if parameters else name


def _parameters(kind: type[Metric]) -> list[str]:
    return [each.name for each in fields(kind) if each.name not in _OPTIONS]


def _with_parameter(name: str, call: re.Match[str] | None, argument: str) -> Metric:
    kind: Any = BUILT_IN[name]
    parameters = _parameters(kind)
    if not parameters:
        if call is not None:
            raise InputError(f"{name!r} has no parameter", argument)
        return kind()
    (parameter,) = parameters
    wanted = f"{name!r} needs a number for its parameter, written as '{name}({parameter}=…)'"
    if call is None or call["parameter"] not in (None, parameter):
        raise InputError(wanted, argument)
    try:
        value = float(call["value"])
    except ValueError:
        raise InputError(wanted, argument) from None
    return kind(value)


def _with_option(metric: Metric, option: str, value: Any, default: Any) -> Metric:
    own = getattr(metric, option)
    changed = replace(metric, **{option: value})
    if own != default and (is_traced(value) or getattr(changed, option) != own):
        raise InputError(f"is already {own!r} in {name_of(metric)}; give it in one place", option)
    return changed
