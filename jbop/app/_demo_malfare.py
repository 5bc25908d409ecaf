"""The demo's last parts: one model for all groups of the census rows, and how well it must generalize."""

import numpy as np

from jbop import datasets, fair
from jbop.auditing.generalization import GeneralizationAudit, audit_generalization
from jbop.auditing.views.text import group_name, text_table, wrapped


def run(malfare: str = "utilitarian", group_weights: str | None = "size") -> GeneralizationAudit:
    """Predict a high income from education, hours, capital, work class and occupation, for groups by race."""
    train = datasets.load_adult().train
    # A row has four clipped numbers and two one-hot codes.
    hypotheses = fair.LinearClass(fair.L2Ball(3.0), feature_bound=1, row_norm_bound=6**0.5, intercept=True)
    return audit_generalization(
        np.clip(train.x, -1, 1),
        train.y,
        {"race": train.groups["race"]},
        hypotheses=hypotheses,
        malfare=malfare,
        group_weights=group_weights,
        num_draws=8,
    )


def across_malfares() -> str:
    audits = {
        "rows alike": run(),
        "groups alike": run("utilitarian", None),
        "egalitarian": run("egalitarian", None),
    }
    rows = [
        [
            group_name(path[0].key),
            *(f"{group.risk_bound - group.risk:.3f} (λ = {group.gradient:.2f})" for group in path),
        ]
        for path in zip(*(audit.groups for audit in audits.values()), strict=True)
    ]
    lead = (
        "Each figure is a group's risk bound minus its training risk. The two utilitarian fits weigh all rows alike "
        "or all groups alike, and the egalitarian fit serves the worst group. The harder a group pulls on the model "
        "(λ), the more the model can overfit its rows."
    )
    return f"{wrapped(lead)}\n\n{text_table(['race', *audits], rows, text_columns=[0])}"
