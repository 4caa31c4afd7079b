"""summary.json."""

import functools
import platform
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg import theory
from mpiqdcsg.engine.assembly import DEFAULT_TOLERANCE, Job
from mpiqdcsg.monitor import Clipping, Findings, Measurement, distance, failure_message
from mpiqdcsg.stopping import StopReason
from mpiqdcsg.store.files import FORMAT, plain
from mpiqdcsg.store.folder import METRICS
from mpiqdcsg.store.metrics import read_metrics
from mpiqdcsg.store.summary import Summary
from mpiqdcsg.transport.mpi import library
from mpiqdcsg.version import __version__


def summarise(
    job: Job,
    path: Path,
    measurement: Measurement,
    clipping: Clipping,
    worse_than: str | None,
    facts: dict[str, Any],
) -> Summary:
    settings, described = job.resolved(), job.problem.describe()
    accuracy = measurement.accuracy
    notes = [*job.network.notes, *described.pop("notes", []), *job.algorithm.notes, *accuracy.notes]
    if facts["stop_reason"] == StopReason.TOLERANCE and not accuracy.certified:
        notes.append("No bound could be proved, so the error is an estimate and not a certificate.")
    metrics = read_metrics(path / METRICS)
    errors = metrics["lyapunov"]
    if np.isnan(errors).all():
        errors = metrics["consensus_error"] + metrics["gradient_norm"] ** 2
    summary = {
        "format": FORMAT,
        "agents": job.partition.total,
        "ranks": job.partition.comm.size,
        "dim": job.problem.dim,
        **facts,
        "error": measurement.error,
        "clipped": clipping.values,
        "certified": accuracy.certified,
        "exact": job.exact,
        **measurement.metrics,
        "slope": theory.slope(metrics["iteration"], errors),
        "mu": job.problem.mu,
        "links": len(job.network.sources),
        "graph_constants": job.network.constants,
        **{name: value for name, value in described.items() if name not in settings},
        "notes": notes,
        "settings": settings,
        "versions": {
            "mpiqdcsg": __version__,
            "method": job.algorithm.version,
            "python": platform.python_version(),
            "mpi": library(),
            **_libraries(),
        },
    }
    objective = metrics["objective"]
    if metrics["iteration"][0] == 0 and objective[-1] > 2 * objective[0] > 0 and not worse_than:
        notes.append("The answer is worse than the start.")
    if facts["stop_reason"] == StopReason.ITERATIONS and not accuracy.error <= DEFAULT_TOLERANCE:
        notes.append(f"The run used up its rounds, and has not converged: {distance(summary)}.")
    late = metrics["iteration"] > facts["iterations"] / 2
    best, earlier = (np.nanmin(errors[part], initial=np.inf) for part in (late, ~late))
    own_step = bool(job.method.constants.get("step"))
    findings = Findings(accuracy.cause, worse_than, bool(best < 0.99 * earlier), own_step)
    return plain(summary | {"message": failure_message(summary, clipping, findings)})


@functools.cache
def _libraries() -> dict[str, str]:
    from importlib.metadata import version  # slow to import, and only rank 0 needs it

    return {name: version(name) for name in ("mpi4py", "numpy", "numba", "bitarray")}
