"""The report's answer to "what more data is needed?"."""

from dataclasses import dataclass, field

import jbop
from jbop.auditing._labels import Label
from jbop.auditing._result import Audit, GroupResult
from jbop.auditing._text import counted, number

_POWER = 0.8


@dataclass(frozen=True)
class Needs:
    paragraphs: list[str]
    header: tuple[str, ...] = ("Rows now", "Rows needed", "Gain detectable now")
    rows: list[tuple[dict[str, Label], list[str]]] = field(default_factory=list)


def data_needs(audit: Audit, groups: list[GroupResult]) -> Needs:
    """The plan for those of `groups` whose gain is neither shown nor refuted."""
    unsettled = sum(group.verdict not in ("benefits", "harmed") for group in audit.groups)
    paragraphs = [
        f"Whether there is a gain is still open for {unsettled:,} of {counted(len(audit.groups), 'group')}."
        if unsettled
        else "None for the groups above: these data settle the question for each of them."
    ]
    if audit.unobserved_count:
        paragraphs[0] += " Any combination with no rows that the model will serve needs rows of its own."
    if not unsettled:
        return Needs(paragraphs)
    epsilon, origin = audit.settings["epsilon"], "the gain that was declared to matter"
    if epsilon is None and audit.overall.bop > 0:
        epsilon, origin = float(f"{audit.overall.bop:.2g}"), "about the benefit seen in all rows together"
    if epsilon is None:
        return Needs(
            [
                *paragraphs,
                "To learn how many rows it would take, audit again with an epsilon: the least gain that matters.",
            ]
        )
    planned = jbop.plan(audit, epsilon=epsilon, power=_POWER).to_dict()["groups"]
    wanted = {tuple(group.key.values()) for group in groups if group.verdict not in ("benefits", "harmed")}
    rows = [
        (group["key"], [_count(group["n"]), _count(group["n_needed"]), number(group["detectable"])])
        for group in planned
        if tuple(group["key"].values()) in wanted
    ]
    paragraphs.append(
        f"Suppose that every group truly gains {epsilon:g}, which is {origin}. With the rows needed below in every "
        f"group, a new audit would show that {_POWER:.0%} of the time. The last column is the true gain that "
        "today's rows would be enough for."
    )
    return Needs(paragraphs, rows=rows)


def _count(rows: int | None) -> str:
    return "-" if rows is None else f"{rows:,}"
