"""What a run shows: its progress, and a short table at the end."""

import math
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mpiqdcsg.errors import amount, counted
from mpiqdcsg.jit import compile_seconds
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.store.summary import SCORES, Summary

type Show = Callable[[int, int | None, float | None], None]


@contextmanager
def progress(unit: str = "round") -> Iterator[Show]:
    """A bar on a terminal. Anywhere else, plain lines, ever further apart."""
    began = time.monotonic() - compile_seconds()
    with ExitStack() as stack:
        show, wait = (
            (_bar(stack, unit), 0.3) if on_a_terminal() else (_lines(time.monotonic(), unit), 2.0)
        )
        yield (
            lambda *state: (
                show(*state) if time.monotonic() - compile_seconds() - began > wait else None
            )
        )


def on_a_terminal() -> bool:
    return sys.stderr.isatty() or _launcher_has_a_terminal()


def _launcher_has_a_terminal() -> bool:
    """A launcher hands its ranks pipes, so look at where its own errors go."""
    process = Path("/proc/self")
    try:
        for _ in range(3):  # the launcher may have put a proxy in between
            process = Path("/proc", (process / "stat").read_text().rpartition(")")[2].split()[1])
            if (
                (process / "comm")
                .read_text()
                .startswith(("mpirun", "mpiexec", "prterun", "orterun"))
            ):
                return str((process / "fd/2").readlink()).startswith(("/dev/pts/", "/dev/tty"))
    except OSError:
        pass
    return False


def _bar(stack: ExitStack, unit: str) -> Show:
    bars: list[Any] = []

    def show(k: int, total: int | None, error: float | None) -> None:
        if not bars:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TimeElapsedColumn

            columns = (BarColumn(30), TimeElapsedColumn(), "{task.description}")
            console = Console(stderr=True, force_terminal=True)
            bar = Progress(*columns, console=console, transient=True, auto_refresh=False)
            bars.extend([stack.enter_context(bar), bar.add_task("", total=total)])
        bars[0].update(
            bars[1], completed=k, description=_status(unit, k, total, error), refresh=True
        )

    return show


def _lines(began: float, unit: str) -> Show:
    due = 0.0

    def show(k: int, total: int | None, error: float | None) -> None:
        nonlocal due
        if (seconds := time.monotonic() - began) >= due:
            print(f"{seconds:.0f} s: {_status(unit, k, total, error)}", file=sys.stderr, flush=True)
            due = seconds + min(seconds, 600)

    return show


def _status(unit: str, k: int, total: int | None, error: float | None) -> str:
    return (
        f"{unit} {k:,}"
        + (f" of {total:,}" if total else "")
        + (f", error {error:.1e}" if error and error < math.inf else "")
    )


def print_table(rows: Mapping[str, str | None]) -> None:
    """Labelled lines, leaving out those with nothing to say."""
    width = max(len(label) for label, text in rows.items() if text)
    print(
        *(f"{label:<{width}}  {text}" for label, text in rows.items() if text), sep="\n", flush=True
    )


def method_line(settings: Mapping[str, Any]) -> str:
    bits = f" at {counted(settings['bits'], 'bit')}" if settings["bits"] else ""
    return f"{settings['algorithm']}, {settings['codec']} codec{bits}"


def _other_bytes(summary: Summary) -> str:
    """What all ranks sent beside frames."""
    parts = {
        "to launch": summary["setup_bytes"],
        "between rounds": summary["monitor_bytes"],
        "for results": summary.get("result_bytes", 0),
    }
    return ", ".join(f"{amount(sent, 'B')} {what}" for what, sent in parts.items())


def outcome_rows(summary: Summary, path: Path) -> dict[str, str | None]:
    settings, k, bits = summary["settings"], summary["iterations"], summary["bits_per_link"]

    def shown(name: str, form: str) -> str | None:
        return None if summary.get(name) is None else form.format(summary.get(name))

    def score(name: str) -> str | None:
        bound = shown(f"{name}_error", " ± {:.1g} at most") if summary.get(f"{name}_error") else ""
        return shown(name, "{:.4g}" + (bound or ""))

    fitted = settings["data"] and f"{settings['loss']} loss, λ = {settings['l2']:.3g}"
    if fitted and settings["l1"]:
        fitted += f", λ₁ = {settings['l1']:.3g}"
    if fitted and settings.get("folds"):
        fitted += f", by {settings['folds']}-fold cross-validation"
    if fitted and settings.get("huber_delta"):
        fitted += f", δ = {settings['huber_delta']:.3g}"
    if fitted and settings["target"]:
        fitted = f"predicts {settings['target']!r}, {fitted}"
    stop = "within {:.2g} of the optimum, relative (certified)"
    if "violation" in summary:
        stop = "cost and violation within {:.2g}, relative (by the duality gap)"
    if not summary["certified"]:
        stop = "about {:.2g}, relative (an estimate, not a certificate)"
    setup = summary.get("setup_bits_per_link", 0)
    first = f" ({amount(setup, 'bit')} in set-up)" if setup else ""
    plain = 64 * summary["dim"] * k
    saving = f", {bits / plain:.1%} of sending x in float64 each round" if bits and k else ""
    reason = StopReason(summary["stop_reason"])
    return {
        "run": "UNFINISHED: " * reason.paused + f"{reason.message} after {k:,} rounds",
        "method": method_line(settings),
        "size": f"{counted(summary['agents'], 'agent')} on {counted(summary['ranks'], 'rank')}, "
        f"dimension {summary['dim']:,}",
        "model": fitted,
        "error": shown("error", stop),
        "consensus error": shown("consensus_error", "{:.3g}"),
        "optimality error": shown("optimality_error", "{:.3g}"),
        "gradient norm": shown("gradient_norm", "{:.3g}"),
        "slope": None
        if summary["exact"]
        else shown("slope", "{:.2f} (log error against log round)"),
        **{name.replace("_", " "): score(name) for name in SCORES},
        "cost": shown("cost", "{:.8g}"),
        "log-likelihood": shown("log_likelihood", "{:.6g}"),
        "deviance": shown("deviance", "{:.6g}"),
        "AIC": shown("aic", "{:.6g}"),
        "bits per link": amount(bits, "bit") + first + saving,
        "messages per link": shown("messages_per_link", "{:,}"),
        "other bytes": _other_bytes(summary) if summary["ranks"] > 1 else None,
        "time": f"{summary['seconds']:.3g} s"
        + (f", {1e6 * summary['seconds'] / k:,.1f} µs a round" if k else ""),
        "results": str(path),
        "to continue": f"mpiqdcsg --resume --out {shlex.quote(str(path))}"
        if reason.paused
        else None,
    }
