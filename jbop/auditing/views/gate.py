"""How a gate reads: its decision, and the metrics and groups behind it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.results.gate import Gate
from jbop.auditing.views.findings import (
    audit_finding,
    figure_cells,
    finding,
    has_loss,
    is_undefined,
    only_all_rows_lose,
    shows_loss,
    worst_first,
)
from jbop.auditing.views.frames import GROUP_FIELDS, Columns, fields_of, group_table
from jbop.auditing.views.measure import Measure, capitalized
from jbop.auditing.views.report import (
    TONES,
    grouping,
    guarantees,
    headline,
    page_record,
    render_page,
    shown_settings,
)
from jbop.auditing.views.text import (
    check_text,
    counted,
    group_name,
    joined,
    printable,
)
from jbop.auditing.views.view import Table, View
from jbop.auditing.views.wording import (
    confidence,
    not_covered,
    smaller_losses,
    some_of,
    still_to_come,
    worst_change,
)

PASSING = ("all_benefit", "none_harmed")
_FROM_BEST = (*PASSING, "undecided", "some_harmed")
_MOST_DESCRIBED = 5


def decision(gate: Gate) -> str:
    verdicts = gate.verdicts
    passing = [printable(name) for name, verdict in verdicts.items() if verdict in PASSING]
    margins = any(audit.options.margin for audit in gate.audits.values())
    metrics = joined([Measure.of(audit.options).name for audit in _audits_of(gate, gate.candidates[0])])
    rule = f"To pass, a candidate must be shown to improve every group's {metrics}"
    rule += ", or to stay within the margin where there is one." if margins else "."
    if not passing:
        return f"No candidate passes. {rule}"
    more = [f"{len(passing) - _MOST_DESCRIBED:,} more"] * (len(passing) > _MOST_DESCRIBED)
    share = f"{len(passing):,} of {counted(len(verdicts), 'candidate')} pass{'es' * (len(passing) == 1)}"
    names = joined(passing[:_MOST_DESCRIBED] + more)
    outcome = "the candidate passes" if len(verdicts) == 1 else f"{share}: {names}"
    return f"With {confidence(first_audit(gate))} confidence, {outcome}. {rule}"


def best_first(gate: Gate) -> dict[str, str]:
    return dict(sorted(gate.verdicts.items(), key=lambda item: _FROM_BEST.index(item[1])))


def reasons(gate: Gate, candidate: str, verdict: str) -> list[str]:
    """Sentences on the metrics and groups behind a candidate's verdict. A loss that is shown is always among them."""
    if verdict == "all_benefit":
        return ["Every group gains on every metric."]
    audits = _audits_of(gate, candidate)
    losses = [
        sentence
        for audit in sorted(audits, key=lambda each: -_FROM_BEST.index(each.verdict))
        for sentence in _losses(audit)
    ]
    if verdict != "undecided":
        return ["No group loses more than a margin allows."] * (verdict == "none_harmed") + losses
    # Beside a loss that may exceed its margin, the names of all the groups that are merely open would bury it.
    if any(has_loss(group) and group.verdict == "undecided" for audit in audits for group in audit.groups):
        names = [Measure.of(audit.options).name for audit in audits if _open_groups(audit)]
        return losses + ([f"Other groups are undecided on {joined(names)}."] if names else [])
    return losses + [sentence for audit in audits for sentence in _open_questions(audit)]


def advice(gate: Gate) -> str:
    """What to do where no candidate passes and rows may be all that one lacks."""
    verdicts = gate.verdicts
    if any(verdict in PASSING for verdict in verdicts.values()) or not any(
        verdict == "undecided" and not any(map(shows_loss, _audits_of(gate, name)))
        for name, verdict in verdicts.items()
    ):
        return ""
    return "It would take more rows from the undecided groups to decide; jbop.plan says how many."


def outcome(verdict: str) -> str:
    return "passes" if verdict in PASSING else "fails" if verdict == "some_harmed" else "is undecided"


def limits(gate: Gate) -> list[str]:
    """All of a gate's audits have the same rows and groups."""
    audit = first_audit(gate)
    return [*filter(None, [still_to_come(audit)]), *not_covered(audit)]


