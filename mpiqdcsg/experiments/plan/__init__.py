"""Predicts a run's rounds, bits, time and memory, in one process and a few seconds."""

from mpiqdcsg.experiments.plan.forecast import Plan, plan
