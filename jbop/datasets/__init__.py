"""Public data that ships with jbop. `data/SOURCES.md` gives the credits and licences."""

from jbop.datasets._loading import Dataset, Split, load_adult, load_adult_predictions, load_nhanes

__all__ = ["Dataset", "Split", "load_adult", "load_adult_predictions", "load_nhanes"]
