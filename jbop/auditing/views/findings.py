"""What is shown about each group, and which groups matter most."""

import heapq
import math
from collections.abc import Iterable, Sequence

from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.views.text import number

FROM_WORST = ("harmed", "undecided", "not_harmed", "benefits")


def has_loss(group: GroupResult) -> bool:
    """Whether a loss is shown that is not shown to exceed the margin. The verdict's code does not say so."""
    return group.high < 0 and group.verdict != "harmed"


def shows_loss(audit: Audit) -> bool:
    """Whether a group, or all rows together, are shown to lose although the verdict's code does not say so."""
    return audit.verdict != "some_harmed" and (audit.overall.high < 0 or any(map(has_loss, audit.groups)))


def only_all_rows_lose(audit: Audit) -> bool:
    return shows_loss(audit) and not any(map(has_loss, audit.groups))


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


def worst_first(groups: Iterable[GroupResult], most: int) -> list[GroupResult]:
    """Those shown to lose, by the size of the loss that is shown, and then the others by their estimates."""

    def place(group: GroupResult) -> tuple[bool, int, float]:
        rank = FROM_WORST.index(group.verdict)
        if group.verdict == "harmed" or group.high < 0:
            return False, rank, -math.inf if group.hidden else group.high
        return True, rank, math.inf if math.isnan(group.bop) else group.bop

    return heapq.nsmallest(most, groups, key=place)


def groups_to_show(audit: Audit, most: int = 1_000) -> Sequence[GroupResult]:
    """All groups in their order, or the worst first if they are too many or come from a search."""
    is_in_order = len(audit.groups) <= most and audit.options.depth is None
    return audit.groups if is_in_order else worst_first(audit.groups, most)


def figure_cells(group: GroupResult) -> list[str]:
    """Its rows, each model's figure, the benefit and its two bounds."""
    if group.hidden:
        return ["hidden", "-", "-", "-", "-", "-"]
    figures = ["undefined" if math.isnan(x) else number(x) for x in (group.generic, group.personalized)]
    benefits = [number(value, signed=True) for value in (group.bop, group.low, group.high)]
    if is_undefined(group):
        benefits = ["-", "-", "-"]
    return [f"{group.n:,}", *figures, *benefits]


def p_value(group: GroupResult) -> str:
    """Rounded down, so that one below alpha reads so."""
    if math.isnan(group.bop) or group.guarantee == "none":
        return "-"
    return "<0.001" if group.p_value < 0.001 else f"{math.floor(1000 * group.p_value) / 1000:.3f}"