def gate_notes(gate: Gate) -> list[str]:
    """Each note once, after the audits that it belongs to unless all have it."""
    holders: dict[str, list[tuple[str, str]]] = {}
    for names, audit in gate.audits.items():
        for note in audit.notes:
            holders.setdefault(note, []).append(names)
    count = len(gate.candidates)

    def scope(audits: list[tuple[str, str]]) -> str:
        by_metric = Counter(metric for _, metric in audits)
        names = (metric if by_metric[metric] == count else f"{metric} of {name}" for name, metric in audits)
        return "" if len(audits) == len(gate.audits) else f"For {joined(list(dict.fromkeys(names)))}: "

    return [printable(scope(audits)) + note for note, audits in holders.items()]


def first_audit(gate: Gate) -> Audit:
    return next(iter(gate.audits.values()))


def _audits_of(gate: Gate, candidate: str) -> list[Audit]:
    return [audit for (name, _), audit in gate.audits.items() if name == candidate]


def _losses(audit: Audit) -> list[str]:
    measure, margin, total = Measure.of(audit.options), audit.options.margin, len(audit.groups)
    on, sentences = f"On {measure.name}", []
    if harmed := [group for group in audit.groups if group.verdict == "harmed"]:
        beyond = f" by more than the margin of {margin:g}" * (margin > 0)
        sentences += [f"{on}, it harms {some_of(harmed, total)}{beyond}.", worst_change(harmed, measure)]
    sentences += smaller_losses(audit, measure, f"{on}, a loss")
    if only_all_rows_lose(audit):
        sentences.append(f"A loss is shown for all rows together: {measure.change(audit.overall)}.")
    return list(filter(None, sentences))


def _open_groups(audit: Audit) -> list[GroupResult]:
    return [group for group in audit.groups if group.verdict == "undecided" and not has_loss(group)]


def _open_questions(audit: Audit) -> list[str]:
    name, margin, total = Measure.of(audit.options).name, audit.options.margin, len(audit.groups)
    groups, sentences = _open_groups(audit), []
    if unsettled := [group for group in groups if not is_undefined(group)]:
        harm = f"harm beyond the margin of {margin:g}" if margin else "harm"
        sentences.append(f"On {name}, {harm} is not ruled out for {some_of(unsettled, total)}.")
    if undefined := list(filter(is_undefined, groups)):
        sentences.append(f"{capitalized(name)} is undefined for {some_of(undefined, total)}.")
    return sentences


def _paragraphs(gate: Gate) -> list[str]:
    verdicts = list(best_first(gate).items())
    described = [
        " ".join([f"Candidate {printable(name)} {outcome(verdict)}.", *reasons(gate, name, verdict)])
        for name, verdict in verdicts[:_MOST_DESCRIBED]
    ]
    if rest := Counter(outcome(verdict) for _, verdict in verdicts[_MOST_DESCRIBED:]):
        plural = {"passes": "pass", "fails": "fail", "is undecided": "are undecided"}
        counts = [f"{count:,} {word if count == 1 else plural[word]}" for word, count in rest.items()]
        described.append(f"Of the other candidates, {joined(counts)}.")
    return [decision(gate), *described, *limits(gate), *filter(None, [advice(gate)])]


def _table(gate: Gate) -> Table:
    rows, metrics = [], gate.metrics
    for name in best_first(gate):
        for metric in metrics:
            audit = gate.audits[name, metric]
            # Among the groups that cause the verdict: a loss within the margin leaves nothing undecided.
            causes = [group for group in audit.groups if group.verdict == audit.verdict]
            (worst,) = worst_first(causes or audit.groups, 1)
            verdict = audit.verdict.replace("_", " ")
            rows.append([name, metric, verdict, group_name(worst.key), *figure_cells(worst), finding(worst)])
    figures = ["n", "generic", "candidate", "BoP", "low", "high"]
    header = ["candidate", "metric", "verdict", "worst group", *figures, "its verdict"]
    return Table(header, rows, text_columns=[0, 1, 2, 3, len(header) - 1])


