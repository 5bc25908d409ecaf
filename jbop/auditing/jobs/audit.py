"""Audits of rows that fit in memory."""

from dataclasses import replace
from typing import Any

from jbop._checks import refuse_tracers
from jbop.auditing.inference.options import Inference, measured_of
from jbop.auditing.inputs.scored_rows import MODELS, ScoredRows, read_models, score_rows
from jbop.auditing.jobs.conclusion import audit_of
from jbop.auditing.measured import Measured
from jbop.auditing.options import AUDIT, PREDICTIONS, Options, takes
from jbop.auditing.results.audit import Audit
from jbop.auditing.summaries.resident import summarize_on_gpu
from jbop.auditing.summaries.summarize import summarize
from jbop.metrics.names import SCORE


@takes(AUDIT)
def audit(y: Any, generic: Any, personalized: Any, groups: Any, *, options: Options) -> Audit:
    """Does every group gain from the personalized model?

    Use rows that neither model was trained or selected on. Columns may be lists, or NumPy, JAX, pandas, Polars
    or Arrow arrays.

    Args:
        y: `[rows]` true labels or values, or a `Survival`.
        generic: The predictions of the model without the group attributes: `[rows]` labels, values or
            probabilities of the positive class, or `[rows, classes]` probabilities.
        personalized: Those of the model with them.
        groups: One column, a dict of columns or a dataframe. Several columns are intersected.

    Raises:
        InputError: For bad input, naming the argument, the cause and the first bad row.

    >>> result = audit([1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 1, 1], ["a", "a", "b", "b"], loss="zero_one")
    >>> result.verdict, [group.bop for group in result.groups]
    ('undecided', [0.5, 0.0])
    """
    return audit_columns(y, generic, personalized, groups, options)


@takes(AUDIT - PREDICTIONS - {"score_range"}, name="What sentences, tables and plots call the costs.")
def audit_losses(generic_loss: Any, personalized_loss: Any, groups: Any, *, options: Options) -> Audit:
    """`audit` for per-row costs that are already computed. Lower is better.

    Declare `loss_range` if there is one, such as `(0, 1)` for errors: without it, small groups get no bound.

    >>> audit_losses([1] * 20, [0] * 20, ["a", "b"] * 10, loss_range=(0, 1)).verdict
    'all_benefit'
    """
    return audit_columns(None, generic_loss, personalized_loss, groups, options)


@takes(AUDIT - PREDICTIONS - {"loss_range"})
def audit_scores(
    generic_score: Any, personalized_score: Any, groups: Any, *, name: str = SCORE, options: Options
) -> Audit:
    """`audit` for per-row scores that are already computed, such as each user's NDCG. Higher is better.

    `name` is what sentences, tables and plots call the score. Declare `score_range` if there is one: without it,
    small groups get no bound.

    >>> result = audit_scores([0.2] * 40, [0.7] * 40, ["a", "b"] * 20, name="NDCG", score_range=(0, 1))
    >>> result.verdict, result.summary.endswith("Over all rows, NDCG rose from 0.20 to 0.70.")
    ('all_benefit', True)
    """
    # Unnamed, it is the same audit as that of `metric="score"` elsewhere.
    options = replace(options, metric=SCORE, name=None if name == SCORE else name)
    return audit_columns(None, generic_score, personalized_score, groups, options)


def audit_columns(y: Any, generic: Any, personalized: Any, groups: Any, options: Options) -> Audit:
    refuse_tracers((y, generic, personalized, groups, options.weights), "jbop.audit", "jbop.stats.audit")
    measured = measured_of(options)
    inference = Inference(options)
    inference.check_suits(measured)
    grouping = inference.suitable_grouping()
    if options.clusters is None and not inference.method.needs_all_rows:
        summary = summarize_on_gpu(measured, y, generic, personalized, groups, options.weights, grouping)
        if summary is not None:
            return audit_of(summary, inference)
    models = dict(zip(MODELS, (generic, personalized), strict=True))
    rows = read_models(y, models, groups, options.weights, options.clusters, [measured.reading], grouping)
    return audit_rows(measured, score_rows(rows, MODELS, measured.reading), inference)


def audit_rows(measured: Measured, rows: ScoredRows, inference: Inference) -> Audit:
    return audit_of(
        summarize(measured, rows, keeps_rows=inference.method.needs_all_rows), inference, rows.arguments
    )
