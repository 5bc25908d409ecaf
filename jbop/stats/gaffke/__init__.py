"""Gaffke's exact bound on a mean, for tables of values and counts, in NumPy's float64 or traced."""

from jbop.stats.gaffke._integral import gaffke_low, gaffke_p_value
from jbop.stats.gaffke._inversion import low_of, p_value_of, returns
from jbop.stats.gaffke._three_points import three_point_table
from jbop.stats.gaffke._tipping import gaffke_tipping_loss

__all__ = [
    "gaffke_low",
    "gaffke_p_value",
    "gaffke_tipping_loss",
    "low_of",
    "p_value_of",
    "returns",
    "three_point_table",
]
