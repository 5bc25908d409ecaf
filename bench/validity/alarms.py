"""How often and how soon the monitor raises an alarm. The repetitions are the groups of one monitor."""

from collections.abc import Callable

import numpy as np

import jbop

ALPHA = 0.05

Benefits = Callable[[np.random.Generator, int, tuple[int, ...]], np.ndarray]
"""From a batch's number and a shape, benefits between −1 and 1."""


def first_alarms(
    rng: np.random.Generator, draw: Benefits, runs: int, groups: int, rows: int, batches: int
) -> np.ndarray:
    """`[runs, groups]`: the number of the batch at which a monitor of one run raises each alarm, or ∞."""
    ids = np.repeat(np.arange(runs * groups), rows)
    monitor = jbop.Monitor(loss_range=(0, 1), num_groups=runs * groups)
    for number in range(1, batches + 1):
        benefits = draw(rng, number, (runs, groups, rows)).ravel()
        monitor = monitor.update(None, np.maximum(benefits, 0), np.maximum(-benefits, 0), ids)
    # The evidence does not depend on the number of groups; only the level that it must reach does.
    evidence = np.array([batch["log_evidence"] for batch in monitor.to_dict()["batches"]])
    is_due = evidence.reshape(batches, runs, groups) >= np.log(groups / ALPHA)
    return np.where(is_due.any(0), is_due.argmax(0) + 1, np.inf)


def wins_and_losses(rng: np.random.Generator, number: int, shape: tuple[int, ...]) -> np.ndarray:
    return rng.choice([-1.0, 0.0, 1.0], shape, p=[0.1, 0.8, 0.1])


def drifting(rng: np.random.Generator, number: int, shape: tuple[int, ...]) -> np.ndarray:
    gain = 0.05 * max(0.0, np.sin(number / 8))
    return rng.choice([-1.0, 0.0, 1.0], shape, p=[0.1, 0.8 - gain, 0.1 + gain])


def rare_large_gains(rng: np.random.Generator, number: int, shape: tuple[int, ...]) -> np.ndarray:
    """Most batches look like a small, sure harm."""
    return np.where(rng.random(shape) < 0.002, 0.998, -0.002) + rng.uniform(-0.001, 0.001, shape)


def rare_large_losses(rng: np.random.Generator, number: int, shape: tuple[int, ...]) -> np.ndarray:
    return -rare_large_gains(rng, number, shape)


def late_harm(rng: np.random.Generator, number: int, shape: tuple[int, ...]) -> np.ndarray:
    """Both groups gain 0.005, until in week 19 the first begins to lose 0.013."""
    return rng.normal([[-0.013 if number >= 19 else 0.005], [0.005]], 0.08, shape)


def main() -> None:
    rng = np.random.default_rng(0)
    print("\nRuns with any alarm in 200 batches of 2 groups of 50 rows, none harmed (1,000 runs)")
    for draw in (wins_and_losses, drifting, rare_large_gains, rare_large_losses):
        print(
            f"  {draw.__name__}: {np.isfinite(first_alarms(rng, draw, 1000, 2, 50, 200)).any(1).mean():.1%}",
            flush=True,
        )
    weeks = np.quantile(
        first_alarms(rng, late_harm, 1000, 2, 250, 40)[:, 0], [0.1, 0.5, 0.9], method="higher"
    )
    print(f"A harm from week 19: the alarm's 10%, 50% and 90% points are weeks {weeks.tolist()}")


if __name__ == "__main__":
    main()
