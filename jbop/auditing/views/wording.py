"""The verdict in a few sentences for a reader who is no statistician."""

import decimal
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from jbop.auditing.measured import Measured
from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.results.settings import AuditSettings
from jbop.auditing.views.findings import (
    has_loss,
    is_undefined,
    no_gain_matters,
    only_all_rows_lose,
    shows_loss,
    worst_first,
)
from jbop.auditing.views.measure import Measure, capitalized
from jbop.auditing.views.next_step import next_step
from jbop.auditing.views.notes import ONLY_THE_RANGE
from jbop.auditing.views.text import counted, group_names, model_names, plain, printable, share_of
from jbop.metrics import MeanLoss, Reads
from jbop.metrics.protocol import Guard
from jbop.stats.inference.shares import SHARES

MOST_NAMED = 3
_MOST_DROPPED_UNSAID = 0.05


def confidence(audit: Audit) -> str:
    return confidence_at(audit.options.alpha)


def confidence_at(alpha: float) -> str:
    """With three digits of `alpha`, rounded so as not to overstate the confidence."""
    risk = decimal.Context(3, decimal.ROUND_CEILING).create_decimal(f"{alpha:.12g}")
    return f"{(100 - 100 * risk).normalize():f}%"


def names_of(audit: Audit) -> list[str] | None:
    """The two models' own names, if they have any."""
    return None if audit.options.names is None else model_names(audit.options.names)


def with_names(audit: Audit, names: Sequence[str] | None) -> Audit:
    """Names that are given for one report take the place of the audit's own."""
    if names is None:
        return audit
    return replace(audit, options=msgspec.structs.replace(audit.options, names=model_names(names)))


def verdict_sentence(audit: Audit) -> str:
    return " ".join([what_is_shown(audit), *not_covered(audit), *training_noise(audit)])


def what_is_shown(audit: Audit) -> str:
    measure = Measure.of(audit.options)
    options = audit.options
    change = "personalization"
    if names := names_of(audit):
        change = f"replacing {names[0]} with {names[1]}"
    elif options.measure is not None and options.refits is None:
        change = "switching to this personalized model"
    sentences = [
        measure.definition,
        *_verdict_and_losses(audit, measure, change),
        measure.caveat,
        _what_is_open(audit),
        _what_is_undefined(audit, measure),
        _no_gain_matters(audit),
        _all_rows(audit, measure),
        next_step([audit]) if audit.verdict == "undecided" else "",
    ]
    return " ".join(filter(None, sentences))


def training_noise(audit: Audit) -> list[str]:
    """Whether an audit of explanations allows for it."""
    if refits := audit.options.refits:
        return [f"The result allows for the noise of training, as seen in {refits:,} fits of each model."]
    caveat = (
        "The result describes these two fits, and not the effect of the group attributes: training one model twice "
        "can give such differences too."
    )
    return [caveat] if audit.options.measure else []


def not_covered(audit: Audit) -> list[str]:
    """A sentence for each kind of group about which the verdict says nothing, and for the rows that it lacks."""
    sentences = []
    if small := audit.too_small:
        used = audit.rows["used"]
        if used is None or any(group.n is None for group in small):
            held = "whose rows are not counted here because some are hidden"
        else:
            rows = sum(group.n or 0 for group in small)
            may_overlap = len({tuple(group.key) for group in small}) > 1
            amount = f"at most {min(rows, used):,}" if may_overlap else f"{rows:,}"
            held = f"which {'holds' if len(small) == 1 else 'hold'} {amount} of the {used:,} rows"
        least = counted(audit.options.min_rows, "row")
        names = group_names([group.key for group in small[:MOST_NAMED]], len(small))
        sentences.append(
            f"The verdict does not cover {counted(len(small), 'group')} of under {least} ({names}), {held}."
        )
    if audit.unobserved_count:
        combinations = counted(audit.unobserved_count, "combination")
        sentences.append(
            f"{'It' if small else 'The verdict'} does not cover {combinations} of labels with no rows."
        )
    return sentences + rows_lacking(audit.rows, audit.options)


