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
    worst_first,
)
from jbop.auditing.views.frames import GROUP_FIELDS, Columns, fields_of, group_table
from jbop.auditing.views.measure import Measure, capitalized
from jbop.auditing.views.next_step import next_step
from jbop.auditing.views.page import (
    Bullets,
    Cell,
    Grid,
    Heading,
    Page,
    Paragraph,
    Part,
    Row,
    Section,
    Span,
    Text,
    bold,
    isolated,
    item,
    link,
    page_record,
)
from jbop.auditing.views.sections import (
    TONES,
    assumptions,
    figures,
    forest,
    groups_left_out,
    guarantee,
    outcome_in_brief,
    plot_guide,
    rows_in_brief,
    rows_used,
    same_rows,
    shown_settings,
)
from jbop.auditing.views.text import (
    check_text,
    counted,
    group_name,
    joined,
    plain,
    printable,
)
from jbop.auditing.views.view import Table, View
from jbop.auditing.views.wording import (
    confidence,
    not_covered,
    proviso,
    smaller_losses,
    some_of,
    still_to_come,
    worst_change,
)

_PASSING = ("all_benefit", "none_harmed")
_FROM_BEST = (*_PASSING, "undecided", "some_harmed")
_MOST_DESCRIBED = 5
_NO_DECISION = "No decision yet"
_NONE_PASSES = "No candidate passes"
# The audits share this many rows of plots, so that the page stays one that can be read and printed.
_GROUPS_IN_ALL = 300
_FEWEST_GROUPS = 12


def _decision(gate: Gate) -> str:
    verdicts = gate.verdicts
    passing = [name for name, verdict in verdicts.items() if verdict in _PASSING]
    margins = any(audit.options.margin for audit in gate.audits.values())
    metrics = joined([Measure.of(audit.options).name for audit in _audits_of(gate, gate.candidates[0])])
    rule = f"To pass, a candidate must be shown to improve every group's {metrics}"
    rule += ", or to stay within the margin where there is one." if margins else "."
    if not passing and (undecided := _undecided(gate)):
        some = f"{len(undecided):,} of the {len(verdicts):,} candidates: {_first_names(undecided)}"
        which = "the candidate" if len(verdicts) == 1 else some
        return f"{_NO_DECISION}. These data neither clear nor rule out {which}. {rule}"
    if not passing:
        return f"{_NONE_PASSES}. {rule}"
    verb = "passes" if len(passing) == 1 else "pass"
    share = f"{len(passing):,} of {counted(len(verdicts), 'candidate')} {verb}"
    outcome = "the candidate passes" if len(verdicts) == 1 else f"{share}: {_first_names(passing)}"
    decision = f"With {confidence(_first_audit(gate))} confidence, {outcome}."
    return " ".join([decision, *_provisos(gate, passing), rule])


def _provisos(gate: Gate, passing: list[str]) -> list[str]:
    """One for each metric that rests on no range, since each has its own units."""
    by_metric = zip(*(_audits_of(gate, name) for name in passing), strict=True)
    clauses = [(Measure.of(audits[0].options).name, proviso(audits)) for audits in by_metric]
    return [f"That holds on {name}{clause}." for name, clause in clauses if clause]


def _undecided(gate: Gate) -> list[str]:
    return [name for name, verdict in gate.verdicts.items() if verdict == "undecided"]


def _first_names(candidates: list[str]) -> str:
    more = [f"{len(candidates) - _MOST_DESCRIBED:,} more"] if len(candidates) > _MOST_DESCRIBED else []
    return joined([*map(printable, candidates[:_MOST_DESCRIBED]), *more])


def _best_first(gate: Gate) -> dict[str, str]:
    return dict(sorted(gate.verdicts.items(), key=lambda item: _FROM_BEST.index(item[1])))


