"""Files that are not text, as text: the first rows of Parquet files and spreadsheets, and a PDF's words."""

import io
import logging
import threading
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.text import counted, one_line
from codegem_jupyter.variables.tables import MAX_COLUMNS, Mask, masked_table, table_text, tabulate

ROWS, MOST_SHEETS, MOST_PAGES, MOST_NAMED = 5, 10, 300, 300
_QUIET = logging.NullHandler()


def is_convertible(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS


def as_text(path: Path, mask: Mask, stop: threading.Event) -> str:
    convert, packages = _FORMATS[path.suffix.lower()]
    if not path.is_file():
        files.read_existing(path)  # says what is there instead
    if not any(map(find_spec, packages)):
        raise ToolError(
            f"Reading {path.name} needs the package {packages[0]}. Install it: %pip install {packages[0]}"
        )
    is_held = files.identity(path.stat()) in files.held_files()
    with io.BytesIO(files.read_existing(path)) if is_held else path.open("rb") as file:
        try:
            return convert(file, mask, stop)
        except Exception as error:  # noqa: BLE001  # each parser has errors of its own
            reason = one_line(mask(str(error)), 200) or type(error).__name__
            raise ToolError(f"{path.name} cannot be read as a {path.suffix} file: {reason}") from None


def _parquet(file: BinaryIO, mask: Mask, _stop: threading.Event) -> str:
    head: Any
    if find_spec("pyarrow"):
        source = import_module("pyarrow.parquet").ParquetFile(file)
        count, schema = source.metadata.num_rows, source.schema_arrow
        head = next(source.iter_batches(ROWS), schema.empty_table()).to_pandas()
        columns = [f"{it.name} {it.type}" for it in schema]
    else:
        import polars

        scan = polars.scan_parquet(file)
        count, head = scan.select(polars.len()).collect().item(), scan.head(ROWS).collect()
        columns = [f"{name} {kind}" for name, kind in head.schema.items()]
    more = f", and {len(columns) - MOST_NAMED:,} more" * (len(columns) > MOST_NAMED)
    listing = f"Parquet, {counted(count, 'row')}: {', '.join(columns[:MOST_NAMED])}{more}"
    return f"{listing}\n{_rows(head, mask)}\n[Only the first rows. Load it with `python` for the rest.]"


def _workbook(file: BinaryIO, mask: Mask, _stop: threading.Event) -> str:
    import pandas

    parts = []
    with pandas.ExcelFile(file) as book:
        names = book.sheet_names
        for name in names[:MOST_SHEETS]:
            # Row 0 is often a title and not the header, so the rows are shown as they stand.
            head = pandas.read_excel(book, name, header=None, nrows=ROWS + 1, dtype=object, na_filter=False)
            parts.append(f"Sheet {name!r}:\n{_rows(head, mask) if head.size else '(empty)'}")
    parts += [f"Other sheets: {', '.join(map(repr, names[MOST_SHEETS:]))}"] * (len(names) > MOST_SHEETS)
    return "\n".join([*parts, "[Only the first rows. Load it with `python` for the rest.]"])


def _rows(head: Any, mask: Mask) -> str:
    text = table_text(masked_table(tabulate(head, ROWS + 1), mask)).rpartition("\n")[0]
    return f"{text}\n({head.shape[1]:,} columns)" if head.shape[1] > MAX_COLUMNS else text


def _pdf(file: BinaryIO, mask: Mask, stop: threading.Event) -> str:
    import pypdf

    logging.getLogger("pypdf").addHandler(_QUIET)  # or its remarks on a file's flaws land in the user's cell
    pages = pypdf.PdfReader(file).pages
    texts = [page.extract_text().strip() for page in pages[:MOST_PAGES] if not stop.is_set()]
    if not any(texts):
        return f"[{counted(len(pages), 'page')} without text. It may be a scan.]"
    parts = [f"[Page {number}]\n{text}" for number, text in enumerate(texts, 1)]
    parts += [f"[It has {len(pages):,} pages. Read the rest with `python`.]"] * (len(pages) > MOST_PAGES)
    return mask("\n".join(parts))


# Any one of the packages will do.
_FORMATS: dict[str, tuple[Callable[[BinaryIO, Mask, threading.Event], str], tuple[str, ...]]] = {
    ".parquet": (_parquet, ("pyarrow", "polars")),
    ".xlsx": (_workbook, ("openpyxl",)),
    ".xlsm": (_workbook, ("openpyxl",)),
    ".xls": (_workbook, ("xlrd",)),
    ".pdf": (_pdf, ("pypdf",)),
}
