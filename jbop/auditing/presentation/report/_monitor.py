"""The report of a monitor, with each group's gain and evidence over time."""

import math
from dataclasses import dataclass

from jbop.auditing.json_records import to_plain
from jbop.auditing.presentation import monitor_table
from jbop.auditing.presentation.forest import Scale
from jbop.auditing.presentation.report._frame import page_record, render_page
from jbop.auditing.presentation.text import group_name, printable
from jbop.auditing.results.monitor import MonitorState, monitor_to_dict

_MOST_PLOTTED = 24


@dataclass(frozen=True)
class TimePlot:
    """Positions are SVG percentages: `points` along the batches, and `lines` across with their names and styles."""

    title: str
    points: list[tuple[str, str]]
    lines: list[tuple[str, str, str]]


def monitor_report(state: MonitorState, title: str | None = None) -> str:
    groups = monitor_table.groups_by_urgency(state)
    alarm_of = {frozenset(alarm.key.items()): alarm.batch for alarm in state.alarms}
    panels = []
    for group in groups[:_MOST_PLOTTED]:
        key = state.keys[group]
        alarm = alarm_of.get(frozenset(key.items()))
        panels.append((group_name(key), alarm and _across(state, alarm), _plots(state, group)))
    settings = to_plain(state.settings) | {"threshold": state.settings.measured().threshold}
    headline = "At least one group is harmed" if state.alarms else "No alarm"
    return render_page(
        "monitor.html",
        title=title or "Has the personalized model begun to harm a group?",
        headline=headline,
        tone="harmed" if state.alarms else "undecided",
        summary=monitor_table.monitor_sentence(state),
        record=page_record({name: x for name, x in settings.items() if x != {}}, monitor_to_dict(state)),
        header=monitor_table.HEADER,
        rows=monitor_table.table_rows(state, groups),
        notes=monitor_table.footer(state, len(groups)),
        panels=panels,
        ends=[printable(batch.label) for batch in state.batches[:1] + state.batches[1:][-1:]],
    )


def _plots(state: MonitorState, group: int) -> list[TimePlot]:
    history, margin, level = state.history(group), state.settings.margin, math.log(state.alarm_level)
    gains = [(number, gain) for number, _, gain, _ in history if gain is not None]
    reach = [0, -margin, *(gain for _, gain in gains)]
    padding = 0.1 * (max(reach) - min(reach)) or 1.0
    # The axes are mirrored, since an SVG counts downwards.
    by_gain, by_evidence = Scale(-max(reach) - padding, padding - min(reach)), Scale(-2 * level, 2 * level)
    gain_lines = [
        (by_gain.percent(tick), f"{0 - tick:.3g}", "grid" if tick else "zero") for tick in by_gain.ticks()
    ]
    gain_lines += [(by_gain.percent(margin), "", "margin")] * bool(margin)
    evidence_lines = [
        (
            by_evidence.percent(-power * level),
            f"{state.alarm_level**power:,.3g}" if power < 1 else f"{state.alarm_level:,.0f}",
            style,
        )
        for power, style in ((-1, "grid"), (0, "zero"), (1, "margin"))
    ]
    return [
        TimePlot(
            "Gain in each batch",
            [(_across(state, k), by_gain.percent(-gain)) for k, gain in gains],
            gain_lines,
        ),
        TimePlot(
            "Evidence of harm",
            [(_across(state, k), by_evidence.percent(-e)) for k, _, _, e in history],
            evidence_lines,
        ),
    ]


def _across(state: MonitorState, number: int) -> str:
    return Scale(0.5, len(state.batches) + 0.5).percent(number)
