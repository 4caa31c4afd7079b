"""Decentralised optimisation over MPI, with real b-bit messages."""

__version__ = "0.1.0"
