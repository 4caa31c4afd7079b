"""Whether a table's first row names its columns."""

import itertools
from collections.abc import Sequence

from mpiqdcsg.data.cells import is_missing, is_number
from mpiqdcsg.data.table import TARGET_NAMES, Reading
from mpiqdcsg.errors import InputError


def words(cells: Sequence[str], numeric: Sequence[bool]) -> list[str]:
    """The row's words in columns that hold numbers."""
    above = itertools.compress(cells, numeric)
    return [cell for cell in above if not is_missing(cell) and not is_number(cell)]


def is_header(
    where: str, cells: list[str], below: list[list[str]], numeric: list[bool], reading: Reading
) -> bool:
    if reading.header is not None:
        return reading.header
    if not below:
        return not any(map(is_number, cells))
    columns = [[cell.strip() for cell in column] for column in zip(*below, strict=True)]
    cells = [cell.strip() for cell in cells]
    numbers = [cell for cell in itertools.compress(cells, numeric) if is_number(cell)]
    odd = words(cells, numeric)
    text = [
        (cell, column)
        for cell, column, holds_numbers in zip(cells, columns, numeric, strict=False)
        if not holds_numbers and not is_missing(cell)
    ]
    novel = [cell for cell, column in text if cell not in column]
    if not numbers and not odd:
        return 2 * len(novel) > len(text)
    expected = {name.lower() for name in (*TARGET_NAMES[:3], *reading.names) if not is_number(name)}
    if len(odd) > len(numbers) or expected & {cell.lower() for cell in odd + novel}:
        return True
    # Words in columns of few categories, where no other row has them, are names too.
    few = [cell for cell, column in text if 10 * len(set(column)) <= len(column)]
    wordy = bool(odd) or (bool(few) and set(few) <= set(novel))
    if _count_up(numbers) or _count_up(cells):
        # Years, or pandas's 0, 1, 2, …; but a row of whole numbers may count up by chance.
        rows = (itertools.compress(row, numeric) for row in below)
        fractions = any(
            not cell.strip().isdecimal() for row in rows for cell in row if is_number(cell)
        )
        if wordy or fractions or len(numbers) > 7:
            return True
    elif not wordy:
        return False
    raise InputError(
        f"{where} could be a header or a row of data: {', '.join(cells[:6])[:100]}"
        f"{f' (note {odd[0]!r})' if odd else ''}. Correct it, or say which with --header or "
        "--no-header."
    )


def _count_up(numbers: list[str]) -> bool:
    if len(numbers) < 3 or not all(cell.isdecimal() and len(cell) < 10 for cell in numbers):
        return False
    return all(int(after) == int(cell) + 1 for cell, after in itertools.pairwise(numbers))
