#!/usr/bin/env bash
# The main job on this machine: launch/local.sh [options]. RANKS sets the ranks (default 25).
set -euo pipefail
source "$(dirname "$0")/environment.sh"

flags=()
if [[ $(mpirun --version 2>&1) =~ Open\ ?(MPI|RTE) ]]; then
    flags=(--oversubscribe --allow-run-as-root)
fi
exec mpirun ${flags[@]+"${flags[@]}"} -n "${RANKS:-25}" python -m mpiqdcsg "$@"
