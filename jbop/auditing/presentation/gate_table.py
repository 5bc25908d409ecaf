"""A gate's decision in words, and the metrics and groups behind it as a table."""

from collections import Counter

from jbop.auditing.presentation.audit_table import figure_cells
from jbop.auditing.presentation.findings import (
    finding,
    has_loss,
    is_undefined,
    only_all_rows_lose,
    shows_loss,
    worst_first,
)
from jbop.auditing.presentation.measure import Measure, capitalized
from jbop.auditing.presentation.text import (
    counted,
    group_name,
    html_table,
    joined,
    printable,
    text_table,
    wrapped,
)
from jbop.auditing.presentation.wording import (
    confidence,
    not_covered,
    smaller_losses,
    some_of,
    still_to_come,
    worst_change,
)
from jbop.auditing.results.audit import AuditRecord, GroupResult
from jbop.auditing.results.gate import GateRecord

PASSING = ("all_benefit", "none_harmed")
_FROM_BEST = (*PASSING, "undecided", "some_harmed")
_MOST_DESCRIBED = 5
_TEXT_COLUMNS = (0, 1, 2, 3, 10)


def gate_sentence(gate: GateRecord) -> str:
    """The decision, and the reasons for the first few candidates."""
    return " ".join(_paragraphs(gate))


def decision(gate: GateRecord) -> str:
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


def best_first(gate: GateRecord) -> dict[str, str]:
    return dict(sorted(gate.verdicts.items(), key=lambda item: _FROM_BEST.index(item[1])))


def reasons(gate: GateRecord, candidate: str, verdict: str) -> list[str]:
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


def advice(gate: GateRecord) -> str:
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


def limits(gate: GateRecord) -> list[str]:
    """All of a gate's audits have the same rows and groups."""
    audit = first_audit(gate)
    return [*filter(None, [still_to_come(audit)]), *not_covered(audit)]


def gate_notes(gate: GateRecord) -> list[str]:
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


def first_audit(gate: GateRecord) -> AuditRecord:
    return next(iter(gate.audits.values()))


def as_text(gate: GateRecord) -> str:
    above, below = ("\n".join(map(wrapped, lines)) for lines in (_paragraphs(gate), _footer(gate)))
    return f"{above}\n\n{text_table(*_table(gate), text_columns=_TEXT_COLUMNS)}\n\n{below}"


def as_html(gate: GateRecord) -> str:
    return html_table(*_table(gate), text_columns=_TEXT_COLUMNS, above=_paragraphs(gate), below=_footer(gate))


def _audits_of(gate: GateRecord, candidate: str) -> list[AuditRecord]:
    return [audit for (name, _), audit in gate.audits.items() if name == candidate]


def _losses(audit: AuditRecord) -> list[str]:
    measure, margin, total = Measure.of(audit.options), audit.options.margin, len(audit.groups)
    on, sentences = f"On {measure.name}", []
    if harmed := [group for group in audit.groups if group.verdict == "harmed"]:
        beyond = f" by more than the margin of {margin:g}" * (margin > 0)
        sentences += [f"{on}, it harms {some_of(harmed, total)}{beyond}.", worst_change(harmed, measure)]
    sentences += smaller_losses(audit, measure, f"{on}, a loss")
    if only_all_rows_lose(audit):
        sentences.append(f"A loss is shown for all rows together: {measure.change(audit.overall)}.")
    return list(filter(None, sentences))


def _open_groups(audit: AuditRecord) -> list[GroupResult]:
    return [group for group in audit.groups if group.verdict == "undecided" and not has_loss(group)]


def _open_questions(audit: AuditRecord) -> list[str]:
    name, margin, total = Measure.of(audit.options).name, audit.options.margin, len(audit.groups)
    groups, sentences = _open_groups(audit), []
    if unsettled := [group for group in groups if not is_undefined(group)]:
        harm = f"harm beyond the margin of {margin:g}" if margin else "harm"
        sentences.append(f"On {name}, {harm} is not ruled out for {some_of(unsettled, total)}.")
    if undefined := list(filter(is_undefined, groups)):
        sentences.append(f"{capitalized(name)} is undefined for {some_of(undefined, total)}.")
    return sentences


def _paragraphs(gate: GateRecord) -> list[str]:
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


def _table(gate: GateRecord) -> tuple[list[str], list[list[str]]]:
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
    return ["candidate", "metric", "verdict", "worst group", *figures, "its verdict"], rows


def _footer(gate: GateRecord) -> list[str]:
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
