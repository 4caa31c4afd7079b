"""A grid of settings and seeds: a folder for each run, and one table of them all.

This file imports nothing, because a spawned worker passes through it before it may start MPI.
"""
