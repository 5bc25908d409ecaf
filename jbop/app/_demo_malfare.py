"""The demo's last part: one model for all groups of the census rows, and how well it must generalize."""

import numpy as np

from jbop import datasets, fair
from jbop.auditing.generalization import GeneralizationAudit, audit_generalization


def run() -> GeneralizationAudit:
    """Predict a high income from education, hours, and capital gains, with groups weighted by their size."""
    adult = datasets.load_adult()
    columns = [
        adult.feature_names.index(name) for name in ("education_years", "hours_per_week", "log_capital_gain")
    ]
    return audit_generalization(
        np.clip(adult.train.x[:, columns], -1, 1),
        adult.train.y,
        adult.train.groups,
        hypotheses=fair.LinearClass(fair.L1Ball(3.0), intercept=True),
        group_weights="size",
        num_draws=20,
    )
