#!/usr/bin/env bash
# A run longer than the queue allows: sbatch [--ntasks=N --time=T] launch/slurm-requeue.sh [options]
# Two minutes before each time limit it saves a checkpoint and goes back into the queue. Add
# --checkpoint-every K to lose little to a node that fails. Results: --out, or runs/slurm-JOBID.
#SBATCH --job-name=mpiqdcsg
#SBATCH --ntasks=25
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

out=runs/slurm-$SLURM_JOB_ID before=
for word in "$@"; do
    [[ $before == --out ]] && out=$word
    [[ $word == --out=* ]] && out=${word#--out=}
    before=$word
done
out=${out/#\~/$HOME}

# MPICH speaks PMI-2. For any other MPI the site's default holds, unless SLURM_MPI_TYPE is set.
[[ $(mpirun --version 2>&1) == HYDRA* ]] && export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
if [[ -e $out/settings.json ]]; then set -- "$@" --resume; fi
# The warning would kill a Python that is still starting. GNU env can hold it back, from 8.31 on.
python=(env --block-signal=USR1 python)
env --block-signal=USR1 true 2>/dev/null || python=(python)
srun --kill-on-bad-exit "${python[@]}" -m mpiqdcsg "$@" --out "$out"

if grep -Eq '"stop_reason": "(signal|time_limit)"' "$out/summary.json"; then
    scontrol requeue "$SLURM_JOB_ID"
fi
