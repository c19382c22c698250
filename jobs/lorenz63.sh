#!/bin/bash
# From the checkout: python3 run.py sbatch jobs/lorenz63.sh [OPTIONS]
#SBATCH --job-name=lorenz63 --ntasks=1 --time=0:15:00
#SBATCH --mem-per-cpu=1G --signal=B:USR1@180 --open-mode=append --requeue
exec bash jobs/run.sh lorenz63 "$@"