def _notes(gate: Gate) -> list[str]:
    first, scores = first_audit(gate), []
    for audit in _audits_of(gate, gate.candidates[0]):
        margin = audit.options.margin
        scores.append(Measure.of(audit.options).described + f", with a margin of {margin:g}" * (margin > 0))
    lines = [
        f"The figures are those of the worst group: {'; '.join(scores)}.",
        "BoP is how much better the candidate does than the generic model, so positive means helped.",
        f"Low and high bound it with {confidence(first)} confidence, for all candidates, metrics and groups at once.",
        "With the same confidence, no candidate passes or fails wrongly. The verdict on one metric is only a guide.",
        "Rows: {given:,} given, {used:,} used, {dropped:,} dropped.".format(**first.rows),
    ]
    return [*lines, *gate_notes(gate)]


def _columns(gate: Gate) -> Columns:
    rows = [(names, group) for names, audit in gate.audits.items() for group in audit.groups]
    groups = [group for _, group in rows]
    leading = {
        "candidate": [candidate for (candidate, _), _ in rows],
        "metric": [metric for (_, metric), _ in rows],
    }
    return group_table([group.key for group in groups], fields_of(groups, GROUP_FIELDS), leading)


# The audits share this many rows of plots, so that the page stays one that can be read and printed.
_GROUPS_IN_ALL = 300
_FEWEST_GROUPS = 12


def _page(
    gate: Gate,
    title: str | None,
    generic_name: str | None,
    input_hash: str | None,
    source: Mapping[str, str] | None,
) -> str:
    generic = None if generic_name is None else check_text(generic_name, "generic_name")
    verdicts, first, metrics = best_first(gate), first_audit(gate), gate.metrics
    candidates = [
        {
            "name": printable(name),
            "tone": TONES[verdict],
            "outcome": outcome(verdict),
            "reasons": " ".join(reasons(gate, name, verdict)),
            "sections": [_section(gate.audits[name, metric]) for metric in metrics],
        }
        for name, verdict in verdicts.items()
    ]
    passing = [printable(name) for name, verdict in verdicts.items() if verdict in PASSING]
    winners = (
        f"Candidate {passing[0]} passes"
        if len(passing) == 1
        else f"{counted(len(passing), 'candidate')} pass"
    )
    return render_page(
        "gate.html",
        title=f"Which candidates may replace {generic or 'the generic model'}?" if title is None else title,
        headline=winners if passing else "No candidate passes",
        tone=TONES[next(iter(verdicts.values()))],
        summary=decision(gate).removeprefix("No candidate passes. "),
        record=page_record(_settings(gate), gate.to_dict(), input_hash=input_hash, source=source),
        advice=advice(gate),
        audits=gate.audits.values(),
        candidates=candidates,
        confidence=confidence(first),
        first=first,
        generic=generic,
        grouping=grouping(first),
        guarantees=guarantees(
            (group for audit in gate.audits.values() for group in audit.groups), "interval"
        ),
        limits=" ".join(limits(gate)),
        most=max(_FEWEST_GROUPS, _GROUPS_IN_ALL // len(gate.audits)),
        notes=gate_notes(gate),
    )


def _section(audit: Audit) -> dict[str, Any]:
    measure = Measure.of(audit.options)
    return {
        "audit": audit,
        "measure": measure,
        "title": capitalized(measure.name),
        "headline": headline(audit),
        "finding": capitalized(audit_finding(audit)),
        "tone": TONES[audit.verdict],
    }


def _settings(gate: Gate) -> dict[str, Any]:
    """A setting on which the metrics differ is given for each of them."""
    own = {metric: shown_settings(gate.audits[gate.candidates[0], metric]) for metric in gate.metrics}
    settings: dict[str, Any] = {"metrics": ", ".join(own)}
    for name in dict.fromkeys(
        name for each in own.values() for name in each if name not in ("loss", "metric")
    ):
        values = {metric: each[name] for metric, each in own.items() if each.get(name) is not None}
        if len(values) == len(own) and len(set(map(str, values.values()))) == 1:
            settings[name] = values[gate.metrics[0]]
        elif values:
            settings[name] = values
    return settings


VIEW = View(headline=_paragraphs, table=_table, notes=_notes, columns=_columns, page=_page)
