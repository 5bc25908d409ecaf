"""What is measured: one class for each loss or metric. Nothing else compares their names."""

from collections.abc import Callable
from typing import Any, TypeAlias

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.options import check_choice, check_range
from jbop.auditing.inputs.reading import Reading
from jbop.auditing.metrics import auc, calibration, decisions, losses
from jbop.auditing.metrics.metric import Metric

Loss: TypeAlias = str | Callable[[Any, Any], Any]

METRICS: dict[str, type[Metric]] = {
    "zero_one": losses.ZeroOne,
    "log": losses.LogLoss,
    "brier": losses.Brier,
    "squared": losses.SquaredError,
    "absolute": losses.AbsoluteError,
    "auc": auc.Auc,
    "accuracy": losses.Accuracy,
    "recall": decisions.Recall,
    "sensitivity": decisions.Sensitivity,
    "specificity": decisions.Specificity,
    "precision": decisions.Precision,
    "ppv": decisions.PositivePredictiveValue,
    "npv": decisions.NegativePredictiveValue,
    "f1": decisions.F1,
    "balanced_accuracy": decisions.BalancedAccuracy,
    "net_benefit": decisions.NetBenefit,
    "calibration": calibration.Calibration,
}
GIVEN, _FUNCTION = "given", "callable "


def choose_metric(loss: Loss | None, metric: str | None = None, **options: Any) -> Metric:
    """The metric that the user's `loss` or `metric` asks for. With neither, the costs are given.

    The options are those of `metric_named`.
    """
    if metric is not None:
        if loss is not None:
            remedy = Remedy("give either {} or {}", Option("loss"), Option("metric"))
            raise InputError("an audit measures one thing", remedy=remedy)
        return metric_named(_checked_name(metric, "metric"), **options)
    if not callable(loss):
        return metric_named(GIVEN if loss is None else _checked_name(loss, "loss"), **options)
    # A function of `jbop.losses` has the same guard as its name.
    name = next((name for name, kind in METRICS.items() if getattr(kind, "cost", None) is loss), None)
    return metric_named(
        name or _FUNCTION + getattr(loss, "__name__", type(loss).__name__), function=loss, **options
    )


def metric_named(
    name: str,
    *,
    loss_range: Any = None,
    positive: Any = None,
    classes: Any = None,
    threshold: Any = 0.5,
    function: Any = None,
) -> Metric:
    """The metric with this name, as a result stores it."""
    is_function = name.startswith(_FUNCTION)
    kind = losses.FunctionLoss if is_function else losses.GivenCosts if name == GIVEN else METRICS.get(name)
    if kind is None:
        raise InputError(f"there is no loss or metric {name!r}")
    settings = name, Reading.checked(kind.reads, positive, classes, threshold), check_range(loss_range)
    return losses.FunctionLoss(*settings, function) if is_function else kind(*settings)


def _checked_name(name: Any, argument: str) -> str:
    def fits(kind: type[Metric]) -> bool:
        return kind.is_loss if argument == "loss" else not kind.takes_range

    if isinstance(name, str) and name in METRICS and not fits(METRICS[name]):
        other = "metric" if argument == "loss" else "loss"
        raise InputError(f"{name!r} is a {other}", argument, remedy=Remedy("pass {}", Option(other, name)))
    return check_choice(name, [each for each, kind in METRICS.items() if fits(kind)], argument)
