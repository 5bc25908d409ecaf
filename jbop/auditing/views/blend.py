"""How a blend reads."""

from collections.abc import Mapping

import numpy as np

from jbop.auditing.results.blend import Blend, GroupShare
from jbop.auditing.views.forest import Scale
from jbop.auditing.views.frames import Columns, fields_of, group_table
from jbop.auditing.views.measure import Measure
from jbop.auditing.views.report import page_record, render_page, signed
from jbop.auditing.views.text import (
    counted,
    group_name,
    group_names,
    label_text,
    number,
)
from jbop.auditing.views.view import Table, View
from jbop.auditing.views.wording import confidence_at

FINDINGS = {
    "benefits": "gains",
    "not_harmed": "within the margin",
    "unchanged": "no gain shown",
    "untested": "too small to test",
}
_MOST_GROUPS_SHOWN = 250
_MOST_NAMED = 3


def blend_sentences(blend: Blend) -> str:
    changed = [group for group in blend.groups if group.share]
    if not changed:
        return (
            "Serve the generic model to everyone: these rows do not show that any share of the personalized model "
            f"{'both helps a group and stays within the margin' if blend.options.margin else 'helps any group'}."
            f"{_what_could_help(blend)}"
        )
    return " ".join([_guarantee(blend), _who_gets_what(blend, changed), _who_gains(blend), _gain_kept(blend)])


def percent(part: float) -> str:
    """Never rounded to nobody or to everyone."""
    if 0 < part < 0.01 or 0.99 < part < 1 - 1e-9:
        return "under 1%" if part < 0.01 else "over 99%"
    return f"{part:,.0%}"


def measure_of(blend: Blend) -> str:
    measure = Measure.of(blend.options)
    return measure.name + measure.at_threshold


def groups_shown(blend: Blend, most: int) -> list[GroupShare]:
    """All groups in their order or, if there are too many, the largest."""
    if len(blend.groups) <= most:
        return list(blend.groups)
    return sorted(blend.groups, key=lambda group: -group.people)[:most]


def _what_could_help(blend: Blend) -> str:
    hopeful = sum((group.full_bop or 0) > 0 for group in blend.groups)
    if not hopeful:
        return ""
    return (
        f" A gain is estimated for {hopeful:,} of {counted(len(blend.groups), 'group')}: more rows, larger groups "
        f"or a {'wider ' * bool(blend.options.margin)}margin may earn {'it' if hopeful == 1 else 'them'} a share."
    )


def _guarantee(blend: Blend) -> str:
    margin, sure = blend.options.margin, f"With {confidence_at(blend.options.alpha)} confidence"
    if margin:
        return f"{sure}, this blend worsens no group's {measure_of(blend)} by more than the margin of {margin:g}."
    return f"{sure}, this blend worsens no group's {measure_of(blend)}."


def _who_gets_what(blend: Blend, changed: list[GroupShare]) -> str:
    whole, part = [group for group in changed if group.share == 1], [g for g in changed if g.share < 1]
    clauses = [
        f"{what} to {counted(len(groups), 'group')} ({_names(groups)})"
        for what, groups in (("the personalized model", whole), ("a mix of both models", part))
        if groups
    ]
    others = len(blend.groups) - len(changed)
    rest = f"{counted(others, 'group')} and any new one" if others else "any new group"
    return f"It serves {', '.join(clauses)}, and the generic model to {rest}."


def _who_gains(blend: Blend) -> str:
    gaining = sum(group.verdict == "benefits" for group in blend.groups)
    if not gaining:
        return "A gain is estimated for those groups, but not shown."
    return (
        f"A gain is shown for {gaining:,} of {counted(len(blend.groups), 'group')}, "
        f"which {'holds' if gaining == 1 else 'hold'} {percent(blend.people_gaining)} of people."
    )


def _gain_kept(blend: Blend) -> str:
    (ours, full), kept = map(_with_two_digits, (blend.bop, blend.full_bop)), blend.gain_kept
    if kept is None:
        return f"Averaged over people, its estimated gain is {ours}, against {full} for the full model."
    part = "all" if kept >= 1 else percent(kept)
    return (
        f"It keeps {part} of the full model's estimated gain ({ours} against {full}, averaged over people)."
    )


