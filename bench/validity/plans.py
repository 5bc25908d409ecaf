"""How often a plan from a small pilot delivers much less power than it promised."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

import jbop
from bench.validity.batch import ALPHA, estimates_of, summary_of
from jbop.auditing.planning._figures import in_rows, needed_units
from jbop.auditing.planning._pilot import measured

POWER = 0.8
TOO_LITTLE = 0.7
PILOT_ROWS = 100

Draw = Callable[[np.random.Generator, int], dict[str, Any]]


@dataclass(frozen=True)
class Case:
    """`draw` gives the arguments of an audit in which the true gain is `gain`."""

    draw: Draw
    gain: float


def _errors(rng: np.random.Generator, rows: int) -> dict[str, Any]:
    benefit = rng.choice([1, -1, 0], rows, p=[0.065, 0.035, 0.9])
    predictions = {"generic": 1 * (benefit <= 0), "personalized": 1 * (benefit >= 0)}
    return {"y": np.ones(rows, int), "loss": "zero_one"} | predictions


def _regression(noise: Callable[[np.random.Generator, tuple[int, int]], np.ndarray]) -> Case:
    """Each model errs in its own way, by a multiple of `noise`, whose variance is 1."""

    def draw(rng: np.random.Generator, rows: int) -> dict[str, Any]:
        y, before, after = noise(rng, (3, rows))
        return {"y": y, "generic": 0.8**0.5 * before, "personalized": 0.5**0.5 * after, "loss": "squared"}

    return Case(draw, 0.3)


def _probabilities(loss: str) -> Case:
    """The personalized model knows the true chance, and the generic one is off by some noise."""

    def models(shared: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return special.expit(shared - 1 + 0.8 * error), special.expit(shared - 1)

    def draw(rng: np.random.Generator, rows: int) -> dict[str, Any]:
        generic, chance = models(*rng.normal(size=(2, rows)))
        return {
            "y": 1 * (rng.random(rows) < chance),
            "generic": generic,
            "personalized": chance,
            "loss": loss,
        }

    nodes, weights = special.roots_hermitenorm(60)
    generic, chance = models(nodes[:, None], nodes)
    divergence = special.rel_entr(chance, generic) + special.rel_entr(1 - chance, 1 - generic)
    gains = (generic - chance) ** 2 if loss == "brier" else divergence
    return Case(draw, float(weights @ gains @ weights / weights.sum() ** 2))


CASES = {
    "0-1 loss": Case(_errors, 0.03),
    "log loss": _probabilities("log"),
    "Brier score": _probabilities("brier"),
    "squared loss, normal errors": _regression(lambda rng, shape: rng.normal(size=shape)),
    "squared loss, Laplace errors": _regression(lambda rng, shape: rng.laplace(0, 0.5**0.5, shape)),
}


def trusting_size(audit: jbop.Audit, gain: float, margin: float = 0.0) -> int:
    """The rows that the first group would be asked for if the pilot were the truth."""
    pilot = replace(measured(audit, margin), allowance=np.ones(len(audit.groups)))
    return int(in_rows(pilot, needed_units(pilot, gain, POWER)[0])[0])


def planned_sizes(rng: np.random.Generator, case: Case, pilots: int) -> np.ndarray:
    """`[2, pilots]` rows for one group: without the allowance for the pilot's noise, and with it."""
    sizes = []
    for _ in range(pilots):
        audit = jbop.audit(**case.draw(rng, PILOT_ROWS), groups=np.zeros(PILOT_ROWS, int))
        pilot = measured(audit)
        (allowing,) = in_rows(pilot, needed_units(pilot, case.gain, POWER)[0])
        sizes.append([trusting_size(audit, case.gain), allowing])
    return np.transpose(sizes)


def delivered_power(rng: np.random.Generator, case: Case, sizes: np.ndarray, audits: int) -> np.ndarray:
    """Simulated at a few sizes that span `sizes`, and interpolated between them."""
    grid = np.geomspace(*np.quantile(sizes, [0.05, 0.8]), 4).astype(int)
    powers = []
    for rows in grid:
        samples = case.draw(rng, rows * audits) | {"groups": np.repeat(np.arange(audits), rows)}
        estimates, _ = estimates_of(summary_of(samples), groups=1)
        powers.append(np.mean(estimates.intervals.low(ALPHA / 2) > 0))
    # The probit of a power is close to a line in the root of the size.
    line = np.polyfit(np.sqrt(grid), special.ndtri(np.clip(powers, 0.01, 0.99)), 1)
    return special.ndtr(np.polyval(line, np.sqrt(sizes)))


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"Plans for a power of {POWER} from {PILOT_ROWS} rows, without the allowance and with it")
    print(f"{'':30}{f'under {TOO_LITTLE}':>16}{'median power':>16}{'median rows':>16}")
    for name, case in CASES.items():
        sizes = planned_sizes(rng, case, 200)
        powers = delivered_power(rng, case, sizes, 2000)
        short = "".join(f"{share:8.0%}" for share in (powers < TOO_LITTLE).mean(1))
        median = "".join(f"{power:8.2f}" for power in np.median(powers, 1))
        rows = "".join(f"{count:8,.0f}" for count in np.median(sizes, 1))
        print(f"{name:30}{short}{median}{rows}", flush=True)


if __name__ == "__main__":
    main()
