"""fairlearn's percentile bootstrap of the least group mean, as an interval for γ."""

import numpy as np

from bench.validity.batch import ALPHA
from bench.validity.sampling import Layout, draw_audits
from jbop import losses

DRAWS = 100


@np.errstate(invalid="ignore")  # fairlearn also takes ratios of the means, which may be 0
def fairlearn_bounds(rng: np.random.Generator, layout: Layout, repetitions: int) -> np.ndarray:
    """`[2, repetitions]` lower and upper bounds."""
    from fairlearn.metrics import MetricFrame  # type: ignore[import-untyped]

    bounds = []
    for _ in range(repetitions):
        rows = draw_audits(rng, layout, 1)
        loss = getattr(losses, rows["loss"])
        frame = MetricFrame(
            metrics=lambda generic, personalized: np.mean(generic - personalized),
            y_true=loss(rows["y"], rows["generic"]),
            y_pred=loss(rows["y"], rows["personalized"]),
            sensitive_features=rows["groups"],
            n_boot=DRAWS,
            ci_quantiles=[ALPHA / 2, 1 - ALPHA / 2],
            random_state=int(rng.integers(2**31)),
        )
        bounds.append(frame.group_min_ci())
    return np.asarray_chkfinite(bounds).T
