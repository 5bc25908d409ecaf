"""Audits of rows that fit in memory."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing._auc import auc_findings
from jbop.auditing._costs import Outcomes, read_outcomes
from jbop.auditing._digest import Digest, start_digest
from jbop.auditing._findings import RowBenefits, find, has_unequal_weights
from jbop.auditing._result import Audit
from jbop.auditing._settings import Inference, Loss, Scoring
from jbop.auditing._verdict import Source, decide
from jbop.auditing.inputs.groups import check_group_sizes


def audit(
    y: Any,
    generic: Any,
    personalized: Any,
    groups: Any,
    *,
    loss: Loss,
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
        loss: `"zero_one"`, `"log"`, `"brier"`, `"squared"`, `"absolute"`, `"auc"`, or a function from
            `(y, predictions)` to one cost a row.
        alpha: The chance of a wrong verdict that is accepted.
        margin: A harm up to this size is tolerated, which allows the verdict `none_harmed`.
        epsilon: The least gain that matters. It adds the threshold test and the limits of any test.
        loss_range: `(low, high)` that no cost can ever leave. It makes the guarantee small-sample.
        weights: `[rows]` sampling weights. A zero drops its row.
        clusters: `[rows]` labels, such as patient numbers, of rows that are not independent.
        missing: `"raise"`, `"drop"` (and count), or `"group"`, which makes a missing group label a group.
        method: `"guarded"`, `"t"`, `"bootstrap"` or `"bernstein"`.
        seed: Of the bootstrap.
        positive: The label whose probability the predictions give, unless the labels are 0/1 or ±1.
        classes: The label of each column of `[rows, classes]` probabilities, unless they are 0, 1, 2, ….

    Raises:
        InputError: For bad input, naming the argument, the cause and the first bad row.

    >>> result = audit([1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 1, 1], ["a", "a", "b", "b"], loss="zero_one")
    >>> result.verdict, [group.bop for group in result.groups]
    ('undecided', [0.5, 0.0])
    """
    scoring = Scoring.checked(loss, loss_range, missing, positive, classes)
    inference = Inference.checked(alpha, margin, epsilon, method, seed)
    inference.check_suits(scoring)
    if loss == "auc" and (weights is not None or clusters is not None):
        raise InputError(
            "AUC takes no weights or clusters; audit the Brier score or log loss instead", "loss"
        )
    outcomes = read_outcomes(scoring, y, generic, personalized, groups, weights, clusters)
    return _audit_auc(outcomes, inference) if loss == "auc" else audit_outcomes(outcomes, inference)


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
) -> Audit:
    """`audit` for per-row costs that are already computed. Lower is better.

    Declare `loss_range` if there is one, such as `(0, 1)` for errors: without it, small groups get no bound.

    >>> audit_losses([1] * 20, [0] * 20, ["a", "b"] * 10, loss_range=(0, 1)).verdict
    'all_benefit'
    """
    options: dict[str, Any] = {
        "alpha": alpha,
        "margin": margin,
        "epsilon": epsilon,
        "method": method,
        "seed": seed,
    }
    options |= {
        "loss": None,
        "loss_range": loss_range,
        "weights": weights,
        "clusters": clusters,
        "missing": missing,
    }
    return audit(None, generic_loss, personalized_loss, groups, **options)


def audit_outcomes(outcomes: Outcomes, inference: Inference) -> Audit:
    rows = _row_benefits(outcomes) if inference.method == "bootstrap" else None
    return audit_digest(start_digest(outcomes)(), inference, rows)


def audit_digest(digest: Digest, inference: Inference, rows: RowBenefits | None = None) -> Audit:
    check_group_sizes(digest.tally.moments.count, digest.given)
    if digest.clusters is not None:
        digest.clusters.check_labels()
    digest = digest.sorted()
    weighted, clustered = has_unequal_weights(digest), digest.clusters is not None
    source = Source(
        digest.scoring,
        digest.columns,
        digest.keys,
        digest.classes,
        digest.given,
        digest.clipped,
        weighted,
        clustered,
        digest.dropped_keys,
    )
    return decide(source, *find(digest, inference, rows), inference)


def _audit_auc(outcomes: Outcomes, inference: Inference) -> Audit:
    grouping = outcomes.rows.grouping.tidied()
    check_group_sizes(np.bincount(grouping.ids), outcomes.rows.given)
    is_event, (generic, personalized) = outcomes.targets[0] == 1, outcomes.predictions
    if not np.array_equal(is_event, outcomes.targets[1] == 1):
        raise InputError("scores another class than generic does; give both in the same form", "personalized")
    by_group, overall = (
        auc_findings(is_event, generic, personalized, ids, groups, inference.method)
        for ids, groups in ((grouping.ids, len(grouping.keys)), (0 * grouping.ids, 1))
    )
    source = Source(
        outcomes.scoring,
        grouping.columns,
        grouping.keys,
        outcomes.classes,
        outcomes.rows.given,
        dropped_keys=outcomes.rows.dropped_keys,
    )
    return decide(source, by_group, overall, inference)


def _row_benefits(outcomes: Outcomes) -> RowBenefits:
    rows = outcomes.rows
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    return RowBenefits(rows.grouping.tidied().ids, weights, outcomes.benefits())
