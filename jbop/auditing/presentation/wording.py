"""The verdict as one sentence for a reader who is no statistician."""

import math
from collections.abc import Sequence

from jbop.auditing.presentation.text import counted, group_name
from jbop.auditing.results.audit import AuditRecord, GroupResult

_MOST_NAMED = 3


def measure_name(audit: AuditRecord) -> str:
    return audit.options.measure or audit.options.measured.title.replace("error rate", "accuracy")


def confidence(audit: AuditRecord) -> str:
    return f"{100 * (1 - audit.options.alpha):.10g}%"


def rests_on_joint_test(group: GroupResult, margin: float) -> bool:
    """Whether the group's verdict comes from γ's lower bound, and not from its own wider interval."""
    if group.verdict == "benefits":
        return group.low <= 0
    return group.verdict == "not_harmed" and group.low < -margin


def verdict_sentence(audit: AuditRecord) -> str:
    clauses = [_what_is_shown(audit)]
    if audit.verdict == "undecided":
        clauses.append((audit.limits and audit.limits["shortfall"]) or _what_is_missing(audit))
    if audit.unobserved_count:
        clauses.append(
            f"this does not cover {counted(audit.unobserved_count, 'combination')} of labels with no rows"
        )
    return "; ".join(clauses) + "."


def _what_is_shown(audit: AuditRecord) -> str:
    total, margin, measure = len(audit.groups), audit.options.margin, measure_name(audit)
    sure = f"With {confidence(audit)} confidence"
    if audit.verdict == "all_benefit":
        who = {1: "the only group gains", 2: "both groups gain"}.get(total, f"all {total:,} groups gain")
        amount = (
            ""
            if math.isnan(audit.gamma.low)
            else f", by at least {_rounded_down(audit.gamma.low)} in {measure}"
        )
        return f"{sure}, {who} from personalization{amount}"
    if audit.verdict == "some_harmed":
        harmed = [group for group in audit.groups if group.verdict == "harmed"]
        amount = f" by more than {margin:g} in {measure}" if margin else ""
        return f"{sure}, personalization harms {len(harmed):,} of {counted(total, 'group')}{amount} ({_names(harmed)})"
    if audit.verdict == "none_harmed":
        unproven = [group for group in audit.groups if group.verdict != "benefits"]
        return (
            f"{sure}, personalization costs no group more than {margin:g} in {measure}, but a gain is not shown "
            f"for {len(unproven):,} of {counted(total, 'group')} ({_names(unproven)})"
        )
    undecided = [group for group in audit.groups if group.verdict == "undecided"]
    gaining = sum(group.verdict == "benefits" for group in audit.groups)
    harm = f"harm beyond {margin:g}" if margin else "harm"
    return (
        f"These data cannot tell whether every group gains from personalization: a gain is shown for "
        f"{f'{gaining:,}' if gaining else 'none'} of {counted(total, 'group')}, and {harm} is neither shown nor ruled "
        f"out for {len(undecided):,} ({_names(undecided)})"
    )


def _what_is_missing(audit: AuditRecord) -> str:
    unbounded = sum(group.guarantee == "none" for group in audit.groups)
    units = "clusters" if audit.options.clustered else "rows"
    if unbounded:
        return f"{counted(unbounded, 'group')} cannot be judged at all, for want of {units} or of variation in them"
    return f"it would take more {units} from {'that group' if len(audit.groups) == 1 else 'those groups'} to decide"


def _names(groups: Sequence[GroupResult]) -> str:
    """The groups that stand most in the way come first."""
    ordered = sorted(groups, key=lambda group: -math.inf if group.hidden else group.low)
    names = [group_name(group.key) for group in ordered[:_MOST_NAMED]]
    return ", ".join(names) + (f" and {len(groups) - len(names):,} more" if len(groups) > len(names) else "")


def _rounded_down(bound: float) -> str:
    """Three digits of a lower bound, without overstating it."""
    unit = 10.0 ** (math.floor(math.log10(bound)) - 2)
    return f"{math.floor(bound / unit) * unit:.3g}"
