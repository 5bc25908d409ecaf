"""The planner's entry point."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.options import check_number
from jbop.auditing.planning import _figures
from jbop.auditing.planning._pilot import Pilot, assumed, measured
from jbop.auditing.planning._result import Plan
from jbop.auditing.presentation.text import counted
from jbop.auditing.results.audit import AuditRecord
from jbop.auditing.results.plan import GroupPlan

DEFAULT_POWER = 0.8


def plan(
    audit: AuditRecord | None = None,
    *,
    epsilon: float,
    power: float = DEFAULT_POWER,
    sigma: Any = None,
    disagreement: Any = None,
    group_sizes: Any = None,
    num_groups: int | None = None,
    alpha: float | None = None,
    method: str | None = None,
    loss_range: Sequence[float] | None = None,
) -> Plan:
    """How many rows does each group need for the audit to show that all of them gain?

    Give a pilot audit, whose settings the future audit is taken to share. Before there are any data, leave it
    out and give the assumptions from `sigma` on.

    Args:
        audit: The pilot.
        epsilon: The gain that every group is supposed to have.
        power: The wanted chance of the verdict `all_benefit`.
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
    1039
    """
    epsilon = check_number(epsilon, "epsilon", "above 0", lambda x: x > 0)
    power = check_number(power, "power", "from 0.01 to 0.9999, such as 0.8", lambda x: 0.01 <= x <= 0.9999)
    assumptions: dict[str, Any] = {"sigma": sigma, "disagreement": disagreement, "group_sizes": group_sizes}
    assumptions |= {"num_groups": num_groups, "alpha": alpha, "method": method, "loss_range": loss_range}
    if audit is None:
        return _plan(assumed(**assumptions), epsilon, power, None)
    if not isinstance(audit, AuditRecord):
        raise InputError(
            f"must be an Audit, not {type(audit).__name__}; Audit.from_dict reads a saved one", "audit"
        )
    for name, value in assumptions.items():
        if value is not None:
            raise InputError("is for planning without a pilot; this one comes from the audit", name)
    return _plan(measured(audit), epsilon, power, audit)


def plan_for_report(audit: AuditRecord) -> Plan | None:
    """If the question is still open: for the gain that was declared to matter, or else for the one seen in all rows."""
    seen = float(f"{audit.overall.bop:.2g}") if audit.overall.bop > 0 else None
    epsilon = audit.options.epsilon or seen
    return (
        None
        if epsilon is None or audit.verdict in ("all_benefit", "some_harmed")
        else plan(audit, epsilon=epsilon)
    )


def _plan(pilot: Pilot, epsilon: float, power: float, audit: AuditRecord | None) -> Plan:
    needed, detectable = _figures.needed_units(pilot, epsilon, power), _figures.detectable_gains(pilot, power)
    columns = (
        map(dict, pilot.keys),
        _whole(pilot.rows),
        _whole(_figures.in_rows(pilot, needed.value)),
        [None if math.isnan(gain) else gain for gain in detectable.value.tolist()],
        _whole(needed.value),
        pilot.is_rough.tolist(),
        map(_reason, needed.reason.tolist(), detectable.reason.tolist()),
    )
    by_audit, by_any_test = _figures.most_attributes(pilot, epsilon, power)
    figures = {
        "least_error": _figures.least_error(pilot, epsilon),
        "max_attributes": by_audit,
        "max_attributes_any_test": by_any_test,
    }
    rules, loss_range = pilot.rules, pilot.rules.metric.loss_range
    return Plan(
        epsilon=epsilon,
        power=power,
        groups=tuple(GroupPlan(*row) for row in zip(*columns, strict=True)),
        family=_figures.family_name(rules),
        reasons={name: figure.reason for name, figure in figures.items() if figure.reason},
        notes=tuple(_notes(pilot, audit)),
        settings={
            "pilot": audit is not None,
            "loss": rules.metric.name,
            "loss_range": loss_range and list(loss_range),
            "alpha": rules.alpha,
            "method": rules.method.name,
            "weighted": rules.weighted,
            "clustered": rules.clustered,
        },
        **{name: figure.value for name, figure in figures.items()},
    )


def _whole(values: np.ndarray) -> list[int | None]:
    return [None if math.isnan(value) else int(value) for value in values.tolist()]


def _reason(*reasons: str) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, reasons))) or None


def _notes(pilot: Pilot, audit: AuditRecord | None) -> list[str]:
    rules = pilot.rules
    if rules.is_ternary:
        source = "as assumed" if audit is None else "as in the pilot"
        notes = [
            f"Takes the models to disagree as often {source}, but never on a smaller share of rows than the gain."
        ]
    elif audit is None:
        notes = ["Assumes Gaussian benefits; skewed or heavy-tailed ones need a pilot."]
    else:
        notes = ["Assumes that the benefits keep the pilot's spread and shape."]
    if audit is None:
        return notes
    if rules.has_design or rules.metric.needs_all_rows:
        mix = "cluster sizes" if rules.clustered else "weights" if rules.weighted else "share of each class"
        notes.append(f"New rows are taken to have the pilot's {mix}.")
    notes.append(
        "The sizes are for a new audit: adding rows and auditing again until it passes raises the error rate."
    )
    if audit.unobserved_count:
        notes.append(
            f"The plan does not cover {counted(audit.unobserved_count, 'combination')} of labels with no rows."
        )
    return notes
