"""Measurement and the stop rule. They use their own communicator, and never change the iterates."""

from mpiqdcsg.monitor.evaluator import Evaluator, Measurement
from mpiqdcsg.monitor.informed import InformedMonitor
from mpiqdcsg.monitor.monitor import Memory, Monitor
from mpiqdcsg.monitor.status import Clipping, Findings, distance, failure_message, final_status
