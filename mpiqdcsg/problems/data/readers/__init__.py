"""One reader for each kind of source. Each imports its library only when it is used."""

import os
from pathlib import Path
from typing import Any

from mpiqdcsg.problems.data.readers import arrays, libsvm
from mpiqdcsg.problems.data.table import Reading, Table


def read(data: Any, reading: Reading) -> Table:
    if not isinstance(data, str | os.PathLike):
        return arrays.read(data, reading)
    return libsvm.read(Path(data))
