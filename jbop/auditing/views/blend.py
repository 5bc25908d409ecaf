"""How a blend reads."""

from collections.abc import Mapping

from jbop.auditing.results.blend import Blend, GroupShare
from jbop.auditing.views.blend_wording import blend_summary, measure_of, not_covered, percent, without_limit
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
    group_name,
    label_text,
    number,
    typeset,
)
from jbop.auditing.views.view import Table, View
from jbop.metrics.costs import can_be_mixed

_FINDINGS = {
    "benefits": "gains",
    "not_harmed": "within the margin",
    "unchanged": "no gain shown",
    "untested": "too small to test",
}
_MOST_GROUPS_SHOWN = 250
_MOST_GROUPS_ON_PAGE = 1000


def _groups_shown(blend: Blend, most: int) -> list[GroupShare]:
    """All groups in their order or, if there are too many, the largest."""
    if len(blend.groups) <= most:
        return list(blend.groups)
    return sorted(blend.groups, key=lambda group: -group.people)[:most]


def _finding(blend: Blend, group: GroupShare) -> str:
    # Where outcomes are censored, even a large group may have no figure.
    if blend.options.horizon is not None and group.full_bop is None and not group.share:
        return "no figure to test"
    if group.stops and not group.share:
        return "too small to test" if group.verdict == "untested" else "not shown to be safe"
    if blend.shared is not None and group.verdict in ("unchanged", "untested"):
        return "unchanged" if group.verdict == "unchanged" else "not covered"
    return _FINDINGS[group.verdict]


def _table(blend: Blend) -> Table:
    columns = blend.columns
    header = [*columns, "n", "share", "gain", "bound", "full gain", "finding"]
    rows = [
        [
            *(label_text(group.key[name]) if name in group.key else "(any)" for name in columns),
            f"{group.n:,}",
            f"{group.share:.0%}",
            *(number(x if group.share else None, signed=True) for x in (group.bop, group.low)),
            number(group.full_bop, signed=True),
            _finding(blend, group),
        ]
        for group in _groups_shown(blend, _MOST_GROUPS_SHOWN)
    ]
    return Table(header, rows, text_columns=[*range(len(columns)), len(header) - 1])


def _notes(blend: Blend) -> list[str]:
    rows = blend.rows
    lines = [
        "Share is the personalized model's part of each prediction. Gain is the blend's estimated gain in "
        f"{measure_of(blend)}, bound is the lower bound with which that share passed, and full gain is that of the "
        "personalized model alone. The same rows chose the shares, so the gains and bounds lean high.",
        _other_kind(blend),
        f"Rows: {rows['given']:,} given, {rows['used']:,} used, {rows['dropped']:,} dropped.",
    ]
    if len(blend.groups) > _MOST_GROUPS_SHOWN:
        lines.append(
            f"Shown: the {_MOST_GROUPS_SHOWN} largest of {len(blend.groups):,} groups; the JSON has all."
        )
    return [*lines, *without_limit(blend), *blend.notes]


def _other_kind(blend: Blend) -> str:
    if blend.shared is None:
        return (
            "If a decision may not depend on a person's group, make a shared blend (shared=True, or --shared), "
            "which gives everyone one share."
        )
    return (
        "A group that is not listed gets the same share, and the guarantee does not cover it. The blend adds no use "
        "of a group attribute, but it does not remove one that either model makes."
    )


def _columns(blend: Blend) -> Columns:
    names = ("n", "people", "share", "bop", "low", "full_bop", "verdict", "limit")
    return group_table([group.key for group in blend.groups], fields_of(blend.groups, names))


def _page(blend: Blend, title: str | None, input_hash: str | None, source: Mapping[str, str] | None) -> Page:
    headline, tone = _outcome(blend)
    groups = _groups_shown(blend, _MOST_GROUPS_ON_PAGE)
    scope = (
        f"The guarantee is for each group's average {measure_of(blend)}, not for each person or for another measure. "
        "It is for these two models, and for people like those in these rows."
    )
    settings = {name: value for name, value in blend.settings.items() if name != "seed"}
    return Page(
        title=title
        or f"How much of the personalized model should {'everyone' if blend.shared else 'each group'} get?",
        headline=headline,
        tone=tone,
        summary=blend_summary(blend),
        findings=[SmallPrint(SEE_ASSUMPTIONS)],
        sections=[
            _introduction(blend),
            *_share_and_gain(blend, groups),
            *_figures(blend, groups),
            ASSUMPTIONS,
            Bullets.of([scope, _other_kind(blend), *without_limit(blend), *blend.notes]),
        ],
        record=page_record(settings, blend.to_dict(), input_hash=input_hash, source=source),
    )


