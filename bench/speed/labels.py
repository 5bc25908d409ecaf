"""How many labels a choice saves against a uniform sample of the group, and how long it takes to make."""

import numpy as np

import jbop
from bench.timing import measure, slowdown

LABELS, RUNS = 300, 25
TARGETS = {"zero_one": 10, "brier": 2, "log": None}


def width(audit: jbop.Audit) -> float:
    return audit.gamma.high - audit.gamma.low


def labels_saved(y: np.ndarray, generic: np.ndarray, personalized: np.ndarray, loss: str) -> float:
    """The size of a uniform sample whose median interval is as wide, over the labels that were chosen."""
    rng = np.random.default_rng(0)
    one_group = np.zeros(len(y), int)
    choices = (
        jbop.choose_labels(generic, personalized, one_group, loss=loss, labels=LABELS, seed=seed)
        for seed in range(RUNS)
    )
    wanted = np.median([width(choice.audit(y[choice.rows])) for choice in choices])

    def uniform(size: int) -> float:
        samples = (rng.choice(len(y), size, replace=False) for _ in range(RUNS))
        return np.median(
            [width(jbop.audit(y[s], generic[s], personalized[s], one_group[s], loss=loss)) for s in samples]
        )

    sizes = LABELS * 2 ** np.arange(6)
    widths = np.array([uniform(size) for size in sizes])
    return float(np.exp(np.interp(-np.log(wanted), -np.log(widths), np.log(sizes))) / LABELS)


def main() -> None:
    rows = jbop.datasets.load_adult_predictions()
    columns = rows["y"], rows["generic"], rows["personalized"]
    for loss, target in TARGETS.items():
        saved = labels_saved(*columns, loss)
        outcome = "" if target is None else f" (target {target}×: {'met' if saved >= target else 'MISSED'})"
        print(f"labels saved on Adult, {loss}: {saved:.1f}×{outcome}", flush=True)

    drawn = np.random.default_rng(0).integers(len(rows["y"]), size=10**7)
    y, generic, personalized = (column[drawn] for column in columns)
    groups = np.unique(rows["race"], return_inverse=True)[1][drawn]
    for loss in TARGETS:
        choosing = measure(
            lambda loss=loss: jbop.choose_labels(generic, personalized, groups, loss=loss, labels=5_000), 2
        )
        auditing = measure(lambda loss=loss: jbop.audit(y, generic, personalized, groups, loss=loss), 2)
        slowdown(f"choosing from 10⁷ rows against their audit, {loss}", choosing, auditing, 3)


if __name__ == "__main__":
    main()
