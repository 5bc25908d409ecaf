"""How a plan reads, and what the planner adds to an audit."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from jbop.auditing.inference.options import Inference
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.plan import GroupPlan, Plan, overlap
from jbop.auditing.views.frames import Columns, fields_of, group_table
from jbop.auditing.views.metric_words import words_of
from jbop.auditing.views.text import counted, group_names, label_text, number, plain, share_of
from jbop.auditing.views.view import Table, View

_MOST_GROUPS_SHOWN = 250
_MOST_NAMED = 3
_STATUSES = {
    "open": "open",
    "too_small_to_matter": "gain too small to matter",
    "ruled_out": "plan does not fit",
}


def plan_summary(plan: Plan, pilot: str = "The pilot") -> str:
    """What the pilot has settled, and then what the other groups need. `pilot` opens a sentence."""
    return " ".join([*_what_is_settled(plan, pilot), *_what_is_asked(plan)])


def _what_is_settled(plan: Plan, pilot: str) -> Iterator[str]:
    total = len(plan.groups)
    epsilon = plain(plan.epsilon)
    margin = plain(plan.margin)
    harmed = [group for group in plan.groups if group.verdict == "harmed"]
    if harmed:
        loss = f"a loss of more than {margin}" if plan.margin else "a loss"
        yield f"{pilot} shows {loss} for {_some_of(harmed, total)}, which calls for another model, not more rows."
    if passing := [group for group in plan.groups if group.verdict in ("benefits", "not_harmed")]:
        shown = f"rules out a loss of more than {margin}" if plan.margin else "shows a gain"
        sentence = f"{pilot} already {shown} for {share_of(len(passing), total)}"
        gains = [group.greatest_gain for group in passing if group.greatest_gain is not None]
        if not plan.margin and (lesser := sum(gain < plan.epsilon for gain in gains)):
            which = "" if lesser == len(passing) else f" for {lesser:,} of them"
            sentence += f", but{which} it is under {epsilon}"
        yield f"{sentence}."

    misfits = [group for group in plan.groups if group.status == "ruled_out"]
    too_small = [group for group in plan.groups if group.status == "too_small_to_matter"]
    if misfits and plan.epsilon:
        yield (
            f"{pilot} rules out a gain of {epsilon} for {_some_of(misfits, total)}, so this plan does not fit "
            "there; plan for an epsilon of 0."
        )
    elif misfits:
        yield (
            f"{pilot} shows a loss for {_some_of(misfits, total)}, which may exceed the margin. A plan that "
            "supposes no loss does not fit there; it would take another model, or more rows than it gives."
        )
    elif too_small:
        yield (
            f"{pilot} rules out a gain of {epsilon} for {_some_of(too_small, total)}, so any gain there is too "
            "small to matter."
        )


def _what_is_asked(plan: Plan) -> Iterator[str]:
    still_open = [group for group in plan.groups if group.status == "open"]
    planned = [group for group in still_open if group.n_more is not None]
    is_all = len(still_open) == len(plan.groups)
    if not still_open:
        if not any(group.status == "ruled_out" for group in plan.groups):
            yield "No group is left open, so more rows are not worth collecting."
        return
    if not planned:
        subject = "" if len({group.reason for group in still_open}) == 1 else "for the first group, "
        scope = "" if is_all else f" in the {counted(len(still_open), 'group')} left open"
        yield f"No plan can be made for a gain of {plain(plan.epsilon)}{scope}: {subject}{still_open[0].reason}."
        return

    which = "group" if is_all else "open group"
    gain = plain(plan.epsilon)
    truth = f"every {which} truly gains {gain}" if plan.epsilon else f"no {which} truly gains or loses"
    aim = f"no {which} loses more than {plain(plan.margin)}" if plan.margin else "they all gain"
    if not _has_sizes(plan):
        need = f"{counted(sum(group.n_more or 0 for group in planned), 'row')} in all"
    else:
        need = _more_rows(plan.groups) if any(group.n_more for group in planned) else "no more rows"
    sentence = (
        f"If {truth}, then for a chance of {100 * plan.power:.10g}% to show that {aim}, an audit needs {need}"
    )
    if unplanned := len(still_open) - len(planned):
        sentence += f"; this leaves out {counted(unplanned, 'group')} with no plan"
    yield f"{sentence}."


def shortfall_clause(groups: Sequence[GroupPlan], epsilon: float, power: float) -> str | None:
    """What an undecided audit lacks, if rows are what it lacks."""
    if not any(group.n_more for group in groups):
        return None
    unplanned = sum(group.n_more is None for group in groups)
    rest = f", besides {counted(unplanned, 'group')} whose need is unknown" if unplanned else ""
    aim = f"to show a true gain of {plain(epsilon)} in every open group {power:.0%} of the time"
    return f"{aim}, it would take about {_more_rows(groups)}{rest}"


def _some_of(groups: Sequence[GroupPlan], total: int) -> str:
    keys = [group.key for group in groups[:_MOST_NAMED]]
    return f"{share_of(len(groups), total)} ({group_names(keys, len(groups))})"


def _more_rows(groups: Sequence[GroupPlan]) -> str:
    more = [group.n_more for group in groups if group.n_more]
    if len(more) > 1 and overlap(group.key for group in groups):
        others = counted(len(more) - 1, "other")
        return f"{counted(max(more), 'more row')} from one group, and up to as many from {others}"
    rows = counted(sum(more), "more row")
    if len(more) < len(groups):
        return f"{rows} from {len(more):,} of the {len(groups):,} groups"
    return f"{rows} in all" if len(more) > 1 else rows


def status_of(group: GroupPlan) -> str:
    if group.status == "decided":
        return f"decided: {group.verdict.replace('_', ' ')}"
    return _STATUSES[group.status]


def _has_sizes(plan: Plan) -> bool:
    return plan.settings["pilot"] or plan.groups[0].n is not None


def _table(plan: Plan) -> Table:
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
    columns = list(dict.fromkeys(name for group in plan.groups for name in group.key))
    words = [*columns, "status"] if plan.settings["pilot"] else columns

    def row(group: GroupPlan) -> list[str]:
        cells = [label_text(group.key[name]) if name in group.key else "(any)" for name in columns]
        if plan.settings["pilot"]:
            cells.append(status_of(group))
        return cells + [_cell(getattr(group, name)) for name in fields.values()]

    rows = list(map(row, groups[:_MOST_GROUPS_SHOWN]))
    return Table([*words, *fields], rows, text_columns=range(len(words)))


def _notes(plan: Plan) -> list[str]:
    lines = []
    if any(group.status != "open" for group in plan.groups):
        lines.append(
            "Needed is a group's size in a new audit of all groups. Only an open group is asked for more."
        )
    if _has_sizes(plan):
        lines.append("Detectable is the least true gain for which a group's n rows would be enough.")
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
    return [*lines, *plan.notes]


def _cell(value: float | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:,}" if isinstance(value, int) else number(value)


def limits_sentences(epsilon: float, passed: bool, error: float | None, family: str, reason: str) -> str:
    """The `summary` in the `limits` of an audit with an `epsilon`."""
    outcome, place = ("passes", "at least") if passed else ("fails", "not at least")
    test = (
        f"The threshold test {outcome}: the least gain seen in a group is {place} {plain(epsilon)}. "
        "That test ignores chance, so the verdict does not use it."
    )
    if error is None:
        return f"{test} How well any test could do is not known: {reason}."
    return f"{test} {_least_error_sentence(error, epsilon, family)}"


def _least_error_sentence(error: float, gap: float, family: str) -> str:
    # Not "a gain of ε from none": for ternary benefits that is an easier question, and the bound would not hold.
    task = f"Suppose that either no group gains or loses, or one group loses {plain(gap)}."
    if error < 0.02:
        return f"{task} Today's rows may be enough for a good test to tell which."
    shape = ", if the benefits follow a normal curve" if family == "Gaussian" else ""
    return (
        f"{task} With today's rows, any test picks the wrong one at least {math.floor(50 * error)}% of the time"
        f" on average over the two{shape}; tossing a coin gives 50%."
    )


def assumptions_of(audit: Audit | None, inference: Inference, *, is_ternary: bool) -> tuple[str, ...]:
    """A plan's notes."""
    if is_ternary:
        source = "as assumed" if audit is None else "as in the pilot"
        shape = (
            f"The models are taken to disagree as often {source}, and at least as often as the gain requires."
        )
    elif audit is None:
        shape = "The benefits are taken to follow a normal curve; skewed or heavy-tailed ones need a pilot."
    else:
        shape = "The benefits are taken to keep the pilot's spread and shape."
    if audit is None:
        return (shape,)
    return (f"{shape} The sizes allow for the noise of the pilot.", *_pilot_notes(audit, inference))


