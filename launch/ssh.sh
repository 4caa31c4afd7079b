#!/usr/bin/env bash
# Hosts that ssh reaches with no password: launch/ssh.sh HOSTFILE [options]
# A rank starts in every slot of HOSTFILE (see hostfiles/). Each host needs this folder, and this
# shell's `python` and `mpirun`, at the same paths. The results are written on the first host.
set -euo pipefail

hostfile=${1:?usage: launch/ssh.sh HOSTFILE [options]}
shift
# Whole paths, because a shell that ssh starts has activated no environment.
exec "$(command -v mpirun)" -machinefile "$hostfile" "$(command -v python)" -m mpiqdcsg "$@"
