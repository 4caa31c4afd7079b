#!/usr/bin/env bash
# One Slurm job: sbatch [--nodes=N --ntasks=N --time=T] launch/slurm.sh [options]
# Submit it from a shell whose `python` has mpiqdcsg. Two minutes before the time limit the run
# saves a checkpoint and pauses; its last line says how to continue.
#SBATCH --job-name=mpiqdcsg
#SBATCH --ntasks=25
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
set -euo pipefail

# MPICH speaks PMI-2. For any other MPI the site's default holds, unless SLURM_MPI_TYPE is set.
[[ $(mpirun --version 2>&1) == HYDRA* ]] && export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
# The warning would kill a Python that is still starting. GNU env can hold it back, from 8.31 on.
python=(env --block-signal=USR1 python)
env --block-signal=USR1 true 2>/dev/null || python=(python)
exec srun --kill-on-bad-exit "${python[@]}" -m mpiqdcsg "$@"
