"""From a summary that was made on the device to an ordinary audit."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jbop._checks import refuse_tracers
from jbop._errors import InputError
from jbop.auditing.inference.options import Inference, grouping_of
from jbop.auditing.inputs.checked_rows import check_rows
from jbop.auditing.jobs.conclusion import audit_of
from jbop.auditing.measured import Measured
from jbop.auditing.options import GROUPING, VERDICT, Options, takes
from jbop.auditing.results.audit import Audit
from jbop.auditing.summaries.summarize import with_labels
from jbop.stats.summary import Summary


@takes(GROUPING | VERDICT - {"seed"})
def audit_summary(summary: Summary, groups: Any = None, *, options: Options) -> Audit:
    """The `Audit` of a summary from `jbop.stats.summarize`, with labels, sentences and a report.

    `groups` has one label for each group id: one column, a dict of columns or a dataframe. Ids with the same labels
    are one group. Without it, each group goes by its id.

    >>> from jbop import stats
    >>> summary = stats.summarize([1] * 20, [0] * 20, [1] * 20, [0, 1] * 10, 2, loss="zero_one")
    >>> result = audit_summary(summary, {"sex": ["female", "male"]})
    >>> result.verdict, result.groups[0].key
    ('all_benefit', {'sex': 'female'})
    """
    if not isinstance(summary, Summary):
        raise InputError(f"must come from jbop.stats.summarize, not be a {type(summary).__name__}", "summary")
    refuse_tracers(jax.tree.leaves(summary), "jbop.audit_summary", "jbop.stats.audit_summary")
    measured = Measured.of(summary.metric)
    inference = Inference(options)
    inference.check_suits(measured, has_all_rows=False)

    summary = jax.tree.map(np.asarray, jax.device_get(summary))
    if summary.worst.ndim != 2:
        raise InputError(
            "holds several summaries along its first axes; audit or merge them one by one", "summary"
        )
    summary.check_sound()
    # Whether weights are equal is judged in the precision in which they were summed.
    has_weights = bool(summary.is_weighted)
    summary = jax.tree.map(lambda leaf: leaf.astype(float if leaf.dtype.kind == "f" else np.int64), summary)

    num_groups = len(summary.count)
    groups = np.arange(num_groups) if groups is None else groups
    labels = check_rows({}, {}, groups, **vars(grouping_of(options).for_parts()))
    if labels.given != num_groups:
        raise InputError(
            f"must have one label for each of {num_groups:,} group ids, not {labels.given:,}", "groups"
        )
    return audit_of(replace(with_labels(measured, summary, labels), has_weights=has_weights), inference)
