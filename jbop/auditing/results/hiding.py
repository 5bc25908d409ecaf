"""Removing the figures of groups that are small enough to identify someone."""

import math
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from jbop.auditing.inputs.options import check_number
from jbop.auditing.results.audit import FIGURES, AuditRecord, GroupResult, Interval

Record = TypeVar("Record", bound=AuditRecord)

# The least error and the missing rows are mostly those of the smallest group.
_HIDDEN_LIMITS: Any = {
    "least_error": None,
    "shortfall": None,
    "reason": "it would give away the size of a hidden group",
    "summary": "The least error of any test is hidden, since it would give away the size of a hidden group.",
}


def with_small_groups_hidden(audit: Record, min_cell: int) -> Record:
    check_number(min_cell, "min_cell", "of rows, 0 or more", lambda x: x >= 0 and x.is_integer())

    def is_small(group: Any) -> bool:
        return group.n is not None and group.n < min_cell

    small = list(filter(is_small, audit.groups))
    options = msgspec.structs.replace(audit.options, min_cell=int(min_cell))
    if not small and not any(map(is_small, audit.too_small)):
        # The setting also keeps counts of events, which can be small in a large group, out of the tables.
        return replace(audit, options=options) if min_cell and options.measured.row_that_counts else audit
    groups = tuple(_hidden(group) if is_small(group) else group for group in audit.groups)
    too_small = tuple(replace(group, n=None) if is_small(group) else group for group in audit.too_small)
    shown, gamma = [group for group in groups if not group.hidden], audit.gamma
    # γ's bounds come from one group each. The lower one is at another level than the groups', so it
    # is known to come from a shown group only if it lies below every hidden group's simultaneous bound.
    gamma = Interval(
        gamma.estimate if any(group.bop == gamma.estimate for group in shown) else math.nan,
        gamma.low if all(gamma.low < group.low for group in small) and math.isfinite(gamma.low) else math.nan,
        gamma.high if any(group.high == gamma.high < math.inf for group in shown) else math.nan,
    )
    # Subtraction would give the hidden rows away: those of all columns, or of any one set where groups overlap.
    shown_rows: dict[tuple[str, ...], int] = {}
    for group in replace(audit, groups=groups, too_small=too_small).every_group:
        shown_rows[tuple(group.key)] = shown_rows.get(tuple(group.key), 0) + (group.n or 0)
    hides_enough = all(not 0 < audit.rows["used"] - rows < min_cell for rows in shown_rows.values())
    # The extremes of all rows may each be one row of a hidden group.
    overall = replace(audit.overall, worst=math.nan, best=math.nan)
    return replace(
        audit,
        gamma=gamma,
        overall=overall if hides_enough and not (too_small and small) else _hidden(audit.overall),
        groups=groups,
        too_small=too_small,
        options=options,
        limits=audit.limits and audit.limits | _HIDDEN_LIMITS,
    )


def _hidden(group: GroupResult) -> GroupResult:
    figures: dict[str, Any] = dict.fromkeys(FIGURES, math.nan)
    return replace(group, n=None, units=None, hidden=True, **figures)
