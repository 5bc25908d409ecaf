"""What a reader can do about an undecided verdict."""

from collections.abc import Sequence

from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.views.findings import can_be_planned, has_loss, is_undefined, no_gain_matters, shows_loss
from jbop.auditing.views.text import plain


def next_step(undecided: Sequence[Audit]) -> str:
    """For an undecided audit, or for those of one gate. It is empty only if there are none."""
    if not undecided:
        return ""
    groups = [group for audit in undecided for group in _open_groups(audit)]
    if not groups:
        return "Next step: audit again once every declared group has rows."
    options = undecided[0].options
    units = "clusters" if options.clustered else "rows"
    if all(map(has_loss, groups)):
        return (
            f"Next step: collect more {units} where a loss is shown, to learn whether it exceeds the margin."
        )

    if options.horizon is not None and any(map(is_undefined, groups)):
        return "Next step: follow the groups without a figure for longer, join them to others, or move the horizon."

    has_margin = any(audit.options.margin for audit in undecided)
    if not has_margin and all(group.bop == group.std == 0 for group in groups):
        return "Next step: the models do equally well on every undecided row, so if that is enough, set a margin."
    if not has_margin and all(map(no_gain_matters, undecided)):
        return "Next step: keep the present model, or set a margin if a small loss is tolerable."
    if not has_margin and options.epsilon and all(group.high < options.epsilon for group in groups):
        return (
            f"Next step: no undecided group gains as much as {plain(options.epsilon)}, so keep the present model "
            "there, or set a margin if a small loss is tolerable."
        )
    return f"Next step: {_more_data(undecided, units)}.{'' if has_margin else _or_a_margin(undecided)}"


def _open_groups(audit: Audit) -> list[GroupResult]:
    return [group for group in audit.groups if group.verdict == "undecided"]


def _more_data(undecided: Sequence[Audit], units: str) -> str:
    first = undecided[0]
    if first.options.refits:
        return f"add refits, or collect more {units} from the undecided groups"
    if first.options.labels != first.options.informative:
        return "label more of the rows on which the models differ, by choosing again with a larger budget"
    step = f"collect more {units} from the undecided groups"
    # The rows that would show a gain in every group are beside the point once a loss is shown.
    if any(map(shows_loss, undecided)):
        return step
    if len(undecided) == 1 and first.limits and first.limits["shortfall"]:
        return first.limits["shortfall"]
    if all(map(can_be_planned, undecided)):
        return f"{step}; jbop.plan says how many"
    return step


def _or_a_margin(undecided: Sequence[Audit]) -> str:
    if any(map(shows_loss, undecided)):
        return ""
    return " If a small loss is tolerable, a margin may settle it sooner."
