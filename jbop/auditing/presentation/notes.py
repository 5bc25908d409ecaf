"""The assumptions that a verdict rests on, and what was odd about its input."""

from collections import Counter

import numpy as np
from scipy.special import ndtri

from jbop.auditing.inputs.classes import ClassesSeen, listed
from jbop.auditing.inputs.groups import ANY, lookalikes
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.marks import mark_among
from jbop.auditing.inputs.reading import Reading, Reads
from jbop.auditing.presentation.text import counted, group_name
from jbop.auditing.results.audit import GroupResult
from jbop.auditing.results.settings import AuditSettings
from jbop.losses import LOG_CLIP
from jbop.stats.decisions.intervals import GUARANTEES, MIN_UNITS

NO_BOUND, ASYMPTOTIC, SMALL_SAMPLE, PROVEN = GUARANTEES
_MOST_NAMED = 8
_UNITS_PER_SQUARED_SKEWNESS = 25  # Cochran's rule


def audit_notes(groups: tuple[GroupResult, ...], settings: AuditSettings, clipped: int) -> list[str]:
    guarantees = Counter(group.guarantee for group in groups)
    units = "clusters" if settings.clustered else "rows"

    def scope(guarantee: str) -> str:
        return (
            "" if guarantees[guarantee] == len(groups) else f" for {counted(guarantees[guarantee], 'group')}"
        )

    notes = [f"Assumes independent {units} that neither model was trained or selected on."]
    if guarantees[PROVEN]:
        notes.append(f"The guarantee{scope(PROVEN)} is proven for any sample size.")
    if guarantees[SMALL_SAMPLE]:
        notes.append(
            f"The guarantee{scope(SMALL_SAMPLE)} is small-sample: it rests on the known range of the loss."
        )
    if guarantees[ASYMPTOTIC]:
        notes.append(f"The guarantee{scope(ASYMPTOTIC)} is asymptotic{_asymptotic_assumption(settings)}.")
    notes += _skew_notes(groups, settings, units)
    if guarantees[NO_BOUND]:
        notes.append(
            f"There is no bound for {counted(guarantees[NO_BOUND], 'group')}: {_needs(settings, units)}."
        )
    if clipped:
        notes.append(
            f"In {counted(clipped, 'row')} a model gave the true label no chance; it was clipped to {LOG_CLIP:g}."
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


def lost_group_notes(keys: list[dict[str, Label]]) -> list[str]:
    """A model that fails on a whole group, and so predicts nothing for it, must not make that group vanish."""
    names = "; ".join(map(group_name, keys[:_MOST_NAMED]))
    more = f"; and {len(keys) - _MOST_NAMED:,} more" * (len(keys) > _MOST_NAMED)
    note = f"The verdict does not cover {counted(len(keys), 'group')} whose rows were all dropped: {names}{more}."
    return [note] if keys else []


def _skew_notes(groups: tuple[GroupResult, ...], settings: AuditSettings, units: str) -> list[str]:
    figures = ([getattr(group, name) for group in groups] for name in ("skewness", "units", "guarantee"))
    skewness, counts, guarantee = map(np.array, figures)
    skewed = int(is_too_skewed(skewness, counts, guarantee, settings).sum())
    note = (
        f"The benefit is very skewed in {counted(skewed, 'group')} for the number of {units}, so the bounds "
        f"may be too narrow: add {units}, or declare a loss range (cap the loss if it has none)."
    )
    if settings.measured.reads is Reads.COSTS:
        note += " If these are log losses or Brier scores, audit the predictions instead."
    return [note] if skewed else []


def is_too_skewed(
    skewness: np.ndarray, units: np.ndarray, guarantee: np.ndarray, settings: AuditSettings
) -> np.ndarray:
    """Which of `[..., groups]` bounds lean on the worst unit seen, in a sample that says worse are likely."""
    # Log loss and Brier are guarded by every label of every row, but not against a whole cluster.
    leans_on_worst_seen = settings.measured.leans_on_worst_seen or (
        settings.clustered and settings.loss_range is None
    )
    # Among many groups, some look skewed by chance: a Gaussian sample's skewness has a variance near 6/units.
    by_chance = 6 * ndtri(0.01 / (2 * skewness.shape[-1])) ** 2
    is_skewed = skewness**2 > np.maximum(
        units / _UNITS_PER_SQUARED_SKEWNESS, by_chance / np.maximum(units, 1)
    )
    return is_skewed & (guarantee == ASYMPTOTIC) & leans_on_worst_seen & settings.bounded_by.guards


def _asymptotic_assumption(settings: AuditSettings) -> str:
    if not settings.bounded_by.guards:
        return (
            f": the {settings.method} method assumes that no rare row is far worse than those seen, and is "
            "overconfident for small groups and rare events"
        )
    if settings.measured.approximation and not settings.has_design:
        return f": {settings.measured.approximation}"
    assumptions = []
    if settings.loss_range is None and (settings.clustered or not settings.measured.rests_on_range):
        unseen = "rare row or unseen cluster" if settings.clustered else "rare row"
        assumptions.append(
            f"no {unseen} is far worse than those seen (declaring a loss range removes this assumption)"
        )
    if settings.weighted or settings.clustered:
        assumptions.append(f"no unseen {'cluster' if settings.clustered else 'row'} far outweighs those seen")
    return ": it assumes that " + ", and that ".join(assumptions)


def _needs(settings: AuditSettings, units: str) -> str:
    metric, method = settings.measured, settings.bounded_by
    if metric.denominators:
        needs = f"{metric.title} needs {method.least_in_denominator} {metric.denominators}"
        return needs if method.guards else f"{needs}, and models that rank them differently"
    if method.needs_range:
        return "it takes two rows"
    if method.guards and settings.has_design:
        return f"it takes {MIN_UNITS} {units}, and a benefit that varies or a known loss range"
    if method.guards:
        return f"it takes {MIN_UNITS} {units} and a benefit that varies, or a declared loss range"
    return f"it takes {units} whose benefit varies"


def class_notes(seen: ClassesSeen, reading: Reading) -> list[str]:
    notes = []
    if seen.is_binary and reading.positive is not None and reading.positive not in seen.actual:
        notes.append(f"No row has the positive label {reading.positive!r}.")
    if unknown := seen.unknown(reading):
        notes.append(f"Predicted labels that never occur in y count as errors: {listed(unknown)}.")
    return notes