def _reasons(gate: Gate, candidate: str, verdict: str) -> list[str]:
    """Sentences on the metrics and groups behind a candidate's verdict. A loss that is shown is always among them."""
    if verdict == "all_benefit":
        return ["Every group gains on every metric."]
    audits = _audits_of(gate, candidate)
    losses = [
        sentence
        for audit in sorted(audits, key=lambda each: -_FROM_BEST.index(each.verdict))
        for sentence in _losses(audit)
    ]
    if verdict == "none_harmed":
        return ["No group loses more than a margin allows.", *losses]
    if verdict == "some_harmed":
        return losses
    # Beside a loss that may exceed its margin, the names of all the groups that are merely open would bury it.
    if any(has_loss(group) and group.verdict == "undecided" for audit in audits for group in audit.groups):
        names = [Measure.of(audit.options).name for audit in audits if _open_groups(audit)]
        return losses + ([f"Other groups are undecided on {joined(names)}."] if names else [])
    return losses + [sentence for audit in audits for sentence in _open_questions(audit)]


def _advice(gate: Gate) -> str:
    """What would settle the candidates that are undecided."""
    audits = [audit for name in _undecided(gate) for audit in _audits_of(gate, name)]
    return next_step([audit for audit in audits if audit.verdict == "undecided"])


def _outcome(verdict: str) -> str:
    return "passes" if verdict in _PASSING else "fails" if verdict == "some_harmed" else "is undecided"


def _limits(gate: Gate) -> list[str]:
    """What the verdicts do not cover. Candidates differ in that only where their own gaps drop rows."""
    audits = _each_candidate(gate)
    holders: dict[str, list[str]] = {}
    for name, audit in audits.items():
        for sentence in *filter(None, [still_to_come(audit)]), " ".join(not_covered(audit)):
            holders.setdefault(sentence, []).append(printable(name))
    sentences = [
        sentence if len(names) == len(audits) else f"For {joined(names)}: {sentence}"
        for sentence, names in holders.items()
        if sentence
    ]
    caveats = [Measure.of(each.options).caveat for each in _audits_of(gate, gate.candidates[0])]
    sentences += dict.fromkeys(filter(None, caveats))
    if fewer := _with_fewer_rows(gate):
        more = [f"{len(fewer) - _MOST_DESCRIBED:,} more"] if len(fewer) > _MOST_DESCRIBED else []
        names = joined([*map(printable, fewer[:_MOST_DESCRIBED]), *more])
        sentences.append(
            f"Each candidate is judged on the rows for which it has predictions, which leaves fewer rows for {names}."
        )
    return sentences


def _each_candidate(gate: Gate) -> dict[str, Audit]:
    """One audit of each, since its audits all have the same rows and groups."""
    metric = gate.metrics[0]
    return {name: gate.audits[name, metric] for name in gate.candidates}


def _with_fewer_rows(gate: Gate) -> list[str]:
    used = {name: audit.rows["used"] or 0 for name, audit in _each_candidate(gate).items()}
    most = max(used.values())
    return [name for name, rows in used.items() if rows < most]


def _row_counts(gate: Gate) -> list[str]:
    if not _with_fewer_rows(gate):
        return [f"Rows: {rows_in_brief(_first_audit(gate))}."]
    return [
        f"Rows of {printable(name)}: {rows_in_brief(audit)}." for name, audit in _each_candidate(gate).items()
    ]


def _rows_used(gate: Gate) -> list[Section]:
    if not _with_fewer_rows(gate):
        return rows_used(_first_audit(gate))
    sections: list[Section] = [Heading("Rows used")]
    for name, audit in _each_candidate(gate).items():
        sections += [Heading(["Candidate ", isolated(printable(name))], level=3), *rows_used(audit)[1:]]
    return sections


def _audits_notes(gate: Gate) -> list[str]:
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


def _first_audit(gate: Gate) -> Audit:
    return next(iter(gate.audits.values()))


def _audits_of(gate: Gate, candidate: str) -> list[Audit]:
    return [audit for (name, _), audit in gate.audits.items() if name == candidate]


def _losses(audit: Audit) -> list[str]:
    measure = Measure.of(audit.options)
    margin = audit.options.margin
    total = len(audit.groups)
    on = f"On {measure.name}"
    sentences = []
    if harmed := [group for group in audit.groups if group.verdict == "harmed"]:
        beyond = f" by more than the margin of {plain(margin)}" if margin else ""
        sentences += [f"{on}, it harms {some_of(harmed, total)}{beyond}.", worst_change(harmed, measure)]
    sentences += smaller_losses(audit, measure, f"{on}, a loss")
    if only_all_rows_lose(audit):
        sentences.append(f"A loss is shown for all rows together: {measure.change(audit.overall)}.")
    return list(filter(None, sentences))


