"""What differs between engines, and narwhals does not even out: names, collations, NaN and the range of floats."""

import math
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw

Frame = nw.DataFrame | nw.LazyFrame

_GREATEST_OPERAND = 1e100
# Endings that only a collation takes for equal: by case, by accent and by padding.
_ALIKE = (("a", "A"), ("e", "é"), ("a", "a "))


def picked(frame: Frame, positions: list[int]) -> Frame:
    """The columns at these positions, named `c0`, `c1` and so on, with text that is compared byte by byte.

    narwhals would look a position up by its name, in which DuckDB and Spark parse dots and quotes. Under a
    collation such as NOCASE an engine would join `F` and `f`, and name each bundle after either.
    """
    native: Any = frame.to_native()
    if frame.implementation.is_duckdb():
        types = native.types
        columns = [
            f'#{at + 1} COLLATE "C"' if types[at].id == "varchar" else f"#{at + 1}" for at in positions
        ]
        return nw.from_native(native.project(", ".join(f"{x} AS c{i}" for i, x in enumerate(columns))))
    if frame.implementation.is_spark_like():
        numbered = native.toDF(*(f"at{at}" for at in range(len(frame.columns))))
        fields = numbered.schema.fields
        columns = [
            f"collate(at{at}, 'UTF8_BINARY')" if hasattr(fields[at].dataType, "collation") else f"at{at}"
            for at in positions
        ]
        return nw.from_native(numbered.selectExpr(*(f"{x} AS c{i}" for i, x in enumerate(columns))))
    if frame.implementation.is_ibis():
        columns = [_uncollated(native[at]) for at in positions]
        return nw.from_native(native.select(**{f"c{i}": x for i, x in enumerate(columns)}))
    return frame.select(nw.nth(at).alias(f"c{i}") for i, at in enumerate(positions))


def still_collated(frame: Frame) -> list[str]:
    """The columns whose text the engine still takes for equal where it differs. Ibis has no COLLATE."""
    if not frame.implementation.is_ibis():
        return []
    table: Any = frame.to_native()
    texts = {name: table[name].fill_null("") for name, kind in table.schema().items() if kind.is_string()}
    if not texts:
        return []
    ibis = import_module("ibis")
    probes = {name: ibis.or_(*(text + a == text + b for a, b in _ALIKE)) for name, text in texts.items()}
    found = table.select(**probes).limit(1).to_pyarrow().to_pydict()
    return [name for name, flags in found.items() if any(flags)]


def has_operation(frame: Frame, name: str) -> bool:
    """By its name in Ibis. SQLite has no `Array`, and no `IsNan`, since it stores NaN as null."""
    if not frame.implementation.is_ibis():
        return True
    table: Any = frame.to_native()
    return table.get_backend().has_operation(getattr(import_module("ibis.expr.operations"), name))


def operand(frame: Frame, value: nw.Expr) -> nw.Expr:
    """PostgreSQL raises where a product overflows, even in a row that is refused, but it computes with ±∞."""
    if not frame.implementation.is_ibis():
        return value
    return nw.when(value.abs() > _GREATEST_OPERAND).then(value * math.inf).otherwise(value)


def flushed(value: nw.Expr) -> nw.Expr:
    """0 or at least 1e-106 in size, so that a product of three cannot underflow, for which PostgreSQL raises.

    Rounding does it without a branch, and leaves whatever is over 1e-73 exactly as it is.
    """
    return (value + 1e-90) - 1e-90


def as_float(flag: nw.Expr) -> nw.Expr:
    """PostgreSQL and BigQuery cast a boolean only to an integer."""
    return flag.cast(nw.Int32).cast(nw.Float64)


def _uncollated(column: Any) -> Any:
    """Text that has been bytes has the database's own collation, which in PostgreSQL is always exact."""
    if not column.type().is_string():
        return column
    builtin = import_module("ibis").udf.scalar.builtin
    backend = column.get_backend().name
    if backend == "postgres":
        encoded = builtin(_convert_to, name="convert_to")(column, "UTF8")
        return builtin(_convert_from, name="convert_from")(encoded, "UTF8")
    if backend == "duckdb":
        return builtin(_decode, name="decode")(builtin(_encode, name="encode")(column.cast("string")))
    return column + "" if backend == "sqlite" else column


# Ibis takes the types of an engine's own functions from signatures such as these.
def _convert_to(text: str, encoding: str) -> bytes:
    raise NotImplementedError


def _convert_from(data: bytes, encoding: str) -> str:
    raise NotImplementedError


def _encode(text: str) -> bytes:
    raise NotImplementedError


def _decode(data: bytes) -> str:
    raise NotImplementedError
