"""summary.json."""

import platform
import sys
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg import theory
from mpiqdcsg.engine.assembly import Job
from mpiqdcsg.monitor import Clipping, Measurement, failure_message
from mpiqdcsg.store.files import FORMAT, plain
from mpiqdcsg.store.folder import METRICS
from mpiqdcsg.store.metrics import read_metrics
from mpiqdcsg.store.summary import Summary
from mpiqdcsg.transport.mpi import library
from mpiqdcsg.version import __version__


def summarise(
    job: Job, path: Path, measurement: Measurement, clipping: Clipping, facts: dict[str, Any]
) -> Summary:
    settings, described = job.resolved(), job.problem.describe()
    notes = [*job.network.notes, *described.pop("notes", [])]
    certified = job.problem.mu > 0
    if job.tolerance and not certified:
        notes.append(
            "No positive μ is known, so the stop was on the gradient norm and is not a certificate."
        )
    metrics = read_metrics(path / METRICS)
    objective = metrics["objective"]
    if metrics["iteration"][0] == 0 and objective[-1] > 2 * objective[0] > 0:
        notes.append(
            "The answer is worse than the start. Run more rounds; or use more --bits, a narrower "
            "--range or smaller steps."
        )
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
        "certified": certified,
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
            **{
                name: sys.modules[name].__version__
                for name in ("mpi4py", "numpy", "numba", "bitarray")
            },
        },
    }
    return plain(summary | {"message": failure_message(summary, clipping)})