def rows_lacking(rows: Mapping[str, Any], options: AuditSettings) -> list[str]:
    """On the rows that were dropped, if they are many, and on those that are censored."""
    sentences = []
    if rows["dropped"] and rows["dropped"] > _MOST_DROPPED_UNSAID * rows["given"]:
        sentences.append(
            f"Of the {rows['given']:,} rows, {_with_percent(rows['dropped'], rows['given'])} dropped, and the result "
            "may not hold for people like them."
        )
    if options.horizon is not None:
        sentences.append(f"The outcome is an event by the horizon of {plain(options.horizon)}.")
    if censored := rows.get("censored"):
        within = "each group"
        if options.strata:
            within = "each stratum" if options.depth else "each group and stratum"
        sentences.append(
            f"Of the {rows['used']:,} rows used, {_with_percent(censored, rows['used'])} censored before then, "
            f"which is taken to be independent of the outcome within {within}."
        )
    return sentences


def _with_percent(count: int, total: int) -> str:
    return f"{count:,} ({plain(100 * count / total, 2)}%) {'was' if count == 1 else 'were'}"


def still_to_come(audit: Audit) -> str:
    """Why an audit that declared more groups than it has seen cannot pass."""
    seen = len(audit.groups)
    declared = audit.options.num_groups or 0
    if seen >= declared:
        return ""
    return (
        f"Only {seen:,} of the {declared:,} declared groups {'has' if seen == 1 else 'have'} rows so far, and a "
        "group that is still to come may be harmed."
    )


def blend_advice(audit: Audit) -> str:
    """A blend serves one column of predictions, of one model that was chosen beforehand."""
    options = audit.options
    if audit.verdict not in ("undecided", "some_harmed") or options.measure or options.num_groups:
        return ""
    if options.measured.reads is Reads.COSTS or isinstance(options.threshold, list) or options.candidates > 1:
        return ""
    # Rows that were chosen for a label are no sample to make a blend from.
    if options.labels or not _blend_would_gain(audit):
        return ""
    _, new = names_of(audit) or (None, "the personalized model")
    advice = (
        "To ship a model from these rows, use jbop.safe_blend or `jbop blend`. A blend by group gives each group as "
        f"much of {new} as is shown to be safe for it, and needs each person's group when it is "
        "served. A shared blend (shared=True, or --shared) does not, but its one share must be safe for every group, "
        "so it may be 0."
    )
    if options.depth and len(audit.columns) > options.depth:
        advice += " Only a shared blend takes groups that overlap, as these do."
    if options.out_of_fold:
        advice += (
            " Tell it too that the predictions are out of fold, as the blend() of an estimator's audit does."
        )
    return advice


def _blend_would_gain(audit: Audit) -> bool:
    """Whether some group would earn a share, as far as the audit's figures tell.

    Under a convex loss, the least share has about its part of the noise, and twice its part of the gain.
    """
    metric, margin = audit.options.measured.metric, audit.options.margin
    is_convex = isinstance(metric, MeanLoss) and metric.is_convex

    def earns_share(group: GroupResult) -> bool:
        low = SHARES[0] * (group.bop + group.low) if is_convex else group.low
        return group.verdict == "benefits" or (group.bop > 0 and low > -margin)

    return ONLY_THE_RANGE in audit.notes or any(map(earns_share, audit.groups))


def some_of(groups: Sequence[GroupResult], total: int) -> str:
    """Such as "2 of 5 groups (a; b)", with the worst named first."""
    keys = [group.key for group in worst_first(groups, MOST_NAMED)]
    return f"{share_of(len(groups), total)} ({group_names(keys, len(groups))})"


