"""Audits of the same groups as one table."""

from collections.abc import Mapping, Sequence

from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.results.explanations import Comparison
from jbop.auditing.views.findings import audit_finding, gain_of, worst_first
from jbop.auditing.views.measure import Measure
from jbop.auditing.views.text import group_name, number
from jbop.auditing.views.view import Table, View
from jbop.auditing.views.wording import confidence, not_covered

_MOST_GROUPS_SHOWN = 250

Audits = Mapping[str, Audit]


def shared_notes(audits: Audits) -> list[str]:
    """Each note once, after the headings that it belongs to unless all have it."""
    holders: dict[str, list[str]] = {}
    for name, audit in audits.items():
        for note in audit.notes:
            holders.setdefault(note, []).append(name)
    return [
        note if len(names) == len(audits) else f"{', '.join(names)}: {note}"
        for note, names in holders.items()
    ]


def side_by_side(audits: Audits) -> Table:
    lines = [[audit.groups[place] for audit in audits.values()] for place in _places(audits)]
    lines.append([audit.overall for audit in audits.values()])
    rows = [
        [
            group_name(same[0].key) or "Total",
            "hidden" if same[0].hidden else f"{same[0].n:,}",
            *map(_cell, same),
        ]
        for same in lines
    ]
    rows.append(["Verdict", "", *map(audit_finding, audits.values())])
    return Table(["Group", "n", *audits], rows, text_columns=[0])


def _is_in_order(audit: Audit) -> bool:
    return len(audit.groups) <= _MOST_GROUPS_SHOWN and audit.options.depth is None


def _places(audits: Audits) -> Sequence[int]:
    """Of the groups to show. Where the worst come first, the audits take turns to name theirs."""
    first = next(iter(audits.values()))
    if _is_in_order(first):
        return range(len(first.groups))
    places = {tuple(group.key.items()): place for place, group in enumerate(first.groups)}
    turns = zip(*(worst_first(audit.groups, _MOST_GROUPS_SHOWN) for audit in audits.values()), strict=True)
    worst = dict.fromkeys(places[tuple(group.key.items())] for turn in turns for group in turn)
    return list(worst)[:_MOST_GROUPS_SHOWN]


def _cell(group: GroupResult) -> str:
    bop, low, high = (number(value, signed=True) for value in (gain_of(group), group.low, group.high))
    return "-" if group.hidden else f"{bop} [{low}, {high}]"


def side_by_side_notes(audits: Audits, sentences: Sequence[str] = ()) -> list[str]:
    first = next(iter(audits.values()))
    lines = [
        f"Each cell is the benefit of personalization (BoP) and its {confidence(first)} interval; positive means "
        "helped. The intervals allow for the number of groups, not for the number of columns.",
        *sentences,
    ]
    if not _is_in_order(first):
        total = len(first.groups)
        cut = f", and {_MOST_GROUPS_SHOWN} of {total:,} are shown" if total > _MOST_GROUPS_SHOWN else ""
        lines.append(f"The worst groups come first{cut}.")
    if first.rows["dropped"]:
        lines.append(f"Rows dropped: {first.rows['dropped']:,} of {first.rows['given']:,}.")
    return lines + shared_notes(audits)


def _notes(comparison: Comparison) -> list[str]:
    audits = comparison.audits.values()
    scope = [Measure.of(audit.options).definition for audit in audits]
    scope += [Measure.of(audit.options).caveat for audit in audits]
    scope += [sentence for audit in audits for sentence in not_covered(audit)]
    return side_by_side_notes(comparison.audits, list(dict.fromkeys(filter(None, scope))))


VIEW: View[Comparison] = View(
    headline=lambda comparison: [], table=lambda comparison: side_by_side(comparison.audits), notes=_notes
)
