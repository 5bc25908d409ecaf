"""How a blend reads."""

from collections.abc import Mapping

from jbop.auditing.results.blend import Blend, GroupShare
from jbop.auditing.views.forest import Scale
from jbop.auditing.views.frames import Columns, fields_of, group_table
from jbop.auditing.views.measure import Measure
from jbop.auditing.views.page import (
    Bullets,
    Forest,
    Grid,
    Heading,
    Mark,
    Page,
    Paragraph,
    Section,
    SmallPrint,
    Track,
    bold,
    page_record,
)
from jbop.auditing.views.sections import ASSUMPTIONS, SEE_ASSUMPTIONS, row_counts, tolerated_harm
from jbop.auditing.views.text import (
    counted,
    group_name,
    group_names,
    label_text,
    number,
    typeset,
)
from jbop.auditing.views.view import Table, View
from jbop.auditing.views.wording import confidence_at, rows_lacking
from jbop.metrics import Reads
from jbop.metrics.costs import can_be_mixed

_FINDINGS = {
    "benefits": "gains",
    "not_harmed": "within the margin",
    "unchanged": "no gain shown",
    "untested": "too small to test",
}
_MOST_GROUPS_SHOWN = 250
_MOST_GROUPS_ON_PAGE = 1000
_MOST_NAMED = 3


def _sentences(blend: Blend) -> str:
    return " ".join([_what_to_serve(blend), *rows_lacking(blend.rows, blend.options)])


def _what_to_serve(blend: Blend) -> str:
    changed = [group for group in blend.groups if group.share]
    if not changed:
        return (
            "Serve the generic model to everyone: these rows do not show that any share of the personalized model "
            f"{'both helps a group and stays within the margin' if blend.options.margin else 'helps any group'}."
            f"{_what_could_help(blend)}"
        )
    return " ".join([_guarantee(blend), _who_gets_what(blend, changed), _who_gains(blend), _gain_kept(blend)])


def _percent(part: float) -> str:
    """Never rounded to nobody or to everyone."""
    if 0 < part < 0.01 or 0.99 < part < 1 - 1e-9:
        return "under 1%" if part < 0.01 else "over 99%"
    return f"{part:,.0%}"


def _measure_of(blend: Blend) -> str:
    measure = Measure.of(blend.options)
    return measure.name + measure.at_threshold


def _groups_shown(blend: Blend, most: int) -> list[GroupShare]:
    """All groups in their order or, if there are too many, the largest."""
    if len(blend.groups) <= most:
        return list(blend.groups)
    return sorted(blend.groups, key=lambda group: -group.people)[:most]


def _what_could_help(blend: Blend) -> str:
    hopeful = sum((group.full_bop or 0) > 0 for group in blend.groups)
    if not hopeful:
        return ""
    margin = "wider margin" if blend.options.margin else "margin"
    return (
        f" A gain is estimated for {hopeful:,} of {counted(len(blend.groups), 'group')}: more rows, larger groups "
        f"or a {margin} may earn {'it' if hopeful == 1 else 'them'} a share."
    )


def _guarantee(blend: Blend) -> str:
    margin = blend.options.margin
    sure = f"With {confidence_at(blend.options.alpha)} confidence"
    if margin:
        return f"{sure}, this blend worsens no group's {_measure_of(blend)} by more than the margin of {margin:g}."
    return f"{sure}, this blend worsens no group's {_measure_of(blend)}."


def _who_gets_what(blend: Blend, changed: list[GroupShare]) -> str:
    whole = [group for group in changed if group.share == 1]
    part = [g for g in changed if g.share < 1]
    clauses = [
        f"{what} to {counted(len(groups), 'group')} ({_names(groups)})"
        for what, groups in (("the personalized model", whole), ("a mix of both models", part))
        if groups
    ]
    others = len(blend.groups) - len(changed)
    rest = f"{counted(others, 'group')} and any new one" if others else "any new group"
    serves = f"It serves {', '.join(clauses)}, and the generic model to {rest}."
    if blend.shift is None:
        return serves
    return (
        f"{serves} A row whose two predictions differ more than any seen in its group gets the generic one."
    )


