"""Audits of a table where it lives."""

from collections.abc import Collection, Sequence
from typing import Any

from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.bins import Bins
from jbop.auditing.inputs.groups import GroupingOptions
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.jobs.conclusion import audit_summary
from jbop.auditing.jobs.streams import PartialAudit, partial_of
from jbop.auditing.metrics import Loss, choose_metric
from jbop.auditing.results.audit import Audit
from jbop.auditing.summaries.tables import NamedTable, summarize_table


def audit_table(
    table: Any,
    *,
    label: str | None = None,
    generic: str | Sequence[str],
    personalized: str | Sequence[str],
    groups: str | Sequence[str],
    loss: Loss | None = None,
    metric: str | None = None,
    threshold: float | Sequence[float] = 0.5,
    alpha: float = 0.05,
    margin: float = 0.0,
    epsilon: float | None = None,
    loss_range: Sequence[float] | None = None,
    weights: str | None = None,
    clusters: str | None = None,
    missing: str = "raise",
    method: str = "guarded",
    positive: Any = None,
    classes: Collection[Any] | None = None,
    depth: int | None = None,
    min_rows: int = 0,
    bins: Bins | None = None,
    out_of_fold: bool = False,
    num_groups: int | None = None,
) -> Audit:
    """`jbop.audit`, with the same result, of a table whose own engine sums the rows. Only the sums come back.

    AUC, the bootstrap, quantile bins and your own loss function need the rows themselves, and are refused.

    Args:
        table: A PySpark dataframe, a DuckDB relation, a Polars lazy frame or an Ibis table; or a pandas, Polars
            or Arrow table in memory.
        label: The column of true labels or values. Leave it out, with `loss` and `metric`, to audit given costs.
        generic: The generic model's column, or a list with one column of probabilities for each class.
        personalized: The same for the personalized model.
        groups: The name of one column, or a list of names.
        weights: The column of sampling weights.
        clusters: The column that labels rows that are not independent. Each cluster's sums come back.

    The other arguments are those of `jbop.audit`.

    Raises:
        InputError: For bad rows, naming the column, their number and an example.

    >>> import polars as pl
    >>> table = pl.LazyFrame({"y": [1, 0, 1, 0], "old": [1, 1, 0, 0], "new": [1, 0, 1, 1], "site": list("aabb")})
    >>> result = audit_table(table, label="y", generic="old", personalized="new", groups="site", loss="zero_one")
    >>> [group.bop for group in result.groups]
    [0.5, 0.0]
    """
    measured = choose_metric(
        loss, metric, loss_range=loss_range, positive=positive, classes=classes, threshold=threshold
    )
    inference = Inference.checked(
        alpha, margin, epsilon, method, min_rows=min_rows, out_of_fold=out_of_fold, num_groups=num_groups
    )
    inference.check_suits(measured, has_all_rows=False)
    options = GroupingOptions.checked(missing, bins, depth)
    named = NamedTable.checked(table, label, _models(generic, personalized), groups, weights, clusters)
    with named.named_in_errors():
        return audit_summary(summarize_table(named, [(measured, MODELS)], options)[0], inference)


def partial_audit_table(
    table: Any,
    *,
    label: str | None = None,
    generic: str | Sequence[str],
    personalized: str | Sequence[str],
    groups: str | Sequence[str],
    loss: Loss | None = None,
    metric: str | None = None,
    threshold: float | Sequence[float] = 0.5,
    loss_range: Sequence[float] | None = None,
    weights: str | None = None,
    clusters: str | None = None,
    missing: str = "raise",
    positive: Any = None,
    classes: Collection[Any] | None = None,
    depth: int | None = None,
    bins: Bins | None = None,
) -> PartialAudit:
    """The sums of `audit_table`, to be saved, or merged with those of other tables or of `partial_audit`.

    >>> import polars as pl
    >>> day = pl.LazyFrame({"old": [3.0, 1.0], "new": [1.0, 1.0], "site": ["a", "b"]})
    >>> partial_audit_table(day, generic="old", personalized="new", groups="site")
    PartialAudit(rows=2, groups=2, loss='given')
    """
    measured = choose_metric(
        loss, metric, loss_range=loss_range, positive=positive, classes=classes, threshold=threshold
    )
    options = GroupingOptions.checked(missing, bins, depth)
    named = NamedTable.checked(table, label, _models(generic, personalized), groups, weights, clusters)
    with named.named_in_errors():
        return partial_of(summarize_table(named, [(measured, MODELS)], options)[0])


def _models(generic: Any, personalized: Any) -> dict[str, Any]:
    return dict(zip(MODELS, (generic, personalized), strict=True))
