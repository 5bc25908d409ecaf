"""The sections of a page that show an audit. The pages of gates and of explanations share them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jbop.auditing.inputs.labels import Label
from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.views.findings import (
    finding,
    gain_of,
    groups_to_show,
    has_loss,
    p_value,
    rests_on_joint_test,
    shows_loss,
)
from jbop.auditing.views.forest import VERDICTS, Scale
from jbop.auditing.views.measure import Measure, capitalized
from jbop.auditing.views.page import (
    Bullets,
    Cell,
    Forest,
    Grid,
    Heading,
    Mark,
    Paragraph,
    Row,
    Section,
    SmallPrint,
    Span,
    Text,
    Track,
    bold,
    isolated,
    italic,
    link,
)
from jbop.auditing.views.text import counted, group_name, joined, plain, printable, typeset
from jbop.auditing.views.wording import confidence

TONES = {
    "all_benefit": "benefits",
    "some_harmed": "harmed",
    "none_harmed": "not_harmed",
    "undecided": "undecided",
}
"""The style of each verdict on a whole audit."""

ASSUMPTIONS = Heading("Assumptions and guarantee", anchor="assumptions")
SEE_ASSUMPTIONS = ("See ", link("the assumptions", ASSUMPTIONS.anchor), ".")
_MOST_LISTED = 50


def outcome_in_brief(audit: Audit) -> str:
    group = "group of enough rows" if audit.too_small else "group"
    if audit.verdict == "all_benefit":
        return f"Every {group} gains"
    if audit.verdict == "some_harmed":
        return "At least one group is harmed"
    outcome = "Undecided" if audit.verdict == "undecided" else f"No {group} is harmed beyond the margin"
    return f"{outcome}, but a loss is shown" if shows_loss(audit) else outcome


def guarantee(audits: Iterable[Audit], noun: str, preface: str = "") -> SmallPrint:
    """`noun` is what is counted, if the guarantees differ."""
    counts = Counter(group.guarantee for audit in audits for group in audit.groups)
    kinds = [f"{kind} for {counted(count, noun)}" for kind, count in counts.most_common()]
    named = joined(kinds if len(counts) > 1 else list(counts))
    return SmallPrint([f"{preface} Guarantee: {named}. ".lstrip(), SEE_ASSUMPTIONS])


def both_models(names: Sequence[str] | None) -> Text:
    """The subject of a sentence."""
    if names is None:
        return ["A ", bold("generic"), " model and a ", bold("personalized"), " one"]
    return ["Two models, ", bold(isolated(names[0])), " and ", bold(isolated(names[1])), ","]


def same_rows(audit: Audit) -> str:
    """Such as "the same 900 rows, grouped by sex and age"."""
    grouping = joined([printable(name) for name in audit.columns])
    if (depth := audit.options.depth) is not None and len(audit.columns) > 1:
        grouping += ", each alone"
        if depth > 1:
            grouping += f" and in every combination of up to {depth}"
    used = audit.rows["used"]
    return f"the same {'rows' if used is None else counted(used, 'row')}, grouped by {grouping}"


def tolerated_harm(margin: float) -> Text:
    return [f" A harm of up to {plain(margin)}, the ", bold("margin"), ", is tolerated."] if margin else ""


def plot_guide(audits: Sequence[Audit]) -> Text:
    guide: list[Text] = [
        f"A mark is the best estimate, and its line is the range that the data allow. With {confidence(audits[0])} "
        "confidence, all the groups' lines hold their true values at once. An arrow means that a line runs off the "
        "scale, and a dotted line that the data set no bound. The line for all rows stands alone, with the same "
        "confidence."
    ]
    if any(audit.options.margin for audit in audits):
        guide += [" The dashed upright line is the ", bold("margin"), ", the harm that is tolerated."]
    if any(rests_on_joint_test(group, audit.options.margin) for audit in audits for group in audit.groups):
        guide += [
            " Some groups are cleared although their lines reach further, because the test that ",
            italic("all"),
            " groups pass together is sharper than the test that singles one out.",
        ]
    return guide


def groups_left_out(audit: Audit, most: int, owner: str) -> Text:
    """For a page of several audits. `owner` is what the JSON belongs to."""
    if len(audit.groups) <= most:
        return ""
    cut = bold(f"Each plot and table shows the worst {most:,} of {len(audit.groups):,} groups.")
    return [" ", cut, f" The verdicts cover them all, and the {owner}'s JSON lists them."]


def forest(audit: Audit, most: int) -> Forest:
    groups = groups_to_show(audit, most)
    tracks = [_track(group, group_name(group.key), group.verdict) for group in groups]
    tracks.append(_track(audit.overall, "All rows", "overall"))
    margin = audit.options.margin
    return Forest(tracks, _legend(audit), Scale.of([*groups, audit.overall], margin), margin)


def _legend(audit: Audit) -> dict[str, str]:
    legend = {}
    for verdict, name in VERDICTS.items():
        if groups := [group for group in audit.groups if group.verdict == verdict]:
            legend[verdict] = f"{name}: {len(groups):,}"
            if losing := sum(map(has_loss, groups)):
                legend[verdict] += f" ({losing:,} with a loss shown)"
    return legend


def _track(group: GroupResult, name: str, style: str) -> Track:
    if group.hidden:
        absent = f"{capitalized(finding(group))}; figures hidden" if group.key else "hidden"
        return Track(name, style, absent=absent)
    if math.isnan(group.bop):
        return Track(name, style, absent="undefined")
    mark = Mark(group.bop, group.low, group.high, bounded=group.guarantee != "none")
    return Track(name, style, mark, spoken=f"{typeset(gain_of(group), signed=True)}, {_interval(group)}")


def _interval(group: GroupResult) -> str:
    if group.guarantee == "none":
        return "no bound"
    return f"{typeset(group.low, signed=True)} to {typeset(group.high, signed=True)}"


def figures(audit: Audit, names: Sequence[str] | None, most: int) -> Grid:
    """`names` are those of the two models."""
    generic, personalized = names or ("Generic", "Personalized")
    unit = Measure.of(audit.options).unit
    guarantees_differ = len({group.guarantee for group in audit.groups}) > 1

    def cells(group: GroupResult) -> list[Cell]:
        if group.hidden:
            return [Cell("Figures hidden", style="wide", columns=6)]
        size: list[Text] = [f"{group.n:,}"]
        if unit:
            size += [" ", Span("small", counted(group.units or 0, unit))]
        interval: list[Text] = [_interval(group)]
        if guarantees_differ and group.guarantee != "none":
            interval += [" ", Span("small", group.guarantee)]
        return [
            Cell(size, "Rows"),
            Cell(_own_figure(group, group.generic), generic),
            Cell(_own_figure(group, group.personalized), personalized),
            Cell(typeset(gain_of(group), signed=True), "Benefit"),
            Cell(interval, "Interval"),
            Cell(p_value(group).replace("-", "–"), "p"),
        ]

    def row(group: GroupResult, name: str, found: str, style: str) -> Row:
        return Row(name, [Cell(found, style="finding"), *cells(group)], with_loss_marked(style, group))

    rows = [
        row(group, group_name(group.key), capitalized(finding(group)), group.verdict)
        for group in groups_to_show(audit, most)
    ]
    rows.append(row(audit.overall, "All rows", "", "overall"))
    titles = ["Rows", generic, personalized, "Benefit", f"{confidence(audit)} interval", "p"]
    return Grid([Cell("Group"), Cell("Finding", style="finding"), *map(Cell, titles)], rows)


def with_loss_marked(style: str, group: GroupResult) -> str:
    return f"{style} losing" if has_loss(group) else style


def _own_figure(group: GroupResult, value: float) -> str:
    if math.isnan(value):
        return "undefined" if math.isnan(group.bop) else "–"
    return typeset(value)


def row_counts(rows: Mapping[str, Any]) -> str:
    return f"{counted(rows['given'], 'row')} given, {rows['used']:,} used, {rows['dropped']:,} dropped."


def rows_in_brief(audit: Audit) -> str:
    if audit.rows["used"] is None:
        return "hidden"
    return "{given:,} given, {used:,} used, {dropped:,} dropped".format(**audit.rows)


def rows_used(audit: Audit) -> list[Section]:
    sentences = ["The number of rows is hidden." if audit.rows["used"] is None else row_counts(audit.rows)]
    if audit.rows["dropped"]:
        sentences.append(
            "A row is dropped if a value is missing or its weight is zero. The verdict does not cover such rows, "
            "which may differ from the others."
        )
    if censored := audit.rows.get("censored"):
        sentences.append(f"Of those used, follow-up ended before the horizon in {censored:,}.")
    if audit.options.min_cell:
        sentences.append(
            f"The figures of groups with fewer than {counted(audit.options.min_cell, 'row')} are hidden, as are "
            "those of any groups from which they could be worked out. They still count in the verdict."
        )
    sections: list[Section] = [Heading("Rows used"), Paragraph(" ".join(sentences))]
    if small := audit.too_small:
        which = f"{counted(len(small), 'group')} of under {counted(audit.options.min_rows, 'row')}"
        sections += _not_covered(which, [group.key for group in small], len(small))
    if count := audit.unobserved_count:
        sections += _not_covered(f"{counted(count, 'combination')} with no rows", audit.unobserved, count)
    return sections


def _not_covered(which: str, keys: Sequence[Mapping[str, Label]], total: int) -> list[Section]:
    names: list[Text] = [isolated(group_name(key)) for key in keys[:_MOST_LISTED]]
    if total > len(names):
        names.append(f"and {total - len(names):,} more")
    return [Paragraph(f"The verdict does not cover {which}:"), Bullets.of(names)]


def assumptions(notes: Sequence[str]) -> list[Section]:
    caution: Text = [
        italic("Undecided"),
        " does not mean safe: it means that these data do not settle the question.",
    ]
    return [ASSUMPTIONS, Bullets.of(notes), Paragraph(caution, "aside")]


def shown_settings(audit: Audit) -> dict[str, Any]:
    uses_seed = audit.options.bounded_by.needs_all_rows
    unshown = {"names"} if uses_seed else {"names", "seed"}
    return {name: value for name, value in audit.settings.items() if name not in unshown}
