"""The query: sums of the rows of each bundle, for one or more sets of keys, from one scan of the table."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain
from operator import mul

import narwhals.stable.v2 as nw

from jbop.auditing.summaries.tables._engines import flushed, has_operation
from jbop.auditing.summaries.tables._rows import RowPlan


def power_name(benefit: str, of_weight: int, of_benefit: int) -> str:
    """The column with `Σ weightⁱ·(benefit − center)ʲ`. Without weights, `i` is 0."""
    if of_benefit == 0:
        return f"weight{of_weight}" if of_weight else "rows"
    return f"{benefit}_{of_weight}_{of_benefit}"


def fetch_bundles(
    plan: RowPlan, key_sets: Sequence[Sequence[str]], most: int, *, is_centered: bool
) -> list[nw.DataFrame]:
    """For each set of keys its bundles; in all, no more than `most + 1`.

    Powers are summed about 0, or, if `is_centered`, about each group's mean, which takes a second scan.
    """
    every = list(dict.fromkeys(chain(*key_sets)))
    rows = plan.rows(every)
    # Masking a key would turn pandas's integers into floats, and Ibis repeats rows by way of an array.
    can_repeat = not plan.table.is_eager and has_operation(rows, "Array")
    if len(key_sets) == 1 or not can_repeat:
        found: list[nw.DataFrame] = []
        for keys in key_sets:
            summed = _summed(*_with_powers(plan, rows, keys, is_centered), keys)
            found.append(_first(summed, most + 1 - sum(map(len, found))))
        return found
    if is_centered:
        frame, aggregates = _with_powers(plan, _repeated(rows, key_sets), [*every, "part"], is_centered)
    else:  # there are often far fewer bundles than rows to repeat
        frame, aggregates = _with_powers(plan, rows, every, is_centered)
        frame = _repeated(_summed(frame, aggregates, every), key_sets)
    bundles = _first(_summed(frame, aggregates, [*every, "part"]), most + 1)
    return [bundles.filter(nw.col("part") == part).drop("part") for part in range(len(key_sets))]


def _first(summed: nw.LazyFrame, count: int) -> nw.DataFrame:
    if summed.implementation.is_polars():  # 1.20 panics if asked for more groups than there are
        return summed.collect().head(count)
    return summed.head(count).collect()


def _with_powers(
    plan: RowPlan, rows: nw.LazyFrame, keys: Sequence[str], is_centered: bool
) -> tuple[nw.LazyFrame, dict[str, str]]:
    """Also how to aggregate each column."""
    aggregates = plan.aggregates | {"example": "min"}
    if is_centered:
        group_keys = {*plan.group_keys.values(), "part"}
        rows = _with_centers(plan, rows, ["fault", *(key for key in keys if key in group_keys)])
        aggregates |= {f"{benefit}_center": "max" for benefit in plan.benefits}
    weight = None if plan.weight is None else nw.col(plan.weight)
    powers = {"rows": nw.lit(1, nw.Int64)}
    if weight is not None:
        powers |= {power_name("", i, 0): reduce(mul, [weight] * i) for i in (1, 2, 3)}
    for benefit in plan.benefits:
        distance = nw.col(benefit) - nw.col(f"{benefit}_center") if is_centered else nw.col(benefit)
        for i in (0,) if weight is None else (1, 2, 3):
            powers |= {power_name(benefit, i, j): _power(weight, i, distance, j) for j in (1, 2, 3)}
    return rows.with_columns(**powers), aggregates | dict.fromkeys(powers, "sum")


def _power(weight: nw.Expr | None, i: int, distance: nw.Expr, j: int) -> nw.Expr:
    """`weightⁱ·distanceʲ`, as a product of no more than three factors, which then cannot underflow."""
    distance = flushed(distance)
    if weight is None:
        return reduce(mul, [distance] * j)
    pairs = min(i, j)
    factors = [flushed(weight * distance)] * pairs + [weight] * (i - pairs) + [distance] * (j - pairs)
    return reduce(mul, factors)


def _summed(frame: nw.LazyFrame, aggregates: dict[str, str], keys: Iterable[str]) -> nw.LazyFrame:
    by_kind: dict[str, list[str]] = {}
    for name, kind in aggregates.items():
        by_kind.setdefault(kind, []).append(name)
    return frame.group_by("fault", *keys).agg(
        getattr(nw.col(names), kind)() for kind, names in by_kind.items()
    )


def _repeated(frame: nw.LazyFrame, key_sets: Sequence[Sequence[str]]) -> nw.LazyFrame:
    """SQL's GROUPING SETS, which narwhals lacks: a copy for each `part`, with nulls for the keys that it ignores."""
    numbers = {f"part{part}": nw.lit(part, nw.Int32) for part in range(len(key_sets))}
    copies = frame.with_columns(**numbers).unpivot(list(numbers), index=frame.columns, value_name="part")
    parts_of = {key: [i for i, keys in enumerate(key_sets) if key in keys] for key in set(chain(*key_sets))}
    return copies.with_columns(
        nw.when(nw.col("part").is_in(parts)).then(nw.col(key)).alias(key)
        for key, parts in parts_of.items()
        if len(parts) < len(key_sets)
    )


def _with_centers(plan: RowPlan, rows: nw.LazyFrame, keys: Sequence[str]) -> nw.LazyFrame:
    """A join, since a window would give all rows of a group to one task. It is on text, since nulls never match."""
    texts = {f"{key}_text": nw.col(key).cast(nw.String).fill_null("no label") for key in keys}
    weight = nw.lit(1.0) if plan.weight is None else nw.col(plan.weight)
    totals = {f"{benefit}_total": weight * flushed(nw.col(benefit)) for benefit in plan.benefits}
    totals["total"] = weight
    rows = rows.with_columns(**texts)
    summed = rows.with_columns(**totals).group_by(*texts).agg(nw.col(*totals).sum())
    total = (
        nw.when(nw.col("total") > 0).then(nw.col("total")).otherwise(1.0)
    )  # dropped rows may weigh nothing
    means = {f"{benefit}_center": nw.col(f"{benefit}_total") / total for benefit in plan.benefits}
    return rows.join(summed.select(*texts, **means), on=list(texts), how="left")
