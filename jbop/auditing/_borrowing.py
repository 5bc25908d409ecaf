"""A small group borrows the rare rows that other groups have seen.

Among many small groups, one usually lacks the rare large gains altogether. It then looks both harmed and
precise, and nothing in its own rows says otherwise. The other groups do.
"""

from dataclasses import replace

import numpy as np

from jbop._numerics import safe_divide
from jbop.auditing._evidence import Evidence
from jbop.auditing._settings import Scoring

UNITS_PER_SQUARED_SKEWNESS = 10


def can_borrow(scoring: Scoring, has_design: bool) -> bool:
    """A range, or trying every label, already guards against rare rows, but not against heavy ones."""
    return has_design or not (scoring.worst_is_known or scoring.loss in ("log", "brier", "auc"))


def with_borrowed_tails(evidence: Evidence, groups: int) -> Evidence:
    """Move the added unit outwards in each group that is too small for the skewness of all groups together.

    Each run of `groups` entries is one audit. Bounds only ever widen, and only on the side of the long tail.
    """
    sample = evidence.sample

    def over_audit(reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        return reduce.reduce(values.reshape(-1, groups), axis=1).repeat(groups)

    size, squares, cubes = (over_audit(np.add, sums) for sums in (sample.size, sample.squares, sample.cubes))
    skewness = safe_divide(cubes / size, (squares / size) ** 1.5)
    is_small = sample.size < UNITS_PER_SQUARED_SKEWNESS * skewness**2

    def moved(added: np.ndarray, sign: int) -> np.ndarray:
        reach = sign * (added - sample.mean)
        borrowed = over_audit(np.maximum, reach)
        return np.where(
            is_small & (sign * skewness > 0) & (borrowed > reach), sample.mean + sign * borrowed, added
        )

    return replace(evidence, added=(moved(evidence.added[0], -1), moved(evidence.added[1], 1)))
