"""`mpiqdcsg plan`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mpiqdcsg.cli.display import method_line, print_table
from mpiqdcsg.cli.parser import Parser
from mpiqdcsg.errors import amount, counted
from mpiqdcsg.options import spelt
from mpiqdcsg.settings.planning import OPTIONS

if TYPE_CHECKING:
    from mpiqdcsg.experiments.plan import Plan
    from mpiqdcsg.transport import Comm

SYMBOLS = {
    "mu": "μ",
    "smoothness": "L",
    "c_alpha": "Cα",
    "c_beta": "Cβ",
    "beta_power": "P",
    "step": "η",
    "gamma": "γ",
}
BASES = {
    "fixed": "{rounds:,}",
    "budget": "{rounds:,}, to fill the time budget",
    "pilot": "about {rounds:,} to a tolerance of {tolerance:g}, which a pilot reached",
    "extrapolated": "roughly {rounds:,} to a tolerance of {tolerance:g}, extrapolated from a pilot",
    "formula": "{rounds:,} to a tolerance of {tolerance:g}, a cautious guess from L, μ and the gap",
}


def declare(parser: Parser) -> None:
    group = parser.add_argument_group("the plan")
    for name, option in OPTIONS.items():
        default = f" (default: {option.default})" if option.default else ""
        group.add_argument(spelt(name), metavar=option.metavar, help=option.help + default)
    parser.add_settings()


def main(arguments: dict[str, Any], comm: Comm) -> int:
    from mpiqdcsg.experiments.plan import plan

    config = arguments.pop("config")
    if comm.size > 1:
        arguments.setdefault("ranks", comm.size)

    def show() -> None:
        found = plan(config, **arguments)
        for note in found.notes:
            print(f"note: {note}")
        print_table(_facts(found) | _costs(found) | _advice(found))

    comm.run_on_root(show)
    return 0


def _facts(plan: Plan) -> dict[str, str | None]:
    settings, theorem = plan.settings, dict(plan.theorem_1 or {})
    bound = theorem.pop("bound", None)
    return {
        "network": f"{counted(settings['agents'], 'agent')}, "
        f"{counted(plan.links, 'one-way link')}, largest degree {plan.degree:,}, "
        f"spectral gap {plan.gap:.3g}",
        "size": f"{counted(plan.ranks, 'rank')}, dimension {plan.dim:,}",
        "method": method_line(settings),
        "constants": _constants(plan.constants),
        "Theorem 1": None
        if bound is None
        else f"needs {_constants(theorem)}, and would then give E[V] ≤ {bound:.3g} at the end",
        "frame": counted(plan.frame_bytes, "byte"),
        "rounds": BASES[plan.basis].format(rounds=plan.rounds, tolerance=settings["tolerance"]),
        "bits per link": amount(plan.bits_per_link, "bit"),
    }


def _costs(plan: Plan) -> dict[str, str | None]:
    cost, link, fitting = plan.cost, plan.link, plan.rounds_in_budget
    over = f" at {amount(link.bandwidth, 'bit/s')} and {_time(link.latency)} of latency"
    apart = plan.ranks > 1
    return {
        "busiest rank": f"sends {amount(cost.wire_bytes, 'B')} a round with headers, "
        f"in {cost.messages:,.3g} message{'' if cost.messages == 1 else 's'}"
        if apart
        else None,
        "time a round": _time(cost.seconds)
        + (f": {_time(cost.compute)} computing, {_time(cost.exchange)} exchanging" * apart),
        "time": _time(plan.seconds) + over * apart,
        "time budget": None if fitting is None else f"{counted(fitting, 'round')} fit",
        "memory per rank": f"about {amount(plan.memory_bytes, 'B')}",
    }


def _advice(plan: Plan) -> dict[str, str | None]:
    times, best = plan.seconds_by_bits, plan.best_bits
    sensible = {bits: time for bits, time in times.items() if time < 100 * plan.seconds}
    ratios = (f"{bits}: ×{time / plan.seconds:.2f}" for bits, time in sensible.items())
    return {
        "time by bits": ", ".join(ratios),
        "fastest": f"--bits {best}, in {_time(times[best])}" if best else None,
        "best batch": f"--batch {plan.best_batch}" if plan.best_batch else None,
        "best local steps": f"--local-steps {tau}" if (tau := plan.best_local_steps) else None,
    }


def _constants(constants: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(shown, value))}]"
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{SYMBOLS.get(name, name)} = {shown(constants[name])}" for name in constants)


def _time(seconds: float) -> str:
    for unit, length, least in (("days", 86400, 2), ("h", 3600, 2), ("min", 60, 2)):
        if seconds >= 0.9995 * least * length:
            return f"{seconds / length:.3g} {unit}"
    return amount(seconds, "s")
