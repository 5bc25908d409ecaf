"""The anchored, local and global generalization bounds."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jbop._errors import InputError
from jbop.auditing.generalization import GeneralizationAudit, GroupBound
from jbop.auditing.views.text import group_name
from jbop.fair import Trial

_CURVES: tuple[tuple[str, Literal["--", "-", ":"]], ...] = (
    ("Global bound", "--"),
    ("Local bound", "-"),
    ("True |R − R̂|", ":"),
)
_FILLS: tuple[Literal["none", "full"], ...] = ("none", "full")


def global_against_local(audit: GeneralizationAudit, *, ax: Axes | None = None) -> Axes:
    """Draw how far above its training risk each group's true risk can be, by the global, local and anchored bounds.

    Args:
        audit: From `jbop.audit_generalization`.
        ax: The axes to draw on, or new ones.
    """
    groups = audit.groups
    places = np.arange(len(audit.groups))
    ax = ax or pyplot.subplots(figsize=(8.5, 1.6 + 0.4 * len(groups)), layout="constrained")[1]
    if audit.bounds is not None:
        ax.barh(places, audit.bounds.global_bound, 0.85, color="0.85", label="Global bound")
        ax.barh(places, audit.bounds.local_bound, 0.55, color="lightskyblue", label="Local bound")
        if audit.bounds.global_bound.max() >= audit.bounds.loss_range:
            ax.axvline(float(audit.bounds.loss_range), color="C3", linestyle="--", label="Vacuous from here")
    widths = [group.risk_bound - group.risk for group in groups]
    ax.hlines(places, 0, widths, color="navy", linewidth=7, label="Anchored bound")
    for place, width in zip(places, widths, strict=True):
        ax.annotate(f"{width:.3f}", (max(width, 0), place), (4, 0), textcoords="offset points", va="center")
    ax.set_yticks(places, list(map(_name_and_size, groups)), parse_math=False)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.set_xmargin(0.12)
    ax.set_xlabel("How far the true risk can exceed the training risk")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False)
    return ax


def anchored_against_gradient(audits: Sequence[GeneralizationAudit], *, ax: Axes | None = None) -> Axes:
    """Draw how each group's anchored bound follows its λ from one malfare to the next.

    Args:
        audits: Of the same rows, under malfares in order, such as from utilitarian to egalitarian.
        ax: The axes to draw on, or new ones.
    """
    if not audits or any(
        [g.key for g in audit.groups] != [g.key for g in audits[0].groups] for audit in audits
    ):
        raise InputError("must be one or more audits of the same groups", "audits")
    ax = ax or pyplot.subplots(figsize=(8.5, 4.5), layout="constrained")[1]
    for path in zip(*(audit.groups for audit in audits), strict=True):
        gradients, widths = np.array([(group.gradient, group.risk_bound - group.risk) for group in path]).T
        (line,) = ax.plot(gradients, widths, marker=".", label=_name_and_size(path[0]))
        ax.scatter(gradients[0], widths[0], s=70, facecolors="none", edgecolors=line.get_color())
        ax.scatter(gradients[-1], widths[-1], s=50, color=line.get_color(), marker="s")
    ends = [
        Line2D(
            [], [], color="0.3", linestyle="", marker=marker, fillstyle=fill, label=audit.settings["malfare"]
        )
        for audit, marker, fill in zip((audits[0], audits[-1]), "os", _FILLS, strict=True)
    ]
    ax.set(xlabel="λ, the group's pull on the model", ylabel="Risk bound − training risk")
    legend = ax.legend(handles=[*ax.lines, *ends], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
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


def _name_and_size(group: GroupBound) -> str:
    return f"{group_name(group.key)} (n = {group.n:,})"