def _verdict_and_losses(audit: Audit, measure: Measure, change: str) -> list[str]:
    total = len(audit.groups)
    margin = audit.options.margin
    sure = f"With {confidence(audit)} confidence"
    beyond = f"by more than the margin of {plain(margin)}"
    harmed = [group for group in audit.groups if group.verdict == "harmed"]
    losing = list(filter(has_loss, audit.groups))
    if audit.verdict == "all_benefit":
        opening = f"{sure}, {share_of(total, total)} {'gains' if total == 1 else 'gain'} from {change}"
        opening += proviso([audit]) + _least_gain(audit, measure)
    elif audit.verdict == "some_harmed":
        opening = f"{sure}, {change} harms {some_of(harmed, total)}"
        if margin:
            opening += f" {beyond}"
    elif audit.verdict == "none_harmed":
        opening = f"{sure}, {change} worsens no group's {measure.name} {beyond}{proviso([audit])}"
    elif losing:
        opening = f"{sure}, not every group gains from {change}"
    elif margin:
        opening = f"These data cannot tell whether {change} worsens any group's {measure.name} {beyond}"
    elif audit.overall.high < 0:
        opening = f"These data cannot tell which groups {change} harms"
    else:
        opening = f"These data cannot tell whether every group gains from {change}"
    if audit.verdict == "undecided" and not shows_loss(audit) and not no_gain_matters(audit):
        opening += ", which is no finding for it or against it"
    return [opening + ".", worst_change(harmed, measure), *smaller_losses(audit, measure, "A loss")]


def proviso(audits: Sequence[Audit]) -> str:
    """What a passing verdict must add to be true where no range limits a unit's loss, as a clause with its comma."""
    groups = [group for audit in audits if _lacks_range(audit) for group in audit.groups]
    if not groups:
        return ""
    options = audits[0].options
    unit = "cluster" if options.clustered else "row"
    if any(math.isnan(group.tipping_loss) for group in groups):
        worse = "far worse or heavier" if options.has_design else "far worse"
        return f", if no unseen {unit} is {worse} than those seen"
    if options.has_design:
        shift = min(group.tipping_loss / (group.units or 1) for group in groups)
        return f", if no unseen {unit} would move a group's mean by more than {_rounded_down(shift)}"
    least = min(group.tipping_loss for group in groups)
    return f", counting no one person's {_own_harm(options.measured)} as more than {_rounded_down(least)}"


def _own_harm(measured: Measured) -> str:
    if measured.are_scores:
        return f"drop in {printable(measured.title or 'score')}"
    return "extra loss" if measured.title is None else f"rise in {printable(measured.title)}"


def _lacks_range(audit: Audit) -> bool:
    options = audit.options
    metric = options.measured.metric
    if not metric.is_mean or options.bounded_by.needs_range:
        return False
    if options.has_design or not metric.rests_on_range or not options.bounded_by.guards:
        return True
    # A stored audit of Brier score may rest on its rows' own extremes, and not on the range.
    rests_on_range = all(group.hidden or group.worst <= -metric.width for group in audit.groups)
    return not rests_on_range and metric.guard is Guard.EVERY_LABEL


def _least_gain(audit: Audit, measure: Measure) -> str:
    """A tipping loss is the most at which some gain remains, so it does not vouch for the gain's size."""
    if not audit.gamma.low > 0:
        return ""
    moves = "rises" if measure.higher_is_better else "falls"
    where = " in each" if len(audit.groups) > 1 else ""
    least = f"{measure.name} {moves} by at least {_rounded_down(audit.gamma.low)}{where}"
    if any(math.isnan(group.tipping_loss) for group in audit.groups):
        return f": {least}"
    unit = "cluster" if audit.options.clustered else "row"
    return f". If no unseen {unit} is far worse than those seen, {least}"


