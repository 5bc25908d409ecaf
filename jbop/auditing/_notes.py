"""The assumptions that a verdict rests on, and what was odd about its input."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.special import ndtri

from jbop.auditing._auc import least_of_each_class
from jbop.auditing._intervals import ASYMPTOTIC, MIN_UNITS, NO_BOUND, PROVEN, SMALL_SAMPLE
from jbop.auditing._result import GroupResult
from jbop.auditing._settings import GIVEN
from jbop.auditing.inputs.groups import lookalikes
from jbop.auditing.inputs.labels import Label
from jbop.auditing.presentation.text import counted, group_name
from jbop.losses import LOG_CLIP

_MOST_NAMED = 8
_UNITS_PER_SQUARED_SKEWNESS = 25  # Cochran's rule
_LEAST_ACCURATE_LEVEL = 1e-3  # below it, three moments can understate the tail severalfold


def audit_notes(groups: tuple[GroupResult, ...], settings: dict[str, Any], clipped: int) -> list[str]:
    guarantees = Counter(group.guarantee for group in groups)
    units = "clusters" if settings["clustered"] else "rows"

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
        if settings["alpha"] / (2 * len(groups)) < _LEAST_ACCURATE_LEVEL:
            notes.append(
                "With this many groups or this small an alpha, the groups' intervals can be a little narrow "
                "where the models seldom disagree; the bernstein method is wider, and proven."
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
    if pair := lookalikes([tuple(group.key.values()) for group in groups]):
        notes.append(f"The labels {pair[0]!r} and {pair[1]!r} look alike, but were kept as different groups.")
    return notes


def lost_group_notes(keys: list[dict[str, Label]]) -> list[str]:
    """A model that fails on a whole group, and so predicts nothing for it, must not make that group vanish."""
    names = "; ".join(map(group_name, keys[:_MOST_NAMED]))
    more = f"; and {len(keys) - _MOST_NAMED:,} more" * (len(keys) > _MOST_NAMED)
    note = f"The verdict does not cover {counted(len(keys), 'group')} whose rows were all dropped: {names}{more}."
    return [note] if keys else []


def _skew_notes(groups: tuple[GroupResult, ...], settings: dict[str, Any], units: str) -> list[str]:
    figures = ([getattr(group, name) for group in groups] for name in ("skewness", "units", "guarantee"))
    skewness, counts, guarantee = map(np.array, figures)
    skewed = int(is_too_skewed(skewness, counts, guarantee, settings).sum())
    note = (
        f"The benefit is very skewed in {counted(skewed, 'group')} for the number of {units}, so the bounds "
        f"may be too narrow: add {units}, or declare a loss range (cap the loss if it has none)."
    )
    if settings["loss"] == GIVEN:
        note += " If these are log losses or Brier scores, audit the predictions instead."
    return [note] if skewed else []


def is_too_skewed(
    skewness: np.ndarray, units: np.ndarray, guarantee: np.ndarray, settings: dict[str, Any]
) -> np.ndarray:
    """Which of `[..., groups]` bounds lean on the worst unit seen, in a sample that says worse are likely."""
    # Log loss and Brier are guarded by every label of every row, but not against a whole cluster.
    leans_on_worst_seen = settings["loss_range"] is None and (
        settings["clustered"] or settings["loss"] not in ("zero_one", "log", "brier", "auc")
    )
    # Among many groups, some look skewed by chance: a Gaussian sample's skewness has a variance near 6/units.
    by_chance = 6 * ndtri(0.01 / (2 * skewness.shape[-1])) ** 2
    is_skewed = skewness**2 > np.maximum(
        units / _UNITS_PER_SQUARED_SKEWNESS, by_chance / np.maximum(units, 1)
    )
    return is_skewed & (guarantee == ASYMPTOTIC) & leans_on_worst_seen & (settings["method"] == "guarded")


def _asymptotic_assumption(settings: dict[str, Any]) -> str:
    if settings["method"] != "guarded":
        return (
            f": the {settings['method']} method assumes that no rare row is far worse than those seen, and is "
            "overconfident for small groups and rare events"
        )
    if settings["loss"] == "auc":
        return ": DeLong's interval, widened to allow for a row that the two models rank at opposite ends"
    assumptions = []
    if settings["loss_range"] is None and (settings["clustered"] or settings["loss"] != "zero_one"):
        unseen = "rare row or unseen cluster" if settings["clustered"] else "rare row"
        assumptions.append(
            f"no {unseen} is far worse than those seen (declaring a loss range removes this assumption)"
        )
    if settings["weighted"] or settings["clustered"]:
        assumptions.append(
            f"no unseen {'cluster' if settings['clustered'] else 'row'} far outweighs those seen"
        )
    return ": it assumes that " + ", and that ".join(assumptions)


def _needs(settings: dict[str, Any], units: str) -> str:
    if settings["loss"] == "auc":
        needs = f"AUC needs {least_of_each_class(settings['method'])} rows of each class"
        return needs if settings["method"] == "guarded" else f"{needs}, and models that rank them differently"
    if settings["method"] == "bernstein":
        return "it takes two rows"
    if settings["method"] == "guarded" and (settings["weighted"] or settings["clustered"]):
        return f"it takes {MIN_UNITS} {units}, and a benefit that varies or a known loss range"
    if settings["method"] == "guarded":
        return f"it takes {MIN_UNITS} {units} and a benefit that varies, or a declared loss range"
    return f"it takes {units} whose benefit varies"
