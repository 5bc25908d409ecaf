"""A blend in a few sentences, for a reader who is no statistician."""

import math
from collections.abc import Sequence

from jbop.auditing.results.blend import Blend, GroupShare, SharedShare
from jbop.auditing.views.measure import Measure
from jbop.auditing.views.text import counted, group_names, joined, number, plain, printable
from jbop.auditing.views.wording import MOST_NAMED, confidence_at, rows_lacking
from jbop.metrics import Reads
from jbop.metrics.costs import can_be_mixed


def blend_summary(blend: Blend) -> str:
    if blend.shared is not None:
        sentences = _of_shared(blend, blend.shared)
    elif any(group.share for group in blend.groups):
        sentences = [
            _guarantee(blend),
            Measure.of(blend.options).caveat,
            _needs_attributes(blend),
            _who_gets_what(blend),
            _limit(blend),
            _who_gains(blend),
            _gain_kept(blend),
            _in_people(blend),
        ]
    else:
        helps = (
            "both helps a group and stays within the margin" if blend.options.margin else "helps any group"
        )
        sentences = [_keep_generic(helps), _what_could_help(blend)]
    return " ".join(filter(None, [*sentences, *rows_lacking(blend.rows, blend.options)]))


def percent(part: float) -> str:
    """Never rounded to nobody or to everyone."""
    if 0 < part < 0.01 or 0.99 < part < 1 - 1e-9:
        return "under 1%" if part < 0.01 else "over 99%"
    return f"{part:,.0%}"


def measure_of(blend: Blend) -> str:
    measure = Measure.of(blend.options)
    return measure.name + measure.at_threshold


def not_covered(blend: Blend) -> list[GroupShare]:
    """The groups that get a shared share although they were not tested."""
    return [group for group in blend.groups if group.share and group.verdict == "untested"]


def without_limit(blend: Blend) -> list[str]:
    """For a blend that was stored before there were limits. A user's function of labels needs none."""
    measured = blend.options.measured
    is_mixture = any(0 < group.share < 1 for group in blend.groups)
    needs_limit = can_be_mixed(measured.metric) and (is_mixture or measured.reads is not Reads.ANYTHING)
    if blend.shift is not None or not needs_limit:
        return []
    return [
        "This blend has no limit, so it also serves predictions that differ more than any that it was tested on. "
        "A few broken scores can then harm a group. Make it again, and it will have one."
    ]


def _of_shared(blend: Blend, shared: SharedShare) -> list[str]:
    if not shared.share:
        return [
            _keep_generic("is both safe for every group and better over all rows"),
            _no_shared(blend, shared),
        ]
    what = "the personalized model"
    if shared.share < 1:
        what = f"{shared.share:.0%} of the personalized model and {1 - shared.share:.0%} of the generic one"
    gaining = sum(group.verdict == "benefits" for group in blend.groups)
    return [
        _guarantee(blend),
        Measure.of(blend.options).caveat,
        f"Everyone gets {what}, so the blend needs no group attribute when it is served.",
        _limit(blend),
        f"A gain is shown for {'each of the' if gaining > 1 else 'the'} {counted(gaining, 'group')} tested."
        if gaining
        else "A gain is not shown for every group.",
        _too_small(blend),
        _gain_kept(blend),
        _in_people(blend),
        _what_stopped(blend, shared),
    ]


def _keep_generic(what_is_not_shown: str) -> str:
    return (
        "Serve the generic model to everyone: these rows do not show that any share of the personalized model "
        f"{what_is_not_shown}."
    )


def _what_could_help(blend: Blend) -> str:
    hopeful = sum((group.full_bop or 0) > 0 for group in blend.groups)
    if not hopeful:
        return "No gain is estimated for any group, so try another personalized model before you collect more rows."
    return (
        f"A gain is estimated for {hopeful:,} of {counted(len(blend.groups), 'group')}: more rows, larger groups "
        f"or a {_a_margin(blend)} may earn {'it' if hopeful == 1 else 'them'} a share."
    )


def _a_margin(blend: Blend) -> str:
    return "wider margin" if blend.options.margin else "margin"


def _no_shared(blend: Blend, shared: SharedShare) -> str:
    least = blend.options.min_rows
    if all(group.n < least for group in blend.groups):
        return (
            f"No group has the {counted(least, 'row')} that were asked for, so lower that least group size."
        )
    if not any(group.stops for group in blend.groups) or (shared.full_bop or 0) <= 0:
        return "The personalized model is estimated to be no better over all rows, so try another one."
    those = "that group" if sum(group.stops for group in blend.groups) == 1 else "those groups"
    return (
        f"{_what_stopped(blend, shared)} That does not show harm. More rows from {those}, a {_a_margin(blend)}, "
        "or a least group size below which groups are not covered may allow a share."
    )


