"""The device's pass over the rows, for a host audit of rows that are already there."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jbop.metrics import Metric
from jbop.stats._summarize import Job, checked_rows, compiled_summary, without_traced
from jbop.stats.rows.mesh import split_of
from jbop.stats.summary import Summary


def summary_in_float64(
    metric: Metric, y: Any, generic: Any, personalized: Any, group_ids: Any, num_groups: int, weights: Any
) -> Summary:
    """The summary as NumPy arrays. A bad row leaves it unsound, and raises nothing."""
    with jax.enable_x64(True):
        rows = checked_rows(metric, y, generic, personalized, group_ids, weights)
        static, options = without_traced(metric)
        summary = compiled_summary(
            Job(static, num_groups, split=split_of(rows), is_double=True), options, rows
        )
    return replace(jax.tree.map(np.asarray, jax.device_get(summary)), metric=metric)
