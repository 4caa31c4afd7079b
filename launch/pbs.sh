#!/usr/bin/env bash
# One PBS job: qsub -v CONFIG=run.toml launch/pbs.sh
# Submit it from a shell whose `python` has mpiqdcsg. PBS gives no warning before the walltime, so
# the run pauses by its own clock. Submit the same line again to continue. Results: OUT, or runs/run.
#PBS -N mpiqdcsg
#PBS -l select=25:ncpus=1:mpiprocs=1
#PBS -l walltime=01:00:00
#PBS -j oe
#PBS -V
set -euo pipefail

cd "$PBS_O_WORKDIR"
export PATH=$PBS_O_PATH
exec mpirun -machinefile "$PBS_NODEFILE" -n "$(wc -l <"$PBS_NODEFILE")" "$(command -v python)" \
    -m mpiqdcsg "$CONFIG" --out "${OUT:-runs/$(basename "$CONFIG" .toml)}" --resume \
    --time-limit "${TIME_LIMIT:-3300}"
