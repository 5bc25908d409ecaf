"""The blend that users get: its record, with serving, printing, saving and the report."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._checks import refuse_tracers
from jbop.auditing.jobs.blend._serving import row_shares, served
from jbop.auditing.presentation import blend_table
from jbop.auditing.presentation.frames import Columns, Tabular, fields_of, group_table
from jbop.auditing.presentation.report import blend_report
from jbop.auditing.results.atomic_write import write_whole
from jbop.auditing.results.blend import BlendRecord, blend_from_dict, blend_to_dict

_GROUP_FIELDS = ("n", "people", "share", "bop", "low", "full_bop", "verdict")


@dataclass(frozen=True, eq=False, repr=False)
class Blend(BlendRecord, Tabular):
    """Each group's share of the personalized model. Print it, or show it in a notebook.

    Attributes:
        groups: Each with its `key`, `n`, `share`, `bop`, `low`, `full_bop`, `people` and `verdict`.
        rows: How many were `given`, `used` and `dropped`.
        notes: The assumptions that the guarantee rests on, and anything odd about the input.
    """

    def predict(self, generic: Any, personalized: Any, groups: Any) -> np.ndarray:
        """The predictions to serve: `(1 − share)·generic + share·personalized`.

        Give them in the form that the blend was made from. A missing prediction stays missing, unless its
        model has no part in that row. `groups` is as in `shares`.
        """
        refuse_tracers((generic, personalized, groups), "Blend.predict", "jbop.stats.safe_blend")
        return served(self, generic, personalized, groups)

    def shares(self, groups: Any) -> np.ndarray:
        """Each row's share of the personalized model. A group that was never seen gets 0.

        `groups` holds the blend's columns, and may hold others. Give a binned column as numbers. A missing label
        gets 0 too, unless `missing="group"` made it a group.
        """
        return row_shares(self, groups)

    @property
    def summary(self) -> str:
        """Who gets what, how many people gain, and how much of the full model's gain is kept."""
        return blend_table.blend_sentences(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data. Its `columns`, `bins` and each group's `key` and `share` are enough to serve it."""
        return blend_to_dict(self, self.summary)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Blend":
        """Read back what `to_dict` gave, in this release or an earlier one."""
        return cls(**vars(blend_from_dict(data)))

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        input_hash: str | None = None,
        source: Mapping[str, str] | None = None,
    ) -> str:
        """A self-contained report, also written to `path` if one is given. It needs the `cli` extra.

        `input_hash` and the named facts in `source` are printed in it, to tie the report to its data.
        """
        page = blend_report(self, title=title, input_hash=input_hash, source=source)
        if path is not None:
            write_whole(path, page)
        return page

    def _columns(self) -> Columns:
        return group_table([group.key for group in self.groups], fields_of(self.groups, _GROUP_FIELDS))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blend) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return blend_table.as_text(self)

    def _repr_html_(self) -> str:
        return blend_table.as_html(self)
