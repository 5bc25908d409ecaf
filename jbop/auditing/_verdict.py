"""The one place where intervals become a verdict."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from jbop.auditing._epsilon import limits_at
from jbop.auditing._findings import Findings
from jbop.auditing._notes import audit_notes, lost_group_notes
from jbop.auditing._result import Audit, GroupResult, Interval
from jbop.auditing._settings import Inference, Scoring
from jbop.auditing.inputs.classes import ClassesSeen
from jbop.auditing.inputs.groups import Key, key_order, unobserved


@dataclass(frozen=True)
class Source:
    """What was audited."""

    scoring: Scoring
    columns: tuple[str, ...]
    keys: Sequence[Key]
    classes: ClassesSeen
    given: int
    clipped: int = 0
    weighted: bool = False
    clustered: bool = False
    dropped_keys: frozenset[Key] = frozenset()


def decide(source: Source, by_group: Findings, overall: Findings, inference: Inference) -> Audit:
    alpha, margin = inference.alpha, inference.margin
    # Showing that all groups gain needs no correction for their number; singling one out does.
    gamma_low = float(by_group.intervals.low(alpha / 2).min())
    keys = [dict(zip(source.columns, key, strict=True)) for key in source.keys]
    groups = _results(keys, by_group, inference, gamma_low)
    estimate = float(np.fmin.reduce(by_group.figures["bop"]))
    gamma = Interval(estimate, gamma_low, min(group.high for group in groups))
    if gamma.low > 0:
        verdict = "all_benefit"
    elif gamma.high < -margin:
        verdict = "some_harmed"
    else:
        verdict = "none_harmed" if margin > 0 and gamma.low >= -margin else "undecided"

    used, settings = int(overall.figures["n"][0]), _settings(source, inference)
    lost = sorted(source.dropped_keys.difference(source.keys), key=key_order)
    absent, absent_count = unobserved(source.keys, lost)
    audit = Audit(
        verdict=verdict,
        gamma=gamma,
        overall=_results([{}], overall, inference, -np.inf)[0],
        groups=groups,
        unobserved=tuple(dict(zip(source.columns, key, strict=True)) for key in absent),
        unobserved_count=absent_count,
        rows={"given": source.given, "used": used, "dropped": source.given - used},
        clipped=source.clipped,
        notes=(
            *lost_group_notes([dict(zip(source.columns, key, strict=True)) for key in lost]),
            *audit_notes(groups, settings, source.clipped),
            *source.classes.check(source.scoring),
        ),
        settings=settings,
    )
    return audit if inference.epsilon is None else replace(audit, limits=limits_at(audit, inference.epsilon))


def _results(
    keys: list[dict], findings: Findings, inference: Inference, gamma_low: float
) -> tuple[GroupResult, ...]:
    intervals, margin, sides = findings.intervals, inference.margin, 2 * len(keys)
    low, high = intervals.low(inference.alpha / sides), intervals.high(inference.alpha / sides)
    shown_low = np.maximum(low, gamma_low)
    verdicts = np.select(
        [shown_low > 0, high < -margin, (shown_low >= -margin) & (margin > 0)],
        ["benefits", "harmed", "not_harmed"],
        "undecided",
    )
    p_values = np.minimum(1, sides * np.minimum(intervals.lower.p_value, intervals.mirrored.p_value))
    columns = findings.figures | {
        "low": low,
        "high": high,
        "p_value": p_values,
        "verdict": verdicts,
        "guarantee": intervals.guarantee,
    }
    rows = zip(keys, *(column.tolist() for column in columns.values()), strict=True)
    return tuple(GroupResult(key, **dict(zip(columns, row, strict=True))) for key, *row in rows)


def _settings(source: Source, inference: Inference) -> dict[str, Any]:
    scoring = source.scoring
    return asdict(inference) | {
        "loss": scoring.loss,
        "loss_range": scoring.loss_range and list(scoring.loss_range),
        "missing": scoring.missing,
        "positive": scoring.positive,
        "classes": scoring.classes and list(scoring.classes),
        "weighted": source.weighted,
        "clustered": source.clustered,
    }
