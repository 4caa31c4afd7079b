"""What local steps, a bit schedule and global averaging cost in bits, and what they buy."""

import mpiqdcsg


def show(label: str, **settings: object) -> None:
    summary = mpiqdcsg.solve(graph="ring", **settings).summary
    print(
        f"{label:<34}{summary['bits_per_link']:>9,}"
        f"{summary['optimality_error']:>13.1e}{summary['consensus_error']:>13.1e}"
    )


print(f"{'':<34}{'bits':>9}{'‖x̄ − x*‖²':>14}{'‖Y‖²':>13}")

plain = {"algorithm": "dcsg", "step": 0.01}
show("1,000 rounds", **plain, iterations=1000)
show("125 rounds of 8 local steps", **plain, iterations=125, local_steps=8)
show("1,000 rounds, averaged every 30", **plain, iterations=1000, average_every=30)

exact = {"batch": "full", "step": 0.02, "range": (0, 3.1), "iterations": 1000}
show("2 bits throughout", **exact, bits=2)
show("12 bits throughout", **exact, bits=12)
show("2 bits, and 12 from round 500", **exact, bits=2, bit_schedule={500: 12})
