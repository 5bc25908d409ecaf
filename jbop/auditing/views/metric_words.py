"""What each metric is called, and what a reader needs to be told of it."""

from dataclasses import dataclass, replace

from jbop import metrics
from jbop.auditing.measured import Measured
from jbop.auditing.views.effects import Effect
from jbop.auditing.views.text import printable


@dataclass(frozen=True)
class MetricWords:
    title: str
    """What a model's own figure is called in a sentence."""
    meaning: str = ""
    """Completes "<title> is …", for a reader who is no statistician."""
    caveat: str = ""
    """A sentence on what the figure can hide."""
    row_that_counts: str = ""
    """What such a row is called, if the figure is a mean over only some rows."""
    undefined_when: str = ""
    """Completes "It is undefined in a group …"."""
    denominators: str = ""
    """Completes "It takes 10 …", if the gain is a ratio."""
    approximation: str = ""
    """Completes "The guarantee is asymptotic: …", if the gain is a ratio."""
    effect: Effect | None = None
    """What a change in the figure is a count of, if it is a rate of decisions."""


_BY_INFLUENCE = "it bounds each row's influence on a ratio, which is itself estimated"
_WRONG_DECISIONS = Effect("wrong decision", "wrong decisions", is_wanted=False)
_RECALL = MetricWords(
    "recall",
    "the share of events that a model flags",
    row_that_counts="event",
    undefined_when="with no events",
    effect=Effect("case found", "cases found", is_wanted=True, among="cases"),
)
_PRECISION = MetricWords(
    "precision",
    "the share of flagged rows that are events",
    undefined_when="in which a model flags no row",
    denominators="rows that each model flags",
    approximation=_BY_INFLUENCE,
    effect=Effect("false alarm", "false alarms", is_wanted=False, among="{} flagged"),
)
_WORDS: dict[type, MetricWords] = {
    metrics.ZeroOne: MetricWords("error rate", effect=_WRONG_DECISIONS),
    metrics.Accuracy: MetricWords("accuracy", effect=_WRONG_DECISIONS),
    metrics.Brier: MetricWords(
        "Brier score", "the mean squared distance between the predicted probability and the outcome"
    ),
    metrics.LogLoss: MetricWords(
        "log loss", "a penalty that grows as a model gives the true outcome less probability"
    ),
    metrics.SquaredError: MetricWords("squared error"),
    metrics.AbsoluteError: MetricWords("absolute error"),
    metrics.Auc: MetricWords(
        "AUC",
        "the chance that a model scores an event above a non-event",
        undefined_when="with rows of only one class",
        denominators="rows of each class",
        approximation="DeLong's interval, widened to allow for a row that the two models rank at opposite ends",
    ),
    metrics.Recall: _RECALL,
    metrics.Sensitivity: replace(_RECALL, title="sensitivity"),
    metrics.Specificity: MetricWords(
        "specificity",
        "the share of non-events that a model leaves unflagged",
        row_that_counts="non-event",
        undefined_when="with only events",
        effect=Effect("false alarm", "false alarms", is_wanted=False, among="non-cases"),
    ),
    metrics.SelectionRate: MetricWords(
        "selection rate",
        "the share of rows that a model flags",
        caveat="The selection rate counts being flagged as a gain, as for a loan or a place, whatever the label. It "
        "does not show whether the right people are flagged.",
        effect=Effect("selected", "selected", is_wanted=True),
    ),
    metrics.NetBenefit: MetricWords(
        "net benefit",
        "the events flagged per row, less the false alarms, each priced at the odds of the threshold",
        effect=Effect("case found", "cases found", is_wanted=True, among="{}, net of false alarms"),
    ),
    metrics.Precision: _PRECISION,
    metrics.PositivePredictiveValue: replace(_PRECISION, title="positive predictive value"),
    metrics.NegativePredictiveValue: MetricWords(
        "negative predictive value",
        "the share of unflagged rows that are no events",
        undefined_when="in which a model flags every row",
        denominators="rows that each model leaves unflagged",
        approximation=_BY_INFLUENCE,
        effect=Effect("case missed", "cases missed", is_wanted=False, among="{} not flagged"),
    ),
    metrics.F1: MetricWords(
        "F1 score",
        "an average of recall and precision that leans towards the lower",
        undefined_when="with no events in which a model flags no row",
        denominators="rows that are events or are flagged, for each model",
        approximation=_BY_INFLUENCE,
    ),
    metrics.BalancedAccuracy: MetricWords(
        "balanced accuracy",
        "the average of the shares of events and of non-events that a model gets right",
        undefined_when="with rows of only one class",
        denominators="rows of each class",
        approximation=_BY_INFLUENCE,
    ),
    metrics.Calibration: MetricWords(
        "calibration bias",
        "the distance between the mean predicted probability and the actual rate of events",
        caveat="Predictions that are too high cancel those that are too low. So a small bias does not show that each "
        "probability is right, and the bias of all rows can be smaller than that of any group.",
    ),
}


def words_of(measured: Measured) -> MetricWords:
    metric = measured.metric
    if measured.title is not None:
        return MetricWords(printable(measured.title))
    if measured.are_scores:
        return MetricWords("mean score")
    if measured.is_own:
        return _of_own(measured)
    if isinstance(metric, metrics.Pinball):
        meaning = f"a cost that is least for a model that predicts the outcome's {metric.q:g} quantile"
        return MetricWords(f"pinball loss (quantile {metric.q:g})", meaning)
    if isinstance(metric, metrics.Tweedie):
        meaning = (
            "a cost that is least for a model that predicts the outcome's mean, and suits a skewed outcome"
        )
        return MetricWords(f"Tweedie deviance (power {metric.power:g})", meaning)
    return _WORDS.get(type(metric), MetricWords("mean loss"))


def _of_own(measured: Measured) -> MetricWords:
    if isinstance(measured.metric, metrics.MeanLoss):
        return MetricWords(measured.label)
    words = MetricWords(measured.label, undefined_when="with no row that counts for it")
    if measured.metric.is_mean:
        return words
    return replace(words, denominators="rows in each denominator", approximation=_BY_INFLUENCE)
