"""How a plan reads, and what the planner adds to an audit."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.labels import Label
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.plan import Plan, overlap
from jbop.auditing.views.frames import Columns, fields_of, group_table
from jbop.auditing.views.metric_words import words_of
from jbop.auditing.views.text import counted, label_text, number
from jbop.auditing.views.view import Table, View

_MOST_GROUPS_SHOWN = 250


def plan_sentence(plan: Plan) -> str:
    """The plan in one plain sentence."""
    more = [group.n_more for group in plan.groups if group.n_more is not None]
    if not more:
        subject = "" if len({group.reason for group in plan.groups}) == 1 else "for the first group, "
        return f"No plan can be made for a gain of {plan.epsilon:g}: {subject}{plan.groups[0].reason}."
    truth = f"every group truly gains {plan.epsilon:g}" if plan.epsilon else "no group truly gains or loses"
    aim = f"no group loses more than {plan.margin:g}" if plan.margin else "they all gain"
    if not _has_sizes(plan):
        need = f"{counted(sum(more), 'row')} in all"
    else:
        need = _more_rows([group.key for group in plan.groups], more) if any(more) else "no more rows"
    sentence = (
        f"If {truth}, then for a chance of {100 * plan.power:.10g}% to show that {aim}, an audit needs {need}"
    )
    if unplanned := len(plan.groups) - len(more):
        sentence += f"; this leaves out {counted(unplanned, 'group')} with no plan"
    return f"{sentence}."


def shortfall_clause(
    keys: Sequence[dict[str, Label]], missing: list[float], epsilon: float, power: float
) -> str | None:
    """What an undecided audit lacks. `missing` holds each group's rows to collect, or NaN."""
    more = [int(rows) for rows in missing if not math.isnan(rows)]
    aim = f"to show a true gain of {epsilon:g} in every group {power:.0%} of the time"
    unplanned = len(keys) - len(more)
    if any(more):
        rest = f", besides {counted(unplanned, 'group')} whose need is unknown" if unplanned else ""
        return f"{aim}, it would take about {_more_rows(keys, more)}{rest}"
    return None if unplanned else f"there are enough rows {aim}, so some group may well gain less than that"


def _more_rows(keys: Sequence[dict[str, Label]], more: list[int]) -> str:
    short = sum(map(bool, more))
    if short > 1 and overlap(keys):
        return f"{counted(max(more), 'more row')} from one group, and up to as many from {counted(short - 1, 'other')}"
    rows = counted(sum(more), "more row")
    if short < len(keys):
        return f"{rows} from {short:,} of the {len(keys):,} groups"
    return f"{rows} in all" if short > 1 else rows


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
    rows = [
        [label_text(group.key[name]) if name in group.key else "(any)" for name in columns]
        + [_cell(getattr(group, name)) for name in fields.values()]
        for group in groups[:_MOST_GROUPS_SHOWN]
    ]
    return Table([*columns, *fields], rows, text_columns=range(len(columns)))


def _notes(plan: Plan) -> list[str]:
    lines = []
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
    if plan.least_error is not None:
        lines.append(_least_error_sentence(plan.least_error, plan.epsilon + plan.margin, plan.family))
    if plan.max_attributes_any_test is not None:
        supported = (
            "Even as one group, today's rows are too few for this audit."
            if plan.max_attributes is None
            else f"Split evenly, today's rows would be enough for {counted(plan.max_attributes, 'yes-or-no attribute')}"
            f" ({counted(2**plan.max_attributes, 'group')})."
        )
        most = counted(plan.max_attributes_any_test, "yes-or-no attribute")
        lines.append(f"{supported} With more than {most}, no test at all could reliably find that loss.")
    return [*lines, *plan.notes]


def _cell(value: float | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:,}" if isinstance(value, int) else number(value)


def limits_sentences(epsilon: float, passed: bool, error: float | None, family: str, reason: str) -> str:
    """What an audit with an `epsilon` prints under its table."""
    outcome, place = ("passes", "at least") if passed else ("fails", "not at least")
    test = (
        f"The threshold test {outcome}: the least gain seen in a group is {place} {epsilon:g}. "
        "That test ignores chance, so the verdict does not use it."
    )
    if error is None:
        return f"{test} How well any test could do is not known: {reason}."
    return f"{test} {_least_error_sentence(error, epsilon, family)}"


def _least_error_sentence(error: float, gap: float, family: str) -> str:
    # Not "a gain of ε from none": for ternary benefits that is an easier question, and the bound would not hold.
    task = f"Suppose that either no group gains or loses, or one group loses {gap:g}."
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
    return (shape,) if audit is None else (shape, *_pilot_notes(audit, inference))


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
            f"This plan is to show a gain. To show only that no group loses more than {settings.margin:g}, plan "
            "for an epsilon of 0, or give the plan a margin of its own."
        )
    if (unseen := (settings.num_groups or 0) - len(audit.groups)) > 0:
        yield f"The audit also needs rows of {counted(unseen, 'declared group')} that the pilot lacks."
    if audit.unobserved_count:
        yield f"The plan does not cover {counted(audit.unobserved_count, 'combination')} of labels with no rows."
    if audit.too_small:
        yield f"The plan does not cover {counted(len(audit.too_small), 'group')} with too few rows to be audited."


def _columns(plan: Plan) -> Columns:
    names = ("n", "n_needed", "n_more", "units_needed", "detectable", "rough", "reason")
    return group_table([group.key for group in plan.groups], fields_of(plan.groups, names))


VIEW = View(headline=lambda plan: [plan_sentence(plan)], table=_table, notes=_notes, columns=_columns)
