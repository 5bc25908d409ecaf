"""The report's answer to "what more data is needed?"."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.results.plan import GroupPlan, Plan
from jbop.auditing.views.findings import has_loss, shows_loss
from jbop.auditing.views.plan import plan_sentence
from jbop.auditing.views.text import counted, group_name, number
from jbop.auditing.views.wording import still_to_come


@dataclass(frozen=True)
class Needs:
    """Paragraphs, a table with a row for each group, and notes below it."""

    paragraphs: list[str]
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def data_needs(audit: Audit, shown: Sequence[GroupResult], planned: Plan | None) -> Needs:
    losing = list(filter(has_loss, audit.groups))
    opening = _what_is_open(audit, losing)
    if audit.verdict in ("all_benefit", "some_harmed") or shows_loss(audit):
        return Needs([opening])
    if planned is None:
        advice = (
            "To learn how many rows it would take, audit again with an epsilon: the least gain that matters."
        )
        return Needs([opening, advice])
    is_declared = audit.options.epsilon is not None
    origin = (
        "the gain that was declared to matter"
        if is_declared
        else "about the benefit seen in all rows together"
    )
    keys = {tuple(group.key.items()) for group in shown if not group.hidden}
    groups = [group for group in planned.groups if tuple(group.key.items()) in keys]
    notes = ["Detectable now is the true gain for which a group's rows would be enough today."]
    if any(group.rough for group in groups):
        notes.append("A rough figure rests on too few rows, or on too little variation in them.")
    reasons = Counter(group.reason for group in groups if group.reason)
    notes += [f"A dash, in {counted(count, 'group')}: {reason}." for reason, count in reasons.items()]
    cells = [_cells(group, audit.options.clustered) for group in groups]
    return Needs(
        [opening, f"{plan_sentence(planned)} The gain of {planned.epsilon:g} is {origin}."],
        list(cells[0]) if cells else [],
        [list(row.values()) for row in cells],
        [*notes, *planned.notes],
    )


def _what_is_open(audit: Audit, losing: list[GroupResult]) -> str:
    sentences = []
    if audit.verdict == "all_benefit":
        sentences.append("None for these groups: a gain is shown for each of them.")
    elif audit.verdict == "some_harmed":
        sentences.append(
            "None to reach a verdict: a harm is shown, and it is the model that would have to change."
        )
    elif shows_loss(audit):
        sentences.append(
            "A loss is shown, so it would take another model, not more rows, for every group to gain."
        )
    if unsized := sum(group.verdict == "undecided" for group in losing):
        sentences.append(
            f"More rows could tell whether the loss of {counted(unsized, 'group')} exceeds the margin."
        )
    if unsettled := sum(group.verdict not in ("benefits", "harmed") for group in audit.groups) - len(losing):
        sentences.append(
            f"A gain is not shown for {counted(unsettled, 'group')}; more rows could tell whether there is one."
        )
    if audit.too_small:
        sentences.append(f"A group needs {counted(audit.options.min_rows, 'row')} to be judged.")
    if audit.unobserved_count:
        sentences.append("A combination with no rows needs rows of its own, if the model is to serve it.")
    return " ".join([*sentences, still_to_come(audit)]).strip()


def _cells(group: GroupPlan, clustered: bool) -> dict[str, str]:
    def needed(count: int | None) -> str:
        return "–" if count is None else f"{count:,}" + " (rough)" * group.rough

    return {
        "Group": group_name(group.key),
        "Rows now": f"{group.n:,}",
        "Rows needed": needed(group.n_needed),
        **({"Clusters needed": needed(group.units_needed)} if clustered else {}),
        "Detectable now": "–" if group.detectable is None else number(group.detectable),
    }
