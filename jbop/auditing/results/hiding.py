"""Audits without the figures of groups that are small enough to identify someone, or of those that give them away."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeAlias

import msgspec

from jbop._scalars import check_number
from jbop.auditing.results.suppression import EVERYONE, GroupKey, withheld_groups

# Their module imports this one.
Audit: TypeAlias = Any
GroupResult: TypeAlias = Any
Interval: TypeAlias = Any

# The least error and the missing rows are mostly those of the smallest group.
_HIDDEN_LIMITS: Any = {
    "least_error": None,
    "shortfall": None,
    "reason": "it would give away the size of a hidden group",
    "summary": "The least error of any test is hidden, since it would give away the size of a hidden group.",
}


def hidden_audit(audit: Audit, min_cell: int) -> Audit:
    min_cell = _checked(min_cell, audit)
    return (
        _without(audit, withheld_groups(sizes_of(audit), min_cell, audit._cells), min_cell)
        if min_cell
        else audit
    )


def hidden_gate(audits: Mapping[tuple[str, str], Audit], min_cell: int) -> dict[tuple[str, str], Audit]:
    """The audits must not give each other's groups away, so all follow the candidate that has most rows.

    Where another's gaps drop rows, the generic model's two figures differ by those rows' own. So that candidate
    shows only the groups that lost none.
    """
    reference, fullest = max(audits.items(), key=lambda item: item[1].rows["used"] or 0)
    min_cell = _checked(min_cell, fullest)
    if not min_cell:
        return dict(audits)
    changed: dict[str, set[GroupKey]] = {}
    for (name, metric), audit in audits.items():
        changed.setdefault(name, set()).update(_with_other_rows(audit, audits[reference[0], metric]))
    shared = withheld_groups(_least_sizes(audits, reference[0]), min_cell, fullest._cells)
    withheld = {}
    for name, keys in changed.items():
        audit = audits[name, reference[1]]
        sizes = _least_sizes(audits, name)
        unknown = dict.fromkeys((keys | shared) & sizes.keys() - {EVERYONE})
        withheld[name] = withheld_groups(sizes | unknown, min_cell, audit._cells) if keys else shared
    return {
        (name, metric): _without(audit, withheld[name], min_cell, hides_overall=EVERYONE in changed[name])
        for (name, metric), audit in audits.items()
    }


def key_of(group: Any) -> GroupKey:
    return frozenset(group.key.items())


def sizes_of(audit: Audit) -> dict[GroupKey, int | None]:
    """Where outcomes are censored, the figures of a large group may be those of the few whose outcome is known."""
    if audit.rows.get("censored"):
        known = {key_of(group): group.units for group in (audit.overall, *audit.groups)}
        return known | dict.fromkeys(map(key_of, audit.too_small))
    return {EVERYONE: audit.rows["used"]} | {key_of(group): group.n for group in audit.every_group}


def _least_sizes(audits: Mapping[tuple[str, str], Audit], candidate: str) -> dict[GroupKey, int | None]:
    """Over the candidate's metrics."""
    every = [sizes_of(audit) for (name, _), audit in audits.items() if name == candidate]
    return {key: min((sizes[key] for sizes in every), key=lambda n: n or 0) for key in every[0]}


def _checked(min_cell: Any, audit: Audit) -> int:
    """What was hidden stays hidden."""
    check_number(min_cell, "min_cell", "of rows, 0 or more", lambda x: x >= 0 and x.is_integer())
    return max(int(min_cell), audit.options.min_cell or 0)


def _with_other_rows(audit: Audit, reference: Audit) -> set[GroupKey]:
    """The groups in which the generic model was scored on other rows than in the reference."""
    if not audit.rows["dropped"] or audit.options.missing != "drop":
        return set()
    sizes = sizes_of(reference)
    keys = {key for key, n in sizes_of(audit).items() if n != sizes.get(key)}
    figures = {key_of(group): group.generic for group in (reference.overall, *reference.groups)}
    for group in audit.overall, *audit.groups:
        ours, theirs = group.generic, figures.get(key_of(group), math.nan)
        if not (math.isclose(ours, theirs, rel_tol=1e-12) or (math.isnan(ours) and math.isnan(theirs))):
            keys.add(key_of(group))
    return keys


def _without(audit: Audit, withheld: set[GroupKey], min_cell: int, *, hides_overall: bool = False) -> Audit:
    options = msgspec.structs.replace(audit.options, min_cell=min_cell)
    if not withheld and not hides_overall:
        # The setting also keeps counts of events, which can be small in a large group, out of the tables.
        return replace(audit, options=options) if options.measured.counts_one_class else audit

    def shown(group: GroupResult) -> GroupResult:
        return _hidden(group) if key_of(group) in withheld else _without_single_rows(group, audit)

    groups = tuple(map(shown, audit.groups))
    rows: Any = dict.fromkeys(audit.rows) if EVERYONE in withheld else audit.rows
    return replace(
        audit,
        gamma=_gamma(audit, groups),
        overall=_hidden(audit.overall) if hides_overall else shown(audit.overall),
        groups=groups,
        too_small=tuple(
            replace(each, n=None) if key_of(each) in withheld else each for each in audit.too_small
        ),
        rows=rows,
        options=options,
        limits=audit.limits and audit.limits | _HIDDEN_LIMITS,
    )


def _gamma(audit: Audit, groups: tuple[GroupResult, ...]) -> Interval:
    """Each of its figures comes from one group, and stays if that group is shown.

    The lower bound is at another level than the groups', so it is known to come from a shown group only if it
    lies below every hidden group's simultaneous bound.
    """
    gamma = audit.gamma
    shown = [group for group in groups if not group.hidden]
    removed = [old for old, new in zip(audit.groups, groups, strict=True) if new.hidden and not old.hidden]
    has_low = all(gamma.low < group.low for group in removed) and math.isfinite(gamma.low)
    return replace(
        gamma,
        estimate=gamma.estimate if any(group.bop == gamma.estimate for group in shown) else math.nan,
        low=gamma.low if has_low else math.nan,
        high=gamma.high if any(group.high == gamma.high < math.inf for group in shown) else math.nan,
    )


def _without_single_rows(group: GroupResult, audit: Audit) -> GroupResult:
    """An extreme or a tipping loss can be one hidden person's, whom the group holds or borrows a tail from."""
    width = audit.options.measured.metric.width
    worst, best = (x if abs(x) == width < math.inf else math.nan for x in (group.worst, group.best))
    return replace(group, worst=worst, best=best, tipping_loss=math.nan)


def _hidden(group: GroupResult) -> GroupResult:
    figures: dict[str, Any] = {field.name: math.nan for field in fields(group) if field.type is float}
    return replace(group, n=None, units=None, hidden=True, **figures)
