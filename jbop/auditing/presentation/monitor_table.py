"""A monitor as a sentence and a table, for a terminal or a notebook."""

import math

from jbop.auditing.presentation.text import (
    counted,
    group_name,
    html_table,
    number,
    printable,
    text_table,
    wrapped,
)
from jbop.auditing.results.monitor import MonitorState

_MOST_NAMED, _MOST_SHOWN = 5, 250
HEADER = ("group", "rows", "gain so far", "gain in last batch", "evidence", "alarm")


def monitor_sentence(state: MonitorState) -> str:
    settings, alarms = state.settings, state.alarms
    if not state.batches:
        return "No batch has been seen yet."
    amount = f", by more than {settings.margin:g}," if settings.margin else ""
    worse = (
        f"a worse {settings.measured().title}{amount} from the personalized model than from the generic one"
    )
    if not alarms:
        batches = "1 batch" if len(state.batches) == 1 else f"{len(state.batches):,} batches"
        return f"No alarm after {batches}: no group has been shown to get {worse}. That does not rule out a harm."
    named = [f"{group_name(alarm.key)}, raised by {printable(alarm.label)}" for alarm in alarms[:_MOST_NAMED]]
    more = f"; and {len(alarms) - len(named):,} more" * (len(alarms) > len(named))
    who = "that group" if len(alarms) == 1 else "each of these groups"
    return f"Alarm for {'; '.join(named)}{more}. At some time up to then, {who} got {worse}."


def groups_by_urgency(state: MonitorState, most: int = _MOST_SHOWN) -> list[int]:
    """Those with an alarm first, then by their evidence."""
    alarmed = {frozenset(alarm.key.items()) for alarm in state.alarms}

    def urgency(group: int) -> tuple[bool, float]:
        return frozenset(state.keys[group].items()) in alarmed, state.batches[-1].log_evidence[group]

    return sorted(range(len(state.keys)), key=urgency, reverse=True)[:most]


def table_rows(state: MonitorState, groups: list[int]) -> list[list[str]]:
    raised_by, rows = {frozenset(alarm.key.items()): alarm.label for alarm in state.alarms}, []
    for group in groups:
        _, units, gains, evidence = zip(*state.history(group), strict=True)
        total = sum(count * (gain or 0) for count, gain in zip(units, gains, strict=True))
        so_far, latest = (
            number(x, signed=True) for x in (total / sum(units) if any(units) else None, gains[-1])
        )
        label = printable(raised_by.get(frozenset(state.keys[group].items()), "none"))
        rows.append(
            [group_name(state.keys[group]), f"{sum(units):,}", so_far, latest, _evidence(evidence[-1]), label]
        )
    return rows


def footer(state: MonitorState, shown: int) -> list[str]:
    settings, metric = state.settings, state.settings.measured()
    used, dropped = (sum(getattr(batch, name) for batch in state.batches) for name in ("rows", "dropped"))
    loss = f"loses more than {settings.margin:g}" if settings.margin else "loses"
    lines = [
        f"A gain is positive when the personalized model has the better {metric.title}. Evidence grows while a group "
        f"{loss}, and the alarm comes when it reaches {state.alarm_level:,.4g}.",
        f"If no group {loss} in any batch, the chance of ever raising an alarm is at most {100 * settings.alpha:.3g}%. "
        "That is proven for independent rows that each occur in one batch only.",
        f"Seen: {len(state.keys):,} of the {counted(settings.num_groups, 'group')} declared. "
        f"Rows: {used:,} used, {dropped:,} dropped.",
    ]
    if metric.undefined_when:
        lines.append(f"The table counts only the rows that {metric.title} uses.")
    if shown < len(state.keys):
        lines.append(f"Shown: the {shown:,} groups with the most evidence; the saved state has all.")
    return lines


def as_text(state: MonitorState) -> str:
    if not state.batches:
        return monitor_sentence(state)
    rows = table_rows(state, groups_by_urgency(state))
    below = "\n".join(map(wrapped, footer(state, len(rows))))
    return f"{wrapped(monitor_sentence(state))}\n\n{text_table(HEADER, rows, text_columns=(0, 5))}\n\n{below}"


def as_html(state: MonitorState) -> str:
    rows = table_rows(state, groups_by_urgency(state))
    return html_table(
        HEADER, rows, text_columns=(0, 5), above=[monitor_sentence(state)], below=footer(state, len(rows))
    )


def _evidence(log_evidence: float) -> str:
    if log_evidence > math.log(1e6):
        return "over 1,000,000"
    return (
        "under 0.01"
        if log_evidence < math.log(0.01)
        else f"{math.floor(100 * math.exp(log_evidence)) / 100:,.2f}"
    )
