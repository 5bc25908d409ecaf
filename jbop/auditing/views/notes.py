"""The assumptions that a verdict rests on, and what was odd about its input."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jbop.auditing.inference.method import Method
from jbop.auditing.inputs.classes import ClassesSeen, listed
from jbop.auditing.inputs.groups import ANY, Key, key_order, lookalikes, named_key
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.marks import mark_among
from jbop.auditing.inputs.reading import Reading
from jbop.auditing.inputs.survival import Censoring
from jbop.auditing.results.audit import GroupResult
from jbop.auditing.results.settings import AuditSettings
from jbop.auditing.views.findings import is_undefined
from jbop.auditing.views.metric_words import words_of
from jbop.auditing.views.text import counted, group_names
from jbop.losses import LOG_CLIP
from jbop.metrics import Metric
from jbop.metrics.costs import declared_range, takes_range
from jbop.metrics.protocol import Ends
from jbop.stats.inference.intervals import GUARANTEES, MIN_UNITS

NO_BOUND, ASYMPTOTIC, SMALL_SAMPLE, PROVEN = GUARANTEES
_MOST_NAMED = 8
_MOST_NUMBERS = 20

ONLY_THE_RANGE = (
    "Every group would pass if the two models never differed more than in these rows. But a few broken predictions "
    "could have been missed, and the bounds allow for that. A blend need not, since it keeps to the old prediction "
    "wherever the two differ more than was seen, so jbop.safe_blend can serve this model safely to the groups that "
    "pass its own test."
)


def audit_notes(groups: tuple[GroupResult, ...], settings: AuditSettings, clipped: int) -> list[str]:
    guarantees = Counter(group.guarantee for group in groups)
    units = "clusters" if settings.clustered else "rows"
    metric = settings.measured.metric
    words = words_of(settings.measured)
    method = settings.bounded_by

    def scope(guarantee: str) -> str:
        return (
            "" if guarantees[guarantee] == len(groups) else f" for {counted(guarantees[guarantee], 'group')}"
        )

    notes = _sampling_notes(settings, method, units)
    if guarantees[PROVEN]:
        source = "; it rests on Gaffke's bound, whose proof is a 2026 preprint" if method.guards else ""
        notes.append(f"The guarantee{scope(PROVEN)} is proven for any sample size{source}.")
    if guarantees[SMALL_SAMPLE]:
        notes.append(
            f"The guarantee{scope(SMALL_SAMPLE)} is small-sample: it rests on the known range of the "
            f"{_ranged(settings) or 'predictions'}, and was checked by simulation, not proven."
        )
    if guarantees[ASYMPTOTIC]:
        notes.append(
            f"The guarantee{scope(ASYMPTOTIC)} is asymptotic, an approximation that improves with more {units}"
            f"{_asymptotic_assumption(settings, metric, method)}."
        )
    if guarantees[NO_BOUND] and (unbounded := guarantees[NO_BOUND] - sum(map(is_undefined, groups))):
        notes.append(
            f"There is no bound for {counted(unbounded, 'group')}: {_needs(settings, metric, method, units)}."
        )
    notes += filter(None, [words.caveat])
    if clipped:
        notes.append(
            f"In {counted(clipped, 'row')} a model gave the true label no chance; its log loss there was clipped to "
            f"{-math.log(LOG_CLIP):.1f}."
        )
    columns = dict.fromkeys(name for group in groups for name in group.key)
    if pair := lookalikes([tuple(group.key.get(name, ANY) for name in columns) for group in groups]):
        notes.append(f"The labels {pair[0]!r} and {pair[1]!r} look alike, but were kept as different groups.")
    for name in columns:
        if (mark := mark_among({group.key.get(name) for group in groups})) is not None:
            notes.append(
                f"The label {mark!r} in {name!r} looks like a missing value, but was kept as a group."
            )
    return notes


def lost_group_notes(keys: list[dict[str, Label]], *, were_dropped: bool = True) -> list[str]:
    """A model that fails on a whole group, and so predicts nothing for it, must not make that group vanish."""
    names = group_names(keys[:_MOST_NAMED], len(keys))
    why = "whose rows were all dropped" if were_dropped else "without rows"
    note = f"The verdict does not cover {counted(len(keys), 'group')} {why}: {names}."
    return [note] if keys else []


def censoring_notes(censoring: Censoring | None, columns: Sequence[str]) -> list[str]:
    if censoring is None or not censoring.censored:
        return []
    notes = [
        "Rows with a known outcome are weighted to stand in for the censored ones, by the Kaplan–Meier chance of "
        "staying in follow-up. If people at higher risk leave it sooner or later than others, the result is biased; "
        "name any columns that explain that as strata."
    ]
    if keys := sorted(censoring.unfollowed, key=key_order(columns, {})):
        names = group_names([named_key(columns, key) for key in keys[:_MOST_NAMED]], len(keys))
        where = ", or in one of the strata there," if censoring.strata else ""
        notes.append(
            f"Nobody in {counted(len(keys), 'group')} ({names}){where} is followed to the horizon, so there is no "
            "figure. That takes longer follow-up, a shorter horizon or larger groups."
        )
    return notes


def binning_notes(columns: Sequence[str], keys: Sequence[Key]) -> list[str]:
    if len(keys) <= _MOST_NUMBERS:
        return []
    counts = (sum(type(x) in (int, float) for x in {key[i] for key in keys}) for i in range(len(columns)))
    return [
        f"The column {name!r} holds {count:,} different numbers, and each makes groups of its own. If it is a "
        f"measurement, bin it to get fewer and larger groups, as with bins={{{name!r}: 4}} for its quartiles."
        for name, count in zip(columns, counts, strict=True)
        if count > _MOST_NUMBERS
    ]


def _sampling_notes(settings: AuditSettings, method: Method, units: str) -> list[str]:
    if settings.out_of_fold:
        return [
            f"Assumes independent {units}, each predicted by models that were not trained or selected on it.",
            "Out-of-fold predictions share training rows, so each bound was moved away from its estimate by a "
            "factor of 1.41, the square root of 2, and further in a small group. That rule comes from simulation.",
        ]
    notes = [f"Assumes independent {units} that neither model was trained or selected on."]
    if settings.labels:
        notes.append(
            f"The models differ on {counted(settings.informative or 0, 'row')}, of which {settings.labels:,} were "
            "chosen for a label. The figures are for the whole pool. Those labels give the difference between the "
            "models, but not each model's own figure."
        )
    if method.allows_looks:
        notes.append(
            "You may audit again whenever rows are added, and stop at any time: the confidence covers all looks "
            "together, provided that no row is counted twice "
            f"and there are never over {counted(settings.num_groups or 0, 'group')}."
        )
    return notes


def borrowing_notes(groups: Sequence[GroupResult], is_borrowed: Ends, settings: AuditSettings) -> list[str]:
    """`is_borrowed` says for which groups the others set the lower bound, and the upper."""
    if not settings.bounded_by.guards:
        return []
    unit = "cluster" if settings.clustered else "row"
    notes = []
    for flags, side, rare in zip(is_borrowed, ("lower", "upper"), ("losses", "gains"), strict=True):
        keys = [groups[i].key for i in np.flatnonzero(flags).tolist() if groups[i].guarantee != NO_BOUND]
        if keys:
            notes.append(
                f"Other groups have rare large {rare}, which a small group can miss by chance. So the {side} bound "
                f"of {counted(len(keys), 'group')} ({group_names(keys[:_MOST_NAMED], len(keys))}) allows for such "
                f"a {unit}, and is wider than from its own {unit}s alone."
            )
    return notes


def _ranged(settings: AuditSettings) -> str:
    """What the user can declare a range of, if anything."""
    measured = settings.measured
    return measured.row_value if measured.are_scores or takes_range(measured.metric) else ""


def _asymptotic_assumption(settings: AuditSettings, metric: Metric, method: Method) -> str:
    if method.needs_range:
        return ""
    if not method.guards:
        return (
            f". The {settings.method} method assumes that no rare row is far worse than those seen, and is "
            "overconfident for small groups and rare events"
        )
    assumptions = []
    if declared_range(metric) is None and (settings.clustered or not metric.rests_on_range):
        unseen = [] if metric.rests_on_range else ["rare row"]
        if settings.clustered:
            unseen.append("unseen cluster")
        ranged = _ranged(settings)
        remedy = f" (declaring a {ranged} range removes this assumption)" if ranged else ""
        assumptions.append(f"no {' or '.join(unseen)} is far worse than those seen{remedy}")
    if settings.has_design:
        assumptions.append(f"no unseen {'cluster' if settings.clustered else 'row'} far outweighs those seen")
    reason = words_of(settings.measured).approximation
    approximation = f": {reason}" if reason else ""
    return approximation + (". It assumes that " + ", and that ".join(assumptions) if assumptions else "")


def _needs(settings: AuditSettings, metric: Metric, method: Method, units: str) -> str:
    words = words_of(settings.measured)
    if words.denominators:
        needs = f"{words.title} needs {method.least_in_denominator} {words.denominators}"
        if method.guards and settings.has_design:
            needs += f", and {MIN_UNITS} {units} in all"
        return needs if method.guards else f"{needs}, and models that differ on them"
    if words.undefined_when:
        units += f" that count for {words.title}"
    if method.needs_range:
        return f"it takes two {units}"
    if method.guards and settings.has_design:
        needs = f"it takes {MIN_UNITS} {units}"
        return f"{needs}, and a benefit that varies" if metric.width == np.inf else needs
    if method.guards:
        ranged = settings.measured.row_value
        return f"it takes {MIN_UNITS} {units} and a benefit that varies, or a declared {ranged} range"
    return f"it takes {units} whose benefit varies"


def class_notes(seen: ClassesSeen, reading: Reading) -> list[str]:
    notes = []
    if seen.is_binary and reading.positive is not None and reading.positive not in seen.actual:
        notes.append(f"No row has the positive label {reading.positive!r}.")
    if unknown := seen.unknown(reading):
        notes.append(
            f"A model predicts {listed(unknown)}, which no row has as its true label; such predictions count as errors."
        )
    return notes
