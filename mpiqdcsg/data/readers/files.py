"""Opens a text file, compressed or not."""

import bz2
import gzip
import io
import lzma
from pathlib import Path
from typing import Any

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def as_text(path: Path) -> io.TextIOWrapper:
    return OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig", newline="")
