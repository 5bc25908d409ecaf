"""The assumptions that a verdict rests on, and what was odd about its input."""

from collections import Counter
from typing import Any

from jbop.auditing._auc import MIN_OF_EACH_CLASS
from jbop.auditing._groups import lookalikes
from jbop.auditing._intervals import ASYMPTOTIC, MIN_UNITS, NO_BOUND, PROVEN, SMALL_SAMPLE
from jbop.auditing._result import GroupResult
from jbop.auditing._text import counted
from jbop.losses import LOG_CLIP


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
    if guarantees[ASYMPTOTIC]:
        notes.append(f"The guarantee{scope(ASYMPTOTIC)} is asymptotic{_asymptotic_assumption(settings)}.")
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


def _asymptotic_assumption(settings: dict[str, Any]) -> str:
    if settings["method"] != "guarded":
        return (
            f": the {settings['method']} method assumes that no rare row is far worse than those seen, and is "
            "overconfident for small groups and rare events"
        )
    if settings["loss"] == "auc":
        return ": it assumes that no rare row is ranked far worse than those seen"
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
        return f"AUC needs {MIN_OF_EACH_CLASS} rows of each class, and models that rank them differently"
    if settings["method"] == "bernstein":
        return "it takes two rows"
    if settings["method"] == "guarded":
        return f"it takes {MIN_UNITS} {units} and a benefit that varies, or a declared loss range"
    return f"it takes {units} whose benefit varies"
