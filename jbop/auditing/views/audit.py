"""How an audit reads."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from jbop.auditing.planning import plan
from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.results.plan import GroupPlan, Plan
from jbop.auditing.views.findings import (
    can_be_planned,
    figure_cells,
    finding,
    gain_of,
    groups_to_show,
    has_loss,
    is_undefined,
    p_value,
    rests_on_joint_test,
    shows_loss,
    worst_first,
)
from jbop.auditing.views.frames import GROUP_FIELDS, Columns, fields_of, group_table
from jbop.auditing.views.measure import Measure, capitalized
from jbop.auditing.views.page import (
    Bullets,
    Grid,
    Heading,
    Page,
    Paragraph,
    Section,
    Span,
    Text,
    bold,
    isolated,
    item,
    page_record,
)
from jbop.auditing.views.plan import plan_summary, status_of
from jbop.auditing.views.sections import (
    TONES,
    assumptions,
    both_models,
    figures,
    forest,
    guarantee,
    outcome_in_brief,
    plot_guide,
    rows_in_brief,
    rows_used,
    same_rows,
    shown_settings,
    tolerated_harm,
    with_loss_marked,
)
from jbop.auditing.views.text import (
    counted,
    group_name,
    group_names,
    label_text,
    number,
    plain,
    typeset,
)
from jbop.auditing.views.view import Table, View
from jbop.auditing.views.wording import (
    MOST_NAMED,
    blend_advice,
    confidence,
    names_of,
    still_to_come,
    verdict_sentence,
    with_names,
)

_MOST_GROUPS_SHOWN = 250
_MOST_GROUPS_ON_PAGE = 1000
_MOST_LISTED = 8
_MOST_BEHIND = 5


def _table(audit: Audit) -> Table:
    # Overlapping groups would leave most cells of a column for each attribute empty.
    overlap = audit.options.depth is not None
    columns = ["group"] if overlap else list(audit.groups[0].key)
    unit = Measure.of(audit.options).unit
    sizes = ["n", f"{unit}s"] if unit else ["n"]
    names = names_of(audit)
    models = ["generic", "personalized", "BoP"] if names is None else [*names, "benefit"]
    header = [*columns, *sizes, *models, "low", "high", "p", "verdict"]

    def labels(group: GroupResult) -> list[str]:
        return [group_name(group.key)] if overlap else list(map(label_text, group.key.values()))

    def cells(group: GroupResult) -> list[str]:
        row = [*figure_cells(group), p_value(group)]
        if unit:
            row.insert(1, "-" if group.hidden else f"{group.units:,}")
        return row

    rows = [
        [*labels(group), *cells(group), finding(group)] for group in groups_to_show(audit, _MOST_GROUPS_SHOWN)
    ]
    blanks = ["" for _ in columns[1:]]
    rows.append(["all rows", *blanks, *cells(audit.overall), ""])
    return Table(header, rows, text_columns=[*range(len(columns)), len(header) - 1])


def _notes(audit: Audit) -> list[str]:
    settings = audit.options
    measure = Measure.of(audit.options)
    estimate, low, high = _gamma(audit, number)
    in_gate = f" and the gate's {settings.comparisons:,} audits" if settings.comparisons > 1 else ""
    if names := names_of(audit):
        models = "Under each model's name is its"
        benefit = f"The benefit of replacing {names[0]} with {names[1]}"
    else:
        models = "Generic and personalized are each model's"
        benefit = "BoP, the benefit of personalization,"
    lines = [
        f"{models} {measure.described}.",
        f"{benefit} is {measure.improvement}, so positive means helped.",
        f"Low and high bound it with {confidence(audit)} confidence; "
        f"they and p allow for the number of groups{in_gate}.",
        f"Least group {'benefit' if names else 'BoP'} (gamma): {estimate}, bounded by {low} and {high}.",
        f"Rows: {rows_in_brief(audit)}.",
    ]
    if len(audit.groups) > _MOST_GROUPS_SHOWN:
        lines.append(
            f"Shown: the worst {_MOST_GROUPS_SHOWN} of {len(audit.groups):,} groups; to_frame() and the JSON have all."
        )
    if settings.depth is not None:
        lines.append("The worst groups come first. Groups of different columns share rows.")
    if any(rests_on_joint_test(group, settings.margin) for group in audit.groups):
        lines.append(
            "Some verdicts rest on gamma's lower bound, which covers every group and is tighter than low."
        )
    if settings.min_cell:
        lines.append(
            f"Figures of groups under {counted(settings.min_cell, 'row')} are hidden, with any that would give "
            "them away; they count in the verdict."
        )
    if len(small := audit.too_small) > MOST_NAMED:
        keys = [group.key for group in small[:_MOST_LISTED]]
        lines.append(f"Too small to judge: {group_names(keys, len(small))}.")
    if audit.unobserved:
        lines.append(f"No rows for: {group_names(audit.unobserved[:_MOST_LISTED], audit.unobserved_count)}.")
    return [*lines, *audit.notes, *filter(None, [blend_advice(audit)])]


def _gamma(audit: Audit, written: Callable[..., str]) -> list[str]:
    """Its estimate and both bounds."""
    absent = "hidden" if audit.options.min_cell else "undefined"
    gamma = audit.gamma
    estimate = next((gain_of(group) for group in audit.groups if group.bop == gamma.estimate), gamma.estimate)
    return [absent if math.isnan(x) else written(x, signed=True) for x in (estimate, gamma.low, gamma.high)]


def _columns(audit: Audit) -> Columns:
    return group_table([group.key for group in audit.groups], fields_of(audit.groups, GROUP_FIELDS))


def _page(
    audit: Audit,
    title: str | None,
    names: Sequence[str] | None,
    input_hash: str | None,
    source: Mapping[str, str] | None,
) -> Page:
    stored = audit.to_dict() if input_hash is None else None
    audit = with_names(audit, names)
    names = names_of(audit)
    challenger = names[1] if names else None
    question = f"Does every group gain from {challenger or 'the personalized model'}?"
    return Page(
        title=question if title is None else title,
        headline=outcome_in_brief(audit),
        tone=TONES[audit.verdict],
        summary=verdict_sentence(audit),
        findings=[*_groups_behind(audit), guarantee([audit], "group")],
        sections=[
            _introduction(audit, names),
            *_benefit_by_group(audit),
            *_figures_by_group(audit, names),
            *rows_used(audit),
            *_what_is_needed(audit),
            *assumptions(audit.notes),
        ],
        record=page_record(shown_settings(audit), stored, input_hash=input_hash, source=source),
    )


def _groups_behind(audit: Audit) -> list[Section]:
    """The groups that the verdict turns on."""
    measure = Measure.of(audit.options)
    items = []
    for group in worst_first(audit.groups, _MOST_BEHIND):
        is_cause = group.verdict == TONES[audit.verdict] or has_loss(group)
        if group.verdict == "benefits" or not is_cause:
            continue
        found = Span("span", f"{capitalized(finding(group))}.", "finding")
        text: list[Text] = [isolated(group_name(group.key)), ": ", found]
        if group.hidden:
            text.append(" Its figures are hidden.")
        elif not is_undefined(group):
            text.append(f" In {measure.size(group)}, {measure.change(group)}.")
        items.append(item(text, style=with_loss_marked(group.verdict, group)))
    return [Bullets(items, "behind")] if items else []


def _introduction(audit: Audit, names: Sequence[str] | None) -> Paragraph:
    measure = Measure.of(audit.options)
    old, new = names or ("the generic one", "the personalized model")
    return Paragraph(
        [
            both_models(names),
            f" were scored on {same_rows(audit)}. A group's ",
            bold("benefit"),
            f" is {measure.improvement}{measure.at_threshold} when {new} takes the place of {old}. "
            "Above zero, the change helps; below zero, it harms.",
            tolerated_harm(audit.options.margin),
        ]
    )


def _benefit_by_group(audit: Audit) -> list[Section]:
    sections: list[Section] = [Heading("Benefit by group"), Paragraph(plot_guide([audit]))]
    if len(audit.groups) > _MOST_GROUPS_ON_PAGE:
        cut = bold(f"This report shows the worst {_MOST_GROUPS_ON_PAGE:,} of {len(audit.groups):,} groups.")
        sections.append(Paragraph([cut, " The verdict covers them all, and the audit's JSON lists them."]))
    return [*sections, forest(audit, _MOST_GROUPS_ON_PAGE)]


def _figures_by_group(audit: Audit, names: Sequence[str] | None) -> list[Section]:
    measure = Measure.of(audit.options)
    estimate, low, high = _gamma(audit, typeset)
    guide = (
        f"Under each model's name is its {measure.described}. {measure.meaning} The groups' intervals and p-values "
        f"allow for the number of groups; a p-value below {plain(audit.options.alpha)} means that the interval "
        f"excludes zero. The least benefit of any group is {estimate} (lower bound {low}, upper bound {high})."
    )
    return [Heading("The figures"), Paragraph(guide), figures(audit, names, _MOST_GROUPS_ON_PAGE)]


def _what_is_needed(audit: Audit) -> list[Section]:
    sections: list[Section] = [Heading("What more data is needed"), Paragraph(_what_is_open(audit))]
    is_open = audit.verdict not in ("all_benefit", "some_harmed") and not shows_loss(audit)
    if is_open and audit.options.epsilon:
        sections += _rows_needed(audit, plan(audit, epsilon=audit.options.epsilon))
    elif is_open and can_be_planned(audit):
        advice = (
            "To learn how many rows it would take, audit again with an epsilon: the least gain that matters."
        )
        sections.append(Paragraph(advice))
    if advice := blend_advice(audit):
        sections.append(Paragraph(advice.replace("`", "")))
    return sections


def _what_is_open(audit: Audit) -> str:
    losing = list(filter(has_loss, audit.groups))
    sentences = []
    if audit.verdict == "all_benefit":
        sentences.append("None for these groups: a gain is shown for each of them.")
    elif audit.verdict == "some_harmed":
        sentences.append(
            "None to reach a verdict: a harm is shown, and it is the model that would have to change."
        )
    elif shows_loss(audit):
        sentences.append(
            "A loss is shown, so it would take another model, not more rows, for every group to gain."
        )
    if unsized := sum(group.verdict == "undecided" for group in losing):
        sentences.append(
            f"More rows could tell whether the loss of {counted(unsized, 'group')} exceeds the margin."
        )
    if unsettled := sum(group.verdict not in ("benefits", "harmed") for group in audit.groups) - len(losing):
        # With an epsilon, a plan says whether more rows are worth having.
        prospect = "" if audit.options.epsilon else "; more rows could tell whether there is one"
        sentences.append(f"A gain is not shown for {counted(unsettled, 'group')}{prospect}.")
    if audit.too_small:
        sentences.append(f"A group needs {counted(audit.options.min_rows, 'row')} to be judged.")
    if audit.unobserved_count:
        sentences.append("A combination with no rows needs rows of its own, if the model is to serve it.")
    return " ".join([*sentences, still_to_come(audit)]).strip()


def _rows_needed(audit: Audit, planned: Plan) -> list[Section]:
    origin = f"The gain of {plain(planned.epsilon)} is the one that was declared to matter."
    opening = Paragraph(f"{origin} {plan_summary(planned, 'This audit')}")

    shown = groups_to_show(audit, _MOST_GROUPS_ON_PAGE)
    keys = {tuple(group.key.items()) for group in shown if not group.hidden}
    groups = [group for group in planned.groups if tuple(group.key.items()) in keys]
    if not any(group.status == "open" for group in groups):
        return [opening]
    cells = [_planned_cells(group, audit.options.clustered) for group in groups]
    table = Grid.of(list(cells[0]), [list(row.values()) for row in cells])

    notes = ["Detectable now is the true gain for which a group's rows would be enough today."]
    if any(group.rough for group in groups):
        notes.append("A rough figure rests on too few rows, or on too little variation in them.")
    reasons = Counter(group.reason for group in groups if group.reason)
    notes += [f"A dash, in {counted(count, 'group')}: {reason}." for reason, count in reasons.items()]
    return [opening, table, Paragraph(" ".join([*notes, *planned.notes]), "aside")]


def _planned_cells(group: GroupPlan, clustered: bool) -> dict[str, str]:
    def needed(count: int | None) -> str:
        if count is None:
            return "–"
        return f"{count:,} (rough)" if group.rough else f"{count:,}"

    cells = {
        "Group": group_name(group.key),
        "Status": capitalized(status_of(group)),
        "Rows now": f"{group.n:,}",
        "More rows": needed(group.n_more) if group.status == "open" else "none",
    }
    if clustered:
        cells["Clusters in all"] = needed(group.units_needed if group.status == "open" else None)
    cells["Detectable now"] = "–" if group.detectable is None else number(group.detectable)
    return cells


VIEW = View(
    headline=lambda audit: [verdict_sentence(audit)], table=_table, notes=_notes, columns=_columns, page=_page
)