def _without_limit(blend: Blend) -> list[str]:
    """For a blend that was stored before there were limits. A user's function of labels needs none."""
    measured = blend.options.measured
    is_mixture = any(0 < group.share < 1 for group in blend.groups)
    needs_limit = can_be_mixed(measured.metric) and (is_mixture or measured.reads is not Reads.ANYTHING)
    if blend.shift is not None or not needs_limit:
        return []
    return [
        "This blend has no limit, so it also serves predictions that differ more than any that it was tested on. "
        "A few broken scores can then harm a group. Make it again, and it will have one."
    ]


def _who_gains(blend: Blend) -> str:
    gaining = sum(group.verdict == "benefits" for group in blend.groups)
    if not gaining:
        return "A gain is estimated for those groups, but not shown."
    return (
        f"A gain is shown for {gaining:,} of {counted(len(blend.groups), 'group')}, "
        f"which {'holds' if gaining == 1 else 'hold'} {_percent(blend.people_gaining)} of people."
    )


def _gain_kept(blend: Blend) -> str:
    ours, full = map(_with_two_digits, (blend.bop, blend.full_bop))
    kept = blend.gain_kept
    if kept is None:
        return f"Averaged over people, its estimated gain is {ours}, against {full} for the full model."
    part = "all" if kept >= 1 else _percent(kept)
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
            _FINDINGS[group.verdict],
        ]
        for group in _groups_shown(blend, _MOST_GROUPS_SHOWN)
    ]
    return Table(header, rows, text_columns=[*range(len(columns)), len(header) - 1])


def _notes(blend: Blend) -> list[str]:
    rows = blend.rows
    lines = [
        "Share is the personalized model's part of each prediction. BoP is the blend's estimated gain in "
        f"{_measure_of(blend)}, low is the bound with which that share passed, and full BoP is the personalized "
        "model's gain. The same rows chose the shares, so BoP and low lean high.",
        f"Rows: {rows['given']:,} given, {rows['used']:,} used, {rows['dropped']:,} dropped.",
    ]
    if len(blend.groups) > _MOST_GROUPS_SHOWN:
        lines.append(
            f"Shown: the {_MOST_GROUPS_SHOWN} largest of {len(blend.groups):,} groups; the JSON has all."
        )
    return [*lines, *_without_limit(blend), *blend.notes]


def _columns(blend: Blend) -> Columns:
    names = ("n", "people", "share", "bop", "low", "full_bop", "verdict", "limit")
    return group_table([group.key for group in blend.groups], fields_of(blend.groups, names))


def _page(blend: Blend, title: str | None, input_hash: str | None, source: Mapping[str, str] | None) -> Page:
    headline, tone = _outcome(blend)
    groups = _groups_shown(blend, _MOST_GROUPS_ON_PAGE)
    scope = (
        f"The guarantee is for each group's average {_measure_of(blend)}, not for each person or for another measure. "
        "It is for these two models, and for people like those in these rows."
    )
    settings = {name: value for name, value in blend.settings.items() if name != "seed"}
    return Page(
        title=title or "How much of the personalized model should each group get?",
        headline=headline,
        tone=tone,
        summary=_sentences(blend),
        findings=[SmallPrint(SEE_ASSUMPTIONS)],
        sections=[
            _introduction(blend),
            *_share_and_gain(blend, groups),
            *_figures(blend, groups),
            ASSUMPTIONS,
            Bullets.of([scope, *_without_limit(blend), *blend.notes]),
        ],
        record=page_record(settings, blend.to_dict(), input_hash=input_hash, source=source),
    )


