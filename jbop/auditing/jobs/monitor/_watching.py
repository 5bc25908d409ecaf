"""One more batch in a monitor's state."""

import msgspec
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inference.evidence import gather_evidence
from jbop.auditing.inputs.groups import ANY, lookalikes, named_key
from jbop.auditing.inputs.labels import Label
from jbop.auditing.jobs.conclusion import checked_groups
from jbop.auditing.results.monitor import MonitorState, WatchedBatch
from jbop.auditing.summaries.summary import Summary
from jbop.stats.anytime import STAKES, alarm_step, log_evidence
from jbop.stats.gaffke import three_point_table


def check_new(state: MonitorState, label: str, fingerprint: str) -> None:
    """Rows that count twice raise false alarms."""
    for number, batch in enumerate(state.batches, 1):
        if batch.fingerprint != fingerprint and batch.label != label:
            continue
        known = f"batch {number} ({batch.label!r})"
        if any(alarm.batch == number for alarm in state.alarms):
            known += ", which raised an alarm"
        if batch.fingerprint == fingerprint:
            raise InputError(
                f"these rows are those of {known}, and must not count twice; nothing was changed"
            )
        raise InputError(f"the name is that of {known}; if these rows are new, give them another")


def with_batch(state: MonitorState, summary: Summary, label: str, fingerprint: str) -> MonitorState:
    metric, number = summary.metric, len(state.batches) + 1
    sums, overall = checked_groups(summary)
    keys, places = _with_keys(state, summary.columns, [named_key(summary.columns, key) for key in sums.keys])
    (gain,) = metric.gains(sums.totals, has_design=False).parts
    sample = gather_evidence(metric, gain, sums, np.zeros(len(places)), has_design=False).units.sample
    values, counts = np.zeros((2, len(keys), 3))
    units, bop = np.zeros((2, len(keys)))
    values[places], counts[places] = three_point_table(sample, -gain.width, gain.width)
    units[places], bop[places] = sample.size, sample.mean

    # A new group starts as if it had been there all along, with no rows.
    idle = np.full(len(STAKES), -np.inf)
    for earlier in range(1, number if len(keys) > len(state.keys) else 0):
        idle = alarm_step(idle, earlier, np.zeros(1), np.zeros(1), 0.0, 1.0)
    log_wealth = np.array(state.log_wealth + [idle.tolist()] * (len(keys) - len(state.keys)))
    log_wealth = alarm_step(log_wealth, number, values, counts, state.settings.margin, gain.width)

    rows = int(summary.rows_of(overall)[0])
    batch = WatchedBatch(
        label,
        fingerprint,
        rows,
        summary.given - rows,
        units.astype(int).tolist(),
        [mean if count else None for mean, count in zip(bop.tolist(), units, strict=True)],
        log_evidence(log_wealth).tolist(),
    )
    return msgspec.structs.replace(
        state, keys=keys, log_wealth=log_wealth.tolist(), batches=[*state.batches, batch]
    )


def _with_keys(
    state: MonitorState, columns: tuple[str, ...], arriving: list[dict[str, Label]]
) -> tuple[list[dict[str, Label]], list[int]]:
    """The groups seen so far, and the place among them of each that arrives."""
    earlier = list(dict.fromkeys(name for key in state.keys for name in key)) or list(columns)
    if set(earlier) != set(columns):
        raise InputError(f"has the columns {list(columns)}, but the earlier batches had {earlier}", "groups")

    def ordered(key: dict[str, Label]) -> tuple:
        return tuple(key.get(name, ANY) for name in earlier)

    place_of = {ordered(key): place for place, key in enumerate(state.keys)}
    places = [place_of.setdefault(ordered(key), len(place_of)) for key in arriving]
    # A group that went on under another spelling would lose its evidence.
    if pair := lookalikes(list(place_of)):
        raise InputError(
            f"has the labels {pair[0]!r} and {pair[1]!r}, which look alike; spell them one way", "groups"
        )
    state.settings.inference.groups_allowed_for(len(place_of))
    return [named_key(earlier, key) for key in place_of], places
