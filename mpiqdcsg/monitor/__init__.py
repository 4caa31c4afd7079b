"""Measurement and the stop rule. They use their own communicator, and never change the iterates."""

from mpiqdcsg.monitor.gauge import Gauge, Reading
from mpiqdcsg.monitor.verdict import PAUSES, clipping, failure, verdict
from mpiqdcsg.monitor.watch import Memory, Monitor

__all__ = ["PAUSES", "Gauge", "Memory", "Monitor", "Reading", "clipping", "failure", "verdict"]
