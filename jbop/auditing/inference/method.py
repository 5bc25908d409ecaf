"""The method seam: how units become bounds."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.measured import Measured
from jbop.stats.inference.evidence import Evidence
from jbop.stats.inference.intervals import MIN_UNITS, Intervals

USE_DEFAULT = Remedy("use {}", Option("method", "guarded"))


@dataclass(frozen=True)
class Method(ABC):
    """`METHODS` lists the kinds by name."""

    name: str
    seed: int = 0

    guards: ClassVar[bool] = False
    """Whether it allows for a row worse than those seen, by adding one."""
    needs_all_rows: ClassVar[bool] = False
    needs_mean: ClassVar[bool] = False
    """Whether it is only for a gain that is the mean of a value that each row has."""
    needs_range: ClassVar[bool] = False
    """Whether it is a proof, for independent and unweighted rows within a known range."""
    allows_looks: ClassVar[bool] = False
    """Whether the user may audit again as rows come in, and stop at any time."""
    least_in_denominator: ClassVar[int] = MIN_UNITS

    @abstractmethod
    def intervals(self, evidence: Evidence, least_level: float) -> Intervals:
        """`least_level` is the least that will be asked for."""

    def check_suits(self, measured: Measured, *, has_design: bool = False) -> None:
        """`has_design` says that there are weights or clusters."""
        if self.needs_mean and not measured.metric.is_mean:
            fault = (
                f"{self.name!r} is for the mean of a value that each row has, which {measured.label!r} is not"
            )
            raise InputError(fault, "method", remedy=USE_DEFAULT)
        if self.needs_range and math.isinf(measured.metric.width):
            remedy = Remedy(
                "declare its least and greatest value with {}", Option(f"{measured.row_value}_range")
            )
            raise InputError(f"{self.name!r} needs a bounded {measured.row_value}", "method", remedy=remedy)
        if self.needs_range and has_design:
            raise InputError(
                f"{self.name!r} is not proven for weights or clusters", "method", remedy=USE_DEFAULT
            )
