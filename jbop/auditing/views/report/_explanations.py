"""One page for both measures of an audit of explanations."""

from collections.abc import Sequence
from typing import Any

from jbop.auditing.results.audit import Audit
from jbop.auditing.views.findings import FROM_WORST
from jbop.auditing.views.measure import capitalized
from jbop.auditing.views.report._audit import TONES, grouping, guarantees, headline, shown_settings
from jbop.auditing.views.report._frame import page_record, render_page
from jbop.auditing.views.text import model_names
from jbop.auditing.views.wording import not_covered, training_noise, what_is_shown

_MOST_GROUPS = 150


def explanations_report(
    audits: Sequence[Audit],
    notes: Sequence[str],
    figures: Any,
    title: str | None,
    names: Sequence[str] | None,
    input_hash: str | None,
) -> str:
    """`figures` is the result's JSON."""
    names = None if names is None else model_names(names)
    first, challenger = audits[0], names[1] if names else None
    sections = [
        {
            "audit": audit,
            "title": capitalized(audit.options.measure or ""),
            "headline": headline(audit).lower(),
            "shown": what_is_shown(audit, challenger),
        }
        for audit in audits
    ]
    if len(set(map(headline, audits))) == 1:
        outcome = f"On both measures: {headline(first).lower()}"
    else:
        outcome = " ".join(f"{section['title']}: {section['headline']}." for section in sections)
    settings = {name: value for name, value in shown_settings(first).items() if name != "measure"}
    question = (
        f"Does {challenger or 'the personalized model'} have more faithful explanations for every group?"
    )
    return render_page(
        "explanations.html",
        title=question if title is None else title,
        headline=outcome,
        tone=min((TONES[audit.verdict] for audit in audits), key=FROM_WORST.index),
        summary="An explanation is faithful if the features that it names are those that drive the prediction.",
        record=page_record(settings, figures, input_hash=input_hash),
        audits=audits,
        first=first,
        grouping=grouping(first),
        guarantees=guarantees((group for audit in audits for group in audit.groups), "interval"),
        most=_MOST_GROUPS,
        names=names,
        notes=notes,
        scope=" ".join([*training_noise(first), *not_covered(first)]),
        sections=sections,
    )
