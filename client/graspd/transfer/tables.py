"""Reads CSV and JSON Lines files as rows."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from graspd import limits
from graspd.errors import Invalid
from graspd.studyfile import unique_keys
from graspd.transfer.cells import Mark, Numbers, decimal_mark
from graspd.transfer.columns import Columns
from graspd.transfer.results import Row, Table

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50


@contextmanager
def _text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise Invalid(f"{path}: it is not UTF-8 text; in a spreadsheet, save it as CSV UTF-8") from None
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None


def _lines(path: Path) -> Iterator[str]:
    with _text(path) as file:
        while line := file.readline(limits.BODY_BYTES):
            if len(line) == limits.BODY_BYTES:
                raise Invalid(f"{path}: a line is longer than {limits.BODY_BYTES >> 20} MiB")
            yield line


def _csv_rows(path: Path, delimiter: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    # Strict, or an unclosed quote would swallow the rows below it.
    reader, line = csv.reader(_lines(path), delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise Invalid(f"{path}:{line}: check the quotes in this row: {error}") from None


def read_csv(path: Path, columns: Columns, mark: Mark | None = None) -> Table:
    """The header is the early row, under whichever delimiter, that names most of the study's columns."""
    headers = (
        (columns.score(cells), line, delimiter, cells)
        for delimiter in _DELIMITERS
        for line, cells in islice(_csv_rows(path, delimiter, strict=False), _ROWS_ABOVE_HEADER)
    )
    score, start, delimiter, header = max(headers, key=lambda found: found[0], default=(0, 0, "", []))
    if not score:
        raise Invalid(f"{path}: found no header row that names the study's parameters and metrics")
    try:
        layout = columns.layout(header)
    except ValueError as error:
        raise Invalid(f"{path}:{start}: {error}") from None

    def rows() -> Iterator[Row]:
        width = None
        for line, cells in _csv_rows(path, delimiter):
            if line > start and cells != header:  # files that were joined repeat it
                width = width or len(cells)
                # A row of another width may have had its cells shifted, as by a decimal comma.
                if len(cells) != width or any(cells[len(header) :]) or any(header[len(cells) :]):
                    raise Invalid(f"{path}:{line}: the row has {len(cells)} cells, and the header {len(header)}")
                yield Row(f"{path}:{line}", layout, [cell or None for cell in cells])

    if mark:
        return Table(rows(), Numbers(mark, stated=True))
    read = [*layout.params.values(), *layout.metrics.values()]
    numeric = [at for at in read if at not in {layout.params.get(name) for name in columns.textual}]
    mark = decimal_mark(row.cells[at] or "" for row in rows() for at in numeric)
    return Table(rows(), Numbers(mark or (None if delimiter == ";" else ".")))


def read_json_lines(path: Path, columns: Columns) -> Table:
    def records() -> Iterator[tuple[str, Mapping[str, Any]]]:
        decode = json.JSONDecoder(object_pairs_hook=unique_keys).decode
        record = None
        for number, line in enumerate(_lines(path), 1):
            if line.strip():
                try:
                    record = decode(line)
                except (ValueError, RecursionError) as error:
                    cause = getattr(error, "msg", error)
                    raise Invalid(f"{path}:{number}: the line is not one JSON object: {cause}") from None
                if not isinstance(record, dict):
                    raise Invalid(f"{path}:{number}: the line is not one JSON object")
                yield f"{path}:{number}", record
        if record is None:
            raise Invalid(f"{path}: the file is empty")

    return read_records(records(), columns)


def read_records(records: Iterable[tuple[str, Mapping[str, Any]]], columns: Columns) -> Table:
    """Each record with its place. Nested keys are joined by dots, so `{"params": {"x": 1}}` has a column params.x."""
    layout = lru_cache(256)(columns.layout)

    def rows() -> Iterator[Row]:
        for place, record in records:
            try:
                flat = _flattened(record)
                yield Row(place, layout(tuple(flat)), list(flat.values()))
            except (ValueError, RecursionError) as error:
                raise Invalid(f"{place}: {error}") from None

    return Table(rows())


def _flattened(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flattened(value or {"": None}, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat
