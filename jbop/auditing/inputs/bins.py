"""Numbers cut into ranges."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np


def bin_labels(cuts: Sequence[float]) -> list[str]:
    ends = [np.format_float_positional(cut, trim="-") for cut in cuts]
    return [f"under {ends[0]}", *(f"{a} to under {b}" for a, b in pairwise(ends)), f"{ends[-1]} and over"]
