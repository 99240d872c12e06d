"""CSV tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotloop.errors import InputError

SEPARATORS = ",;\t|"
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Row:
    """One line of a table. Columns that the file lacks are blank."""

    line: int
    cells: Mapping[str, str]
    decimal_comma: bool

    def number(self, column: str) -> float:
        text = self.cells[column]
        if not text:
            raise InputError(f"{column} is empty")
        if self.decimal_comma and "." in text:
            raise InputError(f"{column} is {text!r}, but other numbers have a decimal comma; use one decimal mark")
        plain = text.replace(",", ".") if self.decimal_comma else text
        if not NUMBER.fullmatch(plain):
            raise InputError(f"{column} is {text!r}; write a plain number such as 1234.5, without units or grouping")
        return float(plain)


def read_table(
    path: Path, *, text: Sequence[str], numbers: Sequence[str], required: Sequence[Sequence[str]]
) -> list[Row]:
    """Read the named columns. The header is the first line with one name from each group of `required`."""
    sheet = _Sheet(path, required)
    keys = [column_key(title) for title in sheet.titles]
    return sheet.rows({column: sheet.place(column, column_key(column), keys) for column in (*text, *numbers)}, numbers)


def read_numbers(path: Path, *, required: Sequence[Sequence[str]]) -> list[Row]:
    """Read every column, under its title as it is written."""
    sheet = _Sheet(path, required)
    for line, cells in sheet.records:
        if untitled := [cell for title, cell in zip(sheet.titles, cells, strict=False) if cell and not title]:
            raise InputError(f"{path}:{line}: {untitled[0]!r} is in a column without a title")
    titles = [title for title in sheet.titles if title]
    return sheet.rows({title: sheet.place(title, title, sheet.titles) for title in titles}, titles)


class _Sheet:
    def __init__(self, path: Path, required: Sequence[Sequence[str]]) -> None:
        self.path = path
        try:
            content = path.read_text(encoding="utf-8-sig")
            self.separator, self.header_line, self.titles = _find_header(path, content, required)
            _check_quotes(path, content, self.separator)
            self.records = [record for record in _records(content, self.separator) if record[0] > self.header_line]
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from error
        except csv.Error as error:
            raise InputError(f"{path} is not a CSV table: {error}") from error

    def place(self, column: str, key: str, keys: Sequence[str]) -> int | None:
        if keys.count(key) > 1:
            raise InputError(f"{self.path}:{self.header_line}: the column {column} appears twice")
        return keys.index(key) if key in keys else None

    def rows(self, places: Mapping[str, int | None], numbers: Sequence[str]) -> list[Row]:
        if not self.records:
            raise InputError(f"{self.path} has no rows below its header")
        rows = {}
        for line, cells in self.records:
            if any(cells[len(self.titles) :]):
                raise InputError(
                    f"{self.path}:{line}: the row has more cells than the header; quote any with {self.separator!r}"
                )
            rows[line] = {name: "" if at is None or at >= len(cells) else cells[at] for name, at in places.items()}

        # 0,5 can only be a decimal comma. 1,200 alone could be either, and is refused as a number.
        decimal_comma = any(
            "," in cell and NUMBER.fullmatch(cell.replace(",", ".")) and not MAYBE_THOUSANDS.fullmatch(cell)
            for cell in (cells[column] for cells in rows.values() for column in numbers)
        )
        return [Row(line, cells, decimal_comma) for line, cells in rows.items()]


def _find_header(path: Path, content: str, required: Sequence[Sequence[str]]) -> tuple[str, int, list[str]]:
    fewest_missing = list(required)
    for separator in SEPARATORS:
        for line, cells in _records(content, separator):
            keys = [column_key(cell) for cell in cells]
            missing = [names for names in required if not any(column_key(name) in keys for name in names)]
            if not missing:
                return separator, line, cells
            fewest_missing = min(fewest_missing, missing, key=len)
    wanted = ", ".join(" or ".join(names) for names in fewest_missing)
    raise InputError(f"{path}: the header lacks these columns: {wanted}")


def _check_quotes(path: Path, content: str, separator: str) -> None:
    """An open quote would take all the rows below into its cell, as it does the empty line that is added here."""
    reader, start = csv.reader(io.StringIO(f"{content}\n\n"), delimiter=separator, skipinitialspace=True), 1
    for record in reader:
        unfinished, start = record and start, reader.line_num + 1
    if unfinished:
        raise InputError(f'{path}:{unfinished}: a cell opens with " and is never closed')


def _records(content: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is neither empty nor a comment."""
    reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True)
    for record in reader:
        cells = [cell.strip() for cell in record]
        if any(cells) and not cells[0].startswith("# "):
            yield reader.line_num, cells


def column_key(name: str) -> str:
    """Make 'Time (s)' and 'time_s' the same column."""
    return re.sub(r"[\W_]+", "", name.casefold())
