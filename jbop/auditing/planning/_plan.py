"""The planner's entry point."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop._scalars import check_number
from jbop.auditing.json_records import to_plain
from jbop.auditing.measured import Measured
from jbop.auditing.options import Options
from jbop.auditing.planning import _figures
from jbop.auditing.planning._pilot import Pilot, assumed, measured
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.plan import GroupPlan, Plan
from jbop.auditing.views.plan import assumptions_of

DEFAULT_POWER = 0.8


def plan(
    audit: Audit | None = None,
    *,
    epsilon: float,
    power: float = DEFAULT_POWER,
    margin: float | None = None,
    sigma: Any = None,
    disagreement: Any = None,
    group_sizes: Any = None,
    num_groups: int | None = None,
    alpha: float | None = None,
    method: str | None = None,
    loss_range: Sequence[float] | None = None,
) -> Plan:
    """How many rows does each group need for the audit to show that all of them gain?

    Give a pilot audit, whose settings the future audit is taken to share. No rows are asked of a group that the
    pilot has decided, or whose gain it shows to be under `epsilon`. Before there are any data, leave the pilot
    out and give the assumptions from `sigma` on.

    Args:
        audit: The pilot.
        epsilon: The gain that every group is supposed to have. With a margin it may be 0.
        power: The wanted chance of the verdict `all_benefit`, or with a margin of `none_harmed` or better.
        margin: Plan to show only that no group loses more than this. A pilot's own margin is used only if
            `epsilon` is 0.
        sigma: The standard deviation of a row's benefit, taken as Gaussian: one number, or one for each group.
        disagreement: In its place, for 0-1 loss: the share of rows on which just one of the models is right.
        group_sizes: The rows at hand or in view, if any: one number, or one for each group.
        num_groups: Needed unless another argument lists the groups.
        alpha: As in `audit`, and by default 0.05.
        method: As in `audit`, and by default `"guarded"`.
        loss_range: As in `audit`.

    Raises:
        InputError: For a bad argument. A figure that cannot be computed is None, with a reason.

    >>> plan(epsilon=0.05, disagreement=0.2, num_groups=4).groups[0].n_needed
    1040
    """
    epsilon = check_number(epsilon, "epsilon", "0 or more", lambda x: x >= 0)
    power = check_number(power, "power", "from 0.01 to 0.9999, such as 0.8", lambda x: 0.01 <= x <= 0.9999)
    assumptions: dict[str, Any] = {"sigma": sigma, "disagreement": disagreement, "group_sizes": group_sizes}
    assumptions |= {"num_groups": num_groups, "alpha": alpha, "method": method, "loss_range": loss_range}
    if audit is not None and not isinstance(audit, Audit):
        fault = (
            f"must be an Audit, not {type(audit).__name__}; Audit.from_dict reads a saved one, and a gate has one for "
            "each candidate and metric in its audits"
        )
        raise InputError(fault, "audit")
    if margin is None:
        margin = audit.options.margin if audit is not None and epsilon == 0 else 0.0
    margin = Options(margin=margin).margin
    if epsilon == margin == 0:
        remedy = Remedy("to show that no group loses more than a little, give a {}", Option("margin"))
        raise InputError("must be above 0, since no rows can show a gain of 0", "epsilon", remedy=remedy)
    if audit is None:
        return _plan(assumed(margin, **assumptions), epsilon, power, None)
    for name, value in assumptions.items():
        if value is not None:
            raise InputError("is for planning without a pilot; this one comes from the audit", name)
    return _plan(measured(audit, margin), epsilon, power, audit)


def group_needs(pilot: Pilot, epsilon: float, power: float) -> list[GroupPlan]:
    """Each group's plan, without its detectable gain."""
    units, reasons = _figures.units_to_settle(pilot, epsilon, power)
    columns: dict[str, Any] = {
        "key": map(dict, pilot.keys),
        "n": _whole(pilot.rows),
        "n_needed": _whole(_figures.in_rows(pilot, units)),
        "units_needed": _whole(units),
        "rough": pilot.is_rough.tolist(),
        "reason": map(_reason, reasons.tolist()),
    }
    if (standing := pilot.standing) is not None:
        margin = pilot.rules.inference.margin
        columns |= {
            "status": standing.statuses(epsilon, margin).tolist(),
            "verdict": standing.verdicts(margin).tolist(),
            "greatest_gain": to_plain(np.where(np.isnan(pilot.rows), np.nan, standing.high).tolist()),
        }
    rows = zip(*columns.values(), strict=True)
    return [GroupPlan(detectable=None, **dict(zip(columns, row, strict=True))) for row in rows]


def _plan(pilot: Pilot, epsilon: float, power: float, audit: Audit | None) -> Plan:
    gains, reasons = _figures.detectable_gains(pilot, power)
    needs = group_needs(pilot, epsilon, power)
    groups = tuple(
        replace(group, detectable=gain, reason=_reason(group.reason, reason))
        for group, gain, reason in zip(needs, to_plain(gains.tolist()), reasons.tolist(), strict=True)
    )
    names = ("least_error", "max_attributes", "max_attributes_any_test")
    found = (_figures.least_error(pilot, epsilon), *_figures.most_attributes(pilot, epsilon, power))
    figures: dict[str, Any] = dict(zip(names, found, strict=True))
    rules, inference = pilot.rules, pilot.rules.inference
    planned = Measured.of(rules.metric)
    return Plan(
        epsilon=epsilon,
        power=power,
        margin=inference.margin,
        groups=groups,
        family=_figures.family_name(rules),
        reasons={name: reason for name, (_, reason) in figures.items() if reason},
        notes=() if all(pilot.obstacle) else assumptions_of(audit, inference, is_ternary=rules.is_ternary),
        settings={
            "pilot": audit is not None,
            "loss": planned.name if planned.is_loss else None,
            "metric": None if planned.is_loss else planned.name,
            "loss_range": planned.loss_range and list(planned.loss_range),
            "score_range": planned.score_range and list(planned.score_range),
            "name": planned.title,
            "alpha": inference.alpha,
            "method": inference.method.name,
            "weighted": rules.weighted,
            "clustered": rules.clustered,
        },
        **{name: value for name, (value, _) in figures.items()},
    )


def _whole(values: np.ndarray) -> list[int | None]:
    return [None if math.isnan(value) else int(value) for value in values.tolist()]


def _reason(*reasons: str | None) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, reasons))) or None
