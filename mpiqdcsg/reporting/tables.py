"""The comparison as a table: for a program, for TeX, and for the page."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mpiqdcsg.errors import amount
from mpiqdcsg.reporting.comparison import Comparison, Entry
from mpiqdcsg.reporting.measures import described

CSV, TEX = "comparison.csv", "comparison.tex"
TIMES = ("seconds", "link")
SPECIALS = {letter: f"\\{letter}" for letter in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "µ": r"$\mu$",
}
type Rename = Callable[[str], str]


def rows(comparison: Comparison) -> list[dict[str, Any]]:
    """A cost is None where the accuracy was not reached, or the cost not measured."""
    found = []
    for entry in comparison.entries:
        group = entry.group
        row: dict[str, Any] = {"algorithm": group.method, "problem": entry.case.label}
        row |= {"settings": entry.settings, "seeds": len(group.metrics)}
        row |= {name: group.median(name) for name in ("bits_per_link", "messages_per_link")}
        for accuracy in comparison.accuracies:
            at = _scientific(accuracy)
            ends = entry.case.finals(group)
            row[f"reached_{at}"] = sum(end <= accuracy for end in ends)
            for name in comparison.costs:
                heading = f"{name}_seconds" if name == "link" else name
                spread = _spread(comparison, entry, accuracy, name)
                for suffix, cost in zip(("", "_min", "_max"), spread, strict=True):
                    row[f"{heading}_{at}{suffix}"] = cost
        found.append({name: _tidy(value) for name, value in row.items()})
    return found


def for_page(comparison: Comparison, rename: Rename) -> tuple[list[str], list[list[str]]]:
    headings = [
        f"{heading}\nto {_scientific(accuracy)}"
        for heading in _shown(comparison).values()
        for accuracy in comparison.accuracies
    ]
    return ["method", "problem", "best setting", *headings], [
        [rename(entry.label), entry.case.label, entry.settings]
        + [f"{middle}\n{ends}".strip() for middle, ends in _cells(comparison, entry)]
        for entry in comparison.entries
    ]


def for_tex(comparison: Comparison, rename: Rename) -> str:
    """A tabular that needs no package."""
    shown, count = _shown(comparison).values(), len(comparison.accuracies)
    width = 1 + len(shown) * count
    powers = [_power(accuracy) for accuracy in comparison.accuracies]
    lines = [
        "% The cost of reaching each share of the starting error: the median over seeds, and below",
        "% it the least and the most. A dash means not reached, and ? not measured.",
        *(
            [f"% Times are at {_escaped(described(link))}."]
            if (link := comparison.choices.link)
            else []
        ),
        r"{\setlength{\tabcolsep}{4pt}\begin{tabular}{l" + ("|" + "r" * count) * len(shown) + "}",
        r"\hline",
        _line(["", *(rf"\multicolumn{{{count}}}{{c}}{{{heading}}}" for heading in shown)]),
        _line(["method", *powers * len(shown)]),
    ]
    for case in comparison.cases:
        lines.append(r"\hline")
        if case.label:
            lines.append(
                _line([rf"\multicolumn{{{width}}}{{l}}{{\emph{{{_escaped(case.label)}}}}}"])
            )
        for entry in (entry for entry in comparison.entries if entry.case is case):
            cells = [
                _stacked(_escaped(middle), _escaped(ends), "r")
                for middle, ends in _cells(comparison, entry)
            ]
            name = _stacked(_escaped(rename(entry.label)), _escaped(entry.settings), "l")
            lines.append(_line([name, *cells]))
    return "\n".join([*lines, r"\hline", r"\end{tabular}}", ""]).replace("–", "--")


def _spread(comparison: Comparison, entry: Entry, accuracy: float, cost: str) -> list[float]:
    costs = entry.case.costs(entry.group, accuracy, comparison.costs[cost])
    costs = costs if cost in TIMES else np.ceil(costs).tolist()
    return [float(take(costs)) for take in (np.median, np.min, np.max)]


def _shown(comparison: Comparison) -> dict[str, str]:
    time = {"link": "link time"} if comparison.choices.link else {"seconds": "time"}
    return {"bits": "bits", "messages": "messages", **time}


def _cells(comparison: Comparison, entry: Entry) -> Iterator[tuple[str, str]]:
    """The median, and the range if the seeds differ."""
    for cost in _shown(comparison):
        for accuracy in comparison.accuracies:
            spread = _spread(comparison, entry, accuracy, cost)
            unit = "s" * (cost in TIMES)
            texts = [amount(value, unit) if value < math.inf else "never" for value in spread]
            middle, low, high = texts
            if not spread[0] < math.inf:
                yield "?" if math.isnan(spread[0]) else "–", ""
            elif low == high:
                yield middle, ""
            else:  # a unit that both ends have is written once
                yield middle, f"{low.removesuffix(high.lstrip('0123456789.'))}–{high}"


def _tidy(value: Any) -> Any:
    if not isinstance(value, float):
        return int(value) if isinstance(value, np.integer) else value
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() else float(f"{value:.9g}")


def _scientific(accuracy: float) -> str:
    return np.format_float_scientific(accuracy, trim="-")


def _power(accuracy: float) -> str:
    digits, exponent = _scientific(accuracy).split("e")
    return "$" + rf"{digits}\cdot " * (digits != "1") + f"10^{{{int(exponent)}}}$"


def _stacked(above: str, below: str, side: str) -> str:
    """In braces, since a bracket or a star after a row's end would be read as part of that."""
    if not below:
        return f"{{{above}}}"
    cell = rf"{{{above}}}\\[-3pt]{{\tiny {below}}}"
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{cell}\end{{tabular}}"


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    return "".join(SPECIALS.get(letter, letter if letter.isprintable() else " ") for letter in text)
