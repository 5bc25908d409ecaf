"""Priority sampling of the rows to label (Duffield, Lund and Thorup). Its shapes depend on the rows, so it is NumPy."""

import numpy as np


def equal_parts(budget: int, informative: np.ndarray) -> np.ndarray:
    """Each group's labels: an equal part of the budget, with what a group cannot use passed on to the others."""
    labels = np.zeros_like(informative)
    for place, group in enumerate(np.argsort(informative, kind="stable").tolist()):
        labels[group] = min(informative[group], budget // (len(informative) - place))
        budget -= labels[group]
    return labels


def highest_priorities(
    spread: np.ndarray, group_ids: np.ndarray, labels: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to label, in rising order, and each group's cutoff: the next highest priority, or 0 if none is left.

    A row's priority is its spread over a uniform number. Given the cutoff, it was chosen with the chance
    `min(1, spread/cutoff)`, independently of the others.
    """
    uniform = 1 - np.random.default_rng(seed).random(len(spread))
    informative = np.flatnonzero(spread)
    ids = group_ids[informative].astype(
        np.min_scalar_type(len(labels))
    )  # narrow integers sort in linear time
    by_group = informative[np.argsort(ids, kind="stable")]
    ends = np.cumsum(np.bincount(ids, minlength=len(labels)))

    chosen = []
    cutoffs = np.zeros(len(labels))
    for group, members in enumerate(np.split(by_group, ends[:-1])):
        left_out = len(members) - labels[group]
        if left_out:
            priorities = spread[members] / uniform[members]
            order = np.argpartition(priorities, left_out - 1)
            cutoffs[group] = priorities[order[left_out - 1]]
            members = members[order[left_out:]]
        chosen.append(members)
    return np.sort(np.concatenate(chosen)), cutoffs
