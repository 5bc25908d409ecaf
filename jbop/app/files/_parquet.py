"""Parquet, read by Arrow: it hands over labels as the file stores them, already encoded as integers."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from jbop._errors import InputError
from jbop.app.files._cells import plain
from jbop.app.files._table import Batch, find_columns, shown

BATCH_CELLS = 1 << 23


def read_parquet(path: Path, names: Sequence[str], labels: Collection[str]) -> Iterator[Batch]:
    try:
        with pq.ParquetFile(path) as file:
            metadata, schema = file.metadata, file.schema_arrow
        fields = {name: schema.field(i) for name, i in find_columns(path, schema.names, names).items()}
        for field in fields.values():
            if pa.types.is_nested(field.type):
                raise InputError(
                    f"{path}: column {shown(field.name)} holds {field.type}, not one value a row. "
                    "Give each value a column of its own"
                )
        encoded = [field.name for name, field in fields.items() if name in labels]
        with pq.ParquetFile(
            path,
            metadata=metadata,
            read_dictionary=encoded,
            pre_buffer=False,
            buffer_size=1 << 20,  # without it, a column of a huge row group is read whole
            page_checksum_verification=True,
        ) as file:
            rows_before = 0
            size = BATCH_CELLS >> len(fields).bit_length()
            for rows in _joined(
                file.iter_batches(size, columns=[field.name for field in fields.values()]), size
            ):
                columns = {
                    name: _decoded(rows[field.name].combine_chunks()) for name, field in fields.items()
                }
                place = partial(_place, path, rows_before)
                rows_before += len(rows)
                yield Batch(columns, place, rows_before / metadata.num_rows)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {str(error).splitlines()[0]}") from None


def _joined(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Arrow cuts encoded columns at every row group, and the audit is twice as fast on large batches."""
    pending, rows = [], 0
    for batch in batches:
        pending.append(batch)
        rows += len(batch)
        if rows >= size:
            yield pa.Table.from_batches(pending)
            pending, rows = [], 0
    if rows:
        yield pa.Table.from_batches(pending)


def _decoded(cells: pa.Array) -> pa.Array:
    """Some writers store text as plain bytes."""
    is_encoded = pa.types.is_dictionary(cells.type)
    return (
        pa.DictionaryArray.from_arrays(cells.indices, plain(cells.dictionary), safe=False)
        if is_encoded
        else plain(cells)
    )


def _place(path: Path, rows_before: int, row: int) -> str:
    return f"{path}, row {rows_before + row + 1:,}"