def _with_two_digits(gain: float) -> str:
    """Four decimals would leave a small gain one digit, too few to check a ratio by."""
    return f"{gain:+.5f}" if 1e-4 <= abs(gain) < 1e-3 else number(gain, signed=True)


def _names(groups: list[GroupShare]) -> str:
    largest = sorted(groups, key=lambda group: -group.people)[:_MOST_NAMED]
    return group_names([group.key for group in largest], len(groups))


def _table(blend: Blend) -> Table:
    columns = blend.columns
    header = [*columns, "n", "share", "BoP", "low", "full BoP", "finding"]
    rows = [
        [
            *(label_text(group.key[name]) for name in columns),
            f"{group.n:,}",
            f"{group.share:.0%}",
            *(number(x if group.share else None, signed=True) for x in (group.bop, group.low)),
            number(group.full_bop, signed=True),
            FINDINGS[group.verdict],
        ]
        for group in groups_shown(blend, _MOST_GROUPS_SHOWN)
    ]
    return Table(header, rows, text_columns=[*range(len(columns)), len(header) - 1])


def _notes(blend: Blend) -> list[str]:
    rows = blend.rows
    lines = [
        "Share is the personalized model's part of each prediction. BoP is the blend's estimated gain in "
        f"{measure_of(blend)}, low is the bound with which that share passed, and full BoP is the personalized "
        "model's gain. The same rows chose the shares, so BoP and low lean high.",
        f"Rows: {rows['given']:,} given, {rows['used']:,} used, {rows['dropped']:,} dropped.",
    ]
    if len(blend.groups) > _MOST_GROUPS_SHOWN:
        lines.append(
            f"Shown: the {_MOST_GROUPS_SHOWN} largest of {len(blend.groups):,} groups; the JSON has all."
        )
    return [*lines, *blend.notes]


def _columns(blend: Blend) -> Columns:
    names = ("n", "people", "share", "bop", "low", "full_bop", "verdict")
    return group_table([group.key for group in blend.groups], fields_of(blend.groups, names))


_MOST_GROUPS = 1000


def _page(
    blend: Blend,
    *,
    title: str | None = None,
    input_hash: str | None = None,
    source: Mapping[str, str] | None = None,
) -> str:
    """`source` holds named facts about the input."""
    groups, summary, margin = groups_shown(blend, _MOST_GROUPS), blend_sentences(blend), blend.options.margin
    if not any(group.share for group in blend.groups):
        headline, tone = "Keep the generic model", "undecided"
    elif margin:
        headline, tone = "A blend that harms no group beyond the margin", "not_harmed"
    else:
        headline, tone = "A blend that harms no group", "benefits"
    settings = {name: value for name, value in blend.settings.items() if name != "seed"}
    return render_page(
        "blend.html",
        title=title or "How much of the personalized model should each group get?",
        headline=headline,
        tone=tone,
        summary=summary,
        record=page_record(settings, blend.to_dict(), input_hash=input_hash, source=source),
        blend=blend,
        cells=list(map(_cells, groups)),
        groups=groups,
        margin=margin,
        measure=measure_of(blend),
        meaning=Measure.of(blend.options).meaning,
        scale=_scale(groups, margin),
    )


def _cells(group: GroupShare) -> list[str]:
    figures = [*((group.bop, group.low) if group.share else (None, None)), group.full_bop]
    return [
        group_name(group.key),
        FINDINGS[group.verdict].capitalize(),
        f"{group.n:,}",
        percent(group.people),
        f"{group.share:.0%}",
        *(signed(np.nan if figure is None else figure) for figure in figures),
    ]


def _scale(groups: list[GroupShare], margin: float) -> Scale:
    values = [0, -margin, *(x for group in groups for x in (group.bop, group.low, group.full_bop or 0))]
    padding = 0.06 * (max(values) - min(values))
    padding = padding if padding > 1e-300 else 1.0
    return Scale(min(values) - padding, max(values) + padding)


VIEW = View(
    headline=lambda blend: [blend_sentences(blend)], table=_table, notes=_notes, columns=_columns, page=_page
)
