"""A plan as a sentence and a table, for a terminal or a notebook."""

import math
from collections import Counter

from jbop.auditing.presentation.text import counted, html_table, label_text, number, text_table, wrapped
from jbop.auditing.results.plan import PlanRecord

_MOST_GROUPS_SHOWN = 250


def plan_sentence(plan: PlanRecord) -> str:
    """The plan in one plain sentence."""
    planned = [group for group in plan.groups if group.n_needed is not None]
    if not planned:
        return f"No plan can be made for a gain of {plan.epsilon:g}; for the first group, {plan.groups[0].reason}."
    total = sum(group.n_needed or 0 for group in planned)
    more = [group.n_more for group in planned if group.n_more]
    sentence = (
        f"If every group truly gains {plan.epsilon:g}, an audit needs {counted(total, 'row')} for a chance of "
        f"{100 * plan.power:.10g}% to show it"
    )
    if planned[0].n is not None and more:
        short = f"{len(more):,} of {counted(len(plan.groups), 'group')}"
        sentence += f"; today {short} would be short, by {counted(sum(more), 'row')} in all"
    elif planned[0].n is not None:
        sentence += f"; every {'' if len(planned) == len(plan.groups) else 'planned '}group has enough today"
    if len(planned) < len(plan.groups):
        sentence += f"; this leaves out {counted(len(plan.groups) - len(planned), 'group')} with no plan"
    return sentence + "."


def as_text(plan: PlanRecord) -> str:
    header, rows, text_columns = _table(plan)
    below = "\n".join(map(wrapped, _footer(plan)))
    return (
        f"{wrapped(plan_sentence(plan))}\n\n{text_table(header, rows, text_columns=text_columns)}\n\n{below}"
    )


def as_html(plan: PlanRecord) -> str:
    header, rows, text_columns = _table(plan)
    return html_table(
        header, rows, text_columns=text_columns, above=[plan_sentence(plan)], below=_footer(plan)
    )


def _has_sizes(plan: PlanRecord) -> bool:
    return plan.settings["pilot"] or plan.groups[0].n is not None


def _table(plan: PlanRecord) -> tuple[list[str], list[list[str]], range]:
    fields = (
        {"n": "n", "needed": "n_needed", "more": "n_more"} if _has_sizes(plan) else {"needed": "n_needed"}
    )
    if plan.settings["clustered"]:
        fields["clusters needed"] = "units_needed"
    if _has_sizes(plan):
        fields["detectable"] = "detectable"
    if any(group.rough for group in plan.groups):
        fields["rough"] = "rough"
    groups = list(plan.groups)
    if len(groups) > _MOST_GROUPS_SHOWN:
        groups.sort(key=lambda group: -(group.n_more or 0))
    rows = [
        [*map(label_text, group.key.values()), *(_cell(getattr(group, name)) for name in fields.values())]
        for group in groups[:_MOST_GROUPS_SHOWN]
    ]
    columns = list(plan.groups[0].key)
    return [*columns, *fields], rows, range(len(columns))


def _footer(plan: PlanRecord) -> list[str]:
    lines = ["Detectable is the true gain for which a group's n rows would be enough."] * _has_sizes(plan)
    if len(plan.groups) > _MOST_GROUPS_SHOWN:
        lines.append(
            f"Shown: the {_MOST_GROUPS_SHOWN} of {len(plan.groups):,} groups that lack most; the JSON has all."
        )
    if any(group.rough for group in plan.groups):
        lines.append("Rough: the pilot has too few rows of this group, or too little variation in them.")
    with_dash = (
        group for group in plan.groups if group.reason and (_has_sizes(plan) or group.n_needed is None)
    )
    for reason, count in Counter(group.reason for group in with_dash).items():
        lines.append(f"A dash, in {counted(count, 'group')}: {reason}.")
    if plan.least_error is not None:
        lines.append(least_error_sentence(plan.least_error, plan.epsilon, plan.family))
    if plan.max_attributes_any_test is not None:
        supported = (
            "are too few for this audit even as one group"
            if plan.max_attributes is None
            else f"support {counted(plan.max_attributes, 'binary attribute')} in this audit"
        )
        lines.append(
            f"Split evenly, today's rows {supported}; with more than "
            f"{counted(plan.max_attributes_any_test, 'attribute')}, every such test has an error over 0.5."
        )
    return [*lines, *plan.notes]


def _cell(value: float | None) -> str:
    if isinstance(value, bool):
        return "yes" * value
    return f"{value:,}" if isinstance(value, int) else number(value)


def least_error_sentence(error: float, epsilon: float, family: str) -> str:
    benefits = "benefits of -1, 0 or 1" if family == "Ternary" else "Gaussian benefits"
    # Not "a gain of ε from none": for ternary benefits that is an easier question, and the bound would not hold.
    task = f"telling no effect in any group from a loss of {epsilon:g} in one ({benefits})"
    if error < 0.01:
        return f"At today's sizes, the floor on any test's error in {task} is under 0.01."
    return (
        f"At today's sizes, any test's type I plus type II error in {task} is at least "
        f"{math.floor(100 * error) / 100:.2f}, where 1 is a coin flip."
    )