def _outcome(blend: Blend) -> tuple[str, str]:
    """The page's headline and its tone."""
    if not any(group.share for group in blend.groups):
        return "Keep the generic model", "undecided"
    kind = "One blend for everyone" if blend.shared else "A blend by group"
    claim = f"{kind} that harms no {'tested group' if not_covered(blend) else 'group'}"
    return (f"{claim} beyond the margin", "not_harmed") if blend.options.margin else (claim, "benefits")


def _introduction(blend: Blend) -> Paragraph:
    who, whose = ("Everyone", "The") if blend.shared else ("Each group", "Its")
    others = "" if blend.shared else " A group that is not listed gets the generic model."
    return Paragraph(
        [
            [f"{who} is served a weighted average of two models' predictions. {whose} ", bold("share")],
            [" is the weight of the ", bold("personalized"), " model, and the ", bold("generic")],
            [" model has the rest. A group's ", bold("gain")],
            f" is how much better that does for it than the generic model, in {measure_of(blend)}. "
            f"{Measure.of(blend.options).meaning}{others}",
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
    if not_covered(blend):
        guide += " A group with only a ring gets the share untested."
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
    mark = None
    if group.share and group.bop is not None and group.low is not None:
        mark = Mark(group.bop, low=group.low, high=group.bop)
    return Track(
        group_name(group.key),
        group.verdict,
        mark,
        spoken=f"Gain {typeset(group.bop, signed=True)}",
        ring=group.full_bop,
        share=group.share,
    )


def _how_chosen(blend: Blend) -> str:
    is_mixed = can_be_mixed(blend.options.measured.metric)
    if blend.shared is None and is_mixed:
        return (
            "Shares were tested from the least upwards until one failed, and each group got the best of those that "
            "passed."
        )
    if is_mixed:
        return (
            "Shares were tested from the least upwards until one failed for some group, and everyone got the one of "
            "those that passed that is best over all rows."
        )
    return f"With this measure, {'everyone' if blend.shared else 'each group'} gets one model whole."


def _figures(blend: Blend, groups: list[GroupShare]) -> list[Section]:
    guide = (
        f"{_how_chosen(blend)} The same rows chose the shares, so the gains and bounds lean high. The guarantee above "
        "allows for that choice and for the number of groups."
    )
    if blend.shared is None:
        guide += ' "No gain shown" does not mean harm: more rows may earn that group a share.'
    elif blend.options.depth and len(blend.columns) > 1:
        guide += " The groups overlap, so each person is counted in several."
    header = ["Group", "Finding", "Rows", "People", "Share", "Gain", "Bound", "Personalized alone"]
    table = Grid.of(header, [_cells(blend, group) for group in groups])
    return [Heading("The figures"), Paragraph(guide), table, Paragraph(row_counts(blend.rows))]


def _cells(blend: Blend, group: GroupShare) -> list[str]:
    gains = (group.bop, group.low) if group.share else (None, None)
    return [
        group_name(group.key),
        _finding(blend, group).capitalize(),
        f"{group.n:,}",
        percent(group.people),
        f"{group.share:.0%}",
        *(typeset(gain, signed=True) for gain in (*gains, group.full_bop)),
    ]


def _scale(groups: list[GroupShare], margin: float) -> Scale:
    values = [0, -margin, *(x or 0 for group in groups for x in (group.bop, group.low, group.full_bop))]
    padding = 0.06 * (max(values) - min(values))
    padding = padding if padding > 1e-300 else 1.0
    return Scale(min(values) - padding, max(values) + padding)


VIEW = View(
    headline=lambda blend: [blend_summary(blend)], table=_table, notes=_notes, columns=_columns, page=_page
)
