"""How often and how soon the monitor raises an alarm. The repetitions are the groups of one monitor."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import jbop
from bench.validity.batch import ALPHA
from bench.validity.table import Line, exceeds, generator, share

RUNS = 1000

Benefits = Callable[[np.random.Generator, int, tuple[int, ...]], np.ndarray]
"""From a batch's number and a shape, benefits between −1 and 1."""


def as_costs(benefits: np.ndarray) -> dict[str, Any]:
    """The columns of an audit in which each run of benefits along the last axis is a group."""
    flat = benefits.ravel()
    groups = np.arange(len(flat)) // benefits.shape[-1]
    return {"y": None, "generic": np.maximum(flat, 0), "personalized": np.maximum(-flat, 0), "groups": groups}


def first_alarms(
    rng: np.random.Generator, draw: Benefits, runs: int, groups: int, rows: int, batches: int
) -> np.ndarray:
    """`[runs, groups]`: the number of the batch at which a monitor of one run raises each alarm, or ∞."""
    monitor = jbop.Monitor(loss_range=(0, 1), num_groups=runs * groups)
    for number in range(1, batches + 1):
        monitor = monitor.update(**as_costs(draw(rng, number, (runs, groups, rows))))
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


def repeated_rows(rng: np.random.Generator, number: int, shape: tuple[int, ...]) -> np.ndarray:
    """This breaks the monitor's assumption of independent rows."""
    return np.repeat(wins_and_losses(rng, number, (*shape[:-1], shape[-1] // 5)), 5, axis=-1)


def late_harm(rng: np.random.Generator, number: int, shape: tuple[int, ...]) -> np.ndarray:
    """Both groups gain 0.005, until in week 19 the first begins to lose 0.013."""
    return rng.normal([[-0.013 if number >= 19 else 0.005], [0.005]], 0.08, shape)


def alarm_lines(wanted: str, seed: int) -> Iterator[Line]:
    """`some_harmed` is the share of runs with an alarm."""
    harmless = {
        "200 batches, wins and losses": wins_and_losses,
        "200 batches, drifting gains": drifting,
        "200 batches, rare large gains": rare_large_gains,
        "200 batches, rare large losses": rare_large_losses,
        "200 batches, each row given five times": repeated_rows,
    }
    head: Line = {"groups": 2, "method": "monitor", "repetitions": RUNS}
    for case, draw in harmless.items():
        if wanted in case:
            is_false = np.isfinite(first_alarms(generator(seed, case), draw, RUNS, 2, 50, 200)).any(1)
            found = {"some_harmed": share(is_false), "falls_short": "yes" * exceeds(is_false, ALPHA)}
            yield head | {"case": case, "units": 50, "gamma": 0} | found
    if wanted in (case := "a harm from week 19"):
        weeks = first_alarms(generator(seed, case), late_harm, RUNS, 2, 250, 30)[:, 0]
        for week in range(18, 31):
            found = {"case": f"{case}, alarm by week {week}", "some_harmed": share(weeks <= week)}
            yield head | {"units": 250, "gamma": -0.013} | found