def _open_groups(audit: Audit) -> list[GroupResult]:
    return [group for group in audit.groups if group.verdict == "undecided" and not has_loss(group)]


def _open_questions(audit: Audit) -> list[str]:
    name = Measure.of(audit.options).name
    margin = audit.options.margin
    total = len(audit.groups)
    groups = _open_groups(audit)
    sentences = []
    if unsettled := [group for group in groups if not is_undefined(group)]:
        harm = f"harm beyond the margin of {plain(margin)}" if margin else "harm"
        sentences.append(f"On {name}, {harm} is neither shown nor ruled out for {some_of(unsettled, total)}.")
    if undefined := list(filter(is_undefined, groups)):
        sentences.append(f"{capitalized(name)} is undefined for {some_of(undefined, total)}.")
    return sentences


def _paragraphs(gate: Gate) -> list[str]:
    verdicts = list(_best_first(gate).items())
    described = [
        " ".join([f"Candidate {printable(name)} {_outcome(verdict)}.", *_reasons(gate, name, verdict)])
        for name, verdict in verdicts[:_MOST_DESCRIBED]
    ]
    if rest := Counter(_outcome(verdict) for _, verdict in verdicts[_MOST_DESCRIBED:]):
        plural = {"passes": "pass", "fails": "fail", "is undecided": "are undecided"}
        counts = [f"{count:,} {word if count == 1 else plural[word]}" for word, count in rest.items()]
        described.append(f"Of the other candidates, {joined(counts)}.")
    return [_decision(gate), *described, *_limits(gate), *filter(None, [_advice(gate)])]


def _table(gate: Gate) -> Table:
    rows = []
    metrics = gate.metrics
    for name in _best_first(gate):
        for metric in metrics:
            audit = gate.audits[name, metric]
            # Among the groups that cause the verdict: a loss within the margin leaves nothing undecided.
            causes = [group for group in audit.groups if group.verdict == audit.verdict]
            (worst,) = worst_first(causes or audit.groups, 1)
            verdict = audit.verdict.replace("_", " ")
            rows.append([name, metric, verdict, group_name(worst.key), *figure_cells(worst), finding(worst)])
    titles = ["n", "generic", "candidate", "BoP", "low", "high"]
    header = ["candidate", "metric", "verdict", "worst group", *titles, "its verdict"]
    return Table(header, rows, text_columns=[0, 1, 2, 3, len(header) - 1])


def _notes(gate: Gate) -> list[str]:
    first = _first_audit(gate)
    scores = []
    for audit in _audits_of(gate, gate.candidates[0]):
        margin = audit.options.margin
        score = Measure.of(audit.options).described
        scores.append(f"{score}, with a margin of {plain(margin)}" if margin else score)
    lines = [
        f"The figures are those of the worst group: {'; '.join(scores)}.",
        "BoP is how much better the candidate does than the generic model, so positive means helped.",
        f"Low and high bound it with {confidence(first)} confidence, for all candidates, metrics and groups at once.",
        "With the same confidence, no candidate passes or fails wrongly. The verdict on one metric is only a guide.",
        *_row_counts(gate),
    ]
    return [*lines, *_audits_notes(gate)]


def _columns(gate: Gate) -> Columns:
    rows = [(names, group) for names, audit in gate.audits.items() for group in audit.groups]
    groups = [group for _, group in rows]
    leading = {
        "candidate": [candidate for (candidate, _), _ in rows],
        "metric": [metric for (_, metric), _ in rows],
    }
    return group_table([group.key for group in groups], fields_of(groups, GROUP_FIELDS), leading)


