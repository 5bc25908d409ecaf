"""Excel workbooks. A sheet is read as its CSV would be, since it may have a title, gaps and totals too."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from jbop._errors import InputError
from jbop.app.files._csv import CsvReader
from jbop.app.files._reader import shown

_UNCALCULATED = "#NOT CALCULATED!"
_FORMULA_CELL = re.compile(
    rb'<c r="(?P<place>(?P<column>[A-Z]+)\d+)"(?P<attributes>[^<>]*)><f\b[^<>]*(?:/>|>[^<]*</f>)'
    rb"(?:<v>(?P<value>[^<]*)</v>|<v ?/>)?</c>"
)
_ERRORS = {
    "Div0": "#DIV/0!",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
}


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
        return self._calculated(super().__iter__())

    def _calculated(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in batches:
            for name, cells in zip(batch.schema.names, batch.columns, strict=True):
                if (row := pc.index(cells.cast(pa.string()), _UNCALCULATED).as_py()) >= 0:
                    raise InputError(
                        f"{self.place(start + row)}, column {shown(name)}: its formula was never calculated. "
                        "Recalculate the workbook in a spreadsheet program and save it, or write values"
                    )
            start += len(batch)
            yield batch


def _sheets(reader: CsvReader) -> dict[str, bytes]:
    import fastexcel

    part, chosen, sheets = reader.part, reader.options.sheet, {}
    try:
        book = fastexcel.read_excel(_with_uncalculated_marked(part.content or part.path.read_bytes()))
        if chosen not in (None, *book.sheet_names):
            raise InputError(f"{part} has no such sheet, only {shown(*book.sheet_names)}", "sheet")
        for name in [chosen] if chosen else book.sheet_names:
            texts = _with_errors(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string"))
            numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float", eager=True)
            if len(texts) > 1:
                table = pa.table(list(map(_unrounded, texts, numbers.columns)), numbers.schema.names)
                write_csv(table, content := io.BytesIO(), WriteOptions(include_header=False))
                sheets[name] = content.getvalue()
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{part} is a zip archive, or a workbook that is damaged or locked") from None
    return sheets


def _with_errors(sheet: Any) -> list[pa.Array]:
    """The columns as text. fastexcel gives null for a cell such as `#N/A`, and a row of nulls would be no row."""
    batch, errors = sheet.to_arrow_with_errors()
    columns = batch.columns
    mended = dict[int, list]()
    for error in errors.errors if errors else ():
        row, column = error.offset_position
        if column not in mended:
            mended[column] = columns[column].to_pylist()
        mended[column][row] = next(
            (text for name, text in _ERRORS.items() if f"({name})" in error.detail), "#N/A"
        )
    return [pa.array(mended[i], pa.string()) if i in mended else cells for i, cells in enumerate(columns)]


def _with_uncalculated_marked(content: bytes) -> bytes:
    """Libraries that write formulas store no result or 0, and ask the spreadsheet program to calculate on opening."""
    if not content.startswith(b"PK"):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        names = book.namelist()
        settings = book.read("xl/workbook.xml") if "xl/workbook.xml" in names else b""
        is_pending = bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings))
        marked = {}
        for name in names:
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                sheet = book.read(name)
                if (changed := _marked_sheet(sheet, is_pending)) != sheet:
                    marked[name] = changed
        if not marked:
            return content
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as rewritten:
            for name in names:
                rewritten.writestr(name, marked.get(name) or book.read(name))
    return copy.getvalue()


def _marked_sheet(sheet: bytes, is_pending: bool) -> bytes:
    if b"<f" not in sheet:
        return sheet
    # A 0 is a result if other formulas of its column have one.
    cells = _FORMULA_CELL.finditer(sheet)
    calculated = {cell["column"] for cell in cells if cell["value"] not in (None, b"", b"0")}

    def marked(cell: re.Match[bytes]) -> bytes:
        is_absent = not cell["value"] and b't="str"' not in cell["attributes"]
        is_placeholder = cell["value"] == b"0" and is_pending and cell["column"] not in calculated
        if not (is_absent or is_placeholder):
            return cell[0]
        return b'<c r="%s" t="inlineStr"><is><t>%s</t></is></c>' % (cell["place"], _UNCALCULATED.encode())

    return _FORMULA_CELL.sub(marked, sheet)


def _unrounded(texts: pa.Array, numbers: pa.Array) -> pa.Array:
    """As text, fastexcel rounds to nine decimals. As numbers, it would turn the label 01 into 1."""
    texts = pc.replace_substring_regex(texts, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")  # a date
    is_number = pc.match_substring_regex(texts, r"^-?(0|[1-9]\d{0,8})(\.\d*[1-9])?$")
    return pc.if_else(is_number, numbers.cast(pa.string()), texts)
