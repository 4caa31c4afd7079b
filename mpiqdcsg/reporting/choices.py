"""The options of `report`, for the command line and for Python."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from mpiqdcsg.errors import InputError, unknown
from mpiqdcsg.link import Link
from mpiqdcsg.options import Option, Reader, interval, number, one_of, read
from mpiqdcsg.settings.declaration import Settings, fraction, names
from mpiqdcsg.settings.planning import duration, rate

AGAINST = ("rounds", "bits", "messages", "seconds", "link")


def _choice(metavar: str | tuple[str, ...], reader: Reader, help: str) -> Any:
    return field(default=None, metadata={"option": Option(help, reader, metavar)})


def _each(reader: Reader) -> Reader:
    def each(value: Any) -> list[Any]:
        words = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else value
        found = [reader(part) for word in words for part in names(word)]
        if not found:
            raise ValueError("must have a value")
        return list(dict.fromkeys(found))

    return each


def _pairs(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    parts = [str(word).partition("=") for word in (value if isinstance(value, list) else [value])]
    if not all(name and text for name, _, text in parts):
        raise ValueError("must be pairs such as NAME=VALUE")
    return {name: text for name, _, text in parts}


def _size(value: Any) -> list[float]:
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError("must be a width and a height")
    return [*map(number("inches, from 1.5 to 20", lambda x: 1.5 <= x <= 20), value)]


# ruff: noqa: RUF009 (`_choice` makes a dataclass field)
# fmt: off
@dataclass(frozen=True)
class Choices:
    """None leaves a choice to the report."""

    lines: str | None = _choice("best|all", one_of("best", "all"),
        "draw each method at its best setting, or every setting (default: best, if there are "
        "several methods)")
    per: list[str] | None = _choice("SETTING…", _each(str),
        "take a method's best for each value of these settings, such as bits")
    only: dict[str, Any] | None = _choice("SETTING=VALUES…", _pairs,
        "keep the runs that have one of these values, such as algorithm=lead,nids")
    labels: dict[str, Any] | None = _choice("OLD=NEW…", _pairs,
        "rename a line or a method, such as lead=LEAD")
    accuracies: list[float] | None = _choice("SHARE…", _each(fraction),
        "the errors to tabulate, as shares of the error at the start (default: three that the "
        "runs reach)")
    bandwidth: float | None = _choice("RATE", rate,
        "give times on a link of this rate, such as 10Mbit/s (default with --latency: 1Gbit/s)")
    latency: float | None = _choice("TIME", duration,
        "give times on a link with this delay, such as 10ms (default with --bandwidth: 50us)")
    error: str | None = _choice("NAME", one_of("consensus", "optimality", "gradient"),
        "consensus, optimality or gradient: draw and tabulate this part of the error alone")
    against: list[str] | None = _choice("AXIS…", _each(one_of(*AGAINST)),
        f"what to draw the error against: {', '.join(AGAINST)} (default: all but messages)")
    xscale: str | None = _choice("linear|log", one_of("linear", "log"),
        "of the error figures (default: linear for exact methods of like length)")
    xlim: list[float] | None = _choice(("LO", "HI"), interval, "the ends of the one --against axis")
    ylim: list[float] | None = _choice(("LO", "HI"), interval, "the ends of the error's axis")
    size: list[float] | None = _choice(("WIDTH", "HEIGHT"), _size,
        "of each error figure, in inches, with its legend")
# fmt: on

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Choices:
        for name in given.keys() - OPTIONS.keys():
            raise unknown("option of report", name, OPTIONS)
        found = cls(**{n: read(n, OPTIONS[n], v) for n, v in given.items() if v is not None})
        if "link" in (found.against or ()) and not found.link:
            raise InputError("--against link needs --bandwidth or --latency")
        if found.xlim and len(found.against or ()) != 1:
            raise InputError("--xlim is for one axis: name it, as in --against bits")
        if found.xlim and found.xscale == "log" and found.xlim[0] <= 0:
            raise InputError("on a logarithmic axis, --xlim must be positive")
        if found.ylim and found.ylim[0] <= 0:
            raise InputError("--ylim must be positive, since the error's axis is logarithmic")
        return found

    @property
    def link(self) -> Link | None:
        if self.bandwidth is None and self.latency is None:
            return None
        return Link(*Settings(bandwidth=self.bandwidth, latency=self.latency).link)


OPTIONS: dict[str, Option] = {field.name: field.metadata["option"] for field in fields(Choices)}
