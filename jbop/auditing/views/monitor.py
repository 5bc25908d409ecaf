"""How a monitor reads: its alarms, and each group's gain and evidence over time."""

import math
from collections import Counter

from jbop.auditing.json_records import to_plain
from jbop.auditing.results.monitor import MonitorState, monitor_to_dict
from jbop.auditing.views.findings import ranks
from jbop.auditing.views.forest import Scale
from jbop.auditing.views.frames import Columns, group_table
from jbop.auditing.views.metric_words import words_of
from jbop.auditing.views.page import (
    Bullets,
    Grid,
    Heading,
    Page,
    Panel,
    Paragraph,
    Section,
    TimePlot,
    page_record,
)
from jbop.auditing.views.text import (
    counted,
    group_name,
    number,
    plain,
    printable,
)
from jbop.auditing.views.view import Table, View

_MOST_NAMED = 5
_MOST_SHOWN = 250
_MOST_PLOTTED = 24
_HEADER = ("group", "rows", "gain so far", "gain in last batch", "evidence", "alarm")


def _sentence(state: MonitorState) -> str:
    settings = state.settings
    alarms = state.alarms
    if not state.batches:
        return "No batch has been seen yet."
    amount = f", by more than {plain(settings.margin)}," if settings.margin else ""
    worse = f"a worse {words_of(settings.measured).title}{amount} from the personalized model than from the generic one"
    gaps = _gaps(state)
    if not alarms:
        batches = "1 batch" if len(state.batches) == 1 else f"{len(state.batches):,} batches"
        if gaps:
            return (
                f"{gaps} In the rows that were left of {batches}, no group has been shown to get {worse}. "
                "Next step: find out why values are missing."
            )
        return (
            f"No alarm after {batches}: no group has been shown to get {worse}. That does not rule out a harm. "
            "Next step: keep watching, or audit the rows to learn whether every group gains."
        )
    named = [f"{group_name(alarm.key)}, raised by {printable(alarm.label)}" for alarm in alarms[:_MOST_NAMED]]
    more = f"; and {len(alarms) - len(named):,} more" if len(alarms) > len(named) else ""
    who = "that group" if len(alarms) == 1 else "each of these groups"
    alarm = f"Alarm for {'; '.join(named)}{more}. At some time up to then, {who} got {worse}."
    return " ".join(filter(None, [alarm, _effect_at_alarm(state), gaps]))


def _gaps(state: MonitorState) -> str:
    """A model that predicts nothing for a whole group must not pass for harmless."""
    missed = Counter(tuple(key.items()) for batch in state.batches for key in batch.unwatched)
    if not missed:
        return ""
    named = [
        f"{group_name(dict(key))} in {count:,} of {len(state.batches):,} batches"
        for key, count in missed.most_common(_MOST_NAMED)
    ]
    if len(missed) > len(named):
        named.append(f"and {len(missed) - len(named):,} more")
    return f"Not watched, since all the group's rows were dropped: {'; '.join(named)}."


def _headline(state: MonitorState) -> str:
    if state.alarms:
        return "At least one group is harmed"
    return "Not every group was watched" if _gaps(state) else "No alarm"


def _groups_seen(state: MonitorState) -> str:
    declared = f"of the {counted(state.settings.num_groups, 'group')} declared"
    if state.batches and state.batches[-1].unwatched:
        return f"Not watched in the last batch: {len(state.batches[-1].unwatched):,} {declared}."
    return f"Seen: {len(state.keys):,} {declared}."


def _effect_at_alarm(state: MonitorState) -> str:
    """In the batch that raised the first alarm, since the gains of earlier ones may hide a harm that began late."""
    alarm = state.alarms[0]
    effect = words_of(state.settings.measured).effect
    gain = state.batches[alarm.batch - 1].bop[state.keys.index(alarm.key)]
    if effect is None or gain is None or not (count := effect.counted(gain)):
        return ""
    return f"In {printable(alarm.label)}, {group_name(alarm.key)} had {count}."


def _groups_by_urgency(state: MonitorState, most: int = _MOST_SHOWN) -> list[int]:
    """Those with an alarm first, then by their evidence."""
    alarmed = {frozenset(alarm.key.items()) for alarm in state.alarms}

    evidence = state.batches[-1].log_evidence if state.batches else []
    by_evidence = ranks(evidence, [max(abs(each), 1) for each in evidence])

    def urgency(group: int) -> tuple[bool, int]:
        return frozenset(state.keys[group].items()) in alarmed, by_evidence[group]

    return sorted(range(len(state.keys)), key=urgency, reverse=True)[:most]


def _table_rows(state: MonitorState, groups: list[int]) -> list[list[str]]:
    raised_by = {frozenset(alarm.key.items()): alarm.label for alarm in state.alarms}
    rows = []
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


