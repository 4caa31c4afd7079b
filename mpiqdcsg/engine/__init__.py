"""Assembles a job from its settings, runs the loop, and hands the results to `store`."""
