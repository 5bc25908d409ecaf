"""The state of a monitor, and its stored form."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.classes import ClassesSeen
from jbop.auditing.inputs.fingerprints import Fingerprint, Sketch
from jbop.auditing.inputs.groups import GroupingOptions, columns_of, in_order
from jbop.auditing.inputs.labels import Label
from jbop.auditing.json_records import Count, check_stored, check_version, from_plain, reading, to_plain
from jbop.auditing.measured import Measured
from jbop.auditing.options import MEASURE, Options
from jbop.stats.anytime import STAKES

VERSION = 2
_NOUN = "monitor"

_Figure = Annotated[float, msgspec.Meta(ge=-1e60, le=1e60)]


class MonitorSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`measure` is the name of the loss or metric."""

    measure: str
    num_groups: int
    alpha: float
    margin: float
    threshold: float | list[float]
    loss_range: list[float] | None
    missing: str
    positive: Label
    classes: list[Label] | None
    depth: int | None
    bins: dict[str, list[float]]
    score_range: list[float] | None = None
    name: str | None = None

    @property
    def measured(self) -> Measured:
        options = {name: getattr(self, name) for name in MEASURE - {"loss", "metric"}}
        return Measured.stored(self.measure, **options)

    @property
    def grouping(self) -> GroupingOptions:
        return GroupingOptions.checked(self.missing, self.bins, self.depth)

    @property
    def inference(self) -> Inference:
        return Inference(
            Options(alpha=self.alpha, margin=self.margin, method="anytime", num_groups=self.num_groups)
        )


class WatchedBatch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The lists have an entry for each group seen up to this batch.

    Attributes:
        fingerprint: Of the rows, by which a batch that comes again is known.
        units: The rows that count for the metric.
        bop: Their mean benefit, or None if there were none.
        log_evidence: Of a harm, in this and all earlier batches.
        sketch: By which it is known after its numbers were rounded. Version 1 has none.
        unwatched: The keys of the groups whose rows were all dropped.
    """

    label: str
    fingerprint: str
    rows: Count
    dropped: Count
    units: list[Count]
    bop: list[_Figure | None]
    log_evidence: list[_Figure]
    sketch: Sketch | None = None
    unwatched: list[dict[str, Label]] = []

    def holds(self, rows: Fingerprint) -> bool:
        if self.fingerprint == rows.exact:
            return True
        return self.sketch is not None and self.sketch.matches(rows.sketch, self.rows)


@dataclass(frozen=True)
class Alarm:
    """The group with this `key` was shown to be harmed once batch number `batch`, with this `label`, was in."""

    key: dict[str, Label]
    label: str
    batch: int


class MonitorState(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """`log_wealth` has one entry for each group and stake. `classes` are those of all batches since version 2."""

    format: Literal["jbop monitor"]
    version: int
    settings: MonitorSettings
    keys: list[dict[str, Label]]
    log_wealth: list[list[_Figure]]
    batches: list[WatchedBatch]
    columns: list[str] = []
    classes: ClassesSeen = msgspec.field(default_factory=ClassesSeen)

    @classmethod
    def fresh(cls, settings: MonitorSettings) -> "MonitorState":
        return cls("jbop monitor", VERSION, settings, [], [], [])

    @property
    def alarm_level(self) -> float:
        """The evidence at which the alarm is raised."""
        return self.settings.num_groups / self.settings.alpha

    @cached_property
    def alarms(self) -> tuple[Alarm, ...]:
        """Each group's first, in the order in which they came."""
        first: dict[int, Alarm] = {}
        for number, batch in enumerate(self.batches, 1):
            for group, evidence in enumerate(batch.log_evidence):
                if evidence >= math.log(self.alarm_level) and group not in first:
                    first[group] = Alarm(dict(self.keys[group]), batch.label, number)
        return tuple(first.values())

    def history(self, group: int) -> list[tuple[int, int, float | None, float]]:
        """For each batch since the group was first seen: its number, and the group's units, BoP and log evidence."""
        return [
            (number, batch.units[group], batch.bop[group], batch.log_evidence[group])
            for number, batch in enumerate(self.batches, 1)
            if group < len(batch.units)
        ]


def monitor_to_dict(state: MonitorState) -> dict[str, Any]:
    """The alarms follow from the batches. They are written out for other programs."""
    data = to_plain(state)
    classes = {name: sorted(x, key=repr) if isinstance(x, list) else x for name, x in data["classes"].items()}
    return data | {"classes": classes, "alarms": to_plain(state.alarms)}


def monitor_from_dict(data: Any) -> MonitorState:
    check_version(data, "version", VERSION, _NOUN)
    with reading(_NOUN):
        state = from_plain({name: value for name, value in data.items() if name != "alarms"}, MonitorState)
        settings = state.settings
        groups = len(state.keys)
        settings.inference.method.check_suits(settings.measured)
        depth = settings.grouping.depth
        shapes = {frozenset(key) for key in state.keys}
        is_distinct = len({frozenset(key.items()) for key in state.keys}) == groups <= settings.num_groups
        check_stored(
            is_distinct and all(shapes) and (depth or len(shapes) <= 1), "its groups do not fit its settings"
        )
        check_stored(
            list(map(len, state.log_wealth)) == [len(STAKES)] * groups, "its bets do not match its groups"
        )
        seen = 0
        for batch in state.batches:
            has_figures = [bop is not None for bop in batch.bop] == [units > 0 for units in batch.units]
            is_aligned = has_figures and 0 < len(batch.units) == len(batch.log_evidence) >= seen
            check_stored(
                is_aligned and max(batch.units) <= batch.rows, f"the counts of {batch.label!r} do not add up"
            )
            seen = len(batch.units)
        check_stored(seen == groups, "its batches do not match its groups")
        check_stored(
            data.get("alarms") == to_plain(state.alarms), "its alarms do not follow from its evidence"
        )
        return _with_columns(state)


def _with_columns(state: MonitorState) -> MonitorState:
    """In the newest version, and with every key in the order of the columns."""
    columns = state.columns or columns_of(state.keys)
    check_stored(sorted(columns) == sorted(columns_of(state.keys)), "its groups do not match its columns")
    batches = [
        msgspec.structs.replace(batch, unwatched=[in_order(key, columns) for key in batch.unwatched])
        for batch in state.batches
    ]
    keys = [in_order(key, columns) for key in state.keys]
    return msgspec.structs.replace(state, version=VERSION, columns=columns, keys=keys, batches=batches)
