"""Global against local generalization bounds."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jbop._errors import InputError
from jbop.auditing.generalization import GeneralizationAudit
from jbop.auditing.presentation.text import group_name
from jbop.fair import Trial

_CURVES: tuple[tuple[str, Literal["--", "-", ":"]], ...] = (
    ("Global bound", "--"),
    ("Local bound", "-"),
    ("True |R − R̂|", ":"),
)


def global_against_local(audit: GeneralizationAudit, *, ax: Axes | None = None) -> Axes:
    """Draw each group's local bound as a bar inside its global bound, with a line where bounds turn vacuous.

    Args:
        audit: From `jbop.audit_generalization`.
        ax: The axes to draw on, or new ones.
    """
    groups, places = audit.groups, np.arange(len(audit.groups))
    ax = ax or pyplot.subplots(figsize=(7.5, 1.6 + 0.35 * len(groups)), layout="constrained")[1]
    ax.barh(places, [group.global_bound for group in groups], 0.75, color="0.8", label="Global bound")
    ax.barh(places, [group.local_bound for group in groups], 0.4, color="C0", label="Local bound")
    if max(group.global_bound for group in groups) >= audit.bounds.loss_range:
        ax.axvline(float(audit.bounds.loss_range), color="C3", linestyle="--", label="Vacuous from here")
    ax.set_yticks(
        places, [f"{group_name(group.key)} (n = {group.n:,})" for group in groups], parse_math=False
    )
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.set_xlabel("Bound on |true risk − training risk|")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    return ax


def bounds_against_sample_size(trials: Sequence[Trial], *, ax: Axes | None = None) -> Axes:
    """Draw each group's global bound, local bound and true deviation against the number of rows.

    Args:
        trials: From `jbop.fair.localization_experiment`. Those of equal size are averaged.
        ax: The axes to draw on, or new ones.
    """
    if not trials:
        raise InputError("must hold at least one trial", "trials")
    ax = ax or pyplot.subplots(layout="constrained")[1]
    num_rows = np.array([trial.num_rows for trial in trials])
    values = np.array([(t.bounds.global_bound, t.bounds.local_bound, t.deviation) for t in trials])
    sizes = np.unique(num_rows)
    means = np.array([values[num_rows == size].mean(axis=0) for size in sizes])
    shares = np.asarray(trials[int(num_rows.argmax())].bounds.count) / sizes[-1]
    legend = [Line2D([], [], color="0.3", linestyle=style, label=name) for name, style in _CURVES]
    for group, share in enumerate(shares):
        for curve, (_, style) in enumerate(_CURVES):
            ax.loglog(sizes, means[:, curve, group], style, color=f"C{group}", marker=".", linewidth=1.2)
        legend.append(
            Line2D([], [], color=f"C{group}", linewidth=6, label=f"Group {group + 1} ({share:.0%})")
        )
    ax.set(xlabel="Rows in all groups", ylabel="|true risk − training risk|")
    by_column = [handle for pair in zip(legend[:3], legend[3:], strict=True) for handle in pair]
    ax.legend(handles=by_column, loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=3, frameon=False)
    return ax
