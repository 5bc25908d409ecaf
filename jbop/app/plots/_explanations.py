"""Explanation costs against the number of top features."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jbop._errors import InputError
from jbop.app.plots._panels import group_panels
from jbop.auditing.explanations import ExplanationAudit
from jbop.auditing.inputs.options import check_choice


def explanation_curves(
    result: ExplanationAudit,
    metric: str,
    *,
    bop: bool = False,
    axes: Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """Draw both models' mean cost against r, with its interval, in one panel for each group.

    Args:
        result: From `jbop.audit_explanations(..., curves=...)`. A dotted line marks its `r`.
        metric: `"sufficiency"` or `"incomprehensiveness"`.
        bop: Draw the paired difference instead. It, and not the overlap of the two models'
            bands, tells whether they differ.
        axes: One for each group, or new ones.

    Returns:
        The `[groups]` axes. A band has a gap where the group has no bound.
    """
    check_choice(metric, ("sufficiency", "incomprehensiveness"), "metric")
    if not result.curves:
        raise InputError("has no curves; pass curves=True to audit_explanations", "result")
    curves = result.curves[metric]
    costs = [("Generic", curves.generic, "C0", "--"), ("Personalized", curves.personalized, "C1", "-")]
    lines = [("BoP", curves.bop, "C2", "-")] if bop else costs
    quantity = f"{metric.capitalize()} {'BoP' if bop else 'cost'}"
    panels = group_panels(curves.keys, axes, "Top features, r", quantity)
    for group, ax in enumerate(panels):
        for name, band, color, style in lines:
            ax.plot(curves.r, band.estimate[:, group], color=color, linestyle=style, marker=".", label=name)
            ax.fill_between(
                curves.r, band.low[:, group], band.high[:, group], color=color, alpha=0.2, linewidth=0
            )
        ax.axhline(0, color="0.7", linewidth=0.8, zorder=0)
        ax.axvline(result.r, color="0.4", linewidth=0.8, linestyle=":", zorder=0)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if not bop:
        panels[0].legend(frameon=False, fontsize="small")
    return panels
