#!/bin/bash
# Run any case until it is done, from the checkout: sbatch -n RANKS -t TIME jobs/run.sh CASE [OPTIONS]
# Results go to runs/job-NUMBER, or to $OUT. Set $LAUNCHER if the default does not suit your MPI.
#SBATCH --job-name=mpido
#SBATCH --mem-per-cpu=2G
#SBATCH --signal=B:USR1@180
#SBATCH --open-mode=append
#SBATCH --requeue
set -e
source mpido/cluster/requeue.sh

out=${OUT:-runs/job-$SLURM_JOB_ID}
read -ra launcher <<<"${LAUNCHER:-srun --mpi=pmi2 --kill-on-bad-exit}"
run_or_requeue "$out/pieces/stopped.json" \
    "${launcher[@]}" -n "${SLURM_NTASKS:-1}" mpido run --resume --out "$out" "$@"
