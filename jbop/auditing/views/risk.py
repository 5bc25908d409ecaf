"""How one model's risks read."""

import math
from collections import Counter
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context

from jbop.auditing.inputs.groups import ANY, lookalikes
from jbop.auditing.results.risk import GroupRisk, RiskAudit
from jbop.auditing.views.findings import ranks
from jbop.auditing.views.frames import Columns, fields_of, group_table
from jbop.auditing.views.text import counted, group_name, number, plain
from jbop.auditing.views.view import Table, View
from jbop.auditing.views.wording import confidence_at
from jbop.stats.inference.intervals import MIN_UNITS

_MOST_SHOWN = 250


def _sentence(risks: RiskAudit) -> str:
    highest = _highest_first(risks.groups, [group.risk for group in risks.groups])[0]
    seen = f"The highest risk seen is {number(highest.risk)}, for {group_name(highest.key)}"
    if math.isfinite(risks.worst.high):
        bound = plain(float(Context(4, ROUND_CEILING).create_decimal_from_float(risks.worst.high)))
        shown = f"with {confidence_at(risks.options.alpha)} confidence, no group's true risk is above {bound}"
    else:
        to_come = (risks.options.num_groups or len(risks.groups)) - len(risks.groups)
        unbounded = to_come + sum(not math.isfinite(group.high) for group in risks.groups)
        units = "clusters" if risks.options.clustered else "rows"
        needs = (
            f"more {units}"
            if to_come or risks.options.has_design
            else f"more {units} or a declared loss range"
        )
        shown = f"no limit can be put on the true risk of {counted(unbounded, 'group')} without {needs}"
    left_out = []
    if risks.too_small:
        left_out.append(
            f"{counted(len(risks.too_small), 'group')} under {counted(risks.options.min_rows, 'row')}"
        )
    if risks.unobserved_count:
        left_out.append(f"{counted(risks.unobserved_count, 'combination')} of labels with no rows")
    if left_out:
        return f"{seen}; {shown}. This does not cover {' or '.join(left_out)}."
    return f"{seen}; {shown}."


def _highest_first(groups: Sequence[GroupRisk], figures: Sequence[float]) -> list[GroupRisk]:
    """Groups that tie keep their order."""
    by_figure = ranks(figures, [abs(group.risk) for group in groups])
    return [groups[index] for index in sorted(range(len(groups)), key=lambda index: -by_figure[index])]


def _table(risks: RiskAudit) -> Table:
    groups = list(risks.groups)
    if len(groups) > _MOST_SHOWN or risks.options.depth:
        groups = _highest_first(groups, [group.risk for group in groups])
        groups = _highest_first(groups, [group.low for group in groups])
    rows = [
        [
            group_name(group.key) if group.key else "all rows",
            f"{group.n:,}",
            *map(number, (group.risk, group.low, group.high)),
        ]
        for group in (*groups[:_MOST_SHOWN], risks.overall)
    ]
    return Table(("group", "n", "risk", "low", "high"), rows, text_columns=[0])


def _notes(risks: RiskAudit) -> list[str]:
    options = risks.options
    rows = risks.rows
    units = "clusters" if options.clustered else "rows"
    or_range = "" if options.has_design else ", or a declared loss range"
    meanings = {
        "proven": "are proven for any sample size",
        "small-sample": "rest on the declared range of the loss, and were checked by simulation in small samples",
        "asymptotic": f"assume that no unseen {units} are far worse, or far heavier, than those seen",
        "none": f"are absent: it takes {MIN_UNITS} {units} and a loss that varies{or_range}",
    }
    lines = [
        "Risk is the mean loss. The groups' intervals allow for the number of groups. "
        "The limit on the worst group needs no such allowance, so it can be tighter.",
        f"Rows: {rows['given']:,} given, {rows['used']:,} used, {rows['dropped']:,} dropped.",
        f"This assumes independent {units} that the model was not trained or selected on.",
    ]
    counts = Counter(group.guarantee for group in risks.groups)
    lines += [f"The bounds of {counted(count, 'group')} {meanings[kind]}." for kind, count in counts.items()]
    if len(risks.groups) > _MOST_SHOWN:
        lines.append(f"Shown: the {_MOST_SHOWN} groups whose risk is shown to be highest; the JSON has all.")
    columns = dict.fromkeys(name for group in risks.groups for name in group.key)
    if pair := lookalikes([tuple(group.key.get(name, ANY) for name in columns) for group in risks.groups]):
        lines.append(f"The labels {pair[0]!r} and {pair[1]!r} look alike, but were kept as different groups.")
    return lines


def _columns(risks: RiskAudit) -> Columns:
    figures = fields_of(risks.groups, ("n", "risk", "low", "high", "guarantee"))
    return group_table([group.key for group in risks.groups], figures)


VIEW = View(headline=lambda risks: [_sentence(risks)], table=_table, notes=_notes, columns=_columns)
