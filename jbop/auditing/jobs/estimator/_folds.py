"""Dealing rows into folds."""

import numpy as np

from jbop._errors import InputError

_SMALL_GROUP = 100


def deal_folds(
    rng: np.random.Generator,
    folds: int,
    groups: np.ndarray,
    classes: np.ndarray | None,
    clusters: np.ndarray | None,
) -> np.ndarray:
    """Each row's fold, from the codes of its group, class and cluster. A cluster goes with its rarest row."""
    strata = _strata(groups, classes)
    units = np.arange(len(groups)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    sizes = np.bincount(units)
    if len(sizes) < folds:
        noun = "rows" if clusters is None else "clusters"
        raise InputError(f"cannot be more than the number of {noun}, which is {len(sizes)}", "folds")
    rank = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
    rarest = np.full(len(sizes), len(rank))
    np.minimum.at(rarest, units, rank[strata])
    fold = np.empty(len(sizes), int)
    fold[np.lexsort((rng.permutation(len(sizes)), sizes, rarest))] = np.arange(len(sizes)) % folds
    return fold[units]


def check_two_classes(fold: np.ndarray, classes: np.ndarray) -> None:
    """In each fold's training rows. Dealing spreads a class, unless it has a single row or cluster."""
    for held_out in np.unique(fold):
        if np.ptp(classes[fold != held_out]) == 0:
            raise InputError(
                f"has only one class outside fold {held_out + 1}, so no classifier can be fitted there; a second "
                "class must occur in several rows, and in several clusters if there are any",
                "y",
                int(np.argmax(classes != classes[fold != held_out][0])),
            )


def _strata(groups: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """A row's class, or its group if that is small and rarer.

    Never both: the training rows would then have the held-out rows' outcome rate in every group, which flatters
    the model that knows the group.
    """
    if classes is None:
        return groups
    by_class = np.bincount(classes)
    is_rarer = np.bincount(groups)[groups] < np.minimum(by_class[classes], _SMALL_GROUP)
    return np.where(is_rarer, len(by_class) + groups.astype(np.intp), classes)
