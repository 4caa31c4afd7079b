"""Turn a time into rounds, and fit a warm-up and two cuts of the step to those."""

import mpiqdcsg

job = {"algorithm": "dcsg", "step": 0.2, "dim": 100}

plan = mpiqdcsg.plan(**job, ranks=1, time_budget="0.3s", pilot="1s")
print(f"{plan.rounds:,} rounds fit in 0.3 s")
print(f"with a constant step, plan advises --batch {plan.best_batch}", end=" ")
print(f"and --local-steps {plan.best_local_steps}")

for label, stop in (("constant step", "iterations"), ("warm-up and decay", "budget")):
    summary = mpiqdcsg.solve(**job, **{stop: plan.rounds}).summary
    print(f"{label:<18} error {summary['lyapunov']:.2e} after {summary['seconds']:.2f} s")
