"""Weka's ARFF. SciPy's reader fails on accents, and on quotes that the first row lacks."""

import csv
import re

from mpiqdcsg.data.readers import arrays
from mpiqdcsg.data.table import Reading, Table
from mpiqdcsg.errors import InputError
from mpiqdcsg.tables.files import opening
from mpiqdcsg.tables.rows import lines

_ATTRIBUTE = re.compile(r"""@attribute\s+('.*?(?<!\\)'|".*?"|[^\s{]+)\s*(\{?)""", re.IGNORECASE)


def read(source: str, text: str, reading: Reading) -> Table:
    nominal: dict[str, bool] = {}
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(map(str.strip, lines(text)), 1):
        if not rows and (match := _ATTRIBUTE.match(line)):
            nominal[match[1].strip("'\"")] = bool(match[2])
        elif line[:1] not in "@%":
            quote = (re.search("['\"]", line) or "'")[0]
            with opening(f"{source}, line {number}"):
                [row] = csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True)
            if len(row) != len(nominal) or line[0] == "{":
                raise InputError(
                    f"{source}, line {number} needs a value for each of the {len(nominal)} "
                    "attributes. Sparse ARFF is not read: save such data in LIBSVM format."
                )
            rows[number] = ["" if cell == "?" else cell for cell in row]
    columns = dict(zip(nominal, zip(*rows.values(), strict=True), strict=False))
    table = arrays.frame(columns, reading, source, [name for name in nominal if nominal[name]])
    table.decimal, table.locate = ".", lambda row: f"line {list(rows)[row]}"
    return table
