"""How often a blend harms any group, where every group's true gain is known: `python -m bench.validity.blend`."""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, xlogy

import jbop

SHARES = np.array([0, 0.1, 0.25, 0.5, 0.75, 1])
KINDS_OF_PERSON = 2000
CLUSTER_SIZE = 5
# Each group's greatest safe share, and its number of units. With no safe share, each group is a chance to err.
LAYOUTS = {
    "shares differ": [(share, size) for share in SHARES for size in (60, 600)],
    "no share is safe": [(0.0, size) for size in (30, 60, 100, 300, 1000) for _ in range(2)],
}
NOISE = {
    "normal": lambda rng, size: rng.normal(size=size),
    "lognormal": lambda rng, size: (np.exp(0.5) - rng.lognormal(size=size)) / np.sqrt(np.e * (np.e - 1)),
}


@dataclass(frozen=True)
class Case:
    loss: str
    layout: str
    detail: str = ""
    log_odds: float = -0.5
    noise: str = "normal"
    margin: float = 0.0
    weighted: bool = False
    clustered: bool = False


CASES = [
    *(Case(loss, layout) for loss in ("brier", "log", "squared") for layout in LAYOUTS),
    Case("brier", "no share is safe", "rare events", log_odds=-3.5),
    Case("log", "no share is safe", "rare events", log_odds=-3.5),
    Case("squared", "no share is safe", "lognormal errors", noise="lognormal"),
    Case("brier", "shares differ", "weights and a margin", margin=0.002, weighted=True),
    Case("squared", "no share is safe", "clusters", clustered=True),
]


def true_gain(
    loss: str, truth: np.ndarray, generic: np.ndarray, personalized: np.ndarray, share: float
) -> float:
    """`truth` is each kind of person's expected outcome."""
    blend = (1 - share) * generic + share * personalized
    if loss == "log":
        return float(np.mean(xlogy(truth, blend / generic) + xlogy(1 - truth, (1 - blend) / (1 - generic))))
    return float(np.mean((truth - generic) ** 2 - (truth - blend) ** 2))


def population(case: Case, rng: np.random.Generator, safe_share: float) -> np.ndarray:
    """The truth and both predictions, such that the next share above the safe one is harmful by a hair."""
    common, shift = rng.normal(size=(2, KINDS_OF_PERSON))
    if case.loss == "squared":
        generic, personalized = common, common + 0.5 * np.exp(0.5 * shift)
    else:
        generic, personalized = (
            expit(case.log_odds + common),
            expit(case.log_odds + common + 0.5 + 0.7 * shift),
        )

    def with_truth(reach: float) -> np.ndarray:
        return np.array([generic + reach * (personalized - generic), generic, personalized])

    if safe_share == 1:
        return with_truth(1)
    harmful = SHARES[safe_share < SHARES][0]
    return with_truth(
        brentq(lambda x: true_gain(case.loss, *with_truth(x), harmful) + case.margin + 1e-9, -1, 1)
    )


def rates(case: Case, runs: int, seed: int = 0) -> dict[str, float]:
    """The share of runs with a harmed group, also if each group simply got the model with the better estimate."""
    rng = np.random.default_rng(seed)
    safe, sizes = map(np.array, zip(*LAYOUTS[case.layout], strict=True))
    people = np.array([population(case, rng, share) for share in safe])
    gains = np.array([[true_gain(case.loss, *group, share) for share in SHARES] for group in people])
    is_harmful = gains < -case.margin
    assert (is_harmful == (safe[:, None] < SHARES)).all()

    unit_groups, repeats = np.repeat(np.arange(len(safe)), sizes), CLUSTER_SIZE if case.clustered else 1
    units = np.repeat(np.arange(len(unit_groups)), repeats)
    groups, every, counts = unit_groups[units], np.arange(len(safe)), Counter[str]()
    for _ in range(runs):
        kinds = rng.integers(KINDS_OF_PERSON, size=len(unit_groups))[units]
        truth, generic, personalized = people[groups, :, kinds].T
        if case.loss != "squared":
            y = (rng.random(len(units)) < truth).astype(int)
        else:
            y = (
                truth
                + NOISE[case.noise](rng, len(unit_groups))[units]
                + case.clustered * rng.normal(size=len(units))
            )
        blend = jbop.safe_blend(
            y,
            generic,
            personalized,
            groups,
            loss=case.loss,
            margin=case.margin,
            weights=rng.lognormal(sigma=0.5, size=len(units)) if case.weighted else None,
            clusters=units if case.clustered else None,
        )
        chosen = np.searchsorted(SHARES, [group.share for group in blend.groups])
        counts["harmed"] += is_harmful[every, chosen].any()
        counts["by estimate"] += any(is_harmful[:, -1] & [group.full_bop > 0 for group in blend.groups])
        counts["served"] += (chosen[safe > 0] > 0).mean() if safe.any() else np.nan
    return {name: count / runs for name, count in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("  harmed  by estimate  safe groups served  case")
    for case in CASES:
        found = rates(case, options.runs, options.seed)
        name = ", ".join(filter(None, (case.loss, case.layout, case.detail)))
        served = "-" if np.isnan(found["served"]) else f"{found['served']:.0%}"
        print(f"{found['harmed']:8.1%}{found['by estimate']:13.1%}{served:>20}  {name}", flush=True)


if __name__ == "__main__":
    main()