def _page(
    gate: Gate,
    title: str | None,
    generic_name: str | None,
    input_hash: str | None,
    source: Mapping[str, str] | None,
) -> Page:
    generic = None if generic_name is None else check_text(generic_name, "generic_name")
    verdicts = _best_first(gate)
    most = max(_FEWEST_GROUPS, _GROUPS_IN_ALL // len(gate.audits))
    return Page(
        title=f"Which candidates may replace {generic or 'the generic model'}?" if title is None else title,
        headline=_who_passes(verdicts),
        tone=TONES[next(iter(verdicts.values()))],
        summary=_decision(gate).removeprefix(f"{_NONE_PASSES}. ").removeprefix(f"{_NO_DECISION}. "),
        findings=_findings(gate),
        sections=[
            *_overview(gate, generic, most),
            *_each_audit(gate, generic, most),
            *_rows_used(gate),
            *assumptions(_audits_notes(gate)),
        ],
        record=page_record(_settings(gate), gate.to_dict(), input_hash=input_hash, source=source),
    )


def _who_passes(verdicts: dict[str, str]) -> str:
    passing = [name for name, verdict in verdicts.items() if verdict in _PASSING]
    if not passing:
        return _NO_DECISION if "undecided" in verdicts.values() else _NONE_PASSES
    if len(passing) == 1:
        return f"Candidate {printable(passing[0])} passes"
    return f"{counted(len(passing), 'candidate')} pass"


def _findings(gate: Gate) -> list[Section]:
    items = []
    for name, verdict in _best_first(gate).items():
        found = bold(isolated(printable(name)), " ", Span("span", f"{_outcome(verdict)}.", "finding"))
        items.append(item(found, " ", " ".join(_reasons(gate, name, verdict)), style=TONES[verdict]))
    sections: list[Section] = [Bullets(items, "behind")]
    if advice := _advice(gate):
        sections.append(Paragraph(advice, "next"))
    return [*sections, guarantee(gate.audits.values(), "interval", preface=" ".join(_limits(gate)))]


def _overview(gate: Gate, generic: str | None, most: int) -> list[Section]:
    first = _first_audit(gate)
    metrics = gate.metrics
    titles = [capitalized(Measure.of(gate.audits[gate.candidates[0], name].options).name) for name in metrics]
    rows = []
    for row, name in enumerate(_best_first(gate), 1):
        cells = []
        for column, (metric, title) in enumerate(zip(metrics, titles, strict=True), 1):
            audit = gate.audits[name, metric]
            found = link(capitalized(audit_finding(audit)), _anchor(row, column))
            cells.append(Cell(found, title, TONES[audit.verdict]))
        rows.append(Row(printable(name), cells))
    compared_on = "the rows for which it has predictions" if _with_fewer_rows(gate) else same_rows(first)
    comparison: Text = [
        "Each candidate was compared with ",
        bold(isolated(generic)) if generic else "the generic model",
        f" on {compared_on}. With {confidence(first)} confidence, no candidate passes or fails wrongly. "
        "The verdict on a single metric is only a guide.",
    ]
    guide: Text = [
        "The plots below show each group's ",
        bold("benefit"),
        ": how much better the candidate does for it. Above zero, the change helps; below zero, it harms. ",
        plot_guide(list(gate.audits.values())),
        groups_left_out(first, most, "gate"),
    ]
    return [
        Heading("Each candidate on each metric"),
        Paragraph(comparison),
        Grid([Cell("Candidate"), *map(Cell, titles)], rows, "plain overview"),
        Paragraph(guide),
    ]


def _anchor(row: int, column: int) -> str:
    return f"audit-{row}-{column}"


def _each_audit(gate: Gate, generic: str | None, most: int) -> list[Section]:
    metrics = gate.metrics
    parts: list[Section] = []
    for row, (name, verdict) in enumerate(_best_first(gate).items(), 1):
        candidate = printable(name)
        for column, metric in enumerate(metrics, 1):
            sections = _one_audit(gate.audits[name, metric], generic or "Generic", candidate, most)
            if column == 1:
                sections.insert(0, Heading(["Candidate ", isolated(candidate), f" {_outcome(verdict)}"]))
            parts.append(Part(sections, _anchor(row, column)))
    return parts


def _one_audit(audit: Audit, generic: str, candidate: str, most: int) -> list[Section]:
    measure = Measure.of(audit.options)
    heading: Text = [
        f"{capitalized(measure.name)} of ",
        isolated(candidate),
        f": {outcome_in_brief(audit).lower()}",
    ]
    guide = f"The figures are each model's {measure.described}. {measure.meaning} The benefit is {measure.improvement}."
    if audit.options.margin:
        guide += f" The margin is {plain(audit.options.margin)}."
    if any(map(is_undefined, audit.groups)):
        guide += f" It is undefined for a group {measure.undefined_when}."
    return [
        Heading(heading, level=3),
        Paragraph(guide),
        forest(audit, most),
        figures(audit, (generic, candidate), most),
    ]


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
