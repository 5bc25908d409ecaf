"""A change in a rate of decisions, as a count of people."""

from dataclasses import dataclass

_USUAL_CROWD = 10_000
_LARGEST_CROWD = 10_000_000


@dataclass(frozen=True)
class Effect:
    """What a metric of decisions counts.

    Attributes:
        one: Such as "case found"; `many` is its plural.
        is_wanted: Whether a gain means more of them.
        among: Those whom the figure is a share of, where `{}` is "people" or "rows".
    """

    one: str
    many: str
    is_wanted: bool
    among: str = "{}"

    def counted(self, gain: float, people: str = "people", share: float | None = None) -> str:
        """Such as "about 28 more cases found in 10,000 people", or "" if the gain is too small to count.

        `share` is the part of all people that the figure is about. Where it is known, the count is among all of them.
        """
        rate = abs(gain) if share is None else abs(gain) * share
        crowd = _USUAL_CROWD
        while rate * crowd < 1 and crowd < _LARGEST_CROWD:
            crowd *= 10
        if not rate * crowd >= 1:
            return ""
        count = round(rate * crowd)
        more = "more" if (gain > 0) == self.is_wanted else "fewer"
        among = self.among.format(people) if share is None else people
        return f"about {count:,} {more} {self.one if count == 1 else self.many} in {crowd:,} {among}"
