"""Audits of a table where it lives."""

from collections.abc import Sequence
from typing import Any

from jbop.auditing.inference.options import Inference, grouping_of, measured_of
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.jobs.conclusion import audit_of
from jbop.auditing.jobs.streams import PartialAudit, partial_of
from jbop.auditing.options import AUDIT, VERDICT, Options, takes
from jbop.auditing.results.audit import Audit
from jbop.auditing.summaries.tables import NamedTable, summarize_table

_COLUMNS = {
    "weights": "The column of sampling weights.",
    "clusters": "The column that labels rows that are not independent. Each cluster's sums come back.",
}


@takes(AUDIT - {"seed"}, **_COLUMNS)
def audit_table(
    table: Any,
    *,
    label: str | None = None,
    generic: str | Sequence[str],
    personalized: str | Sequence[str],
    groups: str | Sequence[str],
    options: Options,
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

    Raises:
        InputError: For bad rows, naming the column, their number and an example.

    >>> import polars as pl
    >>> table = pl.LazyFrame({"y": [1, 0, 1, 0], "old": [1, 1, 0, 0], "new": [1, 0, 1, 1], "site": list("aabb")})
    >>> result = audit_table(table, label="y", generic="old", personalized="new", groups="site", loss="zero_one")
    >>> [group.bop for group in result.groups]
    [0.5, 0.0]
    """
    measured = measured_of(options)
    inference = Inference(options)
    inference.check_suits(measured, has_all_rows=False)
    grouping = grouping_of(options)
    named = _named(table, label, generic, personalized, groups, options)
    with named.named_in_errors():
        return audit_of(summarize_table(named, [(measured, MODELS)], grouping)[0], inference)


@takes(AUDIT - VERDICT, **_COLUMNS)
def partial_audit_table(
    table: Any,
    *,
    label: str | None = None,
    generic: str | Sequence[str],
    personalized: str | Sequence[str],
    groups: str | Sequence[str],
    options: Options,
) -> PartialAudit:
    """The sums of `audit_table`, to be saved, or merged with those of other tables or of `partial_audit`.

    >>> import polars as pl
    >>> day = pl.LazyFrame({"old": [3.0, 1.0], "new": [1.0, 1.0], "site": ["a", "b"]})
    >>> partial_audit_table(day, generic="old", personalized="new", groups="site")
    PartialAudit(rows=2, groups=2, loss='given')
    """
    measured = measured_of(options)
    grouping = grouping_of(options)
    named = _named(table, label, generic, personalized, groups, options)
    with named.named_in_errors():
        return partial_of(summarize_table(named, [(measured, MODELS)], grouping)[0])


def _named(
    table: Any, label: Any, generic: Any, personalized: Any, groups: Any, options: Options
) -> NamedTable:
    models = dict(zip(MODELS, (generic, personalized), strict=True))
    return NamedTable.checked(table, label, models, groups, options.weights, options.clusters)