def _what_stopped(blend: Blend, shared: SharedShare) -> str:
    if not (stopping := [group for group in blend.groups if group.stops]):
        return ""
    return (
        f"A share of {shared.stopped_at:.0%} is not shown to be safe for {counted(len(stopping), 'group')} "
        f"({_names(stopping)})."
    )


def _too_small(blend: Blend) -> str:
    if not (small := not_covered(blend)):
        return ""
    return (
        f"The guarantee does not cover {counted(len(small), 'group')} of under "
        f"{counted(blend.options.min_rows, 'row')} ({_names(small)}), which {'gets' if len(small) == 1 else 'get'} "
        "the same share untested."
    )


def _guarantee(blend: Blend) -> str:
    options = blend.options
    whose = "tested group's" if not_covered(blend) else "group's"
    claim = (
        f"With {confidence_at(options.alpha)} confidence, this blend worsens no {whose} {measure_of(blend)}"
    )
    if options.margin:
        claim += f" by more than the margin of {plain(options.margin)}"
    unit = "cluster" if options.clustered else "row"
    if options.has_design:
        claim += f", if no unseen {unit} counts for far more than those seen"
    elif blend.shift == "difference" and math.isinf(options.measured.metric.width):
        claim += ", if no unseen row is far worse than those seen"
    return claim + "."


def _needs_attributes(blend: Blend) -> str:
    attributes = joined([printable(name) for name in blend.columns])
    return (
        f"It needs each person's {attributes} when it is served, and people with equal scores can then get "
        "different predictions."
    )


def _who_gets_what(blend: Blend) -> str:
    whole = [group for group in blend.groups if group.share == 1]
    part = [group for group in blend.groups if 0 < group.share < 1]
    clauses = [
        f"{what} to {counted(len(groups), 'group')} ({_names(groups)})"
        for what, groups in (("the personalized model", whole), ("a mix of both models", part))
        if groups
    ]
    others = len(blend.groups) - len(whole) - len(part)
    rest = f"{counted(others, 'group')} and any new one" if others else "any new group"
    return f"It serves {', '.join(clauses)}, and the generic model to {rest}."


def _limit(blend: Blend) -> str:
    if blend.shift is None:
        return ""
    seen = "any seen" if blend.shared else "any seen in its group"
    return f"A row whose two predictions differ more than {seen} gets the generic one."


def _who_gains(blend: Blend) -> str:
    gaining = sum(group.verdict == "benefits" for group in blend.groups)
    if not gaining:
        return "A gain is estimated for the groups with a share, but not shown."
    return (
        f"A gain is shown for {gaining:,} of {counted(len(blend.groups), 'group')}, "
        f"which {'holds' if gaining == 1 else 'hold'} {percent(blend.people_gaining)} of people."
    )


def _gain_kept(blend: Blend) -> str:
    ours, full = map(_with_two_digits, (blend.bop, blend.full_bop))
    kept = blend.gain_kept
    if kept is None:
        return (
            f"Averaged over people, the blend's estimated gain is {ours}, against {full} for the full model."
        )
    part = "all" if kept >= 1 else percent(kept)
    return f"The blend keeps {part} of the full model's estimated gain ({ours} against {full}, averaged over people)."


def _in_people(blend: Blend) -> str:
    """The groups' gains are averaged over people, which gives a count only if the figure is a share of all people."""
    measure, measured = Measure.of(blend.options), blend.options.measured
    is_of_all_people = measured.metric.is_mean and not measured.counts_one_class
    if measure.effect is None or not (blend.shared or is_of_all_people):
        return ""
    count = measure.effect.counted(blend.bop, measure.people)
    return f"That is {count}." if count else ""


def _with_two_digits(gain: float) -> str:
    """Four decimals would leave a small gain one digit, too few to check a ratio by."""
    return f"{gain:+.5f}" if 1e-4 <= abs(gain) < 1e-3 else number(gain, signed=True)


def _names(groups: Sequence[GroupShare]) -> str:
    largest = sorted(groups, key=lambda group: -group.people)[:MOST_NAMED]
    return group_names([group.key for group in largest], len(groups))
