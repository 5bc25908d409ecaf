"""Net benefit against the threshold at which a model's prediction is acted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jbop._errors import InputError
from jbop.app.plots._panels import group_panels
from jbop.auditing.inputs.bins import Bins
from jbop.auditing.inputs.columns import as_numbers, check_flat
from jbop.auditing.inputs.groups import GroupingOptions, key_order, named_key
from jbop.auditing.inputs.reading import Reading
from jbop.auditing.inputs.scored_rows import MODELS, read_models, score_rows
from jbop.auditing.views.text import group_name, model_names
from jbop.metrics import Reads

_THRESHOLDS = np.arange(100) / 100


def decision_curve(
    y: Any,
    generic: Any,
    personalized: Any,
    groups: Any,
    *,
    thresholds: Any = None,
    names: Sequence[str] = ("Generic", "Personalized"),
    weights: Any = None,
    missing: str = "raise",
    positive: Any = None,
    bins: Bins | None = None,
    axes: Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """Draw each group's net benefit against the threshold, for both models and for treating all or none.

    At a threshold `t`, a row is treated if its probability is `t` or more. The net benefit is the share of true
    positives, less that of false positives times `t / (1 − t)`. The curves are estimates: for an interval at one
    threshold, audit with `metric="net_benefit"`.

    Args:
        y, generic, personalized, groups, weights, missing, positive, bins: As in `jbop.audit`, with probabilities.
            Of a `Survival`, a group in which nobody is followed to the horizon is refused.
        thresholds: From 0 to below 1. By default 0, 0.01, …, 0.99.
        names: What the legend calls the two models.
        axes: One for each group, or new ones.

    Returns:
        The `[groups]` axes, in an audit's order.
    """
    names = model_names(names)
    cuts = _checked(thresholds)
    reading = Reading.checked(Reads.CHANCES, positive, None)
    options = GroupingOptions.checked(missing, bins)
    rows = read_models(
        y, dict(zip(MODELS, (generic, personalized), strict=True)), groups, weights, None, [reading], options
    )
    if rows.censoring is not None and rows.censoring.unfollowed:
        key = min(rows.censoring.unfollowed, key=key_order(list(rows.group_labels), rows.orders))
        name = group_name(named_key(list(rows.group_labels), key))
        raise InputError(
            f"nobody in the group {name} is followed to it, so that group has no curve", "horizon"
        )
    scored = score_rows(rows, MODELS, reading)
    if scored.targets is None:
        raise InputError("has no rows to draw", "y")
    scored.classes.check(reading, MODELS)
    grouping = rows.grouping.tidied(rows.orders)
    is_event = scored.targets == 1
    panels = group_panels(
        [named_key(grouping.columns, key) for key in grouping.keys], axes, "Threshold", "Net benefit"
    )

    styles: list[dict[str, Any]] = [
        {"label": names[0], "color": "#e69f00", "linestyle": "--"},
        {"label": names[1], "color": "#0072b2"},
        {"label": "Treat all", "color": "0.5", "linestyle": ":"},
        {"label": "Treat none", "color": "black", "linewidth": 0.8},
    ]
    strategies = (*scored.predictions, np.ones(len(rows)), np.full(len(rows), -1.0))
    curves = np.array([_net_benefits(p, is_event, grouping.ids, rows.weights, cuts) for p in strategies])
    # Treating all falls without limit, and would flatten the part that matters.
    top = curves.max() or 0.1
    for group, ax in enumerate(panels):
        lines = [ax.plot(cuts, curve[group], **style)[0] for curve, style in zip(curves, styles, strict=True)]
        ax.set_ylim(-0.15 * top, 1.1 * top)
    # Passed by hand, since matplotlib would skip a name that starts with an underscore.
    legend = panels[0].legend(lines, [style["label"] for style in styles], frameon=False, fontsize="small")
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)
    return panels


def _checked(thresholds: Any) -> np.ndarray:
    cuts = (
        _THRESHOLDS if thresholds is None else check_flat(as_numbers(thresholds, "thresholds"), "thresholds")
    )
    cuts = np.unique(cuts.astype(float))
    if len(cuts) < 2 or not 0 <= cuts[0] <= cuts[-1] < 1:
        raise InputError("must list two or more numbers from 0 to below 1", "thresholds")
    return cuts


def _net_benefits(
    chances: np.ndarray, is_event: np.ndarray, ids: np.ndarray, weights: np.ndarray | None, cuts: np.ndarray
) -> np.ndarray:
    """`[groups, thresholds]`."""
    # As in an audit, a float32 probability of 0.7 reaches the threshold 0.7.
    reached = np.searchsorted(
        cuts.astype(chances.dtype) if chances.dtype.kind == "f" else cuts, chances, "right"
    )
    shape = (int(ids.max()) + 1, 2, len(cuts) + 1)
    cells = np.ravel_multi_index((ids, is_event, reached), shape)
    counts = np.bincount(cells, weights, np.prod(shape)).reshape(shape)
    treated = counts[..., :0:-1].cumsum(-1)[..., ::-1] / counts.sum((1, 2), keepdims=True)
    return treated[:, 1] - treated[:, 0] * cuts / (1 - cuts)
