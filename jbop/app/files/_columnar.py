"""Parquet and Feather, which hand over labels already encoded as integers."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from jbop.app.files._reader import PartReader

# Without a buffer, a column of a huge row group is read whole.
_SETTINGS = {"pre_buffer": False, "buffer_size": 1 << 20, "page_checksum_verification": True}


class ParquetReader(PartReader):
    def __iter__(self) -> Iterator[pa.RecordBatch]:
        with self.part.open() as source:
            file = pq.ParquetFile(source)
            header, groups = file.schema_arrow.names, file.metadata.num_row_groups
            stored = {name: header[i] for name, i in self.find(header).items()}
            # A column that is stored as a dictionary comes as one unasked, and only then keeps its order.
            fields = [file.schema_arrow.field(stored[name]) for name in self.labels if name in stored]
            labels = [[field.name] for field in fields if not pa.types.is_dictionary(field.type)]
            coded = [i for i, path in enumerate(file.reader.column_paths) if path in labels]
            for group in map(file.metadata.row_group, range(groups)):
                # Arrow cannot read delta-encoded text as a dictionary.
                coded = [i for i in coded if "DELTA" not in str(group.column(i).encodings)]
            file = pq.ParquetFile(source, metadata=file.metadata, read_dictionary=coded, **_SETTINGS)
            columns = list(stored.values())
            for batch in self._batches(file, columns):
                self.share_read += len(batch) / max(file.metadata.num_rows, len(batch), 1)
                yield batch.select(columns).rename_columns(list(stored))

    def _batches(self, file: pq.ParquetFile, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """Small row groups that are read together give each column of numbers in one piece, with no copy."""
        run, rows = list[int](), 0
        for group in range(file.num_row_groups):
            run, rows = [*run, group], rows + file.metadata.row_group(group).num_rows
            if rows > 4 * self.batch_rows:
                yield from file.iter_batches(self.batch_rows, run, columns)
            elif rows >= self.batch_rows or group == file.num_row_groups - 1:
                yield from file.read_row_groups(run, columns).combine_chunks().to_batches()
            else:
                continue
            run, rows = [], 0


class FeatherReader(PartReader):
    def __iter__(self) -> Iterator[pa.RecordBatch]:
        with self.part.open() as source:
            is_file = self.part.start.startswith(b"ARROW1")
            file = pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)
            positions, count = self.find(file.schema.names), file.num_record_batches if is_file else 0
            for done, batch in enumerate(map(file.get_batch, range(count)) if is_file else file, 1):
                self.share_read = done / count if is_file else source.tell() / source.size()
                yield batch.select(list(positions.values())).rename_columns(list(positions))
