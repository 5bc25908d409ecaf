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
    "one group": [(0.0, 100)],
    "three groups": [(0.0, size) for size in (60, 100, 300)],
    # For a shared blend, these are the cells of two columns. It errs most where all groups but one clearly gain.
    "one of four has no safe share": [(0.0, 150), (0.0, 150), (1.0, 1500), (1.0, 1500)],
    "one of four is safe to 0.5": [(0.5, 1500), (0.5, 1500), (1.0, 1500), (1.0, 1500)],
    "four alike": [(0.0, 50)] * 4,
    "one of four is small": [(0.0, 50), (0.0, 50), (1.0, 500), (1.0, 500)],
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
    broken: float = 0.0
    """The share of people whose personalized score is broken. Then no share is set to be safe or harmful."""
    is_graded: bool = False
    """Whether broken scores are wrong by any amount, not all by the most."""
    shared: bool = False


CASES = [
    *(
        Case(loss, layout)
        for loss in ("brier", "log", "squared")
        for layout in ("shares differ", "no share is safe")
    ),
    Case("brier", "no share is safe", "rare events", log_odds=-3.5),
    Case("log", "no share is safe", "rare events", log_odds=-3.5),
    Case("squared", "no share is safe", "lognormal errors", noise="lognormal"),
    Case("brier", "shares differ", "weights and a margin", margin=0.002, weighted=True),
    Case("squared", "no share is safe", "clusters", clustered=True),
    *(Case(loss, "one group", "1% broken", broken=0.01) for loss in ("brier", "log", "squared")),
    *(Case(loss, "three groups", "2% graded", broken=0.02, is_graded=True) for loss in ("brier", "log")),
    *(Case(loss, "one of four has no safe share", "shared", shared=True) for loss in ("brier", "squared")),
    Case("log", "one of four is safe to 0.5", "shared", shared=True),
    *(
        Case(loss, layout, "shared, 1% broken", broken=0.01, shared=True)
        for loss in ("brier", "log", "squared")
        for layout in ("four alike", "one of four is small")
    ),
]


def true_gain(loss: str, truth: np.ndarray, generic: np.ndarray, served: np.ndarray) -> np.ndarray:
    """Over the last axis. `truth` is each kind of person's expected outcome."""
    if loss == "log":
        return np.mean(xlogy(truth, served / generic) + xlogy(1 - truth, (1 - served) / (1 - generic)), -1)
    return np.mean((truth - generic) ** 2 - (truth - served) ** 2, -1)


def gain_at(loss: str, people: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """Of a share that is served to everyone, with no limit."""
    truth, generic, personalized = people
    return true_gain(loss, truth, generic, (1 - share) * generic + share * personalized)


def with_broken_scores(case: Case, rng: np.random.Generator, is_safe: bool) -> np.ndarray:
    """Nearly everyone gains a little, and the few broken scores cost more than that.

    In a safe group such scores are right, so a limit that it shares with the others lets their broken ones through.
    """
    common = 0.2 * rng.normal(size=KINDS_OF_PERSON)
    people = expit(np.array([[-4.6], [-2.2], [-2.9]]) + common)
    broken = round(case.broken * KINDS_OF_PERSON)
    people[2, :broken] = expit(np.linspace(-2, 14, broken) if case.is_graded else 14)
    if is_safe:
        people[0, :broken] = people[2, :broken]
    assert (gain_at(case.loss, people, 1.0) > 0) == is_safe
    return people


def population(case: Case, rng: np.random.Generator, safe_share: float) -> np.ndarray:
    """The truth and both predictions, such that the next share above the safe one is harmful by a hair."""
    if case.broken:
        return with_broken_scores(case, rng, safe_share == 1)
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
        brentq(lambda x: gain_at(case.loss, with_truth(x), harmful) + case.margin + 1e-9, -1, 1)
    )


def outcomes(case: Case, rng: np.random.Generator, truth: np.ndarray, units: np.ndarray) -> np.ndarray:
    if case.loss != "squared" or case.broken:
        return (rng.random(len(truth)) < truth).astype(int)
    y = truth + NOISE[case.noise](rng, units.max() + 1)[units]
    return y + rng.normal(size=len(y)) if case.clustered else y


def rates(case: Case, runs: int, seed: int = 0) -> dict[str, float]:
    """The share of runs with a harmed group; also without the limit, and if each group got the better estimate."""
    rng = np.random.default_rng(seed)
    safe, sizes = map(np.array, zip(*LAYOUTS[case.layout], strict=True))
    people = np.stack([population(case, rng, share) for share in safe], 1)
    gains = np.array([gain_at(case.loss, people, share) for share in SHARES]).T
    assert case.broken or ((gains < -case.margin) == (safe[:, None] < SHARES)).all()

    every = np.arange(len(safe))
    is_member = np.array([every // 2 == 0, every // 2 == 1, every % 2 == 0, every % 2 == 1])
    members = is_member * sizes if case.shared else np.diag(sizes)
    averaging = members / members.sum(1, keepdims=True)
    is_harmful = averaging @ gains < -case.margin
    unit_groups = np.repeat(every, sizes)
    units = np.repeat(np.arange(len(unit_groups)), CLUSTER_SIZE if case.clustered else 1)
    groups = unit_groups[units]
    counts = Counter[str]()
    for _ in range(runs):
        kinds = rng.integers(KINDS_OF_PERSON, size=len(unit_groups))[units]
        truth, generic, personalized = people[:, groups, kinds]
        blend = jbop.safe_blend(
            outcomes(case, rng, truth, units),
            generic,
            personalized,
            {"a": groups // 2, "b": groups % 2} if case.shared else groups,
            loss=case.loss,
            shared=case.shared,
            depth=1 if case.shared else None,
            margin=case.margin,
            weights=rng.lognormal(sigma=0.5, size=len(units)) if case.weighted else None,
            clusters=units if case.clustered else None,
        )
        served = blend.predict(people[1].ravel(), people[2].ravel(), np.repeat(every, KINDS_OF_PERSON))
        gained = averaging @ true_gain(case.loss, people[0], people[1], served.reshape(len(every), -1))
        chosen = np.searchsorted(SHARES, [group.share for group in blend.groups])
        counts["harmed"] += (gained < -case.margin).any()
        counts["without the limit"] += is_harmful[every, chosen].any()
        estimates = [blend.full_bop if case.shared else group.full_bop for group in blend.groups]
        counts["by estimate"] += any(is_harmful[:, -1] & (np.array(estimates) > 0))
        can_gain = ~is_harmful[:, 1]
        counts["served"] += (chosen[can_gain] > 0).mean() if can_gain.any() else np.nan
    return {name: count / runs for name, count in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("  harmed  without the limit  by estimate  safe groups served  case")
    for case in CASES:
        found = rates(case, options.runs, options.seed)
        name = ", ".join(filter(None, (case.loss, case.layout, case.detail)))
        served = "-" if np.isnan(found["served"]) else f"{found['served']:.0%}"
        harmed = f"{found['harmed']:8.1%}{found['without the limit']:19.1%}{found['by estimate']:13.1%}"
        print(f"{harmed}{served:>20}  {name}", flush=True)


if __name__ == "__main__":
    main()
