#!/usr/bin/env bash
# Runs a rankwise program on 4 tasks of 2 nodes: sbatch slurm.sbatch PROGRAM [ARGUMENT...]
#SBATCH --nodes=2
#SBATCH --ntasks=4
set -euo pipefail

# PMI carries the addresses, so no secret is needed. For plain srun, run `rankwise secret` once.
srun --mpi=pmi2 "$@"
