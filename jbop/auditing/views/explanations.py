"""How an audit of explanations reads: both measures, side by side."""

from collections.abc import Mapping, Sequence

import numpy as np

from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.explanations import ExplanationAudit
from jbop.auditing.views.comparison import shared_notes, side_by_side, side_by_side_notes
from jbop.auditing.views.frames import GROUP_FIELDS, Columns, fields_of, group_table
from jbop.auditing.views.report import explanations_report
from jbop.auditing.views.text import counted
from jbop.auditing.views.view import View
from jbop.auditing.views.wording import not_covered, training_noise, what_is_shown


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
) -> str:
    audits = [result.sufficiency, result.incomprehensiveness]
    return explanations_report(
        audits, shared_notes(_audits(result)), result.to_dict(), title, names, input_hash
    )


VIEW = View(
    headline=_headline,
    table=lambda result: side_by_side(_audits(result)),
    notes=lambda result: side_by_side_notes(_audits(result)),
    columns=_columns,
    page=_page,
    paragraph_break="\n\n",
)
