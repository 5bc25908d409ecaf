"""The stored form of an audit.

Schema 2 adds `too_small` and some settings. An audit that needs none of them is written as schema 1.
"""

import math
from collections import Counter
from dataclasses import fields
from typing import Any

import numpy as np

from jbop.auditing.inputs.options import MISSING
from jbop.auditing.json_records import check_stored, check_version, from_plain, reading, to_plain
from jbop.auditing.results.audit import FIGURES, AuditRecord, GroupResult
from jbop.stats.decisions.intervals import GUARANTEES
from jbop.stats.decisions.verdict import GROUP_VERDICTS, VERDICTS, verdict_of

SCHEMA = 2
_NOUN = "audit"
_GREATEST_FIGURE = 1e60


def audit_to_dict(audit: AuditRecord, summary: str) -> dict[str, Any]:
    is_extended = audit.options.needs_schema_2
    data = {"schema": SCHEMA if is_extended else 1, "verdict": audit.verdict, "summary": summary}
    for name in (field.name for field in fields(AuditRecord)):  # a subclass may also hold single rows
        if name != "too_small" or is_extended:
            data["settings" if name == "options" else name] = getattr(audit, name)
    return to_plain(data)


def audit_from_dict(data: Any) -> AuditRecord:
    check_version(data, "schema", SCHEMA, _NOUN, "data")
    with reading(_NOUN, "data"):
        check_stored({"verdict", "limits"} <= data.keys(), "it has no 'verdict' or no 'limits'")
        groups, settings = from_plain(data.get("groups"), list[dict]), from_plain(data.get("settings"), dict)
        restored = {
            "gamma": _with_figures(data.get("gamma"), "min_cell" in settings),
            "overall": _with_figures(data.get("overall")),
            "groups": [_with_figures(group) for group in groups],
            "options": settings,
        }
        audit = from_plain(data | restored, AuditRecord)
        _check_audit(audit)
    return audit


def _with_figures(stored: Any, is_hidden: bool = False) -> dict[str, Any]:
    """Null is an absent bound, or else a hidden or undefined figure."""
    stored = from_plain(stored, dict)
    absent = {} if is_hidden or stored.get("hidden") else {"low": -math.inf, "high": math.inf}
    nulls = [name for name in ("estimate", *FIGURES) if stored.get(name, 0) is None]
    return stored | {name: absent.get(name, math.nan) for name in nulls}


def _check_audit(audit: AuditRecord) -> None:
    options, rows, gamma = audit.options, audit.rows, audit.gamma
    options.bounded_by.check_suits(options.measured, has_design=options.has_design)
    check_stored((options.loss is None) != (options.metric is None), "it must name one loss or one metric")
    check_stored(options.missing in MISSING and options.min_rows >= 0, "its settings are impossible")
    check_stored(audit.groups and audit.verdict in VERDICTS, "it has no groups, or an unknown verdict")
    for group in (*audit.groups, audit.overall):
        _check_group(group, options.min_cell is not None)

    columns, keys = audit.columns, [group.key for group in audit.every_group]
    for key in (*keys, *audit.unobserved):
        check_stored(list(key) == columns or 0 < len(key) <= (options.depth or 0), "its keys do not match")
    is_distinct = len({tuple(key.items()) for key in keys}) == len(keys)
    check_stored(columns and is_distinct and not audit.overall.key, "its keys repeat")
    sizes: Counter[tuple[str, ...]] = Counter()
    for each in audit.every_group:
        sizes[tuple(each.key)] += each.n or 0
    adds_up = all(n == rows["used"] or (options.min_cell and n < rows["used"]) for n in sizes.values())
    adds_up &= rows["given"] == rows["used"] + rows["dropped"] and audit.overall.n in (None, rows["used"])
    adds_up &= audit.clipped <= rows["used"] and len(audit.unobserved) <= audit.unobserved_count
    check_stored(adds_up, "its counts do not add up")

    check_stored(not any(_is_impossible(x) for x in vars(gamma).values()), "a figure is impossible")
    if options.min_cell is None:
        low, high = np.array([(group.low, group.high) for group in audit.groups]).T
        verdicts = [
            GROUP_VERDICTS[code] for code in verdict_of(np.maximum(low, gamma.low), high, options.margin)
        ]
        agrees = gamma.high == high.min() and verdicts == [group.verdict for group in audit.groups]
        agrees &= audit.verdict == VERDICTS[verdict_of(np.float64(gamma.low), gamma.high, options.margin)]
        check_stored(agrees, "its verdicts do not follow from its bounds")
    found = Counter(group.verdict for group in audit.groups)
    follows = {
        "all_benefit": found.keys() == {"benefits"} and not gamma.low <= 0,
        "some_harmed": found["harmed"],
        "none_harmed": options.margin and found.keys() <= {"benefits", "not_harmed"},
        "undecided": (found["undecided"] or len(audit.groups) < (options.num_groups or 0))
        and not found["harmed"],
    }
    check_stored(follows[audit.verdict], "its verdict does not follow from those of its groups")


def _check_group(group: GroupResult, may_hide: bool) -> None:
    check_stored(
        group.verdict in GROUP_VERDICTS and group.guarantee in GUARANTEES, "a group's verdict is unknown"
    )
    figures = [getattr(group, name) for name in FIGURES]
    if group.hidden:
        is_empty = group.n is group.units is None and all(map(math.isnan, figures))
        check_stored(may_hide and is_empty, "a hidden group has figures")
        return
    has_counts = group.n is not None and group.units is not None and group.n >= max(1, group.units)
    has_signs = 0 <= group.p_value <= 1 and not (group.std < 0 or group.standard_error < 0)
    is_ordered = group.low <= group.high and group.low < math.inf and group.high > -math.inf
    is_possible = not any(map(_is_impossible, figures)) and not any(
        math.isinf(x) for x in (group.bop, group.std)
    )
    if math.isnan(group.bop):
        is_possible &= group.high >= 0
    else:
        is_possible &= math.isfinite(group.generic + group.personalized)
    check_stored(has_counts and has_signs and is_ordered and is_possible, "a group's figures are impossible")


def _is_impossible(figure: float) -> bool:
    return _GREATEST_FIGURE < abs(figure) < math.inf
