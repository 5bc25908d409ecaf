"""Audits of rows that fit in memory."""

from collections.abc import Collection, Sequence
from typing import Any

from jbop._checks import refuse_tracers
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.bins import Bins
from jbop.auditing.inputs.groups import GroupingOptions
from jbop.auditing.inputs.scored_rows import MODELS, ScoredRows, read_models, score_rows
from jbop.auditing.jobs.conclusion import audit_summary
from jbop.auditing.metrics import Loss, choose_metric
from jbop.auditing.metrics.metric import Metric
from jbop.auditing.results.audit import Audit
from jbop.auditing.summaries.summarize import summarize


def audit(
    y: Any,
    generic: Any,
    personalized: Any,
    groups: Any,
    *,
    loss: Loss | None = None,
    metric: str | None = None,
    threshold: float | Sequence[float] = 0.5,
    alpha: float = 0.05,
    margin: float = 0.0,
    epsilon: float | None = None,
    loss_range: Sequence[float] | None = None,
    weights: Any = None,
    clusters: Any = None,
    missing: str = "raise",
    method: str = "guarded",
    seed: int = 0,
    positive: Any = None,
    classes: Collection[Any] | None = None,
    depth: int | None = None,
    min_rows: int = 0,
    bins: Bins | None = None,
    out_of_fold: bool = False,
    num_groups: int | None = None,
) -> Audit:
    """Does every group gain from the personalized model?

    Use rows that neither model was trained or selected on. Columns may be lists, or NumPy, JAX, pandas, Polars
    or Arrow arrays.

    Args:
        y: `[rows]` true labels or values.
        generic: The predictions of the model without the group attributes: `[rows]` labels, values or
            probabilities of the positive class, or `[rows, classes]` probabilities.
        personalized: Those of the model with them.
        groups: One column, a dict of columns or a dataframe. Several columns are intersected.
        loss: Lower is better: `"zero_one"`, `"log"`, `"brier"`, `"squared"`, `"absolute"`, or a function from
            `(y, predictions)` to one cost a row.
        metric: In its place: `"accuracy"`, `"recall"` or `"sensitivity"`, `"specificity"`, `"precision"` or
            `"ppv"`, `"npv"`, `"f1"`, `"balanced_accuracy"`, `"net_benefit"`, `"auc"` or `"calibration"`.
        threshold: A score at or above it is a positive decision. A pair gives each model its own.
        alpha: The chance of a wrong verdict that is accepted.
        margin: A harm up to this size is tolerated, which allows the verdict `none_harmed`.
        epsilon: The least gain that matters. It adds the threshold test and the limits of any test.
        loss_range: `(low, high)` that no cost can ever leave. It makes the guarantee small-sample.
        weights: `[rows]` sampling weights. A zero drops its row.
        clusters: `[rows]` labels, such as patient numbers, of rows that are not independent.
        missing: `"raise"`, `"drop"` (and count), or `"group"`, which makes a missing group label a group.
        method: `"guarded"`, `"t"`, `"bootstrap"`, `"bernstein"`, or `"anytime"`, with which you may audit
            again as rows come in, and stop as soon as the verdict is clear.
        seed: Of the bootstrap.
        positive: The label whose probability the predictions give, unless the labels are 0/1 or ±1.
        classes: The label of each column of `[rows, classes]` probabilities, unless they are 0, 1, 2, ….
        depth: 1 audits each group column alone, 2 also every pair, and so on. None is the intersection of all.
        min_rows: Groups with fewer rows are listed in `too_small`, and the verdict does not cover them.
        bins: For a numeric group column, its cuts, as in `{"age": [30, 50]}`, or a number of equally full ranges.
        out_of_fold: Say so if the predictions come from cross-validation, with at most 5 folds that keep clusters
            whole. The intervals are then widened for the noise that the folds share.
        num_groups: For `"anytime"`: how many groups there will ever be.

    Raises:
        InputError: For bad input, naming the argument, the cause and the first bad row.

    >>> result = audit([1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 1, 1], ["a", "a", "b", "b"], loss="zero_one")
    >>> result.verdict, [group.bop for group in result.groups]
    ('undecided', [0.5, 0.0])
    """
    refuse_tracers((y, generic, personalized, groups, weights), "jbop.audit", "jbop.stats.audit")
    measured = choose_metric(
        loss, metric, loss_range=loss_range, positive=positive, classes=classes, threshold=threshold
    )
    inference = Inference.checked(
        alpha,
        margin,
        epsilon,
        method,
        seed,
        min_rows=min_rows,
        out_of_fold=out_of_fold,
        num_groups=num_groups,
    )
    inference.check_suits(measured)
    models = dict(zip(MODELS, (generic, personalized), strict=True))
    options = inference.suitable_grouping(GroupingOptions.checked(missing, bins, depth))
    rows = read_models(y, models, groups, weights, clusters, [measured.reading], options)
    return audit_rows(measured, score_rows(rows, MODELS, measured.reading), inference)


def audit_losses(
    generic_loss: Any,
    personalized_loss: Any,
    groups: Any,
    *,
    alpha: float = 0.05,
    margin: float = 0.0,
    epsilon: float | None = None,
    loss_range: Sequence[float] | None = None,
    weights: Any = None,
    clusters: Any = None,
    missing: str = "raise",
    method: str = "guarded",
    seed: int = 0,
    depth: int | None = None,
    min_rows: int = 0,
    bins: Bins | None = None,
    out_of_fold: bool = False,
    num_groups: int | None = None,
) -> Audit:
    """`audit` for per-row costs that are already computed. Lower is better.

    Declare `loss_range` if there is one, such as `(0, 1)` for errors: without it, small groups get no bound.

    >>> audit_losses([1] * 20, [0] * 20, ["a", "b"] * 10, loss_range=(0, 1)).verdict
    'all_benefit'
    """
    return audit(
        None,
        generic_loss,
        personalized_loss,
        groups,
        alpha=alpha,
        margin=margin,
        epsilon=epsilon,
        loss_range=loss_range,
        weights=weights,
        clusters=clusters,
        missing=missing,
        method=method,
        seed=seed,
        depth=depth,
        min_rows=min_rows,
        bins=bins,
        out_of_fold=out_of_fold,
        num_groups=num_groups,
    )


def audit_rows(metric: Metric, rows: ScoredRows, inference: Inference) -> Audit:
    return audit_summary(
        summarize(metric, rows, keeps_rows=inference.method.needs_all_rows), inference, rows.arguments
    )
