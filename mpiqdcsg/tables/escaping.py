"""Users' text in the tables that the package writes."""

import re


def inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. A negative number is harmless."""
    formula = re.match(r"\s*[=+\-@]", cell) and not re.fullmatch(r"-[\d.]+(e[+-]?\d+)?", cell)
    return f"'{cell}" if formula else cell
