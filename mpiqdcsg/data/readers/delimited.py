"""CSV and its relatives. `layout` finds the table from the first lines, and DuckDB parses it."""

import csv
import itertools
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from mpiqdcsg.data import cells
from mpiqdcsg.data.readers import database, files
from mpiqdcsg.data.readers.layout import Layout, Record, records, survey
from mpiqdcsg.data.table import Column, Reading, Table, Text, distinct_names
from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array

TOTALS = ("total", "totals", "grand total", "sum")
FOOTER_ROWS = 30


def read(path: Path, reading: Reading) -> Table:
    layout = survey(path, reading)
    given = layout.header or []
    names = distinct_names(given + [""] * (layout.width - len(given)))
    kept = reading.kept(str(path), names)
    table = Table(str(path), {}, locate=lambda row: f"line {_nth(path, layout, row).line}")
    table.notes += layout.notes
    if given and not given[0].strip() and names[0] not in reading.names:
        kept.pop(names[0], None)
        table.notes.append("Left out the first column, which has no name: it numbers the rows.")
    if layout.head and reading.known and not kept:
        raise InputError(
            f"{path} has none of the model's columns, such as {reading.known[0]!r}. Give it the "
            "same header as the training data."
        )
    if not layout.head or not kept:
        return table

    numeric = {
        at for name, at in kept.items() if layout.numeric[at] and name not in reading.categorical
    }
    whole = [row.cells for row in layout.head if len(row.cells) >= layout.width]
    for name, at in kept.items():
        if at not in numeric:
            cells.refuse_ids(table, name, {row[at] for row in whole})
    sample = {row[at] for row in whole[:50] for at in numeric}
    marks = cells.decimal_marks(sample)
    table.decimal = reading.decimal or (min(marks) if len(marks) == 1 else None)
    if not marks and not table.decimal:
        table.doubtful = any("." in cell and cells.is_number(cell) for cell in sample)

    columns = _parse(path, layout, list(kept.values()), numeric, table.decimal == ",")
    table.columns = dict(zip(kept, columns, strict=True))
    if len(kept) > 1 and 0 in numeric:
        _drop_footer(table)
    _refuse_totals(table)
    return table


def _parse(
    path: Path, layout: Layout, wanted: list[int], numeric: set[int], comma: bool
) -> list[Column]:
    """DuckDB is strict about line ends and the length of rows. What it refuses is tidied first."""
    import duckdb

    def query(file: Path, separator: str, skip: int) -> list[Column]:
        found = _select(file, separator, skip, layout.width, wanted, numeric, comma)
        # Whatever is not a plain number needs a closer look, as text.
        if odd := [at for at in wanted if at in numeric and np.isinf(found[at]).any()]:
            found |= _select(file, separator, skip, layout.width, odd, set(), comma)
        return [Text.of(a.tolist()) if a.dtype == object else a for a in found.values()]

    skip = layout.head[0].line - 1
    with files.as_text(path) as file:
        top = list(itertools.islice(file, skip + 2))
    # DuckDB counts the lines to skip in its own way, unless they are plain and all end alike.
    ends = {line[len(line.rstrip("\r\n")) :] for line in top}
    plain = len(ends) == 1 and all(line.count('"') % 2 == 0 for line in top[:skip])
    if plain and layout.separator != " " and path.suffix not in (".bz2", ".xz"):
        with suppress(duckdb.Error):
            return query(path, layout.separator, skip)
    with tempfile.TemporaryDirectory() as folder:
        tidy = Path(folder, "tidy.csv")
        with tidy.open("w", newline="", encoding="utf-8") as copy:
            csv.writer(copy).writerows(_tidy_rows(path, layout))
        try:
            return query(tidy, ",", 0)
        except duckdb.Error as error:
            raise InputError(f"cannot read {path}: {database.complaint(error)}") from None


def _select(
    file: Path,
    separator: str,
    skip: int,
    width: int,
    wanted: list[int],
    numeric: set[int],
    comma: bool,
) -> dict[int, Array]:
    """Text, or numbers: NaN where one is missing, and infinity where the cell is anything else."""

    def term(at: int) -> str:
        if at not in numeric:
            return f"coalesce(c{at}, '')"
        plain = f"replace(replace(c{at}, '.', 'x'), ',', '.')" if comma else f"c{at}"
        return (
            f"coalesce(try_cast({plain} AS DOUBLE), "
            f"CASE WHEN NOT list_contains($4, lower(trim(c{at}))) THEN $5 ELSE $6 END)"
        )

    terms = ", ".join(f"{term(at)} AS t{at}" for at in wanted)
    kinds = ", ".join(f"c{at}: 'VARCHAR'" for at in range(width))
    sql = (
        f"SELECT {terms} FROM read_csv($1, delim = $2, skip = $3, columns = {{{kinds}}}, "
        """quote = '"', escape = '"', header = false, auto_detect = false, """
        "hive_partitioning = false)"
    )
    values = [database.literal(file), separator, skip]
    values += [sorted(cells.MISSING), np.inf, np.nan] if numeric else []
    with database.connect() as connection:
        return dict(zip(wanted, connection.execute(sql, values).fetchnumpy().values(), strict=True))


def _rows(path: Path, layout: Layout) -> Iterator[Record]:
    """The records that DuckDB counts as rows."""
    with files.as_text(path) as file:
        for record in records(path, file, layout.separator):
            if record.cells and record.line >= layout.head[0].line:
                yield record


def _nth(path: Path, layout: Layout, row: int) -> Record:
    return next(itertools.islice(_rows(path, layout), row, None))


def _tidy_rows(path: Path, layout: Layout) -> Iterator[list[str]]:
    for record in _rows(path, layout):
        row = record.cells
        if len(row) != layout.width:
            if row[0].startswith("#"):
                row = []
            elif record.used > layout.width:
                raise InputError(
                    f"{path}, line {record.line} has {record.used} cells, but other rows have "
                    f"{layout.width}. Put text that contains {layout.separator!r} in double quotes."
                )
            row = (row + [""] * layout.width)[: layout.width]
        yield row


def _drop_footer(table: Table) -> None:
    """Notes under a table, alone in their rows, would pass for stray words in its first column."""
    (name, first), *others = table.columns.items()
    if not isinstance(first, Text):
        return
    end = len(table)
    for row in reversed(range(len(table))[-FOOTER_ROWS:]):
        if cells.is_number(_cell(first, row)) or any(_cell(other, row) for _, other in others):
            break
        end = row if _cell(first, row) else end
    if end < len(table):
        table.notes.append(f"Skipped the text under the table, from {_cell(first, end)[:40]!r}.")
        table.columns = {name: column[np.arange(end)] for name, column in table.columns.items()}
        table.columns[name] = Text.of(first.levels[code] for code in first.codes[:end])


def _cell(column: Column, row: int) -> str:
    if isinstance(column, Text):
        return column.levels[column.codes[row]].strip()
    return "" if np.isnan(column[row]) else str(column[row])


def _refuse_totals(table: Table) -> None:
    """In a column of categories, the word Total would pass for one more."""
    for name, column in table.columns.items():
        if isinstance(column, Text):
            totals = column.spread(
                [level.strip(" :").lower() in TOTALS for level in column.levels], False
            )
            if totals.sum() == 1 and totals[-3:].any():
                raise InputError(
                    f"{table.cell(int(totals.argmax()), name)}: this looks like a row of totals. "
                    "Remove it."
                )
