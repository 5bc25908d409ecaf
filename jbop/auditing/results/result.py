"""What every result can do, which it leaves to its view."""

import os
from importlib import import_module
from typing import Any, ClassVar

from jbop.auditing.results.atomic_write import write_whole

Destination = str | os.PathLike[str] | None


class Printable:
    """Something to print, or to show in a notebook."""

    _job: ClassVar[str]
    """The module of `jbop.auditing.views` that holds its `VIEW`."""

    @property
    def _view(self) -> Any:
        # A view imports its result. So a result only names its view, which loads when it is first shown.
        return import_module(f"jbop.auditing.views.{self._job}").VIEW

    @property
    def _figures(self) -> Any:
        """What the view reads."""
        return self

    def __repr__(self) -> str:
        return self._view.as_text(self._figures)

    def _repr_html_(self) -> str:
        return self._view.as_notebook(self._figures)


class Result(Printable):
    """A finding in words, and a table with one row a group."""

    @property
    def summary(self) -> str:
        """The finding in plain sentences."""
        return " ".join(self._view.headline(self._figures))

    def to_frame(self, backend: str = "pandas") -> Any:
        """One row a group, as a `"pandas"`, `"polars"` or `"pyarrow"` table. An absent bound is ∓∞."""
        return self._view.as_frame(self._figures, backend)

    def to_csv(self, path: Destination = None) -> str:
        """The same table as CSV, also written to `path` if one is given. An absent figure is an empty cell.

        Text that a spreadsheet would run as a formula gets an apostrophe in front.
        """
        return _written(self._view.as_csv(self._figures), path)

    def _to_page(self, path: Destination, **options: Any) -> str:
        return _written(self._view.as_page(self._figures, **options), path)


def _written(text: str, path: Destination) -> str:
    if path is not None:
        write_whole(path, text)
    return text
