"""What is shown about each group, and which groups matter most."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.views.text import number

FROM_WORST = ("harmed", "undecided", "not_harmed", "benefits")
# Figures that differ by less than this share of the models' own are equal but for the order of their sums.
_ROUNDING = 1e-10


def has_loss(group: GroupResult) -> bool:
    """Whether a loss is shown that is not shown to exceed the margin. The verdict's code does not say so."""
    return group.high < 0 and group.verdict != "harmed"


def shows_loss(audit: Audit) -> bool:
    """Whether a group, or all rows together, are shown to lose although the verdict's code does not say so."""
    return audit.verdict != "some_harmed" and (audit.overall.high < 0 or any(map(has_loss, audit.groups)))


def only_all_rows_lose(audit: Audit) -> bool:
    return shows_loss(audit) and not any(map(has_loss, audit.groups))


def no_gain_matters(audit: Audit) -> bool:
    """Whether every group's gain is shown to be under `epsilon`. That is not said of a hidden group, or one to come."""
    epsilon = audit.options.epsilon
    has_all = len(audit.groups) >= (audit.options.num_groups or 0)
    return bool(epsilon and has_all and all(group.high < epsilon for group in audit.groups))


def can_be_planned(audit: Audit) -> bool:
    """Whether a plan can say how many rows it would take."""
    measured = audit.options.measured
    return (measured.metric.is_mean or measured.needs_all_rows) and not (
        audit.options.refits or audit.options.labels
    )


def audit_finding(audit: Audit) -> str:
    verdict = audit.verdict.replace("_", " ")
    return f"{verdict}, loss shown" if shows_loss(audit) else verdict


def is_undefined(group: GroupResult) -> bool:
    return math.isnan(group.bop) and not group.hidden


def rests_on_joint_test(group: GroupResult, margin: float) -> bool:
    """Whether the group's verdict comes from γ's lower bound, and not from its own wider interval."""
    if group.verdict == "benefits":
        return group.low <= 0
    return group.verdict == "not_harmed" and group.low < -margin


def finding(group: GroupResult) -> str:
    if not has_loss(group):
        return group.verdict.replace("_", " ")
    return "loses, within margin" if group.verdict == "not_harmed" else "loses, maybe beyond margin"


def gain_of(group: GroupResult) -> float:
    """Its BoP for a reader, which is 0 where it is only rounding."""
    return 0.0 if abs(group.bop) <= _ROUNDING * _size_of_figures(group) else group.bop


def _size_of_figures(group: GroupResult) -> float:
    return max(abs(group.generic), abs(group.personalized))


def ranks(values: Sequence[float], sizes: Sequence[float]) -> list[int]:
    """From 0 for the least value. Values that differ only by the rounding of figures of these sizes share a rank."""
    if len(values) < 2:
        return [0] * len(values)
    order = np.argsort(values)
    ordered = np.take(values, order)
    noise = _ROUNDING * np.nan_to_num(np.take(sizes, order), posinf=0)
    is_step = ordered[1:] > ordered[:-1] + np.maximum(noise[1:], noise[:-1])
    found = np.zeros(len(order), int)
    found[order[1:]] = np.cumsum(is_step)
    return found.tolist()


def worst_first(groups: Iterable[GroupResult], most: int) -> list[GroupResult]:
    """Those shown to lose, by the size of the loss that is shown, and then the others by their estimates.

    Groups that tie keep their order, so that every way of summing the same rows names the same groups.
    """
    groups = list(groups)

    def loses(group: GroupResult) -> bool:
        return group.verdict == "harmed" or group.high < 0

    def figure(group: GroupResult) -> float:
        if loses(group):
            return -math.inf if group.hidden else group.high
        return math.inf if math.isnan(group.bop) else group.bop

    by_figure = ranks(list(map(figure, groups)), list(map(_size_of_figures, groups)))

    def place(index: int) -> tuple[bool, int, int]:
        group = groups[index]
        return not loses(group), FROM_WORST.index(group.verdict), by_figure[index]

    return [groups[index] for index in sorted(range(len(groups)), key=place)[:most]]


def groups_to_show(audit: Audit, most: int = 1_000) -> Sequence[GroupResult]:
    """All groups in their order, or the worst first if they are too many or come from a search."""
    is_in_order = len(audit.groups) <= most and audit.options.depth is None
    return audit.groups if is_in_order else worst_first(audit.groups, most)


def figure_cells(group: GroupResult) -> list[str]:
    """Its rows, each model's figure, the benefit and its two bounds."""
    if group.hidden:
        return ["hidden", "-", "-", "-", "-", "-"]
    absent = "undefined" if is_undefined(group) else "-"
    figures = [absent if math.isnan(x) else number(x) for x in (group.generic, group.personalized)]
    benefits = [number(value, signed=True) for value in (gain_of(group), group.low, group.high)]
    if is_undefined(group):
        benefits = ["-", "-", "-"]
    return [f"{group.n:,}", *figures, *benefits]


def p_value(group: GroupResult) -> str:
    """Rounded down, so that one below alpha reads so."""
    if math.isnan(group.bop) or group.guarantee == "none":
        return "-"
    return "<0.001" if group.p_value < 0.001 else f"{math.floor(1000 * group.p_value) / 1000:.3f}"
