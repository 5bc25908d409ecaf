"""Public data that ships with jbop, and a small model to train on it.

`data/SOURCES.md` gives the credits and licences.
"""

from jbop.datasets._loading import Dataset, Split, load_adult, load_adult_predictions, load_nhanes
from jbop.datasets._models import MLP, train_mlp, with_groups

__all__ = [
    "MLP",
    "Dataset",
    "Split",
    "load_adult",
    "load_adult_predictions",
    "load_nhanes",
    "train_mlp",
    "with_groups",
]
