#!/usr/bin/env bash
# One PBS job: qsub -v CONFIG=run.toml launch/pbs.sh
# Submit it from a shell whose `python` has mpiqdcsg. PBS gives no warning before the walltime, so
# the run pauses by its own clock, shortly before the walltime or after TIME_LIMIT seconds.
# Submit the same line again to continue. Results: OUT, or runs/run.
#PBS -N mpiqdcsg
#PBS -l select=25:ncpus=1:mpiprocs=1
#PBS -l walltime=01:00:00
#PBS -j oe
#PBS -V
set -euo pipefail

cd "$PBS_O_WORKDIR"
export PATH=$PBS_O_PATH
out=${OUT:-runs/$(basename "$CONFIG" .toml)}
out=${out/#\~/$HOME}
options=(--out "$out")
if [[ -e $out/settings.json ]]; then options+=(--resume); fi

# Torque sets PBS_WALLTIME, in seconds. OpenPBS and PBS Professional have to be asked.
walltime=${PBS_WALLTIME:-$(qstat -f "${PBS_JOBID:-}" 2>/dev/null |
    awk -F '[=:]' '/Resource_List.walltime/ { print 3600 * $2 + 60 * $3 + $4 }' || true)}
if [[ -n ${TIME_LIMIT:-} ]]; then
    options+=(--time-limit "$TIME_LIMIT")
elif [[ -n $walltime ]]; then
    options+=(--time-limit $((walltime > 1200 ? walltime - 300 : walltime * 3 / 4)))
else
    echo "note: PBS names no walltime, so the run will not pause. Set TIME_LIMIT if it should." >&2
fi
exec mpirun -machinefile "$PBS_NODEFILE" -n "$(wc -l <"$PBS_NODEFILE")" "$(command -v python)" \
    -m mpiqdcsg "$CONFIG" "${options[@]}"
