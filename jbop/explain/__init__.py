"""Attributions, and how faithful they are to the model.

A `model` maps one row `[columns]` to a scalar, or to `[classes]` scores. Every function takes all
rows, `x` of shape `[rows, columns]`, and works through them in blocks. Wrap a call that you repeat
in `jax.jit`, with the model and the strings closed over.

A `baseline` holds the values that removed features take: `"zero"`, `"mean"` (of the rows of `x`),
a number, `[columns]`, or `[rows, columns]`.

`feature_ids` has one label for each column, and is fixed at tracing time. Columns with the same
label, such as a one-hot encoding, are one feature: they are ranked and removed together.
"""

from jbop.explain._attributions import completeness_error, gradient_x_input, integrated_gradients
from jbop.explain.costs import CostCurves, cost_curves, incomprehensiveness, sufficiency
from jbop.explain.ranking import top_r_mask
from jbop.explain.shapley import shapley_values

__all__ = [
    "CostCurves",
    "completeness_error",
    "cost_curves",
    "gradient_x_input",
    "incomprehensiveness",
    "integrated_gradients",
    "shapley_values",
    "sufficiency",
    "top_r_mask",
]
