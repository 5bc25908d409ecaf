"""From a summary to its audit: each group's intervals, the verdict, and what it does not cover."""

from dataclasses import replace

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inference.estimates import described, estimate_groups
from jbop.auditing.inference.method import USE_DEFAULT
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.groups import check_group_sizes, key_order, named_key, unobserved
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.planning import limits_at
from jbop.auditing.results.audit import Audit, AuditRows, GroupResult, Interval, SmallGroup
from jbop.auditing.results.settings import AuditSettings
from jbop.auditing.summaries.summary import Groups, LabelledSummary
from jbop.auditing.views.notes import (
    ONLY_THE_RANGE,
    audit_notes,
    binning_notes,
    borrowing_notes,
    censoring_notes,
    class_notes,
    lost_group_notes,
)
from jbop.metrics import MeanLoss
from jbop.metrics.protocol import Guard
from jbop.stats.inference.estimates import GroupEstimates
from jbop.stats.inference.intervals import GUARANTEES
from jbop.stats.inference.tipping import tipping_losses
from jbop.stats.inference.verdict import GROUP_VERDICTS, VERDICTS, Conclusion, conclude, verdict_of


def audit_of(summary: LabelledSummary, inference: Inference, models: tuple[str, str] = MODELS) -> Audit:
    """`models` are the names of the arguments that held the predictions."""
    inference.check_margin(summary.measured)
    if summary.censoring is not None and inference.method.needs_range:
        raise InputError(
            f"{inference.method.name!r} is not proven for a censored outcome", "method", remedy=USE_DEFAULT
        )
    every, overall = checked_groups(summary, models)
    sizes = summary.sizes(every)
    min_rows, epsilon = inference.options.min_rows, inference.options.epsilon
    sums = _large_enough(every, sizes, min_rows)
    alpha = inference.alpha
    columns = summary.columns

    shown = inference.groups_allowed_for(len(sums.keys)) * inference.comparisons
    by_group = estimate_groups(summary, sums, inference, alpha / (2 * shown))
    found = conclude(by_group.intervals, alpha, shown, candidates=inference.candidates)
    if shown > len(sums.keys) * inference.comparisons:  # a group that is still to come may be harmed
        found = replace(found, gamma_low=np.float64(-np.inf))
    groups = _results(
        summary, sums, by_group, found, inference.margin, _tipping(summary, by_group, found, inference)
    )
    verdict = VERDICTS[verdict_of(found.gamma_low, found.gamma_high, inference.margin)]
    together = estimate_groups(summary, overall, inference, alpha / 2)
    (everyone,) = _results(
        summary, overall, together, conclude(together.intervals, alpha, 1), inference.margin
    )

    lost = sorted(summary.lost_keys.difference(every.keys), key=key_order(columns, summary.orders))
    absent, absent_count = unobserved(every.keys, lost, columns, summary.orders)
    used = int(summary.sizes(overall)[0])
    rows: AuditRows = {"given": summary.given, "used": used, "dropped": summary.given - used}
    if summary.censoring is not None:
        rows["censored"] = summary.censoring.censored
    options = AuditSettings.of(summary, inference)
    audit = Audit(
        verdict=verdict,
        gamma=Interval(
            *map(float, (np.fmin.reduce(by_group.figures.gain), found.gamma_low, found.gamma_high))
        ),
        overall=everyone,
        groups=groups,
        unobserved=tuple(named_key(columns, key) for key in absent),
        unobserved_count=absent_count,
        rows=rows,
        clipped=summary.clipped,
        notes=(
            *lost_group_notes([named_key(columns, key) for key in lost], were_dropped=summary.given > used),
            *censoring_notes(summary.censoring, columns),
            *audit_notes(groups, options, summary.clipped),
            *borrowing_notes(groups, by_group.evidence[0].units.is_borrowed, options),
            *(_range_notes(summary, sums, inference) if verdict == "undecided" else []),
            *binning_notes(columns, every.keys),
            *class_notes(summary.classes, summary.measured.reading),
        ),
        options=options,
        _cells=summary.cells,
        too_small=tuple(
            SmallGroup(named_key(columns, every.keys[group]), int(sizes[group]))
            for group in np.flatnonzero(sizes < min_rows)
        ),
    )
    return audit if epsilon is None else replace(audit, limits=limits_at(audit, epsilon))


def checked_groups(summary: LabelledSummary, models: tuple[str, str] = MODELS) -> tuple[Groups, Groups]:
    """The groups and all rows as one, after the checks that wait for the whole table."""
    check_group_sizes(summary.sums.totals.count, summary.given)
    summary.classes.check(summary.measured.reading, models)
    return summary.groups_and_overall()


def _large_enough(sums: Groups, sizes: np.ndarray, min_rows: int) -> Groups:
    if sizes.max() < min_rows:
        fault = f"no group has {min_rows:,} rows; the largest has {sizes.max():,}"
        raise InputError(fault, "groups", remedy=Remedy("lower {}", Option("min_rows")))
    return sums if sizes.min() >= min_rows else sums.take(np.flatnonzero(sizes >= min_rows).tolist())


def _tipping(
    summary: LabelledSummary, estimates: GroupEstimates, found: Conclusion, inference: Inference
) -> np.ndarray | None:
    if not inference.rests_on_guard_alone or summary.chosen is not None:
        return None
    return tipping_losses(estimates.evidence[0], found.gamma_low, inference.margin, inference.joint_level)


def _range_notes(summary: LabelledSummary, sums: Groups, inference: Inference) -> list[str]:
    """For an undecided audit in which every group would pass by the narrower bound that a blend may use."""
    metric = summary.measured.metric
    if not (isinstance(metric, MeanLoss) and metric.guard is Guard.EVERY_LABEL and metric.rests_on_range):
        return []
    # A blend is for one model that was chosen beforehand.
    if not inference.method.guards or inference.candidates > 1 or summary.chosen is not None:
        return []
    if sums.totals.figures.gain.min() <= -inference.margin:
        return []
    as_blend = replace(sums, totals=replace(sums.totals, metric=replace(metric, tested_share=1.0)))
    intervals = estimate_groups(summary, as_blend, inference, inference.joint_level).intervals
    return [ONLY_THE_RANGE] if intervals.low(inference.joint_level).min() > -inference.margin else []


def _results(
    summary: LabelledSummary,
    groups: Groups,
    estimates: GroupEstimates,
    found: Conclusion,
    margin: float,
    tipping: np.ndarray | None = None,
) -> tuple[GroupResult, ...]:
    keys = [named_key(summary.columns, key) for key in groups.keys]
    columns = described(estimates) | {
        "n": summary.sizes(groups),
        "low": found.low,
        "high": found.high,
        "p_value": found.p_value,
        "verdict": np.take(
            GROUP_VERDICTS, verdict_of(np.maximum(found.low, found.gamma_low), found.high, margin)
        ),
        "guarantee": np.take(GUARANTEES, estimates.intervals.guarantee),
    }
    if tipping is not None:
        columns["tipping_loss"] = tipping
    rows = zip(keys, *(column.tolist() for column in columns.values()), strict=True)
    return tuple(GroupResult(key, **dict(zip(columns, row, strict=True))) for key, *row in rows)
