#!/usr/bin/env bash
# A sweep shared among the tasks of a job array:
#     sbatch [--array=0-15 --cpus-per-task=N] launch/slurm-array.sh [GRID.toml] [options] --out DIR
# All tasks must see DIR. Submit the same line again to finish what the time limit cut short.
#SBATCH --job-name=mpiqdcsg-sweep
#SBATCH --array=0-3
#SBATCH --ntasks=1
#SBATCH --time=01:00:00
set -euo pipefail

exec python -m mpiqdcsg sweep "$@"
