#!/bin/bash
# From the checkout: python3 run.py sbatch jobs/plankton.sh [OPTIONS]
#SBATCH --job-name=plankton --ntasks=9 --time=1:00:00
#SBATCH --mem-per-cpu=1G --signal=B:USR1@180 --open-mode=append --requeue
exec bash jobs/run.sh plankton "$@"