def _outcome(blend: Blend) -> tuple[str, str]:
    """The page's headline and its tone."""
    if not any(group.share for group in blend.groups):
        return "Keep the generic model", "undecided"
    if blend.options.margin:
        return "A blend that harms no group beyond the margin", "not_harmed"
    return "A blend that harms no group", "benefits"


def _introduction(blend: Blend) -> Paragraph:
    return Paragraph(
        [
            ["Each group is served a weighted average of two models' predictions. Its ", bold("share")],
            [" is the weight of the ", bold("personalized"), " model, and the ", bold("generic")],
            [" model has the rest. A group's ", bold("gain")],
            f" is how much better that does for it than the generic model, in {_measure_of(blend)}. "
            f"{Measure.of(blend.options).meaning} A group that is not listed gets the generic model.",
            tolerated_harm(blend.options.margin),
        ]
    )


def _share_and_gain(blend: Blend, groups: list[GroupShare]) -> list[Section]:
    margin = blend.options.margin
    guide = (
        "A filled mark is the blend's estimated gain, and its line runs down to the bound with which the share passed "
        "its test. A ring is the estimated gain of the personalized model alone, which is not a finding: in a small "
        "group it is mostly noise."
    )
    if margin:
        guide += " The dashed upright line is the margin."
    sections: list[Section] = [Heading("Share and gain by group"), Paragraph(guide)]
    if len(groups) < len(blend.groups):
        cut = bold(f"This report shows the {len(groups):,} largest of {len(blend.groups):,} groups.")
        sections.append(Paragraph([cut, " The blend's JSON lists them all."]))

    found = {group.verdict for group in groups}
    marks = {"benefits": "Blend, with a shown gain", "not_harmed": "Blend, within the margin"}
    legend: dict[str, str] = {verdict: words for verdict, words in marks.items() if verdict in found}
    legend["ring"] = "Personalized model alone"
    return [*sections, Forest(list(map(_track, groups)), legend, _scale(groups, margin), margin)]


def _track(group: GroupShare) -> Track:
    return Track(
        group_name(group.key),
        group.verdict,
        Mark(group.bop, low=group.low, high=group.bop) if group.share else None,
        spoken=f"Gain {typeset(group.bop, signed=True)}",
        ring=group.full_bop,
        share=group.share,
    )


def _figures(blend: Blend, groups: list[GroupShare]) -> list[Section]:
    if can_be_mixed(blend.options.measured.metric):
        choice = (
            "Shares were tested from the least upwards until one failed, "
            "and each group got the best of those that passed."
        )
    else:
        choice = "With this measure, each group gets one model whole."
    guide = (
        f"{choice} The same rows chose the shares, so the gains and bounds lean high. The guarantee above allows for "
        'that choice and for the number of groups. "No gain shown" does not mean harm: more rows may earn that group '
        "a share."
    )
    header = ["Group", "Finding", "Rows", "People", "Share", "Gain", "Bound", "Personalized alone"]
    table = Grid.of(header, list(map(_cells, groups)))
    return [Heading("The figures"), Paragraph(guide), table, Paragraph(row_counts(blend.rows))]


def _cells(group: GroupShare) -> list[str]:
    gains = (group.bop, group.low) if group.share else (None, None)
    return [
        group_name(group.key),
        _FINDINGS[group.verdict].capitalize(),
        f"{group.n:,}",
        _percent(group.people),
        f"{group.share:.0%}",
        *(typeset(gain, signed=True) for gain in (*gains, group.full_bop)),
    ]


def _scale(groups: list[GroupShare], margin: float) -> Scale:
    values = [0, -margin, *(x for group in groups for x in (group.bop, group.low, group.full_bop or 0))]
    padding = 0.06 * (max(values) - min(values))
    padding = padding if padding > 1e-300 else 1.0
    return Scale(min(values) - padding, max(values) + padding)


VIEW = View(
    headline=lambda blend: [_sentences(blend)], table=_table, notes=_notes, columns=_columns, page=_page
)