def smaller_losses(audit: Audit, measure: Measure, subject: str) -> list[str]:
    """On the losses that are not shown to exceed the margin. Only the worst group of all gets its figures."""
    sentences: list[str] = []
    for verdict, extent in ("undecided", "and it may exceed"), ("not_harmed", "but it is within"):
        if groups := [group for group in audit.groups if group.verdict == verdict and has_loss(group)]:
            is_worst = not sentences and audit.verdict != "some_harmed"
            where = some_of(groups, len(audit.groups))
            sentences.append(
                f"{subject} is shown for {where}, {extent} the margin of {plain(audit.options.margin)}."
            )
            sentences.append(worst_change(groups, measure) if is_worst else "")
    return sentences


def worst_change(groups: list[GroupResult], measure: Measure) -> str:
    if not groups or (worst := worst_first(groups, 1)[0]).hidden:
        return ""
    return f"In {'that group' if len(groups) == 1 else 'the first of them'}, {measure.change(worst)}."


def _what_is_open(audit: Audit) -> str:
    total = len(audit.groups)
    margin = audit.options.margin
    rest = [group for group in audit.groups if group.verdict != "benefits" and not has_loss(group)]
    if audit.verdict == "none_harmed" and rest:
        return f"A gain is not shown for {some_of(rest, total)}."
    if audit.verdict != "undecided":
        return ""
    gaining = sum(group.verdict == "benefits" for group in audit.groups)
    sentence = f"A gain is shown for {share_of(gaining, total)}" if gaining else "No gain is shown yet"
    if undecided := [group for group in rest if group.verdict == "undecided"]:
        harm = "harm beyond the margin" if margin else "harm"
        has_open_loss = any(has_loss(group) and group.verdict == "undecided" for group in audit.groups)
        also = "also " if has_open_loss else ""
        sentence += f", and {harm} is {also}neither shown nor ruled out for {some_of(undecided, total)}"
        sentence += _what_has_no_bound(audit, undecided)
    elif not gaining:
        return still_to_come(audit)
    return f"{sentence}. {still_to_come(audit)}".strip()


def _what_has_no_bound(audit: Audit, undecided: list[GroupResult]) -> str:
    units = "clusters" if audit.options.clustered else "rows"
    if audit.rows.get("censored") and any(map(is_undefined, undecided)):
        return f"; it would take longer follow-up or more {units} to decide"
    if unbounded := sum(group.guarantee == "none" and not is_undefined(group) for group in undecided):
        return f"; {counted(unbounded, 'group')} cannot be judged at all, for want of {units} or of variation in them"
    return ""


def _what_is_undefined(audit: Audit, measure: Measure) -> str:
    if not (undefined := list(filter(is_undefined, audit.groups))):
        return ""
    where = some_of(undefined, len(audit.groups))
    return f"{capitalized(measure.name)} is undefined for {where}, as it is for any group {measure.undefined_when}."


def _no_gain_matters(audit: Audit) -> str:
    if not no_gain_matters(audit):
        return ""
    group = "group that was judged" if audit.too_small else "group"
    epsilon = plain(audit.options.epsilon or 0)
    upshot = "the attributes are not worth collecting for this model"
    if audit.options.names is not None:
        upshot = "a gain is no reason to switch"
    return f"No {group} can gain as much as {epsilon}, the least gain that matters, so {upshot}."


def _all_rows(audit: Audit, measure: Measure) -> str:
    overall = audit.overall
    if math.isnan(overall.bop):
        return ""
    if only_all_rows_lose(audit):
        return f"A loss is shown for all rows together: {measure.change(overall)}."
    is_repeated = len(audit.groups) == 1 and audit.groups[0].high < 0
    lacks_group = audit.rows.get("censored") and any(group.guarantee == "none" for group in audit.groups)
    rows = "all rows that can be counted" if lacks_group else "all rows"
    return "" if is_repeated else f"Over {rows}, {measure.change(overall)}."


def _rounded_down(bound: float) -> str:
    """Three digits of a lower bound, without overstating it."""
    return plain(float(decimal.Context(3, decimal.ROUND_FLOOR).create_decimal(bound)))