def _notes(state: MonitorState) -> list[str]:
    settings = state.settings
    words = words_of(state.settings.measured)
    used, dropped = (sum(getattr(batch, name) for batch in state.batches) for name in ("rows", "dropped"))
    loss = f"loses more than {plain(settings.margin)}" if settings.margin else "loses"
    lines = [
        f"A gain is positive when the personalized model has the better {words.title}. Evidence grows while a group "
        f"{loss}, and the alarm comes when it reaches {plain(state.alarm_level, 4)}.",
        f"If no group {loss} in any batch, the chance of ever raising an alarm is at most "
        f"{plain(100 * settings.alpha, 3)}%. That is proven for independent rows that each occur in one batch only.",
        f"{_groups_seen(state)} Rows: {used:,} used, {dropped:,} dropped.",
    ]
    if words.undefined_when:
        lines.append(f"The table counts only the rows that {words.title} uses.")
    if len(state.keys) > _MOST_SHOWN:
        lines.append(f"Shown: the {_MOST_SHOWN:,} groups with the most evidence; the saved state has all.")
    return lines


def _evidence(log_evidence: float) -> str:
    if log_evidence > math.log(1e6):
        return "over 1,000,000"
    return (
        "under 0.01"
        if log_evidence < math.log(0.01)
        else f"{math.floor(100 * math.exp(log_evidence)) / 100:,.2f}"
    )


def _table(state: MonitorState) -> Table:
    return Table(_HEADER, _table_rows(state, _groups_by_urgency(state)), text_columns=(0, 5))


def _columns(state: MonitorState) -> Columns:
    cells = [(batch, group) for batch in state.batches for group in range(len(batch.units))]
    figures: Columns = {
        "n": [batch.units[group] for batch, group in cells],
        "bop": [batch.bop[group] for batch, group in cells],
        "log_evidence": [batch.log_evidence[group] for batch, group in cells],
    }
    leading = {"batch": [batch.label for batch, _ in cells]}
    return group_table([state.keys[group] for _, group in cells], figures, leading)


def _page(state: MonitorState, title: str | None) -> Page:
    sections = [*_groups_now(state), *_over_time(state)] if state.batches else []
    settings = to_plain(state.settings) | {"threshold": state.settings.measured.threshold}
    return Page(
        title=title or "Has the personalized model begun to harm a group?",
        headline=_headline(state),
        tone="harmed" if state.alarms else "undecided",
        summary=_sentence(state),
        findings=[],
        sections=[*sections, Heading("How to read this"), Bullets.of(_notes(state))],
        record=page_record({name: x for name, x in settings.items() if x != {}}, monitor_to_dict(state)),
    )


def _groups_now(state: MonitorState) -> list[Section]:
    table = _table(state)
    return [Heading("The groups now"), Grid.of([title.capitalize() for title in table.header], table.rows)]


def _over_time(state: MonitorState) -> list[Section]:
    guide = (
        "A single batch's gain is noisy, and the evidence weighs all batches so far. The alarm comes when the evidence "
        "reaches the dashed line, and an upright line marks that batch. Evidence is drawn on a logarithmic scale, and "
        "stops at the edge of the plot."
    )
    if len(state.keys) > _MOST_PLOTTED:
        guide += f" The plots are for the {_MOST_PLOTTED} groups with the most evidence."
    ends = [printable(state.batches[0].label)]
    if len(state.batches) > 1:
        ends.append(printable(state.batches[-1].label))
    alarm_at = {frozenset(alarm.key.items()): _across(state, alarm.batch) for alarm in state.alarms}
    sections: list[Section] = [Heading("Over time"), Paragraph(guide, "aside")]
    for group in _groups_by_urgency(state, _MOST_PLOTTED):
        key = state.keys[group]
        sections.append(
            Panel(group_name(key), _plots(state, group), alarm_at.get(frozenset(key.items())), ends)
        )
    return sections


def _plots(state: MonitorState, group: int) -> list[TimePlot]:
    history = state.history(group)
    margin = state.settings.margin
    level = math.log(state.alarm_level)
    gains = [(number, gain) for number, _, gain, _ in history if gain is not None]
    reach = [0, -margin, *(gain for _, gain in gains)]
    padding = 0.1 * (max(reach) - min(reach)) or 1.0
    # The axes are mirrored, since an SVG counts downwards.
    by_gain = Scale(-max(reach) - padding, padding - min(reach))
    by_evidence = Scale(-2 * level, 2 * level)
    gain_lines = [
        (by_gain.percent(tick), plain(0 - tick, 3), "grid" if tick else "zero") for tick in by_gain.ticks()
    ]
    if margin:
        gain_lines.append((by_gain.percent(margin), "", "margin"))
    evidence_lines = [
        (
            by_evidence.percent(-power * level),
            plain(state.alarm_level**power, 3) if power < 1 else f"{state.alarm_level:,.0f}",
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


VIEW = View(
    headline=lambda state: [_sentence(state)], table=_table, notes=_notes, columns=_columns, page=_page
)
