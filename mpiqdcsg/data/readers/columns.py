"""A table's columns, as plain numbers or as text: by DuckDB if the file is regular, else by row."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpiqdcsg.data.readers import arrays
from mpiqdcsg.data.table import Column, Text
from mpiqdcsg.interfaces import Array
from mpiqdcsg.tables import database
from mpiqdcsg.tables.files import OPENERS
from mpiqdcsg.tables.layout import words
from mpiqdcsg.tables.rows import Row, lines

WIDEST = 1000
"""DuckDB sets memory aside for thousands of rows of each column, however few there are."""


class Csv(NamedTuple):
    path: Path
    text: str
    separator: str


class Request(NamedTuple):
    width: int
    wanted: list[int]
    numeric: set[int]
    mark: str
    missing: Collection[str]
    with_na: bool


def from_rows(rows: Iterator[Row], request: Request) -> list[Column]:
    # Joined cells take a tenth of the memory that separate strings do.
    joined: dict[int, list[str]] = {at: [] for at in request.wanted}
    while batch := [row.cells for row in itertools.islice(rows, 64 + 50_000 // request.width)]:
        for at, cells in enumerate(zip(*batch, strict=True)):
            if at in joined:
                joined[at].append("\0".join(cells))
    columns: list[Column] = []
    for at in request.wanted:
        texts = [cell for part in joined.pop(at) for cell in part.split("\0")]
        values = _plain(texts, request) if at in request.numeric else None
        columns.append(Text.of(texts) if values is None else values)
    return columns


def by_duckdb(file: Csv, line: int, head: list[list[str]], request: Request) -> list[Column] | None:
    """The rows from `line` on, or None where DuckDB refuses them or might read them differently."""
    path, text, separator = file
    top = list(itertools.islice(lines(text), line + 1))
    start = sum(map(len, top[: line - 1]))
    last = text[-4000:].rstrip(f"{separator} \r\n").rpartition("\n")[2]
    first = last.partition(separator)[0].strip('" ')
    note = separator not in last or (0 in request.numeric and bool(words([first], [True])))
    if (
        not 1 < request.width <= WIDEST
        or (separator == " " and any(gap in text for gap in ("  ", "\t", "\n ", "\r ")))
        or (note and len(last) < 3000)
        or (path.suffix.lower() in OPENERS and path.suffix != ".gz")
        # It counts the lines to skip in its own way, unless they are plain and all end alike.
        or len({row[len(row.rstrip("\r\n")) :] for row in top}) > 1
        or any(row.count('"') % 2 for row in top[: line - 1])
        # It takes 1_000 and +-1 for numbers.
        or (text.find("_", start) >= 0 and re.compile(r"_(?<=\d_)\d").search(text, start))
        or (text.find("+", start) >= 0 and text.find("+-", start) >= 0)
    ):
        return None
    import duckdb

    cells = {at: [row[at] for row in head[:200]] for at in request.numeric}
    plain = {at for at in cells if _plain(cells[at], request) is not None}
    # Its markers blank the cells of text too, where NA may be a category.
    seen = {"", "NA" * (len(plain) == len(request.wanted))}.union(*(cells[at] for at in plain))
    seen -= {"NA"} if request.with_na else set()
    nulls = [c for c in seen if c.lower() in request.missing]
    kinds = {f"c{at}": "DOUBLE" if at in plain else "VARCHAR" for at in range(request.width)}
    sql = (
        f"SELECT {', '.join(f'c{at}' for at in request.wanted)} FROM read_csv($1, delim = $2, "
        f"skip = $3, decimal_separator = $4, nullstr = $5, columns = {kinds}, header = false, "
        """auto_detect = false, quote = '"', escape = '"', hive_partitioning = false)"""
    )
    try:
        with database.connect() as connection:
            values = [database.literal(path), separator, line - 1, request.mark, nulls]
            fetched = connection.sql(sql, params=values).fetchnumpy()
            found = [*map(arrays.column, fetched.values())]
    except duckdb.Error:
        return None
    # It keeps quotes that follow two spaces, and takes UTF-16 for text with NULs in it.
    levels = (cell for column in found if isinstance(column, Text) for cell in column.levels)
    return None if any(map(re.compile('^ +"|\0').search, levels)) else found


def _plain(cells: Sequence[str], request: Request) -> Array | None:
    """The cells' values, if each is missing or a number as a program would write it."""
    text = "\0".join(cells)
    if "_" in text or not text.isascii() or (request.mark == "," and "." in text):
        return None
    cells = text.replace(",", ".").split("\0") if request.mark == "," else cells
    with suppress(ValueError):
        return np.array(cells, float)
    with suppress(ValueError):
        return np.array(["nan" if c.lower() in request.missing else c for c in cells], float)
    return None