def _pilot_notes(audit: Audit, inference: Inference) -> Iterator[str]:
    settings = audit.options
    if settings.has_design or words_of(settings.measured).undefined_when:
        mix = "cluster sizes" if settings.clustered else "weights" if settings.weighted else "share of events"
        yield f"New rows are taken to have the pilot's {mix}."
    if inference.method.allows_looks:
        yield "The pilot's rows count, and you may stop as soon as the verdict is clear, which is often sooner."
    else:
        yield "The sizes are for a new audit: adding rows and auditing again until it passes raises the error rate."
    if overlap(group.key for group in audit.groups):
        yield "The groups overlap, so one new row can count for several of them."
    if settings.out_of_fold:
        yield "The sizes allow for wider out-of-fold intervals, but not for models that change with more rows."
    if settings.comparisons > 1:
        yield "The sizes are for one candidate and one metric, at the gate's error rate. Plan each metric in turn."
    if settings.margin and not inference.margin:
        yield (
            f"This plan is to show a gain. To show only that no group loses more than {plain(settings.margin)}, plan "
            "for an epsilon of 0, or give the plan a margin of its own."
        )
    if (unseen := (settings.num_groups or 0) - len(audit.groups)) > 0:
        yield f"The audit also needs rows of {counted(unseen, 'declared group')} that the pilot lacks."
    if audit.unobserved_count:
        yield f"The plan does not cover {counted(audit.unobserved_count, 'combination')} of labels with no rows."
    if audit.too_small:
        yield f"The plan does not cover {counted(len(audit.too_small), 'group')} with too few rows to be audited."


def _columns(plan: Plan) -> Columns:
    names = ("n", "n_needed", "n_more", "units_needed", "detectable", "rough", "reason", "status")
    return group_table([group.key for group in plan.groups], fields_of(plan.groups, names))


VIEW = View(headline=lambda plan: [plan_summary(plan)], table=_table, notes=_notes, columns=_columns)
