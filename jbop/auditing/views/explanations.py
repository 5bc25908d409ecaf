"""How an audit of explanations reads: both measures, side by side."""

from collections.abc import Mapping, Sequence

import numpy as np

from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.explanations import ExplanationAudit
from jbop.auditing.views.comparison import shared_notes, side_by_side, side_by_side_notes
from jbop.auditing.views.findings import FROM_WORST
from jbop.auditing.views.frames import GROUP_FIELDS, Columns, fields_of, group_table
from jbop.auditing.views.measure import capitalized
from jbop.auditing.views.page import Bullets, Heading, Page, Paragraph, Part, Section, Text, bold, page_record
from jbop.auditing.views.sections import (
    TONES,
    assumptions,
    both_models,
    figures,
    forest,
    groups_left_out,
    guarantee,
    outcome_in_brief,
    plot_guide,
    rows_used,
    same_rows,
    shown_settings,
)
from jbop.auditing.views.text import counted, model_names, plain
from jbop.auditing.views.view import View
from jbop.auditing.views.wording import not_covered, training_noise, what_is_shown, with_names

_MOST_GROUPS_ON_PAGE = 150


def explanation_notes(r: int, ignored: Mapping[str, str | None], costs: np.ndarray) -> list[str]:
    """`costs` are `[metrics, models, refits, rows]`. `ignored` has, for each fit, a feature wrongly left out."""
    refits = costs.shape[2]
    notes = [
        f"A row's explanation is its {counted(r, 'most important feature')}. The verdict holds only for that number, "
        "this attribution method and this baseline."
    ]
    if refits == 1:
        notes.append(
            "The intervals for explanations leave out the noise of training, so they describe these two fits only. "
            "To include it, pass 3 or more refits of each model."
        )
    else:
        notes.append(
            f"Costs are averaged over {refits} refits of each model. The intervals include the noise of training, "
            "which is taken to be about normal, and which more refits reduce but more rows do not."
        )
        notes += [
            f"All refits of the {name} model have the same costs, so they show no noise of training. If its training "
            "is random, check that each refit had its own seed."
            for name, own in zip(MODELS, costs.swapaxes(0, 1), strict=True)
            if (own == own[:, :1]).all()
        ]
    return notes + [
        f"The attributions given for {name} are 0 for {feature} in every row, yet removing it changes the output."
        for name, feature in ignored.items()
        if feature
    ]


def _audits(result: ExplanationAudit) -> dict[str, Audit]:
    return {"Incomprehensiveness": result.incomprehensiveness, "Sufficiency": result.sufficiency}


def _scope(result: ExplanationAudit) -> str:
    return " ".join([*training_noise(result.sufficiency), *not_covered(result.sufficiency)])


def _headline(result: ExplanationAudit) -> list[str]:
    return [*map(what_is_shown, _audits(result).values()), _scope(result)]


def _columns(result: ExplanationAudit) -> Columns:
    groups = [*result.sufficiency.groups, *result.incomprehensiveness.groups]
    metrics = [name for name in ("sufficiency", "incomprehensiveness") for _ in result.sufficiency.groups]
    return group_table([group.key for group in groups], fields_of(groups, GROUP_FIELDS), {"metric": metrics})


def _page(
    result: ExplanationAudit, title: str | None, names: Sequence[str] | None, input_hash: str | None
) -> Page:
    names = None if names is None else model_names(names)
    challenger = names[1] if names else None
    question = (
        f"Does {challenger or 'the personalized model'} have more faithful explanations for every group?"
    )
    audits = [result.sufficiency, result.incomprehensiveness]
    if len(set(map(outcome_in_brief, audits))) == 1:
        headline = f"On both measures: {outcome_in_brief(audits[0]).lower()}"
    else:
        headline = " ".join(f"{_outcome(audit)}." for audit in audits)
    settings = {name: value for name, value in shown_settings(audits[0]).items() if name != "measure"}
    return Page(
        title=question if title is None else title,
        headline=headline,
        tone=min((TONES[audit.verdict] for audit in audits), key=FROM_WORST.index),
        summary="An explanation is faithful if the features that it names are those that drive the prediction.",
        findings=[
            Bullets.of([what_is_shown(with_names(audit, names)) for audit in audits], "behind"),
            Paragraph(bold(_scope(result)), "next"),
            guarantee(audits, "interval"),
        ],
        sections=[
            *_introduction(audits, names),
            *(_one_measure(audit, names) for audit in audits),
            *rows_used(audits[0]),
            *assumptions(shared_notes(_audits(result))),
        ],
        record=page_record(settings, result.to_dict(), input_hash=input_hash),
    )


def _outcome(audit: Audit) -> str:
    return f"{capitalized(audit.options.measure or '')}: {outcome_in_brief(audit).lower()}"


def _introduction(audits: Sequence[Audit], names: Sequence[str] | None) -> list[Section]:
    first = audits[0]
    meaning: list[Text] = [
        both_models(names),
        f" were explained on {same_rows(first)}. This page says nothing about which of them predicts better. ",
        "A group's ",
        bold("benefit"),
        " is how much its cost falls. Above zero, its explanations become more faithful; below zero, less.",
    ]
    if first.options.margin:
        meaning.append(f" A harm of up to {plain(first.options.margin)} is tolerated.")
    guide = [
        plot_guide(audits),
        " The confidence is for each measure on its own.",
        groups_left_out(first, _MOST_GROUPS_ON_PAGE, "audit"),
    ]
    return [Paragraph(meaning), Paragraph(guide)]


def _one_measure(audit: Audit, names: Sequence[str] | None) -> Part:
    most = _MOST_GROUPS_ON_PAGE
    return Part([Heading(_outcome(audit)), forest(audit, most), figures(audit, names, most)])


VIEW = View(
    headline=_headline,
    table=lambda result: side_by_side(_audits(result)),
    notes=lambda result: side_by_side_notes(_audits(result)),
    columns=_columns,
    page=_page,
    paragraph_break="\n\n",
)
