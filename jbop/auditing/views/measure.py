"""What an audit measures, in its own words."""

import math
from dataclasses import dataclass

from jbop.auditing.results.audit import GroupResult
from jbop.auditing.results.settings import AuditSettings
from jbop.auditing.views.effects import Effect
from jbop.auditing.views.metric_words import words_of
from jbop.auditing.views.text import counted, is_plain, plain
from jbop.metrics import Auc, NetBenefit, Reads

_OF_EXPLANATIONS = {
    "sufficiency": "how much a prediction changes when only its top {} kept",
    "incomprehensiveness": "how much a prediction changes when its top {} removed, with a minus sign",
}
_ACROSS_CLUSTERS = "AUC ranks rows across clusters, so it can change though no cluster's own ranking does."
_MOST_DIGITS = 10


@dataclass(frozen=True)
class Measure:
    """`definition` is a sentence that every verdict repeats. `meaning` is one that only a report needs."""

    name: str
    higher_is_better: bool
    at_threshold: str = ""
    undefined_when: str = ""
    definition: str = ""
    meaning: str = ""
    caveat: str = ""
    """A sentence that follows every verdict, on what else it depends on."""
    unit: str = ""
    """What a group's `units` are called, where they are worth showing beside its rows."""
    effect: Effect | None = None
    people: str = "people"
    """What an effect is counted among. The rows of a cluster may all be one person's."""
    knows_share: bool = False
    """Whether a group's `units` over its rows is the share of its people that the figure is about, and may be shown."""

    @classmethod
    def of(cls, options: AuditSettings) -> "Measure":
        unit = "cluster" if options.clustered else ""
        if options.measure is not None:
            features = "feature is" if options.r == 1 else f"{counted(options.r or 0, 'feature')} are"
            meaning = _OF_EXPLANATIONS.get(options.measure, "a cost of explanations").format(features)
            # Without the word "cost", a rise in sufficiency would read as good news.
            name = f"{options.measure} cost"
            definition = f"{capitalized(name)} is {meaning}; lower means a more faithful explanation."
            return cls(name, False, definition=definition, caveat=_on_coding(options), unit=unit)
        measured = options.measured
        metric, words = measured.metric, words_of(measured)
        at = options.threshold
        # Out of fold, decisions are mostly an estimator's own, which need not be cut at the default.
        is_cut = isinstance(metric, NetBenefit) or not options.out_of_fold
        if at is None and metric.reads is Reads.DECISIONS and is_cut:
            at = measured.reading.thresholds[0]
        if isinstance(at, list):
            at_threshold = f" at thresholds of {plain(at[0])} and {plain(at[1])}"
        else:
            at_threshold = "" if at is None else f" at a threshold of {plain(at)}"
        counts = words.row_that_counts
        undefined_when = words.undefined_when
        if options.horizon is not None:
            counts = counts or ("" if measured.needs_all_rows else "known outcome")
            undefined_when = " or ".join(
                filter(None, [undefined_when, "in which nobody is followed to the horizon"])
            )
        return cls(
            words.title,
            metric.higher_is_better,
            at_threshold,
            undefined_when,
            meaning=f"{capitalized(words.title)} is {words.meaning}." if words.meaning else "",
            caveat=_ACROSS_CLUSTERS if options.clustered and isinstance(metric, Auc) else "",
            # A count of events can be a small cell in a large group.
            unit=unit or ("" if options.min_cell else counts),
            effect=words.effect,
            people="rows" if options.clustered else "people",
            knows_share=bool(words.row_that_counts) and not (options.has_design or options.min_cell),
        )

    @property
    def described(self) -> str:
        return f"{self.name}{self.at_threshold}, where {'higher' if self.higher_is_better else 'lower'} is better"

    @property
    def improvement(self) -> str:
        """Such as "the rise in recall": what a positive benefit is."""
        return f"the {'rise' if self.higher_is_better else 'fall'} in {self.name}"

    def size(self, group: GroupResult) -> str:
        """Such as "646 rows with 8 events"."""
        rows = counted(group.n or 0, "row")
        return f"{rows} with {counted(group.units or 0, self.unit)}" if self.unit else rows

    def change(self, group: GroupResult) -> str:
        """Such as "sensitivity rose from 0.61 to 0.66", with as many digits as it takes to see the change."""
        moved = self._change_alone(group.bop) if math.isnan(group.generic) else self._from_and_to(group)
        return f"{moved}, which is {count}" if (count := self._as_count(group)) else moved

    def _change_alone(self, gain: float) -> str:
        """Chosen labels give the difference, but neither model's own figure."""
        if not gain:
            return f"{self.name} did not change"
        return f"{self.name} {'rose' if (gain > 0) == self.higher_is_better else 'fell'} by {plain(abs(gain), 2)}"

    def _from_and_to(self, group: GroupResult) -> str:
        before = group.generic
        after = group.personalized
        size = max(abs(before), abs(after))
        step = abs(after - before)
        if step <= size * 10.0**-_MOST_DIGITS:
            return f"{self.name} stayed at {plain(before, 3)}"
        first = math.floor(math.log10(size))
        last = min(first - 1, math.floor(math.log10(step / 2)))
        form = f",.{max(0, -last)}f" if is_plain(size) else f".{first - last}e"
        return f"{self.name} {'rose' if after > before else 'fell'} from {before:{form}} to {after:{form}}"

    def _as_count(self, group: GroupResult) -> str:
        if self.effect is None:
            return ""
        share = (group.units or 0) / (group.n or 1) if self.knows_share else None
        return self.effect.counted(group.bop, self.people, share)


def _on_coding(options: AuditSettings) -> str:
    if options.coded_feature is None:
        return ""
    return (
        f"This verdict depends on the coding of {options.coded_feature}, which equals its baseline in all rows of "
        "one group and in none of another, so that removing it changes nothing for the first; a baseline between "
        "its values avoids that."
    )


def capitalized(text: str) -> str:
    """A first word with capitals of its own, such as "nDCG", stays as it is."""
    if any(letter.isupper() for letter in text.partition(" ")[0]):
        return text
    return text[:1].upper() + text[1:]
