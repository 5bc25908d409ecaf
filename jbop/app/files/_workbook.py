"""Excel workbooks. A sheet is read as its CSV would be, since it may have a title, gaps and totals too."""

import io
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from jbop._errors import InputError
from jbop.app.files._csv import CsvReader
from jbop.app.files._reader import shown


class WorkbookReader(CsvReader):
    def __iter__(self) -> Iterator[pa.RecordBatch]:
        self.options, fitting, faults = replace(self.options, delimiter=",", encoding=None), {}, []
        for name, content in _sheets(self).items():
            self.part = replace(self.part, content=content)
            try:
                self.read_header()
                fitting[name] = self.part
            except InputError as fault:
                faults.append(fault)
        if len(fitting) > 1:
            raise InputError(f"{self.part}: the sheets {shown(*fitting)} all have these columns. Use --sheet")
        if not fitting:
            raise faults[0] if faults else InputError(f"{self.part} holds no table")
        (self.part,) = fitting.values()
        return super().__iter__()


def _sheets(reader: CsvReader) -> dict[str, bytes]:
    import fastexcel

    part, chosen, sheets = reader.part, reader.options.sheet, {}
    try:
        book = fastexcel.read_excel(part.content or part.path.read_bytes())
        if chosen not in (None, *book.sheet_names):
            raise InputError(f"{part} has no such sheet, only {shown(*book.sheet_names)}", "sheet")
        for name in [chosen] if chosen else book.sheet_names:
            texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string", eager=True)
            numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float", eager=True)
            if texts.num_columns > 1:
                table = pa.table(list(map(_unrounded, texts.columns, numbers.columns)), texts.schema.names)
                write_csv(table, content := io.BytesIO(), WriteOptions(include_header=False))
                sheets[name] = content.getvalue()
    except fastexcel.FastExcelError:
        raise InputError(f"{part} is a zip archive, or a workbook that is damaged or locked") from None
    return sheets


def _unrounded(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    """As text, fastexcel rounds to nine decimals. As numbers, it would turn the label 01 into 1."""
    is_number = pc.match_substring_regex(texts, r"^-?(0|[1-9]\d{0,8})(\.\d*[1-9])?$")
    return pc.if_else(is_number, numbers.cast(pa.string()), texts)
