"""What a verdict on explanations covers, and what was odd about the models."""

import numpy as np

from jbop.auditing.explanations._fit import ExplainedFit
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.presentation.text import counted


def explanation_notes(r: int, fits: dict[str, ExplainedFit], costs: np.ndarray) -> list[str]:
    """`costs` are `[metrics, models, refits, rows]`."""
    refits = costs.shape[2]
    notes = [
        f"A row's explanation is its {counted(r, 'most important feature')}. The verdict holds only for that number, "
        "this attribution method and this baseline."
    ]
    if refits == 1:
        notes.append(
            "The intervals for explanations leave out the noise of training, so they describe these two fits only. "
            "To include it, pass 3 or more refits of each model."
        )
    else:
        notes.append(
            f"Costs are averaged over {refits} refits of each model. The intervals include the noise of training, "
            "which is taken to be about normal, and which more refits reduce but more rows do not."
        )
        notes += [
            f"All refits of the {name} model have the same costs, so they show no noise of training. If its training "
            "is random, check that each refit had its own seed."
            for name, own in zip(MODELS, costs.swapaxes(0, 1), strict=True)
            if (own == own[:, :1]).all()
        ]
    return notes + [
        f"The attributions given for {name} are 0 for {fit.ignored} in every row, yet removing it changes the output."
        for name, fit in fits.items()
        if fit.ignored
    ]
